"""Learns what a good answer contains, so that an error behind status 200 is noticed."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

_CLOCK = re.compile(r"\d{1,4}[-/:]\d\d?(?:[-/:.,T ]\d+)*|\d{9,}(?:\.\d+)?")  # a date, a time, or seconds since 1970
_NUMBER = re.compile(r"(\d+(?:\.\d+)?)")
_EMPTY: tuple[Any, ...] = (None, "", [], {})
Fields = dict[str, list[str]]  # each field's values, in sorted order. A field inside a list has one for each item.


@dataclass(frozen=True)
class Change:
    """How an answer differs from the good ones."""

    field: str = ""  # empty if the answer is no JSON
    is_a_loss: bool = False  # the field is missing, null or empty


def leaves(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each value of a JSON document that is not empty, under a name such as `prices[].amount`."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from leaves(inner, f"{name}.{key}" if name else key)
    elif isinstance(value, list):
        for item in value:
            yield from leaves(item, f"{name}[]")
    elif value not in _EMPTY:
        yield name, value


def json_in(text: str) -> Any:
    """Return the object or the list that an answer holds, or None if it is anything else."""
    with suppress(ValueError, RecursionError):
        if isinstance(document := json.loads(text), dict | list):
            return document
    return None


def _fields(text: str) -> Fields:
    fields = defaultdict(list)
    for name, value in leaves(json_in(text)):
        fields[name].append(_CLOCK.sub("", str(value)))
    return {name: sorted(values) for name, values in fields.items()}


def _parts(text: str) -> list[str]:
    """Split an answer, without its times, into words (at even positions) and numbers (at odd ones)."""
    return _NUMBER.split(_CLOCK.sub("", text))


@dataclass(frozen=True)
class UsualText:
    """The parts that every good answer had. None stands for a number that varied, such as a counter."""

    parts: tuple[str | None, ...]

    def change_in(self, text: str) -> Change | None:
        parts = _parts(text)
        pairs = zip(self.parts, parts, strict=False)
        is_alike = len(parts) == len(self.parts) and all(usual in (None, part) for usual, part in pairs)
        return None if is_alike else Change()


@dataclass(frozen=True)
class UsualJson:
    """What every good answer had. A field that varied, such as a request's id, must only be there."""

    always_there: tuple[str, ...]
    steady: Fields
    ever_there: frozenset[str]

    def change_in(self, text: str) -> Change | None:
        fields = _fields(text)
        lost = [Change(name, is_a_loss=True) for name in self.always_there if name not in fields]
        changed = [Change(name) for name, values in self.steady.items() if fields.get(name) != values]
        # With keys that vary, such as ids, a new one means nothing.
        has_fixed_keys = len(self.ever_there) == len(self.always_there)
        added = [name for name in fields if has_fixed_keys and name not in self.ever_there]
        return next(iter([*lost, *changed, *map(Change, added)]), None)


def usual_content(texts: Sequence[str]) -> UsualJson | UsualText | None:
    """Return what these good answers have in common, or None if that is too little to compare another with."""
    if all(json_in(text) for text in texts):
        first, *others = answers = [_fields(text) for text in texts]
        always_there = tuple(name for name in first if all(name in other for other in others))
        steady = {name: first[name] for name in always_there if all(other[name] == first[name] for other in others)}
        return UsualJson(always_there, steady, frozenset().union(*answers)) if steady else None
    split = [_parts(text) for text in texts]
    if len({tuple(parts[::2]) for parts in split}) > 1:
        return None
    return UsualText(tuple(seen[0] if len(set(seen)) == 1 else None for seen in zip(*split, strict=True)))
