"""How far a statement keeps from the present, and how far behind its watermark it reads again."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from sqlglot import exp

_NOW = re.compile(
    r"(?i)(?:now|(?:current_|utc_|sys|local)timestamp|sysdate(?:time)?|get(?:utc)?date|unix_timestamp)(?:\(\d?\))?"
)
_UNITS = {"MICRO": 1e-6, "MILLI": 1e-3, "MI": 60, "HOUR": 3600, "HH": 3600, "DAY": 86400, "WEEK": 604800}
_MOVES = (exp.DateAdd, exp.DateSub, exp.TimestampAdd, exp.TimestampSub, exp.DatetimeAdd, exp.DatetimeSub)
NOW, WATERMARK = "()", ":sql_last_value"
Bound = tuple[exp.Expr, exp.Expr]  # the lower side, then the higher


@dataclass(frozen=True)
class Moment:
    """Columns, the clock or the watermark, moved by so many seconds."""

    bases: frozenset[str]
    seconds: float = 0


def _amount(node: exp.Expr, unit: str = "") -> float | None:
    text = f"{node.sql()} {unit}".upper()
    if clock := re.search(r"(\d+):(\d\d):(\d\d)", text):
        return float(int(clock[1]) * 3600 + int(clock[2]) * 60 + int(clock[3]))
    number = None if node.find(exp.Column, exp.Placeholder) else re.search(r"-?\d+(?:\.\d+)?", text)
    return float(number[0]) * next((one for name, one in _UNITS.items() if name in text), 1) if number else None


def moment_of(node: exp.Expr, dialect: str) -> Moment:
    if _NOW.fullmatch(node.sql(dialect, comments=False)):
        return Moment(frozenset([NOW]))
    if isinstance(node, exp.Column | exp.Placeholder):
        return Moment(frozenset([":" * isinstance(node, exp.Placeholder) + node.name.lower()]))
    name = (node.name if isinstance(node, exp.Anonymous) else type(node).__name__).lower()
    parts = list(node.iter_expressions())
    if isinstance(node, (exp.Add, exp.Sub, *_MOVES)):
        parts = [node.this, node.expression]
    inner = [one for part in parts if (one := moment_of(part, dialect)).bases and part is not node.args.get("unit")]
    moved = 0.0
    if re.search("add|sub", name) and len(parts) >= 2:
        unit = node.text("unit") or (parts[0].name if len(parts) == 3 else "")
        amounts = (_amount(part, unit) for part in parts if not moment_of(part, dialect).bases)
        moved = next((one for one in amounts if one), 0) * (-1 if "sub" in name else 1)
    return Moment(
        frozenset().union(*(one.bases for one in inner)), moved + max((one.seconds for one in inner), default=0)
    )


def _bounds(test: exp.Expr) -> list[Bound]:
    if isinstance(test, exp.Between):
        return [(test.args["low"], test.this), (test.this, test.args["high"])]
    if isinstance(test, exp.LT | exp.LTE):
        return [(test.left, test.right)]
    return [(test.right, test.left)] if isinstance(test, exp.GT | exp.GTE) else []


def _required_with(test: exp.Expr) -> Iterator[Bound]:
    """The bounds that hold whenever this test lets a row through."""

    def conjuncts(node: exp.Expr) -> Iterator[Bound]:
        if isinstance(node, exp.And | exp.Paren):
            for part in node.iter_expressions():
                yield from conjuncts(part)
        yield from _bounds(node)

    node: exp.Expr | None = test
    while node:
        yield from conjuncts(node)
        node = node.parent if isinstance(node.parent, exp.Connector | exp.Paren) else None


def watermark_tests(query: exp.Expr, dialect: str) -> list[tuple[exp.Expr, Bound]]:
    tests = query.find_all(exp.LT, exp.LTE, exp.GT, exp.GTE, exp.Between)
    return [(test, one) for test in tests for one in _bounds(test) if WATERMARK in moment_of(one[0], dialect).bases]


def _margin(bound: Bound, columns: frozenset[str], dialect: str) -> float:
    low, high = (moment_of(side, dialect) for side in bound)
    if high.bases == {NOW} and low.bases & columns:
        return low.seconds - high.seconds
    if NOW in high.bases and high.bases & columns and not low.bases:  # the row's age, held against an amount
        return _amount(bound[0], bound[1].text("unit")) or 0
    return 0


def margins(query: exp.Expr, dialect: str) -> tuple[float, float]:
    """Seconds kept from the present, and seconds read again, for the part of the statement that does least."""
    kept, again = [], []
    for test, (low, high) in watermark_tests(query, dialect):
        tracked = moment_of(high, dialect)
        aliases = [
            moment_of(one.this, dialect).bases
            for one in query.find_all(exp.Alias)
            if one.alias.lower() in tracked.bases
        ]
        columns = tracked.bases.union(*aliases)
        kept.append(max(0, *(_margin(one, columns, dialect) for one in _required_with(test))))
        again.append(max(0, tracked.seconds - moment_of(low, dialect).seconds))
    return min(kept, default=0), min(again, default=0)
