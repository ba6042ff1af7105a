"""Audits through a pipeline, on a real MariaDB."""

import json
import re
import threading
from datetime import UTC, datetime

import pytest

from idlegap import api
from idlegap.core.errors import IdlegapError
from idlegap.io.database.queries import Queries
from idlegap.logstash.queries import lookups
from tests.support.running import answer, case, write
from tests.support.search import fill, hit, request
from tests.support.shop import BY_COLUMN, TABLES, document, lookup, pipeline, poller

ONLY_WRITER, GONE_WHEN = {"only_writer": True}, {"gone_when": "active = 0"}
SELECT = "SELECT id, name, updated_at FROM products WHERE updated_at > :sql_last_value"
PLAIN = poller(f"{SELECT} AND updated_at < NOW() - INTERVAL 1 MINUTE ORDER BY updated_at LIMIT 7")
SOUND = {key: document(key) for key in range(1, 41)}
LATER = "'2026-02-01 10:00:00'"


@pytest.fixture
def sql(mariadb, database):
    mariadb.run(*TABLES, database=database)
    return lambda *statements: mariadb.run(*statements, database=database)


@pytest.fixture
def audit(tmp_path, mariadb, database, sql):
    def run(documents, inputs=PLAIN, filters=None, log=None, catalog=None, keys=None, **output):
        lines = (hit("products", key, source, number) for number, (key, source) in enumerate(documents.items()))
        return api.audit(
            case(
                pipeline={
                    "paths": pipeline(tmp_path, inputs, lookup() if filters is None else filters, **output),
                    "follow": True,
                },
                database={"url": mariadb.url(database), "timezone": "UTC"},
                index={"source": write(tmp_path / "index.ndjson", "\n".join(lines)), "as_of": datetime.now(UTC)},
                logs={"paths": [write(tmp_path / "a.log", log)] if log else []},
                catalog=catalog or {},
            ),
            keys=keys,
        )

    return run


def found(result):
    return {product.key: (product.state, product.reason, product.detail) for product in result.finding.products}


def without(documents, *names):
    return {
        key: {name: value for name, value in source.items() if name not in names} for key, source in documents.items()
    }


@pytest.mark.parametrize("fewest_for_bulk", [1, 1000])
def test_a_sound_index_is_clear_and_each_kind_of_damage_is_found(audit, sql, monkeypatch, fewest_for_bulk):
    monkeypatch.setattr(lookups, "FEWEST_FOR_BULK", fewest_for_bulk)
    assert (audit(SOUND).finding.status, audit(SOUND).finding.checked) == ("clear", 40)
    sql("UPDATE variants SET price = 1 WHERE sku = '2-1'", "DELETE FROM products WHERE id = 3")
    sql("UPDATE products SET name = 'New', updated_at = UTC_TIMESTAMP() WHERE id = 4")
    damaged = SOUND | {1: document(1, variants=[{}], tags=["_jdbcstreamingfailure"])}
    del damaged[5]
    result = audit(damaged)
    assert found(result) == {
        "1": ("broken", "overwritten", ""),
        "2": ("stale", "unwatched_table", "variants"),
        "3": ("orphaned", "deleted", ""),
        "4": ("pending", None, ""),
        "5": ("missing", None, ""),
    }
    assert "WHERE `id` IN (1, 2, 5)" in result.repair_sql and result.finding.repair.left == {"3": "other_writers"}
    assert "only_writer = true" in " ".join(str(result).split())
    assert audit(damaged, catalog=ONLY_WRITER).finding.repair.deleted == ("3",)
    assert result.versions(2).loc["variants[0].price"].astype(float).tolist() == [1, 2.1, True]


@pytest.mark.parametrize(
    "statement",
    [
        "SELECT sku, price FROM variants WHERE sku = :id",
        "SELECT MIN(price) AS price FROM variants WHERE sku = :id",
        "SELECT sku FROM variants WHERE sku >= :id AND price < 3 ORDER BY sku DESC LIMIT 1",
        "SELECT v.updated_at, CAST(price AS FLOAT) AS price, p.active FROM variants v, products p WHERE :id = sku AND p.id = 1",
    ],
)
def test_one_statement_for_all_products_gives_what_one_for_each_does(audit, sql, monkeypatch, statement):
    sql("UPDATE products SET name = CONCAT('k', id)", "UPDATE variants SET sku = CONCAT('k', product_id)")
    sql("UPDATE variants SET sku = 'K2 ' WHERE price = 2.1")
    results = []
    for fewest in (1, 1000):
        monkeypatch.setattr(lookups, "FEWEST_FOR_BULK", fewest)
        result = audit(SOUND, filters=lookup(statement, field="name"))
        results.append([result.versions(key)["catalogue"].to_dict() for key in (1, 2, 40)])
    assert results[0] == results[1]


