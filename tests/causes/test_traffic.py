"""Verdicts on ordinary traffic: where it fails, hangs, races, the model check, and what counts as all clear."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from idlegap import api
from idlegap.causes.display.sentences import why
from idlegap.causes.models.gaps import Uses
from idlegap.causes.models.sampling import sample_of
from idlegap.logs.attempts import Attempts
from tests.support.services import DAY, HOUR, START, Service, simulate
from tests.support.traffic import Traffic, drawn_traffic, requests_of
from tests.support.verdicts import attempts_of, diagnosis_of, verdict_on

HEALTHY = Service(visits_a_day=25)
FAILING = replace(HEALTHY, idle_limit=HOUR)
TIMES = START + np.cumsum(np.random.default_rng(0).exponential(600, 3000)).round(3)
GAPS = np.diff(TIMES, prepend=TIMES[0])
IS_A_WORKING_DAY = (TIMES - START) // DAY % 7 < 5


def said(table):
    return " ".join(repr(api.diagnose(table, timezone="UTC").show()).split())


def assert_finds_the_hour(found):
    low, high = found.lead.cutoff_seconds
    assert (found.lead.cause, found.status) == (
        "idle_timeout",
        "findings",
    ) and 0.8 * HOUR < low <= HOUR <= high < 1.2 * HOUR


class TestWhere:
    def test_one_host_of_three_is_named_and_judged_alone(self):
        traffic = Traffic(replace(FAILING, workers=2, names_workers=True), healthy_hosts=2)
        assert_finds_the_hour(found := diagnosis_of(traffic))
        assert found.lead.only_clients == ("web-1",)
        assert "attempts failed. Only the host web-1 fails." in said(requests_of(traffic)[0])

    def test_workers_that_all_fail_are_not_named(self):
        assert diagnosis_of(Traffic(replace(FAILING, workers=4, names_workers=True))).lead.only_clients == ()

    def test_a_host_that_started_after_the_fix_is_not_called_the_healthy_one(self):
        run = simulate(replace(FAILING, fault_span=(0, 10 * DAY)))
        hosts = [int(time > START + 10 * DAY) for time in run.times]
        assert verdict_on(attempts_of(run.times, run.failed, hosts)).only_clients == ()

    def test_a_fix_that_reached_one_host_of_two_is_seen_and_casts_no_doubt_on_the_cause(self):
        is_long = GAPS > 1200
        hosts = {"web-1": is_long & (TIMES < START + 10 * DAY), "web-2": is_long}
        table = pl.concat(
            pl.DataFrame({"time": TIMES + 7 * shift, "host": host, "failed": failed})
            for shift, (host, failed) in enumerate(hosts.items())
        )
        lead = api.diagnose(table, timezone="UTC").finding.lead
        assert (lead.cause, lead.certainty) == ("idle_timeout", "strong")
        assert (lead.stopped_on, lead.stopped_after) == (("web-1",), None)
        assert "The failures have stopped on web-1, but not on every host." in said(table)

    def test_a_period_before_the_data_says_when_they_begin(self, tmp_path):
        pl.DataFrame({"time": TIMES, "failed": GAPS > 1200}).write_csv(tmp_path / "calls.csv")
        case = api.Case(timezone="UTC").changed(
            attempts={"source": str(tmp_path / "calls.csv")}, report={"week": "2001-W20"}
        )
        text = " ".join(str(api.diagnose(case)).split())
        assert "The logs begin after this period, on 20" in text and "Choose a later period" in text

    def test_a_broken_route_is_no_timer(self):
        lead = diagnosis_of(Traffic(HEALTHY, broken_route=(0, 2 * DAY))).lead
        assert (lead.cause, lead.only_routes) == ("unrelated", ("/orders",))

    @pytest.mark.parametrize(
        "noise", [{"bots_a_day": 200}, {"redirect_share": 0.3}, {"plain_pages_a_day": 200}], ids=str
    )
    def test_only_requests_that_reach_the_connection_are_uses(self, noise):
        assert_finds_the_hour(diagnosis_of(Traffic(replace(FAILING, stray_share=0.003), **noise)))


class TestHangs:
    @pytest.mark.parametrize("symptom", ["unanswered", "slow"])
    def test_those_that_keep_to_a_timer_are_failures_and_the_rest_are_not(self, symptom):
        found = diagnosis_of(Traffic(FAILING, symptom=symptom, leaver_share=0.03, slow_share=0.03))
        assert_finds_the_hour(found)
        # A stray one that comes straight after a failure cannot be told from it.
        assert found.lead.is_of_hangs and len(found.failures) == pytest.approx(sum(simulate(FAILING).failed), rel=0.03)

    def test_leaving_early_and_slow_pages_raise_no_alarm_and_leaving_is_no_success(self):
        table, _ = requests_of(Traffic(HEALTHY, leaver_share=0.05, slow_share=0.05))
        for given in (table, table.drop("duration_s")):
            found = api.diagnose(given, timezone="UTC").finding
            assert (found.status, found.lead.successes) == ("clear", (table["status"] == 200).sum())

    def test_a_missing_friday_and_monday_are_no_weekend(self):
        office = replace(HEALTHY, seconds=21 * DAY, office_hours=True)
        table, _ = requests_of(Traffic(office, missing=(10.9 * DAY, 15.2 * DAY)))
        assert api.diagnose(table, timezone="UTC").finding.status == "not_proved"

    def test_many_requests_that_wait_exactly_as_long_are_never_clear(self):
        table, _ = requests_of(Traffic(HEALTHY))
        every_fifth = pl.int_range(pl.len()).shuffle(seed=1) % 5 == 0
        table = table.with_columns(duration_s=pl.when(every_fifth).then(10.0).otherwise("duration_s"))
        found = api.diagnose(table, timezone="UTC").finding
        assert (found.status, found.lead.cause, found.lead.hang_seconds) == ("findings", "unrelated", 10)

    @pytest.mark.parametrize("columns", [(), ("duration_s",)])
    def test_an_outage_in_which_every_caller_gives_up(self, columns):
        table, _ = requests_of(Traffic(replace(HEALTHY, visits_a_day=200, outages=(4, HOUR)), symptom="unanswered"))
        found = api.diagnose(table.drop(columns), timezone="UTC").finding
        assert (found.lead.cause, found.lead.is_of_hangs) == ("unrelated", True)

    @pytest.mark.parametrize(("heading", "per_second"), [("latency_ms", 1e3), ("duration", 1e3), ("duration", 1e9)])
    def test_durations_in_any_unit(self, heading, per_second):
        table, _ = requests_of(Traffic(FAILING, symptom="slow"))
        table = table.with_columns(pl.col("duration_s") * per_second).rename({"duration_s": heading})
        assert api.diagnose(table, timezone="UTC").finding.lead.hang_seconds == 10


class TestTheRace:
    def test_the_advice_is_that_the_server_must_outlast_the_proxy(self):
        traffic = replace(drawn_traffic("keep-alive race", 1), race=(5, 0.05))
        lead = diagnosis_of(traffic).lead
        assert lead.is_a_race and 4.7 < lead.cutoff_seconds[0] <= 5 <= lead.cutoff_seconds[1] < 5.3
        assert "Node.js" in lead.suspects[0].name and not lead.may_be_the_database
        assert "for longer than the proxy" in said(requests_of(traffic)[0])

    def test_an_error_that_is_logged_a_fixed_time_after_a_use_is_none(self):
        times = np.sort(np.append(TIMES, TIMES[GAPS > 1800] + 30))
        assert not verdict_on(attempts_of(times, ~np.isin(times, TIMES))).is_a_race


class TestTheModelCheck:
    def test_a_true_model_passes(self):
        verdict = verdict_on(attempts_of(TIMES, GAPS > 1500))
        assert verdict.unexplained == () and verdict.probabilities["idle_timeout"] > 0.99
        assert all(low <= one.observed <= high for one in verdict.model_check for low, high in [one.interval])

    def test_a_timeout_that_strikes_only_on_working_days_is_not_sure(self):
        failed = (GAPS > 1500) & IS_A_WORKING_DAY
        verdict = verdict_on(attempts_of(TIMES, failed))
        assert verdict.certainty == "likely"
        table = pl.DataFrame({"time": TIMES, "failed": failed})
        assert "from Monday to Friday, where it predicts" in said(table)
        assert "differ" in api.diagnose(table, timezone="UTC").plot_model_check().get_title("left")

    def test_two_explanations_of_the_same_failures_are_both_given_with_an_experiment(self):
        service = replace(HEALTHY, idle_limit=8 * HOUR)
        times = np.array([time for time in simulate(service).times if 9 * HOUR < time % DAY < 15 * HOUR])
        words = said(pl.DataFrame({"time": times, "failed": np.diff(times, prepend=times[0]) > 8 * HOUR}))
        assert (
            "The same failures would follow from" in words
            and "Keep the service busy for longer than the limit" in words
        )


class TestIntervals:
    @pytest.mark.parametrize("workers", [4, 16])
    def test_many_unnamed_workers_with_traffic_all_night(self, workers):
        traffic = Traffic(
            Service(seconds=10 * DAY, visits_a_day=300, attempts_a_visit=1, workers=workers, idle_limit=HOUR)
        )
        assert_finds_the_hour(diagnosis_of(traffic))
        assert "That is expected with several workers" in said(requests_of(traffic)[0])

    @pytest.mark.slow
    def test_more_data_give_no_wider_interval(self):
        widths = []
        for days in (2, 40):
            run = simulate(
                Service(
                    seconds=days * DAY,
                    visits_a_day=150,
                    attempts_a_visit=100,
                    pace_seconds=0.3,
                    workers=3,
                    idle_limit=350,
                )
            )
            low, high = verdict_on(attempts_of(run.times, run.failed)).cutoff_seconds
            assert low <= 350 <= high
            widths.append(high - low)
        assert widths[1] <= widths[0]

    def test_no_upper_bound_is_said_so(self):
        result = api.diagnose(pl.DataFrame({"time": TIMES, "failed": GAPS > 1500}), timezone="UTC")
        unbounded = replace(result.finding.lead, cutoff_seconds=None, cutoff_at_least_seconds=1500)
        assert "at least 25 min (the logs give no upper bound)" in why(unbounded)

    def test_refusals_at_an_hour_are_named_in_a_sample_too(self):
        table = pl.DataFrame({"time": TIMES, "status": np.where(TIMES % DAY < 2 * HOUR, 401, 200), "sample_rate": 0.1})
        found = api.diagnose(table, timezone="UTC").finding
        assert {item.what for item in found.unchecked} == {"may_keep_to_a_timer", "sampled"}

    def test_a_sample_of_the_successes_gives_no_lower_bound_and_no_all_clear(self):
        found = diagnosis_of(Traffic(FAILING, sample_rate=0.1))
        assert found.lead.cause == "undetermined" or found.lead.cutoff_seconds[0] == 0
        assert diagnosis_of(Traffic(HEALTHY, sample_rate=0.1)).status == "not_proved"


class TestAllClear:
    def test_a_weekend_is_no_calm_if_earlier_weekends_were_calm_too(self):
        for seed in range(3):
            assert diagnosis_of(drawn_traffic("deploys on weekdays", seed)).status == "findings"

    @pytest.mark.parametrize(("visits", "hours"), [(25, 72), (3000, 1.5)])
    def test_data_missing_inside_a_file(self, visits, hours):
        service = replace(HEALTHY, visits_a_day=visits, attempts_a_visit=1)
        found = diagnosis_of(Traffic(service, missing=(8 * DAY, 8 * DAY + hours * HOUR)))
        assert (found.status, [item.what for item in found.unchecked]) == ("not_proved", ["holes"])

    def test_a_shop_that_is_shut_every_monday_misses_nothing(self):
        table, _ = requests_of(Traffic(replace(HEALTHY, visits_a_day=200, office_hours=True, seconds=28 * DAY)))
        assert api.diagnose(table.filter(pl.col("time").dt.weekday() != 1), timezone="UTC").finding.status == "clear"

    @pytest.mark.parametrize("successor", [None, "web-3"])
    def test_a_host_whose_data_end_early_unless_another_took_over(self, successor):
        table, _ = requests_of(Traffic(replace(HEALTHY, visits_a_day=100), healthy_hosts=1))
        is_later = (pl.col("host") == "web-2") & (pl.col("time").dt.day() > 16)
        table = table.with_columns(host=pl.when(is_later).then(pl.lit(successor, pl.String)).otherwise("host"))
        found = api.diagnose(table.drop_nulls("host"), timezone="UTC").finding
        assert [(item.what, item.detail) for item in found.unchecked] == (
            [] if successor else [("host_silent", "web-2")]
        )


def test_the_sample_is_bounded_and_an_outage_does_not_drown_a_timer():
    random = np.random.default_rng(0)
    gaps = np.where(random.random(1_000_000) < 5e-5, 900, random.exponential(1, 1_000_000))
    failed = (gaps == 900) | (np.arange(len(gaps)) // 100_000 == 5)
    all_rows = np.ones(len(gaps), dtype=bool)
    sample = sample_of(Uses(Attempts(np.cumsum(gaps)), all_rows), failed, all_rows)
    assert len(sample.rows) < 40_000 and sample.stands_for.sum() == pytest.approx(len(gaps), rel=0.001)
    assert sample.weight[(gaps[sample.rows] == 900) & (sample.rows < 500_000)].min() == 1
    assert sample.weight[failed[sample.rows]].sum() < 5000
