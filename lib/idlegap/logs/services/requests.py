"""Builds attempts from access logs. Each failed request gets its error from the service's other logs."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from idlegap.core.times import Positions, Times
from idlegap.logs.answers import HAS_FAILED
from idlegap.logs.attempts import HTTP, SAME_REQUEST_SECONDS, Attempts, Error, FailedAttempt
from idlegap.logs.durations import likely_unit
from idlegap.logs.observations import Kind
from idlegap.logs.request_blocks import Requests
from idlegap.logs.services.episodes import Episode
from idlegap.logs.services.errors import NO_ERROR_LOGGED, UNEXPLAINED_KINDS, failed_attempt, with_backends
from idlegap.logs.services.joining import nearest
from idlegap.logs.services.request_table import RequestAttempts, attempts_in

SLOW_REQUEST_SECONDS = 130.0  # Apache logs when a request began, and few servers let one run for over two minutes
MAX_REQUESTS_SEARCHED = 20  # requests that are searched for one to which a dead connection can be assigned
ENDED_UNDER_THE_PROXY = "the server's connection ended before it answered"


_LASTED = pl.when(~pl.col("lacks_unit").fill_null(False)).then("seconds").cast(pl.Float64).round(3)
_LOGGED = pl.col("time") + _LASTED.fill_null(0)


def failed_in(requests: Requests) -> pl.DataFrame:
    """Return the requests that failed, each with its `index` among all, and the time at which it was `logged`."""
    rows = np.flatnonzero(requests.array(HAS_FAILED))
    names = ("time", "file", "host", "line", "status", "is_dead", "route", "seconds", "lacks_unit", "bytes", "address")
    return requests.at(rows, *names).with_columns(index=rows, lasted=_LASTED, logged=_LOGGED)


def times_of_failures(requests: Requests) -> Times:
    """Return the times at which the failed requests were logged, in order."""
    return np.sort(requests.array(_LOGGED, among=requests.array(HAS_FAILED)))


def _second_reports(failed: pl.DataFrame) -> pl.Series:
    """Return the `index` of each record that reports a failed request once more, as an error handler's does.

    It stands next to the request's own record, and lacks a part that the request's has.
    """
    parts = pl.sum_horizontal(pl.col("route", "seconds", "bytes", "address").is_not_null())
    failed = failed.sort("file", "line").with_columns(parts=parts)

    def repeats(step: int) -> pl.Expr:
        is_near = (pl.col("logged") - pl.col("logged").shift(step)).abs() <= 1
        is_alike = (pl.col("route") == pl.col("route").shift(step)).fill_null(True)
        is_poorer = pl.col("parts") < pl.col("parts").shift(step)
        return is_near & is_alike & is_poorer & (pl.col("file") == pl.col("file").shift(step))

    # A request that got no answer from the server has no size either, so only a missing route or duration counts.
    lacks_a_part = pl.col("route").is_null() | pl.col("seconds").is_null()
    return failed.filter((repeats(1) | repeats(-1)) & lacks_a_part & ~pl.col("is_dead").fill_null(False))["index"]


def _assign_errors(
    logged: Times, errors: list[Episode], assigned: list[Episode | None], before: float, after: float
) -> list[Episode]:
    """Give each request without an error the earliest free error near it, and return the errors that are left.

    The error may come from `before` seconds before the request to `after` seconds after it. `assigned` holds each
    request's error, and is updated in place.
    """
    free, position = [], 0
    order = np.argsort(logged, kind="stable")
    for row, time in zip(order.tolist(), logged[order].tolist(), strict=True):
        while position < len(errors) and errors[position].time < time - before:
            free.append(errors[position])
            position += 1
        if position == len(errors):
            break
        if assigned[row] is None and errors[position].time <= time + after:
            assigned[row] = errors[position]
            position += 1
    return free + errors[position:]


def _with_their_errors(failed: pl.DataFrame, episodes: Sequence[Episode]) -> tuple[list[FailedAttempt], list[Episode]]:
    """Return one failure for each row of `failed`, and the errors that belong to no request."""
    logged = failed["logged"].to_numpy()
    assigned: list[Episode | None] = [None] * len(failed)
    known = [episode for episode in episodes if episode.kind not in UNEXPLAINED_KINDS]
    unknown = [episode for episode in episodes if episode.kind in UNEXPLAINED_KINDS]
    # The narrow window comes first, so that two requests that fail in quick succession each get their own error.
    for before, after in ((0.25, 1), (SAME_REQUEST_SECONDS, SAME_REQUEST_SECONDS)):
        known, unknown = (_assign_errors(logged, errors, assigned, before, after) for errors in (known, unknown))
    # An error without a time of its own is dated from some line that was logged while its request ran.
    longest = failed.select(pl.col("lasted").max().fill_null(0).clip(1, SLOW_REQUEST_SECONDS)).item()
    known = _assign_errors(failed["time"].to_numpy(), known, assigned, 0.25, longest)
    known = _assign_errors(logged, known, assigned, 0, SLOW_REQUEST_SECONDS)
    claimed = sorted((error for error in assigned if error), key=lambda episode: episode.time)
    claimed_at = np.array([episode.time for episode in claimed])

    def nearby_error(time: float) -> Episode | None:
        neighbour = claimed[nearest(claimed_at, np.array([time]))[0]] if claimed else None
        return neighbour if neighbour and abs(neighbour.time - time) <= SAME_REQUEST_SECONDS else None

    failures = []
    for error, (time, file, line, status, route, is_dead) in zip(
        assigned, failed["logged", "file", "line", "status", "route", "is_dead"].rows(), strict=True
    ):
        is_a_task = route and not route.startswith("/") and " " not in route
        if error and not (is_dead and error.kind in UNEXPLAINED_KINDS):
            failures.append(failed_attempt(error, is_attempt=True))
        elif is_dead:
            dead, text = Error("failure", "", "connection", HTTP), f"HTTP {status}: {ENDED_UNDER_THE_PROXY}"
            failures.append(FailedAttempt(time, dead, file, line, text, ending="close"))
        elif neighbour := nearby_error(time):  # simultaneous errors may have been merged into one episode
            shared = failed_attempt(neighbour, is_attempt=True)
            failures.append(FailedAttempt(time, shared.error, file, line, shared.text))
        else:
            failures.append(
                FailedAttempt(time, NO_ERROR_LOGGED, file, line, "failed" if is_a_task else f"HTTP {status}")
            )
    # An unexplained error beside a matched one is probably another layer's report of the same failure.
    unrelated = [episode for episode in unknown if not (episode.may_be_an_echo or nearby_error(episode.time))]
    return failures, [*known, *unrelated]


def _in_time_order(requests: Requests) -> Positions:
    """Return the rows by time. Those with equal times are in the order of their lines."""
    place = requests.numbered("file")[1].astype(np.int64)
    place <<= 32
    place += requests.array(pl.col("line"))
    by_line = np.argsort(place, kind="stable")  # both sorts are quick, since the rows are all but sorted
    del place  # each of these arrays may take hundreds of megabytes
    by_line = by_line.astype(np.int32)
    return by_line[np.argsort(requests.array(pl.col("time"))[by_line], kind="stable")]


def _with_dead_connections(attempts: Attempts, dead: Sequence[Episode]) -> tuple[Attempts, list[Episode]]:
    """Mark as failed the requests that met a dead connection but were still answered.

    Also return the dead connections that match no request.
    """
    if not dead:
        return attempts, []
    failures = dict(zip(attempts.failure_rows.tolist(), attempts.failures, strict=True))
    left = []
    starts = attempts.during(np.array([episode.time for episode in dead]), SAME_REQUEST_SECONDS)
    for episode, start in zip(dead, starts.tolist(), strict=True):
        searched = range(start, min(start + MAX_REQUESTS_SEARCHED, len(attempts.time))) if start >= 0 else ()
        free = (row for row in searched if row not in failures)
        row = next(free, None)
        if row is not None and attempts.time[row] <= episode.time + SAME_REQUEST_SECONDS:
            failures[row] = failed_attempt(episode)
        else:
            left.append(episode)
    rows = sorted(failures)
    in_order = tuple(with_backends([failures[row] for row in rows]))
    return replace(attempts, failures=in_order, failure_rows=np.array(rows, dtype=np.intp)), left


def attempts_from_requests(requests: Requests, episodes: Sequence[Episode]) -> tuple[RequestAttempts, list[Episode]]:
    """Return the attempts in a service's access logs, and those of its errors that belong to no request."""
    if len(twice := _second_reports(failed := failed_in(requests))):
        requests = requests.changed(lambda block: block.filter(~pl.col("index").is_in(twice.to_list())))
        failed = failed_in(requests)
    failures, left = _with_their_errors(failed, episodes)
    lacks_unit, seconds = pl.col("lacks_unit").fill_null(False), pl.col("seconds")
    are_dated_at_start = not requests.array(seconds.is_null() | lacks_unit).any()
    if (is_bare := requests.array(lacks_unit)).any():
        in_seconds = pl.when(lacks_unit).then(seconds * likely_unit(pl.Series(requests.array(seconds, is_bare))))
        requests = requests.changed(lambda block: block.with_columns(seconds=in_seconds.otherwise(seconds)))
    by_row = dict(zip(failed["index"], failures, strict=True))
    found = attempts_in(requests, _in_time_order(requests), by_row, "requests", are_dated_at_start)
    dead = [episode for episode in left if episode.kind in (Kind.DEAD, Kind.FAILED)]
    attempts, in_the_background = _with_dead_connections(found.attempts, dead)
    others = (episode for episode in left if episode.kind not in (Kind.DEAD, Kind.FAILED))
    return replace(found, attempts=attempts), [*in_the_background, *others]
