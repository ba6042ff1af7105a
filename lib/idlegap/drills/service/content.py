"""Learns what a good answer contains, so that an error behind status 200 is noticed."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

_TIME = r"\d\d?:\d\d(?::\d\d)?(?:[.,]\d+)?|\d{9,}(?:\.\d+)?"  # of the day, or in seconds since 1970
TIMES = re.compile(_TIME)
TIMES_AND_DATES = re.compile(rf"{_TIME}|\d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}}")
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


def _fields(text: str, clock: re.Pattern[str]) -> Fields:
    fields = defaultdict(list)
    for name, value in leaves(json_in(text)):
        fields[name].append(clock.sub("", str(value)))
    return {name: sorted(values) for name, values in fields.items()}


def _parts(text: str, clock: re.Pattern[str]) -> list[str]:
    """Split an answer, without its times, into words (at even positions) and numbers (at odd ones)."""
    return _NUMBER.split(clock.sub("", text))


@dataclass(frozen=True)
class UsualText:
    """The parts that every good answer had. None stands for a number that varied, such as a counter."""

    parts: tuple[str | None, ...]
    clock: re.Pattern[str]  # what is left out of each answer

    def change_in(self, text: str) -> Change | None:
        parts = _parts(text, self.clock)
        pairs = zip(self.parts, parts, strict=False)
        is_alike = len(parts) == len(self.parts) and all(usual in (None, part) for usual, part in pairs)
        return None if is_alike else Change()


@dataclass(frozen=True)
class UsualJson:
    """What every good answer had. A field that varied, such as a request's id, must be there as often."""

    always_there: tuple[str, ...]
    steady: Fields
    ever_there: frozenset[str]
    counts: dict[str, int]  # of the values, in each field that always had as many
    never_twice: tuple[str, ...]  # the fields that had a new value each time, and never 0
    clock: re.Pattern[str]

    def change_in(self, text: str) -> Change | None:
        fields = _fields(text, self.clock)
        lost = [Change(name, is_a_loss=True) for name in self.always_there if name not in fields]
        changed = [Change(name) for name, values in self.steady.items() if fields.get(name) != values]
        changed += [Change(name) for name, count in self.counts.items() if len(fields.get(name, ())) != count]
        changed += [Change(name) for name in self.never_twice if fields.get(name) == ["0"]]
        # With keys that vary, such as ids, a new one means nothing.
        has_fixed_keys = len(self.ever_there) == len(self.always_there)
        added = [name for name in fields if has_fixed_keys and name not in self.ever_there]
        return next(iter([*lost, *changed, *map(Change, added)]), None)


def usual_content(texts: Sequence[str], clock: re.Pattern[str]) -> UsualJson | UsualText | None:
    """Return what these good answers have in common, or None if that is too little to compare another with."""
    if all(json_in(text) for text in texts):
        first, *others = answers = [_fields(text, clock) for text in texts]
        always_there = tuple(name for name in first if all(name in other for other in others))
        steady = {name: first[name] for name in always_there if all(other[name] == first[name] for other in others)}
        seen = {name: {tuple(answer[name]) for answer in answers} for name in always_there}
        counts = {name: len(first[name]) for name in seen if len(set(map(len, seen[name]))) == 1}
        never_twice = tuple(name for name in seen if len(seen[name]) == len(answers) and ("0",) not in seen[name])
        usual = UsualJson(always_there, steady, frozenset().union(*answers), counts, never_twice, clock)
        return usual if steady else None
    split = [_parts(text, clock) for text in texts]
    if len({tuple(parts[::2]) for parts in split}) > 1:
        return None
    return UsualText(tuple(seen[0] if len(set(seen)) == 1 else None for seen in zip(*split, strict=True)), clock)
