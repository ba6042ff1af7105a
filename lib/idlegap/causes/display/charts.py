"""The charts of a diagnosis, each with its title and its text for those who cannot see it."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime

from idlegap.causes.display import axes
from idlegap.causes.display.caveats import bin_label, what_is_unexplained
from idlegap.causes.display.sentences import busiest_hours, cause_name
from idlegap.causes.display.words import chance_words, sentence_case
from idlegap.causes.result import Diagnosis
from idlegap.core.display.blocks import Chart
from idlegap.core.display.language import _, short_date, weekdays

LABEL_CHARACTERS = 18  # a host's name may be a long path, whose end says the most


def _moments(found: Diagnosis) -> dict[str, list[datetime]]:
    noted = [incident.time for incident in found.incidents if incident.has_time_of_day]
    series = {_("Failures"): [failure.time for failure in found.failures], _("Fixed by hand"): noted}
    return {name: times for name, times in series.items() if times}


def _of_all_the_logs(make: Callable[[Diagnosis], Chart | None]) -> Callable[[Diagnosis], Chart | None]:
    """Have a chart say so in its title, if it draws on logs from before the period that was asked about."""

    def labelled(found: Diagnosis) -> Chart | None:
        chart, period, logs = make(found), found.period, found.logs_cover
        if not (chart and period and logs and logs.start < period.start):
            return chart
        return replace(
            chart, title=_("{title} (all the logs since {day})", title=chart.title, day=short_date(logs.start))
        )

    return labelled


@_of_all_the_logs
def hour_chart(found: Diagnosis) -> Chart | None:
    series = _moments(found)
    if not series:
        return None
    name, times = next(iter(series.items()))
    when, count = busiest_hours(times)
    title = _("{what}: {n} of {all} came {when}", what=name, n=count, all=len(times), when=when)
    by_hour = {name: Counter(time.hour for time in times) for name, times in series.items()}
    counts = {name: [hours[hour] for hour in range(24)] for name, hours in by_hour.items()}
    text = "; ".join(f"{hour:02}:00 {count}" for hour, count in enumerate(counts[name]) if count)
    return Chart(title, f"{title}. {text}", lambda ax: axes.by_hour(ax, dict(counts)))


@_of_all_the_logs
def weekday_chart(found: Diagnosis) -> Chart | None:
    series = _moments(found)
    if not series:
        return None
    name, times = next(iter(series.items()))
    cells, days = Counter((time.weekday(), time.hour) for time in times), Counter(time.weekday() for time in times)
    title = _("{what}, by weekday and hour", what=name)
    text = "; ".join(f"{weekdays('wide')[day]} {days[day]}" for day in range(7))
    counts = [[cells[day, hour] for hour in range(24)] for day in range(7)]
    return Chart(title, f"{title}. {text}", lambda ax: axes.by_weekday_and_hour(ax, counts))


@_of_all_the_logs
def gap_chart(found: Diagnosis) -> Chart | None:
    lead = found.lead
    if not any(gap.succeeded for gap in lead.gaps):
        return None
    if lead.is_a_race:
        title = _("Attempts fail when they come within a moment of the server's timeout")
    elif lead.cause == "idle_timeout":
        title = _("The failure rate rises with the idle gap")
    elif lead.failures:
        title = _("The idle gap alone is not shown to cause the failures")
    else:
        title = _("Nothing failed, however long the idle gap")
    title = _("{title} (before they stopped)", title=title) if lead.stopped_after else title
    if lead.failures < len(found.failures):
        title = _("{title} (one kind of failure only)", title=title)
    rates = axes.rates_in_words(lead.gaps)
    return Chart(
        title,
        f"{title}. {'; '.join(rates)}",
        lambda ax: axes.rate_by_gap(ax, lead.gaps, lead.cutoff_seconds),
        3,
    )


@_of_all_the_logs
def attempts_chart(found: Diagnosis) -> Chart | None:
    points = found.points
    if not points or all(points.failed) or not any(points.failed):
        return None
    title = _("Each attempt, by its hour and the idle gap before it")
    if len(points.failed) < points.out_of:
        title = _("{title} ({n} of {all} shown)", title=title, n=len(points.failed), all=points.out_of)
    guide = _(
        "If an idle timeout is the cause, every attempt above some horizontal line fails. If it is the time of "
        "day, the failures form a vertical band."
    )
    return Chart(title, f"{title}. {guide}", lambda ax: axes.attempts(ax, points, found.lead.cutoff_seconds), 3.4)


@_of_all_the_logs
def model_check_chart(found: Diagnosis) -> Chart | None:
    lead = found.lead
    if not lead.model_check:
        return None
    if lead.unexplained:
        title = _("Failures simulated from the best explanation differ from the real ones")
    else:
        title = _("Failures simulated from the best explanation are close to the real ones")
    names = {"gap": _("Idle gap"), "hour": _("Hour"), "weekday": _("Weekday"), "host": _("Host"), "route": _("Route")}
    labels = [bin_label(checked)[-LABEL_CHARACTERS:] for checked in lead.model_check]
    groups = [names[checked.by] for checked in lead.model_check]
    text = " ".join([f"{title}.", *what_is_unexplained(lead)])
    return Chart(title, text, lambda ax: axes.model_check(ax, lead.model_check, labels, groups), 3.6)


@_of_all_the_logs
def causes_chart(found: Diagnosis) -> Chart | None:
    lead = found.lead
    if not lead.fits:
        return None
    title = _("Best explanation: {cause}", cause=cause_name(lead.cause))
    labels = [sentence_case(cause_name(cause)) for cause in lead.probabilities]
    shares = list(lead.probabilities.values())
    texts = [
        _("second cause") if cause == lead.second_cause else chance_words(share)
        for cause, share in lead.probabilities.items()
    ]
    text = "; ".join(f"{label}: {words}" for label, words in zip(labels, texts, strict=True))
    return Chart(title, f"{title}. {text}", lambda ax: axes.probabilities(ax, labels, shares, texts), 2.1)
