"""Timers as people set them, and the inventory that they make."""

import pytest
import tomli_w

from idlegap import api
from tests.support.running import CASES, ROOT, answer, case, write

HAPROXY = """global
    stats timeout 1s
defaults
    mode http
    timeout client 50000  # ms
    timeout server 50000
listen stats
    bind :8404
    stats enable
frontend web
    bind *:80
    timeout http-keep-alive 10s
    default_backend apps
backend apps
    server a app:8000
defaults databases
    timeout client 2h
    timeout server 30m
frontend orders
    bind *:5000
    default_backend primaries
backend primaries
    option pgsql-check user x
    server a pg:5433
listen legacy
    bind :3307
    timeout server 1h
    server a my:3306
"""


def reviewed(folder, files, *options):
    for name, text in files.items():
        write(folder / name, text)
    return answer("review", folder, *options)


def cuts(review):
    return {
        row["protocol"]: (row["cut"]["cuts_first"][0]["who"], row["cut"]["cutoff_seconds"][1])
        for row in review["connections"]
        if row["cut"]["cuts_first"]
    }


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"my.cnf": "[client]\nwait_timeout=1\n[mysqld]\nwait-timeout = 600 # ten minutes\n"}, {"mysql": ("MySQL", 600)}),
        ({"my.cnf": "[mysqld]\nport=3306\n;wait_timeout=1\n"}, {"mysql": ("MySQL", 28800)}),
        ({"my.cnf": "[mysqld]\nwait_timeout=9\n!includedir /etc/mysql/conf.d/\n", "conf.d/a.cnf": "[mariadb]\nwait_timeout=60"}, {"mysql": ("MySQL", 60)}),
        ({"postgresql.conf": "idle_session_timeout = '5min'\t# a comment\n"}, {"postgres": ("PostgreSQL", 300)}),
        ({"postgresql.conf": "idle_session_timeout 90000\r\n"}, {"postgres": ("PostgreSQL", 90)}),
        ({"postgresql.conf": "idle_session_timeout = 1s", "postgresql.auto.conf": "idle_session_timeout = '1h'"}, {"postgres": ("PostgreSQL", 3600)}),
        ({"postgresql.conf": "#idle_session_timeout = 0\nidle_in_transaction_session_timeout = 9"}, {}),
        ({"pgbouncer.ini": "[pgbouncer]\npool_mode = transaction\nclient_idle_timeout = 120\nserver_idle_timeout = 9"}, {"postgres": ("PgBouncer", 120)}),
        ({"lb.cfg": HAPROXY}, {"http": ("HAProxy", 10), "postgres": ("HAProxy", 1800), "mysql": ("HAProxy", 3600)}),
        ({"nginx.conf": "http { server { listen 80; } }"}, {"http": ("nginx", 75)}),
        ({"site": "server {\n listen 443 ssl; # }\n keepalive_timeout '1m 30s' 60;\n}"}, {"http": ("nginx", 90)}),
        ({"nginx.conf": "stream {\n upstream db { server a:5432; }\n server { listen 1; proxy_pass db; } }"}, {"postgres": ("nginx", 600)}),
        ({"redis.conf": "timeout 300\n"}, {"redis": ("Redis", 300)}),
    ],
)  # fmt: skip
def test_each_file_in_its_own_units(tmp_path, files, expected):
    status, review = reviewed(tmp_path, files)
    assert (status, cuts(review), review["status"]) == (0, expected, "not_proved")


CHECKED = 'SQLALCHEMY_ENGINE_OPTIONS = {"pool_pre_ping": True}'
DJANGO = 'DATABASES = {"default": {"ENGINE": "django.db.backends.postgresql", %s}}\n'
ENGINE = 'import os\nos.remove("never-run")\nAGE = 5 * 60\nengine = sa.create_engine(f"postgresql://{user}@db/a", %s)\n'


