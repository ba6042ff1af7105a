"""A learned pattern must read each line as the formats' own patterns do."""

import json
import random

import polars as pl
import pytest

from idlegap.logs.parsing import lines, requests, templates
from idlegap.logs.parsing.reader import read_logs
from idlegap.logs.routes import PROBES
from tests.support.formats import FORMATS, Request, iso
from tests.support.running import CASES, case, write

NEVER = 10**9
ODD_PATHS = ("/", "/healthz", "/logo.png", "/ação", "/a?status=500&duration=9s", "/a%20b", "/it's", "//x", "/a\\x22b")
ODD_AGENTS = ("", "-", "kube-probe/1.29", "Googlebot/2.1", "status=503 took 5ms", "Zoë", "GET /admin HTTP/1.1", "a\\b")


def requests_in(paths, fewest, monkeypatch):
    monkeypatch.setattr(requests, "FEWEST_FOR_A_TEMPLATE", fewest)
    parsed = read_logs(case(logs={"paths": paths}))
    return pl.concat(parsed.requests_in(parsed.table).blocks()).sort(pl.col("file").cast(pl.String), "line").to_dicts()


def assert_read_alike(paths, monkeypatch):
    """Return how many templates were learned."""
    learned = []

    def templates_for(sample):
        learned.extend(found := templates.templates_for(sample))
        return found

    monkeypatch.setattr(requests, "templates_for", templates_for)
    assert requests_in(paths, 1, monkeypatch) == requests_in(paths, NEVER, monkeypatch)
    return len(learned)


def varied_requests(rng):
    def now_and_then(odd, usual):
        return rng.choice(odd) if rng.random() < 0.05 else usual

    return [
        Request(
            time=1_793_600_000 + 40 * number + rng.random(),
            status=now_and_then((101, 302, 404, 499, 500, 504), 200),
            path=now_and_then(ODD_PATHS, f"/orders/{rng.randrange(999)}"),
            seconds=now_and_then((0, 1, 31.5), rng.random() / 10),
            size=now_and_then((0, 10**10), rng.randrange(9999)),
            address=now_and_then(("::1", "2001:db8::7", "proxy.example"), f"10.1.0.{rng.randrange(200)}"),
            agent=now_and_then(ODD_AGENTS, "Mozilla/5.0 (X11; Linux)"),
        )
        for number in range(1000)
    ]


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("form", ["nginx", "apache", "haproxy", "json_lines", "logfmt"])
def test_odd_values_among_usual_ones(tmp_path, monkeypatch, form, seed):
    monkeypatch.setattr(lines, "CHUNK_BYTES", 40_000)
    files = FORMATS[form](varied_requests(random.Random(seed)))
    assert assert_read_alike([write(tmp_path / name, text) for name, text in files.items()], monkeypatch)


@pytest.mark.parametrize("folder", [path.name for path in sorted((CASES / "applications").glob("*/"))])
def test_the_logs_of_real_applications(monkeypatch, folder):
    assert_read_alike([str(path) for path in sorted((CASES / "applications" / folder).iterdir())], monkeypatch)


def as_json(**fields):
    return json.dumps({"time": "TIME", "method": "GET", "path": "/a", "status": 200} | fields, separators=(",", ":"))


