"""Quick tests of whether odd requests differ from ordinary ones in their gap, their age or their hour.

Each finds the best range by a G-test, and gives the evidence for it in log units.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from idlegap.causes.models.rates import maximum_log_likelihood
from idlegap.core.large_arrays import blocks, how_many_before, rows_by, rows_of
from idlegap.core.times import DAY, Flags, Positions, Times, latest_before, local_seconds, moments_at
from idlegap.logs.attempts import Attempts

SAMPLED, LONGEST_KEPT = 20_000, 2000  # ordinary requests; those after the longest gaps are all kept
MOST_ODD = 50_000  # requests; more are sampled too
MOST_EDGES = 64
TIMES_AS_OFTEN = 3  # the odds inside a range, against those outside it


def _sample(times_at: Callable[[slice], Times], is_odd: Flags, stride: int) -> tuple[Positions, Times]:
    """Return the places of the requests to keep, and how many requests each stands for."""
    size = len(is_odd)
    gaps = times_at(slice(1, size, stride)) - times_at(slice(0, size - 1, stride))
    long_gap = np.quantile(gaps, max(1 - LONGEST_KEPT / size, 0))
    in_full = [np.zeros(1, dtype=np.intp)]
    for block in blocks(size - 1):
        in_full.append(
            block.start + 1 + np.flatnonzero(np.diff(times_at(slice(block.start, block.stop + 1))) > long_gap)
        )
    odd_stride, evenly = np.count_nonzero(is_odd) // MOST_ODD + 1, np.arange(0, size, stride)
    kept = np.unique(np.concatenate([*in_full, evenly[~is_odd[evenly]], rows_of(is_odd)[::odd_stride]]))
    return kept, np.where(np.isin(kept, np.concatenate(in_full)), 1.0, np.where(is_odd[kept], odd_stride, stride))


def _last_ordinary(places: Positions, odd_places: Positions) -> Positions:
    """Return the place of the last ordinary request before each of these, or -1 if there is none."""
    ordinary_before = places - how_many_before(odd_places, places)
    ordinary_before_each_odd = odd_places - np.arange(len(odd_places), dtype=odd_places.dtype)
    # The nth ordinary request comes after n - 1 others, and after each odd one that has fewer than n before it.
    return np.asarray(ordinary_before - 1 + how_many_before(ordinary_before_each_odd, ordinary_before))


@dataclass(frozen=True)
class Series:
    """A weighted sample of the odd requests and the ordinary ones.

    Each client's requests come after those of the client before. A request's place is its position in that order.
    """

    row: Positions  # among the attempts
    time: Times
    time_of_day: Times
    is_odd: Flags
    strides: Times  # how many requests of the series each stands for
    weight: Times  # the same, but allowing for those that a cluster counted
    since_last: Times  # the seconds since the last request
    since_ordinary: Times
    until_ordinary: Times  # infinite if the next request is odd
    odd_times: Times  # of all the odd requests, not only the sampled
    odd_before: Positions  # how many of those came before each request
    span: float  # the seconds that one client's requests may take up
    stride: int  # one ordinary request in so many is in the sample

    @classmethod
    def of(
        cls, attempts: Attempts, is_odd: Flags, is_ordinary: Flags, client: np.ndarray | None, zone: str
    ) -> "Series":
        rows = rows_of(is_odd | is_ordinary) if client is None else rows_by(client, is_odd | is_ordinary)[0]
        span = float(attempts.time[-1] - attempts.time[0])

        def times_at(places: Positions | slice) -> Times:
            own = rows[places]
            times: Times = attempts.time[own]
            if client is not None:
                times += client[own] * (3 * span + 1)
            return times

        odd, stride = is_odd[rows], len(rows) // SAMPLED + 1
        kept, strides = _sample(times_at, odd, stride)
        row, time, odd_places = rows[kept], times_at(kept), rows_of(odd)
        odd_before, following = how_many_before(odd_places, kept), np.minimum(kept + 1, len(rows) - 1)
        last_ordinary = _last_ordinary(kept, odd_places)
        return cls(
            row=row,
            time=time,
            time_of_day=local_seconds(attempts.time[row], zone) % DAY,
            is_odd=odd[kept],
            strides=strides,
            weight=strides if attempts.stands_for is None else strides * attempts.stands_for[row],
            since_last=np.where(kept > 0, time - times_at(kept - 1), np.inf),
            since_ordinary=np.where(last_ordinary >= 0, time - times_at(last_ordinary), np.inf),
            until_ordinary=np.where((following > kept) & ~odd[following], times_at(following) - time, np.inf),
            odd_times=times_at(odd_places),
            odd_before=odd_before,
            span=span,
            stride=stride,
        )

    def odd_within(self, window: "Range") -> Flags:
        """Flag the odd requests whose time of day lies in a window, which may end after 24:00."""
        return self.is_odd & ((self.time_of_day - window.low) % DAY <= window.high - window.low)

    def age(self, shift: float = 0) -> Times:
        """Return the seconds since the last odd request, had each request come `shift` seconds later."""
        time = self.time + shift
        last = latest_before(self.odd_times, time) if shift else moments_at(self.odd_times, self.odd_before - 1)
        return np.where(time - last <= self.span, time - last, -1)  # unknown before a client's first

    def gap(self, shift: float = 0) -> Times:
        """Return the seconds since the last request, had the ordinary ones come `shift` seconds later."""
        age = self.age(shift)
        return np.asarray(np.minimum(np.where(age < 0, np.inf, age), self.since_ordinary).clip(max=self.span + 1))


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
