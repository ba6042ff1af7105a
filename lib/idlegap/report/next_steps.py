"""Chooses the next step for each question that the report could not answer."""

from idlegap.causes.result import TIMERS
from idlegap.report.actions import Action
from idlegap.report.decisions import drill_for
from idlegap.report.result import Question, Week

# The checks that each question's answer comes from.
_CHECKS_BEHIND: dict[Question, tuple[str, ...]] = {
    "which_errors": ("diagnose",),
    "when": ("diagnose",),
    "how_long": ("review", "diagnose"),
    "half_a_product": ("review", "audit"),
    "proved": ("compare",),
}


def needs_no_drill(week: Week) -> bool:
    """Return whether the only trouble is stalls or rejected updates. A drill tests only dead connections."""
    logs = week.entry.logs
    return bool(logs and (logs.stalls or logs.rejected) and not week.lead.failures)


def next_step(question: Question, week: Week) -> Action:
    """Return the step that would answer an open question."""
    if set(_CHECKS_BEHIND[question]) & set(week.findings.failed):
        return Action.RUN_AGAIN
    if question == "how_long":
        return Action.PROBE
    if question == "half_a_product":
        return Action.SUPPLY_THE_PIPELINE
    if question == "proved" and week.fix == "partly_compared":
        return Action.SUPPLY_WHAT_IS_ASKED
    logs = week.entry.logs
    if question == "proved" and needs_no_drill(week):
        return Action.FIX_THE_ERROR
    if question == "proved" and week.had_stopped_after:
        return Action.CHECK_FOR_A_ROLLBACK
    if question == "proved" and not week.is_of_a_service:
        return drill_for(week)
    if week.findings.diagnose and week.findings.diagnose.connections and not (logs and logs.is_whole):
        return Action.SUPPLY_COMPLETE_LOGS
    if question == "proved" and any(kind.cause in TIMERS for kind in week.unfixed):
        return Action.DRILL_AND_FIX
    if logs and logs.is_evidence:
        return Action.FIND_THE_CAUSE
    if week.is_of_a_service:
        return Action.SUPPLY_SERVICE_LOGS
    return Action.SUPPLY_COPIER_LOGS
