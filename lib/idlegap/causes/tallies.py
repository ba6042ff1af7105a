"""The counts behind a verdict's charts and weekly figures."""

from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

import numpy as np

from idlegap.causes.groupings import Grouping
from idlegap.causes.result import Day, GapBin, Points
from idlegap.core.large_arrays import counts_of, largest, rows_of
from idlegap.core.times import DAY, HOUR, Flags, Positions, Times, flags_at, local_seconds
from idlegap.logs.attempts import Attempts

GAP_EDGES = (0, 2, 5, 10, 20, 45, 150, 350, 900, 1800, 3600, 7200, 14400, 28800, 57600, 172800)
NEAR_AN_EDGE = 1.25  # times; an edge so near the cut-off gives way to it
MOST_POINTS = 3000  # of each outcome
LONGEST_KEPT = 500


def gap_edges(cutoff: tuple[float, float] | None, is_a_band: bool, longest: float) -> list[float]:
    """Return the edges of the bins of idle gaps. The cut-off is an edge, or in a race a bin of its own."""
    edges = [float(edge) for edge in GAP_EDGES]
    if cutoff and is_a_band:
        edges = sorted(
            [*cutoff, *(edge for edge in edges if not cutoff[0] / NEAR_AN_EDGE < edge < cutoff[1] * NEAR_AN_EDGE)]
        )
    elif cutoff and (middle := round(sum(cutoff) / 2, 1)):
        edges = sorted([middle, *(edge for edge in edges if not middle / NEAR_AN_EDGE < edge < middle * NEAR_AN_EDGE)])
    return [*edges, max(edges[-1] * 2, longest)]


def gap_bins(
    grouping: Grouping, cutoff: tuple[float, float] | None, among: Flags | bool = True, is_a_band: bool = False
) -> tuple[GapBin, ...]:
    """Count failures and successes by length of idle gap."""
    counts, has_failed, edges = grouping.counts & among, grouping.failed, gap_edges(cutoff, is_a_band, 0)[:-1]
    (total, failed), longest = np.zeros((2, len(edges)), dtype=np.int64), 0.0
    for rows, gaps in grouping.uses.gaps():
        counted, bin_of = counts[rows] & ~np.isnan(gaps), np.searchsorted(edges, gaps, side="right") - 1
        total += counts_of(bin_of, counted, len(edges), grouping.attempts.weights(rows))
        failed += counts_of(bin_of, counted & has_failed[rows], len(edges), grouping.attempts.weights(rows))
        longest = float(gaps.max(initial=longest, where=counted))
    last = gap_edges(cutoff, is_a_band, longest)[-1]
    bins = zip(edges, (*edges[1:], last), failed.tolist(), (total - failed).tolist(), strict=True)
    return tuple(GapBin(low, high, bad, good) for low, high, bad, good in bins if bad + good)


def days(attempts: Attempts, risky_times: Times, zone: ZoneInfo) -> tuple[Day, ...]:
    """Count the attempts of each day and of each of its hours, and the day's risky ones."""
    times = attempts.time
    if not len(times):
        return ()
    first, last = (datetime.fromtimestamp(moment, zone).date() for moment in (times[0], times[-1]))
    dates = [first + timedelta(number) for number in range((last - first).days + 2)]
    hours = [datetime.combine(date, time(hour), zone).timestamp() for date in dates for hour in range(24)][:-23]
    so_far = np.searchsorted(times, hours)
    if attempts.stands_for is not None:
        so_far = np.append(0, np.cumsum(attempts.stands_for, dtype=np.int64))[so_far]
    counts = np.diff(so_far).reshape(-1, 24).tolist(), np.diff(np.searchsorted(risky_times, hours[::24])).tolist()
    each_day = zip(dates, *counts, strict=False)
    return tuple(Day(date, sum(by_hour), risky, tuple(by_hour)) for date, by_hour, risky in each_day if any(by_hour))


def _some(grouping: Grouping, among: Flags) -> Positions:
    """Return an even sample, plus the longest gaps, which are few and show the most."""
    if (count := np.count_nonzero(among)) <= MOST_POINTS:
        return np.flatnonzero(among)
    longest = largest(((rows[among[rows]], gaps[among[rows]]) for rows, gaps in grouping.uses.gaps()), LONGEST_KEPT)
    return np.union1d(longest, rows_of(among)[:: count // (MOST_POINTS - LONGEST_KEPT) + 1])


def points(grouping: Grouping) -> Points:
    """Return the attempts to plot, or a sample of them."""
    counts, failed = grouping.counts, grouping.failed
    rows = np.union1d(_some(grouping, counts & ~failed), _some(grouping, counts & failed))
    gaps = grouping.uses.gaps_at(flags_at(rows, len(counts)))
    order = np.argsort(failed[rows], kind="stable")  # so that the failures are drawn on top
    order = order[~np.isnan(gaps[order])]  # a client's first use has none
    hours = local_seconds(grouping.attempts.time[rows[order]], grouping.zone) % DAY / HOUR
    return Points(
        hours=tuple(hours.round(3).tolist()),
        gaps_seconds=tuple(gaps[order].round(2).tolist()),
        failed=tuple(failed[rows[order]].tolist()),
        out_of=int(np.count_nonzero(counts) - np.isnan(gaps).sum()),
    )
