"""`review` on whole projects: it says yes only to what it understood."""

import pytest
import tomli_w

from idlegap import api
from tests.support.running import answer, process, write

POOL = 'engine = create_engine("mysql+pymysql://app@db/shop", pool_recycle=200)\n'
PINGS = 'engine = create_engine("postgresql://app@db/shop", pool_pre_ping=True%s)\n'
SPRING = "spring.datasource.url=jdbc:postgresql://db/a?socketTimeout=30\n"
UPSTREAM = "http { upstream app { server 127.0.0.1:8000; %s } server { listen 80; } }"
REDIS = "cache = redis.from_url(url, health_check_interval=30, socket_timeout=2%s)\n"
GO = 'db, err := sql.Open("postgres", address)\n%s\n'
KNEX = "module.exports = { client: 'pg', pool: { %s } };\n"


def reviewed(folder, files, *options):
    for name, text in files.items():
        write(folder / name, text)
    return answer("review", folder, *options)[1]


def status_of_the_settings(review):
    """The status, but for the fact that no folder of source code is ever clear."""
    doubts = {item["what"] for item in review["unchecked"]} - {"not_settings"}
    return "clear" if review["status"] == "not_proved" and doubts == {"source_code"} else review["status"]


def rules(review):
    return [finding["rule"] for finding in review["findings"]]


def listed(folder, files, **connection):
    for name, text in files.items():
        write(folder / name, text)
    write(folder / "case.toml", tomli_w.dumps({"connections": [{"name": "A", "settings": list(files), **connection}]}))
    return answer("review", "--case", folder)[1]


@pytest.mark.parametrize(
    ("name", "text", "line"),
    [
        ("cm.yaml", "kind: ConfigMap\ndata:\n  my.cnf: |\n    [mysqld]\n    wait_timeout=60\n", 5),
        ("compose.yaml", "services:\n  db:\n    image: mysql\n    command: --wait_timeout=60\n", 4),
        ("k8s/db.yml", "spec:\n  containers:\n  - image: mariadb\n    args: ['--wait-timeout', '60']\n", 4),
        ("rds.tf", 'parameter {\n  name  = "wait_timeout"\n  value = "60"\n}\n', 3),
        ("db.tf", 'parameter {\n  name = "wait_timeout"\n  apply_method = "immediate"\n  value = "60"\n}\n', 4),
        ("Dockerfile", 'FROM mysql\nCMD ["mysqld", "--wait-timeout=60"]\n', 2),
    ],
)
def test_a_servers_limit_counts_wherever_it_is_set(tmp_path, name, text, line):
    review = reviewed(tmp_path, {"db.py": POOL, name: text})
    (timer,) = review["connections"][0]["cut"]["cuts_first"]
    assert (rules(review), timer["seconds"]) == (["lifetime_above_cutoff"], 60)
    assert timer["place"].endswith(f"{name}:{line}")


@pytest.mark.parametrize(
    ("name", "text", "line"),
    [
        ("net.tf", '\nresource "aws_nat_gateway" "out" {}\n', 2),
        ("db.tf", 'parameter {\n  value = "60"\n  name = "wait_timeout"\n}\n', 3),
        ("ingress.yaml", "attributes: idle_timeout.timeout_seconds=300\n", 1),
        ("db.js", "const pool = mysql.createPool({ host });\n", 1),
        ("values.yaml", "proxy:\n  idleTimeout: 30s\n", 2),
        ("init.sql", "\nALTER ROLE app SET idle_session_timeout = '1min';\n", 2),
        ("compose.yaml", "services:\n  db:\n    image: mysql\n    command: --wait_timeout=${IDLE}\n", 4),
    ],
)
def test_a_timer_or_pool_that_is_not_understood_is_named(tmp_path, name, text, line):
    assert status_of_the_settings(reviewed(tmp_path, {"db.py": POOL})) == "clear"
    review = reviewed(tmp_path, {name: text})
    assert (review["status"], [row["in_time"] for row in review["connections"]]) == ("not_proved", ["unknown"])
    assert any(f"{name}:{line}:" in item["detail"] for item in review["unchecked"])


