"""Writes results as CSV that is safe to open in a spreadsheet."""

from collections.abc import Iterable
from typing import Any, get_type_hints

import polars as pl

from idlegap.core.control_codes import CONTROL_CODE, REPLACEMENT
from idlegap.core.display.as_json import to_builtins
from idlegap.io.tables.table import NUMBER


def _cell_text(value: Any) -> str | None:
    if isinstance(value, list):
        return ", ".join(value)
    return None if value is None else str(value)


def csv_of(items: Iterable[Any], kind: type[Any]) -> str:
    """Return instances of the class `kind` as CSV, with one column for each field."""
    names = list(get_type_hints(kind))
    rows = [[_cell_text(value) for value in row.values()] for row in to_builtins(list(items))]
    return safe_csv(pl.DataFrame(rows, schema=dict.fromkeys(names, pl.String), orient="row"))


def safe_csv(frame: pl.DataFrame) -> str:
    """Return a frame of text as CSV, with an apostrophe before any cell that a spreadsheet would run as a formula.

    The leading byte order mark tells Excel that the file is UTF-8.
    """
    cell = pl.all().str.replace_all(CONTROL_CODE, REPLACEMENT)
    is_formula = cell.str.contains(r"^\s*[=+@-]|^[\t\r]") & ~cell.str.contains(NUMBER)
    return "\ufeff" + frame.select(pl.when(is_formula).then("'" + cell).otherwise(cell).name.keep()).write_csv()