@pytest.mark.parametrize(
    "statement",
    [
        "SELECT sku, price FROM variants WHERE product_id = :id ORDER BY sku DESC",
        "SELECT sku FROM variants v WHERE(price < 2 OR price > 3) AND :id = v.product_id",
        "SELECT sku FROM variants WHERE product_id = :id AND price < 0",
    ],
)
@pytest.mark.parametrize("field", ["id", "brand_id"])
def test_one_statement_for_the_named_products_gives_what_one_for_each_does(audit, monkeypatch, statement, field):
    results, queries, run = [], [], Queries.exact_rows
    monkeypatch.setattr(Queries, "exact_rows", lambda *arguments: queries.append(fewest) or run(*arguments))
    for fewest in (1, 1000):
        monkeypatch.setattr(lookups, "FEWEST_FOR_A_LIST", fewest)
        result = audit(SOUND, poller("SELECT * FROM products"), lookup(statement, field=field), keys=["2", "3", "40"])
        results.append([result.versions(key)["catalogue"].to_dict() for key in (2, 3, 40)])
    assert results[0] == results[1]
    assert queries.count(1) < queries.count(1000)


def test_a_price_rise_that_missed_every_product_is_damage_with_a_plan(audit, sql):
    sql("UPDATE variants SET price = price * 1.1")
    result = audit(SOUND, poller(SELECT)).finding
    assert (len(result.keys("stale")), len(result.repair.copied_again), result.mapping_differences) == (40, 40, {})


def test_one_conversion_is_reported_once_and_hides_no_other_damage(audit, sql):
    sql("UPDATE variants SET price = price / 100 * 100 * 100", "UPDATE variants SET price = 7 WHERE sku = '9-1'")
    result = audit(SOUND).finding
    assert (result.keys("stale"), result.mapping_differences) == (["9"], {"variants.price": 39})


def test_a_joined_table_is_named_through_renames(audit, sql):
    joined = poller(
        "SELECT p.id, b.label, p.updated_at FROM products p JOIN brands b ON b.id = brand_id WHERE updated_at > :sql_last_value"
    )
    documents = {
        key: {**source, "brand": {"name": "DUNA" if key % 2 else "AURORA"}}
        for key, source in without(SOUND, "name", "variants").items()
    }
    sql("UPDATE products SET brand_id = 0 WHERE id = 1")
    result = audit(
        documents, joined, 'mutate { rename => { "label" => "[brand][name]" } uppercase => ["[brand][name]"] }'
    )
    assert found(result) == {"1": ("stale", "unwatched_table", "brands")}


@pytest.mark.parametrize(
    ("where", "filters", "action", "reason"),
    [
        (" AND active", "", "index", "filtered_out"),
        ("", "if ![active] { drop {} }", "index", "filtered_out"),
        ("", 'mutate { add_field => { "[@metadata][do]" => "index" } } if ![active] { mutate { replace => { "[@metadata][do]" => "delete" } } }', "%{[@metadata][do]}", "not_deleted"),
    ],
)  # fmt: skip
def test_a_deactivated_product_is_deleted_on_the_pipelines_proof_or_the_users_word(
    audit, sql, where, filters, action, reason
):
    sql("UPDATE products SET active = 0 WHERE id IN (7, 8)")
    documents = {
        f"p-{key}": source | {"active": True} for key, source in without(SOUND, "variants").items() if key != 8
    }
    inputs = poller(SELECT.replace("name,", "name, active,") + where)
    output = f'index => products document_id => "p-%{{id}}" action => "{action}"'
    result = audit(documents, inputs, filters, output=output, catalog=ONLY_WRITER)
    assert found(result) == {"p-7": ("orphaned", reason, "")}
    assert result.finding.repair.deleted == (("p-7",) if reason == "not_deleted" else ())
    told = audit(documents, inputs, filters, output=output, catalog=GONE_WHEN)
    assert json.loads(told.files()["repair-deletes.ndjson"]) == {
        "delete": {"_index": "products", "_id": "p-7", "if_seq_no": 6, "if_primary_term": 1}
    }


