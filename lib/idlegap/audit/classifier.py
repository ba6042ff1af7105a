"""Gives a document that differs from the expected one a state, such as broken, stale or pending."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from msgspec import structs

from idlegap.audit.result import Product, State
from idlegap.audit.values import is_placeholder, is_unexpanded, parse_time
from idlegap.core.case import Case, Catalog
from idlegap.core.status import Unchecked
from idlegap.io.database.session import Replica
from idlegap.io.tables.table import Documents, field_of

DEFAULTS_TAG = "_jdbcstreamingdefaultsused"  # Logstash adds this tag when a lookup falls back on its default_hash
CLOCK_SLACK_SECONDS = 5  # between this machine, the database and the copier
LONGEST_NAME = 200  # characters; a name only labels a product in a report
_NAME_COLUMNS = ("name", "title", "nome", "nombre", "titulo", "sku")


@dataclass(frozen=True)
class DocumentClues:
    """The facts from which the state of a differing document is decided."""

    edited: datetime | None  # the row's edit time
    copied: datetime | None  # the edit time that the document holds
    edit_time_differs: bool
    is_hollow: bool  # some field that should have a value is empty, or holds a placeholder
    lookups_found_nothing: bool  # the hollow fields may come from lookups that ran and found no rows


@dataclass(frozen=True)
class Classifier:
    """The rules that give a product its state, from its row, its document and the time of the read."""

    settings: Catalog
    zone: ZoneInfo
    as_of: datetime | None  # when the index was read
    now: datetime
    replica: Replica | None = None  # set if the rows were read from a replica

    @classmethod
    def of(cls, case: Case, documents: Documents, replica: Replica | None) -> "Classifier":
        """Return the classifier for this case and this read of its index."""
        return cls(case.catalog, case.database_zone, documents.as_of, datetime.now(UTC), replica)

    def is_recent(self, moment: datetime | None) -> bool:
        """Return whether an edit is too new to be sure of a copy: within the lag before the read, or after it.

        A time more than the lag into the future does not count. Such a time is a fault, not an edit on its way.
        """
        lag = timedelta(seconds=self.settings.lag_seconds)
        return bool(moment and self.as_of and self.as_of - lag <= moment <= max(self.as_of, self.now) + lag)

    def _is_just_written(self, written: datetime | None) -> bool:
        """Return whether a document is so new that its row may not have reached the database that was read."""
        lag = timedelta(seconds=self.settings.lag_seconds)
        return bool(written and self.now - lag <= written <= self.now + lag)

    def may_be_newer_than_the_rows(self, written: datetime | None) -> bool:
        """Return whether a replica's lag could explain why a document, written at this time, differs."""
        if self.replica is None or self.replica.lag_seconds == 0:
            return False
        if self.replica.lag_seconds is None:
            return self._is_just_written(written)
        return written is None or written >= self.now - timedelta(
            seconds=self.replica.lag_seconds + CLOCK_SLACK_SECONDS
        )

    @property
    def replica_remarks(self) -> list[Unchecked]:
        """What the result should say of a replica. One that lags far, or by an unknown time, could hide damage."""
        if self.replica is None:
            return []
        lag = self.replica.lag_seconds
        if lag is None:
            return [Unchecked("replica_lag_unknown")]
        return [Unchecked("replica_behind" if lag > self.settings.lag_seconds else "replica", amount=lag)]

    def _tags(self, document: Any) -> list[Any]:
        tags = field_of(document, "tags")
        return tags if isinstance(tags, list) else [tags]

    def has_failure_tag(self, document: Any) -> bool:
        """Return whether the document has one of the tags that mark a failed lookup."""
        return any(tag in self.settings.failure_tags for tag in self._tags(document))

    def lookup_items(self, value: Any) -> list[Any]:
        """Return the items in a lookup's field, without empty values and placeholders."""
        items = value if isinstance(value, list) else [value]
        return [item for item in items if not is_placeholder(item, self.settings.default_hash)]

    def written_at(self, document: Any) -> datetime | None:
        """Return the document's @timestamp."""
        return parse_time(field_of(document, "@timestamp"), self.zone)

    def lookups_found_nothing(self, document: Any, hollow: Sequence[str]) -> bool:
        """Return whether the `hollow` fields may be empty because their lookups found no rows, rather than failed."""
        return DEFAULTS_TAG in self._tags(document) or not any(field_of(document, path) for path in hollow)

    def state(self, clues: DocumentClues, document: Any) -> tuple[State, bool]:
        """Return the state of a document that is absent or differs, and whether it is behind its row."""
        edited, copied = clues.edited, clues.copied
        if document is None:
            may_be_deleted = self.may_be_newer_than_the_rows(None)  # on the primary
            return ("pending" if self.is_recent(edited) or may_be_deleted else "missing"), True
        written = copied or self.written_at(document)
        is_current = copied is not None and not clues.edit_time_differs
        is_behind = not is_current and bool(edited and (written is None or written < edited))
        # The index can also be ahead, when an edit falls between the two reads.
        is_ahead = bool(edited and copied and copied > edited and self.is_recent(copied))
        is_ahead |= not is_behind and self.may_be_newer_than_the_rows(self.written_at(document))
        awaits_copy = (is_behind and self.is_recent(edited)) or is_ahead
        if clues.is_hollow and (self.has_failure_tag(document) or not clues.lookups_found_nothing or not awaits_copy):
            return "broken", is_behind
        return ("pending" if awaits_copy else "stale"), is_behind

    def failed_lookup_fields(self, document: Any) -> list[str]:
        """Return the lookup's field if it is empty and the document has a failure tag, and otherwise nothing."""
        field = next((lookup.field for lookup in self.settings.all_lookups), self.settings.field)
        return [field] if self.has_failure_tag(document) and not self.lookup_items(field_of(document, field)) else []

    def copied_edit_time(self, document: Any) -> datetime | None:
        """Return the row's edit time as the document holds it."""
        column = self.settings.updated_at
        return parse_time(field_of(document, self.settings.rename.get(column, column)), self.zone)

    def classify_orphan(self, key: str, document: Any) -> Product:
        """Classify a document that has no row. It is only pending if its row may not have been there to read yet."""
        written = max(filter(None, (self.copied_edit_time(document), self.written_at(document))), default=None)
        is_pending = self.may_be_newer_than_the_rows(written) or self._is_just_written(written)
        return self.product_from_document(key, "pending" if is_pending else "orphaned", document)

    def product_from_document(self, key: str, state: State, document: Any) -> Product:
        """Return a product in the given state, described from its document alone."""
        hollow = tuple(self.failed_lookup_fields(document))
        return Product(key, state, name_of(document), hollow, written_at=self.written_at(document), empty_fields=hollow)

    def classify_without_catalogue(self, key: str, document: Any) -> Product | None:
        """Classify a document by its own tags and placeholders. Return None if it shows no sign of damage."""
        value = field_of(document, self.settings.field)
        is_hollow = not self.lookup_items(value)
        if self.has_failure_tag(document) and is_hollow:
            return structs.replace(self.product_from_document(key, "broken", document), reason="overwritten")
        # With only the defaults tag, the lookup ran and found no rows.
        placeholder = is_hollow and value and DEFAULTS_TAG not in self._tags(document)
        unexpanded = any(map(is_unexpanded, document.values())) and DEFAULTS_TAG not in self._tags(document)
        if placeholder or unexpanded or self.has_failure_tag(document):
            return self.product_from_document(key, "hollow", document)
        return None


def name_of(values: Any) -> str:
    """Return the product's name from a row or a document, or an empty string if it has none."""
    for column in _NAME_COLUMNS:
        name = field_of(values, column)
        if isinstance(name, dict):  # a name for each language
            name = next(filter(None, name.values()), None)
        if name:
            return str(name)[:LONGEST_NAME]
    return ""
