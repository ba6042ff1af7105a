"""Requests that hung, in each format's own units, and logs that come one from each host."""

import json
import random
from datetime import UTC, datetime, timedelta

import pytest

from idlegap import api
from idlegap.causes.next_step import next_experiment
from idlegap.logs.parsing import lines
from tests.benchmarks.request_logs import requests
from tests.logs.test_access_logs import common, diagnose, iso, log
from tests.support.formats import nginx_line
from tests.support.running import write
from tests.support.services import DAY, HOUR, Service, simulate

LIMIT = 350
RUN = simulate(Service(seconds=3 * DAY, visits_a_day=150, attempts_a_visit=2, idle_limit=LIMIT))
STARTS = [datetime.fromtimestamp(time, UTC) for time in RUN.times]


def haproxy(start, end, seconds, hung):
    return (
        f"192.0.2.1:333 [{start:%d/%b/%Y:%T.%f}"[:-3] + f"] web shop/one 0/0/1/-1/{seconds * 1000:.0f} "
        f'{-1 if hung else 200} 27 - - CH-- 1/1/1/1/0 0/0 "GET /orders HTTP/1.1"'
    )


# Each takes a request's start, its end, its duration, and whether it hung.
FORMATS = {
    "nginx with rt=": lambda start, end, seconds, hung: common(end, "/a", 499 if hung else 200) + f" rt={seconds:.3f}",
    "nginx with a bare time": lambda start, end, seconds, hung: common(end, "/a", 200) + f" {seconds:.3f}",
    "Application Load Balancer": lambda start, end, seconds, hung: (
        f"https {iso(end)} app/shop/50dc 192.0.2.1:2817 10.0.0.1:80 0.000 "
        f"{'-1 -1 460 -' if hung else '0.04 0.0 200 200'} "
        f'34 366 "GET https://shop.example:443/a HTTP/1.1" "curl/8" - - arn:aws:x '
        f'"Root=1" "-" "-" 0 {iso(start)} "forward"'
    ),
    "HAProxy": haproxy,
    "HAProxy behind syslog in another zone": lambda start, end, *rest: (
        f"{end.isoformat()} lb haproxy[7]: {haproxy(start - timedelta(hours=3), end, *rest)}"
    ),
    "Envoy": lambda start, end, seconds, hung: (
        f'[{iso(start)}] "GET /a HTTP/1.1" {"0 DC" if hung else "200 -"} 0 12 {seconds * 1000:.0f} - '
        '"-" "curl/8" "id" "shop" "10.0.0.1:80"'
    ),
    "Traefik": lambda start, end, seconds, hung: (
        common(start, "/a", 499 if hung else 200) + f' 7 "web" "http://a" {seconds * 1000:.0f}ms'
    ),
    "Echo": lambda start, end, seconds, hung: json.dumps(
        {
            "time": iso(end),
            "method": "GET",
            "uri": "/a",
            "status": 200,
            "latency": int(seconds * 1e9),
            "latency_human": "…",
        },
        separators=(",", ":"),
    ),
    "Caddy": lambda start, end, seconds, hung: json.dumps(
        {
            "ts": end.timestamp(),
            "logger": "http.log.access",
            "request": {"method": "GET", "uri": "/a"},
            "duration": seconds,
            "status": 0 if hung else 200,
        }
    ),
    "Heroku's router": lambda start, end, seconds, hung: (
        f'{end.isoformat()} heroku[router]: at=info method=GET path="/a" service={seconds * 1000:.0f}ms status=200'
    ),
}


def hung_log(form):
    """Each line is written when its request ends."""
    requests = ((start, 60 if hung else 0.04, hung) for start, hung in zip(STARTS, RUN.failed, strict=True))
    ended = sorted((start + timedelta(seconds=seconds), start, seconds, hung) for start, seconds, hung in requests)
    return "".join(form(start, end, seconds, hung) + "\n" for end, start, seconds, hung in ended)


