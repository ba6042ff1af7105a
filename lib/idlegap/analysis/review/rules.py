"""Applies every rule, and ranks what they find."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from idlegap.analysis.review import connections
from idlegap.analysis.review.documents import advice, document_rules
from idlegap.analysis.review.guards import guard_rules
from idlegap.analysis.review.mends import Fault, Mend, Note, Subject, asks, blocked
from idlegap.analysis.review.watermarks import aggregate_rule, shared_file_rule, watermark_rules
from idlegap.model.findings.review import (
    RULES,
    Advice,
    CutoffSource,
    Finding,
    NotChecked,
    Place,
    Review,
    Rule,
    Timer,
    severity_of,
)
from idlegap.model.pipeline import Plugin
from idlegap.model.secrets import redact, shows_a_secret
from idlegap.model.sync.drivers import is_overridden_by_sequel, own_wait_timeout

TCP_KEEPALIVE = 7200
# Where a mend needs an answer, its outline is given as a comment, which does no harm if it is pasted.
_TRACKING = '# tracking_column => "<the edit time, in lower case>"'
_OUTLINES: dict[Rule, str] = {
    "invalid_statement": "# statement => <one that the database accepts>",
    "bad_document_id": '# document_id => "%{<the key>}"',
    "no_document_id": '# document_id => "%{<the key>}"',
    "margin_in_clock_mode": f"# use_column_value => true\n{_TRACKING}",
    "id_only_watermark": f"{_TRACKING}\n# WHERE <the edit time> > :sql_last_value ORDER BY <the edit time>",
    "limit_in_clock_mode": "# remove the LIMIT, and set jdbc_fetch_size instead",
    "mismatched_watermark": f"{_TRACKING}\n# WHERE <the edit time> > :sql_last_value",
    "untracked_column": _TRACKING,
    "wrong_tracking_type": '# tracking_column_type => "<timestamp or numeric>"',
    "unordered_aggregate": "# ORDER BY <the product's edit time>, <the task's id>",
    "unordered_watermark": "# ORDER BY <the tracked column>",
    "no_margin": "# AND <the edit time> < <a minute ago, in its own clock>",
    "shared_watermark_file": '# last_run_metadata_path => "<a file for this input alone>"',
    "dated_index": '# index => "<a name without a date>"',
    "no_guard": '# if "<the failure tag>" in [tags] { drop {} }',
    "guard_drops_empty": '# if "<the failure tag>" in [tags] { drop {} }',
    "no_socket_timeout": "# <the driver's socket timeout>, in the URL",
}


@dataclass(frozen=True)
class Cutoff:
    seconds: float
    source: CutoffSource
    is_the_servers: bool = False  # its wait_timeout, as it was measured

    def of(self, plugin: Plugin) -> "Cutoff":
        """A connection that sets its own wait_timeout escapes the server's, and no other limit."""
        own = own_wait_timeout(plugin)
        escapes = self.source in ("server", "default") or self.is_the_servers
        if own and self.source != "given" and (escapes or own < self.seconds):
            return Cutoff(own, "sequel" if is_overridden_by_sequel(plugin) else "url")
        return self


def kept_open(subject: Subject) -> list[Plugin]:
    return [*(lookup.plugin for lookup in subject.sync.lookups), *(pool.plugin for pool in subject.settings.pools)]


def _guards(subject: Subject, cutoff: Cutoff) -> Iterator[list[Note]]:
    """For each connection. With only an upper bound, a timer can be shown to be too late, but not to be in time."""
    pools = {pool.plugin: pool for pool in subject.settings.pools}
    for plugin in kept_open(subject):
        seconds = cutoff.of(plugin).seconds
        rule: Rule = "lifetime_above_cutoff" if plugin in pools else "validation_above_cutoff"
        if plugin in pools:
            notes = list(connections.lifetime(subject, pools[plugin], seconds))
        else:
            notes = list(connections.validation(subject, plugin, seconds))
        passes = all(isinstance(note, Timer) for note in notes)
        if cutoff.source == "at_most" and passes and Timer("validation", 0) not in notes:
            notes.append(blocked(rule, plugin, "cutoff"))
        yield notes


