"""The sections of a diagnosis."""

from collections import Counter
from collections.abc import Callable
from datetime import datetime

from idlegap.display import charts
from idlegap.display.blocks import Block, Chart, Verdict, grid, inputs_grid
from idlegap.display.causes import (
    busiest_hours,
    cause_name,
    certainty,
    has_it_stopped,
    how_sure,
    next_experiment,
    sentence_case,
    time_words,
    why,
)
from idlegap.display.language import _, duration, listed, ngettext, odds, percent, weekdays
from idlegap.display.unchecked import unchecked_blocks
from idlegap.model.findings.diagnosis import Diagnosis, Fit, Stall


def stall_text(stall: Stall) -> str:
    if stall.end:
        return _("Polls failed from {start} to {end}, so nothing was copied.", start=stall.start, end=stall.end)
    return _("Polls have failed since {start}, so nothing is being copied.", start=stall.start)


def _headline(found: Diagnosis) -> str:
    lead, said = found.lead, []
    if found.stalls:
        said.append(stall_text(max(found.stalls, key=lambda stall: (stall.end is None, stall.span.seconds))))
    if count := len(found.failures):
        said.append(
            ngettext("{n} operation failed on a dead connection.", "{n} operations failed on a dead connection.", count)
        )
    if found.failed_lookups:
        said.append(
            _(
                "Lookups that failed for other reasons, and damage products just the same: {n}.",
                n=len(found.failed_lookups),
            )
        )
    if found.failures or found.status == "clear":
        said.append(why(lead))
    elif found.status == "not_proved":
        said.append(_("No dead connection was seen, but not everything could be checked."))
    if found.status == "clear":
        said += has_it_stopped(lead)
    return " ".join(said)


def summary(found: Diagnosis) -> list[Block]:
    lead = found.lead
    stopped = [] if found.status == "clear" else has_it_stopped(lead)
    stalls = ((stall.pipeline, stall.start, stall.end, stall.polls, stall.reason) for stall in found.stalls)
    blocks: list[Block] = [
        Verdict(_headline(found), found.status),
        *unchecked_blocks(found.unchecked),
        *grid((_("Pipeline"), _("Failing from"), _("Until"), _("Polls"), _("Why")), stalls),
        " ".join([*how_sure(lead), *stopped]),
    ]
    if lead.cutoff_seconds:
        low, high = lead.cutoff_seconds
        timers = "; ".join(f"{duration(one.seconds)} ({one.name})" for one in lead.suspects)
        blocks.append(
            _(
                "The cut-off lies between {low} s and {high} s. Known timers there: {timers}.",
                low=low,
                high=high,
                timers=timers or _("none"),
            )
        )
    if repeats := sum(one.cached_repeats for one in found.failures):
        blocks.append(_("Further events that got the same failure from the lookup's cache: {n}.", n=repeats))
    if found.logs_cover:
        blocks.append(
            _(
                "Not counted as failures: idle closes by the server ({closes}), dead connections that a pool caught in "
                "time ({recovered}), and other database errors ({others}).",
                closes=found.server_idle_closes,
                recovered=found.recovered,
                others=found.other_errors,
            )
        )
    if len(found.connections) > 1:
        rows = (
            (one.name, one.failures, one.successes, cause_name(one.cause), certainty(one)) for one in found.connections
        )
        blocks += grid((_("Connection"), _("Failed"), _("Succeeded"), _("Cause"), _("How sure")), rows)
    return blocks


def _moments(found: Diagnosis) -> dict[str, list[datetime]]:
    noted = [one.time for one in found.incidents if one.has_time_of_day]
    series = {_("Failures"): [one.time for one in found.failures], _("Fixed by hand"): noted}
    return {name: times for name, times in series.items() if times}


