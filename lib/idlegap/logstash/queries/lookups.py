"""Runs a pipeline's lookups. One bulk query serves all products wherever that gives the same rows."""

import re
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from decimal import Decimal
from itertools import count
from typing import Any

import polars as pl
from sqlglot import exp

from idlegap.io.database.queries import Queries
from idlegap.io.database.statement import Statement, literal
from idlegap.io.tables.packing import Column
from idlegap.logstash.queries.linked_rows import LinkedRows
from idlegap.logstash.queries.typed import Row, RowConverter
from idlegap.logstash.sync.clauses import fill_placeholders, outer_clauses
from idlegap.logstash.sync.full_load import ALL_ROWS, keeping_order
from idlegap.logstash.sync.sync import Lookup

FEWEST_FOR_BULK = 2000  # products; below this, one query each is faster than reading a table that may be huge
FEWEST_FOR_A_LIST = 20  # products; from so many on, one query that lists their keys is faster
LINK_ALIAS = "idlegap_link"  # the alias of the column that links a looked-up row to its product
# With any of these, a row of the result depends on the other rows.
_OVER_SEVERAL_ROWS = (exp.AggFunc, exp.Group, exp.Distinct, exp.Limit, exp.Fetch, exp.Window, exp.Having, exp.Anonymous)
_ISO_INSTANT = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d+Z")


def statement_of(lookup: Lookup, dialect: str) -> Statement:
    """Return a lookup's statement. The `?` placeholders of a prepared statement become :p0, :p1 and so on."""
    text = lookup.statement or ""
    if lookup.plugin.is_on("use_prepared_statements"):
        text = fill_placeholders(text, dialect, (f":p{number}" for number in count()))
    return Statement.parse(keeping_order(text, dialect), lookup.plugin.place, dialect)


def _link_of(query: exp.Expr | None) -> tuple[exp.Column, str] | None:
    """Return the column and the parameter of a lookup of the form `WHERE column = :parameter`.

    Return None unless that test alone decides which rows belong to a product. Only then can the lookup run in bulk.
    """
    if not isinstance(query, exp.Select):
        return None
    placeholders, where = list(query.find_all(exp.Placeholder)), query.args.get("where")
    if len(placeholders) != 1 or not where:
        return None
    # The LIMIT that `keeping_order` adds leaves no row out.
    if any(node.sql() != f"LIMIT {ALL_ROWS}" for node in query.find_all(*_OVER_SEVERAL_ROWS)):
        return None
    test = placeholders[0].parent
    required = where.this.flatten() if isinstance(where.this, exp.And) else [where.this]
    if not isinstance(test, exp.EQ) or not any(condition is test for condition in required):
        return None
    column = test.left if test.right is placeholders[0] else test.right
    return (column, placeholders[0].name) if isinstance(column, exp.Column) else None


def _bulk_sql(
    statement: Statement, column: exp.Column, parameter: str, clock: dict[str, str], only: Collection[str] | None
) -> str:
    """Rewrite a lookup to cover many products: replace the parameter with its column, and select that column too.

    It covers all products, unless `only` lists some values of the parameter, as SQL.
    """
    name = column.sql(statement.dialect)
    text = statement.bound({parameter: name} | clock)
    clauses = outer_clauses(text, statement.dialect)
    end, conditions = clauses["select"].end, clauses["where"].body
    listed = f" {name} IN ({', '.join(sorted(only))}) AND " if only else ""
    return f"{text[:end]}, {name} AS {LINK_ALIAS}{text[end:conditions]}{listed}{text[conditions:]}"


