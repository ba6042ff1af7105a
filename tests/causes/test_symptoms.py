"""Anything unusual that keeps to a timer is a symptom, whatever its status or its words. The services are simulated."""

import os
import random
from dataclasses import replace
from datetime import UTC, datetime
from itertools import accumulate, pairwise

import pytest

from idlegap import api
from tests.support.formats import FORMATS, Request, nginx, saved
from tests.support.running import answer, case, process, write
from tests.support.services import DAY, HOUR, Service, simulate
from tests.support.symptoms import SYMPTOMS, Simulated, simulated
from tests.support.verdicts import diagnosis_of_files, outcome_of

pytestmark = pytest.mark.slow
TIMES = simulate(Service(seed=5, seconds=14 * DAY, visits_a_day=30, pace_seconds=20)).times
AFTER_A_PAUSE = {time for before, time in pairwise(TIMES) if time - before > 1800}
DEAD = "pymysql.err.OperationalError: (2006, 'MySQL server has gone away')"


def planted(is_hit, times=TIMES, **changes):
    return [Request(time, **changes) if is_hit(time) else Request(time) for time in times]


@pytest.fixture
def diagnose(tmp_path):
    def run(requests, form="nginx", timezone="UTC"):
        return diagnosis_of_files(Simulated(requests, [], timezone=timezone), form, tmp_path / form)

    return run


def said(result):
    return " ".join(result.brief().split())


@pytest.mark.parametrize("symptom", SYMPTOMS)
def test_any_oddity_is_found_after_pauses_or_at_an_hour_and_not_at_random(diagnose, symptom):
    chance = random.Random(symptom)
    changes = SYMPTOMS[symptom](chance)
    found = diagnose(planted(AFTER_A_PAUSE.__contains__, **changes)).finding
    assert (found.status, found.lead.cause, len(found.failures)) == ("findings", "idle_timeout", len(AFTER_A_PAUSE))
    assert found.lead.cutoff_seconds[0] <= 1800 <= found.lead.cutoff_seconds[1]
    assert diagnose(planted(lambda time: 9 <= time % DAY / HOUR < 11, **changes)).finding.lead.cause == "time_window"
    at_random = diagnose(planted(lambda _: chance.random() < 0.03, **changes)).finding
    expected = {"5xx with any error": "findings", "error, and a 200": "not_proved"}.get(symptom, "clear")
    assert (at_random.status, at_random.lead.cause in ("none", "unrelated", "undetermined")) == (expected, True)


@pytest.mark.parametrize("kind", ["401 or 403", "empty answer", "slow answer", "no answer", "healthy, with bots"])
def test_the_same_requests_give_the_same_verdict_in_every_format(diagnose, kind):
    service = simulated(kind, 4)
    leads = [diagnose(service.requests, form).finding.lead for form in FORMATS]
    assert {(lead.cause, lead.symptom, lead.subject) for lead in leads} == {
        (service.causes[0], leads[0].symptom, leads[0].subject)
    }
    assert max(lead.failures for lead in leads) <= 1.1 * min(lead.failures for lead in leads)


@pytest.mark.parametrize(
    ("changes", "subject", "words"),
    [
        ({"status": 401}, "token", "Renew the credential"),
        ({"status": 500, "error": "OperationalError: Access denied for user 'shop'"}, "token", "Renew the credential"),
        ({"status": 503, "seconds": 8}, "server", "cold start"),
        ({"seconds": 4, "warning": "cache miss for rates, rebuilding"}, "cache", "Refresh an entry"),
        ({"status": 504, "seconds": 30}, None, "a server with a cold start"),
        ({"seconds": 1}, None, "Requests are slow"),
        ({"status": 500, "error": DEAD}, "connection", "Have the pool check"),
    ],
)
def test_each_suspect_has_its_own_advice(diagnose, changes, subject, words):
    result = diagnose(planted(AFTER_A_PAUSE.__contains__, **changes))
    assert (result.to_dict()["subject"], words in said(result)) == (subject, True), said(result)
    assert ("Have the pool" in said(result)) == (subject == "connection")
    assert ("hung" in said(result) or "hang" in said(result)) == (changes.get("seconds", 0) > 2)


def test_a_window_that_starts_at_midnight_in_utc_is_a_clock(diagnose):
    result = diagnose(planted(lambda time: time % DAY < 8 * HOUR, status=422), timezone="America/Los_Angeles")
    assert result.finding.lead.subject == "clock" and "start at midnight in UTC" in said(result)
    assert "between 16:0" in said(result) and "backup" not in said(result)