@pytest.mark.parametrize(
    ("text", "in_time", "fix"),
    [
        (DJANGO % "", "yes", None),
        (DJANGO % '"CONN_MAX_AGE": None', "no", '"CONN_HEALTH_CHECKS": True'),
        (DJANGO % '"CONN_MAX_AGE": 600', "no", '"CONN_HEALTH_CHECKS": True'),
        (DJANGO % '"CONN_MAX_AGE": 60', "likely", None),
        (DJANGO % '"CONN_MAX_AGE": None, "CONN_HEALTH_CHECKS": True', "likely", None),
        (DJANGO % '"CONN_MAX_AGE": int(os.environ.get("AGE", 60))', "unknown", None),
        (DJANGO % '"OPTIONS": {"pool": True}', "no", '"pool": {"min_size": 0'),
        (DJANGO % "**shared", "unknown", None),
        (DJANGO % "" + 'DATABASES["default"]["CONN_MAX_AGE"] = 900', "no", '"CONN_HEALTH_CHECKS": True'),
        (DJANGO % '"CONN_MAX_AGE": 900' + 'if DEBUG:\n    DATABASES["default"]["CONN_MAX_AGE"] = 0', "unknown", None),
        (DJANGO % "" + 'found = dj_database_url.config(conn_max_age=500)\nDATABASES["default"].update(found)', "no", "conn_health_checks=True"),
        ('DATABASES = {"default": env.db()}', "unknown", None),
        (ENGINE % "", "no", "pool_pre_ping=True"),
        (ENGINE % "pool_recycle=AGE * 2", "no", "pool_pre_ping=True"),
        (ENGINE % "pool_recycle=AGE - 100", "likely", None),
        (ENGINE % "pool_recycle=-1, pool_pre_ping=True", "likely", None),
        (ENGINE % "poolclass=pool.NullPool", "yes", None),
        (ENGINE % "**options", "unknown", None),
        (ENGINE % "pool_recycle=AGE" + "AGE = 9000", "unknown", None),
        ('class C:\n    SQLALCHEMY_DATABASE_URI = os.getenv("U", "postgresql://db/a")', "no", '"pool_pre_ping": True'),
        ('app.config["SQLALCHEMY_ENGINE_OPTIONS"] = dict(pool_pre_ping=True)', "likely", None),
        (f"class Dev:\n    {CHECKED}\nclass Live:\n    SQLALCHEMY_DATABASE_URI = URL", "no", '"pool_pre_ping": True'),
        (f"class Base:\n    {CHECKED}\nclass Live(Base):\n    SQLALCHEMY_DATABASE_URI = URL", "likely", None),
        (f'{CHECKED}\nSQLALCHEMY_BINDS = {{"replica": URL}}', "no", '"pool_pre_ping": True'),
        ("engine = engine_from_config(settings)", "unknown", None),
        (DJANGO % "" + "from .local_settings import *", "unknown", None),
    ],
)  # fmt: skip
def test_python_pools_are_read_and_never_run(tmp_path, text, in_time, fix):
    _, review = reviewed(tmp_path, {"settings.py": text, "postgresql.conf": "idle_session_timeout = 350s"})
    assert [row["in_time"] for row in review["connections"]] == [in_time]
    assert [finding["fix"][: len(fix)] for finding in review["findings"]] == ([fix] if fix else [])


def test_a_postgresql_pool_is_not_held_against_mysql(tmp_path):
    pool = "spring.datasource.url=jdbc:postgresql://db/a?socketTimeout=30\nspring.datasource.hikari.max-lifetime=0\n"
    status, review = reviewed(tmp_path, {"application.properties": pool, "my.cnf": "[mysqld]\nwait_timeout=60"})
    assert (status, review["findings"], review["cutoff_seconds"], review["status"]) == (0, [], None, "not_proved")


def test_no_file_ends_a_folder(tmp_path):
    files = {
        "shop.conf": (CASES / "reviews" / "default-validation-behind-nat.conf").read_text(),
        "haproxy.cfg": HAPROXY,
        "Dockerfile": "FROM logstash\n",
        "logo.bin": bytes(range(256)),
        "broken.py": "create_engine(",
    }
    status, review = reviewed(tmp_path, files)
    assert (status, review["cutoff_seconds"], review["findings"][0]["rule"]) == (1, 3600, "validation_above_cutoff")
    assert {(item["what"], item["detail"].rpartition("/")[2][:9]) for item in review["unchecked"]} >= {
        ("not_settings", "Dockerfil"),
        ("settings_unread", "broken.py"),
    }


def inventory(folder, *connections, **settings):
    write(folder / "case.toml", tomli_w.dumps({"connections": connections, **settings}))
    return {row.name: row for row in api.review(api.load_case(folder)).finding.connections}


