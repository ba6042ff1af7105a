"""Reads delimited text, spreadsheets, JSON Lines and Parquet into tables, without changing any value."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from typing import IO, Any

import polars as pl

from idlegap.core.case import DecimalMark
from idlegap.core.errors import IdlegapError
from idlegap.core.inputs import Input
from idlegap.io.compression import decompressed
from idlegap.io.files import describe, reporting_file_errors, text_in
from idlegap.io.tables.as_text import TextColumns, text_columns, text_of
from idlegap.io.tables.delimited import read_delimited
from idlegap.io.tables.grid import (
    HEADER_WITHIN,
    CellGrid,
    ReadOptions,
    data_rows,
    header_row,
    headings,
    with_first_row_as_data,
)
from idlegap.io.tables.json_rows import JsonRows
from idlegap.io.tables.numerals import find_numerals
from idlegap.io.tables.table import ColumnType, Table, as_no_pattern, column_name


def read_table(
    path: Path, decimal_mark: DecimalMark | None = None, options: ReadOptions | None = None, flatten: bool = False
) -> Table:
    """Read a table file in the format that its suffix names. Any other suffix is read as delimited text.

    With `flatten`, nested JSON becomes columns, and the wrappers of log services are removed.
    """
    origin, options = describe(path), options or ReadOptions()
    with reporting_file_errors(path), path.open("rb") as file:
        return read_stream(decompressed(file), str(path), suffix_of(path.name), origin, decimal_mark, options, flatten)


def suffix_of(name: str) -> str:
    """Return the suffix of a file's name, other than that of its compression: `.csv` for `a.csv.gz`."""
    return Path(re.sub(r"\.(?:gz|bz2|xz|zst)$", "", name.lower())).suffix


def read_stream(
    stream: IO[bytes],
    name: str,
    suffix: str,
    origin: Input,
    decimal_mark: DecimalMark | None,
    options: ReadOptions,
    flatten: bool,
) -> Table:
    """Read a table from the bytes of a file, which may be part of a bundle. See `read_table`."""
    if suffix == ".parquet":
        return Table(name, *_parquet(stream, name), origin)
    if suffix in (".jsonl", ".ndjson", ".json"):
        rows = JsonRows(text_in(stream, name), name, flatten)
        frame, json_types = rows.frame, dict(zip(unique_names(rows.types), rows.types.values(), strict=True))
        frame.columns = list(json_types)
        return Table(name, frame, json_types, origin, is_partial=rows.is_partial)
    if suffix in (".xlsx", ".xlsm", ".xls", ".ods"):
        grid, cell_types = _spreadsheet(BytesIO(stream.read()), name, options)
    else:
        grid, cell_types = read_delimited(text_in(stream, name), name, options), {}
    grid = with_first_row_as_data(grid) if options.is_result else grid
    names = headings(grid, options, name)
    frame = data_rows(grid, list(names), options).rechunk()  # or each later step would join the chunks anew
    frame.columns = unique_names(names.values())
    kinds = dict(zip(frame.columns, map(cell_types.get, names), strict=True))
    types: dict[str, ColumnType] = {column: "number" if kind == "number" else "any" for column, kind in kinds.items()}
    untyped = {column: frame[column] for column in frame.columns if types[column] == "any"}
    numerals = find_numerals(untyped, decimal_mark, grid.has_semicolons)
    # Digits that a sheet stores as text are meant literally, so they do not count as formatted numbers.
    numerals |= {
        column: replace(one, is_formatted=False) for column, one in numerals.items() if kinds[column] == "text"
    }
    return Table(name, frame, types, origin, numerals, passed_over=grid.titles + len(grid.body) - len(frame))


def unique_names(names: Iterable[str]) -> list[str]:
    """Normalize headings with `column_name`, and number the repeats: a second `id` becomes `id (2)`."""
    seen: Counter[str] = Counter()
    unique = []
    for name in names:
        name = as_no_pattern(column_name(name))
        seen[name] += 1
        unique.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return unique


def _parquet(stream: IO[bytes], name: str) -> TextColumns:
    try:
        frame = pl.read_parquet(stream.read())
    except pl.exceptions.PolarsError:
        raise IdlegapError(f"{name}: this is not a whole Parquet file.") from None
    except pl.exceptions.PanicException:
        advice = "If its times have a zone such as +05:30, save them in UTC."
        raise IdlegapError(f"{name}: this Parquet file cannot be read. {advice}") from None
    return text_columns(unique_names(frame.columns), frame.rechunk())


def _holds_a_table(rows: Sequence[Sequence[Any]]) -> bool:
    """Return whether at least two rows have several cells, unlike a cover sheet or a sheet of notes."""
    filled = (sum(cell != "" for cell in row) for row in rows)
    return sum(count > 1 for count in filled) > 1


def _spreadsheet(file: IO[bytes], name: str, options: ReadOptions) -> tuple[CellGrid, dict[int, ColumnType]]:
    """Read the one visible sheet that holds a table.

    Also return the type of each column whose cells are all text or all numbers.
    """
    from idlegap.io.tables.workbook import visible_sheets

    sheets = visible_sheets(file, name)
    tables = {title: rows for title, rows in sheets.items() if _holds_a_table(rows)}
    if not tables:
        non_empty = [(title, rows) for title, rows in sheets.items() if rows]
        tables = dict(non_empty[:1])
    if len(tables) != 1:
        problem = f"several sheets hold tables ({', '.join(tables)}). Keep one in the file" if tables else "it is empty"
        raise IdlegapError(f"{name}: {problem}.")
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
