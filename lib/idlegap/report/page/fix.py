"""Answers the page's second question: is it fixed?"""

from idlegap.core.display.blocks import Block, Claim, Claims
from idlegap.core.display.language import _, long_date, ngettext, translate_case_text
from idlegap.drills.display import proof_text
from idlegap.report.page.claims import cite
from idlegap.report.page.counts import by_problem
from idlegap.report.page.log_tables import chances_since
from idlegap.report.page.words import products_with
from idlegap.report.result import Week


def _test_passed(week: Week) -> list[Claim]:
    test = week.proof.after
    if not test:
        return []
    place, day = translate_case_text(test.environment), long_date(test.time)
    day = f"{day} ({place})" if place else day
    if test.time >= week.entry.period.end:
        return cite(week, "tests", _("The fix passed its test on {day}, after the dates of this report.", day=day))
    return cite(week, "tests", _("The fix passed its test on {day}.", day=day))


def _last_failure(week: Week) -> list[Claim]:
    """Say when the failures stopped, and how often they could have happened since."""
    if not week.stopped_after:
        return []
    last, chances = _("The last failure was on {day}.", day=long_date(week.stopped_after)), chances_since(week)
    since = _("Since then, the conditions that caused it have come up {n} times without a failure.", n=chances)
    return cite(week, "logs", last, since if chances else "")


def _what_the_fix_leaves(week: Week) -> list[Claim]:
    """Say what a fix does not cure: earlier damage, and this period's failures of other kinds."""
    logs, index, claims = week.entry.logs, week.entry.index, []
    damaged = index.damaged if index else ()
    if index and index.by_the_bug:
        left = _(
            "This bug left {products}.",
            products=products_with(by_problem(index.by_the_bug)),
        )
        rest = len(damaged) - len(index.by_the_bug)
        other = ngettext(
            "Another product is wrong for another reason.", "Another {n} are wrong for other reasons.", rest
        )
        claims += cite(week, "products", left, other if rest else "")
    elif damaged:
        claims += cite(week, "products", _("The products stay wrong until they are repaired."))
    others = (kind.failures_in_period for kind in week.relevant_kinds if not kind.needs_a_fix)
    if any(others) or (logs and logs.other_failures):
        claims += cite(week, "logs", _("The latest failures have a different cause, which this fix does not cover."))
    return claims


def _after_a_passed_test(week: Week) -> list[Claim]:
    if week.unfixed:
        not_yet_seen = _("Nothing shows yet that it is in production, or that the failures have stopped.")
        return [Claim(_("Not yet, but a fix is ready.")), *_test_passed(week), *cite(week, "logs", not_yet_seen)]
    if not (week.entry.logs or week.kinds):
        without_logs = _("This report was given no logs, so it cannot show that the fix is in production.")
        return [
            Claim(_("A fix is ready.")),
            *cite(week, "tests", proof_text(week.proof)),
            Claim(without_logs),
            *_what_the_fix_leaves(week),
        ]
    return [Claim(_yes(week)), *_last_failure(week), *_test_passed(week), *_what_the_fix_leaves(week)]


def _yes(week: Week) -> str:
    """Return the short answer for a bug that is fixed. It is no plain yes while anything else goes wrong."""
    logs, index = week.entry.logs, week.entry.index
    others = any(kind.failures_in_period for kind in week.kinds if not kind.needs_a_fix)
    if others or (logs and logs.troubles - {"failures", "hits"}):
        return _("Only the earlier bug is fixed.")
    harms = {damage.what_customers_see for damage in (index.damaged if index else ()) if damage.by_a_failure}
    if "no_price" in harms:
        return _("The bug that erased prices is fixed, but its damage remains.")
    if harms:
        return _("The bug that made product updates fail is fixed, but its damage remains.")
    return _("Yes, the bug that caused the earlier failures is fixed.")


