"""Measures a statement's margin and look-back.

The margin is how old a row must be before it is read: 60 seconds in `at < NOW() - INTERVAL 1 MINUTE`.
The look-back is how far behind the watermark a poll starts: 60 seconds in `at > :sql_last_value - INTERVAL 1 MINUTE`.
"""

import operator
import re
from collections.abc import Iterator
from dataclasses import dataclass

from sqlglot import exp

from idlegap.core.times import DAY, HOUR, MINUTE, WEEK
from idlegap.core.units import seconds_in

_NOW = re.compile(
    r"(?i)(?:now|(?:current_|utc_|sys|local)timestamp|sys(?:utc)?date(?:time)?|get(?:utc)?date|unix_timestamp)(?:\(\d?\))?"
)
_UNITS = {
    **dict.fromkeys(("microsecond", "mcs"), 1e-6),
    **dict.fromkeys(("millisecond", "ms"), 1e-3),
    **dict.fromkeys(("second", "sec", "ss", "s"), 1),
    **dict.fromkeys(("minute", "min", "mi", "n", "m"), MINUTE),
    **dict.fromkeys(("hour", "hr", "hh", "h"), HOUR),
    **dict.fromkeys(("day", "dd", "d"), DAY),
    **dict.fromkeys(("week", "wk", "w"), WEEK),
    **dict.fromkeys(("month", "mon"), 28 * DAY),
    "year": 365 * DAY,
}
_ARITHMETIC = {"add": operator.add, "sub": operator.sub, "mul": operator.mul, "div": operator.truediv}
_DATE_ARITHMETIC = (exp.DateAdd, exp.DateSub, exp.TimestampAdd, exp.TimestampSub, exp.DatetimeAdd, exp.DatetimeSub)
NOW, WATERMARK = "()", ":sql_last_value"  # bases of a TimeExpression; "()" cannot be taken for a column name
Bound = tuple[exp.Expr, exp.Expr]  # the lower side, then the higher


@dataclass(frozen=True)
class TimeExpression:
    """A SQL expression, reduced to what it is based on and an offset in seconds.

    Each base is a column name, a parameter such as `WATERMARK`, or `NOW`.
    For example, `NOW() - INTERVAL 1 MINUTE` has the base `NOW` and the offset -60.
    """

    bases: frozenset[str]
    seconds: float = 0


def _unit_seconds(unit: str) -> float:
    return _UNITS.get(unit.lower()) or _UNITS.get(unit.lower().removesuffix("s"), 1)


def _text_seconds(text: str, unit: str) -> float | None:
    """Return the seconds in an interval such as '90', '1 hour 30 minutes', '00:01:30', or '1:30' in MINUTE_SECOND."""
    if re.fullmatch(r"\d+(?::\d+){1,2}", text):
        smallest = _unit_seconds(unit.rpartition("_")[2])
        return smallest * sum(int(digits) * 60**place for place, digits in enumerate(reversed(text.split(":"))))
    plurals = {f"{name}s": seconds for name, seconds in _UNITS.items()}
    text = re.sub(r" (\d+):(\d+):(\d+)$", r" \1h \2m \3s", re.sub("[@,]", " ", text))  # as in '1 day, 02:00:00'
    return seconds_in(text.lower(), {**plurals, **_UNITS, "": _unit_seconds(unit)})


def _constant_seconds(node: exp.Expr, unit: str = "") -> float | None:
    """Return the seconds that a constant expression stands for, or None if it is not constant."""
    if isinstance(node, exp.Literal):
        return _text_seconds(node.name, unit)
    if isinstance(node, exp.Interval):
        return _constant_seconds(node.this, node.text("unit"))
    if isinstance(node, exp.Paren | exp.Cast | exp.Neg):
        inner = _constant_seconds(node.this, unit)
        return -inner if inner and isinstance(node, exp.Neg) else inner
    if isinstance(node, exp.Anonymous) and node.name.lower() == "numtodsinterval":
        return _constant_seconds(node.expressions[0], node.expressions[-1].name)
    if node.key not in _ARITHMETIC:
        return None
    is_a_factor = isinstance(node, exp.Mul | exp.Div)
    left, right = _constant_seconds(node.this, unit), _constant_seconds(node.expression, "" if is_a_factor else unit)
    if left is None or right is None or (is_a_factor and not right):
        return None
    return float(_ARITHMETIC[node.key](left, right))


def _unit_of(node: exp.Expr, parts: list[exp.Expr], dialect: str) -> str:
    if unit := node.text("unit"):
        return unit
    if len(parts) == 3 and parts[0].name:  # as in DATEADD(minute, -5, x)
        return parts[0].name
    return "day" if dialect in ("oracle", "tsql") else ""  # in these, a number added to a date counts days


def _ticks_per_second(node: exp.Expr, dialect: str) -> float:
    """Return the factor by which a time is multiplied: `UNIX_TIMESTAMP() * 1000` counts milliseconds."""
    factor = _constant_seconds(node.expression) if isinstance(node, exp.Mul) else None
    return factor if factor and time_expression_of(node.this, dialect).bases else 1


