"""Patches, applied by git, reviewed again, and run on a real MariaDB."""

import subprocess
import textwrap

import pytest

from idlegap.review.patch import statement_editor
from idlegap.review.rules import guards
from tests.support.running import CASES, answer, write
from tests.support.shop import BY_COLUMN, TABLES, lookup, pipeline, poller

JOIN = "SELECT p.id, v.sku, p.updated_at FROM products p JOIN variants v ON v.product_id = p.id"
FIRST = (CASES / "reviews" / "as-first-written.conf").read_text()
IN_UTC = ' jdbc_default_timezone => "UTC"'


@pytest.fixture(autouse=True)
def _in_its_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def url(mariadb, database):
    mariadb.run(*TABLES, database=database)
    return mariadb.url(database)


def patched(name, *options):
    """The first review, and the rules that a second finds."""
    _, first = answer("review", name, "--cutoff", 350, "--out", "out", *options)
    assert first["patch"], first
    subprocess.run(["git", "apply", "out/fix.patch"], check=True)
    left = [finding["rule"] for finding in answer("review", name, "--cutoff", 350, *options)[1]["findings"]]
    assert left == first["patch"]["left"]
    return first, left


def questions(review):
    return {
        finding["rule"]: place["question"]
        for finding in review["findings"]
        for place in finding["places"]
        if place["question"]
    }


@pytest.mark.parametrize(
    ("statement", "settings", "expected"),
    [
        (f"{JOIN} WHERE p.updated_at > :sql_last_value", BY_COLUMN, "AND p.updated_at < UTC_TIMESTAMP() - INTERVAL 1 MINUTE ORDER BY p.updated_at\""),
        (f"{JOIN} WHERE p.updated_at > :sql_last_value OR p.id = 0 LIMIT 5; -- all", BY_COLUMN, "WHERE (p.updated_at > :sql_last_value OR p.id = 0) AND (p.updated_at < UTC_TIMESTAMP() - INTERVAL 1 MINUTE OR p.updated_at IS NULL) ORDER BY p.updated_at LIMIT 5;"),
        ("SELECT id, name FROM products WHERE updated_at > :sql_last_value ORDER BY id", "", "name, updated_at AS watermark_value FROM"),
        ("SELECT id, updated_at AS updatedAt FROM products WHERE updated_at > :sql_last_value AND updated_at < NOW() - INTERVAL 1 MINUTE", "", 'tracking_column => "updatedat"'),
        ("SELECT id, updated_at AS updatedAt FROM products WHERE updated_at > :sql_last_value", BY_COLUMN.replace("updated_at", "updatedAt"), 'tracking_column => "updatedat"'),
        ("SELECT id, DATE(updated_at) AS updated_at FROM products WHERE updated_at > :sql_last_value", "", 'ORDER BY products.updated_at"'),
        ("SELECT id FROM products WHERE updated_at > :sql_last_value", BY_COLUMN, 'remove_field => ["watermark_value"]'),
        ("SELECT * FROM products WHERE updated_at > :sql_last_value", "use_column_value => true tracking_column => updated_at", '"timestamp"'),
        ("SELECT * FROM (SELECT id, updated_at FROM products WHERE updated_at > :sql_last_value) q", BY_COLUMN, "1 MINUTE) q ORDER BY"),
        ("SELECT id, UNIX_TIMESTAMP(updated_at) AS ts FROM products WHERE UNIX_TIMESTAMP(updated_at) > :sql_last_value AND updated_at < NOW() ORDER BY updated_at", "use_column_value => true tracking_column => ts tracking_column_type => numeric", "AND updated_at < NOW() - INTERVAL 1 MINUTE"),
    ],
)  # fmt: skip
def test_a_patched_statement_gives_the_old_rows_and_passes_a_second_review(
    tmp_path, url, statement, settings, expected
):
    pipeline(tmp_path, poller(statement, settings + IN_UTC), lookup())
    first, left = patched("shop.conf", "--db", url)
    (proof,) = first["patch"]["proofs"]
    assert left == (["limit_on_shared_times"] if "LIMIT" in statement else [])
    assert (proof["outcome"], proof["rows"] >= 40, proof["watermarks"] > 0) == ("same", True, True)
    text = (tmp_path / "shop.conf").read_text()
    assert expected in text and "# every minute" in text and text.startswith("# The shop.\n")


