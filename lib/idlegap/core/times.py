"""Helpers for arrays of times, held as seconds since 1970."""

from collections.abc import Callable
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
from numpy.typing import NDArray

Times = NDArray[np.float64]
Flags = NDArray[np.bool_]
Positions = NDArray[np.intp]

MINUTE, HOUR, DAY, WEEK = 60, 3600, 86400, 604800
SATURDAY = 5  # as a weekday, counted from Monday as 0
ZONE_STEP_SECONDS = 900  # time zones differ by multiples of a quarter of an hour
FURTHEST_ZONE_SECONDS = 14 * HOUR
FEWEST_FOR_A_ZONE = 3  # times that match; with fewer, some shift would line them up by chance
SAMPLED_TIMES = 1000  # enough to estimate a typical interval or a resolution

NO_TIMES: Times = np.empty(0)
NO_SPANS: Times = np.empty((0, 2))  # spans are rows of (start, end)
ALWAYS: Times = np.array([[-np.inf, np.inf]])


def flags_at(rows: Positions, size: int) -> Flags:
    """Return `size` flags, of which those at these rows are set."""
    flags = np.zeros(size, dtype=bool)
    flags[rows] = True
    return flags


def _sampling_stride(times: Times) -> int:
    """Return a stride that samples about `SAMPLED_TIMES` times.

    The stride is odd, so that the sample includes both halves of an alternating pattern.
    """
    stride = len(times) // SAMPLED_TIMES
    return stride if stride % 2 else stride + 1


def nearest_zone_shift(seconds: float) -> int:
    """Return the whole number of quarter hours, in seconds, that is nearest to a difference between two times."""
    return round(seconds / ZONE_STEP_SECONDS) * ZONE_STEP_SECONDS


def best_zone_shift(matches: Callable[[float], int]) -> float | None:
    """Return the shift between two zones under which the most times match, or None if chance could explain so few."""
    shifts = range(-FURTHEST_ZONE_SECONDS, FURTHEST_ZONE_SECONDS + 1, ZONE_STEP_SECONDS)
    shift = float(max(shifts, key=matches))
    return shift if matches(shift) >= FEWEST_FOR_A_ZONE else None


def typical_step(times: Times) -> float | None:
    """Return the typical interval between sorted times, or None if there are fewer than two.

    This is the upper quartile of a sample, so that the short intervals between the pages of one poll do not dominate.
    """
    steps = np.diff(times)[:: _sampling_stride(times)]
    return float(np.sort(steps)[(len(steps) - 1) * 3 // 4]) if len(steps) else None


def thinned(times: Times, seconds: float) -> Times:
    """Sort the times, and drop each that is within `seconds` of the one before it."""
    times = np.sort(times, kind="stable")
    return times[np.diff(times, prepend=-np.inf) > seconds]


def overlaps(starts: Times, ends: Times, spans: Times) -> Flags:
    """Return, for each interval from a start to its end, whether it overlaps any of the spans."""
    if not len(spans):
        return np.zeros(len(starts), dtype=bool)
    spans = spans[np.argsort(spans[:, 0])]
    latest_end = np.append(-np.inf, np.maximum.accumulate(spans[:, 1]))
    return np.asarray(latest_end[np.searchsorted(spans[:, 0], ends, side="left")] > starts)


def moments_at(moments: Times, places: Positions) -> Times:
    """Return the moment at each place, or minus infinity where the place is negative, and so before the first."""
    return np.where(places >= 0, moments[places.clip(0)] if len(moments) else 0, -np.inf)


def latest_before(moments: Times, times: Times) -> Times:
    """Return, for each time, the latest of the sorted `moments` at or before it, or minus infinity."""
    return moments_at(moments, np.searchsorted(moments, times, side="right") - 1)


def resolution_of(times: Times) -> float:
    """Return 60 if a sample of the times is all whole minutes, 1 if it is all whole seconds, and otherwise 0."""
    sample = times[:: _sampling_stride(times)]
    for step in (MINUTE, 1):
        if not (sample % step).any():
            return step
    return 0


def local_seconds(times: Times, zone: str) -> Times:
    """Add the zone's UTC offset to each time, so that `% DAY` gives the local time of day."""
    if not len(times):
        return times
    # Usually one offset fits all the times. Clock changes are weeks apart, so a weekly sample finds any.
    weekly = np.append(np.arange(times.min(), times.max(), WEEK), times.max())
    offsets = {datetime.fromtimestamp(moment, ZoneInfo(zone)).utcoffset() or timedelta() for moment in weekly.tolist()}
    if len(offsets) == 1:
        return times + offsets.pop().total_seconds()
    moments = pl.Series(times * 1000).cast(pl.Int64).cast(pl.Datetime("ms", "UTC"))
    return np.asarray(moments.dt.convert_time_zone(zone).dt.replace_time_zone(None).cast(pl.Int64).to_numpy() / 1000)


def weekdays_of(local: Times) -> Positions:
    """Return the weekday of each time from `local_seconds`. Monday is 0."""
    return np.asarray((local // DAY).astype(np.intp) + 3) % 7  # 1970 began on a Thursday
