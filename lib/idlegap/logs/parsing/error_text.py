"""Extracts from an error's text the line that names it, the backend, and what has expired."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from idlegap.core.clients.table import CLIENTS
from idlegap.core.patterns import with_ascii_boundaries
from idlegap.core.subjects import SUSPECTS
from idlegap.logs.attempts import DATABASE, HTTP, Ending

ERROR_CHARACTERS = 300

# "Connection reset" does not name the backend, but the stack trace around it does. The first match wins.
BACKENDS = {
    "Redis": r"(?i:redis|jedis|lettuce)|:6379\b",
    "MongoDB": r"(?i:mongo)|:27017\b",
    DATABASE: (
        r"java\.sql\.|JDBC|SQL[A-Za-z]*Exception|Sequel::|com\.mysql|org\.mariadb|org\.postgresql|oracle\.(?:jdbc|net)"
        r"|\.jtds\."
        r"|sqlalchemy|pymysql|MySQLdb|psycopg|asyncpg|django\.db|Npgsql|SqlClient|MySql|Mysql2|Trilogy|PG::|PDO|\bpq: "
        r"|pgx|node_modules/(?:mysql|mariadb|pg|knex|tedious|typeorm|sequelize)|QueryFailedError|Sequelize|KnexTimeout"
        r'|fatal"?: ?true'
        r"|:(?:3306|5432|1433|1521)\b|\A[^\n]*(?i:[ \[(](?:mysql|mariadb|postgres(?:ql)?|database|db)[ :\])])"
        r'|"(?:select|insert|update|delete) [^"]* - read E'
    ),
    "Elasticsearch": r"(?i:elasticsearch|elastic_transport|opensearch)|co\.elastic\.clients|:9200\b",
    "RabbitMQ": r"(?i:amqp|rabbitmq)|pika\.|:5672\b",
    "Memcached": r"(?i:memcache)|:11211\b",
    "LDAP": r"(?i:ldap)",
    "SMTP": r"(?i:smtp)|javax?\.mail|jakarta\.mail",
    "gRPC": r"(?i:grpc)|rpc error: code =",
    HTTP: (
        r"urllib3|requests\.exceptions|httpx|httpcore|aiohttp\.client|http\.client|org\.apache\.(?:hc|http)\.|okhttp"
        r"|reactor\.netty\.http\.client|ResourceAccessException|feign\.|HttpRequestException|[Aa]xios|undici"
        r'|_http_client|socket hang up|Faraday|Net::HTTP|Guzzle|cURL error|net/http|(?:Get|Post|Put) \\?"https?://'
        r"|from upstream|upstream connect error|AH01102"
    ),
}
ANY_BACKEND = "|".join(BACKENDS.values())

# How a dead connection ended. The first match wins. Drivers blame wait_timeout on a guess, so that word does not count.
ENDINGS: dict[Ending, str] = {
    "idle_limit": r"idle-session timeout|57P05|because of inactivity|client_idle_timeout|ORA-02396|IdleSessionTimeout",
    "silence": r"(?i)timed ?out|\[Errno 110\]|heartbeat|keepalive (?:failed|watchdog|ping)",
    "reset": r"(?i)connection ?reset|ECONNRESET|reset by peer|forcibly closed|EPIPE|broken ?pipe",
    "close": (
        r"(?i)\bEOF|_EOF|end of stream|closed the connection|closed by|end closed|prematurely|hang up"
        r"|terminat(?:ed|ing|ion)|failed to respond|expected to read"
    ),
}
LIBRARIES = {client.name: client.in_errors for client in CLIENTS if client.in_errors}

_PYTHON_END = r"\n  [^\n]*\n[A-Za-z_][\w.]*(?:: [^\n]*)?(?m:$)"  # the line after a traceback's last frame
_EXCEPTION = r"(?:[\w$]+(?:\.|::|\\))*[A-Z]\w*(?:Exception|Error)\b[^\n]*|\bError: [^\n]*"
_MESSAGE = r'(?:"(?:message|msg|error)" ?: ?|\b(?:msg|err|error)=)"([^"\n]+)'
_AFTER_LEVEL = r"(?i:\b(?:error|fatal|severe|critical|warn|warning)\b)[ :|\]-]*(?:\[[^\]\n]*\][ :-]*)*([^\n]+)"


def first_that_matches(patterns: Mapping[Any, str], text: pl.Expr) -> pl.Expr:
    """Return the name of the first pattern that matches the text, or null."""
    matches = {name: text.str.contains(with_ascii_boundaries(pattern)) for name, pattern in patterns.items()}
    return pl.coalesce(pl.when(is_a_match).then(pl.lit(name)) for name, is_a_match in matches.items())


def subject_of(error: pl.Expr) -> pl.Expr:
    """Return the suspect that an error or a warning points to, or null."""
    return first_that_matches({name: suspect.in_errors for name, suspect in SUSPECTS.items()}, error)


def error_line(text: pl.Expr) -> pl.Expr:
    """Return the line that names the error: the last exception of a stack trace, or else the message."""
    return pl.coalesce(
        text.str.extract_all(_PYTHON_END).list.last().str.splitn("\n", 3).struct[2],
        text.str.extract_all(r"Caused by: [^\n]+").list.last().str.strip_prefix("Caused by: "),
        text.str.extract(with_ascii_boundaries(_EXCEPTION), 0),
        text.str.extract(with_ascii_boundaries(_MESSAGE)),
        text.str.extract(with_ascii_boundaries(_AFTER_LEVEL)),
        text.str.splitn("\n", 2).struct[0],
    ).str.head(2 * ERROR_CHARACTERS)


def template_of(error: pl.Expr) -> pl.Expr:
    """Return the error with its varying parts, such as numbers, paths and quoted values, replaced by an ellipsis."""
    varying = r"""[a-z]+://[^\s'")]+|'[^']*'|"[^"]*"|\{.*|(?:/[\w.%-]+)+|\S+@\S+|[\w-]*[0-9][\w.:-]*"""
    name = error.str.extract(r"^(?:[\w$]+(?:\.|::))*[A-Z]\w*: ", 0).fill_null("")  # a class may hold a digit
    message = error.str.strip_prefix(name).str.replace_all(varying, "…").str.replace_all(r"…(?:\W*…)+", "…")
    return (name + message).str.head(120)