def test_rows_that_another_pipeline_may_write_are_never_deleted(audit):
    result = audit(SOUND, poller(f"{SELECT} AND id > 3"), catalog=ONLY_WRITER)
    assert (set(found(result).values()), result.finding.repair.deleted) == ({("orphaned", "filtered_out", "")}, ())


def test_a_window_on_the_edit_time_makes_no_orphans(audit):
    inputs = poller(f"{SELECT} AND active AND updated_at > NOW() - INTERVAL 7 DAY")
    assert found(audit({key: source for key, source in SOUND.items() if key != 5}, inputs)) == {
        "5": ("missing", None, "")
    }


def test_a_row_with_no_edit_time_belongs_in_the_index(audit, sql):
    sql("UPDATE products SET updated_at = NULL WHERE id IN (3, 4)")
    documents = {key: source for key, source in SOUND.items() if key != 4} | {3: document(3, updated_at=None)}
    result = audit(documents, poller(f"{SELECT} AND active"))
    assert (found(result), result.finding.repair.copied_again) == ({"4": ("missing", None, "")}, ("4",))


def test_a_live_product_that_a_join_loses_is_not_deleted(audit, sql):
    sql("UPDATE products SET brand_id = 9 WHERE id = 3", "UPDATE products SET active = 0 WHERE id = 4")
    joined = "SELECT p.id, name, updated_at FROM products p JOIN brands b ON b.id = brand_id"
    result = audit(
        SOUND, poller(f"{joined} WHERE active AND updated_at > :sql_last_value"), catalog=GONE_WHEN | ONLY_WRITER
    )
    assert found(result) == {"3": ("orphaned", "filtered_out", ""), "4": ("orphaned", "deactivated", "")}
    assert result.finding.repair.deleted == ("4",)
    # Its edit time did not move, so that time does not date the damage.
    assert {product.since for product in result.finding.products} == {result.finding.as_of}


def test_an_export_that_was_cut_short_deletes_no_live_product(tmp_path, mariadb, database, sql):
    sql(f"UPDATE products SET updated_at = {LATER}, active = id <> 38 WHERE id >= 38")
    lines = [hit("products", key, source) for key, source in SOUND.items()]
    result = api.audit(
        case(
            catalog={
                "expected": write(tmp_path / "e.jsonl", "\n".join(lines[:37])),
                "table": "products",
                **GONE_WHEN,
                **ONLY_WRITER,
            },
            database={"url": mariadb.url(database), "timezone": "UTC"},
            index={"source": write(tmp_path / "i.ndjson", "\n".join(lines)), "as_of": datetime.now(UTC)},
        )
    )
    assert (result.finding.keys("orphaned"), result.finding.repair.deleted) == (["38", "39", "40"], ("38",))


def test_a_product_that_is_not_yet_published_does_not_belong_in_the_index(audit, sql):
    sql(
        "ALTER TABLE products ADD published_at DATETIME DEFAULT '2026-01-01'",
        "UPDATE products SET published_at = NOW() + INTERVAL 5 DAY WHERE id IN (3, 4)",
    )
    inputs = poller(
        SELECT.replace("WHERE", "WHERE published_at <= NOW() AND (") + " OR published_at > :sql_last_value)"
    )
    assert list(found(audit({key: source for key, source in SOUND.items() if key != 4}, inputs))) == ["3"]


DELETING = 'index => products document_id => "%{id}" action => "%{[@metadata][do]}"'


def with_deletes(statement, column):
    """Return the plain input, and one whose rows are deleted."""
    tracked = BY_COLUMN.replace("updated_at", column)
    return "".join(
        poller(sql, f'{settings} add_field => {{ "[@metadata][do]" => "{action}" }}')
        for sql, settings, action in ((SELECT, BY_COLUMN, "index"), (statement, tracked, "delete"))
    )


def test_a_product_that_expires_in_the_future_is_not_deleted(audit, sql):
    sql(
        "ALTER TABLE products ADD expires_at DATETIME",
        f"UPDATE products SET expires_at = IF(id = 3, {LATER}, NOW() + INTERVAL 90 DAY) WHERE id IN (3, 4)",
    )
    expired = "SELECT id, expires_at FROM products WHERE expires_at > :sql_last_value AND expires_at <= NOW()"
    result = audit(without(SOUND, "variants"), with_deletes(expired, "expires_at"), "", output=DELETING)
    assert (list(found(result)), result.finding.repair.deleted) == (["3"], ("3",))


