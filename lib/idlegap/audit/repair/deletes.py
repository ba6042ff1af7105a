"""Decides which orphans may be deleted, and writes the requests that delete them and that put them back."""

import json
from datetime import datetime, timedelta
from typing import Any

import polars as pl

from idlegap.audit.audited import Audited, Partitions
from idlegap.audit.classifier import Classifier
from idlegap.audit.expected.documents import KEY
from idlegap.audit.result import Audit, Product, WhyHeld, WhyLeft
from idlegap.audit.values import parse_time
from idlegap.core.case import Catalog
from idlegap.io.tables.table import EXACT_JSON

MOST_DELETES, MOST_SHARE_DELETED = 10, 0.05  # more than both looks like the wrong database
NEWEST_ROWS = 1000  # enough to get past a few rows that are dated in the future


def why_not_deleted(orphan: Product, settings: Catalog) -> WhyLeft | None:
    """Return why an orphan may not be deleted, or None if the pipeline or the user says that it should be gone."""
    match orphan.reason:
        case "not_deleted" | "deactivated":
            return None
        case "deleted" | "no_longer_made":
            return None if settings.only_writer else "other_writers"
        case "filtered_out" | "foreign":
            return orphan.reason
    return "not_confirmed"


def _newest_edit(audited: Audited, classifier: Classifier) -> datetime | None:
    """Return the latest edit time of any expected product, other than one in the future."""
    frames = (piece().drop_nulls("edited") for piece in audited.expected.pieces)
    texts = pl.concat([frame["edited"].unique().top_k(NEWEST_ROWS) for frame in frames]).top_k(NEWEST_ROWS)
    times = (parse_time(text, classifier.zone) for text in texts)
    return max((time for time in times if time and time <= classifier.now), default=None)


def _is_newer_than_the_rows(orphan: Product, document: Any, newest: datetime | None, classifier: Classifier) -> bool:
    """Return whether a document shows an edit that the database has not seen, as an older copy of it would not."""
    copied = classifier.copied_edit_time(document)
    if copied and orphan.edited_at:
        return (copied - orphan.edited_at).total_seconds() >= 1
    lag = timedelta(seconds=classifier.settings.lag_seconds)
    edited = copied or (orphan.written_at and orphan.written_at - lag)
    latest_row = max(filter(None, (newest, orphan.edited_at)), default=None)
    return bool(edited and latest_row and (edited - latest_row).total_seconds() >= 1)


def held_deletes(orphans: list[Product], audited: Audited, classifier: Classifier) -> dict[str, WhyHeld]:
    """Return those of the orphans that are held back although they may be deleted, each with the reason."""
    if not orphans:
        return {}
    keys = [orphan.key for orphan in orphans]
    index_size = sum(len(piece()) for piece in audited.partitions.all_indexed)
    if len(keys) > max(MOST_DELETES, MOST_SHARE_DELETED * index_size):
        return dict.fromkeys(keys, "too_many_deletes")
    if audited.mapping.excludes or audited.mapping.includes:
        return dict.fromkeys(keys, "cannot_undo")
    newest = _newest_edit(audited, classifier)
    sources = dict(audited.partitions.documents_with(keys)[KEY, "source"].rows())
    return {
        orphan.key: "newer_than_rows"
        for orphan in orphans
        if _is_newer_than_the_rows(orphan, EXACT_JSON.decode(sources[orphan.key]), newest, classifier)
    }


def keys_with_sequence_numbers(keys: list[str], partitions: Partitions) -> set[str]:
    """Return those of the documents for which a delete can be made conditional."""
    return set(partitions.documents_with(keys).drop_nulls(["index", "id", "seq_no", "primary_term"])[KEY])


def _deleted(audit: Audit, partitions: Partitions) -> list[dict[str, Any]]:
    return partitions.documents_with(audit.repair.deleted).sort("index", "id").to_dicts()


def _action(name: str, document: dict[str, Any], **options: Any) -> str:
    routing = {"routing": document["routing"]} if document["routing"] else {}
    return json.dumps({name: {"_index": document["index"], "_id": document["id"], **routing, **options}}) + "\n"


def delete_requests(audit: Audit, partitions: Partitions) -> str:
    """Return a `_bulk` body that deletes each of the plan's documents, if it is still the one that the audit saw."""
    return "".join(
        _action("delete", document, if_seq_no=document["seq_no"], if_primary_term=document["primary_term"])
        for document in _deleted(audit, partitions)
    )


def undo_requests(audit: Audit, partitions: Partitions) -> str:
    """Return a `_bulk` body that puts the deleted documents back, and overwrites none that has been written since."""
    lines = []
    for document in _deleted(audit, partitions):
        # The source has been through the index's ingest pipeline once already.
        lines.append(_action("create", document, pipeline="_none"))
        lines.append(document["source"].replace("\r", " ").replace("\n", " ") + "\n")
    return "".join(lines)
