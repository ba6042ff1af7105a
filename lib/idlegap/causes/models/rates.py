"""The marginal likelihood of attempts that are sorted into risk classes, each with its own failure rate.

A cause sorts attempts into classes, the riskiest first. The rates fall from class to class, and end in a low
background rate, called the floor. The rates are unknown, so the likelihood is averaged over a grid of them.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from idlegap.core.times import Flags, Positions, Times

STEP = 0.5  # between the rates of the grid, in log odds
LOWEST, HIGHEST = -14, 6  # log odds: one in a million, and all but one in 400
CLEAR_STEPS = 3  # a risky class has at least 4.5 times the floor's odds
SAME_RATE = 0.35  # that a class fails as often as the one before, as in a pool that rotates
FLOOR_NEXT = (0.5, 0.3)  # that the floor comes after the first class, and after any later one
SURE_LOG_ODDS, SURE_SHARE = 3.5, 0.4  # with one connection and no retry, a dead one always fails
LEAST_TIMER_RATE, BELOW_IT = 0.1, 0.001  # retries seldom hide more than nine failures in ten
NEGLIGIBLE = 12  # log units below the best, where a setting no longer moves a probability
OFTEN = 1 / 8  # of the highest rate
# The likelihood interval keeps a value unless the best is 40 times as likely. On simulated services, that interval
# holds the truth at least 95% of the time.
LIKELIHOOD_INTERVAL_DROP = 3.7
HOPELESS_TIMES = 5
BATCH = 48
TINY = 1e-300  # keeps a logarithm or a quotient finite
LEAST_LOG = -705  # below that of TINY; the exponential of a lower number is ten times slower


@dataclass(frozen=True)
class RiskClasses:
    """Counts of attempts, by risk class and by parameter value. The last class is the floor."""

    failed: Times
    succeeded: Times
    # Attempts of which the cause says nothing, for each setting.
    free_failed: Times
    free_succeeded: Times


@dataclass(frozen=True)
class Scan:
    """The likelihood of each parameter value of a cause. A value that was skipped as hopeless has minus infinity."""

    log_likelihood: Times
    log_marginal_likelihood: float
    best: int
    last_risky: int  # the last class that fails often, at the best setting


def log_sum(logs: Times | list[float]) -> float:
    """Return the log of the sum of numbers that are given as logs."""
    return float(np.logaddexp.reduce(logs, initial=-np.inf))


def tally(bins: np.ndarray, weight: Times, size: int) -> Times:
    """Return a weighted histogram with `size` bins for each row of `bins`."""
    weights = np.broadcast_to(weight, bins.shape)
    if len(bins) < bins.shape[1]:  # few long rows, so the loop costs less than a copy would
        return np.array([np.bincount(*row, size) for row in zip(bins, weights, strict=True)], float).reshape(-1, size)
    apart = bins + size * np.arange(len(bins))[:, np.newaxis]
    return (
        np.bincount(apart.ravel(), weights.ravel(), len(bins) * size).reshape(len(bins), size).astype(float, copy=False)
    )


def is_hopeless(rough_log_evidence: Times | float, to_beat: float) -> Flags | bool:
    """Return whether a rough fit is so far behind a rival that no finer fit can catch up. Both logs are negative."""
    return rough_log_evidence < HOPELESS_TIMES * to_beat - NEGLIGIBLE


def likelihood_interval(log_likelihood: Times) -> Positions:
    """Return the parameter values that are at least a fortieth as likely as the best one."""
    return np.flatnonzero(log_likelihood >= log_likelihood.max() - LIKELIHOOD_INTERVAL_DROP)


def _normalised(weights: Times) -> Times:
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))


class _Grid:
    """A grid of failure rates, with priors over it.

    The overall rate is exactly on the grid. Otherwise a large table could favour a cause for a rounding error.
    """

    def __init__(self, failed: float, succeeded: float) -> None:
        overall = np.log(max(failed, 0.5) / max(succeeded, 0.5))
        log_odds = np.arange(LOWEST + overall % STEP, HIGHEST + STEP, STEP)
        self.rate = 1 / (1 + np.exp(-log_odds))
        self.logs = np.column_stack([np.log(self.rate), np.log1p(-self.rate)])
        self.floor = _normalised(np.where(log_odds < 0, 1.0, 0.3))
        self.even = self.rate * (1 - self.rate)  # every rate alike
        some = _normalised(self.even * np.where(self.rate < LEAST_TIMER_RATE, BELOW_IT, 1))
        self.timer = SURE_SHARE * _normalised((log_odds > SURE_LOG_ODDS).astype(float)) + (1 - SURE_SHARE) * some
        self.any = (self.timer + self.floor) / 2

    @cached_property
    def next_rate(self) -> Times:
        """The probability of each rate (row) in a class, given each rate (column) in the riskier class before it."""
        size = len(self.rate)
        lower = _normalised(np.tril(np.tile(self.even, (size, 1))))
        return np.asarray(SAME_RATE * np.eye(size) + (1 - SAME_RATE) * lower).T

    @cached_property
    def floor_below(self) -> Times:
        """The probability of each rate (column) as the floor, if it is clearly below a class's rate (row), or 0."""
        return np.tril(np.tile(self.floor, (len(self.rate), 1)), -CLEAR_STEPS)

    def likelihoods(self, failed: Times, succeeded: Times) -> tuple[Times, Times]:
        """Return the likelihood at each rate as a share of the greatest, and the log of that greatest.

        The rates run along the last axis but one of the shares.
        """
        logs = self.logs @ np.stack([failed, succeeded], axis=-2)
        peak = logs.max(axis=-2)
        logs -= peak[..., np.newaxis, :]
        return np.exp(logs.clip(min=LEAST_LOG, out=logs), out=logs), peak

    def averaged(self, failed: Times, succeeded: Times, prior: Times) -> Times:
        """Return the log likelihood, averaged over the rates with this prior."""
        shares, peak = self.likelihoods(failed, succeeded)
        return np.asarray(peak + np.log(prior @ shares + TINY))


