"""Tests whether one conversion, such as euros to cents, explains why a field differs in almost every product."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from decimal import ROUND_DOWN, ROUND_HALF_EVEN, ROUND_HALF_UP, Decimal
from typing import Any
from zoneinfo import ZoneInfo

from idlegap.audit.values import parse_time
from idlegap.core.times import DAY, FURTHEST_ZONE_SECONDS, HOUR, nearest_zone_shift

Pair = tuple[Any, Any]  # the expected value, and the document's value
ALMOST_ALL = 0.9  # the share of the differing products that one conversion must explain
PRODUCTS_PER_LABEL = 4  # a field whose values repeat this often holds codes, which a pipeline may turn into words
_NUMBER = re.compile(r"-?\d{1,20}(?:\.\d{1,20})?")
# Factors between units, such as euros and cents. Ten is left out, since a price may really rise tenfold.
_UNITS = [Decimal(10) ** power for power in (-6, -3, -2, 2, 3, 6)]
MOST_DECIMALS = 4  # the finest rounding that a pipeline is assumed to do
LARGEST_ROUNDED = 10**20  # a number and its decimals must fit the 28 digits of Decimal's default context


def _number_conversions(expected: Decimal, actual: Decimal) -> Iterator[Hashable]:
    if expected == actual:
        yield "spelling"
    yield from (("unit", factor) for factor in _UNITS if expected * factor == actual)
    for digits in range(MOST_DECIMALS + 1):
        for rounding in (ROUND_HALF_UP, ROUND_HALF_EVEN, ROUND_DOWN):
            if abs(expected) < LARGEST_ROUNDED and expected.quantize(Decimal(1).scaleb(-digits), rounding) == actual:
                yield "rounded", digits, rounding


def _time_conversions(seconds_apart: float, actual: str) -> Iterator[Hashable]:
    nearest_zone = nearest_zone_shift(seconds_apart)
    if abs(seconds_apart - nearest_zone) < 1 and abs(nearest_zone) <= FURTHEST_ZONE_SECONDS:
        # A zone with summer time has two offsets, an hour apart. Both must count as one conversion.
        yield from (("zone", nearest_zone + change) for change in (0, HOUR))
    if ":" not in actual and abs(seconds_apart) < DAY:
        yield "date only"


def _text_conversions(expected: str, actual: Any) -> Iterator[Hashable]:
    letters = [re.sub(r"[\W_]", "", str(side)).casefold() for side in (expected, actual)]
    if letters[0] == letters[1]:
        yield "case, spaces or marks"
    if isinstance(actual, str) and expected and expected in actual:
        yield "wrapped", *actual.split(expected, 1)
    if isinstance(actual, str) and actual and expected.startswith(actual):
        yield "cut", len(actual)


def _conversions(pair: Pair, zone: ZoneInfo) -> set[Hashable]:
    """Return every conversion that turns the expected value into the document's, such as ("unit", 100)."""
    expected, actual = pair
    if actual is None:
        return {"absent"}
    if expected is None:
        return {("default", str(actual))}
    if _NUMBER.fullmatch(str(expected)) and _NUMBER.fullmatch(str(actual)):
        return set(_number_conversions(Decimal(str(expected)), Decimal(str(actual))))
    expected_time, actual_time = parse_time(expected, zone), parse_time(actual, zone)
    if expected_time and actual_time:
        return set(_time_conversions((actual_time - expected_time).total_seconds(), str(actual)))
    return set(_text_conversions(str(expected), actual))


def _relabelled(pairs: Mapping[str, Sequence[Pair]]) -> set[str]:
    """Return the products whose documents have a word in place of a code, such as "active" for 1."""
    counts = Counter(
        (str(expected), str(actual))
        for product_pairs in pairs.values()
        for expected, actual in product_pairs
        if actual is not None
    )
    labels = {expected: actual for (expected, actual), _ in reversed(counts.most_common())}  # the commonest label wins
    are_codes = 1 < len(labels) <= len(pairs) / PRODUCTS_PER_LABEL and len(set(labels.values())) == len(labels)
    if not are_codes or set(labels) & set(labels.values()) or any(map(_NUMBER.fullmatch, labels.values())):
        return set()
    return {
        key
        for key, product_pairs in pairs.items()
        if all(labels.get(str(expected)) == str(actual) for expected, actual in product_pairs)
    }


def explained_by_conversion(pairs: Mapping[str, Sequence[Pair]], zone: ZoneInfo, may_be_absent: bool) -> set[str]:
    """Return the products whose differences the best conversion explains, or none unless it explains almost all.

    `pairs` has one field's differing values, by product key. With `may_be_absent`, leaving the field out counts as a
    conversion too.
    """
    explained: dict[Hashable, set[str]] = {"labels": _relabelled(pairs)}
    for key, product_pairs in pairs.items():
        for conversion in set.intersection(*(_conversions(pair, zone) for pair in product_pairs)):
            explained.setdefault(conversion, set()).add(key)
    if not may_be_absent:
        explained.pop("absent", None)
    best = max(explained.values(), key=len)
    return best if len(best) >= ALMOST_ALL * len(pairs) else set()
