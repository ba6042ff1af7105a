"""A sharper fit of an idle timeout, for requests that go to one of several unnamed workers at random.

With w workers, and n requests within the timeout before it, a request meets a dead connection with probability
(1 - 1/w)^n. The timeout may then be far longer than any gap of the whole service.
"""

from dataclasses import dataclass

import numpy as np

from idlegap.causes.models.gaps import Uses
from idlegap.causes.models.rates import log_sum
from idlegap.causes.models.trials import DEPTHS, Trials
from idlegap.core.large_arrays import how_many_before
from idlegap.core.times import Times, latest_before

WORKERS = np.geomspace(1.5, 64, 28)  # not whole numbers, since workers seldom get equal shares
FAILING_SHARES = np.array([0.999, 0.97, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1])  # a retry hides the rest
STRAY_RATES = np.geomspace(1e-6, 0.1, 12)
SHORTER, LONGER = 3, 8  # times a first estimate; the range of timeouts that are tried
TIMEOUTS = 110  # which makes steps of 3%
FINER_SHARE, FINER_TIMEOUTS = 0.05, 50  # around the best of those, in steps of 0.2%
LIKELIHOOD_INTERVAL_DROP = 3  # log units; in theory 1.92 gives 95%, and the rest allows for an inexact model
MOST_USES = DEPTHS[-1]  # after so many, every worker has been used


@dataclass(frozen=True)
class WorkersFit:
    """The fit of an idle timeout with workers that are chosen at random."""

    log_marginal_likelihood: float
    interval: tuple[float, float]  # the upper end is infinite if the data set none


def _by_uses(uses: Uses, trials: Trials, timeouts: Times) -> Times:
    """Return the weight of the successes and the failures, for each timeout and each number of uses within it."""
    attempts, counts = uses.attempts, np.zeros((len(timeouts), 2 * (MOST_USES + 1)))
    # A restart opens new connections, and missing data may hide any number of uses.
    fresh = np.sort(np.concatenate([attempts.restarts, attempts.blind_spans[:, 1], [uses.first_time]]))
    is_quiet = trials.since_use[-1] >= timeouts[0]
    counts[:, [MOST_USES, -1]] += np.bincount(trials.failed[~is_quiet], trials.weight[~is_quiet], 2)
    for rows in uses.of_each_client():
        own = trials.where(is_quiet & (trials.client == uses.client_at(rows[:1])))
        place, seen_for = how_many_before(rows, own.row), own.time - latest_before(fresh, own.time)
        for number, timeout in enumerate(timeouts):
            within = place - how_many_before(rows, np.searchsorted(attempts.time, own.time - timeout, "right"))
            cells = np.where(seen_for < timeout, MOST_USES, within.clip(0, MOST_USES)) + (MOST_USES + 1) * own.failed
            counts[number] += np.bincount(cells, own.weight, counts.shape[1])
    return counts


def _averaged(logs: Times) -> Times:
    """Return the log of the mean likelihood in each row."""
    peaks = logs.max(axis=1)
    return np.asarray(peaks + np.log(np.exp(logs - peaks[:, np.newaxis]).mean(axis=1)))


def fit(uses: Uses, trials: Trials, first_estimate: float, discount: float) -> WorkersFit:
    """Fit the timeout, averaging over the number of workers, the share that a retry hides, and stray failures.

    `discount` is the one in the trials' weights. The interval undoes it, since this model itself accounts for runs.
    """
    timeouts = np.geomspace(first_estimate / SHORTER, first_estimate * LONGER, TIMEOUTS)
    is_dead = (1 - 1 / WORKERS[:, np.newaxis]) ** np.append(np.arange(MOST_USES), np.inf)
    strays = STRAY_RATES.reshape(-1, 1, 1, 1)
    rates = (strays + (1 - strays) * FAILING_SHARES.reshape(-1, 1, 1) * is_dead).reshape(-1, MOST_USES + 1)
    log_rates = np.hstack([np.log1p(-rates), np.log(rates)]).T
    logs = _by_uses(uses, trials, timeouts) @ log_rates
    # Much data can place the timeout more finely than the first steps do.
    best = timeouts[_averaged(logs).argmax()]
    finer = np.linspace(best * (1 - FINER_SHARE), best * (1 + FINER_SHARE), FINER_TIMEOUTS)
    timeouts, order = np.unique(np.append(timeouts, finer), return_index=True)
    logs = np.vstack([logs, _by_uses(uses, trials, finer) @ log_rates])[order]
    log_prior = np.log(np.gradient(np.log(timeouts)) / np.log(SHORTER * LONGER))
    undiscounted = _averaged(logs / discount)
    plausible = np.flatnonzero(undiscounted >= undiscounted.max() - LIKELIHOOD_INTERVAL_DROP)
    edges = np.concatenate([[0], timeouts, [np.inf]])  # the interval runs to the next value on each side
    interval = float(edges[plausible[0]]), float(edges[plausible[-1] + 2])
    return WorkersFit(log_sum(_averaged(logs) + log_prior), interval)
