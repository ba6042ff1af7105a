"""Matches a service's failures with the idle closes and restarts in its database server's log."""

from bisect import bisect_right
from collections import defaultdict
from dataclasses import dataclass, replace
from math import lgamma, log

import numpy as np

from idlegap.causes.groupings import Grouping
from idlegap.causes.result import ClosedBy
from idlegap.core.large_arrays import how_many_before, rows_of, times_of_rows
from idlegap.core.times import DAY, FURTHEST_ZONE_SECONDS, NO_TIMES, Positions, Times, latest_before, resolution_of
from idlegap.logs.attempts import ServerEvents

ROUNDING_SECONDS = 1.0  # a server may log whole seconds
LATE_SECONDS = 1.5  # and a lookup runs a moment after its poll
BY_CHANCE = 0.02  # that a failure with another cause meets an idle close too
SAMPLED_CLOSES, SAMPLED_SUCCESSES, LATEST_USES = 200, 500_000, 16
DECOY_SECONDS = np.array([4, 6, 9, 13])
FEWEST_LINED_UP, LEAST_SHARE_LINED_UP = 3, 0.3  # the server has other clients too
BEYOND_DOUBT = 3  # log units, on top of what the search for a timeout costs
TIMES_ANY_RIVAL = 2  # a steady lag must fit this many times as many failures as any other lag
LOOK_BACKS = (1, 2, 4, 8, 16)  # uses; in a pool, a closed connection may wait its turn


@dataclass(frozen=True)
class ServerEvidence:
    """What the server's log shows about each failure."""

    closed_by: tuple[ClosedBy | None, ...]  # for each failure
    could_have_said: int = 0  # failures in the time that its log covers
    timeout: tuple[float, float] | None = None  # from a last use to its close
    clocks_disagree: bool = False
    by_chance: float = BY_CHANCE
    unused_lag: float | None = None  # from a last use to its close, where the closes were set aside

    @property
    def idle_closes(self) -> int:
        return self.closed_by.count("idle_timeout")

    @property
    def settles_it(self) -> bool:
        """Whether idle closes account for at least half the failures that the log covers."""
        return self.idle_closes > 0 and 2 * self.idle_closes >= self.could_have_said

    @property
    def log_bayes_factor(self) -> float:
        """The log Bayes factor of these closes: an idle timeout, behind any share of the failures, against chance."""
        met, missed = self.idle_closes, max(self.could_have_said - self.idle_closes, 0)
        if met <= self.by_chance * (met + missed):
            return 0
        any_share = lgamma(met + 1) + lgamma(missed + 1) - lgamma(met + missed + 2)
        return max(any_share - met * log(self.by_chance) - missed * log(1 - self.by_chance), 0)


def _earlier(time: Times, uses: Positions, rows: Positions, uses_back: int) -> Times:
    """Return the time of the use that came `uses_back` uses before each row, or minus infinity if there is none."""
    return times_of_rows(time, uses, how_many_before(uses, rows) - uses_back)


def _last_uses(grouping: Grouping, uses_back: int) -> Times:
    """Return the earliest time at which each failure's connection may have been last used, or NaN if not known."""
    time, rows = grouping.attempts.time, grouping.failure_rows
    stated = np.array([failure.stated_idle or np.nan for failure in grouping.failures])
    unstated = time[rows] - grouping.failure_gaps
    if uses_back > 1:
        passed = rows_of(grouping.uses.is_use & ~grouping.attempts.failed)
        unstated = np.minimum(unstated, _earlier(time, passed, rows, uses_back))
    return np.where(np.isnan(stated), unstated, time[rows] - stated)


