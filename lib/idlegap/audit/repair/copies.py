"""Finds the products that copying again would harm."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import polars as pl

from idlegap.audit.audited import Audited
from idlegap.audit.classifier import Classifier
from idlegap.audit.expected.documents import KEY
from idlegap.audit.repair.losses import Losses
from idlegap.audit.repair.side_effects import SideEffects
from idlegap.audit.result import Product, WhyLeft
from idlegap.io.tables.pieces import columns_of
from idlegap.io.tables.table import EXACT_JSON
from idlegap.logstash.pipeline import INDEX_OUTPUTS, plugins

_ROW = ["source_number", "product"]
FEWEST_IN_A_JOURNAL = 0.1  # of its rows, that share their document


@dataclass(frozen=True)
class Risk:
    """A reason not to copy a product again."""

    why: WhyLeft
    lost_fields: tuple[str, ...] = ()


def _slug(value: Any) -> str:
    return re.sub(r"[\W_]+", "-", str(value).lower()).strip("-")


def _keeps_its_id(held: dict[str, Any], document: dict[str, Any], written: dict[str, Any]) -> bool:
    """Return whether a document's id is made of its key, or of another value that a new copy has too."""
    now = {name.lower(): _slug(value) for name, value in written.items()}
    its_id, key = _slug(held["id"]), _slug(held[KEY])
    values = {name.lower(): _slug(value) for name, value in document.items() if value}
    # A value that equals the key, such as a stock of 7 in product 7, is in the id by chance.
    in_the_id = {name: value for name, value in values.items() if value != key and f"-{value}-" in f"-{its_id}-"}
    has_changed = any(now.get(name, value) != value for name, value in in_the_id.items())
    has_the_key = re.search(rf"(?:^|-)[a-z]{{0,8}}{re.escape(key)}(?:-|$)", its_id)
    return not has_changed and bool(has_the_key or its_id in values.values())


class _Copies:
    """Compares single writes with the documents that they would replace."""

    def __init__(self, audited: Audited, classifier: Classifier) -> None:
        self.audited, self.classifier = audited, classifier
        self.losses = Losses(audited.expected, audited.mapping, classifier.settings)
        read, written = (
            columns_of(side, "index") for side in (audited.partitions.all_indexed, audited.expected.pieces)
        )
        pollers = (source.poller for source in audited.expected.sources)
        self.outputs = [list(plugins(one.pipeline.outputs, *INDEX_OUTPUTS)) if one else [] for one in pollers]
        self.has_more_indexes = read.n_unique() > written.n_unique()

    def _adds_a_document(self, write: dict[str, Any], held: dict[str, Any]) -> bool:
        """Return whether a pipeline may put the new copy beside the old one, and not in its place."""
        outputs = self.outputs[write["source_number"]]
        if held["index"] in self.audited.mapping.rolled_over:
            return True
        if not outputs:  # as with an index for each month
            return self.has_more_indexes and re.search(r"20[0-9]{2}", held["index"] or "") is not None
        sets_ids, sets_routing = (any(output.get(name) for output in outputs) for name in ("document_id", "routing"))
        has_another_id = not sets_ids or (write["id"] and held["id"] and write["id"] != held["id"])
        has_another_index = "*" in str(write["index"]) or (self.has_more_indexes and write["index"] != held["index"])
        return bool(has_another_id or has_another_index or (held["routing"] and not sets_routing))

    def _seconds_ahead(self, document: Any, written: Any) -> float | None:
        """Return how much later the edit time in a document is than its row's, or None if that is not known."""
        if self.classifier.settings.updated_at.lower() in self.audited.finding.mapping_differences:
            return None
        held, edited = map(self.classifier.copied_edit_time, (document, written))
        return (held - edited).total_seconds() if held and edited else None

    def risks(self, write: dict[str, Any], held: dict[str, Any]) -> Iterator[Risk]:
        document, written = EXACT_JSON.decode(held["source"]), EXACT_JSON.decode(write["document"])
        ahead = self._seconds_ahead(document, written)
        if held[KEY] == write[KEY] and self._adds_a_document(write, held):
            yield Risk("would_duplicate")
        elif held[KEY] == write[KEY] and held["id"] not in (None, write["id"]):
            yield from () if _keeps_its_id(held, document, written) else [Risk("unknown_id")]
        # A new document has nothing for an update to merge with.
        write = write | {"is_partial": write["is_partial"] and held[KEY] == write[KEY]}
        if lost_fields := self.losses.of(write, document, written, is_up_to_date=ahead is None or ahead > -1):
            yield Risk("would_lose", tuple(lost_fields))
        if ahead and ahead >= 1:  # as after a restore
            yield Risk("newer_than_rows")


