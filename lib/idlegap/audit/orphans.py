"""Finds the product behind each orphan (a document that should not exist), and what became of its row."""

from collections import Counter
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import polars as pl
from msgspec import structs

from idlegap.audit.audited import Audited
from idlegap.audit.classifier import Classifier
from idlegap.audit.expected.documents import KEY
from idlegap.audit.product_tables import ProductTables
from idlegap.audit.result import Audit, Product
from idlegap.audit.values import parse_time
from idlegap.io.tables.pieces import sample_of
from idlegap.io.tables.table import EXACT_JSON, NUMBER, field_of
from idlegap.logstash.pipeline import Branch, Pipeline, plugins
from idlegap.logstash.queries.base_table import still_in_table

SAMPLED_DOCUMENTS = 2000  # show how ids are made from keys, and include even a rare language


@dataclass(frozen=True)
class IdForms:
    """How one source makes a document's id from its product's key, as a sample of its documents shows."""

    forms: frozenset[tuple[str, str]]  # the texts before and after the key: ("", "_en") for "42_en"
    keys_are_numbers: bool

    def key_in(self, document_id: str, stated_key: Any) -> str | None:
        """Return the key of the product that a document is for, or None if its id is not of this source's making.

        `stated_key` is the key in the document's own fields.
        """
        for before, after in sorted(self.forms, key=lambda form: -len("".join(form))):
            key = document_id.removeprefix(before).removesuffix(after)
            if key and before + key + after == document_id and stated_key in (None, key) and self._is_plausible(key):
                return key
        # The id may hold another value too, such as a variant's SKU, or may not hold the key at all.
        has_other_parts = len(self.forms) != 1 and stated_key is not None and self._is_plausible(stated_key)
        if has_other_parts and (
            not self.forms or any(document_id.startswith(one + stated_key) for one, _ in self.forms)
        ):
            return str(stated_key)
        return None

    def _is_plausible(self, key: str) -> bool:
        return not self.keys_are_numbers or bool(pl.Series([key]).str.contains(NUMBER).all())


def _ways_to_split(document_id: str, key: str) -> list[tuple[str, str]]:
    starts = (start for start in range(len(document_id)) if document_id.startswith(key, start))
    return [(document_id[:start], document_id[start + len(key) :]) for start in starts]


def _id_forms_by_source(audited: Audited) -> dict[int, IdForms]:
    """Return the forms of each source's ids. A source that writes no document, or has no key, is left out."""
    pieces = audited.partitions.all_expected
    forms = {}
    for number, source in enumerate(audited.expected.sources):
        own = pl.col("source_number").eq(number) & pl.col("document").is_not_null() & pl.col("product").is_not_null()
        sample = sample_of(pieces, SAMPLED_DOCUMENTS, own)
        if source.key_column and len(sample):
            splits = [_ways_to_split(*pair) for pair in sample.drop_nulls("id")["id", "product"].rows()]
            counts = Counter(split for ways in splits for split in ways)
            holds_the_key = all(splits)
            commonest = frozenset(max(ways, key=counts.__getitem__) for ways in splits if holds_the_key)
            forms[number] = IdForms(commonest, sample["product"].str.contains(NUMBER).all())
    return forms


@dataclass(frozen=True)
class _Row:
    """The row of an orphan that an unfiltered read still finds in the table."""

    edited_at: datetime | None
    is_newer_than_its_document: bool
    meets_gone_when: bool
    has_other_documents: bool  # the source still makes documents for the product, but not this one
    may_be_withheld: bool  # the source may leave a document out only for now, and mean the old one to stay


def _may_withhold(pipeline: Pipeline) -> bool:
    """Return whether a pipeline can keep an event from the index, as a guard against a missing price does."""
    return any(plugins(pipeline.filters, "drop", "ruby")) or any(isinstance(step, Branch) for step in pipeline.outputs)


def _spelling(key: str) -> str:
    """Return what is left of a key if a collation or a filter ignores its case, its spaces and its punctuation."""
    return "".join(filter(str.isalnum, key.lower()))


