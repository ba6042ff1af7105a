"""Why each product is damaged, and since when, as far as the logs and the table show."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

import polars as pl

from idlegap.analysis.audit.catalogue import Catalogue
from idlegap.analysis.audit.judge import Judge, name_of
from idlegap.analysis.audit.values import moment_of
from idlegap.model.case import Catalog
from idlegap.model.findings.audit import Audit, Product
from idlegap.model.findings.diagnosis import Diagnosis

WRITTEN_WITHIN = 120  # seconds between an event's own stamp and the warning for it
UNNAMED_WITHIN = 5  # the same, where the warning names no product


def with_table(audit: Audit, asked: Collection[str], in_table: Mapping[str, str | None], judge: Judge) -> Audit:
    """Orphans, told apart by an unfiltered read: deleted, or only left out by the statement."""
    present = {key.lower().rstrip(): edited for key, edited in in_table.items()}  # as a collation would match them

    def told(product: Product) -> Product:
        key = product.key.lower().rstrip()
        if key not in present and key.lstrip("0") not in present:
            return product if product.reason == "foreign" else replace(product, reason="deleted")
        product = replace(product, reason=None)
        if product.fields:  # it is in the table, and its lookup failed
            return replace(product, state="broken", important=True)
        if judge.is_recent(moment_of(present.get(key), judge.zone)):
            # A margin holds it back.
            return replace(product, state="pending", edited_at=moment_of(present[key], judge.zone))
        return replace(product, reason="filtered_out")

    return replace(audit, products=tuple(told(one) if one.key in asked else one for one in audit.products))


def with_logs(audit: Audit, diagnosis: Diagnosis, settings: Catalog) -> Audit:
    lag_seconds, lookups = settings.lag_seconds, {one.field for one in settings.all_lookups}
    failed: dict[str | None, list[datetime]] = defaultdict(list)
    for hit in diagnosis.hits:
        failed[hit.key].append(hit.time)
    covered = [span for connection in diagnosis.connections for span in connection.covered]

    def near(times: list[datetime], moment: datetime | None, before: float, after: float) -> datetime | None:
        return max(
            (one for one in times if moment and -before <= one.timestamp() - moment.timestamp() <= after), default=None
        )

    def explained(product: Product) -> Product:
        own = failed[product.row_key or product.key]
        edited, written = product.edited_at, product.written_at
        if product.state == "broken":
            at = near(own, written, UNNAMED_WITHIN, WRITTEN_WITHIN) or near(failed[None], written, 1, UNNAMED_WITHIN)
            at = at or (None if written else near(own, edited, 1, lag_seconds))
            return replace(product, reason="overwritten" if at else None, since=at or written)
        if product.state not in ("stale", "missing"):
            return product
        if product.is_behind and (at := near(own, edited, 1, lag_seconds)):
            return replace(product, reason="dropped", since=at)
        if product.is_behind and edited:
            watched = any(
                edited in span and span.end.timestamp() - edited.timestamp() >= lag_seconds for span in covered
            )
            # No poll ran during a stall, and one that lasts has yet to reach any later edit.
            due = edited + timedelta(seconds=lag_seconds)
            stalled = any(stall.start <= due and edited <= (stall.end or edited) for stall in diagnosis.stalls)
            is_clear = watched and not stalled and not near(failed[None], edited, 1, lag_seconds)
            known = is_clear or product.state == "stale"  # a missing document may have been deleted later
            return replace(product, reason="not_polled" if is_clear else None, since=edited if known else None)
        only_children = all("." in label or label in lookups for label in product.fields)
        return replace(product, reason="variant_only") if edited and only_children else product

    return replace(audit, products=tuple(map(explained, audit.products)))


def healed(audit: Audit, diagnosis: Diagnosis, catalogues: Sequence[Catalogue], settings: Catalog) -> dict[str, str]:
    """The products whose last failure came before the read, and which the audit checked and found sound."""
    last = {one.key: one.time for one in diagnosis.hits if one.key}
    listed, key = {one.row_key or one.key for one in audit.products}, settings.key.lower()
    keys = [one for one, time in last.items() if one not in listed and audit.as_of and time < audit.as_of]
    frames = (
        one.frame.filter(pl.col(key).is_in(keys)) for one in catalogues if key in one.frame.columns and one.lookups
    )
    return {row[key]: name_of(row) for frame in frames for row in frame.iter_rows(named=True)}
