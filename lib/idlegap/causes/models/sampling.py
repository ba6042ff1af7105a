"""Draws a stratified sample from a large table of attempts, so that fitting takes bounded time and memory.

Attempts after long pauses are few and tell the most, so more of them are kept. Each kept attempt is weighted by the
number that it stands for. Every stride is a power of two, so that the weights add up without rounding.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from idlegap.causes.models.gaps import Uses
from idlegap.core.large_arrays import largest, rows_of, steps
from idlegap.core.times import Flags, Positions, Times

SAMPLED_SUCCESSES = 10_000
SUCCESSES_PER_FAILURE = 5  # so that sampling adds a fifth, at most, to the variance of a rate
MOST_FAILURES = 2000  # more would hardly sharpen a verdict
# For the time since the last use, and since the 16th-last: how many of the longest are kept in full.
LONGEST_KEPT = {1: 1500, 16: 3000}
NEXT_STRATA = (16, 4, 1)  # up to this many times that number are kept too, at this stride
NEIGHBOURS, MOST_NEIGHBOURS = 32, 5000  # on each side of a failure, and in all
OUTAGE_ATTEMPTS, OUTAGE_FAILURES = 32, 16  # an attempt is in an outage if so many of those before it failed
MOST_IN_OUTAGES = 2000


@dataclass(frozen=True)
class Sample:
    """The attempts to fit."""

    rows: Positions
    stands_for: Times  # how many attempts
    weight: Times  # as evidence; lower than `stands_for` where failures were sampled too


def _stride(attempts: float | np.integer, wanted: float) -> int:
    """Return the largest power of two that leaves at least the wanted number of attempts."""
    return int(2 ** np.floor(np.log2(max(attempts / wanted, 1))))


def _in_outages(failed: Flags) -> Flags:
    so_far: np.ndarray = np.append(np.zeros(OUTAGE_ATTEMPTS + 1, dtype=np.uint8), failed)
    np.cumsum(so_far, out=so_far)  # it overflows, which leaves small differences right
    return np.asarray(so_far[OUTAGE_ATTEMPTS:-1] - so_far[: len(failed)] >= OUTAGE_FAILURES)


def _strides_by_pause(time: Times, otherwise: int) -> np.ndarray:
    """Return the stride at which to keep each attempt. The longer the pause before it, the more like it are kept."""
    strides = np.full(len(time), otherwise, dtype=np.min_scalar_type(otherwise))
    for uses, in_full in LONGEST_KEPT.items():
        longest = largest(steps(time, uses), in_full * NEXT_STRATA[0])
        for stride in NEXT_STRATA:
            rows = longest[: in_full * stride]
            strides[rows] = np.minimum(strides[rows], stride)
    return strides


def _keep_neighbours(strides: np.ndarray, failures: Positions) -> None:
    """Keep, in place, the attempts around each failure. Without them, any narrow window would seem to fit exactly."""
    reach = min(NEIGHBOURS, MOST_NEIGHBOURS // (2 * len(failures) + 1))
    strides[
        np.add.outer(failures, np.arange(-reach, reach + 1) if reach else np.arange(0)).clip(0, len(strides) - 1)
    ] = 1


def _one_from_each_stride(rows: Positions, stride: int) -> Positions:
    """Pick at random within each stride, since a fixed step could fall in with the service's own rhythm."""
    places = np.arange(0, len(rows), stride)
    places += np.random.default_rng(0).integers(stride, size=len(places))
    return rows[places[places < len(rows)]]


def whole(counts: Flags) -> Sample:
    """Return every row that counts, each standing for itself."""
    rows = np.flatnonzero(counts)
    return Sample(rows, np.ones(len(rows)), np.ones(len(rows)))


def sample_of(uses: Uses, failed: Flags, counts: Flags) -> Sample:
    """Choose the attempts to fit among those that count. A small table is kept whole."""
    sample = _of_the_uses(uses.times, failed[uses.is_use], counts[uses.is_use])
    return replace(sample, rows=rows_of(uses.is_use)[sample.rows].astype(np.intp))


def _of_the_uses(times: Callable[[], Times], failed: Flags, counts: Flags) -> Sample:
    """Here the flags and the sample's rows refer to the uses alone."""
    failures = int(np.count_nonzero(failed & counts))
    in_outages = _in_outages(failed) & counts if failures > MOST_IN_OUTAGES else np.zeros(len(failed), dtype=bool)
    outage_stride = _stride(np.count_nonzero(in_outages), MOST_IN_OUTAGES)
    if outage_stride > 1:
        failures -= int(np.count_nonzero(failed & in_outages))
    failure_stride = _stride(failures, MOST_FAILURES)
    wanted = max(SAMPLED_SUCCESSES, SUCCESSES_PER_FAILURE * failures / failure_stride)
    success_stride = _stride(np.count_nonzero(counts), wanted)
    if max(success_stride, failure_stride, outage_stride) == 1:
        return whole(counts)

    possible = {success_stride, failure_stride, outage_stride, *NEXT_STRATA}
    by_pause = _strides_by_pause(times(), otherwise=max(possible))
    strides = np.full_like(by_pause, success_stride)
    strides[failed] = failure_stride
    if outage_stride > 1:
        strides[in_outages] = outage_stride
    np.minimum(strides, by_pause, out=strides)
    _keep_neighbours(strides, np.flatnonzero(failed))
    strata = (_one_from_each_stride(rows_of(counts & (strides == stride)), stride) for stride in possible)
    rows = np.sort(np.concatenate(list(strata)))
    # Where one failure in 16 is kept, all evidence is divided by 16. After a long pause all are kept, so there it is
    # not divided. In an outage it is divided further. Either way, a timer's few failures are not drowned.
    scale = np.minimum(by_pause[rows], failure_stride)
    scale[in_outages[rows]] = max(outage_stride, failure_stride)
    return Sample(rows, strides[rows].astype(float), strides[rows] / scale)
