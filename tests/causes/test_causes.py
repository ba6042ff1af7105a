"""Each cause on a few arrays, and the steps from its fit to a verdict."""

from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest

from idlegap.causes import cutoff, hypotheses, stopping
from idlegap.causes.groupings import Grouping
from idlegap.causes.models import (
    chance,
    connection_age,
    fixed_time,
    idle_timeout,
    load,
    outages,
    rates,
    time_window,
    turns,
)
from idlegap.causes.models.gaps import Uses
from idlegap.causes.models.limits import limits_for
from idlegap.causes.models.trials import trials_of
from idlegap.causes.result import GapBin, SinceLastFailure
from idlegap.causes.verdict import leading_cause
from idlegap.logs.attempts import FailedAttempt
from tests.support.services import DAY, HOUR, START, Service, simulate
from tests.support.verdicts import DEAD, attempts_of, verdict_on

GAPS = np.random.default_rng(0).exponential(1500, 800).round(3)
TIMES = START + np.cumsum(GAPS)


def idle_gaps(attempts):
    uses = all_uses(attempts)
    return uses.gaps_at(uses.is_use)


def all_uses(attempts):
    return Uses(attempts, np.ones(len(attempts.time), dtype=bool), attempts.client is not None)


def trials(failed, times=TIMES, zone="UTC"):
    return trials_of(all_uses(attempts_of(times, failed)), np.array(failed), np.arange(len(times)) > 0, zone)