_grid_for = lru_cache(maxsize=64)(_Grid)


def common_rate_likelihood(failed: float, succeeded: float) -> float:
    """Return the log marginal likelihood if all these attempts share one failure rate."""
    grid = _grid_for(failed, succeeded)
    return float(grid.averaged(np.array([failed]), np.array([succeeded]), grid.floor)[0])


def separate_rates_likelihood(failed: Times, succeeded: Times) -> float:
    """Return the log marginal likelihood if each group of attempts has its own failure rate."""
    grid = _grid_for(float(failed.sum()), float(succeeded.sum()))
    return float(grid.averaged(failed, succeeded, grid.floor).sum())


def _by_risky_classes(grid: _Grid, failed: Times, succeeded: Times, first_rate: Times) -> Times:
    """Return the joint log likelihood of each parameter value with one, two, three... classes above the floor."""
    own, own_peak = grid.likelihoods(failed[:-1], succeeded[:-1])
    later_failed, later_succeeded = (np.cumsum(counts[::-1], axis=0)[-2::-1] for counts in (failed, succeeded))
    later, later_peak = grid.likelihoods(later_failed, later_succeeded)
    floor_below = grid.floor_below @ later

    joint, belief, scale = [], first_rate[:, np.newaxis], np.zeros(failed.shape[1])
    for position in range(len(own)):
        belief, scale = belief * own[position], scale + own_peak[position]
        floor_next = 1.0 if position == len(own) - 1 else FLOOR_NEXT[min(position, 1)]
        ending = floor_next * (belief * floor_below[position]).sum(axis=0)
        joint.append(scale + later_peak[position] + np.log(ending + TINY))
        belief = (1 - floor_next) * grid.next_rate @ belief
    return np.array(joint)


def _fewest_to_explain(failures: float) -> float:
    """Return how many failures a cause must explain: one, two or three, less a half, since failures are weighted."""
    if failures < 3:
        return 0.5
    if failures < 8:
        return 1.5
    return 2.5


