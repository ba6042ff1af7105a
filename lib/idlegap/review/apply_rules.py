"""Applies every rule, and ranks the findings."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from idlegap.causes.result import Diagnosis
from idlegap.connections.result import ConnectionStatus
from idlegap.connections.routes import Route
from idlegap.connections.settings.parsed import Settings
from idlegap.core.secrets import redact
from idlegap.core.status import Unchecked
from idlegap.core.timers import Timer
from idlegap.logstash.pipeline import Plugin, plugins
from idlegap.review.advice import advice
from idlegap.review.clients import GuardCheck, check_guard, route_status
from idlegap.review.cutoff import cutoff_of
from idlegap.review.fixes import Fault, Fix, GuardNote, Problem, ReviewInput
from idlegap.review.patch.diffs import secret_lines
from idlegap.review.result import Finding, NotChecked, Place, Review
from idlegap.review.rules.catalogue import RULES
from idlegap.review.rules.urls import socket_timeouts

MOST_NAMED = 5
TCP_KEEPALIVE = 7200  # Linux's default, in seconds
_UNCHECKED_IN_LOGS = ("unreadable", "unknown_file", "server_zone", "edits_zone", "edits_unmatched")


def _problems(review_input: ReviewInput) -> Iterator[Problem]:
    """Run every rule's check, and yield what it finds under the rule's name."""
    for setting in review_input.settings.unreadable:
        yield NotChecked("all", setting.file, setting.line, "file")
    for rule in RULES.values():
        for problem in rule.check(review_input):
            yield replace(problem, rule=rule.name)


def _quotes_a_secret(fix: Fix, texts: dict[str, str]) -> bool:
    """Return whether the fix's diff would show a secret. A diff must quote each changed line, and the next line."""
    for edit in fix.edits:
        text, span = texts[edit.span.file], edit.span
        is_a_new_line = span.start == span.end and edit.text.endswith("\n")
        first_line, last_line = (text.count("\n", 0, position) for position in (span.start, span.end))
        quoted = range(first_line, last_line + (1 if is_a_new_line else 2))
        if secret_lines(text).intersection(quoted):
            return True
    return False


def _without_secret_edits(fault: Fault, review_input: ReviewInput) -> Fault:
    """Return the fault, with its fix left to a person if the patch would have to quote a secret."""
    if _quotes_a_secret(fault.fix, review_input.settings.texts):
        return replace(fault, fix=Fix(fault.fix.snippet, question="beside_a_secret"))
    return fault


def findings_of(faults: Iterable[Fault]) -> tuple[Finding, ...]:
    """Group the faults into one finding for each rule, the worst first, with secrets masked."""
    places: dict[str, dict[Place, None]] = {}
    serious_rules = set()
    for fault in sorted(faults, key=lambda fault: list(RULES).index(fault.rule)):
        fix, detail = redact(fault.fix.snippet), redact(fault.detail)
        place = Place(fault.place.file, fault.place.line, fix, fault.fix.question, detail, fault.cutoff_seconds)
        place = replace(place, client=fault.fix.client, cut=fault.fix.cut)
        if not fault.is_minor:
            serious_rules.add(fault.rule)
        places.setdefault(fault.rule, {})[place] = None
    findings = []
    for rule, rule_places in places.items():
        first = next(iter(rule_places))
        fixes = dict.fromkeys(place.fix for place in rule_places if place.fix)
        fix = "\n".join(fixes) or RULES[rule].fix_outline
        severity = RULES[rule].severity if rule in serious_rules else "may_hang"
        findings.append(Finding(rule, first.file, first.line, fix, severity, tuple(rule_places)))
    return tuple(findings)


def _first_few(names: Sequence[str]) -> str:
    return ", ".join([*names[:MOST_NAMED], *(["…"] if len(names) > MOST_NAMED else [])])


def _understood(settings: Settings) -> Iterator[str]:
    for pipeline in settings.pipelines:
        yield from (
            f"Logstash ({plugin.file})"
            for plugin in plugins((*pipeline.inputs, *pipeline.filters), "jdbc", "jdbc_streaming")
        )
    yield from (f"{pool.stack} ({pool.plugin.file})" for pool in settings.pools)
    yield from (f"{listener.who} ({listener.file})" for listener in settings.listeners)