def _other_notes(subject: Subject) -> Iterator[Note]:
    sync = subject.sync
    yield from (NotChecked("all", setting.file, setting.line, "file") for setting in subject.settings.unreadable)
    for reader in (*sync.pollers, *sync.lookups):
        yield from connections.url_rules(subject, reader.plugin)
        if refusal := subject.facts_of(reader).refusal:
            yield Fault("invalid_statement", reader.plugin, "statement", asks("mend_the_statement"), refusal)
    for pool in subject.settings.pools:
        yield from connections.url_rules(subject, pool.plugin, pool)
    for lookup in sync.lookups:
        yield from guard_rules(subject, lookup)
    for poller in sync.pollers:
        yield from (*watermark_rules(subject, poller), *aggregate_rule(subject, poller))
    for pipeline in sync.pipelines:
        yield from document_rules(subject, pipeline)
    yield from (*shared_file_rule(subject), *advice(subject))


def _quotes_a_secret(mend: Mend, texts: dict[str, str]) -> bool:
    """A patch must quote each line that it changes, and the next."""
    for edit in mend.edits:
        text, span = texts[edit.span.file], edit.span
        is_a_new_line = span.start == span.end and edit.text.endswith("\n")
        rest = text[span.end :].split("\n", 2)[: 1 if is_a_new_line else 2]
        quoted = text[text.rfind("\n", 0, span.start) + 1 : span.end] + "\n".join(rest)
        if shows_a_secret(quoted):
            return True
    return False


def _safe(fault: Fault, subject: Subject) -> Fault:
    if _quotes_a_secret(fault.mend, subject.settings.texts):
        return replace(fault, mend=Mend(fault.mend.shown, question="beside_a_secret"))
    return fault


def findings_of(faults: Iterable[Fault]) -> tuple[Finding, ...]:
    places: dict[Rule, dict[Place, None]] = {}
    for fault in sorted(faults, key=lambda fault: RULES.index(fault.rule)):
        place = Place(
            fault.place.file, fault.place.line, redact(fault.mend.shown), fault.mend.question, redact(fault.detail)
        )
        places.setdefault(fault.rule, {})[place] = None
    findings = []
    for rule, own in places.items():
        first, fixes = next(iter(own)), dict.fromkeys(place.fix for place in own if place.fix)
        fix = "\n".join(fixes) or _OUTLINES[rule]
        findings.append(Finding(rule, first.file, first.line, fix, severity_of(rule), tuple(own)))
    return tuple(findings)


def review(subject: Subject, cutoff: Cutoff, timers: list[Timer]) -> tuple[Review, list[Fault]]:
    guards = list(_guards(subject, cutoff))
    own_limits = [Timer("database", seconds) for plugin in kept_open(subject) if (seconds := own_wait_timeout(plugin))]
    notes = [
        *timers,
        *(note for own in guards for note in own),
        *_other_notes(subject),
        *own_limits,
        Timer("keepalive", TCP_KEEPALIVE),
    ]
    faults = [_safe(note, subject) for note in notes if isinstance(note, Fault)]
    shortest = min(map(cutoff.of, kept_open(subject)), key=lambda own: own.seconds, default=cutoff)
    quickest = (min((note.seconds for note in own if isinstance(note, Timer)), default=0) for own in guards)
    found = Review(
        findings=findings_of(faults),
        not_checked=tuple(dict.fromkeys(note for note in notes if isinstance(note, NotChecked))),
        cutoff_seconds=shortest.seconds,
        cutoff_from=shortest.source,
        timers=tuple(dict.fromkeys(note for note in notes if isinstance(note, Timer))),
        lookups=len(subject.sync.lookups),
        slowest_guard_seconds=max(quickest, default=0),
        inputs=subject.settings.inputs,
        advice=tuple(dict.fromkeys(note for note in notes if isinstance(note, Advice))),
    )
    return found, faults
