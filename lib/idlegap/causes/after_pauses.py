"""Tests whether some requests come soon after pauses, though they are not the first.

A timer may then be at work, in a log that has put them in the wrong place.
"""

import numpy as np

from idlegap.causes.uses import on_routes_that_failed
from idlegap.core.large_arrays import how_many_before, largest, rows_of, steps
from idlegap.core.times import Positions, Times
from idlegap.logs.attempts import Attempts
from idlegap.logs.same_moment import LONG_GAP_SECONDS, gap_that_stands_out

MOST_PAUSES = 5000  # the longest


def _clumping(time: Times, rows: Positions, seconds: float) -> float:
    """Return how many of the rows count as one. A burst of failures is less evidence than as many lone ones."""
    starts, hits = np.unique(time[rows] // seconds * seconds, return_counts=True)
    attempts = np.searchsorted(time, starts + seconds) - np.searchsorted(time, starts)
    return max(float(np.average(hits - attempts * len(rows) / len(time), weights=hits)), 1)


def _firsts_after_pauses(time: Times) -> Positions:
    firsts = largest(steps(time), MOST_PAUSES)
    return np.sort(firsts[time[firsts] - time[firsts - 1] >= LONG_GAP_SECONDS])


def _are_commoner(time: Times, firsts: Positions, rows: Positions, seconds: float) -> bool:
    # Each pause gives one group: the attempts that follow its first so soon.
    ends = np.minimum(np.searchsorted(time, time[firsts] + seconds), np.append(firsts[1:], len(time)))
    hits, attempts = np.searchsorted(rows, ends) - np.searchsorted(rows, firsts + 1), ends - firsts - 1
    if np.isin(firsts, rows).sum() >= np.count_nonzero(hits) / 2:
        return False  # the first attempts are often hit too, so the log hides nothing
    # All the other attempts form one more group, which follows no gap.
    gaps = np.append(time[firsts] - time[firsts - 1], 0)
    hits, attempts = np.append(hits, len(rows) - hits.sum()), np.append(attempts, len(time) - attempts.sum())
    return gap_that_stands_out(gaps, hits, attempts, _clumping(time, rows, seconds)) < np.inf


def come_soon_after_pauses(attempts: Attempts, rows: Positions, *within_seconds: float) -> bool:
    """Return whether these requests are clearly commoner, on their routes, within any of these times after a pause."""
    if attempts.details is None or not len(rows):
        return False
    on_the_routes = rows_of(on_routes_that_failed(attempts.details, rows))
    time, places = attempts.time[on_the_routes], how_many_before(on_the_routes, rows)
    firsts = _firsts_after_pauses(time)
    return any(_are_commoner(time, firsts, places, seconds) for seconds in within_seconds)