CELERY = "[TIME: INFO/{}] Task a.b[ab-1] succeeded in 0.12s: None"
ENVOY = '[TIME] "GET /a HTTP/1.1" 200 - 0 95 12 - "10.9.0.1" "curl/8" "ab1" "{}" "{}"'
COMMON = '{} - - [02/Nov/2026:08:00:00 +0000] "GET /a HTTP/1.1" 200 12 "-" "curl/8" {}'
# The usual lines of a log, and then a line that is too rare to be in a sample.
RARE_LINES = {
    "a duration with decimals": (as_json(latency=0), as_json(latency=30.5)),
    "a whole number among decimals": (as_json(duration_us=1234.5), as_json(duration_us=30000000)),
    "a number that lacks its unit": (
        "time=TIME method=GET path=/a status=200 size=1.2kB",
        "time=TIME method=GET path=/a status=200 size=512",
    ),
    "a duration with a unit": (
        "time=TIME method=GET path=/a status=200 took=0",
        "time=TIME method=GET path=/a status=200 took=30.5s",
    ),
    "a path": (as_json(path="OPTIONS * HTTP/1.0"), as_json(path="GET /a HTTP/1.1")),
    "a status": (as_json(status="started"), as_json(status="queued"), as_json(status="500")),
    "an address": (as_json(client="web1"), as_json(client="10.0.0.9")),
    "no worker": (CELERY.format("ForkPoolWorker-1"), CELERY.format("MainProcess")),
    "an upstream": (ENVOY.format("a:80", "10.0.0.1:80"), ENVOY.format("10.0.0.5:80", "10.0.0.1:80")),
    "nginx's seconds": (COMMON.format("1.2.3.4", "0.1"), COMMON.format("1.2.3.4", "30.001")),
    "a second status": (as_json(res={"statusCode": 200}), as_json(res={"statusCode": 200}, status=502)),
    "a status in the message": (
        *(as_json(status="done", msg=text) for text in ("sent 1 row", "sent no rows", "upstream status=502")),
    ),
    "two statuses in the message": (
        *(as_json(status="done", msg=f"cache status=200 upstream status={status}") for status in (200, 502)),
    ),
    "a wide line": (*(as_json(**dict.fromkeys("abcdefghijklmnopq", text)) for text in ("one", "two", "and took=30s")),),
    "another format": (as_json(msg="one"), as_json(msg="two"), as_json(msg="request_failed")),
}


def log_of(tmp_path, texts):
    text = "".join(line.replace("TIME", iso(1_793_600_000 + number)) + "\n" for number, line in enumerate(texts))
    return [write(tmp_path / "a.log", text)]


@pytest.mark.parametrize("what", RARE_LINES)
def test_a_rare_line_keeps_what_the_usual_ones_lack(tmp_path, monkeypatch, what):
    *usual, rare = RARE_LINES[what]
    assert assert_read_alike(log_of(tmp_path, [*usual * 300, rare, *usual * 300]), monkeypatch)


@pytest.mark.parametrize("fewest", [1, NEVER])
def test_each_kind_of_address_is_kept_and_a_probe_is_known_anywhere_in_its_line(tmp_path, monkeypatch, fewest):
    addresses = ["1.2.3.4", "2001:db8:1::5", "::1", "host1.example.com"] * 30
    texts = [*(COMMON.format(address, '"-"') for address in addresses), COMMON.format("::1", '"kube-probe/1.2"')]
    found = requests_in(log_of(tmp_path, texts), fewest, monkeypatch)
    assert [one["address"] for one in found[:-1]] == addresses
    assert [one["route"] for one in found[-2:]] == ["/a", PROBES]


def test_an_unanswered_request_that_ends_a_long_log_is_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "CHUNK_BYTES", 1000)
    found = requests_in(log_of(tmp_path, [as_json()] * 50 + [as_json(status=0)]), NEVER, monkeypatch)
    assert len(found) == 51


@pytest.mark.parametrize("fewest", [1, NEVER])
@pytest.mark.parametrize(
    "line",
    [
        '{"time":"TIME","msg":"got status: 200, took=1ms","method":"GET","path":"/a","status":502,"duration":"31s"}',
        '{"time":"TIME","query":"status=200","msg":"url=/a.png","method":"GET","path":"/a","status":502,"took":"31s"}',
        '{"time":"TIME","referer_url":"https://a.example/a.png","method":"GET","path":"/a","status":502,"took":"31s"}',
        '{"time":"TIME","referer_url":"/a.png","req":{"method":"GET","url":"/a"},"status":502,"took":"31s"}',
        'time=TIME msg="said \\"ok\\" status=200 took=1ms" method=GET path=/a status=502 took=31s',
        'time=TIME msg="method=GET path=/a status=502 took=31s"',
    ],
)
def test_a_lines_own_fields_come_before_those_in_its_message(tmp_path, monkeypatch, fewest, line):
    found = requests_in(log_of(tmp_path, [line] * 20), fewest, monkeypatch)
    assert {(one["route"], one["status"], one["seconds"]) for one in found} == {("/a", 502, 31)}


