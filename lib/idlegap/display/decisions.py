"""What leadership should decide: a finding, an action and an owning role for each."""

from collections.abc import Iterator
from dataclasses import dataclass

from idlegap.display.comparison import headline
from idlegap.display.experiments import proof_text
from idlegap.display.language import _, listed, ngettext, percent
from idlegap.model.findings.week import Week


@dataclass(frozen=True)
class Decision:
    topic: str
    finding: str
    action: str
    owner: str
    is_fault: bool = True  # as opposed to a gap in the evidence


def source_name(command: str) -> str:
    return {
        "diagnose": _("the logs"),
        "audit": _("the search index"),
        "compare": _("the old and new queries"),
    }[command]


def nothing_failed(week: Week) -> bool:
    """Whether the logs vouch for the whole period, and leave nothing unexplained."""
    logs = week.entry.logs
    return week.lead.cause == "none" and bool(
        logs and logs.is_evidence and not (logs.hits or logs.unexplained_errors or logs.unexplained_fixes)
    )


def coverage_text(week: Week) -> str | None:
    """Why the logs cannot vouch for the whole period, if they cannot."""
    logs = week.entry.logs
    if logs is None or not (logs.covered_seconds or logs.hits):
        return _("There is no evidence from logs for this period.")
    if not logs.is_whole:
        share = min(logs.covered_seconds / week.entry.period.seconds, 0.99)
        return _("The logs cover only {share} of the period; there is no evidence for the rest.", share=percent(share))
    return None if logs.is_evidence else _("The logs do not show whether any edit was copied, so they are no evidence.")


def _faults(week: Week) -> Iterator[Decision]:
    logs, index, found = week.entry.logs, week.entry.index, week.findings
    engineering = _("Search engineering")
    lead = week.lead
    if logs and (logs.failures or logs.hits):
        if lead.stopped_after and all(one.time <= lead.stopped_after for one in logs.hits):
            action = _("They have since stopped. Keep the fix in place.")
        elif lead.cause in ("idle_timeout", "connection_age", "fixed_time"):
            action = _("Have the copier check its connection before it uses it.")
        else:
            action = _("Find the cause; the analysts' notes name the next test.")
        count = max(logs.failures, len(logs.hits))
        yield Decision(
            "failures",
            ngettext("{n} failure in this period.", "{n} failures in this period.", count),
            action,
            engineering,
        )
    if logs and logs.is_whole and logs.unexplained_fixes:
        finding = _("Products that staff fixed by hand, with no failure logged before: {n}.", n=logs.unexplained_fixes)
        yield Decision("", finding, _("Find the cause; the analysts' notes name the next test."), engineering)
    if index and index.damaged:
        finding = ngettext("{n} product is wrong in search.", "{n} products are wrong in search.", len(index.damaged))
        yield Decision("damage", finding, _("Run the prepared repair, then check again."), _("Catalogue operations"))
    if index and index.mapping_differences:
        yield Decision(
            "damage",
            _("Some details differ for almost every product."),
            _("Confirm that this is intended, or correct it."),
            engineering,
        )
    if found.compare and not found.compare.identical:
        yield Decision(
            "queries", headline(found.compare), _("Hold the change until the differences are explained."), engineering
        )
    accepted = {one.topic for one in week.accepted}
    if exposed := [one for one in found.review.findings if one.rule not in accepted] if found.review else []:
        finding = ngettext(
            "{n} setting leaves the pipeline exposed.", "{n} settings leave the pipeline exposed.", len(exposed)
        )
        yield Decision("pipeline", finding, _("Apply the prepared settings."), engineering)
    if found.watermark and any(one.last_seen >= week.entry.period.start for one in found.watermark.faults):
        finding = _("The copier's record of what it has copied is faulty, so edits may be skipped.")
        yield Decision("pipeline", finding, _("Find the cause; the analysts' notes name the next test."), engineering)
    if found.watermark and found.watermark.loses_changes:
        finding = _("Some changes to the catalogue can be skipped without any error.")
        yield Decision("watermark", finding, _("Close the gap, or accept the risk in writing."), _("Database team"))
    if week.proof.gap == "still_fails":
        yield Decision("failures", proof_text(week.proof), _("Apply the fix and repeat the trial."), engineering)


def _gaps(week: Week, unmeasured: int) -> Iterator[Decision]:
    found, analyst = week.findings, _("Data analyst")
    if found.failed:
        names = {
            "diagnose": _("the logs and the fixes made by hand"),
            "audit": _("search against the catalogue"),
            "compare": _("the old and new queries"),
            "review": _("the copier's settings"),
            "watermark": _("skipped edits"),
        }
        finding = _("These checks could not be completed: {checks}.", checks=listed(names[one] for one in found.failed))
        yield Decision("", finding, _("Find out why, and run the report again."), analyst, False)
    if week.entry.logs and week.entry.logs.unexplained_errors:
        finding = _(
            "Errors in the logs that are not understood, and may be failures: {n}.",
            n=week.entry.logs.unexplained_errors,
        )
        yield Decision("", finding, _("Read them, and say which are failures."), analyst, False)
    if (gap := coverage_text(week)) and "diagnose" not in found.failed:
        yield Decision("", gap, _("Supply complete logs of the copier."), _("Operations"), False)
    if found.review and found.review.not_checked:
        yield Decision(
            "pipeline",
            _("Some of the copier's settings could not be checked."),
            _("Supply the missing settings."),
            analyst,
            False,
        )
    if week.proof.gap not in (None, "still_fails") and week.lead.failures:
        yield Decision(
            "proof",
            _("No fix is proved."),
            _("Cause the failure on purpose, before and after the fix."),
            _("Search engineering"),
            False,
        )
    if unmeasured >= 2:
        finding = _("{n} of the five questions below are not measured.", n=unmeasured)
        yield Decision("", finding, _("Take the step named under each."), analyst, False)


def decisions(week: Week, unmeasured: int) -> list[Decision]:
    """An accepted risk needs no decision."""
    accepted = {one.topic for one in week.accepted}
    return [one for one in (*_faults(week), *_gaps(week, unmeasured)) if one.topic not in accepted]
