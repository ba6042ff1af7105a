"""A verdict in plain words. The analysts' pages and the weekly page share these sentences."""

from datetime import datetime

from idlegap.causes.display.caveats import what_is_unexplained
from idlegap.causes.display.words import age_words, connection_words, idle_limit_words, sentence_case, time_words
from idlegap.causes.known_causes import CAUSES
from idlegap.causes.result import TIMERS, Cause, CauseVerdict, Fit
from idlegap.core.display.language import _, listed, ngettext, odds
from idlegap.core.subjects import SUSPECTS
from idlegap.logs.answers import GATEWAY_TIMEOUT
from idlegap.logs.usual import PLAIN_WAIT_SECONDS

MUCH_LEFT = 0.25  # failures that a cause leaves unexplained, for each that it explains


def cause_name(cause: Cause) -> str:
    if cause in CAUSES:
        return _(CAUSES[cause].name)
    return _("no failures") if cause == "none" else _("not known")


def fit_of(verdict: CauseVerdict, cause: Cause) -> Fit | None:
    return next((fit for fit in verdict.fits if fit.cause == cause), None)


def _race(verdict: CauseVerdict) -> str:
    return _(
        "This is a keep-alive race. The server closes a connection that has been idle for {cutoff}, and a request that "
        "is sent on it at that very moment fails. Shorter and longer gaps are safe.",
        cutoff=idle_limit_words(verdict),
    )


def has_hung(verdict: CauseVerdict) -> bool:
    """Return whether something shows that the requests had a long wait."""
    return (verdict.hang_seconds or 0) >= PLAIN_WAIT_SECONDS


def what_happens(verdict: CauseVerdict) -> str:
    """Return a clause for the symptom, such as `Requests get the status 401`."""
    if has_hung(verdict):
        return _("Requests hang")
    return {
        "status": _("Requests get the status {status}", status=str(verdict.http_status)),
        "warning": _("Requests raise a warning"),
        "slow": _("Requests are slow"),
        "unanswered": _("Requests get no answer"),
        "size": _("Requests get a far shorter answer than usual"),
    }.get(verdict.symptom or "", _("Attempts fail"))


def clock_event(verdict: CauseVerdict) -> list[str]:
    """Return the sentence that says what points to a clock, if anything does."""
    events = {
        "starts_at_utc_midnight": _("The failures start at midnight in UTC, when the date changes there."),
        "ends_at_utc_midnight": _("The failures end at midnight in UTC, when the date changes there."),
        "starts_at_midnight": _("The failures start at midnight, when the date changes."),
        "ends_at_midnight": _("The failures end at midnight, when the date changes."),
        "daylight_saving": _("The failures began at a change of daylight saving."),
    }
    return [events[verdict.clock_event]] if verdict.clock_event else []


def what_expired(verdict: CauseVerdict) -> list[str]:
    """Return the sentences that name the suspect, and say what points to a clock."""
    sentences = clock_event(verdict)
    if verdict.subject and not (verdict.dead_connection or verdict.database_cuts_first):
        return [*sentences, _(SUSPECTS[verdict.subject].finding)]
    if verdict.subject or verdict.cause not in TIMERS or verdict.cause == "time_window":
        return sentences
    if verdict.is_of_hangs or verdict.http_status == GATEWAY_TIMEOUT:
        unknown = _(
            "Nothing shows what went cold: a cache that must be filled again, a server with a cold start, or a "
            "connection that the network dropped."
        )
    else:
        unknown = _("Nothing shows what expired: a connection, a token or a cache.")
    return [*sentences, unknown]


def _instead_of_a_timer(fit: Fit | None) -> list[str]:
    sentences = {
        "outages": _("They come in outages, at no regular time."),
        "load": _("They come under load, when many attempts arrive together."),
        "turns": _("They come after a fixed number of uses, as when one server of several is broken."),
        "clients": _("Some workers or hosts fail more than the rest."),
        "random_cuts": _("They follow events at random times, such as restarts."),
        "chance": _("They come by chance, whatever the idle gap, the hour or the connection's age."),
        "flexible": _("They do follow a pattern, but it is none that idlegap knows."),
    }
    return [sentences[fit.form]] if fit and fit.form in sentences else []


def _statement(verdict: CauseVerdict, fit: Fit | None) -> str:
    known, use = CAUSES[verdict.cause], _("the next edit") if verdict.kind == "lookup" else _("the next request")
    setting = known.setting(verdict, fit) if fit else idle_limit_words(verdict) or _("unknown length")
    sentence = known.of_a_connection if verdict.dead_connection else known.of_a_symptom
    words = {"connection": connection_words(verdict.backend), "use": use, "what": what_happens(verdict)}
    return sentence_case(_(sentence, setting=setting, **words))


