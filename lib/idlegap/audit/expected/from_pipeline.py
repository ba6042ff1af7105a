"""Works out the expected documents by replaying a pipeline's own statements and filters."""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import polars as pl

from idlegap.audit.expected.documents import SCHEMA, ExpectedDocuments, ProductSource
from idlegap.core.errors import IdlegapError
from idlegap.core.inputs import Input
from idlegap.core.progress import progress
from idlegap.core.status import Unchecked
from idlegap.io.database.exports import how_to_export
from idlegap.io.database.queries import Queries
from idlegap.io.database.statement import Statement, literal
from idlegap.io.tables.pieces import Storage, columns_of
from idlegap.logstash.pipeline import Pipeline, plugins
from idlegap.logstash.queries.lookups import LookupRows
from idlegap.logstash.queries.polls import (
    Narrow,
    Polled,
    full_load_statement,
    initial_watermark,
    read_full_load,
    refuse_if_unusable,
)
from idlegap.logstash.replay.events import NotKnownError, path_of
from idlegap.logstash.replay.expected import frame_of
from idlegap.logstash.replay.lineage import unwatched_by_field
from idlegap.logstash.replay.replay import Replay, events_of
from idlegap.logstash.sync.drivers import database_of
from idlegap.logstash.sync.outputs import dotted, key_columns, lookup_fields
from idlegap.logstash.sync.sync import Lookup, Sync

ROWS_FOR_LINEAGE = 200  # spread over all the rows, so that each branch of a pipeline is likely to be taken
_REFERENCE = re.compile(r"(?:id|key|sku|code|ref)$")  # the name of a column that points to a product
_ORIGIN = ("product", "edited", "source_number")


def refuse_what_cannot_be_audited(sync: Sync, has_database: bool) -> None:
    """Raise an error that says what to do, unless this sync can be replayed.

    It needs a jdbc input, an index output, a single database, and statements that idlegap can run.
    """
    if not (sync.pollers and sync.outputs):
        raise IdlegapError("An audit needs a pipeline with a jdbc input, and an elasticsearch or opensearch output.")
    first = sync.pollers[0].plugin
    for poller in sync.pollers:
        if database_of(poller.plugin) != database_of(first):
            raise IdlegapError(
                f"{poller.plugin.place}: this input reads another database than the one at {first.place}. An audit "
                "reads one, so give the pipelines one at a time."
            )
    for reader in (*sync.pollers, *sync.lookups):
        refuse_if_unusable(reader, reader.dialect)
    poller = sync.pollers[0]
    if poller.dialect in ("tsql", "oracle") and not has_database:
        statement = Statement.parse(full_load_statement(poller, poller.dialect), first.place, poller.dialect)
        start = literal(initial_watermark(poller), is_number=True, dialect=poller.dialect)
        start = f"TIMESTAMP {start}" if poller.dialect == "oracle" and start != "0" else start
        from_the_start = statement.bound(dict.fromkeys(statement.parameters, start))
        raise IdlegapError(f"{first.place}: {how_to_export(poller.dialect, from_the_start)}")


class _Replayed:
    """All the rows of a sync, and the writes that its pipelines make from them."""

    def __init__(self, sync: Sync, queries: Queries, storage: Storage, narrow: Narrow | None) -> None:
        self.sync, self.case = sync, queries.case
        pool = queries.enter_context(ThreadPoolExecutor(1))
        self.polled = [read_full_load(poller, queries, pool, storage, narrow) for poller in sync.pollers]
        self.row_count = sum(polled.row_count for polled in self.polled)
        if not self.row_count:
            place = sync.pollers[0].plugin.place
            raise IdlegapError(f"{place}: it gave no rows, so every document would look orphaned.")
        polled_database = database_of(sync.pollers[0].plugin)
        reachable = (lookup for lookup in sync.lookups if database_of(lookup.plugin) == polled_database)
        # A bulk lookup reads its whole table, which pays off much later if only a part of the products is wanted.
        products = self.row_count // 10 if narrow else self.row_count
        keys = {key for polled in self.polled for key in polled.keys_as_sql(queries.session.dialect)} if narrow else ()
        self.lookups = {lookup: LookupRows(lookup, queries, products, keys) for lookup in reachable}
        self.has_found_rows: dict[Lookup, bool] = {}  # for each lookup that has run
        settings, product_keys = self.case.catalog, (polled.key_column for polled in self.polled)
        self.key_field = settings.source_key or next(filter(None, product_keys), settings.key)

    def rows_of(self, lookup: Lookup, values: dict[str, Any]) -> list[dict[str, Any]]:
        if (rows := self.lookups.get(lookup)) is None:
            raise NotKnownError
        found = rows.of(values)
        self.has_found_rows[lookup] = self.has_found_rows.get(lookup) or bool(found)
        return found

    @property
    def empty_lookups(self) -> tuple[str, ...]:
        """The fields of the lookups that ran, and never found a row."""
        return tuple(
            dotted(str(lookup.plugin.get("target"))) for lookup, found in self.has_found_rows.items() if not found
        )

    def _writes_of(self, pipeline: Pipeline) -> Iterator[tuple[pl.DataFrame, int]]:
        """Yield the pipeline's writes a piece at a time, each with the number of rows that it took."""
        as_frame = partial(frame_of, key_field=self.key_field, needs_key=bool(self.case.catalog.source_key))
        replay, first_row = Replay(pipeline, self.sync.lookups, self.rows_of), 0
        inputs = [(number, polled) for number, polled in enumerate(self.polled) if polled.poller.pipeline is pipeline]
        for number, polled in inputs:
            for piece in polled.pieces:
                rows, writes, row = piece().with_columns(source_number=number), [], first_row
                for batch in polled.batches(rows):
                    writes.append(as_frame(replay.writes(events_of(polled.poller.plugin, batch, row), is_last=False)))
                    row += len(batch)
                yield _with_origins(pl.concat([as_frame([]), *writes]), rows, first_row), len(rows)
                first_row = row
        if len(flushed := as_frame(replay.writes([], is_last=True))):  # by an aggregate, from rows of any piece
            origins = (
                columns_of(polled.pieces, "product", "edited").with_columns(source_number=number)
                for number, polled in inputs
            )
            yield _with_origins(flushed, pl.concat(origins), 0), 0

    def writes(self) -> Iterator[pl.DataFrame]:
        """Yield every write, with the columns of SCHEMA."""
        with progress("pipeline", self.row_count, "rows") as bar:
            for pipeline in self.sync.pipelines:
                for writes, row_count in self._writes_of(pipeline):
                    bar.update(row_count)
                    yield writes

    def unwatched(self) -> dict[str, set[str]]:
        """Return, for each field, the tables behind it whose edits the watermark does not see."""
        tables: dict[str, set[str]] = {}
        for polled in self.polled:
            tables |= unwatched_by_field(self.sync, polled.poller, polled.sample(ROWS_FOR_LINEAGE), self.rows_of)
        return tables


