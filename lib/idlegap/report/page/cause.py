"""Explains to leadership why the failures happened. The probabilities and intervals stay in the analysis."""

from idlegap.causes.display.caveats import where_it_fails
from idlegap.causes.display.sentences import clock_event, why
from idlegap.causes.display.words import sentence_case
from idlegap.causes.result import TIMERS, CauseVerdict
from idlegap.core.display.blocks import Block, Claim, Claims
from idlegap.core.display.language import _, long_date, ngettext, translate_case_text
from idlegap.core.subjects import SUSPECTS
from idlegap.report.log_figures import ALERTS
from idlegap.report.page.claims import cite
from idlegap.report.page.connections import closed_after
from idlegap.report.page.log_tables import timer_of, unexplained_failures
from idlegap.report.page.words import this_period
from idlegap.report.result import Week

MOST_KINDS = 3  # kinds of failure that are explained; the evidence has the rest


def when_it_fails(kind: CauseVerdict, week: Week) -> str:
    """Say what sets the failures off."""
    timer = timer_of(kind)
    if kind.cause == "time_window" and week.hours and week.hours.hit and len(week.kinds) == 1:
        return _(
            "The failures depend on the time of day, and not on how long the service was unused."
        )  # the page has the hours
    return {
        "idle_timeout": _("The failures come after {time} without use.", time=timer),
        "fixed_time": _("The failures come just after something that happens {time}.", time=timer),
        "connection_age": _("The failures come when something reaches an age of {time}.", time=timer),
        "time_window": _("The failures come {time}, however long the service was unused.", time=timer),
        "unrelated": _("The failures follow no regular pattern."),
    }.get(kind.cause if timer or kind.cause == "unrelated" else "", "")


def _closed_connection(kind: CauseVerdict, week: Week) -> list[str]:
    time = timer_of(kind)
    if kind.is_a_race:
        return [
            _(
                "The server closes a connection after {time} without use. "
                "A request that is sent at that very moment fails.",
                time=time,
            )
        ]
    cut = _("A connection between two systems is closed after {time} without use.", time=time)
    if kind.database_cuts_first and kind.cutoff_seconds:
        cut = closed_after(_("The database"), kind.cutoff_seconds)
    if kind.kind == "lookup":
        damaged = week.entry.index.by_the_bug if week.entry.index else []
        has_erased = any(damage.what_customers_see == "no_price" for damage in damaged)
        erases = _("The product then reaches search without its price.") if has_erased else ""
        return [cut, _("The next product update still uses that connection, and fails."), erases]
    if kind.pool_size > 1:
        return [cut, _("The service keeps several connections, so one pause can make several requests fail.")]
    return [cut, _("The next request still uses that connection, and fails.")]


def _in_plain_words(kind: CauseVerdict, week: Week) -> list[str]:
    if kind.cause == "idle_timeout" and kind.cutoff_seconds and (kind.dead_connection or kind.is_a_race):
        return [*_closed_connection(kind, week), _how_sure(kind)]
    sentences = [when_it_fails(kind, week) or why(kind), _how_sure(kind), *clock_event(kind)]
    if kind.subject and (kind.cause in TIMERS or kind.has_its_own_fix):
        return [*sentences, _(SUSPECTS[kind.subject].in_plain_words)]
    return (
        [*sentences, _("We do not know yet which part of the system is at fault.")]
        if kind.cause in TIMERS
        else sentences
    )


def _how_sure(kind: CauseVerdict) -> str:
    if kind.second_cause:
        return _("Some of the failures have a second cause.")
    return {
        "confirmed": _("The database's own log confirms this."),
        "strong": _("The evidence for this is strong."),
        "likely": _("This is the most likely explanation, but it is not certain."),
        "unknown": "",
    }[kind.certainty]


def _explanation(kind: CauseVerdict, week: Week) -> list[Claim]:
    is_one_of_several = len(week.kinds) > 1
    name = f"{sentence_case(translate_case_text(kind.name))}:" if kind.name and is_one_of_several else ""
    follows_newer_trouble = _other_trouble(week) or any(other.failures_in_period for other in week.kinds)
    earlier = _("Earlier failures had another cause.") if follows_newer_trouble and not kind.failures_in_period else ""
    count = ngettext(
        "This caused {n} failure {when}.",
        "This caused {n} failures {when}.",
        kind.failures_in_period,
        when=this_period(week),
    )
    if kind.stopped_after and kind.needs_a_fix and not earlier:
        earlier = _("This is what used to happen.")
    sentences = (*where_it_fails(kind), *_in_plain_words(kind, week))
    return cite(week, "cause", name, earlier, *sentences, count * bool(is_one_of_several and kind.failures_in_period))


def _in_all(week: Week) -> str:
    logs, so_far = week.entry.logs, week.entry.so_far
    if not (so_far and week.kinds) or (logs and logs.failures == so_far.failures):
        return ""
    return ngettext(
        "In all, there has been {n} failure since {day}.",
        "In all, there have been {n} failures since {day}.",
        so_far.failures,
        day=long_date(so_far.since),
    )


def _unlinked_damage(week: Week) -> str:
    index = week.entry.index
    if week.kinds and index and index.damaged and not index.by_the_bug:
        return _("We could not link any wrong product to these failures. The damage may have another cause.")
    return ""


def _other_trouble(week: Week) -> list[Claim]:
    """Mention the period's trouble that has no verdict of its own."""
    logs, sentences = week.entry.logs, []
    if logs and logs.other_failures:
        sentences.append(ALERTS["other_failures"].finding(logs.other_failures))
    if logs and (logs.stalls or logs.rejected):
        sentences.append(_("The logs name the error that kept updates from reaching search."))
    return cite(week, "logs", *sentences)


def _what_is_left_out(week: Week) -> list[Claim]:
    gone = unexplained_failures(week)
    unexplained = ngettext(
        "We cannot explain {n} failure, because its log is gone.",
        "We cannot explain {n} failures, because their logs are gone.",
        gone,
    )
    more = _("The evidence lists further kinds of failure.") if len(week.kinds) > MOST_KINDS else ""
    return cite(week, "cause", unexplained if gone else "", more)


def why_it_happened(week: Week) -> list[Block]:
    """Return a paragraph for each kind of failure. Stray errors get none."""
    kinds = [kind for kind in week.kinds if kind.stopped_after or not week.has_only_strays]
    if week.has_only_strays and not kinds:
        return []
    *paragraphs, last = [_other_trouble(week), *(_explanation(kind, week) for kind in kinds[:MOST_KINDS])]
    remarks = [
        *cite(week, "logs", _in_all(week)),
        *cite(week, "products", _unlinked_damage(week)),
        *_what_is_left_out(week),
    ]
    paragraphs += [last, remarks] if len(kinds) > 1 else [last + remarks]
    return [Claims(paragraph) for paragraph in paragraphs]
