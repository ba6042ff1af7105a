"""Traces, and what Datadog, Splunk and Loki export. The exports are simulated, in each service's documented shape."""

import json
from zoneinfo import ZoneInfo

import pandas as pd
import pytest
import xxhash

from idlegap import api
from idlegap.io.tables.reader import read_table
from idlegap.logs.observations import LogFingerprint
from idlegap.logs.parsing.exports import logs_in_export
from tests.logs.test_access_logs import DEAD, FAILED, LIMIT, REQUESTS, common, iso, log
from tests.support.running import CASES, answer, case, write

# Newest first. Each failed request has an error in another log.
EVENTS = [
    (time, line)
    for time, path, status in REQUESTS
    for line in [f"ERROR {DEAD}"] * (status == 500) + [common(time, path, status)]
][::-1]


def csv(**columns):
    return pd.DataFrame([{name: value(*event) for name, value in columns.items()} for event in EVENTS]).to_csv(
        index=False
    )


def json_lines(record):
    return "".join(json.dumps(record(*event)) + "\n" for event in EVENTS)


def nanoseconds(time, _line=None):
    return str(round(time.timestamp() * 1000) * 10**6)


def splunk(time, line):
    return {"_raw": line, "_time": time.isoformat(timespec="milliseconds"), "host": "web-1"}


def datadog(time, path, status):
    attributes = {"http": {"status_code": status, "url_details": {"path": path}}, "duration": 400_000}
    attributes |= {"error": {"message": DEAD}} if status == 500 else {}
    return {
        "type": "log",
        "attributes": {
            "timestamp": iso(time),
            "status": "info",
            "service": "shop",
            "message": "request done",
            "attributes": attributes,
        },
    }