def _without_a_test(week: Week) -> list[Claim]:
    """Answer from the logs alone, which show that the failures have stopped."""
    untested = cite(week, "tests", proof_text(week.proof))
    return [Claim(_("Probably.")), *_last_failure(week), *untested, *_what_the_fix_leaves(week)]


def _nothing_failed(week: Week) -> list[Claim]:
    if week.entry.index and week.entry.index.damaged:
        return [Claim(_("No.")), *cite(week, "products", _("The products stay wrong until they are repaired."))]
    return [Claim(_("We found nothing to fix."))]


def _too_early(week: Week) -> list[Claim]:
    """Say why a period with no failure does not show a fix."""
    diagnosis = week.findings.diagnose
    if diagnosis and diagnosis.failures and chances_since(week) == 0 and not week.lead.also_possible:
        return cite(week, "logs", _("What sets off the failures has not happened since, so the calm proves nothing."))
    return cite(week, "logs", _("The failures may have stopped, but the calm has been too short to be sure."))


def _not_shown_to_be_fixed(week: Week) -> list[Claim]:
    logs = week.entry.logs
    if week.had_stopped_after:
        came_back = _("The failures stopped after {day}, but have come back.", day=long_date(week.had_stopped_after))
        return [Claim(_("No.")), *cite(week, "logs", came_back)]
    if logs and logs.is_still_stalled:
        return [Claim(_("No.")), *cite(week, "logs", _("Updates were still stuck when the logs ended."))]
    if logs and logs.stalls and not week.unfixed:
        return cite(week, "logs", _("Updates are reaching search again, but the same error could stop them again."))
    tested = cite(week, "tests", proof_text(week.proof)) if week.proof.after else []
    if logs and logs.failure_times and week.unfixed and any(kind.failures_in_period for kind in week.unfixed):
        latest = _(
            "The latest failure was on {day}, and nothing shows that a fix has been applied.",
            day=long_date(max(logs.failure_times)),
        )
        return [Claim(_("No.")), *cite(week, "logs", latest), *tested]
    if week.unfixed and week.is_calm:
        return [Claim(_("We cannot tell yet.")), *_too_early(week), *tested]
    return [Claim(_("We cannot tell yet.")), *tested]


def answer(week: Week) -> list[Claim]:
    """Return the short answer, and then the reasons for it."""
    if week.has_only_strays and week.fix in ("no_timer", "not_tried"):
        return [
            Claim(_("We found nothing to fix.")),
            *cite(week, "cause", _("So few errors, with no pattern, are normal.")),
        ]
    if week.checks_only_search and week.fix == "not_tried":
        return _nothing_failed(week)
    match week.fix:
        case "proved":
            return _after_a_passed_test(week)
        case "stopped" | "stopped_until_the_logs_end":
            return _without_a_test(week)
        case "still_fails":
            return [Claim(_("No.")), *cite(week, "tests", proof_text(week.proof))]
        case "changes_the_rows":
            differs = _("The new query does not return the same data as the old one.")
            return [Claim(_("The proposed change is not safe yet.")), *cite(week, "queries", differs)]
        case "failed_since" if week.is_calm:
            return [Claim(_("We cannot tell yet.")), *_test_passed(week), *_too_early(week)]
        case "failed_since":
            since = _("There have been failures since then, so the fix may not be in production.")
            return [Claim(_("No.")), *_test_passed(week), *cite(week, "logs", since)]
        case "partly_compared":
            unsure = _("We could not fully check that the new query returns the same data as the old one.")
            return [Claim(_("We cannot tell yet.")), *_test_passed(week), *cite(week, "queries", unsure)]
        case "nothing_to_fix":
            return _nothing_failed(week)
        case "no_timer":
            irregular = _("The failures follow no regular pattern, so they could come back at any time.")
            return [Claim(_("We cannot tell yet.")), *cite(week, "cause", irregular)]
        case "not_tried":
            return _not_shown_to_be_fixed(week)


def is_it_fixed(week: Week) -> list[Block]:
    return [Claims(answer(week), has_a_lead=True)]
