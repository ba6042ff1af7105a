"""Holds each client of each route against that route's cut-off, and sums the route up in one row."""

import math
from dataclasses import dataclass

from idlegap.analysis.inventory.routes import Route
from idlegap.analysis.review import connections
from idlegap.analysis.review.cutoff import Cutoff, cutoff_of, doubts_of
from idlegap.analysis.review.mends import Fault, Note, Subject, blocked
from idlegap.model.findings.inventory import InTime, Inventoried
from idlegap.model.findings.review import NotChecked
from idlegap.model.findings.status import Unchecked
from idlegap.model.pipeline import Plugin
from idlegap.model.timers import Timer

_WORST_FIRST: tuple[InTime, ...] = ("no", "unknown", "likely", "yes")


@dataclass(frozen=True)
class Held:
    """One client, against one route."""

    cutoff: Cutoff
    notes: tuple[Note, ...]
    doubts: tuple[Unchecked, ...]
    guard: Timer | None
    in_time: InTime


def _notes(subject: Subject, client: Plugin, cutoff: Cutoff) -> list[Note]:
    pool = next((pool for pool in subject.settings.pools if pool.plugin is client), None)
    if pool is None:
        return list(connections.validation(subject, client, cutoff.seconds))
    if pool.stack == "HikariCP":
        return list(connections.lifetime(subject, pool, cutoff.seconds))
    return list(connections.guards_of(pool, cutoff.seconds))


def hold(subject: Subject, route: Route, client: Plugin, given: float | None) -> Held:
    cutoff = cutoff_of(route, client, given)
    notes = _notes(subject, client, cutoff)
    guard = min((note for note in notes if isinstance(note, Timer)), key=lambda timer: timer.seconds, default=None)
    seconds = guard.seconds if guard else math.inf
    # With only an upper bound, a timer can be shown to be too late, but not to be in time.
    if cutoff.source == "at_most" and seconds and all(isinstance(note, Timer) for note in notes):
        notes.append(
            blocked("lifetime_above_cutoff" if client.name == "pool" else "validation_above_cutoff", client, "cutoff")
        )
    is_late, is_open = (any(isinstance(note, kind) for note in notes) for kind in (Fault, NotChecked))
    doubts = () if is_late or (is_open and not guard) else tuple(doubts_of(route, cutoff, seconds))
    if is_late:
        return Held(cutoff, tuple(notes), doubts, guard, "no")
    if is_open or any(doubt.what != "cutoff_assumed" for doubt in doubts):
        return Held(cutoff, tuple(notes), doubts, guard, "unknown")
    is_sure = not seconds or cutoff.measured or seconds < cutoff.cut.survived_seconds
    return Held(
        cutoff, tuple(notes), doubts, guard, "yes" if is_sure else "likely" if cutoff.source != "none" else "unknown"
    )


def row_of(route: Route, held: list[Held]) -> Inventoried:
    def rank(own: Held) -> tuple[int, float]:
        return _WORST_FIRST.index(own.in_time), -(own.guard.seconds if own.guard else math.inf)

    if not held:
        cut = cutoff_of(route, None, None).cut
        return Inventoried(route.name, route.owner, route.protocol, cut, None, False, "unknown", route.problems)
    weakest = min(held, key=rank)
    # A file that was not read may hold a shorter timer, or another client.
    in_time = "unknown" if route.problems and weakest.in_time != "no" else weakest.in_time
    return Inventoried(
        route.name, route.owner, route.protocol, weakest.cutoff.cut, weakest.guard, True, in_time, route.problems
    )
