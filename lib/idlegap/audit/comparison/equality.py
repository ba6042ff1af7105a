"""Decides whether an indexed value equals the expected one. These rules hold for every source."""

import re
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from typing import Any, Literal
from zoneinfo import ZoneInfo

import msgspec
import numpy as np

from idlegap.audit.values import PLAIN_NUMBER, parse_time, same_instant
from idlegap.io.tables.numerals import NULL_WORDS, NUMERAL
from idlegap.io.tables.table import EXACT_JSON, ColumnType

Content = Literal["numbers", "truths", "words"]
DOUBLE_DIGITS = 15  # a double's precision; further digits depend on the order in which a sum was added up
FLOAT_DIGITS = 6  # MySQL sends a FLOAT with this many
TRUTHS = dict.fromkeys(("1", "true", "t", "verdadeiro", "verdadero", "yes"), True)
TRUTHS |= dict.fromkeys(("0", "false", "f", "falso", "no"), False)
TRUTHS |= dict.fromkeys(("2", "-1"), True)  # these occur in TINYINT(1) columns, and a driver reads them as true
_NUMERAL = re.compile(NUMERAL)
_TIME = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:.*)?|\d\d:\d\d:\d\d(?:\.\d+)?")


def usual_content(values: list[Any]) -> Content:
    """Return what most of a field's values are. Among words, 1.10 is a version and "no" is Norway."""
    texts = [str(value).lower() for value in values if value is not None and value not in NULL_WORDS]
    if 2 * sum(text in TRUTHS for text in texts) > len(texts):
        return "truths"
    return "numbers" if 2 * sum(bool(_NUMERAL.fullmatch(text)) for text in texts) > len(texts) else "words"


@lru_cache(maxsize=1024)
def parsed_if_json(text: str) -> Any:
    """Return the list or the object that a text holds as JSON, or else the text."""
    try:
        return EXACT_JSON.decode(text) if text.lstrip().startswith(("{", "[")) else text
    except (msgspec.DecodeError, RecursionError):
        return text


def _same_number(expected: Decimal, actual: Decimal) -> bool:
    """Return whether two numbers are equal, allowing for floating-point error in a very long fraction."""
    if expected == actual:
        return True
    if abs(expected - actual) > abs(expected).scaleb(2 - DOUBLE_DIGITS):
        return False
    small = (side for side in (expected, actual) if abs(side) < 10**DOUBLE_DIGITS)
    return any(len(side.as_tuple().digits) > DOUBLE_DIGITS and side % 1 for side in small)


@dataclass(frozen=True)
class Equality:
    """The rules for single values. Each method takes the last part of the field's name."""

    zone: ZoneInfo
    column_types: Mapping[str, ColumnType]
    content_of: Callable[[str], Content]

    def _same_truth(self, truth: bool, other: Any, name: str) -> bool:
        text = str(other).strip().lower()
        is_plain = text in ("true", "false") or other in (0, 1)
        return TRUTHS.get(text) is truth and (is_plain or self.content_of(name) == "truths")

    def _same_as_text(self, text: str, actual: Any, name: str) -> bool:
        if self.column_types.get(name) == "binary":
            return str(actual).encode().hex().upper() == text
        if _TIME.fullmatch(text):
            return same_instant(text, actual, self.zone)
        if not isinstance(actual, int | Decimal):
            return False
        if text.lower() in ("true", "false"):
            return actual == TRUTHS[text.lower()]
        is_a_number = self.content_of(name) != "words" and _NUMERAL.fullmatch(text)
        return text == str(actual) or bool(is_a_number and Decimal(text) == actual)

    def same(self, expected: Any, actual: Any, name: str) -> bool:
        """Return whether the two values are equal, as 19.90 and "19.9" are."""
        if expected == actual:
            return True
        if expected is None or actual is None:  # a file cannot tell an empty text from NULL
            is_from_a_file = self.column_types.get(name) == "any"
            return is_from_a_file and (expected is None or expected in NULL_WORDS) and actual in (None, "")
        if isinstance(actual, bool):
            return self._same_truth(actual, expected, name)
        if isinstance(expected, bool):
            return self._same_truth(expected, actual, name)
        if isinstance(expected, str):
            return self._same_as_text(expected, actual, name)
        if not (PLAIN_NUMBER.fullmatch(str(expected)) and PLAIN_NUMBER.fullmatch(str(actual))):
            return False
        if self.column_types.get(name) == "float":
            with np.errstate(over="ignore"):
                return bool(np.float32(str(expected)) == np.float32(str(actual)))
        return _same_number(Decimal(expected), Decimal(actual))

    def is_rounded(self, expected: Any, actual: Any, name: str) -> bool:
        """Return whether the index has a FLOAT that the server rounded, such as 20000 for 19999.99."""
        if self.column_types.get(name) != "float" or not all(
            PLAIN_NUMBER.fullmatch(str(one)) for one in (expected, actual)
        ):
            return False
        return Decimal(f"{float(np.float32(str(expected))):.{FLOAT_DIGITS}g}") == Decimal(actual)

    def rough_key(self, value: Any, name: str) -> Hashable:
        """Return a key that is nearly always equal for values that are the same. It only finds candidates."""
        value = parsed_if_json(value) if isinstance(value, str) else value
        if isinstance(value, dict):
            return frozenset(self.rough_key(inner, key.lower()) for key, inner in value.items()) - {None} or None
        if isinstance(value, list):
            return frozenset(self.rough_key(inner, name) for inner in value) - {None} or None
        text = "" if value is None else str(value)
        if text in NULL_WORDS:
            return None
        if _TIME.fullmatch(text) and (moment := parse_time(text, self.zone)):
            return moment.replace(microsecond=0)
        if PLAIN_NUMBER.fullmatch(text):
            return float(f"{float(text):.{FLOAT_DIGITS}g}") if self.column_types.get(name) == "float" else Decimal(text)
        return TRUTHS.get(text.lower(), text)
