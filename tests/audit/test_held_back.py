"""What the plan holds back or leaves out, and how the user releases it."""

import csv
import io
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import pytest

from idlegap import api
from idlegap.core.errors import IdlegapError
from tests.support.running import answer, case, write
from tests.support.search import hit
from tests.support.shop import BY_COLUMN, lookup, pipeline, poller

SQLITE = "jdbc:sqlite:shop.sqlite"
SELECT = "SELECT id, name, updated_at FROM products WHERE updated_at > :sql_last_value"
FAILED = {"variants": [{}], "tags": ["_jdbcstreamingfailure"]}
OUTPUT = 'index => products document_id => "%{id}"'


def document(key, **changes):
    variants = [{"sku": f"{key}-{size}", "price": key + size} for size in (1, 2)]
    return {"id": key, "name": "Lamp", "updated_at": "2026-01-01T10:00:00.000Z", "variants": variants} | changes


SOUND = {key: document(key) for key in range(1, 301)}


@pytest.fixture
def sql(tmp_path):
    def run(script):
        with closing(sqlite3.connect(tmp_path / "shop.sqlite")) as shop:
            shop.executescript(script)

    run("""
        CREATE TABLE products (id INTEGER PRIMARY KEY, name TEXT, updated_at TEXT, approved_at TEXT);
        CREATE TABLE variants (product_id INTEGER, sku TEXT, price INTEGER);
        WITH RECURSIVE n(id) AS (SELECT 1 UNION SELECT id + 1 FROM n WHERE id < 300)
        INSERT INTO products SELECT id, 'Lamp', '2026-01-01 10:00:00', NULL FROM n;
        INSERT INTO variants SELECT id, id || '-' || column1, id + column1 FROM products, (VALUES (1), (2));
    """)
    return run


@pytest.fixture
def shop(tmp_path, sql):
    def settings(changed=None, statement=SELECT, filters="", output=OUTPUT, tracking=BY_COLUMN, **catalog):
        lines = (hit("products", key, source) for key, source in (SOUND | (changed or {})).items())
        filters = lookup("SELECT sku, price FROM variants WHERE product_id = :id", SQLITE) + filters
        return case(
            pipeline={
                "paths": pipeline(tmp_path, poller(statement, tracking, SQLITE), filters, output),
                "follow": True,
            },
            database={"url": str(tmp_path / "shop.sqlite")},
            index={"source": write(tmp_path / "index.ndjson", "\n".join(lines)), "as_of": datetime.now(UTC)},
            catalog=catalog,
        )

    return settings


def plan(settings, **options):
    return api.audit(settings, **options).finding.repair


@pytest.mark.parametrize(
    ("change", "held", "lost"),
    [
        ("DELETE FROM variants WHERE product_id = 3", {}, ("variants",)),
        ("UPDATE variants SET price = NULL WHERE sku = '3-1'", {}, ("variants.price",)),
        ("UPDATE variants SET price = 0 WHERE product_id = 3", {}, ("variants.price",)),
        ("UPDATE variants SET price = -1 WHERE sku = '3-1'", {}, ("variants.price",)),
        ("UPDATE variants SET price = 'on request' WHERE sku = '3-1'", {}, ("variants.price",)),
        ("", {"name": "Old", "rating": 4, "embedding": [0.5]}, ("embedding", "rating")),
        ("", {"name": "Old", "tags": ["_featured"]}, ("tags",)),
        ("", {"name": "Old", "variants": [one | {"stock": 0} for one in SOUND[3]["variants"]]}, ("variants.stock",)),
        ("", FAILED | {"rating": 4}, ("rating",)),
        ("DELETE FROM variants WHERE sku = '3-1'", {}, None),
        ("UPDATE products SET name = NULL, updated_at = '2026-01-02 10:00:00' WHERE id = 3", {}, None),
        ("", FAILED | {"@version": "1", "@timestamp": "2026-01-01T10:00:07Z"}, None),
        ("", {"variants": [{"sku": "%{sku}", "price": "%{price}"}], "rating": None}, None),
    ],
)
def test_a_copy_is_held_back_if_it_would_lose_something(shop, sql, change, held, lost):
    sql(change)
    settings = shop({3: document(3, **held)})
    repair = plan(settings)
    assert (repair.losses.get("3"), repair.reindex) == (lost, () if lost else ("3",))
    assert plan(settings, accept_losses=1).copied_again == ("3",)


