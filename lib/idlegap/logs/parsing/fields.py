"""Patterns for a named field of a line, in JSON or as name=value.

One name may stand in several places. In `{"msg":"status=200","db":{"status":201},"status":502}` the line's own status
is 502. Some programs put a request's fields only in a nested object or in the message, so those are searched next.
"""

import re
from functools import cache
from typing import NamedTuple

_QUOTED = r'"(?:[^"\\]|\\.)*"'
_OUTSIDE_OBJECTS = rf'[^"{{}}]|{_QUOTED}'
_INNER_OBJECT = rf"\{{(?:{_OUTSIDE_OBJECTS})*\}}"
_MIDDLE_OBJECT = rf"\{{(?:{_OUTSIDE_OBJECTS}|{_INNER_OBJECT})*\}}"
_OBJECT = rf"\{{(?:{_OUTSIDE_OBJECTS}|{_MIDDLE_OBJECT})*\}}"  # a pattern cannot count, so three levels must do

DURATION_GROUPS = ("duration", "seconds", "millis", "micros", "nanos", "bare")


class Field(NamedTuple):
    """A field with one of these `names`, whose `value` has a named group."""

    names: str
    value: str
    is_a_last_resort: bool = False  # the name may well mean something else, so any other field goes first

    @property
    def at_the_top(self) -> str:
        """The pattern for the field outside any nested object or quoted text."""
        return rf"^\{{?(?:{_OUTSIDE_OBJECTS}|{_OBJECT})*?{self._unquoted}"

    @property
    def at_any_depth(self) -> str:
        """The pattern for the field outside any quoted text."""
        return rf'^(?:[^"]|{_QUOTED})*?{self._unquoted}'

    @property
    def anywhere(self) -> str:
        return rf"""[ "{{](?:{self.names})"? ?[:=] ?["']?{self.value}"""

    @property
    def _unquoted(self) -> str:
        return rf"""(?:"(?:{self.names})"|[ {{](?:{self.names})) ?[:=] ?["']?{self.value}"""


def in_search_order(parts: tuple[str | Field, ...]) -> tuple[str, ...]:
    """Return the patterns for these parts of a line. The first pattern that finds a field decides."""
    fields = [part for part in parts if isinstance(part, Field)]
    usual = [field for field in fields if not field.is_a_last_resort]
    first = [part for part in parts if isinstance(part, str) or part in usual]
    return (
        *(part if isinstance(part, str) else part.at_the_top for part in first),
        *(field.at_any_depth for field in usual),
        *(field.anywhere for field in usual),
        *(field.anywhere for field in fields if field.is_a_last_resort),
    )


def field_of(group: str) -> str:
    """Return the field that a pattern's group holds. A request has one duration, whatever its unit."""
    return "duration" if group in DURATION_GROUPS else group


@cache
def fields_of(pattern: str) -> frozenset[str]:
    """Return the fields that a pattern's groups hold."""
    return frozenset(map(field_of, re.findall(r"\(\?P<(\w+)>", pattern)))
