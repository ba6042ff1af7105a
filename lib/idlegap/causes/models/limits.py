"""The lengths of time that a timer may be set to."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from idlegap.causes.models.trials import Trials
from idlegap.causes.result import Form, Parameters
from idlegap.core.times import Flags, Positions, Times

SHORTEST_SECONDS = 0.5
RATIO = 1.02  # from one limit to the next
MOST_LANDMARKS = 150
POOL_MARGIN = 0.03  # with several connections, the one that failed had been idle a little longer than the service
USUAL_SHARE = 0.5  # of timers, that are left at a default or set to a round figure
DROPPED_BITS = 43  # of a float's 52 digits; without them, a number is rounded down by 0.2% at most


def _rounded_down(seconds: Times) -> Positions:
    """Return a whole number that rises with the logarithm of each length of time, and is far quicker to get."""
    return np.asarray(seconds.view(np.int64) >> DROPPED_BITS)


@dataclass(frozen=True)
class Limits:
    """A grid of lengths of time. Each stands for all the lengths down to the one before it."""

    form: Form
    seconds: Times
    log_prior: Times

    @cached_property
    def _lookup(self) -> tuple[int, Positions, Times]:
        """The first rounded length. Then, for each from it on, how many limits it reaches and the next limit."""
        first, last = _rounded_down(self.seconds[[0, -1]]) + np.array([-1, 1])
        reached = np.searchsorted(self.seconds, (np.arange(first, last + 1) << DROPPED_BITS).view(float), "right")
        return first, reached, np.append(self.seconds, np.nan)[reached]

    def _reached_by(self, seconds: Times) -> Positions:
        """Return how many limits each length of time reaches. A table settles most, far sooner than a search."""
        first, reached, next_limit = self._lookup
        place = _rounded_down(seconds) - first
        found = reached.take(place, mode="clip")
        unsure = np.flatnonzero(seconds >= next_limit.take(place, mode="clip"))
        found[unsure] = np.searchsorted(self.seconds, seconds[unsure], "right")
        return np.asarray(found)

    def count(self, trials: Trials, seconds_back: Times) -> Times:
        size = len(self.seconds) + 1
        by_reach = np.array([np.bincount(self._reached_by(seconds), trials.weight, size) for seconds in seconds_back])
        return np.cumsum(by_reach[:, :0:-1], axis=1, dtype=float)[:, ::-1]

    def passes(self, trials: Trials, seconds_back: Times, setting: int) -> Flags:
        return np.asarray(seconds_back >= self.seconds[setting])

    def describe(self, plausible: Positions, best: int, reach: int) -> Parameters:
        margin = 1 + POOL_MARGIN if reach > 1 else 1
        low = float(np.append(0, self.seconds)[plausible[0]]) / margin
        # If the longest limit that was tried fits too, and no gap was that long, the data give no upper bound.
        is_open = reach > 1 and plausible[-1] == len(self.seconds) - 1
        high = np.inf if is_open and self.form == "idle" else float(self.seconds[plausible[-1]]) * margin
        return Parameters(self.form, float(self.seconds[best]), interval=(low, high), reach=reach)


def limits_for(form: Form, observed: Times, landmarks: Times, usual: Sequence[float]) -> Limits:
    """Build a grid over the observed lengths of time. `landmarks` are lengths at which the fit may change sharply.

    Half the prior is spread evenly on a log scale, and half is put on the `usual` values.
    """
    observed = observed[np.isfinite(observed)]
    shortest = max(SHORTEST_SECONDS, float(observed.min(initial=np.inf)) / 2) if len(observed) else SHORTEST_SECONDS
    longest = max(float(observed.max(initial=0)), 2 * shortest)
    steps = np.geomspace(shortest * RATIO, longest, max(int(np.log(longest / shortest) / np.log(RATIO)), 2))
    landmarks = np.unique(landmarks[(landmarks > shortest) & (landmarks <= longest)])
    if len(landmarks) > MOST_LANDMARKS:
        landmarks = np.append(landmarks[: MOST_LANDMARKS // 2], landmarks[:: 2 * len(landmarks) // MOST_LANDMARKS])
    usual_here = [seconds for seconds in usual if shortest < seconds <= longest]
    seconds = np.unique(np.concatenate([steps, landmarks, usual_here]))
    prior = np.diff(np.log(seconds), prepend=np.log(shortest)) / np.log(longest / shortest)
    if usual_here:
        on_usual = np.bincount(np.searchsorted(seconds, usual_here), minlength=len(seconds)) / len(usual_here)
        prior = (1 - USUAL_SHARE) * prior + USUAL_SHARE * on_usual
    return Limits(form, seconds, np.log(prior + np.finfo(float).tiny))
