"""The sections of a diagnosis."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import compress
from textwrap import shorten
from typing import Any

from idlegap.causes.display.advice import error_to_explain, pattern_suggestions, usual_suspects
from idlegap.causes.display.caveats import why_some_gaps_are_short
from idlegap.causes.display.charts import (
    attempts_chart,
    causes_chart,
    gap_chart,
    hour_chart,
    model_check_chart,
    weekday_chart,
)
from idlegap.causes.display.fixes import fixes
from idlegap.causes.display.headline import headline, untracked_text
from idlegap.causes.display.incidents import clustering, noticed
from idlegap.causes.display.sentences import cause_name, certainty, has_it_stopped, how_sure
from idlegap.causes.display.words import chance_words, connection_words, sentence_case
from idlegap.causes.known_causes import CAUSES
from idlegap.causes.next_step import next_experiment
from idlegap.causes.result import CauseVerdict, Diagnosis, ErrorKind, Failure, Fit
from idlegap.core.display.as_json import json_members, to_builtins
from idlegap.core.display.blocks import Block, Code, Verdict, grid, inputs_grid
from idlegap.core.display.language import _, duration, listed
from idlegap.core.display.unchecked import brief_unchecked, unchecked_blocks
from idlegap.core.status import Unchecked
from idlegap.core.timers import KnownTimer
from idlegap.logs.events import Rejection

MOST_SHOWN = 10  # rows of a table; the DataFrames and the CSV files have them all
MOST_OTHERS = 3
EXAMPLE_CHARACTERS = 76


def _rejections(found: Diagnosis) -> list[Block]:
    """Return a table of refused documents, with one row for each reason."""
    alike: dict[str, list[Rejection]] = defaultdict(list)
    for rejection in found.rejected:
        alike[re.sub(r" in document with id .*|^\[\d+:\d+\] |^\[[^\]]*\]: ", "", rejection.reason)].append(rejection)
    rows = (
        (reason or _("not known"), len(own), own[0].time, own[-1].time, own[-1].key)
        for reason, own in sorted(alike.items(), key=lambda pair: -len(pair[1]))
    )
    return grid((_("Refused for"), _("Count"), _("First"), _("Last"), _("Latest key")), rows)


def _error_name(kind: ErrorKind) -> str:
    if kind.dead_connection:
        return sentence_case(_("{connection} had been closed", connection=connection_words(kind.backend)))
    names = {"slow": _("A slow answer"), "unanswered": _("No answer"), "size": _("A short answer")}
    return kind.template or names.get(kind.symptom, _("No error logged"))


def _verdict_on(kind: ErrorKind) -> str:
    probability = kind.probabilities.get(kind.cause)
    return f"{cause_name(kind.cause)} ({chance_words(probability)})" if probability else cause_name(kind.cause)


def _example(kind: ErrorKind) -> str:
    return f"{kind.example} ({kind.file}:{kind.line})"


def _errors(found: Diagnosis) -> list[Block]:
    if not any(kind.template or kind.dead_connection for kind in found.errors):
        return []
    answers = {True: _("Yes"), False: _("No")}
    rows = (
        (_error_name(kind), kind.count, answers[kind.is_failure], _verdict_on(kind), _example(kind))
        for kind in found.errors
    )
    return grid((_("Error"), _("Count"), _("Counts as a failure"), _("Cause"), _("Example")), rows, most=MOST_SHOWN)


def _timers_text(timers: Iterable[KnownTimer]) -> str:
    return "; ".join(f"{duration(timer.seconds)} ({timer.name})" for timer in timers)


def _suspects_text(suspects: tuple[KnownTimer, ...]) -> str:
    own = _timers_text(timer for timer in suspects if timer.is_the_cases)
    defaults = _timers_text(timer for timer in suspects if not timer.is_the_cases)
    if not own:
        return _("Known timers that fit this cut-off: {timers}.", timers=defaults or _("none"))
    sentences = _("Timers of this case that fit the cut-off: {timers}.", timers=own)
    also = _("Defaults elsewhere that also fit: {timers}.", timers=defaults)
    return f"{sentences} {also}" if defaults else sentences


def _unchecked(found: Diagnosis) -> list[Unchecked]:
    """Return what to say under the verdict. The limits have the routine lines, and an error alone needs none of it."""
    is_an_error_alone = found.errors and not (found.logs_cover or found.undated_requests)
    return [] if is_an_error_alone else [item for item in found.unchecked if item.what != "routine_lines"]


def _certainty(found: Diagnosis) -> str:
    return " ".join([*how_sure(found.lead), *([] if found.status == "clear" else has_it_stopped(found.lead))])


def brief(found: Diagnosis) -> list[Block]:
    """Return what happened, why, how sure that is, the fix and the next step. It fits on one screen."""
    lead = found.lead
    example = next(
        (kind.example for kind in found.errors if kind.template == lead.error and lead.has_an_error_text), ""
    )
    others = (
        (_row(verdict)[0], verdict.failures, cause_name(verdict.cause))
        for verdict in found.connections[1:]
        if verdict.failures
    )
    return [
        Verdict(headline(found), found.status),
        *([Code(shorten(example, EXAMPLE_CHARACTERS, placeholder=" …"))] if example and found.logs_cover else ()),
        *brief_unchecked(_unchecked(found)),
        " ".join([_certainty(found), *([_suspects_text(lead.suspects)] if lead.suspects else ())]).strip(),
        *grid((_("Other failures"), _("Count"), _("Cause")), others, most=MOST_OTHERS),
        *pattern_suggestions(found)[:4],
        *fixes(found),
        _("Next step: {step}", step=next_experiment(found)),
    ]


def summary(found: Diagnosis) -> list[Block]:
    lead = found.lead
    stalls = ((stall.pipeline, stall.start, stall.end, stall.polls, stall.reason) for stall in found.stalls)
    blocks: list[Block] = [
        Verdict(headline(found), found.status),
        *unchecked_blocks(_unchecked(found)),
        *grid((_("Pipeline"), _("Failing from"), _("Until"), _("Polls"), _("Why")), stalls),
        *_rejections(found),
        *(untracked_text(warning) for warning in found.untracked if not warning.goes_on),
        _certainty(found),
    ]
    if error := error_to_explain(found):
        blocks += [*usual_suspects(error), next_experiment(found), *fixes(found)]
    blocks += pattern_suggestions(found)
    if lead.suspects or (lead.cutoff_seconds and lead.dead_connection is not False):
        blocks.append(_suspects_text(lead.suspects))
    if found.abandoned:
        blocks.append(
            _(
                "Requests that got no answer, as when people leave a page early: {n}. They count neither as failures "
                "nor as successes.",
                n=found.abandoned,
            )
        )
    if found.has_a_copier and (repeats := sum(failure.cached_repeats for failure in found.failures)):
        blocks.append(_("Further events that got the same failure from the lookup's cache: {n}.", n=repeats))
    if found.server_idle_closes or found.recovered or found.other_errors:
        blocks.append(
            _(
                "Not counted as failures: idle closes by the server ({closes}), dead connections that a pool caught in "
                "time ({recovered}), and other database errors ({others}).",
                closes=found.server_idle_closes,
                recovered=found.recovered,
                others=found.other_errors,
            )
        )
    if len({verdict.name for verdict in found.connections}) > 1:
        blocks += grid(
            (_("Connection"), _("Failed"), _("Succeeded"), _("Cause"), _("How sure")), map(_row, found.connections)
        )
    return blocks


def _row(verdict: CauseVerdict) -> tuple[object, ...]:
    name = f"{verdict.name}: {verdict.error}" if verdict.error else verdict.name
    return name, verdict.failures, verdict.successes, cause_name(verdict.cause), certainty(verdict)


def when(found: Diagnosis) -> list[Block]:
    return [chart for chart in (hour_chart(found), weekday_chart(found)) if chart]


def idle_gaps(found: Diagnosis) -> list[Block]:
    if drawn := [chart for chart in (gap_chart(found), attempts_chart(found)) if chart]:
        return [*drawn]
    return [_("No successes were seen, so these are counts, not rates.")] if found.failures else []


def _setting(fit: Fit, lead: CauseVerdict) -> str:
    return _("none fits") if fit.log_likelihood is None else CAUSES[fit.cause].setting(lead, fit)


def causes(found: Diagnosis) -> list[Block]:
    lead, chart = found.lead, causes_chart(found)
    if not chart:
        return _errors(found)
    server_spoke = lead.confirmed_by_server and any(
        fit.probability != fit.probability_without_server for fit in lead.fits
    )
    headers = [
        _("Cause"),
        _("Probability"),
        _("Best fit"),
        _("Failures explained"),
        _("Unexplained"),
        _("Successes that contradict it"),
    ]
    rows = []
    for fit in lead.fits:
        counts = (None,) * 3 if fit.cause == "unrelated" else (fit.explained, fit.unexplained, fit.contradicted)
        is_second = fit.cause == lead.second_cause
        probability = _("second cause") if is_second else chance_words(fit.probability or 0)
        rows.append([sentence_case(cause_name(fit.cause)), probability, _setting(fit, lead), *counts])
        if server_spoke:
            rows[-1].insert(2, chance_words(fit.probability_without_server or 0))
    if server_spoke:
        headers.insert(2, _("Without the server's log"))
    guide = _(
        "A cause can explain many failures and still be unlikely, if attempts succeeded when it says that they should "
        "have failed. A failure whose idle gap is not known is left out of this table."
    )
    unaided = _("“Without the server's log” gives the probabilities from the times of the failures alone.")
    return [*grid(headers, rows), f"{guide} {unaided}" if server_spoke else guide, chart, *_errors(found)]


def model_check(found: Diagnosis) -> list[Block]:
    chart = model_check_chart(found)
    return [chart] if chart else []


def _place_of(failure: Failure, found: Diagnosis) -> str:
    """Return a failure's file and line. In a table, the rows are counted from the first below the headings."""
    if any(verdict.name == failure.connection and "table" in verdict.successes_from for verdict in found.connections):
        return _("{file}, data row {n}", file=failure.file, n=str(failure.line))
    return f"{failure.file}:{failure.line}"


