import json
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from types import SimpleNamespace

import pytest
import tomli_w

from idlegap import api
from idlegap.core.errors import IdlegapError
from idlegap.drills import plan, run
from idlegap.drills.lab.server import private_server
from idlegap.drills.lab.shop import create_shop
from idlegap.drills.plan import plan_drill
from idlegap.drills.proof import prove
from idlegap.drills.saved import load_experiments
from tests.support.running import CASES, ROOT, needs, process, run_example, write

pytestmark = pytest.mark.server

TOUCH = "UPDATE products SET updated_at = NOW(6) WHERE id = 1"
WAIT_TIMEOUT = 6  # seconds; on a busy machine, the pause between two edits must still be shorter


@pytest.fixture(scope="module")
def server():
    needs("mariadbd")
    with private_server(f"--wait-timeout={WAIT_TIMEOUT}") as server:
        yield server


@pytest.fixture
def staging(tmp_path, server, index):
    database = create_shop(server)
    settings = {"url": server.url(database), "index": index, "statement": TOUCH, "key": 1, "wait_seconds": 4}
    write(tmp_path / "case.toml", tomli_w.dumps({"drill": settings}))

    @contextmanager
    def copier(**options):
        command = [
            sys.executable,
            "-m",
            "tests.support.copier_process",
            server.url(database),
            index,
            tmp_path / "copier.log",
            json.dumps(options),
        ]
        with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=ROOT) as running:
            try:
                assert running.stdout.readline() == b"ready\n"
                yield SimpleNamespace(database=database, send_signal=running.send_signal)
            finally:
                running.kill()

    return copier


def test_a_fix_is_proved_only_by_a_complete_edit_after_a_failure(tmp_path, staging):
    seen = []
    for options in ({}, {"guard": True}, {"validate_after": 1}):
        with staging(**options):
            done = process("drill", tmp_path, "--yes", "--json", "--log", tmp_path / "copier.log")
        found = json.loads(done.stdout)
        seen.append(
            (done.returncode, found["first_edit"], found["second_edit"], found["proves_fix"], found["proves_guard"])
        )
    assert seen == [
        (1, "broken", "complete", False, False),
        (1, "absent", "complete", False, True),
        (0, "complete", "complete", True, False),
    ]


def test_a_longer_cache_is_outwaited_and_staging_is_not_called_production(tmp_path, staging):
    pipeline = write(tmp_path / "a.conf", "filter { jdbc_streaming { cache_expiration => 9 } }")
    production = {"environment": "production", "database": {"url": "mysql://reader@db.example/shop"}}
    with staging(cache_seconds=9):
        result = api.drill(api.load_case(tmp_path, pipeline={"paths": [pipeline]}, **production), lambda plan: True)
    assert (result.finding.first_edit, result.finding.second_edit) == ("broken", "complete")
    assert "production" not in f"{result} {result.to_dict()}"


@pytest.fixture
def drill_with(tmp_path, monkeypatch):
    """A drill after one that failed. `meanwhile` is done shortly before its wait ends, after the server's cut."""
    failed = load_experiments(CASES / "stored").drills[0]
    # The pause before the second edit must stay below the server's timeout, as it does on a real one.
    monkeypatch.setattr(plan, "DEFAULT_CACHE_SECONDS", 1)

    def drill(meanwhile=lambda: None, **settings):
        def disturbed(seconds):
            time.sleep(max(seconds - 1.4, 0))
            meanwhile()
            time.sleep(1.4)

        monkeypatch.setattr(run, "wait_with_progress", disturbed)
        found = api.drill(api.load_case(tmp_path, drill=settings), lambda _: True).finding
        before = replace(
            failed, time=found.time - timedelta(hours=1), target=found.target, wait_timeout=WAIT_TIMEOUT, idle_seconds=1
        )
        return found.outcome, found.void_because, [item.what for item in found.unchecked], prove([before, found]).gap

    return drill


def test_another_edit_voids_the_trial(staging, server, drill_with):
    with staging() as copier:
        found = drill_with(lambda: server.run(TOUCH.replace("id = 1", "id = 2"), database=copier.database))
    assert found[:2] == ("void", "other_edits")


def test_a_products_other_documents_do_not_void_the_trial(staging, drill_with):
    with staging(validate_after=1, cache_seconds=1, languages=["_en", "_de"]):
        assert drill_with(log="copier.log", key="1_en") == ("passed", None, [], None)


def test_a_failed_lookup_that_the_pipeline_hides_fails_the_drill(staging, drill_with):
    with staging(hides_failures=True, logs_lookups=True, cache_seconds=1):
        assert drill_with(log="copier.log") == ("failed", None, [], "still_fails")


def test_an_edit_that_a_cache_answered_proves_nothing(staging, drill_with):
    with staging(cache_seconds=300):
        assert drill_with(log="copier.log") == ("passed", None, ["lookup_not_seen"], "not_witnessed")


