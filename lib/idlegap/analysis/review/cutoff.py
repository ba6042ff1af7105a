"""The cut-off that the rules are held against, and how far it can be trusted."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from idlegap.analysis.review import rules
from idlegap.analysis.review.mends import Fault, Subject
from idlegap.model.findings.diagnosis import Connection, Diagnosis
from idlegap.model.findings.experiments import Probe
from idlegap.model.findings.review import CutoffSource, Review, Timer
from idlegap.model.findings.status import Unchecked
from idlegap.model.sync.drivers import own_wait_timeout
from idlegap.model.timers import WAIT_TIMEOUT

SHORTEST_CLOUD_LIMIT = 240  # Azure's load balancers; a guard below this is in time on any common network
_ABOUT_THE_LOGS = ("unreadable", "unknown_file", "server_zone", "edits_zone", "edits_unmatched")


@dataclass(frozen=True)
class CutoffEvidence:
    given: float | None
    diagnosis: Diagnosis | None
    probe: Probe | None
    wait_timeout: float | None  # the server's own


def _to_the_database(known: CutoffEvidence) -> list[Connection]:
    connections = known.diagnosis.connections if known.diagnosis else ()
    return [connection for connection in connections if connection.may_be_the_database]


def _measured(known: CutoffEvidence) -> tuple[float, float] | None:
    """From the logs and the probe. If they differ, the lower counts, and a low end that is unknown is 0."""
    connections = _to_the_database(known)
    intervals = [connection.cutoff_seconds for connection in connections if connection.cutoff_seconds]
    if probe := known.probe:
        low, high = probe.cutoff_seconds
        if high and probe.cut_by == "database":
            intervals.append((probe.wait_timeout or high, probe.wait_timeout or high))
        elif high:
            intervals.append((low or 0, high))
    if not intervals:
        return None
    low, high = min(intervals, key=lambda interval: interval[1])
    return min(interval[0] or low for interval in intervals), high


def _chosen(known: CutoffEvidence, measured: tuple[float, float] | None) -> tuple[float, CutoffSource]:
    if known.given:
        return known.given, "given"
    if measured:
        # Only a threshold below the whole interval is sure to work.
        return (measured[0], "measured") if measured[0] else (measured[1], "at_most")
    return (known.wait_timeout, "server") if known.wait_timeout else (WAIT_TIMEOUT, "default")


def _doubts(found: Review, known: CutoffEvidence) -> Iterator[Unchecked]:
    if found.not_checked:
        yield Unchecked("rules", amount=len(found.not_checked))
    guard, measured = found.slowest_guard_seconds, found.measured_seconds
    if known.given:
        if measured and known.given > measured[1] and guard >= measured[0]:
            yield Unchecked("cutoff_contradicted", amount=measured[1])
        return
    if known.diagnosis:
        yield from (item for item in known.diagnosis.unchecked if item.what in _ABOUT_THE_LOGS)
    if not guard:  # every use is validated, or nothing is, whatever the cut-off
        return
    connections = _to_the_database(known)
    unmeasured = any(
        connection.failures and connection.cause != "unrelated" and not connection.cutoff_seconds
        for connection in connections
    )
    survived = (known.probe.cutoff_seconds[0] or 0) if known.probe else 0
    if guard < survived:
        return
    if unmeasured:
        yield Unchecked("cutoff_unmeasured")
    elif not measured and guard >= SHORTEST_CLOUD_LIMIT:
        yield Unchecked("cutoff_assumed", amount=guard)


def _is_the_servers_own(known: CutoffEvidence, measured: tuple[float, float] | None) -> bool:
    """A probe's connection gets the server's wait_timeout, which another may set aside."""
    by_logs = any(connection.cutoff_seconds for connection in _to_the_database(known))
    return bool(measured and known.probe and known.probe.cut_by == "database" and not by_logs)


def review_against(subject: Subject, known: CutoffEvidence) -> tuple[Review, list[Fault]]:
    measured = _measured(known)
    seconds, source = _chosen(known, measured)
    timers = [Timer("database", known.wait_timeout) if known.wait_timeout else Timer("default_database", WAIT_TIMEOUT)]
    connections = rules.kept_open(subject)
    if connections and all(map(own_wait_timeout, connections)):
        timers.clear()
    if source not in ("server", "default"):
        timers.append(Timer("network", seconds))
    cutoff = rules.Cutoff(float(seconds), source, _is_the_servers_own(known, measured))
    found, faults = rules.review(subject, cutoff, timers)
    found = replace(
        found, measured_seconds=None if cutoff.is_the_servers and found.cutoff_from == "sequel" else measured
    )
    not_tried = (
        Unchecked("statement_not_tried", facts.not_tried) for facts in subject.facts.values() if facts.not_tried
    )
    return replace(found, unchecked=(*_doubts(found, known), *not_tried)), faults