def test_a_tag_or_a_field_that_the_pipeline_adds_on_failure_is_no_loss(shop):
    marks = (
        'if "_jdbcstreamingfailure" in [tags] { mutate { add_tag => ["unpriced"] add_field => { "error" => "1" } } }'
    )
    failed = document(3, variants=[{}], tags=["_jdbcstreamingfailure", "unpriced"], error="1")
    assert plan(shop({3: failed}, filters=marks)).copied_again == ("3",)


def test_an_update_keeps_another_writers_fields_but_not_a_list(shop, sql):
    sql("DELETE FROM variants WHERE product_id = 4")
    settings = shop({3: document(3, name="Old", rating=4)}, output=f"{OUTPUT} action => update doc_as_upsert => true")
    assert (plan(settings).copied_again, plan(settings).left) == (("3",), {"4": "would_lose"})


def test_a_correct_document_of_the_same_product_is_kept_from_harm(shop, tmp_path):
    both = "SELECT id, name, updated_at, column1 AS lang FROM products, (SELECT 'en' column1 UNION SELECT 'pt')"
    settings = shop(statement=f"{both} WHERE updated_at > :sql_last_value", output='document_id => "%{id}_%{lang}"')
    documents = {f"{key}_{lang}": document(key, lang=lang) for key in SOUND for lang in ("en", "pt")}
    documents |= {"3_en": document(3, lang="en", name="Old"), "3_pt": document(3, lang="pt", rating=4)}
    write(tmp_path / "index.ndjson", "\n".join(hit("products", key, source) for key, source in documents.items()))
    assert (plan(settings).losses, plan(settings).reindex) == ({"3_en": ("rating",)}, ())


def test_only_the_exact_number_releases_what_is_held_back(shop, sql, tmp_path):
    sql("DELETE FROM variants WHERE product_id IN (3, 4); DELETE FROM products WHERE id > 280")
    settings = shop(only_writer=True)
    options = ["--pipeline", settings.pipeline.paths[0], "--db", settings.database.url, "--tz", "UTC", "--only-writer"]
    options += ["--index", settings.index.source, "--as-of", "2026-06-01", "--out", tmp_path / "out"]
    for number in (21, 23):
        repair = answer("audit", *options, "--accept-losses", number)[1]["repair"]
        assert (repair["deleted"], repair["reindex"], repair["wrong_count"]) == ([], [], number)
    listed = list(csv.DictReader(io.StringIO((tmp_path / "out/left-out.csv").read_text("utf-8-sig"))))
    assert [row["would_lose"] for row in listed] == ["variants"] * 2 + [""] * 20
    assert "--accept-losses 22." in " ".join(str(api.audit(settings)).split())
    repair = answer("audit", *options, "--accept-losses", 22)[1]["repair"]
    assert (len(repair["deleted"]), repair["reindex"], repair["left"]) == (20, ["3", "4"], {})


@pytest.mark.parametrize(("count", "is_held"), [(10, False), (15, False), (16, True)])
def test_deletes_are_held_back_if_over_ten_and_over_a_twentieth(shop, sql, count, is_held):
    sql(f"DELETE FROM products WHERE id <= {count}")
    repair = plan(shop(only_writer=True))
    assert (len(repair.deleted), len(repair.held_back)) == ((0, count) if is_held else (count, 0))


def test_a_row_in_the_future_does_not_hide_an_older_database(shop, sql):
    sql("UPDATE products SET updated_at = '2999-01-01 00:00:00' WHERE id = 1")
    later = {"updated_at": "2026-03-01T10:00:00.000Z"}
    repair = plan(shop({900: document(900, **later), 901: document(901)}, only_writer=True))
    assert (repair.left["900"], repair.left["901"]) == ("newer_than_rows", "older_database")