def hour_chart(found: Diagnosis) -> Chart | None:
    series = _moments(found)
    if not series:
        return None
    name, times = next(iter(series.items()))
    when, count = busiest_hours(times)
    title = _("{what}: {n} of {all} came {when}", what=name, n=count, all=len(times), when=when)
    counts = {name: [sum(one.hour == hour for one in times) for hour in range(24)] for name, times in series.items()}
    text = "; ".join(f"{hour:02}:00 {count}" for hour, count in enumerate(counts[name]) if count)
    return Chart(title, f"{title}. {text}", lambda ax: charts.by_hour(ax, dict(counts)))


def weekday_chart(found: Diagnosis) -> Chart | None:
    series = _moments(found)
    if not series:
        return None
    name, times = next(iter(series.items()))
    cells, days = Counter((one.weekday(), one.hour) for one in times), Counter(one.weekday() for one in times)
    title = _("{what} by weekday: {n} of {all} came on a Monday", what=name, n=days[0], all=len(times))
    text = "; ".join(f"{weekdays('wide')[day]} {days[day]}" for day in range(7))
    counts = [[cells[day, hour] for hour in range(24)] for day in range(7)]
    return Chart(title, f"{title}. {text}", lambda ax: charts.by_weekday_and_hour(ax, counts))


def gap_chart(found: Diagnosis) -> Chart | None:
    lead = found.lead
    if not any(one.succeeded for one in lead.gaps):
        return None
    fit = next((one for one in lead.fits if one.cause == "idle_timeout"), None)
    if lead.cause == "idle_timeout" and fit:
        title = _(
            "{n} of {all} failures came after {time} or more of quiet",
            n=fit.explained,
            all=lead.failures,
            time=duration(fit.seconds),
        )
    elif lead.failures:
        title = _("Quiet time alone is not shown to cause the failures")
    else:
        title = _("Nothing failed, whatever the quiet time before")
    title = _("{title} (before they stopped)", title=title) if lead.stopped_after else title
    text = "; ".join(
        f"{duration(one.low_seconds)} – {duration(one.high_seconds)}: {percent(one.rate)}" for one in lead.gaps
    )
    return Chart(
        title,
        f"{title}. {text}",
        lambda ax: charts.rate_by_gap(ax, lead.gaps, lead.cutoff_seconds),
        1.1 + 0.2 * len(lead.gaps),
    )


def causes_chart(found: Diagnosis) -> Chart | None:
    fits = [one for one in found.lead.fits if one.cause != "unrelated"]
    if not fits:
        return None
    series = {
        _("Failures that it explains"): [one.explained for one in fits],
        _("Failures that it leaves unexplained"): [one.unexplained for one in fits],
        _("Successes that it says should have failed"): [one.contradicted for one in fits],
    }
    title = _("Best explanation: {cause}", cause=cause_name(found.lead.cause))
    labels = [sentence_case(cause_name(one.cause)) for one in fits]
    text = "; ".join(
        f"{label}: {one.explained}/{one.explained + one.unexplained}" for label, one in zip(labels, fits, strict=True)
    )
    return Chart(title, f"{title}. {text}", lambda ax: charts.stacked(ax, labels, dict(series)), 2.3)


def when(found: Diagnosis) -> list[Block]:
    return [one for one in (hour_chart(found), weekday_chart(found)) if one]


def idle_gaps(found: Diagnosis) -> list[Block]:
    if chart := gap_chart(found):
        return [chart]
    return [_("No successful lookups were seen, so these are counts, not rates.")] if found.failures else []


def _setting(fit: Fit) -> str:
    return time_words(fit) if fit.cause == "fixed_time" else duration(fit.seconds)


def causes(found: Diagnosis) -> list[Block]:
    lead, chart = found.lead, causes_chart(found)
    best = max((one.log_likelihood for one in lead.fits), default=0)
    rows = (
        (
            sentence_case(cause_name(one.cause)),
            _setting(one),
            one.explained,
            one.unexplained,
            one.contradicted,
            round(one.log_likelihood - best, 1),
        )
        for one in lead.fits
    )
    headers = (_("Cause"), _("Best setting"), _("Explains"), _("Leaves"), _("Contradicted by"), _("Fit (0 is best)"))
    return [*grid(headers, rows), chart] if chart else []


