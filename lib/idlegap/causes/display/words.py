"""Phrases for a timer's length or time, and for a probability."""

from idlegap.causes.result import CauseVerdict, Fit
from idlegap.core.display.language import _, duration, percent, weekdays
from idlegap.core.times import DAY, HOUR, WEEK
from idlegap.logs.attempts import DATABASE, HTTP

ALL_BUT_CERTAIN = 0.99


def sentence_case(text: str) -> str:
    return text[:1].upper() + text[1:]


def cutoff_words(cutoff: tuple[float, float]) -> str:
    low, high = cutoff
    if high - low <= max(min(5, high / 3), high / 100) or duration(low) == duration(high):
        return _("about {time}", time=duration(round((low + high) / 2)))
    return _("between {low} and {high}", low=duration(low), high=duration(high))


def idle_limit_words(verdict: CauseVerdict) -> str:
    """Return the idle timeout's length in words, or "" if nothing is known of it."""
    if verdict.cutoff_seconds:
        low, high = verdict.cutoff_seconds
        return cutoff_words((low, high)) if low else _("at most {time}", time=duration(high))
    if verdict.cutoff_at_least_seconds:
        return _("at least {time} (the logs give no upper bound)", time=duration(verdict.cutoff_at_least_seconds))
    return ""


def chance_words(probability: float) -> str:
    if probability > ALL_BUT_CERTAIN:
        return _("over {share}", share=percent(ALL_BUT_CERTAIN))
    if probability < 1 - ALL_BUT_CERTAIN:
        return _("under {share}", share=percent(1 - ALL_BUT_CERTAIN))
    return percent(probability)


def time_words(fit: Fit) -> str:
    """Return when a regular cut or a window comes, such as `between 02:00 and 02:30`."""
    period, start = fit.period_seconds or (WEEK if fit.weekly else DAY), fit.seconds or 0

    def clock(seconds: float) -> str:
        day = f"{weekdays('wide')[int(seconds // DAY) % 7]} " if period == WEEK else ""
        return f"{day}{int(seconds // HOUR) % 24:02}:{int(seconds // 60) % 60:02}"

    def to_the_second(seconds: float) -> str:
        return clock(seconds) + f":{int(seconds) % 60:02}" * (period <= HOUR)

    if period in (DAY, WEEK):
        return _("between {low} and {high}", low=clock(start), high=clock(start + fit.window_seconds))
    if DAY % period:
        return _("every {period}", period=duration(period) if period < 2 * DAY else _("{n} h", n=round(period / HOUR)))
    low, high = to_the_second(start), to_the_second(start + fit.window_seconds)
    return _("every {period}, for example between {low} and {high}", period=duration(period), low=low, high=high)


def age_words(fit: Fit) -> str:
    return (
        cutoff_words(fit.interval_seconds) if fit.interval_seconds else _("at most {time}", time=duration(fit.seconds))
    )


def connection_words(backend: str) -> str:
    if backend == DATABASE:
        return _("the connection to the database")
    if backend == HTTP:
        return _("the connection to an HTTP service")
    return _("the connection to {name}", name=backend) if backend else _("the connection")


def kind_of_trouble(fit: Fit) -> str:
    """Return a name for failures that keep to no timer."""
    names = {"outages": _("outages"), "load": _("load"), "random_cuts": _("events at random times")}
    names |= {"turns": _("a count of uses"), "clients": _("one server of several"), "flexible": _("another pattern")}
    return names.get(fit.form or "", _("chance"))
