"""The cut-off that each client is compared with, and how far it can be trusted."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from idlegap.connections.cuts import first_cut, server_limit_timer
from idlegap.connections.result import Cut
from idlegap.connections.routes import Route
from idlegap.core.status import Unchecked
from idlegap.core.timers import SHORTEST_CLOUD_LIMIT, CutKind
from idlegap.logstash.pipeline import Plugin
from idlegap.logstash.sync.drivers import is_overridden_by_sequel, session_wait_timeout
from idlegap.review.result import CutoffSource


@dataclass(frozen=True)
class Cutoff:
    """The idle time that a client's guard must stay below, and where that figure came from."""

    seconds: float  # infinite where nothing is known to cut
    source: CutoffSource
    cut: Cut

    @property
    def measured(self) -> tuple[float, float] | None:
        """The lower and upper bounds of the cut-off in seconds, if it was measured."""
        return self.cut.cutoff_seconds if self.cut.known_from == "measured" else None

    @property
    def deciding_cut(self) -> Cut:
        """The cut that the guard was compared with, which is the given one if no known timer is as short."""
        known = self.cut.cutoff_seconds
        if self.source != "given" or self.measured or (known and known[0] <= self.seconds):
            return self.cut
        given = (self.seconds, self.seconds)
        return Cut(given, known_from="configured", timers=self.cut.timers, survived_seconds=self.cut.survived_seconds)

    @property
    def kind(self) -> CutKind | None:
        """How the connection is cut, or None if that is not known. With no known timer, only a server can cut it."""
        if self.source == "none":
            return "close"
        known_cutoff = self.cut.cutoff_seconds
        is_another_timer = self.source == "given" and not (known_cutoff and known_cutoff[0] <= self.seconds)
        return None if is_another_timer else self.cut.cut_with

    @property
    def is_from_a_network_default(self) -> bool:
        """Whether the cut-off is the default of a NAT, a firewall or a balancer, with no measurement behind it."""
        return self.source == "default" and any(timer.kind == "network" for timer in self.cut.cuts_first)


def cutoff_of(
    route: Route, client: Plugin | None, given_cutoff: float | None, tcp_keepalive: float | None = None
) -> Cutoff:
    """Return the cut-off for a client on this route.

    `given_cutoff` overrides defaults and measurements, but a shorter limit that was read still cuts first. The
    lower bound of a measured range is used. If there is none, the upper bound is used, as "at_most".
    """
    client_limit = None
    if client and (seconds := session_wait_timeout(client)):
        client_limit = replace(
            server_limit_timer(route.protocol, seconds, None), known_from="configured", place=client.place
        )
    cut = first_cut(route, client_limit, tcp_keepalive)
    was_read = cut.known_from in ("configured", "server") or (cut.known_from == "default" and route.protocol == "http")
    if given_cutoff and not (was_read and cut.cutoff_seconds and cut.cutoff_seconds[0] < given_cutoff):
        return Cutoff(given_cutoff, "given", cut)
    if cut.cutoff_seconds is None:
        return Cutoff(math.inf, "none", cut)
    low, high = cut.cutoff_seconds
    if cut.known_from == "measured":
        return Cutoff(low, "measured", cut) if low else Cutoff(high, "at_most", cut)
    if client and client_limit in cut.cuts_first:
        return Cutoff(low, "sequel" if is_overridden_by_sequel(client) else "url", cut)
    return Cutoff(low, cut.known_from or "none", cut)


def unchecked_about_cutoff(route: Route, cutoff: Cutoff, guard_seconds: float) -> Iterator[Unchecked]:
    """Yield what is still uncertain about the cut-off, for a guard that passes the rules.

    `guard_seconds` is infinite if the client has no guard.
    """
    measured = cutoff.measured
    if cutoff.source == "given":
        if measured and cutoff.seconds > measured[1] and guard_seconds >= measured[0]:
            yield Unchecked("cutoff_contradicted", amount=measured[1])
        return
    # The cut-off does not matter if every use is checked, or if a probe's connection outlived the guard.
    if not guard_seconds or guard_seconds < cutoff.cut.survived_seconds:
        return
    if any(
        logged.failures and logged.cause != "unrelated" and not logged.cutoff_seconds for logged in route.log_verdicts
    ):
        yield Unchecked("cutoff_unmeasured")
    elif guard_seconds == math.inf or (route.protocol == "http" and cutoff.source == "none"):
        yield Unchecked("cutoff_unknown")
    elif not measured and guard_seconds >= SHORTEST_CLOUD_LIMIT:
        yield Unchecked("cutoff_assumed", amount=guard_seconds)
