"""The table behind a product statement: what a repair must update, and where a key is truly gone."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import sqlglot
from sqlglot import exp

from idlegap.sources.database.queries import Queries, is_statement
from idlegap.sources.database.statement import literal, quoted_name


@dataclass(frozen=True)
class Origin:
    table: str
    key: str
    updated_at: str | None

    @property
    def quoted_table(self) -> str:
        return ".".join(map(quoted_name, self.table.split(".")))


def find_origin(queries: Queries, has_edit_times: bool) -> Origin | None:
    """None unless `case.toml` names the table, or the key is plainly a column of one."""
    catalog = queries.case.catalog
    if len(catalog.products) != 1:
        return None
    if catalog.table:
        return Origin(catalog.table, catalog.key, catalog.updated_at if has_edit_times else None)
    if not is_statement(catalog.products[0]):
        return None
    statement = queries.statement(catalog.products[0])
    try:
        sql = statement.bound(dict.fromkeys((*statement.parameters, "now"), "0"))
        query = sqlglot.parse_one(sql, read=queries.session.dialect)
    except sqlglot.errors.SqlglotError:
        return None
    if not isinstance(query, exp.Select) or query.ctes:
        return None
    key, edited = _source_of(query, catalog.key), _source_of(query, catalog.updated_at)
    return key and Origin(*key, edited[1] if has_edit_times and edited and edited[0] == key[0] else None)


def _source_of(query: exp.Select, name: str) -> tuple[str, str] | None:
    clauses = [one.this for one in query.iter_expressions() if isinstance(one, exp.From | exp.Join)]
    named = [one.unalias() for one in query.selects if one.alias_or_name.lower() == name.lower()]
    column = next(iter(named or [one for one in query.selects if one.is_star]), None)
    if not isinstance(column, exp.Column | exp.Star):
        return None
    owner = column.text("table")
    tables = [one for one in clauses if not owner or one.alias_or_name == owner]
    if len(tables) != 1 or not isinstance(tables[0], exp.Table):
        return None
    return ".".join(filter(None, (tables[0].db, tables[0].name))), column.name if named else name


def still_in_table(queries: Queries, origin: Origin, keys: Sequence[str]) -> dict[str, str | None] | None:
    """Which of these keys an unfiltered read finds, with their edit times. None if no such read can be made."""
    if not queries.case.database.url or not queries.session.is_base_table(origin.table):
        return None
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
