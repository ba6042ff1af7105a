"""Finds by how much the clock of an application's log differs from that of its access log.

In a busy service, even a third of a second gives each line to the wrong request.
"""

from collections.abc import Callable

import numpy as np

from idlegap.core.times import Positions, Times, resolution_of
from idlegap.logs.same_moment import LONG_GAP_SECONDS

LARGEST_SECONDS, STEP_SECONDS = 2, 0.05
MOST_LINES = 2000
BUSY_SHARE = 0.25  # of the time around the lines, in which a request is under way
BEYOND_CHANCE = 2  # standard deviations, in a sign test on the lines


def _fits(lines: Times, time: Times, seconds_of: Callable[[Positions], Times]) -> np.ndarray:
    """Return a point for each line that falls within a request.

    In a busy service, or with whole seconds, many lines do that at any offset. The first request after a pause then
    gives one more point, since a timer's lines belong to it.
    """
    latest = np.searchsorted(time, lines + STEP_SECONDS / 2) - 1
    rows, places = np.unique(latest.clip(min=0), return_inverse=True)
    end = time[rows] + np.nan_to_num(seconds_of(rows)) + resolution_of(time)
    is_within = (latest >= 0) & (lines < end[places] + STEP_SECONDS / 2)
    time_before = time[(np.searchsorted(time, time[rows]) - 1).clip(min=0)]
    follows_a_pause = time[rows] - time_before >= LONG_GAP_SECONDS
    points = 1 + follows_a_pause[places] if is_within.mean() > BUSY_SHARE else 1
    return np.asarray(is_within * points)


def clock_offset(lines: Times, time: Times, seconds_of: Callable[[Positions], Times]) -> float:
    """Return the seconds to add to the times of the lines, or 0 unless they then clearly fit the requests better.

    `time` has the start of each request, and `seconds_of` gives the durations of those in some rows.
    """
    step = resolution_of(lines) or STEP_SECONDS
    steps = int(LARGEST_SECONDS / step)
    offsets = step * np.array(sorted(range(-steps, steps + 1), key=abs))
    sample = lines[:: len(lines) // MOST_LINES + 1]
    points = _fits(sample + offsets[:, np.newaxis], time, seconds_of)
    gains = points - points[0]
    best = gains.sum(axis=1).argmax()
    return float(offsets[best]) if gains[best].sum() > BEYOND_CHANCE * np.linalg.norm(gains[best]) else 0
