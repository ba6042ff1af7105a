"""repair.sql changes the edit time and nothing else. Each server's own client runs it."""

from contextlib import closing
from datetime import UTC, datetime
from types import SimpleNamespace

import psycopg
import pytest

from idlegap import api
from tests.support.running import case, write
from tests.support.scripts import run_script
from tests.support.search import hit

ROWS = ", ".join(f"({key}, 'new', '2026-01-01 10:00:00')" for key in range(1, 121))
MARK = (
    "CREATE FUNCTION mark() RETURNS trigger AS 'BEGIN INSERT INTO fired VALUES (1); RETURN NEW; END' LANGUAGE plpgsql"
)


@pytest.fixture(params=["mariadb", "postgres"])
def shop(request, tmp_path, mariadb, postgres, database):
    """Every one of its 120 products is stale."""
    if request.param == "postgres":
        postgres.run(f"CREATE DATABASE {database}")
    server = postgres if request.param == "postgres" else mariadb
    url = server.url(database)

    def sql(*statements):
        return [tuple(row) for row in server.run(*statements, database=database) or ()]

    def audit(**options):
        lines = (hit("items", key, {"id": key, "name": f"old {key % 7}"}) for key in range(1, 121))
        index = {"source": write(tmp_path / "index", "\n".join(lines)), "as_of": datetime.now(UTC)}
        products = write(tmp_path / "p.sql", "SELECT id, name FROM items WHERE updated_at > :sql_last_value")
        return api.audit(case(database={"url": url}, catalog={"products": products}, index=index), **options)

    sql(
        "CREATE TABLE items (id INT PRIMARY KEY, name TEXT, updated_at TIMESTAMP NULL)",
        "CREATE TABLE fired (n INT)",
        f"INSERT INTO items VALUES {ROWS}",
    )
    return SimpleNamespace(
        kind=request.param,
        url=url,
        sql=sql,
        audit=audit,
        connect=lambda: psycopg.connect(url, autocommit=True) if server is postgres else mariadb.connect(database),
        moved=lambda: sql("SELECT COUNT(*) FROM items WHERE updated_at > '2026-02-01'")[0][0],
    )


def add_trigger(shop, event="UPDATE"):
    if shop.kind == "postgres":
        shop.sql(MARK, f"CREATE TRIGGER marks AFTER {event} ON items FOR EACH STATEMENT EXECUTE FUNCTION mark()")
    else:
        shop.sql(f"CREATE TRIGGER marks AFTER {event} ON items FOR EACH ROW INSERT INTO fired VALUES (1)")


def test_a_locked_row_stops_only_its_own_batch(shop):
    script = shop.audit().repair_sql
    with closing(shop.connect()) as merchant:
        merchant.cursor().execute("BEGIN")
        merchant.cursor().execute("UPDATE items SET name = 'newer' WHERE id = 60")
        assert "timeout" in run_script(shop.url, script)  # the lock is held throughout, so the script gave up
    assert shop.moved() == 70
    assert (run_script(shop.url, script), shop.moved()) == ("", 120)


def test_the_script_finds_a_trigger_that_was_added_after_the_audit(shop):
    script = shop.audit().repair_sql
    add_trigger(shop)
    assert "--with-triggers" in run_script(shop.url, script)
    assert (shop.moved(), shop.sql("SELECT * FROM fired")) == (0, [])
    assert shop.audit().finding.repair.triggers == ("marks",)
    assert run_script(shop.url, shop.audit(with_triggers=True).repair_sql) == ""
    assert shop.moved() == 120 and shop.sql("SELECT * FROM fired")


def test_a_trigger_on_insert_does_not_stop_it(shop):
    add_trigger(shop, "INSERT")
    assert (run_script(shop.url, shop.audit().repair_sql), shop.moved()) == ("", 120)


@pytest.mark.parametrize("shop", ["mariadb"], indirect=True)
def test_an_account_that_may_only_update_does_not_fire_a_trigger(shop, mariadb, database):
    script = shop.audit().repair_sql
    add_trigger(shop)
    mariadb.run(f"CREATE USER {database} IDENTIFIED BY 'word'", f"GRANT SELECT, UPDATE ON {database}.* TO {database}")
    errors = run_script(f"mysql://{database}:word@127.0.0.1:{mariadb.port}/{database}", script)
    assert "Nothing was changed" in errors and shop.moved() == 0


@pytest.mark.parametrize("shop", ["mariadb"], indirect=True)
def test_other_columns_that_the_server_stamps_keep_their_values(shop):
    shop.sql("ALTER TABLE items ADD Published_At DATETIME DEFAULT '2020-01-01' ON UPDATE CURRENT_TIMESTAMP")
    assert (run_script(shop.url, shop.audit().repair_sql), shop.moved()) == ("", 120)
    assert shop.sql("SELECT DISTINCT YEAR(published_at) FROM items") == [(2020,)]


@pytest.mark.parametrize("shop", ["postgres"], indirect=True)
@pytest.mark.parametrize(
    "statements",
    [
        ["CREATE RULE marks AS ON UPDATE TO items DO ALSO INSERT INTO fired VALUES (1)"],
        [
            MARK,
            "CREATE TABLE part () INHERITS (items)",
            "CREATE TRIGGER marks AFTER UPDATE ON part FOR EACH ROW EXECUTE FUNCTION mark()",
        ],
    ],
)
def test_a_rule_or_a_partitions_trigger_counts(shop, statements):
    script = shop.audit().repair_sql
    shop.sql(*statements)
    assert "--with-triggers" in run_script(shop.url, script) and shop.moved() == 0