def test_an_old_tombstone_does_not_delete_a_product_that_came_back(audit, sql):
    sql(
        "CREATE TABLE gone (id INT, at DATETIME)",
        "INSERT INTO gone SELECT id, updated_at FROM products WHERE id = 3",  # deleted and made again in one second
        f"INSERT INTO gone VALUES (4, {LATER}), (5, {LATER})",
        "DELETE FROM products WHERE id = 5",
    )
    documents = without(SOUND | {4: document(4, **{"@timestamp": "2026-03-01T00:00:00Z"})}, "variants")
    inputs = with_deletes("SELECT id, at FROM gone WHERE at > :sql_last_value", "at")
    result = audit(documents, inputs, "", output=DELETING)
    assert (result.finding.repair.deleted, blind_spots(result)) == (("5",), [("uncertain_documents", "", 2)])


@pytest.mark.parametrize(
    ("where", "updated"),
    [
        ("deleted_at > :sql_last_value OR updated_at > :sql_last_value", ["updated_at"]),
        ("COALESCE(deleted_at, created_at) > :sql_last_value", []),
    ],
)
def test_a_repair_never_moves_a_time_that_withdraws_the_product(audit, sql, where, updated):
    sql("ALTER TABLE products ADD deleted_at DATETIME, ADD created_at DATETIME DEFAULT '2026-01-01'")
    inputs = poller(f"SELECT id, name, updated_at FROM products WHERE {where}", "")
    result = audit(SOUND | {3: document(3, name="old")}, inputs, catalog={"table": "products"})
    assert re.findall(r"SET `(\w+)", result.repair_sql) == updated


@pytest.mark.parametrize(
    ("where", "change"),
    [("status = 'live'", "status = 'withdrawn'"), ("shop = 1", "shop = 2"), ("name IS NOT NULL", "name = NULL")],
)
def test_a_row_that_is_left_out_is_deleted_only_if_it_meets_gone_when(audit, sql, where, change):
    sql(
        "ALTER TABLE products ADD status VARCHAR(20) DEFAULT 'live', ADD shop INT DEFAULT 1",
        f"UPDATE products SET {change}, updated_at = {LATER} WHERE id = 3",
    )
    for catalog, deleted in ((ONLY_WRITER, ()), (GONE_WHEN, ()), ({"gone_when": f"({where}) IS NOT TRUE"}, ("3",))):
        result = audit(SOUND, poller(f"{SELECT} AND {where}"), catalog=catalog)
        assert (result.finding.keys("orphaned"), result.finding.repair.deleted) == (["3"], deleted)


def test_gone_when_counts_even_if_the_pipeline_copies_such_rows(audit, sql):
    sql("UPDATE products SET active = 0 WHERE id IN (3, 4)")
    documents = {key: source | {"active": key != 3} for key, source in SOUND.items() if key != 4}
    result = audit(documents, poller(SELECT.replace("name,", "name, active,")), catalog=GONE_WHEN)
    assert (found(result), result.finding.repair.deleted) == ({"3": ("orphaned", "deactivated", "")}, ("3",))


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("actve = 0", "gone_when: the database refused it: Unknown column 'actve'"),
        ("1); DELETE FROM products WHERE (1", "read-only"),
        ("active = 1", "Every product meets gone_when"),
        ("name = 0", "misread"),
    ],
)
def test_a_wrong_gone_when_is_refused(audit, condition, message):
    with pytest.raises(IdlegapError, match=message):
        audit(SOUND, catalog={"gone_when": condition})


def test_an_export_that_lacks_a_language_deletes_no_current_translation(tmp_path, mariadb, database, sql):
    sql(f"UPDATE products SET updated_at = {LATER} WHERE id = 40")
    ids = [(key, language) for language in ("en", "pt") for key in SOUND]
    lines = [hit("products", f"{key}_{lang}", SOUND[key]) for key, lang in ids]
    result = api.audit(
        case(
            catalog={
                "expected": write(tmp_path / "e.jsonl", "\n".join(lines[:-3])),
                "table": "products",
                **ONLY_WRITER,
            },
            database={"url": mariadb.url(database), "timezone": "UTC"},
            index={"source": write(tmp_path / "i.ndjson", "\n".join(lines)), "as_of": datetime.now(UTC)},
        )
    )
    assert (len(result.finding.keys("orphaned")), result.finding.repair.deleted) == (3, ("40_pt",))


def blind_spots(result):
    return [(item.what, item.detail, item.amount) for item in result.finding.unchecked if item.could_hide_damage]


