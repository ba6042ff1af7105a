"""No timer: attempts fail when many come close together."""

import numpy as np

from idlegap.causes.models.fitted import FittedModel
from idlegap.causes.models.rates import scan_without_a_timer, tally
from idlegap.causes.models.trials import DEPTHS, Trials
from idlegap.causes.result import Parameters
from idlegap.core.times import Flags, Times

SPANS_SECONDS = np.geomspace(0.05, 3600, 45)


def _classes(part: Trials) -> Times:
    """Put attempts in classes by the number of uses in the span before each, the busiest class first."""
    shortest = np.searchsorted(SPANS_SECONDS, part.since_use[::-1])
    at_least = np.cumsum(tally(shortest, part.weight, len(SPANS_SECONDS) + 1), axis=1)[:, :-1]
    return np.diff(at_least, axis=0, prepend=0, append=part.weight.sum())


def fit(trials: Trials, to_beat: float = -np.inf) -> FittedModel:
    """Fit a failure rate that rises with load."""
    found = scan_without_a_timer(_classes(trials.failures), _classes(trials.successes), to_beat)
    span, depth = float(SPANS_SECONDS[found.best]), len(DEPTHS) - 1 - found.last_risky

    def is_busy(part: Trials) -> Flags:
        return np.asarray(part.since_use[depth] <= span)

    return FittedModel(
        found.log_marginal_likelihood, Parameters("load", span, reach=int(DEPTHS[depth])), is_busy, is_busy
    )
