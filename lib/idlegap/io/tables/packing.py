"""Packs each row into one string, so that rows are fetched, sorted and compared as cheaply as single values."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from decimal import Context, Decimal
from typing import Protocol

import polars as pl

from idlegap.core.inputs import Input
from idlegap.io.tables.numerals import Numerals
from idlegap.io.tables.table import ColumnType

SEPARATOR, ESCAPE = "\x1f", "\x1e"  # ESCAPE alone is NULL
ESCAPES = {ESCAPE: ESCAPE + "e", SEPARATOR: ESCAPE + "s"}
EXACT_DIGITS = 2000  # enough for numbers from 1e-999 to 1e999, the widest exponents that are read
_EXACT = Context(prec=EXACT_DIGITS)


@dataclass(frozen=True)
class Column:
    """The type of a column in a query's result or in a file."""

    type: ColumnType
    declared: str = ""  # the server's own name for the type
    numerals: Numerals | None = None
    original_name: str = field(default="", compare=False)  # its name, as the statement gives it
    is_flag: bool = field(default=False, compare=False)  # BOOLEAN, TINYINT(1) or BIT(1)
    is_nested: bool = field(default=False, compare=False)  # an array, or JSON that a driver does not give as text

    @property
    def type_for_documents(self) -> ColumnType:
        """The type to use when comparing with documents, where a boolean counts as a number."""
        return "number" if self.is_flag else self.type

    def has_same_format(self, other: "Column") -> bool:
        """Return whether equal values have the same text in both columns, so that they can be compared as text."""
        both_integers = self.declared.endswith("INT") and other.declared.endswith("INT")
        has_one_format = self.declared not in ("", "NUMERIC")  # with no scale, 1.5 and 1.50 are both kept
        return both_integers or (has_one_format and self == other)


class Rows(Protocol):
    """A source of packed rows: one side of a comparison."""

    @property
    def columns(self) -> dict[str, Column]: ...

    @property
    def origin(self) -> Input: ...

    def packed(self, names: list[str]) -> Iterator[pl.Series]:
        """Yield these columns in batches of packed rows."""

    def unpacked(self, names: list[str]) -> Iterator[pl.DataFrame]:
        """Yield the same batches as frames."""


def pack(columns: Iterable[pl.Series]) -> pl.Series:
    """Join columns of text into one string for each row. `unpack` reverses it."""
    has_marks = f"[{SEPARATOR}{ESCAPE}]"
    escaped = (
        column.str.replace_many(ESCAPES) if column.str.contains(has_marks).any() else column for column in columns
    )
    return pl.select(pl.concat_str((column.fill_null(ESCAPE) for column in escaped), separator=SEPARATOR)).to_series()


def unpack(rows: pl.Series, names: list[str]) -> pl.DataFrame:
    """Split packed rows into text columns with these names."""
    frame = rows.str.splitn(SEPARATOR, len(names)).struct.rename_fields(names).struct.unnest()
    if not rows.str.contains(ESCAPE, literal=True).any():
        return frame
    unescapes = {escaped: plain for plain, escaped in ESCAPES.items()}
    return pl.DataFrame([column.set(column == ESCAPE, None).str.replace_many(unescapes) for column in frame])


def plain_numbers(texts: pl.Series) -> pl.Series:
    """Normalize the text of numbers: 1.50, 1.5 and 15e-1 all become 1.5. Other text is left alone."""
    if not texts.str.contains(r"[.eE]|^-0").any():
        return texts
    scientific = texts.filter(texts.str.contains(r"^-?[0-9]+(?:\.[0-9]+)?[eE][+-]?[0-9]{1,3}$")).unique()
    if len(scientific):
        texts = texts.replace({text: format(_EXACT.normalize(Decimal(text)), "f") for text in scientific})
    padded = texts.str.contains(r"^-?[0-9]+\.[0-9]*0$").fill_null(False)
    texts = texts.str.strip_chars_end("0").str.strip_suffix(".").zip_with(padded, texts)
    return texts.set((texts == "-0").fill_null(False), "0")
