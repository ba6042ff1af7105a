"""Checks the options of a drill on a service, before anything is sent."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

import xxhash

from idlegap.core.clients.table import CLIENTS, client_named
from idlegap.core.errors import IdlegapError
from idlegap.core.secrets import remember
from idlegap.core.timers import CUT_KINDS, CutKind
from idlegap.core.times import WEEK
from idlegap.drills.service.callers import Command, Get
from idlegap.io.tls import verifying_context
from idlegap.io.variables import expand_variables

CUT_AFTER_SECONDS = 2  # long enough for a pool to have a lifetime below it
TIMEOUT_SECONDS = 10
WAIT_SECONDS = 60  # enough to start the service by hand
EXTRA_WAIT_SECONDS = 60  # in the whole drill, as for a cache to expire
PARALLEL_REQUESTS = 4  # so that several workers, and several connections of a pool, are in use
MOST_PARALLEL = 64  # a drill is no load test
SHORTEST_CUT_SECONDS = 0.5  # below this, the relay's own timing would decide the result
HIGHEST_PORT = 65535
_LOOPBACK_NAMES = ("localhost", "127.0.0.1")


@dataclass(frozen=True)
class RelayPlan:
    """Where the relay listens, which server it leads to, and how it cuts."""

    port: int
    server: tuple[str, int]
    cut_after: float
    cuts: tuple[CutKind, ...]


@dataclass(frozen=True)
class ServicePlan:
    """What a drill on a service will do. It has idle times or a relay, or moves the clock, or both."""

    call: Get | Command
    idle_seconds: tuple[float, ...]
    relay: RelayPlan | None
    expected_text: str
    parallel: int
    wait_seconds: float  # for the service to come up
    extra_wait_seconds: float = EXTRA_WAIT_SECONDS
    start: str = ""  # the command that starts the service
    clock_zone: ZoneInfo | None = None  # set if the service's clock is to be moved
    client: str = ""

    def target(self, expected_text: str) -> str:
        """Return a hash of what is drilled, and of the text by which its answers are judged."""
        request = self.call.url if isinstance(self.call, Get) else self.call.line
        server = self.relay.server if self.relay else ""
        return xxhash.xxh3_64_hexdigest(f"{request} {server} {expected_text}".encode())


def checked_seconds(option: str, seconds: float, least: float = 0) -> float:
    """Return the seconds, or raise an error if they are too few or absurdly many."""
    if not (math.isfinite(seconds) and seconds > 0 and least <= seconds <= WEEK):
        lower_bound = f"at least {least:g}" if least else "above 0"
        raise IdlegapError(f"{option} must be {lower_bound} and at most a week, in seconds. It is {seconds:g}.")
    return seconds


def _get_request(url: str, headers: Mapping[str, str], timeout: float, ca_file: Path | None) -> Get:
    """Return the request to send, with each `${NAME}` in the URL and the headers filled in."""
    url, headers = expand_variables(url), {name: expand_variables(value) for name, value in headers.items()}
    try:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or " " in parts.netloc:
            raise ValueError
    except ValueError:
        raise IdlegapError("A drill needs a URL such as http://127.0.0.1:8000/orders/7.") from None
    if "@" in parts.netloc:
        raise IdlegapError("Give the login as a header, not in the URL: --header 'Authorization: Basic ${LOGIN}'.")
    for name, value in headers.items():
        remember(value)
        if not (re.fullmatch(r"[\w-]+", name, re.ASCII) and value.isascii() and value.isprintable()):
            raise IdlegapError("A header must be one line of ASCII text, such as --header 'Accept: text/html'.")
    try:
        tls = verifying_context(ca_file) if parts.scheme == "https" else None
    except OSError as error:
        raise IdlegapError(f"{ca_file}: this CA file is not usable: {error}") from None
    return Get(url, headers, timeout, tls)


def call_of(url: str, command: str, headers: Mapping[str, str], timeout: float, ca_file: Path | None) -> Get | Command:
    """Return the way to use the service once: a GET request or a command."""
    if bool(url) == bool(command):
        raise IdlegapError("Give either a URL or --run COMMAND.")
    if command and headers:
        raise IdlegapError("--header goes with a URL, not with --run.")
    return Command(command, timeout) if command else _get_request(url, headers, timeout, ca_file)


def _checked_client(name: str) -> str:
    """Return the full name of the pool that the user named, or "" if none was named."""
    client = client_named(name)
    if name and not (client and client.is_a_pool and client.fixes):
        known = ", ".join(pool.name for pool in CLIENTS if pool.is_a_pool and pool.fixes)
        raise IdlegapError(
            f"There is no fix for a client called '{name}'. These have one: {known}. "
            "Leave out --client for general advice."
        )
    return client.name if client else ""


def relay_plan(address: str, cut_after: float, cuts: Sequence[str]) -> RelayPlan:
    """Return the relay that an address such as `15432:db.example:5432` describes."""
    match = re.fullmatch(r"(\d{1,5}):([\w.-]+|\[[\da-fA-F:]+\]):(\d{1,5})", address, re.ASCII)
    if not (match and 0 < int(match[1]) <= HIGHEST_PORT and 0 < int(match[3]) <= HIGHEST_PORT):
        raise IdlegapError(
            "--relay takes a port to listen on, the server's host, and the server's port, as in 15432:db.example:5432."
        )
    port, host, server_port = int(match[1]), match[2].strip("[]"), int(match[3])
    if port == server_port and host in _LOOPBACK_NAMES:
        raise IdlegapError(f"The relay needs a port of its own: the server is on {port}.")
    if set(cuts) - set(CUT_KINDS):
        raise IdlegapError(f"--cuts takes any of {', '.join(CUT_KINDS)}, with commas between them.")
    chosen = tuple(kind for kind in CUT_KINDS if kind in cuts or not cuts)
    return RelayPlan(port, (host, server_port), checked_seconds("--cut-after", cut_after, SHORTEST_CUT_SECONDS), chosen)


def checked(plan: ServicePlan) -> ServicePlan:
    """Return the plan with its idle times in order, or raise an error that names the option to change."""
    if plan.clock_zone and not plan.start:
        raise IdlegapError("--clock needs --start, since a service's clock can be moved only from its start.")
    if (plan.idle_seconds and plan.relay) or not (plan.idle_seconds or plan.relay or plan.clock_zone):
        raise IdlegapError(
            "Give either --idle 60,400,4000 to wait for the real cut, or --relay 15432:db.example:5432 to cause one. "
            "Or give --clock to move the service's clock."
        )
    if not 1 <= plan.parallel <= MOST_PARALLEL:
        raise IdlegapError(f"--parallel must be from 1 to {MOST_PARALLEL}.")
    checked_seconds("--timeout", plan.call.timeout)
    checked_seconds("--wait", plan.wait_seconds)
    checked_seconds("--extra-wait", plan.extra_wait_seconds or 1)
    idle = sorted({checked_seconds("--idle", seconds) for seconds in plan.idle_seconds})
    return replace(plan, idle_seconds=tuple(idle), client=_checked_client(plan.client))
