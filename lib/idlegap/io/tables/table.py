"""The in-memory forms of a table and of an index's documents."""

import re
from collections.abc import Container
from dataclasses import dataclass, field, replace
from datetime import datetime
from decimal import Decimal
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from typing import Any, Literal, Self

import msgspec
import polars as pl

from idlegap.core.errors import IdlegapError, suggest
from idlegap.core.inputs import Input
from idlegap.io.tables.numerals import Numerals, with_points
from idlegap.io.tables.pieces import Piece, joined

# "float" is single precision. "any" is text from a file, which does not say what its columns hold.
ColumnType = Literal["number", "float", "time", "text", "binary", "any"]
NUMBER = r"^-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]{1,3})?$"
TOTALS = r"(?i)\s*(?:grand |sub)?total(?:s|es)?(?: ge(?:ne)?ral)?\s*(?:[:(].*)?"  # the label of a row of totals
EXACT_JSON = msgspec.json.Decoder(float_hook=Decimal)


@lru_cache(maxsize=4096)
def column_name(heading: str) -> str:
    """Normalize a heading to lower case, as Logstash does. "Updated At" becomes `updated_at`."""
    name = heading.strip().lower()
    return name.replace(" ", "_") if name.replace(" ", "").isalpha() else name


def as_no_pattern(name: str) -> str:
    """Put brackets around a column's name if Polars would take it for a pattern, as it does `*` and `^a$`."""
    return f"({name})" if name == "*" or (name.startswith("^") and name.endswith("$")) else name


@dataclass(frozen=True)
class Table:
    """A table whose values are all the source's exact text, or null, so that nothing is rounded."""

    name: str
    frame: pl.DataFrame
    types: dict[str, ColumnType]
    origin: Input
    numerals: dict[str, Numerals] = field(default_factory=dict)  # columns of type "any" that read as numbers
    passed_over: int = 0  # how many rows were skipped as titles, headings or padding
    is_partial: bool = False  # an export that says that it lacks records

    def with_plain_numbers(self, among: Container[str | None] | None = None) -> Self:
        """Return a copy with numbers rewritten as `1277.90`, in each column whose notation is certain.

        With `among`, only those columns are rewritten.
        """
        known = {
            name: numerals
            for name, numerals in self.numerals.items()
            if (numerals.is_sure or numerals.notation == "plain") and (among is None or name in among)
        }
        rewritten = (with_points(self.frame[name], numerals.notation, self.name) for name, numerals in known.items())
        plain = {name: replace(numerals, notation="plain") for name, numerals in known.items()}
        return replace(self, frame=self.frame.with_columns(rewritten), numerals=self.numerals | plain)

    def column(self, wanted: str, option: str) -> str:
        """Return the table's name for a column. If it is missing, raise an error that mentions `option`."""
        if wanted not in self.types and column_name(wanted) not in self.types:
            raise IdlegapError(f"{self.name}: there is no column '{wanted}' ({option}). {suggest(wanted, self.types)}")
        return wanted if wanted in self.types else column_name(wanted)


@dataclass(frozen=True)
class IndexMapping:
    """What an index's mapping does to the values that it is sent. A dump by another tool does not say."""

    excludes: tuple[str, ...] = ()  # patterns of the fields that are left out of `_source`
    includes: tuple[str, ...] = ()  # if there are any, all other fields are left out
    integers: tuple[str, ...] = ()  # the fields that are searched as whole numbers
    rolled_over: tuple[str, ...] = ()  # the indexes that a rollover has replaced, and that get no new writes
    is_filtered: bool = False  # it was read through an alias that shows only some documents

    def hides(self, path: str) -> bool:
        """Return whether a field, named in lower case, is left out of `_source`."""

        def covers(pattern: str) -> bool:
            return fnmatchcase(path, pattern.lower()) or fnmatchcase(path, f"{pattern.lower()}.*")

        is_included = any(
            covers(pattern) or pattern.lower().startswith((f"{path}.", "*.")) for pattern in self.includes
        )
        return any(map(covers, self.excludes)) or (bool(self.includes) and not is_included)


@dataclass(frozen=True)
class Documents:
    """The documents of an index at one moment. The pieces have the columns of DOCUMENT_SCHEMA."""

    pieces: list[Piece]
    count: int
    size_bytes: int
    as_of: datetime | None
    origin: Input
    name: str  # the server and the index, or else the file
    is_dated: bool = True  # if False, `as_of` is the newest document's time, and the dump may be much later
    may_round_integers: bool = False  # another tool made the dump
    mapping: IndexMapping = IndexMapping()

    @property
    def frame(self) -> pl.DataFrame:
        """All the documents, in memory at once."""
        return joined(self.pieces)


# A dump may lack any of these but `source`. The last two tell this version of a document from any later one.
DOCUMENT_SCHEMA: dict[str, Any] = {
    "index": pl.String,
    "id": pl.String,
    "source": pl.String,
    "routing": pl.String,
    "seq_no": pl.Int64,
    "primary_term": pl.Int64,
}


@cache
def steps_of(path: str) -> list[str]:
    """Split a field path into its names. `a.b` and Logstash's `[a][b]` are the same path."""
    return re.findall(r"[^.\[\]]+", path) or [path]


@lru_cache(maxsize=4096)
def _spelled_as_in(names: tuple[str, ...], wanted: str) -> str | None:
    """Return the first of these names that is the wanted one in another letter case."""
    return next((name for name in names if column_name(name) == column_name(wanted)), None)


def field_of(document: Any, path: str) -> Any:
    """Return the value at a field path in a document, or None. Names match in any letter case."""
    if isinstance(document, dict) and path in document:
        return document[path]
    for step in steps_of(path):
        if not isinstance(document, dict):
            return None
        if step in document:
            document = document[step]
        else:
            name = _spelled_as_in(tuple(document), step)
            document = None if name is None else document[name]
    return document
