"""Answers the page's first question: what did customers see?"""

from idlegap.core.display.blocks import Block, Claim, Verdict
from idlegap.core.display.language import _, long_date, ngettext, translate_case_text
from idlegap.core.display.render import status_label
from idlegap.report.decisions import asks_nothing
from idlegap.report.log_figures import LogFigures
from idlegap.report.page.claims import cite
from idlegap.report.page.counts import attempt_count, by_problem, failure_count
from idlegap.report.page.findings import coverage_text, failures_text, finding
from idlegap.report.page.words import amount_text, products_with, rate_text, share_text, this_period, when_hit
from idlegap.report.result import IndexFigures, Week

NOTABLE_SHARE = 0.01  # below this, the two counts say more than a percentage


def _failed_requests(week: Week, logs: LogFigures) -> str:
    """Return the failed requests beside their total, or alone if that is not known."""
    count, total, when = logs.failed_requests, attempt_count(week, logs), this_period(week)
    if not total:
        return failures_text(week, count)
    if count < NOTABLE_SHARE * total:
        return ngettext(
            "{n} of {all} requests failed {when}.", "{n} of {all} requests failed {when}.", count, all=total, when=when
        )
    share = share_text(count, total)
    return _("{share} of requests failed {when} ({n} of {all}).", share=share, when=when, n=count, all=total)


def _in_the_hours_hit(week: Week) -> str:
    """Give the rate in the hours that are hit, if it is a rate of this period."""
    hours = week.hours
    if not (hours and hours.hit and hours.days.start in week.entry.period):
        return ""
    when, rate = when_hit(hours), rate_text(hours.failures_inside, hours.attempts_inside)
    if hours.failures_inside == sum(hours.failures) and not hours.is_of_one_day:
        return _("All of them came {when}. In those hours, {rate}.", when=when, rate=rate)
    return _("The worst time was {when}. In those hours, {rate}.", when=when, rate=rate)


def _what_callers_got(week: Week) -> str:
    failing = [kind for kind in week.kinds if kind.failures_in_period]
    if week.has_only_strays or not (failing and all(kind.is_of_requests for kind in failing)):
        return ""  # the attempts may be a worker's, which no customer saw
    outcomes = {kind.outcome for kind in failing}
    if len(outcomes) > 1:
        return _("Some customers got an error, and others had to wait or got an incomplete page.")
    sentence = {
        "error": _("Each time, the customer got an error."),
        "wait": _("Each time, the customer had to wait, or got no answer."),
        "incomplete": _("Each time, the customer got an empty or incomplete page, and no error."),
        "answer": _("The customers got an answer, but we cannot tell whether it was complete."),
    }[outcomes.pop()]
    repeats = sum(kind.cached_repeats for kind in failing)
    more = ngettext(
        "{n} more request then got an incomplete page.", "{n} more requests then got an incomplete page.", repeats
    )
    return f"{sentence} {more}" if repeats else sentence


def _in_all(week: Week, logs: LogFigures) -> str:
    total = attempt_count(week, logs)
    if week.is_of_a_service:
        return ngettext("There was {n} request in all.", "There were {n} requests in all.", total) if total else ""
    return ngettext("There was {n} update in all.", "There were {n} updates in all.", total) if total else ""


def _failed_updates(week: Week, logs: LogFigures) -> list[Claim]:
    when = this_period(week)
    updates = ngettext(
        "The update of {n} product failed {when}.",
        "The updates of {n} products failed {when}.",
        failure_count(week, logs),
        when=when,
    )
    others = logs.other_failures + sum(kind.failures_in_period for kind in week.kinds if kind.is_of_requests)
    requests = ngettext("{n} request failed {when}.", "{n} requests failed {when}.", others, when=when)
    return [
        *cite(week, "periods", updates, _in_all(week, logs)),
        *cite(week, "hours", _in_the_hours_hit(week)),
        *cite(week, "cause", requests if others else ""),
    ]


def _no_failure(week: Week, logs: LogFigures) -> list[Claim]:
    if not logs.is_evidence or "diagnose" in week.findings.failed or logs.stalls or logs.rejected:
        return []
    if week.stopped_after and week.entry.index and week.entry.index.damaged:
        return []  # the next section says when the failures stopped
    when = this_period(week)
    if week.is_of_a_service:
        none = _("No request failed {when}.", when=when)
    else:
        none = _("No product update failed {when}.", when=when)
    return cite(week, "periods", none, _in_all(week, logs))


def _failures(week: Week) -> list[Claim]:
    logs = week.entry.logs
    if logs is None:
        return []
    if week.is_of_a_service and logs.failed_requests:
        return [
            *cite(week, "periods", _failed_requests(week, logs)),
            *cite(week, "hours", _in_the_hours_hit(week)),
            *cite(week, "cause", _what_callers_got(week)),
        ]
    if logs.hits and not week.is_of_a_service:
        return _failed_updates(week, logs)
    if logs.failed_requests:
        return cite(week, "logs", failures_text(week, logs.failed_requests))
    return _no_failure(week, logs)