@pytest.mark.parametrize("name", FORMATS)
def test_a_hang_is_dated_from_its_start(tmp_path, name):
    found = diagnose(tmp_path, access=hung_log(FORMATS[name]))
    low, high = found.lead.cutoff_seconds
    assert (found.status, found.lead.failures, found.lead.hang_seconds) == ("findings", sum(RUN.failed), 60)
    assert LIMIT - 10 < low <= LIMIT <= high < LIMIT + 10
    assert abs(found.failures[0].time - STARTS[RUN.failed.index(True)]) < timedelta(seconds=1.1)


def test_without_durations_the_interval_allows_for_the_wait(tmp_path):
    found = diagnose(
        tmp_path, access=hung_log(lambda start, end, seconds, hung: common(end, "/a", 499 if hung else 200))
    )
    assert found.lead.is_of_hangs and found.lead.cutoff_seconds[0] <= LIMIT <= found.lead.cutoff_seconds[1]


def busy_log_without_durations(status, seconds, after_pauses, share):
    """Four requests a second. Those after a long pause may hang, and so may a share of the others."""
    chance, made = random.Random(1), list(requests(20_000, 7, pause_share=0.0025))
    for one in made:
        hangs = (after_pauses and one.status != 200) or chance.random() < share
        one.status, one.seconds = (status, seconds) if hangs else (200, 0.04)
    return "".join(nginx_line(one).rpartition(" ")[0] + "\n" for one in sorted(made, key=lambda one: one.end))


@pytest.mark.parametrize(
    ("hangs", "status", "cause"),
    [
        ((499, 30, True, 0), "not_proved", "none"),
        ((504, 60, True, 0), "findings", "undetermined"),
        ((500, 15, True, 0.002), "findings", "undetermined"),
        ((504, 60, False, 0.004), "findings", "undetermined"),
    ],
)
def test_a_busy_log_without_durations_cannot_show_what_a_hang_followed(tmp_path, hangs, status, cause):
    found = diagnose(tmp_path, access=busy_log_without_durations(*hangs))
    assert (found.status, found.lead.cause, found.lead.cutoff_seconds) == (status, cause, None)
    assert "no_durations" in [item.what for item in found.unchecked]
    assert next_experiment(found) == "Log each request's duration, and diagnose again."


def test_a_true_limit_stands_though_it_is_shorter_than_a_hang_may_be(tmp_path):
    run = simulate(Service(seconds=3 * DAY, visits_a_day=100, pace_seconds=20, idle_limit=30, hidden_share=0.6))
    ends = (datetime.fromtimestamp(time, UTC) for time in run.times)
    text = "".join(common(end, "/a", 504 if hung else 200) + "\n" for end, hung in zip(ends, run.failed, strict=True))
    low, high = diagnose(tmp_path, access=text).lead.cutoff_seconds
    assert low <= 30 <= high < 40


def test_lookups_that_browsers_cancel_early_in_a_visit_are_no_hangs(tmp_path):
    chance, lines = random.Random(1), []
    for start in STARTS[::6]:
        lookups = [("/suggest", 499 if chance.random() < 0.2 else 200) for _ in range(5)]
        for number, request in enumerate([("/shop", 200), *lookups, *[("/orders", 200)] * 15]):
            lines.append((start + timedelta(seconds=number**1.5), *request))
    assert diagnose(tmp_path, access="".join(common(*line) + "\n" for line in sorted(lines))).status == "clear"


def test_callers_who_give_up_at_random_are_no_finding(tmp_path):
    assert diagnose(tmp_path, access=busy_log_without_durations(499, 1, False, 0.004)).status == "clear"
    assert diagnose(tmp_path, access=busy_log_without_durations(499, 30, False, 0.004)).failures == ()


