"""Nothing is worse after a repair, and the ordinary faults are repaired. Each plan is really run.

IDLEGAP_TEST_SEEDS=100 runs 2,000 shops.
"""

import json
import sqlite3
from contextlib import closing, contextmanager
from datetime import UTC, datetime

import psycopg
import pytest

from idlegap import api
from tests.support.generated_shop import FAILURE, Shop
from tests.support.running import SEEDS, case, write
from tests.support.scripts import run_script
from tests.support.search import request

SHOPS_PER_SEED = 20
HARD_SHOPS = (938, 1775)  # an older database, and no edit times to show it
ENGINES = ("sqlite", "mysql", "sqlite", "postgres")
JDBC = {"sqlite": "jdbc:sqlite:shop", "mysql": "jdbc:mariadb://db/shop", "postgres": "jdbc:postgresql://db/shop"}


@contextmanager
def new_database(engine, name, folder, mariadb, postgres):
    """Yields its URL, and a function that runs a statement."""
    if engine == "sqlite":
        url = str(folder / "shop.sqlite")
        connection = sqlite3.connect(url, isolation_level=None)
    elif engine == "mysql":
        mariadb.run(f"CREATE DATABASE {name}")
        url, connection = mariadb.url(name), mariadb.connect(name)
    else:
        postgres.run(f"CREATE SCHEMA {name}")
        url = f"{postgres.url()}?options=-csearch_path%3D{name}"
        connection = psycopg.connect(url, autocommit=True)

    def sql(statement):
        with closing(connection.cursor()) as cursor:
            cursor.execute(statement)
            return cursor.fetchall() if cursor.description else None

    with closing(connection):
        yield url, sql


def add_other_writers(shop):
    design, first = shop.design, shop.design.size + 1
    if design.second_pipeline:
        shop.insert(range(first, first + shop.chance.choice([2, 8, 25])), is_copied=False)
        for document_id, document, _ in shop.copies(shop.statement(is_copied=False)):
            shop.write(document_id, document)
    if design.second_table:  # its documents are just like ours
        for document_id, document, _ in shop.copies(shop.statement())[: shop.chance.choice([2, 8, 26])]:
            key = document[design.key]
            variants = [variant | {"sku": f"B{variant['sku']}"} for variant in document["variants"]]
            own = {design.key: key + 5000, "name": f"Bundle {key}", "variants": variants}
            own |= {name: value.replace(".000Z", ".500Z") for name, value in document.items() if ".000Z" in str(value)}
            shop.write(document_id.replace(str(key), str(key + 5000)), document | own)
    if design.blog_posts:
        for number in range(8):
            shop.write(f"{design.id_prefix}{7000 + number}", {"title": "Returns", "body": "Text"})


def plant_faults(shop):
    """Returns the products that a copy would repair, the one that was deleted, and the one that was switched off."""
    design, (column, _, _, other) = shop.design, shop.design.filter
    broken, repriced, missing, renamed, deleted, switched_off = shop.chance.sample(range(1, design.size), 6)
    documents = shop.documents()
    for document_id in shop.ids(broken):
        shop.write(document_id, documents[document_id] | FAILURE)
    for document_id in shop.ids(missing):
        shop.write(document_id, None)
    shop.sql(f"UPDATE variants SET {design.price} = {design.price} + 3 WHERE product_id = {repriced}")
    shop.edit(renamed, "name = 'New lamp'")
    shop.sql(f"DELETE FROM {design.table} WHERE {design.key} = {deleted}")
    if design.second_pipeline:
        switched_off = None
    else:
        shop.edit(switched_off, f"{column} = {other}")
    shop.watermark = shop.later()  # it has passed those edits
    shop.flush()
    return [broken, repriced, missing, renamed], deleted, switched_off


def spoil_the_database(shop, sound_keys):
    """Makes the database an older copy, or one that is only half restored."""
    design = shop.design
    if design.older_database:
        new_keys = range(1000, 1000 + shop.chance.choice([1, 4, 40]))
        edited, before = sound_keys.pop(), shop.rows()
        shop.insert(new_keys)
        shop.edit(edited, "name = 'Newer lamp'")
        shop.poll()
        shop.sql(f"DELETE FROM {design.table} WHERE {design.key} >= 1000")
        shop.edit(edited, f"name = '{before[edited][1]}'", at=str(before[edited][-1]))
        if shop.chance.random() < 0.5:  # someone tries something out in that copy
            shop.edit(sound_keys.pop(), "name = 'Test'")
            shop.watermark = shop.later()
    if design.lost_variants:
        for key in sound_keys[: shop.chance.choice([1, 5, 20])]:
            loss = shop.chance.choice(["DELETE FROM variants", f"UPDATE variants SET {design.price} = NULL"])
            shop.sql(f"{loss} WHERE product_id = {key}")


