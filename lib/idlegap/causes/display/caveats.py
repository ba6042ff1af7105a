"""The sentences that qualify a verdict: where it applies, and what its cause does not explain."""

from idlegap.causes.result import CauseVerdict, CheckedBin
from idlegap.core.display.language import _, duration, listed_briefly, ngettext, weekdays

MOST_NAMES = 5
MOST_UNEXPLAINED = 2  # the chart shows them all


def where_it_fails(verdict: CauseVerdict) -> list[str]:
    """Return the sentences that name the failing hosts and routes. Names that were withheld are only counted."""
    sentences, hosts, routes = [], verdict.only_clients, verdict.only_routes
    if any(hosts):
        sentences.append(
            ngettext(
                "Only the host {names} fails.",
                "Only the hosts {names} fail.",
                len(hosts),
                names=listed_briefly(hosts, MOST_NAMES),
            )
        )
    elif hosts:
        sentences.append(ngettext("Only {n} of the hosts fails.", "Only {n} of the hosts fail.", len(hosts)))
    if any(routes):
        sentences.append(
            ngettext(
                "Only the route {names} fails.",
                "Only the routes {names} fail.",
                len(routes),
                names=listed_briefly(routes, MOST_NAMES),
            )
        )
    elif routes:
        sentences.append(_("Only some kinds of request fail."))
    if sentences and verdict.failures_elsewhere:
        sentences.append(
            ngettext("The rest had just {n} failure.", "The rest had just {n} failures.", verdict.failures_elsewhere)
        )
    if any(verdict.stopped_on):
        sentences.append(
            _(
                "The failures have stopped on {names}, but not on every host.",
                names=listed_briefly(verdict.stopped_on, MOST_NAMES),
            )
        )
    elif verdict.stopped_on:
        sentences.append(_("The failures have stopped on some hosts, but not on all."))
    return sentences


def bin_label(checked: CheckedBin) -> str:
    """Return a short name for a bin of the model check, such as `Mon`."""
    if checked.by == "gap":
        return f"{duration(checked.low)} – {duration(checked.high)}" if checked.high else f"> {duration(checked.low)}"
    if checked.by == "hour":
        return f"{checked.low:02.0f}–{checked.high:02.0f}"
    return weekdays()[int(checked.low)] if checked.by == "weekday" else checked.name or _("others")


def _bin_words(checked: CheckedBin) -> str:
    if checked.by == "gap":
        return _("after idle gaps of {range}", range=bin_label(checked))
    if checked.by == "hour":
        low, high = f"{checked.low:02.0f}:00", f"{checked.high:02.0f}:00"
        return _("between {low} and {high}", low=low, high=high)
    if checked.by == "weekday":
        first, last = (weekdays("wide")[int(day or 0)] for day in (checked.low, checked.high))
        return _("on {day}", day=first) if first == last else _("from {first} to {last}", first=first, last=last)
    if checked.name:
        return _("on {name}", name=checked.name)
    return _("on some hosts") if checked.by == "host" else _("on some routes")


def what_is_unexplained(verdict: CauseVerdict) -> list[str]:
    """Return the sentences that say where the real failures differ from those that the cause predicts."""
    if not verdict.unexplained or verdict.cause == "undetermined":
        return []
    differences = (
        _(
            "Failures began {observed} times {where}, where it predicts about {expected}.",
            expected=round(checked.expected),
            where=_bin_words(checked),
            observed=checked.observed,
        )
        for checked in verdict.unexplained[:MOST_UNEXPLAINED]
    )
    return [_("This explanation does not account for everything, so it is not sure."), *differences]


def why_some_gaps_are_short(verdict: CauseVerdict) -> list[str]:
    """Explain why failures are listed with idle times below the cut-off."""
    if not verdict.failures_below_cutoff or verdict.is_a_race:
        return []
    if verdict.pool_size == 1:
        return [
            _(
                "Failures after shorter gaps than the cut-off, which it does not explain: {n}.",
                n=verdict.failures_below_cutoff,
            )
        ]
    return [
        _(
            "{n} of the failures came after a shorter gap than the cut-off. That is expected with several workers or a "
            "pool. The gap shown runs from the last request on any connection. The connection that failed had been "
            "idle for longer.",
            n=verdict.failures_below_cutoff,
        )
    ]