def why(verdict: CauseVerdict) -> str:
    """Return the sentence that states the cause."""
    fit = fit_of(verdict, verdict.cause)
    if verdict.is_a_race:
        return _race(verdict)
    if verdict.cause in CAUSES:
        return " ".join([_statement(verdict, fit), *_instead_of_a_timer(fit), *what_expired(verdict)])
    if verdict.cause == "none":
        return ngettext(
            "{n} request was seen to succeed, and nothing unusual keeps to a timer.",
            "{n} requests were seen to succeed, and nothing unusual keeps to a timer.",
            verdict.successes,
        )
    if verdict.is_sampled:
        return _("The cause cannot be told from a sample of the attempts.")
    return _("There is too little evidence to name a cause.")


def other_failures_text(count: int) -> str:
    return _("{n} of the requests failed on an error that names its own cause, such as an outage.", n=count)


def failed_validations_text(count: int) -> str:
    return _(
        "The connection pool found a dead connection {n} times. Requests may have waited each time: the access log has "
        "no durations to show it.",
        n=count,
    )


def _with_its_setting(fit: Fit) -> str:
    """Return a timer's name with its time or its length, such as `an idle timeout (about 4 h)`."""
    return f"{cause_name(fit.cause)} ({time_words(fit) if fit.period_seconds else age_words(fit)})"


def _second_cause(verdict: CauseVerdict, cause: Cause) -> str:
    fit = fit_of(verdict, cause)
    if cause == "unrelated":
        return _("Other failures keep to no timer.")
    name = _with_its_setting(fit) if fit and fit.period_seconds else cause_name(cause)
    return _("A second cause, {cause}, explains other failures.", cause=name)


def how_sure(verdict: CauseVerdict) -> list[str]:
    """Return the sentences on how sure the cause is, and on its rivals."""
    if verdict.certainty == "unknown":
        return []
    sentences = [_("How sure: {word}.", word=certainty(verdict).lower())]
    if verdict.database_cuts_first:
        sentences.append(
            _(
                "The database's own log shows that its idle timeout closed the connection in {n} of {all} failures.",
                n=verdict.confirmed_by_server,
                all=verdict.failures,
            )
        )
    fit = fit_of(verdict, verdict.cause)
    if (
        fit
        and verdict.cause == "time_window"
        and not verdict.second_cause
        and fit.unexplained > MUCH_LEFT * fit.explained
    ):
        sentences.append(_("It explains only {n} of the failures.", n=fit.explained))
    if verdict.second_cause:
        sentences.append(_second_cause(verdict, verdict.second_cause))
    rivals = [cause for cause in verdict.also_possible if cause in TIMERS and cause != verdict.second_cause]
    names = listed(map(cause_name, rivals), "or") if rivals else ""
    if verdict.same_predictions:
        sentences.append(
            _(
                "The same failures would follow from {causes}, so the logs cannot decide.",
                causes=listed(map(_with_its_setting, verdict.same_predictions)),
            )
        )
    elif rivals and verdict.second_cause:
        sentences.append(_("Beside it, there may also be {causes}.", causes=names))
    elif rivals:
        sentences.append(_("A less likely explanation is {causes}.", causes=names))
    if "unrelated" in verdict.also_possible and verdict.second_cause != "unrelated":
        sentences.append(_("It may also be that no timer is at work."))
    sentences += what_is_unexplained(verdict)
    if verdict.started_at and verdict.cause in TIMERS:
        sentences.append(_("It began around {time}.", time=verdict.started_at))
    return sentences


def has_it_stopped(verdict: CauseVerdict) -> list[str]:
    """Return the sentences on whether the failures have stopped."""
    since = verdict.since_last_failure
    if since is None:
        return []
    if verdict.stopped_after:
        return [
            _(
                "The last failure was on {time}. Since then, the conditions that caused it have come up {n} "
                "times, and nothing failed. If nothing had changed, the chance of that would be {odds}.",
                time=verdict.stopped_after,
                n=since.risky_gaps,
                odds=odds(since.chance),
            )
        ]
    if verdict.cause not in TIMERS or verdict.stopped_on:
        return []
    if since.risky_gaps:
        return [
            _(
                "Since the last failure, the conditions that caused it have come up too seldom ({n}) to show a fix.",
                n=since.risky_gaps,
            )
        ]
    return [_("Nothing shows that the failures have stopped.")]


def busiest_hours(times: list[datetime]) -> tuple[str, int]:
    """Return the two consecutive hours that hold the most of these times, and how many they hold."""
    counts = [sum(time.hour in (hour, (hour + 1) % 24) for time in times) for hour in range(24)]
    start = max(range(24), key=lambda hour: (counts[hour], any(time.hour == hour for time in times)))
    low, high = f"{start:02}:00", f"{(start + 2) % 24:02}:00"
    return _("between {low} and {high}", low=low, high=high), counts[start]


def certainty(verdict: CauseVerdict) -> str:
    """Return one or two words for how sure the verdict is."""
    if verdict.cause == "none":
        return _("Nothing to explain")
    words = {"confirmed": _("Confirmed"), "strong": _("Strong evidence"), "likely": _("Likely")}
    return words.get(verdict.certainty, _("Not known"))
