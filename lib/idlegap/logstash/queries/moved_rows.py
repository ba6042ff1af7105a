"""Checks which rows a poller would read again if their edit time were moved to now."""

from collections.abc import Collection

from sqlglot import exp

from idlegap.io.database.queries import Queries
from idlegap.io.database.statement import TRACKED, Statement, literal, sql_of
from idlegap.logstash.queries.base_table import BaseTable
from idlegap.logstash.queries.polls import full_load_statement
from idlegap.logstash.sync.sync import Poller


def compares_only_the_edit_time(poller: Poller, table: BaseTable) -> bool:
    """Return whether the statement's one test of its watermark is as plain as `updated_at > :sql_last_value`."""
    compared = poller.polling.compared if poller.polling else ()
    is_a_column = len(compared) == 1 and isinstance(compared[0], exp.Column)
    return is_a_column and poller.watched_columns == {str(table.updated_at).lower()}


def _mentions(query: exp.Expr, table: BaseTable) -> list[exp.Table]:
    """Return each place where a query reads the table, with or without its schema's name."""
    name = table.table.rpartition(".")[2].lower()
    return [node for node in query.find_all(exp.Table) if node.name.lower() == name]


def times_read(poller: Poller, table: BaseTable) -> int:
    """Return how often a statement names the table. One that joins products to their parents names it twice."""
    return len(_mentions(poller.query, table)) if poller.query else 0


def _present_watermark(statement: Statement, queries: Queries) -> str:
    """Return the watermark of a poller that has read every row."""
    start = queries.initial_watermark(statement)
    if (tracked := statement.tracked(is_number=start == "0")) is None:
        return start
    sql = f"SELECT MAX({TRACKED}) FROM ({queries.bound(tracked, start)}\n) AS q"
    return queries.session.text_rows(sql, statement.name)[1][0][0] or start


def _with_rows_moved(
    statement: Statement, table: BaseTable, keys: Collection[str], later: str, queries: Queries
) -> Statement:
    """Return the statement with the table replaced by a query that gives these rows the edit time `later`."""
    session, quoted_table = queries.session, queries.session.quoted_table(table.table)
    all_columns = session.text_rows(f"SELECT * FROM {quoted_table} LIMIT 0", table.table)[0].values()
    edited = session.quoted(str(table.updated_at))
    others = [session.quoted(one.original_name) for one in all_columns if one.original_name != table.updated_at]
    listed = ", ".join(literal(one, table.key_is_number, session.dialect) for one in keys)
    new_time = f"CASE WHEN {session.quoted(table.key)} IN ({listed}) THEN {later} ELSE {edited} END"
    moved = f"(SELECT {', '.join(others)}, {new_time} AS {edited} FROM {quoted_table})"
    query = statement.tree() or exp.Select()
    for node in _mentions(query, table):
        alias = node.args.get("alias") or node.this
        node.replace(exp.var(f"{moved} AS {alias.sql(statement.dialect)}"))
    return Statement.parse(sql_of(query, statement.dialect), statement.name, statement.dialect)


def rows_read_again(
    poller: Poller, key_column: str, table: BaseTable, keys: Collection[str], later: str, queries: Queries
) -> list[str]:
    """Return the key of each row that the next polls would read, if these rows of the table had the edit time `later`.

    `later` is an SQL literal. The poller's own statement is run, without its LIMIT and its margin.
    """
    session, place = queries.session, poller.plugin.place
    statement = Statement.parse(full_load_statement(poller, session.dialect), place, session.dialect)
    moved = _with_rows_moved(statement, table, keys, later, queries)
    sql = queries.bound(moved, _present_watermark(statement, queries))
    key = session.quoted(session.describe(sql, place)[key_column].original_name)
    return [str(one) for (one,) in session.text_rows(f"SELECT q.{key} FROM ({sql}\n) AS q", place)[1]]
