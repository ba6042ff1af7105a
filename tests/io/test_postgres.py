"""Compare, audit, repair and review on a real PostgreSQL."""

import hashlib
import json
import subprocess
import uuid
from datetime import UTC, datetime, timedelta
from itertools import combinations

import psycopg
import pytest

from idlegap import api
from idlegap.core.errors import IdlegapError
from idlegap.io.database.postgres.address import Address
from idlegap.io.database.queries import Queries
from idlegap.logstash.queries import lookups
from tests.support.faults import FailingProxy
from tests.support.running import answer, case, write
from tests.support.search import hit
from tests.support.shop import BY_COLUMN, lookup, pipeline, poller

JDBC = "jdbc:postgresql://db.example/shop"
TABLES = (
    'CREATE TABLE "Rooms" (id uuid PRIMARY KEY, name text, is_free boolean, extras text[], facts jsonb, '
    'rate numeric(8, 2), "updatedAt" timestamptz)',
    """INSERT INTO "Rooms" SELECT md5(n::text)::uuid, 'Room ' || n, n % 2 = 0, ARRAY['wi-fi', 'a,"b"'], """
    """jsonb_build_object('beds', n), n + 0.5, '2026-01-01 00:00+00'::timestamptz + n * INTERVAL '1 hour' """
    "FROM generate_series(1, 20) n",
    "CREATE TABLE prices (room uuid, amount numeric, nights int[])",
    """INSERT INTO prices SELECT id, rate * 2, '{1,2}' FROM "Rooms" """,
)
# For each type, values that some tool takes for one another.
VALUES = {
    "text": ["a", "A", "a ", "", None, "NULL", "\x1e", "\x1f", "😀", "\\"],
    "char(3)": ["a", "", None],
    "numeric": ["1.00000000000000000001", "1", "NaN", None],
    "float8": ["0.1", "0.10000000000000002", "1e100", "Infinity"],
    "real": ["123456.7", "123456.8"],
    "boolean": ["t", "f", None],
    "timestamptz": ["2026-10-25 02:30+02", "2026-10-25 02:30+01", "2026-10-25 02:30:00.000001+01", "infinity"],
    "text[]": ["{}", "{NULL}", '{"NULL"}', '{"a,b"}', "{a,b}", "{b,a}", "[0:1]={a,b}", None],
    "jsonb": ["null", '"null"', '{"a": 1}', '{"a": "1"}', None],
    "bytea": ["a", "a\\000", ""],
    "interval": ["1 day", "24 hours"],
}


def key_of(number):
    return str(uuid.UUID(hashlib.md5(str(number).encode()).hexdigest()))


@pytest.fixture
def name(postgres):
    database = f"test_{uuid.uuid4().hex[:8]}"
    postgres.run(f"CREATE DATABASE {database}", f"ALTER DATABASE {database} SET timezone = 'Europe/Berlin'")
    postgres.run(f"ALTER DATABASE {database} SET datestyle = 'German'")
    return database


@pytest.fixture
def url(postgres, name):
    return postgres.url(name)


@pytest.fixture
def sql(postgres, name):
    postgres.run(*TABLES, database=name)
    return lambda *statements: postgres.run("SET datestyle = 'ISO'", *statements, database=name)


@pytest.fixture
def compare(tmp_path, url):
    def run(old, new, **settings):
        sides = {"old": write(tmp_path / "old.sql", old), "new": write(tmp_path / "new.sql", new)}
        return api.compare(case(database={"url": url}, comparison=sides | settings)).finding

    return run


@pytest.mark.parametrize(
    ("pasted", "settings"),
    [
        ("postgres://me:p@ss/w#rd@db.example:5433/shop", {"password": "p@ss/w#rd", "port": "5433"}),
        ("postgresql+psycopg://me@db.example/shop?sslmode=require", {"sslmode": "require"}),
        ("jdbc:postgresql://db.example/shop?user=me&ssl=true&socketTimeout=5", {"sslmode": "verify-full"}),
        ("jdbc:postgresql://db.example/shop?user=me&currentSchema=a", {}),
    ],
)
def test_urls_as_people_paste_them(pasted, settings):
    assert Address.parse(pasted, ()).settings == {"host": "db.example", "user": "me", "dbname": "shop"} | settings


