"""Helpers for any socket, and the interface to a server whose idle connections are probed."""

import ipaddress
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Protocol

CONNECT_SECONDS = 15  # shorter than a query's timeout, in case a server accepts and then stays silent


def is_loopback(host: str) -> bool:
    """Return whether every address of a host is a loopback one, so that nothing sent to it leaves this machine."""
    try:
        return all(ipaddress.ip_address(address[0]).is_loopback for *_, address in socket.getaddrinfo(host, None))
    except (OSError, ValueError):
        return False


@contextmanager
def cut_after(seconds: float, sock: socket.socket) -> Iterator[threading.Event]:
    """Shut the socket down if the `with` block lasts longer than `seconds`, which unblocks any driver.

    Yield an event that is set if the socket was shut down.
    """
    was_cut = threading.Event()

    def cut() -> None:
        was_cut.set()
        with suppress(OSError):
            sock.shutdown(socket.SHUT_RDWR)

    timer = threading.Timer(seconds, cut)
    timer.daemon = True
    timer.start()
    try:
        yield was_cut
    finally:
        timer.cancel()


@dataclass(frozen=True)
class IdleConnection:
    """An open connection that a probe leaves idle and then tests."""

    sock: socket.socket  # a duplicate of the raw socket, below any TLS
    ping: Callable[[], bool]  # sends a ping, and returns whether it was answered
    close: Callable[[], None]


@dataclass(frozen=True)
class ServerState:
    """What a server reports about itself. A field is None if the server does not report it."""

    idle_limit: float | None = None  # in seconds; 0 if there is no limit
    uptime_seconds: float | None = None
    closes: int | None = None  # how many connections the server has ended
    idle_limits_by_user: dict[str, float] = field(default_factory=dict)  # for the accounts that have their own


class Peer(Protocol):
    """A server that can be probed: a database, Redis or an HTTP server."""

    protocol: str
    limit_name: str  # the name of the server's idle timeout setting

    def state(self) -> ServerState:
        """Ask the server for its idle limit, its uptime and its count of closed connections."""

    def idle_connection(self) -> IdleConnection:
        """Open a connection to leave idle. The caller closes it."""
