"""Access logs as attempts, alone and with the service's other logs."""

import json
import random
from datetime import UTC, datetime, timedelta

import pytest

from idlegap import api
from idlegap.logs.parsing import lines
from tests.support.running import answer, case, write
from tests.support.services import DAY, HOUR, START, Service, simulate

LIMIT = 1800
RUN = simulate(Service(seconds=6 * DAY, visits_a_day=25, idle_limit=LIMIT, workers=2))
REQUESTS = [
    (datetime.fromtimestamp(time, UTC), f"/orders/{number}", 500 if failed else 200)
    for number, (time, failed) in enumerate(zip(RUN.times, RUN.failed, strict=True))
]
FAILED = [time for time, _, status in REQUESTS if status == 500]
DEAD = "psycopg2.OperationalError: server closed the connection unexpectedly"


def common(time, path, status, agent="Mozilla/5.0"):
    return f'192.0.2.1 - - [{time:%d/%b/%Y:%T %z}] "GET {path} HTTP/1.1" {status} 12 "-" "{agent}"'


def iso(time):
    return f"{time:%FT%T.%f}Z"


FORMATS = {
    "nginx": common,
    "Apache with a virtual host": lambda *request: "shop.example:443 " + common(*request),
    "behind two proxies": lambda *request: "203.0.113.9, " + common(*request),
    "Werkzeug": lambda time, path, status: f'127.0.0.1 - - [{time:%d/%b/%Y %T}] "GET {path} HTTP/1.1" {status} -',
    "Django": lambda time, path, status: f'[{time:%d/%b/%Y %T}] "GET {path} HTTP/1.1" {status} 12',
    "uvicorn in Docker": lambda time, path, status: json.dumps(
        {"log": f'INFO:     10.0.0.1:5 - "GET {path} HTTP/1.1" {status} OK\n', "stream": "stdout", "time": iso(time)}
    ),
    "nginx as JSON": lambda time, path, status: json.dumps(
        {"time_local": f"{time:%d/%b/%Y:%T %z}", "request": f"GET {path} HTTP/1.1", "status": str(status)}
    ),
    "JSON with a timestamp": lambda time, path, status: json.dumps(
        {"@timestamp": iso(time), "request_method": "GET", "request_uri": path, "status": status, "request_time": 0.01}
    ),
    "a line inside JSON": lambda time, path, status: json.dumps(
        {"timestamp": iso(time), "logger": "uvicorn.access", "message": f'10.0.0.1:5 - "GET {path} HTTP/1.1" {status}'}
    ),
    "Caddy": lambda time, path, status: json.dumps(
        {"level": "info", "ts": time.timestamp(), "request": {"method": "GET", "uri": path}, "status": status}
    ),
    "pino": lambda time, path, status: json.dumps(
        {"time": int(time.timestamp() * 1000), "req": {"method": "GET", "url": path}, "res": {"statusCode": status}}
    ),
    "Heroku's router": lambda time, path, status: (
        f'{time.isoformat()} heroku[router]: at=info method=GET path="{path}" dyno=web.1 status={status} bytes=12'
    ),
    "Application Load Balancer": lambda time, path, status: (
        f"https {iso(time)} app/shop/50dc 192.0.2.1:2817 10.0.0.1:80 0.000 0.004 0.000 {status} {status} 34 366 "
        f'"GET https://shop.example:443{path} HTTP/1.1" "curl/8" - - arn:aws:x "Root=1-58" "-" "-" 0 {iso(time)}'
    ),
    "Classic Load Balancer": lambda time, path, status: (
        f"{iso(time)} shop 192.0.2.1:2817 10.0.0.1:80 0.00007 0.001 0.00005 {status} {status} 0 29 "
        f'"GET http://shop.example:80{path} HTTP/1.1" "curl/8" - -'
    ),
    "HAProxy": lambda time, path, status: (
        f"192.0.2.1:33317 [{time:%d/%b/%Y:%T}.655] web shop/one 1/0/3/6/10 {status} 27 - - ---- 1/1/1/1/0 0/0 "
        f'"GET {path} HTTP/1.1"'
    ),
}


