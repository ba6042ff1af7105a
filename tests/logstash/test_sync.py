"""What a poller's statement and schedule are taken to mean."""

import pytest
from sqlglot import parse_one

from idlegap.logstash.config.grammar import parse
from idlegap.logstash.pipeline import Pipeline
from idlegap.logstash.sync.full_load import ALL_ROWS, with_undated_rows, without_batches, without_delays
from idlegap.logstash.sync.sync import Sync


def poller(settings="", statement="SELECT 1", driver="mariadb"):
    text = f'input {{ jdbc {{ jdbc_connection_string => "jdbc:{driver}://db/shop" statement => "{statement}" {settings} }} }}'
    return Sync((Pipeline(parse(text, "a.conf")[0][1], (), ()),)).pollers[0]


@pytest.mark.parametrize(
    ("driver", "bound", "seconds"),
    [
        ("mariadb", "NOW() - INTERVAL 5*60 SECOND", 300),
        ("mariadb", "DATE_SUB(NOW(), INTERVAL (2+3) MINUTE)", 300),
        ("mariadb", "NOW() - INTERVAL '1:30' MINUTE_SECOND", 90),
        ("mariadb", "TIMESTAMPADD(HOUR, -1, NOW())", 3600),
        ("mariadb", "UNIX_TIMESTAMP() - 5 * 60", 300),
        ("mariadb", "UNIX_TIMESTAMP() * 1000 - 60000", 60),
        ("postgresql", "now() - interval '1 hour 30 minutes'", 5400),
        ("postgresql", "now() - interval '1 day, 2 hours'", 93600),
        ("postgresql", "now() - interval '1 day 02:00:00'", 93600),
        ("postgresql", "now() - interval '@ 2 hrs'", 7200),
        ("postgresql", "now() - 2 * interval '1 min'", 120),
        ("sqlserver", "DATEADD(ss, -45, GETDATE())", 45),
        ("oracle", "SYSDATE - 5/1440", 300),
        ("oracle", "SYSTIMESTAMP - NUMTODSINTERVAL(2, 'MINUTE')", 120),
    ],
)
def test_margins(driver, bound, seconds):
    found = poller(statement=f"SELECT * FROM t WHERE at > :sql_last_value AND at < {bound}", driver=driver)
    assert found.polling.margin_seconds == pytest.approx(seconds)


@pytest.mark.parametrize(
    ("settings", "seconds"),
    [
        ('schedule => "*/10 * * * *"', 600),
        ('schedule => "*/5 * * * * *"', 5),
        ('schedule => "0,10 * * * * America/Sao_Paulo"', 3000),
        ('schedule => "0 6,18 * * *"', 43200),
        ('schedule => "0 8-18 * * MON-FRI"', 62 * 3600),
        ('interval => "1h30m"', 5400),
        ('period => "30s"', 30),
        ('schedule => "now and then"', None),
        ("", None),
    ],
)
def test_schedules(settings, seconds):
    assert poller(settings).period_seconds == seconds


@pytest.mark.parametrize(
    ("statement", "whole"),
    [
        ("WHERE at > :sql_last_value ORDER BY at LIMIT 0, 20;", "WHERE at > :sql_last_value ORDER BY at ;"),
        ("LIMIT :size OFFSET :offset", f"LIMIT {ALL_ROWS} OFFSET 0"),
        ("ORDER BY sales LIMIT 20", None),
        ("WHERE at > :sql_last_value AND x = (SELECT y FROM u LIMIT 5)", None),
        ("JOIN (SELECT id FROM u WHERE at > :sql_last_value LIMIT 9) q", "JOIN (SELECT id FROM u WHERE at > :sql_last_value ) q"),
        ("WHERE (at > :sql_last_value AND at < NOW() - INTERVAL 1 MINUTE)", "WHERE (at > :sql_last_value AND 1 = 1)"),
        ("WHERE id > :sql_last_value AND id <= :sql_last_value + 1000", "WHERE id > :sql_last_value AND 1 = 1"),
        ("WHERE at BETWEEN :sql_last_value AND NOW() ORDER BY at", "WHERE at >= :sql_last_value ORDER BY at"),
        ("WHERE at > :sql_last_value AND published_at < NOW()", None),
        ("WHERE updated_at > NOW() - INTERVAL 5 MINUTE", "WHERE 1 = 1"),
        ("WHERE created_at > NOW() - INTERVAL 30 DAY", None),
    ],
)  # fmt: skip
def test_the_whole_statement_loses_only_what_delays_a_row(statement, whole):
    found = without_delays(without_batches(f"SELECT * FROM t {statement}", "mysql"), "mysql")
    assert found == f"SELECT * FROM t {whole or statement}"


def test_which_tables_are_watched():
    statement = """WITH p AS (SELECT id, brand, changed AS at FROM products) SELECT p.id, b.name,
        (SELECT MIN(price) FROM variants WHERE product = p.id) FROM p JOIN brands b ON b.id = p.brand
        WHERE p.at > :sql_last_value"""
    found = poller(statement=statement)
    assert found.polling.watched == (("products", "changed"),)
    assert sorted(Sync((found.pipeline,)).unwatched_tables(found)) == ["brands", "variants"]


def test_a_watermark_in_a_comment_is_none():
    statement = "SELECT * FROM t WHERE at > :sql_last_value -- Logstash fills :sql_last_value"
    assert poller(statement=statement).has_watermark and without_batches(statement, "mysql") == statement
    assert not poller(statement="SELECT * FROM t /* WHERE at > :sql_last_value */").has_watermark


@pytest.mark.parametrize("driver", ["mariadb", "postgresql", "sqlserver"])
def test_a_question_mark_in_a_text_or_a_comment_takes_no_value(driver):
    settings = 'use_prepared_statements => true prepared_statement_bind_values => [":sql_last_value", 5]'
    found = poller(settings, "SELECT * FROM t /* ? */ WHERE name <> 'why?' AND at >? AND n = ?", driver)
    assert found.statement == "SELECT * FROM t /* ? */ WHERE name <> 'why?' AND at >:sql_last_value AND n = 5"


@pytest.mark.parametrize(
    ("rest", "is_removed"),
    [
        ("WHERE updated_at > :sql_last_value", True),
        ("WHERE UNIX_TIMESTAMP(modified) > :sql_last_value", True),
        ("LEFT JOIN v ON v.t = t.id WHERE t.updated_at > :sql_last_value", True),
        ("LEFT JOIN v ON v.t = t.id WHERE v.updated_at > :sql_last_value", False),
        ("WHERE deleted_at > :sql_last_value", False),
        ("WHERE updated_at > :sql_last_value OR deleted_at > :sql_last_value", False),
    ],
)
def test_the_watermarks_test_goes_only_where_null_means_undated(rest, is_removed):
    statement = f"SELECT * FROM t {rest}"
    assert (":sql_last_value" not in with_undated_rows(statement, parse_one(statement, "mysql"), "mysql")) == is_removed
