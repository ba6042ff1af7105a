"""Combines the verdicts on single products into the result of the audit."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import timedelta

from msgspec import structs

from idlegap.audit.classifier import Classifier
from idlegap.audit.comparison.conversions import Pair, explained_by_conversion
from idlegap.audit.expected.documents import ExpectedDocuments
from idlegap.audit.index_fields import prices_beyond_the_catalogue, truncated_fields
from idlegap.audit.result import STATES, Audit, Product
from idlegap.audit.values import is_a_price
from idlegap.core.case import Case, Catalog
from idlegap.core.status import BlindSpot, Remark, Unchecked
from idlegap.io.tables.pieces import any_contains
from idlegap.io.tables.table import Documents

ALMOST_EVERYWHERE = 0.9  # the share of documents that must differ; a conversion leaves some values, such as 0, alone
FEWEST_FOR_MAPPING = 20  # documents; among fewer, damage could pass for a conversion
TOUCHED_SHARE = 0.1  # unknown code is assumed to write the fields that differ in more than this share of documents


@dataclass
class Classified:
    """The verdicts and counts that are collected while the documents are checked."""

    products: list[Product] = field(default_factory=list)
    source_numbers: dict[str, int] = field(default_factory=dict)  # of the listed documents that have a row
    checked: int = 0  # products
    documents_checked: int = 0
    compared: Counter[str] = field(default_factory=Counter)  # the number of documents compared, by field
    # The values that differ, by field and then by the document's key.
    pairs: dict[str, dict[str, list[Pair]]] = field(default_factory=lambda: defaultdict(dict))
    rounded: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # documents' keys, by field
    found_elsewhere: Counter[str] = field(
        default_factory=Counter
    )  # documents that have a lost value under another name
    unknown_fields: set[str] = field(default_factory=set)  # their expected value is not known
    other_fields: set[str] = field(default_factory=set)  # the source never writes them
    lost_in_the_dump: set[str] = field(default_factory=set)
    hidden_fields: set[str] = field(default_factory=set)  # the mapping leaves them out of _source
    uncertain_documents: int = 0  # that the pipeline may or may not leave in the index
    maybe_changed: set[str] = field(default_factory=set)  # keys of the documents that unknown code may change
    of_other_products: set[str] = field(default_factory=set)  # keys of the documents whose key field differs
    remarks: list[Unchecked] = field(default_factory=list)

    def add(self, key: str, product: Product | None, pairs: Mapping[str, list[Pair]], rounded: Iterable[str]) -> None:
        """Record one product's differences. `product` is None if its document is correct."""
        if product:
            self.products.append(product)
            for label, field_pairs in pairs.items():
                self.pairs[label][key] = field_pairs
        for label in dict.fromkeys(rounded):
            self.rounded[label].append(key)


def _may_be_renamed(label: str, classified: Classified, documents: Documents, settings: Catalog) -> bool:
    """Return whether a field that the documents lack may be there under another name.

    For a price or a lookup's list, the values must be seen elsewhere. Otherwise the loss is damage.
    """
    if is_a_price(label) or any(label == lookup.field.lower() for lookup in settings.all_lookups):
        return classified.found_elsewhere[label] >= ALMOST_EVERYWHERE * len(classified.pairs[label])
    return not any_contains(documents.pieces, "source", [f'"{label.rpartition(".")[2]}"'])


def _mapping_differences(
    classified: Classified, expected: ExpectedDocuments, documents: Documents, case: Case
) -> dict[str, set[str]]:
    """Return the fields that one conversion explains, each with the keys of the documents explained.

    Without such a conversion, a field that differs almost everywhere is damage.
    """
    explained = {}
    for label, pairs in classified.pairs.items():
        compared = classified.compared[label]
        if compared >= FEWEST_FOR_MAPPING and len(pairs) >= ALMOST_EVERYWHERE * compared:
            may_be_absent = not expected.is_complete and _may_be_renamed(label, classified, documents, case.catalog)
            explained[label] = explained_by_conversion(pairs, case.database_zone, may_be_absent)
    return {label: keys for label, keys in explained.items() if keys}


def _touched_by_code(classified: Classified) -> dict[str, set[str]]:
    """Return the fields that unknown code seems to write, each with the keys of the documents that differ in it.

    The code is assumed to leave a field alone if nearly all documents agree with their rows in that field.
    """
    differing = {label: classified.maybe_changed & set(pairs) for label, pairs in classified.pairs.items()}
    return {label: keys for label, keys in differing.items() if len(keys) > TOUCHED_SHARE * classified.compared[label]}


def _without_excused(product: Product, excused: Mapping[str, Collection[str]]) -> Product | None:
    """Return the product without its excused fields, or None if those were its only differences."""
    if not excused or product.state not in ("broken", "stale", "pending"):
        return product
    fields = tuple(label for label in product.fields if product.key not in excused.get(label, ()))
    if product.fields and not fields:
        return None
    empty_fields = tuple(label for label in product.empty_fields if label in fields)
    state = "stale" if product.state == "broken" and product.empty_fields and not empty_fields else product.state
    return structs.replace(product, fields=fields, empty_fields=empty_fields, state=state)


def _without_fields(products: Iterable[Product], excused: Mapping[str, Collection[str]]) -> list[Product]:
    """Return the products without the differences that are excused, dropping those that have no other.

    `excused` has, by field, the keys of the products in which a difference is not damage.
    """
    return [remaining for product in products if (remaining := _without_excused(product, excused))]


