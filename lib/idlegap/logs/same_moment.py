"""Shares out logged lines among attempts that have the same time, as they do in a log with whole seconds.

A timer hits the first attempt of a second, since only that one follows a gap. But if every line went to the first,
lines that come at random would all seem to follow a gap too.
"""

import numpy as np

from idlegap.core.times import Positions, Times

SAMPLED_GAPS = 100_000
SHORT_GAPS_SHARE = 0.25
HARDLY_BY_CHANCE = 0.05  # that a moment has such a line; less than any rate that could pass for a timer's
_PRIMES = (100_003, 100_019, 100_043, 100_049, 100_057, 100_069, 100_103, 100_109)  # a prime step meets every attempt


def _rate_without_idling(firsts: Positions, time: Times) -> float:
    """Return roughly how many lines an attempt has, judging by the moments that follow the shortest gaps."""
    stride = len(time) // SAMPLED_GAPS + 1
    gaps = time[1::stride] - time[:-1:stride]
    if not (gaps > 0).any():
        return 0
    short_gap = np.quantile(gaps[gaps > 0], SHORT_GAPS_SHARE)
    later = firsts[firsts > 0]
    return float(np.count_nonzero(time[later] - time[later - 1] <= short_gap) / (SHORT_GAPS_SHARE * len(time)))


def shared_out(firsts: Positions, time: Times) -> Positions:
    """Return an attempt for each line, given the first attempt of its moment. `time` has the times of all attempts.

    A moment's lines go to its attempts in turn. They start with the first, unless such lines come by chance.
    Then the order is random.
    """
    order = np.argsort(firsts, kind="stable")
    moments, moment, lines = np.unique(firsts[order], return_inverse=True, return_counts=True)
    sizes = np.searchsorted(time, time[moments], "right") - moments
    may_be_by_chance = _rate_without_idling(firsts, time) * sizes > HARDLY_BY_CHANCE
    random = np.random.default_rng(0)
    starts = np.where(may_be_by_chance, random.integers(sizes), 0)
    steps = np.where(may_be_by_chance, random.choice(_PRIMES, len(sizes)), 1)
    turn = np.arange(len(firsts)) - (np.cumsum(lines) - lines)[moment]
    rows = np.empty_like(firsts)
    rows[order] = moments[moment] + (starts[moment] + turn * steps[moment]) % sizes[moment]
    return rows
