"""Turns a table of requests into attempts. Logs, tables, traces and clusters all come this way."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from idlegap.core.times import Positions, Times
from idlegap.logs.answers import ANSWER, FIRST_REFUSAL, Answer
from idlegap.logs.attempts import Attempts, FailedAttempt, Places, RequestDetails, SuccessSource
from idlegap.logs.routes import PROBES
from idlegap.logs.services.errors import with_backends


def numbered(names: pl.Series) -> tuple[tuple[str, ...], np.ndarray]:
    """Return the distinct names in order, and each row's index among them. A null counts as an empty name."""
    names = names.cast(pl.Categorical).fill_null("")
    distinct = names.unique().sort()
    codes = distinct.to_physical().to_numpy()
    index_of = np.zeros(codes.max(initial=0) + 1, dtype=np.min_scalar_type(len(codes)))
    index_of[codes] = np.arange(len(codes))
    return tuple(distinct), index_of[names.to_physical().to_numpy()]


@dataclass(frozen=True)
class _Clients:
    """The workers that served the requests, if the table names more than one."""

    names: tuple[str, ...]
    hosts: tuple[str, ...]
    of_row: np.ndarray

    @classmethod
    def of(cls, table: pl.DataFrame, source: SuccessSource) -> "_Clients | None":
        (hosts, host), (workers, worker) = numbered(table["host"]), numbered(table["worker"])
        if len(hosts) * len(workers) <= 1:
            return None
        pairs, of_row = np.unique(host.astype(np.int64) * len(workers) + worker, return_inverse=True)
        names, their_hosts = [], []
        for pair in pairs.tolist():
            its_host, its_worker = hosts[pair // len(workers)], workers[pair % len(workers)]
            is_a_server = source == "requests" and (":" in its_worker or "/" in its_worker)  # as a proxy names one
            names.append(f"{its_host if len(hosts) > 1 else ''} {its_worker}".strip())
            their_hosts.append(its_worker if is_a_server or not its_host else its_host)
        narrowest = np.min_scalar_type(len(pairs))  # small numbers sort far quicker
        return cls(tuple(names), tuple(their_hosts), of_row.astype(narrowest))


@dataclass(frozen=True)
class RequestAttempts:
    """The attempts in one service's table of requests."""

    attempts: Attempts
    probes: Attempts | None  # health checks and static files, if any of them failed
    times: Times  # of all requests, since even a health check shows that the log is not missing


def attempts_in(
    table: pl.DataFrame,
    order: Positions,
    failures: Mapping[int, FailedAttempt],
    source: SuccessSource,
    are_dated_at_start: bool,
) -> RequestAttempts:
    """Return the attempts in a table that has the columns of `REQUEST`, a `file` and a `host`.

    `order` lists the rows by time. `failures` has an entry for each row that has failed.
    """
    routes, route = numbered(table["route"])
    files, file = numbered(table["file"])
    answer, status = table.select(ANSWER).to_series().to_numpy(), table["status"].fill_null(-1).to_numpy()
    time, clients = table["time"].to_numpy(), _Clients.of(table, source)

    def attempts_of(rows: Positions) -> Attempts:
        failure_rows = np.flatnonzero(answer[rows] == Answer.FAILED)
        stands_for = table["stands_for"].fill_null(1).to_numpy()[rows] if table["stands_for"].count() else None
        seconds = table["seconds"].to_numpy()[rows]
        details = RequestDetails(
            table,
            rows.astype(np.uint32),
            routes,
            route[rows],
            answer[rows],
            status[rows],
            seconds,
            are_dated_at_start,
            stands_for,
        )
        return Attempts(
            time[rows],
            tuple(with_backends([failures[row] for row in rows[failure_rows].tolist()])),
            failure_rows,
            client=clients.of_row[rows] if clients else None,
            clients=clients.names if clients else (),
            hosts=clients.hosts if clients else (),
            details=details,
            places=Places(files, file[rows], table["line"].to_numpy()[rows]),
            successes_from=(source,) if len(failure_rows) < len(rows) or source == "requests" else (),
        )

    # A route that only ever answers 4xx, such as a scanner's guess, used no connection.
    is_refusal = (status >= FIRST_REFUSAL) & ((answer == Answer.MAYBE_SERVED) | (answer == Answer.TURNED_AWAY))
    is_real = (np.bincount(route[~is_refusal], minlength=len(routes)) > 0) | is_refusal.all()
    is_probe = np.array([name == PROBES for name in routes], dtype=bool)
    probes, route_in_order = None, route[order]
    if (answer[is_probe[route]] == Answer.FAILED).any():
        probes = attempts_of(order[is_probe[route_in_order]])
    return RequestAttempts(attempts_of(order[(is_real & ~is_probe)[route_in_order]]), probes, time[order])
