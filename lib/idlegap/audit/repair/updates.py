"""Builds the UPDATE statements that make a poller copy products again, or finds why there can be none."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

import polars as pl

from idlegap.audit.audited import Audited
from idlegap.audit.expected.documents import KEY
from idlegap.audit.product_tables import ProductTables
from idlegap.audit.repair.clock import clock_of, later_literal
from idlegap.audit.result import NoPlan
from idlegap.audit.values import parse_time
from idlegap.core.column_roles import marks_a_status, may_be_moved
from idlegap.core.errors import IdlegapError
from idlegap.io.database.edit_times import EditClock, EditColumn, EditTimeUpdate
from idlegap.io.database.session import Session
from idlegap.io.database.statement import literal
from idlegap.io.tables.table import EXACT_JSON, field_of
from idlegap.logstash.following import sync_from_pipeline
from idlegap.logstash.pipeline import INDEX_OUTPUTS, plugins
from idlegap.logstash.queries.base_table import BaseTable, edit_column
from idlegap.logstash.queries.moved_rows import compares_only_the_edit_time, rows_read_again
from idlegap.logstash.sync.aggregates import keeps_tasks_together, task_columns
from idlegap.logstash.sync.lineage import UNKNOWN_TABLE, plain_source
from idlegap.logstash.sync.outputs import refuses_edits
from idlegap.logstash.sync.sync import Poller

ROWS_PER_UPDATE = 50  # so that an UPDATE holds few locks, and not for long


@dataclass(frozen=True)
class Consent:
    """What the user allows this one repair to do."""

    accept_losses: int | None = None
    with_triggers: bool = False
    edit_column: str = ""  # a column that the user named as the edit time, and that may so be overwritten


@dataclass(frozen=True)
class Update:
    """The script that moves some rows' edit time in one table."""

    clock: EditClock
    statements: list[str]
    row_keys: set[str]
    triggers: list[str]  # those that would stop the script


@dataclass(frozen=True)
class Movable:
    """A table's edit time, which a repair may move."""

    table: BaseTable
    column: EditColumn
    clock: EditClock

    @property
    def later(self) -> str:
        return later_literal(self.clock, self.column)


class NoUpdateError(Exception):
    """No UPDATE can safely make the poller copy the products of one source again."""

    def __init__(self, why: NoPlan, problem: str = "") -> None:
        self.why, self.problem = why, problem


def rows_to_move(keys: Collection[str], audited: Audited) -> dict[int, list[tuple[str, str | None]]]:
    """Return, for each source, those of the documents that it writes, each with the key of its row there.

    A document that several inputs each update in part is listed under each.
    """
    writes = audited.partitions.writes_with(KEY, keys).drop_nulls("document")
    is_in_parts = pl.col("is_partial").any().over(KEY)
    needed = pl.concat([writes.filter(is_in_parts), audited.partitions.final(writes.filter(~is_in_parts))])
    by_source = defaultdict(list)
    for number, key, row_key in needed["source_number", KEY, "product"].sort("source_number").rows():
        by_source[number].append((key, row_key))
    return by_source


def _written_times(audited: Audited, number: int, row_keys: Collection[str], zone: ZoneInfo) -> dict[str, datetime]:
    """Return the @timestamp of these rows' documents, by row key, where it is a copy of the row's current version."""
    behind = [product.key for product in audited.finding.products if product.is_behind or product.state != "broken"]
    writes = audited.partitions.writes_with("product", row_keys).drop_nulls("document")
    current = writes.filter(pl.col("source_number") == number, ~pl.col(KEY).is_in(behind)).select(KEY, "product")
    documents = current.join(audited.partitions.documents_with(current[KEY].to_list()), on=KEY)
    stamps = (
        (key, field_of(EXACT_JSON.decode(text), "@timestamp")) for key, text in documents["product", "source"].rows()
    )
    return {key: moment for key, stamp in stamps if (moment := parse_time(stamp, zone))}


def _may_be_overwritten(name: str, column: EditColumn, consent: Consent) -> bool:
    """Return whether a repair may overwrite the watched column.

    A poller may watch a creation time or a check-in time, which a repair would destroy. Moving a time such as
    `deleted_at` would even withdraw the product, so no option allows that.
    """
    if may_be_moved(name):
        return True
    return not marks_a_status(name) and (column.is_stamped_by_server or name.lower() == consent.edit_column.lower())


