"""The known ways to fail with no timer."""

import numpy as np

from idlegap.causes.models import bad_clients, chance, load, outages, turns
from idlegap.causes.models.fitted import FittedModel, mixture
from idlegap.causes.models.trials import Trials

# Each with its share of the prior.
_FORMS = ((0.57, chance.fit), (0.25, outages.fit), (0.1, load.fit), (0.05, bad_clients.fit), (0.03, turns.fit))


def fit(trials: Trials, to_beat: float = -np.inf) -> FittedModel:
    """Fit the mixture of all the forms."""
    return mixture([(share, fit_form(trials, to_beat)) for share, fit_form in _FORMS])