def _staff_reports(week: Week) -> list[Claim]:
    logs = week.entry.logs
    if not (logs and logs.fixes_by_hand):
        return []
    if week.is_of_a_service or set(logs.staff_reports) <= {"other"}:
        text = ngettext("Staff reported {n} problem.", "Staff reported {n} problems.", logs.fixes_by_hand)
    else:
        text = _("Staff reported {products}.", products=products_with(logs.staff_reports))
    return cite(week, "by-hand", text)


def _at_stake(week: Week, index: IndexFigures) -> str:
    if index.value is None or not week.value_name:
        return ""
    amount = amount_text(week, index.value)
    if any(damage.value is None for damage in index.damaged):
        amount = _("at least {amount}", amount=amount)
    return ngettext(
        "This product accounts for {amount} in {name}.",
        "These {n} products account for {amount} in {name}.",
        len(index.damaged),
        amount=amount,
        name=translate_case_text(week.value_name),
    )


def _damage(week: Week, index: IndexFigures) -> list[Claim]:
    count, problems = len(index.damaged), by_problem(index.damaged)
    if count > index.checked:  # the index also has products that the catalogue lacks
        lead = ngettext("{n} product is wrong in search.", "{n} products are wrong in search.", count)
    else:
        lead = _("Customers see errors in search for {n} of {all} products.", n=count, all=index.checked)
    which = _("We found {products}.", products=products_with(problems)) if set(problems) != {"other"} else ""
    return [*cite(week, "products", lead), *cite(week, "products", which, _at_stake(week, index))]


def _search(week: Week) -> list[Claim]:
    index = week.entry.index
    if index and index.damaged:
        return _damage(week, index)
    if "audit" in week.findings.failed:
        return cite(week, None, _("We could not finish checking search, so we do not know what customers saw there."))
    if index and index.is_clear and any(concern.is_headline or concern.what == "failures" for concern in week.concerns):
        return cite(week, "products", _("Our check of search found no wrong product."))
    if index and index.is_clear:
        correct = ngettext(
            "Customers see the right details for the {n} product in search.",
            "Customers see the right details for all {n} products in search.",
            index.checked,
        )
        return cite(week, "products", correct)
    if index and index.is_whole:
        return []  # a concern says what keeps it from being clear
    if week.entry.logs and week.entry.logs.fixes_by_hand:
        return cite(week, None, _("Search was not fully checked at the time, so there may have been more."))
    return cite(week, None, _("Search was not fully checked at the time, so we do not know what customers saw there."))


def _other_audit(week: Week) -> str:
    """Mention an audit that does not count for this period."""
    audit = week.findings.audit
    if not (audit and audit.as_of) or week.has_its_own_audit:
        return ""
    day, count = long_date(audit.as_of), len(audit.damaged_products)
    if audit.as_of < week.entry.period.end:
        return _("The check of search on {day} came too early to count.", day=day)
    return ngettext(
        "Later, on {day}, a check found {n} wrong product in search.",
        "Later, on {day}, a check found {n} wrong products in search.",
        count,
        day=day,
    )


def is_in_the_verdict(concern: str) -> bool:
    """Return whether the verdict always states this concern."""
    return concern in ("failures", "other_failures", "damage", "coverage")


def _has_only_strays(week: Week) -> bool:
    return week.has_only_strays and all(asks_nothing(concern, week) for concern in week.concerns)


def label(week: Week) -> str:
    """Return the few words above the verdict, which are also in the mail's subject."""
    return _("Stray errors only") if _has_only_strays(week) else status_label(week.status)


def verdict(week: Week) -> Verdict:
    """Return the page's opening. If customers saw nothing wrong, it also gives the first concern that there is."""
    claims = [claim for concern in week.concerns if concern.is_headline for claim in finding(concern, week)]
    index = week.entry.index
    if week.is_of_a_service:
        claims += [*_failures(week), *_staff_reports(week)]
    elif index and (index.damaged or (index.is_clear and not any(one.what == "failures" for one in week.concerns))):
        claims += [*_search(week), *_failures(week), *_staff_reports(week)]
    else:
        claims += [*_failures(week), *_staff_reports(week), *_search(week)]
    claims += [*cite(week, "inputs", _other_audit(week)), *cite(week, "logs", coverage_text(week))]
    concerns = [concern for concern in week.concerns if concern.is_fault] or week.concerns
    if concerns and not any(is_in_the_verdict(concern.what) or concern.is_headline for concern in concerns):
        claims += finding(concerns[0], week)
    colour = "clear" if _has_only_strays(week) else week.status
    return Verdict(" ".join(claim.text for claim in claims), colour, claims, label(week))


def what_customers_saw(week: Week) -> list[Block]:
    return [verdict(week)]