def _by_ids(server: ServerEvents, grouping: Grouping, reach: int) -> ServerEvidence:
    """Match failures with closes by the connection id, which some drivers log."""
    closes: dict[int | None, list[float]] = defaultdict(list)
    for connection_id, time in zip(server.connection_ids, server.idle_closes.tolist(), strict=True):
        closes[connection_id].append(time)
    closes.pop(None, None)
    restarts = server.restarts.tolist()
    logged = [*server.idle_closes.tolist(), *restarts]
    first, last = min(logged, default=0.0), max(logged, default=0.0)
    closed_by: list[ClosedBy | None] = []
    timeouts, covered, disagree = [], 0, False
    uses = zip(_last_uses(grouping, 1).tolist(), _last_uses(grouping, reach).tolist(), strict=True)
    for failure, (last_use, earliest_use) in zip(grouping.failures, uses, strict=True):
        is_known, own = not np.isnan(last_use), closes.get(failure.connection_id, [])
        before = restarts[: bisect_right(restarts, failure.time)]
        if is_known:
            since, restarts_since = earliest_use - ROUNDING_SECONDS, last_use - ROUNDING_SECONDS
            restart = next((time for time in before if time > restarts_since), None)
        else:  # ids start again after a restart, so without the last use only the latest run can be trusted
            since, restart = max(before, default=0.0), None
        close = max((time for time in own if since < time <= (restart or failure.time)), default=None)
        if close:
            closed_by.append("idle_timeout")
        elif restart:
            closed_by.append("restart")
        else:
            closed_by.append(None)
        idle_from = last_use if is_known else failure.time
        if closed_by[-1] != "restart" and first <= failure.time and idle_from <= last:
            covered += 1
        if close and is_known:
            timeouts.append(close - last_use)
        elif is_known and not restart:
            disagree |= _is_hours_away(own, restarts, last_use, failure.time)
    is_measured = timeouts and (reach == 1 or all(failure.stated_idle for failure in grouping.failures))
    timeout = (max(min(timeouts) - ROUNDING_SECONDS / 2, 0), max(timeouts) + LATE_SECONDS) if is_measured else None
    return ServerEvidence(tuple(closed_by), covered, timeout, disagree)


def _is_hours_away(closes: list[float], restarts: list[float], last_use: float, failed: float) -> bool:
    """Return whether this connection was closed hours from when it failed, which shows a wrong time zone."""
    early, late = last_use - FURTHEST_ZONE_SECONDS, failed + FURTHEST_ZONE_SECONDS
    is_one_run = bisect_right(restarts, early) == bisect_right(restarts, late)
    return is_one_run and any(early < time < late for time in closes)


def _follows_a_use(closes: Times, uses: Times, lag: float) -> np.ndarray:
    return np.asarray(closes - lag - latest_before(uses, closes - lag + LATE_SECONDS) <= LATE_SECONDS)