@pytest.mark.parametrize(
    ("name", "text", "in_time"),
    [
        ("db.go", GO % "", "no"),
        ("db.go", GO % "db.SetConnMaxIdleTime(2 * time.Minute)", "likely"),
        ("db.go", GO % "db.SetMaxIdleConns(0)", "likely"),
        ("db.go", GO % "// db.SetConnMaxIdleTime(2 * time.Minute)", "no"),
        ("db.go", GO % "db.SetConnMaxIdleTime(settings.Idle)", "unknown"),
        ("knexfile.js", KNEX % "idleTimeoutMillis: 1000", "no"),  # Knex keeps two connections for ever
        ("knexfile.js", KNEX % "min: 0", "likely"),
        ("config/database.yml", "production:\n  adapter: postgresql\n  idle_timeout: 100\n", "likely"),
        ("config/database.yml", "test:\n  idle_timeout: 9\nproduction:\n  adapter: postgresql\n", "unknown"),
        ("cache.py", REDIS % ", retry_on_timeout=True", "likely"),
        ("cache.py", REDIS % "", "unknown"),
    ],
)
def test_other_languages_are_read_by_the_names_of_their_settings(tmp_path, name, text, in_time):
    assert [row["in_time"] for row in reviewed(tmp_path, {name: text}, "--cutoff", 350)["connections"]] == [in_time]


def test_a_containers_variable_beats_the_applications_file(tmp_path):
    container = "services:\n  a:\n    build: .\n    environment:\n      SPRING_DATASOURCE_HIKARI_MAXLIFETIME: 900000\n"
    files = {"application.properties": SPRING + "spring.datasource.hikari.max-lifetime=60000\n"}
    assert rules(reviewed(tmp_path, files, "--cutoff", 350)) == []
    assert rules(reviewed(tmp_path, {"compose.yaml": container}, "--cutoff", 350)) == ["lifetime_above_cutoff"]


def test_a_given_cutoff_does_not_hide_a_shorter_limit(tmp_path):
    review = reviewed(tmp_path, {"db.py": POOL, "my.cnf": "[mysqld]\nwait_timeout=60"}, "--cutoff", 350)
    assert (rules(review), review["cutoff_seconds"]) == (["lifetime_above_cutoff"], 60)


class TestKindOfCut:
    @pytest.mark.parametrize(
        ("through", "options", "expected"),
        [
            ("Azure Load Balancer", "", ["check_may_hang"]),
            ("Azure Load Balancer", ", pool_recycle=200", []),
            ("Azure Load Balancer", ", pool_recycle=300", ["check_may_hang"]),
            ("AWS NAT gateway", "", []),
        ],
    )
    def test_a_check_is_enough_only_if_the_cut_is_heard(self, tmp_path, through, options, expected):
        review = listed(tmp_path, {"db.py": PINGS % options}, through=[through])
        assert rules(review) == expected
        assert all("pool_recycle=192" in finding["fix"] for finding in review["findings"])

    def test_a_cut_of_unknown_kind_leaves_a_check_unproved(self, tmp_path):
        review = reviewed(tmp_path, {"db.py": PINGS % ""}, "--cutoff", 350)
        assert (review["status"], review["not_checked"][0]["obstacle"]) == ("not_proved", "kind_of_cut")

    def test_a_stock_hikari_pool_depends_on_its_version(self, tmp_path):
        review = listed(tmp_path, {"application.properties": SPRING}, through=["AWS NAT gateway"])
        assert (rules(review), review["not_checked"][0]["obstacle"]) == ([], "hikari_version")

    def test_hikari_notices_a_close_so_that_is_minor(self, tmp_path):
        files = {"application.properties": SPRING, "postgresql.conf": "idle_session_timeout = 5min"}
        assert [finding["severity"] for finding in reviewed(tmp_path, files)["findings"]] == ["may_hang"]


class TestWebServers:
    @pytest.mark.parametrize(
        ("name", "text", "fix"),
        [
            ("Procfile", "web: uvicorn shop:app --port 8000", "--timeout-keep-alive 65"),
            ("Procfile", "web: uvicorn shop:app --port 8000 --timeout-keep-alive 75", None),
            ("server.js", "app.listen(8000);", "server.keepAliveTimeout = 65000;"),
            ("gunicorn.conf.py", "threads = 4", "keepalive = 65"),
        ],
    )
    def test_a_server_must_outlast_its_proxy(self, tmp_path, name, text, fix):
        review = reviewed(tmp_path, {name: text, "nginx.conf": UPSTREAM % ""})
        assert [finding["fix"] for finding in review["findings"]] == ([fix] if fix else [])

    def test_an_upstream_that_keeps_no_connection_is_safe(self, tmp_path):
        review = reviewed(tmp_path, {"server.js": "app.listen(8000);", "nginx.conf": UPSTREAM % "keepalive 0;"})
        assert [row["in_time"] for row in review["connections"]] == ["yes"]

    def test_nor_does_an_old_nginx_by_default(self, tmp_path):
        files = {"server.js": "app.listen(8000);", "nginx.conf": UPSTREAM % "", "Dockerfile": "FROM nginx:1.25-alpine"}
        assert rules(reviewed(tmp_path, files)) == []

    def test_a_flag_may_override_the_servers_file(self, tmp_path):
        files = {"gunicorn.conf.py": "threads = 4\nkeepalive = 75", "Procfile": "web: gunicorn --keep-alive 5 a:app"}
        assert reviewed(tmp_path, files | {"nginx.conf": UPSTREAM % ""})["status"] == "not_proved"

    def test_a_load_balancer_is_a_proxy_too(self, tmp_path):
        files = {"lb.tf": 'resource "aws_lb" "a" {\n  idle_timeout = 120\n}', "server.js": "app.listen(3000);"}
        assert reviewed(tmp_path, files)["findings"][0]["fix"] == "server.keepAliveTimeout = 125000;"

    def test_haproxy_cuts_at_the_shorter_of_its_two_timeouts(self, tmp_path):
        text = "frontend a\n mode http\n bind :80\n timeout client 30s\n timeout http-keep-alive 5m\n"
        assert reviewed(tmp_path, {"haproxy.cfg": text})["cutoff_seconds"] == 30


