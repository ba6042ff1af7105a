"""Dates tracebacks that have no timestamps, such as Django's, from the failed requests in an access log."""

from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl
from msgspec import structs

from idlegap.core.times import Times
from idlegap.logs.observations import Kind, ParsedLogs
from idlegap.logs.services.episodes import Episode, episodes_in
from idlegap.logs.services.joining import shift_that_lines_up
from idlegap.logs.services.requests import failed_in


def need_dating(errors: Sequence[Episode], failed_by_log: Iterable[Times]) -> bool:
    """Return whether most errors lack a timestamp, and their guessed times match no access log's failures.

    An error without a timestamp takes the time of the next line, which is useless if lines are hours apart.
    """
    failed_by_log = [failed for failed in failed_by_log if len(failed)]
    is_mostly_undated = 2 * sum(bool(error.undated) for error in errors) > len(errors)
    times = np.array([error.time for error in errors])
    lines_up = any(shift_that_lines_up(failed, times) == 0 for failed in failed_by_log)
    return bool(failed_by_log) and is_mostly_undated and not lines_up


def dated_in_order(errors: Sequence[Episode], failed_by_log: Iterable[Times], log_start: float) -> list[Episode] | None:
    """Give the nth undated error the time of the nth failed request, and return all the errors in time order.

    Return None unless some access log has exactly as many failed requests as there are undated errors.
    """
    undated = sorted((error for error in errors if error.undated), key=lambda error: (error.time, error.line))
    for failed in failed_by_log:
        since_start = failed[failed >= np.floor(log_start)].tolist()
        if len(since_start) == len(undated):
            dated = [structs.replace(error, time=time) for error, time in zip(undated, since_start, strict=True)]
            return sorted([*dated, *(error for error in errors if not error.undated)], key=lambda error: error.time)
    return None


def with_undated_files(parsed: ParsedLogs) -> tuple[pl.DataFrame, list[Episode]]:
    """Return the observations, with those of each undated file that has an error for each of a log's failures.

    Also return the errors of the other such files.
    """
    table, undated = parsed.table, parsed.undated
    if undated.is_empty():
        return table, []
    failed = failed_in(parsed.requests_in(table))
    times_by_count = {len(rows): rows["logged"].sort() for rows in failed.partition_by("host")}
    left: list[Episode] = []
    for errors in undated.with_columns(client=pl.col("file"), folder=pl.lit(""), undated=False).partition_by("file"):
        errors = errors.filter(pl.col("kind") != Kind.RECOVERED) if (errors["kind"] != Kind.RECOVERED).any() else errors
        if (times := times_by_count.get(len(errors))) is not None:
            dated = errors.drop("times", "watermarks", "lines", "requests").with_columns(time=times, last=times)
            table = pl.concat([table, dated], how="diagonal")
        else:
            left += episodes_in(errors.with_columns(time=0.0))
    return table, left