class _Orphans:
    """The documents that no write accounts for, each with the key that it would have in each source."""

    def __init__(self, audited: Audited, tables: ProductTables, classifier: Classifier) -> None:
        self.audited, self.tables, self.classifier = audited, tables, classifier
        without_a_row = [
            product.key for product in audited.finding.products if product.key not in audited.source_numbers
        ]
        orphans = audited.partitions.documents_with(without_a_row).unique(KEY, keep="none").drop_nulls("id")
        self.documents = {key: EXACT_JSON.decode(source) for key, source in orphans[KEY, "source"].rows()}
        forms = _id_forms_by_source(audited) if self.documents else {}
        self.row_keys: dict[int, dict[str, str]] = {number: {} for number in forms}
        for key, document_id in orphans[KEY, "id"].rows():
            for number, form in forms.items():
                stated = field_of(self.documents[key], str(audited.expected.sources[number].key_column))
                row_key = form.key_in(document_id, None if stated is None else str(stated))
                if row_key and key.endswith(document_id):
                    self.row_keys[number][key] = row_key

    def with_products(self) -> Audit:
        """Return the audit with each orphan's product, where only one source could have made its id."""

        def with_product(product: Product) -> Product:
            candidates = {number: keys[product.key] for number, keys in self.row_keys.items() if product.key in keys}
            if len(set(candidates.values())) != 1 or product.reason == "foreign":
                return product
            number, row_key = next(iter(candidates.items()))
            return structs.replace(product, row_key=row_key, table=self.audited.expected.table_names[number])

        return replace(self.audited.finding, products=tuple(map(with_product, self.audited.finding.products)))

    def _can_be_looked_up(self, audit: Audit) -> bool:
        """Return whether a key that the table lacks proves anything.

        It does only if the index's ids are mostly the expected ones, and no other writer is suspected.
        """
        has_other_writers = any(item.what in ("other_inputs", "uncertain_documents") for item in audit.remarks)
        frames = (piece() for piece in self.audited.partitions.all_indexed)
        counts = [(len(frame), frame.select(pl.col(KEY).str.ends_with(pl.col("id")).sum()).item()) for frame in frames]
        total, keyed_by_id = map(sum, zip(*counts, strict=True))
        expected_ids = keyed_by_id - len(self.documents)
        return not has_other_writers and 2 * expected_ids >= min(total, audit.documents_checked)

    def _rows_in_table(self, number: int, row_keys: dict[str, str]) -> dict[str, _Row]:
        """Return, by document, those of these rows that the table of one source still has."""
        table, expected, classifier = self.tables.by_source[number], self.audited.expected, self.classifier
        keys = set(row_keys.values())
        if table and not table.key_is_number:
            wanted = set(map(_spelling, keys))
            keys |= {key for key in self.tables.keys_where(table, "1 = 1").drop_nulls() if _spelling(key) in wanted}
        in_table = still_in_table(self.tables.queries, table, list(keys)) if table else {}
        table_keys = {_spelling(key): key for key in in_table}
        gone = set(self.tables.gone_keys.get(number, ()))
        writes = self.audited.partitions.writes_with("product", row_keys.values()).drop_nulls("document")
        # A statement under [catalog] may cover only some of a product's documents.
        still_indexed = set(writes.filter(pl.col("source_number") == number)["product"]) if expected.is_complete else ()
        poller, rows = expected.sources[number].poller, {}
        for key, row_key in row_keys.items():
            if (
                table_key := (row_key in in_table and row_key)
                or table_keys.get(_spelling(row_key))
                or table_keys.get(row_key.lstrip("0"))
            ):
                edited, document = parse_time(in_table[table_key], classifier.zone), self.documents[key]
                copied = classifier.copied_edit_time(document) or classifier.written_at(document)
                is_newer = bool(edited and copied and (edited - copied).total_seconds() >= 1)
                may_be_withheld = (
                    _may_withhold(poller.pipeline) if poller else not is_newer
                )  # an export may be cut short
                rows[key] = _Row(edited, is_newer, table_key in gone, row_key in still_indexed, may_be_withheld)
        return rows

    def _explained_by(self, row: _Row | None, product: Product) -> Product:
        """Give an orphan its reason. If its row exists, it may turn out to be broken or pending instead."""
        looks_like_ours = product.reason != "foreign"
        if row is None:
            return structs.replace(product, reason="deleted") if looks_like_ours else product
        is_left_out = row.meets_gone_when or row.has_other_documents or self.audited.expected.is_complete
        if product.fields and not is_left_out:  # its lookup failed, and a margin may be holding its row back
            return structs.replace(product, state="broken", important=True, reason="overwritten")
        if self.classifier.is_recent(row.edited_at):
            return structs.replace(product, state="pending", edited_at=row.edited_at, reason=None)
        if row.meets_gone_when and not looks_like_ours:
            return product
        if row.meets_gone_when:
            return structs.replace(
                product, reason="deactivated", edited_at=row.edited_at, is_behind=row.is_newer_than_its_document
            )
        is_half_made = "%{" in product.key  # its id needed a lookup that failed
        if row.has_other_documents and (is_half_made or (looks_like_ours and not row.may_be_withheld)):
            return structs.replace(product, reason="no_longer_made", edited_at=row.edited_at)
        return structs.replace(product, reason="filtered_out")

    def explained(self, audit: Audit) -> Audit:
        """Return the audit with each orphan explained by an unfiltered read of its table."""
        orphaned = set(audit.keys("orphaned")) & set(self.documents)
        if not (orphaned and self._can_be_looked_up(audit)):
            return audit
        rows: dict[str, _Row] = {}
        looked_up: set[str] = set()
        unanswered: set[str] = set()
        for number, all_keys in self.row_keys.items():
            row_keys = {key: row_key for key, row_key in all_keys.items() if key in orphaned}
            (looked_up if self.tables.by_source[number] else unanswered).update(row_keys)
            for key, row in self._rows_in_table(number, row_keys).items():
                # If two tables have the key, a row that should stay decides.
                if key not in rows or rows[key].meets_gone_when:
                    rows[key] = row
        answered = looked_up - unanswered
        products = (
            self._explained_by(rows.get(one.key), one) if one.key in answered else one for one in audit.products
        )
        return replace(audit, products=tuple(products))


def with_orphans_explained(audited: Audited, tables: ProductTables, classifier: Classifier) -> Audit:
    """Return the audit with the product of each orphan, and with what became of its row."""
    orphans = _Orphans(audited, tables, classifier)
    return orphans.explained(orphans.with_products())