@pytest.mark.parametrize(
    ("column", "value", "zone", "bound"),
    [
        ("TIMESTAMP NULL", "'2026-01-01'", "UTC", "NOW() - INTERVAL 1 MINUTE"),
        ("DATETIME", "'2026-01-01'", "UTC", "UTC_TIMESTAMP() - INTERVAL 1 MINUTE"),
        ("DATETIME", "'2026-01-01'", "America/Sao_Paulo", "CONVERT_TZ(UTC_TIMESTAMP(), '+00:00', '-03:00') - INTERVAL"),
        ("DATETIME ON UPDATE NOW()", "'2026-01-01'", None, "NOW() - INTERVAL 1 MINUTE"),
        ("BIGINT", "1767225600000", None, "UNIX_TIMESTAMP() * 1000 - 60000"),
        ("DATETIME", "'2026-01-01'", None, None),
        ("DATETIME", "'2026-01-01'", "America/New_York", None),
        ("DATETIME", "UTC_TIMESTAMP() + INTERVAL 5 HOUR", "UTC", None),
    ],
)
def test_a_margin_keeps_the_columns_own_clock_or_asks(tmp_path, mariadb, database, column, value, zone, bound):
    mariadb.run(
        f"CREATE TABLE t (id INT, updated_at {column})", f"INSERT INTO t VALUES (1, {value})", database=database
    )
    settings = BY_COLUMN.replace("timestamp", "numeric") if column == "BIGINT" else BY_COLUMN
    pipeline(tmp_path, poller("SELECT * FROM t WHERE updated_at > :sql_last_value ORDER BY updated_at", settings))
    mariadb.run("SET GLOBAL time_zone = '+02:00'")
    try:
        first, left = patched("shop.conf", "--db", mariadb.url(database), *(["--db-tz", zone] if zone else []))
    finally:
        mariadb.run("SET GLOBAL time_zone = 'SYSTEM'")
    assert (left, questions(first)) == (([], {}) if bound else (["no_margin"], {"no_margin": "which_clock"}))
    assert f"updated_at < {bound}" in (tmp_path / "shop.conf").read_text() if bound else True


def test_a_statement_that_changes_the_rows_is_left_out(tmp_path, url, monkeypatch):
    monkeypatch.setattr(
        statement_editor.StatementEditor,
        "and_where",
        lambda self, test: self._insert("", (self.clauses["where"].end, f" AND id > 1 AND {test}")),
    )
    pipeline(
        tmp_path,
        poller("SELECT * FROM products WHERE updated_at > :sql_last_value ORDER BY updated_at", BY_COLUMN + IN_UTC),
    )
    first, left = patched("shop.conf", "--db", url)
    assert (first["patch"]["proofs"][0]["outcome"], left, questions(first)) == (
        "differs",
        ["no_margin"],
        {"no_margin": "proof_failed"},
    )


@pytest.mark.parametrize(
    ("statement", "with_database", "document_id"),
    [
        ("SELECT id AS Code, name FROM products", True, "%{code}"),
        ("SELECT id AS Code, name FROM products", False, None),
        ("SELECT name FROM products", True, None),
        (JOIN, True, None),
    ],
)
def test_an_id_comes_from_the_tables_key_or_is_asked_for(tmp_path, url, statement, with_database, document_id):
    pipeline(tmp_path, poller(statement, ""), output="index => products")
    first, _ = patched("shop.conf", *(["--db", url] if with_database else []))
    assert questions(first) == ({} if document_id else {"no_document_id": "which_key"})
    assert (f'document_id => "{document_id}"' in (tmp_path / "shop.conf").read_text()) is bool(document_id)


def test_the_database_refuses_an_ambiguous_column(tmp_path, url):
    pipeline(tmp_path, poller(f"{JOIN} WHERE updated_at > :sql_last_value"))
    worst = answer("review", "shop.conf", "--db", url)[1]["findings"][0]
    assert (worst["rule"], "ambiguous" in worst["places"][0]["detail"]) == ("invalid_statement", True)


def test_an_aggregate_gets_its_rows_together(tmp_path, url):
    aggregate = """aggregate { task_id => "%{id}" code => "map['id'] = event.get('id'); event.cancel" push_previous_map_as_event => true }"""
    pipeline(
        tmp_path,
        poller(f"{JOIN} WHERE p.updated_at > :sql_last_value ORDER BY p.updated_at, v.sku", BY_COLUMN + IN_UTC),
        aggregate,
    )
    assert patched("shop.conf", "--db", url)[1] == []
    assert "ORDER BY p.updated_at, p.id, v.sku" in (tmp_path / "shop.conf").read_text()


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("jdbc:mysql://db/shop?useSSL=true", "useSSL=true&socketTimeout=30000"),
        ("jdbc:postgresql://db/shop", 'shop?socketTimeout=30"'),
        ("jdbc:sqlserver://db;databaseName=shop;", "shop;socketTimeout=30000"),
        ("jdbc:jtds:sqlserver://db/shop", 'shop;socketTimeout=30"'),
        ("jdbc:db2://db:50000/shop", "shop:blockingReadConnectionTimeout=30;"),
        ("jdbc:oracle:thin:@db:1521:shop", '{ jdbc_properties => { "oracle.jdbc.ReadTimeout" => "30000" } }'),
        ("jdbc:mariadb://db/shop?password=hunter22", '{ jdbc_properties => { "socketTimeout" => "30000" } }'),
    ],
)
def test_a_socket_timeout_is_in_the_drivers_own_words_and_spares_a_slow_first_load(tmp_path, url, expected):
    pipeline(tmp_path, poller("SELECT 1 AS id", "", url), lookup(url=url))
    assert patched("shop.conf")[1] == []
    before, after = (tmp_path / "shop.conf").read_text().split("filter {")
    assert expected in after and "3600" in before and "hunter22" not in (tmp_path / "out/fix.patch").read_text()