@pytest.mark.parametrize(("option", "words"), [("sslmode=require", "does not support SSL"), ("sslfactory=a.B", "TLS")])
def test_tls_that_is_demanded_is_never_dropped(tmp_path, url, option, words):
    with pytest.raises(IdlegapError, match=words):
        api.query(case(database={"url": f"{url}?{option}"}), write(tmp_path / "q.sql", "SELECT 1"))


@pytest.mark.parametrize("kind", VALUES)
def test_values_that_differ_are_never_equal(compare, kind):
    def select(value):
        return "SELECT 1 AS id, " + ("NULL" if value is None else f"'{value}'") + f"::{kind} AS v"

    for first, second in combinations(VALUES[kind], 2):
        assert compare(select(first), select(second), key="id").changed == 1, (first, second)
    assert all(compare(select(value), select(value)).identical for value in VALUES[kind])


def test_numbers_are_equal_by_value_and_names_may_repeat(compare):
    assert compare("SELECT 1.5::numeric AS a, 2 AS a", "SELECT 1.50::numeric AS a, 2::bigint AS a").identical
    wide = "SELECT " + ", ".join(f"{number} AS c{number}" for number in range(150))
    assert compare(wide, wide).identical


def test_a_result_that_psql_saved_equals_its_query(tmp_path, url, sql):
    statement = 'SELECT * FROM "Rooms"'
    copy = f"COPY ({statement}) TO STDOUT (FORMAT csv, HEADER)"
    with psycopg.connect(url, options="-c datestyle=ISO") as connection, connection.cursor().copy(copy) as rows:
        saved = write(tmp_path / "old.csv", b"".join(rows))
    assert answer("compare", saved, write(tmp_path / "new.sql", statement), "--db", url)[0] == 0


def test_statements_share_one_snapshot_which_outlives_an_error_and_cannot_write(tmp_path, url, sql):
    sql("CREATE SEQUENCE s")
    count = write(tmp_path / "q.sql", """SELECT count(*), clock_timestamp() FROM "Rooms" WHERE facts ? 'beds'""")
    with Queries(case(database={"url": url})) as queries:
        first = queries.table(count).frame.rows()
        sql('DELETE FROM "Rooms"')
        with pytest.raises(IdlegapError, match="read-only"):
            queries.table(write(tmp_path / "w.sql", "SELECT nextval('s'), (ARRAY[1])[1:1]"))
        assert queries.table(count).frame.rows() == first and first[0][0] == "20"


@pytest.mark.parametrize("silently", [False, True])
def test_a_connection_lost_mid_read_is_an_error(tmp_path, postgres, url, silently):
    statement = write(tmp_path / "q.sql", "SELECT generate_series(1, 500000)")
    with (
        FailingProxy(postgres.port, 200_000, silently) as proxy,
        pytest.raises(IdlegapError, match="lost or timed out"),
    ):
        api.query(
            case(database={"url": url.replace(str(postgres.port), str(proxy.port)), "timeout_seconds": 1}), statement
        )


def test_a_margin_only_holds_rows_back_and_a_changed_boundary_shows(compare, sql):
    sql("""UPDATE "Rooms" SET "updatedAt" = now() WHERE name = 'Room 1'""")
    old = 'SELECT id, "updatedAt" FROM "Rooms" WHERE "updatedAt" > :sql_last_value::timestamptz'
    found = compare(old, f"""{old} AND "updatedAt" < now() - INTERVAL '1 minute'""")
    assert (found.identical, found.held_back, len(found.watermarks)) == (True, 1, 3)
    assert not compare(old, old.replace(">", ">=")).identical
    counted = 'SELECT id FROM "Rooms" WHERE "updatedAt" > to_timestamp(:sql_last_value)'
    assert not compare(counted, counted.replace(">", ">=")).identical


def test_a_clock_inside_a_view_cannot_be_moved_and_the_result_says_so(compare, sql):
    sql("""UPDATE "Rooms" SET "updatedAt" = now() WHERE name = 'Room 1'""")
    sql("""CREATE VIEW settled AS SELECT id FROM "Rooms" WHERE "updatedAt" < now() - INTERVAL '1 minute'""")
    found = compare('SELECT id FROM "Rooms"', "SELECT id FROM settled")
    assert (found.only_old, [item.what for item in found.unchecked]) == (1, ["clock_not_moved"])