def timeout_that_lines_up(closes: Times, uses: Times) -> float | None:
    """Return the one delay by which the closes follow this service's uses, if there is one beyond chance."""
    closes = closes[(closes > uses[0]) & (closes <= uses[-1])]
    closes = closes[:: len(closes) // SAMPLED_CLOSES + 1]
    if len(closes) < FEWEST_LINED_UP:
        return None
    latest = np.maximum(np.searchsorted(uses, closes)[:, np.newaxis] - 1 - np.arange(LATEST_USES), 0)
    lags = closes[:, np.newaxis] - uses[latest]
    near = [np.unique(np.add.outer(np.round(own), (-1, 0, 1))) for own in lags]
    candidates, votes = np.unique(np.concatenate(near), return_counts=True)
    lag = float(np.median(lags[np.abs(lags - candidates[votes.argmax()]) <= LATE_SECONDS]))
    met = int(_follows_a_use(closes, uses, lag).sum())
    by_chance = np.mean([_follows_a_use(closes, uses, lag + decoy) for decoy in DECOY_SECONDS])
    by_chance, share = float(np.clip(by_chance, BY_CHANCE, 1 - BY_CHANCE)), met / len(closes)
    if met < FEWEST_LINED_UP or share < max(LEAST_SHARE_LINED_UP, by_chance):
        return None
    missed = len(closes) - met
    gain = met * log(share / by_chance)
    if missed:
        gain += missed * log((1 - share) / (1 - by_chance))
    return lag if gain > log(len(candidates)) + BEYOND_DOUBT else None


def _meeting(closes: Times, grouping: Grouping, known: ServerEvidence, uses_back: int) -> ServerEvidence:
    """Match each close with at most one failure that came within `uses_back` uses of it."""
    time, uses = grouping.attempts.time, rows_of(grouping.uses.is_use)

    def spans_before(rows: Positions) -> tuple[Times, Times]:
        return _earlier(time, uses, rows, uses_back), time[rows] + ROUNDING_SECONDS

    closed_by, position = list(known.closed_by), 0
    for number, (since, until) in enumerate(zip(*spans_before(grouping.failure_rows), strict=True)):
        position = max(position, int(np.searchsorted(closes, since, side="right")))
        if closed_by[number] is None and position < len(closes) and closes[position] <= until:
            closed_by[number] = "idle_timeout"
            position += 1
    # A pool that checks its connections has many closes, and they harm nothing.
    passed = uses[~grouping.attempts.failed[uses]]
    starts, ends = spans_before(passed[:: len(passed) // SAMPLED_SUCCESSES + 1])
    by_chance = float(np.clip(np.mean(latest_before(closes, ends) > starts), BY_CHANCE, 1 - BY_CHANCE))
    return replace(known, closed_by=tuple(closed_by), by_chance=by_chance)


def _by_times(server: ServerEvents, grouping: Grouping, known: ServerEvidence) -> ServerEvidence:
    """Match failures with closes by their times, where no driver logs a connection id."""
    uses = grouping.uses.times()
    lag = timeout_that_lines_up(server.idle_closes, uses) if grouping.attempts.successes else None
    if lag is None:
        return known
    own = server.idle_closes[_follows_a_use(server.idle_closes, uses, lag)]
    best = max(
        (_meeting(own, grouping, known, uses_back) for uses_back in LOOK_BACKS),
        key=lambda found: found.log_bayes_factor,
    )
    if best.log_bayes_factor < BEYOND_DOUBT:
        return known
    # A time that is cut to the second is half a second early, on average.
    timeout = lag - resolution_of(uses) / 2 + resolution_of(own) / 2
    return replace(best, timeout=(max(timeout - ROUNDING_SECONDS, 0), timeout + ROUNDING_SECONDS))


def _steady_lag(closes: Times, grouping: Grouping) -> float | None:
    """Return the one delay, even a negative one, by which the closes follow the last uses before the failures."""
    last_uses = _last_uses(grouping, 1)
    last_uses = last_uses[np.isfinite(last_uses)]
    last_uses = last_uses[:: len(last_uses) // SAMPLED_CLOSES + 1]
    firsts, lasts = (np.searchsorted(closes, last_uses + seconds) for seconds in (-FURTHEST_ZONE_SECONDS, DAY))
    lags = [closes[first:last] - use for use, first, last in zip(last_uses, firsts, lasts, strict=True)]
    near = [np.unique(np.add.outer(np.round(own), (-1, 0, 1))) for own in lags]
    candidates, votes = np.unique(np.concatenate([NO_TIMES, *near]), return_counts=True)
    if len(candidates) == 0:
        return None
    rivals = votes[np.abs(candidates - candidates[votes.argmax()]) > DECOY_SECONDS[-1]].max(initial=1)
    is_beyond_chance = votes.max() >= max(FEWEST_LINED_UP, TIMES_ANY_RIVAL * rivals)
    return float(np.median(candidates[votes == votes.max()])) if is_beyond_chance else None


def evidence_of(server: ServerEvents, grouping: Grouping, reach: int) -> ServerEvidence:
    """Match the failures with the server's log. A failed connection was last used up to `reach` uses earlier."""
    if not (len(server.idle_closes) or len(server.restarts)):
        return ServerEvidence((None,) * len(grouping.failures))
    found = _by_ids(server, grouping, reach)
    has_ids = any(failure.connection_id is not None for failure in grouping.failures)
    if not has_ids:
        found = _by_times(server, grouping, found)
    if found.settles_it or (lag := _steady_lag(server.idle_closes, grouping)) is None:
        return found
    # The closes are this service's, yet they did not come before its failures. No close comes before its last use.
    return replace(found, unused_lag=lag, clocks_disagree=found.clocks_disagree or lag < 0)
