"""Leaves connections idle for different times, to see who cuts first."""

import select
import socket
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from typing import Any

import pymysql

from idlegap.model.errors import IdlegapError
from idlegap.model.findings.experiments import Ending, Probe, Sleeper
from idlegap.model.progress import progress
from idlegap.sources.database.address import Address

ANSWER_SECONDS = 5
DEFAULT_IDLE = (30, 120, 300, 420, 720, 1020, 1320, 2000, 3700)  # one between each two common limits
MAX_CONNECTIONS = 50


def server_state(address: Address) -> dict[str, int]:
    with address.connect(ANSWER_SECONDS * 3) as connection, connection.cursor() as cursor:
        try:
            cursor.execute("SHOW GLOBAL STATUS WHERE Variable_name IN ('Uptime', 'Aborted_clients')")
            state = {name.lower(): int(value) for name, value in cursor.fetchall()}
            cursor.execute("SELECT @@session.wait_timeout")
            return state | {"wait_timeout": int(cursor.fetchone()[0])}
        except pymysql.MySQLError as error:
            raise IdlegapError(f"{address}: its settings could not be read: {error.args[-1]}.") from None


def _wake(connection: "pymysql.Connection[Any]", address: Address, started: datetime) -> Ending:
    try:
        connection.query("SELECT 1")
    except pymysql.MySQLError as error:
        # A server that is down, or was, ends connections of any age.
        if server_state(address)["uptime"] < (datetime.now(UTC) - started).total_seconds() - 1:
            raise IdlegapError(f"{address}: the server restarted during the probe. Run it again.") from None
        said = str(error).lower()
        return "silence" if "timed out" in said else "reset" if "reset" in said or "pipe" in said else "closed"
    return "survived"


def run_probe(address: Address, idle: Sequence[float], learnt: Callable[[Probe], None]) -> Probe:
    """`learnt` gets the result so far after each connection. Ctrl-C ends the wait and returns what is known."""
    started, state = datetime.now(UTC), server_state(address)
    limit = state["wait_timeout"]
    if not idle:
        around = (limit * 0.8, limit * 1.1 + 2) if limit <= DEFAULT_IDLE[-1] else ()
        idle = [*(one for one in DEFAULT_IDLE if one < limit * 0.8), *around]
    if len(idle) > MAX_CONNECTIONS or not all(0 < one < 1e7 for one in idle):
        raise IdlegapError(f"--idle takes up to {MAX_CONNECTIONS} numbers of seconds, each above 0.")
    done: list[Sleeper] = []
    waiting: dict[Any, tuple[float, float, Any]] = {}
    with suppress(KeyboardInterrupt), ExitStack() as stack, progress("probe", len(set(idle)), "connection", 0) as bar:
        for seconds in sorted(set(idle)):
            connection: Any = address.connect(ANSWER_SECONDS)
            stack.enter_context(connection)
            # TCP keepalives would keep a NAT's entry alive.
            connection._sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 0)
            waiting[connection._sock] = seconds, time.monotonic(), connection
        with ThreadPoolExecutor(len(waiting)) as pool:
            woken: list[tuple[float, float | None, Future[Ending]]] = []
            while waiting or woken:
                closed = select.select(list(waiting), [], [], 0.05)[0]
                for end, (seconds, since, connection) in list(waiting.items()):
                    slept = time.monotonic() - since
                    if end in closed or slept >= seconds:
                        del waiting[end]
                        ending = pool.submit(_wake, connection, address, started)
                        woken.append((seconds, round(slept, 1) if end in closed else None, ending))
                for one in [one for one in woken if one[2].done()]:
                    woken.remove(one)
                    done.append(Sleeper(one[0], one[2].result(), one[1]))
                    learnt(_conclude(started, limit, done, len(set(idle)) - len(done)))
                    bar.update()
    return _conclude(started, limit, done, len(set(idle)) - len(done))


def _conclude(started: datetime, limit: int, done: Sequence[Sleeper], unfinished: int) -> Probe:
    sleepers = tuple(sorted(done, key=lambda one: one.idle_seconds))
    survived = max((one.idle_seconds for one in sleepers if one.ending == "survived"), default=None)
    cut = next((one for one in sleepers if one.ending != "survived"), None)
    # A cut below a survival is no idle limit.
    if cut is None or (cut.closed_after_seconds or cut.idle_seconds) < (survived or 0) - 1:
        return Probe(started, limit, (survived, None), None, None, sleepers, unfinished)
    # The server closes on time and says so. If that never reached us, something in between had cut already.
    on_time = cut.closed_after_seconds is not None and abs(cut.closed_after_seconds - limit) <= 0.7 + limit / 200
    just_then = cut.ending != "silence" and abs(cut.idle_seconds - limit) <= 0.2
    by_database = on_time or just_then
    return Probe(
        started,
        limit,
        (survived, cut.idle_seconds),
        "database" if by_database else "network",
        cut.ending,
        sleepers,
        unfinished,
    )