def room(number, **changes):
    return {
        "id": key_of(number),
        "name": f"Room {number}",
        "is_free": number % 2 == 0,
        "extras": ["wi-fi", 'a,"b"'],
        "facts": {"beds": number},
        "rate": number + 0.5,
        "updatedat": f"2026-01-01T{number:02}:00:00.000Z",
        "variants": [{"amount": number * 2 + 1, "nights": [1, 2]}],
    } | changes


@pytest.fixture(params=["pipeline", "in bulk", "catalogue"])
def audit(request, tmp_path, url, sql, monkeypatch):
    monkeypatch.setattr(lookups, "FEWEST_FOR_BULK", 1 if request.param == "in bulk" else 1000)
    prices = "SELECT amount, nights FROM prices WHERE room = " + (":id" if request.param == "in bulk" else ":id::uuid")
    rooms = (
        """SELECT * FROM "Rooms" WHERE "updatedAt" > :sql_last_value AND "updatedAt" < now() - INTERVAL '1 minute'"""
    )
    if request.param == "catalogue":
        files = {"products": write(tmp_path / "p.sql", rooms), "variants": write(tmp_path / "v.sql", prices)}
        settings = {"catalog": files | {"updated_at": "updatedat"}}
    else:
        inputs = poller(rooms.replace('"', '\\"'), BY_COLUMN.replace("updated_at", "updatedat"), JDBC)
        settings = {"pipeline": {"paths": pipeline(tmp_path, inputs, lookup(prices, JDBC)), "follow": True}}

    def run(documents, account="postgres"):
        lines = (hit("products", source["id"], source) for source in documents)
        index = {"source": write(tmp_path / "index.ndjson", "\n".join(lines)), "as_of": datetime.now(UTC)}
        chosen = case(database={"url": url.replace("postgres@", f"{account}@")}, index=index, **settings)
        return api.audit(chosen.changed(catalog={"only_writer": True}))

    return run


def test_an_audit_reads_arrays_json_and_zones_and_its_plan_runs(audit, sql):
    sound = [room(number) for number in range(1, 21)]
    assert audit(sound).finding.status == "clear"
    changes = (
        {"extras": ["wi-fi"]},
        {"facts": {"beds": 9}},
        {"is_free": True},
        {"variants": [{"amount": 9, "nights": [1]}]},
    )
    sql("""DELETE FROM "Rooms" WHERE name = 'Room 9'""")
    result = audit([room(number, **change) for number, change in enumerate(changes, 1)] + sound[4:])
    assert set(result.finding.keys("stale")) == {key_of(number) for number in (1, 2, 3, 4)}
    assert result.finding.repair.deleted == (key_of(9),)
    sql("SET timezone = 'Asia/Tokyo'", "SET search_path = pg_catalog", result.repair_sql)
    moved = sql(
        """SELECT name FROM "Rooms" WHERE "updatedAt" BETWEEN now() - INTERVAL '9 seconds' AND now() ORDER BY 1"""
    )
    assert moved == [(f"Room {number}",) for number in (1, 2, 3, 4)]


def test_rows_that_a_policy_hides_are_not_called_deleted(audit, sql, name):
    sql(f"CREATE ROLE {name} LOGIN", f"GRANT SELECT ON ALL TABLES IN SCHEMA public TO {name}")
    sql('ALTER TABLE "Rooms" ENABLE ROW LEVEL SECURITY', """CREATE POLICY p ON "Rooms" USING (name <> 'Room 7')""")
    found = audit([room(number) for number in range(1, 21)], account=name).finding
    assert (found.keys("orphaned"), found.repair.deleted) == ([key_of(7)], ())