def test_a_dump_without_sequence_numbers_gives_a_list(shop, tmp_path):
    settings = shop({900: document(900)}, only_writer=True)
    write(tmp_path / "index.ndjson", (tmp_path / "index.ndjson").read_text().replace('"_seq_no": 0, ', ""))
    files = api.audit(settings).files()
    assert (files["repair-deletes.ndjson"], files["undo.ndjson"]) == ("", "")
    assert "900,Lamp,orphaned" in files["left-out.csv"] and "should be deleted" in files["left-out.csv"]


STALE = {key: document(key, name="Old") for key in range(1, 6)}


@pytest.mark.parametrize(
    ("statement", "tracking", "no_plan"),
    [
        (f"{SELECT} ORDER BY updated_at LIMIT 6", BY_COLUMN, None),
        (f"{SELECT} ORDER BY updated_at LIMIT 5", BY_COLUMN, "limit"),
        (f"{SELECT} ORDER BY updated_at LIMIT :size OFFSET :offset", BY_COLUMN, None),
        (f"{SELECT} AND updated_at < datetime('now', '-1 minute')", BY_COLUMN, None),
        (f"{SELECT} LIMIT 3", "", "limit"),
    ],
)
def test_an_update_is_offered_only_if_the_statement_would_read_every_row(shop, statement, tracking, no_plan):
    repair = plan(shop(STALE, statement, tracking=tracking))
    assert (repair.no_plan, len(repair.copied_again), len(repair.reindex)) == (no_plan, 0 if no_plan else 5, 5)


def test_a_row_whose_other_time_hides_the_new_one_is_not_moved(shop, sql):
    sql("UPDATE products SET approved_at = '2025-01-01 00:00:00' WHERE id = 2")
    repair = plan(
        shop(STALE, SELECT.replace("WHERE updated_at", "WHERE COALESCE(approved_at, updated_at)"), tracking="")
    )
    assert (repair.copied_again, repair.left) == (("1", "3", "4", "5"), {"2": "not_polled"})


def test_the_limit_of_the_cases_pipeline_counts_for_a_catalogue_too(shop, tmp_path):
    settings = shop(STALE, f"{SELECT} ORDER BY updated_at LIMIT 4").changed(
        pipeline={"follow": False},
        catalog={
            "products": write(tmp_path / "p.sql", "SELECT id, name, updated_at FROM products"),
            "variants": write(tmp_path / "v.sql", "SELECT * FROM variants"),
        },
    )
    assert plan(settings).no_plan == "limit"


@pytest.mark.parametrize("output", ["index => products", 'index => "products-%{+YYYY.MM}" document_id => "%{id}"'])
def test_no_copy_is_offered_that_would_make_a_second_document(shop, output):
    assert plan(shop({3: document(3, name="Old")}, output=output), accept_losses=1).left == {"3": "would_duplicate"}


def test_the_plan_names_the_database_the_index_and_the_time(shop):
    result = api.audit(shop(STALE))
    for text in (repr(result), result.repair_sql.replace("-- ", "")):
        words = " ".join(text.split())
        assert "audit of index.ndjson was run on" in words and "shop.sqlite" in words
        assert f"{result.finding.repair.audited_at:%Y %H:%M} (UTC)" in words


def edited(day):
    return f"2026-01-{day:02}T10:00:00.000Z"


def test_an_edit_in_a_copy_of_the_database_does_not_make_that_copy_look_new(shop, sql):
    sql("UPDATE products SET name = 'Test', updated_at = '2026-01-09 10:00:00' WHERE id = 2")
    assert plan(shop({900: document(900, updated_at=edited(5))}, only_writer=True)).left == {"900": "newer_than_rows"}


def test_one_document_that_is_ahead_of_its_row_holds_back_every_delete(shop, sql):
    sql("DELETE FROM products WHERE id = 7")
    assert plan(shop(only_writer=True)).deleted == ("7",)
    repair = plan(shop({3: document(3, name="New", updated_at=edited(5))}, only_writer=True))
    assert repair.left == {"3": "newer_than_rows", "7": "older_database"}


