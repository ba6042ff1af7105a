"""An error alone gets advice, and a dead connection is known by what happened to it."""

import json

import pytest

from idlegap import api
from idlegap.core.errors import IdlegapError
from tests.logs.test_access_logs import (
    DEAD,
    FAILED,
    REQUESTS,
    assert_finds_the_limit,
    diagnose,
    flask_errors,
    iso,
    log,
    own_log,
)
from tests.support.running import CASES, answer, case, write

TRACEBACK = f'Traceback (most recent call last):\n  File "sqlalchemy/engine/base.py", line 9\n{DEAD}\n'


def said(result):
    return " ".join(repr(result).split())


def test_a_paste_says_what_died_after_how_long_and_who_usually_cuts():
    result = api.diagnose((CASES / "logs/undated-a.log").read_text())
    assert (result.finding.lead.cause, result.finding.status) == ("undetermined", "not_proved")
    for words in ("to the database was dead", "idle for 11 h 27 min", "Connector/J", "8 h MariaDB", "idlegap drill"):
        assert words in said(result)
    assert "conntrack" not in said(result)  # its five days are longer than the connection was idle


@pytest.mark.parametrize(
    ("text", "backend", "ending", "client"),
    [
        ("MySQL server has gone away", "database", None, None),
        (TRACEBACK, "database", "close", "SQLAlchemy"),
        ("Connection reset by peer", "", "reset", None),
        ("BrokenPipeError: [Errno 32] Broken pipe", "", "reset", None),
        (
            "psycopg.OperationalError: consuming input failed: SSL error: unexpected eof while reading",
            "database",
            "close",
            "psycopg",
        ),
        ("FATAL: terminating connection due to idle-session timeout", "database", "idle_limit", None),
        (
            "rpc error: code = Unavailable desc = error reading from server: read: connection timed out",
            "gRPC",
            "silence",
            "gRPC",
        ),
        (
            "io.grpc.StatusRuntimeException: UNAVAILABLE: Keepalive failed. The connection is likely gone",
            "gRPC",
            "silence",
            "gRPC",
        ),
        ("failed to deallocate cached statement(s): conn closed", "database", None, "pgx"),
        ("Error: write CONNECTION_CLOSED db:5432", "database", None, "postgres.js"),
        (
            "prisma:error Error in PostgreSQL connection: Error { kind: Closed, cause: None }",
            "database",
            None,
            "Prisma",
        ),
        (
            "upstream connect error or disconnect/reset before headers. reset reason: connection termination",
            "http",
            "close",
            None,
        ),
        ("[proxy_http:error] AH01102: error reading status line from remote server app:80", "http", None, None),
        (
            "com.rabbitmq.client.MissedHeartbeatException: Heartbeat missing with heartbeat = 60 seconds",
            "RabbitMQ",
            "silence",
            None,
        ),
        ("redis.exceptions.ConnectionError: Connection closed by server.", "Redis", "close", "redis-py"),
    ],
)
def test_dead_connections(text, backend, ending, client):
    lead = api.diagnose(text).finding.lead
    assert (lead.dead_connection, lead.backend, lead.ending, lead.client) == (True, backend, ending, client)


@pytest.mark.parametrize(
    "text",
    [
        "OperationalError: terminating connection due to conflict with recovery",
        "OperationalError: terminating connection due to idle-in-transaction timeout",
        "pymysql.err.OperationalError: (2003, \"Can't connect to MySQL server on 'db'\")",
    ],
)
def test_errors_with_a_cause_of_their_own(text):
    result = api.diagnose(text)
    assert result.finding.lead.dead_connection is False and "a cause of its own" in said(result)


def test_an_empty_text_is_refused():
    with pytest.raises(IdlegapError, match="no timestamp"):
        api.diagnose("")


@pytest.mark.parametrize(
    ("text", "subject", "words"),
    [
        ("KeyError: 'price'", None, "suspect a connection, a token or a cache"),
        ("json: unexpected EOF", None, "not one that idlegap knows"),
        ("botocore.exceptions.ClientError: An error occurred (ExpiredToken)", "token", "Renew the credential"),
        ("jwt.ImmatureSignatureError: The token is not yet valid (iat)", "clock", "clocks synchronised"),
        ("Database 'shop' on server 'x' is not currently available. (40613)", "server", "automatic pause"),
    ],
)
@pytest.mark.parametrize("is_saved", [False, True])
def test_any_error_gets_advice(tmp_path, text, subject, words, is_saved):
    is_saved &= not text.startswith("json")  # nothing shows that a program wrote this one
    result = api.diagnose(case(logs={"paths": [write(tmp_path / "error.log", text)]}) if is_saved else text)
    assert (result.finding.lead.subject, result.finding.status) == (subject, "not_proved")
    assert words in " ".join(result.brief().split())


