"""Finds a period's concerns: the faults, and the gaps in evidence, that keep it from being all clear."""

from collections.abc import Iterator
from dataclasses import replace

from idlegap.connections.result import ConnectionStatus
from idlegap.core.status import HasStatus, Status
from idlegap.report.result import Check, Concern, Question, Week
from idlegap.review.result import Finding

MOST_UNMEASURED = 1  # open questions that are tolerated: a healthy team may never have timed its connections
# A check reports these unchecked items for all the time that it covers. The period's figures are used instead.
_IN_THE_FIGURES = (
    *(
        "no_client_log",
        "logs_begin_later",
        "no_successes",
        "unexplained_errors",
        "failed_connects",
        "holes",
        "period_not_covered",
    ),
    *("no_catalogue", "no_variants", "pending", "undecided"),
)
GUARD_RULES = ("no_validation", "validation_above_cutoff", "lifetime_above_cutoff", "check_may_hang")
# These can be ignored: a change that polling lost shows in the audit, and no period is clear without an audit.
_SEEN_BY_THE_AUDIT = ("no_changes", "lag_is_a_floor")


def _answered_questions(week: Week) -> Iterator[Question]:
    """Yield each of leadership's questions that the evidence can answer."""
    findings, index = week.findings, week.entry.index
    diagnosis, review = findings.diagnose, findings.review
    has_events = diagnosis is not None and any(
        (diagnosis.failures, diagnosis.other_failures_by_day, diagnosis.incidents, diagnosis.stalls, diagnosis.rejected)
    )
    if diagnosis and diagnosis.connections and (has_events or week.logs_hold_no_failure):
        yield "which_errors"
    if has_events or week.logs_hold_no_failure:
        yield "when"
    by_logs = diagnosis and diagnosis.lead.cutoff_seconds and diagnosis.lead.database_cuts_first
    rows = review.connections if review else ()
    is_listed = any(row.name for row in rows)
    by_review = bool(rows) and all(row.is_measured and (row.cut.cuts_first or row.cut.cut_by) for row in rows)
    if all(row.cut.known_from for row in rows) if is_listed else by_logs or by_review:
        yield "how_long"
    by_audit = (
        findings.audit and index and {"overwritten", "dropped"} & {product.reason for product in findings.audit.damaged}
    )
    by_trial = week.proof.before and not week.proof.after
    if not week.is_of_a_service and ((review and review.keeps_old_document is not None) or by_audit or by_trial):
        yield "half_a_product"
    is_settled = week.fix not in ("not_tried", "partly_compared", "stopped", "stopped_until_the_logs_end")
    if is_settled or (week.fix == "stopped" and week.is_of_a_service):  # its logs show every request
        yield "proved"


def _alerts(week: Week, level: str) -> list[Concern]:
    return [Concern(name, count) for name, count in week.entry.logs.alerts(level)] if week.entry.logs else []


def _broken_rules(week: Week) -> list[Finding]:
    review, accepted = week.findings.review, {risk.topic for risk in week.accepted}
    return [finding for finding in (review.findings if review else ()) if finding.rule not in accepted]


def _late_connections(week: Week) -> list[ConnectionStatus]:
    """Return the connections that no guard protects in time, if the case names them all."""
    late = [row for row in week.connections if row.in_time == "no"]
    are_a_fault = any(finding.rule in GUARD_RULES for finding in _broken_rules(week))
    return late if are_a_fault and all(row.name for row in late) else []


def settings_to_correct(week: Week) -> list[Finding]:
    """Return the broken rules that no concern about a connection covers."""
    covered = GUARD_RULES if _late_connections(week) else ()
    return [finding for finding in _broken_rules(week) if finding.rule not in covered]