DECOYS = {"status": 200, "path": "/b.png", "size": 1, "took": "1ms", "duration_ms": 1, "rt": 0.001, "duration_us": 9}
DURATIONS = {"took": "31s", "duration_ms": 31000, "rt": 31.0, "duration_us": 31_000_000}


def as_pairs(fields):
    return " ".join(f"{name}={value}" for name, value in fields.items())


@pytest.mark.parametrize("fewest", [1, NEVER])
@pytest.mark.parametrize("duration", DURATIONS)
def test_no_field_is_taken_from_a_message_or_a_nested_object_if_the_line_has_its_own(
    tmp_path, monkeypatch, fewest, duration
):
    own = {"method": "GET", "path": "/a", "status": 502, "size": 77, duration: DURATIONS[duration]}
    texts = [
        f'time=TIME msg="cache {as_pairs(DECOYS)}" {as_pairs(own)}',
        json.dumps({"time": "TIME", "msg": as_pairs(DECOYS), **own}),
        json.dumps({"time": "TIME", "db": {"last": {"query": DECOYS}}, **own}),
        json.dumps({"time": "TIME", "msg": as_pairs(DECOYS), "http": own}),
    ]
    found = requests_in(log_of(tmp_path, texts * 20), fewest, monkeypatch)
    assert [(one["route"], one["status"], one["bytes"], one["seconds"]) for one in found] == [("/a", 502, 77, 31)] * 80


def test_a_user_agent_does_not_set_the_duration(tmp_path, monkeypatch):
    line = COMMON.format("1.2.3.4", "30.000").replace("curl/8", "bot rt=0.001")
    assert [one["seconds"] for one in requests_in(log_of(tmp_path, [line]), NEVER, monkeypatch)] == [30]


IN_OBJECTS = {"time": "TIME", "req": {"method": "GET", "url": "/a"}, "res": {"statusCode": 502}}
DEEP = {"a": {"b": {"c": {"d": {"e": {"status": 200}}}}}}


@pytest.mark.parametrize("fewest", [1, NEVER])
@pytest.mark.parametrize(
    "line",
    [
        *(json.dumps(IN_OBJECTS | {"status": other}) for other in (200, 404, 0, None)),
        *(json.dumps({"status": other} | IN_OBJECTS) for other in (200, 404, 0, None)),
        json.dumps({"path": "/var/log/app.log"} | IN_OBJECTS),
        json.dumps({"time": "TIME", "response": {"status": 200}, "method": "GET", "path": "/a", "status": 502}),
        json.dumps({"time": "TIME", **DEEP, "method": "GET", "path": "/a", "status": 502}),
        'TIME\tINFO\trequest\t{"db":{"status":200,"path":"/b"},"method":"GET","path":"/a","status":502}',
    ],
)
def test_a_second_status_or_path_does_not_hide_a_failure(tmp_path, monkeypatch, fewest, line):
    found = requests_in(log_of(tmp_path, [line] * 20), fewest, monkeypatch)
    assert [(one["route"], one["status"]) for one in found] == [("/a", 502)] * 20