def failures(found: Diagnosis) -> list[Block]:
    closers = {None: None, "idle_timeout": _("the server's idle timeout"), "restart": _("a restart of the server")}
    rows = [
        (
            str(number),
            failure.time,
            duration(failure.idle_seconds),
            failure.key,
            closers[failure.closed_by],
            _place_of(failure, found),
        )
        for number, failure in list(enumerate(found.failures))[-MOST_SHOWN:]
    ]
    headers = (_("Row"), _("Latest failures"), _("Since the last attempt"), _("Key"), _("Closed by"), _("Log line"))
    filled = [any(row[column] is not None for row in rows) for column in range(len(headers))]
    table = grid(list(compress(headers, filled)), (list(compress(row, filled)) for row in rows), len(found.failures))
    return [*table, *why_some_gaps_are_short(found.lead)]


def fixed_by_hand(found: Diagnosis) -> list[Block]:
    rows = (
        (
            incident.time if incident.has_time_of_day else incident.time.date(),
            incident.what,
            incident.action,
            incident.failure,
        )
        for incident in found.incidents
    )
    return [
        *noticed(found),
        *clustering(found),
        *grid((_("When"), _("What"), _("Action"), _("Failure before it")), rows, most=MOST_SHOWN),
    ]


def limits(found: Diagnosis) -> list[Block]:
    lead, span = found.lead, found.logs_cover
    sentences = [
        _("The logs cover {start} to {end}.", start=span.start, end=span.end)
        if span
        else _("No log record has a date in the period, or before it.")
        if found.period
        else _("No dated log records were read.")
    ]
    sentences.append(_("Times are in {zone}.", zone=found.timezone))
    if len(lead.covered) > 1:
        missing = (
            lead.covered[-1].end.timestamp()
            - lead.covered[0].start.timestamp()
            - sum(span.seconds for span in lead.covered)
        )
        sentences.append(
            _(
                "Spans of missing log data, which do not count as idle time: {n}, of {time} in all.",
                n=len(lead.covered) - 1,
                time=duration(missing),
            )
        )
    sources = {
        "reload": _("polls that read every row"),
        "lines": _("log lines or events"),
        "edits": _("the table of edits"),
        "polls": _("the polls themselves"),
        "requests": _("the access log (health checks and static files are not counted)"),
        "table": _("the table of attempts"),
    }
    if lead.successes and "watermark" in lead.successes_from:
        sentences.append(
            _("Logstash does not log a lookup that works, so we count one each time that it copied a change.")
        )
    if lead.successes and (named := [sources[source] for source in lead.successes_from if source in sources]):
        sentences.append(_("Successes are known from {sources}.", sources=listed(named)))
    if lead.pool_size > 1:
        sentences.append(
            _(
                "After one pause, up to {n} attempts can fail. That points to several workers, or a pool of "
                "connections.",
                n=lead.pool_size,
            )
        )
    if lead.is_of_requests and not lead.has_durations:
        sentences.append(
            _("The access log has no durations, so a request that hung and then succeeded cannot be seen.")
        )
    if found.unrecognised_errors:
        sentences.append(_("Error records that match no known signature: {n}.", n=found.unrecognised_errors))
    if routine := round(sum(item.amount for item in found.unchecked if item.what == "routine_lines")):
        sentences.append(_("Routine lines, which are no attempt, no error and no warning: {n}.", n=routine))
    if found.empty_files:
        sentences.append(_("Empty files: {names}.", names=", ".join(found.empty_files[:MOST_SHOWN])))
    return [" ".join(sentences)]


