"""Asks where the failures fall: on every host and route, or only on some."""

from dataclasses import dataclass, replace
from itertools import compress
from math import lgamma

import numpy as np

from idlegap.core.large_arrays import counts_of
from idlegap.core.times import DAY, Flags, Positions, Times, flags_at
from idlegap.logs.attempts import Attempts

# Failures are confined to some hosts or routes if those have this share of them, and fail this many times as often.
NEARLY_ALL, TIMES_AS_OFTEN = 0.75, 4
BEYOND_CHANCE = 4  # log units, on top of what choosing among the hosts or routes costs
MOST_STRATA = 60  # a longer log is compared in spans of several days


@dataclass(frozen=True)
class Location:
    """The hosts and routes to which the failures are confined. A tuple is empty if they are not confined."""

    clients: tuple[str, ...] = ()
    routes: tuple[str, ...] = ()
    failures_elsewhere: int = 0
    failing_clients: Flags | None = None  # for each of the attempts' `clients`

    def is_on_the_clients(self, attempts: Attempts) -> Flags:
        """Flag the attempts on the failing clients. That is all of them, if the failures are not confined."""
        if self.failing_clients is None:
            return np.ones(len(attempts.time), dtype=bool)
        return np.asarray(self.failing_clients[attempts.client])


def failing_units(attempts: Times, failures: Times) -> Flags | None:
    """Flag the hosts or routes that have nearly all the failures, if that is beyond chance.

    Each argument has a row for each host or route, and a column for each day. Hosts are compared only on the same days,
    so that one which started after a fix does not look healthier than the rest. This is a stratified likelihood-ratio
    test.
    """
    expected = attempts / np.maximum(attempts.sum(axis=0), 1) @ failures.sum(axis=0)
    observed, present = failures.sum(axis=1), np.flatnonzero(expected > 0)
    worst_first = present[np.argsort(-observed[present] / expected[present], kind="stable")]
    total, units = observed.sum(), len(present)
    inside, expected_inside = np.cumsum(observed[worst_first])[:-1], np.cumsum(expected[worst_first])[:-1]
    ratio_inside, ratio_outside = inside / expected_inside, (total - inside) / (total - expected_inside)
    gain = inside * np.log(ratio_inside) + (total - inside) * np.log(np.where(inside < total, ratio_outside, 1))
    log_choices = [lgamma(units + 1) - lgamma(size + 1) - lgamma(units - size + 1) for size in range(1, units)]
    is_confined = (inside >= NEARLY_ALL * total) & (ratio_inside >= TIMES_AS_OFTEN * ratio_outside)
    score = np.where(is_confined, gain - log_choices, -np.inf)
    if score.max(initial=-np.inf) < BEYOND_CHANCE:
        return None
    return np.isin(np.arange(len(observed)), worst_first[: int(score.argmax()) + 1])


def _by_day(attempts: Attempts, unit: np.ndarray, units: int, among: Flags) -> Times:
    """Count the flagged attempts, with a row for each client or route, and a column for each day."""
    first, last = attempts.time[[0, -1]]
    edges = np.searchsorted(attempts.time, np.arange(first, last, max(DAY, (last - first) / MOST_STRATA))[1:])
    days = map(slice, [0, *edges], [*edges, len(among)])
    return np.column_stack([counts_of(unit[day], among[day], units, attempts.weights(day)) for day in days]).astype(
        float
    )


def _added_up(table: Times, group_of_row: Positions, groups: int) -> Times:
    sums = np.zeros((groups, table.shape[1]))
    np.add.at(sums, group_of_row, table)
    return sums


def _failing_clients(attempts: Attempts, failed: Flags, counts: Flags) -> Location:
    """Find the failing clients. Whole hosts are tried before single workers."""
    if attempts.client is None:
        return Location()
    tables = [_by_day(attempts, attempts.client, len(attempts.clients), among) for among in (counts, failed & counts)]
    for labels in dict.fromkeys(filter(None, (attempts.hosts, attempts.clients))):
        names, of_client = np.unique(labels, return_inverse=True)
        by_name = (_added_up(table, of_client, len(names)) for table in tables)
        if len(names) > 1 and (failing := failing_units(*by_name)) is not None:
            return Location(tuple(names[failing].tolist()), failing_clients=failing[of_client])
    return Location()


def locate(attempts: Attempts, failure_rows: Positions, counts: Flags) -> Location:
    """Find the hosts, and then the routes on those hosts, to which these failures are confined."""
    details, failed = attempts.details, flags_at(failure_rows, len(counts))
    if not len(failure_rows) or (attempts.client is None and details is None):
        return Location()
    found = _failing_clients(attempts, failed, counts)
    counts = counts & found.is_on_the_clients(attempts)
    is_explained = counts[failure_rows]
    if details and len(details.routes) > 1:
        tables = (_by_day(attempts, details.route, len(details.routes), among) for among in (counts, failed & counts))
        if (failing := failing_units(*tables)) is not None:
            found = replace(found, routes=tuple(compress(details.routes, failing)))
            is_explained &= failing[details.route[failure_rows]]
    return replace(found, failures_elsewhere=int((~is_explained).sum()))
