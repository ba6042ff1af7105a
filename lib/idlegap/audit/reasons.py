"""Finds why each product is damaged, and since when, as far as the logs and the pipeline show."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from msgspec import structs

from idlegap.audit.result import Audit, Product
from idlegap.causes.result import Diagnosis
from idlegap.core.case import Catalog
from idlegap.logs.events import Rejection

# How long after a document's @timestamp a logged failure still counts as its cause.
NAMED_FAILURE_SECONDS = 120  # if the warning names the product
UNNAMED_FAILURE_SECONDS = 5  # if the warning names no product
ROUNDING_SECONDS = 1  # a failure may seem this much earlier than its edit or event, since times are rounded


def with_unwatched_tables(audit: Audit, tables_by_field: Mapping[str, Collection[str]], settings: Catalog) -> Audit:
    """Return the audit with a reason for each stale product that an edit to an unwatched table explains.

    A document that is as new as its row can differ only through an edit that the watermark does not see.
    `tables_by_field` has the unwatched tables behind each field. It is empty unless a watermark was seen.
    """
    lookups = [lookup.field.lower() for lookup in settings.all_lookups]

    def tables_of(label: str) -> set[str]:
        related = (
            name for name in tables_by_field if f"{label}.".startswith(f"{name}.") or name.startswith(f"{label}.")
        )
        return {table for name in related for table in tables_by_field[name]}

    def explained(product: Product) -> Product:
        if product.state != "stale" or product.is_behind or not product.edited_at:
            return product
        tables = [tables_of(label) for label in product.fields]
        detail = ", ".join(sorted(set().union(*tables)))
        is_polled = detail or product.written_at  # Logstash stamps each document
        if is_polled and all(label.partition(".")[0] in lookups for label in product.fields):
            return structs.replace(product, reason="variant_only", detail=detail)
        return structs.replace(product, reason="unwatched_table", detail=detail) if all(tables) else product

    return replace(audit, products=tuple(map(explained, audit.products)))


def _latest_near(times: Iterable[datetime], moment: datetime | None, before: float, after: float) -> datetime | None:
    """Return the latest of `times` from `before` seconds before `moment` to `after` seconds after it."""
    if moment is None:
        return None
    near = (time for time in times if -before <= time.timestamp() - moment.timestamp() <= after)
    return max(near, default=None)


class _LogReasons:
    """The failures, rejections and stalls in the logs, arranged to explain one product at a time."""

    def __init__(self, diagnosis: Diagnosis, lag_seconds: float, as_of: datetime | None) -> None:
        self.diagnosis, self.lag_seconds, self.as_of = diagnosis, lag_seconds, as_of
        self.failed: dict[str | None, list[datetime]] = defaultdict(list)
        for hit in diagnosis.hits:
            self.failed[hit.key].append(hit.time)
        self.rejected: dict[str | None, list[Rejection]] = defaultdict(list)
        for rejection in diagnosis.rejected:
            self.rejected[rejection.key].append(rejection)

    def _rejection(self, product: Product) -> Rejection | None:
        """Return the product's first rejection since both its row's edit and its current document."""
        since = [moment.timestamp() for moment in (product.edited_at, product.written_at) if moment]
        rejections = self.rejected[product.key.rpartition("/")[2]] or self.rejected[product.key]
        later = (
            rejection
            for rejection in rejections
            if rejection.time.timestamp() >= max(since, default=0) - ROUNDING_SECONDS
        )
        return next((rejection for rejection in later if not self.as_of or rejection.time <= self.as_of), None)

    def _is_stalled(self, edited: datetime) -> bool:
        """Return whether failing polls kept this edit out of the index.

        The first poll after a stall catches up, so only a stall that lasted until the read counts.
        """
        due = edited + timedelta(seconds=self.lag_seconds)
        lasting = (stall for stall in self.diagnosis.stalls if not stall.end or (self.as_of and stall.end > self.as_of))
        return any(stall.start <= due for stall in lasting)

    def _was_quiet(self, edited: datetime) -> bool:
        """Return whether the logs cover the lag after this edit, and show no stall or unattributed failure in it."""
        due = edited + timedelta(seconds=self.lag_seconds)
        spans = (span for verdict in self.diagnosis.connections for span in verdict.covered)
        unnamed = [*self.failed[None], *(rejection.time for rejection in self.rejected[None])]
        is_in_a_stall = any(stall.start <= due and edited <= (stall.end or edited) for stall in self.diagnosis.stalls)
        is_covered = any(edited in span and due <= span.end for span in spans)
        return (
            is_covered and not is_in_a_stall and not _latest_near(unnamed, edited, ROUNDING_SECONDS, self.lag_seconds)
        )

    def _overwritten(self, product: Product) -> Product:
        failures, written = self.failed[product.row_key or product.key], product.written_at
        at = _latest_near(failures, written, UNNAMED_FAILURE_SECONDS, NAMED_FAILURE_SECONDS)
        if at is None:
            at = _latest_near(self.failed[None], written, ROUNDING_SECONDS, UNNAMED_FAILURE_SECONDS)
        if at is None and written is None:
            at = _latest_near(failures, product.edited_at, ROUNDING_SECONDS, self.lag_seconds)
        return structs.replace(product, reason="overwritten", since=at, since_is_exact=True) if at else product

    def explained(self, product: Product) -> Product:
        edited = product.edited_at
        if product.state == "broken" and (overwritten := self._overwritten(product)).reason:
            return overwritten
        if product.state not in ("stale", "missing") and not (product.state == "broken" and product.is_behind):
            return product
        if rejection := self._rejection(product):
            return structs.replace(
                product, reason="rejected", since=rejection.time, since_is_exact=True, detail=rejection.reason
            )
        if not (product.is_behind and edited):
            return product
        if at := _latest_near(self.failed[product.row_key or product.key], edited, ROUNDING_SECONDS, self.lag_seconds):
            return structs.replace(product, reason="dropped", since=at, since_is_exact=True)
        if self._is_stalled(edited):
            return structs.replace(product, reason="stalled", since=edited)
        if self._was_quiet(edited):
            return structs.replace(product, reason="not_polled", since=edited)
        return product


def with_log_reasons(audit: Audit, diagnosis: Diagnosis, lag_seconds: float) -> Audit:
    """Return the audit with the reason and the start of each product's damage, where the logs show them."""
    logs = _LogReasons(diagnosis, lag_seconds, None if "no_read_time" in audit.cannot_know else audit.as_of)
    return replace(audit, products=tuple(map(logs.explained, audit.products)))


def with_start_times(audit: Audit) -> Audit:
    """Return the audit with a time for all damage that the logs did not date. It is at least that old."""

    def wrong_by(product: Product) -> datetime | None:
        if product.reason == "overwritten" and product.written_at:
            return product.written_at
        # A missing document may have been deleted after the edit, so the edit does not date that damage.
        edited = product.edited_at if product.is_behind and product.state != "missing" else None
        # An edit dates the damage only if it came after the document was written, and before the index was read.
        if edited and (product.written_at or edited) <= edited <= (audit.as_of or edited):
            return edited.astimezone(ZoneInfo(audit.timezone))
        return None if "no_read_time" in audit.cannot_know else audit.as_of

    undated = {product.key for product in audit.damaged if product.since is None}
    products = (structs.replace(one, since=wrong_by(one)) if one.key in undated else one for one in audit.products)
    return replace(audit, products=tuple(products))
