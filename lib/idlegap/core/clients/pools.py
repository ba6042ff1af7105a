"""The pools, with their settings and their fixes."""

from idlegap.core.clients.records import IN_THE_CALL, IN_THE_OPTIONS, IN_THE_PLACE, JAVASCRIPT, Client, Fix
from idlegap.core.display.language import N_
from idlegap.core.timers import ANY_VALUE, Condition, CutKind, Sweep, TimerSetting
from idlegap.core.units import GO_UNITS, MILLISECONDS, SECONDS, SWITCH

_JAVA_SETTINGS = r".*\.(?:java|kt|xml|properties|ya?ml)"


def _check_and_lifetime(check: str, lifetime: str, caution: str = "") -> dict[CutKind, Fix]:
    """Return the fixes of a pool that can check a connection. After a silent drop the check hangs, so renew sooner."""
    return {
        "close": Fix(check, caution=caution),
        "reset": Fix(check, caution=caution),
        "silence": Fix(f"{check}\n{lifetime}", caution=caution),
    }


_SQLALCHEMY_SETTINGS = (
    TimerSetting("pool_pre_ping", "validation", SWITCH),
    TimerSetting("pool_recycle", "lifetime", SECONDS, zero_is_off=False),
)
_DJANGO_CAUTION = N_(
    "It needs Django 4.1 or later, and acts at each request. A worker must call close_old_connections(). Under an ASGI "
    "server such as uvicorn, set CONN_MAX_AGE to 0 instead."
)
_WITHOUT_DJANGOS_POOL = N_('Use this only if OPTIONS has no "pool". With a pool, it can make every query fail.')
_ONE_AT_A_TIME = N_(
    "The pool closes only one connection in each max_idle. So with a larger max_size, keep max_idle below the cut-off "
    "divided by max_size + 1."
)
_IN_SPRING = N_(
    "It goes in Spring's application.properties. If your code makes the pool, call the setters of the same names, such "
    "as setTestOnBorrow()."
)
_DRUID_SWEEP = Sweep("timeBetweenEvictionRunsMillis", 60)
_RAILS_SWEEP = Sweep("reaping_frequency", 60)  # 20 s since Rails 8.1
GO_KEEPALIVE = 15  # seconds; the drivers use Go's own dialer

