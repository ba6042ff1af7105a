"""Timers that close idle connections or protect against that, and the defaults of common products."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from math import inf
from typing import Literal, NamedTuple, get_args

from idlegap.core.units import Units

# What it is that expires. `subjects.py` has a record for each.
Subject = Literal["connection", "token", "cache", "clock", "server"]
# How an idle connection is cut: an orderly close, a reset at its next use, or a silent drop.
CutKind = Literal["close", "reset", "silence"]
CUT_KINDS: tuple[CutKind, ...] = get_args(CutKind)

# The kinds that close idle connections. Any packet resets a network's timer, but only data resets a proxy's.
_CLOSING_KINDS = ("database", "default_database", "server", "proxy", "network")
TimerKind = Literal[
    "database", "default_database", "server", "proxy", "network",
    "validation", "lifetime", "pool_keepalive", "keepalive", "socket_timeout",
]  # fmt: skip
# Where a timer's value came from. "server" means that the server was asked for it.
KnownFrom = Literal["measured", "server", "configured", "default"]


@dataclass(frozen=True)
class Timer:
    """A timer on a connection: an idle limit, or a client's safeguard such as validation or a keepalive."""

    kind: TimerKind
    seconds: float
    who: str = ""  # the product or component that has the timer
    setting: str = ""
    known_from: KnownFrom = "default"
    place: str = ""  # a file and a line
    time: datetime | None = None  # when the server reported the value
    cuts_with: CutKind | None = None  # for a network's or a user's own timer; None if that is not known
    user: str = ""  # set if the timer applies to one database account only

    @property
    def cuts(self) -> bool:
        """Whether the timer closes idle connections, as opposed to protecting them."""
        return self.kind in _CLOSING_KINDS

    @property
    def is_server_limit(self) -> bool:
        """Whether the timer is the server's own idle limit, and not a proxy's, a network's or a client's."""
        return self.kind in ("database", "default_database", "server")

    @property
    def kind_of_cut(self) -> CutKind | None:
        """How the timer cuts, if that is known. A server closes, and so does a proxy whose settings were read."""
        return self.cuts_with or ("close" if self.is_server_limit or self.setting else None)

    @property
    def name(self) -> str:
        return f"{self.who} {self.setting}".strip()


ANY_VALUE = "*"


class Condition(NamedTuple):
    """Another setting, which must have the value `needs` for a timer to run. With ANY_VALUE, it need only be given."""

    name: str
    needs: str
    default: str


class Sweep(NamedTuple):
    """Another setting, which says how often a pool looks for connections whose time is up."""

    name: str
    default_seconds: float


@dataclass(frozen=True)
class TimerSetting:
    """The definition of a setting that starts a timer."""

    name: str
    kind: TimerKind
    units: Units
    default_seconds: float | None = None  # None if the timer is off by default
    zero_is_off: bool = True  # if False, zero means "at once"
    only_with: Condition | None = None
    swept_by: Sweep | None = None  # the timer may act later by this much

    @property
    def names_read(self) -> list[str]:
        """The names of all the settings that decide the timer."""
        return [self.name, *(other.name for other in (self.only_with, self.swept_by) if other)]


@dataclass(frozen=True)
class KnownTimer:
    """A timer that could explain an observed cut-off.

    The report's history stores these, so a new field needs a default.
    """

    name: str
    seconds: float
    is_the_cases: bool = False  # True if the case has this timer; False for the default of a common product


