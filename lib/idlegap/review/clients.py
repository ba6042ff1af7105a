"""Compares each client of a route with that route's cut-off, and summarises the route in one row."""

import math
from dataclasses import dataclass

from idlegap.connections.result import ConnectionStatus, InTime
from idlegap.connections.routes import Route
from idlegap.connections.settings.parsed import Pool
from idlegap.core.clients.table import CLIENTS_BY_NAME
from idlegap.core.status import Unchecked
from idlegap.core.timers import Timer
from idlegap.logstash.pipeline import Plugin
from idlegap.review.cutoff import Cutoff, cutoff_of, unchecked_about_cutoff
from idlegap.review.fixes import Fault, GuardNote, ReviewInput, cannot_check
from idlegap.review.lookup_guards import check_lookup
from idlegap.review.pool_guards import check_hikari_pool, check_other_pool, check_proxy
from idlegap.review.result import NotChecked

_WORST_FIRST: tuple[InTime, ...] = ("no", "unknown", "likely", "yes")


@dataclass(frozen=True)
class GuardCheck:
    """The result of comparing one client's guard with the cut-off of one route."""

    cutoff: Cutoff
    notes: tuple[GuardNote, ...]
    unchecked: tuple[Unchecked, ...]
    guard: Timer | None
    in_time: InTime


def _notes(review_input: ReviewInput, client: Plugin, pool: Pool | None, cutoff: Cutoff) -> list[GuardNote]:
    if pool is None:
        return list(check_lookup(review_input, client, cutoff.seconds))
    if pool.stack == "HikariCP":
        return list(check_hikari_pool(review_input, pool, cutoff))
    if CLIENTS_BY_NAME[pool.stack].role == "proxy":
        return list(check_proxy(pool, cutoff))
    return list(check_other_pool(pool, cutoff))


def _in_time(cutoff: Cutoff, guard: Timer | None, pool: Pool | None, unchecked: tuple[Unchecked, ...]) -> InTime:
    """Return how sure it is that the guard acts before the cut-off, for a client that passes every rule."""
    if guard is None or any(item.what != "cutoff_assumed" for item in unchecked):
        return "unknown"
    is_beyond_doubt = guard.seconds == 0 or guard.seconds < cutoff.cut.survived_seconds
    # A pool's check has no time limit, so a silent drop that nobody has measured would make it hang.
    may_hang = pool is not None and guard.kind == "validation"
    if not (pool and pool.is_found_by_name) and (cutoff.measured or (is_beyond_doubt and not may_hang)):
        return "yes"
    return "unknown" if cutoff.source == "none" and not is_beyond_doubt else "likely"


def check_guard(review_input: ReviewInput, route: Route, client: Plugin, given_cutoff: float | None) -> GuardCheck:
    """Compare the client's shortest guard with its cut-off on this route."""
    pool = next((pool for pool in review_input.settings.pools if pool.plugin is client), None)
    cutoff = cutoff_of(route, client, given_cutoff, pool.tcp_keepalive if pool else None)
    notes = _notes(review_input, client, pool, cutoff)
    guard = min((note for note in notes if isinstance(note, Timer)), key=lambda timer: timer.seconds, default=None)
    seconds = guard.seconds if guard else math.inf
    # With only an upper bound, a timer can be shown to be too late, but not to be in time.
    if cutoff.source == "at_most" and seconds and all(isinstance(note, Timer) for note in notes):
        notes.append(
            cannot_check(
                client, "cutoff", rule="lifetime_above_cutoff" if client.name == "pool" else "validation_above_cutoff"
            )
        )
    if any(isinstance(note, Fault) for note in notes):
        return GuardCheck(cutoff, tuple(notes), (), guard, "no")
    has_skipped_rule = any(isinstance(note, NotChecked) for note in notes)
    unchecked = () if has_skipped_rule and not guard else tuple(unchecked_about_cutoff(route, cutoff, seconds))
    in_time = "unknown" if has_skipped_rule else _in_time(cutoff, guard, pool, unchecked)
    return GuardCheck(cutoff, tuple(notes), unchecked, guard, in_time)


def route_status(route: Route, checks: list[GuardCheck]) -> ConnectionStatus:
    """Summarise a route by its least guarded client."""

    def rank(check: GuardCheck) -> tuple[int, float]:
        guard_seconds = check.guard.seconds if check.guard else math.inf
        return _WORST_FIRST.index(check.in_time), -guard_seconds

    if not checks:
        cut = cutoff_of(route, None, None).cut
        return ConnectionStatus(route.name, route.owner, route.protocol, cut, None, False, "unknown", route.problems)
    weakest = min(checks, key=rank)
    # A file that was not read may hold a shorter timer, or another client.
    in_time = "unknown" if route.problems and weakest.in_time != "no" else weakest.in_time
    return ConnectionStatus(
        route.name,
        route.owner,
        route.protocol,
        weakest.cutoff.deciding_cut,
        weakest.guard,
        True,
        in_time,
        route.problems,
    )