POOLS = (
    Client("Logstash", r"logstash\.(?:inputs|filters)\.jdbc|Sequel::\w+: Java::"),
    Client(
        "HikariCP",
        r"zaxxer\.hikari|HikariPool",
        file_names=r".*\.(?:java|kt)",
        in_files=r"new HikariDataSource\(|= HikariDataSource\(",
        settings=(
            TimerSetting("maxLifetime", "lifetime", MILLISECONDS, 1800),
            TimerSetting("keepaliveTime", "pool_keepalive", MILLISECONDS),
            TimerSetting(
                "idleTimeout",
                "lifetime",
                MILLISECONDS,
                600,
                only_with=Condition("minimumIdle", needs="0", default="10"),
                swept_by=Sweep("periodMs", 30),
            ),
        ),
        survives=("close", "reset"),
        fixes={"silence": Fix("spring.datasource.hikari.max-lifetime=$milliseconds")},
        where=N_("It goes in Spring's application.properties. If your code makes the pool, call setMaxLifetime()."),
        shortest_lifetime=30,
    ),
    Client(
        "Tomcat's pool",
        r"tomcat\.jdbc\.pool",
        file_names=_JAVA_SETTINGS,
        in_files=r"org\.apache\.tomcat\.jdbc\.pool\.DataSource",
        settings=(
            TimerSetting(
                "validationInterval",
                "validation",
                MILLISECONDS,
                3,
                False,
                only_with=Condition("testOnBorrow", needs="true", default="false"),
            ),
            TimerSetting("maxAge", "lifetime", MILLISECONDS),
        ),
        other_settings=("minEvictableIdleTimeMillis", "timeBetweenEvictionRunsMillis", "testWhileIdle"),
        fixes=_check_and_lifetime(
            "spring.datasource.tomcat.test-on-borrow=true\nspring.datasource.tomcat.validation-interval=500",
            "spring.datasource.tomcat.max-age=$milliseconds",
        ),
        where=_IN_SPRING,
    ),
    Client(
        "Druid",
        r"alibaba\.druid",
        file_names=_JAVA_SETTINGS,
        in_files=r"alibaba\.druid\.pool\.DruidDataSource|datasource\.druid\.url",
        settings=(
            TimerSetting("testOnBorrow", "validation", SWITCH),
            TimerSetting(
                "timeBetweenEvictionRunsMillis",
                "validation",
                MILLISECONDS,
                60,
                only_with=Condition("testWhileIdle", needs="true", default="true"),
            ),
            TimerSetting(
                "keepAliveBetweenTimeMillis",
                "pool_keepalive",
                MILLISECONDS,
                120,
                only_with=Condition("keepAlive", needs="true", default="false"),
                swept_by=_DRUID_SWEEP,
            ),
            TimerSetting("maxEvictableIdleTimeMillis", "lifetime", MILLISECONDS, 25200, swept_by=_DRUID_SWEEP),
            TimerSetting("phyTimeoutMillis", "lifetime", MILLISECONDS, swept_by=_DRUID_SWEEP),
        ),
        other_settings=("minEvictableIdleTimeMillis",),
        fixes=_check_and_lifetime(
            "spring.datasource.druid.test-on-borrow=true",
            "spring.datasource.druid.phy-timeout-millis=$milliseconds\n"
            "spring.datasource.druid.time-between-eviction-runs-millis=$sweep_milliseconds",
        ),
        where=_IN_SPRING,
    ),
    Client(
        "WebClient",
        r"reactor\.netty|WebClientRequestException",
        protocol="http",
        survives=("close",),
        fixes={
            "silence": Fix(
                'var pool = ConnectionProvider.builder("pool").maxIdleTime(Duration.ofMillis($milliseconds)).build();\n'
                "builder.clientConnector(new ReactorClientHttpConnector(HttpClient.create(pool)));"
            )
        },
        where=N_(
            "It goes before the call to build() on Spring's WebClient.Builder, which is called builder here. "
            "ConnectionProvider and HttpClient are those of Reactor Netty."
        ),
    ),
    Client(
        "SQLAlchemy",
        r"sqlalchemy|sqlalche\.me|Error\('\((?:psycopg|pymysql|MySQLdb)",
        in_files=r"create_(?:async_)?engine\(",
        settings=_SQLALCHEMY_SETTINGS,
        fixes=_check_and_lifetime("pool_pre_ping=True,", "pool_recycle=$seconds,"),
        where=IN_THE_CALL,
        place="create_engine()",
    ),
    Client(
        "Flask-SQLAlchemy",
        settings=_SQLALCHEMY_SETTINGS,
        fixes=_check_and_lifetime('"pool_pre_ping": True,', '"pool_recycle": $seconds,'),
        where=IN_THE_PLACE,
        place="SQLALCHEMY_ENGINE_OPTIONS",
    ),
    Client(
        "Django",
        r"django[./]db\b",
        settings=(
            TimerSetting("CONN_HEALTH_CHECKS", "validation", SWITCH),
            TimerSetting("CONN_MAX_AGE", "lifetime", SECONDS, 0, zero_is_off=False),
        ),
        fixes=_check_and_lifetime('"CONN_HEALTH_CHECKS": True,', '"CONN_MAX_AGE": $seconds,', _DJANGO_CAUTION),
        where=N_("It goes in the database's entry in DATABASES."),
        twin="Django's pool",
        applies_if=_WITHOUT_DJANGOS_POOL,
    ),
    Client(
        "dj-database-url",
        settings=(
            TimerSetting("conn_health_checks", "validation", SWITCH),
            TimerSetting("conn_max_age", "lifetime", SECONDS, 0, zero_is_off=False),
        ),
        fixes=_check_and_lifetime("conn_health_checks=True,", "conn_max_age=$seconds,", _DJANGO_CAUTION),
        where=IN_THE_CALL,
        place="config() / parse()",
        twin="Django's pool",
        applies_if=_WITHOUT_DJANGOS_POOL,
    ),
    Client(
        "Django's pool",
        settings=(
            TimerSetting("max_idle", "lifetime", SECONDS, 600, only_with=Condition("min_size", needs="0", default="4")),
        ),
        fixes={
            "silence": Fix(
                '"pool": {"min_size": 0, "max_size": 10, "max_idle": $sweep_seconds},', caution=_ONE_AT_A_TIME
            )
        },
        where=N_("It goes in the database's OPTIONS. Leave CONN_MAX_AGE at 0."),
        applies_if=N_('If OPTIONS has "pool", use this instead.'),
    ),
    Client(
        "Rails",
        r"ActiveRecord::|active_record/",
        file_names=r"database\.yml",
        in_files=r"adapter: *(?:postgresql|postgis|mysql2|trilogy)",
        settings=(
            TimerSetting(
                "idle_timeout",
                "lifetime",
                SECONDS,
                300,
                only_with=Condition("min_connections", needs="0", default="0"),
                swept_by=_RAILS_SWEEP,
            ),
            TimerSetting("keepalive", "pool_keepalive", SECONDS, swept_by=_RAILS_SWEEP),
        ),
        other_settings=("wait_timeout",),
        survives=("close", "reset"),
        fixes={"silence": Fix("min_connections: 0\nidle_timeout: $seconds\nreaping_frequency: $sweep_seconds")},
        wait_timeout=2147483,
        where=IN_THE_PLACE,
        place="config/database.yml",
    ),
    Client(
        "Knex",
        r"node_modules/knex|KnexTimeout",
        file_names=JAVASCRIPT,
        in_files=r"""\bclient: *['"](?:pg|postgres|postgresql|mysql2?)['"]""",
        settings=(
            TimerSetting(
                "idleTimeoutMillis",
                "lifetime",
                MILLISECONDS,
                30,
                only_with=Condition("min", needs="0", default="2"),
                swept_by=Sweep("reapIntervalMillis", 1),
            ),
        ),
        survives=("close",),
        fixes={"silence": Fix("min: 0,\nidleTimeoutMillis: $milliseconds,\nreapIntervalMillis: $sweep_milliseconds,")},
        where=N_("It goes in Knex's pool option."),
    ),
    Client(
        "Go's database/sql",
        r"driver: bad connection|\[mysql\] |invalid connection\b|\bpq: ",
        file_names=r".*\.go",
        in_files=r"""\bsqlx?\.(?:Must)?(?:Open|Connect)\((?!"sqlite)""",
        settings=(
            TimerSetting("SetConnMaxIdleTime", "lifetime", GO_UNITS),
            TimerSetting("SetConnMaxLifetime", "lifetime", GO_UNITS),
            TimerSetting(  # with 0, no connection is kept
                "SetMaxIdleConns",
                "lifetime",
                SECONDS,
                None,
                False,
                Condition("SetMaxIdleConns", needs="0", default="2"),
            ),
        ),
        survives=("close",),
        fixes={"silence": Fix("db.SetConnMaxIdleTime($milliseconds * time.Millisecond)")},
        where=N_("It goes after the call to sql.Open(), whose result is called db here."),
        applies_if=N_("If the service calls sql.Open(), use this instead."),
        tcp_keepalive=GO_KEEPALIVE,
    ),
    Client(
        "redis-py",
        r"redis\.exceptions\.",
        protocol="redis",
        file_names=r".*\.py",
        in_files=r"\b(?:(?:Strict)?Redis|[Rr]edis\.from_url)\((?![\w.]*\):)",
        settings=(
            TimerSetting(
                "health_check_interval",
                "validation",
                SECONDS,
                only_with=Condition("retry_on_timeout", needs="true", default="false"),
            ),
            TimerSetting(
                "health_check_interval",
                "validation",
                SECONDS,
                only_with=Condition("retry", needs=ANY_VALUE, default=""),
            ),
            TimerSetting("socket_timeout", "socket_timeout", SECONDS),
        ),
        survives=("close",),
        may_survive_more=True,  # since version 6, Redis() retries by default, though from_url() does not
        fixes={
            "silence": Fix(
                "health_check_interval=$seconds,\nretry=redis.retry.Retry(redis.backoff.NoBackoff(), 1),\n"
                "socket_timeout=0.8,",
                caution=N_(
                    "The timeout must be longer than your slowest command, such as a BLPOP. A command whose answer is "
                    "lost is sent again, so an INCR may count twice."
                ),
            ),
        },
        where=IN_THE_CALL,
        place="Redis() / from_url()",
    ),
)


