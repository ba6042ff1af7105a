"""Works out what cuts a connection first.

A measured value takes precedence over a configured one, and a configured value over a default.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal

from idlegap.causes.cutoff import SUSPECT_SLACK_SECONDS
from idlegap.connections.probe.result import CutBy, Probe
from idlegap.connections.result import Cut
from idlegap.connections.routes import Route
from idlegap.core.protocols import DATABASES
from idlegap.core.timers import WAIT_TIMEOUT, CutKind, Timer, closed_on_time

SERVER_NAMES = {
    "mysql": ("MySQL", "wait_timeout"),
    "postgres": ("PostgreSQL", "idle_session_timeout"),
    "redis": ("Redis", "timeout"),
    "http": ("HTTP", "Keep-Alive timeout"),
}
_PROBE_ENDINGS: dict[str | None, CutKind] = {"closed": "close", "reset": "reset", "silence": "silence"}


@dataclass(frozen=True)
class _Measurement:
    """An interval of idle seconds that contains the cut-off, as measured by a probe or from logs."""

    low: float
    high: float
    by: Literal["probe", "logs"]
    time: datetime | None
    cut_by: CutBy | None
    cut_with: CutKind | None
    is_announced: bool = False  # the peer's close reached the probe at `high`, before the next use


def server_limit_timer(protocol: str, seconds: float, time: datetime | None) -> Timer:
    """Return a timer for the idle limit that a server reported at `time`."""
    who, setting = SERVER_NAMES.get(protocol, ("", ""))
    return Timer("database" if protocol in DATABASES else "server", seconds, who, setting, "server", time=time)


def _server_timers(route: Route, session_limit: Timer | None) -> list[Timer]:
    """Return the server's idle limit from the best available source, or nothing if no limit applies.

    The sources, best first: the client's session, the live server, the latest probe, settings files, MySQL's default.
    """
    if any(listener.hides_server_limit for listener in route.listeners):
        return []
    from_probes = [
        server_limit_timer(route.protocol, probe.wait_timeout, probe.time)
        for probe in route.probes
        if probe.wait_timeout is not None
    ]
    if best := session_limit or route.server_limit or next(reversed(from_probes), None):
        return [best] if 0 < best.seconds < math.inf else []
    in_files = [timer for listener in route.listeners for timer in listener.timers if timer.is_server_limit]
    if configured := [timer for timer in in_files if timer.known_from == "configured" or route.protocol == "http"]:
        return configured
    is_unread = any(listener.unknown for listener in route.listeners if listener.who == "MySQL")
    if route.protocol == "mysql" and not is_unread:
        return [Timer("default_database", WAIT_TIMEOUT, *SERVER_NAMES["mysql"])]
    return []


def timers_on(route: Route, session_limit: Timer | None = None) -> list[Timer]:
    """Return every timer that could cut a connection on this route, the shortest first."""
    proxies = [timer for listener in route.listeners for timer in listener.timers if timer.kind == "proxy"]
    timers = dict.fromkeys([*_server_timers(route, session_limit), *proxies, *route.through])
    return sorted(timers, key=lambda timer: timer.seconds)


def _defeated_by_keepalive(route: Route, timers: Sequence[Timer], of_the_client: float | None) -> list[Timer]:
    """Return the network timers that never fire, because either end sends TCP keepalives more often.

    Keepalives do not pass through a proxy, so on a route with a proxy there are no such timers.
    """
    if any(timer.kind == "proxy" for timer in timers) or any(listener.is_a_proxy for listener in route.listeners):
        return []
    keepalives = [
        timer.seconds for listener in route.listeners for timer in listener.timers if timer.kind == "keepalive"
    ]
    soonest = min([*keepalives, of_the_client or math.inf])
    return [timer for timer in timers if timer.kind == "network" and soonest < timer.seconds]


def _combine_probes(probes: Sequence[Probe]) -> tuple[float, _Measurement | None]:
    """Return the longest survival and the latest cut among the probes of one address, given oldest first.

    The cut is None if a later probe survived for longer, which means that the timer has changed.
    """
    survived = 0.0
    for probe in reversed(probes):
        low, high = probe.cutoff_seconds
        if high and high >= survived:
            is_announced = any(trial.closed_after_seconds == high for trial in probe.sleepers)
            survived = max(survived, low or 0)
            cut_with = _PROBE_ENDINGS.get(probe.cut_with)
            return survived, _Measurement(survived, high, "probe", probe.time, probe.cut_by, cut_with, is_announced)
        if high:
            break
        survived = max(survived, low or 0)
    return survived, None


def _measurements(route: Route, has_session_limit: bool) -> tuple[float, list[_Measurement]]:
    """Return the idle time that every probed address survived, and the cuts measured by probes and logs."""
    targets = dict.fromkeys(probe.target for probe in route.probes)
    probed = [_combine_probes([probe for probe in route.probes if probe.target == target]) for target in targets]
    # A probe gets the server's limit, so a cut by the database does not apply to a client that sets its own.
    measurements = [cut for _, cut in probed if cut and not (has_session_limit and cut.cut_by == "database")]
    for verdict in route.log_verdicts:
        if verdict.cutoff_seconds:
            cut_by: CutBy | None = "database" if verdict.database_cuts_first else None
            logs_end = verdict.covered[-1].last_moment if verdict.covered else None
            measurements.append(_Measurement(*verdict.cutoff_seconds, "logs", logs_end, cut_by, verdict.kind_of_cut))
    return min((survived for survived, _ in probed), default=0), measurements


def _fits(timer: Timer, measured: _Measurement) -> bool:
    """Return whether the timer could have caused the measured cut."""
    if measured.cut_by == "network" and timer.is_server_limit:
        return False
    if measured.cut_by in ("database", "server") and not timer.is_server_limit:
        return False
    if measured.is_announced:
        return closed_on_time(timer.seconds, measured.high)
    slack = SUSPECT_SLACK_SECONDS if measured.by == "logs" else 0
    return measured.low - slack <= timer.seconds <= measured.high + slack


def _soonest(timers: Sequence[Timer]) -> tuple[Timer, ...]:
    """Return the timers that tie for the shortest time, one for each program. `timers` must be sorted."""
    tied = {timer.who: timer for timer in reversed(timers) if timer.seconds == timers[0].seconds}
    return tuple(reversed(tied.values()))


def _worst_kind_of_cut(timers: Sequence[Timer]) -> CutKind | None:
    """Return the worst way in which these sorted timers can cut, or None if that is not known.

    Timers after the first orderly close do not matter, because by then the client has been told.
    """
    first_close = min((timer.seconds for timer in timers if timer.kind_of_cut == "close"), default=math.inf)
    kinds = {timer.kind_of_cut for timer in timers if timer.seconds <= first_close}
    worst_first: tuple[CutKind | None, ...] = ("silence", None, "reset", "close")
    return next((kind for kind in worst_first if kind in kinds), None)


def _with_measurements(cut: Cut, measurements: list[_Measurement]) -> Cut:
    """Return `cut` with the measured cut-off and the timers that fit it.

    If measurements disagree, the lowest is used: a guard is sure to work only below the whole interval.
    """
    measured = min(measurements, key=lambda measurement: measurement.high)
    fitting = [timer for timer in cut.timers if _fits(timer, measured)]
    # A close that arrives on time confirms the timer's value, so the cut-off is known exactly.
    is_exact = bool(fitting) and measured.by == "probe" and (measured.is_announced or measured.cut_by == "database")
    low = min(measurement.low or measured.low for measurement in measurements)
    outlived = (timer for timer in cut.timers if timer.seconds < measured.high and timer not in fitting)
    return replace(
        cut,
        cutoff_seconds=(fitting[0].seconds, fitting[0].seconds) if is_exact else (low, measured.high),
        cuts_first=_soonest(fitting),
        cut_by=measured.cut_by,
        known_from="measured",
        measured_by=measured.by,
        known_at=measured.time,
        ruled_out=tuple(outlived),
        cut_with=measured.cut_with or _worst_kind_of_cut(fitting),
    )


def first_cut(route: Route, session_limit: Timer | None = None, tcp_keepalive: float | None = None) -> Cut:
    """Return what cuts this route's connection first, after how long, and how that is known.

    `session_limit` is an idle limit that the client sets for its own session. It replaces the server's limit.
    `tcp_keepalive` is the idle time after which the client sends a TCP keepalive.
    """
    timers = timers_on(route, session_limit)
    survived, measurements = _measurements(route, session_limit is not None)
    cut = Cut(survived_seconds=survived, timers=tuple(timers))
    if measurements:
        soonest_measured = min(measurement.low or measurement.high for measurement in measurements)
        if session_limit is None or session_limit.seconds >= soonest_measured:
            return _with_measurements(cut, measurements)
    outlived = [timer for timer in timers if timer.seconds < survived and timer != session_limit]
    ruled_out = tuple(dict.fromkeys([*outlived, *_defeated_by_keepalive(route, timers, tcp_keepalive)]))
    possible = [timer for timer in timers if timer not in ruled_out]
    if first := _soonest(possible):
        limit = first[0]
        return replace(
            cut,
            cutoff_seconds=(limit.seconds, limit.seconds),
            cuts_first=first,
            ruled_out=ruled_out,
            known_from=limit.known_from,
            known_at=limit.time,
            cut_with=_worst_kind_of_cut(possible),
        )
    if survived:
        return replace(
            cut, known_from="measured", measured_by="probe", known_at=route.probes[-1].time, ruled_out=ruled_out
        )
    return replace(cut, ruled_out=ruled_out)
