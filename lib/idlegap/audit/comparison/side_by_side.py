"""Lays one document beside the expected one, field by field."""

import re
from collections.abc import Iterator
from typing import Any

from idlegap.audit.audited import Audited
from idlegap.audit.comparison.check import extra_fields_in
from idlegap.audit.comparison.differences import inner_label
from idlegap.audit.comparison.equality import parsed_if_json
from idlegap.io.tables.table import EXACT_JSON
from idlegap.logstash.pipeline import UNKNOWN

# A field's name, its expected value, its value in the index, and whether the audit counts them as different.
FieldValues = tuple[str, Any, Any, bool]


def _flattened(value: Any, order: list[str], label: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each value with its place, as in "variants[0].price". Items are sorted by the fields in `order`."""

    def sort_key(item: Any) -> list[str]:
        fields = dict(_flattened(item, order, "item"))
        return [str(fields[name]) for wanted in order for name in fields if name.endswith(f".{wanted}")]

    value = parsed_if_json(value) if isinstance(value, str) else value
    if isinstance(value, dict) and value:
        for name, inner in value.items():
            yield from _flattened(inner, order, inner_label(label, name))
    elif isinstance(value, list) and any(isinstance(item, dict) for item in value):
        for number, item in enumerate(sorted(value, key=sort_key)):
            yield from _flattened(item, order, f"{label}[{number}]")
    elif label:
        yield label, None if value == UNKNOWN else value


def side_by_side(audited: Audited, key: str, document: Any) -> Iterator[FieldValues]:
    """Yield each field of the document with this key, with its expected value and its value in `document`."""
    write = audited.partitions.final_document(key)
    expected = EXACT_JSON.decode(write["document"]) if write and write["document"] else {}
    order = list(dict.fromkeys(label.rpartition(".")[2] for label, _ in _flattened(expected, [])))
    wanted, held = dict(_flattened(expected, order)), dict(_flattened(document, order))
    extra = extra_fields_in(write, audited.expected) if write and expected else "wrong"
    differing = audited.comparer.between(expected, document, extra).pairs
    empty = [name for product in audited.finding.products if product.key == key for name in product.fields]
    for label in wanted | held:
        plain = re.sub(r"\[\d+\]", "", label)
        # The audit reports a difference by field, so each item of a list must be compared again on its own.
        is_named = any(f"{plain}.".startswith(f"{name}.") for name in differing)
        differs = is_named and bool(audited.comparer.between(wanted.get(label), held.get(label), extra, plain).pairs)
        if not audited.expected.sources:  # with no catalogue, only a field that is empty is known to be wrong
            differs = any(f"{plain}.".startswith(f"{name}.") for name in empty)
        yield audited.expected.labels.get(label, label), wanted.get(label), held.get(label), differs
