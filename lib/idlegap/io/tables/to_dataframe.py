"""Converts results and tables to pandas DataFrames with proper column types."""

from collections.abc import Iterable
from datetime import datetime
from operator import attrgetter
from typing import TYPE_CHECKING, Any, get_args, get_type_hints

import polars as pl

from idlegap.io.tables.table import Table

if TYPE_CHECKING:
    import pandas as pd

_ISO_TIME = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:?\d\d)?"
_HAS_AN_OFFSET = r"(?:Z|[+-]\d\d:?\d\d)$"


def frame_of(items: Iterable[Any], kind: type[Any], zone: str) -> "pd.DataFrame":
    """Return instances of the class `kind` as a DataFrame, with times in `zone`. It is typed even if empty."""
    import pandas as pd

    hints = get_type_hints(kind)
    names = list(hints)
    frame = pd.DataFrame(list(map(attrgetter(*names), items)), columns=names)
    for name in names:
        if hints[name] is datetime or datetime in get_args(hints[name]):
            frame[name] = pd.to_datetime(frame[name], utc=True).dt.tz_convert(zone)
        elif hints[name] in (bool, int, float):
            frame[name] = frame[name].astype(hints[name])
        elif hints[name] == float | None:
            frame[name] = frame[name].astype(float)
    return frame


def with_epoch_times(frame: pl.DataFrame, zone: str, *names: str) -> "pd.DataFrame":
    """Convert a frame to pandas, turning the named columns from seconds since 1970 into times in `zone`.

    The rows are sorted by the first named column.
    """
    import pandas as pd

    moments = (pl.col(names) * 1000).round().cast(pl.Int64).cast(pl.Datetime("ms", "UTC"))
    ordered = frame if frame[names[0]].is_sorted() else frame.sort(names[0], maintain_order=True)
    # One column at a time, since the conversion takes several times the memory of its result.
    columns = (
        column.cast(pl.String) if column.dtype == pl.Categorical else column
        for column in ordered.with_columns(moments.dt.convert_time_zone(zone))
    )
    return pd.DataFrame({column.name: column.to_frame().to_pandas()[column.name] for column in columns}, copy=False)


def with_times(frame: "pd.DataFrame", source_zone: str, zone: str) -> "pd.DataFrame":
    """Convert each column of ISO text to times in `zone`, in place. Times without an offset are in `source_zone`."""
    import pandas as pd

    for name in frame.columns:
        values = frame[name].dropna()
        if pd.api.types.infer_dtype(values) != "string" or values.empty or not values.str.fullmatch(_ISO_TIME).all():
            continue
        has_offsets = bool(values.str.contains(_HAS_AN_OFFSET).any())
        times = pd.to_datetime(frame[name], format="ISO8601", utc=has_offsets, errors="coerce")
        if not has_offsets:
            times = times.dt.tz_localize(source_zone, ambiguous="NaT", nonexistent="NaT")
        frame[name] = times.dt.tz_convert(zone)
    return frame


def _as_numbers(texts: pl.Series) -> pl.Series:
    """Return the texts as whole numbers if they all are. Otherwise, one that is no number becomes null."""
    whole = (texts.cast(kind, strict=False) for kind in (pl.Int64, pl.UInt64))
    return next((one for one in whole if one.count() == texts.count()), texts.cast(pl.Float64, strict=False))


def typed(table: Table, source_zone: str, zone: str) -> "pd.DataFrame":
    """Convert a table of text to a DataFrame with numeric and time columns."""
    frame = table.with_plain_numbers().frame
    numeric = (name for name, kind in table.types.items() if kind in ("number", "float") or name in table.numerals)
    return with_times(frame.with_columns(_as_numbers(frame[name]) for name in numeric).to_pandas(), source_zone, zone)
