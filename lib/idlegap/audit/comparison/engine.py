"""Compares an index with the expected documents, one partition of the keys at a time, so that memory stays bounded."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import Any

import polars as pl

from idlegap.audit.audited import Audited, Partitions
from idlegap.audit.classifier import Classifier
from idlegap.audit.comparison.check import Checker
from idlegap.audit.comparison.differences import Comparer
from idlegap.audit.comparison.equality import Content, Equality, usual_content
from idlegap.audit.comparison.keys import assign_keys, keys_of_documents_alone, with_keys
from idlegap.audit.expected.documents import KEY, NO_EXPECTED_DOCUMENTS, ExpectedDocuments
from idlegap.audit.summary import Classified, build_audit
from idlegap.core.case import Case
from idlegap.core.errors import IdlegapError
from idlegap.core.status import Unchecked
from idlegap.io.tables.pieces import Storage, any_contains, joined, sample_of
from idlegap.io.tables.table import EXACT_JSON, Documents, column_name, field_of

PARTITION_BYTES = 128 << 20  # of indexed documents; comparing them takes about three times as much memory
SAMPLED_DOCUMENTS = 1000  # enough to tell what a field mostly holds
SAMPLED_FOR_THE_KEY = 100


def _named_values(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        yield from (pair for key, inner in value.items() for pair in _named_values(inner, column_name(key)))
    elif isinstance(value, list):
        yield from (pair for item in value for pair in _named_values(item, name))
    else:
        yield name, value


def _keys_only_in_ids(expected: ExpectedDocuments, documents: Documents) -> list[str]:
    """Return the key columns that the documents have no field for. Most indexing libraries put the key in `_id`."""
    sample = [EXACT_JSON.decode(text) for text in sample_of(documents.pieces, SAMPLED_FOR_THE_KEY)["source"]]
    keys = (source.key_column for source in expected.sources if source.key_column)
    return [key for key in keys if sample and all(field_of(document, key) is None for document in sample)]


def _comparer(expected: ExpectedDocuments, documents: Documents, case: Case) -> Comparer:
    @cache
    def sampled_values() -> dict[str, list[Any]]:
        values = defaultdict(list)
        for text in sample_of(expected.pieces, SAMPLED_DOCUMENTS)["document"].drop_nulls():
            for name, value in _named_values(EXACT_JSON.decode(text)):
                values[name].append(value)
        return values

    @cache
    def content_of(name: str) -> Content:
        return usual_content(sampled_values()[name])

    @cache
    def is_ever_written(name: str) -> bool:
        return name in expected.added_fields or any_contains(expected.pieces, "document", [f'"{name}":'])

    @cache
    def count_of(name: str) -> int:
        return sum(value is not None for value in sampled_values()[name])

    return Comparer(
        equality=Equality(case.database_zone, expected.column_types, content_of),
        ignored=frozenset(name.lower() for name in (*case.catalog.ignore, *_keys_only_in_ids(expected, documents))),
        is_ever_written=is_ever_written,
        default_hash=case.catalog.default_hash,
        parsed_into=expected.parsed_into,
        may_round_integers=documents.may_round_integers,
        is_hidden=cache(documents.mapping.hides),
        count_of=count_of,
    )


def _partition_count(documents: Documents, expected_count: int = 0) -> int:
    """Return how many partitions are needed. An index may be nearly empty, so the expected count matters too."""
    bytes_each = documents.size_bytes / max(documents.count, 1) or 500
    return int(bytes_each * max(documents.count, expected_count)) // PARTITION_BYTES + 1


def _shared_ids(partitions: Partitions, expected: ExpectedDocuments) -> list[Unchecked]:
    """Return a remark if several products write the same document, so that only the last one is in the index."""
    numbers = [number for number, source in enumerate(expected.sources) if source.may_share_ids]
    overwritten, example = 0, ""
    for pieces in partitions.expected if numbers else ():
        writes = (
            joined(pieces).drop_nulls("document").filter(pl.col("source_number").is_in(numbers), ~pl.col("is_partial"))
        )
        shared = (
            writes.group_by(KEY, "source_number")
            .agg(others=pl.col("product").n_unique() - 1)
            .filter(pl.col("others") > 0)
        )
        overwritten += int(shared["others"].sum())
        example = example or str(shared[KEY].min() or "")
    return [Unchecked("shared_ids", example, overwritten)] if overwritten else []


def compare_with_expected(
    expected: ExpectedDocuments, documents: Documents, classifier: Classifier, case: Case, storage: Storage
) -> Audited:
    """Compare every document with the expected one, and return the result."""
    keys = assign_keys(expected, documents, by_source=bool(case.catalog.source_key))
    count, unchecked = _partition_count(documents, len(keys.expected)), keys.unchecked
    partitions = Partitions(
        storage.partitioned(with_keys(expected.pieces, keys.expected), KEY, count),
        storage.partitioned(with_keys(documents.pieces, keys.indexed), KEY, count),
        classifier.zone,
        expected.table_names,
    )
    del keys
    checker = Checker(expected, _comparer(expected, documents, case), classifier)
    product_hashes, tables = [], expected.table_names
    for number, pieces in enumerate(partitions.indexed):
        final = partitions.final_documents(number)
        checker.check(final, joined(pieces))
        table = pl.col("source_number").replace_strict(dict(enumerate(tables)), return_dtype=pl.String)
        identity = pl.concat_str(table, pl.col("product").fill_null(pl.col(KEY)), separator="/")
        product_hashes.append(final.drop_nulls("document").select(identity.hash()).to_series())
    classified, hashes = checker.classified, pl.concat(product_hashes)
    classified.checked, classified.documents_checked = hashes.n_unique(), len(hashes)
    classified.remarks += [*unchecked, *_shared_ids(partitions, expected)]
    audit = build_audit(classified, expected, documents, case)
    return Audited(
        audit,
        partitions,
        expected,
        checker.comparer,
        classified.source_numbers,
        documents.mapping,
        documents.name,
        classified.of_other_products,
    )


def check_documents_alone(documents: Documents, classifier: Classifier, case: Case, storage: Storage) -> Audited:
    """Look for signs of damage in the documents themselves, for want of anything to compare them with."""
    if not documents.count:
        raise IdlegapError(f"{documents.origin.name}: the index has no documents, which proves nothing.")
    frames = with_keys(documents.pieces, keys_of_documents_alone(documents, case.catalog))
    indexed, classified = storage.partitioned(frames, KEY, _partition_count(documents)), Classified()
    for pieces in indexed:
        distinct = joined(pieces).with_columns(is_repeated=pl.col(KEY).is_duplicated()).unique(KEY)
        classified.checked += len(distinct)
        for key, source, is_repeated in distinct[KEY, "source", "is_repeated"].iter_rows():
            document = EXACT_JSON.decode(source)
            if is_repeated:
                classified.products.append(classifier.product_from_document(key, "duplicated", document))
            else:
                classified.add(key, classifier.classify_without_catalogue(key, document), {}, ())
    classified.documents_checked = classified.checked
    nothing, no_writes = NO_EXPECTED_DOCUMENTS, NO_EXPECTED_DOCUMENTS.pieces
    partitions = Partitions([no_writes] * len(indexed), indexed, classifier.zone, ())
    audit = build_audit(classified, nothing, documents, case)
    return Audited(
        audit, partitions, nothing, _comparer(nothing, documents, case), {}, documents.mapping, documents.name
    )
