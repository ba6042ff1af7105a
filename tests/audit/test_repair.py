"""A repair that we propose is safe to run. The plans are run, on real servers."""

import json
import re
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from idlegap import api
from idlegap.audit.repair import updates
from idlegap.audit.repair.clock import clock_of
from idlegap.io.database.edit_times import EditColumn, EditTimeUpdate
from idlegap.io.database.queries import Queries
from idlegap.logstash.queries.base_table import BaseTable
from idlegap.report.workspace.create import init
from tests.support.running import case, write
from tests.support.scripts import run_script
from tests.support.search import fill, request

ZONES = {"+00:00": "UTC", "+02:00": "Africa/Johannesburg", "-03:00": "America/Sao_Paulo"}


@pytest.fixture
def server_zone(mariadb):
    yield lambda offset: mariadb.run(f"SET GLOBAL time_zone = '{offset}'")
    mariadb.run("SET GLOBAL time_zone = 'SYSTEM'")


def edit_times():
    """Five edits, on five occasions."""
    now = datetime.now(UTC).replace(microsecond=0)
    return {key: now - timedelta(hours=7 * key) for key in range(1, 6)}


@pytest.fixture
def audit(tmp_path):
    def run(url, edited, stamped=True, **settings):
        """Product 3 is stale. With `stamped`, each document says that it was made 20 s after its edit."""
        lines = []
        for key, moment in edited.items():
            stamp = {"@timestamp": (moment + timedelta(seconds=20)).isoformat()} if stamped else {}
            source = {"id": key, "name": "old" if key == 3 else "new", **stamp}
            lines.append(json.dumps({"_index": "shop", "_id": str(key), "_source": source}) + "\n")
        statement = settings.pop("statement", "SELECT id, name FROM items WHERE updated_at > :sql_last_value")
        catalog = {"products": write(tmp_path / "p.sql", statement)}
        index = {"source": write(tmp_path / "index.ndjson", "".join(lines)), "as_of": datetime.now(UTC)}
        database = {"url": url, "timezone": settings.pop("db_zone", None)}
        return api.audit(case(database=database, catalog=catalog, index=index, **settings))

    return run


def wall(offset, form="%Y-%m-%d %H:%M:%S"):
    return lambda moment: f"'{moment.astimezone(ZoneInfo(ZONES[offset])):{form}}'"


def make_items(mariadb, database, column, spell, edited):
    rows = ", ".join(f"({key}, 'new', {spell(moment)})" for key, moment in edited.items())
    mariadb.run(
        f"CREATE TABLE items (id INT PRIMARY KEY, name TEXT, updated_at {column})",
        f"INSERT INTO items VALUES {rows}",
        database=database,
    )


def assert_moves_to_now(mariadb, database, plan, spell):
    """Whatever the zone of the session that runs it."""
    before = datetime.now(UTC) - timedelta(seconds=1)
    assert run_script(mariadb.url(database), f"SET time_zone = '+09:00';\n{plan}") == ""
    after = datetime.now(UTC) + timedelta(seconds=1)
    moved = f"SELECT id FROM items WHERE updated_at BETWEEN {spell(before)} AND {spell(after)}"
    assert mariadb.run(moved, database=database) == ((3,),), plan


COLUMNS = {
    "DATETIME(6) in UTC": ("DATETIME(6)", wall("+00:00")),
    "DATETIME in the shop's zone": ("DATETIME", wall("-03:00")),
    "TIMESTAMP": ("TIMESTAMP(3) NULL", lambda moment: f"FROM_UNIXTIME({moment.timestamp():.0f})"),
    "seconds": ("INT UNSIGNED", lambda moment: int(moment.timestamp())),
    "milliseconds": ("BIGINT", lambda moment: int(moment.timestamp() * 1e3)),
    "microseconds": ("BIGINT", lambda moment: int(moment.timestamp() * 1e6)),
    "ISO text": ("VARCHAR(40)", wall("+00:00", "%Y-%m-%dT%H:%M:%S.000Z")),
}