def log(requests=REQUESTS, form=common):
    return "".join(form(*request) + "\n" for request in sorted(requests, key=lambda request: request[0]))


def flask_errors(errors):
    trace = 'Traceback (most recent call last):\n  File "app.py", line 9, in order\n    return find(key)\n'
    return "".join(
        f"[{time:%F %T},461] ERROR in app: Exception on /orders/1 [GET]\n{trace}{text}\n"
        for time, text in sorted(errors)
    )


def diagnose(folder, **logs):
    paths = [write(folder / f"{name}.log", text) for name, text in logs.items()]
    return api.diagnose(case(logs={"paths": paths})).finding


def assert_finds_the_limit(found):
    assert (found.lead.cause, found.lead.failures) == ("idle_timeout", len(FAILED))
    assert 0.7 * LIMIT < found.lead.cutoff_seconds[0] <= LIMIT <= found.lead.cutoff_seconds[1] < 1.3 * LIMIT


def every_minute(path, *agent):
    return [(datetime.fromtimestamp(START + tick, UTC), path, 200, *agent) for tick in range(0, 6 * DAY, 60)]


@pytest.mark.parametrize("name", FORMATS)
def test_each_format_needs_no_option(tmp_path, name):
    found = diagnose(tmp_path, access=log(form=FORMATS[name]))
    assert_finds_the_limit(found)
    assert (found.lead.successes, found.lead.dead_connection) == (len(REQUESTS) - len(FAILED), None)
    assert (len(found.connections), found.unchecked) == (1, ())


@pytest.mark.parametrize(
    "noise",
    [
        every_minute("/healthz"),
        every_minute("/api/v1/ping?x=1"),
        every_minute("/orders/1", "ELB-HealthChecker/2.0"),
        every_minute("/static/app.js"),
        every_minute("/"),
        every_minute("/some-odd-check"),
        [(time, "/wp-login.php", 404) for time, _, _ in every_minute("/")],
    ],
    ids=lambda noise: " ".join(map(str, noise[0][1:])),
)
def test_requests_that_touch_nothing_do_not_hide_the_gaps(tmp_path, noise):
    assert_finds_the_limit(diagnose(tmp_path, access=log([*REQUESTS, *noise])))


def test_a_route_that_never_fails_may_be_a_use_all_the_same(tmp_path):
    later = [
        (time, "/cart/1" if status == 200 and number % 2 else path, status)
        for number, (time, path, status) in enumerate(REQUESTS)
    ]
    assert_finds_the_limit(diagnose(tmp_path, access=log(later)))


def test_failed_health_checks_get_a_verdict_of_their_own(tmp_path):
    checks = [
        (time, path, 503 if 4000 < number < 4020 else 200)
        for number, (time, path, _) in enumerate(every_minute("/health"))
    ]
    found = diagnose(tmp_path, access=log([*REQUESTS, *checks]))
    assert_finds_the_limit(found)
    assert [(own.failures, own.cause) for own in found.connections[1:]] == [(19, "unrelated")]


def test_a_log_is_read_alike_in_one_chunk_and_in_many(tmp_path, monkeypatch):
    path = write(tmp_path / "access.log", log([*REQUESTS, *every_minute("/healthz"), *every_minute("/")]))
    whole = api.diagnose(case(logs={"paths": [path]})).attempts
    monkeypatch.setattr(lines, "CHUNK_BYTES", 200_000)
    assert api.diagnose(case(logs={"paths": [path]})).attempts.equals(whole)


def test_a_request_that_hung_counts_from_its_start(tmp_path):
    def form(time, path, status):
        seconds = 930 if status == 500 else 0.01
        return json.dumps(
            {
                "time": iso(time + timedelta(seconds=seconds)),
                "method": "GET",
                "uri": path,
                "status": status,
                "request_time": seconds,
            }
        )

    assert_finds_the_limit(diagnose(tmp_path, access=log(form=form)))