class TestAccounts:
    BOUNCER = (
        "[pgbouncer]\npool_mode = transaction\nclient_idle_timeout = 3600\n[users]\napp = client_idle_timeout=60\n"
    )

    @pytest.mark.parametrize(("login", "in_time"), [("app@", "no"), ("other@", "likely"), ("", "unknown")])
    def test_pgbouncer_can_give_an_account_its_own_limit(self, tmp_path, login, in_time):
        pool = f'engine = create_engine("postgresql://{login}db/a", pool_recycle=120)'
        review = reviewed(tmp_path, {"db.py": pool, "pgbouncer.ini": self.BOUNCER})
        assert [row["in_time"] for row in review["connections"]] == [in_time]

    @pytest.mark.parametrize(("login", "cutoff"), [("hasty@", 60), ("postgres@", None), ("", None)])
    def test_so_can_postgresql(self, tmp_path, postgres, login, cutoff):
        postgres.run("CREATE ROLE hasty", "ALTER ROLE hasty SET idle_session_timeout = '1min'")
        pool = f'engine = create_engine("postgresql://{login}db/a", pool_recycle=120)'
        try:
            review = reviewed(tmp_path, {"db.py": pool}, "--db", postgres.url())
        finally:
            postgres.run("DROP ROLE hasty")
        assert review["cutoff_seconds"] == cutoff
        assert any("hasty" in item["detail"] for item in review["unchecked"]) == (not login)


@pytest.mark.parametrize(("scheme", "guard"), [("mysql", 7200), ("mariadb", None)])
def test_flask_sqlalchemy_renews_only_for_a_mysql_url(tmp_path, scheme, guard):
    (row,) = reviewed(tmp_path, {"config.py": f'SQLALCHEMY_DATABASE_URI = "{scheme}+pymysql://db/a"'})["connections"]
    assert (row["guard"] and row["guard"]["seconds"]) == guard


def test_findings_come_before_skipped_files_and_no_empty_patch_is_written(tmp_path):
    for name, text in {"db.py": POOL, "notes.conf": "this is { not Logstash"}.items():
        write(tmp_path / "app" / name, text)
    done = process("review", tmp_path / "app", "--cutoff", 100, "--out", tmp_path / "out", "--verbose")
    assert done.stdout.index("pool_recycle=80") < done.stdout.index("notes.conf")
    assert not (tmp_path / "out" / "fix.patch").exists()


def test_a_patch_that_is_no_longer_needed_is_removed(tmp_path):
    pool, out = write(tmp_path / "application.properties", SPRING), tmp_path / "out"
    for cutoff, has_a_patch in ((100, True), (9000, False)):
        answer("review", pool, "--cutoff", cutoff, "--out", out)
        assert (out / "fix.patch").exists() == has_a_patch


def test_no_header_is_quoted_in_a_patch(tmp_path):
    pipeline = """filter {
  jdbc_streaming {
    jdbc_connection_string => "jdbc:mariadb://db/a?socketTimeout=1000"
    statement => "SELECT 1"
    target => "variants"
  }
  http { url => "http://prices.example"
    headers => { "Accept" => "}"
      "X-Shop" => "k3y0fthesh0p" }
  }
}
output { elasticsearch { document_id => "%{id}" } }
"""
    patch = api.review(api.Case().changed(pipeline={"paths": [write(tmp_path / "a.conf", pipeline)]})).patch
    assert "drop {}" in patch and "k3y0fthesh0p" not in patch


