"""None of our causes: a small decision tree on the gap, the hour and the number of uses since the last failure.

A tree can imitate any timer, so only a part of what it explains is credited to it. It then wins only where the other
causes leave much unexplained.
"""

from dataclasses import dataclass

import numpy as np

from idlegap.causes.models import chance
from idlegap.causes.models.fitted import FittedModel
from idlegap.causes.models.rates import maximum_log_likelihood, separate_rates_likelihood
from idlegap.causes.models.trials import Trials
from idlegap.causes.result import Parameters
from idlegap.core.times import DAY, HOUR, Flags, Positions

BINS = 48  # of each feature
GAP_EDGES = np.geomspace(0.5, 1e6, BINS - 1)
USES_EDGES = np.geomspace(1, 1e5, BINS - 1)
SPLIT_COST = np.log(3 * BINS)  # log units, for the choice of a feature and an edge
MOST_SPLITS = 6
CREDITED_SHARE = 0.8


@dataclass(frozen=True)
class _Split:
    """Moves the attempts of one leaf that lie above an edge to a new leaf."""

    leaf: int
    feature: int
    edge: int


def _features(trials: Trials) -> Positions:
    hour = (trials.wall_time % DAY * BINS // (24 * HOUR)).astype(np.intp)
    return np.stack(
        [np.searchsorted(GAP_EDGES, trials.gap), hour, np.searchsorted(USES_EDGES, trials.uses_since_failure)]
    )


def _leaves(features: Positions, splits: list[_Split]) -> Positions:
    leaf = np.zeros(features.shape[1], dtype=np.intp)
    for number, split in enumerate(splits, 1):
        leaf[(leaf == split.leaf) & (features[split.feature] > split.edge)] = number
    return leaf


def _best_split(trials: Trials, features: Positions, leaf: Positions, leaves: int) -> tuple[float, _Split]:
    cells = (leaf * len(features) + np.arange(len(features))[:, np.newaxis]) * BINS + features
    failed, succeeded = (
        np.bincount(cells.ravel(), np.tile(trials.weight * side, len(features)), leaves * len(features) * BINS)
        .reshape(leaves, len(features), BINS)
        .cumsum(axis=2)
        for side in (trials.failed, ~trials.failed)
    )
    all_failed, all_succeeded = failed[..., -1:], succeeded[..., -1:]
    gain = maximum_log_likelihood(failed, succeeded) - maximum_log_likelihood(all_failed, all_succeeded)
    gain += maximum_log_likelihood(all_failed - failed, all_succeeded - succeeded)
    return float(gain.max()), _Split(*map(int, np.unravel_index(gain.argmax(), gain.shape)))


def fit(trials: Trials) -> FittedModel:
    """Grow the tree for as long as a split is worth its cost."""
    features, splits = _features(trials), list[_Split]()
    while len(splits) < MOST_SPLITS:
        gain, split = _best_split(trials, features, _leaves(features, splits), len(splits) + 1)
        if gain < SPLIT_COST:
            break
        splits.append(split)
    leaf = _leaves(features, splits)
    failed, succeeded = (
        np.bincount(leaf, trials.weight * side).astype(float) for side in (trials.failed, ~trials.failed)
    )
    by_chance = chance.evenly(trials)
    gain = separate_rates_likelihood(failed, succeeded) - SPLIT_COST * len(splits) - by_chance
    is_risky = failed * succeeded.sum() > succeeded * failed.sum()

    def leaves_of(part: Trials) -> Positions:
        return _leaves(_features(part), splits)

    def at_risk(part: Trials) -> Flags:
        return np.asarray(is_risky[leaves_of(part)])

    return FittedModel(float(by_chance + CREDITED_SHARE * gain), Parameters("flexible"), at_risk, at_risk, leaves_of)