def test_a_copier_that_reconnects_during_the_wait_proves_nothing(staging, drill_with):
    with staging(logs_lookups=True, cache_seconds=1) as copier:
        found = drill_with(lambda: copier.send_signal(signal.SIGUSR1), log="copier.log")
    assert found == ("passed", None, ["reconnected"], "not_witnessed")


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        ("copier.log", ("void", "copier_restarted", ["void_trial"], "still_fails")),
        ("", ("passed", None, ["success_not_seen", "restart_not_seen"], "not_witnessed")),
        (
            str(CASES / "recorded" / "logstash-plain.log"),
            ("passed", None, ["success_not_seen", "restart_not_seen"], "not_witnessed"),
        ),
    ],
    ids=["its own log", "no log", "a log that it is not writing"],
)
def test_a_restart_during_the_wait_proves_nothing(staging, drill_with, log, expected):
    with staging(cache_seconds=1) as copier:
        assert drill_with(lambda: copier.send_signal(signal.SIGUSR2), log=log) == expected


@pytest.mark.parametrize("fix", [{"keep_alive_every": 1}, {"renew_after": 1.2}])
def test_a_fix_that_keeps_the_connection_busy_is_proved_by_the_lookups_own_lines(staging, drill_with, fix):
    with staging(logs_lookups=True, cache_seconds=1, **fix):
        assert drill_with(log="copier.log", idle_seconds=WAIT_TIMEOUT + 2) == ("passed", None, [], None)


def test_an_account_that_cannot_see_the_copiers_connections_proves_nothing(staging, server, drill_with):
    with staging(logs_lookups=True, cache_seconds=1) as copier:
        account = f"{copier.database}@'127.0.0.1'"
        server.run(f"CREATE USER {account}", f"GRANT SELECT, UPDATE ON {copier.database}.* TO {account}")
        url = f"mysql://{copier.database}@127.0.0.1:{server.port}/{copier.database}"
        found = drill_with(lambda: copier.send_signal(signal.SIGUSR1), log="copier.log", url=url)
    assert found == ("passed", None, ["connections_not_seen"], "not_witnessed")


def test_a_pass_that_the_first_release_saved_is_no_proof():
    assert prove(load_experiments(CASES / "stored").drills).gap == "not_witnessed"


def test_a_fix_on_one_system_does_not_vouch_for_another_that_still_fails():
    before, after = load_experiments(CASES / "stored").drills
    after = replace(after, lookup_ran=True, lookup_succeeded=True, kept_running=True, saw_connections=True)
    assert prove([replace(before, target="production"), before, after]).gap == "fails_elsewhere"


def test_nothing_is_written_without_consent_or_to_several_rows(tmp_path, staging, server):
    with staging() as copier:
        database = copier.database
        before = server.run("SELECT * FROM products", database=database)
        done = process("drill", tmp_path, input="")
        assert (done.returncode, TOUCH in done.stderr, server.password in done.stderr) == (2, True, False)
        for statement, words in (
            (TOUCH.replace("= 1", "> 0"), "rolled back"),
            ("DELETE FROM products", "one UPDATE"),
            (f"{TOUCH}; {TOUCH}", "one UPDATE"),
        ):
            with pytest.raises(IdlegapError, match=words):
                api.drill(api.load_case(tmp_path, drill={"statement": statement}), lambda plan: True)
        assert server.run("SELECT * FROM products", database=database) == before
        server.run("CREATE TABLE plain ENGINE=MyISAM SELECT * FROM products", database=database)
        with pytest.raises(IdlegapError, match="cannot roll that back"):
            api.drill(api.load_case(tmp_path, drill={"statement": "UPDATE plain SET name = 'x'"}), lambda plan: True)
        assert server.run("SELECT * FROM plain", database=database) == before


@pytest.mark.parametrize(
    ("change", "gap"),
    [
        ({}, None),
        ({"wait_timeout": 28800}, "other_timeout"),
        ({"idle_seconds": 1}, "shorter_idle"),
        ({"target": "elsewhere"}, "no_failure_before"),
        ({"outcome": "void"}, "still_fails"),
        ({"lookup_ran": False}, "not_witnessed"),
        ({"lookup_succeeded": False}, "not_witnessed"),
        ({"kept_running": False}, "not_witnessed"),
        ({"reconnected": True}, "not_witnessed"),
    ],
)
def test_what_counts_as_proof(change, gap):
    before, after = load_experiments(CASES / "stored").drills
    after = replace(after, lookup_ran=True, lookup_succeeded=True, kept_running=True, saw_connections=True)
    assert prove([before, replace(after, **change)]).gap == gap
    for outcome in ("failed", "void"):
        again = replace(before, time=after.time + timedelta(days=1), outcome=outcome)
        assert prove([before, again, after]).gap == "still_fails"


@pytest.mark.parametrize(("options", "seconds"), [("", None), ("sequel_opts => { timeout => 20 }", 20)])
def test_a_mysql_url_sets_the_servers_timeout_aside(tmp_path, staging, options, seconds):
    lookup = f'filter {{ jdbc_streaming {{ jdbc_connection_string => "jdbc:mysql://db/shop" {options} }} }}'
    settings = api.load_case(tmp_path, pipeline={"paths": [write(tmp_path / "a.conf", lookup)]})
    if seconds is None:
        with pytest.raises(IdlegapError, match="no short drill can fail"):
            plan_drill(settings)
    else:
        assert (plan_drill(settings).wait_timeout, plan_drill(settings).idle_seconds) == (20, 24)


def test_the_example_in_the_help(tmp_path, staging, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(plan, "DEFAULT_CACHE_SECONDS", 1)
    with staging(cache_seconds=1):
        assert run_example(api.drill) == ""
