"""Reads JSON Lines, or one JSON array of objects, as a table of text."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

import msgspec
import polars as pl

from idlegap.core.errors import FaultyTableError, IdlegapError
from idlegap.io.json_text import parse_json
from idlegap.io.tables.as_text import common_type, text_columns
from idlegap.io.tables.grid import is_mostly_empty
from idlegap.io.tables.nested import flat_records, is_partial
from idlegap.io.tables.table import EXACT_JSON, ColumnType

BATCH_CHARACTERS = 1 << 20  # as Python objects, records take many times the size of their text


def _batches_of_lines(text: str, name: str) -> Iterator[list[Any]]:
    start = 0
    while start < len(text):
        end = text.find("\n", start + BATCH_CHARACTERS) + 1 or len(text)
        try:
            yield EXACT_JSON.decode_lines(text[start:end])
        except (msgspec.DecodeError, RecursionError):  # line by line is slower, but finds which one is at fault
            lines = enumerate(text[start:end].split("\n"), 1 + text.count("\n", 0, start))
            yield [parse_json(line, f"{name}, line {number}") for number, line in lines if line.strip()]
        start = end


def _batches(text: str, name: str) -> Iterator[list[Any]]:
    if re.match(r"\s*\[", text):
        yield parse_json(text, name)
    elif re.match(r"\s*\{\s*\n", text):  # one indented object
        yield [parse_json(text, name)]
    else:
        yield from _batches_of_lines(text, name)


class JsonRows:
    """The records of a JSON text, with a column for each field. With `flatten`, see `flat_records`."""

    def __init__(self, text: str, name: str, flatten: bool) -> None:
        self.name = name
        self.types: dict[str, ColumnType] = {}  # by field, in the order of the columns
        self._frames: list[pl.DataFrame] = []
        self._rows = self._values = 0
        last = None
        not_a_table = IdlegapError(f"{name}: the file is empty, or is not one JSON object to a line.")
        for documents in filter(None, _batches(text, name)):
            if set(map(type, documents)) != {dict}:
                raise not_a_table
            self._add(flat_records(documents) if flatten else documents)
            last = documents[-1]
        if last is None:
            raise not_a_table
        self.is_partial = is_partial(last)

    def _add(self, records: list[dict[str, Any]]) -> None:
        fields = list(dict.fromkeys(chain(self.types, *records)))
        self._rows, self._values = self._rows + len(records), self._values + sum(map(len, records))
        if is_mostly_empty(self._rows * len(fields), self._values):
            raise FaultyTableError(
                f"{self.name}: its records have {len(fields):,} different fields or more, such as "
                f"'{fields[-1][:60]}', and few share them. Export only the fields that most records have."
            )
        positions = list(map(str, range(len(fields))))
        frame, types = text_columns(positions, ([record.get(field) for record in records] for field in fields))
        self._frames.append(frame)
        for field, kind in zip(fields, types.values(), strict=True):
            self.types[field] = common_type(self.types.get(field, "any"), kind)

    @property
    def frame(self) -> pl.DataFrame:
        """The values as text. The columns are named by their positions."""
        return pl.concat(self._frames, how="diagonal", rechunk=True)
