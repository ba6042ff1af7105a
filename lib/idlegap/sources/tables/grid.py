"""Finds the table among the cells of a sheet or of delimited text: its headings, its columns and its rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from idlegap.model.errors import IdlegapError
from idlegap.model.table import NUMBER, TOTALS

HEADER_WITHIN = 30  # rows; a cover sheet's worth of titles and notes


@dataclass(frozen=True)
class Grid:
    header: Sequence[str | None]
    body: pl.DataFrame  # its columns are named by their positions
    titles: int  # rows above the headings
    has_semicolons: bool = False


@dataclass(frozen=True)
class Keep:
    """A list that a person keeps has rows and columns that are not data. In a query's result, they all may be."""

    empty_rows: bool = False
    row_numbers: bool = False
    totals: bool | None = None  # None drops a last row of totals only where it can be nothing else


def header_row(rows: Sequence[Sequence[str | None]]) -> int:
    """The first row that is about as full as any: titles and notes above it are sparser."""
    filled = [sum(bool(cell and cell.strip()) for cell in row) for row in rows]
    is_note = [bool(row) and (row[0] or "").startswith(("# ", "sep=")) for row in rows]
    widest = max((count for count, note in zip(filled, is_note, strict=True) if not note), default=0)
    start = next(
        (n for n, count in enumerate(filled) if not is_note[n] and count >= max(widest - 1, min(widest, 2))), 0
    )
    # A row with a number in it is data, so what stands above it was no title.
    is_data = any(re.fullmatch(NUMBER, (cell or "").strip()) for cell in rows[start]) if rows else False
    return max((n for n in range(start) if filled[n] and not is_note[n]), default=start) if is_data else start


def _written(column: pl.Series) -> pl.Series:
    return column.filter(column.str.strip_chars() != "")


def headings(grid: Grid, keep: Keep, path: Path) -> dict[int, str]:
    """The columns that hold data, by position. One without a heading is named for its place, unless it is padding."""
    names = {}
    for position, column in enumerate(grid.body):
        name = (grid.header[position] or "").strip() if position < len(grid.header) else ""
        values = column.clear() if name else _written(column)
        if position >= len(grid.header) and len(values):
            raise IdlegapError(
                f"{path}: a row has more values than there are headings ('{values[0][:40]}'). Check its quotes."
            )
        counts_rows = position == 0 and (values.cast(pl.Int64, strict=False).diff().fill_null(0)[1:] == 1).all()
        if name or (len(values) and (keep.row_numbers or not counts_rows)):
            names[position] = name or f"column {position + 1}"
    if not names:
        raise IdlegapError(f"{path}: no row of headings was found.")
    return names


def _without_padding(body: pl.DataFrame, keep: Keep) -> pl.DataFrame:
    is_filled = body.select(pl.any_horizontal(pl.all().str.strip_chars() != "").fill_null(False)).to_series()
    if not keep.empty_rows:
        return body.filter(is_filled)
    # Even then, a sheet pads its end with them.
    filled = is_filled.arg_true()
    return body.head(filled[-1] + 1 if len(filled) else 0)


def _ends_with_totals(body: pl.DataFrame, keep: Keep) -> bool:
    first = body.to_series()
    if keep.totals or len(body) < 2 or not re.fullmatch(TOTALS, first[-1] or ""):
        return False
    # No real key is that word in a column of numbers or dates.
    return keep.totals is False or bool(first.head(-1).drop_nulls().str.contains(r"^\s*\d").all())


def data_rows(grid: Grid, positions: Sequence[int], keep: Keep) -> pl.DataFrame:
    body = grid.body.select(str(position) for position in positions)
    if len(positions) > 1:  # an export in pages repeats its headings; in one column, that word may be a value
        body = body.filter(~pl.all_horizontal(pl.col(str(n)).eq_missing(grid.header[n]) for n in positions))
    body = _without_padding(body, keep)
    return _without_padding(body.head(-1), keep) if _ends_with_totals(body, keep) else body