# The pools that come with a driver. `review` does not read their settings.
DRIVERS_POOLS = (
    Client(
        "psycopg_pool",
        r"psycopg[_.]pool|discarding closed connection",
        protocol="postgres",
        fixes={"silence": Fix("min_size=0,\nmax_size=10,\nmax_idle=$sweep_seconds,", caution=_ONE_AT_A_TIME)},
        where=IN_THE_CALL,
        place="ConnectionPool() / AsyncConnectionPool()",
    ),
    Client(
        "asyncpg",
        "asyncpg",
        protocol="postgres",
        survives=("close",),
        fixes={"silence": Fix("min_size=0,\nmax_inactive_connection_lifetime=$seconds,")},
        where=IN_THE_CALL,
        place="create_pool()",
    ),
    Client(
        "node-postgres",
        "node_modules/pg|Connection terminated unexpectedly",
        protocol="postgres",
        survives=("close",),
        fixes={
            "silence": Fix(
                "min: 0,\nidleTimeoutMillis: $milliseconds,",
                caution=N_('Also call pool.on("error", ...). Without that, a closed connection ends the process.'),
            )
        },
        where=IN_THE_OPTIONS,
        place="new Pool()",
        closes_soon=True,
    ),
    Client(
        "mysql2",
        "node_modules/mysql2",
        protocol="mysql",
        survives=("close",),
        fixes={
            "silence": Fix(
                "connectionLimit: 10,\nmaxIdle: 9,\nidleTimeout: $sweep_milliseconds,",
                caution=N_("With another connectionLimit, keep maxIdle below it. Otherwise idleTimeout does nothing."),
            )
        },
        where=IN_THE_OPTIONS,
        place="createPool()",
    ),
    Client(
        "pgx",
        r"\bpgx\b|pgconn|\bconn closed",
        protocol="postgres",
        survives=("close", "reset"),
        fixes={
            "silence": Fix(
                "config.MinConns = 0\nconfig.MaxConnIdleTime = $milliseconds * time.Millisecond\n"
                "config.HealthCheckPeriod = $sweep_milliseconds * time.Millisecond"
            )
        },
        where=N_("It goes after the call to pgxpool.ParseConfig(), whose result is called config here."),
        twin="Go's database/sql",
        applies_if=N_("Use this if the service has a pgxpool."),
    ),
)
