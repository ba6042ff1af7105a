"""Watches the copier's connections from the server's side while a drill runs."""

import re
import threading
import time
from contextlib import suppress
from typing import Self

import pymysql

from idlegap.model.errors import IdlegapError
from idlegap.model.sightings import SeenConnection
from idlegap.sources.database.address import Address

SAMPLE_SECONDS = 0.25
ANSWER_SECONDS = 15
_CONNECTIONS = "SELECT id, user, command, time FROM information_schema.processlist WHERE id <> CONNECTION_ID()"


class ConnectionWatch:
    """Samples the server's list of connections. Without the PROCESS privilege, that holds only our own account's."""

    def __init__(self, address: Address) -> None:
        self.address = address
        self.seen: dict[int, SeenConnection] = {}
        self.is_unbroken = self.sees_all = False
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()

    def _watch(self) -> None:
        # A watch that breaks off has seen nothing, and the drill's result then says what to supply.
        with (
            suppress(IdlegapError, pymysql.MySQLError),
            self.address.connect(ANSWER_SECONDS) as connection,
            connection.cursor() as cursor,
        ):
            cursor.execute("SHOW GRANTS")
            grants = " ".join(grant for (grant,) in cursor.fetchall())
            while not self._stop.wait(SAMPLE_SECONDS):
                cursor.execute(_CONNECTIONS)
                now = time.monotonic()
                for number, user, command, seconds in cursor.fetchall():
                    self._note(number, user, now, idle_seconds=seconds if command == "Sleep" else 0)
            self.is_unbroken = True
            self.sees_all = bool(re.search(r"GRANT (?:ALL PRIVILEGES|[A-Z_, ]*\bPROCESS\b[A-Z_, ]*) ON \*\.\*", grants))

    def _note(self, number: int, user: str, now: float, idle_seconds: int) -> None:
        seen = self.seen.setdefault(number, SeenConnection(user, now, now, []))
        seen.last_seen = now
        # The server counts whole seconds, so the last use was at most a second before this.
        used_by = now - idle_seconds
        if seen.uses and used_by - 1 - SAMPLE_SECONDS <= seen.uses[-1]:
            seen.uses[-1] = min(seen.uses[-1], used_by)
        else:
            seen.uses.append(used_by)

    @property
    def connections(self) -> list[SeenConnection]:
        return list(self.seen.values()) if self.is_unbroken else []
