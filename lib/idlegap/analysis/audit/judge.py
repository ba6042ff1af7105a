"""One document against its row, exactly."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from idlegap.analysis.audit.catalogue import KEY, Catalogue, Children, Field
from idlegap.analysis.audit.values import is_unexpanded, moment_of, same
from idlegap.model.case import Catalog
from idlegap.model.findings.audit import Product, State
from idlegap.model.table import field_of

Row = Mapping[str, str | None]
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

    def _differing(self, row: Row, document: Any, fields: Sequence[Field]) -> list[str]:
        return [
            one.label for one in fields if not same(row[one.column], one.type, field_of(document, one.path), self.zone)
        ]

    def _differing_children(self, rows: Sequence[Row], items: list[Any], lookup: Children) -> list[str]:
        if len(lookup.fields) == 1:  # a list of plain values
            items = [item if isinstance(item, dict) else {lookup.fields[0].path: item} for item in items]
        # A row of NULLs and a placeholder look alike.
        left = [row for row in rows if any(row[one.column] is not None for one in lookup.fields)]
        labels = [lookup.path] if len(left) != len(items) else []
        unpaired = []
        for item in items:
            twin = next((row for row in left if self._is_twin(row, item, lookup.fields)), None)
            unpaired.append(item) if twin is None else left.remove(twin)
        for item in unpaired[: len(left)]:
            nearest = min((self._differing(row, item, lookup.fields) for row in left), key=len)
            labels += nearest
        return list(dict.fromkeys(labels))

    def _is_twin(self, row: Row, item: Any, fields: Sequence[Field]) -> bool:
        return all(same(row[one.column], one.type, field_of(item, one.path), self.zone) for one in fields)

    def product(
        self, catalogue: Catalogue, row: Row, children: Sequence[Sequence[Row]], document: Any
    ) -> Product | None:
        """None if the document is sound."""
        edited = moment_of(row.get(self.settings.updated_at.lower()), self.zone)
        if document is None:
            return self._found(row, "pending" if self.is_recent(edited) else "missing", (), document, True)
        fields = self._differing(row, document, catalogue.fields)
        hollow = [
            one.label
            for one in catalogue.fields
            if one.label in fields and is_unexpanded(field_of(document, one.path)) and row[one.column] is not None
        ]
        # With a NULL behind it, a reference that was not expanded is the pipeline's way of saying so.
        fields = [
            one.label
            for one in catalogue.fields
            if one.label in fields and not is_unexpanded(field_of(document, one.path))
        ]
        had_none = True
        for lookup, rows in zip(catalogue.lookups, children, strict=True):
            value = field_of(document, lookup.path)
            items = self.items(value, lookup.fields)
            differing = self._differing_children(rows, items, lookup)
            if differing and not items:
                hollow.append(lookup.path)
                had_none &= not value or DEFAULTS_TAG in self._tags(document)
            else:
                fields += differing
        tagged = self.has_failure_tag(document)
        if tagged and not catalogue.lookups and not self.items(field_of(document, self.settings.field)):
            hollow.append(self.settings.field)
        if not fields and not hollow:
            return None

        copied = self.copied_edit_time(document)
        if copied and self.settings.updated_at.lower() not in fields:
            is_behind = False
        else:
            written = copied or moment_of(field_of(document, "@timestamp"), self.zone)
            is_behind = bool(edited and (written is None or written < edited))
        # The index can also be ahead, when an edit falls between the two reads.
        is_ahead = bool(edited and copied and copied > edited and self.is_recent(copied))
        awaits_copy = (is_behind and self.is_recent(edited)) or is_ahead
        if hollow and (tagged or not had_none or not awaits_copy):
            return self._found(row, "broken", (*hollow, *fields), document, is_behind)
        return self._found(row, "pending" if awaits_copy else "stale", (*hollow, *fields), document, is_behind)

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
