import csv
import gzip
import json
import random
import re
from datetime import date

import pytest

from idlegap import api
from idlegap.audit.comparison.quick_check import QuickCheck
from idlegap.audit.result import STATES
from idlegap.core.errors import IdlegapError
from tests.support.running import CASES, ROOT, case, write
from tests.support.scripts import run_script
from tests.support.search import fill

DAMAGED = CASES / "audits" / "damaged"
EXPECTED = json.loads((CASES / "audits" / "expected.json").read_text())[0]["expect"]
FAILED = ["_jdbcstreamingfailure", "_jdbcstreamingdefaultsused"]


def lists(result):
    return {state: keys for state in STATES if (keys := result.finding.keys(state))}


def documents():
    return {
        str(key): {
            "id": key,
            "name": f"n{key}",
            "active": True,
            "updated_at": "2026-01-01T10:00:00.000Z",
            "@timestamp": "2026-01-01T10:01:00.000Z",
            "variants": [{"sku": f"{key}-{n}", "price": 19.9} for n in (2, 1)],
        }
        for key in range(1, 31)
    }


@pytest.fixture
def audit(tmp_path, mariadb, database):
    mariadb.run(
        "CREATE TABLE items (id INT PRIMARY KEY, name TEXT, active BOOL, updated_at DATETIME) "
        "SELECT seq id, CONCAT('n', seq) name, 1 active, '2026-01-01 10:00' updated_at FROM seq_1_to_30",
        "CREATE TABLE variants SELECT id product_id, CONCAT(id, '-', seq) sku, 19.90 price FROM items, seq_1_to_2",
        database=database,
    )

    def run(held, products="SELECT * FROM items", variants="SELECT * FROM variants", **catalog):
        pairs = held.items() if isinstance(held, dict) else held
        dump = "".join(
            json.dumps({"_index": "shop", "_id": key, "_source": document}) + "\n" for key, document in pairs
        )
        statements = [products] if isinstance(products, str) else products
        catalog["products"] = [write(tmp_path / f"p{n}.sql", statement) for n, statement in enumerate(statements)]
        catalog["variants"] = variants and write(tmp_path / "v.sql", variants)
        index = {"source": write(tmp_path / "index.ndjson", dump), "as_of": "2026-01-02T00:00:00"}
        return api.audit(case(database={"url": mariadb.url(database)}, catalog=catalog, index=index))

    return run


def test_live_servers_a_snapshot_and_dumps_agree(tmp_path, index, mariadb, database):
    hits = [json.loads(line) for line in (DAMAGED / "index.ndjson").read_text().splitlines()]
    fill(index, ((hit["_id"], hit["_source"]) for hit in hits))
    columns = {
        "products": "id INT, name TEXT, active BOOL, updated_at DATETIME",
        "variants": "product_id INT, sku TEXT, price DECIMAL(9, 2), stock INT",
    }
    with mariadb.connect(database) as connection, connection.cursor() as cursor:
        for table, spelled in columns.items():
            cursor.execute(f"CREATE TABLE {table} ({spelled})")
            cursor.executemany(
                f"INSERT INTO {table} VALUES (%s, %s, %s, %s)",
                list(csv.reader((DAMAGED / f"{table}.csv").read_text().splitlines()))[1:],
            )
    catalog = {table: write(tmp_path / f"{table}.sql", f"SELECT * FROM {table}") for table in columns}
    settings = {"source": index, "as_of": "2026-11-30T10:00:00"}
    live = case(timezone="America/Sao_Paulo", database={"url": mariadb.url(database)}, catalog=catalog, index=settings)
    api.snapshot(live, tmp_path / "saved.gz")
    bare = write(
        tmp_path / "bare.json.gz", gzip.compress("".join(json.dumps(hit["_source"]) + "\n" for hit in hits).encode())
    )
    for source in (index, str(tmp_path / "saved.gz"), bare):
        assert lists(api.audit(live.changed(index={"source": source}))) == EXPECTED


