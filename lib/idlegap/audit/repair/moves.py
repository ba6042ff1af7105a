"""Finds the products that are in search under an old id or in an old index, as after a slug has changed.

The audit lists such a product twice: its new document is missing, and its old one is an orphan.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator

import polars as pl

from idlegap.audit.audited import Audited
from idlegap.audit.comparison.differences import LOGSTASH_FIELDS
from idlegap.audit.expected.documents import KEY
from idlegap.audit.repair.losses import Losses
from idlegap.audit.values import is_a_code
from idlegap.io.tables.pieces import rows_where, sample_of
from idlegap.io.tables.table import EXACT_JSON

SAMPLED_DOCUMENTS = 2000
MOST_SHARED = 0.1  # of a field's values, that several products may have
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
Mark = tuple[str, str]  # a field and its value


def _marks(document: str) -> Iterator[Mark]:
    """Yield the document's codes and names, and those of its variants."""
    for name, value in EXACT_JSON.decode(document).items():
        items = [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
        inner = ((f"{name}.{field}", text) for item in items for field, text in item.items() if isinstance(text, str))
        for label, mark in ((name, value), *inner):
            if is_a_code(mark):
                yield label.lower(), str(mark)


def _marks_with_the_rest(key: str, document: str) -> list[Mark]:
    """Return a document's marks, and one more for all that is neither in its id nor a time.

    A variant whose SKU was corrected may have no value of its own, but its product and its size together tell it.
    """
    marks = list(_marks(document))
    rest = [mark for mark in marks if mark[1] != key and mark[0] not in LOGSTASH_FIELDS and not _DATE.match(mark[1])]
    return [*marks, ("the rest", str(sorted(rest)))]


def _identifying_fields(audited: Audited) -> set[str]:
    """Return the fields in which nearly every product has a value of its own, such as `id` or `sku`."""
    sample = sample_of(audited.partitions.all_expected, SAMPLED_DOCUMENTS, pl.col("document").is_not_null())
    owners: dict[Mark, set[tuple[int, str]]] = defaultdict(set)
    for number, product, key, document in sample["source_number", "product", KEY, "document"].rows():
        for mark in _marks_with_the_rest(key, document):
            owners[mark].add((number, product or key))
    values = Counter(name for name, _ in owners)
    shared = Counter(name for (name, _), products in owners.items() if len(products) > len(dict(products)))
    return {name for name in values if shared[name] <= MOST_SHARED * values[name]}


def _pairs(old_keys: Collection[str], audited: Audited) -> dict[str, set[str]]:
    """Return, for each expected document that has any, those of the old documents that may be the same product."""
    fields, partitions = _identifying_fields(audited), audited.partitions
    row_keys = {product.key: product.row_key for product in audited.finding.products}

    def identities(key: str, document: str) -> list[Mark]:
        marks = (mark for mark in _marks_with_the_rest(key, document) if mark[0] in fields)
        return [(KEY, row_keys.get(key) or key), *marks]

    old_with: dict[Mark, set[str]] = defaultdict(set)
    for key, document in partitions.documents_with(old_keys)[KEY, "source"].rows():
        for mark in identities(key, document):
            old_with[mark].add(key)
    values = [value for _, value in old_with]
    quoted = [json.dumps(value, ensure_ascii=False) for value in values]
    has_the_text = pl.col("document").cast(pl.String).str.contains_any(quoted)
    may_be_one = pl.col(KEY).is_in(audited.finding.keys("missing")) | pl.col("product").is_in(values) | has_the_text
    found: dict[str, set[str]] = defaultdict(set)
    for key, document in rows_where(partitions.all_expected, may_be_one).drop_nulls("document")[KEY, "document"].rows():
        found[key].update(*(old_with[mark] for mark in identities(key, document)))
    return {key: old for key, old in found.items() if old}


def old_documents(audited: Audited) -> dict[str, set[str]]:
    """Return, for each missing document that has any, the other documents that may be the same product."""
    audit = audited.finding
    orphans, missing = [*audit.keys("orphaned"), *audit.keys("pending"), *audited.taken_over], audit.keys("missing")
    pairs = _pairs(orphans, audited) if orphans and missing else {}
    return {key: pairs[key] for key in missing if key in pairs}


def lost_with(orphans: Collection[str], audited: Audited, losses: Losses) -> dict[str, tuple[str, ...]]:
    """Return the fields that would go with each orphan, where its product lives on in documents that all lack them."""
    pairs = _pairs(orphans, audited) if orphans and audited.expected.sources else {}
    old = dict(audited.partitions.documents_with(orphans)[KEY, "source"].rows())
    writes = audited.partitions.final(audited.partitions.writes_with(KEY, pairs)).drop_nulls("document")
    lost: dict[str, set[str]] = {}
    for write in writes.iter_rows(named=True):
        for key in pairs[write[KEY]]:
            document, written = EXACT_JSON.decode(old[key]), EXACT_JSON.decode(write["document"])
            fields = set(losses.of(write | {"is_partial": False}, document, written, is_up_to_date=False))
            lost[key] = lost.get(key, fields) & fields
    return {key: tuple(sorted(fields)) for key, fields in lost.items() if fields}
