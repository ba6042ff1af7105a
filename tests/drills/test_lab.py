import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from idlegap import api
from idlegap.core.errors import IdlegapError
from idlegap.drills.lab.copier import Copier, Options
from idlegap.drills.lab.scenarios import EXPECTED
from idlegap.drills.lab.server import private_server
from idlegap.drills.lab.shop import EVIDENCE, Shop
from tests.support.running import CASES, IDLEGAP, case, needs, write
from tests.support.search import request

pytestmark = pytest.mark.server


def mentioning(folder):
    """The processes whose command line names this folder."""
    lines = subprocess.run(["ps", "-eww", "-o", "args"], capture_output=True, text=True).stdout.splitlines()
    return [line for line in lines if str(folder) in line]


def test_the_lab_reproduces_every_scenario_and_its_evidence_shows_it(tmp_path):
    needs("mariadbd")
    scenarios = api.lab(case(), tmp_path).to_dict()["scenarios"]
    assert {scenario["name"]: scenario["observed"] for scenario in scenarios} == EXPECTED
    assert {path.name for path in tmp_path.glob("[!.]*")} == set(EVIDENCE)
    found = api.diagnose(case(logs={"paths": [str(tmp_path / "*.log")]})).finding
    assert [(failure.key, failure.closed_by) for failure in found.failures] == [("1", "idle_timeout")]
    assert found.lead.cutoff_seconds[0] <= 3 <= found.lead.cutoff_seconds[1]
    tables = {name: str(tmp_path / f"{name}.csv") for name in ("products", "variants")}
    audit = api.audit(case(catalog=tables, index={"source": str(tmp_path / "index.ndjson")})).finding
    assert [(product.key, product.state) for product in audit.products] == [("1", "broken")]


def test_the_lab_replaces_no_file_of_the_user(tmp_path):
    write(tmp_path / "products.csv", "mine")
    with pytest.raises(IdlegapError, match="will not replace"):
        api.lab(case(), tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_lab_leaves_nothing_behind(tmp_path_factory, stop):
    needs("mariadbd")
    folder = tmp_path_factory.mktemp("t")  # a socket's path must be short
    with subprocess.Popen(
        [IDLEGAP, "lab"], env={**os.environ, "TMPDIR": str(folder)}, stderr=subprocess.PIPE, text=True
    ) as lab:
        while not list(folder.glob("*/data/shop_*")):
            assert lab.poll() is None
            time.sleep(0.05)
        assert mentioning(folder)
        lab.send_signal(stop)
        assert "Traceback" not in lab.communicate(timeout=60)[1]
    assert (lab.returncode, list(folder.iterdir()), mentioning(folder)) == (130, [], [])


def test_the_copier_does_what_the_real_plugins_were_recorded_doing():
    """The recorded run, with its idle cuts, its KILL and its restart, against a timeout of 2 s instead of 20."""
    needs("mariadbd")
    recorded = [json.loads(line) for line in (CASES / "recorded" / "logstash-events.jsonl").read_text().splitlines()]
    with private_server("--wait-timeout=2") as server:
        database = Shop(server, Options()).database
        server.run("DELETE FROM products", "DELETE FROM variants", database=database)
        server.run(
            "INSERT INTO variants SELECT seq, CONCAT('SKU-', seq), 10 + seq, 5 FROM seq_1_to_17", database=database
        )
        copier = Copier(*[lambda: server.connect(database)] * 2, lambda _: None, Options())
        for key in (document["id"] for document in recorded):
            if key in (6, 11, 16):
                time.sleep(3)
            elif key == 9:
                server.run(f"KILL {copier.connection.thread_id()}")
            elif key == 14:
                server.stop(signal.SIGTERM)
                server.start()
            server.run(f"INSERT INTO products (id, name) VALUES ({key}, 'Product {key} rev')", database=database)
            copier.poll()
        copier.close()

    def shape(event):
        return [event.get(name) for name in ("id", "name", "variants", "tags")]

    assert list(map(shape, copier.events)) == list(map(shape, recorded))
    assert copier.warnings == (CASES / "recorded" / "logstash-plain.log").read_text().count("[WARN ]")


@pytest.mark.parametrize(("guard", "state"), [(False, "broken"), (True, "stale")])
def test_the_repair_plan_leaves_the_audit_clean(tmp_path, mariadb, index, guard, state):
    def index_it(document):
        request("PUT", f"{index}/_doc/{document['id']}?refresh=true", document)

    with Shop(mariadb, Options(guard=guard, cache_seconds=0), also_write=index_it) as shop:
        mariadb.run(f"KILL {shop.copier.connection.thread_id()}")
        shop.edit(1)
        catalog = {name: write(tmp_path / f"{name}.sql", f"SELECT * FROM {name}") for name in ("products", "variants")}
        log = write(Path(tmp_path, "logstash.log"), "\n".join(shop.copier.log))
        live = case(
            database={"url": mariadb.url(shop.database)},
            catalog=catalog | {"lag_seconds": 0},
            index={"source": index},
            logs={"paths": [log]},
        )
        damaged = api.audit(live)
        assert [(product.key, product.state) for product in damaged.finding.products] == [("1", state)]
        shop.run(*(line for line in damaged.repair_sql.splitlines() if not line.startswith("--")))
        shop.copier.poll()
        assert api.audit(live).finding.products == ()