def test_without_times_the_next_keys_count_as_newer(shop, sql, tmp_path):
    sql("DELETE FROM products WHERE id = 7 OR id > 297")
    settings = shop(filters='mutate { remove_field => ["updated_at"] }', only_writer=True)
    undated = {key: {name: one[name] for name in ("id", "name", "variants")} for key, one in SOUND.items()}
    write(tmp_path / "index.ndjson", "\n".join(hit("products", key, source) for key, source in undated.items()))
    assert (plan(settings).deleted, plan(settings).held_back) == ((), ["7", "298", "299", "300"])


def test_a_product_whose_id_has_changed_is_not_shown_twice(shop, sql, tmp_path):
    sql("UPDATE products SET name = 'lamp-' || id; UPDATE products SET name = 'brass' WHERE id = 8")
    named = "\n".join(hit("products", f"lamp-{key}", document(key, name=f"lamp-{key}")) for key in SOUND)
    for only_writer, copied, deleted in ((False, (), ()), (True, ("brass",), ("lamp-8",))):
        settings = shop(output='index => products document_id => "%{name}"', only_writer=only_writer)
        write(tmp_path / "index.ndjson", named)
        assert (plan(settings).copied_again, plan(settings).deleted) == (copied, deleted)


@pytest.mark.parametrize(
    ("usual", "held", "now", "catalog", "is_held"),
    [
        ("NULL", 4, "NULL", {}, True),  # another program fills the column in search
        (5, 19.9, "NULL", {}, True),
        (5, 19.9, 0, {}, True),
        (5, 20, 0, {"important": ["valor"]}, True),
        (5, 20, "NULL", {"ignore": ["valor"]}, True),
        (5, 20, "NULL", {}, True),
        (5, 20, 0, {}, False),
        (0, 20, 0, {}, True),  # another program counts the sales
        ("'5,00'", "14,95", "'0,00'", {}, True),
        (5, 19.9, 21.5, {}, False),
    ],
)
def test_a_value_under_any_name_is_not_emptied(shop, sql, tmp_path, usual, held, now, catalog, is_held):
    sql(f"ALTER TABLE products ADD valor DEFAULT {usual}; UPDATE products SET valor = {now} WHERE id = 3")
    documents = {key: document(key, valor={"NULL": None, "'5,00'": "5,00"}.get(usual, usual)) for key in SOUND}
    documents[3] = document(3, name="Old", valor=held)
    repair = plan(shop(documents, statement=SELECT.replace("name", "name, valor"), **catalog))
    assert repair.left == ({"3": "would_lose"} if is_held else {})


@pytest.mark.parametrize(
    ("change", "catalog", "left"),
    [
        ("", {}, {"lamp-8": "other_writers", "brass": "has_a_leftover"}),
        (
            "UPDATE variants SET price = NULL WHERE product_id = 8",
            {"only_writer": True},
            {"brass": "would_lose", "lamp-8": "not_replaced"},
        ),
        (
            "CREATE TRIGGER t AFTER UPDATE ON products BEGIN SELECT 1; END",
            {"only_writer": True},
            {"lamp-8": "not_replaced"},
        ),
    ],
)
@pytest.mark.parametrize("key", ["id", "name"])
def test_a_product_with_a_new_id_is_moved_whole_or_not_at_all(shop, sql, tmp_path, change, catalog, left, key):
    sql(f"UPDATE products SET name = 'lamp-' || id; UPDATE products SET name = 'brass' WHERE id = 8; {change}")
    settings = shop(output='index => products document_id => "%{name}"', key=key, **catalog)
    write(
        tmp_path / "index.ndjson",
        "\n".join(hit("products", f"lamp-{key}", document(key, name=f"lamp-{key}")) for key in SOUND),
    )
    assert (plan(settings).left, plan(settings).deleted) == (left, ())


def test_one_variant_keeps_a_price_of_any_name(shop, sql, tmp_path):
    sql("ALTER TABLE variants RENAME price TO valor; UPDATE variants SET valor = NULL WHERE sku = '3-1'")
    sql("UPDATE products SET updated_at = '2026-01-02 10:00:00' WHERE id = 3")
    settings = shop()
    for file in (tmp_path / "index.ndjson", *tmp_path.glob("*.conf")):
        file.write_text(file.read_text().replace("price", "valor"))
    assert plan(settings).losses == {"3": ("variants.valor",)}


