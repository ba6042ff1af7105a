"""Decides which of the attempts in one second were hit, where a log has only whole seconds.

A timer hits the first attempt of a second, since only that one follows a gap. But first place proves nothing by itself.
A warning is matched to the first for want of a better guess, and a quick refusal is logged before the slower answers.
So where hits are common with no idling, they are spread at random over their second's attempts.
"""

from dataclasses import dataclass

import numpy as np

from idlegap.core.times import Flags, Positions, Times, resolution_of

NO_IDLING_SECONDS = 3  # rounding alone can make a gap seem nearly this long
LONG_GAP_SECONDS = 30
HARDLY_BY_CHANCE = 0.05  # that a moment is hit; less than any rate that could pass for a timer's
BEYOND_CHANCE = 7  # log units, for the best of many limits
TIMES_AS_OFTEN = 1.5  # a smaller difference may come from lines that were matched to a neighbouring second
_PRIMES = (100_003, 100_019, 100_043, 100_049, 100_057, 100_069, 100_103, 100_109)  # a prime step meets every attempt


@dataclass(frozen=True)
class _Moments:
    """The distinct times of the attempts."""

    first: Positions  # each one's first attempt
    attempts: np.ndarray  # how many it has
    hits: np.ndarray
    gap: Times  # before it

    @classmethod
    def of(cls, time: Times, hit_rows: Positions) -> "_Moments":
        first = np.flatnonzero(np.append(True, time[1:] != time[:-1]))
        hits = np.bincount(np.searchsorted(first, hit_rows, "right") - 1, minlength=len(first))
        return cls(first, np.diff(first, append=len(time)), hits, np.diff(time[first], prepend=np.nan))

    def hit_by_chance(self) -> Flags:
        """Flag the moments that chance may well hit, and that do not follow a gap after which hits are commoner."""
        # A timer's own line may come a second late.
        is_busy = (self.gap <= NO_IDLING_SECONDS) & (np.append(np.nan, self.gap[:-1]) < LONG_GAP_SECONDS)
        hits, attempts = self.hits[is_busy], self.attempts[is_busy]
        if not hits.any():
            return np.zeros(len(self.first), dtype=bool)
        rate = hits.sum() / attempts.sum()
        # Hits that come several at a time, as three lines of one request do, are less evidence.
        clumping = max(((hits - rate * attempts) ** 2).sum() / hits.sum(), 1)
        is_after_idling = self.gap >= gap_that_stands_out(self.gap, self.hits, self.attempts, clumping)
        return np.asarray((rate * self.attempts > HARDLY_BY_CHANCE) & ~is_after_idling)


def gap_that_stands_out(gap: Times, hits: np.ndarray, attempts: np.ndarray, clumping: float) -> float:
    """Return the gap from which on groups of attempts are most clearly hit more often, or infinity.

    Each group has a gap before it, and a count of hits and of attempts. `clumping` says how many hits count as one.
    """
    is_idle = gap > NO_IDLING_SECONDS
    gaps, of_gap = np.unique(gap[is_idle], return_inverse=True)
    seen, tried = (np.cumsum(np.bincount(of_gap, counts[is_idle])[::-1])[::-1] for counts in (hits, attempts))
    total, share = hits.sum(), tried / attempts.sum()
    more = np.flatnonzero(seen * (1 - share) > TIMES_AS_OFTEN * (total - seen) * share)
    seen, expected = seen[more], total * share[more]
    evidence = seen * np.log(seen / expected) + (total - seen) * np.log((total - seen).clip(min=1) / (total - expected))
    return float(gaps[more[evidence.argmax()]]) if evidence.max(initial=0) > BEYOND_CHANCE * clumping else np.inf


def spread_by_chance(hit_rows: Positions, time: Times) -> Positions:
    """Return the row for each hit, among the attempts with these times. Several hits may be given the same row."""
    if not (len(hit_rows) and resolution_of(time)):
        return hit_rows
    moments, random = _Moments.of(time, hit_rows), np.random.default_rng(0)
    order = np.argsort(hit_rows, kind="stable")
    moment = np.repeat(np.arange(len(moments.first)), moments.hits)
    turn = np.arange(len(hit_rows)) - (np.cumsum(moments.hits) - moments.hits)[moment]
    starts, steps = random.integers(moments.attempts), random.choice(_PRIMES, len(moments.first))
    anywhere = moments.first[moment] + (starts[moment] + turn * steps[moment]) % moments.attempts[moment]
    rows = np.empty_like(hit_rows)
    is_by_chance = moments.hit_by_chance() | (moments.gap <= 1)  # without a gap, no timer picks the first
    rows[order] = np.where(is_by_chance[moment], anywhere, hit_rows[order])
    return rows
