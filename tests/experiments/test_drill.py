import json
import subprocess
import sys
import threading
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta

import pytest
import tomli_w

from idlegap import api
from idlegap.analysis.proof import prove
from idlegap.experiments import drill
from idlegap.experiments.server import private_server
from idlegap.experiments.shop import create_shop
from idlegap.model.errors import IdlegapError
from idlegap.sources.saved import load_experiments
from tests.support.running import CASES, ROOT, needs, process, write

TOUCH = "UPDATE products SET updated_at = NOW(6) WHERE id = 1"


@pytest.fixture(scope="module")
def server():
    needs("mariadbd")
    with private_server("--wait-timeout=3") as server:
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
            json.dumps(options),
        ]
        with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=ROOT) as running:
            try:
                assert running.stdout.readline() == b"ready\n"
                yield database
            finally:
                running.kill()

    return copier


def test_a_fix_is_proved_only_by_a_complete_edit_after_a_failure(tmp_path, staging):
    seen = []
    for options in ({}, {"guard": True}, {"validate_after": 1}):
        with staging(**options):
            done = process("drill", tmp_path, "--yes", "--json")
        found = json.loads(done.stdout)
        seen.append((done.returncode, found["first_edit"], found["second_edit"], found["proves_fix"]))
    assert seen == [
        (1, "broken", "complete", False),
        (1, "absent", "complete", False),
        (0, "complete", "complete", True),
    ]


def test_a_longer_cache_is_outwaited_and_staging_is_not_called_production(tmp_path, staging):
    pipeline = write(tmp_path / "a.conf", "filter { jdbc_streaming { cache_expiration => 9 } }")
    production = {"environment": "production", "database": {"url": "mysql://reader@db.example/shop"}}
    with staging(cache_seconds=9):
        result = api.drill(api.load_case(tmp_path, pipeline={"paths": [pipeline]}, **production), lambda plan: True)
    assert (result.finding.first_edit, result.finding.second_edit) == ("broken", "complete")
    assert "production" not in f"{result} {result.to_dict()}"


def test_another_edit_voids_the_trial(tmp_path, staging, server, monkeypatch):
    with staging() as database:
        other = threading.Timer(1, server.run, [TOUCH.replace("id = 1", "id = 2")], {"database": database})
        progress = drill.progress
        monkeypatch.setattr(
            drill, "progress", lambda *arguments, **options: other.start() or progress(*arguments, **options)
        )
        found = api.drill(api.load_case(tmp_path), lambda plan: True).finding
    assert (found.outcome, found.void_because) == ("void", "other_edits")


def test_nothing_is_written_without_consent_or_to_several_rows(tmp_path, staging, server):
    with staging() as database:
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


@pytest.mark.parametrize(
    ("change", "gap"),
    [
        ({}, None),
        ({"wait_timeout": 28800}, "other_timeout"),
        ({"idle_seconds": 1}, "shorter_idle"),
        ({"target": "elsewhere"}, "no_failure_before"),
        ({"outcome": "void"}, "still_fails"),
    ],
)
def test_what_counts_as_proof(change, gap):
    before, after = load_experiments(CASES / "stored").drills
    assert prove([before, replace(after, **change)]).gap == gap
    for outcome in ("failed", "void"):
        again = replace(before, time=after.time + timedelta(days=1), outcome=outcome)
        assert prove([before, again, after]).gap == "still_fails"