@pytest.mark.parametrize(("day", "left"), [(1, {"3": "would_lose"}), (2, {})])
def test_a_text_is_emptied_only_if_its_row_was_edited_since(shop, sql, day, left):
    sql(f"UPDATE products SET name = NULL, updated_at = '2026-01-0{day} 10:00:00' WHERE id = 3")
    assert plan(shop()).left == left


def test_a_copy_that_would_reach_an_unread_index_is_held_back(shop):
    both = f'{OUTPUT} }} elasticsearch {{ index => feed document_id => "%{{id}}"'
    assert plan(shop({3: document(3, name="Old")}, output=both)).left == {"3": "other_indexes"}


def test_a_document_without_a_time_cannot_show_that_it_was_switched_on_again(shop, sql, tmp_path):
    sql("UPDATE products SET approved_at = 'no' WHERE id = 7")
    settings = shop(
        statement=f"{SELECT} AND approved_at IS NULL",
        filters='mutate { remove_field => ["updated_at"] }',
        gone_when="approved_at = 'no'",
    )
    undated = {key: {name: one[name] for name in ("id", "name", "variants")} for key, one in SOUND.items()}
    write(tmp_path / "index.ndjson", "\n".join(hit("products", key, source) for key, source in undated.items()))
    assert (plan(settings).left, plan(settings, accept_losses=1).deleted) == ({"7": "undated"}, ("7",))


def test_a_sibling_is_not_copied_while_a_renamed_document_stays(shop, sql, tmp_path):
    sql("UPDATE variants SET sku = 'new' WHERE sku = '8-1'; UPDATE products SET name = 'Brass' WHERE id = 8")
    by_variant = "SELECT id, name, updated_at, sku FROM products JOIN variants ON product_id = id"
    settings = shop(
        statement=f"{by_variant} WHERE updated_at > :sql_last_value",
        filters='mutate { remove_field => ["variants"] }',
        output='index => products document_id => "%{sku}"',
    )
    held = {
        f"{key}-{size}": {"id": key, "name": "Lamp", "updated_at": edited(1), "sku": f"{key}-{size}"}
        for key in SOUND
        for size in (1, 2)
    }
    write(tmp_path / "index.ndjson", "\n".join(hit("products", key, source) for key, source in held.items()))
    assert (plan(settings).left["8-2"], plan(settings).reindex) == ("has_a_leftover", ())


def test_a_product_that_was_imported_again_is_paired_by_its_code(shop, sql, tmp_path):
    sql("""
        UPDATE products SET name = IIF(id < 3, 'none', 'SKU-' || id); UPDATE products SET id = 500 WHERE id = 8;
        UPDATE variants SET product_id = 500 WHERE product_id = 8
    """)
    coded = {key: document(key, name="none" if key < 3 else f"SKU-{key}") for key in SOUND}
    assert plan(shop(coded)).left == {"8": "other_writers", "500": "has_a_leftover"}


@pytest.mark.parametrize("price", ["NULL", "0"])
def test_a_variant_keeps_its_price_though_a_new_one_has_one(shop, sql, price):
    sql(f"UPDATE variants SET price = {price} WHERE sku = '3-1'; INSERT INTO variants VALUES (3, '3-3', 9)")
    assert plan(shop()).losses == {"3": ("variants.price",)}


@pytest.mark.parametrize(
    ("id_of", "is_held"),
    [
        (lambda key: f"lamp-{key}", True),  # made from the name, which has changed
        (lambda key: f"{key}_lamp", True),
        (lambda key: f"{key * 7919:020x}", True),
        (lambda key: f"product_{key}", False),
    ],
)
def test_a_copy_is_held_back_unless_its_id_is_seen_to_stay(shop, sql, tmp_path, id_of, is_held):
    sql("UPDATE products SET name = 'Brass' WHERE id = 3")
    made_by_code = "ruby { code => \"event.set('[@metadata][id]', Ids.make(event))\" }"
    settings = shop(filters=made_by_code, output='index => products document_id => "%{[@metadata][id]}"')
    write(tmp_path / "index.ndjson", "\n".join(hit("products", id_of(key), one) for key, one in SOUND.items()))
    assert plan(settings).left == ({"3": "unknown_id"} if is_held else {})