CHANGES = (
    None,
    "",
    0,
    True,
    "n1 ",
    "N1",
    19.91,
    "19.9",
    [],
    [{}],
    "%{x}",
    "2026-01-01T07:00:00-03:00",
    "2026-01-01T10:00:00.001Z",
)


@pytest.mark.parametrize("seed", range(12))
def test_the_quick_check_never_passes_what_the_exact_check_fails(audit, monkeypatch, seed):
    chance, held = random.Random(seed), documents()
    for document in chance.sample(list(held.values()), 6):
        target = chance.choice([document, *document["variants"]])
        target[chance.choice(list(target))] = chance.choice(CHANGES[: 8 + seed])
    held["1"]["name"] = "changed"
    screened = audit(held).finding.products
    monkeypatch.setattr(QuickCheck, "passes", lambda *_: False)
    assert screened == audit(held).finding.products != ()


def test_damage_to_price_comes_first_and_the_repair_touches_only_the_damaged(audit, mariadb, database):
    held = documents()
    held["2"]["name"], held["9"]["variants"][0]["price"] = "old", 19.89
    result = audit(held)
    assert [(product.key, product.fields) for product in result.finding.products] == [
        ("9", ("variants.price",)),
        ("2", ("name",)),
    ]
    assert result.versions(2).loc["name"].tolist() == ["n2", "old", True]
    run_script(mariadb.url(database), result.repair_sql)
    assert mariadb.run("SELECT id FROM items WHERE updated_at > '2026-02-01'", database=database) == ((2,), (9,))


def test_a_delete_is_proposed_only_for_a_key_that_is_gone(audit):
    held = documents() | {"99": documents()["1"] | {"id": 99}, "brand-500": {"id": 500}}
    result = audit(held, "SELECT * FROM items ORDER BY id LIMIT 28")
    assert lists(result) == {"orphaned": ["29", "30", "99", "brand-500"]}
    assert [key for key, why in result.finding.repair.left.items() if why == "other_writers"] == ["99"]
    unkeyed = {f"p-{key}": {"name": document["name"]} for key, document in held.items() if "name" in document}
    assert audit(unkeyed).files()["repair-deletes.ndjson"] == ""
    assert (
        audit(held, "SELECT DISTINCT product_id id FROM variants WHERE product_id < 30", None).files()[
            "repair-deletes.ndjson"
        ]
        == ""
    )


def test_a_product_that_a_margin_hides_is_pending_unless_it_is_broken(audit, mariadb, database):
    mariadb.run("UPDATE items SET updated_at = '2026-01-01 23:59:30' WHERE id < 3", database=database)
    held = documents()
    held["2"] |= {"variants": [{}], "tags": FAILED}
    assert lists(audit(held, "SELECT * FROM items WHERE updated_at < '2026-01-01 23:59'")) == {
        "pending": ["1"],
        "broken": ["2"],
    }


def test_an_edit_after_the_read_is_pending_and_a_time_yet_to_come_is_not(audit, mariadb, database):
    mariadb.run(
        "UPDATE items SET updated_at = IF(id = 1, '2026-01-02 00:00:09', '2099-01-01') WHERE id < 3", database=database
    )
    assert lists(audit(documents())) == {"pending": ["1"], "stale": ["2"]}


def test_a_lookup_with_a_parameter_runs_as_written(audit):
    held = {key: document | {"variants": [{"low": 19.9}]} for key, document in documents().items()}
    held["4"]["variants"] = [{}]
    assert lists(audit(held, variants="SELECT MIN(price) low FROM variants WHERE product_id = :id")) == {
        "broken": ["4"]
    }


def test_templated_ids_and_several_statements(audit):
    held = {f"{'a' if int(key) < 10 else 'b'}-{key}": document for key, document in documents().items()}
    del held["b-20"]
    halves = ["SELECT * FROM items WHERE id < 10", "SELECT * FROM items WHERE id >= 10"]
    assert lists(audit(held, halves, document_id=["a-%{id}", "b-%{id}"])) == {"missing": ["b-20"]}


def test_an_index_without_ids_is_joined_on_its_source(audit):
    pairs = [(f"random{key}", document) for key, document in documents().items()]
    assert lists(audit([*pairs, ("again", pairs[4][1])])) == {"duplicated": ["5"]}


