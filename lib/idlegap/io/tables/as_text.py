"""Converts typed values to the exact text that a table holds."""

import datetime as dt
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any

import msgspec
import polars as pl

from idlegap.io.tables.table import ColumnType

_NESTED = msgspec.json.Encoder(enc_hook=str, decimal_format="number", order="sorted")
_NULL = type(None)

TextColumns = tuple[pl.DataFrame, dict[str, ColumnType]]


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


def _from_values(values: Sequence[Any]) -> tuple[pl.Series, ColumnType]:
    seen = set(map(type, values)) - {_NULL}
    if seen <= {str}:
        return pl.Series(values, dtype=pl.String), "text" if seen else "any"
    if seen <= {int, Decimal}:  # the commonest numbers, for which `text_of` is several times slower
        return pl.Series([None if value is None else str(value) for value in values], dtype=pl.String), "number"
    texts = pl.Series(list(map(text_of, values)), dtype=pl.String)
    if seen <= {int, float, Decimal, bool}:
        return texts, "number"
    return texts, "time" if seen <= {dt.datetime, dt.date} else "text"


def _from_series(column: pl.Series) -> tuple[pl.Series, ColumnType]:
    """Convert a typed column as its values would be. The usual types need not become Python objects for that."""
    kind = column.dtype
    if not column.count():
        return pl.Series(dtype=pl.String).clear(len(column)), "any"
    if kind in (pl.String, pl.Categorical, pl.Enum):
        return column.cast(pl.String), "text"
    if kind.is_integer() or kind.is_decimal():
        return column.cast(pl.String), "number"
    if kind.is_float():
        return column.cast(pl.Float64).cast(pl.String).str.strip_suffix(".0").replace("NaN", "nan"), "number"
    if isinstance(kind, pl.Datetime):
        if kind.time_unit == "ns" and (column.cast(pl.Int64) % 1000 != 0).any():  # Python's stop at microseconds
            return column.cast(pl.String), "text"
        text = pl.first().dt.cast_time_unit("us").cast(pl.String).str.replace(".000000", "", literal=True)
        return column.to_frame().lazy().select(text).collect(engine="streaming").to_series(), "time"  # on all cores
    return _from_values(column.to_list())


def text_columns(names: Sequence[str], columns: Iterable[Sequence[Any] | pl.Series]) -> TextColumns:
    """Convert columns of values to a frame of text, and infer each column's type from its values."""
    converted = (_from_series(column) if isinstance(column, pl.Series) else _from_values(column) for column in columns)
    named = dict(zip(names, converted, strict=True))
    frame = pl.DataFrame({name: texts for name, (texts, _) in named.items()})
    return frame, {name: kind for name, (_, kind) in named.items()}


def common_type(earlier: ColumnType, later: ColumnType) -> ColumnType:
    """Return the type of a column that was read in two parts. One with values of several types is text."""
    if earlier == "any":
        return later
    return earlier if later in ("any", earlier) else "text"
