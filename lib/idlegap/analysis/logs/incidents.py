"""What the fixed-by-hand list shows, alone and beside the failures."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from math import exp, lgamma, log

from idlegap.model.findings.diagnosis import Cluster, Failure, Incident

EARLY_HOURS = 2
NOTICED_WITHIN = timedelta(hours=24)
ROUNDING = timedelta(minutes=5)  # people write 8h15 for 8:17


def link(incidents: Sequence[Incident], failures: Sequence[Failure]) -> tuple[Incident, ...]:
    """Each entry with the latest failure before it, preferring one that no other entry has taken."""
    taken: set[Failure] = set()
    linked = []
    for incident in sorted(incidents, key=lambda one: one.time):
        latest = incident.time + (ROUNDING if incident.has_time_of_day else timedelta(days=1))
        before = [one for one in failures if latest - NOTICED_WITHIN <= one.time <= latest and not one.in_poller]
        together = [one for one in before if before[-1].time - one.time <= ROUNDING and one not in taken]
        failure = (together or before)[-1] if before else None
        taken.update([failure] if failure else [])
        linked.append(replace(incident, failure=failure.time if failure else None))
    return tuple(linked)


def _chance_of_at_least(observed: int, out_of: int, share: float) -> float:
    if not 0 < share < 1:
        return float(share >= 1 or observed == 0)

    def exactly(count: int) -> float:
        ways = lgamma(out_of + 1) - lgamma(count + 1) - lgamma(out_of - count + 1)
        return exp(ways + count * log(share) + (out_of - count) * log(1 - share))

    return min(sum(map(exactly, range(observed, out_of + 1))), 1.0)


def _cluster(observed: int, out_of: int, share: float) -> Cluster | None:
    return Cluster(observed, out_of, share, _chance_of_at_least(observed, out_of, share)) if out_of else None


def early_in_the_day(incidents: Sequence[Incident], working_hours: tuple[int, int]) -> Cluster | None:
    # Several entries in one hour are one occasion, and the working day holds every entry.
    hours = [hour for _, hour in {(one.time.date(), one.time.hour) for one in incidents if one.has_time_of_day}]
    opens, closes = min([working_hours[0], *hours]), max([working_hours[1], *(hour + 1 for hour in hours)])
    early_until = min(working_hours[0] + EARLY_HOURS, closes)
    share = (early_until - opens) / max(closes - opens, 1)
    return _cluster(sum(hour < early_until for hour in hours), len(hours), share)


def after_weekends(incidents: Sequence[Incident]) -> Cluster | None:
    weekdays = [day.weekday() for day in {one.time.date() for one in incidents} if day.weekday() < 5]
    return _cluster(weekdays.count(0), len(weekdays), 1 / 5)
