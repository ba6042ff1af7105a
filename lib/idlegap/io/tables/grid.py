"""Finds the table among the cells of a sheet or of delimited text: its headings, its columns and its rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from idlegap.core.errors import IdlegapError
from idlegap.io.tables.table import NUMBER, TOTALS

HEADER_WITHIN = 30  # rows to search for the header, enough for a page of titles and notes
LARGE_GRID, CELLS_PER_VALUE = 2_000_000, 50


@dataclass(frozen=True)
class CellGrid:
    """The cells of a sheet or a delimited file, split into the header row and the rows below it."""

    header: Sequence[str | None]
    body: pl.DataFrame  # its columns are named by their positions
    titles: int  # the number of non-empty rows above the header
    has_semicolons: bool = False


@dataclass(frozen=True)
class ReadOptions:
    """How to interpret a table file.

    A list that a person keeps may have padding, row numbers and totals, which are dropped. In an exported query result
    (`is_result`), any row or column may be data, so much less is dropped.
    """

    is_result: bool = False
    skips_totals: bool = False  # drop a query result's final row of totals
    has_quoted_tabs: bool = False  # tab-separated values are quoted as in CSV


def is_mostly_empty(cells: int, values: int) -> bool:
    """Return whether a table is large only for its empty cells. A file of a few kilobytes could fill the memory so."""
    return cells > max(LARGE_GRID, CELLS_PER_VALUE * values)


def header_row(rows: Sequence[Sequence[str | None]], options: ReadOptions) -> int:
    """Return the index of the header row, skipping any titles and notes above it.

    In a query result, sparse rows may be data. There they count as titles only if there is just one, or if an empty
    row follows them.
    """
    start = _fullest_row(rows)
    above = [row for row in rows[:start] if not _is_note(row)]
    if not options.is_result or len(above) < 2 or not any(above[-1]):
        return start
    return next(number for number, row in enumerate(rows) if any(row) and not _is_note(row))


def _is_note(row: Sequence[str | None]) -> bool:
    return bool(row) and (row[0] or "").startswith(("# ", "sep="))


def with_first_row_as_data(grid: CellGrid) -> CellGrid:
    """Treat the header row as data if it starts with a number, since `mariadb -N` writes no headings."""
    if not re.fullmatch(NUMBER, grid.header[0] or ""):
        return grid
    padding = [None] * (grid.body.width - len(grid.header))
    cells = [cell or None for cell in grid.header] + padding
    first = pl.DataFrame([cells], schema=grid.body.schema, orient="row")
    return replace(grid, header=[None] * len(grid.header), body=pl.concat([first, grid.body]))


def _fullest_row(rows: Sequence[Sequence[str | None]]) -> int:
    """Return the index of the first row that is about as full as any. Titles and notes above it are sparser."""
    filled = [sum(bool(cell and cell.strip()) for cell in row) for row in rows]
    is_note = list(map(_is_note, rows))
    widest = max((count for count, note in zip(filled, is_note, strict=True) if not note), default=0)
    enough = widest - 1 if widest > 2 else widest  # one heading may be missing, but a lone cell is a title
    start = next((number for number, count in enumerate(filled) if not is_note[number] and count >= enough), 0)
    # A row with a number in it is data, so the sparser row above it is the header.
    if rows and any(re.fullmatch(NUMBER, (cell or "").strip()) for cell in rows[start]):
        return max((number for number in range(start) if filled[number] and not is_note[number]), default=start)
    return start


def _non_blank(column: pl.Series) -> pl.Series:
    return column.filter(column.str.strip_chars() != "")


def headings(grid: CellGrid, options: ReadOptions, file_name: str) -> dict[int, str]:
    """Return the heading of each column that holds data, by position.

    A column without a heading gets a name such as `column 3`. It is dropped if it is empty, or if it only numbers the
    rows of a hand-kept list.
    """
    names = {}
    for position, column in enumerate(grid.body):
        name = (grid.header[position] or "").strip() if position < len(grid.header) else ""
        values = column.clear() if name else _non_blank(column)
        if position >= len(grid.header) and len(values):
            raise IdlegapError(
                f"{file_name}: a row has more values than there are headings ('{values[0][:40]}'). Check its quotes."
            )
        is_row_number = position == 0 and (values.cast(pl.Int64, strict=False).diff().fill_null(0)[1:] == 1).all()
        if name or (len(values) and (options.is_result or not is_row_number)):
            names[position] = name or f"column {position + 1}"
    if not names:
        raise IdlegapError(f"{file_name}: no row of headings was found.")
    return names


def _without_padding(body: pl.DataFrame, options: ReadOptions) -> pl.DataFrame:
    """Drop the empty rows. In a query result, drop only those at the end."""
    if (body.to_series().str.strip_chars() != "").fill_null(False).all():
        return body
    is_filled = body.select(pl.any_horizontal(pl.all().str.strip_chars() != "").fill_null(False)).to_series()
    if not options.is_result:
        return body.filter(is_filled)
    # An empty row of a result may be all NULLs, but a sheet also pads its end with empty rows.
    filled = is_filled.arg_true()
    return body.head(filled[-1] + 1 if len(filled) else 0)


def _ends_with_totals(body: pl.DataFrame, options: ReadOptions) -> bool:
    first = body.to_series()
    if len(body) < 2 or not re.fullmatch(TOTALS, first[-1] or ""):
        return False
    if options.is_result:
        return options.skips_totals
    # In a column of numbers or dates, "Total" cannot be a real key.
    return bool(first.head(-1).drop_nulls().str.contains(r"^\s*\d").all())


def data_rows(grid: CellGrid, positions: Sequence[int], options: ReadOptions) -> pl.DataFrame:
    """Return the columns at `positions`, without repeated headings, padding, or a final row of totals."""
    body = grid.body.select(str(position) for position in positions)
    # An export in pages repeats its headings. With only one column, the heading could also be a value.
    if len(positions) > 1 and any(grid.header):
        is_heading = (pl.col(str(position)).eq_missing(grid.header[position]) for position in positions)
        body = body.filter(~pl.all_horizontal(is_heading))
    body = _without_padding(body, options)
    return _without_padding(body.head(-1), options) if _ends_with_totals(body, options) else body
