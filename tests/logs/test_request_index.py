"""Requests that a search cluster keeps as ECS fields, with no message."""

from urllib.parse import urlsplit

import pytest

from idlegap import api
from idlegap.logs.request_index import reader
from tests.support.ecs import LIMIT, MAPPINGS, CountingProxy, busy_requests, document, line
from tests.support.notebooks import run_cells
from tests.support.running import case, write
from tests.support.search import fill, request


def diagnose(source):
    return api.diagnose(case(logs={"paths": [source]})).finding


def from_both(tmp_path, index, requests, mappings=MAPPINGS):
    """The diagnosis of the index, that of the same requests in a file, and the bytes that travelled for each."""
    fill(index, ((None, document(*request)) for request in requests), mappings=mappings)
    log = write(tmp_path / "access.log", "".join(line(*request) for request in requests))
    with CountingProxy(urlsplit(index).port) as proxy:
        found = diagnose(f"http://127.0.0.1:{proxy.port}{urlsplit(index).path}")
    return found, diagnose(log), sum(proxy.sizes) / len(requests)


def essentials(found):
    lead = found.lead
    return found.status, lead.cause, lead.is_a_race, lead.successes, [day.lookups for day in lead.days]


def agree(found, expected):
    """The file leaves out the durations of quick requests, which moves their times by 40 ms."""
    times, expected_times = ([failure.time.timestamp() for failure in one.failures] for one in (found, expected))
    return essentials(found) == essentials(expected) and times == pytest.approx(expected_times, abs=0.05, rel=0)


@pytest.mark.parametrize("trouble", ["idle timeout", "hangs", "chance", "none"])
def test_the_cluster_counts_and_the_verdict_is_the_files(tmp_path, index, trouble):
    found, expected, bytes_each = from_both(tmp_path, index, list(busy_requests(1, days=1, trouble=trouble)))
    assert agree(found, expected) and bytes_each < 20
    if trouble in ("idle timeout", "hangs"):
        assert found.lead.cutoff_seconds == pytest.approx(expected.lead.cutoff_seconds, abs=1)
        assert found.lead.cutoff_seconds[0] <= LIMIT <= found.lead.cutoff_seconds[1]


def test_a_race_is_not_lost_in_the_buckets(tmp_path, index):
    found, expected, _ = from_both(tmp_path, index, list(busy_requests(0.7, days=1, trouble="race")))
    assert agree(found, expected) and found.lead.is_a_race


def test_an_index_with_default_mappings(tmp_path, index):
    found, expected, _ = from_both(tmp_path, index, list(busy_requests(0.6, days=1)), {"dynamic": True})
    assert agree(found, expected)


def test_errors_come_from_the_documents_and_from_the_lines_beside_them(index):
    requests = list(busy_requests(0.1, days=1))
    documents = [document(*request) for request in requests]
    failed = [one for one in documents if one["http"]["response"]["status_code"] == 502]
    for one in failed[::2]:
        one["error"] = {"type": "OperationalError", "message": "MySQL server has gone away"}
    lines = [{"@timestamp": one["@timestamp"], "message": "ERROR MySQL server has gone away"} for one in failed[1::2]]
    fill(index, ((None, one) for one in (*documents, *lines)), mappings=MAPPINGS)
    found = diagnose(index)
    assert (found.lead.cause, found.lead.dead_connection, found.lead.failures) == ("idle_timeout", True, len(failed))


@pytest.mark.each_search_server
def test_a_cluster_that_forbids_patterns_sends_every_request(tmp_path, search, index, monkeypatch):
    monkeypatch.setattr(reader, "FEW_REQUESTS", 100)
    request("PUT", f"{search}/_cluster/settings", {"persistent": {"search.allow_expensive_queries": False}})
    try:
        found, expected, _ = from_both(tmp_path, index, list(busy_requests(0.1, days=1)))
    finally:
        request("PUT", f"{search}/_cluster/settings", {"persistent": {"search.allow_expensive_queries": None}})
    assert agree(found, expected)


def test_fields_that_are_aliases_are_read(tmp_path, index):
    """Elastic's mapping for OpenTelemetry keeps the values under `attributes`."""
    requests = list(busy_requests(0.6, days=1))
    own = {name: kind for name, kind in MAPPINGS["properties"].items() if name != "@timestamp"}
    aliases = {name: {"type": "alias", "path": f"attributes.{name}"} for name in own}
    mappings = {
        "properties": MAPPINGS["properties"] | {f"attributes.{name}": kind for name, kind in own.items()} | aliases
    }
    documents = (document(*request) for request in requests)
    fill(
        index,
        ((None, {"@timestamp": one.pop("@timestamp"), "attributes": one}) for one in documents),
        mappings=mappings,
    )
    log = write(tmp_path / "access.log", "".join(line(*request) for request in requests))
    assert agree(diagnose(index), diagnose(log))


def test_filebeats_haproxy_module_dates_a_request_from_its_start(index):
    def from_haproxy(time, host, path, status, seconds):
        dated_at_start = document(time, host, path, status, 0)
        return dated_at_start | {"event": {"duration": round(seconds * 1e9), "module": "haproxy"}}

    fill(index, ((None, from_haproxy(*one)) for one in busy_requests(0.1, 1, "hangs")), mappings=MAPPINGS)
    low, high = diagnose(index).lead.cutoff_seconds
    assert LIMIT - 25 < low <= LIMIT <= high


def test_the_rates_in_a_notebook_count_every_request_that_a_row_stands_for(tmp_path, index, monkeypatch):
    monkeypatch.setattr("idlegap.logs.request_index.buckets.MOST_ATTEMPTS", 10_000)
    requests = list(busy_requests(1, days=1, trouble="idle timeout"))
    fill(index, ((None, document(*request)) for request in requests), mappings=MAPPINGS)
    cells = run_cells("01", case_file=str(write(tmp_path / "case.toml", 'timezone = "UTC"')), logs=[index])
    gaps = cells.diagnosis.finding.lead.gaps
    assert len(cells.evidence) < cells.by_gap.attempts.sum() == sum(gap.failed + gap.succeeded for gap in gaps)
