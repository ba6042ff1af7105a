"""Converts a pandas or Polars DataFrame to a table of text."""

from typing import Any
from zoneinfo import available_timezones

import msgspec
import polars as pl
import xxhash

from idlegap.core.errors import IdlegapError
from idlegap.core.inputs import Input
from idlegap.io.tables.table import Table, as_no_pattern, column_name

NAME = "DataFrame"


def _from_pandas(frame: Any) -> pl.DataFrame:
    import pandas as pd

    if not isinstance(frame, pd.DataFrame):
        raise IdlegapError(f"Give a case, as from api.load_case, or a DataFrame; not a {type(frame).__name__}.")
    if isinstance(frame.index, pd.DatetimeIndex) and frame.index.name not in frame.columns:
        frame = frame.rename_axis(str(frame.index.name or "timestamp")).reset_index()
    # A column of objects may hold anything at all.
    mixed = {name: "string" for name, kind in frame.dtypes.items() if kind in (object, "category")}
    return pl.DataFrame(frame.astype(mixed).rename(columns=str))


def table_of_frame(given: Any) -> tuple[Table, str | None]:
    """Return a DataFrame as a table of text, with the named time zone of its time columns if they have one."""
    frame = given if isinstance(given, pl.DataFrame) else _from_pandas(given)
    zones = [kind.time_zone for kind in frame.dtypes if isinstance(kind, pl.Datetime)]
    plain = (column.alias(as_no_pattern(column.name)) for column in frame if not column.dtype.is_nested())
    texts = pl.DataFrame([column.cast(pl.String) for column in plain])
    if len({column_name(name) for name in texts.columns}) == texts.width:
        texts = texts.rename(column_name)
    origin = Input(NAME, xxhash.xxh3_128_hexdigest(texts.hash_rows().to_numpy().tobytes()) if texts.width else "")
    zone = next((zone for zone in zones if zone in available_timezones()), None)
    return Table(NAME, texts, dict.fromkeys(texts.columns, "text"), origin), zone


def _as_json_value(value: Any) -> Any:
    """Convert a value of pandas or NumPy, which msgspec does not know."""
    import pandas as pd

    if value is pd.NaT or value is pd.NA:
        return None
    return value.isoformat() if isinstance(value, pd.Timestamp) else value.tolist()


def json_lines_of(frame: Any) -> list[str]:
    """Return each row of a pandas DataFrame as a JSON object. No digit is lost, and NaN becomes null."""
    encoder = msgspec.json.Encoder(enc_hook=_as_json_value, decimal_format="number")
    try:
        return [encoder.encode(row).decode() for row in frame.rename(columns=str).to_dict("records")]
    except (AttributeError, TypeError) as error:
        raise IdlegapError(f"Give a pandas DataFrame whose values can be written as JSON: {error}.") from None