@pytest.mark.parametrize(
    ("line", "failures", "recovered"),
    [
        ("WARNING Retrying (Retry(total=2)) after connection broken by 'ConnectionResetError(104)': /a", 0, 1),
        ("WARN lost the link, will retry: read ECONNRESET", 0, 1),
        ("ERROR giving up after retrying 3 times: read ECONNRESET", 1, 0),
        ("INFO - Broken pipe from ('127.0.0.1', 5555)", 0, 0),
        ("INFO http: TLS handshake error from 10.0.0.1:5: read: connection reset by peer", 0, 0),
    ],
)
def test_a_retry_and_a_caller_that_left_are_no_failures(tmp_path, line, failures, recovered):
    found = diagnose(tmp_path, app=f"2026-11-02 08:00:00 {line}\n")
    assert (len(found.failures), found.recovered) == (failures, recovered)


@pytest.mark.parametrize(
    "error",
    [
        TRACEBACK,
        f"{TRACEBACK}\nDuring handling of the above exception:\n\n{TRACEBACK}",
        "Error: read ECONNRESET\n    at a (b.js:1)\n",
    ],
)
def test_an_undated_error_log_is_paired_with_the_access_log(tmp_path, error):
    found = diagnose(tmp_path, access=log(), error="listening on port 80\n" + error * len(FAILED))
    assert_finds_the_limit(found)
    assert (found.lead.dead_connection, found.unchecked) == (True, ())


def test_one_that_cannot_be_paired_is_named(tmp_path):
    found = diagnose(tmp_path, access=log(), error=TRACEBACK * 2)
    assert (found.lead.dead_connection, [(item.what, item.amount) for item in found.unchecked]) == (
        None,
        [("undated_errors", 2)],
    )


def test_an_unfamiliar_error_says_nothing_either_way(tmp_path):
    paths = [
        write(tmp_path / "a.log", log()),
        write(tmp_path / "b.log", flask_errors((time, "shop.Oops: link 7 is bad") for time in FAILED)),
    ]
    result = api.diagnose(case(logs={"paths": paths}))
    assert result.finding.lead.dead_connection is None and "Look for a lifetime" not in said(result)


PROXIES = {
    "Envoy": lambda time, path, status: (
        f'[{iso(time)}] "GET {path} HTTP/1.1" {"503 UC" if status == 500 else "200 -"} 0 9 3 - "-"'
    ),
    "a load balancer": lambda time, path, status: (
        f"http {iso(time)} app/a/1 192.0.2.1:2 10.0.0.1:80 0.000 0.001 "
        f"{'-1 502 -' if status == 500 else '0.000 200 200'} "
        f'3 4 "GET http://a:80{path} HTTP/1.1" "-"'
    ),
}


@pytest.mark.parametrize("name", PROXIES)
def test_a_proxy_says_that_its_connection_ended(tmp_path, name):
    found = diagnose(tmp_path, access=log(form=PROXIES[name]))
    assert_finds_the_limit(found)
    assert (found.lead.dead_connection, found.lead.backend) == (True, "http")


@pytest.mark.parametrize(
    "text",
    [
        own_log(f"ERROR {DEAD}"),
        "".join(
            json.dumps(
                {"time": iso(time), "level": "info", "msg": DEAD if status == 500 else "order was synced", "n": path}
            )
            + "\n"
            for time, path, status in REQUESTS
        ),
    ],
    ids=["text", "JSON"],
)
def test_a_log_with_no_known_attempts_suggests_the_option_that_reads_it(tmp_path, text):
    path = write(tmp_path / "app.log", text)
    result = api.diagnose(case(logs={"paths": [path]}))
    (suggestion,) = result.finding.logs_without_attempts
    assert "synced" in suggestion.line and f"--success '{suggestion.pattern}'" in said(result)
    _, found = answer("diagnose", path, "--tz", "UTC", "--success", suggestion.pattern)
    assert (found["cause"], found["logs_without_attempts"]) == ("idle_timeout", [])


def test_one_error_text_keeps_each_of_its_times_lines_and_files(tmp_path):
    """The time is in a wrapper, so the records' texts are exactly alike."""
    for name, hours in (("a.log", (1, 2, 3)), ("b.log", (4, 5))):
        write(tmp_path / name, "".join(f"2026-11-02T0{hour}:00:00Z stderr F ERROR {DEAD}\n" for hour in hours))
    failures = api.diagnose(case(logs={"paths": [str(tmp_path)]})).finding.failures
    places = [(failure.time.hour, failure.file[-5:], failure.line) for failure in failures]
    assert places == [(1, "a.log", 1), (2, "a.log", 2), (3, "a.log", 3), (4, "b.log", 1), (5, "b.log", 2)]