@pytest.mark.parametrize("fewest", [1, NEVER])
@pytest.mark.parametrize(
    ("name", "value", "seconds"),
    [
        *(("responseTime", "15.0s", 15), ("rt", "250ms", 0.25), ("duration_us", "2 ms", 0.002)),
        *(("duration_s", 8.9e-05, 8.9e-05), ("duration_ms", "1.5E3", 1.5), ("duration_us", 1500.5, 0.0015005)),
        *(("request_time", time, None) for time in ("2026-11-02T10:00:00Z", "02/Nov/2026:10:00:00", 1793577600.123)),
        *(
            ("service", "3s-api", None),
            ("took", "1h0m3s", 3603),
            ("duration_ms", "15,234", 0.015234),
            ("duration_us", "1,234,567", 1.234567),
        ),
        *(("duration_ms", "12,5", 0.0125), ("duration_s", "0,029", 0.029), ("took", "15,234.5ms", 15.2345)),
    ],
)
def test_a_duration_is_its_whole_value_with_its_own_unit(tmp_path, monkeypatch, fewest, name, value, seconds):
    usual = {"time": "TIME", "method": "GET", "path": "/a", "status": 200, name: 7, "ns": "shop"}
    texts = [write_as(fields) for write_as in (json.dumps, as_pairs) for fields in (usual | {name: value}, usual)]
    found = requests_in(log_of(tmp_path, texts * 20), fewest, monkeypatch)
    assert [one["seconds"] for one in found[::2]] == [seconds and pytest.approx(seconds)] * 40
    assert {one["seconds"] for one in found[1::2]} == {found[1]["seconds"]}


@pytest.mark.parametrize("fewest", [1, NEVER])
@pytest.mark.parametrize(
    ("fields", "status"),
    [
        ("status=200 resource_status=500", 200),
        ('status=200 params={"status":500}', 200),
        ("result_status=500", 500),
        ("status=200 resp_status=500", 500),
        ('answer={"status":500}', 500),
        ("status=200 http.client.status=503", 200),
        ("http.client.status=503", 503),
        ("status=200 http.response.status_code=503", 503),
        ("msg='got status=500' status=200", 200),
        ("user=o'brien msg='got status=500' status=200", 200),
        ('user=o\'brien params={"status":500} status=200', 200),
        ("msg='got status=500'", 500),
        ("filters={'q': 'x status=500'} status=200", 200),
        ("referer=/a?id=' status=502 msg='cache status=200'", 502),
        ("status=0 httpResponse.statusCode=502", 502),
        ("status=- http.server.status_code=502", 502),
    ],
)
def test_the_status_of_something_else_counts_only_if_there_is_no_other(tmp_path, monkeypatch, fewest, fields, status):
    found = requests_in(log_of(tmp_path, [f"time=TIME method=GET path=/a {fields}"] * 20), fewest, monkeypatch)
    assert [one["status"] for one in found] == [status] * 20


def test_a_method_in_the_query_does_not_hide_a_request(tmp_path, monkeypatch):
    found = requests_in(log_of(tmp_path, ["TIME INFO POST /a?_method=DELETE 502 3ms"]), NEVER, monkeypatch)
    assert [(one["method"], one["status"]) for one in found] == [("POST", 502)]


def test_lines_with_accents_fit_a_template():
    texts = [f'time={iso(1_793_600_000)} user={name} method=GET path="/ação" status=200' for name in ("Zoë", "João")]
    (template,) = templates.templates_for(texts * 3)
    fields, fits = template.read(pl.Series(texts))
    assert fits.all()
    assert fields["path"].to_list() == ["/ação"] * 2


@pytest.mark.parametrize("fewest", [1, NEVER])
@pytest.mark.parametrize(
    "line", ["TIME INFO GET /a 200 (3 séries)", "time=TIME method=GET path=/a status=200 took=5 são"]
)
def test_a_word_with_an_accent_is_no_unit(tmp_path, monkeypatch, fewest, line):
    assert [one["seconds"] for one in requests_in(log_of(tmp_path, [line] * 20), fewest, monkeypatch)] == [None] * 20