def test_calls_that_the_program_makes_are_not_its_requests(tmp_path):
    line = '2026-11-02 08:00:00 DEBUG http://stock.example:80 "GET /a HTTP/1.1" 200 12\n'
    assert diagnose(tmp_path, app=line).lead.successes == 0


def test_no_secret_in_a_path_or_an_error_is_kept(tmp_path):
    requests = [(time, f"{path}?password=hunter2x", status) for time, path, status in REQUESTS]
    errors = flask_errors((time, "ValueError: bad postgres://app:hunter2x@db/shop") for time in FAILED)
    assert "hunter2x" not in repr(diagnose(tmp_path, access=log(requests), error=errors))


class TestWithAnErrorLog:
    @pytest.mark.parametrize(
        ("error", "words"),
        [
            (DEAD, "connection to the database is closed"),
            ("redis.exceptions.ConnectionError: Connection closed by server.", "connection to Redis is closed"),
            ("pymongo.errors.AutoReconnect: db:27017: connection closed", "connection to MongoDB is closed"),
            (
                "requests.exceptions.ConnectionError: ('Connection aborted.', RemoteDisconnected('Remote end closed'))",
                "connection to an HTTP service is closed",
            ),
            (
                "elastic_transport.ConnectionError: Connection error caused by: ConnectionResetError(104, "
                "'Connection reset by peer')",
                "connection to Elasticsearch is closed",
            ),
            ("auth.TokenExpired: the token has expired", "The suspect is a token"),
            ("shop.CacheMiss: 'rates' is not in the cache", "The suspect is a cache"),
            ("jwt.ImmatureSignatureError: The token is not yet valid (iat)", "The suspect is a clock"),
            ("shop.Oops: order 17 went wrong", "Nothing shows what expired"),
        ],
    )
    def test_the_errors_say_what_expired(self, tmp_path, error, words):
        paths = [
            write(tmp_path / "access.log", log()),
            write(tmp_path / "error.log", flask_errors((time, error) for time in FAILED)),
        ]
        result = api.diagnose(case(logs={"paths": paths}))
        assert_finds_the_limit(result.finding)
        said = " ".join(repr(result).split())
        assert words in said and ("database" in said) is (error == DEAD)
        assert result.to_dict()["dead_connection"] is (None if "Nothing shows" in words else words.endswith("closed"))
        assert [(kind.count, kind.example) for kind in result.finding.errors] == [(len(FAILED), error)]

    def test_each_kind_of_error_has_its_own_verdict(self, tmp_path):
        passed = [number for number, request in enumerate(REQUESTS) if request[2] == 200]
        random.Random(1).shuffle(passed)
        bugs = {number: f"KeyError: 'order-{number}'" for number in passed[::3]}
        deadlocks = dict.fromkeys(passed[1::60], "psycopg2.errors.DeadlockDetected: deadlock detected")
        texts = bugs | deadlocks
        requests = [
            (time, path, 500 if number in texts else status) for number, (time, path, status) in enumerate(REQUESTS)
        ]
        errors = [*((time, DEAD) for time in FAILED), *((REQUESTS[number][0], text) for number, text in texts.items())]
        found = diagnose(tmp_path, access=log(requests), error=flask_errors(errors))
        assert len(bugs) > len(FAILED) and found.lead.cause == "idle_timeout"
        assert [
            (kind.template[:9], kind.count, kind.is_failure, kind.cause == "idle_timeout") for kind in found.errors
        ] == [
            ("KeyError:", len(bugs), True, False),
            ("", len(FAILED), True, True),
            ("psycopg2.", len(deadlocks), False, False),
        ]
        assert (len(found.failures), found.other_errors) == (len(bugs) + len(FAILED), len(deadlocks))

    def test_in_one_stream_with_the_requests(self, tmp_path):
        trace = f'ERROR:    Exception in ASGI application\nTraceback (most recent call last):\n  File "a.py"\n{DEAD}\n'
        text = "".join(common(*request) + "\n" + trace * (request[2] == 500) for request in REQUESTS)
        found = diagnose(tmp_path, app=text)
        assert_finds_the_limit(found)
        assert (len(found.failures), found.lead.dead_connection) == (len(FAILED), True)

    def test_in_another_zone(self, tmp_path):
        found = diagnose(
            tmp_path, access=log(), error=flask_errors((time - timedelta(hours=3), DEAD) for time in FAILED)
        )
        assert_finds_the_limit(found)
        assert [(item.what, item.amount) for item in found.unchecked] == [("log_moved", 3 * HOUR)]

    def test_a_proxy_logs_the_same_requests_again(self, tmp_path):
        errors = flask_errors((time, DEAD) for time in FAILED)
        found = diagnose(tmp_path, gunicorn=log(), nginx=log([*REQUESTS, *every_minute("/logo.png")]), error=errors)
        assert_finds_the_limit(found)
        assert (len(found.failures), len(found.connections)) == (len(FAILED), 1)

    def test_that_of_another_service_stays_apart(self, tmp_path):
        found = diagnose(
            tmp_path, access=log(), error=flask_errors((time + timedelta(seconds=333), DEAD) for time in FAILED[:5])
        )
        assert {(own.failures, own.dead_connection) for own in found.connections} == {(len(FAILED), None), (5, True)}

    def test_the_case_can_name_the_service(self, tmp_path):
        """Each dead connection was caught, so no request failed, and nothing lines up."""
        answered = log((time, path, 200) for time, path, _ in REQUESTS)
        paths = [
            write(tmp_path / "a.log", answered),
            write(tmp_path / "b.log", flask_errors((time, DEAD) for time in FAILED)),
        ]
        found = api.diagnose(case(logs={"sources": [{"paths": paths, "service": "shop"}]})).finding
        assert_finds_the_limit(found)
        assert [own.name for own in found.connections] == ["shop"]

    def test_a_cutoff_of_redis_is_not_the_databases(self, tmp_path):
        error = "redis.exceptions.ConnectionError: Connection closed by server."
        paths = [
            write(tmp_path / "a.log", log()),
            write(tmp_path / "b.log", flask_errors((time, error) for time in FAILED)),
        ]
        pool = write(tmp_path / "pool.properties", "spring.datasource.hikari.max-lifetime=600000\n")
        assert api.review(case(logs={"paths": paths}, pipeline={"paths": [pool]})).finding.measured_seconds is None


