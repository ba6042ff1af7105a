"""The one table that every log source emits."""

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

import polars as pl


class Kind(StrEnum):
    DEAD = "dead"  # an operation met a dead connection
    TAGGED = "tagged"  # a Logstash event carries the lookup's failure tag
    CLOSE_NOTICE = "close_notice"  # the client saw its connection close while unused
    RECOVERED = "recovered"
    LOOK_ALIKE = "look_alike"  # worded like a dead connection, but a failed connect or a slow query
    OVERSIZED = "oversized"
    ERROR = "error"  # a database error with another named cause
    VAGUE = "vague"  # a database error that names no cause, often an echo of its neighbour
    UNRECOGNISED = "unrecognised"
    CLIENT_START = "client_start"
    SERVER_IDLE_CLOSE = "server_idle_close"
    SERVER_RESTART = "server_restart"
    SERVER_ERROR = "server_error"
    IGNORED = "ignored"
    # These three are plentiful, so one row holds many, in `times`.
    POLLS = "polls"
    LOOKUPS = "lookups"
    SPAN = "span"


# Times are seconds since 1970, UTC.
SCHEMA: dict[str, Any] = {
    "kind": pl.String,
    "time": pl.Float64,
    "line": pl.Int64,
    "source": pl.String,  # the container or program, where one file holds several
    "pipeline": pl.String,
    "plugin": pl.String,  # "input", or what tells one lookup from another
    "signature": pl.String,
    "key": pl.String,
    "parameter": pl.String,
    "connection_id": pl.Int64,
    "thread": pl.String,
    "stated_idle": pl.Float64,
    "wording": pl.UInt64,  # a hash of the first line without its digits
    "text": pl.String,  # of polls, the statement without its values
    "times": pl.List(pl.Float64),
    "watermarks": pl.List(pl.Float64),
}


def observations(frame: pl.DataFrame) -> pl.DataFrame:
    """The frame in the shared schema, with nulls for the columns that it lacks."""
    return frame.select(
        (pl.col(name) if name in frame.columns else pl.repeat(None, pl.len())).cast(dtype).alias(name)
        for name, dtype in SCHEMA.items()
    )


@dataclass(frozen=True)
class Input:
    """What a finding was drawn from."""

    name: str
    fingerprint: str


@dataclass(frozen=True)
class Evidence:
    """Observations, with `file` and `client` columns added, and the files that they came from."""

    table: pl.DataFrame
    inputs: tuple[Input, ...]
    empty_files: tuple[str, ...] = ()

    def since(self, start: float) -> "Evidence":
        bulk = self.table.filter(pl.col("times").is_not_null())
        kept = pl.col("times").list.eval(pl.element().ge(start).arg_true())
        clipped = pl.col("times").list.eval(pl.element().clip(start))
        bulk = bulk.filter(pl.col("times").list.max() >= start).with_columns(
            times=pl.when(pl.col("kind") == Kind.SPAN).then(clipped).otherwise(pl.col("times").list.gather(kept)),
            watermarks=pl.col("watermarks").list.gather(kept, null_on_oob=True),
        )
        return replace(self, table=pl.concat([bulk, self.table.filter(pl.col("time") >= start)]))
