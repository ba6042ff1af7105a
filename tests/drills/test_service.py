"""Drills on real services, through the relay and without it."""

import shlex
import sys
from dataclasses import replace
from datetime import timedelta

import pytest

from idlegap import api
from idlegap.drills.lab.server import free_port
from idlegap.drills.saved import load_experiments
from idlegap.drills.service.proof import prove_on_a_service
from idlegap.drills.service.result import Trial
from tests.remedies.catalogue import GUNICORN
from tests.remedies.drilling import Backend, drill_through_a_relay, running
from tests.support.running import ROOT, answer, process, run_example, write

SERVICE = f"{GUNICORN} awkward:app"
ONE_CUT = ("--cuts", "close", "--cut-after", 1)
FIX = "pool_pre_ping=True,"


@pytest.fixture
def backend(postgres):
    return Backend("postgres", postgres.port, "postgres")


def test_a_failing_and_then_a_passing_drill_prove_the_fix(tmp_path, backend, monkeypatch):
    write(tmp_path / "case.toml", "")
    monkeypatch.setenv("KEY", "sesame")
    options, ports = (*ONE_CUT, "--case", tmp_path, "--header", "X-Key: ${KEY}"), (free_port(), free_port())
    runs = [
        drill_through_a_relay(SERVICE, backend, *options, fix=fix, path="/private", ports=ports) for fix in ("", FIX)
    ]
    assert [(status, found["cuts"], found["proves_fix"]) for status, found in runs] == [
        (1, {"close": "failed"}, False),
        (0, {"close": "passed"}, True),
    ]
    assert api.proof(api.load_case(tmp_path)).service_trials["outcome"].tolist() == ["failed", "passed"]
    saved = "".join(file.read_text() for file in (tmp_path / "experiments").iterdir())
    assert "sesame" not in saved and "127.0.0.1" not in saved


@pytest.mark.parametrize("path", ["/cached", "/cached-beside-a-poller"])
def test_an_answer_from_a_cache_is_no_pass(backend, path):
    status, found = drill_through_a_relay(
        SERVICE.replace("--workers 2", ""), backend, *ONE_CUT, "--extra-wait", 2, path=path
    )
    assert (status, found["cuts"], found["trials"][0]["void_because"]) == (2, {"close": "void"}, "relay_unused")


@pytest.mark.parametrize(("options", "symptom"), [((), "other_content"), (("--expect", "price: 1"), "missing_text")])
def test_an_error_that_the_service_hides_is_a_failure(backend, options, symptom):
    status, found = drill_through_a_relay(SERVICE, backend, *ONE_CUT, *options, path="/swallows")
    assert (status, found["trials"][0]["symptom"]) == (1, symptom)


def test_a_wrong_number_is_a_failure_and_a_clock_is_not(backend):
    runs = [drill_through_a_relay(SERVICE, backend, *ONE_CUT, fix=fix, path="/count") for fix in ("", FIX)]
    assert [found["outcome"] for _, found in runs] == ["failed", "passed"]


def test_a_service_that_never_reconnects_and_hides_it_is_no_pass(backend):
    options = ("--cuts", "close,reset", "--cut-after", 1, "--parallel", 1)
    _, found = drill_through_a_relay(SERVICE.replace("--workers 2", ""), backend, *options, path="/stale")
    assert [trial["void_because"] for trial in found["trials"]] == ["not_replaced"] * 2


def test_a_service_that_answers_with_an_old_value_and_then_reconnects_is_no_pass(backend):
    options = ("--cuts", "close,reset", "--cut-after", 1)
    _, found = drill_through_a_relay(SERVICE.replace("--workers 2", ""), backend, *options, path="/falls-back")
    assert [trial["void_because"] for trial in found["trials"]] == ["error_hidden"] * 2


def test_without_a_relay_the_real_cutoff_is_found(backend, postgres):
    postgres.run("CREATE ROLE brief LOGIN", "ALTER ROLE brief SET idle_session_timeout = '4s'")
    port = free_port()
    try:
        with running(SERVICE, PORT=str(port), **replace(backend, user="brief").variables(postgres.port)):
            status, found = answer("drill", f"http://127.0.0.1:{port}/", "--idle", "5,0.2", "--parallel", 1)
    finally:
        postgres.run("DROP ROLE brief")
    assert (status, found["outcome"], found["cutoff_seconds"]) == (1, "failed", [0.2, 5])


def test_a_command_that_hangs_is_ended(backend):
    port, relay_port = free_port(), free_port()
    fetch = f"import urllib.request as u; u.build_opener(u.ProxyHandler({{}})).open('http://127.0.0.1:{port}/')"
    options = ("--relay", f"{relay_port}:127.0.0.1:{backend.port}", "--cuts", "silence", "--timeout", 5)
    with running(SERVICE, PORT=str(port), **backend.variables(relay_port)):
        done = process("drill", "--run", shlex.join([sys.executable, "-c", fetch]), *options, "--client", "sqlalchemy")
    assert done.returncode == 1 and "Silent drop: hung" in done.stdout
    assert "pool_recycle=1," in done.stdout and "TCP keepalives" in done.stdout


def test_the_example_in_the_help(backend, monkeypatch):
    port, relay_port = free_port(), free_port()
    monkeypatch.setenv("PAGE", f"http://127.0.0.1:{port}/")
    monkeypatch.setenv("RELAY", f"{relay_port}:127.0.0.1:{backend.port}")
    with running(SERVICE, PORT=str(port), **backend.variables(relay_port)):
        assert run_example(api.drill_service) == ""


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["URL"], "Give either --idle"),
        (["URL", "--idle", "-1"], "above 0"),
        (["URL", "--idle", "nan"], "above 0"),
        (["URL", "--relay", "5432"], "--relay takes"),
        (["URL", "--relay", "5432:localhost:5432"], "a port of its own"),
        (["URL", "--idle", "1", "--cut-after", "2"], "with --relay"),
        (["URL", "--idle", "1", "--header", "A: b\r\nC: d"], "one line"),
        (["URL", "--idle", "1", "--statement", "UPDATE a"], "only for a drill on a pipeline"),
        (["URL", "--idle", "1", "--client", "nonesuch"], "These have one"),
        (["URL", "--idle", "1", "--run", "true"], "either a URL or --run"),
        (["URL", "--idle", "1", "--wait", "0.1"], "did not work within"),
        (["--run", "idlegap-no-such-program", "--idle", "1"], "could not be run"),
        (["my-shop", "--relay", "1:a:2"], "only for a drill on a service"),
        ([], "Give the URL"),
    ],
)
def test_a_wrong_option_is_named(options, words):
    status, message = answer("drill", *(f"http://127.0.0.1:{free_port()}/" if one == "URL" else one for one in options))
    assert status == 2 and words in message


@pytest.mark.parametrize(
    ("change", "gap"),
    [
        ({}, None),
        ({"cut_after_seconds": 60}, "other_timeout"),
        ({"timeout_seconds": 999}, "easier_drill"),
        ({"parallel": 1}, "easier_drill"),
        ({"trials": (Trial("passed", 2, "close"),)}, "easier_drill"),
        ({"target": "elsewhere"}, "other_target"),
        ({"outcome": "void"}, "still_fails"),
    ],
)
def test_what_counts_as_proof(change, gap):
    before, after = load_experiments(ROOT / "data/service-example").service_drills
    assert prove_on_a_service([before, replace(after, **change)]).gap == gap
    assert prove_on_a_service([before, after, replace(before, time=after.time + timedelta(1))]).gap == "still_fails"
