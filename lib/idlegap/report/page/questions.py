"""Answers a committee's five questions, each in a sentence or two, or with "we do not know"."""

from collections import Counter
from collections.abc import Callable

from idlegap.causes.result import TIMERS
from idlegap.core.display.blocks import Block, Claim, Claims
from idlegap.core.display.language import N_, _, long_date, ngettext, weekdays
from idlegap.drills.display import proof_text, shortened_timeout_text
from idlegap.report.next_steps import next_step
from idlegap.report.page.cause import when_it_fails
from idlegap.report.page.claims import cite
from idlegap.report.page.connections import closed_after, closing_and_protection, connection_table, how_it_is_closed
from idlegap.report.page.counts import hit_and_healed
from idlegap.report.page.words import hours_in_words
from idlegap.report.result import Question, Week

MOST_CONNECTIONS = 6  # the worst come first, and the evidence has the rest
# A weekday stands out if it has twice the share of one working day, over enough days for that not to be one outage.
WORST_DAY_SHARE, WORST_DAY_DATES = 0.4, 3


def _which_errors(week: Week) -> list[Claim]:
    hit, healed = hit_and_healed(week)
    if hit:
        until = _("None does. A product stays wrong until a later edit or a repair copies it again.")
        so_far = ngettext(
            "Of the {all} products that the bug damaged, {n} is right again.",
            "Of the {all} products that the bug damaged, {n} are right again.",
            healed,
            all=hit,
        )
        return cite(week, "products", until, so_far)
    if week.nothing_failed:
        return cite(week, "periods", _("There was no failure."))
    if week.is_of_a_service and any(kind.cause in TIMERS for kind in week.kinds):
        return cite(week, "cause", _("Later requests work again, but without a fix the failures keep coming back."))
    return []


def _weekday(week: Week) -> str:
    failures = week.findings.diagnose.failures if week.findings.diagnose else ()
    dates = {failure.time.date() for failure in failures}
    for weekday, count in Counter(failure.time.weekday() for failure in failures).most_common(1):
        if (
            count >= WORST_DAY_SHARE * len(failures)
            and sum(day.weekday() == weekday for day in dates) >= WORST_DAY_DATES
        ):
            name = weekdays("wide")[weekday]
            return _("The worst day of the week is {day}, with {n} of {all}.", day=name, n=count, all=len(failures))
    has_seen_each_day = len(dates) >= 2 * WORST_DAY_DATES
    return _("No day of the week stands out.") if has_seen_each_day else ""


def _hours(week: Week) -> str:
    hours = week.hours
    if hours is None or hours.is_of_one_day:
        return ""
    if not hours.hit:
        return _("No time of day stands out.")
    inside, total = hours.failures_inside, sum(hours.failures)
    if inside == total:
        return _("All the failures came {when}", when=hours_in_words(hours)) + "."
    return _("{n} of {all} failures came {when}.", n=inside, all=total, when=hours_in_words(hours))


def _when(week: Week) -> list[Claim]:
    if week.nothing_failed:
        return cite(week, "periods", _("There was no failure."))
    return [*cite(week, "cause", when_it_fails(week.lead, week)), *cite(week, "hours", _hours(week), _weekday(week))]


def _how_long(week: Week) -> list[Claim]:
    lead = week.lead
    if len(week.connections) == 1:
        describe = how_it_is_closed if "review" in week.later else closing_and_protection
        return cite(week, "connections", describe(week.connections[0]))
    if week.connections:
        return cite(week, "connections", _("The table below gives each connection between our systems."))
    if lead.cause == "idle_timeout" and lead.dead_connection and lead.cutoff_seconds:
        who = _("The database") if lead.database_cuts_first else _("Something")
        return cite(week, "cause", closed_after(who, lead.cutoff_seconds))
    return []


def _half_a_product(week: Week) -> list[Claim]:
    review, index = None if "review" in week.later else week.findings.review, week.entry.index
    if review and review.keeps_old_document:
        return cite(week, "settings", _("With today's settings, it erases nothing. Search keeps the old version."))
    if review and review.keeps_old_document is False:
        return cite(week, "settings", _("With today's settings, it erases part of the product in search."))
    if index and any(damage.reason == "overwritten" for damage in index.damaged):
        return cite(week, "products", _("It has erased parts of products in search."))
    return []


def _proved(week: Week) -> list[Claim]:
    proof, compared = week.proof, week.findings.compare
    if proof.before and proof.after and not proof.gap:
        method = _(
            "A test caused the failure on purpose on {before}. With the fix, the same test passed on {after}.",
            before=long_date(proof.before.time),
            after=long_date(proof.after.time),
        )
        is_the_same = compared and compared.identical and compared.status == "clear"
        same_data = _("We also checked that the fix does not change which data is copied.") if is_the_same else ""
        return [*cite(week, "tests", method, shortened_timeout_text(proof)), *cite(week, "queries", same_data)]
    if week.nothing_failed or week.has_only_strays:
        return cite(week, "periods", _("No fix was needed."))
    return cite(week, "tests", _("No fix is proved yet."), proof_text(proof))


_QUESTIONS: dict[Question, tuple[str, Callable[[Week], list[Claim]]]] = {
    "which_errors": (N_("Which errors correct themselves?"), _which_errors),
    "when": (N_("Do they come at one hour, on Mondays, or after a night?"), _when),
    "half_a_product": (N_("What does an update do when it cannot fetch everything?"), _half_a_product),
    "proved": (N_("How was the fix proved?"), _proved),
    "how_long": (N_("How long does each connection last unused, and who closes it first?"), _how_long),
}


def _answer(question: Question, week: Week) -> list[Claim]:
    """Return the answer. If there is none, and the period is not clear, also the step that would give one."""
    if claims := _QUESTIONS[question][1](week):
        return claims
    is_beside_the_point = question == "how_long" and week.kinds and week.lead.subject != "connection"
    needs_a_step = not (
        question in week.measured or week.status == "clear" or week.has_only_strays or is_beside_the_point
    )
    step = _("To find out: {step}", step=_(next_step(question, week))) if needs_a_step else ""
    return cite(week, None, _("We do not know."), step)


def _notes_on_the_connections(week: Week) -> list[Claim]:
    later = _("Today's settings may differ from those of the time.")
    likely = _("“Probably protected” means that the settings look right, but we have not seen them work in production.")
    is_likely = len(week.connections) > 1 and any(row.in_time == "likely" for row in week.connections)
    return cite(
        week, None, later if "review" in week.later and len(week.connections) > 1 else "", likely if is_likely else ""
    )


def five_questions(week: Week) -> list[Block]:
    """Return the questions that apply. A report on search alone has only those that it can answer."""
    asked = [one for one in _QUESTIONS if one in (week.measured if week.checks_only_search else week.questions)]
    blocks: list[Block] = [
        Claims([Claim(_(_QUESTIONS[question][0])), *_answer(question, week)], has_a_lead=True) for question in asked
    ]
    table = [connection_table(week, MOST_CONNECTIONS)] if len(week.connections) > 1 else []
    return [*blocks, *table, Claims(_notes_on_the_connections(week), is_a_note=True)]
