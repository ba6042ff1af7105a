"""Tests whether the times in two logs line up."""

import numpy as np

from idlegap.core.times import Flags, Positions, Times, best_zone_shift
from idlegap.logs.attempts import SAME_REQUEST_SECONDS

LINED_UP_SHARE = 0.5  # the share that must match, of the failures in the log that has fewer
NEARLY_ALL = 0.8
DECOY_SECONDS = (-1013, -211, -47, 43, 199, 997)  # shifts that show how many line up by chance
TIMES_CHANCE = 2  # in busy logs any shift gives many matches, so the true one must give this many times more
MOST_SAMPLED = 2000  # failures; a sample saves time, since each is searched for under every shift


def nearest(moments: Times, times: Times) -> Positions:
    """Return the index of the nearest of the sorted `moments` to each time. A tie goes to the first."""
    after = np.minimum(np.searchsorted(moments, times), len(moments) - 1)
    before = np.searchsorted(moments, moments[np.maximum(after - 1, 0)])
    return np.where(np.abs(moments[before] - times) <= np.abs(moments[after] - times), before, after)


def _has_a_match(times: Times, moments: Times) -> Flags:
    return np.asarray(np.abs(moments[nearest(moments, times)] - times) <= SAME_REQUEST_SECONDS)


def shift_that_lines_up(failed: Times, errors: Times, tries_zones: bool = True) -> float | None:
    """Return the seconds to add to the errors' times so that they match the failed requests, or None if none fits.

    The shift is 0, or a whole number of quarter hours if the error log is in another time zone.
    """
    if not (len(failed) and len(errors)):
        return None
    fewer, more, direction = (errors, failed, 1) if len(errors) <= len(failed) else (failed, errors, -1)
    fewer = fewer[:: len(fewer) // MOST_SAMPLED + 1]

    def matches(shift: float) -> int:
        return int(_has_a_match(fewer + direction * shift, more).sum())

    def lines_up(shift: float) -> bool:
        by_chance = np.mean([matches(shift + decoy) for decoy in DECOY_SECONDS])
        moved = fewer + direction * shift
        overlapping = ((moved >= more[0] - SAME_REQUEST_SECONDS) & (moved <= more[-1] + SAME_REQUEST_SECONDS)).sum()
        beyond_chance = min(TIMES_CHANCE * by_chance, len(fewer))
        return bool(matches(shift) >= max(1, LINED_UP_SHARE * overlapping, beyond_chance))

    if lines_up(0):
        return 0
    shift = best_zone_shift(matches) if tries_zones else None
    return shift if shift is not None and lines_up(shift) else None


def coincide(times: Times, moments: Times) -> bool:
    """Return whether nearly all the times have one of the sorted `moments` beside them, and chance would not."""
    if not (len(times) and len(moments)):
        return False
    times = times[:: len(times) // MOST_SAMPLED + 1]
    by_chance = np.mean([_has_a_match(times + decoy, moments) for decoy in DECOY_SECONDS])
    return bool(_has_a_match(times, moments).mean() >= max(NEARLY_ALL, TIMES_CHANCE * float(by_chance)))
