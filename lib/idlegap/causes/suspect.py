"""Works out what the callers got, and what expired: a connection, a token, a cache, a clock or a sleeping server."""

from dataclasses import replace

import numpy as np

from idlegap.causes.clock_events import clock_event
from idlegap.causes.cutoff import suspects
from idlegap.causes.result import TIMERS, CauseVerdict, Outcome
from idlegap.causes.screen import PATIENT_SECONDS
from idlegap.causes.verdict import Assessment
from idlegap.core.subjects import SUSPECTS
from idlegap.core.timers import Subject
from idlegap.logs.answers import FIRST_REFUSAL, Answer
from idlegap.logs.attempts import HTTP, RequestDetails
from idlegap.logs.usual import PLAIN_WAIT_SECONDS


def _outcome(verdict: CauseVerdict, assessment: Assessment, details: RequestDetails) -> Outcome:
    rows = assessment.grouping.failure_rows
    if np.mean(
        (details.answer[rows] == Answer.FAILED) | (details.status[rows] >= FIRST_REFUSAL)
    ) > 1 / 2 and verdict.symptom not in ("slow", "unanswered"):
        return "error"
    if verdict.is_of_hangs:
        return "wait"
    is_short = np.mean([failure.is_short for failure in assessment.grouping.failures]) > 1 / 2
    return "incomplete" if is_short or verdict.symptom == "size" else "answer"


def _with_answers(assessment: Assessment) -> CauseVerdict:
    """Add how the failed requests were answered, and after how long."""
    verdict, rows, details = assessment.verdict, assessment.grouping.failure_rows, assessment.grouping.attempts.details
    if details is None:
        return verdict
    seconds = details.seconds(rows)
    wait = None if np.isnan(seconds).all() else round(float(np.nanmedian(seconds)), 1)
    if verdict.symptom == "slow" and np.mean(details.answer[rows] != Answer.SERVED) > 1 / 2:
        verdict = replace(verdict, symptom="unanswered")
    has_waited = verdict.cause == "idle_timeout" and not verdict.is_a_race and (wait or 0) >= PLAIN_WAIT_SECONDS
    if has_waited and verdict.backend == HTTP and verdict.is_of_requests and (wait or 0) >= PATIENT_SECONDS:
        # A connection that the web server had closed would fail at once. It has killed a worker that was stuck.
        verdict = replace(verdict, dead_connection=None, backend="", subject=None, client=None, ending=None)
    if verdict.symptom in ("slow", "unanswered") or (has_waited and not verdict.dead_connection):
        verdict = replace(verdict, is_of_hangs=True, hang_seconds=wait or None)
    status = int(np.bincount(details.status[rows].clip(0)).argmax())
    return replace(verdict, http_status=status or None, outcome=_outcome(verdict, assessment, details))


def _subject(verdict: CauseVerdict) -> Subject | None:
    """Return what expired. The error's text comes first, and then the status, the hour and the symptom."""
    if verdict.dead_connection or verdict.database_cuts_first or verdict.is_a_race:
        return "connection"
    by_status = (name for name, suspect in SUSPECTS.items() if verdict.http_status in suspect.statuses)
    named = verdict.subject or (next(by_status, None) if verdict.cause in TIMERS else None)
    # A refusal or a timeout is an ordinary outage, unless it follows idle gaps.
    if named and (named not in ("connection", "server") or verdict.cause == "idle_timeout"):
        return named
    if verdict.clock_event and not named:
        return "clock"
    stays_wrong = verdict.symptom == "size" and verdict.pool_size > 1 and verdict.cause != "time_window"
    has_a_lifetime = verdict.symptom in ("size", "slow") and verdict.cause == "connection_age"
    return "cache" if stays_wrong or has_a_lifetime else None


def with_suspect(assessment: Assessment) -> Assessment:
    """Return the assessment with what its callers got, and with what expired."""
    if not assessment.grouping.failures:
        return assessment
    verdict = replace(_with_answers(assessment), clock_event=clock_event(assessment))
    subject = _subject(verdict)
    if subject not in ("connection", None):
        limit = next((fit.interval_seconds for fit in verdict.fits if fit.cause == verdict.cause), None)
        own = [timer for timer in verdict.suspects if timer.is_the_cases]
        usual = suspects(verdict.cutoff_seconds or limit, SUSPECTS[subject].usual_timers, from_edits=False)
        verdict = replace(verdict, suspects=(*own, *usual))
    return replace(assessment, verdict=replace(verdict, subject=subject))
