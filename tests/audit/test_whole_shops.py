"""Shops unlike the example go from an audit, through its repair, to a clean audit, on real servers."""

import json
import uuid
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

from idlegap import api
from idlegap.core.period import Period
from idlegap.report.index_figures import index_figures
from tests.support.postgres import standby_of
from tests.support.running import answer, case, write
from tests.support.scripts import run_script
from tests.support.search import request
from tests.support.shop import BY_COLUMN, poller

LANGUAGES = ("en", "de", "pt")
KEYS = [str(uuid.uuid5(uuid.NAMESPACE_OID, str(number))) for number in range(30)]
START = datetime.now(UTC).replace(microsecond=0) - timedelta(days=3)
FAILED = ["_jdbcstreamingfailure", "_jdbcstreamingdefaultsused"]
PRICES = "SELECT market, amount FROM prices WHERE product_uuid = :uuid"
JOINED = (
    "SELECT p.uuid, t.lang, t.name, p.updated_at FROM products p JOIN translations t ON t.product_uuid = p.uuid "
    "WHERE p.deleted_at IS NULL AND p.updated_at > :sql_last_value ORDER BY p.updated_at"
)
ALONE = "SELECT uuid, updated_at FROM products WHERE deleted_at IS NULL AND updated_at > :sql_last_value"


def streaming(statement, target):
    settings = f'statement => "{statement}" parameters => {{ "uuid" => "uuid" }} target => "{target}"'
    return f'jdbc_streaming {{ jdbc_connection_string => "jdbc:mariadb://db.example/shop" {settings} }}\n'


SPLIT = streaming("SELECT lang, name FROM translations WHERE product_uuid = :uuid", "t") + (
    'split { field => "t" } mutate { rename => { "[t][lang]" => "lang" "[t][name]" => "name" } remove_field => ["t"] }'
)
# Each has the statement, further filters, the index's ending, and the id.
LAYOUTS = {
    "composite ids": (JOINED, "", "", "%{uuid}_%{lang}"),
    "an index for each language": (JOINED, "", "-%{lang}", "%{uuid}"),
    "split": (ALONE, SPLIT, "", "%{lang}:%{uuid}"),
}


def create_tables(run, key_type, time_type):
    run(
        f"CREATE TABLE products (uuid {key_type} PRIMARY KEY, updated_at {time_type}, deleted_at {time_type})",
        f"CREATE TABLE translations (product_uuid {key_type}, lang CHAR(2), name VARCHAR(40))",
        f"CREATE TABLE prices (product_uuid {key_type}, market CHAR(2), amount DECIMAL(10, 2))",
    )
    for number, key in enumerate(KEYS):
        run(
            f"INSERT INTO products VALUES ('{key}', '{START:%F %T}', NULL)",
            *(f"INSERT INTO translations VALUES ('{key}', '{lang}', 'Lamp {number} {lang}')" for lang in LANGUAGES),
            f"INSERT INTO prices VALUES ('{key}', 'DE', {number}.90), ('{key}', 'PT', {number}.50)",
        )


def bulk(search, lines):
    if lines:
        assert not request("POST", f"{search}/_bulk?refresh=true", lines)["errors"]


def hours_later(hours):
    return START + timedelta(hours=hours)


class Copier:
    """Writes what the pipeline would, by code of its own."""

    def __init__(self, run, search, name, layout):
        self.run, self.search, self.name, self.layout = run, search, name, LAYOUTS[layout]

    def copy(self, key, at, fails=False):
        prices = [
            {"market": market, "amount": float(amount)}
            for market, amount in self.run(PRICES.replace(":uuid", f"'{key}'"))
        ]
        lines = []
        for _, lang, name, edited in self.run(JOINED.replace(":sql_last_value", f"0 AND p.uuid = '{key}'")):
            source = {"uuid": key, "lang": lang, "name": name, "updated_at": f"{edited.isoformat()}Z", "prices": prices}
            source |= {"@timestamp": at.isoformat()} | ({"prices": [{}], "tags": FAILED} if fails else {})
            ending, document_id = (part.replace("%{lang}", lang).replace("%{uuid}", key) for part in self.layout[2:])
            lines += [{"index": {"_index": self.name + ending, "_id": document_id}}, source]
        bulk(self.search, "".join(f"{json.dumps(line)}\n" for line in lines))


