"""Finds a report's kinds of failure. Those that have rotated out of the logs keep their cause, from the history."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime

from idlegap.causes.result import CauseVerdict, Diagnosis, SinceLastFailure
from idlegap.causes.stopping import chance_of_a_calm, is_proof
from idlegap.connections.routes import is_of_service
from idlegap.core.case import Case
from idlegap.report.result import Entry


def had_stopped_after(kinds: tuple[CauseVerdict, ...], saved: Iterable[Entry]) -> datetime | None:
    """Return when an earlier report found that the failures had stopped, if they have since come back.

    The history holds no service names, so this works only if exactly one kind of failure needs a fix.
    """
    needing_a_fix = [kind for kind in kinds if kind.needs_a_fix]
    if len(needing_a_fix) != 1 or needing_a_fix[0].stopped_after or not needing_a_fix[0].failures_in_period:
        return None
    verdicts = (entry.logs.verdict for entry in saved if entry.logs and entry.logs.verdict)
    similar = (
        past for past in verdicts if past.needs_a_fix and past.dead_connection == needing_a_fix[0].dead_connection
    )
    return max((past.stopped_after for past in similar if past.stopped_after), default=None)


def service_of(verdict: CauseVerdict, case: Case) -> str:
    """Return the case's name for the verdict's service, or "". A name taken from a file could reveal a host."""
    names = (source.service for source in case.logs.sources if source.service)
    return next((name for name in names if is_of_service(verdict, name)), "")


def _latest_failure(diagnosis: Diagnosis | None, entries: list[Entry]) -> datetime | None:
    in_the_logs = (failure.time for failure in (diagnosis.failures if diagnosis else ()))
    return max([*in_the_logs, *(time for one in entries if one.logs for time in one.logs.failure_times)], default=None)


def _with_the_calm_since(verdict: CauseVerdict, diagnosis: Diagnosis | None, latest: datetime) -> CauseVerdict:
    """Test a saved idle timeout against logs that have no failure left: how many longer gaps have passed safely?"""
    fit = next((fit for fit in verdict.fits if fit.cause == verdict.cause and fit.form == "idle"), None)
    if verdict.stopped_after or verdict.only_clients or verdict.only_routes or not (fit and verdict.cutoff_seconds):
        return verdict
    if not (diagnosis and diagnosis.points and len(diagnosis.connections) == 1) or diagnosis.failures:
        return verdict
    passed = sum(gap >= verdict.cutoff_seconds[1] for gap in diagnosis.points.gaps_seconds)
    chance = chance_of_a_calm(passed, fit.explained + fit.contradicted, fit.explained)
    earlier_calm = verdict.since_last_failure.longest_earlier_calm if verdict.since_last_failure else 0
    since = SinceLastFailure(passed, chance, earlier_calm)
    return replace(verdict, since_last_failure=since, stopped_after=latest) if is_proof(since) else verdict


def _fuller_saved_verdict(diagnosis: Diagnosis | None, entries: list[Entry], saved: list[Entry]) -> CauseVerdict | None:
    """Return the best verdict of the reports since the latest failure, if it saw more failures than the logs have."""
    latest = _latest_failure(diagnosis, entries)
    since_then = (one.logs.verdict for one in saved if one.logs and latest and one.period.end > latest)
    best = max(filter(None, since_then), key=lambda one: (bool(one.stopped_after), one.failures), default=None)
    if diagnosis and (diagnosis.lead.stopped_after or sum(bool(one.failures) for one in diagnosis.connections) > 1):
        return None
    if not (best and latest) or (diagnosis and len(diagnosis.failures) >= best.failures):
        return None
    return _with_the_calm_since(replace(best, failures_in_period=0), diagnosis, latest)


def kinds_of_failure(
    case: Case, diagnosis: Diagnosis | None, entries: list[Entry], saved: list[Entry]
) -> tuple[CauseVerdict, ...]:
    """Return a verdict for each kind of failure in the logs, or else one from the history.

    The last of the `entries` is the period's own. `saved` has the earlier ones, as their own reports left them.
    """
    if verdict := _fuller_saved_verdict(diagnosis, entries, saved):
        return (verdict,)
    if diagnosis and diagnosis.failures:
        failing = (verdict for verdict in diagnosis.connections if verdict.failures)
        return tuple(replace(kind.without_names(), name=service_of(kind, case)) for kind in failing)
    own = entries[-1].logs
    for past in reversed(entries):
        if past.logs and past.logs.verdict:
            return (replace(past.logs.verdict, failures_in_period=own.failures if own else 0),)
    return ()


def with_a_new_stop(entry: Entry, kinds: tuple[CauseVerdict, ...], saved: list[Entry]) -> Entry:
    """Keep in the period's entry that the failures have stopped, if no log and no earlier report says so."""
    was_known = any(one.logs and one.logs.verdict and one.logs.verdict.stopped_after for one in saved)
    if entry.logs is None or entry.logs.verdict or was_known or not (kinds and kinds[0].stopped_after):
        return entry
    return replace(entry, logs=replace(entry.logs, verdict=kinds[0]))
