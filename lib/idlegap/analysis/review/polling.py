"""What a jdbc input's statement does with its watermark."""

import logging
import re
from dataclasses import dataclass

import sqlglot
from sqlglot import exp

from idlegap.model.pipeline import Plugin

logging.getLogger("sqlglot").setLevel(logging.ERROR)  # it would print the SQL that it cannot parse
_DIALECTS = {"postgresql": "postgres", "sqlserver": "tsql", "jtds": "tsql", "oracle": "oracle"}
_NOW = r"(?:\b(?:now|(?:current_|utc_|sys|local)timestamp|sysdate(?:time)?|get(?:utc)?date)\b|unix_timestamp\(\))"
_BACK = r"(?i)-|\b(?:date_sub|subdate|subtime)\b"
_TIME_NAME = r"(?i)_(?:at|on|em|dt)$|[a-z]at$|time|date|modif|updated|changed|stamp|^dt_|^data|^fecha|^ts$|_ts$"
_EPOCH = r"(?i)unix|epoch|secs|seconds|millis|_ms\b|datediff"
_UNITS = {"minute": 60, "hour": 3600, "day": 86400}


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
    margin_seconds: float | None  # rows newer than this are left for a later poll
    looks_back: bool  # it reads again from behind the watermark


def read_polling(plugin: Plugin) -> Polling | None:
    """None if the statement has no watermark. Raises SqlglotError if it cannot be followed."""
    statement = str(plugin.get("statement", ""))
    bound = iter(plugin.items("prepared_statement_bind_values"))
    if plugin.is_on("use_prepared_statements"):
        statement = re.sub(
            r"\?", lambda _: ":sql_last_value" if next(bound, "") == ":sql_last_value" else "0", statement
        )
    if ":sql_last_value" not in statement:
        return None
    dialect = driver_of(plugin)
    query = sqlglot.parse_one(statement.replace('\\"', '"').replace("\\'", "'"), read=dialect)
    if not isinstance(query, exp.Query):
        raise sqlglot.errors.ParseError("not a query")
    bounds = [(one.left, one.right) for one in query.find_all(exp.LT, exp.LTE)]
    bounds += [(one.right, one.left) for one in query.find_all(exp.GT, exp.GTE)]
    for one in query.find_all(exp.Between):
        bounds += [(one.args["low"], one.this), (one.this, one.args["high"])]
    texts = [(low.sql(dialect, comments=False), high.sql(dialect, comments=False)) for low, high in bounds]
    watermarks = [(low, high) for low, high in texts if "sql_last_value" in low]

    tracks = plugin.is_on("use_column_value")
    compared = re.findall(r"\w+", watermarks[0][1]) if watermarks else []
    column = str(plugin.get("tracking_column") or (compared or ["updated_at"])[-1])
    position, tracked = next(
        ((n, one.unalias()) for n, one in enumerate(query.selects, 1) if one.alias_or_name.lower() == column.lower()),
        (0, exp.column(column)),
    )
    described = f"{column} {tracked.sql(dialect)} {watermarks}"
    names = [column, *(one.name for one in tracked.find_all(exp.Column))]
    is_epoch, named_as_time = bool(re.search(_EPOCH, described)), any(re.search(_TIME_NAME, name) for name in names)
    return Polling(
        tracks_column=tracks,
        column=column,
        is_time=not tracks or plugin.get("tracking_column_type") == "timestamp" or is_epoch or named_as_time,
        is_date=named_as_time and not is_epoch,
        is_ordered=_is_ordered(query, column, position, tracked),
        margin_seconds=next((seconds for low, high in texts if (seconds := _margin(low, high))), None),
        looks_back=any(re.search(_BACK, low) and _seconds(low) for low, _ in watermarks),
    )


def _margin(low: str, high: str) -> float | None:
    if not re.search(_NOW, high, re.IGNORECASE) or "sql_last_value" in low:
        return None
    if re.match(r"\d|INTERVAL", low):  # the row's age, held against an amount
        return _seconds(f"{low} {high}")
    return _seconds(high) if re.search(_BACK, high) else None


def _seconds(text: str) -> float | None:
    amount = re.search(r"(?<![\w.])\d+(?:\.\d+)?", re.sub(r"\(\d\)", "", text))
    unit = next((seconds for name, seconds in _UNITS.items() if name in text.lower()), 1)
    return float(amount[0]) * unit if amount else None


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