def test_a_retired_row_does_not_delete_the_product_that_has_its_code_now(shop, sql, tmp_path):
    sql("""
        UPDATE products SET name = 'SKU-' || IIF(id = 9, 7, id);
        UPDATE products SET approved_at = 'no', updated_at = '2026-01-02 10:00:00' WHERE id = 7
    """)
    action = 'mutate { add_field => { "[@metadata][do]" => "index" } }'
    action += ' if [approved_at] { mutate { replace => { "[@metadata][do]" => "delete" } } }'
    settings = shop(
        statement=SELECT.replace("name", "name, approved_at"),
        filters=action,
        output='index => products document_id => "%{name}" action => "%{[@metadata][do]}"',
    )
    live = {key: document(key, name=f"SKU-{7 if key == 9 else key}", approved_at=None) for key in SOUND if key != 7}
    write(tmp_path / "index.ndjson", "\n".join(hit("products", one["name"], one) for one in live.values()))
    assert plan(settings).left == {"SKU-7": "several_rows"}


def test_a_price_does_not_become_a_placeholder_inside_a_text(shop, sql):
    sql("ALTER TABLE products ADD price DEFAULT 5; UPDATE products SET price = NULL WHERE id = 3")
    settings = shop(
        {key: document(key, price="5 EUR") for key in SOUND},
        statement=SELECT.replace("name", "name, price"),
        filters='mutate { replace => { "price" => "%{price} EUR" } }',
    )
    assert plan(settings).losses == {"3": ("price",)}


def test_a_slug_that_passes_to_another_product_shows_neither_twice(shop, sql, tmp_path):
    sql("UPDATE products SET name = CASE id WHEN 5 THEN 'old' WHEN 6 THEN 'lamp-5' ELSE 'lamp-' || id END")
    settings = shop(output='index => products document_id => "%{name}"')
    slugs = (hit("products", f"lamp-{key}", document(key, name=f"lamp-{key}")) for key in SOUND)
    write(tmp_path / "index.ndjson", "\n".join(slugs))
    assert plan(settings).left == {"lamp-5": "taken_over", "lamp-6": "other_writers", "old": "has_a_leftover"}


def test_a_table_that_only_shares_the_documents_numbers_is_refused(shop, sql):
    sql("""
        UPDATE products SET name = 'Lamp ' || id; UPDATE products SET approved_at = 'no' WHERE id = 8;
        CREATE TABLE offers AS SELECT id, id + 2 AS product_id FROM products WHERE id < 200
    """)
    offers = "SELECT o.id, name, updated_at FROM offers o JOIN products p ON p.id = product_id"
    settings = shop(
        statement=f"{offers} WHERE updated_at > :sql_last_value", table="products", gone_when="approved_at = 'no'"
    )
    with pytest.raises(IdlegapError, match="are of other products"):
        plan(settings)


def test_a_row_whose_key_the_pipeline_tidies_is_still_found(shop, sql, tmp_path):
    sql("""
        UPDATE products SET name = IIF(id = 7, ' sk7 ', 'SK' || id); CREATE UNIQUE INDEX by_name ON products (name);
        UPDATE products SET approved_at = 'no' WHERE id = 7
    """)
    settings = shop(
        statement=f"{SELECT} AND approved_at IS NULL",
        filters='mutate { strip => ["name"] uppercase => ["name"] }',
        output='index => products document_id => "%{name}"',
        only_writer=True,
        key="name",
    )
    by_code = (hit("products", f"SK{key}", document(key, name=f"SK{key}")) for key in SOUND)
    write(tmp_path / "index.ndjson", "\n".join(by_code))
    assert plan(settings).left == {"SK7": "filtered_out"}


def test_a_product_that_was_imported_again_is_paired_by_its_variants(shop, sql):
    sql("UPDATE products SET id = 500 WHERE id = 8")
    sql("UPDATE variants SET product_id = 500, price = NULL WHERE product_id = 8")
    assert plan(shop(only_writer=True)).left == {"8": "not_replaced", "500": "would_lose"}


