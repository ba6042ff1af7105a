"""Every case in tests/cases, through the command line."""

import json
import shutil
from datetime import datetime

import pytest

from tests.support import mysql
from tests.support.running import CASES, answer


def cases(*groups):
    return [
        pytest.param(CASES / group, case, id=f"{group}/{case['name']}")
        for group in groups
        for case in json.loads((CASES / group / "expected.json").read_text())
    ]


def run(folder, case, monkeypatch, db=None):
    """The result, or None where the case expects a refusal and got it."""
    monkeypatch.chdir(folder)
    status, result = answer(*(db if argument == "$DB" else argument for argument in case["args"]))
    assert status in case.get("exits", [case.get("exit")]), result
    if status == 2:
        assert case["message"] in result
        return None
    return result


def assert_the_verdict(got, want):
    """Only what a case states is judged. `decided` means that the attempts themselves show the cause."""
    true, probabilities = want["causes"], got["probabilities"]
    if "failures" in want:
        assert len(got["failures"]) == want["failures"]
    if "status" in want:
        assert got["status"] in want["status"]
    assert got["cause"] not in want.get("never", ())
    if probabilities or "never" not in want:
        assert set(true) <= {got["cause"], *got["also_possible"]}
    if probabilities:
        assert got["cause"] in (true if want.get("decided") else [*true, "undetermined"])
        assert sum(probabilities.values()) == pytest.approx(1, abs=1e-4)
    if want.get("decided"):
        assert sum(probabilities[cause] for cause in true) > 0.8
    if want.get("names_both"):
        assert probabilities[got["cause"]] < 0.95 or got["connections"][0]["second_cause"]
    assert got["subject"] in want.get("subjects", [got["subject"]])
    assert not (want.get("no_dead_connection") and got["dead_connection"])
    exact = [name for name in ("server_idle_closes", "dead_connection", "only_clients") if name in want]
    assert {name: got[name] for name in exact} == {name: want[name] for name in exact}
    assert bool(got["stopped_after"]) == want.get("stopped", bool(got["stopped_after"]))
    if "cutoff" in want and probabilities:
        low, high = got["cutoff_seconds"]
        plain_low, plain_high = want.get("plain_fit_interval", (low, high))
        assert low <= want["cutoff"] <= high <= low + 3 * (plain_high - plain_low) + want["cutoff"] / 5


@pytest.mark.parametrize(("folder", "case"), cases("recorded", "logs"))
@pytest.mark.slow
def test_failures_in_logs(folder, case, monkeypatch):
    if not (got := run(folder, case, monkeypatch)):
        return
    want = case["expect"]
    if "causes" in want:
        assert_the_verdict(got, want)
        return
    for found, true in zip(got["failures"], want["failures"], strict=True):
        time, true_time = datetime.fromisoformat(found["time"]), datetime.fromisoformat(true["time"])
        assert abs(time - true_time.replace(tzinfo=true_time.tzinfo or time.tzinfo)).total_seconds() <= 1.5
        if true.get("idle_seconds") or true.get("idle_unknowable"):
            assert found["idle_seconds"] == pytest.approx(true.get("idle_seconds"), abs=1.5)
        assert all(found[name] == true[name] for name in ("key", "closed_by") if name in true)
    exact = [name for name in ("server_idle_closes", "recovered", "other_errors", "cause") if name in want]
    assert {name: got[name] for name in exact} == {name: want[name] for name in exact}
    if "cutoff" in want:
        low, high = got["cutoff_seconds"]
        assert low <= want["cutoff"] <= high <= low + want["widest"]


@pytest.mark.parametrize(("folder", "case"), cases("services", "applications", "traffic"))
@pytest.mark.slow
def test_services(folder, case, monkeypatch):
    assert_the_verdict(run(folder, case, monkeypatch), case["expect"])


@pytest.mark.parametrize(("folder", "case"), cases("incidents"))
def test_incident_lists(folder, case, monkeypatch):
    if got := run(folder, case, monkeypatch):
        assert [incident["time"][:16] for incident in got["incidents"]] == case["expect"]["times"]
        assert got["cause"] == "undetermined"


@pytest.mark.parametrize(("folder", "case"), cases("audits"))
def test_audits(folder, case, monkeypatch):
    got = run(folder, case, monkeypatch)
    assert {name: got[name] for name in case["expect"]} == case["expect"]


@pytest.mark.parametrize(("folder", "case"), cases("compares"))
def test_comparisons(folder, case, monkeypatch, mariadb, database):
    if mysql.VERSION:
        mariadb.add_sequences(" ".join(path.read_text() for path in folder.glob("*/*.sql")), database)
    if got := run(folder, case, monkeypatch, mariadb.url(database)):
        assert {name: got[name] for name in case["expect"]} == case["expect"]


@pytest.mark.parametrize(("folder", "case"), cases("reviews"))
def test_reviews(folder, case, monkeypatch):
    findings = run(folder, case, monkeypatch)["findings"]
    rules = {finding["rule"] for finding in findings}
    assert rules - {"check_may_hang"} == set(case["expect"]["found"])
    assert ("check_may_hang" in rules) == case["expect"].get("not_clear", False)
    assert all(finding["line"] and finding["fix"] and finding["message"] for finding in findings)


@pytest.mark.parametrize(("folder", "case"), cases("pipelines"))
def test_audits_through_a_pipeline(folder, case, monkeypatch):
    got, want = run(folder, case, monkeypatch), case["expect"]
    assert sorted(got["broken"] + got["stale"]) == sorted([*want["wrong"], *want.get("wrong_or_unchecked", ())])
    assert (got["missing"], got["orphaned"], got["unchecked_fields"]) == (want["missing"], want["orphaned"], [])


@pytest.mark.parametrize(("folder", "case"), cases("copiers"))
def test_the_copiers_health(folder, case, monkeypatch):
    got, want = run(folder, case, monkeypatch), case["expect"]
    assert [rejection["key"] for rejection in got["rejected"]] == want["rejected"]
    assert [{"start": stall["start"][:19], "ended": bool(stall["end"])} for stall in got["stalls"]] == want["stalls"]
    assert (got["status"] == "findings") == bool(want["rejected"] or want["stalls"])


@pytest.mark.parametrize(("folder", "case"), cases("hazards"))
@pytest.mark.slow
def test_hazards(folder, case, tmp_path, monkeypatch):
    original = folder / case["name"]
    copy = shutil.copytree(original, tmp_path / "case")
    monkeypatch.chdir(copy)
    if "before" in case:
        answer(*case["before"])
    result = run(copy, case, monkeypatch)
    assert {name: result[name] for name in case.get("expect", {})} == case.get("expect", {})
    for name in case.get("keeps", []):
        assert (copy / name).read_bytes() == (original / name).read_bytes()
    for pattern, texts in case.get("never", {}).items():
        files = [path for path in copy.glob(pattern) if path.is_file()]
        assert files and not [(path, text) for path in files for text in texts if text.encode() in path.read_bytes()]
    assert {name: len(result[name]) for name in case.get("counts", {})} == case.get("counts", {})