def own_log(failure):
    return "".join(
        f"{time:%F %T.%f} " + (failure if status == 500 else "INFO synced") + f" order {path}\n"
        for time, path, status in REQUESTS
    )


def test_patterns_need_no_case_file(tmp_path):
    path = write(tmp_path / "a.log", own_log("INFO gave up on"))
    _, found = answer("diagnose", path, "--success", "synced", "--failure", "gave up", "--tz", "UTC")
    assert (found["cause"], len(found["failures"]), found["dead_connection"]) == ("idle_timeout", len(FAILED), None)


def test_an_unknown_error_is_a_failure_once_it_keeps_to_a_timer(tmp_path):
    noise = "".join(
        f"{time + timedelta(seconds=77):%F %T} ERROR no mail for {path}\n" for time, path, _ in REQUESTS[::40]
    )
    path = write(tmp_path / "a.log", "".join(sorted((own_log("ERROR session is gone for") + noise).splitlines(True))))
    result = api.diagnose(case(logs={"paths": [path], "success": "synced"}))
    assert_finds_the_limit(result.finding)
    assert [(kind.template, kind.is_failure) for kind in result.finding.errors] == [
        ("session is gone for order …", True),
        ("no mail for …", False),
    ]
    assert result.attempts["failed"].sum() == len(result.failures) == len(FAILED)


def test_one_late_day_settles_day_and_month_for_the_whole_file(tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "CHUNK_BYTES", 2000)
    days = [2] * 200 + [13] + [1] * 200
    text = "".join(f"{day:02}/{12 if day == 1 else 11}/2026 08:00:00 INFO at work\n" for day in days)
    covered = diagnose(tmp_path, app=text).logs_cover
    assert (f"{covered.start:%F}", f"{covered.end:%F}") == ("2026-11-02", "2026-12-01")


