"""Reads delimited text, spreadsheets, JSON Lines and Parquet into tables, without changing any value."""

import datetime as dt
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from idlegap.core.case import DecimalMark
from idlegap.core.errors import FaultyTableError, IdlegapError
from idlegap.io.files import describe, read_text, reporting_file_errors
from idlegap.io.json_text import parse_json
from idlegap.io.tables.delimited import read_delimited
from idlegap.io.tables.grid import (
    HEADER_WITHIN,
    CellGrid,
    ReadOptions,
    data_rows,
    header_row,
    headings,
    is_mostly_empty,
    with_first_row_as_data,
)
from idlegap.io.tables.nested import flat_records, is_partial
from idlegap.io.tables.numerals import find_numerals
from idlegap.io.tables.table import ColumnType, Table, as_no_pattern, column_name

_NESTED = msgspec.json.Encoder(enc_hook=str, decimal_format="number", order="sorted")


def read_table(
    path: Path, decimal_mark: DecimalMark | None = None, options: ReadOptions | None = None, flatten: bool = False
) -> Table:
    """Read a table file in the format that its suffix names. Any other suffix is read as delimited text.

    With `flatten`, nested JSON becomes columns, and the wrappers of log services are removed.
    """
    origin, options = describe(path), options or ReadOptions()
    suffix = Path(re.sub(r"\.(?:gz|bz2|xz|zst)$", "", path.name.lower())).suffix
    if suffix == ".parquet":
        return Table(str(path), *_parquet(path), origin)
    if suffix in (".jsonl", ".ndjson", ".json"):
        documents = _json_documents(path)
        rows = flat_records(documents) if flatten else documents
        keys = list(dict.fromkeys(name for row in rows for name in row))
        if is_mostly_empty(len(rows) * len(keys), sum(map(len, rows))):
            raise FaultyTableError(
                f"{path}: its records have {len(keys):,} different fields, such as '{keys[-1][:60]}', and few share "
                "them. Export only the fields that most records have."
            )
        columns = from_values(unique_names(keys), ([row.get(name) for name in keys] for row in rows))
        return Table(str(path), *columns, origin, is_partial=is_partial(documents[-1]))
    is_sheet = suffix in (".xlsx", ".xlsm", ".xls", ".ods")
    grid, cell_types = _spreadsheet(path, options) if is_sheet else (read_delimited(path, options), {})
    grid = with_first_row_as_data(grid) if options.is_result else grid
    names = headings(grid, options, path)
    frame = data_rows(grid, list(names), options).rechunk()  # or each later step would join the chunks anew
    frame.columns = unique_names(names.values())
    kinds = {name: cell_types.get(position) for name, position in zip(frame.columns, names, strict=True)}
    types: dict[str, ColumnType] = {name: "number" if kind == "number" else "any" for name, kind in kinds.items()}
    untyped = {name: frame[name] for name in frame.columns if types[name] == "any"}
    numerals = find_numerals(untyped, decimal_mark, grid.has_semicolons)
    # Digits that a sheet stores as text are meant literally, so they do not count as formatted numbers.
    numerals |= {name: replace(numerals[name], is_formatted=False) for name in numerals if kinds[name] == "text"}
    return Table(str(path), frame, types, origin, numerals, passed_over=grid.titles + len(grid.body) - len(frame))


def text_of(value: Any) -> str | None:
    """Convert a value to exact text. A boolean becomes 1 or 0, bytes become hex, and a list or dict becomes JSON."""
    match value:
        case None | str():
            return value
        case bool():
            return str(int(value))
        case float():
            return repr(value).removesuffix(".0")
        case bytes():
            return value.hex().upper()
        case dt.datetime():
            return value.isoformat(" ")
        case dict() | list():
            return msgspec.json.format(_NESTED.encode(value), indent=0).decode()
    return str(value)


def _type_of(values: Sequence[Any]) -> ColumnType:
    seen = set(map(type, values)) - {type(None)}
    if not seen:
        return "any"
    if seen <= {int, float, Decimal, bool}:
        return "number"
    if seen <= {dt.datetime, dt.date}:
        return "time"
    return "text"