def _faults(week: Week, accepted: set[str | None]) -> Iterator[Concern]:
    """Yield the concerns that show something to be wrong, in the order of the page."""
    logs, index, findings = week.entry.logs, week.entry.index, week.findings
    if logs and logs.stalls:
        yield Concern("stalls", round(week.entry.period.seconds_within(logs.stalls)))
    yield from _alerts(week, "headline")
    if logs and (logs.failures or logs.hits):
        yield Concern("failures", max(logs.failures, len(logs.hits)))
    yield from _alerts(week, "fault")
    if index and index.damaged:
        yield Concern("damage", len(index.damaged))
    if index and index.mapping_differences:
        yield Concern("mapping")
    if index and index.rounded_fields:
        yield Concern("rounding")
    if findings.compare and not findings.compare.identical:
        yield Concern("queries")
    if late := _late_connections(week):
        yield Concern("late_guards", len(late))
    if broken := settings_to_correct(week):
        yield Concern("settings", sum(len(finding.places) for finding in broken))
    if findings.watermark and findings.watermark.faults:
        yield Concern("faulty_watermark")
    if findings.watermark and findings.watermark.loses_changes and "watermark" not in accepted:
        yield Concern("lost_changes")
    if week.proof.status == "findings":
        yield Concern("still_fails")


def _partly_checked(week: Week) -> tuple[Check, ...]:
    """Return the checks that left something unchecked which could hide damage, and which no other concern covers."""
    findings = week.findings
    by_check: dict[Check, HasStatus | None] = {
        "diagnose": findings.diagnose,
        "audit": findings.audit,
        "review": findings.review,
        "watermark": findings.watermark,
        "compare": findings.compare,
    }
    # No review can settle what a program does. The logs and the drills do.
    reported_elsewhere = {*_IN_THE_FIGURES, *_SEEN_BY_THE_AUDIT, "source_code"}
    if week.listed_connections("unknown"):
        reported_elsewhere.add("guard_unknown")
    return tuple(
        check
        for check, finding in by_check.items()
        if finding
        and check not in findings.failed
        and any(item.could_hide_damage and item.what not in reported_elsewhere for item in finding.unchecked)
    )


def _gaps(week: Week, accepted: set[str | None]) -> Iterator[Concern]:
    """Yield the concerns that show evidence to be missing, in the order of the page."""
    logs, index, failed = week.entry.logs, week.entry.index, week.findings.failed
    if failed:
        yield Concern("failed_checks", checks=failed)
    yield from _alerts(week, "gap")
    if not (logs and logs.is_whole and (logs.is_evidence or logs.stalls)) and "diagnose" not in failed:
        yield Concern("coverage")
    if index and index.unconfirmed and not index.damaged:
        yield Concern("unconfirmed", len(index.unconfirmed))
    if unknown := week.listed_connections("unknown"):
        yield Concern("unknown_guards", len(unknown))
    if partly := _partly_checked(week):
        yield Concern("partly_checked", checks=partly)
    is_unproved = "proved" not in week.measured or week.fix == "failed_since"
    # For a service, continuing failures and missing logs already have their own concerns.
    is_reported = week.is_of_a_service and (not week.unfixed or (logs and logs.failures))
    if is_unproved and week.relevant_kinds and not is_reported and "proof" not in accepted:
        yield Concern("no_proof")
    if (unmeasured := len(week.questions) - len(week.measured)) > MOST_UNMEASURED:
        yield Concern("unmeasured", unmeasured)


def _status(week: Week) -> Status:
    if any(concern.is_fault for concern in week.concerns) or (week.entry.logs and week.entry.logs.troubles):
        return "findings"
    ongoing = week.unfixed if week.is_of_a_service else [kind for kind in week.relevant_kinds if not kind.stopped_after]
    lacks_proof = ongoing and week.proof.gap
    index = week.entry.index
    is_search_correct = week.is_of_a_service or (index and index.is_clear)
    return "clear" if is_search_correct and not (week.concerns or lacks_proof) else "not_proved"


def with_concerns(week: Week) -> Week:
    """Return the week with its answered questions, concerns and status filled in. Accepted risks are left out."""
    accepted = {risk.topic for risk in week.accepted}
    week = replace(week, measured=tuple(_answered_questions(week)))
    week = replace(week, concerns=(*_faults(week, accepted), *_gaps(week, accepted)))
    return replace(week, status=_status(week))