def test_renamed_nested_json_and_ignored_fields_and_a_second_lookup(audit, tmp_path):
    held = {
        key: {**document, "name": None, "about": {"Title": document["name"]}, "spec": {"w": 1.0}, "skus": [f"{key}-1"]}
        for key, document in documents().items()
    }
    held["3"]["skus"] = [{"sku": "none"}]
    products = """SELECT *, '{"w": 1}' spec, 'x' secret FROM items"""
    second = {
        "source": write(tmp_path / "s.sql", "SELECT id product_id, CONCAT(id, '-1') sku FROM items"),
        "field": "skus",
    }
    result = audit(
        held,
        products,
        rename={"name": "[about][title]"},
        ignore="secret",
        lookups=[second],
        default_hash={"sku": "none"},
    )
    assert (lists(result), result.finding.mapping_differences) == ({"broken": ["3"]}, {})


def test_a_field_that_differs_everywhere_is_one_finding(audit):
    result = audit(documents(), "SELECT *, 5 stock FROM items")
    assert (lists(result), result.finding.mapping_differences, result.finding.found_something) == (
        {},
        {"stock": 30},
        True,
    )


@pytest.mark.parametrize(
    ("products", "words"),
    [
        ("SELECT * FROM items WHERE 0", "no rows"),
        ("SELECT product_id id FROM variants", "several rows"),
        ("SELECT id idd FROM items", "Did you mean 'idd'"),
    ],
)
def test_a_catalogue_that_proves_nothing_is_refused(audit, products, words):
    with pytest.raises(IdlegapError, match=words):
        audit(documents(), products)


def test_without_a_catalogue():
    result = api.audit(case(index={"source": str(DAMAGED / "index.ndjson")}))
    assert sorted(lists(result)["broken"] + lists(result)["hollow"]) == EXPECTED["broken"]
    assert result.finding.cannot_know == ("no_catalogue",)


def test_the_logs_say_why(tmp_path):
    example = api.load_case(ROOT / "data" / "example").model_copy(update={"file": None})
    folder = ROOT / "data" / "example"
    example = example.changed(
        logs={"paths": [str(folder / "logs")]},
        database={"url": str(folder / "shop.sqlite")},
        catalog={name: str(folder / f"sql/{name}.sql") for name in ("products", "variants")},
        value={"source": str(folder / "sales.csv")},
    )
    hits = [json.loads(line) for line in (folder / "index.ndjson").read_text().splitlines()]
    guarded = next(hit for hit in hits if FAILED[0] in hit["_source"].get("tags", ()))
    hits.remove(guarded)
    dump = write(tmp_path / "index.ndjson", "".join(json.dumps(hit) + "\n" for hit in hits))
    products = api.audit(example.changed(index={"source": dump})).finding.damaged
    assert {(product.state, product.reason) for product in products if product.reason} == {
        ("broken", "overwritten"),
        ("missing", "dropped"),
        ("stale", "not_polled"),
        ("stale", "variant_only"),
        ("orphaned", "deleted"),
    }


@pytest.mark.parametrize(
    "respell",
    [
        lambda text: text.replace("updated_at", "Updated At"),
        lambda text: re.sub(r"(\d{4})-(\d\d)-(\d\d)", r"\3/\2/\1", text),
        lambda text: re.sub(r"\d{4}-\d\d-\d\d", lambda day: f"{date.fromisoformat(day[0]):%d %b %Y}", text),
        lambda text: f"Products,,,\n\n{text}Total,,180,\n",
    ],
)
def test_an_export_as_people_save_it(tmp_path, respell):
    catalog = {
        "products": write(tmp_path / "p.csv", respell((DAMAGED / "products.csv").read_text())),
        "variants": str(DAMAGED / "variants.csv"),
    }
    index = {"source": str(DAMAGED / "index.ndjson"), "as_of": "2026-11-30T10:00:00"}
    assert lists(api.audit(case(timezone="America/Sao_Paulo", catalog=catalog, index=index))) == EXPECTED
