"""Joins the two lines of a request that a program logs once at its start and once with its outcome."""

import polars as pl

from idlegap.logs.answers import NO_STATUS
from idlegap.logs.observations import Kind, observations, request_observations
from idlegap.logs.request_rows import request_columns

STILL_RUNNING_SECONDS = 120  # a request that starts this near the end of a log may end in the next rotation
_KEY = ("source", "pair_id")


def join_pairs(halves: pl.DataFrame, either: tuple[str, ...] = ()) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the requests that have both their lines, and the lines that are left over.

    A start has a null `status`. An outcome belongs to the latest start before it that has its id, since ids may repeat
    after a restart. A request takes its time, its route and its caller from its start. The flags in `either` are
    true if they are true on either line.
    """
    is_outcome = pl.col("status").is_not_null()
    ordered = halves.sort(pl.struct(_KEY).hash(), "line")  # numbers sort faster than texts
    follows_its_start = (
        is_outcome
        & ~is_outcome.shift()
        & pl.all_horizontal(pl.col(name).eq_missing(pl.col(name).shift()) for name in _KEY)
    )
    ordered = ordered.with_columns(is_joined=follows_its_start.fill_null(False))
    requests = ordered.with_columns(
        pl.col("time", "method", "route", "depth", "address", "agent").shift(),
        *(pl.col(name) | pl.col(name).shift() for name in either),
        pl.coalesce("worker", pl.col("worker").shift()),
        seconds=pl.coalesce("seconds", pl.col("time").diff()),
    ).filter("is_joined")
    is_left_over = ~(pl.col("is_joined") | pl.col("is_joined").shift(-1, fill_value=False))
    return requests.drop("is_joined").sort("line"), ordered.filter(is_left_over).drop("is_joined").sort("line")


def half_observations(halves: pl.DataFrame) -> pl.DataFrame:
    """Return observations that hold these lines, whose partners may be in another batch."""
    half = pl.concat_list(pl.struct(request_columns(halves)))
    return observations(
        halves.with_columns(kind=pl.lit(Kind.HALF_REQUEST), signature="format", key="pair_id", requests=half)
    )


def with_halves_joined(table: pl.DataFrame, log_end: float) -> pl.DataFrame:
    """Replace the halves among a whole log's observations with requests. A start with no outcome got no answer."""
    is_half, status = pl.col("kind") == Kind.HALF_REQUEST, pl.col("status")
    if Kind.HALF_REQUEST not in table["kind"]:
        return table
    half = pl.col("requests").list.first().struct.unnest()
    joined, alone = join_pairs(table.filter(is_half).select("source", half, format="signature", pair_id="key"))
    alone = alone.filter(status.is_not_null() | (pl.col("time") < log_end - STILL_RUNNING_SECONDS)).with_columns(
        status.fill_null(NO_STATUS), pl.col("time") - pl.col("seconds").fill_null(0)
    )
    return pl.concat([table.filter(~is_half), request_observations(pl.concat([joined, alone], how="vertical_relaxed"))])
