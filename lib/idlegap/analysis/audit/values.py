"""Whether a value in a document is the catalogue's value, however it is spelled."""

import re
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from typing import Any
from zoneinfo import ZoneInfo

import msgspec
import numpy as np

from idlegap.model.table import EXACT_JSON, NUMBER, ColumnType

_NULL_IN_A_FILE = ("", "NULL", "\\N")
_TRUTHS = {"1": True, "true": True, "t": True, "verdadeiro": True, "verdadero": True, "yes": True}
_TRUTHS |= {"0": False, "false": False, "f": False, "falso": False, "no": False}
_OTHER_TRUTHS = ("2", "-1")  # seen in TINYINT(1), which a driver reads as true
_UNEXPANDED = re.compile(r"%\{[^{}]+\}")
_NUMBER = re.compile(NUMBER)


def is_unexpanded(value: Any) -> bool:
    return isinstance(value, str) and _UNEXPANDED.fullmatch(value) is not None


def moment_of(value: Any, zone: ZoneInfo) -> datetime | None:
    """In UTC, since two times in one zone compare by their wall clocks."""
    try:
        if isinstance(value, str) and not _NUMBER.fullmatch(value):
            moment = datetime.fromisoformat(value)
            return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).astimezone(UTC)
        if isinstance(value, str | int | Decimal) and float(value) > 1e8:
            return datetime.fromtimestamp(float(value) / (1000 if float(value) > 1e11 else 1), UTC)
    except (ValueError, OverflowError, OSError):
        pass
    return None


def same(text: str | None, kind: ColumnType, value: Any, zone: ZoneInfo) -> bool:
    if text is None or value is None:
        if kind == "any":
            return (text is None or text in _NULL_IN_A_FILE) and value in (None, "")
        return value is None and (text is None or (kind == "time" and text.startswith("0000-00-00")))
    if isinstance(value, dict | list):
        return bool(_json(text) == value)
    if text == value:
        return True
    if isinstance(value, bool):
        return _TRUTHS.get(text.lower()) is value or (value and text in _OTHER_TRUTHS)
    if kind == "time":
        return _same_instant(text, value, zone)
    if kind == "binary":
        return str(value).encode().hex().upper() == text
    if isinstance(value, str):
        return (
            kind in ("number", "float") and bool(_NUMBER.fullmatch(value)) and _same_number(text, kind, Decimal(value))
        )
    if text.lower() in ("true", "false"):
        return bool(value == _TRUTHS[text.lower()])
    return bool(_NUMBER.fullmatch(text)) and _same_number(text, kind, Decimal(value))


def _same_number(text: str, kind: ColumnType, value: Decimal) -> bool:
    if kind != "float":
        return Decimal(text) == value
    # A FLOAT reaches Logstash either whole or as six digits.
    rounded = Decimal(f"{float(text):.6g}") == value or Decimal(f"{float(value):.6g}") == Decimal(text)
    return rounded or bool(np.float32(text) == np.float32(float(value)))


@lru_cache(maxsize=1024)
def _json(text: str) -> Any:
    try:
        return EXACT_JSON.decode(text)
    except (msgspec.DecodeError, RecursionError):
        return text


def _same_instant(text: str, value: Any, zone: ZoneInfo) -> bool:
    theirs = moment_of(value, zone)
    try:
        wall = datetime.fromisoformat(text)
    except ValueError:  # Logstash gives a TIME the date of the day
        return theirs is not None and text[:8] in (f"{theirs:%H:%M:%S}", f"{theirs.astimezone(zone):%H:%M:%S}")
    # A wall time names two instants in a repeated hour, and a bare date is midnight here or in UTC.
    readings = [wall] if wall.tzinfo else [wall.replace(tzinfo=zone, fold=fold) for fold in (0, 1)]
    readings += [wall.replace(tzinfo=UTC)] if len(text) == 10 else []
    in_utc = [one.astimezone(UTC) for one in readings if 1 < one.year < 9999] or readings
    # Logstash before 8 keeps only milliseconds.
    return any(theirs in (one, one.replace(microsecond=one.microsecond // 1000 * 1000)) for one in in_utc)
