"""Tests whether the failures have stopped: enough occasions on which they used to strike have passed safely."""

from collections.abc import Iterable
from math import exp, lgamma

import numpy as np

from idlegap.causes.hypotheses import Component
from idlegap.causes.models.trials import Trials
from idlegap.causes.result import SinceLastFailure
from idlegap.core.times import HOUR, SATURDAY, Flags, weekdays_of

PROOF_CHANCE, PROOF_OCCASIONS = 0.001, 3
# Failures seldom come evenly, so the calm must also be this many times the longest that came between two of them.
TIMES_AN_EARLIER_CALM = 3


def risky(component: Component, trials: Trials, cutoff: tuple[float, float] | None) -> Flags:
    """Flag the attempts that this cause would have made fail."""
    if component.cause == "unrelated":
        return np.ones(len(trials), dtype=bool)
    if component.model.setting.form == "race" and cutoff:  # the fitted band hugs the failures, and would flatter a calm
        return (trials.gap >= cutoff[0]) & (trials.gap <= cutoff[1])
    if component.model.setting.form == "idle" and cutoff:
        is_past_the_cutoff = (trials.gap >= cutoff[1] - 1) & ~trials.may_be_new
        # With many workers, the whole service may never be idle that long.
        return is_past_the_cutoff if trials.failed[is_past_the_cutoff].any() else component.model.at_risk(trials)
    return component.model.exposed(trials)


def _occasions(component: Component, trials: Trials) -> np.ndarray:
    """Label each attempt with its occasion. Attempts in one window, lifetime or hour of outage are not independent."""
    setting = component.model.setting
    if setting.form == "window":
        return np.asarray((trials.wall_time - (setting.seconds or 0)) // (setting.period_seconds or 1))
    if setting.form == "age":
        return trials.time // (setting.seconds or 1)
    return trials.time // HOUR if component.cause == "unrelated" else trials.row


def _on_comparable_days(trials: Trials) -> Trials:
    """Keep the working days only if one has had a failure, and likewise the weekends."""
    is_weekend = weekdays_of(trials.wall_time) >= SATURDAY
    return trials.where(np.isin(is_weekend, is_weekend[trials.failed]))


def chance_of_a_calm(occasions: int, tried: int, failed: int) -> float:
    """Return the beta-binomial probability that so many occasions all pass, if `failed` of `tried` did not before."""
    passed = tried - failed
    return exp(lgamma(passed + occasions + 1) - lgamma(passed + 1) + lgamma(tried + 2) - lgamma(tried + occasions + 2))


def _since(component: Component, trials: Trials, last_failure: float) -> SinceLastFailure:
    """Count the risky occasions since the last failure, with the probability that all would pass."""
    trials = _on_comparable_days(trials)
    occasion, is_later = _occasions(component, trials), trials.time > last_failure
    first_failure = trials.time[trials.failed].min(initial=np.inf)
    earlier = np.unique(occasion[~is_later & (trials.time >= first_failure)])
    failed = np.flatnonzero(np.isin(earlier, occasion[trials.failed]))
    since = len(np.setdiff1d(occasion[is_later], occasion[~is_later]))
    longest_calm = int(np.diff(failed).max(initial=1)) - 1
    if component.cause == "unrelated":  # nothing says how often such trouble comes, but the calm before it began
        longest_calm = max(longest_calm, len(np.unique(occasion[trials.time < first_failure])) - 1)
    return SinceLastFailure(since, chance_of_a_calm(since, len(earlier), len(failed)), longest_calm)


def is_proof(since: SinceLastFailure) -> bool:
    """Return whether the calm since the last failure is too long to be luck."""
    needed = max(PROOF_OCCASIONS, TIMES_AN_EARLIER_CALM * since.longest_earlier_calm)
    return since.chance < PROOF_CHANCE and since.risky_gaps >= needed


def since_last_failure(
    possible: Iterable[Component], trials: Trials, cutoff: tuple[float, float] | None, last_failure: float
) -> SinceLastFailure:
    """Return the test's result under whichever of the possible causes proves the least."""
    by_cause = (
        _since(component, trials.where(risky(component, trials, cutoff)), last_failure) for component in possible
    )
    return max(by_cause, key=lambda since: (not is_proof(since), since.chance))
