"""Answers the page's first question: what did customers see?"""

from collections import Counter
from math import sqrt

from idlegap.core.display.blocks import Claim, Verdict
from idlegap.core.display.language import _, long_date, ngettext, percent, shown, translate_case_text
from idlegap.report.log_figures import LogFigures
from idlegap.report.page.findings import coverage_text, failures_text, finding
from idlegap.report.page.links import cite
from idlegap.report.page.words import the_period_before, this_period
from idlegap.report.result import Harm, IndexFigures, Week

SMALLEST_SHARE = 0.001  # a smaller share would be shown as 0.0%


def failure_count(week: Week, logs: LogFigures) -> int:
    """Return the count that the page follows: a service's failed requests, or products whose update failed."""
    return logs.failed_requests if week.is_of_a_service else logs.products_hit


def _change_in_failures(week: Week) -> str:
    """Compare the count with the period before. A change smaller than one standard error is "about the same"."""
    current, previous = week.entry.logs, week.earlier[-1].logs if week.earlier else None
    if not (current and previous and current.is_whole and previous.is_whole and previous.is_evidence):
        return ""
    if "diagnose" in week.findings.failed or current.stalls:
        return ""
    now, before, when = failure_count(week, current), failure_count(week, previous), the_period_before(week)
    if not before:
        return _("None failed {when}.", when=when)
    standard_error = sqrt(now + before)  # of a difference of Poisson counts
    if abs(now - before) < standard_error:
        return _("About as many failed {when}.", when=when)
    if now > before:
        return _("That is up from {n} {when}.", n=before, when=when)
    return _("That is down from {n} {when}.", n=before, when=when)


def _failed_requests(week: Week, logs: LogFigures) -> str:
    """Return the share of requests that failed, or only their number if the share is not known."""
    share = logs.failed_requests / logs.lookups if logs.lookups else 0
    if not SMALLEST_SHARE <= share <= 1 or any(kind.is_sampled for kind in week.kinds):
        return failures_text(week, logs.failed_requests)
    figures = {"share": percent(share), "when": this_period(week), "n": logs.failed_requests, "all": logs.lookups}
    if any(kind.outcome != "error" and kind.failures_in_period for kind in week.kinds):
        return _("{share} of requests went wrong {when} ({n} of {all}).", **figures)
    return _("{share} of requests failed {when} ({n} of {all}).", **figures)


def _what_callers_got(week: Week) -> str:
    failing = [kind for kind in week.kinds if kind.failures_in_period]
    if not (failing and all(kind.is_of_requests for kind in failing)):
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


def _failures(week: Week) -> list[Claim]:
    logs, when = week.entry.logs, this_period(week)
    if logs is None:
        return []
    if week.is_of_a_service and logs.failed_requests:
        share = cite(week, "failures", _failed_requests(week, logs))
        return [*share, *cite(week, "failures", _change_in_failures(week), _what_callers_got(week))]
    if logs.hits and not week.is_of_a_service:
        updates = ngettext(
            "The update of {n} product failed {when}.",
            "The updates of {n} products failed {when}.",
            logs.products_hit,
            when=when,
        )
        others = logs.other_failures + sum(kind.failures_in_period for kind in week.kinds if kind.is_of_requests)
        requests = ngettext("{n} request failed {when}.", "{n} requests failed {when}.", others, when=when)
        return cite(week, "failures", updates, _change_in_failures(week), requests if others else "")
    if logs.failed_requests:
        return cite(week, "failures", failures_text(week, logs.failed_requests))
    if not logs.is_evidence or "diagnose" in week.findings.failed or logs.stalls or logs.rejected:
        return []
    if week.stopped_after and week.entry.index and week.entry.index.damaged:
        return []  # the next section says when the failures stopped
    if week.is_of_a_service:
        return cite(week, "logs", _("No request failed {when}.", when=when))
    return cite(week, "logs", _("No product update failed {when}.", when=when))


def _prices(harms: Counter[Harm]) -> str:
    count = harms["no_price"] + harms["wrong_price"]
    if harms["no_price"] and harms["wrong_price"]:
        return _("Customers see no price or a wrong price for {n} products.", n=count)
    if harms["no_price"]:
        return ngettext("Customers see no price for {n} product.", "Customers see no price for {n} products.", count)
    if harms["wrong_price"]:
        return ngettext(
            "Customers see a wrong price for {n} product.", "Customers see a wrong price for {n} products.", count
        )
    return ""


