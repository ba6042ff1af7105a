"""The probabilities mean what they say, on simulated services. `make calibration` runs many more."""

from functools import cache

import pytest

from tests.support.services import KINDS
from tests.support.traffic import TRAFFIC_KINDS
from tests.support.verdicts import KINDS_IN_FILES, outcome_of

pytestmark = pytest.mark.slow


@cache
def outcomes():
    kinds = (*KINDS, *TRAFFIC_KINDS, *KINDS_IN_FILES)
    return [outcome_of(kind, seed) for kind in kinds for seed in range(100, 125 if kind == "idle timeout" else 104)]


def share(flags):
    flags = [flag for flag in flags if flag is not None]
    assert len(flags) >= 50
    return sum(flags) / len(flags)


def test_sure_verdicts_are_right_as_often_as_they_say():
    assert share(outcome.is_right for outcome in outcomes() if outcome.is_sure) >= 0.95


def test_most_verdicts_are_sure_and_the_truth_is_seldom_ruled_out():
    assert share(outcome.is_sure for outcome in outcomes()) >= 0.5
    assert share(outcome.keeps_the_truth for outcome in outcomes()) >= 0.95


def test_most_verdicts_are_right_and_no_failing_service_is_clear():
    assert share(outcome.is_right for outcome in outcomes()) >= 0.88
    assert not [outcome.kind for outcome in outcomes() if outcome.is_falsely_clear or outcome.is_a_false_alarm]


def test_intervals_hold_the_true_limit():
    assert share(outcome.holds_the_limit for outcome in outcomes()) >= 0.93


def test_shuffled_outcomes_name_no_timer():
    shuffled = (outcome_of(kind, seed, shuffled=True) for kind in KINDS for seed in range(100, 105))
    assert share(outcome.names_a_timer for outcome in shuffled) <= 0.02


@pytest.mark.parametrize("seed", [3002, 3016, 3030])
def test_an_idle_timeout_that_starts_late_is_no_sure_age_limit(seed):
    outcome = outcome_of("idle timeout that starts", seed)
    assert outcome.is_right or not outcome.is_sure