def failure_line(key, at):
    return (
        f"[{at:%FT%T},000][WARN ][logstash.pluginmixins.jdbcstreaming.normalstatementhandler][main] Exception when "
        f'executing JDBC query {{:statement=>"{PRICES}", :parameters=>{{:uuid=>"{key}"}}, '
        ":exception=>#<Sequel::DatabaseDisconnectError: (conn=7) Connection reset>}\n"
    )


@pytest.fixture
def name(search):
    name = f"idlegap-test-{uuid.uuid4().hex[:8]}"
    yield name
    request("DELETE", f"{search}/{name}*")


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_shop_with_three_languages(tmp_path, mariadb, database, search, name, layout):
    def run(*statements):
        return mariadb.run(*statements, database=database)

    def edit(key, hours, change="deleted_at = NULL"):
        run(f"UPDATE products SET {change}, updated_at = '{hours_later(hours):%F %T}' WHERE uuid = '{key}'")

    create_tables(run, "CHAR(36)", "DATETIME")
    copier, (statement, filters, ending, document_id) = Copier(run, search, name, layout), LAYOUTS[layout]
    for key in KEYS:
        copier.copy(key, START)
    overwritten, healed, dropped, repriced, withdrawn, deleted, untranslated = KEYS[:7]
    for key, hours in ((overwritten, 10), (healed, 11), (dropped, 12)):
        edit(key, hours)
    copier.copy(overwritten, hours_later(10), fails=True)
    copier.copy(healed, hours_later(20))
    edit(withdrawn, 13, "deleted_at = '2026-01-01'")
    run(
        f"UPDATE prices SET amount = 99 WHERE product_uuid = '{repriced}' AND market = 'PT'",
        f"DELETE FROM products WHERE uuid = '{deleted}'",
        f"DELETE FROM translations WHERE product_uuid = '{untranslated}' AND lang = 'de'",
    )
    log = "".join(
        failure_line(key, hours_later(hours)) for key, hours in ((overwritten, 10), (healed, 11), (dropped, 12))
    )
    output = f'elasticsearch {{ hosts => "{search}" index => "{name}{ending}" document_id => "{document_id}" }}'
    filters = streaming(PRICES, "prices") + filters
    conf = f"input {{ {poller(statement, BY_COLUMN)} }} filter {{ {filters} }} output {{ {output} }}"
    shop = case(
        pipeline={"paths": write(tmp_path / "shop.conf", conf), "follow": True},
        database={"url": mariadb.url(database), "timezone": "UTC"},
        logs={"paths": write(tmp_path / "logstash-plain.log", log)},
        catalog={"only_writer": True, "gone_when": "deleted_at IS NOT NULL"},
    )

    audit = api.audit(shop)
    found = audit.finding
    assert {(one.product, one.state, one.reason, one.since, one.since_is_exact) for one in found.products} == {
        (overwritten, "broken", "overwritten", hours_later(10), True),
        (dropped, "stale", "dropped", hours_later(12), True),
        (repriced, "stale", "unwatched_table", found.as_of, False),
        (withdrawn, "orphaned", "deactivated", hours_later(13), False),
        (deleted, "orphaned", "deleted", found.as_of, False),
        (untranslated, "orphaned", "no_longer_made", found.as_of, False),
    }
    assert (len(found.products), found.healed_by) == (16, {healed: hours_later(20)})
    assert "6 products are damaged, of 28 checked" in str(audit)
    figures = index_figures(found, Period(START, START + timedelta(days=7)), shop.catalog)
    assert sorted(damage.key for damage in figures.damaged) == sorted(set(KEYS[:7]) - {healed})
    assert set(api.diagnose(shop).failures.merge(audit.products, on="product")["product"]) == {overwritten, dropped}

    files = audit.files()
    assert run_script(mariadb.url(database), files["repair.sql"]) == ""
    touched = [key for (key,) in run(f"SELECT uuid FROM products WHERE updated_at > '{hours_later(24):%F %T}'")]
    assert sorted(touched) == sorted(files["reindex.txt"].split()) == sorted([overwritten, dropped, repriced])
    for key in touched:
        copier.copy(key, datetime.now(UTC))
    bulk(search, files["repair-deletes.ndjson"])
    assert (api.audit(shop).finding.status, api.audit(shop).finding.documents_checked) == ("clear", 83)