def time_expression_of(node: exp.Expr, dialect: str) -> TimeExpression:
    """Reduce a SQL expression to its bases and its offset in seconds."""
    if _NOW.fullmatch(node.sql(dialect, comments=False)):
        return TimeExpression(frozenset([NOW]))
    if isinstance(node, exp.Placeholder):
        return TimeExpression(frozenset([f":{node.name.lower()}"]))
    if isinstance(node, exp.Column):
        return TimeExpression(frozenset([node.name.lower()]))
    name = (node.name if isinstance(node, exp.Anonymous) else type(node).__name__).lower()
    parts = list(node.iter_expressions())
    if isinstance(node, (exp.Add, exp.Sub, *_DATE_ARITHMETIC)):
        parts = [node.this, node.expression]
    reduced_parts = [(part, time_expression_of(part, dialect)) for part in parts if part is not node.args.get("unit")]
    inner = [reduced for _, reduced in reduced_parts if reduced.bases]
    offset = 0.0
    if re.search("add|sub", name) and len(parts) >= 2:
        amounts = (
            _constant_seconds(part, _unit_of(node, parts, dialect))
            for part, reduced in reduced_parts
            if not reduced.bases
        )
        amount = next(filter(None, amounts), 0)
        sign = -1 if "sub" in name else 1
        offset = sign * amount / _ticks_per_second(parts[0], dialect)
    bases = frozenset().union(*(reduced.bases for reduced in inner))
    return TimeExpression(bases, offset + max((reduced.seconds for reduced in inner), default=0))


def bounds_of(test: exp.Expr) -> list[Bound]:
    """Return a comparison as (lower, higher) pairs: two for BETWEEN, one for an inequality, and otherwise none."""
    if isinstance(test, exp.Between):
        return [(test.args["low"], test.this), (test.this, test.args["high"])]
    if isinstance(test, exp.LT | exp.LTE):
        return [(test.left, test.right)]
    return [(test.right, test.left)] if isinstance(test, exp.GT | exp.GTE) else []


def is_age_test(low: TimeExpression, high: TimeExpression, columns: frozenset[str]) -> bool:
    """Return whether a bound sets a minimum age for the row, as `NOW() - updated_at > 60` does."""
    return NOW in high.bases and bool(high.bases & columns) and not low.bases


def required_with(test: exp.Expr) -> Iterator[Bound]:
    """Yield the bounds that must also hold for a row that passes this test, including the test's own."""

    def conjuncts(node: exp.Expr) -> Iterator[Bound]:
        if isinstance(node, exp.And | exp.Paren):
            for part in node.iter_expressions():
                yield from conjuncts(part)
        # `at < NOW() OR at IS NULL` still counts as a bound: a row with no time has no transaction to wait for.
        if isinstance(node, exp.Or) and any(
            node.right == exp.Is(this=low, expression=exp.Null()) for low, _ in bounds_of(node.left.copy())
        ):
            yield from bounds_of(node.left)
        yield from bounds_of(node)

    node: exp.Expr | None = test
    while node:
        yield from conjuncts(node)
        node = node.parent if isinstance(node.parent, exp.Connector | exp.Paren) else None


def watermark_tests(query: exp.Expr, dialect: str) -> list[tuple[exp.Expr, Bound]]:
    """Return each comparison whose lower side is the watermark, with that bound."""
    tests = query.find_all(exp.LT, exp.LTE, exp.GT, exp.GTE, exp.Between)
    return [
        (test, bound)
        for test in tests
        for bound in bounds_of(test)
        if WATERMARK in time_expression_of(bound[0], dialect).bases
    ]


def _margin(bound: Bound, columns: frozenset[str], dialect: str) -> float:
    low, high = (time_expression_of(side, dialect) for side in bound)
    if high.bases == {NOW} and low.bases & columns:
        return low.seconds - high.seconds
    if is_age_test(low, high, columns):
        return _constant_seconds(bound[0], bound[1].text("unit")) or 0
    return 0


def margins(query: exp.Expr, dialect: str) -> tuple[float, float]:
    """Return a statement's margin and look-back, in seconds.

    If the watermark is tested in several places, the smallest of each is returned.
    """
    margin_seconds, look_back_seconds = [], []
    for test, (low, high) in watermark_tests(query, dialect):
        tracked = time_expression_of(high, dialect)
        aliases = [
            time_expression_of(alias.this, dialect).bases
            for alias in query.find_all(exp.Alias)
            if alias.alias.lower() in tracked.bases
        ]
        columns = tracked.bases.union(*aliases)
        margin_seconds.append(max(0, *(_margin(bound, columns, dialect) for bound in required_with(test))))
        look_back_seconds.append(max(0, tracked.seconds - time_expression_of(low, dialect).seconds))
    return min(margin_seconds, default=0), min(look_back_seconds, default=0)
