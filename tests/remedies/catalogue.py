"""How to start a small real service for each client in the table of clients."""

import sys
from dataclasses import dataclass

from tests.support.install import SERVERS

GUNICORN = f"{sys.executable} -m gunicorn --workers 2 --threads 2 --bind 127.0.0.1:$PORT"
NODE = f"NODE_PATH={SERVERS / 'node_modules'} node"
JARS = SERVERS / "jars"
BOTH = ("postgres", "mysql")


@dataclass(frozen=True)
class Service:
    """The fix replaces the FIX comment in the file, or FIX in the command. `review` reads the file if it can."""

    command: str
    file: str = ""
    backends: tuple[str, ...] = ()  # empty for a web server
    cut_after: float = 2  # for a web server, how long the proxy before it keeps a connection
    is_reviewed: bool = True


def _with_gunicorn(module, *backends, **options):
    return Service(f"{GUNICORN} {module}:app", f"{module}.py", backends, **options)


def _django(settings):
    return Service(f"DJANGO_SETTINGS_MODULE={settings} {GUNICORN} django_site:app", f"{settings}.py", ("postgres",))


def _spring(pool, file="", backend="mysql", **options):
    run = f"java -XX:TieredStopAtLevel=1 -cp '.:{JARS}/*' Service"
    command = f"cd spring/{pool} && javac -proc:none -cp '{JARS}/*' -d . ../Service.java && {run}"
    return Service(command, file or f"spring/{pool}/application.properties", (backend,), **options)


IN_PYTHON = {
    "SQLAlchemy": _with_gunicorn("with_sqlalchemy", *BOTH),
    "Flask-SQLAlchemy": _with_gunicorn("with_flask_sqlalchemy", "mysql"),
    "Django": _django("django_settings"),
    "dj-database-url": _django("django_url_settings"),
    "Django's pool": _django("django_pool_settings"),
    "psycopg_pool": _with_gunicorn("with_psycopg_pool", "postgres", is_reviewed=False),
    "asyncpg": Service(
        f"{sys.executable} -m uvicorn with_asyncpg:app --port $PORT",
        "with_asyncpg.py",
        ("postgres",),
        is_reviewed=False,
    ),
    "redis-py": _with_gunicorn("with_redis", "redis"),
    "gunicorn": Service(
        f"{sys.executable} -m gunicorn -c gunicorn_settings.py --bind 127.0.0.1:$PORT hello:wsgi",
        "gunicorn_settings.py",
        cut_after=8,
    ),
    "uvicorn": Service(f"{sys.executable} -m uvicorn hello:asgi --lifespan off --port $PORT FIX", cut_after=8),
}
SERVICES = IN_PYTHON | {
    "HikariCP": _spring("hikari", cut_after=40),  # it accepts no lifetime below 30 s
    "Tomcat's pool": _spring("tomcat"),
    "Druid": _spring("druid"),
    "WebClient": _spring("hikari", "spring/Service.java", "http", is_reviewed=False),
    "Knex": Service(f"{NODE} with_knex.js", "with_knex.js", BOTH),
    "node-postgres": Service(f"{NODE} with_pg.js", "with_pg.js", ("postgres",), is_reviewed=False),
    "mysql2": Service(f"{NODE} with_mysql2.js", "with_mysql2.js", ("mysql",), is_reviewed=False),
    "Go's database/sql": Service("cd go && go run ./sql", "go/sql/main.go", BOTH),
    "pgx": Service("cd go && go run ./pgxpool", "go/pgxpool/main.go", ("postgres",), is_reviewed=False),
    "Rails": Service(
        "env -u DATABASE_URL puma --environment production --bind tcp://127.0.0.1:$PORT", "config/database.yml", BOTH
    ),
    "Node.js": Service("node hello.js", "hello.js", cut_after=8),
    "Fastify": Service(f"{NODE} with_fastify.js", "with_fastify.js", cut_after=80),
    "uWSGI": Service("uwsgi --ini uwsgi.ini", "uwsgi.ini", cut_after=8),
}