def documents_of(run, keys=KEYS):
    """The shop's own code."""
    for key, lang, name, edited in run(JOINED.replace(":sql_last_value", "'1970-01-01'")):
        if str(key) in keys:
            prices = dict(run(PRICES.replace(":uuid", f"'{key}'")))
            offers = {market: {"price": {"net": float(amount)}} for market, amount in prices.items()}
            yield {"uuid": str(key), "lang": lang, "name": name, "updated_at": edited.isoformat(), "offers": offers}


@pytest.fixture
def own_shop(postgres):
    database = f"shop_{uuid.uuid4().hex[:8]}"
    postgres.run(f"CREATE DATABASE {database}")

    def run(*statements):
        return postgres.run(*statements, database=database)

    create_tables(run, "UUID", "TIMESTAMP")
    return database, run


def test_an_index_that_the_shops_own_code_writes(tmp_path, postgres, own_shop, search, name):
    database, run = own_shop

    def index(documents):
        lines = ([{"index": {"_index": name, "_id": f"{one['uuid']}_{one['lang']}"}}, one] for one in documents)
        bulk(search, "".join(f"{json.dumps(line)}\n" for pair in lines for line in pair))

    def audit():
        expected = write(tmp_path / "expected.jsonl", "".join(f"{json.dumps(one)}\n" for one in documents_of(run)))
        options = (
            "--key",
            "uuid",
            "--document-id",
            "%{uuid}_%{lang}",
            "--db",
            postgres.url(database),
            "--table",
            "products",
            "--only-writer",
            "--gone-when",
            "deleted_at IS NOT NULL",
        )
        return answer(
            "audit",
            "--expected",
            expected,
            "--index",
            f"{search}/{name}",
            *options,
            "--tz",
            "UTC",
            "--out",
            tmp_path / "out",
        )

    index(documents_of(run))
    priceless, repriced, withdrawn, deleted = KEYS[:4]
    index(one | {"offers": {"DE": {"price": {}}, "PT": {"price": {}}}} for one in documents_of(run, [priceless]))
    run(
        f"UPDATE prices SET amount = {Decimal('7.77')} WHERE product_uuid = '{repriced}'",
        f"UPDATE products SET deleted_at = now(), updated_at = '{hours_later(5):%F %T}' WHERE uuid = '{withdrawn}'",
        f"DELETE FROM products WHERE uuid = '{deleted}'",
    )
    status, found = audit()
    assert (status, {(one["product"], one["state"], one["reason"]) for one in found["products"]}) == (
        1,
        {
            (priceless, "broken", None),
            (repriced, "stale", None),
            (withdrawn, "orphaned", "deactivated"),
            (deleted, "orphaned", "deleted"),
        },
    )
    assert "UPDATE" not in (tmp_path / "out/repair.sql").read_text()
    index(documents_of(run, (tmp_path / "out/reindex.txt").read_text().split()))
    bulk(search, (tmp_path / "out/repair-deletes.ndjson").read_text())
    assert audit()[1]["status"] == "clear"


def test_a_standby_that_lags_shows_no_damage_and_is_named(tmp_path, postgres, own_shop):
    database, run = own_shop
    statement = write(tmp_path / "p.sql", "SELECT product_uuid AS id, name FROM translations WHERE lang = 'en'")
    with standby_of(postgres) as standby:
        run("UPDATE prices SET amount = 1")
        standby.wait_until("SELECT max(amount) = 1 FROM prices", database)
        standby.run("SELECT pg_wal_replay_pause()")
        standby.wait_until("SELECT pg_get_wal_replay_pause_state() = 'paused'")
        run(
            f"UPDATE translations SET name = 'New' WHERE product_uuid = '{KEYS[0]}'",
            f"INSERT INTO translations VALUES ('{uuid.uuid4()}', 'en', 'Added')",
        )
        standby.wait_until("SELECT pg_last_wal_receive_lsn() > pg_last_wal_replay_lsn()")
        rows = run("SELECT product_uuid::text, name FROM translations WHERE lang = 'en'")
        index = write(tmp_path / "i.ndjson", "\n".join(json.dumps({"id": key, "name": name}) for key, name in rows))
        options = ("--products", statement, "--index", index, "--as-of", datetime.now(UTC).isoformat())
        _, found = answer("audit", *options, "--db", standby.url(database))
    assert (found["status"], len(found["pending"]), found["stale"], found["orphaned"]) == ("not_proved", 2, [], [])
    assert "replica" in [item["what"] for item in found["unchecked"]]
