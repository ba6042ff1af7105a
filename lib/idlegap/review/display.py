"""The sections of a review of settings."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from idlegap.connections import display as connections_display
from idlegap.core.clients.advice import fix_notes
from idlegap.core.clients.table import CLIENTS_BY_NAME
from idlegap.core.display.as_json import json_members, to_builtins
from idlegap.core.display.blocks import Block, Chart, Code, Verdict, grid, inputs_grid
from idlegap.core.display.language import _, duration, listed_briefly, ngettext
from idlegap.core.display.unchecked import brief_unchecked, unchecked_blocks, unchecked_text
from idlegap.core.protocols import DEFAULT_PORTS
from idlegap.core.status import Unchecked
from idlegap.review.patch.display import advice_text, patch_blocks, question_text
from idlegap.review.result import Finding, Obstacle, Place, Review, Severity
from idlegap.review.rules.catalogue import RULES

MOST_IN_BRIEF = 8  # findings


def message(rule: str, cutoff_seconds: float | None) -> str:
    """Return what a rule found wrong, in the reader's language."""
    return _(RULES[rule].message, cutoff=duration(cutoff_seconds))


def obstacle_text(obstacle: Obstacle) -> str:
    """Return the reason why a rule could not be checked, in the reader's language."""
    return {
        "variable": _("It depends on a variable that is not set here, on code, or on a value that is not a number."),
        "file": _("A file that it names was not found."),
        "sql": _("Its SQL could not be followed."),
        "ruby": _("Ruby code may drop or tag the event."),
        "forwarded": _("Events go on to another pipeline."),
        "no_output": _("No output was given."),
        "cutoff": _("the cut-off has no known lower bound; probe shorter idle times"),
        "kind_of_cut": _(
            "The pool checks each connection, but that check hangs if the cut is silent. Find out with `idlegap "
            "probe`, or also give the pool a lifetime below the cut-off."
        ),
        "hikari_version": _(
            "Since late 2024, HikariCP pings idle connections every 2 min, which is in time. Older versions do not. "
            "Set keepaliveTime=120000 to be sure."
        ),
        "client_version": _("Whether this client recovers depends on its version. Test it with `idlegap drill`."),
        "too_many_branches": _("It has too many conditions to follow."),
    }[obstacle]


def _has_source_code(review: Review) -> bool:
    return any(item.what == "source_code" for item in review.unchecked)


def _what_was_understood(review: Review) -> str:
    if not review.understood:
        return _("No pool, pipeline or server in these files was understood.")
    return _("Understood: {names}.", names=listed_briefly(review.understood, MOST_IN_BRIEF))


def _headline(review: Review) -> str:
    places = sum(len(finding.places) for finding in review.findings)
    if review.findings:
        verdict = ngettext("{n} setting needs to change.", "{n} settings need to change.", places)
    elif review.status == "clear" and review.advice:
        verdict = _("The settings pass every rule, but see the advice on the risks that remain.")
    elif review.status == "clear":
        verdict = _("The settings pass every rule.")
    elif _has_source_code(review):
        verdict = _("That does not show whether the service is safe.")
    else:
        verdict = _("No fault was found in the settings, but not everything could be checked.")
    if not _has_source_code(review):
        return verdict
    source = next(item for item in review.unchecked if item.what == "source_code")
    return f"{_what_was_understood(review)} {unchecked_text(source)} {verdict}"


def _other_unchecked(review: Review) -> list[Unchecked]:
    return [item for item in review.unchecked if item.what not in ("not_settings", "source_code")]


def _cutoff_text(review: Review) -> str:
    if len(review.connections) > 1:
        return connections_display.summary_line(review.connections)
    sources = {
        "given": _("as given"),
        "measured": _("the lowest that the measurements allow"),
        "at_most": _("it may be far lower: no idle connection was seen to survive"),
        "url": _("the client sets it for its own session"),
        "sequel": _(
            "Logstash sets it for a jdbc:mysql: URL, whatever the server's wait_timeout; suspect the network first"
        ),
        "server": _("the server's own limit"),
        "configured": _("from the settings; a network limit may be shorter"),
        "default": _("a default; a network limit may be shorter"),
        "none": "",
    }
    text = _(
        "The cut-off is taken as {time} ({source}).",
        time=duration(review.cutoff_seconds),
        source=sources[review.cutoff_from],
    )
    return text if review.cutoff_seconds else ""


def summary(review: Review) -> list[Block]:
    """Return the verdict, the unchecked items, and the cut-off that was used."""
    unchecked = unchecked_blocks(_other_unchecked(review))
    return [Verdict(_headline(review), review.status), *unchecked, _cutoff_text(review)]


def timers_chart(review: Review) -> Chart | None:
    """Return the chart of the timers on each connection's path."""
    return connections_display.connections_chart(review.connections)


def timers(review: Review) -> list[Block]:
    """Return the chart and the details of each connection's timers."""
    if not review.connections:
        return [_("None: each poll opens a connection of its own, so none is left idle.")]
    return [*filter(None, [timers_chart(review)]), *connections_display.details(review.connections)]


