"""The part of a diagnosis that falls in one period. Each weekly figure is measured from it."""

from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property

from idlegap.causes.result import AffectedProduct, CauseVerdict, Day, Diagnosis, Failure
from idlegap.causes.unchecked import active_in, least_covered_seconds
from idlegap.core.case import Catalog
from idlegap.core.period import Period
from idlegap.core.status import Trouble, TroubleKind
from idlegap.logs.events import Incident, Stall
from idlegap.report.public_text import is_product_key, public_hits


@dataclass(frozen=True)
class PeriodLogs:
    """The diagnosis of all the logs, with the parts of it that fall in one period."""

    diagnosis: Diagnosis
    period: Period
    catalog: Catalog

    def total(self, by_day: dict[date, int]) -> int:
        """Add up the counts of the period's days."""
        return sum(count for day, count in by_day.items() if self.period.contains_day(day))

    def count(self, kind: TroubleKind) -> int:
        """Return how much of one kind of the diagnosis's troubles came in the period."""
        return sum(one.count for one in self.troubles if one.kind == kind)

    @cached_property
    def troubles(self) -> list[Trouble]:
        return [trouble for trouble in self.diagnosis.troubles if trouble.is_in(self.period)]

    def overlaps(self, span: Period) -> bool:
        return span.start < self.period.end and span.end >= self.period.start

    @cached_property
    def failures(self) -> list[Failure]:
        return [failure for failure in self.diagnosis.failures if failure.time in self.period]

    @property
    def hits(self) -> tuple[AffectedProduct, ...]:
        """The products that a failure affected, with only the keys that are safe to publish."""
        hits = [hit for hit in self.diagnosis.hits if hit.time in self.period]
        return public_hits(hits, lambda hit: is_product_key(hit.parameter, self.catalog))

    @property
    def stalls(self) -> list[Stall]:
        return [stall for stall in self.diagnosis.stalls if self.overlaps(stall.span)]

    @property
    def fixes_by_hand(self) -> list[Incident]:
        return [incident for incident in self.diagnosis.incidents if incident.time in self.period]

    @cached_property
    def verdicts(self) -> list[CauseVerdict]:
        """The verdicts on the services that ran in this period or the one before."""
        return active_in(self.diagnosis, self.period)

    @property
    def days(self) -> list[Day]:
        """Each service's daily counts. A service with several verdicts counts once."""
        services = {verdict.name: verdict for verdict in reversed(self.verdicts)}.values()
        return [day for verdict in services for day in verdict.days if self.period.contains_day(day.day)]

    @property
    def attempts(self) -> int:
        """How many attempts were seen. It is 0 if a failing service shows no successes, whatever the others show."""
        if any(verdict.failures and not verdict.successes for verdict in self.verdicts):
            return 0
        return sum(day.lookups for day in self.days)

    @cached_property
    def covered_seconds(self) -> float:
        return least_covered_seconds(self.diagnosis, self.period)

    @property
    def public_verdict(self) -> CauseVerdict | None:
        """The leading verdict without names or error text, if anything has failed."""
        lead = self.diagnosis.lead
        return replace(lead.without_names(), gaps=(), days=(), covered=(), suspects=()) if lead.failures else None