def _with_origins(writes: pl.DataFrame, rows: pl.DataFrame, first_row: int) -> pl.DataFrame:
    """Add the product and the edit time of the row behind each write. `rows` are numbered from `first_row`."""
    return writes.hstack(rows.select(_ORIGIN)[writes["row"] - first_row]).cast(pl.Schema(SCHEMA))


def _may_share_ids(polled: Polled, stated_key: str) -> bool:
    """Return whether each row is a product of its own, though its document's id is made from another column.

    In a journal of changes, by contrast, many rows rightly write one document. Its id is then a column such as
    `product_id`, and no lookup uses the journal's own key.
    """
    pipeline = polled.poller.pipeline
    in_ids = key_columns(pipeline)
    if not (polled.key_column and in_ids) or {polled.key_column, stated_key.lower()} & set(in_ids):
        return False
    could_be_a_journal = _REFERENCE.search(in_ids[0]) and polled.key_column not in lookup_fields(pipeline)
    return not could_be_a_journal and not any(plugins(pipeline.filters, "aggregate"))


def from_pipeline(
    sync: Sync, inputs: tuple[Input, ...], stated_key: str, queries: Queries, storage: Storage, narrow: Narrow | None
) -> ExpectedDocuments:
    """Replay the pipeline on the database's rows, and return what it writes. `stated_key` is the user's own."""
    replayed = _Replayed(sync, queries, storage, narrow)
    pieces = [storage.put(writes) for writes in replayed.writes()]
    if not any(piece()["document"].count() for piece in pieces):
        place = sync.outputs[0].place
        raise IdlegapError(f"{place}: no row becomes a document, so every document would look orphaned.")
    filters = [plugin for pipeline in sync.pipelines for plugin in plugins(pipeline.filters)]
    readers = [*(polled.columns for polled in replayed.polled), *(rows.columns for rows in replayed.lookups.values())]
    columns = [pair for by_name in readers for pair in by_name.items()]
    parsed_into = [dotted(plugin.get("target", "")).lower() for plugin in filters if plugin.name == "json"]
    all_inputs = (plugin for pipeline in sync.pipelines for plugin in plugins(pipeline.inputs))
    return ExpectedDocuments(
        pieces=pieces,
        sources=[
            ProductSource(polled.poller, polled.key_column, _may_share_ids(polled, stated_key))
            for polled in replayed.polled
        ],
        inputs=inputs,
        key_templates=(f"%{{{replayed.key_field}}}",),
        states_the_ids=True,
        has_lookups=bool(sync.lookups),
        column_types={name: "float" for name, column in columns if column.type == "float"},
        added_fields=frozenset(path_of(name)[-1].lower() for plugin in filters for name in plugin.pairs("add_field")),
        parsed_into=frozenset([*parsed_into, *(name for name, column in columns if column.is_nested)]),
        cannot_know=() if all(polled.has_edit_times for polled in replayed.polled) else ("no_edit_times",),
        remarks=tuple(Unchecked("other_inputs", plugin.name) for plugin in all_inputs if plugin.name != "jdbc"),
        empty_lookups=replayed.empty_lookups,
        unwatched_tables=replayed.unwatched,
    )
