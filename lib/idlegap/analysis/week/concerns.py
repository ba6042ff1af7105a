"""What stands between a period and an all-clear."""

from collections.abc import Iterator
from dataclasses import replace

from idlegap.model.findings.status import HasStatus, Status
from idlegap.model.findings.week import Check, Concern, Question, Week

MOST_UNMEASURED = 1  # of the five questions; a healthy shop has no fix to prove
QUESTIONS = 5
# The period's own figures stand for these doubts, which a finding states for all the time that it covers.
_IN_THE_FIGURES = (
    *("no_client_log", "no_successes", "unexplained_errors", "failed_connects", "holes", "period_not_covered"),
    *("no_catalogue", "no_variants", "pending", "undecided"),
)
# A change that polling lost shows in the audit, without which no period is clear.
_SEEN_BY_THE_AUDIT = ("no_changes", "lag_is_a_floor")


def _measured(week: Week) -> Iterator[Question]:
    found, index = week.findings, week.entry.index
    diagnosis, review = found.diagnose, found.review
    has_events = bool(diagnosis and (diagnosis.failures or diagnosis.incidents))
    if diagnosis and diagnosis.connections and (has_events or week.nothing_failed):
        yield "which_errors"
    if has_events or week.nothing_failed:
        yield "when"
    by_logs = diagnosis and diagnosis.lead.cutoff_seconds and diagnosis.lead.database_cuts_first
    rows = review.connections if review else ()
    is_listed = any(row.name for row in rows)
    by_review = bool(rows) and all(row.is_measured and (row.cut.cuts_first or row.cut.cut_by) for row in rows)
    if all(row.cut.known_from for row in rows) if is_listed else by_logs or by_review:
        yield "how_long"
    by_audit = (
        found.audit and index and {"overwritten", "dropped"} & {product.reason for product in found.audit.damaged}
    )
    if (review and review.keeps_old_document is not None) or by_audit or (week.proof.before and not week.proof.after):
        yield "half_a_product"
    is_proved = (
        week.proof.gap is None and found.compare and found.compare.status == "clear" and index and index.is_clear
    )
    if is_proved or week.fix_falls_short:
        yield "proved"


def _faults(week: Week, accepted: set[str | None]) -> Iterator[Concern]:
    logs, index, found = week.entry.logs, week.entry.index, week.findings
    if logs and logs.stalls:
        yield Concern("stalls", round(week.entry.period.seconds_within(logs.stalls)))
    if logs and logs.rejected:
        yield Concern("rejected", logs.rejected)
    if logs and logs.is_untracked:
        yield Concern("untracked")
    if logs and (logs.failures or logs.hits):
        yield Concern("failures", max(logs.failures, len(logs.hits)))
    if logs and logs.is_whole and logs.unexplained_fixes:
        yield Concern("unexplained_fixes", logs.unexplained_fixes)
    if index and index.damaged:
        yield Concern("damage", len(index.damaged))
    if index and index.mapping_differences:
        yield Concern("mapping")
    if index and index.rounded_fields:
        yield Concern("rounding")
    if found.compare and not found.compare.identical:
        yield Concern("queries")
    if found.review and (exposed := sum(finding.rule not in accepted for finding in found.review.findings)):
        yield Concern("settings", exposed)
    if found.watermark and any(fault.last_seen >= week.entry.period.start for fault in found.watermark.faults):
        yield Concern("faulty_watermark")
    if found.watermark and found.watermark.loses_changes and "watermark" not in accepted:
        yield Concern("lost_changes")
    if week.proof.status == "findings":
        yield Concern("still_fails")


def _partly_checked(week: Week) -> tuple[Check, ...]:
    found = week.findings
    findings: dict[Check, HasStatus | None] = {
        "diagnose": found.diagnose,
        "audit": found.audit,
        "review": found.review,
        "watermark": found.watermark,
        "compare": found.compare,
    }
    told_elsewhere = (*_IN_THE_FIGURES, *_SEEN_BY_THE_AUDIT)
    return tuple(
        check
        for check, finding in findings.items()
        if finding
        and check not in found.failed
        and any(item.could_hide_damage and item.what not in told_elsewhere for item in finding.unchecked)
    )


def _gaps(week: Week, accepted: set[str | None]) -> Iterator[Concern]:
    logs, index, failed = week.entry.logs, week.entry.index, week.findings.failed
    if failed:
        yield Concern("failed_checks", checks=failed)
    if logs and logs.unexplained_errors:
        yield Concern("unexplained_errors", logs.unexplained_errors)
    if logs and logs.failed_connects:
        yield Concern("failed_connects", logs.failed_connects)
    if not (logs and logs.is_whole and (logs.is_evidence or logs.stalls)) and "diagnose" not in failed:
        yield Concern("coverage")
    if index and index.unconfirmed and not index.damaged:
        yield Concern("unconfirmed", len(index.unconfirmed))
    if partly := _partly_checked(week):
        yield Concern("partly_checked", checks=partly)
    if week.proof.status == "not_proved" and week.lead.failures and "proof" not in accepted:
        yield Concern("no_proof")
    if QUESTIONS - len(week.measured) > MOST_UNMEASURED:
        yield Concern("unmeasured", QUESTIONS - len(week.measured))


def _status(week: Week) -> Status:
    if any(concern.is_fault for concern in week.concerns):
        return "findings"
    is_unproved_calm = week.lead.failures and not week.lead.stopped_after and week.proof.gap
    index = week.entry.index
    return "clear" if index and index.is_clear and not (week.concerns or is_unproved_calm) else "not_proved"


def judged(week: Week) -> Week:
    """An accepted risk is no concern."""
    accepted = {risk.topic for risk in week.accepted}
    week = replace(week, measured=tuple(_measured(week)))
    week = replace(week, concerns=(*_faults(week, accepted), *_gaps(week, accepted)))
    return replace(week, status=_status(week))
