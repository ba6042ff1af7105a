"""Sorts a service's errors into kinds, and finds the cause of each kind."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar
from zoneinfo import ZoneInfo

from idlegap.causes.groupings import Grouping, groupings_of
from idlegap.causes.hidden_waits import allowing_for_waits
from idlegap.causes.oddities import judge_oddities
from idlegap.causes.result import Cause, CauseVerdict, ErrorKind
from idlegap.causes.suspect import with_suspect
from idlegap.causes.verdict import FEWEST_FAILURES, Assessment, assess, keeps_to_a_timer
from idlegap.core.period import Period
from idlegap.core.status import Unchecked
from idlegap.core.threads import map_at_once
from idlegap.core.timers import KnownTimer
from idlegap.logs.attempts import DATABASE, Error, FailedAttempt, ServerEvents, Service

MOST_JUDGED = 6  # kinds of failure in one service, and as many other kinds; each costs a fit
MOST_LISTED = 50
Kinds = frozenset[Error]
Value = TypeVar("Value")


@dataclass(frozen=True)
class AssessedService:
    """A service, with an assessment of each kind of its failures."""

    service: Service
    assessments: tuple[Assessment, ...]  # on its failures, the commonest first; or one that says that it has none
    other_errors: tuple[FailedAttempt, ...]
    by_error: dict[Error, CauseVerdict]
    doubtful: tuple[Unchecked, ...]


def _commonest(values: Iterable[Value | None]) -> Value | None:
    counts = Counter(filter(None, values))
    return counts.most_common(1)[0][0] if counts else None


def _kinds_of_failure(counts: Counter[Error]) -> list[Kinds]:
    """Return the kinds to assess separately. Rare wordings are assessed together, since they may be one fault."""
    failures = [error for error, _ in counts.most_common() if error.role == "failure"]
    own = [error for error in failures if not error.template or counts[error] >= FEWEST_FAILURES][:MOST_JUDGED]
    rare = frozenset(failures) - set(own)
    kinds = [frozenset([error]) for error in own]
    if rare:
        kinds.append(rare)
    return kinds


def _base(service: Service, kinds: Kinds, grouping: Grouping, zone: ZoneInfo) -> CauseVerdict:
    """Return the verdict's counts and labels, which are known before any cause is fitted."""
    attempts, location = service.groupings[0], grouping.location
    if len(kinds) == 1:
        (error,) = kinds
    else:
        error = Error("failure", "…" if kinds else "")
    return CauseVerdict(
        name=service.name,
        failures=len(grouping.failures),
        successes=attempts.successes,
        successes_from=attempts.successes_from,
        covered=tuple(Period.of_seconds(start, end, zone) for start, end in service.covered.tolist()),
        edits_doubt=service.edits_doubt,
        kind=service.kind,
        is_of_probes=service.is_of_probes,
        error=error.template,
        dead_connection=error.dead_connection,
        subject=error.subject,
        backend=error.backend,
        only_clients=location.clients,
        only_routes=location.routes,
        failures_elsewhere=location.failures_elsewhere,
        symptom=error.symptom if kinds else None,
        has_an_error_text=bool(error.template) and error.symptom != "status",
        client=_commonest(failure.library for failure in grouping.failures),
        ending=_commonest(failure.ending for failure in grouping.failures),
        has_durations=attempts.has_durations,
        is_sampled=service.is_sampled,
    )


def _with_uses_missing(verdict: CauseVerdict, timers: Sequence[KnownTimer]) -> CauseVerdict:
    """Drop the cut-off's lower bound. With some uses missing, every gap may have been shorter than it looks."""
    verdict = replace(
        verdict,
        stopped_after=None,
        stopped_on=(),
        since_last_failure=None,
        cutoff_at_least_seconds=None,
        failures_below_cutoff=0,
    )  # nor is any calm gap sure to be long
    if verdict.cutoff_seconds:
        high = verdict.cutoff_seconds[1]
        suspects = tuple(timer for timer in timers if timer.seconds <= high)
        return replace(verdict, cutoff_seconds=(0, high), suspects=suspects)
    if verdict.cause in ("idle_timeout", "undetermined"):
        return verdict
    rivals: list[Cause] = [verdict.cause, *verdict.also_possible, "idle_timeout"]
    possible = tuple(dict.fromkeys(rivals))
    return replace(verdict, cause="undetermined", also_possible=possible, probabilities={}, fits=())


