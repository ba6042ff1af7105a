"""Patterns for a named field of a line, in JSON or as name=value.

One name may stand in several places. In `{"msg":"status=200","db":{"status":201},"status":502}` the request's status
is 502. Some programs put its fields only in some other object or in the message, so those are searched next.
"""

import re
from functools import cache, lru_cache
from typing import NamedTuple

import polars as pl

from idlegap.core.patterns import with_ascii_boundaries, without_groups

# A letter, a digit, `_`, a dot, or anything beyond ASCII. With `[\w.]`, a pattern takes six times as long to compile.
IN_A_NAME = r"[^\x00-\x2d/:-@\[-^`{-\x7f]"
_QUOTED = r'"(?:[^"\\]|\\.)*"'
_OUTSIDE_OBJECTS = "|".join(
    (
        r"""[^"'{}]""",
        _QUOTED,
        rf""" {IN_A_NAME}+='(?:[^'\\]|\\.)*'""",  # msg='a quoted text', as Python writes it
        # Any other single quote opens nothing: o'brien, 'id': 5, or /search?q='
        rf"""(?:[^"'{{}}=]|{_QUOTED}|[?&]{IN_A_NAME}+=)'+""",
    )
)
_OF_THE_REQUEST = "req|request|res|response|http|httpRequest"  # the names of objects
DEEPEST = 4  # levels of objects that can be passed over; a pattern cannot count


def _object(levels: int) -> str:
    inner = f"|{_object(levels - 1)}" if levels > 1 else ""
    return rf"\{{'?(?:{_OUTSIDE_OBJECTS}{inner})*\}}'?"


_ON_THIS_LEVEL = f"(?:{_OUTSIDE_OBJECTS}|{_object(DEEPEST)})*?"

# An empty group, which marks where the way to a field ends and the field itself begins. See `groups_in`.
_THE_FIELD = "(?:)"

DURATION_GROUPS = ("duration", "seconds", "millis", "micros", "nanos", "bare")


class Field(NamedTuple):
    """A field with one of these `names`, whose `value` has a named group."""

    names: str
    value: str
    is_a_last_resort: bool = False  # the name may well mean something else, so any other field goes first

    @property
    def own(self) -> tuple[str, str]:
        """The patterns for the field in an object such as `req`, and outside any nested object or quoted text."""
        opening = r'(?:(?:[^"{]*[^"{=])?\{)??'  # JSON may follow a time and a level; after `params=` it is nested
        return (
            rf'"(?:{_OF_THE_REQUEST})" ?: ?\{{{_ON_THIS_LEVEL}{self._unquoted}',
            f"^{opening}{_ON_THIS_LEVEL}{self._unquoted}",
        )

    @property
    def at_any_depth(self) -> str:
        """The pattern for the field outside any quoted text."""
        return rf'^(?:[^"]|{_QUOTED})*?{self._unquoted}'

    @property
    def anywhere(self) -> str:
        return rf"""[ "{{](?:{self.names})"? ?[:=] ?["']?{self.value}"""

    @property
    def _unquoted(self) -> str:
        return rf"""{_THE_FIELD}(?:"(?:{self.names})"|[ {{](?:{self.names})) ?[:=] ?["']?{self.value}"""


def loosest(part: str | Field) -> str:
    """Return a pattern that matches wherever any of the part's patterns does."""
    return part if isinstance(part, str) else part.anywhere


@lru_cache(maxsize=256)
def in_search_order(parts: tuple[str | Field, ...]) -> tuple[str, ...]:
    """Return the patterns for these parts of a line. The first pattern that finds a field decides."""
    fields = [part for part in parts if isinstance(part, Field)]
    usual = [field for field in fields if not field.is_a_last_resort]
    first = [part for part in parts if isinstance(part, str) or part in usual]
    return (
        *(pattern for part in first for pattern in ([part] if isinstance(part, str) else part.own)),
        *(field.at_any_depth for field in usual),
        *(field.anywhere for field in usual),
        *(field.anywhere for field in fields if field.is_a_last_resort),
    )


def groups_in(lines: pl.Series, pattern: str) -> pl.DataFrame:
    """Return what the groups of a pattern capture in each line.

    Capturing is far slower than matching. So the line is first cut off after the field, by a pattern with no groups.
    The field's own short pattern then captures from the end of that.
    """
    pattern = with_ascii_boundaries(pattern)
    _, is_marked, field = pattern.partition(_THE_FIELD)
    if is_marked:
        lines, pattern = lines.str.extract(without_groups(pattern), 0), f"{field}$"
    return lines.str.extract_groups(pattern).struct.unnest()


def field_of(group: str) -> str:
    """Return the field that a pattern's group holds. A request has one duration, whatever its unit."""
    return "duration" if group in DURATION_GROUPS else group


@cache
def fields_of(pattern: str) -> frozenset[str]:
    """Return the fields that a pattern's groups hold."""
    return frozenset(map(field_of, re.findall(r"\(\?P<(\w+)>", pattern)))
