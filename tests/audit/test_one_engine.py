"""Every source of expected documents gives the same verdict on the same data."""

import json
import random
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pandas as pd
import pytest

from idlegap import api
from idlegap.audit.comparison import engine
from idlegap.audit.expected import stored_table
from idlegap.io.tables import pieces
from idlegap.logstash.queries import linked_rows, lookups
from tests.support.running import CASES, answer, case, write
from tests.support.search import hit
from tests.support.shop import TABLES, document, lookup, pipeline, poller

EDITED = "2026-01-01T10:00:00Z"
SELECT = "SELECT id, name, updated_at FROM products WHERE updated_at > :sql_last_value"


def dump(folder, documents, name="index.ndjson"):
    lines = (hit("products", one["id"], one) for one in documents)
    return write(folder / name, "\n".join(lines))


def audits_by_each_route(folder, kind, value, neighbours, held):
    rows = [{"id": key, "v": one} for key, one in enumerate([value, *neighbours])]
    with closing(sqlite3.connect(folder / "shop.sqlite")) as database, database:
        database.execute(f"CREATE TABLE products (id INTEGER PRIMARY KEY, v {kind})")
        database.executemany("INSERT INTO products VALUES (:id, :v)", rows)
    index = {"source": dump(folder, [{"id": 0, "v": held}, *rows[1:]]), "as_of": datetime.now(UTC)}
    shop = case(database={"url": str(folder / "shop.sqlite")}, index=index)
    conf = pipeline(folder, poller("SELECT * FROM products", "", "jdbc:sqlite:shop.sqlite"))
    return [
        api.audit(shop.changed(catalog={"products": write(folder / "p.sql", "SELECT * FROM products")})),
        api.audit(shop.changed(pipeline={"paths": conf, "follow": True})),
        api.audit(shop.changed(catalog={"expected": dump(folder, rows, "expected.jsonl")})),
        api.audit(shop, expected=pd.DataFrame(rows, dtype=object)),
    ]


@pytest.mark.parametrize(
    ("kind", "value", "neighbours", "held", "is_same"),
    [
        ("TEXT", "Lamp 1", ["a", "b"], ["Lamp 1"], True),  # a search server does not tell these apart
        ("TEXT", "1.10", ["a", "b"], 1.1, False),  # among words it is a version, and has lost a digit
        ("TEXT", "1.10", ["2.50", "3.99"], 1.1, True),  # among numbers it is a number
        ("TEXT", "1.10", ["2.50", "3.99"], "1.1", False),
        ("REAL", 0.3, [1.5, 2.5], 0.30000000000000004, True),
        ("TEXT", None, ["a", "b"], [], True),
        ("TEXT", None, ["a", "b"], "", False),
        ("INTEGER", 2, [5, 7], True, False),  # a count
        ("INTEGER", 2, [0, 1], True, True),  # a flag
        ("TEXT", '{"w": 1, "h": [2, 3]}', ["{}", "{}"], {"h": [3, 2], "w": 1.0}, True),
        ("TEXT", '{"w": 1}', ["{}", "{}"], {"w": 1, "h": 2}, False),
        ("REAL", 10.5, [1.5, 2.5], 9, False),
    ],
)
def test_the_routes_agree(tmp_path, kind, value, neighbours, held, is_same):
    found = [result.finding.keys("stale") for result in audits_by_each_route(tmp_path, kind, value, neighbours, held)]
    assert found == [[] if is_same else ["0"]] * 4


@pytest.fixture
def shop(tmp_path, mariadb, database):
    mariadb.run(*TABLES, database=database)

    def audit(documents, route):
        settings = {
            "pipeline": {"paths": pipeline(tmp_path, poller(SELECT), lookup()), "follow": True},
            "catalog": {
                "products": write(tmp_path / "p.sql", "SELECT id, name, updated_at FROM products"),
                "variants": write(tmp_path / "v.sql", "SELECT product_id, sku, price FROM variants"),
            },
        }
        index = {"source": dump(tmp_path, documents), "as_of": datetime.now(UTC)}
        database_settings = {"url": mariadb.url(database), "timezone": "UTC"}
        chosen = case(database=database_settings, index=index, **{route: settings[route]})
        return api.audit(chosen.changed(catalog={"only_writer": True}))

    return audit


ROUTES = pytest.mark.parametrize("route", ["pipeline", "catalog"])


@ROUTES
def test_every_price_absent_is_damage(shop, route):
    documents = [document(key, variants=[{"sku": f"{key}-{number}"} for number in (1, 2)]) for key in range(1, 41)]
    found = shop(documents, route).finding
    assert (len(found.keys("broken")), found.mapping_differences) == (40, {})
    assert {product.reason for product in found.products} == {None}


