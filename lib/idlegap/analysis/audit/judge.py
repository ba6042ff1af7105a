"""One document against its row, exactly."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from idlegap.analysis.audit.catalogue import KEY, Catalogue, Field
from idlegap.analysis.audit.pairing import Row, differences, differences_of_children
from idlegap.analysis.audit.values import is_unexpanded, moment_of
from idlegap.model.case import Catalog
from idlegap.model.findings.audit import Product, State
from idlegap.model.table import field_of

DEFAULTS_TAG = "_jdbcstreamingdefaultsused"
_NAME_COLUMNS = ("name", "title", "nome", "nombre", "titulo", "sku")


@dataclass(frozen=True)
class Judge:
    settings: Catalog
    zone: ZoneInfo
    as_of: datetime | None
    now: datetime

    def is_recent(self, moment: datetime | None) -> bool:
        """Within the lag before the read, or since. A time that is yet to come is a fault, not an edit on its way."""
        lag = timedelta(seconds=self.settings.lag_seconds)
        return bool(moment and self.as_of and self.as_of - lag <= moment <= max(self.as_of, self.now) + lag)

    def _tags(self, document: Any) -> list[Any]:
        tags = field_of(document, "tags")
        return tags if isinstance(tags, list) else [tags]

    def has_failure_tag(self, document: Any) -> bool:
        return any(tag in self.settings.failure_tags for tag in self._tags(document))

    def items(self, value: Any, fields: Sequence[Field] = ()) -> list[Any]:
        """What a lookup's field holds, less placeholders."""

        def is_real(item: Any) -> bool:
            if not isinstance(item, dict):
                return item is not None and item != "" and not is_unexpanded(item)
            default = self.settings.default_hash
            if default and {k: str(v) for k, v in item.items()} == {k: str(v) for k, v in default.items()}:
                return False
            values = [field_of(item, one.path) for one in fields]
            return any(one is not None and not is_unexpanded(one) for one in (*values, *item.values()))

        return [item for item in (value if isinstance(value, list) else [value]) if is_real(item)]

    def product(
        self, catalogue: Catalogue, row: Row, children: Sequence[Sequence[Row]], document: Any
    ) -> tuple[Product | None, list[str]]:
        """The product, or None if its document is sound, and the fields that differ only by a FLOAT's rounding."""
        edited = moment_of(row.get(self.settings.updated_at.lower()), self.zone)
        if document is None:
            return self._found(row, "pending" if self.is_recent(edited) else "missing", (), document, True), []
        own = differences(row, document, catalogue.fields, self.zone)
        fields, hollow, rounded = [], [], own.rounded
        for field in (field for field in catalogue.fields if field.label in own.fields):
            if not is_unexpanded(field_of(document, field.path)):
                fields.append(field.label)
            elif row[field.column] is not None:  # with a NULL behind it, that is the pipeline's way of saying so
                hollow.append(field.label)
        had_none = True
        for lookup, rows in zip(catalogue.lookups, children, strict=True):
            value = field_of(document, lookup.path)
            items = self.items(value, lookup.fields)
            inner = differences_of_children(rows, items, lookup, self.zone)
            rounded += inner.rounded
            if inner.fields and not items:
                hollow.append(lookup.path)
                had_none &= not value or DEFAULTS_TAG in self._tags(document)
            else:
                fields += inner.fields
        tagged = self.has_failure_tag(document)
        if tagged and not catalogue.lookups and not self.items(field_of(document, self.settings.field)):
            hollow.append(self.settings.field)
        if not fields and not hollow:
            return None, rounded
        copied = self.copied_edit_time(document)
        if copied and self.settings.updated_at.lower() not in fields:
            is_behind = False
        else:
            written = copied or moment_of(field_of(document, "@timestamp"), self.zone)
            is_behind = bool(edited and (written is None or written < edited))
        # The index can also be ahead, when an edit falls between the two reads.
        is_ahead = bool(edited and copied and copied > edited and self.is_recent(copied))
        awaits_copy = (is_behind and self.is_recent(edited)) or is_ahead
        state: State = "pending" if awaits_copy else "stale"
        if hollow and (tagged or not had_none or not awaits_copy):
            state = "broken"
        return self._found(row, state, (*hollow, *fields), document, is_behind), rounded

    def copied_edit_time(self, document: Any) -> datetime | None:
        column = self.settings.updated_at
        return moment_of(field_of(document, self.settings.rename.get(column, column)), self.zone)

    def _found(self, row: Row, state: State, fields: Sequence[str], document: Any, is_behind: bool) -> Product:
        return Product(
            key=str(row[KEY]),
            state=state,
            name=name_of(row),
            fields=tuple(fields),
            row_key=row.get(self.settings.key.lower()),
            edited_at=moment_of(row.get(self.settings.updated_at.lower()), self.zone),
            written_at=moment_of(field_of(document, "@timestamp"), self.zone),
            is_behind=is_behind,
        )

    def without_row(self, key: str, state: State, document: Any) -> Product:
        field = next((one.field for one in self.settings.all_lookups), self.settings.field)
        hollow = (field,) if self.has_failure_tag(document) and not self.items(field_of(document, field)) else ()
        written = moment_of(field_of(document, "@timestamp"), self.zone)
        return Product(key, state, name_of(document), hollow, written_at=written)

    def without_catalogue(self, key: str, document: Any) -> Product | None:
        value = field_of(document, self.settings.field)
        is_hollow = not self.items(value)
        if self.has_failure_tag(document) and is_hollow:
            return self.without_row(key, "broken", document)
        # With only the defaults tag, the lookup ran and found no rows.
        placeholder = is_hollow and value and DEFAULTS_TAG not in self._tags(document)
        unexpanded = any(map(is_unexpanded, document.values())) and DEFAULTS_TAG not in self._tags(document)
        return (
            self.without_row(key, "hollow", document)
            if placeholder or unexpanded or self.has_failure_tag(document)
            else None
        )


def name_of(values: Any) -> str:
    return str(next((name for column in _NAME_COLUMNS if (name := field_of(values, column))), ""))[:200]