class _BulkRows:
    """The result of a bulk lookup, grouped by the value of the link column."""

    def __init__(self, queries: Queries, sql: str, name: str, converter: RowConverter) -> None:
        result = queries.unnamed_rows(sql, name)
        link = result.columns[LINK_ALIAS]
        self.columns = {key: column for key, column in result.columns.items() if key != LINK_ALIAS}
        self.is_whole_numbers = link.type == "number"
        self.is_plain_text = link.declared in ("TEXT", "UUID", "") and link.type == "text"
        self.rows = LinkedRows()
        with ThreadPoolExecutor(1) as pool:  # each batch is converted while the next is read
            adding = pool.submit(lambda: None)
            for frame in result.frames():
                adding.result()
                adding = pool.submit(self._add, frame, converter)
            adding.result()
        self.rows.finish()

    def _add(self, frame: pl.DataFrame, converter: RowConverter) -> None:
        texts, self.decoder = converter.as_json(frame, self.columns)
        links = frame[LINK_ALIAS]
        self.is_whole_numbers = self.is_whole_numbers and links.str.contains(r"^-?\d+$").all()
        self.is_plain_text = self.is_plain_text and (links.str.len_bytes() == links.str.len_chars()).all()
        self.rows.add(pl.DataFrame({"link": links, "json": texts}))

    def of(self, value: Any) -> list[Row] | None:
        """Return the rows for one parameter value, or None if the database's collation or casts could affect them."""
        if self.is_whole_numbers:
            is_unambiguous = type(value) is int or (
                isinstance(value, str) and value.isdecimal() and str(int(value)) == value
            )
        else:
            is_unambiguous = self.is_plain_text and isinstance(value, str) and value.isascii()
        rows = self.rows.of(str(value)) if is_unambiguous else None
        return None if rows is None else self.decoder.decode(f"[{rows}]")


class LookupRows:
    """Supplies one lookup's rows: from a bulk query where possible, and otherwise from one query per product."""

    def __init__(self, lookup: Lookup, queries: Queries, products: int, keys: Collection[str] = ()) -> None:
        """If the products are too few to read the whole table for, a bulk query covers only `keys`, given as SQL."""
        self.queries = queries
        self.statement = statement_of(lookup, queries.session.dialect)
        self.converter = RowConverter(lookup.plugin, queries.case.database_zone)
        self.link = _link_of(self.statement.tree())
        self.keys: Collection[str] | None = None  # that the bulk query covers; None for all
        if products < FEWEST_FOR_BULK:
            self.keys = keys if len(keys) >= FEWEST_FOR_A_LIST else ()
        self.bulk: _BulkRows | None = None
        self.columns: dict[str, Column] = {}  # empty until a query has run

    def _from_bulk(self, value: Any) -> list[Row] | None:
        """Return the rows for one value, or None if it needs a query of its own.

        The bulk query waits for a value that it would cover, since the parameter need not be the product's key.
        """
        if self.link is None or (self.keys is not None and self._literal(value) not in self.keys):
            return None
        if self.bulk is None:
            sql = _bulk_sql(self.statement, *self.link, self.queries.session.clock, self.keys)
            self.bulk = _BulkRows(self.queries, sql, self.statement.name, self.converter)
            self.columns = self.bulk.columns
        return self.bulk.of(value)

    def _literal(self, value: Any) -> str:
        if isinstance(value, list):
            return f"({', '.join(map(self._literal, value)) or 'NULL'})"
        if isinstance(value, str) and _ISO_INSTANT.fullmatch(value):
            offset = "%z" if self.statement.dialect == "postgres" else ""  # as Sequel writes it
            value = (
                datetime.fromisoformat(value).astimezone(self.converter.zone).strftime(f"%Y-%m-%d %H:%M:%S.%f{offset}")
            )
        if isinstance(value, bool):
            return str(value).upper()
        text = None if value is None else str(value)
        return literal(text, isinstance(value, int | float | Decimal), self.statement.dialect)

    def of(self, values: dict[str, Any]) -> list[Row]:
        """Return the rows that the lookup finds for these parameter values."""
        if len(values) == 1 and (rows := self._from_bulk(*values.values())) is not None:
            return rows
        literals = {name: self._literal(value) for name, value in values.items()}
        sql = self.statement.bound(literals | self.queries.session.clock)
        self.columns, text_rows = self.queries.exact_rows(sql, self.statement.name)
        return self.converter.convert_rows(text_rows, self.columns) if text_rows else []