def cut_every(period, phase, times=TIMES):
    return np.diff((times - START - phase) // period, prepend=0) > 0


def aged(limit):
    failed, opened = [], TIMES[0]
    for time in TIMES:
        failed.append(time - opened > limit)
        opened = time if failed[-1] else opened
    return np.array(failed)


def verdict(service):
    run = simulate(service)
    return verdict_on(attempts_of(run.times, run.failed, run.workers if service.names_workers else None))


PATTERNS = {
    idle_timeout: GAPS > 4000,
    fixed_time: cut_every(DAY, 3 * HOUR),
    connection_age: aged(7 * HOUR),
    time_window: (TIMES - 14 * HOUR) % DAY < 1.5 * HOUR,
    turns: np.arange(800) % 4 == 0,
    outages: np.isin(np.arange(800) // 12, [3, 20, 41, 55]),
    load: np.append(False, (GAPS[1:] + GAPS[:-1]) < 500),
}


@pytest.mark.parametrize("cause", PATTERNS, ids=lambda cause: cause.__name__)
def test_each_cause_fits_its_own_pattern_best(cause):
    evidence = {rival: rival.fit(trials(PATTERNS[cause])).log_marginal_likelihood for rival in (*PATTERNS, chance)}
    assert max(evidence, key=evidence.get) is cause


def test_the_interval_is_the_longest_gap_survived_to_the_shortest_that_failed():
    failed = GAPS > 4000
    low, high = idle_timeout.fit(trials(failed)).setting.interval
    assert GAPS[~failed].max() * 0.98 <= low <= GAPS[~failed].max() + 0.01 and GAPS[failed].min() - 0.01 <= high < 4100


@pytest.mark.parametrize("period", [HOUR * 6, 97 * 60, DAY, 36 * HOUR])
def test_a_cut_may_have_any_period(period):
    setting = fixed_time.fit(trials(cut_every(period, 1800))).setting
    assert setting.period_seconds == period


def test_a_daily_cut_keeps_the_local_clock_or_utc_across_a_clock_change():
    times = TIMES - 14 * DAY  # Lisbon's clocks go back in the first week
    at_three_utc = cut_every(DAY, 3 * HOUR, times)
    at_three_local = np.diff((times + HOUR * (times < START - 8 * DAY + HOUR) - 3 * HOUR) // DAY, prepend=np.inf) > 0
    for failed in (at_three_utc, at_three_local):
        own = trials(failed, times, "Europe/Lisbon")
        assert (fixed_time.fit(own).exposed(own) == own.failed).all()


def test_gaps_do_not_depend_on_outcomes():
    either_way = [attempts_of(TIMES, failed, np.arange(800) % 3) for failed in (GAPS > 4000, GAPS < 50)]
    np.testing.assert_array_equal(*(idle_gaps(attempts) for attempts in either_way))


def test_a_gap_runs_from_the_last_use_of_a_burst_or_from_a_restart_and_never_across_a_hole():
    times = START + np.array([0, 0.5, 1, 1.5, 100, 400, 900])
    attempts = replace(
        attempts_of(times, [False] * 7),
        restarts=START + np.array([350.0]),
        blind_spans=START + np.array([[500.0, 600]]),
    )
    np.testing.assert_array_equal(idle_gaps(attempts), [np.nan, 0.5, 0.5, 0.5, 98.5, 50, np.nan])


@pytest.mark.parametrize(
    ("probabilities", "failures", "cause"),
    [
        ({"idle_timeout": 0.55, "fixed_time": 0.44, "unrelated": 0.01}, 15, "idle_timeout"),
        ({"idle_timeout": 0.6, "unrelated": 0.4}, 15, "undetermined"),
        ({"idle_timeout": 0.99, "unrelated": 0.01}, 2, "undetermined"),
        ({"idle_timeout": 0.3, "fixed_time": 0.3, "unrelated": 0.4}, 15, "undetermined"),
        ({"idle_timeout": 0.2, "unrelated": 0.8}, 15, "unrelated"),
    ],
)
def test_when_a_cause_is_named(probabilities, failures, cause):
    assert leading_cause(probabilities, failures, server_settles_it=False) == cause


def test_the_rates_interval_is_wilsons():
    # Newcombe, Statistics in Medicine 17 (1998), gives 0.2553 to 0.3662 for 81 of 263, and 0 to 0.1611 for 0 of 20.
    assert GapBin(0, 1, 81, 182).rate_interval == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert GapBin(0, 1, 0, 20).rate_interval == pytest.approx((0, 0.1611), abs=1e-4)


@pytest.mark.parametrize(
    "habits",
    [
        {"workers": 4},
        {"workers": 4, "names_workers": True, "hidden_share": 0.5},
        {"pool": 4},
        {"pool": 4, "newest_first": True},
        {"workers": 2, "pool": 3, "drops_whole_pool": True},
        {"attempts_a_visit": 30, "pace_seconds": 0.5, "whole_seconds": True, "visits_a_day": 40},
    ],
    ids=str,
)
@pytest.mark.slow
def test_an_idle_limit_behind_workers_and_pools(habits):
    found = verdict(Service(idle_limit=HOUR, stray_share=0.003, **habits))
    assert (
        found.cause == "idle_timeout"
        and HOUR / 2 < found.cutoff_seconds[0] <= HOUR <= found.cutoff_seconds[1] < 1.5 * HOUR
    )


@pytest.mark.parametrize(
    ("trouble", "form"),
    [
        ({"outages": (15, HOUR)}, "outages"),
        ({"overload_share": 0.5}, "load"),
        ({"stray_share": 0.05}, "chance"),
        ({"random_cuts": 60}, "random_cuts"),
    ],
)
def test_what_is_no_timer_is_named_too(trouble, form):
    found = verdict(Service(**trouble))
    assert (found.cause, found.fits[0].form, found.cutoff_seconds) == ("unrelated", form, None)


def test_a_fault_that_starts_and_one_that_stops():
    starts = verdict(Service(idle_limit=HOUR, fault_span=(10 * DAY, 30 * DAY)))
    stops = verdict(Service(idle_limit=HOUR, fault_span=(0, 10 * DAY)))
    change = datetime.fromtimestamp(START + 10 * DAY, UTC)
    assert (starts.cause, starts.stopped_after, stops.cause, stops.started_at) == (
        "idle_timeout",
        None,
        "idle_timeout",
        None,
    )
    assert abs(starts.started_at - change).days == abs(stops.stopped_after - change).days == 0


def test_two_causes_are_both_named_and_the_cutoff_is_not_bent():
    found = verdict(Service(idle_limit=3 * HOUR, cut=(DAY, 13 * HOUR), visits_a_day=20))
    assert (found.cause, found.second_cause) == ("idle_timeout", "fixed_time")
    assert 2.7 * HOUR < found.cutoff_seconds[0] <= 3 * HOUR <= found.cutoff_seconds[1]


def test_a_large_table_is_sampled_with_the_same_verdict():
    busy = Service(seconds=6 * DAY, visits_a_day=150, attempts_a_visit=150, pace_seconds=0.3, workers=3, idle_limit=900)
    run = simulate(busy)
    attempts = attempts_of(run.times, run.failed)
    sample = trials_of(all_uses(attempts), attempts.failed, np.arange(len(run.times)) > 0, "UTC")
    assert len(sample) < len(run.times) / 3 and sample.stands_for.sum() == pytest.approx(len(run.times), rel=0.01)
    low, high = verdict_on(attempts).cutoff_seconds
    assert 800 < low <= 900 <= high < 1000


def busy_service(seed, attempts):
    """Four attempts a second, with 60 pauses. Returns the times, the gaps, and a draw for each attempt."""
    chance = np.random.default_rng(seed)
    gaps = chance.exponential(0.25, attempts)
    gaps[chance.choice(attempts, 60, replace=False)] = chance.uniform(30, 900, 60)
    return START + gaps.cumsum(), gaps, chance.random(attempts)


@pytest.mark.parametrize("seed", range(2))
def test_thousands_of_failures_at_random_do_not_drown_a_timer(seed):
    times, gaps, draws = busy_service(seed, 400_000)
    found = verdict_on(attempts_of(times, (draws < 0.05) | (gaps > 350)))
    assert found.cause == "idle_timeout" and 200 < found.cutoff_seconds[0] <= 350 <= found.cutoff_seconds[1] < 450
    assert verdict_on(attempts_of(times, draws < 0.05)).cause == "unrelated"


@pytest.mark.parametrize("share_in_outages", [1, 0.4])
def test_outages_amid_failures_at_random_are_no_timer(share_in_outages):
    times, _, draws = busy_service(0, 60_000)
    in_outages = np.isin(np.arange(len(times)) // 300, [7, 30, 41, 88, 150, 163])
    found = verdict_on(attempts_of(times, draws < np.where(in_outages, share_in_outages, 0.02)))
    assert (found.cause, found.fits[0].form) == ("unrelated", "outages")


def test_a_nightly_cut_in_busy_traffic():
    busy = Service(seconds=5 * DAY, visits_a_day=20_000, attempts_a_visit=1, workers=4, cut=(DAY, 3 * HOUR))
    fit = verdict(busy).fits[0]
    assert (fit.cause, fit.period_seconds) == ("fixed_time", DAY) and abs(fit.seconds - 3 * HOUR) <= 120


class TestTheServersCloses:
    OVERNIGHT = Service(office_hours=True, idle_limit=8 * HOUR, workers=2, visits_a_day=14, seed=3)

    def test_they_break_a_tie(self):
        run = simulate(self.OVERNIGHT)
        at_work = [8 * HOUR <= time % DAY < 19 * HOUR for time in run.times]
        attempts = attempts_of(run.times, run.failed)
        assert sum(at_work) > 0.9 * len(at_work)
        found = verdict_on(attempts, run.idle_closes)
        idle = found.fits[0]
        assert (found.cause, found.database_cuts_first, found.also_possible) == ("idle_timeout", True, ())
        assert idle.probability > 0.99 and idle.probability > idle.probability_without_server
        assert found.cutoff_seconds == pytest.approx((8 * HOUR, 8 * HOUR), abs=1.2)

    def test_those_of_another_client_count_for_nothing(self):
        run, other = simulate(Service(cut=(DAY, 3 * HOUR))), simulate(Service(idle_limit=600, seed=9))
        found = verdict_on(attempts_of(run.times, run.failed), other.idle_closes)
        assert (found.cause, found.confirmed_by_server) == ("fixed_time", 0)

    def test_those_that_the_pool_caught_do_not_explain_other_failures(self):
        run = simulate(Service(idle_limit=600, hidden_share=1, stray_share=0.04))
        found = verdict_on(attempts_of(run.times, run.failed), run.idle_closes)
        assert (found.cause, found.confirmed_by_server) == ("unrelated", 0)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_one_bad_host_is_no_timer(seed):
    random = np.random.default_rng(seed)
    times, hosts = START + np.sort(random.uniform(0, 14 * DAY, 5000)), random.integers(4, size=5000)
    found = verdict_on(attempts_of(times, (hosts == 0) & (random.random(5000) < 0.3), hosts))
    assert (found.cause, found.only_clients) == ("unrelated", ("web-0",))


@pytest.mark.parametrize(("risky_gaps", "luck", "is_proof"), [(2, 0.0001, False), (9, 0.002, False), (3, 0.0009, True)])
def test_a_calm_is_proof_only_if_it_is_both_long_and_unlikely(risky_gaps, luck, is_proof):
    assert stopping.is_proof(SinceLastFailure(risky_gaps, luck)) == is_proof


@pytest.mark.parametrize(("risky_gaps", "is_proof"), [(29, False), (30, True)])
def test_a_calm_is_proof_only_if_it_is_three_times_any_earlier_one(risky_gaps, is_proof):
    assert stopping.is_proof(SinceLastFailure(risky_gaps, 0.0001, longest_earlier_calm=10)) == is_proof


@pytest.mark.parametrize(
    ("stated", "interval"), [([], (100, 900)), ([400, 700], (100, 400)), ([950, 990], (100, 900)), ([30, 50], (0, 40))]
)
def test_the_idle_times_that_a_driver_states_narrow_the_interval(stated, interval):
    failures = tuple(FailedAttempt(0, DEAD, "simulated", 1, stated_idle=seconds) for seconds in stated)
    assert cutoff.with_stated_times((100, 900), Grouping(None, failures, None, None, "UTC")) == interval


@pytest.mark.parametrize("digits", [0, 3, 9])
def test_the_attempts_that_reach_each_limit_are_counted_exactly(digits):
    some = trials(GAPS > 5000, TIMES.round(digits))
    limits = limits_for("idle", some.gap, some.gap[::3], usual=(350, 3600))
    just_beside = np.resize([np.nextafter(limits.seconds, side) for side in (0, np.inf)], (2, len(some)))
    extremes = np.resize([0, 1e-9, 1e12, np.inf], (1, len(some)))
    seconds = np.vstack([some.since_use, just_beside, extremes])
    expected = (seconds[:, np.newaxis, :] >= limits.seconds[:, np.newaxis]) @ some.weight
    assert np.array_equal(limits.count(some, seconds), expected)


def test_giving_up_on_hopeless_explanations_leaves_the_verdict_as_it_is(monkeypatch):
    service = Service(visits_a_day=200, workers=20, names_workers=True, idle_limit=2 * HOUR)
    quick, asked = verdict(service), []
    monkeypatch.setattr(hypotheses, "is_hopeless", lambda *weights: asked.append(rates.is_hopeless(*weights)))
    thorough = verdict(service)
    assert any(asked)
    assert quick.cause == "idle_timeout"
    assert replace(quick, fits=(), probabilities={}) == replace(thorough, fits=(), probabilities={})
    assert quick.probabilities == pytest.approx(thorough.probabilities, abs=0.001)
