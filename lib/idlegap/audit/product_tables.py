"""The table behind each source of products, and the rows in it that the user says should not be in search."""

import re
from collections import Counter
from dataclasses import replace
from functools import cached_property

import polars as pl

from idlegap.audit.expected.documents import ExpectedDocuments
from idlegap.audit.part_of_the_catalogue import where_in
from idlegap.core.errors import IdlegapError
from idlegap.io.database.queries import Queries
from idlegap.io.database.statement import Statement
from idlegap.io.tables.pieces import Storage, columns_of, sample_of
from idlegap.io.tables.table import EXACT_JSON
from idlegap.logstash.queries.base_table import BaseTable, find_base_table, values_by_key

_WORDS = re.compile(r"[^\W\d]{2}")  # a time or a number has none
KEYS_SAMPLED = 200  # catalogue keys, which must all be in the table


class ProductTables:
    """Looks the tables up when they are first needed, which for a sound index is never."""

    def __init__(self, expected: ExpectedDocuments, queries: Queries, wider: ExpectedDocuments | None = None) -> None:
        """If `expected` has only some products, `wider` has enough of them to recognise their tables by."""
        self.expected, self.queries, self.wider = expected, queries, wider
        self.problem = ""  # why the tables could not be read

    def _has_their_rows(self, table: BaseTable, sample: pl.DataFrame) -> bool:
        """Return whether rows and documents agree in some text, such as the name, and not just in ids."""
        documents = {key: EXACT_JSON.decode(text) for key, text in sample["product", "document"].rows()}
        first = next(iter(documents.values()))
        texts = (name for name, value in first.items() if isinstance(value, str) and _WORDS.search(value))
        columns = {name: column for name in texts if (column := self.queries.session.column_of(table.table, name))}
        rows = values_by_key(self.queries, table, list(columns.values()), list(documents))
        agreeing = Counter(
            name
            for key, row in rows.items()
            for name, value in zip(columns, row, strict=True)
            if str(value).casefold().strip() == str(documents.get(key, {}).get(name)).casefold().strip()
        )
        return not columns or 2 * max(agreeing.values(), default=0) > len(documents)

    def _find(self, number: int) -> BaseTable | None:
        source = self.expected.sources[number]
        own = pl.col("source_number").eq(number) & pl.col("document").is_not_null() & pl.col("product").is_not_null()
        sample = sample_of((self.wider or self.expected).pieces, KEYS_SAMPLED, own)
        keys = sample["product"].to_list()
        if not (self.queries.case.database.url and source.key_column and keys):
            return None
        try:
            table = find_base_table(self.queries, source.poller, source.key_column, keys)
            if table and self.queries.case.catalog.table and not self._has_their_rows(table, sample):
                raise IdlegapError(f"The rows of {table.table} have the documents' keys, but are of other products.")
            return table
        except IdlegapError as error:  # the damage is still reported, without a plan
            self.problem = str(error)
            return None

    @cached_property
    def by_source(self) -> list[BaseTable | None]:
        """The table of each source, or None where it cannot be confirmed."""
        return [self._find(number) for number in range(len(self.expected.sources))]

    def keys_where(self, table: BaseTable, condition: str) -> pl.Series:
        session = self.queries.session
        text = f"SELECT {session.quoted(table.key)} FROM {session.quoted_table(table.table)} WHERE ({condition}\n)"
        sql = Statement.parse(text, "gone_when", session.dialect).bound(session.clock)
        if self.wider:
            rows, keys = (
                self.queries.peeked_rows(sql, "gone_when"),
                columns_of(self.wider.pieces, "product").drop_nulls(),
            )
            sql = where_in(rows, next(iter(rows.columns)), keys["product"].to_list())
        return self.queries.read(sql, "gone_when")[0].to_series()

    @cached_property
    def gone_keys(self) -> dict[int, pl.Series]:
        """The keys of the rows that meet `gone_when`, for each source whose table the condition can be run on."""
        condition, keys, errors = self.queries.case.catalog.gone_when, {}, []
        if not condition:
            return {}
        for number, table in enumerate(self.by_source):
            try:
                if table:
                    keys[number] = self.keys_where(table, condition)
            except IdlegapError as error:  # of products and categories, only one may have the column
                errors.append(str(error))
        if not keys:
            no_table = (
                "gone_when needs the database (--db), and a table that has one row for each product, under the "
                "documents' key (--table)."
            )
            raise IdlegapError(next(iter(errors), self.problem or no_table))
        return keys

    def without_gone_products(self, storage: Storage) -> ExpectedDocuments:
        """Return the expected documents, without those of the rows that meet `gone_when`."""
        if not self.gone_keys:
            return self.expected
        is_gone = pl.any_horizontal(
            pl.col("source_number").eq(number) & pl.col("product").is_in(keys.implode())
            for number, keys in self.gone_keys.items()
        )
        is_a_gone_document = is_gone.fill_null(False) & pl.col("document").is_not_null()  # deletes stay
        frames = (piece().filter(~is_a_gone_document) for piece in self.expected.pieces)
        pieces = [storage.put(frame) for frame in frames if len(frame) or self.wider]
        if not (self.wider or any(piece()["document"].count() for piece in pieces)):
            raise IdlegapError(
                "Every product meets gone_when. It should be true only of those that search must not show."
            )
        return replace(self.expected, pieces=pieces)