@pytest.mark.parametrize("offset", ZONES)
@pytest.mark.parametrize("name", COLUMNS)
def test_the_plan_writes_the_present_in_the_columns_own_clock(audit, mariadb, database, server_zone, name, offset):
    server_zone(offset)
    (column, spell), edited = COLUMNS[name], edit_times()
    make_items(mariadb, database, column, spell, edited)
    plan = audit(mariadb.url(database), edited, timezone="America/Sao_Paulo").repair_sql
    assert_moves_to_now(mariadb, database, plan, spell)


def test_the_documents_show_a_column_in_the_servers_zone_though_the_case_says_utc(
    audit, mariadb, database, server_zone
):
    server_zone("+02:00")
    edited = edit_times()
    make_items(mariadb, database, "DATETIME", wall("+02:00"), edited)
    assert_moves_to_now(
        mariadb, database, audit(mariadb.url(database), edited, db_zone="UTC").repair_sql, wall("+02:00")
    )


@pytest.mark.parametrize("offset", ["+02:00", "-03:00"])
@pytest.mark.parametrize("is_local", [False, True])
def test_with_no_sign_of_the_zone_there_is_no_plan_until_it_is_given(
    audit, mariadb, database, server_zone, offset, is_local
):
    server_zone(offset)
    edited = edit_times()
    make_items(mariadb, database, "DATETIME(6)", wall("+00:00"), edited)
    result = audit(mariadb.url(database), edited, stamped=False, timezone=ZONES[offset] if is_local else "UTC")
    assert (result.finding.repair.no_plan, result.finding.repair.left) == ("unknown_zone", {"3": "no_plan"})
    assert "UPDATE" not in result.repair_sql and "--db-tz" in result.repair_sql
    plan = audit(mariadb.url(database), edited, stamped=False, db_zone="UTC").repair_sql
    assert_moves_to_now(mariadb, database, plan, wall("+00:00"))


def test_a_column_that_the_server_stamps_is_in_the_servers_zone(audit, mariadb, database, server_zone):
    server_zone("-03:00")
    edited = edit_times()
    make_items(mariadb, database, "DATETIME ON UPDATE NOW()", wall("-03:00"), edited)
    assert audit(mariadb.url(database), edited, stamped=False, db_zone="UTC").finding.repair.no_plan == "unknown_zone"
    plan = audit(mariadb.url(database), edited, stamped=False, timezone="America/Sao_Paulo").repair_sql
    assert_moves_to_now(mariadb, database, plan, wall("-03:00"))


@pytest.mark.parametrize(
    ("column", "spell", "why"),
    [
        ("DATE", wall("+00:00", "%Y-%m-%d"), "unknown_type"),
        ("BIGINT", lambda moment: f"{moment:%Y%m%d%H%M%S}", "unknown_type"),
        ("INT", lambda moment: moment.hour + 1, "unknown_type"),
        ("VARCHAR(20)", wall("+00:00", "on %d/%m/%Y %H:%M"), "unknown_type"),
        ("INT UNSIGNED", lambda moment: int(moment.timestamp()) + 86400, "ahead"),
        ("DATETIME", lambda moment: wall("+00:00")(moment - timedelta(hours=6)), "unknown_zone"),
        ("TIMESTAMP NULL", lambda moment: wall("+00:00")(moment - timedelta(hours=6)), "unknown_zone"),
        ("TIMESTAMP NULL", wall("-03:00"), "unknown_zone"),
    ],
)
def test_no_plan_is_given_for_a_column_that_cannot_be_told(audit, mariadb, database, column, spell, why):
    edited = edit_times()
    make_items(mariadb, database, column, spell, edited)
    result = audit(mariadb.url(database), edited, timezone="America/Sao_Paulo")
    assert (result.finding.repair.no_plan, "UPDATE" in result.repair_sql) == (why, False)


@pytest.mark.parametrize("form", ["%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S.000000"])
def test_sqlite_gets_its_own_zone_and_spelling(audit, tmp_path, form):
    edited, spell = edit_times(), wall("-03:00", form)
    with closing(sqlite3.connect(tmp_path / "shop.db")) as shop:
        rows = ", ".join(f"({key}, 'new', {spell(moment)})" for key, moment in edited.items())
        shop.executescript(f"CREATE TABLE items (id INTEGER, name, updated_at); INSERT INTO items VALUES {rows}")
        before = datetime.now(UTC)
        shop.executescript(audit(str(tmp_path / "shop.db"), edited, timezone="America/Sao_Paulo").repair_sql)
        after = datetime.now(UTC) + timedelta(seconds=1)
        moved = f"SELECT id, LENGTH(updated_at) FROM items WHERE updated_at BETWEEN {spell(before)} AND {spell(after)}"
        assert shop.execute(moved).fetchall() == [(3, len(spell(before)) - 2)]


