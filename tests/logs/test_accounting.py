"""Every file and record is used or counted, so a failing service is never clear. The services are simulated."""

import gzip
import json
import random

import pyarrow
import pytest

from idlegap import api
from idlegap.core.errors import IdlegapError
from tests.support.formats import FORMATS, Request, iso, nginx, nginx_line, saved, traces
from tests.support.running import answer, case, write
from tests.support.services import DAY, Service, simulate

TIMES = simulate(Service(seed=2, seconds=4 * DAY, visits_a_day=40)).times
HEALTHY = [Request(time) for time in TIMES[:-20]]
FAILING = [*HEALTHY, *(Request(time, 500) for time in TIMES[-20:])]  # only at its very end


def status_of(*paths, option="logs"):
    settings = {"logs": {"paths": list(paths)}} if option == "logs" else {"attempts": {"source": paths[0]}}
    try:
        return api.diagnose(case(**settings)).finding.status
    except IdlegapError:
        return "refused"


def only_file(form, requests):
    ((name, text),) = FORMATS[form](requests).items()
    return name, text


@pytest.mark.parametrize("form", FORMATS)
class TestEveryReader:
    def test_a_whole_healthy_file_is_clear_and_every_request_is_counted(self, tmp_path, form):
        result = api.diagnose(case(logs={"paths": saved(FORMATS[form](HEALTHY), tmp_path)}))
        assert (result.finding.status, result.finding.lead.successes) == ("clear", len(HEALTHY))

    def test_a_file_that_is_cut_inside_its_first_failure_is_not_clear(self, tmp_path, form):
        name, text = only_file(form, FAILING)
        status_at = min(at for mark in (" 500 ", ": 500", "=500", ",500,", '"500"') if (at := text.find(mark)) > 0)
        assert status_of(write(tmp_path / name, text[: status_at - random.Random(form).randrange(5)])) != "clear"

    def test_a_change_of_layout_hides_no_failure(self, tmp_path, form):
        name, text = only_file(form, HEALTHY[:300])
        for layout in ("{time} | req | orders | rc {status}\n", "rc={status} t={seconds}\n"):
            later = (layout.format(time=iso(one.time), status=one.status, seconds=one.time) for one in FAILING[300:])
            assert status_of(write(tmp_path / name, text + "".join(later))) != "clear", layout

    def test_a_wrapper_hides_no_failure(self, tmp_path, form):
        name, text = only_file(form, FAILING)
        lines = (
            json.dumps({"log": f"{line}\n", "time": iso(TIMES[0] + at)}) for at, line in enumerate(text.splitlines())
        )
        assert status_of(write(tmp_path / "wrapped.log", "\n".join(lines) + "\n")) != "clear"
        assert status_of(write(tmp_path / f"{name}.gz", gzip.compress(text.encode()))) == "findings"

    def test_the_wrong_option_or_name_hides_no_failure(self, tmp_path, form):
        name, text = only_file(form, FAILING)
        assert status_of(write(tmp_path / name, text), option="attempts") in ("findings", "refused")
        assert status_of(write(tmp_path / "some.log", text)) == "findings"

    def test_a_healthy_log_beside_it_hides_no_failure(self, tmp_path, form):
        name, text = only_file(form, FAILING)
        other = write(tmp_path / "other/proxy.log", nginx(HEALTHY)["access.log"])
        assert status_of(other, write(tmp_path / name, text)) == "findings"


def unchecked(path):
    return [item["what"] for item in answer("diagnose", path, "--tz", "UTC")[1]["unchecked"]]


@pytest.mark.parametrize("meta", [{"page": {"after": "abc"}}, {"status": "timeout"}])
def test_the_first_page_of_an_export_proves_nothing(tmp_path, meta):
    export = json.loads(only_file("datadog", HEALTHY)[1]) | {"meta": meta}
    assert unchecked(write(tmp_path / "a.json", json.dumps(export))) == ["partial_export"]