@pytest.mark.parametrize(
    ("column", "value", "zone"),
    [
        ("timestamp", "{} AT TIME ZONE 'UTC'", "UTC"),
        ("timestamp(0)", "{} AT TIME ZONE 'America/Sao_Paulo'", "America/Sao_Paulo"),
        ("timestamp", "{} AT TIME ZONE 'Europe/Berlin'", None),
        ("bigint", "EXTRACT(EPOCH FROM {}) * 1000", None),
        ("text", """to_char({} AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"')""", None),
    ],
)
def test_a_repair_keeps_the_columns_own_clock(tmp_path, url, sql, column, value, zone):
    edited = {key: datetime.now(UTC).replace(microsecond=0) - timedelta(hours=7 * key) for key in range(1, 6)}
    rows = ", ".join(f"({key}, 'new', {value.format(f'''timestamptz {str(at)!r}''')})" for key, at in edited.items())
    sql(f"CREATE TABLE items (id int PRIMARY KEY, name text, updated_at {column})", f"INSERT INTO items VALUES {rows}")
    sources = (
        {"id": key, "name": "old" if key == 3 else "new", "@timestamp": (at + timedelta(seconds=20)).isoformat()}
        for key, at in edited.items()
    )
    dump = "\n".join(json.dumps({"_id": source["id"], "_source": source}) for source in sources)
    result = api.audit(
        case(
            database={"url": url, "timezone": zone},
            catalog={
                "products": write(tmp_path / "p.sql", "SELECT id, name FROM Items WHERE Updated_At > :sql_last_value")
            },
            index={"source": write(tmp_path / "index.ndjson", dump), "as_of": datetime.now(UTC)},
        )
    )
    sql("SET timezone = 'Asia/Tokyo'", result.repair_sql)
    earliest, latest = (value.format(f"(now() - INTERVAL '{seconds} seconds')") for seconds in (9, 0))
    assert sql(f"SELECT id FROM items WHERE updated_at BETWEEN ({earliest}) AND ({latest})") == [(3,)]


@pytest.mark.parametrize(
    ("column", "options", "bound"),
    [
        ("timestamptz", (), "NOW() - INTERVAL '1 minute'"),
        ("timestamp", ("--db-tz", "Asia/Tokyo"), "(NOW() AT TIME ZONE 'Asia/Tokyo') - INTERVAL '1 minute'"),
        ("timestamp", (), None),
    ],
)
def test_a_patch_is_in_its_dialect_and_is_run_against_the_old(tmp_path, monkeypatch, url, sql, column, options, bound):
    monkeypatch.chdir(tmp_path)
    sql(f"""CREATE TABLE items AS SELECT id, "updatedAt"::{column} AS updated_at FROM "Rooms" """)
    pipeline(tmp_path, poller("SELECT id::text FROM items WHERE updated_at > :sql_last_value", BY_COLUMN, JDBC))
    _, first = answer("review", "shop.conf", "--db", url, "--out", "out", *options)
    subprocess.run(["git", "apply", "out/fix.patch"], check=True)
    assert [(proof["outcome"], proof["rows"]) for proof in first["patch"]["proofs"]] == [("same", 20)]
    assert first["patch"]["left"] == ([] if bound else ["no_margin"])
    assert (bound or "socketTimeout=3600") in (tmp_path / "shop.conf").read_text()


def test_a_statement_that_it_refuses_is_a_finding(tmp_path, url, sql):
    path = pipeline(tmp_path, poller("SELECT nothing FROM prices", "", JDBC))
    assert answer("review", path, "--db", url)[1]["findings"][0]["rule"] == "invalid_statement"


@pytest.mark.parametrize(
    ("address", "statement"),
    [
        (
            "jdbc:sqlserver://db.example;databaseName=shop",
            "FROM (SELECT id FROM p WHERE at > '1970-01-01 00:00:00') AS q",
        ),
        (
            "jdbc:oracle:thin:@db.example:1521/shop",
            "JSON_OBJECT(* RETURNING CLOB) FROM (SELECT id FROM p WHERE at > TIMESTAMP '1970",
        ),
    ],
)
def test_for_other_databases_it_says_what_to_export(tmp_path, address, statement):
    path = pipeline(tmp_path, poller("SELECT id FROM p WHERE at > :sql_last_value ORDER BY at", "", address))
    status, message = answer("audit", "--pipeline", path)
    assert status == 2 and statement in message and "products.jsonl" in message
    assert "products.jsonl" in answer("compare", *[write(tmp_path / "q.sql", "SELECT 1")] * 2, "--db", address)[1]
