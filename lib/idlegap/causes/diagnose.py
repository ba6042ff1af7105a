"""Builds the diagnosis: one verdict for each kind of error in each service."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from math import isnan
from zoneinfo import ZoneInfo

import numpy as np

from idlegap.causes import incidents as by_hand
from idlegap.causes import tallies
from idlegap.causes.error_kinds import AssessedService, assess_service, error_kinds
from idlegap.causes.hosts import hosts_with_missing_data
from idlegap.causes.known_causes import CAUSES
from idlegap.causes.result import TIMERS, AffectedProduct, CauseVerdict, Diagnosis, Failure
from idlegap.causes.unchecked import unchecked_items
from idlegap.causes.verdict import Assessment
from idlegap.core.case import Case
from idlegap.core.period import Period, to_datetime
from idlegap.core.timers import KNOWN_TIMERS, KnownTimer
from idlegap.logs.attempts import FailedAttempt
from idlegap.logs.events import Incident
from idlegap.logs.traffic import Traffic


@dataclass(frozen=True)
class Diagnosed:
    """A diagnosis, with the assessed services that it was built from."""

    finding: Diagnosis
    services: tuple[AssessedService, ...]


def _rank(verdict: CauseVerdict) -> tuple[int, ...]:
    """Return a sort key that puts first what fails in the period, and then dead connections and timers."""
    is_ours = bool(verdict.failures and verdict.dead_connection) or verdict.cause in TIMERS
    timer_goes_on = verdict.cause in TIMERS and not verdict.stopped_after
    # Such as an error log with nothing to report, which no failure joins to its access log.
    shows_no_attempt = verdict.kind == "application" and not (verdict.failures or verdict.successes)
    return (
        not verdict.failures_in_period,
        not is_ours,
        not timer_goes_on,
        -verdict.failures,
        shows_no_attempt,
        verdict.cause == "none",
        -verdict.successes,
    )


def _counted_in(period: Period | None, assessment: Assessment) -> Assessment:
    start = period.start.timestamp() if period else -np.inf
    count = sum(failure.time >= start for failure in assessment.grouping.failures)
    repeats = sum(failure.cached_repeats for failure in assessment.grouping.failures if failure.time >= start)
    return replace(assessment, verdict=replace(assessment.verdict, failures_in_period=count, cached_repeats=repeats))


def _not_known_to_be_well(assessment: Assessment) -> Assessment:
    """Withdraw the verdict that nothing failed, from requests that may have waited for failed validations."""
    verdict = assessment.verdict
    if verdict.cause == "none" and verdict.is_of_requests:
        verdict = replace(verdict, cause="undetermined", also_possible=tuple(CAUSES))
    return replace(assessment, verdict=verdict)


def _of_undated(errors: Sequence[FailedAttempt]) -> tuple[CauseVerdict, ...]:
    """Return the verdict on errors that have no dates. It says what died, and leaves the cause open."""
    if not errors:
        return ()
    first = max(errors, key=lambda error: (bool(error.error.dead_connection), bool(error.error.subject)))
    error = first.error
    return (
        CauseVerdict(
            first.file,
            also_possible=tuple(CAUSES),
            kind="application",
            dead_connection=error.dead_connection,
            subject=error.subject,
            backend=error.backend,
            client=first.library,
            ending=first.ending,
        ),
    )


def _failed_otherwise(services: Iterable[AssessedService]) -> list[FailedAttempt]:
    """Return the requests that failed on an error which names its own cause, such as a refused connect."""
    found = []
    for assessed in services:
        if assessed.service.kind == "application" and not assessed.service.is_of_probes:
            placed = assessed.service.groupings[0].failures
            left = {id(error) for error in assessed.other_errors if error.error.role != "unknown"}
            found += [failure for failure in placed if id(failure) in left]
    return found


def _failures(assessment: Assessment, in_poller: bool, zone: ZoneInfo) -> Iterator[Failure]:
    grouping, are_hangs = assessment.grouping, assessment.verdict.is_of_hangs
    gaps = grouping.failure_gaps.tolist()
    for failure, gap, closed_by in zip(grouping.failures, gaps, assessment.server.closed_by, strict=True):
        idle = gap if failure.stated_idle is None else failure.stated_idle
        yield Failure(
            time=to_datetime(failure.time, zone),
            idle_seconds=None if isnan(idle) else round(idle, 3),
            key=failure.key,
            closed_by=closed_by,
            connection=assessment.verdict.name,
            parameter=failure.parameter,
            in_poller=in_poller,
            cached_repeats=failure.cached_repeats,
            file=failure.file,
            line=failure.line,
            error=failure.text,
            dead_connection=None if are_hangs else failure.error.dead_connection,
            is_a_hang=are_hangs,
        )


def _by_day(errors: Iterable[FailedAttempt], zone: ZoneInfo) -> dict[date, int]:
    return dict(Counter(to_datetime(time, zone).date() for time in sorted(error.time for error in errors)))


def diagnose(seen: Traffic, case: Case, incidents: Sequence[Incident], period: Period | None) -> Diagnosed:
    """Assess every service, and gather the verdicts, the failures and the counts into one diagnosis."""
    zone, timers = case.zone, (*(KnownTimer(timer.name, timer.seconds, True) for timer in case.timers), *KNOWN_TIMERS)
    services = tuple(assess_service(service, seen.server, timers, zone) for service in seen.services)
    assessments = [_counted_in(period, assessment) for assessed in services for assessment in assessed.assessments]
    if seen.failed_validations:
        assessments = list(map(_not_known_to_be_well, assessments))
    assessments.sort(key=lambda assessment: _rank(assessment.verdict))
    failures = [
        failure
        for assessed in services
        for assessment in assessed.assessments
        for failure in _failures(assessment, assessed.service.kind == "poller", zone)
    ]
    failures.sort(key=lambda failure: failure.time.timestamp())

    def errors_in(*kinds: str) -> list[FailedAttempt]:
        return [error for assessed in services if assessed.service.kind in kinds for error in assessed.other_errors]

    in_lookups, of_no_connection = errors_in("lookup"), [*errors_in("application"), *seen.errors_without_service]
    others = [*in_lookups, *errors_in("poller"), *of_no_connection]
    applications = (assessed.service for assessed in services if assessed.service.kind == "application")
    unplaced = [
        *(error for service in applications for error in service.unmatched_errors),
        *seen.errors_without_service,
    ]
    probes = [assessed.service for assessed in services if assessed.service.is_of_probes]
    untracked_polls = sum(warning.polls for warning in seen.untracked)
    until = period.end.timestamp() if period else np.inf
    linked = by_hand.link([incident for incident in incidents if incident.time.timestamp() < until], failures)
    noticed = {incident.failure for incident in linked}
    found = Diagnosis(
        timezone=case.timezone,
        failures=tuple(failures),
        connections=tuple(assessment.verdict for assessment in assessments) or _of_undated(seen.undated_errors),
        errors=error_kinds(services, (*seen.undated_errors, *seen.errors_without_service)),
        undated_requests=seen.undated_requests,
        logs_without_attempts=seen.logs_without_attempts,
        points=tallies.points(assessments[0].grouping) if assessments else None,
        server_idle_closes=len(seen.server.idle_closes),
        recovered=seen.recovered,
        other_errors=seen.server.errors + untracked_polls + sum(error.is_database_error for error in others),
        failed_lookups=tuple(
            AffectedProduct(to_datetime(error.time, zone), error.key, error.parameter)
            for error in sorted(in_lookups, key=lambda error: error.time)
        ),
        unrecognised_errors=seen.unrecognised,
        unexplained_errors_by_day=_by_day((error for error in of_no_connection if error.error.role == "unknown"), zone),
        failed_connects_by_day=_by_day((error for error in unplaced if error.error.role == "no_connection"), zone),
        other_failures_by_day=_by_day(_failed_otherwise(services), zone),
        failed_probes_by_day=_by_day(
            (failure for service in probes for failure in service.groupings[0].failures), zone
        ),
        failed_validations_by_day=_by_day(seen.failed_validations, zone),
        abandoned=sum(
            assessed.service.groupings[0].unanswered
            for assessed in services
            if assessed.assessments[0].verdict.is_of_requests
        ),
        stalls=seen.stalls,
        rejected=seen.rejected,
        untracked=seen.untracked,
        logs_read=seen.logs_read,
        logs_cover=seen.covers,
        empty_files=seen.empty_files,
        incidents=linked,
        unnoticed_failures=sum(failure.time not in noticed for failure in failures)
        if incidents and assessments
        else None,
        early_in_the_day=by_hand.early_in_the_day(linked, case.incidents.working_hours),
        after_weekends=by_hand.after_weekends(linked),
        inputs=seen.inputs,
        unchecked=(*seen.unchecked, *(item for assessed in services for item in assessed.doubtful)),
        period=period,
    )
    silent = hosts_with_missing_data(seen.services, period, zone)
    return Diagnosed(replace(found, unchecked=(*found.unchecked, *unchecked_items(found, period), *silent)), services)