def test_traces_are_read_among_metrics_and_their_logs_are_counted(tmp_path):
    text = '{"resourceMetrics":[]}\n' + traces(HEALTHY)["traces.jsonl"]
    assert status_of(write(tmp_path / "a.json", text)) == "clear"
    assert unchecked(write(tmp_path / "b.json", text + '{"resourceLogs":[{}]}\n')) == ["otlp_logs"]


def test_a_collectors_compressed_traces_are_read(tmp_path):
    frames = [
        pyarrow.compress(line.encode(), "zstd", asbytes=True) for line in traces(FAILING)["traces.jsonl"].splitlines()
    ]
    assert status_of(write(tmp_path / "a.json", b"".join(len(one).to_bytes(4) + one for one in frames))) == "findings"


def test_a_failed_ping_in_a_served_request_is_no_failure(tmp_path):
    batches = [json.loads(line) for line in traces(HEALTHY)["traces.jsonl"].splitlines()]
    for batch in batches:
        spans = batch["resourceSpans"][0]["scopeSpans"][0]["spans"]
        database = [{"key": "db.system", "value": {"stringValue": "postgresql"}}]
        spans.append(
            spans[0] | {"kind": 3, "name": ";", "attributes": database, "status": {"code": 2, "message": "EOF"}}
        )
    found = answer("diagnose", write(tmp_path / "a.json", "\n".join(map(json.dumps, batches))))[1]
    assert (found["status"], found["recovered"]) == ("clear", len(batches))


def test_a_line_number_in_an_export_is_no_log_line(tmp_path):
    export = json.loads(only_file("datadog", FAILING)[1])
    for event in export["data"]:
        event["attributes"]["attributes"] = {"line": 42}
    assert len(answer("diagnose", write(tmp_path / "a.json", json.dumps(export)))[1]["failures"]) == 20


def test_splunks_times_may_end_in_a_zones_name(tmp_path):
    rows = (f'{iso(one.end - 8 * 3600)[:-1]} PST,"{nginx_line(one).replace(chr(34), chr(34) * 2)}"' for one in FAILING)
    found = answer("diagnose", write(tmp_path / "a.csv", "_time,_raw\n" + "\n".join(rows) + "\n"), "--tz", "UTC")[1]
    assert found["failures"][0]["time"][:19] == iso(FAILING[-20].end)[:19]


def test_echo_5_gives_its_durations_in_nanoseconds(tmp_path):
    fields = {"level": "INFO", "msg": "REQUEST", "method": "GET", "uri": "/orders", "status": 200}
    lines = (json.dumps({"time": iso(one.end), **fields, "latency": 40_000_000}, separators=",:") for one in HEALTHY)
    attempts = api.diagnose(case(logs={"paths": [write(tmp_path / "a.log", "\n".join(lines) + "\n")]})).attempts
    assert set(attempts["seconds"]) == {0.04}


def test_a_failure_that_two_records_report_counts_once(tmp_path):
    lines = []
    for one in FAILING:
        request = {"time": iso(one.end), "method": "GET", "path": one.path, "status": one.status}
        lines += [request | {"level": "error", "msg": "unhandled"}] * (one.status == 500) + [
            request | {"duration_ms": 40}
        ]
    assert (
        len(answer("diagnose", write(tmp_path / "a.log", "\n".join(map(json.dumps, lines)) + "\n"))[1]["failures"])
        == 20
    )


def test_a_log_without_times_gets_counts_and_advice(tmp_path):
    lines = (
        f'INFO:     10.0.0.1:5{number:04} - "GET /orders HTTP/1.1" {one.status} OK'
        for number, one in enumerate(FAILING)
    )
    result = api.diagnose(case(logs={"paths": [write(tmp_path / "uvicorn.log", "\n".join(lines) + "\n")]}))
    assert (result.finding.status, result.finding.undated_requests) == ("findings", {200: len(HEALTHY), 500: 20})
    assert "Log each request with its time" in " ".join(result.brief().split())