def in_yaml(head, text, indent):
    return head + textwrap.indent(text, " " * indent)


FORMS = {
    "CRLF and a mark": ("a.conf", "\ufeff" + FIRST.replace("\n", "\r\n")),
    "no last newline": ("my pipeline.conf", FIRST.rstrip()),
    "one line": ("a.conf", " ".join(FIRST.split())),
    "a password": ("a.conf", FIRST.replace("${DB_PASSWORD}", "hunter22")),
    "a ConfigMap": ("a.yaml", in_yaml("kind: ConfigMap\ndata:\n  a.conf: |  # ours\n", FIRST, 4) + "  other: x\n"),
    "a chart's values": ("values.yaml", in_yaml("replicas: 1\nlogstashPipeline:\n  logstash.conf: |-\n", FIRST, 4)),
    "config.string": ("pipelines.yml", in_yaml("- pipeline.id: a\n  config.string: |\n", FIRST, 4)),
    "a section to a key": ("values.yaml", "".join(in_yaml(f"{name}: |-\n", part.partition("\n")[2].rstrip()[:-1], 8) for name, part in zip(("input", "filter", "output"), FIRST.replace("\nfilter {", "\0\n").replace("\noutput {", "\0\n").split("\0"), strict=True))),
}  # fmt: skip


@pytest.mark.parametrize("form", FORMS)
def test_a_patch_fits_the_file_as_it_is(tmp_path, form):
    name, text = FORMS[form]
    write(tmp_path / name, text)
    first, left = patched(name)
    assert ([finding["rule"] for finding in first["findings"]], left) == (
        ["no_guard", "no_margin", "no_validation", "no_socket_timeout"],
        [],
    )
    after = (tmp_path / name).read_bytes().decode()
    assert after.count("\r\n") in (0, after.count("\n")) and "hunter22" not in (tmp_path / "out/fix.patch").read_text()


def test_a_statement_in_its_own_file_is_patched_there(tmp_path):
    start = FIRST.index('statement => "')
    end = FIRST.index('"', start + 14) + 1
    write(tmp_path / "conf/a.conf", f'{FIRST[:start]}statement_filepath => "/opt/sql/poll.sql"{FIRST[end:]}')
    write(
        tmp_path / "sql/poll.sql", "SELECT id, updated_at -- few\nFROM products\nWHERE updated_at > :sql_last_value;\n"
    )
    assert patched("conf/a.conf")[1] == []
    assert (tmp_path / "sql/poll.sql").read_text().endswith("- INTERVAL 1 MINUTE\nORDER BY updated_at;\n")


@pytest.mark.parametrize(
    "name",
    [
        "guard-on-the-wrong-tag.conf",
        "guard-too-early.conf",
        "margin-in-clock-mode.conf",
        "application.properties",
        "tracking-column-absent-a.conf",
    ],
)
def test_other_faults_are_mended(tmp_path, name):
    write(tmp_path / name, (CASES / "reviews" / name).read_text())
    assert patched(name)[1] == []