def test_failures_that_begin_with_daylight_saving_point_to_a_clock(diagnose):
    change = datetime(2026, 11, 1, 9, tzinfo=UTC).timestamp()
    times = [time - 7 * DAY for time in TIMES]
    result = diagnose(planted(lambda time: time > change, times, status=500), timezone="America/Los_Angeles")
    assert result.finding.lead.subject == "clock" and "daylight saving" in said(result)


def test_a_window_is_given_as_far_as_its_failures_reach(diagnose):
    times = [time for time in TIMES if not 5 <= time % DAY / HOUR < 7]
    assert "between 07:0" in said(diagnose(planted(lambda time: 7 <= time % DAY / HOUR < 12, times, status=500)))


def test_the_empty_answers_after_a_failure_are_counted_and_are_no_errors(diagnose):
    requests, failed_at = [], 0
    for time in TIMES:
        failed_at = time if time in AFTER_A_PAUSE else failed_at
        requests.append(Request(time, size=21 if time - failed_at < 60 else 900, error=DEAD * (time == failed_at)))
    result = diagnose(requests, "json_lines")
    lead, repeats = result.finding.lead, sum(one.size == 21 and not one.error for one in requests)
    assert (lead.cause, lead.outcome, lead.cached_repeats) == (
        "idle_timeout",
        "incomplete",
        pytest.approx(repeats, abs=1),
    )
    assert "never cache the result of a lookup that failed" in said(result)


@pytest.mark.parametrize("turn", [20, 100])
def test_every_nth_use_is_none_of_our_timers(diagnose, turn):
    lead = diagnose(planted(set(TIMES[::turn]).__contains__, status=500)).finding.lead
    assert lead.cause == "unrelated" and lead.probabilities["connection_age"] < 0.05


def test_the_logs_of_many_hosts_are_pooled(tmp_path):
    runs = [simulate(Service(seed=host, seconds=DAY, visits_a_day=12, idle_limit=350)) for host in range(200)]
    for host, run in enumerate(runs):
        requests = [Request(time, 500 if failed else 200) for time, failed in zip(run.times, run.failed, strict=True)]
        saved({f"web-{host}.log": nginx(requests)["access.log"]}, tmp_path)
    result = api.diagnose(case(logs={"paths": [str(tmp_path)]}))
    (verdict,) = result.finding.connections
    assert verdict.cause == "idle_timeout" and 340 < verdict.cutoff_seconds[0] <= 350 <= verdict.cutoff_seconds[1] < 360
    assert "200 logs were pooled" in said(result) and result.attempts["client"].nunique() == 200


@pytest.mark.parametrize("seed", range(6))
def test_with_a_dozen_failures_the_interval_is_as_narrow_as_the_gaps_allow(diagnose, seed):
    times = simulate(Service(seed=seed, seconds=DAY, visits_a_day=25, pace_seconds=200)).times
    gaps = {time: time - before for before, time in pairwise(times)}
    survived, shortest = sorted(gaps.values())[-13:-11]
    found = diagnose(planted(lambda time: gaps.get(time, 0) >= shortest, times, status=500)).finding
    low, high = found.lead.cutoff_seconds
    assert low <= survived + 1 and shortest - 1 <= high <= low + 2 * (shortest - survived) + 4


@pytest.mark.parametrize("form", ["nginx", "table", "traces"])
def test_the_table_of_attempts_has_every_request(diagnose, form):
    requests = simulated("401 or 403", 3).requests
    requests += [replace(requests[-1], time=requests[-1].time + 1, path="/healthz", status=200)]
    attempts = diagnose(requests, form).attempts
    assert attempts["status"].value_counts().to_dict() == {
        status: sum(one.status == status for one in requests) for status in {one.status for one in requests}
    }
    assert attempts["bytes"].sum() == sum(one.size for one in requests)
    assert set(attempts["address"]) == {one.address for one in requests} and "/orders" in set(attempts["route"])
    assert ("duration_ms" in attempts) == (form == "table")


def test_a_verdict_fits_on_one_screen_and_can_fail_a_job(tmp_path):
    (log,) = saved(nginx(planted(AFTER_A_PAUSE.__contains__, status=401)), tmp_path)
    lines = process("diagnose", log, "--tz", "UTC", env=os.environ | {"COLUMNS": "80"}).stdout.splitlines()
    assert len(lines) <= 20 and max(map(len, lines)) <= 80
    assert len(process("diagnose", log, "--tz", "UTC", "--verbose").stdout.splitlines()) > 30
    assert [answer("diagnose", log, *option)[0] for option in ((), ("--fail-on-findings",))] == [0, 1]


def test_a_week_of_refusals_is_no_all_clear(tmp_path):
    saved(nginx(planted(AFTER_A_PAUSE.__contains__, status=401)), tmp_path)
    answer("init", tmp_path)
    write(tmp_path / "case.toml", 'format = 1\ntimezone = "UTC"\n[logs]\npaths = ["access.log"]\n')
    report = answer("report", tmp_path, "--week", "2026-W46", "--out", tmp_path / "out")[1]
    page = (tmp_path / "out/report.html").read_text()
    assert (report["status"], "password" in page, "All clear" in page) == ("findings", True, False)