BY_VARIANT = "SELECT 'v' || sku AS id, price, p.updated_at FROM variants v JOIN products p ON p.id = v.product_id"
BY_PARENT = "SELECT c.id, c.name, c.updated_at FROM products c LEFT JOIN products p ON p.id = c.id - c.id % 2 + 1"
WATCH_P = "WHERE p.updated_at > :sql_last_value"


def two_inputs(shop, tmp_path, second, documents):
    """Products 3 and 5 are stale. A second input writes `documents` into the same index."""
    settings = shop()
    pipeline(tmp_path, poller(SELECT, url=SQLITE) + poller(second, url=SQLITE), output=OUTPUT)
    products = {key: {"id": key, "name": "Old" if key in (3, 5) else "Lamp", "updated_at": edited(1)} for key in SOUND}
    hits = (hit("products", key, source) for key, source in (products | documents).items())
    write(tmp_path / "index.ndjson", "\n".join(hits))
    return settings


def variant_documents(**changes):
    rows = ((f"v{key}-{size}", key + size) for key in SOUND for size in (1, 2))
    return {key: {"id": key, "price": price, "updated_at": edited(1)} | changes.get(key, {}) for key, price in rows}


@pytest.mark.parametrize(
    ("change", "held", "left"),
    [
        ("", {}, {}),
        ("", {"v3-1": {"rating": 4}}, {"3": "would_lose"}),
        ("UPDATE variants SET price = NULL WHERE sku = '3-2'", {}, {"3": "would_lose", "v3-2": "would_lose"}),
    ],
)
@pytest.mark.parametrize("watch", [WATCH_P, f"{WATCH_P} OR v.price > 9999"])
def test_an_update_harms_no_document_of_another_input(shop, sql, tmp_path, watch, change, held, left):
    sql(change)
    repair = plan(two_inputs(shop, tmp_path, f"{BY_VARIANT} {watch}", variant_documents(**held)))
    assert repair.left == left
    assert set(repair.copied_again) == {"3", "5"} - set(left)


@pytest.mark.parametrize(("held", "left"), [({}, {}), ({"v9-1": {"rating": 4}}, dict.fromkeys("35", "would_lose"))])
def test_an_input_that_reads_a_view_may_copy_any_of_its_documents(shop, sql, tmp_path, held, left):
    sql(f"CREATE VIEW offers AS {BY_VARIANT}")
    second = "SELECT * FROM offers WHERE updated_at > :sql_last_value"
    assert plan(two_inputs(shop, tmp_path, second, variant_documents(**held))).left == left


def test_an_input_that_would_group_only_some_rows_holds_the_update_back(shop, sql, tmp_path):
    sql("CREATE TABLE ranges (id INTEGER PRIMARY KEY); INSERT INTO ranges VALUES (0), (1)")
    second = (
        "SELECT 'r' || r.id AS id, COUNT(*) AS size, MAX(p.updated_at) AS updated_at "
        f"FROM ranges r JOIN products p ON p.id % 2 = r.id {WATCH_P} GROUP BY r.id"
    )
    ranges = {key: {"id": key, "size": 150, "updated_at": edited(1)} for key in ("r0", "r1")}
    assert plan(two_inputs(shop, tmp_path, second, ranges)).left == dict.fromkeys("35", "other_inputs")


def test_an_update_of_a_parent_does_not_harm_its_child(shop):
    changed = {3: document(3, name="Old"), 2: document(2, rating=4), 5: document(5, name="Old")}
    repair = plan(shop(changed, statement=f"{BY_PARENT} {WATCH_P} OR c.updated_at > :sql_last_value"))
    assert (repair.left, repair.copied_again) == ({"3": "would_lose"}, ("5",))


