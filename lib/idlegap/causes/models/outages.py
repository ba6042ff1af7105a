"""No timer: trouble starts at random, and an attempt soon after a failure is likely to fail too."""

from collections.abc import Callable

import numpy as np

from idlegap.causes.models import chance
from idlegap.causes.models.fitted import FittedModel, mixture
from idlegap.causes.models.rates import Scan, scan_without_a_timer, tally
from idlegap.causes.models.trials import DEPTHS, RECENT_USES, Trials
from idlegap.causes.result import Parameters
from idlegap.core.times import Flags, Positions, Times

LENGTHS_SECONDS = np.append(np.geomspace(2, 131072, 17), np.inf)
FAILED_SHARES = np.array([1, 0.6, 0.3, 0.15, 0.08])  # of the recent uses; the least in each risk class
AMID_OTHERS_SHARE = 0.1  # of the prior
NO_RUNS_LOG_UNITS = 3  # so far below chance, failures do not come in runs


def _soon_after_failure(part: Trials) -> Times:
    """Count the attempts that closely follow a failure, for each length of time and each number of uses since."""
    shortest = np.searchsorted(LENGTHS_SECONDS, part.since_failure[0])
    lengths = np.where(part.uses_since_failure < DEPTHS[:, np.newaxis], shortest, len(LENGTHS_SECONDS))
    return np.cumsum(tally(lengths, part.weight, len(LENGTHS_SECONDS) + 1), axis=1)[:, :-1]


def _classes(part: Trials) -> Times:
    counts = _soon_after_failure(part)
    return np.diff(counts, axis=0, prepend=0, append=part.weight.sum())


def _after_any_failure(trials: Trials) -> FittedModel:
    """Fit outages that one failure gives away, since there are few others."""
    found = scan_without_a_timer(_classes(trials.failures), _classes(trials.successes))
    length, uses = float(LENGTHS_SECONDS[found.best]), int(DEPTHS[found.last_risky])

    def in_outage(part: Trials) -> Flags:
        return np.asarray((part.uses_since_failure < uses) & (part.since_failure[0] <= length))

    return _with_their_starts(trials, found, in_outage)


def _share_class(part: Trials) -> Positions:
    """Return a class for each attempt and each of RECENT_USES. It is 0 if all those uses failed."""
    shares = part.recent_failures / RECENT_USES[:, np.newaxis]
    return np.asarray(np.searchsorted(-FAILED_SHARES, -shares))


def _by_share(part: Trials) -> Times:
    return tally(_share_class(part), part.weight, len(FAILED_SHARES) + 1).T


def _amid_other_failures(trials: Trials) -> FittedModel:
    """Fit outages in a service where some attempts always fail. Only several failures together give one away."""
    found = scan_without_a_timer(_by_share(trials.failures), _by_share(trials.successes))
    return _with_their_starts(trials, found, lambda part: _share_class(part)[found.best] <= found.last_risky)


def _with_their_starts(trials: Trials, found: Scan, in_outage: Callable[[Trials], Flags]) -> FittedModel:
    """Complete the model. An outage is likelier to start in a long gap than in a short one."""
    rest = trials.where(~in_outage(trials))
    has_runs = found.log_marginal_likelihood > chance.evenly(trials) - NO_RUNS_LOG_UNITS
    starts = chance.fit(rest).log_marginal_likelihood - chance.evenly(rest) if has_runs else 0
    return FittedModel(
        found.log_marginal_likelihood + starts,
        Parameters("outages"),
        at_risk=in_outage,
        exposed=in_outage,
        risk_class=lambda part: np.where(in_outage(part), 0, chance.gap_class(part) + 1),
    )


def fit(trials: Trials, to_beat: float = -np.inf) -> FittedModel:
    """Fit outages that start at random."""
    return mixture(
        [(1 - AMID_OTHERS_SHARE, _after_any_failure(trials)), (AMID_OTHERS_SHARE, _amid_other_failures(trials))]
    )
