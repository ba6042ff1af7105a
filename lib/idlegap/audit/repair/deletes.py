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
from idlegap.io.tables.pieces import Piece
from idlegap.io.tables.table import EXACT_JSON

MOST_DELETES, MOST_SHARE_DELETED = 10, 0.05  # more than both looks like the wrong database
MOST_SKIPPED_KEYS = 10  # a table skips a number whenever an insert is rolled back
NEWEST_ROWS = 1000  # enough to get past a few rows that are dated in the future
_WRITTEN = pl.col("source").cast(pl.String).str.json_path_match("$['@timestamp']")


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


def _latest_of_correct(pieces: list[Piece], time: pl.Expr, audited: Audited, classifier: Classifier) -> datetime | None:
    """Return the latest of these times among the products that are correct, other than one in the future.

    An edit that the index lacks may have been made in a copy of the database.
    """
    is_correct = ~pl.col(KEY).is_in([product.key for product in audited.finding.products])
    columns = (piece().filter(is_correct).select(time).to_series().drop_nulls() for piece in pieces)
    texts = pl.concat([column.unique().top_k(NEWEST_ROWS) for column in columns]).top_k(NEWEST_ROWS)
    times = (parse_time(text, classifier.zone) for text in texts)
    return max((time for time in times if time and time <= classifier.now), default=None)


def _next_keys(orphans: list[Product], audited: Audited) -> set[str]:
    """Return the orphans whose keys carry on where the table's numbers end, as those of newer products would."""
    numbers = {one.key: int(one.row_key) for one in orphans if one.row_key and one.row_key.isdecimal()}
    keys = (piece()["product"].cast(pl.Int64, strict=False).top_k(1) for piece in audited.partitions.all_expected)
    highest = max(pl.concat(keys).drop_nulls(), default=0)
    beyond = {key: number for key, number in numbers.items() if number > highest}
    return set(beyond) if beyond and min(beyond.values()) <= highest + MOST_SKIPPED_KEYS else set()


def _edit_time(orphan: Product, document: Any, classifier: Classifier) -> datetime | None:
    """Return the earliest time at which the edit that a document shows can have been made."""
    lag = timedelta(seconds=classifier.settings.lag_seconds)
    return classifier.copied_edit_time(document) or (orphan.written_at and orphan.written_at - lag)


def _is_later(one: datetime | None, other: datetime | None) -> bool:
    return bool(one and other and (one - other).total_seconds() >= 1)


def held_deletes(
    orphans: list[Product], audited: Audited, classifier: Classifier, database_is_behind: bool
) -> dict[str, WhyHeld]:
    """Return those of the orphans that are held back although they may be deleted, each with the reason.

    `database_is_behind` says that some other document holds a later edit than its own row.
    """
    if not orphans:
        return {}
    keys = [orphan.key for orphan in orphans]
    index_size = sum(len(piece()) for piece in audited.partitions.all_indexed)
    if len(keys) > max(MOST_DELETES, MOST_SHARE_DELETED * index_size):
        return dict.fromkeys(keys, "too_many_deletes")
    if audited.mapping.excludes or audited.mapping.includes:
        return dict.fromkeys(keys, "cannot_undo")
    sources = audited.partitions.documents_with(keys)[KEY, "source"].rows()
    documents = {key: EXACT_JSON.decode(source) for key, source in sources}
    newest = _latest_of_correct(audited.partitions.all_expected, pl.col("edited"), audited, classifier)
    last_written = None if newest else _latest_of_correct(audited.partitions.all_indexed, _WRITTEN, audited, classifier)
    next_keys = _next_keys(orphans, audited)
    held: dict[str, WhyHeld] = {}
    for orphan in orphans:
        copied = classifier.copied_edit_time(documents[orphan.key])
        edited = _edit_time(orphan, documents[orphan.key], classifier)
        if copied and orphan.edited_at:
            is_newer = _is_later(copied, orphan.edited_at)
        elif edited and newest:
            is_newer = _is_later(edited, max(newest, orphan.edited_at or newest))
        else:
            may_be_new = orphan.key in next_keys or _is_later(orphan.written_at, last_written)
            is_newer = may_be_new and orphan.reason == "deleted"
        if is_newer:
            held[orphan.key], database_is_behind = "newer_than_rows", True
        elif not edited and orphan.reason == "deactivated":
            # If the product is switched on again, its document may stay the same, sequence number and all.
            held[orphan.key] = "undated"
    if database_is_behind:
        return {key: held.get(key, "older_database") for key in keys}
    return held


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
