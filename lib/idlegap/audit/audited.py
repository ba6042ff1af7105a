"""An audit's result, with the documents behind it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any
from zoneinfo import ZoneInfo

import polars as pl

from idlegap.audit.comparison.differences import Comparer
from idlegap.audit.expected.documents import KEY, ExpectedDocuments
from idlegap.audit.result import Audit
from idlegap.audit.values import parse_time
from idlegap.io.tables.pieces import Piece, joined, rows_where
from idlegap.io.tables.table import IndexMapping
from idlegap.logstash.replay.expected import final_documents


@dataclass(frozen=True)
class Partitions:
    """The expected and the indexed documents, each with a KEY column, in partitions that share no KEY."""

    expected: list[list[Piece]]
    indexed: list[list[Piece]]
    zone: ZoneInfo
    tables: Sequence[str]  # of each source

    @property
    def all_expected(self) -> list[Piece]:
        return [piece for pieces in self.expected for piece in pieces]

    @property
    def all_indexed(self) -> list[Piece]:
        return [piece for pieces in self.indexed for piece in pieces]

    def final(self, writes: pl.DataFrame) -> pl.DataFrame:
        """Return what each KEY should hold after these writes."""
        return final_documents(writes, KEY, partial(parse_time, zone=self.zone), self.tables)

    def final_documents(self, number: int) -> pl.DataFrame:
        """Return what each KEY of one partition should hold, after all its writes."""
        return self.final(joined(self.expected[number]))

    def final_document(self, key: str) -> dict[str, Any] | None:
        """Return the last write to this key, or None if there is none."""
        return next(self.final(self.writes_with(KEY, [key])).iter_rows(named=True), None)

    def writes_with(self, column: str, values: Collection[str]) -> pl.DataFrame:
        """Return the writes that have one of these values in the column."""
        return rows_where(self.all_expected, pl.col(column).is_in(pl.Series(list(values), dtype=pl.String).implode()))

    def documents_with(self, keys: Collection[str]) -> pl.DataFrame:
        """Return the indexed documents that have these keys."""
        return rows_where(self.all_indexed, pl.col(KEY).is_in(pl.Series(list(keys), dtype=pl.String).implode()))


@dataclass(frozen=True)
class Audited:
    """An audit's result, with the data needed to plan a repair and to inspect single products."""

    finding: Audit
    partitions: Partitions
    expected: ExpectedDocuments
    comparer: Comparer
    source_numbers: dict[str, int]  # for each listed document that has a row, which of the sources gave it
    mapping: IndexMapping
    index_name: str
    of_other_products: Collection[str] = ()  # the documents whose key field differs from the expected one

    @property
    def taken_over(self) -> list[str]:
        """The damaged documents that hold another product, as when a new product gets an old one's slug."""
        wrong = (product.key for product in self.finding.products if product.state in ("stale", "broken"))
        return [key for key in wrong if key in self.of_other_products]
