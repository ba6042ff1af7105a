"""Finds by how much the clock of an application's log differs from that of its access log.

In a busy service, even a third of a second gives each line to the wrong request.
"""

from collections.abc import Callable

import numpy as np

from idlegap.core.times import Flags, Positions, Times, resolution_of

LARGEST_OFFSET_SECONDS, STEP_SECONDS = 2, 0.05
MOST_LINES = 2000
BEYOND_CHANCE = 2  # standard deviations, in a sign test on the lines


def _fall_within_requests(lines: Times, time: Times, seconds_of: Callable[[Positions], Times]) -> Flags:
    latest = np.searchsorted(time, lines + STEP_SECONDS / 2) - 1
    rows, places = np.unique(latest.clip(min=0), return_inverse=True)
    end = time[rows] + np.nan_to_num(seconds_of(rows)) + resolution_of(time)
    return np.asarray((latest >= 0) & (lines < end[places] + STEP_SECONDS / 2))


def clock_offset(lines: Times, time: Times, seconds_of: Callable[[Positions], Times]) -> float:
    """Return the seconds to add to the times of the lines, or 0 unless they then clearly fit the requests better.

    `time` has the start of each request, and `seconds_of` gives the durations of those in some rows.
    """
    step = resolution_of(lines) or STEP_SECONDS
    steps = int(LARGEST_OFFSET_SECONDS / step)
    offsets = step * np.array(sorted(range(-steps, steps + 1), key=abs))
    sample = lines[:: len(lines) // MOST_LINES + 1]
    fits = _fall_within_requests(sample + offsets[:, np.newaxis], time, seconds_of).astype(int)
    gains = fits - fits[0]
    best = gains.sum(axis=1).argmax()
    return float(offsets[best]) if gains[best].sum() > BEYOND_CHANCE * np.linalg.norm(gains[best]) else 0