def next_step(found: Diagnosis) -> list[Block]:
    """Return the next experiment and the fix. For an error alone, the summary has both."""
    return [] if error_to_explain(found) else [next_experiment(found), *fixes(found)]


SECTIONS: dict[str, Callable[[Diagnosis], list[Block]]] = {
    "summary": summary,
    "when": when,
    "idle_gaps": idle_gaps,
    "causes": causes,
    "model_check": model_check,
    "failures": failures,
    "fixed_by_hand": fixed_by_hand,
    "limits": limits,
    "next_step": next_step,
    "inputs": lambda found: inputs_grid(found.inputs),
}


_VERDICT = (
    "cause",
    "symptom",
    "subject",
    "certainty",
    "only_clients",
    "only_routes",
    "probabilities",
    "also_possible",
    "dead_connection",
    "cutoff_seconds",
    "suspects",
    "stopped_after",
    "stopped_on",
)


def diagnosis_json(found: Diagnosis) -> dict[str, Any]:
    """Return the diagnosis as JSON, with the leading verdict repeated at the top level."""
    lead, *connections = (
        to_builtins(verdict) | {"certainty": verdict.certainty} for verdict in (found.lead, *found.connections)
    )
    fields = json_members(found) | {"connections": connections, "unreadable": found.unreadable}
    del fields["points"]  # they are for the chart
    return {name: lead[name] for name in _VERDICT} | fields