def test_a_price_under_another_name_is_one_finding(shop):
    documents = [document(key) for key in range(1, 41)]
    for variant in (variant for one in documents for variant in one["variants"]):
        variant["cost"] = variant.pop("price")
    found = shop(documents, "catalog").finding
    assert (found.damaged, found.mapping_differences) == ((), {"variants.price": 40})


@ROUTES
def test_a_document_written_seconds_ago_is_not_deleted(shop, route):
    times = {98: datetime.now(UTC) - timedelta(seconds=20), 99: datetime.now(UTC) - timedelta(hours=2)}
    new = [document(1, id=key, **{"@timestamp": time.isoformat()}) for key, time in times.items()]
    found = shop([*map(document, range(1, 41)), *new], route).finding
    assert (found.keys("pending"), found.repair.deleted) == (["98"], ("99",))


@ROUTES
def test_partitions_on_disk_give_what_memory_does(shop, monkeypatch, route):
    documents = [document(1, variants=[{}]), document(2, name="old"), *map(document, range(4, 41)), document(1, id=77)]
    in_memory = shop(documents, route)
    for module, name in ((pieces, "HELD_BYTES"), (linked_rows, "HELD_BYTES"), (lookups, "FEWEST_FOR_BULK")):
        monkeypatch.setattr(module, name, 1)
    monkeypatch.setattr(engine, "PARTITION_BYTES", 1000)
    monkeypatch.setattr(stored_table, "BATCH_ROWS", 7)
    on_disk = shop(documents, route)
    assert [(one.key, one.state, one.reason) for one in on_disk.finding.products] == [
        ("1", "broken", None), ("3", "missing", None), ("2", "stale", None), ("77", "orphaned", "deleted"),
    ]  # fmt: skip
    assert (on_disk.finding.repair, on_disk.finding.checked) == (in_memory.finding.repair, 40)
    assert on_disk.versions(2).equals(in_memory.versions(2))


def test_variants_in_any_order_reach_every_document_of_their_product_across_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(stored_table, "BATCH_ROWS", 4)
    languages, skus = ("en", "pt"), {key: [f"S{key}-{n}" for n in range(key % 4)] for key in range(1, 16)}
    product_rows = [f"{key},{language}" for language in languages for key in skus]
    variant_rows = [f"{key},{sku}" for key in skus for sku in skus[key]] + ["99,of-no-product"]
    random.Random(1).shuffle(variant_rows)
    catalog = {
        "products": write(tmp_path / "p.csv", "\n".join(["id,lang", *product_rows])),
        "variants": write(tmp_path / "v.csv", "\n".join(["product_id,sku", *variant_rows])),
        "document_id": "%{id}_%{lang}",
    }
    documents = [
        {"id": key, "lang": language, "variants": [{"sku": sku} for sku in skus[key]]}
        for language in languages
        for key in skus
    ]
    documents[-1]["variants"].pop()
    lines = (json.dumps({"_id": f"{one['id']}_{one['lang']}", "_source": one}) for one in documents)
    found = api.audit(case(catalog=catalog, index={"source": write(tmp_path / "i.ndjson", "\n".join(lines))})).finding
    assert ([one.key for one in found.damaged], found.documents_checked) == (["15_pt"], 30)


def test_variants_that_match_no_product_are_not_clear(tmp_path):
    catalog = {
        "products": write(tmp_path / "p.csv", "id,name\n007,Spy\n"),
        "variants": write(tmp_path / "v.csv", "product_id,sku\n7,A\n"),
    }
    index = {"source": dump(tmp_path, [{"id": "007", "name": "Spy"}]), "as_of": "2026-02-01T00:00:00"}
    found = api.audit(case(catalog=catalog, index=index)).finding
    assert [item.what for item in found.unchecked if item.could_hide_damage] == ["empty_lookup"]


def test_a_snapshots_own_date_beats_the_cases(tmp_path):
    shop = case(index={"source": str(CASES / "audits/damaged/index.ndjson"), "as_of": "2026-11-30T10:00:00"})
    api.snapshot(shop, tmp_path / "saved")
    later = shop.changed(index={"source": str(tmp_path / "saved"), "as_of": "2026-12-24T00:00:00"})
    assert api.audit(later).finding.as_of == datetime(2026, 11, 30, 10, tzinfo=UTC)


def test_a_dump_that_rounded_large_integers_names_the_option(tmp_path):
    products = write(tmp_path / "p.csv", "id,barcode\n1,9007199254740993\n")
    index = dump(tmp_path, [{"id": 1, "barcode": 9007199254740992}])
    _, found = answer("audit", "--products", products, "--index", index, "--as-of", EDITED)
    assert (found["status"], found["stale"]) == ("not_proved", [])
    assert any("--support-big-int" in item["message"] for item in found["unchecked"])