def test_products_that_overwrite_each_other_are_not_clear(audit, sql):
    sql("UPDATE products SET name = 'Lamp 9' WHERE id IN (7, 8)")
    documents = {source["name"]: source for key, source in SOUND.items() if key not in (7, 8)}
    output = 'index => products document_id => "%{name}"'
    assert blind_spots(audit(documents, output=output)) == [("shared_ids", "Lamp 9", 2)]
    assert audit(documents, output=output, catalog={"key": "name"}).finding.status == "clear"


def test_a_lookup_that_never_finds_a_row_is_not_clear(audit):
    documents, filters = {key: document(key, variants=[{}]) for key in SOUND}, lookup(field="no_such_field")
    assert blind_spots(audit(documents, filters=filters)) == [("empty_lookup", "variants", 0)]
    assert audit(documents, filters=filters, catalog={"ignore": ["variants"]}).finding.status == "clear"


def test_a_price_that_only_the_index_has_is_not_clear(audit):
    assert blind_spots(audit(SOUND | {3: document(3, promo={"amount": 2})})) == []
    assert blind_spots(audit(SOUND | {3: document(3, promo={"sale_price": 2})})) == [
        ("other_prices", "promo.sale_price", 0)
    ]


def test_an_output_that_only_creates_gets_no_update(audit):
    result = audit(
        SOUND | {3: document(3, name="old")}, output='index => products document_id => "%{id}" action => create'
    )
    assert (result.finding.repair.no_plan, result.finding.repair.copied_again) == ("only_creates", ())


def test_an_amazon_output_that_only_creates_gets_no_update(audit, tmp_path):
    output = 'index => products document_id => "%{id}" action => create'
    settings = audit(SOUND | {3: document(3, name="old")}, output=output).case
    write(tmp_path / "shop.conf", (tmp_path / "shop.conf").read_text().replace("elasticsearch {", "amazon_es {"))
    assert api.audit(settings).finding.repair.no_plan == "only_creates"


def test_a_journals_last_entry_decides_in_the_statements_own_order(audit, sql):
    sql(
        "CREATE TABLE journal (seq INT, id INT, verb TEXT)",
        "INSERT INTO journal VALUES (4, 2, 'delete'), (3, 1, 'index'), (2, 1, 'delete'), (1, 2, 'index'), (5, 3, 'index')",
    )
    inputs = poller(
        "SELECT * FROM journal WHERE seq > :sql_last_value ORDER BY seq",
        "use_column_value => true tracking_column => seq",
    )
    output = 'index => products document_id => "%{id}" action => "%{verb}"'
    result = audit({2: {"id": 2}, 3: {"id": 3, "seq": 5, "verb": "index"}}, inputs, "", output=output)
    assert found(result) == {"1": ("missing", None, ""), "2": ("orphaned", "not_deleted", "")}
    assert "UPDATE" not in result.repair_sql


def test_partial_updates_of_two_inputs_make_one_document(audit):
    prices = poller("SELECT product_id AS id, MIN(price) AS lowest FROM variants GROUP BY 1", "")
    documents = {key: source | {"lowest": key + 0.1 + (key == 6)} for key, source in without(SOUND, "variants").items()}
    output = 'index => products document_id => "%{id}" action => update doc_as_upsert => true'
    assert list(found(audit(documents, PLAIN + prices, "", output=output))) == ["6"]


def test_a_clock_poller_need_not_select_its_edit_time(audit, sql):
    sql("UPDATE products SET name = 'New', updated_at = UTC_TIMESTAMP() WHERE id = 4")
    inputs = poller("SELECT id, name FROM products WHERE updated_at > :sql_last_value", "")
    assert found(audit(without(SOUND, "updated_at"), inputs)) == {"4": ("pending", None, "")}


@pytest.mark.parametrize("output", ["index => products", 'index => products document_id => "%{sku}"'])
def test_without_usable_ids_documents_are_known_by_their_key(audit, output):
    documents = {f"x{key}": source for key, source in SOUND.items() if key != 2} | {"again": SOUND[1]}
    assert found(audit(documents, output=output)) == {"1": ("duplicated", None, ""), "2": ("missing", None, "")}


