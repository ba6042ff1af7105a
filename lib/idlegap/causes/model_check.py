"""Checks the winning hypothesis against the data. This is a predictive check.

Failures are simulated from the fitted model, and compared with the real ones by gap, hour, weekday, host and route.
Failures come in runs whatever their cause, and one run must not pass for a bad hour. So a run counts once.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from idlegap.causes.groupings import Grouping
from idlegap.causes.hypotheses import Hypothesis
from idlegap.causes.models.trials import RUN_ENDS_AFTER_USES, Trials
from idlegap.causes.result import CheckedBin, Dimension
from idlegap.core.times import DAY, HOUR, Flags, Positions, weekdays_of

SIMULATIONS = 300
MOST_DEALT_FROM = 10**9  # attempts; NumPy's limit for drawing without replacement, which a log cluster may pass
GAP_EDGES = (0, 10, 60, 600, HOUR, 4 * HOUR, 12 * HOUR)
HOURS_PER_BIN = 2
MOST_NAMES = 8  # hosts or routes with a bin of their own; the others share one
# Failures are unexplained if they are this many standard deviations above the simulations. Chance gives that in under
# one check of a hundred. No model is exact, so the excess must also be a good part of all the failures, and the rate
# there must be several times the rate elsewhere.
BEYOND_CHANCE, SHARE_OF_FAILURES, TIMES_AS_OFTEN = 3.8, 0.1, 3


@dataclass(frozen=True)
class ModelCheck:
    """The real and the simulated failures in each bin, and the ranges of bins in which they differ."""

    bins: tuple[CheckedBin, ...]
    unexplained: tuple[CheckedBin, ...]  # the worst first


def _risk_classes(hypothesis: Hypothesis, trials: Trials) -> Positions:
    """Number the groups of attempts to which the hypothesis gives one failure rate."""
    classes = np.zeros(len(trials), dtype=np.intp)
    for component in hypothesis.components:
        own = component.model.classes_of(trials)
        classes = classes * (own.max(initial=0) + 1) + own
    return np.where(hypothesis.segment.holds(trials.time), classes + 1, 0)


def _by_name(unit: np.ndarray, names: Sequence[str], failed: Flags) -> tuple[Positions, list[str]]:
    """Give a bin to each of the hosts or routes that fail most, and one with an empty name to all the others."""
    worst = np.sort(np.argsort(-np.bincount(unit[failed], minlength=len(names)), kind="stable")[:MOST_NAMES])
    bin_of = np.full(len(names), len(worst))
    bin_of[worst] = np.arange(len(worst))
    return bin_of[unit], [*(names[number] for number in worst), ""]


def _dimensions(grouping: Grouping, trials: Trials) -> Iterator[tuple[Positions, list[CheckedBin]]]:
    """Yield each way to sort the attempts: each attempt's bin, and the empty bins."""
    attempts = grouping.attempts
    spans = zip(GAP_EDGES, (*GAP_EDGES[1:], None), strict=True)
    yield np.searchsorted(GAP_EDGES, trials.gap, side="right") - 1, [CheckedBin("gap", *span) for span in spans]
    hours = [CheckedBin("hour", hour, hour + HOURS_PER_BIN) for hour in range(0, 24, HOURS_PER_BIN)]
    yield (trials.wall_time % DAY // (HOURS_PER_BIN * HOUR)).astype(np.intp), hours
    yield weekdays_of(trials.wall_time), [CheckedBin("weekday", day, day) for day in range(7)]
    if attempts.client is not None:
        hosts = attempts.hosts if len(set(attempts.hosts)) > 1 else attempts.clients
        host_names, host = np.unique(hosts, return_inverse=True)
        bins, names = _by_name(host[attempts.client[trials.row]], host_names.tolist(), trials.failed)
        yield bins, [CheckedBin("host", name=name) for name in names]
    if attempts.details:
        bins, names = _by_name(attempts.details.route[trials.row], attempts.details.routes, trials.failed)
        yield bins, [CheckedBin("route", name=name) for name in names]


def _simulated(trials: Trials, classes: Positions, bins: Positions, size: int) -> np.ndarray:
    """Deal each class's failures at random among its attempts. Returns the count in each bin, for each simulation."""
    random, simulated = np.random.default_rng(0), np.zeros((SIMULATIONS, size))
    for risk_class in np.unique(classes[trials.failed]):
        own = classes == risk_class
        attempts = np.bincount(bins[own], trials.stands_for[own], size).astype(np.int64)
        failures = int(trials.stands_for[own & trials.failed].sum())
        if attempts.sum() < MOST_DEALT_FROM:
            simulated += random.multivariate_hypergeometric(attempts, failures, SIMULATIONS)
        else:
            simulated += random.multinomial(failures, attempts / attempts.sum(), SIMULATIONS)
    return simulated


@cache
def _ranges(by: Dimension, size: int) -> tuple[list[list[int]], np.ndarray]:
    """Return the sets of bins to test: each host or route alone, and otherwise every range of neighbouring bins.

    Also return them as a matrix, with a row for each set and a 1 for each bin in it.
    """
    lengths = [1] if by in ("host", "route") else range(1, size)
    spans = ((start, length) for length in lengths for start in range(size) if by != "gap" or start + length <= size)
    ranges = [[(start + step) % size for step in range(length)] for start, length in spans]
    return ranges, np.array([np.isin(np.arange(size), numbers) for numbers in ranges], dtype=float)


def _worst_range(bins: Sequence[CheckedBin], observed: np.ndarray, simulated: np.ndarray) -> list[int]:
    """Return the range of bins that has most clearly too many failures. It is empty if none has."""
    (ranges, is_in_range), total = _ranges(bins[0].by, len(bins)), observed.sum()
    real, simulations = is_in_range @ observed, simulated @ is_in_range.T
    expected = simulations.mean(axis=0)
    deviations = (real - expected) / np.sqrt(simulations.var(axis=0) + 1)
    is_material = real - expected >= SHARE_OF_FAILURES * total
    is_material &= real * (total - expected) >= TIMES_AS_OFTEN * expected * (total - real)
    deviations[~is_material] = 0
    return ranges[int(deviations.argmax())] if deviations.max() > BEYOND_CHANCE else []


def _filled(empty: Sequence[CheckedBin], observed: np.ndarray, simulated: np.ndarray) -> list[CheckedBin]:
    """Return the bins with their counts. `simulated` has a column for each."""
    counts = (observed, simulated.mean(axis=0), *np.quantile(simulated, (0.025, 0.975), axis=0))
    return [
        replace(one, observed=round(real), expected=round(mean, 1), interval=(round(fewest), round(most)))
        for one, real, mean, fewest, most in zip(empty, *(column.tolist() for column in counts), strict=True)
    ]


def check(hypothesis: Hypothesis, grouping: Grouping) -> ModelCheck:
    """Compare the real failures with simulated ones. A way of sorting that gives only one bin is left out."""
    trials = grouping.trials.where(grouping.trials.uses_since_failure >= RUN_ENDS_AFTER_USES)
    classes, checked, unexplained = _risk_classes(hypothesis, trials), [], []
    for bin_of, bins in _dimensions(grouping, trials):
        if len(present := np.unique(bin_of)) < 2 or not trials.failed.any():
            continue
        observed = np.bincount(bin_of, trials.stands_for * trials.failed, len(bins))
        simulated = _simulated(trials, classes, bin_of, len(bins))
        worst = _worst_range(bins, observed, simulated)
        filled = _filled(bins, observed, simulated)
        checked += [replace(filled[at], is_unexplained=True) if at in worst else filled[at] for at in present]
        if worst:
            span = replace(bins[worst[0]], high=bins[worst[-1]].high, is_unexplained=True)
            totals = (counts[..., worst].sum(axis=-1, keepdims=True) for counts in (observed, simulated))
            unexplained += _filled([span], *totals)
    return ModelCheck(tuple(checked), tuple(sorted(unexplained, key=lambda span: span.expected - span.observed)))