def _log_penalty(explained: Times, failures: float) -> Times:
    """Penalise a cause that explains under half the failures, and rule out one that explains almost none."""
    by_share = np.minimum(1, 2 * explained / failures) ** 2
    with np.errstate(divide="ignore"):
        return np.log(np.where(explained >= _fewest_to_explain(failures), by_share, 0))


def maximum_log_likelihood(failed: Times, succeeded: Times) -> Times:
    """Return the log likelihood with each class at its own observed rate. No cause can do better."""
    total = np.maximum(failed + succeeded, TINY)
    return np.asarray(failed * np.log(failed / total + TINY) + succeeded * np.log(succeeded / total + TINY))


def scan(classes: RiskClasses, log_prior: Times, to_beat: float, is_timer: bool = True) -> Scan:
    """Compute the likelihood of each parameter value, skipping those that cannot come near the best or `to_beat`."""
    # Neighbouring settings often sort the attempts alike, and are then weighed once.
    table = np.vstack([classes.failed, classes.free_failed, classes.succeeded, classes.free_succeeded])
    differs = np.append(True, (table[:, 1:] != table[:, :-1]).any(axis=0))
    alike = np.cumsum(differs) - 1
    failed, succeeded = np.split(np.maximum(table[:, differs], 0), 2)
    prior = np.log(np.bincount(alike, np.exp(log_prior)) + TINY)

    failures = float(failed[:, 0].sum())
    explained = np.cumsum(failed[:-2], axis=0)
    log_penalty = _log_penalty(np.where(explained > 0, explained + failed[-1], 0), max(failures, 1))
    ceiling = maximum_log_likelihood(failed, succeeded).sum(axis=0) + log_penalty[-1] + prior
    ceiling[prior <= np.log(TINY)] = -np.inf
    log_likelihood, risky_classes = np.full(len(prior), -np.inf), np.ones(len(prior), dtype=np.intp)
    waiting, size = np.argsort(-ceiling)[: np.isfinite(ceiling).sum()], BATCH
    if len(waiting) and is_hopeless(ceiling[waiting[0]], to_beat):
        log_likelihood[waiting[0]] = (ceiling - prior)[waiting[0]]
        waiting = waiting[:0]
    while len(waiting):
        grid = _grid_for(failures, float(succeeded[:, 0].sum()))
        batch, waiting = waiting[:size], waiting[size:]
        joint = _by_risky_classes(grid, failed[:-1, batch], succeeded[:-1, batch], grid.timer if is_timer else grid.any)
        joint += log_penalty[:, batch] + grid.averaged(failed[-1, batch], succeeded[-1, batch], grid.any)
        log_likelihood[batch] = np.logaddexp.reduce(joint)
        risky_classes[batch] = joint.argmax(axis=0) + 1
        to_beat = max(to_beat, float((log_likelihood + prior).max()))
        waiting = waiting[ceiling[waiting] > to_beat - NEGLIGIBLE]
        size *= 4
    likeliest = int(np.argmax(log_likelihood + prior))
    rates = (failed / np.maximum(failed + succeeded, TINY))[: risky_classes[likeliest], likeliest]
    return Scan(
        log_likelihood[alike],
        log_marginal_likelihood=log_sum((log_likelihood + prior)[np.isfinite(log_likelihood)]),
        best=int(np.argmax(np.where(alike == likeliest, log_prior, -np.inf))),
        last_risky=int(np.flatnonzero(rates >= OFTEN * rates.max())[-1]),
    )


def scan_without_a_timer(failed: Times, succeeded: Times, to_beat: float = -np.inf) -> Scan:
    """Scan a cause that is no timer, puts every attempt in a class, and has equally likely settings."""
    none = np.zeros(failed.shape[1])
    return scan(RiskClasses(failed, succeeded, none, none), none - np.log(len(none)), to_beat, is_timer=False)
