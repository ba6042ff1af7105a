"""Has the database select the products of a partial audit, so that the work follows their number.

The database's selection is a little wider than asked for. `selected` then makes it exact, as it does for a file.
"""

import re
from collections.abc import Callable, Collection
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial

import polars as pl

from idlegap.audit.expected.documents import ExpectedDocuments
from idlegap.audit.values import EPOCH_MILLISECONDS_FROM, parse_time
from idlegap.core.errors import IdlegapError
from idlegap.core.held import held
from idlegap.core.times import FURTHEST_ZONE_SECONDS
from idlegap.io.database.queries import Queries, QueryRows
from idlegap.io.database.statement import literal
from idlegap.io.tables.pieces import rows_where, sample_of
from idlegap.io.tables.table import NUMBER, column_name

# These rows are read whatever was selected. They show how keys and times are written, and keep no result empty.
CONTROL_ROWS = 20
_UUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
PRODUCT = pl.coalesce("product", "key", "id")


def _in_query(rows: QueryRows, column: str) -> str:
    return f"q.{rows.session.quoted(rows.columns[column].original_name)}"


def _can_filter_on(rows: QueryRows, column: str) -> bool:
    """Return whether the query can be wrapped in another, which a repeated column name forbids."""
    names = {one.original_name.lower() for one in rows.columns.values()}
    return column in rows.columns and rows.columns[column].type != "binary" and len(names) == len(rows.columns)


def where_in(rows: QueryRows, column: str, keys: Collection[str]) -> str:
    """Return SQL for the rows that have one of these keys. A key that the column cannot hold is left out."""
    kind, dialect = rows.columns[column], rows.session.dialect
    form = NUMBER if kind.type == "number" else _UUID if kind.declared == "UUID" else r"(?s).*"
    # A column of SQLite may hold a key as a number or as text.
    as_number = (False, True) if dialect == "sqlite" else (kind.type == "number",)
    values = {literal(key, is_number, dialect) for key in keys if re.fullmatch(form, key) for is_number in as_number}
    condition = f"{_in_query(rows, column)} IN ({', '.join(sorted(values)) or 'NULL'})"
    return f"SELECT * FROM ({rows.sql}\n) AS q WHERE {condition}"


def _may_be_since(edited: str, example: str, since: datetime) -> str | None:
    """Return a condition that holds for every edit since that time, in any zone. None if the times are unusual."""
    if re.fullmatch(NUMBER, example):
        ticks_per_second = 1000 if float(example) > EPOCH_MILLISECONDS_FROM else 1
        return f"{edited} >= {int(since.timestamp()) * ticks_per_second}"
    day = (since.astimezone(UTC) - timedelta(seconds=FURTHEST_ZONE_SECONDS)).date()
    return f"{edited} >= '{day}'" if re.match(r"\d{4}-\d\d-\d\d", example) else None


class PartOfTheCatalogue:
    """`other_keys` gives the keys of the products to check whenever they were edited, given the key's column."""

    def __init__(self, queries: Queries, since: datetime | None, other_keys: Callable[[str], set[str]]) -> None:
        self.queries, self.since, self.other_keys = queries, since, other_keys
        self._asked_for: set[str] | None = set()  # None once some statement had to be read whole
        settings = queries.case.catalog
        key, edited = column_name(settings.key), column_name(settings.updated_at)
        for lookup in (lookup for lookup in settings.all_lookups if not lookup.parent):
            queries.narrowing[lookup.source] = partial(self._children, link=column_name(lookup.key))
        queries.narrowing |= dict.fromkeys(settings.products, lambda rows: self.narrowed(rows, key, edited))

    def _is_recent(self, edited: str | None) -> bool:
        moment = parse_time(edited, self.queries.case.database_zone)
        return bool(self.since and moment and moment >= self.since)

    def _pairs(self, rows: QueryRows, key: str, edited: str, ending: str) -> list[tuple[str, str]]:
        sql = f"SELECT {_in_query(rows, key)} AS k, {_in_query(rows, edited)} AS e FROM ({rows.sql}\n) AS q {ending}"
        return self.queries.read(sql, rows.name)[0].drop_nulls().rows()

    def _keys(self, rows: QueryRows, key: str, edited: str) -> set[str] | None:
        """Return the keys to read, or None if the database cannot select them."""
        controls = self._pairs(rows, key, edited, f"WHERE {_in_query(rows, edited)} IS NOT NULL LIMIT {CONTROL_ROWS}")
        if not controls:
            return None
        keys = {key for key, _ in controls} | self.other_keys(key)
        if self.since is None:
            return keys
        if not (condition := _may_be_since(_in_query(rows, edited), max(time for _, time in controls), self.since)):
            return None
        return keys | {
            key for key, time in self._pairs(rows, key, edited, f"WHERE {condition}") if self._is_recent(time)
        }

    def narrowed(self, rows: QueryRows, key: str | None, edited: str | None) -> str:
        """Return a query of products with only the selected ones, given its columns for the key and the edit time."""
        edited = edited if self.since else key
        keys = None
        if key and edited and _can_filter_on(rows, key) and edited in rows.columns:
            keys = self._keys(rows, key, edited)
        self._asked_for = None if keys is None or self._asked_for is None else self._asked_for | keys
        return where_in(rows, key, keys) if key and keys else rows.sql

    def _children(self, rows: QueryRows, link: str) -> str:
        return where_in(rows, link, self._asked_for) if self._asked_for and _can_filter_on(rows, link) else rows.sql

    def selected(self, expected: ExpectedDocuments) -> ExpectedDocuments:
        """Return the expected documents of exactly the selected products."""
        times = sample_of(expected.pieces, CONTROL_ROWS, pl.col("edited").is_not_null())["edited"]
        if self.since and not any(parse_time(time, self.queries.case.database_zone) for time in times):
            raise IdlegapError("--since needs each row's edit time. Select that column, and name it with --updated-at.")
        keys = {key for source in expected.sources for key in self.other_keys(source.key_column or "")}
        for piece in expected.pieces if self.since else ():
            keys.update(key for key, edited in piece().select(PRODUCT, "edited").rows() if self._is_recent(edited))
        wanted = pl.Series(list(keys), dtype=pl.String).implode()
        products = rows_where(expected.pieces, PRODUCT.is_in(wanted) | pl.col("id").is_in(wanted)).select(PRODUCT)
        return replace(
            expected, pieces=[held(rows_where(expected.pieces, PRODUCT.is_in(products.to_series().implode())))]
        )
