import json
import re
import signal
import subprocess
import time

import pytest

from idlegap import api
from idlegap.connections.probe.run import Target, run_probes
from idlegap.drills.lab.server import private_server
from idlegap.drills.relay import LOOPBACK, Relay
from idlegap.io.database.engines import server_at
from tests.support.running import CASES, IDLEGAP, case, needs, write

pytestmark = pytest.mark.server


@pytest.fixture(scope="module")
def server():
    needs("mariadbd")
    with private_server("--wait-timeout=4") as server:
        yield server


def test_the_database_cuts_first(server):
    found = api.probe(case(database={"url": server.url("mysql")}), [1, 2, 6]).finding
    assert (found.cutoff_seconds, found.cut_by, found.wait_timeout) == ((2, pytest.approx(4, abs=1)), "database", 4)


@pytest.mark.parametrize("cut_with", ["reset", "silence"])
def test_the_network_cuts_first_even_where_the_database_would_have(server, cut_with):
    with Relay((LOOPBACK, server.port), 2, cut_with) as proxy:
        found = api.probe(case(database={"url": server.url("mysql", proxy.port)}), [0.5, 5]).finding
    assert (found.cutoff_seconds, found.cut_by, found.cut_with) == ((0.5, 5), "network", cut_with)


def test_a_server_that_dies_is_no_idle_limit():
    needs("mariadbd")
    learnt = []
    with private_server() as server:
        target = Target("shop", "", lambda: server_at(server.url("mysql")))
        found = run_probes([target], [0.1, 400, 4000], lambda so_far: learnt.append(so_far) or server.stop())
    assert re.search("cannot connect|just been opened did not answer", found.problems["shop"])  # whichever comes first
    assert [(probe.cutoff_seconds, probe.cut_by) for probe in learnt] == [((0.1, None), None)]


@pytest.mark.parametrize(("threshold", "found", "unchecked"), [(3, 0, 1), (6, 1, 0), (-1, 0, 0)])
def test_a_probe_with_no_survivor_clears_no_threshold(tmp_path, server, threshold, found, unchecked):
    fixed = (CASES / "reviews" / "fixed.conf").read_text()
    write(tmp_path / "a.conf", re.sub(r"(?<=jdbc_validation_timeout)\s+=> \d+", f" => {threshold}", fixed))
    write(tmp_path / "case.toml", 'pipeline.paths = ["a.conf"]')
    with Relay((LOOPBACK, server.port), 0.5, "reset") as proxy:
        api.probe(api.load_case(tmp_path, database={"url": server.url("mysql", proxy.port)}), [3.5])
    review = api.review(api.load_case(tmp_path))
    assert (len(review.finding.findings), len(review.finding.not_checked)) == (found, unchecked)
    assert "may be far lower" in str(review)


def test_an_interrupted_probe_keeps_what_it_learnt(tmp_path, mariadb):
    command = [
        IDLEGAP,
        "probe",
        mariadb.url("mysql"),
        "--idle",
        "0.1,600",
        "--json",
        "--case",
        write(tmp_path / "case.toml", ""),
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as probe:
        while not list(tmp_path.glob("experiments/*.json")):
            assert probe.poll() is None
            time.sleep(0.05)
        probe.send_signal(signal.SIGINT)
        found = json.loads(probe.communicate(timeout=60)[0])
    assert (found["cutoff_seconds"], found["cut_by"], found["unfinished"]) == ([0.1, None], None, 1)
