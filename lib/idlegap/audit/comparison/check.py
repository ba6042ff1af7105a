"""Compares the documents of one partition with the expected ones, and gives each that differs a state."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from typing import Any

import polars as pl
from msgspec import structs

from idlegap.audit.classifier import Classifier, DocumentClues, name_of
from idlegap.audit.comparison.differences import (
    LOGSTASH_FIELDS,
    Comparer,
    DocumentDifferences,
    ExtraFields,
    inner_label,
    price_labels,
)
from idlegap.audit.comparison.quick_check import WIDE_NUMBER, QuickCheck
from idlegap.audit.expected.documents import KEY, ExpectedDocuments
from idlegap.audit.result import Product
from idlegap.audit.summary import Classified
from idlegap.audit.values import is_a_code, is_a_price, leaves_of, parse_time
from idlegap.io.tables.table import EXACT_JSON, field_of
from idlegap.logstash.pipeline import UNKNOWN

SLICE_ROWS = 10_000  # documents held as Python objects at a time, to bound memory
SAMPLED_DOCUMENTS = 500  # of each partition, to learn which fields the documents have


def _labels(value: Any, label: str = "") -> Iterator[str]:
    """Yield the dotted name of every known field in a document, at any depth. An empty list counts as no field."""
    if isinstance(value, list):
        yield from (inner for item in value for inner in _labels(item, label))
    elif isinstance(value, dict):
        for name, inner in value.items():
            path = inner_label(label, name)
            if inner not in (UNKNOWN, []) and path not in LOGSTASH_FIELDS:
                yield path
                yield from _labels(inner, path)


def _field_counts(documents: pl.Series) -> Counter[str]:
    """Estimate from a sample how many of the expected documents have each field."""
    step = len(documents) // SAMPLED_DOCUMENTS + 1
    sample = (EXACT_JSON.decode(text) for text in documents.gather_every(step))
    counts = Counter(label for document in sample for label in dict.fromkeys(_labels(document)))
    return Counter({label: count * step for label, count in counts.items() if label != "tags"})


def extra_fields_in(write: dict[str, Any], expected: ExpectedDocuments) -> ExtraFields:
    """Return what a field means that the indexed document has, and this expected one lacks."""
    if not expected.is_complete:
        return "ignored"
    return "unknown" if write["may_have_more"] or write["is_partial"] else "if_ours"


class Checker:
    """Compares expected documents with indexed ones, and collects the verdicts in `classified`."""

    def __init__(self, expected: ExpectedDocuments, comparer: Comparer, classifier: Classifier) -> None:
        self.expected, self.comparer, self.classifier = expected, comparer, classifier
        self.classified = Classified()
        self.key_fields = {"id", *(source.key_column for source in expected.sources if source.key_column)}
        self.skipped_fields = {*LOGSTASH_FIELDS, *comparer.ignored}
        self.quick_check = QuickCheck(expected.known_fields, self.skipped_fields, self.classified.unknown_fields)
        # A catalogue without its lookups cannot show that one failed, but the document's tag does.
        self.trusts_failure_tags = not (expected.is_complete or expected.has_lookups)

    def _label(self, label: str) -> str:
        return self.expected.labels.get(label, label)

    def _copied_edit_time(self, expected: Any, actual: Any, edited: datetime | None) -> tuple[str, datetime | None]:
        """Return the field that holds the row's edit time, whatever it is called, and the document's value."""
        zone, usual_name = self.classifier.zone, self.classifier.settings.updated_at.lower()
        for name in sorted(expected, key=lambda name: name.lower() != usual_name) if edited else ():
            if name not in LOGSTASH_FIELDS and parse_time(expected[name], zone) == edited:
                return self._label(inner_label("", name)), parse_time(field_of(actual, name), zone)
        return ("", None) if self.expected.is_complete else (usual_name, self.classifier.copied_edit_time(actual))

    def _product(self, write: dict[str, Any], expected: Any, actual: Any, diff: DocumentDifferences) -> Product:
        classifier, edited = self.classifier, parse_time(write["edited"], self.classifier.zone)
        time_field, copied = self._copied_edit_time(expected, actual, edited)
        fields = tuple(dict.fromkeys(map(self._label, [*diff.hollow, *diff.pairs])))
        lookups_found_nothing = classifier.lookups_found_nothing(actual, diff.hollow)
        clues = DocumentClues(edited, copied, time_field in fields, bool(diff.hollow), lookups_found_nothing)
        state, is_behind = classifier.state(clues, actual)
        # Call the edit time by the catalogue's name, by which later steps recognise the field that a repair changes.
        fields = tuple(classifier.settings.updated_at.lower() if label == time_field else label for label in fields)
        lost_values = [expected_value for label in diff.hollow for expected_value, _ in diff.pairs[label]]
        self.classified.source_numbers[write[KEY]] = write["source_number"]
        return Product(
            key=write[KEY],
            state=state,
            name=name_of(expected) or name_of(actual),
            fields=fields,
            row_key=write["product"],
            edited_at=edited,
            written_at=classifier.written_at(actual),
            is_behind=is_behind,
            reason="overwritten" if state == "broken" and classifier.has_failure_tag(actual) else None,
            empty_fields=tuple(dict.fromkeys(map(self._label, diff.hollow))),
            lacks_a_price=any(map(is_a_price, diff.hollow)) or any(price_labels(lost_values, "")),
        )

    def _is_of_another_product(self, expected: dict[str, Any], actual: dict[str, Any]) -> bool:
        codes = ((field_of(expected, name), field_of(actual, name)) for name in self.key_fields)
        return any(str(wanted) != str(held) and is_a_code(wanted) and is_a_code(held) for wanted, held in codes)

    def _check_exactly(self, write: dict[str, Any]) -> None:
        key, expected, classified = write[KEY], EXACT_JSON.decode(write["document"]), self.classified
        if write["source"] is None:
            if write["may_be_absent"]:
                classified.uncertain_documents += 1
            else:
                classified.products.append(self._product(write, expected, None, DocumentDifferences()))
            return
        actual = EXACT_JSON.decode(write["source"])
        diff = self.comparer.between(expected, actual, extra_fields_in(write, self.expected))
        if self.trusts_failure_tags:
            diff.hollow += self.classifier.failed_lookup_fields(actual)
        classified.unknown_fields |= diff.unknown
        classified.other_fields |= diff.other_fields
        classified.lost_in_the_dump |= diff.lost_in_the_dump
        classified.hidden_fields |= diff.hidden
        self.skipped_fields |= {label for label in diff.other_fields | diff.hidden if "." not in label}
        product = self._product(write, expected, actual, diff) if diff.pairs or diff.hollow else None
        pairs = {self._label(label): field_pairs for label, field_pairs in diff.pairs.items()}
        classified.add(key, product, pairs, map(self._label, diff.rounded))
        for label in diff.hollow:
            held = set(leaves_of(actual))
            if all(leaf in held for wanted, _ in diff.pairs.get(label, ()) for leaf in leaves_of(wanted)):
                classified.found_elsewhere[self._label(label)] += 1
        if product and self._is_of_another_product(expected, actual):
            classified.of_other_products.add(key)
        if product and write["may_be_changed"]:
            classified.maybe_changed.add(key)

    def _check_written(self, pairs: pl.DataFrame) -> None:
        """Check the documents that should be in the index. Most pass the quick check."""
        needs_care = pl.col("source").str.contains(WIDE_NUMBER)
        if self.trusts_failure_tags and (tags := self.classifier.settings.failure_tags):
            needs_care |= pl.col("source").str.contains_any([f'"{tag}"' for tag in tags])
        passes = self.quick_check.passes
        for part in pairs.with_columns(needs_care=needs_care.fill_null(True)).iter_slices(SLICE_ROWS):
            sides = zip(part["needs_care"].to_list(), part["document"].to_list(), part["source"].to_list(), strict=True)
            for place, (is_special, expected, actual) in enumerate(sides):
                if is_special or not passes(expected, actual):
                    self._check_exactly(part.row(place, named=True))

    def _check_deleted(self, pairs: pl.DataFrame) -> None:
        """Classify the documents that are in the index although the pipeline deletes them."""
        for write in pairs.iter_rows(named=True):
            product = self.classifier.product_from_document(write[KEY], "orphaned", EXACT_JSON.decode(write["source"]))
            written, deleted = product.written_at, parse_time(write["edited"], self.classifier.zone)
            product = structs.replace(product, fields=(), is_behind=True, row_key=write["product"], edited_at=deleted)
            self.classified.source_numbers[write[KEY]] = write["source_number"]
            may_be_restored = write["may_be_changed"] and written and deleted and written > deleted
            if write["may_be_absent"] or may_be_restored:
                self.classified.uncertain_documents += 1
                continue
            is_on_its_way = self.classifier.is_recent(product.edited_at)
            is_pending = is_on_its_way or self.classifier.may_be_newer_than_the_rows(product.written_at)
            product = (
                structs.replace(product, state="pending")
                if is_pending
                else structs.replace(product, reason="not_deleted")
            )
            self.classified.products.append(product)

    def check(self, expected: pl.DataFrame, documents: pl.DataFrame) -> None:
        """Classify one partition. `expected` has each KEY's last write, with no document for a delete."""
        classified, classifier = self.classified, self.classifier
        is_repeated = documents[KEY].is_duplicated()
        duplicates = documents.filter(is_repeated).unique(KEY).join(expected.select(KEY, "product"), on=KEY, how="left")
        for key, source, row_key in duplicates[KEY, "source", "product"].iter_rows():
            product = classifier.product_from_document(key, "duplicated", EXACT_JSON.decode(source))
            classified.products.append(structs.replace(product, row_key=row_key))
        single = documents.filter(~is_repeated).select(KEY, "source")
        pairs = expected.filter(~pl.col(KEY).is_in(duplicates[KEY].implode())).join(single, on=KEY, how="left")
        written = pairs.drop_nulls("document")
        counts = _field_counts(written.drop_nulls("source")["document"])
        classified.compared.update({self._label(label): count for label, count in counts.items()})
        self._check_written(written)
        self._check_deleted(pairs.filter(pl.col("document").is_null(), pl.col("source").is_not_null()))
        for key, source in single.join(expected.select(KEY), on=KEY, how="anti").iter_rows():
            classified.products.append(classifier.classify_orphan(key, EXACT_JSON.decode(source)))
