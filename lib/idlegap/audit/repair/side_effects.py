"""Finds the other documents that an UPDATE would make the pipeline copy.

For example, a second input may write a document for each variant whenever its product's edit time moves.
"""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

import polars as pl

from idlegap.audit.audited import Audited
from idlegap.audit.expected.documents import KEY
from idlegap.audit.product_tables import ProductTables
from idlegap.audit.repair.updates import Consent, Movable, NoUpdateError, movable, rows_to_move
from idlegap.core.errors import IdlegapError
from idlegap.io.tables.pieces import columns_of
from idlegap.logstash.following import sync_from_pipeline
from idlegap.logstash.queries.moved_rows import rows_read_again, times_read
from idlegap.logstash.sync.aggregates import task_columns
from idlegap.logstash.sync.sync import Poller

MOST_TRIALS = 32  # each reads the whole table, so more rows than this are tried in groups, and share their result


@dataclass
class SideEffects:
    """What else is copied with each damaged document, by key."""

    others: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    unknown: set[str] = field(default_factory=set)  # the documents for which that cannot be worked out


class _UnknownCopyError(Exception):
    """An input would write something other than the documents that the audit has worked out."""


def _groups_rows(poller: Poller) -> bool:
    return bool(task_columns(poller) or (poller.query and poller.query.args.get("group")))


class _Trials:
    """Runs the pipeline's statements as if some rows of one source's table had been moved."""

    def __init__(self, number: int, edit_time: Movable, audited: Audited, tables: ProductTables) -> None:
        self.number, self.edit_time, self.audited, self.queries = number, edit_time, audited, tables.queries

    def _refuse_unaudited_inputs(self) -> None:
        """An audit against a catalogue does not know what the pipeline's other inputs write."""
        case, table = self.queries.case, self.edit_time.table
        if case.pipeline.paths and not case.pipeline.follow:
            for poller in sync_from_pipeline(case).pollers:
                if poller.tables[:1] != [table.table] and table.table in poller.watched_tables:
                    raise _UnknownCopyError

    def _is_opaque(self, poller: Poller) -> bool:
        """Return whether an input may watch the table without naming it, as through a view."""
        return poller.polling is None or not all(map(self.queries.session.is_base_table, poller.watched_tables))

    def _written_by(self, number: int, row_keys: Collection[str]) -> set[str]:
        """Return the documents that one source would write, other than those of the moved rows themselves."""
        source, table, partitions = self.audited.expected.sources[number], self.edit_time.table, self.audited.partitions
        poller, is_own = source.poller, number == self.number
        if poller is None or not poller.has_watermark or (is_own and times_read(poller, table) < 2):
            return set()
        if self._is_opaque(poller) or (times_read(poller, table) and not source.key_column):
            writes = columns_of(partitions.all_expected, "source_number", KEY)  # any of them may be copied
        elif times_read(poller, table):
            read = rows_read_again(poller, str(source.key_column), table, row_keys, self.edit_time.later, self.queries)
            writes = partitions.writes_with("product", set(read).difference(row_keys if is_own else ()))
        else:
            return set()
        keys = set(writes.filter(pl.col("source_number") == number)[KEY])
        if keys and _groups_rows(poller) and poller.tables[:1] != [table.table]:
            raise _UnknownCopyError  # the poll may read only some of a document's rows
        return keys

    def written(self, row_keys: Collection[str]) -> set[str]:
        self._refuse_unaudited_inputs()
        numbers = range(len(self.audited.expected.sources))
        return {key for number in numbers for key in self._written_by(number, row_keys)}


def side_effects(keys: list[str], audited: Audited, tables: ProductTables, consent: Consent) -> SideEffects:
    """Return what else the pipeline would copy, if an UPDATE made it copy each of these documents."""
    found = SideEffects()
    for number, rows in rows_to_move(keys, audited).items():
        documents = [(key, row_key) for key, row_key in rows if row_key]
        try:
            trials = _Trials(number, movable(number, audited, tables, consent), audited, tables)
        except (NoUpdateError, IdlegapError):  # the plan will have no UPDATE, and will say why
            continue
        try:
            if documents and trials.written({row_key for _, row_key in documents}):
                for group in filter(None, (documents[start::MOST_TRIALS] for start in range(MOST_TRIALS))):
                    written = trials.written({row_key for _, row_key in group})
                    for key, _ in group:
                        found.others[key] |= written - {key}
        except (_UnknownCopyError, IdlegapError):
            found.unknown.update(key for key, _ in documents)
    return found