def _assess(
    service: Service, kinds: Kinds, server: ServerEvents, timers: Sequence[KnownTimer], zone: ZoneInfo
) -> Assessment:
    may_be_its_server = all(
        error.backend in (DATABASE, "") and error.subject in ("connection", None) for error in kinds
    )
    server = server if may_be_its_server else ServerEvents()
    groupings = list(groupings_of(service, kinds, server.restarts, zone.key))
    assessment = allowing_for_waits(assess(_base(service, kinds, groupings[0], zone), groupings, server, timers))
    if service.is_sampled or (service.edits_doubt and "edits" in assessment.verdict.successes_from):
        return replace(assessment, verdict=_with_uses_missing(assessment.verdict, timers))
    return assessment


def assess_service(
    service: Service, server: ServerEvents, timers: Sequence[KnownTimer], zone: ZoneInfo
) -> AssessedService:
    """Find the cause of each kind of error in one service."""

    def assessed(marked: Service, *kinds: Error) -> Assessment:
        return _assess(marked, frozenset(kinds), server, timers, zone)

    oddities = judge_oddities(service, assessed, zone)
    service = oddities.service
    placed = service.groupings[0].failures
    counts = Counter({error: len(indexes) for error, indexes in service.groupings[0].errors.items()})
    of_failures = _kinds_of_failure(counts)
    assessments = dict(zip(of_failures, map_at_once(lambda kinds: assessed(service, *kinds), of_failures), strict=True))
    for error, assessment in oddities.assessments.items():  # their repeats were counted after they were assessed
        failures = tuple(failure for failure in placed if failure.error == error)
        assessments[frozenset([error])] = replace(assessment, grouping=replace(assessment.grouping, failures=failures))
    judged = {error for kinds in assessments for error in kinds}
    others = [error for error, count in counts.most_common() if error not in judged and count >= FEWEST_FAILURES]
    of_others = {frozenset([error]): assessed(service, error) for error in others[:MOST_JUDGED]}
    for kinds, assessment in of_others.items():
        # A line that comes a fixed time after an attempt looks like a race, and may be no attempt at all.
        if keeps_to_a_timer(assessment.verdict) and not assessment.verdict.is_a_race:
            assessments[kinds] = assessment
    assessments = {kinds: with_suspect(assessment) for kinds, assessment in assessments.items()}
    by_error = {error: assessment.verdict for kinds, assessment in (of_others | assessments).items() for error in kinds}
    failing = {error for kinds in assessments for error in kinds}
    other_errors = (*(failure for failure in placed if failure.error not in failing), *service.unmatched_errors)
    if assessments:
        commonest = sorted(assessments.values(), key=lambda assessment: -assessment.verdict.failures)
        undated = (Unchecked("no_durations", amount=one.verdict.failures) for one in commonest if one.needs_durations)
        return AssessedService(service, tuple(commonest), other_errors, by_error, (*oddities.doubtful, *undated))
    calm = assessed(service)
    unexplained = [error for error in other_errors if service.kind == "lookup" or error.error.role == "unknown"]
    if calm.verdict.successes and not unexplained:
        calm = replace(calm, verdict=replace(calm.verdict, cause="none"))
    return AssessedService(service, (calm,), other_errors, by_error, oddities.doubtful)


def _listed(errors: Iterable[FailedAttempt], assessed: AssessedService | None) -> Iterable[ErrorKind]:
    alike: dict[Error, list[FailedAttempt]] = defaultdict(list)
    for failure in errors:
        alike[failure.error].append(failure)
    others = (
        {failure.error for failure in assessed.other_errors}
        if assessed
        else {error for error in alike if not error.dead_connection}
    )
    for error, failures in alike.items():
        verdict = assessed.by_error.get(error, CauseVerdict()) if assessed else CauseVerdict()
        yield ErrorKind(
            template=error.template,
            count=len(failures),
            example=failures[0].text,
            file=failures[0].file,
            line=failures[0].line,
            connection=assessed.service.name if assessed else "",
            is_failure=error not in others,
            dead_connection=error.dead_connection,
            subject=verdict.subject if verdict.name else error.subject,
            backend=error.backend,
            cause=verdict.cause,
            probabilities=verdict.probabilities,
            cutoff_seconds=verdict.cutoff_seconds,
            is_a_hang=verdict.is_of_hangs,
            symptom=verdict.symptom or error.symptom,
            ending=_commonest(failure.ending for failure in failures),
            client=_commonest(failure.library for failure in failures),
            stated_idle_seconds=min(filter(None, (failure.stated_idle for failure in failures)), default=None),
        )


def error_kinds(services: Sequence[AssessedService], unowned: Sequence[FailedAttempt]) -> tuple[ErrorKind, ...]:
    """List the kinds of error: failures first, and then the commonest."""
    kinds = list(_listed(unowned, None))
    for assessed in services:
        kinds += _listed((*assessed.service.groupings[0].failures, *assessed.service.unmatched_errors), assessed)
    return tuple(sorted(kinds, key=lambda kind: (not kind.is_failure, -kind.count))[:MOST_LISTED])
