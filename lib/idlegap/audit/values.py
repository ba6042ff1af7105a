"""Reads the values in documents: times, prices, and values that stand for nothing."""

import re
from collections.abc import Hashable, Iterator, Mapping
from datetime import MAXYEAR, MINYEAR, UTC, datetime
from decimal import Decimal
from functools import lru_cache
from typing import Any
from zoneinfo import ZoneInfo

import polars as pl

from idlegap.io.tables.table import NUMBER

EPOCH_SECONDS_FROM = 1e8  # 1973; a smaller number is not taken for a time
EPOCH_MILLISECONDS_FROM = 1e11  # 1973 too; as seconds, it would be past the year 5000
_UNEXPANDED = re.compile(r"%\{[^{}]+\}")
PLAIN_NUMBER = re.compile(NUMBER)
PRICE_WORDS = "pri[cz]e|pre[cç]o|precio|preis|prix|prezz[oi]"
_PRICE = re.compile(PRICE_WORDS, re.IGNORECASE)


def is_unexpanded(value: Any) -> bool:
    """Return whether the value is a Logstash reference that was never filled in, such as `%{name}`."""
    return isinstance(value, str) and _UNEXPANDED.fullmatch(value) is not None


def is_empty(value: Any) -> bool:
    """Return whether a search would find no value here: null, or a list or object with nothing but nulls."""
    if isinstance(value, (dict, list)):
        return all(map(is_empty, value.values() if isinstance(value, dict) else value))
    return value is None


def is_placeholder(item: Any, default_hash: Mapping[str, Any]) -> bool:
    """Return whether an item of a list stands for nothing: it is empty, never filled in, or a lookup's default."""
    if not isinstance(item, dict):
        return is_empty(item) or item == "" or is_unexpanded(item)
    if default_hash and _as_text(item) == _as_text(default_hash):
        return True
    return all(is_empty(value) or is_unexpanded(value) for value in item.values())


def is_a_code(value: Any) -> bool:
    """Return whether a value could tell one product from another: a text or a whole number, and not empty or 0."""
    return isinstance(value, (str, int)) and bool(value)


def _as_text(values: Mapping[str, Any]) -> dict[str, str]:
    return {name: str(value) for name, value in values.items()}


@lru_cache(maxsize=4096)
def is_a_price(label: str) -> bool:
    """Return whether a field holds a price, or lies inside one, as "prices.eur" does."""
    return _PRICE.search(label) is not None


def without_zero_decimals(keys: pl.Expr) -> pl.Expr:
    """Return keys as they were before a spreadsheet turned 1000 into 1000.0."""
    return keys.str.replace(r"^(\d+)\.0+$", "$1")


def leaves_of(value: Any) -> Iterator[Hashable]:
    """Yield every plain value in a document, at any depth. A number is the same whether or not it is text."""
    if isinstance(value, (dict, list)):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from leaves_of(inner)
    elif value is not None:
        yield Decimal(value) if isinstance(value, str) and PLAIN_NUMBER.fullmatch(value) else value


def parse_time(value: Any, zone: ZoneInfo) -> datetime | None:
    """Parse ISO text, or seconds or milliseconds since 1970, into a time in UTC. Return None for anything else.

    Text without an offset is read in `zone`. The result is in UTC because Python compares two times in one zone by
    their wall clocks, which is wrong when the clocks change.
    """
    return _time_in(value, zone) if isinstance(value, (str, int, Decimal)) else None


@lru_cache(maxsize=64)  # a product's few times are each asked for several times
def _time_in(value: str | int | Decimal, zone: ZoneInfo) -> datetime | None:
    try:
        if isinstance(value, str) and not PLAIN_NUMBER.fullmatch(value):
            moment = datetime.fromisoformat(value)
            return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).astimezone(UTC)
        if float(value) > EPOCH_SECONDS_FROM:
            ticks_per_second = 1000 if float(value) > EPOCH_MILLISECONDS_FROM else 1
            return datetime.fromtimestamp(float(value) / ticks_per_second, UTC)
    except (ValueError, OverflowError, OSError):
        pass
    return None


def same_instant(text: str, value: Any, zone: ZoneInfo) -> bool:
    """Return whether a row's date or time, given as `text`, and a document's `value` can be the same instant."""
    actual = parse_time(value, zone)
    try:
        wall = datetime.fromisoformat(text)
    except ValueError:  # a TIME column, to which Logstash adds the current date
        return actual is not None and text[:8] in (f"{actual:%H:%M:%S}", f"{actual.astimezone(zone):%H:%M:%S}")
    # A local time is ambiguous in the hour when clocks go back. A bare date is midnight, either local or UTC.
    candidates = [wall] if wall.tzinfo else [wall.replace(tzinfo=zone, fold=fold) for fold in (0, 1)]
    if len(text) == len("YYYY-MM-DD"):
        candidates.append(wall.replace(tzinfo=UTC))
    # Converting a time in the year 1 or 9999 to UTC may overflow.
    in_utc = [candidate.astimezone(UTC) for candidate in candidates if MINYEAR < candidate.year < MAXYEAR] or candidates
    # Logstash before 8 keeps only milliseconds.
    return any(
        actual in (expected, expected.replace(microsecond=expected.microsecond // 1000 * 1000)) for expected in in_utc
    )
