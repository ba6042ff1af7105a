"""Evaluates a pipeline's conditions on an event, in three-valued logic: True, False, or None for unknown."""

import operator
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from idlegap.logstash.pipeline import UNKNOWN, VARIABLE, Condition, Numeral
from idlegap.logstash.replay.events import Event, NotKnownError, equal, require_known, text_of
from idlegap.logstash.replay.texts import plain_text, regex

_INEQUALITIES = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
Test = Callable[[Event], bool | None]
_NUMBERS = (int, float, Decimal)


def _constant(text: str) -> Any:
    if isinstance(text, Numeral):
        return float(text) if "." in text else int(text)
    return UNKNOWN if VARIABLE.search(text) else text


def _operand(operand: Condition) -> Callable[[Event], Any]:
    kind, content = operand
    if kind != "field":
        constant = [_constant(item) for item in content] if kind == "list" else _constant(content)
        return lambda event: constant
    path = tuple(content.split("."))
    if len(path) == 1:
        return lambda event: event.get(path)
    return lambda event: (
        event.fields[content] if content in event.fields else event.get(path)
    )  # a name may contain dots


def _is_in(item: Any, collection: Any) -> bool:
    if collection is None:
        return False
    require_known(item)
    if isinstance(collection, list) and any(equal(item, member) for member in collection):
        return True
    require_known(collection)
    return isinstance(item, str) and isinstance(collection, str) and item in collection


def _as_text(value: Any) -> str:
    if isinstance(value, list | dict | Decimal):
        raise NotKnownError
    return text_of(value)


def _is_true(value: Any) -> bool:
    """Return whether a value passes a bare test such as `if [field]`. Unlike in Python, 0 and an empty list do."""
    if value == UNKNOWN:
        raise NotKnownError
    return value is not False and value not in (None, "", "false")


def _same_kind(left: Any, right: Any) -> tuple[Any, Any]:
    """Return both operands as decimals, or both as strings.

    Raises NotKnownError for any other pair, where Logstash either fails the event or answers differently by release.
    """
    if type(left) in _NUMBERS and type(right) in _NUMBERS:
        return Decimal(str(left)), Decimal(str(right))
    return plain_text(left), plain_text(right)


def _test(name: str, left: Any, right: Any) -> bool:
    if name == "is":
        return _is_true(left)
    if name == "in":
        return _is_in(left, right)
    if name == "in a field":  # there, a plain value is also in a value that equals it
        return _is_in(left, right) or (type(left) in (*_NUMBERS, bool) and equal(left, right))
    if name == "in a written list":  # there, Logstash compares as text, so 1 is in ["1", "2"]
        return left is not None and _as_text(left) in [text_of(member) for member in right]
    if name in ("=~", "!~"):
        matches = isinstance(require_known(left), str) and regex(right).search(plain_text(left)) is not None
        return matches if name == "=~" else not matches
    if name in _INEQUALITIES:
        return bool(_INEQUALITIES[name](*_same_kind(left, right)))
    if type(left) in _NUMBERS and type(right) in _NUMBERS:
        left, right = _same_kind(left, right)
    are_equal = equal(require_known(left), require_known(right))
    return are_equal if name == "==" else not are_equal


def _joined(name: str, left: bool | None, right: bool | None) -> bool | None:
    """Combine two answers with `and`, `or`, `xor` or `nand`. The result is None if it depends on an unknown answer."""
    if name == "nand":
        return _negated(_joined("and", left, right))
    if name == "xor":
        return None if None in (left, right) else left != right
    decisive = name == "or"
    if decisive in (left, right):
        return decisive
    return None if None in (left, right) else not decisive


def _negated(answer: bool | None) -> bool | None:
    return None if answer is None else not answer


def compile_condition(condition: Condition) -> Test:
    """Return a function that tests the condition on an event, and gives None if the answer is unknown."""
    name, *operands = condition
    if name == "not":
        inner = compile_condition(operands[0])
        return lambda event: _negated(inner(event))
    if name in ("and", "or", "xor", "nand"):
        first, second = map(compile_condition, operands)
        return lambda event: _joined(name, first(event), second(event))
    if name == "in" and operands[0][0] == "field":
        name = {"list": "in a written list", "field": "in a field"}.get(operands[1][0], name)
    left, right = _operand(operands[0]), _operand(operands[-1])

    def test(event: Event) -> bool | None:
        try:
            return _test(name, left(event), right(event))
        except NotKnownError:
            return None

    return test
