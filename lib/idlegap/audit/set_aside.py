"""Leaves out of an audit the documents that are no products, and a second copy of the whole index."""

from collections.abc import Callable
from dataclasses import replace

import polars as pl

from idlegap.audit.audited import Audited
from idlegap.audit.ownership import other_documents
from idlegap.core.case import Catalog
from idlegap.core.status import Unchecked
from idlegap.io.tables.pieces import columns_of
from idlegap.io.tables.table import Documents

MOST_STRAY_COPIES = 10  # more ids than this in the same two indexes are no accident
_PLACE = pl.concat_str("index", "id", separator="/", ignore_nulls=True)


def _twin_indexes(audited: Audited, documents: Documents) -> list[str]:
    """Return the two indexes that hold the same products, as during a reindex, with the larger one first.

    The list is empty if there are none. Indexes that are named by date do not count: each edit there leaves a copy.
    """
    copies = audited.partitions.documents_with(audited.finding.keys("duplicated"))
    twins = copies.unique(["index", "id"]).filter(pl.col("id").is_duplicated())
    if twins["index"].n_unique() != 2 or twins["id"].n_unique() <= MOST_STRAY_COPIES:
        return []
    written = columns_of(audited.expected.pieces, "index")["index"].drop_nulls().unique()
    if any("*" in name for name in written):
        return []
    sizes = columns_of(documents.pieces, "index").filter(pl.col("index").is_in(twins["index"].implode()))
    return sizes.group_by("index").len().sort("len", "index", descending=True)["index"].to_list()


def _without(documents: Documents, is_left_out: pl.Expr) -> Documents:
    pieces = [lambda piece=piece: piece().filter(~is_left_out.fill_null(False)) for piece in documents.pieces]
    return replace(documents, pieces=list(pieces), count=sum(len(piece()) for piece in pieces))


def compare_own_documents(compare: Callable[[Documents], Audited], documents: Documents, settings: Catalog) -> Audited:
    """Compare the documents. If that shows some which are not to be audited, compare again without them."""
    audited, remarks = compare(documents), []
    others = other_documents(audited, settings).select(_PLACE).to_series().sort()
    if len(others):
        documents = _without(documents, _PLACE.is_in(others.implode()))
        audited = compare(documents)
        remarks.append(Unchecked("other_documents", others[0], len(others)))
    if twins := _twin_indexes(audited, documents):
        audited = compare(_without(documents, pl.col("index") == twins[1]))
        remarks.append(Unchecked("two_indexes", ", ".join(twins)))
    audit = replace(audited.finding, other_documents=tuple(others), remarks=(*audited.finding.remarks, *remarks))
    return replace(audited, finding=audit)
