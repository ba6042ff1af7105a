"""Drills that start a real service, and cause a cache's or a clock's bug in it."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
import time
from dataclasses import replace

import psutil
import pytest

from idlegap import api
from idlegap.causes.result import CauseVerdict
from idlegap.drills.lab.server import free_port
from idlegap.drills.saved import load_experiments
from idlegap.drills.service.content import TIMES, usual_content
from idlegap.drills.service.proof import prove_on_a_service
from idlegap.drills.service.result import Trial
from tests.remedies.catalogue import SERVICES
from tests.remedies.drilling import SERVICES_FOLDER, Backend
from tests.support.running import IDLEGAP, ROOT, needs, write

FLASK = f"exec {sys.executable} -m flask --app suspects run --port $PORT"
GUNICORN = f"{sys.executable} -m gunicorn --bind 127.0.0.1:$PORT suspects:app"
CLOCK = ("--clock", "--tz", "America/New_York")


@pytest.fixture
def drill(postgres):
    """Runs the command on a page of suspects.py. Without --clock, a relay closes connections after a second."""
    port, relay_port = free_port(), free_port()

    def run(path, *options, fixed=False, start=FLASK, as_json=True):
        variables = {"PORT": str(port), "FIXED": "1" if fixed else ""}
        if "--clock" not in options:
            variables |= Backend("postgres", postgres.port, "postgres").variables(relay_port)
            options = (
                "--relay",
                f"{relay_port}:127.0.0.1:{postgres.port}",
                "--cut-after",
                1,
                "--cuts",
                "close",
                *options,
            )
        url = f"http://127.0.0.1:{port}{path}"
        target = ["--run", path.replace("URL", f"http://127.0.0.1:{port}")] if "URL" in path else [url]
        arguments = [IDLEGAP, "drill", *target, "--start", start, *map(str, options), *["--json"] * as_json]
        done = subprocess.run(
            arguments, cwd=SERVICES_FOLDER, env=os.environ | variables, capture_output=True, text=True
        )
        said = " ".join((done.stdout + done.stderr).split())
        return done.returncode, json.loads(done.stdout) if as_json and done.stdout else said

    return run


def test_a_field_that_is_lost_beside_one_that_varies_is_named(drill):
    status, said = drill("/product", as_json=False)
    assert status == 1 and "the field prices[].amount was missing or empty" in said
    assert drill("/product", fixed=True)[0] == 0


def test_a_cached_empty_answer_fails_and_its_fix_passes_once_the_cache_has_expired(drill, tmp_path):
    write(tmp_path / "case.toml", "")
    status, found = drill("/cached-prices", "--case", tmp_path)
    assert (status, found["trials"][0]["is_cached"]) == (1, True)
    status, found = drill("/cached-prices", "--case", tmp_path, fixed=True)
    assert (status, found["proves_fix"]) == (0, True)
    assert "prices" not in "".join(file.read_text() for file in (tmp_path / "experiments").iterdir())


def test_a_cache_that_outlasts_the_extra_wait_is_no_pass(drill):
    status, found = drill("/cached-prices", "--extra-wait", 0.5, fixed=True)
    assert (status, found["trials"][0]["void_because"]) == (2, "relay_unused")


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"due": "1970-01-01"}, "due"),
        ({"ticket": 0}, "ticket"),
        ({"picks": ["None"]}, "picks[]"),
        ({"at": "09:30"}, None),
    ],
)
def test_a_fallback_value_is_seen_in_a_date_a_counter_and_a_random_list(change, field):
    good = [{"due": "2031-05-06", "ticket": n, "picks": [f"a{n}", "b"], "at": "09:29"} for n in range(1, 9)]
    found = usual_content(list(map(json.dumps, good)), TIMES).change_in(json.dumps(good[0] | change))
    assert (found and found.field) == field


def test_a_sound_service_may_say_that_an_answer_was_not_cached(drill):
    assert drill("/says-if-cached", fixed=True)[0] == 0


def test_a_slow_first_answer_fails_and_gets_no_advice_on_pools(drill):
    status, said = drill("/slow-after-a-pause", fixed=True, as_json=False)
    assert status == 1 and "over ten times the usual" in said and "no setting of a pool is advised" in said


def test_answers_that_cannot_be_compared_ask_for_an_expected_text(drill):
    status, said = drill("/never-the-same", fixed=True, as_json=False)
    assert status == 2 and "Give --expect" in said
    assert drill("/never-the-same", "--expect", "3 ", fixed=True)[0] == 0


def test_a_pass_with_fewer_cuts_than_the_failed_drill_exits_2(drill, tmp_path):
    write(tmp_path / "case.toml", "")
    assert drill("/product", "--case", tmp_path, "--cuts", "close,reset")[0] == 1
    status, found = drill("/product", "--case", tmp_path, fixed=True)
    assert (status, found["outcome"], found["status"], found["proves_fix"]) == (2, "passed", "not_proved", False)


def test_a_command_that_cannot_fail_proves_nothing(drill):
    curl = f"{needs('curl')} --noproxy '*' -s"
    status, found = drill(f"{curl} URL/says-if-cached")
    assert (status, found["trials"][0]["void_because"]) == (2, "cannot_fail")
    assert [drill(f"{curl} -f URL/says-if-cached", fixed=fixed)[0] for fixed in (False, True)] == [1, 0]


def test_a_drill_that_failed_in_another_way_than_the_logs_proves_nothing_about_them():
    before, after = load_experiments(ROOT / "data/service-example").service_drills
    refused = CauseVerdict(failures=9, cause="connection_age", subject="token", symptom="status", http_status=401)
    assert prove_on_a_service([before, after], [refused]).gap == "other_symptom"
    expired = Trial("failed", 0, symptom="status", code=401, jump="utc_midnight")
    drills = [replace(before, trials=(expired,)), replace(after, trials=(Trial("passed", 0, jump="utc_midnight"),))]
    assert prove_on_a_service(drills, [refused]).gap is None


def test_djangos_error_gets_both_fixes_with_their_conditions():
    error = 'File "django/db/utils.py"\ndjango.db.utils.OperationalError: server closed the connection unexpectedly'
    said = " ".join(str(api.diagnose(error)).split())
    assert said.index('only if OPTIONS has no "pool"') < said.index("CONN_MAX_AGE") < said.index('"min_size": 0')


def test_a_stock_node_postgres_pool_is_safe_against_any_limit_above_10_s(drill):
    needs("node")
    status, said = drill("/", "--cuts", "reset", start=SERVICES["node-postgres"].command, as_json=False)
    assert status == 1 and re.search("by itself after 1[01] s, so it is safe against any limit above that", said), said


class TestStart:
    def test_a_crash_is_a_failure_with_its_exit_status(self, drill):
        status, found = drill("/crashes")
        assert (status, found["trials"][0]["symptom"], found["trials"][0]["code"]) == (1, "crashed", 7)

    def test_a_service_that_cannot_start_shows_its_output_at_once(self, drill):
        status, said = drill("/", "--wait", 600, start="echo no such module; exit 3", as_json=False)
        assert status == 2 and "ended with status 3" in said and "no such module" in said

    def test_the_fix_is_for_the_client_in_the_services_errors(self, drill):
        status, said = drill("/says-if-cached", as_json=False)
        assert status == 1 and said.count("The fix for") == 1 and "pool_pre_ping=True," in said

    @pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
    def test_children_are_stopped_however_the_drill_ends(self, tmp_path, ending):
        ids = tmp_path / "ids"
        start = f"trap '' TERM; setsid sleep 600 & echo $$ $! > {shlex.quote(str(ids))}.new; mv {ids}.new {ids}; wait"
        arguments = [IDLEGAP, "drill", f"http://127.0.0.1:{free_port()}/", "--idle", "1", "--start", start]
        with subprocess.Popen(arguments, stderr=subprocess.DEVNULL) as drill:
            while not ids.exists():
                assert drill.poll() is None
                time.sleep(0.1)
            children = [psutil.Process(int(number)) for number in ids.read_text().split()]
            time.sleep(0.5)
            drill.send_signal(ending)
        _, left = psutil.wait_procs(children, timeout=20)
        assert [child for child in left if child.status() != psutil.STATUS_ZOMBIE] == []

    def test_it_is_one_call_in_a_test(self, postgres, monkeypatch):
        port, relay_port = free_port(), free_port()
        variables = Backend("postgres", postgres.port, "postgres").variables(relay_port)
        for name, value in (variables | {"PORT": str(port), "FIXED": "1"}).items():
            monkeypatch.setenv(name, value)
        monkeypatch.chdir(SERVICES_FOLDER)
        relay = f"{relay_port}:127.0.0.1:{postgres.port}"
        drill = api.drill_service(
            api.Case(), f"http://127.0.0.1:{port}/product", start=GUNICORN, relay=relay, cuts=["reset"]
        )
        assert drill.finding.outcome == "passed", drill


class TestClock:
    @pytest.fixture(autouse=True)
    def _has_libfaketime(self):
        needs("faketime")

    def test_a_date_in_utc_fails_after_that_midnight_and_gets_no_advice_on_pools(self, drill):
        status, said = drill("/book-today", *CLOCK, start=GUNICORN, as_json=False)
        assert status == 1 and "Midnight in UTC: failed" in said and "Local midnight: passed" in said
        assert "pool" not in said
        status, found = drill("/book-today", *CLOCK, start=GUNICORN, fixed=True)
        jumps = [trial["jump"] for trial in found["trials"]]
        assert (status, jumps) == (0, ["utc_midnight", "local_midnight", "daylight_saving"])

    def test_a_date_that_was_worked_out_at_the_start_is_stale(self, drill):
        status, found = drill("/todays-offers", *CLOCK)
        trial = found["trials"][1]
        assert (status, trial["jump"], trial["symptom"], trial["field"]) == (1, "local_midnight", "wrong_date", "day")
        assert drill("/todays-offers", *CLOCK, fixed=True)[0] == 0

    def test_a_stale_date_that_is_not_todays_is_no_pass(self, drill):
        status, found = drill("/delivery", *CLOCK)
        assert (status, found["trials"][1]["void_because"]) == (2, "date_lags")
        assert drill("/delivery", *CLOCK, fixed=True)[0] == 0

    def test_a_token_expires(self, drill):
        status, found = drill("/partner", *CLOCK)
        assert (status, {(trial["code"], trial["subject"]) for trial in found["trials"]}) == (1, {(401, "token")})

    def test_a_jump_that_does_not_reach_the_service_is_void(self, drill):
        status, found = drill("/partner", *CLOCK, start=f"unset LD_PRELOAD; {FLASK}")
        assert (status, {trial["void_because"] for trial in found["trials"]}) == (2, {"clock_not_moved"})

    def test_without_libfaketime_it_says_how_to_install_it(self, drill, monkeypatch, tmp_path):
        monkeypatch.setenv("PATH", str(tmp_path))
        status, said = drill("/book-today", *CLOCK)
        assert status == 2 and "apt-get install faketime" in said