@pytest.mark.parametrize(
    ("rest", "column"),
    [
        ("FROM items WHERE synced_at > :sql_last_value", "synced_at"),
        ("FROM items WHERE UNIX_TIMESTAMP(updated_at) > :sql_last_value", "updated_at"),
        ("FROM items i JOIN other o USING (id) WHERE GREATEST(o.at, i.updated_at) > :sql_last_value", "updated_at"),
        ("FROM items i JOIN other o USING (id) WHERE o.at > :sql_last_value", None),
        ("FROM items WHERE id > :sql_last_value", None),
        ("FROM items WHERE computed > :sql_last_value", None),
    ],
)
def test_the_plan_moves_the_column_that_the_poller_watches(audit, mariadb, database, rest, column):
    edited = edit_times()
    make_items(mariadb, database, "DATETIME", wall("+00:00"), edited)
    mariadb.run(
        "ALTER TABLE items ADD synced_at DATETIME, ADD computed DATETIME AS (updated_at)",
        "UPDATE items SET synced_at = updated_at",
        "CREATE TABLE other SELECT id, updated_at at FROM items",
        database=database,
    )
    key = "i.id" if "JOIN" in rest else "id"
    plan = audit(mariadb.url(database), edited, statement=f"SELECT {key}, name {rest}").repair_sql
    assert re.findall(r"SET `(\w+)`", plan) == ([column] if column else [])


def test_a_delete_follows_its_documents_routing(tmp_path, search, index, mariadb, database):
    mariadb.run("CREATE TABLE items (id INT PRIMARY KEY) SELECT seq id, seq price FROM seq_1_to_9", database=database)
    fill(index, [], shards=5)
    for key in (*range(1, 10), *range(50, 54)):
        request("PUT", f"{index}/_doc/{key}?routing=br&refresh=true", {"id": key, "price": key})
    catalog = {"products": write(tmp_path / "p.sql", "SELECT * FROM items"), "only_writer": True}
    live = case(database={"url": mariadb.url(database)}, catalog=catalog, index={"source": index})
    api.snapshot(live, tmp_path / "saved")
    saved = api.audit(live.changed(index={"source": str(tmp_path / "saved")}))
    request("POST", f"{search}/_bulk?refresh=true", saved.files()["repair-deletes.ndjson"])
    assert api.audit(live).finding.status == "clear"


def test_a_plan_does_nothing_once_the_clocks_have_changed(mariadb, database):
    saturday = datetime(2026, 10, 24, 12, tzinfo=UTC)
    column = EditColumn("datetime", False, {"1": "2026-10-24 09:00:00"}, saturday, timedelta(), timedelta())
    clock = clock_of(column, {}, case(database={"timezone": "Europe/Berlin"}))
    sunday = datetime(2026, 10, 25, 1, tzinfo=UTC)
    mariadb.run(
        "CREATE TABLE items (id INT UNIQUE, at DATETIME)", "INSERT INTO items VALUES (1, NULL)", database=database
    )
    with Queries(case(database={"url": mariadb.url(database)})) as queries:
        batches = updates._batches(BaseTable("items", "id", "at"), ["1"], clock, queries.session)
        plan = queries.session.update_script(
            EditTimeUpdate("items", "id", "at", clock, batches, may_fire_triggers=False)
        )
    for moment in (saturday, sunday):
        moved = mariadb.run(f"SET timestamp = {moment.timestamp()}", *plan, "SELECT at FROM items", database=database)
        assert moved == ((datetime(2026, 10, 24, 14),),)


