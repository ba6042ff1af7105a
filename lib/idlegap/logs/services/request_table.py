"""Turns a table of requests into attempts. Logs, tables, traces and clusters all come this way."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from idlegap.core.large_arrays import counts_of
from idlegap.core.times import Flags, Positions, Times
from idlegap.logs.answers import ANSWER, FIRST_REFUSAL, Answer
from idlegap.logs.attempts import Attempts, FailedAttempt, RequestDetails, SuccessSource
from idlegap.logs.request_blocks import Requests
from idlegap.logs.routes import PROBES
from idlegap.logs.services.errors import with_backends


@dataclass(frozen=True)
class _Clients:
    """The workers that served the requests, if the table names more than one."""

    names: tuple[str, ...]
    hosts: tuple[str, ...]
    of_row: np.ndarray

    @classmethod
    def of(cls, table: Requests, source: SuccessSource) -> "_Clients | None":
        pairs, of_row = table.numbered("host", "worker")
        if len(pairs) <= 1:
            return None
        has_several_hosts = len({host for host, _ in pairs}) > 1
        names, hosts = [], []
        for host, worker in pairs:
            is_a_server = source == "requests" and (":" in worker or "/" in worker)  # as a proxy names one
            names.append(f"{host if has_several_hosts else ''} {worker}".strip())
            hosts.append(worker if is_a_server or not host else host)
        return cls(tuple(names), tuple(hosts), of_row)


@dataclass(frozen=True)
class RequestAttempts:
    """The attempts in one service's table of requests."""

    attempts: Attempts
    probes: Attempts | None  # health checks and static files, if any of them failed


def sorted_times(table: Requests, among: Flags | None = None) -> Times:
    """Return the times of all the rows, or of the flagged ones, in order."""
    times = table.array(pl.col("time"), among)
    times.sort(kind="stable")  # which is quick, since they are all but sorted
    return times


def attempts_in(
    table: Requests,
    order: Positions,
    failures: Mapping[int, FailedAttempt],
    source: SuccessSource,
    are_dated_at_start: bool,
) -> RequestAttempts:
    """Return the attempts in a table of requests.

    `order` lists the rows by time. `failures` has an entry for each row that has failed.
    """
    names, route = table.numbered("route")
    routes, clients = tuple(name for (name,) in names), _Clients.of(table, source)
    answer, status = table.array(ANSWER), table.array(pl.col("status").fill_null(-1))

    def attempts_of(among: Flags) -> Attempts:
        rows = order[among[order]]
        details = RequestDetails(
            table,
            Requests.of(pl.DataFrame({"row": rows}), table.put),
            routes,
            route[rows],
            answer[rows],
            status[rows],
            "seconds" in table.filled and bool(table.array(pl.col("seconds").is_not_null(), among).any()),
            are_dated_at_start,
            table.array(pl.col("stands_for").fill_null(1))[rows] if "stands_for" in table.filled else None,
        )
        failure_rows = np.flatnonzero(details.answer == Answer.FAILED)
        own_failures = with_backends([failures[row] for row in rows[failure_rows].tolist()])
        client = clients.of_row[rows] if clients else None
        del rows  # to make room for the times
        return Attempts(
            sorted_times(table, among),
            tuple(own_failures),
            failure_rows,
            client=client,
            clients=clients.names if clients else (),
            hosts=clients.hosts if clients else (),
            details=details,
            successes_from=(source,) if len(failure_rows) < len(details.route) or source == "requests" else (),
        )

    # A route that only ever answers 4xx, such as a scanner's guess, used no connection.
    is_refusal = (status >= FIRST_REFUSAL) & ((answer == Answer.MAYBE_SERVED) | (answer == Answer.TURNED_AWAY))
    is_real = (counts_of(route, ~is_refusal, len(routes)) > 0) | is_refusal.all()
    is_probe = np.array([name == PROBES for name in routes], dtype=bool)
    probes = attempts_of(is_probe[route]) if is_probe[route[answer == Answer.FAILED]].any() else None
    return RequestAttempts(attempts_of((is_real & ~is_probe)[route]), probes)
