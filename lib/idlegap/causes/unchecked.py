"""What a diagnosis could not check."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from idlegap.causes.result import TIMERS, CauseVerdict, Diagnosis
from idlegap.core.period import MAX_LOG_GAP_SECONDS, Period
from idlegap.core.status import Unchecked


def _missing_seconds(verdict: CauseVerdict) -> float:
    """Return how many seconds of log are missing, counting only those after the failures stopped."""
    since = verdict.stopped_after.timestamp() if verdict.stopped_after else 0
    missing = ((before.end.timestamp(), after.start.timestamp()) for before, after in pairwise(verdict.covered))
    return sum(end - start for start, end in missing if end > since)


def active_in(found: Diagnosis, period: Period) -> list[CauseVerdict]:
    """Return the verdicts on services with logs in this period or the one before, even if they fell silent."""
    lately = Period(period.before().start, period.end)
    return [verdict for verdict in found.connections if lately.seconds_within(verdict.covered)]


def watched_in(found: Diagnosis, period: Period) -> list[CauseVerdict]:
    """Return the active verdicts whose logs show attempts."""
    return [verdict for verdict in active_in(found, period) if verdict.failures or verdict.successes]


def least_covered_seconds(found: Diagnosis, period: Period) -> float:
    """Return how many seconds of the period the worst-covered service has logs for."""
    verdicts = watched_in(found, period) or active_in(found, period)
    return min((period.seconds_within(verdict.covered) for verdict in verdicts), default=0)


def unchecked_items(found: Diagnosis, period: Period | None) -> Iterator[Unchecked]:
    """Yield everything that the diagnosis could not check."""
    if not found.connections:
        yield from () if found.undated_requests else [Unchecked("no_client_log")]
        return
    watched = [verdict for verdict in found.connections if verdict.successes]
    if not watched:
        yield Unchecked("no_successes")
    if errors := sum(found.unexplained_errors_by_day.values()):
        yield Unchecked("unexplained_errors", amount=errors)
    if connects := sum(found.failed_connects_by_day.values()):
        yield Unchecked("failed_connects", amount=connects)
    for verdict in watched:
        if (seconds := _missing_seconds(verdict)) > MAX_LOG_GAP_SECONDS:
            yield Unchecked("holes", verdict.name, round(seconds))
    if period:
        covered = least_covered_seconds(found, period)
        if period.seconds - covered > MAX_LOG_GAP_SECONDS:
            yield Unchecked("period_not_covered", period.name, round(period.seconds - covered))
        elif watched and not any(period.contains_day(day.day) for verdict in watched for day in verdict.days):
            yield Unchecked("no_successes")
    if any(verdict.clocks_disagree for verdict in found.connections):
        yield Unchecked("server_zone")
    elif lag := next((verdict.server_lag_seconds for verdict in found.connections), None):
        yield Unchecked("server_closes_unused", amount=lag)
    yield from dict.fromkeys(Unchecked("sampled", verdict.name) for verdict in found.connections if verdict.is_sampled)
    yield from dict.fromkeys(verdict.edits_doubt for verdict in found.connections if verdict.edits_doubt)


def with_earlier_failures(found: Diagnosis, with_earlier_logs: Diagnosis) -> Diagnosis:
    """Qualify a calm period if a timer struck before it. A calm proves a fix only if the timer had its chance."""
    unproved = (
        Unchecked("fix_not_shown", verdict.name, verdict.since_last_failure.risky_gaps)
        for verdict in with_earlier_logs.connections
        if verdict.cause in TIMERS and verdict.since_last_failure and not verdict.stopped_after
    )
    return replace(found, unchecked=(*found.unchecked, *unproved))


def before_the_logs(found: Diagnosis, of_all_logs: Diagnosis) -> Diagnosis:
    """Say when the logs begin, if that is why a period has no attempts."""
    starts = [span.start for verdict in of_all_logs.connections for span in verdict.covered]
    if not starts:
        return found
    later = Unchecked("logs_begin_later", min(starts).date().isoformat())
    return replace(found, unchecked=tuple(later if item.what == "no_client_log" else item for item in found.unchecked))