def test_fields_that_unread_code_makes_are_listed_and_the_rest_still_checked(audit, sql):
    sql("UPDATE variants SET price = 1 WHERE sku = '2-1'")
    documents = {key: source | {"slug": "x", "name": f"LAMP {key}!"} for key, source in SOUND.items()}
    result = audit(documents, filters=lookup() + "ruby { path => 'absent.rb' }").finding
    assert (result.keys("stale"), result.unchecked_fields) == (["2"], ("name", "slug"))
    sql("UPDATE variants SET price = 2.1 WHERE sku = '2-1'")
    slug = lookup() + 'ruby { code => \'event.set("slug", Slug.of(event.get("name")))\' }'
    documents = {key: source | {"slug": "x"} for key, source in SOUND.items()}
    assert audit(documents, filters=slug).finding.status == "not_proved"
    assert audit(documents, filters=slug, catalog={"ignore": "slug"}).finding.status == "clear"


def test_a_field_that_the_pipeline_no_longer_gives_this_product_is_damage(audit):
    documents = SOUND | {key: document(key, cheap="yes") for key in (1, 30)}
    assert list(
        found(audit(documents, filters=lookup() + "if [id] < 2 { mutate { add_field => {cheap => yes} } }"))
    ) == ["30"]


def test_the_logs_give_a_rejection_and_a_stall_as_reasons(audit, sql):
    sql(f"UPDATE products SET name = 'New', updated_at = {LATER} - INTERVAL (id = 1) HOUR WHERE id IN (1, 2)")
    head = "[2026-02-01T09:{:02}:00,000][WARN ][logstash.{}][main][a] "
    refusal = 'Could not index event to Elasticsearch. {:status=>400, :action=>["index", {:_id=>"1", :_index=>"products"}, {}], :response=>{"index"=>{"error"=>{"reason"=>"bad width"}}}}\n'
    failing = (head.format(minute, "inputs.jdbc") + "Exception when executing JDBC query\n" for minute in range(30, 60))
    result = audit(SOUND, log=head.format(1, "outputs.elasticsearch") + refusal + "".join(failing))
    assert found(result) == {"1": ("stale", "rejected", "bad width"), "2": ("stale", "stalled", "")}


@pytest.mark.parametrize(
    ("inputs", "filters", "words"),
    [
        (poller("DELETE FROM products RETURNING id", ""), "", "read-only"),
        (PLAIN, lookup("UPDATE products SET name = 'x' WHERE id = :id"), "read-only"),
        (poller("SELECT * FROM ${IDLEGAP_NOT_SET}"), "", "needs the variable"),
        (PLAIN + poller(SELECT, BY_COLUMN, "jdbc:mariadb://db/other"), "", "another database"),
        (PLAIN, "drop {}", "no row becomes a document"),
    ],
)
def test_refusals(audit, sql, inputs, filters, words):
    with pytest.raises(IdlegapError, match=words):
        audit(SOUND, inputs, filters)
    assert sql("SELECT COUNT(*) FROM products WHERE name LIKE 'Lamp%'") == ((40,),)


@pytest.fixture
def live(tmp_path, mariadb, database, sql, index):
    """A pipeline that names the real servers, and an index with one stale product."""
    fill(index, (SOUND | {2: document(2, name="Old")}).items())
    url, (host, name) = f"jdbc:mariadb://127.0.0.1:{mariadb.port}/{database}", index.rsplit("/", 1)
    inputs = poller(SELECT, BY_COLUMN + ' jdbc_default_timezone => "UTC"', url).replace(
        '"sync"', f'"lab" jdbc_password => "{mariadb.password}"'
    )
    return pipeline(
        tmp_path, inputs, lookup(url=url), f'hosts => ["{host}"] index => "{name}" document_id => "%{{id}}"'
    )


def test_a_pipeline_alone_is_enough_and_wait_sees_the_repair_arrive(live, sql, index, tmp_path):
    status, result = answer("audit", "--pipeline", live, "--out", tmp_path / "out")
    assert (status, result["stale"]) == (1, ["2"])
    sql(*(line for line in (tmp_path / "out/repair.sql").read_text().splitlines() if not line.startswith("--")))
    assert answer("audit", "--pipeline", live)[1]["status"] == "not_proved"
    ((edited,),) = sql("SELECT updated_at FROM products WHERE id = 2")
    copied = document(2, updated_at=f"{edited.isoformat()}.000Z")
    copier = threading.Timer(2, request, ("PUT", f"{index}/_doc/2?refresh=true", copied))
    copier.start()
    status, result = answer("audit", "--pipeline", live, "--wait", "--lag", "30")
    copier.join()
    assert (status, result["status"], result["pending"]) == (0, "clear", [])