def _important_fields(labels: Iterable[str], settings: Catalog) -> set[str]:
    important = {name.lower() for name in settings.important}
    lookups = {settings.field, *(lookup.field for lookup in settings.all_lookups)}
    return {
        label
        for label in labels
        if label in (*important, *lookups)
        or not important.isdisjoint(label.split("."))
        or ("price" in important and is_a_price(label))
    }


def _completed(products: list[Product], tables: Mapping[str, str], case: Case) -> Iterator[Product]:
    """Yield each product with its table, whether it is important, and its times in the case's zone."""
    zone = case.zone
    important = _important_fields({label for product in products for label in product.fields}, case.catalog)
    for product in products:
        is_stale_where_it_matters = product.state == "stale" and not important.isdisjoint(product.fields)
        yield structs.replace(
            product,
            product=product.row_key or product.key,
            table=tables.get(product.key, product.table),
            important=product.state in ("broken", "missing") or is_stale_where_it_matters,
            edited_at=product.edited_at and product.edited_at.astimezone(zone),
            written_at=product.written_at and product.written_at.astimezone(zone),
        )


def _rank(product: Product) -> tuple[bool, int, int, str]:
    return not product.important, STATES.index(product.state), len(product.key), product.key


def _remarks(
    classified: Classified, unknown_fields: set[str], expected: ExpectedDocuments, settings: Catalog
) -> Iterator[Unchecked]:
    ignored = {name.lower() for name in settings.ignore}
    by_kind: dict[BlindSpot | Remark, Collection[str]] = {
        "unchecked_fields": sorted(unknown_fields),
        "other_prices": sorted(filter(is_a_price, classified.other_fields)),
        "other_fields": sorted(label for label in classified.other_fields if not is_a_price(label)),
        "empty_lookup": [name for name in expected.empty_lookups if name.lower() not in ignored],
        "rounded_dump": sorted(classified.lost_in_the_dump),
        "not_in_source": sorted(classified.hidden_fields),
        "ignored_fields": settings.ignore,
    }
    yield from (Unchecked(kind, ", ".join(names)) for kind, names in by_kind.items() if names)
    if classified.uncertain_documents:
        yield Unchecked("uncertain_documents", amount=classified.uncertain_documents)


def build_audit(classified: Classified, expected: ExpectedDocuments, documents: Documents, case: Case) -> Audit:
    """Return the audit, with the worst documents first. A converted field is reported once, and not as damage."""
    touched, tables = _touched_by_code(classified), expected.table_names
    classified.other_fields |= prices_beyond_the_catalogue(documents, expected, case.catalog)
    not_compared = classified.other_fields | classified.lost_in_the_dump | classified.hidden_fields
    for label in (*touched, *classified.hidden_fields, *map(str.lower, case.catalog.ignore)):
        del classified.compared[label]
    mapping = _mapping_differences(classified, expected, documents, case)
    products = _without_fields(classified.products, touched | mapping)
    table_of = {key: tables[number] for key, number in classified.source_numbers.items()}
    differing = {*mapping, *(label for product in products if product.state == "stale" for label in product.fields)}
    unknown_fields = classified.unknown_fields | set(touched)
    is_undated = not documents.is_dated and "no_catalogue" not in expected.cannot_know
    return Audit(
        timezone=case.timezone,
        as_of=documents.as_of.astimezone(case.zone) if documents.as_of else None,
        checked=classified.checked,
        documents_checked=classified.documents_checked,
        products=tuple(sorted(_completed(products, table_of, case), key=_rank)),
        mapping_differences={label: len(keys) for label, keys in mapping.items()},
        cannot_know=(*expected.cannot_know, "no_read_time") if is_undated else expected.cannot_know,
        inputs=(documents.origin, *expected.inputs),
        compared_fields=tuple(classified.compared),
        unchecked_fields=tuple(sorted(unknown_fields | not_compared)),
        truncated_fields=truncated_fields(documents, case.catalog),
        rounded_fields={label: tuple(sorted(keys)) for label, keys in classified.rounded.items()},
        numbers_held_as_text=tuple(dict.fromkeys(label for label in expected.numerals_as_text if label in differing)),
        remarks=(*_remarks(classified, unknown_fields, expected, case.catalog), *classified.remarks, *expected.remarks),
    )


def with_unconfirmed(audit: Audit, classifier: Classifier) -> Audit:
    """Return the audit with the pending and undecided products that could hide damage listed as `unconfirmed`.

    If the time of the read is unknown, a product stays pending only if it was edited within the lag before now. The
    other pending products become undecided.
    """
    just_now = classifier.now - timedelta(seconds=classifier.settings.lag_seconds)

    def settled(product: Product) -> Product:
        moment = product.edited_at or product.written_at
        is_old = moment is None or moment < just_now
        is_undecided = product.state == "pending" and "no_read_time" in audit.cannot_know and is_old
        if is_undecided:
            product = structs.replace(product, state="undecided")
        key = product.row_key or product.key  # an orphan's row is found late
        return product if product.product == key else structs.replace(product, product=key)

    products = tuple(map(settled, audit.products))
    only_touched = (classifier.settings.updated_at.lower(),)
    waiting = (product for product in products if product.state in ("pending", "undecided"))
    unconfirmed = tuple(product.key for product in waiting if product.fields != only_touched)
    return replace(audit, products=tuple(sorted(products, key=_rank)), unconfirmed=unconfirmed)