def settings_of(shop, url, folder):
    design, (column, _, _, other) = shop.design, shop.design.filter
    catalog = {}
    if design.route == "pipeline":
        pipeline = {"paths": write(folder / "shop.conf", shop.pipeline(JDBC[shop.engine])), "follow": True}
    else:
        pipeline, catalog = {}, {"key": design.key, "updated_at": design.edited}
    if design.route == "products":
        catalog["products"] = write(folder / "p.sql", shop.statement(limit=design.limit))
        catalog["variants"] = write(folder / "v.sql", "SELECT * FROM variants")
        catalog["document_id"] = f"{design.id_prefix}%{{{design.key}}}"
        catalog["ignore"] = [] if design.copies_its_edit_time else [design.edited]
    if design.route == "expected":
        lines = (json.dumps({"_id": key, "_source": document}) for key, document, _ in shop.copies(shop.statement()))
        catalog |= {"expected": write(folder / "e.jsonl", "\n".join(lines)), "table": design.table}
    if design.says_the_word:
        catalog["only_writer"] = not (design.second_pipeline or design.second_table or design.blog_posts)
        catalog["gone_when"] = None if design.second_pipeline else f"{column} = {other}"
    live = case(
        database={"url": url, "timezone": "UTC"}, index={"source": shop.index}, pipeline=pipeline, catalog=catalog
    )
    if design.read_from == "snapshot":
        api.snapshot(live, folder / "saved.gz")
        return live.changed(index={"source": str(folder / "saved.gz")})
    if design.read_from == "dump":
        lines = map(json.dumps, request("GET", f"{shop.index}/_search?size=5000")["hits"]["hits"])
        return live.changed(index={"source": write(folder / "dump", "\n".join(lines)), "as_of": datetime.now(UTC)})
    return live


def send(shop, body):
    if body:
        request("POST", f"{shop.index.rpartition('/')[0]}/_bulk?refresh=true", body)


def run_the_plan(shop, url, files):
    send(shop, files["repair-deletes.ndjson"])
    if shop.design.route == "expected":  # the shop's own code reads the list
        keys = files["reindex.txt"].split()
        for document_id, document, _ in shop.copies(shop.statement()):
            if str(document[shop.design.key]) in keys:
                shop.write(document_id, document)
        shop.flush()
    errors = run_script(url, files["repair.sql"])
    assert not errors or (shop.design.trigger and "has a trigger" in errors), errors
    shop.poll(shop.design.limit)


def prices_of(document, design):
    return [variant[design.price] for variant in document.get("variants", ()) if variant.get(design.price)]


def assert_no_harm(shop, before, after, should_be_gone):
    design = shop.design
    for document_id, old in before.items():
        if document_id in should_be_gone:
            continue
        assert document_id in after, f"{document_id} was deleted."
        new = after[document_id]
        assert len(prices_of(new, design)) >= len(prices_of(old, design)), f"{document_id} lost a price."
        assert set(old) - {"tags"} <= set(new), f"{document_id} lost a field."
        assert new.get(design.edited, "") >= old.get(design.edited, "")
        if design.copies_its_edit_time and old.get("name") == "Newer lamp":
            assert new == old, f"{document_id} went back to an older version."


def assert_ordinary_faults_are_repaired(shop, after, needed_a_copy, deleted, switched_off):
    design = shop.design
    stops_an_update = design.route != "expected" and (design.trigger or design.limit == 2)
    if not (design.enriched or stops_an_update):
        wanted = {document_id: document for document_id, document, _ in shop.copies(shop.statement())}
        for document_id in (one for key in needed_a_copy for one in shop.ids(key)):
            assert after.get(document_id) == wanted[document_id], f"{document_id} was not repaired."
    is_in_doubt = design.older_database or design.lost_variants or design.second_pipeline or design.second_table
    reads_two_products = design.route == "products" and design.limit == 2  # too few to show what one looks like
    if design.says_the_word and design.read_from != "dump" and not (is_in_doubt or reads_two_products):
        gone = [switched_off, *([] if design.blog_posts or design.edits_meanwhile else [deleted])]
        assert not set(after) & {one for key in gone for one in shop.ids(key)}, "A leftover was not deleted."


def check_one_shop(shop, url, folder):
    design = shop.design
    shop.insert(range(1, design.size + 1))
    shop.poll()
    add_other_writers(shop)
    shop.flush()
    needed_a_copy, deleted, switched_off = plant_faults(shop)
    spoil_the_database(
        shop, [key for key in range(1, design.size) if key not in (*needed_a_copy, deleted, switched_off)]
    )
    for document_id, document in shop.documents().items() if design.enriched else ():
        shop.write(document_id, document | {"rating": 4.5, "embedding": [0.1, 0.2]})
    shop.flush()
    if design.trigger:
        shop.add_trigger()

    files = api.audit(settings_of(shop, url, folder)).files()

    should_be_gone = {*shop.ids(deleted), *shop.ids(switched_off)}
    if design.edits_meanwhile:  # the deleted product comes back
        shop.insert([deleted], at=shop.later())
        shop.poll()
        should_be_gone -= set(shop.ids(deleted))
    before, rows_before = shop.documents(), shop.rows()
    run_the_plan(shop, url, files)
    after, rows_after = shop.documents(), shop.rows()

    assert_no_harm(shop, before, after, should_be_gone)
    assert {key: row[:-1] for key, row in rows_after.items()} == {key: row[:-1] for key, row in rows_before.items()}
    moved = [key for key in rows_after if rows_after[key] != rows_before[key]]
    assert all(after[one]["@timestamp"] > shop.time.isoformat() for key in moved for one in shop.ids(key)), "Not read."
    assert_ordinary_faults_are_repaired(shop, after, needed_a_copy, deleted, switched_off)
    send(shop, files["undo.ndjson"])
    assert shop.documents() == {key: before[key] for key in before.keys() - after.keys()} | after


@pytest.mark.parametrize("number", sorted({*range(len(SEEDS) * SHOPS_PER_SEED), *HARD_SHOPS}))
def test_no_document_and_no_column_is_worse_after_a_repair(number, tmp_path, index, mariadb, postgres):
    engine = ENGINES[number % len(ENGINES)]
    with new_database(engine, f"generated_{number}", tmp_path, mariadb, postgres) as (url, sql):
        check_one_shop(Shop(number, engine, sql, index), url, tmp_path)
