"""The table behind a product statement: what a repair must update, and where a key is truly gone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import islice

from sqlglot import exp

from idlegap.model.edit_times import EditColumn
from idlegap.sources.database.queries import Queries, is_statement
from idlegap.sources.database.statement import WATERMARK, literal, quoted_name

NEWEST_ROWS = 500  # enough to hold edits that were copied on several occasions


@dataclass(frozen=True)
class Origin:
    table: str
    key: str
    updated_at: str | None
    key_is_number: bool = False

    @property
    def quoted_table(self) -> str:
        return ".".join(map(quoted_name, self.table.split(".")))


def find_origin(queries: Queries, some_keys: Sequence[str]) -> Origin | None:
    """The base table in which each of these products is one row, if the statement or `case.toml` names one."""
    origin = _named(queries) if queries.case.database.url and len(queries.case.catalog.products) == 1 else None
    if origin is None or not queries.session.is_base_table(origin.table):
        return None
    session = queries.session
    columns = session.as_written(f"SELECT * FROM {origin.quoted_table} LIMIT 1", origin.table)[0]
    origin = replace(origin, updated_at=origin.updated_at if str(origin.updated_at).lower() in columns else None)
    if origin.key.lower() not in columns or not session.is_unique(origin.table, origin.key):
        return None
    if len(still_in_table(queries, origin, some_keys)) < len(set(some_keys)):
        return None
    return replace(origin, key_is_number=columns[origin.key.lower()].type == "number")


def edit_column(queries: Queries, origin: Origin) -> EditColumn:
    session, key, edited = queries.session, quoted_name(origin.key), quoted_name(str(origin.updated_at))
    newest = (
        f"SELECT {key}, {edited} FROM {origin.quoted_table} WHERE {edited} IS NOT NULL "
        f"ORDER BY {edited} DESC LIMIT {NEWEST_ROWS}"
    )
    # A zero stands for "never edited".
    values = {str(key): str(at) for key, at in session.as_written(newest, origin.table)[1] if str(at).strip("0-:. ")}
    declared, is_stamped = session.declaration(origin.table, str(origin.updated_at))
    return EditColumn(declared, is_stamped, values, datetime.fromtimestamp(session.now, UTC), *session.offsets())


def _named(queries: Queries) -> Origin | None:
    catalog = queries.case.catalog
    query = queries.statement(catalog.products[0]).tree() if is_statement(catalog.products[0]) else None
    select = query if isinstance(query, exp.Select) and not query.ctes else None
    key = (catalog.table, catalog.key) if catalog.table else select and _source_of(select, catalog.key)
    if not key:
        return None
    # Only the column that is held against the watermark makes the poller read a row again.
    if select and (watched := _watched(select)):
        # In a join, a bare name is unambiguous, so it is this table's if this table has it.
        own = (column for table, column in watched if table in ("", key[0]) and column.lower() != key[1].lower())
        return Origin(*key, next(own, None))
    edited = (catalog.table, catalog.updated_at) if catalog.table else select and _source_of(select, catalog.updated_at)
    return Origin(*key, edited[1] if edited and edited[0] == key[0] else None)


def _watched(query: exp.Select) -> list[tuple[str, str]]:
    """The table and name of each column that is held against the watermark; the table is empty if it is not known."""
    slots = (slot for slot in query.find_all(exp.Placeholder) if slot.name == WATERMARK)
    tests = (slot.find_ancestor(exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between) for slot in slots)
    found = []
    for column in (column for test in tests if test for column in test.find_all(exp.Column)):
        is_alias = not column.table and any(selected.alias == column.name for selected in query.selects)
        select = column.find_ancestor(exp.Select) or query
        source = _source_of(query, column.name) if is_alias else _table_of(select, column.table, column.name)
        found.append(source or ("", column.name))
    return found


def _table_of(query: exp.Select, owner: str, column: str) -> tuple[str, str] | None:
    clauses = [clause.this for clause in query.iter_expressions() if isinstance(clause, exp.From | exp.Join)]
    tables = [table for table in clauses if not owner or table.alias_or_name == owner]
    if len(tables) != 1 or not isinstance(tables[0], exp.Table):
        return None
    return ".".join(filter(None, (tables[0].db, tables[0].name))), column


def _source_of(query: exp.Select, name: str) -> tuple[str, str] | None:
    named = [one.unalias() for one in query.selects if one.alias_or_name.lower() == name.lower()]
    column = next(iter(named or [one for one in query.selects if one.is_star]), None)
    if column is not None and "UNIX_TIMESTAMP(" in column.sql("mysql") and len(list(column.find_all(exp.Column))) == 1:
        column = column.find(exp.Column)
    if not isinstance(column, exp.Column | exp.Star):
        return None
    return _table_of(query, column.text("table"), column.name if named else name)


def still_in_table(queries: Queries, origin: Origin, keys: Sequence[str]) -> dict[str, str | None]:
    """Which of these keys an unfiltered read finds, with their edit times."""
    session, key, unread = queries.session, quoted_name(origin.key), iter(keys)
    edited = quoted_name(origin.updated_at) if origin.updated_at else "NULL"
    found: dict[str, str | None] = {}
    while some := list(islice(unread, 500)):
        # Compared as text, since a key such as "old-7" held against a number is misread.
        listed = ", ".join(literal(one, False, session.dialect) for one in some)
        as_text = f"CAST({key} AS CHAR)" if not all(one.isdecimal() for one in some) else key
        sql = f"SELECT {key}, {edited} FROM {origin.quoted_table} WHERE {as_text} IN ({listed})"
        found |= {str(row[0]): row[1] for row in session.as_written(sql, origin.table)[1]}
    return found