def _unseen(product: Product, audited: Audited) -> Iterator[Risk]:
    """Yield a risk if a copy would also write documents that the audit did not see."""
    if any(item.what == "other_indexes" for item in audited.finding.remarks):
        yield Risk("other_indexes")
    if product.state == "missing" and audited.mapping.is_filtered:
        yield Risk("filtered_alias")


def _disagree(writes: pl.DataFrame, harmless: set[str]) -> bool:
    """Return whether several inputs would write one field of a document, with different values."""
    values: dict[str, set[str]] = defaultdict(set)
    for document in writes.unique("source_number", keep="last")["document"]:
        for name, value in EXACT_JSON.decode(document).items():
            values[name.lower()].add(str(value))
    return any(len(values[name]) > 1 for name in values.keys() - harmless)


def keys_of_several_rows(keys: list[str], audited: Audited) -> list[str]:
    """Return those of the documents that several rows of one source write, as after a SKU was used again."""
    is_shared = (pl.col("product").n_unique() > 1) & pl.col("document").is_not_null().any()
    writes = audited.partitions.writes_with(KEY, keys).filter(~pl.col("is_partial"))
    shared = writes.filter(is_shared.over(KEY, "source_number"))
    if shared.is_empty():
        return []
    # In a journal of changes, many documents rightly have several rows.
    rows = columns_of(audited.partitions.all_expected, "source_number", KEY, "product").unique()
    repeats = dict(rows.group_by("source_number").agg(pl.col(KEY).is_duplicated().mean()).rows())
    sources = audited.expected.sources
    numbers = [number for number in repeats if sources[number].may_share_ids or repeats[number] < FEWEST_IN_A_JOURNAL]
    return shared.filter(pl.col("source_number").is_in(numbers))[KEY].unique().to_list()


def _risks_by_key(
    keys: Collection[str], moves: dict[str, set[str]], audited: Audited, classifier: Classifier
) -> dict[str, list[Risk]]:
    """Return the risks of writing each of these documents, with the others that its row gives."""
    partitions, copies = audited.partitions, _Copies(audited, classifier)
    own = partitions.writes_with(KEY, keys).drop_nulls("document")
    all_of_their_rows = partitions.writes_with("product", own["product"].drop_nulls()).join(own, on=_ROW, how="semi")
    writes = pl.concat([all_of_their_rows, own.filter(pl.col("product").is_null())])
    held_documents = partitions.documents_with(set(writes[KEY]).union(*moves.values())).rows_by_key(
        KEY, named=True, include_key=True
    )
    by_row: dict[tuple[int, str], list[Risk]] = defaultdict(list)
    for source_writes in writes.partition_by("source_number"):  # each alone, since no input waits for another
        for write in partitions.final(source_writes).drop_nulls("document").iter_rows(named=True):
            replaced = (write[KEY], *moves.get(write[KEY], ()))
            for held in (document for key in replaced for document in held_documents.get(key, ())):
                by_row[write["source_number"], write["product"] or write[KEY]] += copies.risks(write, held)
    by_key: dict[str, list[Risk]] = defaultdict(list)
    for shared in own.filter(pl.col("is_partial").any().over(KEY), pl.len().over(KEY) > 1).partition_by(KEY):
        by_key[shared[KEY][0]] += [Risk("two_sources")] if _disagree(shared, copies.losses.harmless) else []
    for key, number, row_key in own.select(KEY, *_ROW).unique(maintain_order=True).rows():
        by_key[key] += by_row[number, row_key or key]
    return dict(by_key)


def risks_of_copying(
    products: list[Product], moves: dict[str, set[str]], effects: SideEffects, audited: Audited, classifier: Classifier
) -> dict[str, list[Risk]]:
    """Return the risks of copying each of these documents again, by key. A safe one has an empty list.

    A risk to any document that would be copied with it counts too, even if that one is correct.
    `moves` has the old documents that a missing one would take the place of.
    """
    keys = {product.key for product in products}.union(*effects.others.values())
    by_key = _risks_by_key(keys, moves, audited, classifier)
    at_risk = {key for key, risks in by_key.items() if risks}

    def risks(product: Product) -> Iterator[Risk]:
        yield from by_key.get(product.key, [Risk("not_read")])
        yield from _unseen(product, audited)
        for other in sorted(effects.others.get(product.key, set()) & at_risk):
            yield from by_key[other]
        if product.key in effects.unknown:
            yield Risk("other_inputs")

    return {product.key: list(risks(product)) for product in products}
