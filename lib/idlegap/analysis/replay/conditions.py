"""Whether a condition holds for an event. None says that this is not known."""

import operator
from decimal import Decimal
from typing import Any

from idlegap.analysis.replay.events import ABSENT, Event, NotKnownError, equal, known
from idlegap.analysis.replay.texts import plain_text, regex
from idlegap.model.pipeline import UNKNOWN, VARIABLE, Condition, Numeral

_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_NUMBERS = (int, float, Decimal)


def _constant(text: str) -> Any:
    if isinstance(text, Numeral):
        return float(text) if "." in text else int(text)
    return UNKNOWN if VARIABLE.search(text) else text


def _value(operand: Condition, event: Event) -> Any:
    kind, given = operand
    if kind != "field":
        return [_constant(item) for item in given] if kind == "list" else _constant(given)
    dotted = event.find((given,))
    return event.get(tuple(given.split("."))) if dotted is ABSENT else dotted


def _is_in(item: Any, collection: Any) -> bool:
    known(item)
    if isinstance(collection, list) and any(equal(item, member) for member in collection):
        return True
    known(collection)
    return isinstance(item, str) and isinstance(collection, str) and item in collection


def _is_true(value: Any) -> bool:
    """0 and an empty list are true."""
    if value == UNKNOWN:
        raise NotKnownError
    return value is not False and value not in (None, "", "false")


def _same_kind(left: Any, right: Any) -> tuple[Any, Any]:
    """Logstash fails the event, or answers by its release, where the two are of different kinds."""
    if type(left) in _NUMBERS and type(right) in _NUMBERS:
        return Decimal(str(left)), Decimal(str(right))
    return plain_text(left), plain_text(right)


def _test(name: str, values: list[Any]) -> bool:
    if name == "is":
        return _is_true(values[0])
    left, right = values
    if name == "in":
        return _is_in(left, right)
    if name in ("=~", "!~"):
        matches = isinstance(known(left), str) and regex(right).search(plain_text(left)) is not None
        return matches == (name == "=~")
    if name in _ORDERS:
        return bool(_ORDERS[name](*_same_kind(left, right)))
    both_numbers = type(left) in _NUMBERS and type(right) in _NUMBERS
    return equal(*(_same_kind(left, right) if both_numbers else known(values))) == (name == "==")


def _joined(name: str, left: bool | None, right: bool | None) -> bool | None:
    if name == "nand":
        both = _joined("and", left, right)
        return None if both is None else not both
    if name == "xor":
        return None if None in (left, right) else left != right
    decisive = name == "or"
    if decisive in (left, right):
        return decisive
    return None if None in (left, right) else not decisive


def holds(condition: Condition, event: Event) -> bool | None:
    name, *operands = condition
    if name == "not":
        inner = holds(operands[0], event)
        return None if inner is None else not inner
    if name in ("and", "or", "xor", "nand"):
        return _joined(name, holds(operands[0], event), holds(operands[1], event))
    try:
        return _test(name, [_value(operand, event) for operand in operands])
    except NotKnownError:
        return None
