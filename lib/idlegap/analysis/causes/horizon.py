"""What timers share. Each has a horizon, such as the cut-off ago or the latest cut: what was not renewed since is dead.

The logs seldom say which connection served an attempt. But the more that were renewed since the horizon, the likelier
that its own was among them, whatever the workers and the pool. So attempts are put in classes by that count.
"""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from idlegap.analysis.causes.explanation import Explanation
from idlegap.analysis.causes.rates import Classes, log_sum, scan
from idlegap.analysis.causes.trials import DEPTHS, Trials
from idlegap.model.findings.diagnosis import Setting
from idlegap.model.times import Flags, Times

# Takes rows of seconds back from each attempt, and counts those that pass the horizon.
Passing = Callable[[Times], Times]
# Gives, for each of DEPTHS, the attempts with fewer renewals than that since the horizon.
Counting = Callable[[Trials, Passing], Times]
FEW_USES = 3  # a place in DEPTHS


class Horizons(Protocol):
    """The settings that a timer may have."""

    @property
    def log_prior(self) -> Times: ...

    def count(self, trials: Trials, seconds_back: Times) -> Times:
        """By row of `seconds_back` and by setting, the attempts that pass the horizon."""

    def passes(self, trials: Trials, seconds_back: Times, setting: int) -> Flags: ...

    def describe(self, log_likelihood: Times, best: int, reach: int) -> Setting: ...


def _by_uses(trials: Trials, passing: Passing) -> Times:
    """Each use renews a connection, be it by a retry that hides its failure."""
    return passing(trials.since_use)


def _until_a_failure(trials: Trials, passing: Passing) -> Times:
    """As by uses, but one failure makes the pool renew them all."""
    return passing(np.minimum(trials.since_use, trials.since_failure[0]))


def _by_failures(trials: Trials, passing: Passing) -> Times:
    """With no retry, each dead connection fails once, so the failures count how many were renewed."""
    fewer_failures = passing(trials.since_failure)
    unused, hardly_used = passing(np.minimum(trials.since_use[[0, FEW_USES]], trials.since_failure[0]))
    # Where many uses have passed without one failure, all are alive.
    return np.vstack([unused, hardly_used + fewer_failures[1:] - fewer_failures[0]])


# How pools behave, each with its share of them.
POOLS: tuple[tuple[float, Counting], ...] = ((0.5, _by_uses), (0.2, _until_a_failure), (0.3, _by_failures))


def _in_classes(trials: Trials, horizons: Horizons, counting: Counting) -> tuple[Times, Times]:
    def fewer_than(part: Trials) -> Times:
        return counting(part, lambda seconds_back: horizons.count(part, seconds_back))

    counts = fewer_than(trials)
    free = fewer_than(trials.maybe_new)[0] if len(trials.maybe_new) else np.zeros(counts.shape[1])
    return np.diff(np.vstack([free, counts]), axis=0, append=trials.weight.sum()), free


def fit_timer(
    trials: Trials, horizons: Horizons, countings: Sequence[tuple[float, Counting]], to_beat: float
) -> Explanation:
    scans = []
    for share, counting in countings:
        failed, free_failed = _in_classes(trials.failures, horizons, counting)
        succeeded, free_succeeded = _in_classes(trials.successes, horizons, counting)
        classes = Classes(failed, succeeded, free_failed, free_succeeded)
        scans.append(scan(classes, horizons.log_prior + np.log(share), to_beat))
        to_beat = max(to_beat, scans[-1].log_evidence)
    evidence = [found.log_evidence for found in scans]
    found, counting = scans[int(np.argmax(evidence))], countings[int(np.argmax(evidence))][1]

    def fewer_than(part: Trials, depth: int) -> Flags:
        counts = counting(part, lambda seconds_back: horizons.passes(part, seconds_back, found.best).astype(float))
        return np.asarray(counts[depth] > 0)

    return Explanation(
        log_sum(evidence),
        horizons.describe(found.log_likelihood, found.best, int(DEPTHS[found.last_risky])),
        at_risk=lambda part: fewer_than(part, found.last_risky),
        exposed=lambda part: fewer_than(part, 0) & ~part.may_be_new,
    )