@pytest.mark.parametrize("chunk_bytes", [1000, lines.CHUNK_BYTES])
class TestLinesWithNoStatusAndNoDuration:
    @pytest.fixture(autouse=True)
    def _in_chunks(self, monkeypatch, chunk_bytes):
        monkeypatch.setattr(lines, "CHUNK_BYTES", chunk_bytes)

    def attempts(self, tmp_path, statuses):
        text = "".join(
            f"time={iso(time)} method=GET path=/orders status={status}\n"
            for time, status in zip(STARTS, statuses, strict=False)
        )
        return api.diagnose(write(tmp_path / "app.log", text)).attempts["status"].tolist()

    def test_one_for_each_request_is_its_start(self, tmp_path):
        assert self.attempts(tmp_path, [0, 200] * 60) == [200] * 60

    @pytest.mark.parametrize(
        "statuses", [[200] * 50 + [0] * 30 + [200] * 50, [200] * 60 + [0] * 60, [0] * 60 + [200] * 60, [0] * 20, [0]]
    )
    def test_a_run_of_them_is_requests_that_got_no_answer(self, tmp_path, statuses):
        assert self.attempts(tmp_path, statuses) == statuses


class TestFailedValidations:
    ANSWERED = log((start, "/a", 200) for start in STARTS)

    def validations(self, times):
        return "".join(f"{time:%F %T} WARN HikariPool-1 - Failed to validate connection Conn@1\n" for time in times)

    def test_those_that_keep_to_a_timer_point_to_a_silent_drop(self, tmp_path):
        times = [start for start, hung in zip(STARTS, RUN.failed, strict=True) if hung]
        lead = diagnose(tmp_path, access=self.ANSWERED, app=self.validations(times)).lead
        assert (lead.cause, lead.kind_of_cut, lead.is_of_hangs) == ("idle_timeout", "silence", False)

    def test_they_are_harmless_where_the_durations_show_no_wait(self, tmp_path):
        times = [start for start, hung in zip(STARTS, RUN.failed, strict=True) if hung]
        quick = self.ANSWERED.replace("\n", " rt=0.012\n")
        assert diagnose(tmp_path, access=quick, app=self.validations(times)).status == "clear"


def host_log(seed, days=14, **trouble):
    run = simulate(Service(seed=seed, seconds=days * DAY, visits_a_day=60, **trouble))
    statuses = (500 if failed else 200 for failed in run.failed)
    return log(
        (datetime.fromtimestamp(time, UTC), "/orders", status) for time, status in zip(run.times, statuses, strict=True)
    )


def test_one_log_of_three_fails(tmp_path):
    lead = diagnose(tmp_path, a=host_log(1), b=host_log(2, idle_limit=HOUR), c=host_log(3)).lead
    assert (lead.cause, lead.only_clients) == ("idle_timeout", (str(tmp_path / "b.log"),))


def test_one_log_of_two_ends_early(tmp_path):
    found = diagnose(tmp_path, a=host_log(1), b=host_log(2, days=9))
    listed = [(item.what, item.detail) for item in found.unchecked]
    assert listed == [("pooled", str(tmp_path / "*.log")), ("host_silent", str(tmp_path / "b.log"))]
    assert found.status == "not_proved"


@pytest.mark.parametrize(("hours", "what"), [(-3, "server_zone"), (5, "server_closes_unused")])
def test_a_servers_log_in_another_zone_is_said_to_be_set_aside(tmp_path, hours, what):
    run = simulate(Service(seed=2, seconds=14 * DAY, visits_a_day=60, idle_limit=HOUR))
    closes = "".join(
        f"{datetime.fromtimestamp(time + hours * HOUR, UTC):%F %T} 9 [Warning] Aborted connection {number} to db: 'a' "
        "user: 'a' host: 'a' (Got timeout reading communication packets)\n"
        for number, time in enumerate(run.idle_closes)
    )
    found = diagnose(tmp_path, access=host_log(2, idle_limit=HOUR), server=closes)
    assert (found.lead.cause, [item.what for item in found.unchecked]) == ("idle_timeout", [what])


def test_a_folder_of_logs_is_not_taken_for_the_text_of_an_error(tmp_path):
    for name in "ab":
        write(tmp_path / f"{name}.log", host_log(ord(name), idle_limit=HOUR))
    assert api.diagnose(str(tmp_path)).finding.lead.cause == "idle_timeout"