def test_each_connection_has_its_own_listener_client_and_timers(tmp_path):
    write(tmp_path / "haproxy.cfg", HAPROXY)
    write(tmp_path / "postgresql.conf", "tcp_keepalives_idle = 60")
    write(
        tmp_path / "db.py",
        'a = create_engine("postgresql://h/a", pool_recycle=900)\nb = create_engine("postgresql://h/b")',
    )
    write(tmp_path / "nginx.conf", "http { upstream u { server app:8000; keepalive 8; } server { listen 80; } }")
    found = inventory(
        tmp_path,
        {"name": "a", "url": "postgresql://lb:5000/a", "settings": ["haproxy.cfg", "db.py"]},
        {"name": "b", "url": "postgresql://lb:5000/b", "settings": ["haproxy.cfg", "db.py"]},
        {"name": "nat", "url": "postgresql://h/a", "settings": "db.py", "through": "aws nat gateway"},
        {
            "name": "kept",
            "url": "postgresql://h/a",
            "settings": ["db.py", "postgresql.conf"],
            "through": "AWS NAT gateway",
        },
        {"name": "upstream", "url": "http://app:8000", "settings": "nginx.conf", "through": "gunicorn"},
        {"name": "lost", "url": "postgresql://h/a", "settings": ["db.py", "gone.cfg"], "through": "Envoy"},
        {"name": "nothing"},
        timers=[{"name": "gunicorn", "seconds": 2}],
    )
    assert {name: ([timer.who for timer in row.cut.cuts_first], row.in_time) for name, row in found.items()} == {
        "a": (["HAProxy"], "likely"),
        "b": (["HAProxy"], "no"),
        "nat": (["AWS NAT gateway"], "no"),
        "kept": ([], "unknown"),
        "upstream": (["gunicorn"], "no"),
        "lost": (["Envoy"], "unknown"),
        "nothing": ([], "unknown"),
    }


@pytest.mark.parametrize(
    ("connections", "words"),
    [([{"name": "a", "through": "AWS NAT gatway"}], "Did you mean 'AWS NAT gateway'"), ([{"name": "a"}] * 2, "two")],
)
def test_a_mistyped_inventory_is_refused(tmp_path, connections, words):
    with pytest.raises(api.IdlegapError, match=words):
        inventory(tmp_path, *connections)


def test_a_diagnosis_names_the_cases_own_timers_first(tmp_path, mariadb):
    logs = {"paths": [str(ROOT / "data/example/logs/logstash*")]}
    proxy = write(tmp_path / "haproxy.cfg", "listen db\n  timeout server 8h\n  server a db:3306\n")
    listed = [{"name": "shop", "url": "mysql://lb/shop", "settings": proxy}]
    lead = api.diagnose(case(logs=logs, connections=listed)).finding.lead
    assert [(timer.name.split()[0], timer.is_the_cases) for timer in lead.suspects] == [
        ("HAProxy", True),
        ("MariaDB,", False),
    ]
    url = mariadb.url("mysql")
    mariadb.run("SET GLOBAL wait_timeout = 29000")
    try:
        lead = api.diagnose(case(logs=logs, database={"url": url})).finding.lead
    finally:
        mariadb.run("SET GLOBAL wait_timeout = DEFAULT")
    assert [(timer.name, timer.seconds) for timer in lead.suspects] == [("MySQL wait_timeout", 29000)]


@pytest.mark.parametrize(
    "files",
    [
        {"db.py": ENGINE % "pool_pre_ping=True", "config/settings/live.py": DJANGO % '"CONN_MAX_AGE": None'},
        {"a/settings.py": DJANGO % "" + "try:\n    from .local import *\nexcept ImportError:\n    pass", "a/local.py": "DATABASES['default']['CONN_MAX_AGE'] = None"},
    ],
)  # fmt: skip
def test_settings_in_subfolders_and_imported_files_count(tmp_path, files):
    assert [row["in_time"] for row in reviewed(tmp_path, files)[1]["connections"]] == ["no"]


def test_a_replicas_settings_are_not_the_primarys(tmp_path):
    both = 'a = create_engine("mysql://primary/o", pool_pre_ping=True)\nb = create_engine("mysql://replica/o")'
    settings = write(tmp_path / "db.py", both)
    found = inventory(
        tmp_path,
        *({"name": host, "url": f"mysql://u@{host}/o", "settings": settings} for host in ("primary", "replica")),
    )
    assert {name: row.in_time for name, row in found.items()} == {"primary": "likely", "replica": "no"}
