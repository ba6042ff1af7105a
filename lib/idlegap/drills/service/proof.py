"""Decides whether the saved drills on a service prove a fix."""

import math
from collections.abc import Sequence
from http import HTTPStatus

from idlegap.causes.result import CauseVerdict
from idlegap.drills.result import Proof, ProofGap
from idlegap.drills.service.result import ServiceDrill, Trial


def _failed_trials(drills: Sequence[ServiceDrill]) -> list[Trial]:
    return [trial for drill in drills for trial in drill.trials if trial.caused_the_failure]


def _why_it_is_easier(after: ServiceDrill, before: ServiceDrill) -> ProofGap | None:
    """Return how the later drill asked less of the service than the earlier one, or None if it asked as much."""
    if after.timeout_seconds > before.timeout_seconds or after.parallel < before.parallel:
        return "easier_drill"
    if (after.cut_after_seconds or 0) > (before.cut_after_seconds or math.inf):
        return "other_timeout"
    # A pool may renew its connections after the real cut, yet before a longer wait ends. So the same time must pass.
    waits = [trial.test for trial in _failed_trials([before]) if not (trial.cut or trial.jump)]
    return None if not waits or waits[0] in (trial.test for trial in after.trials) else "easier_drill"


def _shows(trial: Trial, logged: CauseVerdict) -> bool:
    """Return whether a failed trial shows the symptom that the logs show, from a suspect that could be theirs."""
    could_cause = (None, "connection", "cache") if trial.cut else (None, "clock", "token", "cache", "server")
    if (trial.cut or trial.jump) and logged.subject not in could_cause:
        return False
    if logged.symptom in ("slow", "unanswered") or logged.outcome == "wait":
        return trial.symptom in ("slow", "timeout")
    if logged.http_status and HTTPStatus.MULTIPLE_CHOICES <= logged.http_status < HTTPStatus.INTERNAL_SERVER_ERROR:
        return trial.symptom == "status" and trial.code == logged.http_status
    has_wrong_content = trial.symptom in ("other_content", "missing_text", "wrong_date")
    if logged.symptom == "size":
        return has_wrong_content
    is_an_error = trial.symptom in ("exit_status", "no_connection", "crashed") or (
        trial.symptom == "status" and (trial.code or 0) >= HTTPStatus.INTERNAL_SERVER_ERROR
    )
    # An error in a log may have been hidden from the caller, unless the log has the request's 5xx too.
    return is_an_error or (has_wrong_content and (logged.http_status or 0) < HTTPStatus.INTERNAL_SERVER_ERROR)


def prove_on_a_service(drills: Sequence[ServiceDrill], logged: Sequence[CauseVerdict] = ()) -> Proof:
    """Return the drills from before and after the fix, and the reason if they do not prove it.

    The latest valid drill must pass every cut and jump that has ever failed on its target. One of the failed drills
    must have asked no more of the service. No other target may still be failing. Each of the `logged` failures that
    needs a fix must have been reproduced.
    """
    valid = sorted((drill for drill in drills if drill.outcome != "void"), key=lambda drill: drill.time)
    if not valid:
        return Proof(None, None, "no_drill")
    after = valid[-1]
    if after.outcome == "failed":
        return Proof(after, None, "still_fails")
    failed = [drill for drill in valid if drill.outcome == "failed" and drill.target == after.target]
    if not failed:
        if not_as_strict := [drill for drill in valid if drill.outcome == "failed" and drill.page == after.target]:
            return Proof(not_as_strict[-1], after, "easier_drill")  # the expected text was dropped
        has_failed_elsewhere = any(drill.outcome == "failed" for drill in valid)
        return Proof(None, after, "other_target" if has_failed_elsewhere else "no_failure_before")
    comparable = [drill for drill in failed if not _why_it_is_easier(after, drill)]
    if not comparable:
        return Proof(failed[-1], after, _why_it_is_easier(after, failed[-1]))
    before = comparable[-1]
    repeated = {trial.test for trial in after.trials}
    if any(trial.test not in repeated for trial in _failed_trials(failed) if trial.cut or trial.jump):
        return Proof(before, after, "easier_drill")
    latest_of_each_target = {drill.target: drill for drill in valid}.values()
    if any(drill.outcome == "failed" for drill in latest_of_each_target):
        return Proof(before, after, "fails_elsewhere")
    caused = _failed_trials(valid)
    is_reproduced = all(any(_shows(trial, kind) for trial in caused) for kind in logged if kind.needs_a_fix)
    return Proof(before, after, None if is_reproduced else "other_symptom")
