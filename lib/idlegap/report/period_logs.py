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


def days_of(verdicts: list[CauseVerdict], period: Period) -> list[Day]:
    """Return each service's daily counts in a period. A service with several verdicts counts once."""
    services = {verdict.name: verdict for verdict in reversed(verdicts)}.values()
    return [day for verdict in services for day in verdict.days if period.contains_day(day.day)]


@dataclass(frozen=True)
class PeriodLogs:
    """The diagnosis of all the logs, with the parts of it that fall in one period."""

    diagnosis: Diagnosis
    period: Period
    catalog: Catalog

    def within(self, by_day: dict[date, int]) -> dict[date, int]:
        """Return the counts of the period's days."""
        return {day: count for day, count in by_day.items() if self.period.contains_day(day)}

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
        return days_of(self.verdicts, self.period)

    @property
    def other_attempts(self) -> int:
        """How many of the attempts were web requests or polls."""
        others = [verdict for verdict in self.verdicts if verdict.is_of_requests or "polls" in verdict.successes_from]
        return min(self.attempts, sum(day.lookups for day in days_of(others, self.period)))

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
        brief = replace(lead.without_names(), gaps=(), gaps_since=(), days=(), covered=(), suspects=())
        return brief if lead.failures else None