def _unchecked_inputs(
    review_input: ReviewInput, rows: Sequence[ConnectionStatus], diagnosis: Diagnosis | None
) -> Iterator[Unchecked]:
    """Yield what could not be checked in the settings, the connections, the logs and the statements."""
    settings = review_input.settings
    if settings.source_files:
        read = {source.file for source in settings.listeners} | {pool.plugin.file for pool in settings.pools}
        read |= {setting.file for setting in settings.unrecognised}
        yield Unchecked("source_code", _first_few([name for name in settings.source_files if name not in read]))
    if settings.skipped_folders:
        yield Unchecked("folders_skipped", _first_few(settings.skipped_folders))
    problems = (f"{row.name}: {problem}".removeprefix(": ") for row in rows for problem in row.problems)
    yield from (Unchecked("settings_unread", problem) for problem in (*settings.problems, *problems))
    # A poller opens a connection for each poll, so a pipeline with no lookup keeps none to guard.
    unknown_rows = [
        row for row in rows if row.in_time == "unknown" and (row.name or not (row.has_a_client or settings.pipelines))
    ]
    if unknown_rows:
        yield Unchecked("guard_unknown", amount=len(unknown_rows))
    if diagnosis:
        yield from (item for item in diagnosis.unchecked if item.what in _UNCHECKED_IN_LOGS)
    yield from (
        Unchecked("statement_not_tried", facts.not_tried) for facts in review_input.facts.values() if facts.not_tried
    )
    yield from (Unchecked("not_settings", name) for name in settings.passed_over)


def _worst_of_each_kind(unchecked: Iterable[Unchecked]) -> list[Unchecked]:
    worst = {}
    for item in sorted(unchecked, key=lambda item: item.amount):
        worst[item.what] = item
    return list(worst.values())


def _notes_with_one_fault_per_client(guard_checks: Sequence[GuardCheck]) -> Iterator[GuardNote]:
    """Yield the checks' notes. A client on several routes keeps only its fault for the shortest cut-off."""
    reported: set[Plugin] = set()
    for check in sorted(guard_checks, key=lambda check: check.cutoff.seconds):
        for note in check.notes:
            if not isinstance(note, Fault):
                yield note
            elif note.plugin not in reported:
                reported.add(note.plugin)
                yield note


def review(
    review_input: ReviewInput, routes: Sequence[Route], given_cutoff: float | None, diagnosis: Diagnosis | None
) -> tuple[Review, list[Fault]]:
    """Apply every rule, and return the review and the faults from which a patch can be built.

    If `given_cutoff` is set, every client is compared with it, or with a shorter limit in the settings.
    """
    by_route = [
        [check_guard(review_input, route, client, given_cutoff) for client in route.clients] for route in routes
    ]
    guard_checks = [check for checks in by_route for check in checks]
    # With no client known, a web server's own keep-alive says nothing about the connections that its program keeps.
    is_a_program = bool(review_input.settings.source_files or review_input.settings.unrecognised)
    others = [
        route for route in routes if route.name or route.probes or not (is_a_program and route.protocol == "http")
    ]
    cutoffs = [check.cutoff for check in guard_checks] or [
        cutoff_of(route, None, given_cutoff) for route in others or [Route()]
    ]
    shortest = min(cutoffs, key=lambda cutoff: cutoff.seconds)
    guard_notes = list(_notes_with_one_fault_per_client(guard_checks))
    guard_problems = tuple(note for note in guard_notes if not isinstance(note, Timer))
    notes = list(_problems(replace(review_input, guard_problems=guard_problems)))
    faults = [_without_secret_edits(note, review_input) for note in notes if isinstance(note, Fault)]
    not_checked = tuple(dict.fromkeys(note for note in notes if isinstance(note, NotChecked)))
    rows = [route_status(route, checks) for route, checks in zip(routes, by_route, strict=True)]
    unchecked = [Unchecked("rules", amount=len(not_checked))] if not_checked else []
    unchecked += _worst_of_each_kind(item for check in guard_checks for item in check.unchecked)
    unchecked += _unchecked_inputs(review_input, rows, None if given_cutoff else diagnosis)
    timers = [
        *shortest.cut.timers,
        *(note for note in guard_notes if isinstance(note, Timer)),
        *socket_timeouts(review_input),
        Timer("keepalive", TCP_KEEPALIVE),
    ]
    if shortest.source in ("given", "measured", "at_most"):
        timers.append(Timer("network", shortest.seconds, known_from="configured" if given_cutoff else "measured"))
    result = Review(
        findings=findings_of(faults),
        not_checked=not_checked,
        cutoff_seconds=shortest.seconds if shortest.seconds < math.inf else None,
        cutoff_from=shortest.source,
        timers=tuple(dict.fromkeys(timers)),
        pipelines=len(review_input.settings.pipelines),
        understood=tuple(dict.fromkeys(_understood(review_input.settings))),
        lookups=len(review_input.sync.lookups),
        slowest_guard_seconds=max((check.guard.seconds for check in guard_checks if check.guard), default=0),
        inputs=review_input.settings.inputs,
        measured_seconds=shortest.measured,
        unchecked=tuple(dict.fromkeys(unchecked)),
        advice=tuple(dict.fromkeys(advice(review_input))),
        connections=tuple(
            row
            for row in rows
            if row.name or row.has_a_client or not review_input.settings.pipelines or row.is_measured
        ),
    )
    return result, faults
