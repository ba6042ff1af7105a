"""No timer: every so many attempts one fails, as when one server of several is broken, or a counter runs out."""

import numpy as np

from idlegap.causes.models.fitted import FittedModel
from idlegap.causes.models.rates import RiskClasses, scan
from idlegap.causes.models.trials import NEVER_FAILED, Trials
from idlegap.causes.result import Parameters
from idlegap.core.times import Flags, Positions, Times

MOST_TRIED = 16  # of the commonest numbers of uses between two failures
LONGEST_TURN = 10_000  # the prior is spread evenly on a log scale up to here


def _classes(part: Trials, between: Positions) -> Times:
    on_its_turn = np.array([part.weight[part.uses_since_failure == uses].sum() for uses in between])
    return np.stack([on_its_turn, part.weight.sum() - on_its_turn])


def fit(trials: Trials, to_beat: float = -np.inf) -> FittedModel:
    """Fit a failure at every nth attempt."""
    since = trials.failures.uses_since_failure
    between, counts = np.unique(np.append(since[(since > 0) & (since < NEVER_FAILED)], 1), return_counts=True)
    between = between[np.argsort(-counts, kind="stable")[:MOST_TRIED]]
    none = np.zeros(len(between))
    classes = RiskClasses(_classes(trials.failures, between), _classes(trials.successes, between), none, none)
    found = scan(classes, -np.log((between + 1) * np.log(LONGEST_TURN)), to_beat)
    turn = int(between[found.best]) + 1

    def on_its_turn(part: Trials) -> Flags:
        return np.asarray(part.uses_since_failure == turn - 1)

    return FittedModel(found.log_marginal_likelihood, Parameters("turns", reach=turn), on_its_turn, on_its_turn)