def test_a_case_follows_its_pipeline_as_it_changes_and_holds_no_secret(live, mariadb, tmp_path):
    status, made = answer("init", tmp_path / "shop", "--from-pipeline", live, "--tz", "UTC")
    assert (status, made["not_used"]) == (0, ["No logs were given. Add them with --log, or as paths under [logs]."])
    assert not any(mariadb.password in path.read_text() for path in (tmp_path / "shop").rglob("*.*"))
    assert answer("audit", "--case", tmp_path / "shop")[1]["stale"] == ["2"]
    write(tmp_path / "shop.conf", (tmp_path / "shop.conf").read_text().replace("id, name,", "id,"))
    result = answer("audit", "--case", tmp_path / "shop")[1]
    assert (result["stale"], result["unchecked_fields"]) == ([], ["name"])


def test_init_lists_what_it_could_not_use(tmp_path):
    path = pipeline(tmp_path, poller(SELECT, url="${IDLEGAP_NOT_SET}") + "kafka {}", "grok {}")
    lines = answer("init", tmp_path / "a", "--from-pipeline", path, "--log", tmp_path / "logs")[1]["not_used"]
    assert [line.partition(": ")[2][:22] for line in lines] == [
        "the database's address",
        "kafka is not read.",
        "the fields that this g",
    ]
    path = pipeline(tmp_path, poller("DELETE FROM queue RETURNING id", ""))
    assert "read-only" in answer("init", tmp_path / "b", "--from-pipeline", path)[1]["not_used"][0]
    assert not api.load_case(tmp_path / "b").pipeline.follow
    assert "FROM queue" not in (tmp_path / "b/case.toml").read_text()


PLAIN_DOCUMENTS = without(SOUND, "variants")


def test_an_old_tombstone_does_not_delete_a_newer_row_of_the_same_id(audit):
    gone = "SELECT 5, NULL, TIMESTAMP '2025-01-01 00:00:00', 'delete'"
    both = (
        f"SELECT id, name, updated_at, 'index' AS op FROM products WHERE updated_at > :sql_last_value UNION ALL {gone}"
    )
    result = audit(
        PLAIN_DOCUMENTS, poller(both), "", catalog={"ignore": ["op"]}, output='document_id => "%{id}" action => "%{op}"'
    )
    assert found(result) == {}


def test_a_creation_time_is_overwritten_only_if_it_is_named_as_the_edit_time(audit, sql):
    sql("ALTER TABLE products CHANGE updated_at created_at DATETIME")
    inputs = poller("SELECT id, name FROM products WHERE created_at > :sql_last_value", "")
    documents = without(SOUND | {3: document(3, name="Old")}, "variants", "updated_at")
    assert audit(documents, inputs, "", catalog={"table": "products"}).finding.repair.no_plan == "not_an_edit_time"
    assert audit(documents, inputs, "", catalog={"updated_at": "created_at"}).finding.repair.copied_again == ("3",)


def test_a_document_that_a_guard_protects_is_not_deleted(audit, sql):
    sql(f"UPDATE products SET name = NULL, updated_at = {LATER} WHERE id = 2")
    result = audit(PLAIN_DOCUMENTS, filters="if ![name] { drop {} }", catalog=ONLY_WRITER)
    assert (found(result), result.finding.repair.deleted) == ({"2": ("orphaned", "filtered_out", "")}, ())


def test_a_key_that_left_its_json_and_swapped_coordinates_are_damage(audit):
    inputs = poller(
        "SELECT id, '{}' AS facts, id AS lon, 50 AS lat FROM products WHERE updated_at > :sql_last_value", ""
    )
    filters = """json { source => "facts" target => "facts" }
        ruby { code => "event.set('location', [event.get('lon'), event.get('lat')])" remove_field => ["lon", "lat"] }"""
    documents = {key: {"id": key, "facts": {}, "location": [key, 50]} for key in SOUND}
    documents[1]["facts"], documents[2]["location"] = {"pets": True}, [50, 2]
    assert {product.key: product.fields for product in audit(documents, inputs, filters).finding.products} == {
        "1": ("facts.pets",),
        "2": ("location",),
    }


