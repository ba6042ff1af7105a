"""Finds what looks like a timer or a pool, and was not read. Any of these keeps a review from being clear."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from idlegap.connections.settings.literals import SourceFile, plain_name, worth_searching
from idlegap.connections.settings.parsed import Listener, Pool
from idlegap.connections.timer_settings import settings_of
from idlegap.core.clients.table import client_named
from idlegap.logstash.pipeline import Setting

_TIMER_WORDS = (
    "idle (?:session |client |connection |conn )?time ?out", "max (?:conn |connection )?(?:life ?time|idle time)",
    "conn(?:ection)? (?:max |idle )*(?:age|life ?time|idle time)", "pool recycle", "keep alive timeout",
    "evictable idle", "test on borrow", "tcp established timeout", "proxy timeout", "timeout keep alive",
)  # fmt: skip
_TIMER = "|".join(words.replace(" ", "[-_. ]?") for words in _TIMER_WORDS)
_GIVEN_A_VALUE = r"""(?:\\?["']?[ \t]*(?:=(?!=)|:(?!:)|\((?!\)))|["']?,?[ \t]+(?:TO )?["']?\d|["']?\s+value\b|")"""
_TIMER_NAME = re.compile(
    rf"(?i)(?:{_TIMER}|(?<!lock[-_])(?<!query_)(?<![a-z])(?:(?-i:wait[-_]timeout)|(?<=sql_)wait_timeout|(?<=db_)wait_timeout))"
    rf"(?:[\w-]{{0,30}}|\.timeout_seconds)(?={_GIVEN_A_VALUE})"
)
# Pools that are not in the table of clients, connections that are kept with no pool, and cloud resources that cut
# idle connections.
_OTHER_THINGS = re.compile(
    r"\b(?:createPool|create_pool|new (?:\w+\.)?(?:Pool|Sequelize|PrismaClient|DataSource|(?:IO)?Redis|JedisPool)"
    r"|\w*ConnectionPool|PooledDB|pgxpool\.\w+|gorm\.Open|sql\.OpenDB|redis\.NewClient|MongoClient|Sequel\.connect"
    r"|Use(?:Npgsql|MySql|SqlServer)|(?:Pg|MySql)PoolOptions::new)\("
    r"|= (?:await )?(?:(?:pymysql|MySQLdb|mysql\.connector|mariadb|psycopg2?|asyncpg|aiomysql|pyodbc"
    r"|pymssql|oracledb|PG)\.connect|\w+\.createConnection|new pg\.Client|Mysql2::Client\.new|pgx\.Connect"
    r"|DriverManager\.getConnection)\("
    r"|\b(?:BasicDataSource|ComboPooledDataSource|ATTR_PERSISTENT|quarkus\.datasource|spring\.r2dbc)\b"
    r"""|\b(?:enable_nat_gateway *= *true|resource "(?:aws_nat_gateway|aws_db_proxy|azurerm_lb|azurerm_nat_gateway"""
    r"""|google_compute_router_nat)"|load_balancer_type *= *"network")"""
)
_SESSION_SETTINGS = ("wait_timeout", "idle_session_timeout")  # a Java pool's URL or first statement may set these


def _names_read(parsed: Sequence[Pool | Listener]) -> dict[str, set[str]]:
    """Return, for each file, the plain names of the settings that its readers know."""
    names: dict[str, set[str]] = defaultdict(set)
    for item in parsed:
        program = item.stack if isinstance(item, Pool) else item.who
        files = (
            {item.plugin.file, *(one.file for one in item.plugin.settings.values())}
            if isinstance(item, Pool)
            else {item.file}
        )
        client = client_named(program)
        known = [name for definition in settings_of(program) for name in definition.names_read]
        known += client.other_settings if client else ()
        if isinstance(item, Pool) and item.fix_format:
            known += _SESSION_SETTINGS
        for file in files:
            names[file] |= set(map(plain_name, known))
    return names


def unrecognised_in(sources: Sequence[SourceFile], parsed: Sequence[Pool | Listener]) -> Iterator[Setting]:
    """Yield the name and the place of each timer or pool that none of `parsed` accounts for."""
    names_read = _names_read(parsed)
    for source in worth_searching(sources, f"(?i:{_TIMER}|wait[-_]timeout)|{_OTHER_THINGS.pattern}"):
        for match in _TIMER_NAME.finditer(source.text):
            start_of_name = re.search(r"[\w-]*$", source.text[max(match.start() - 60, 0) : match.start()])
            name = (start_of_name[0] if start_of_name else "") + match[0]
            if not plain_name(name).endswith(tuple(names_read[source.label])):
                yield Setting(name, source.label, source.line_at(match.start()))
        for match in _OTHER_THINGS.finditer(source.text):
            name = match[0].removeprefix("= ").removeprefix("await ").removesuffix("(")
            yield Setting(name, source.label, source.line_at(match.start()))