WAIT_TIMEOUT = 28800  # the default of MariaDB and MySQL, 8 hours
# The default idle limits of proxies, firewalls and NATs between a client and its server.
# A firewall is taken to drop silently, unless its maker says otherwise.
_MIDDLEBOXES: tuple[tuple[TimerKind, float, CutKind, tuple[str, ...]], ...] = (
    ("proxy", 50, "close", ("HAProxy, as often configured",)),
    ("proxy", 60, "close", ("AWS Application Load Balancer",)),
    ("network", 240, "silence", ("Azure Load Balancer",)),
    ("network", 240, "reset", ("Azure NAT Gateway", "Azure Firewall, to the internet")),
    ("network", 300, "silence", ("Azure Firewall, inside a network",)),
    ("network", 350, "reset", ("AWS NAT gateway", "AWS Network Load Balancer")),
    ("network", 350, "silence", ("AWS Network Firewall", "AWS security group")),  # the latter on Nitro v6 instances
    ("network", 600, "silence", ("Google VPC firewall",)),
    ("network", 900, "silence", ("IPVS", "Docker Swarm")),
    ("network", 1200, "silence", ("Google Cloud NAT",)),
    ("proxy", 1800, "close", ("AWS RDS Proxy",)),
    ("proxy", 1800, "reset", ("Azure SQL gateway",)),
    ("proxy", 3600, "close", ("Envoy", "Istio")),
    ("network", 3600, "silence", ("Cisco ASA", "Palo Alto", "FortiGate")),
    ("proxy", WAIT_TIMEOUT, "close", ("ProxySQL",)),
    ("network", 86400, "silence", ("kube-proxy",)),
    ("network", 432000, "silence", ("Linux conntrack",)),
)
MIDDLEBOX_TIMERS = tuple(
    Timer(kind, seconds, name, cuts_with=cut) for kind, seconds, cut, names in _MIDDLEBOXES for name in names
)
_SERVER_DEFAULTS = (
    Timer("database", 600, "hosted MariaDB"),
    Timer("database", WAIT_TIMEOUT, "MariaDB, MySQL wait_timeout"),
)


def _by_limit(timers: Sequence[Timer]) -> tuple[KnownTimer, ...]:
    """Return one entry for each distinct limit, named after all the products that use it."""
    limits = sorted({timer.seconds for timer in timers})
    return tuple(
        KnownTimer(", ".join(timer.who for timer in timers if timer.seconds == limit), limit) for limit in limits
    )


KNOWN_TIMERS = _by_limit((*_SERVER_DEFAULTS, *MIDDLEBOX_TIMERS))
# How long web servers keep an idle HTTP connection open, by default.
KEEP_ALIVE_TIMERS = (
    KnownTimer("gunicorn keepalive", 2),
    KnownTimer("Node.js keepAliveTimeout, uvicorn timeout-keep-alive, Apache KeepAliveTimeout", 5),
    KnownTimer("Puma 6 persistent_timeout, Tomcat's stock server.xml", 20),
    KnownTimer("Jetty idleTimeout", 30),
    KnownTimer("Tomcat keepAliveTimeout", 60),
    KnownTimer("Puma 7 persistent_timeout", 65),
    KnownTimer("Fastify keepAliveTimeout", 72),
    KnownTimer("nginx keepalive_timeout", 75),
    KnownTimer("IIS connectionTimeout", 120),
    KnownTimer("Kestrel KeepAliveTimeout", 130),
)

_OWN_DEFAULTS = {
    "http": (*KEEP_ALIVE_TIMERS, KnownTimer("AWS Application Load Balancer", 60)),
    "Redis": (KnownTimer("Azure Cache for Redis; Redis itself has no limit by default", 600),),
    "RabbitMQ": (KnownTimer("RabbitMQ, after two missed heartbeats", 60),),
}
_OWN_DEFAULTS["Elasticsearch"] = _OWN_DEFAULTS["gRPC"] = (KnownTimer("AWS Application Load Balancer", 60),)


def usual_cutters(backend: str, idle_seconds: float | None) -> list[KnownTimer]:
    """Return the default timers that can cut a connection to this backend within that idle time, the shortest first."""
    timers = list(KNOWN_TIMERS)
    if backend not in ("database", ""):
        network = [timer for timer in MIDDLEBOX_TIMERS if timer.kind == "network" or timer.who in ("Envoy", "Istio")]
        timers = [*_OWN_DEFAULTS.get(backend, ()), *_by_limit(network)]
    return sorted(
        (timer for timer in timers if timer.seconds <= (idle_seconds or inf)), key=lambda timer: timer.seconds
    )


EARLIEST_CLOSE_SECONDS = 0.3  # a server's clock starts a little before ours
LATEST_CLOSE_SECONDS = 1.5  # Redis and others look for idle connections once a second
CLOCK_DRIFT = 0.005  # as a share of the limit, since a long timer is less exact


def closed_on_time(limit: float, closed_after: float) -> bool:
    """Return whether a close after `closed_after` idle seconds matches this idle limit, within tolerance."""
    late = closed_after - limit
    return -EARLIEST_CLOSE_SECONDS - limit * CLOCK_DRIFT <= late <= LATEST_CLOSE_SECONDS + limit * CLOCK_DRIFT


SHORTEST_CLOUD_LIMIT = 240  # Azure's load balancers; a guard below this is in time on any common network
