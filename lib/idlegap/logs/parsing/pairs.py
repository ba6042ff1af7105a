"""Joins the two lines of a request that a program logs once at its start and once with its outcome."""

import polars as pl

from idlegap.logs.answers import NO_STATUS
from idlegap.logs.observations import Kind, observations, request_observations
from idlegap.logs.request_rows import request_columns

STILL_RUNNING_SECONDS = 120  # a request that starts this near the end of a log may end in the next rotation


def join_pairs(halves: pl.DataFrame, either: tuple[str, ...] = ()) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the requests that have both their lines, and the lines that are left over.

    A start has a null `status`. An outcome belongs to the latest start before it that has its id, since ids may repeat
    after a restart. A request takes its time, its route and its caller from its start. The flags in `either` are
    true if they are true on either line.
    """
    is_outcome = pl.col("status").is_not_null()
    keys = halves.select("line", is_outcome, key=pl.struct("source", "pair_id").hash()).with_row_index()
    keys = keys.sort("key", "line")
    follows_its_start = pl.col("status") & ~pl.col("status").shift() & (pl.col("key") == pl.col("key").shift())
    keys = keys.with_columns(start=pl.col("index").shift(), is_joined=follows_its_start.fill_null(False))
    pairs = keys.filter("is_joined").sort("line")
    starts, outcomes = halves[pairs["start"]], halves[pairs["index"]]
    requests = outcomes.with_columns(
        *starts["time", "method", "route", "depth", "address", "agent"],
        *(pl.col(name) | starts[name] for name in either),
        pl.coalesce("worker", starts["worker"]),
        seconds=pl.coalesce("seconds", (pl.col("time") - starts["time"]).cast(pl.Float32)),
    )
    left_over = keys.filter(~(pl.col("is_joined") | pl.col("is_joined").shift(-1, fill_value=False)))
    return requests, halves[left_over.sort("line")["index"]]


def half_observations(halves: pl.DataFrame) -> pl.DataFrame:
    """Return observations that hold these lines, whose partners may be in another batch."""
    half = pl.concat_list(pl.struct(request_columns(halves.columns)))
    return observations(
        halves.with_columns(kind=pl.lit(Kind.HALF_REQUEST), signature="format", wording="pair_id", requests=half)
    )


def with_halves_joined(table: pl.DataFrame, log_end: float) -> pl.DataFrame:
    """Replace the halves among a whole log's observations with requests. A start with no outcome got no answer."""
    is_half, status = table["kind"] == Kind.HALF_REQUEST, pl.col("status")
    if not is_half.any():
        return table
    half = pl.col("requests").list.first().struct.unnest()
    joined, alone = join_pairs(table.filter(is_half).select("source", half, format="signature", pair_id="wording"))
    alone = alone.filter(status.is_not_null() | (pl.col("time") < log_end - STILL_RUNNING_SECONDS)).with_columns(
        status.fill_null(NO_STATUS), pl.col("time") - pl.col("seconds").fill_null(0)
    )
    return pl.concat([table.filter(~is_half), request_observations(pl.concat([joined, alone], how="vertical_relaxed"))])