EXPORTS = {
    "datadog.csv": csv(
        Date=lambda time, _: iso(time),
        Host=lambda *_: '"web-1"',
        Service=lambda *_: '"shop"',
        Content=lambda _, line: line,
    ),
    "datadog.json": json.dumps({"data": [datadog(*request) for request in reversed(REQUESTS)], "meta": {}}, indent=1),
    "splunk.csv": csv(
        _raw=lambda _, line: line,
        _time=lambda time, _: f"{time:%FT%T.%f}"[:-3] + "+0000",
        status=lambda _, line: "" if "ERROR" in line else line.split()[8],
    ),
    "splunk-export.json": json.dumps({"preview": True, "result": splunk(*EVENTS[0])})
    + "\n"
    + json_lines(lambda *event: {"preview": False, "result": splunk(*event)}),
    "splunk-results.json": json.dumps({"preview": False, "results": [splunk(*event) for event in EVENTS]}),
    "loki-api.json": json.dumps(
        {
            "status": "success",
            "data": {
                "resultType": "streams",
                "result": [{"stream": {"app": "shop"}, "values": [[nanoseconds(time), line] for time, line in EVENTS]}],
            },
        }
    ),
    "logcli.jsonl": json_lines(lambda time, line: {"labels": {"app": "shop"}, "line": line, "timestamp": iso(time)}),
    "grafana.json": json.dumps([{"line": line, "timestamp": nanoseconds(time), "fields": {}} for time, line in EVENTS]),
    "grafana.csv": csv(Time=lambda time, _: f"{time:%F %T}", Line=lambda _, line: line, tsNs=nanoseconds),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_gives_the_verdict_of_its_logs(tmp_path, name):
    _, found = answer("diagnose", "--attempts", write(tmp_path / name, EXPORTS[name]), "--tz", "UTC")
    (verdict,) = found["connections"]
    assert (found["cause"], found["dead_connection"], len(found["failures"])) == ("idle_timeout", True, len(FAILED))
    assert verdict["successes"] == len(REQUESTS) - len(FAILED)
    assert found["cutoff_seconds"][0] <= LIMIT <= found["cutoff_seconds"][1]


def test_a_line_with_no_wrapper_among_wrapped_ones_keeps_the_time_of_its_row(tmp_path):
    def line(time, text):
        return text if "ERROR" in text else f"{iso(time)} stdout F {text}"

    def failures(name, text):
        _, found = answer("diagnose", "--attempts", write(tmp_path / name, text), "--tz", "Asia/Kolkata")
        return found["dead_connection"], [(failure["time"], failure["error"]) for failure in found["failures"]]

    wrapped = csv(Date=lambda time, _: iso(time), Content=line)
    assert failures("wrapped.csv", wrapped) == failures("bare.csv", EXPORTS["datadog.csv"])


def test_an_export_keeps_the_fingerprint_that_a_history_holds(tmp_path):
    write(tmp_path / "a.csv", "Date,Host,Content\n2026-11-05T08:00:00.250Z,web-1,ERROR no price\n")
    (parsed,) = logs_in_export(read_table(tmp_path / "a.csv"), case(), ZoneInfo("Asia/Kolkata"))
    start = b"a.csv/web-1 2026-11-05T08:00:00.250000Z"
    assert parsed.fingerprint == LogFingerprint(xxhash.xxh3_64_hexdigest(start), 1)


class TestTraces:
    @pytest.mark.parametrize("option", [(), ("--attempts",)])
    def test_each_peer_has_its_own_verdict_and_no_failure_counts_twice(self, option):
        _, found = answer("diagnose", *option, CASES / "applications/node-opentelemetry/traces.json.gz", "--tz", "UTC")
        causes = sorted((verdict["name"].split()[2], verdict["cause"]) for verdict in found["connections"])
        assert causes == [("mysql", "idle_timeout"), ("mysql", "none"), ("requests", "none")]

    def traces(self, hang=False, **more):
        def span(time, _path, status):
            start, failed = int(nanoseconds(time)), status == 500
            return {
                "kind": "SPAN_KIND_CLIENT",
                "startTimeUnixNano": start,
                "endTimeUnixNano": start + (15 * 10**9 if failed and hang else 10**6),
                "attributes": [{"key": "db.system", "value": {"stringValue": "redis"}}],
                "status": {"code": "STATUS_CODE_ERROR", "message": "Broken pipe"} if failed and not hang else {},
            } | more

        return json.dumps(
            {"resourceSpans": [{"scopeSpans": [{"spans": [span(*request) for request in REQUESTS]}]}]}, indent=1
        )

    def test_the_peer_names_the_backend_and_the_duration_shows_a_hang(self, tmp_path):
        for hang in (False, True):
            lead = answer("diagnose", write(tmp_path / "a.json", self.traces(hang)))[1]["connections"][0]
            assert (lead["cause"], lead["is_of_hangs"], lead["backend"]) == (
                "idle_timeout",
                hang,
                "" if hang else "Redis",
            )

    @pytest.mark.parametrize("value", [{"doubleValue": None}, {"intValue": 1e21}, {"stringValue": 5}, {}])
    def test_an_odd_value_of_another_attribute_does_no_harm(self, tmp_path, value):
        attributes = [{"key": "db.system", "value": {"stringValue": "redis"}}, {"key": "load", "value": value}]
        _, found = answer("diagnose", write(tmp_path / "a.json", self.traces(attributes=attributes)))
        assert found["cause"] == "idle_timeout"

    def test_of_the_spans_on_one_line_the_failed_one_is_shown(self, tmp_path):
        on_one_line = json.dumps(json.loads(self.traces()))
        diagnosis = api.diagnose(case(logs={"paths": [write(tmp_path / "a.json", on_one_line)]}))
        for number, failure in enumerate(diagnosis.finding.failures):
            shown = repr(diagnosis.log_lines(number))
            assert "Broken pipe" in shown and f"{failure.time:%H:%M:%S}" in shown
        assert len(diagnosis.finding.failures) == len(FAILED)

    def test_sampled_traces_are_said_to_be(self, tmp_path):
        _, found = answer("diagnose", write(tmp_path / "a.json", self.traces(traceState="ot=th:e666")))
        assert [item["what"] for item in found["unchecked"]] == ["sampled"]

    def test_a_damaged_file_is_refused(self, tmp_path):
        status, message = answer("diagnose", write(tmp_path / "a.json", self.traces()[:-500]))
        assert (status, "not OTLP JSON" in message) == (2, True)


class TestAFixAtNoon:
    def after(self, tmp_path, since, until):
        mended = [
            (time, path, 200 if f"{time:%F %H}" >= "2026-11-05 12" else status) for time, path, status in REQUESTS
        ]
        return answer(
            "diagnose", write(tmp_path / "a.log", log(mended)), "--tz", "UTC", "--since", since, "--until", until
        )[1]

    def test_the_morning_fails_and_the_afternoon_does_not(self, tmp_path):
        morning, later = (
            self.after(tmp_path, "2026-11-05 0:00", "12:00"),
            self.after(tmp_path, "2026-11-05 12:00", "2026-11-07 12:00"),
        )
        assert morning["period"]["end"].startswith("2026-11-05T12:00")
        assert (morning["status"], later["status"], later["failures"]) == ("findings", "clear", [])

    def test_a_calm_that_is_too_short_shows_no_fix(self, tmp_path):
        first = next(time for time, _, _ in REQUESTS if f"{time:%F %H}" >= "2026-11-05 12")
        found = self.after(tmp_path, "2026-11-05T12:00", f"{first:%F %H:%M}:59.9")
        assert (found["status"], [item["what"] for item in found["unchecked"]]) == ("not_proved", ["fix_not_shown"])

    def test_a_report_takes_only_whole_days(self):
        status, message = answer("report", "--example", "--since", "2026-11-05 12:00", "--until", "2026-11-05")
        assert (status, "whole days" in message) == (2, True)