def _harm_sentences(index: IndexFigures) -> list[str]:
    """Say what customers see: prices first, then products that cannot be found, and then the rest."""
    harms = Counter(damage.what_customers_see for damage in index.damaged)
    sentences = list(filter(None, [_prices(harms)]))
    if lost := harms["not_found"]:
        if sentences:
            sentences.append(
                ngettext("{n} other product cannot be found.", "{n} other products cannot be found.", lost)
            )
        else:
            sentences.append(
                ngettext("Customers cannot find {n} product.", "Customers cannot find {n} products.", lost)
            )
    if others := len(index.damaged) - harms["no_price"] - harms["wrong_price"] - lost:
        if sentences:
            sentences.append(ngettext("{n} more has another error.", "{n} more have other errors.", others))
        else:
            sentences.append(
                ngettext(
                    "Customers see an error in search for {n} product.",
                    "Customers see errors in search for {n} products.",
                    others,
                )
            )
    return sentences


def amount_text(week: Week, amount: float) -> str:
    """Return a product's value, or a total, with the case's unit."""
    number = shown(round(amount) if abs(amount) >= 100 else round(amount, 2))  # cents do not matter in a large sum
    return _("{number} {unit}", number=number, unit=translate_case_text(week.value_unit)).strip()


def _at_stake(week: Week, index: IndexFigures) -> str:
    values = [damage.value for damage in index.damaged if damage.value is not None]
    if not (values and week.value_name):
        return ""
    amount = amount_text(week, sum(values))
    if len(values) < len(index.damaged):
        amount = _("at least {amount}", amount=amount)
    return ngettext(
        "This product accounts for {amount} in {name}.",
        "These {n} products account for {amount} in {name}.",
        len(index.damaged),
        amount=amount,
        name=translate_case_text(week.value_name),
    )


def _change_in_damage(week: Week, index: IndexFigures) -> str:
    previous = week.earlier[-1].index if week.earlier else None
    if not (previous and previous.is_whole and index.is_whole and previous.as_of != index.as_of):
        return ""
    now, before, when = len(index.damaged), len(previous.damaged), the_period_before(week)
    if now > before:
        return _("The number of wrong products rose to {now}, from {n} {when}.", now=now, n=before, when=when)
    if now < before:
        return _("The number of wrong products fell to {now}, from {n} {when}.", now=now, n=before, when=when)
    return _("Just as many were wrong {when}.", when=when) if now else ""


def _search(week: Week) -> list[Claim]:
    index = week.entry.index
    if index and index.damaged:
        worst, *others = _harm_sentences(index)
        rest = (*others, _at_stake(week, index), _change_in_damage(week, index))
        return [*cite(week, "products", worst), *cite(week, "products", *rest)]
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
        return cite(week, "products", correct, _change_in_damage(week, index))
    if index and index.is_whole:
        return []  # a concern says what keeps it from being clear
    return cite(week, None, _("Search was not fully checked at the time, so we do not know what customers saw there."))


def verdict(week: Week) -> Verdict:
    """Return the page's opening. If customers saw nothing wrong, it also gives the first concern that there is."""
    claims = [claim for concern in week.concerns if concern.is_headline for claim in finding(concern, week)]
    index = week.entry.index
    if week.is_of_a_service:
        claims += _failures(week)
    elif index and (index.damaged or (index.is_clear and not any(one.what == "failures" for one in week.concerns))):
        claims += [*_search(week), *_failures(week)]
    else:
        claims += [*_failures(week), *_search(week)]
    claims += cite(week, "logs", coverage_text(week))
    concerns = [concern for concern in week.concerns if concern.is_fault] or week.concerns
    if concerns and not any(is_in_the_verdict(concern.what) or concern.is_headline for concern in concerns):
        claims += finding(concerns[0], week)
    return Verdict(" ".join(claim.text for claim in claims), week.status, claims)


def is_in_the_verdict(concern: str) -> bool:
    """Return whether the verdict always states this concern."""
    return concern in ("failures", "other_failures", "damage", "coverage")


def check_date(week: Week) -> str:
    """Return the sentence that says when search was checked, and how many products the check covered."""
    index = week.entry.index
    if not index:
        return ""
    if index.as_of:
        return _(
            "Search was checked on {day}, against a catalogue of {n} products.",
            day=long_date(index.as_of),
            n=index.checked,
        )
    return _("We do not know on which day search was checked.")