def test_a_document_in_another_index_than_its_rows_is_no_copy_of_it(tmp_path, mariadb, database, sql):
    inputs = poller("SELECT id, brand_id FROM products WHERE updated_at > :sql_last_value", "")
    path = pipeline(tmp_path, inputs, output='index => "brand%{brand_id}" document_id => "%{id}"')
    lines = (
        {"_index": f"brand{key % 2 or int(key == 2)}", "_id": key, "_source": {"id": key, "brand_id": key % 2}}
        for key in SOUND
    )
    dump = write(tmp_path / "index.ndjson", "\n".join(map(json.dumps, lines)))
    _, result = answer(
        "audit", "--pipeline", path, "--db", mariadb.url(database), "--index", dump, "--as-of", datetime.now(UTC)
    )
    assert (result["missing"], result["orphaned"]) == (["2"], ["brand1/2"])


def test_a_document_that_two_inputs_make_is_repaired_through_both(audit, sql):
    sql(f"CREATE TABLE stock (PRIMARY KEY (id)) SELECT id, 1 AS n, TIMESTAMP {LATER} AS updated_at FROM products")
    inputs = poller(SELECT) + poller("SELECT id, n FROM stock WHERE updated_at > :sql_last_value", "")
    documents = {key: source | {"n": 1} for key, source in PLAIN_DOCUMENTS.items() if key != 4}
    plan = audit(
        documents, inputs, "", output='document_id => "%{id}" action => "update" doc_as_upsert => true'
    ).repair_sql
    assert [line.split()[1] for line in plan.splitlines() if line.startswith("UPDATE")] == ["`products`", "`stock`"]


def test_a_field_that_two_inputs_write_is_not_left_to_the_last_poll(audit, sql):
    sql(
        f"CREATE TABLE offers (PRIMARY KEY (id)) SELECT id, 'Sale' AS name, TIMESTAMP {LATER} AS updated_at FROM products"
    )
    inputs = poller(SELECT) + poller("SELECT id, name FROM offers WHERE updated_at > :sql_last_value", "")
    documents = {key: source | {"name": "Sale"} for key, source in PLAIN_DOCUMENTS.items() if key != 4}
    result = audit(documents, inputs, "", output='document_id => "%{id}" action => "update" doc_as_upsert => true')
    assert result.finding.repair.left["4"] == "two_sources"


@pytest.mark.parametrize(("order", "no_plan"), [("p.updated_at", "unordered_aggregate"), ("p.updated_at, p.id", None)])
def test_no_update_makes_an_aggregate_mix_its_products(audit, order, no_plan):
    statement = (
        "SELECT p.id, p.name, p.updated_at, v.sku FROM products p JOIN variants v ON v.product_id = p.id "
        f"WHERE p.updated_at > :sql_last_value ORDER BY {order}"
    )
    code = "map['id'] = event.get('id'); map['name'] = event.get('name'); event.cancel()"
    aggregate = f'aggregate {{ task_id => "%{{id}}" code => "{code}" push_previous_map_as_event => true }}'
    documents = {key: {"id": key, "name": f"Lamp {key}"} for key in SOUND if key != 4}
    assert audit(documents, poller(statement), aggregate).finding.repair.no_plan == no_plan


def test_a_followed_pipeline_lends_its_addresses_to_every_command(live, tmp_path):
    shop = case(pipeline={"paths": str(live), "follow": True})
    statement = write(tmp_path / "a.sql", "SELECT id FROM products")
    assert len(api.query(shop, statement)) == len(api.index_documents(shop)) == 40
    assert api.compare(shop.changed(comparison={"old": statement, "new": statement})).finding.identical
    drill = shop.changed(drill={"statement": "UPDATE products SET name = 'x' WHERE id = 1", "key": "1"})
    with pytest.raises(IdlegapError, match="not confirmed"):
        api.drill(drill, lambda plan: False)
    with pytest.raises(IdlegapError, match="a database and an index"):  # staging's index, but whose database?
        api.drill(drill.changed(drill={"index": "http://127.0.0.1:1/staging"}), lambda plan: False)


def test_no_update_copies_a_part_of_a_group_of_rows(audit):
    statement = "SELECT id, brand_id, updated_at FROM products WHERE updated_at > :sql_last_value ORDER BY brand_id"
    code = "map['brand_id'] = event.get('brand_id'); map['ids'] ||= []; map['ids'] << event.get('id'); event.cancel()"
    aggregate = f'aggregate {{ task_id => "%{{brand_id}}" code => "{code}" push_previous_map_as_event => true }}'
    documents = {key: {"brand_id": key, "ids": [1]} for key in (0, 1)}
    repair = audit(
        documents, poller(statement), aggregate, output='index => products document_id => "%{brand_id}"'
    ).finding.repair
    assert (repair.no_plan, repair.copied_again) == ("grouped_rows", ())
