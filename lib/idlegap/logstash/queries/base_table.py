"""Finds the table behind a product statement. A repair updates that table, and checks there that a key is gone."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import islice

from sqlglot import exp

from idlegap.core.case import Catalog
from idlegap.core.column_roles import may_be_moved
from idlegap.core.errors import IdlegapError
from idlegap.io.database.edit_times import EditColumn
from idlegap.io.database.queries import Queries
from idlegap.io.database.statement import literal
from idlegap.logstash.sync.lineage import UNKNOWN_TABLE, Source, plain_source, selected_as
from idlegap.logstash.sync.sync import Poller

NEWEST_ROWS = 500  # enough to include edits from several polls
KEYS_PER_STATEMENT = 500  # keeps each statement far below a server's limit on its length


@dataclass(frozen=True)
class BaseTable:
    """The table that has one row per product, with the names of its key column and its edit time column."""

    table: str
    key: str
    updated_at: str | None
    key_is_number: bool = False


def find_base_table(queries: Queries, poller: Poller | None, key: str, some_keys: Sequence[str]) -> BaseTable | None:
    """Return the table that has one row per product, or None if it cannot be confirmed.

    The candidate comes from the statement or from `case.toml`. It must be a real table with a unique key column, and
    must contain all of `some_keys`.
    """
    catalog = queries.case.catalog
    stated = BaseTable(catalog.table, key, catalog.updated_at) if catalog.table else None
    base_table = _candidate_table(poller, key, catalog) if poller else stated
    if base_table is None or not queries.session.is_base_table(base_table.table):
        return None
    session = queries.session
    key_column = session.column_of(base_table.table, base_table.key)
    if key_column is None or not session.is_unique(base_table.table, key_column):
        return None
    base_table = BaseTable(
        base_table.table,
        key_column,
        base_table.updated_at and session.column_of(base_table.table, base_table.updated_at),
    )
    if len(still_in_table(queries, base_table, some_keys)) < len(set(some_keys)):
        return None
    some_key = f"SELECT {session.quoted(key_column)} FROM {session.quoted_table(base_table.table)} LIMIT 1"
    (column,) = session.text_rows(some_key, base_table.table)[0].values()
    return replace(base_table, key_is_number=column.type == "number")


def is_the_key_of_the_polled_table(queries: Queries, poller: Poller, name: str) -> bool:
    """Return whether this result column is a unique column of a table whose edits the poller watches."""
    table, column = _source_of(poller, name) or ("", "")
    if table not in (poller.watched_tables or poller.tables[:1]):
        return False
    try:
        return queries.session.is_unique(table, queries.session.column_of(table, column) or column)
    except IdlegapError:
        return False


def edit_column(queries: Queries, base_table: BaseTable) -> EditColumn:
    """Describe the table's edit time column: its type, its newest values, and the server's clock."""
    session = queries.session
    key, edited = session.quoted(base_table.key), session.quoted(str(base_table.updated_at))
    newest = (
        f"SELECT {key}, {edited} FROM {session.quoted_table(base_table.table)} WHERE {edited} IS NOT NULL "
        f"ORDER BY 2 DESC LIMIT {NEWEST_ROWS}"
    )
    # A value of all zeros stands for "never edited".
    values = {str(key): str(at) for key, at in session.text_rows(newest, base_table.table)[1] if str(at).strip("0-:. ")}
    declared, is_stamped = session.declaration(base_table.table, str(base_table.updated_at))
    return EditColumn(declared, is_stamped, values, datetime.fromtimestamp(session.now, UTC), *session.offsets())


def _source_of(poller: Poller, name: str) -> Source | None:
    """Return the table and column behind a result column, also when it is converted to epoch seconds."""
    value = selected_as(poller.query, name) if poller.query else None
    is_epoch = value is not None and re.search(r"(?i)UNIX_TIMESTAMP\(|EXTRACT\(EPOCH", value.sql("mysql"))
    if value is not None and is_epoch and len(list(value.find_all(exp.Column))) == 1:
        value = value.find(exp.Column)
    source = plain_source(value)
    if source and source[0] == UNKNOWN_TABLE:
        # Only one table of a join has an unqualified column. The callers check that it is the first.
        is_one_select = poller.query is not None and len(list(poller.query.find_all(exp.Select))) == 1
        return (poller.tables[0], source[1]) if is_one_select and poller.tables else None
    return source


def _candidate_table(poller: Poller, key_column: str, catalog: Catalog) -> BaseTable | None:
    """Return the base table that the statement or `case.toml` suggests, without asking the database."""
    table = catalog.table if len(catalog.products) <= 1 else None
    key_source = (table, key_column) if table else _source_of(poller, key_column)
    if not key_source:
        return None
    key_table, key = key_source
    # Only an update to the column that is compared with the watermark makes the poller read a row again.
    if poller.polling:
        # An unqualified column in a join belongs to only one table. The caller checks that it is this one.
        own = [column for owner, column in poller.polling.watched if owner in (UNKNOWN_TABLE, key_table)]
        columns = [column for column in own if column.lower() != key.lower()]
        # Of `deleted_at` and `updated_at`, only the second may be moved.
        columns.sort(key=lambda column: (not may_be_moved(column), column.lower() != catalog.updated_at.lower()))
        return BaseTable(key_table, key, next(iter(columns), None))
    time_source = (table, catalog.updated_at) if table else _source_of(poller, catalog.updated_at)
    if time_source and not poller.obstacle:
        time_table, updated_at = time_source
        if time_table == key_table:
            return BaseTable(key_table, key, updated_at)
    return BaseTable(key_table, key, None)


def values_by_key(
    queries: Queries, base_table: BaseTable, columns: Sequence[str], keys: Sequence[str]
) -> dict[str, Sequence[str | None]]:
    """Return these columns of each of these keys that the table has, ignoring the statement's conditions."""
    session, remaining = queries.session, iter(keys)
    key, table = session.quoted(base_table.key), session.quoted_table(base_table.table)
    selected = ", ".join([key, *map(session.quoted, columns)])
    values: dict[str, Sequence[str | None]] = {}
    while batch := list(islice(remaining, KEYS_PER_STATEMENT)):
        # Compare as text, because the server would cast a key such as "old-7" to a wrong number.
        listed = ", ".join(literal(text, False, session.dialect) for text in batch)
        compared = key if all(text.isdecimal() for text in batch) else session.as_text(key)
        sql = f"SELECT {selected} FROM {table} WHERE {compared} IN ({listed})"
        values |= {str(row[0]): row[1:] for row in session.text_rows(sql, base_table.table)[1]}
    return values


def still_in_table(queries: Queries, base_table: BaseTable, keys: Sequence[str]) -> dict[str, str | None]:
    """Return the edit time of each of these keys that the table has."""
    rows = values_by_key(queries, base_table, [base_table.updated_at] if base_table.updated_at else [], keys)
    return {key: next(iter(values), None) for key, values in rows.items()}
