import json
import signal
import subprocess
import time

import pytest

from idlegap import api
from idlegap.experiments.proxy import Proxy
from idlegap.experiments.server import private_server
from tests.support.running import IDLEGAP, case, needs, write


@pytest.fixture(scope="module")
def server():
    needs("mariadbd")
    with private_server("--wait-timeout=4") as server:
        yield server


def test_the_database_cuts_first(server):
    found = api.probe(case(database={"url": server.url("mysql")}), [1, 2, 6]).finding
    assert (found.cutoff_seconds, found.cut_by, found.wait_timeout) == ((2, 6), "database", 4)


@pytest.mark.parametrize("manner", ["reset", "silence"])
def test_the_network_cuts_first_even_where_the_database_would_have(server, manner):
    with Proxy(server.port, 2, manner) as proxy:
        found = api.probe(case(database={"url": server.url("mysql", proxy.port)}), [0.5, 5]).finding
    assert (found.cutoff_seconds, found.cut_by, found.cut_with) == ((0.5, 5), "network", manner)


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