def severity_name(severity: Severity) -> str:
    return {"loses_data": _("Loses data"), "fails": _("Causes failures"), "may_hang": _("Minor")}[severity]


def _where(place: Place) -> str:
    return f"{place.file}:{place.line}"


def _places_with_one_fix(finding: Finding, places: list[Place]) -> list[Block]:
    """Return the message and the fix for places that share a cut-off and a fix."""
    first = places[0]
    where = ", ".join(dict.fromkeys(map(_where, places)))
    details = "; ".join(dict.fromkeys(place.detail for place in places if place.detail))
    text = f"{severity_name(finding.severity)}: {message(finding.rule, first.cutoff_seconds)}"
    fix = first.fix or RULES[finding.rule].fix_outline
    if first.client:
        notes = [" ".join(fix_notes(CLIENTS_BY_NAME[first.client], first.cut))]
    else:
        notes = [question_text(question) for question in dict.fromkeys(place.question for place in places) if question]
    return [f"{where} [{finding.rule}] {text}" + (f" ({details})" if details else ""), Code(fix), *notes]


def _finding(finding: Finding) -> list[Block]:
    groups = defaultdict(list)
    for place in finding.places:
        groups[place.cutoff_seconds, place.client, place.cut, place.fix].append(place)
    return [block for places in groups.values() for block in _places_with_one_fix(finding, places)]


def findings(review: Review) -> list[Block]:
    """Return each finding with its fix, then what the patch does, then the advice."""
    advice = [f"{item.file}:{item.line} [{item.rule}] {advice_text(item)}" for item in review.advice]
    finding_blocks = (block for finding in review.findings for block in _finding(finding))
    return [*finding_blocks, *patch_blocks(review.patch), *advice]


def _caveat() -> str:
    return _("These are the settings in the files, which may not be the ones that run. Only a drill proves a fix.")


def _drill_to_run(review: Review) -> list[Block]:
    """Return the drill that would settle what the source code leaves open."""
    if not _has_source_code(review) or review.pipelines:
        return []
    port = next((DEFAULT_PORTS[row.protocol] for row in review.connections if row.protocol in DEFAULT_PORTS), 5432)
    return [
        _(
            "To settle it, put your own page and start command into this line. Have the service connect to its "
            "database at 127.0.0.1:{port}.",
            port=str(10000 + port),
        ),
        Code(f'idlegap drill http://127.0.0.1:8000/PAGE --start "COMMAND" --relay {10000 + port}:localhost:{port}'),
    ]


def brief(review: Review) -> list[Block]:
    """Return the worst finding with its fix, and a line for each of the others. It fits on one screen."""
    worst, others = review.findings[:1], review.findings[1:]
    rows = (
        (severity_name(finding.severity), finding.rule, ", ".join(dict.fromkeys(map(_where, finding.places))))
        for finding in others
    )
    patch = _("--out writes fix.patch, for `git apply`.") if review.patch else ""
    return [
        Verdict(f"{_headline(review)} {_cutoff_text(review)}".strip(), review.status),
        *brief_unchecked(_other_unchecked(review)),
        *(block for finding in worst for block in _finding(finding)),
        *grid((_("Also found"), _("Rule"), _("Where")), rows, most=MOST_IN_BRIEF),
        f"{patch} {_caveat()}".strip(),
        *_drill_to_run(review),
    ]


def limits(review: Review) -> list[Block]:
    """Return the table of rules that could not be checked, the skipped files, and a caveat on what a review proves."""
    rows = (
        (skipped.rule, f"{skipped.file}:{skipped.line}", obstacle_text(skipped.obstacle))
        for skipped in review.not_checked
    )
    return [
        *grid((_("Not checked"), _("Where"), _("Why")), rows, most=100),
        *unchecked_blocks([item for item in review.unchecked if item.what == "not_settings"]),
        _caveat(),
        *_drill_to_run(review),
    ]


SECTIONS: dict[str, Callable[[Review], list[Block]]] = {
    "summary": summary,
    "connections": lambda review: connections_display.table(review.connections),
    "timers": timers,
    "findings": findings,
    "limits": limits,
    "inputs": lambda review: inputs_grid(review.inputs),
}


def review_json(review: Review) -> dict[str, Any]:
    """Return the review as JSON, with a message beside each rule, question and obstacle."""
    fields: dict[str, Any] = to_builtins(json_members(review))
    for item, finding in zip(fields["findings"], review.findings, strict=True):
        item["message"] = message(finding.rule, finding.cutoff_seconds)
        for place in item["places"]:
            place["asks"] = place["question"] and question_text(place["question"])
    for item in fields["not_checked"]:
        item["message"] = obstacle_text(item["obstacle"])
    for item, advice in zip(fields["advice"], review.advice, strict=True):
        item["message"] = advice_text(advice)
    return fields