def failures(found: Diagnosis) -> list[Block]:
    closers = {None: None, "idle_timeout": _("the server's idle timeout"), "restart": _("a restart of the server")}
    rows = (
        (one.time, duration(one.idle_seconds), one.key, closers[one.closed_by], f"{one.file}:{one.line}")
        for one in found.failures[:-11:-1]
    )
    return grid(
        (_("Latest failures"), _("Idle for"), _("Key"), _("Closed by"), _("Log line")), rows, len(found.failures)
    )


def clustering(found: Diagnosis) -> list[str]:
    said = []
    for cluster, place in (
        (found.early_in_the_day, _("in the first two working hours")),
        (found.after_weekends, _("on Mondays")),
    ):
        if cluster:
            facts = _(
                "Of {all} occasions fixed by hand, {n} came {place}, where chance would give {share}.",
                all=cluster.out_of,
                n=cluster.observed,
                place=place,
                share=percent(cluster.expected_share),
            )
            beyond = _("That is beyond chance ({odds}).", odds=odds(cluster.chance))
            said.append(facts + " " + (beyond if cluster.beyond_chance else _("That could be chance.")))
    return said


def noticed(found: Diagnosis) -> list[str]:
    if found.unnoticed_failures is None:
        return []
    return [
        _(
            "Of {entries} fixes made by hand, {linked} followed a logged failure. Failures that nobody noted: "
            "{unnoticed} of {all}.",
            entries=len(found.incidents),
            linked=sum(one.failure is not None for one in found.incidents),
            unnoticed=found.unnoticed_failures,
            all=len(found.failures),
        )
    ]


def fixed_by_hand(found: Diagnosis) -> list[Block]:
    rows = (
        (one.time if one.has_time_of_day else one.time.date(), one.what, one.action, one.failure)
        for one in found.incidents
    )
    return [
        *noticed(found),
        *clustering(found),
        *grid((_("When"), _("What"), _("Action"), _("Failure before it")), rows, most=10),
    ]


def limits(found: Diagnosis) -> list[Block]:
    lead, span = found.lead, found.logs_cover
    said = [
        _("The logs cover {start} to {end}.", start=span.start, end=span.end)
        if span
        else _("No log records were read.")
    ]
    said.append(_("Times are in {zone}.", zone=found.timezone))
    if len(lead.covered) > 1:
        missing = (
            lead.covered[-1].end.timestamp()
            - lead.covered[0].start.timestamp()
            - sum(one.seconds for one in lead.covered)
        )
        said.append(
            _(
                "Holes in the logs, which count as unknown and not as idle: {n}, of {time} in all.",
                n=len(lead.covered) - 1,
                time=duration(missing),
            )
        )
    sources = {
        "watermark": _("a watermark that moved"),
        "reload": _("polls that read every row"),
        "lines": _("log lines or events"),
        "edits": _("the table of edits"),
        "polls": _("the polls themselves"),
    }
    if lead.successes:
        said.append(
            _("Successes are known from {sources}.", sources=listed(sources[one] for one in lead.successes_from))
        )
    if lead.pool_size > 1:
        said.append(
            _("Failures come in runs, as from a pool of {n} connections, which widens the interval.", n=lead.pool_size)
        )
    if found.unrecognised_errors:
        said.append(_("Error records that match no known signature: {n}.", n=found.unrecognised_errors))
    if found.empty_files:
        said.append(_("Empty files: {names}.", names=", ".join(found.empty_files[:10])))
    return [" ".join(said)]


SECTIONS: dict[str, Callable[[Diagnosis], list[Block]]] = {
    "summary": summary,
    "when": when,
    "idle_gaps": idle_gaps,
    "causes": causes,
    "failures": failures,
    "fixed_by_hand": fixed_by_hand,
    "limits": limits,
    "next_step": lambda found: [next_experiment(found)],
    "inputs": lambda found: inputs_grid(found.inputs),
}
