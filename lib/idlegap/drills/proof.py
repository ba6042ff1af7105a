"""Decides whether the saved drills prove a fix."""

from collections.abc import Sequence

from idlegap.causes.result import CauseVerdict
from idlegap.drills.result import Drill, Proof


def _still_failing(latest: Drill, drills: Sequence[Drill]) -> Proof:
    alike = (drill for drill in drills if drill.target == latest.target and drill.time < latest.time)
    has_lost_before = any(drill.lost_the_values for drill in alike)
    return Proof(latest, None, "still_fails", guard_is_proved=has_lost_before and latest.kept_the_old_values)


def prove(drills: Sequence[Drill], logged: Sequence[CauseVerdict] = ()) -> Proof:
    """Return the drills from before and after the fix, and the reason if they do not prove it.

    A proof needs the latest valid drill to pass with nothing left unchecked. An earlier drill on the same target must
    have failed, with the same idle limit and an idle time that was no longer. No other target may still be failing.
    A drill on a pipeline cuts a connection, so it proves nothing about `logged` failures that have another suspect.
    """
    valid = sorted((drill for drill in drills if drill.outcome != "void"), key=lambda drill: drill.time)
    # A void drill cannot prove a fix, but it disproves one if a lookup failed in it after the last valid drill.
    for drill in drills:
        has_failed = drill.lost_the_values or drill.log_shows_a_failure
        if has_failed and (not valid or drill.time > valid[-1].time):
            return _still_failing(drill, drills)
    if not valid:
        return Proof(None, None, "no_drill")
    after = valid[-1]
    if after.outcome == "failed":
        return _still_failing(after, drills)
    failed = [drill for drill in valid if drill.outcome == "failed" and drill.target == after.target]
    if not failed:
        return Proof(None, after, "no_failure_before")
    before = failed[-1]
    if before.wait_timeout != after.wait_timeout:
        return Proof(before, after, "other_timeout")
    if after.idle_seconds < before.idle_seconds:
        return Proof(before, after, "shorter_idle")
    if after.status != "clear":
        return Proof(before, after, "not_witnessed")
    latest_of_each_target = {drill.target: drill for drill in valid}.values()
    if any(drill.outcome == "failed" for drill in latest_of_each_target):
        return Proof(before, after, "fails_elsewhere")
    suspects = {kind.subject for kind in logged if kind.needs_a_fix and not kind.is_of_requests}
    return Proof(before, after, None if suspects <= {"connection", None} else "other_symptom")
