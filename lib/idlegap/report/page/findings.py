"""States each concern in a sentence."""

from idlegap.core.display.blocks import Claim
from idlegap.core.display.language import _, listed, ngettext, translate_case_text
from idlegap.report.log_figures import ALERTS
from idlegap.report.page.claims import Topic, cite
from idlegap.report.page.counts import covered_share, stalled_time
from idlegap.report.page.words import this_period
from idlegap.report.result import Check, Concern, Week

_EVIDENCE_OF: dict[str, Topic] = {
    **dict.fromkeys(("stalls", "coverage", "failures", *ALERTS), "logs"),
    **dict.fromkeys(("mapping", "rounding", "unconfirmed"), "products"),
    **dict.fromkeys(("late_guards", "unknown_guards"), "connections"),
    **dict.fromkeys(("faulty_watermark", "lost_changes"), "missed-edits"),
    **dict.fromkeys(("still_fails", "no_proof"), "tests"),
    "damage": "repair",
    "unexplained_fixes": "by-hand",
    "settings": "settings",
    "queries": "queries",
}
_LIMITS_OF: dict[Check, Topic] = {
    "diagnose": "logs",
    "audit": "products",
    "review": "settings",
    "watermark": "missed-edits",
    "compare": "queries",
}


def check_names(checks: tuple[Check, ...]) -> str:
    """Return a list of what these checks look at, such as `the logs and the settings`."""
    names = {
        "diagnose": _("the logs"),
        "audit": _("the products in search"),
        "compare": _("the new query"),
        "review": _("the settings"),
        "watermark": _("missed edits"),
    }
    return listed(names[check] for check in checks)


def coverage_text(week: Week) -> str:
    """Return why the logs are not evidence for the whole period, or "" if they are."""
    logs = week.entry.logs
    if "diagnose" in week.findings.failed:
        return _("We could not finish checking the logs, so this page may miss some failures.")
    if week.checks_only_search:
        return _("This report checks only search. It was given no logs, so it does not show whether updates failed.")
    if logs is None or not (logs.covered_seconds or logs.hits or logs.stalls or logs.lookups):
        return _("We have no logs for these dates, so we cannot tell whether anything failed.")
    if not logs.is_whole and week.silent_services:
        names = listed(map(translate_case_text, week.silent_services))
        return _("Logs are missing from {names}, so this page may miss some failures.", names=names)
    if not logs.covered_seconds:
        return _("One system has no logs for these dates, so this page may miss some failures.")
    if not logs.is_whole:
        share = covered_share(week.entry)
        return _("The logs cover only {share} of the time, so this page may miss some failures.", share=share)
    if logs.is_evidence or logs.stalls:
        return ""
    if week.is_of_a_service:
        return _("The logs show no successful request, so we cannot tell whether the service worked.")
    return _("The logs do not show whether any product was updated, so we cannot tell whether updates worked.")


def failures_text(week: Week, count: int) -> str:
    """Return the sentence that counts the period's failures, as requests where that is what they were."""
    failing, when = [kind for kind in week.kinds if kind.failures_in_period], this_period(week)
    if week.is_of_a_service or (failing and all(kind.is_of_requests for kind in failing)):
        return ngettext("{n} request failed {when}.", "{n} requests failed {when}.", count, when=when)
    return ngettext("There was {n} failure {when}.", "There were {n} failures {when}.", count, when=when)


def _stall_text(week: Week) -> str:
    stalls = week.entry.logs.stalls if week.entry.logs else ()
    if week.entry.logs and week.entry.logs.is_still_stalled:
        return _(
            "No product update has reached search since {time}, so customers may see old prices and details.",
            time=max(stall.start for stall in stalls),
        )
    return _(
        "No product update reached search for {time}, so customers may have seen old prices and details until {end}.",
        time=stalled_time(week.entry),
        end=max(stall.end for stall in stalls),
    )


def _finding_text(concern: Concern, week: Week) -> str:
    count = concern.count
    match concern.what:
        case "stalls":
            return _stall_text(week)
        case "failures":
            return failures_text(week, count)
        case "damage":
            return ngettext("{n} product is wrong in search.", "{n} products are wrong in search.", count)
        case "mapping":
            return _("For almost every product, some detail in search differs from the catalogue.")
        case "rounding":
            return _("Search shows some numbers, such as prices, rounded.")
        case "queries":
            return _("The new query does not return the same data as the old one.")
        case "late_guards":
            return ngettext(
                "With today's settings, {n} connection will fail after it is left unused.",
                "With today's settings, {n} connections will fail after they are left unused.",
                count,
            )
        case "unknown_guards":
            return ngettext(
                "We do not know whether {n} connection is safe.",
                "We do not know whether {n} connections are safe.",
                count,
            )
        case "settings":
            return ngettext(
                "We found {n} mistake in today's settings.",
                "We found {n} mistakes in today's settings.",
                count,
            )
        case "faulty_watermark":
            return _("The program that updates search loses track of its progress, so it may miss edits.")
        case "lost_changes":
            return _("Some edits to the catalogue can fail to reach search, without any error.")
        case "still_fails":
            return _("The latest test still caused the failure.")
        case "failed_checks":
            return _("We could not finish checking {checks}.", checks=check_names(concern.checks))
        case "coverage":
            return coverage_text(week)
        case "unconfirmed":
            return ngettext(
                "The latest edit of {n} product had not yet reached search when we checked.",
                "The latest edits of {n} products had not yet reached search when we checked.",
                count,
            )
        case "partly_checked":
            return _("We could only partly check {checks}.", checks=check_names(concern.checks))
        case "no_proof" if week.fix == "failed_since":
            return _("Nothing shows yet that the fix works in production.")
        case "no_proof":
            return _("No test has confirmed a fix.")
        case "unmeasured":
            return _("We lack the evidence to answer some questions.")
    return ALERTS[concern.what].finding(count)


def finding(concern: Concern, week: Week) -> list[Claim]:
    """Return the sentence that states a concern, with its evidence."""
    evidence = _LIMITS_OF[concern.checks[0]] if concern.checks else _EVIDENCE_OF.get(concern.what)
    return cite(week, evidence, _finding_text(concern, week))