def _pollers_of(number: int, table: BaseTable, tables: ProductTables) -> list[Poller]:
    """Return the inputs that must read a moved row. A statement under `[catalog]` stands in if no pipeline is known."""
    own, case = tables.expected.sources[number].poller, tables.queries.case
    if case.pipeline.paths and not case.pipeline.follow:
        in_files = [one for one in sync_from_pipeline(case).pollers if one.tables[:1] == [table.table]]
        if in_files:
            return in_files
    return [own] if own else []


def _refuse_if_unfit(poller: Poller, table: BaseTable) -> None:
    outputs = list(plugins(poller.pipeline.outputs, *INDEX_OUTPUTS))
    if outputs and all(map(refuses_edits, outputs)):
        raise NoUpdateError("only_creates")
    if outputs and poller.polling and poller.polling.skips_its_margin:
        raise NoUpdateError("margin")
    if not keeps_tasks_together(poller):  # the UPDATE would give many products one edit time
        raise NoUpdateError("unordered_aggregate")
    sources = filter(None, map(plain_source, task_columns(poller)))
    grouped_by = [column.lower() for owner, column in sources if owner in (table.table, UNKNOWN_TABLE)]
    if grouped_by and table.key.lower() not in grouped_by:
        raise NoUpdateError("grouped_rows")


def _batches(table: BaseTable, row_keys: Collection[str], clock: EditClock, session: Session) -> list[str]:
    in_order = sorted(row_keys, key=lambda key: (len(key), key))
    keys = [literal(key, table.key_is_number, session.dialect) for key in in_order]
    # Once the zone's clocks have changed, its offset would be an hour out.
    expiry = f" AND {session.utc_now} < '{clock.holds_until:%Y-%m-%d %H:%M:%S}'" if clock.holds_until else ""
    return [
        f"{session.quoted(table.key)} IN ({', '.join(keys[first : first + ROWS_PER_UPDATE])}){expiry}"
        for first in range(0, len(keys), ROWS_PER_UPDATE)
    ]


def movable(number: int, audited: Audited, tables: ProductTables, consent: Consent) -> Movable:
    """Return the edit time whose change makes one source copy a product again, or raise NoUpdateError."""
    table, queries = tables.by_source[number], tables.queries
    if not (table and table.updated_at):
        raise NoUpdateError("error", tables.problem) if tables.problem else NoUpdateError("no_table")
    for poller in _pollers_of(number, table, tables):
        _refuse_if_unfit(poller, table)
    column = edit_column(queries, table)
    if not _may_be_overwritten(table.updated_at, column, consent):
        raise NoUpdateError("not_an_edit_time", table.updated_at)
    clock = clock_of(column, _written_times(audited, number, column.newest, queries.case.database_zone), queries.case)
    if isinstance(clock, str):
        raise NoUpdateError(clock)
    return Movable(table, column, clock)


def _update(number: int, row_keys: set[str], audited: Audited, tables: ProductTables, consent: Consent) -> Update:
    edit_time, queries = movable(number, audited, tables, consent), tables.queries
    table, clock = edit_time.table, edit_time.clock
    if not row_keys:
        raise NoUpdateError("no_table")
    read: set[str] = set()
    for poller in _pollers_of(number, table, tables):
        if poller.polling is None or (poller.batch_size is None and compares_only_the_edit_time(poller, table)):
            read |= row_keys
            continue
        key_column = str(audited.expected.sources[number].key_column)
        all_read = rows_read_again(poller, key_column, table, row_keys, edit_time.later, queries)
        rows = [key for key in all_read if key in row_keys]
        if poller.batch_size is not None and len(rows) >= poller.batch_size:
            raise NoUpdateError("limit", str(poller.batch_size))
        read |= set(rows)
    session = queries.session
    update = EditTimeUpdate(
        table.table,
        table.key,
        str(table.updated_at),
        clock,
        _batches(table, read, clock, session),
        consent.with_triggers,
    )
    triggers = [] if consent.with_triggers else session.update_triggers(table.table)
    return Update(clock, session.update_script(update) if read else [], read, triggers)


def update_for(number: int, row_keys: set[str], audited: Audited, tables: ProductTables, consent: Consent) -> Update:
    """Return the script for those rows of one source that its poller would read again, or raise NoUpdateError."""
    if not tables.queries.case.database.url:
        raise NoUpdateError("no_database")
    try:
        return _update(number, row_keys, audited, tables, consent)
    except IdlegapError as error:  # the damage is still reported, without a plan
        raise NoUpdateError("error", str(error)) from None