def test_a_healthy_host_does_not_hide_the_refusals_of_another(tmp_path):
    hosts = {"web-1": planted(lambda time: time % DAY < 7 * HOUR, status=400), "web-2": planted(lambda _: False)}
    saved({f"{host}.log": nginx(requests)["access.log"] for host, requests in hosts.items()}, tmp_path)
    lead = api.diagnose(case(logs={"paths": [str(tmp_path)]})).finding.lead
    assert (lead.cause, lead.subject, lead.only_clients) == ("time_window", "clock", (str(tmp_path / "web-1.log"),))


def test_a_date_that_is_stale_until_the_next_restart_is_a_clock(diagnose):
    chance = random.Random(1)
    restarts = [chance.uniform(7, 11) * HOUR for _ in range(7)]
    requests = planted(lambda time: time % DAY < restarts[int(time // DAY) % 7], status=422)
    lead = diagnose(requests).finding.lead
    assert (lead.subject, lead.clock_event) == ("clock", "starts_at_midnight")
    assert lead.failures == pytest.approx(sum(one.status == 422 for one in requests), rel=0.02)


@pytest.mark.parametrize(
    ("kind", "seed"),
    [
        ("401 or 403", 5007),  # regular customers are refused each morning
        ("another 4xx", 5003),  # the screen suggests one timer, and another fits
        ("another 4xx", 5007),  # a proxy hides the callers
        ("another 4xx", 5009),  # few of the requests at risk are hit
        ("empty answer", 5039),  # at the start of each visit
        ("cached empty answer", 5013),  # four answers in five are empty
        ("slow answer", 9025),  # most answers are slow, and the log names no unit
        ("redirect to the login", 9002),  # in a short window, which few visits meet
        ("redirect to the login", 9029),
        ("401 or 403", 10034),  # among more refusals of bots, behind a proxy
        ("401 or 403", 10042),
    ],
)
def test_a_fault_that_is_hard_to_tell_from_noise_is_not_clear(kind, seed):
    assert outcome_of(kind, seed).status != "clear"


@pytest.mark.parametrize("seed", [9002, 9024, 9040, 9042])
def test_noise_that_is_hard_to_tell_from_a_fault_is_clear(seed):
    assert outcome_of("healthy, with bots", seed).status == "clear"


def _bots(first, days):
    chance = random.Random(1)
    return [Request(first + chance.uniform(0, days * DAY), 401) for _ in range(600)]


def _failing_after_an_hour(times):
    return [Request(time, 500 if time - before > HOUR else 200) for before, time in pairwise(times)]


def test_bots_do_not_make_the_uses_times_seem_more_exact(diagnose):
    uses = _failing_after_an_hour([time // 60 * 60 for time in TIMES])
    alone = diagnose(uses).finding.lead.cutoff_seconds
    assert diagnose(uses + _bots(TIMES[0], 14)).finding.lead.cutoff_seconds == alone


def test_bots_before_the_first_use_do_not_show_that_a_change_of_clocks_began_the_failures(diagnose):
    change = datetime(2026, 11, 1, 6, tzinfo=UTC).timestamp()
    later = (time - TIMES[0] + change + 4 * HOUR for time in TIMES)
    uses = _failing_after_an_hour([change + HOUR, change + 2 * HOUR, *later])
    lead = diagnose(uses + _bots(change - 3 * DAY, 17), timezone="America/New_York").finding.lead
    assert (lead.cause, lead.clock_event) == ("idle_timeout", None)


def busy_times(chance, per_second=6):
    gaps = (chance.uniform(30, 900) if chance.random() < 0.004 else chance.expovariate(per_second) for _ in range(9999))
    return list(accumulate(gaps, initial=TIMES[0]))


@pytest.mark.parametrize("share", [0, 0.02])
def test_a_timers_warning_is_found_in_a_busy_log_though_it_also_comes_at_random(diagnose, share):
    chance = random.Random(2)
    times = busy_times(chance, per_second=20)
    after_a_pause = {time for before, time in pairwise(times) if time - before > 300}
    requests = planted(lambda time: time in after_a_pause or chance.random() < share, times, warning="a slow start")
    lead = diagnose(requests).finding.lead
    assert lead.cause == "idle_timeout"
    assert 200 < lead.cutoff_seconds[1] < 500


def with_a_clock_off(seconds, form, requests, folder):
    """The diagnosis of logs in which the application's clock is ahead by so much."""
    ahead = form([replace(one, time=one.time + seconds) for one in requests if one.warning])
    files = form(requests) | {"application.log": ahead["application.log"]}
    return api.diagnose(case(logs={"paths": saved(files, folder)})).finding


def warnings_after_pauses(per_second, share):
    chance = random.Random(3)
    times = busy_times(chance, per_second)
    after_a_pause = {time for before, time in pairwise(times) if time - before > 300}
    return planted(lambda time: time in after_a_pause or chance.random() < share, times, warning="a slow start")


@pytest.mark.parametrize(("form", "per_second", "seconds"), [("nginx", 1, 0), ("nginx", 1, 0.7), ("haproxy", 4, 0.7)])
def test_a_timers_warning_is_found_though_its_clock_is_ahead(tmp_path, form, per_second, seconds):
    lead = with_a_clock_off(seconds, FORMATS[form], warnings_after_pauses(per_second, 0.01), tmp_path).lead
    assert lead.cause == "idle_timeout" and lead.cutoff_seconds[0] <= 300 <= lead.cutoff_seconds[1] < 500


@pytest.mark.parametrize(("form", "doubt"), [("nginx", "clock_may_be_ahead"), ("haproxy", "may_keep_to_a_timer")])
def test_there_is_no_all_clear_where_a_log_is_too_busy_to_show_that_a_clock_is_ahead(tmp_path, form, doubt):
    found = with_a_clock_off(1.5, FORMATS[form], warnings_after_pauses(40, 0), tmp_path)
    assert (found.status, [item.what for item in found.unchecked]) == ("not_proved", [doubt])


def test_the_lines_of_one_file_share_a_clock(diagnose):
    times = busy_times(random.Random(3), 20)
    tenth_after_a_pause = {times[row + 10] for row in range(len(times) - 10) if times[row + 1] - times[row] > 30}
    requests = planted(tenth_after_a_pause.__contains__, times, warning="this call is deprecated")
    assert "clock_may_be_ahead" not in [item.what for item in diagnose(requests, "json_lines").finding.unchecked]


@pytest.mark.parametrize(("form", "seconds"), [("nginx", -1.5), ("haproxy", -0.5), ("haproxy", 1.5)])
def test_warnings_at_random_follow_no_gap_though_their_clock_is_off(tmp_path, form, seconds):
    chance = random.Random(3)
    requests = planted(lambda _: chance.random() < 0.2, busy_times(chance, 1), warning="this call is deprecated")
    assert with_a_clock_off(seconds, FORMATS[form], requests, tmp_path).status == "clear"


@pytest.mark.parametrize(("form", "later"), [("haproxy", 0.3), ("nginx", 1.6)])
def test_a_warning_stays_with_the_second_request_of_a_page(tmp_path, form, later):
    requests = []
    for time in TIMES[:1500]:
        warning = "a slow start" if time in AFTER_A_PAUSE else ""
        requests += [Request(time, path="/shop", seconds=0.2), Request(time + later, path="/prices", warning=warning)]
    lead = with_a_clock_off(0, FORMATS[form], requests, tmp_path).lead
    assert (lead.cause, lead.only_routes) == ("idle_timeout", ("/prices",))


def test_quick_failures_at_random_follow_no_gap_though_they_are_logged_first(diagnose):
    chance = random.Random(1)
    requests = [
        Request(time, status=500, seconds=0.003) if chance.random() < 0.05 else Request(time, seconds=0.45)
        for time in (int(second) + number / 20 for second in busy_times(chance, 0.5)[:2000] for number in range(5))
    ]
    assert diagnose(sorted(requests, key=lambda one: one.end)).finding.lead.cause in ("unrelated", "undetermined")


@pytest.mark.parametrize("share", [0.1, 0.5, 1])
@pytest.mark.parametrize("line", [{"warning": "this call is deprecated"}, {"error": DEAD}], ids=["warning", "dead"])
def test_lines_at_random_follow_no_gap_in_a_busy_log_with_whole_seconds(diagnose, line, share):
    chance = random.Random(1)
    found = diagnose(planted(lambda _: chance.random() < share, busy_times(chance), **line)).finding
    assert found.lead.cause in ("none", "unrelated", "undetermined")
    assert found.status == ("clear" if "warning" in line else "findings")


def test_a_warning_after_pauses_belongs_to_the_first_of_a_burst(diagnose):
    bursts = [int(time) + number / 50 for time in TIMES[:1500] for number in range(20)]
    firsts = {int(time) for time in AFTER_A_PAUSE}
    found = diagnose(planted(firsts.__contains__, sorted(set(bursts)), warning="cache miss, rebuilding")).finding
    assert (found.lead.cause, len(found.failures)) == ("idle_timeout", len(firsts.intersection(bursts)))
    assert min(failure.idle_seconds for failure in found.failures) >= 1799