LOAD_BALANCER = {"alb.tf": 'resource "aws_lb" "web" {\n  idle_timeout = 60\n}\n'}
SHORT_WAIT = {"my.cnf": "[mysqld]\nwait_timeout=300\n"}


@pytest.mark.parametrize(
    ("code", "status"),
    [
        ("const server = app.listen(3000);\nserver.keepAliveTimeout = 65000;", "clear"),
        ("http.createServer({ keepAliveTimeout: 65000 }, app).listen(3000);", "clear"),
        ("app.keepAliveTimeout = 65000;\napp.listen(3000);", "not_proved"),
        ("new Agent({ keepAliveTimeout: 90000 });\napp.listen(3000);", "not_proved"),
        ("app.listen(3000);\nmetricsServer.listen(9100);\nmetricsServer.keepAliveTimeout = 65000;", "not_proved"),
    ],
)
def test_nodes_timeout_counts_only_on_the_server(tmp_path, code, status):
    assert status_of_the_settings(reviewed(tmp_path, LOAD_BALANCER | {"server.js": code})) == status


@pytest.mark.parametrize(
    ("name", "code", "status"),
    [
        ("app/worker.py", "connection = pymysql.connect(host='db')", "not_proved"),
        ("src/db.js", "const connection = await mysql.createConnection({ host: 'db' });", "not_proved"),
        ("app/job.py", "with psycopg.connect(url) as connection:\n    pass", "clear"),
    ],
)
def test_a_guarded_pool_does_not_vouch_for_a_connection_that_is_kept_beside_it(tmp_path, name, code, status):
    assert status_of_the_settings(reviewed(tmp_path, SHORT_WAIT | {"db.py": POOL, name: code})) == status


@pytest.mark.parametrize(
    ("name", "pin", "status"),
    [
        ("requirements.txt", "Django==3.2.25", "findings"),
        ("requirements/base.txt", "django>=3.2,<4", "findings"),
        ("pyproject.toml", 'django = "^3.2"', "findings"),
        ("requirements.txt", "Django>=3.2,<4.3\ndjango-filter==2.4\npytest-django==3.1", "clear"),
        ("requirements.txt", "Django==4.2.1", "clear"),
    ],
)
def test_an_old_django_ignores_its_health_checks(tmp_path, name, pin, status):
    database = '{"ENGINE": "django.db.backends.mysql", "CONN_MAX_AGE": 3600, "CONN_HEALTH_CHECKS": True}'
    files = SHORT_WAIT | {"settings.py": f'DATABASES = {{"default": {database}}}', name: pin}
    assert status_of_the_settings(reviewed(tmp_path, files)) == status


def test_a_second_data_source_takes_its_settings_beside_its_jdbc_url(tmp_path):
    def review(line):
        text = f"app.reports.jdbc-url=jdbc:mysql://db/reports?socketTimeout=30000\n{line}\n"
        return reviewed(tmp_path, SHORT_WAIT | {"application.properties": text})

    assert "app.reports.max-lifetime=240000" in str(review("")["findings"])
    assert review("app.reports.max-lifetime=120000")["status"] == "clear"
    assert review("app.reports.hikari.max-lifetime=120000")["status"] == "not_proved"


