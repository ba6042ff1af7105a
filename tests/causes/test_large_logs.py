"""A log that is too large for memory gets the same diagnosis as it would in memory. The services are simulated."""

import re

import numpy as np
import polars as pl
import pytest

from idlegap import api
from idlegap.causes import contrasts
from idlegap.core import large_arrays
from idlegap.io.tables import pieces
from idlegap.logs import request_blocks, sources
from idlegap.logs.observations import request_observations
from idlegap.logs.parsing import lines
from idlegap.logs.parsing.pairs import half_observations
from idlegap.logs.parsing.request_store import RequestStore
from tests.support.formats import FORMATS, nginx, saved
from tests.support.running import case, write
from tests.support.symptoms import simulated
from tests.support.traffic import drawn_traffic, requests_of


@pytest.fixture
def as_if_large(monkeypatch):
    def change():
        monkeypatch.setattr(pieces, "HELD_BYTES", 20_000)
        monkeypatch.setattr(large_arrays, "BLOCK", 301)
        monkeypatch.setattr(request_blocks, "SMALL_BLOCK", 100)

    monkeypatch.setattr(lines, "CHUNK_BYTES", 50_000)
    return change


def assert_same(first, second):
    assert first.finding == second.finding
    assert first.attempts.equals(second.attempts)


@pytest.mark.parametrize(
    ("kind", "form"), [("401 or 403", "nginx"), ("slow answer", "apache"), ("empty answer", "json_lines")]
)
def test_requests_on_disk_and_in_small_blocks(tmp_path, as_if_large, kind, form):
    settings = case(logs={"paths": saved(FORMATS[form](simulated(kind, 4).requests), tmp_path)})
    in_memory = api.diagnose(settings)
    assert in_memory.finding.failures
    as_if_large()
    assert_same(api.diagnose(settings), in_memory)


def test_several_hosts_in_a_period_from_the_cache(tmp_path, as_if_large):
    requests = simulated("5xx with any error", 4).requests
    for host in range(3):
        write(tmp_path / "logs" / f"web-{host}.log", nginx(requests[host::3])["access.log"])
    write(tmp_path / "case.toml", '[logs]\npaths = ["logs"]\n')
    days = sorted({failure.time.date() for failure in api.diagnose(api.load_case(tmp_path)).finding.failures})
    since, until = days[1], days[-2]
    settings = api.load_case(tmp_path).changed(report={"since": since, "until": until, "earlier_logs": False})
    in_memory = api.diagnose(settings)
    assert 0 < len(in_memory.attempts) < len(requests)
    as_if_large()
    assert_same(api.diagnose(settings), in_memory)


def test_a_long_log_without_a_last_line_break_is_not_taken_to_be_cut_short(tmp_path, as_if_large):
    as_if_large()
    text = nginx(simulated("healthy, with bots", 4).requests)["access.log"]
    assert api.diagnose(write(tmp_path / "whole.log", text.rstrip())).finding.status == "clear"
    assert api.diagnose(write(tmp_path / "cut.log", text[: text.rindex("GET")])).finding.status == "not_proved"


def test_a_sample_of_the_oddities_finds_what_all_of_them_do(tmp_path, monkeypatch):
    settings = case(logs={"paths": saved(nginx(simulated("401 or 403", 4).requests), tmp_path)})
    from_all = api.diagnose(settings).finding
    monkeypatch.setattr(contrasts, "MOST_ODD", 30)
    assert api.diagnose(settings).finding.failures == from_all.failures != ()


def test_billions_of_requests_that_a_cluster_counted(monkeypatch):
    """No test could fill a cluster so, and so each success of a table stands for thirty million."""
    with_table, weight = sources.with_table, pl.when(pl.col("status") == 200).then(30_000_000).otherwise(1)
    monkeypatch.setattr(
        sources, "with_table", lambda seen, rows, *rest: with_table(seen, rows.with_columns(stands_for=weight), *rest)
    )
    result = api.diagnose(requests_of(drawn_traffic("one bad host", 1))[0], timezone="UTC")
    busiest = result.traffic.groupby("host").stands_for.sum().max()
    assert busiest > 2**32
    assert f"{busiest:,}" in result.chart("host")._repr_html_()
    assert result.finding.lead.model_check


@pytest.mark.parametrize("size", [-5, 10**14, 10**30])
def test_a_cache_entry_with_a_wrong_size_is_parsed_again(tmp_path, size):
    write(tmp_path / "a.log", nginx(simulated("401 or 403", 4).requests[:300])["access.log"])
    write(tmp_path / "case.toml", '[logs]\npaths = ["a.log"]\n')
    cold = api.diagnose(api.load_case(tmp_path))
    (entry,) = (tmp_path / ".idlegap" / "cache").glob("*.parsed")
    entry.write_bytes(re.sub(rb'(?<=\},"size":)[0-9]+', str(size).encode(), entry.read_bytes(), count=1))
    assert str(size).encode() in entry.read_bytes()
    assert_same(api.diagnose(api.load_case(tmp_path)), cold)


@pytest.mark.parametrize("seed", range(5))
def test_the_helpers_agree_with_numpy(monkeypatch, seed):
    monkeypatch.setattr(large_arrays, "BLOCK", 7)
    chance = np.random.default_rng(seed)
    flags, numbers = chance.random(100) < 0.5, chance.integers(5, size=100)
    rows, times = np.flatnonzero(flags), np.cumsum(numbers).astype(float)
    assert large_arrays.rows_of(flags).tolist() == rows.tolist()
    assert large_arrays.counts_of(numbers, flags, 6).tolist() == np.bincount(numbers[flags], minlength=6).tolist()
    assert large_arrays.rows_by(numbers, flags)[0].tolist() == rows[np.argsort(numbers[rows], kind="stable")].tolist()
    longest = 3 + np.argsort(times[:-3] - times[3:], kind="stable")[:10]
    assert large_arrays.largest(large_arrays.steps(times, 3), 10).tolist() == longest.tolist()


def test_stored_requests_leave_memory_though_a_half_request_waits_beside_them():
    requests = pl.DataFrame({"time": np.arange(50_000.0), "line": 1, "source": "a", "format": "Rails", "pair_id": 7})
    table = pl.concat([request_observations(requests), half_observations(requests[[49_999, 7]])])
    kept = RequestStore().take_from(table)["requests"]
    assert kept.list.len().to_list() == [None, 1, 1] and kept[1][0]["time"] == 49_999
    assert sum(chunk.to_arrow().get_total_buffer_size() for chunk in kept.get_chunks()) < 10_000