@pytest.mark.parametrize(
    "line",
    [
        "2026-11-02 08:00:00.120 UTC [77] app@shop FATAL:  {}",
        "2026-11-02 08:00:00 UTC:10.0.0.1(4242):app@shop:[77]:FATAL:  {}",
        "2026-11-02 08:00:00 -03 [77]: [1-1] user=app,db=shop,app=[unknown],client=10.0.0.1 FATAL:  {}",
        '2026-11-02 08:00:00.120 UTC,"app","shop",77,"10.0.0.1:4242",65.1,1,"idle",,3/0,0,FATAL,57P05,"{}",,,',
        '{{"timestamp":"2026-11-02 08:00:00.120 UTC","pid":77,"error_severity":"FATAL","message":"{}"}}',
    ],
)
def test_postgresqls_idle_closes_are_no_failures(tmp_path, line):
    found = diagnose(tmp_path, server=line.format("terminating connection due to idle-session timeout") + "\n")
    assert (found.server_idle_closes, found.failures, found.connections) == (1, (), ())


def test_a_client_that_quotes_postgresql_has_failed(tmp_path):
    line = (
        "2026-11-02 08:00:00 UTC ERROR PG::ConnectionBad: FATAL:  terminating connection due to idle-session timeout\n"
    )
    found = diagnose(tmp_path, app=line)
    assert (found.server_idle_closes, len(found.failures)) == (0, 1)


@pytest.mark.parametrize("lost", [0, 1])
def test_tracebacks_without_times_are_dated_by_the_failed_requests_and_never_counted_twice(tmp_path, lost):
    traceback = f"Internal Server Error: /orders/1\nTraceback (most recent call last):\n  File 'views.py'\n{DEAD}\n"
    start = f"[{REQUESTS[0][0]:%F %T %z}] [7] [INFO] Starting gunicorn 23.0.0\n"
    errors = write(tmp_path / "error.log", start + traceback * (len(FAILED) - lost))
    access = write(tmp_path / "access.log", "".join(common(*request) + "\n" for request in REQUESTS))
    _, found = answer("diagnose", access, errors, "--tz", "UTC")
    assert (found["cause"], len(found["failures"])) == ("idle_timeout", len(FAILED))
    assert found["dead_connection"] is (None if lost else True)
    assert [item["what"] for item in found["unchecked"]] == ["undated_errors"] * lost


def lasting(seconds):
    """Return a log form in which each failed request takes this long. The line has the time at which it ended."""

    def form(time, path, status):
        took = seconds if status == 500 else 0.05
        return f"{common(time + timedelta(seconds=took), path, status)} rt={took:.3f}"

    return form


def test_connects_that_are_refused_after_a_pause_are_no_hangs(tmp_path):
    refused = 'psycopg2.OperationalError: connection to server at "db", port 5432 failed: Connection refused'
    found = diagnose(tmp_path, access=log(form=lasting(0.05)), app=flask_errors((time, refused) for time in FAILED))
    assert (found.lead.cause, found.lead.subject, found.lead.is_of_hangs) == ("idle_timeout", "server", False)


@pytest.mark.parametrize(("seconds", "hang_seconds"), [(30, 30), (0.05, None)])
def test_a_web_server_that_closes_after_a_long_wait_has_hung(tmp_path, seconds, hang_seconds):
    closed = "[error] 31#31: *9 upstream prematurely closed connection while reading response header from upstream"
    errors = "".join(f"{time + timedelta(seconds=seconds):%Y/%m/%d %T} {closed}\n" for time in FAILED)
    lead = diagnose(tmp_path, access=log(form=lasting(seconds)), error=errors).lead
    assert (lead.cause, lead.is_of_hangs, lead.hang_seconds) == ("idle_timeout", bool(hang_seconds), hang_seconds)