@pytest.mark.parametrize(
    ("url", "statement", "settings", "rule"),
    [
        ("jdbc:mariadb://db/s", "SELECT * FROM p WHERE created_at > :sql_last_value OR updated_at > :sql_last_value ORDER BY updated_at", BY_COLUMN, "no_margin"),
        ("jdbc:mariadb://db/s", "SELECT * FROM p WHERE updated_at > :sql_last_value - INTERVAL 5 MINUTE LIMIT 9", "", "limit_in_clock_mode"),
        ("jdbc:mariadb://db/s", "SELECT updated_at FROM p WHERE created_at > :sql_last_value ORDER BY updated_at", BY_COLUMN, "mismatched_watermark"),
        ("jdbc:sqlserver://db", "SELECT * FROM p WHERE updated_at > :sql_last_value", f"{BY_COLUMN} jdbc_paging_enabled => true", "unordered_watermark"),
        ("jdbc:sqlserver://db", "SELECT * FROM p WHERE updated_at > :sql_last_value ORDER BY id, updated_at", BY_COLUMN, "unordered_watermark"),
        ("jdbc:postgresql://db/s", "SELECT DISTINCT ON (id) * FROM p WHERE updated_at > :sql_last_value ORDER BY id", BY_COLUMN, "unordered_watermark"),
        ("jdbc:oracle:thin:@db:1521/s", "SELECT * FROM p WHERE updated_at > :sql_last_value AND ROWNUM <= 9 ORDER BY updated_at", BY_COLUMN, "unordered_watermark"),
    ],
)  # fmt: skip
def test_what_no_edit_mends_is_asked_and_left(tmp_path, url, statement, settings, rule):
    pipeline(tmp_path, poller(statement, settings + IN_UTC, url))
    first, left = patched("shop.conf")
    assert rule in questions(first) and rule in left


def test_an_edit_that_does_not_remove_its_fault_is_left_out(tmp_path, monkeypatch):
    monkeypatch.setattr(
        statement_editor.StatementEditor,
        "and_where",
        lambda self, test: self._insert("", (self.clauses["where"].end, " AND 7 = 7")),
    )
    pipeline(
        tmp_path,
        poller("SELECT * FROM products WHERE updated_at > :sql_last_value ORDER BY updated_at", BY_COLUMN + IN_UTC),
    )
    assert patched("shop.conf")[1] == ["no_margin"]
    assert "7 = 7" not in (tmp_path / "shop.conf").read_text()


ALL_ROWS = "SELECT id, active, updated_at FROM products WHERE updated_at > :sql_last_value"
TO_PRODUCTS = 'index => "products" document_id => "%{id}"'
BY_BRANCH = f'if ![active] {{ elasticsearch {{ {TO_PRODUCTS} action => "delete" }} }} else {{ elasticsearch {{ {TO_PRODUCTS} }} }}'
BY_FIELD = f'elasticsearch {{ {TO_PRODUCTS} action => "%{{[@metadata][action]}}" }}'
SET_ACTION = """  if [active] { mutate { add_field => { "[@metadata][action]" => "index" } } }
  else { mutate { add_field => { "[@metadata][action]" => "delete" } } }
"""


def deleting_pipeline(folder, filters, output):
    return write(
        folder / "a.conf", f"input {{\n{poller(ALL_ROWS)}}}\nfilter {{\n{lookup()}{filters}}}\noutput {{ {output} }}\n"
    )


@pytest.mark.parametrize(("filters", "output"), [("", BY_BRANCH), (SET_ACTION, BY_FIELD)])
def test_a_guard_lets_deletions_through(tmp_path, mariadb, database, url, filters, output):
    mariadb.run("UPDATE products SET active = 0 WHERE id = 7", database=database)
    first, left = patched(deleting_pipeline(tmp_path, filters, output), "--db", url)
    assert "no_guard" not in left and "in [tags] and !(" in (tmp_path / "a.conf").read_text()
    assert [(proof["outcome"], proof["rows"]) for proof in first["patch"]["guard_proofs"]] == [("same", 40)]


def test_a_guard_that_would_drop_deletions_is_left_out(tmp_path, mariadb, database, url, monkeypatch):
    mariadb.run("UPDATE products SET active = 0 WHERE id = 7", database=database)
    monkeypatch.setattr(guards, "deletion_test", lambda _: None)
    first, left = patched(deleting_pipeline(tmp_path, "", BY_BRANCH), "--db", url)
    assert "no_guard" in left and questions(first)["no_guard"] == "guard_changes_more"


@pytest.mark.parametrize(
    ("condition", "is_found"),
    [
        ("updated_at > :sql_last_value AND available_from <= CURDATE()", True),
        ("updated_at > :sql_last_value AND NOW() BETWEEN starts AND ends", True),
        ("updated_at > :sql_last_value AND (launch IS NULL OR CURRENT_DATE >= DATE(launch))", True),
        ("updated_at > :sql_last_value AND updated_at < NOW() AND ends >= NOW()", False),
        ("GREATEST(updated_at, available_from) > :sql_last_value AND available_from <= NOW()", False),
    ],
)
def test_a_filter_that_time_alone_satisfies(tmp_path, condition, is_found):
    _, review = answer("review", pipeline(tmp_path, poller(f"SELECT * FROM products WHERE {condition}")))
    assert ("clock_filter" in [finding["rule"] for finding in review["findings"]]) == is_found
