"""The model that all timers share: a connection that was not renewed since an expiry time is dead.

For a 4-hour idle timeout, the expiry time is 4 hours ago. For a nightly job, it is the job's last run.

Logs seldom say which connection served an attempt. But the more attempts came since the expiry time, the likelier
that one of them renewed this attempt's connection. So attempts are put in risk classes by that count, which works
for any number of workers and any pool.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from idlegap.causes.models.fitted import FittedModel
from idlegap.causes.models.rates import RiskClasses, Scan, is_hopeless, likelihood_interval, log_sum, scan
from idlegap.causes.models.trials import DEPTHS, Trials
from idlegap.causes.result import Parameters
from idlegap.core.times import Flags, Positions, Times

# Takes rows of seconds back from each attempt, and counts those that reach past the expiry time.
Passing = Callable[[Times], Times]
# Gives, for each of DEPTHS, the attempts with fewer renewals than that since the expiry time.
Counting = Callable[[Trials, Passing], Times]
FAR_BEHIND = 20  # log units
ONE_CONNECTION_SHARE = 0.5
PLENTY = 10  # failures; with fewer, a pool cannot be ruled out
FEW_USES, MANY_USES = 3, 6  # places in DEPTHS: 4 uses, and 16


@dataclass(frozen=True)
class RenewalCounts:
    """The ways to count how many connections were renewed since the expiry time."""

    alone: Counting  # for one connection: the first depth only
    in_pools: Sequence[tuple[float, Counting]]  # each with its share of the prior, the plainest first


class TimerGrid(Protocol):
    """The values that a timer's parameter may take, with their prior probabilities."""

    @property
    def log_prior(self) -> Times: ...

    def count(self, trials: Trials, seconds_back: Times) -> Times:
        """Count the attempts that reach back past the expiry time, for each row of `seconds_back` and each value."""

    def passes(self, trials: Trials, seconds_back: Times, setting: int) -> Flags: ...

    def describe(self, plausible: Positions, best: int, reach: int) -> Parameters: ...


def _by_uses(trials: Trials, passing: Passing) -> Times:
    """Count every use as a renewal, even one whose failure a retry hid."""
    return passing(trials.since_use)


def _until_a_failure(trials: Trials, passing: Passing) -> Times:
    """Count every use as a renewal, and let one failure make the pool renew all its connections."""
    return passing(np.minimum(trials.since_use, trials.since_failure[0]))


def _by_failures(trials: Trials, passing: Passing) -> Times:
    """Count failures as renewals. Without a retry, each dead connection fails exactly once."""
    # After many uses all are alive, and sooner if none of those failed.
    fewer_failures = passing(np.minimum(trials.since_failure, trials.since_use[MANY_USES]))
    unused, hardly_used = passing(np.minimum(trials.since_use[[0, FEW_USES]], trials.since_failure[0]))
    return np.vstack([unused, hardly_used + fewer_failures[1:] - fewer_failures[0]])


BY_USE = RenewalCounts(
    alone=lambda trials, passing: passing(trials.since_use[:1]),
    in_pools=((0.5, _by_uses), (0.2, _until_a_failure), (0.3, _by_failures)),
)


def _in_classes(trials: Trials, grid: TimerGrid, counting: Counting) -> tuple[Times, Times]:
    def fewer_than(part: Trials) -> Times:
        return counting(part, lambda seconds_back: grid.count(part, seconds_back))

    counts = fewer_than(trials)
    free = fewer_than(trials.maybe_new)[0] if len(trials.maybe_new) else np.zeros(counts.shape[1])
    return np.diff(np.vstack([free, counts]), axis=0, append=trials.weight.sum()), free


def _classes(trials: Trials, grid: TimerGrid, counting: Counting) -> RiskClasses:
    failed, free_failed = _in_classes(trials.failures, grid, counting)
    succeeded, free_succeeded = _in_classes(trials.successes, grid, counting)
    return RiskClasses(failed, succeeded, free_failed, free_succeeded)


def _fitted_model(grid: TimerGrid, counting: Counting, found: Scan, plausible: Positions) -> FittedModel:
    def fewer_than(part: Trials, depth: int) -> Flags:
        counts = counting(part, lambda seconds_back: grid.passes(part, seconds_back, found.best).astype(float))
        return np.asarray(counts[depth] > 0)

    def risk_class(part: Trials) -> Positions:
        counts = counting(part, lambda seconds_back: grid.passes(part, seconds_back, found.best).astype(float))
        # One more class than those that fail often, since the rate may fall to the floor in a last small step.
        riskiness = (counts[: found.last_risky + 2] > 0).sum(axis=0)
        return np.asarray(riskiness + ((counts[0] > 0) & part.may_be_new))

    return FittedModel(
        found.log_marginal_likelihood,
        grid.describe(plausible, found.best, int(DEPTHS[found.last_risky])),
        at_risk=lambda part: fewer_than(part, found.last_risky),
        exposed=lambda part: fewer_than(part, 0) & ~part.may_be_new,
        risk_class=risk_class,
    )


def _as_one_connection(trials: Trials, grid: TimerGrid, counting: Counting, to_beat: float) -> FittedModel | None:
    """Fit the model of a single connection. Returns None unless it fits exactly or is hopeless."""
    classes = _classes(trials, grid, counting)
    found = scan(classes, grid.log_prior + np.log(ONE_CONNECTION_SHARE), to_beat)
    misfits = classes.failed[1] + classes.succeeded[0]
    if not misfits[found.best] and len(trials.failures) >= PLENTY:
        return _fitted_model(grid, counting, found, np.flatnonzero(misfits == 0))
    if is_hopeless(found.log_marginal_likelihood, to_beat):
        return _fitted_model(grid, counting, found, likelihood_interval(found.log_likelihood))
    return None


def fit_timer(trials: Trials, grid: TimerGrid, counts_of_renewals: RenewalCounts, to_beat: float) -> FittedModel:
    """Fit a timer over its grid of values, averaging over the ways to count renewals."""
    if quick := _as_one_connection(trials, grid, counts_of_renewals.alone, to_beat):
        return quick
    scans = []
    for share, counting in counts_of_renewals.in_pools:
        scans.append(scan(_classes(trials, grid, counting), grid.log_prior + np.log(share), to_beat))
        to_beat = max(to_beat, scans[-1].log_marginal_likelihood)
    likelihoods = [found.log_marginal_likelihood for found in scans]
    best = int(np.argmax(likelihoods))
    found, (_, counting) = scans[best], counts_of_renewals.in_pools[best]
    # No way of counting is exact, so a value stays plausible if the best way or the simplest one allows it.
    references = (
        [found, scans[0]] if scans[0].log_marginal_likelihood > found.log_marginal_likelihood - FAR_BEHIND else [found]
    )
    plausible = np.unique(np.concatenate([likelihood_interval(judge.log_likelihood) for judge in references]))
    return _fitted_model(grid, counting, replace(found, log_marginal_likelihood=log_sum(likelihoods)), plausible)
