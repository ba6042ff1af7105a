"""Reads the documents of a partial audit. A live index makes the selection itself, and a dump is filtered."""

from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any

import polars as pl

from idlegap.audit.comparison.keys import PLACEHOLDER
from idlegap.audit.expected.documents import ExpectedDocuments
from idlegap.audit.part_of_the_catalogue import PRODUCT
from idlegap.audit.selection import Selection
from idlegap.core.case import Case
from idlegap.core.errors import IdlegapError
from idlegap.core.held import held
from idlegap.core.status import Unchecked
from idlegap.io.index.client import SearchIndex
from idlegap.io.index.documents import is_live, read_documents, read_matching, read_some, timestamps
from idlegap.io.tables.pieces import Storage, any_contains, joined
from idlegap.io.tables.table import EXACT_JSON, Documents, field_of

SAMPLED_DOCUMENTS = 200  # show how the index spells each field
KEYS_A_QUERY = 20_000  # a server allows 65,536


def _keys_of(documents: pl.DataFrame, field: str) -> pl.Series:
    """Return the value of a field in each document, as text."""
    values = (field_of(EXACT_JSON.decode(source), field) for source in documents["source"])
    return pl.Series([None if value is None else str(value) for value in values], dtype=pl.String)


def _with_rows(documents: Documents, rows: pl.DataFrame) -> Documents:
    return replace(documents, pieces=[held(rows)], count=len(rows), size_bytes=int(rows["source"].estimated_size()))


class PartOfTheIndex(ExitStack):
    """The index of one partial audit."""

    def __init__(self, case: Case, selection: Selection, storage: Storage) -> None:
        super().__init__()
        self.case, self.selection, self.storage, source = case, selection, storage, str(case.index.source)
        self.live = self.enter_context(closing(SearchIndex(source, case))) if is_live(source, case) else None
        self.sample = (
            read_some(self.live, SAMPLED_DOCUMENTS, storage)
            if self.live
            else read_documents(source, case, None, storage)
        )
        self.start = selection.start(self.sample.as_of or datetime.now(UTC))
        # An edit that an earlier run found still on its way must be looked at again.
        self.since = self.start and self.start - timedelta(seconds=case.catalog.lag_seconds)
        self.written = self._written_since(self.since) if self.since else self.sample.frame.clear()

    def _written_since(self, since: datetime) -> pl.DataFrame:
        if self.live:
            bounds = {"gte": int(since.timestamp() * 1000), "format": "epoch_millis"}
            return joined(read_matching(self.live, {"range": {"@timestamp": bounds}}, self.storage))
        frames = (piece() for piece in self.sample.pieces)
        return pl.concat(frame.filter(timestamps(frame) >= since.timestamp()) for frame in frames)

    def other_keys(self, key_column: str) -> set[str]:
        """Return the keys that are named, and those of the products whose documents were written lately."""
        settings = self.case.catalog
        field = settings.source_key or settings.rename.get(key_column, key_column)
        written = _keys_of(self.written, field).fill_null(self.written["id"]).drop_nulls()
        return {*self.selection.keys, *self.selection.remembered, *written}

    def _key_field(self, expected: ExpectedDocuments) -> str | None:
        """Return the field that holds a product's key, by which to find a document whose id is not the expected one."""
        field = PLACEHOLDER.fullmatch(expected.key_templates[0])
        return field[1] if field else None

    def _can_find_by(self, field: str) -> bool:
        if self.live:
            return bool(self.live.countable_fields([field, f"{field}.keyword"]))
        return any_contains(self.sample.pieces, "source", [f'"{field}"'])

    def _query(self, keys: list[str], field: str | None) -> dict[str, Any]:
        queries: list[dict[str, Any]] = [{"ids": {"values": keys}}]
        if field in self.sample.mapping.integers:
            queries.append({"terms": {field: [key for key in keys if key.isdecimal() and len(key) < 19]}})
        elif field:
            queries += [{"terms": {name: keys}} for name in (field, f"{field}.keyword")]
        return {"bool": {"should": queries}}

    def _with_keys(self, keys: pl.Series, field: str | None) -> pl.DataFrame:
        pieces, remaining = self.sample.pieces[:1] if self.live else self.sample.pieces, iter(keys)
        while self.live and (batch := list(islice(remaining, KEYS_A_QUERY))):
            pieces = [*pieces, *read_matching(self.live, self._query(batch, field), self.storage)]
        found = []
        for frame in (piece() for piece in pieces):
            is_wanted = frame["id"].is_in(keys.implode()).fill_null(False)
            found.append(frame.filter(is_wanted | _keys_of(frame, field).is_in(keys.implode()) if field else is_wanted))
        return (
            pl.concat(found).unique(["index", "id", "routing"], maintain_order=True) if self.live else pl.concat(found)
        )

    def documents_for(self, expected: ExpectedDocuments) -> tuple[Documents, list[Unchecked]]:
        """Return the documents of these products and of the named ones, and what the selection may have missed."""
        named = pl.Series([*self.selection.keys, *self.selection.remembered], dtype=pl.String)
        writes, field = joined(expected.pieces), self._key_field(expected)
        has_unknown_ids = self.case.catalog.source_key or writes["id"].has_nulls()
        if self.live and has_unknown_ids and not (field and self._can_find_by(field)):
            raise IdlegapError("The index cannot be searched by the products' keys, so audit the whole of it.")
        rows = self._with_keys(pl.concat([writes["id"], writes["key"], named]).drop_nulls().unique(), field)
        remarks = []
        if self.since and not self._can_find_by("@timestamp"):
            remarks.append(Unchecked("no_write_times"))
        place = (
            pl.when(pl.col("id").is_null()).then("source").otherwise(pl.concat_str("index", "id", ignore_nulls=True))
        )
        if len(strays := self.written.filter(~place.is_in(rows.select(place).to_series().implode()))):
            remarks.append(Unchecked("written_without_a_row", strays["id"][0] or "", len(strays)))
        known = {
            *writes.select(PRODUCT).to_series(),
            *writes["id"],
            *rows["id"],
            *(_keys_of(rows, field) if field else ()),
        }
        if unknown := sorted(self.selection.keys - known):
            remarks.append(Unchecked("unknown_keys", unknown[0], len(unknown)))
        return _with_rows(self.sample, rows), remarks
