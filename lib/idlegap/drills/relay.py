"""A loopback relay between a client and its server, which cuts idle connections as a NAT or a firewall would."""

import select
import socket
import struct
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self

from idlegap.core.timers import CutKind

LOOPBACK = "127.0.0.1"
CHECK_SECONDS = 0.02  # how often each connection's idle time is checked
CONNECT_SECONDS = 10
STOP_SECONDS = 1  # a thread that is stuck in a write is left behind, and ends with the process
GOODBYE_SECONDS = 0.5  # a server that closes this soon after the client's last message was asked to
CHUNK_BYTES = 65536


@dataclass(eq=False)
class RelayedConnection:
    """One connection through the relay, and what has become of it."""

    last_traffic: float
    cut_with: CutKind | None = None
    noticed_at: float | None = None  # when the client first wrote to it or closed it, after the cut
    is_closed_by_the_server: bool = False
    has_ended: bool = False
    writes: list[float] = field(default_factory=list)  # when the client's data were passed on, apart from a goodbye

    @property
    def is_noticed(self) -> bool:
        return self.noticed_at is not None

    def notice(self) -> None:
        self.noticed_at = self.noticed_at or time.monotonic()


class Relay:
    """A context manager that passes TCP connections on to `server`.

    While `cut_with` is set, it cuts each connection that has been idle for `cut_after` seconds. Port 0 is a free port.
    """

    def __init__(self, server: tuple[str, int], cut_after: float, cut_with: CutKind | None, port: int = 0) -> None:
        self.server, self.cut_after, self.cut_with = server, cut_after, cut_with
        self.connections: list[RelayedConnection] = []
        self.is_down = False  # while this is set, every connection is closed at once
        self.connect_error = ""  # why the server could not be reached, the last time that was tried
        self._listener = socket.create_server((LOOPBACK, port))
        self.port: int = self._listener.getsockname()[1]
        self._stop = threading.Event()
        self._threads = [threading.Thread(target=self._accept, daemon=True)]

    def __enter__(self) -> Self:
        self._threads[0].start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        for thread in self._threads:
            thread.join(STOP_SECONDS)
        self._listener.close()

    @property
    def client_writes(self) -> list[float]:
        """When any client's data were passed on, on the monotonic clock."""
        return [time for connection in self.connections for time in connection.writes]

    def pass_on(self, data: bytes, to: socket.socket) -> None:
        """Forward data to the other end. A subclass can override this to inject faults."""
        to.sendall(data)

    def end_cut_connections(self) -> None:
        """Close the connections that were cut, which frees any client that still waits on one."""
        for connection in self.connections:
            if connection.cut_with:
                connection.has_ended = True

    def _accept(self) -> None:
        while not self._stop.is_set():
            if select.select([self._listener], [], [], CHECK_SECONDS)[0]:
                client, _ = self._listener.accept()
                self._threads.append(threading.Thread(target=self._serve, args=(client,), daemon=True))
                self._threads[-1].start()

    def _serve(self, client: socket.socket) -> None:
        with client:
            try:
                server = socket.create_connection(self.server, CONNECT_SECONDS)
            except OSError as error:
                self.connect_error = error.strerror or str(error)
                return
            self.connect_error = ""
            connection = RelayedConnection(time.monotonic())
            self.connections.append(connection)
            with suppress(OSError), server:
                self._forward(connection, client, server)
            if connection.cut_with:
                self._play_dead(connection, client)
            connection.has_ended = True

    def _forward(self, connection: RelayedConnection, client: socket.socket, server: socket.socket) -> None:
        """Pass data both ways, until one end closes or the connection is due to be cut."""
        server.settimeout(None)
        for end in (client, server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        last_client_write, is_unanswered = connection.last_traffic, False
        while not (self._stop.is_set() or self.is_down):
            readable = select.select([client, server], [], [], CHECK_SECONDS)[0]
            if (cut_with := self.cut_with) and time.monotonic() - connection.last_traffic > self.cut_after:
                connection.cut_with = cut_with
                return
            for end in readable:
                if not (data := end.recv(CHUNK_BYTES)):
                    is_a_goodbye = time.monotonic() - last_client_write < GOODBYE_SECONDS
                    connection.is_closed_by_the_server = end is server and not is_a_goodbye
                    if is_a_goodbye and is_unanswered:
                        connection.writes.pop()
                    return
                connection.last_traffic, is_unanswered = time.monotonic(), end is client
                if end is client:
                    last_client_write = connection.last_traffic
                    connection.writes.append(last_client_write)
                self.pass_on(data, server if end is client else client)

    def _play_dead(self, connection: RelayedConnection, client: socket.socket) -> None:
        """Behave towards the client as a cut connection does, until the client gives it up."""
        try:
            if connection.cut_with == "close":
                client.shutdown(socket.SHUT_WR)
            while not (self._stop.is_set() or connection.has_ended):
                if not select.select([client], [], [], CHECK_SECONDS)[0]:
                    continue
                connection.notice()
                if not client.recv(CHUNK_BYTES):
                    return
                if connection.cut_with != "silence":
                    # With no time to linger, closing a socket sends a reset.
                    client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                    return
        except OSError:  # the client has reset the connection
            connection.notice()