class TestAFolderOfSourceCode:
    LOOKUP = 'filter { jdbc_streaming { jdbc_connection_string => "jdbc:mariadb://db/a" target => "v" } }'

    def test_it_is_never_clear_and_says_what_was_understood_and_which_drill_to_run(self, tmp_path):
        files = {"db.py": PINGS % ", pool_recycle=60", "jobs/Pools.java": "class Pools {}", "tests/a.py": POOL}
        assert reviewed(tmp_path, files)["status"] == "not_proved"
        done = process("review", tmp_path)
        said = " ".join(done.stdout.split())
        assert done.returncode == 0 and said.startswith("Understood: SQLAlchemy (")
        assert "jobs/Pools.java" in said and "These folders were skipped" in said
        assert "--relay 15432:localhost:5432" in said[-100:]

    @pytest.mark.parametrize("name", ["a/b/c/shop.conf", "deploy/logstash/pipeline", "build/shop.logstash"])
    def test_a_pipeline_is_found_at_any_depth_by_its_content(self, tmp_path, name):
        assert "no_validation" in rules(reviewed(tmp_path, {name: self.LOOKUP, "web/site.css": "input { color: red }"}))

    def test_a_folder_called_env_is_read_unless_it_holds_installed_packages(self, tmp_path):
        files = {"db.py": PINGS % "", "env/production.py": 'engine = create_engine("postgresql://db/a")'}
        assert rules(reviewed(tmp_path, files)) == ["no_validation"]
        assert rules(reviewed(tmp_path, {"env/pyvenv.cfg": ""})) == []

    @pytest.mark.parametrize(
        ("code", "is_kept"),
        [
            ('engine = create_engine("")', False),
            ("Base.metadata.create_all(create_engine(url))", False),
            ("def setup():\n  engine = create_engine(url)\n  with engine.begin() as c:\n    c.execute(sql)", False),
            ("def work():\n  engine = create_engine(url)\n  while True:\n    with engine.begin():\n      pass", True),
            ("def make():\n  engine = create_engine(url)\n  Base.metadata.create_all(engine)\n  return engine", True),
            ("engine = create_engine(url)\nBase.metadata.create_all(engine)", True),
            ("connection = create_engine(url).connect()", True),
        ],
    )
    def test_only_an_engine_that_keeps_its_connections_is_a_fault(self, tmp_path, code, is_kept):
        assert bool(rules(reviewed(tmp_path, {"db.py": PINGS % "", "other.py": code}))) == is_kept

    def test_a_web_servers_keep_alive_is_not_given_as_the_cutoff(self, tmp_path):
        review = reviewed(tmp_path, {"app.js": "const pool = new Pool();\napp.listen(3000);"})
        assert (review["status"], review["cutoff_seconds"]) == ("not_proved", None)


DJANGO = 'DATABASES = {"default": {"ENGINE": "django.db.backends.postgresql"%s}}\n'
RAILS = "production:\n  adapter: %s\n"
DRUID = "spring.datasource.druid.url=jdbc:mysql://db/a\nspring.datasource.druid.test-while-idle=false\n"
HIKARI = SPRING + "spring.datasource.hikari.idle-timeout=120000\n"


@pytest.mark.parametrize(
    ("name", "text", "is_in_time"),
    [
        ("settings.py", DJANGO % "", True),
        ("settings.py", DJANGO % ', "OPTIONS": {"pool": True}, "CONN_HEALTH_CHECKS": True', False),
        ("settings.py", DJANGO % "" + 'DATABASES["default"]["OPTIONS"] = {"pool": True}', False),
        ("settings.py", DJANGO % "" + 'DATABASES["default"].setdefault("OPTIONS", {})["pool"] = True', False),
        ("settings.py", DJANGO % ', "OPTIONS": {"pool": {"min_size": 0, "max_size": 10, "max_idle": 20}}', True),
        ("settings.py", DJANGO % ', "OPTIONS": {"pool": {"min_size": 0, "max_size": 10, "max_idle": 200}}', False),
        ("database.yml", RAILS % "postgresql\n  idle_timeout: 100", True),
        ("database.yml", RAILS % "postgresql\n  idle_timeout: 100\n  min_connections: 2", False),
        ("database.yml", RAILS % "postgresql\n  keepalive: 60\n  min_connections: 2", True),
        ("application.properties", DRUID + "spring.datasource.druid.phy-timeout-millis=230000", False),
        ("application.properties", DRUID + "spring.datasource.druid.phy-timeout-millis=170000", True),
        ("application.properties", HIKARI + "spring.datasource.hikari.keepalive-time=0", False),
        ("application.properties", HIKARI + "spring.datasource.hikari.minimum-idle=0", True),
        ("main.go", GO % "", True),
        ("db.py", PINGS % "", False),
        ("db.py", PINGS % ', connect_args={"keepalives_idle": 60}', True),
    ],
)
def test_todays_clients_behind_a_silent_drop(tmp_path, name, text, is_in_time):
    review = listed(tmp_path, {name: text}, through=["Azure Load Balancer"])
    assert (not review["findings"], review["not_checked"]) == (is_in_time, [])
    assert "CONN_MAX_AGE" not in "".join(finding["fix"] for finding in review["findings"])


def test_rails_sets_its_own_wait_timeout(tmp_path):
    assert rules(reviewed(tmp_path, {"database.yml": RAILS % "mysql2", "my.cnf": "[mysqld]\nwait_timeout=60"})) == []


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("app.js", "const app = require('fastify')();\napp.listen({ port: 8000 });"),
        ("Dockerfile", 'CMD ["gunicorn","--threads","4","--keep-alive","75","app:app"]'),
    ],
)
def test_a_server_that_outlasts_nginx_is_no_fault(tmp_path, name, text):
    review = reviewed(tmp_path, {name: text, "nginx.conf": UPSTREAM % "keepalive 8;"})
    assert (review["findings"], review["cutoff_seconds"] > 60) == ([], True)