def from_values(names: Sequence[str], rows: Iterable[Sequence[Any]]) -> tuple[pl.DataFrame, dict[str, ColumnType]]:
    """Convert rows of Python values to a frame of text, and infer each column's type from its values."""
    columns: list[Sequence[Any]] = list(zip(*rows, strict=True)) or [()] * len(names)
    types = {name: _type_of(values) for name, values in zip(names, columns, strict=True)}
    series = [
        pl.Series(name, [text_of(value) for value in values], pl.String)
        for name, values in zip(names, columns, strict=True)
    ]
    return pl.DataFrame(series), types


def unique_names(names: Iterable[str]) -> list[str]:
    """Normalize headings with `column_name`, and number the repeats: a second `id` becomes `id (2)`."""
    seen: Counter[str] = Counter()
    unique = []
    for name in names:
        name = as_no_pattern(column_name(name))
        seen[name] += 1
        unique.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return unique


def _parquet(path: Path) -> tuple[pl.DataFrame, dict[str, ColumnType]]:
    try:
        with reporting_file_errors(path), path.open("rb") as file:
            frame = pl.read_parquet(file)
    except pl.exceptions.PolarsError:
        raise IdlegapError(f"{path}: this is not a whole Parquet file.") from None
    # Python's datetime stops at microseconds, so Polars converts finer times to text.
    nanosecond_columns = [
        name for name, kind in frame.schema.items() if isinstance(kind, pl.Datetime) and kind.time_unit == "ns"
    ]
    nanosecond_columns = [name for name in nanosecond_columns if (frame[name].cast(pl.Int64) % 1000 != 0).any()]
    frame = frame.with_columns(frame[name].cast(pl.String) for name in nanosecond_columns)
    return from_values(unique_names(frame.columns), frame.iter_rows())


def _json_documents(path: Path) -> list[dict[str, Any]]:
    text = read_text(path)
    if text.lstrip().startswith("["):
        rows = parse_json(text, str(path))
    elif re.match(r"\s*\{\s*\n", text):  # one indented object
        rows = [parse_json(text, str(path))]
    else:
        lines = enumerate(text.split("\n"), 1)
        rows = [parse_json(line, f"{path}, line {number}") for number, line in lines if line.strip()]
    if not rows or not all(isinstance(row, dict) for row in rows):
        raise IdlegapError(f"{path}: the file is empty, or is not one JSON object to a line.")
    return list(rows)


def _holds_a_table(rows: Sequence[Sequence[Any]]) -> bool:
    """Return whether at least two rows have several cells, unlike a cover sheet or a sheet of notes."""
    filled = (sum(cell != "" for cell in row) for row in rows)
    return sum(count > 1 for count in filled) > 1


def _spreadsheet(path: Path, options: ReadOptions) -> tuple[CellGrid, dict[int, ColumnType]]:
    """Read the one visible sheet that holds a table.

    Also return the type of each column whose cells are all text or all numbers.
    """
    from idlegap.io.tables.workbook import visible_sheets

    sheets = visible_sheets(path)
    tables = {name: rows for name, rows in sheets.items() if _holds_a_table(rows)}
    if not tables:
        non_empty = [(name, rows) for name, rows in sheets.items() if rows]
        tables = dict(non_empty[:1])
    if len(tables) != 1:
        problem = f"several sheets hold tables ({', '.join(tables)}). Keep one in the file" if tables else "it is empty"
        raise IdlegapError(f"{path}: {problem}.")
    (cells,) = tables.values()
    rows = [[text_of(cell) or None for cell in row] for row in cells]
    start, positions = header_row(rows[:HEADER_WITHIN], options), range(len(rows[0]))
    body = pl.DataFrame(rows[start + 1 :], schema={str(position): pl.String for position in positions}, orient="row")
    cell_types: dict[int, ColumnType] = {}
    for position in positions:
        types = {type(row[position]) for row in cells[start + 1 :] if row[position] != ""}
        if types == {str}:
            cell_types[position] = "text"
        elif types and types <= {int, float}:
            cell_types[position] = "number"
    return CellGrid(rows[start], body, titles=sum(any(row) for row in rows[:start])), cell_types
