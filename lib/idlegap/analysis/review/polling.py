"""What a jdbc input's statement does with its watermark."""

import logging
import re
from dataclasses import dataclass

import sqlglot
from sqlglot import exp

from idlegap.analysis.review.margins import margins, watermark_tests
from idlegap.model.pipeline import Plugin
from idlegap.model.table import NUMBER

logging.getLogger("sqlglot").setLevel(logging.ERROR)  # it would print the SQL that it cannot parse
_DIALECTS = {"postgresql": "postgres", "sqlserver": "tsql", "jtds": "tsql", "oracle": "oracle"}
_TIME_NAME = r"(?i)(?:_at|edat|_on|_em|date|time)$|(?:^|_)(?:date|time|data|fecha|dt|ts)(?:_|$)|modif|update|"
_TIME_NAME += "changed|stamp"
_EPOCH = r"(?i)unix|epoch|secs|seconds|millis|_ms\b|datediff"


def driver_of(plugin: Plugin) -> str:
    named = f"{plugin.get('jdbc_connection_string', '')} {plugin.get('url', '')} {plugin.get('jdbc_driver_class', '')}"
    return next((dialect for name, dialect in _DIALECTS.items() if name in named), "mysql")


@dataclass(frozen=True)
class Polling:
    tracks_column: bool
    column: str
    is_time: bool  # the watermark stands for a time, as a date or as seconds
    is_date: bool
    is_ordered: bool
    margin_seconds: float  # rows newer than this are left for a later poll
    look_back_seconds: float  # it reads again from this far behind the watermark


def bound_statement(plugin: Plugin) -> str:
    """An input's statement with its parameters written in, all but the watermark."""

    def written(value: object) -> str:
        is_bare = value == ":sql_last_value" or re.fullmatch(NUMBER, str(value))
        return str(value) if is_bare else "'" + str(value).replace("'", "''") + "'"

    statement = str(plugin.get("statement", "")).replace('\\"', '"').replace("\\'", "'")
    values, parameters = iter(plugin.items("prepared_statement_bind_values")), plugin.get("parameters") or {}
    if plugin.is_on("use_prepared_statements"):
        statement = re.sub(r"\?", lambda _: written(next(values, 0)), statement)
    return re.sub(
        r"(?<!:):(\w+)", lambda one: written(parameters[one[1]]) if one[1] in parameters else one[0], statement
    )


def read_polling(plugin: Plugin) -> Polling | None:
    """None if the statement has no watermark. Raises SqlglotError if it cannot be followed."""
    statement = bound_statement(plugin)
    if ":sql_last_value" not in statement:
        return None
    dialect = driver_of(plugin)
    query = sqlglot.parse_one(statement, read=dialect)
    if not isinstance(query, exp.Query):
        raise sqlglot.errors.ParseError("not a query")
    tests = [bound for _, bound in watermark_tests(query, dialect)]
    tracks = plugin.is_on("use_column_value")
    compared = [one for _, high in tests for one in high.find_all(exp.Column)]
    column = str(plugin.get("tracking_column") or (compared[0].name if compared else "updated_at"))
    position, tracked = next(
        ((n, one.unalias()) for n, one in enumerate(query.selects, 1) if one.alias_or_name.lower() == column.lower()),
        (0, next((one for one in compared if one.name.lower() == column.lower()), exp.column(column))),
    )
    described = f"{column} {tracked.sql(dialect)} {[low.sql(dialect) for low, _ in tests]}"
    names = [column, *(one.name for one in tracked.find_all(exp.Column))]
    is_epoch, named_as_time = (
        bool(re.search(_EPOCH, described)),
        any(re.search(_TIME_NAME, name) and not name.lower().endswith("_id") for name in names),
    )
    margin, look_back = margins(query, dialect)
    return Polling(
        tracks_column=tracks,
        column=column,
        is_time=not tracks or plugin.get("tracking_column_type") == "timestamp" or is_epoch or named_as_time,
        is_date=named_as_time and not is_epoch,
        is_ordered=_is_ordered(query, column, position, tracked),
        margin_seconds=margin,
        look_back_seconds=look_back,
    )


def _is_ordered(query: exp.Query, column: str, position: int, tracked: exp.Expr) -> bool:
    order = query.args.get("order")
    if not order or order.expressions[0].args.get("desc"):
        return False
    first = order.expressions[0].this
    if first == tracked or (first.is_int and int(first.name) == position):
        return True
    if not isinstance(first, exp.Column):
        return False
    # UNIX_TIMESTAMP(x) runs in the order of x. The later of two columns runs in the order of neither.
    sources = list(tracked.find_all(exp.Column))
    same_source = len(sources) == 1 and sources[0].name.lower() == first.name.lower()
    same_table = not (first.table and sources and sources[0].table) or sources[0].table == first.table
    return (not first.table and first.name.lower() == column.lower()) or (same_source and same_table)