@pytest.mark.parametrize(
    ("change", "left"),
    [("", {}), ("UPDATE variants SET price = NULL WHERE sku = '8-1'", {"lamp-8": "better_than_new"})],
)
def test_an_old_id_is_not_deleted_while_it_alone_has_the_price(shop, sql, tmp_path, change, left):
    sql(f"UPDATE products SET name = 'lamp-' || id; UPDATE products SET name = 'brass' WHERE id = 8; {change}")
    settings = shop(output='index => products document_id => "%{name}"', only_writer=True)
    held = {f"lamp-{key}": document(key, name=f"lamp-{key}") for key in SOUND}
    held["brass"] = document(8, name="brass")
    held["brass"]["variants"][0]["price"] = None if change else 9
    write(tmp_path / "index.ndjson", "\n".join(hit("products", key, source) for key, source in held.items()))
    assert (plan(settings).left, plan(settings).deleted) == (left, () if left else ("lamp-8",))


@pytest.mark.parametrize("change", ["DELETE FROM variants", "UPDATE variants SET price = NULL"])
def test_a_price_that_a_filter_takes_from_a_lookup_is_kept(shop, sql, tmp_path, change):
    sql(f"{change} WHERE product_id = 3")
    flatten = 'mutate { add_field => { "price" => "%{[variants][0][price]}" } remove_field => ["variants", "tags"] }'
    settings = shop(filters=f'{flatten} mutate {{ convert => {{ "price" => "float" }} }}')
    flat = {key: {"id": key, "name": "Old" if key in (3, 5) else "Lamp", "price": key + 1.0} for key in SOUND}
    lines = (hit("products", key, source | {"updated_at": edited(1)}) for key, source in flat.items())
    write(tmp_path / "index.ndjson", "\n".join(lines))
    assert (plan(settings).left, plan(settings).copied_again) == ({"3": "would_lose"}, ("5",))


def test_a_text_is_not_emptied_if_the_documents_have_no_times(shop, sql, tmp_path):
    sql("UPDATE products SET name = NULL WHERE id = 3")
    settings = shop(filters='mutate { remove_field => ["updated_at"] }')
    undated = {key: {name: one[name] for name in ("id", "name", "variants")} for key, one in SOUND.items()}
    write(tmp_path / "index.ndjson", "\n".join(hit("products", key, source) for key, source in undated.items()))
    assert plan(settings).losses == {"3": ("name",)}


def test_an_inputs_own_tag_does_not_hide_another_writers(shop, tmp_path):
    tagged = {key: document(key, tags=["products"]) for key in SOUND}
    changed = {3: document(3, tags=["products", "bestseller"]), 5: document(5, name="Old", tags=["products"])}
    repair = plan(shop(tagged | changed, tracking=f'{BY_COLUMN} tags => ["products"]'))
    assert (repair.losses, repair.copied_again) == ({"3": ("tags",)}, ("5",))


def test_a_list_in_one_text_is_not_emptied(shop, sql):
    sql("CREATE TABLE images AS SELECT id AS product_id, id || '.jpg' AS file FROM products WHERE id <> 3")
    sql("UPDATE products SET updated_at = '2026-01-02 10:00:00' WHERE id = 3")
    images = "(SELECT GROUP_CONCAT(file) FROM images WHERE product_id = id) AS images"
    held = {key: document(key, images=f"{key}.jpg") for key in SOUND}
    assert plan(shop(held, statement=SELECT.replace("name", f"name, {images}"))).losses == {"3": ("images",)}


def test_a_variant_with_a_corrected_code_is_not_shown_twice(shop, sql, tmp_path):
    sql("""
        CREATE TABLE sizes (sku TEXT PRIMARY KEY, product_id INTEGER, size TEXT, updated_at TEXT);
        INSERT INTO sizes SELECT sku, product_id, substr(sku, -1), '2026-01-01 10:00:00' FROM variants;
        UPDATE sizes SET sku = 'new', updated_at = '2026-01-02 10:00:00' WHERE sku = '8-1';
    """)
    settings = shop()
    by_size = poller("SELECT * FROM sizes WHERE updated_at > :sql_last_value", url=SQLITE)
    pipeline(tmp_path, by_size, output='index => products document_id => "%{sku}"')
    rows = ((f"{key}-{size}", key, size) for key in SOUND for size in "12")
    held = [{"sku": sku, "product_id": key, "size": size, "updated_at": edited(1)} for sku, key, size in rows]
    write(tmp_path / "index.ndjson", "\n".join(hit("products", one["sku"], one) for one in held))
    assert plan(settings).left["new"] == "has_a_leftover"
