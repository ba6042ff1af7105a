"""Quick tests of whether odd requests differ from ordinary ones in their gap, their age or their hour.

Each finds the best range by a G-test, and gives the evidence for it in log units.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from idlegap.causes.models.rates import maximum_log_likelihood
from idlegap.core.times import DAY, Flags, Positions, Times, latest_before, local_seconds
from idlegap.logs.attempts import Attempts

SAMPLED, LONGEST_KEPT = 20_000, 2000  # ordinary requests; those after the longest gaps are all kept
MOST_EDGES = 64
TIMES_AS_OFTEN = 3  # the odds inside a range, against those outside it


@dataclass(frozen=True)
class Series:
    """The odd requests and a weighted sample of the ordinary ones. Each client's come after the client's before."""

    all_times: Times
    all_odd: Flags
    kept: Positions  # the sample, as indexes into those two
    row: Positions  # of each in the sample, among the attempts
    weight: Times
    time_of_day: Times
    span: float  # the seconds that one client's requests may take up
    stride: int  # one ordinary request in so many is in the sample

    @classmethod
    def of(
        cls, attempts: Attempts, is_odd: Flags, is_ordinary: Flags, client: np.ndarray | None, zone: str
    ) -> "Series":
        rows, span = np.flatnonzero(is_odd | is_ordinary), float(np.ptp(attempts.time))
        if client is not None:
            rows = rows[np.argsort(client[rows], kind="stable")]
        times = attempts.time[rows] if client is None else attempts.time[rows] + client[rows] * (3 * span + 1)
        stride, gaps, odd = len(rows) // SAMPLED + 1, np.diff(times, prepend=-np.inf), is_odd[rows]
        in_full = odd | (gaps > np.quantile(gaps[1::stride], max(1 - LONGEST_KEPT / len(rows), 0)))
        is_kept = in_full.copy()
        is_kept[::stride] = True
        kept = np.flatnonzero(is_kept)
        weight = np.where(in_full[kept], 1.0, stride) * (
            1 if attempts.stands_for is None else attempts.stands_for[rows[kept]]
        )
        time_of_day = local_seconds(attempts.time[rows[kept]], zone) % DAY
        return cls(times, odd, kept, rows[kept], weight, time_of_day, span, stride)

    @cached_property
    def time(self) -> Times:
        return self.all_times[self.kept]

    @cached_property
    def is_odd(self) -> Flags:
        return self.all_odd[self.kept]

    @cached_property
    def odd_times(self) -> Times:
        return self.all_times[self.all_odd]

    @cached_property
    def ordinary_times(self) -> Times:
        return self.all_times[~self.all_odd]

    @cached_property
    def odd_before(self) -> Positions:
        """How many odd requests came before each in the sample."""
        return np.searchsorted(np.flatnonzero(self.all_odd), self.kept)

    def odd_within(self, window: "Range") -> Flags:
        """Flag the odd requests whose time of day lies in a window, which may end after 24:00."""
        return self.is_odd & ((self.time_of_day - window.low) % DAY <= window.high - window.low)

    def age(self, shift: float = 0) -> Times:
        """Return the seconds since the last odd request, had each request come `shift` seconds later."""
        time = self.time + shift
        last = latest_before(self.odd_times, time) if shift else np.append(-np.inf, self.odd_times)[self.odd_before]
        return np.where(time - last <= self.span, time - last, -1)  # unknown before a client's first

    def gap(self, shift: float = 0) -> Times:
        """Return the seconds since the last request, had the ordinary ones come `shift` seconds later."""
        since_ordinary = self.time - np.append(-np.inf, self.ordinary_times)[self.kept - self.odd_before]
        age = self.age(shift)
        return np.asarray(np.minimum(np.where(age < 0, np.inf, age), since_ordinary).clip(max=self.span + 1))


@dataclass(frozen=True)
class Range:
    """A range of values in which requests are most clearly odd."""

    low: float
    high: float
    evidence: float
    odd: float  # how many requests of each kind it holds
    ordinary: float


def g_test(odd: Times, ordinary: Times, all_odd: float, all_ordinary: float) -> Times:
    """Return the evidence that each part holds too many of the odd requests. It is 0 unless the excess is large."""
    odd_outside, ordinary_outside = np.maximum(all_odd - odd, 0), np.maximum(all_ordinary - ordinary, 0)
    gain = maximum_log_likelihood(odd, ordinary) + maximum_log_likelihood(odd_outside, ordinary_outside)
    gain -= maximum_log_likelihood(np.array(all_odd), np.array(all_ordinary))
    return np.where(odd * ordinary_outside >= TIMES_AS_OFTEN * odd_outside * ordinary, gain, 0)


def _edges(values: Times) -> Times:
    """Return some of the distinct values: an even spread, and more of the highest."""
    values = np.unique(values)
    spread, highest = np.linspace(1, len(values), MOST_EDGES), np.geomspace(1, len(values), MOST_EDGES // 2)
    return np.asarray(values[np.unique(len(values) - np.append(spread, highest).round().astype(np.intp))])


def _best(series: Series, values: Times, lows: Times, highs: Times, wraps_at: float) -> Range:
    def inside(side: Flags) -> tuple[Times, float]:
        order = np.argsort(values[side])
        ordered, weight = values[side][order], series.weight[side][order]
        twice, so_far = np.append(ordered, ordered + wraps_at), np.append(0, np.cumsum(np.tile(weight, 2)))
        return so_far[np.searchsorted(twice, highs, "right")] - so_far[np.searchsorted(twice, lows)], weight.sum()

    (odd, all_odd), (ordinary, all_ordinary) = inside(series.is_odd), inside(~series.is_odd)
    # A range that the sample misses may still hold that many ordinary requests.
    evidence = g_test(odd, ordinary + series.stride - 1, all_odd, all_ordinary)
    best = evidence.argmax()
    return Range(*(float(column[best]) for column in (lows, highs, evidence, odd, ordinary)))


def best_threshold(series: Series, values: Times) -> Range:
    """Return the range, from some value upwards, in which requests are most clearly odd."""
    lows = _edges(values[series.is_odd])
    return _best(series, values, lows, np.full(len(lows), values.max()), wraps_at=np.inf)


def best_window(series: Series) -> Range:
    """Return the part of the day in which requests are most clearly odd. It may end after 24:00."""
    edges = _edges(series.time_of_day[series.is_odd])
    lows, highs = (grid.ravel() for grid in np.meshgrid(edges, edges))
    return _best(series, series.time_of_day, lows, np.where(highs < lows, highs + DAY, highs), wraps_at=DAY)