@pytest.mark.parametrize(("stamp", "no_plan"), [({}, None), ({"@version": "1"}, "no_database")])
def test_exported_files_give_a_list_and_mention_a_pipeline_only_if_there_is_one(tmp_path, stamp, no_plan):
    catalog = {"products": write(tmp_path / "p.csv", "id,name,updated_at\n1,new,2026-01-01 10:00:00\n")}
    source = write(tmp_path / "i.ndjson", json.dumps({"id": 1, "name": "old", **stamp}))
    result = api.audit(case(catalog=catalog, index={"source": source, "as_of": "2026-02-01T00:00:00"}))
    assert (result.finding.repair.no_plan, result.reindex) == (no_plan, ["1"])
    assert "UPDATE" not in result.repair_sql and "the pipeline" not in result.repair_sql


def product(key):
    return {"id": key, "name": f"n{key}", "price": key}


@pytest.mark.parametrize(
    ("articles", "shares_the_index", "extra"),
    [
        ({key: {"title": "Returns"} for key in range(501, 505)}, False, {}),
        ({key: {"title": "Returns"} for key in range(10, 60)}, False, {}),
        ({501: product(501)}, False, {}),
        ({501: {"id": 501, "name": "Lamps"}, 502: product(502) | {"body": "Text"}}, True, {}),
        ({501: product(501) | {"type": "category"}}, True, {"type": "product"}),
        ({501: product(501) | {"tags": ["category"]}}, True, {"tags": ["product"]}),
        ({501: product(501) | {"shop": {"code": "ar"}}}, True, {"shop": {"code": "br"}}),
        ({key: product(key) for key in range(501, 600)}, True, {}),
    ],
    ids=["other fields", "ids that overlap", "the same fields", "one index", "types", "tags", "shops", "too many"],
)
def test_only_this_catalogues_documents_are_deleted(
    tmp_path, search, mariadb, database, articles, shares_the_index, extra
):
    mariadb.run(
        "CREATE TABLE items (id INT PRIMARY KEY) SELECT seq id, CONCAT('n', seq) name, seq price FROM seq_1_to_30",
        database=database,
    )
    products = [(key, product(key) | extra) for key in (*range(1, 31), 99)]
    names = [f"idlegap-test-{database}-{kind}" for kind in ("products", "articles")]
    fill(f"{search}/{names[0]}", products + list(articles.items()) * shares_the_index)
    fill(f"{search}/{names[1]}", list(articles.items()) * (not shares_the_index))
    alias = f"{search}/idlegap-test-{database}"
    try:
        request("POST", f"{search}/_aliases", {"actions": [{"add": {"indices": names, "alias": alias.split("/")[-1]}}]})
        catalog = {"products": write(tmp_path / "p.sql", "SELECT * FROM items"), "only_writer": True}
        result = api.audit(case(database={"url": mariadb.url(database)}, catalog=catalog, index={"source": alias}))
        deletes = result.files()["repair-deletes.ndjson"]
        held = request("GET", f"{alias}/_count")["count"]
        if deletes:
            request("POST", f"{search}/_bulk?refresh=true", deletes)
        gone = held - request("GET", f"{alias}/_count")["count"]
    finally:
        request("DELETE", f"{search}/{','.join(names)}")
    is_in_doubt = len(articles) > 90  # then the sound products are too few to show what the index holds
    assert (result.finding.repair.deleted, gone) == (((), 0) if is_in_doubt else (("99",), 1))
    set_aside = {place.partition("/")[2] for place in result.finding.other_documents}
    assert {result.finding.repair.left[str(key)] for key in articles if key > 30 and str(key) not in set_aside} <= {
        "foreign"
    }
    assert set_aside == {str(key) for key, article in articles.items() if "title" in article}


def test_the_plan_says_what_it_leaves_to_analysts_and_to_leadership(tmp_path):
    init(tmp_path, example=True)
    example = api.load_case(tmp_path)
    result = api.audit(example)
    repair = result.finding.repair
    assert (len(repair.copied_again), repair.deleted, repair.left) == (9, ("1119",), {"1374": "duplicated"})
    assert "covers 10 of the 11" in result.repair_sql and "Product 1374 has more than one document" in result.repair_sql
    assert "corrects 10 of the 11 wrong products. Correct what is left by hand" in " ".join(
        repr(api.weekly(example)).split()
    )
