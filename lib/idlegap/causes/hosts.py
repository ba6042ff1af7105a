"""Finds the hosts whose data are missing, and those whose failures have stopped."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from zoneinfo import ZoneInfo

import numpy as np

from idlegap.causes import stopping
from idlegap.causes.groupings import Grouping
from idlegap.causes.hypotheses import Component
from idlegap.core.period import Period
from idlegap.core.status import Unchecked
from idlegap.logs.attempts import Service
from idlegap.logs.coverage import silent_hosts, uses_by_host


def hosts_with_missing_data(services: Sequence[Service], period: Period | None, zone: ZoneInfo) -> Iterator[Unchecked]:
    """Yield an unchecked item for each host whose data are missing while the other hosts' go on.

    A host that has been silent since before the previous period is taken to be retired.
    """
    since = period.start.timestamp() if period else -np.inf
    retired_before = period.before().start.timestamp() if period else -np.inf
    for service in services:
        for host in silent_hosts({} if service.is_of_probes else uses_by_host(service.groupings[0]), zone):
            if host.end > since and host.start > retired_before:
                yield Unchecked("host_silent", host.name, round(host.end - max(host.start, since)))


def _hosts(grouping: Grouping) -> tuple[np.ndarray, np.ndarray]:
    """Return the hosts' names, and each client's position among them."""
    return np.unique(grouping.attempts.hosts or grouping.attempts.clients, return_inverse=True)


def stopped_hosts(cause: Component, grouping: Grouping, cutoff: tuple[float, float] | None) -> dict[str, float]:
    """Return the time of the last failure on each host where the calm since then is too long to be luck.

    It is empty unless some other host still fails.
    """
    if (client := grouping.attempts.client) is None:
        return {}
    names, host_of = _hosts(grouping)
    risky = grouping.trials.where(stopping.risky(cause, grouping.trials, cutoff))
    failing, stopped = np.unique(host_of[client[risky.failures.row]]), {}
    for host in failing:
        trials = risky.where(host_of[client[risky.row]] == host)
        last_failure = float(trials.failures.time.max())
        if stopping.is_proof(stopping.since_last_failure([cause], trials, cutoff, last_failure)):
            stopped[str(names[host])] = last_failure
    return stopped if len(stopped) < len(failing) else {}


def until_they_stopped(grouping: Grouping, stopped: dict[str, float]) -> Grouping:
    """Set aside each host's attempts after its failures stopped. They show a fix, and say nothing of the cause."""
    if grouping.attempts.client is None:
        return grouping
    names, host_of = _hosts(grouping)
    attempts = grouping.attempts
    last_failures = np.array([stopped.get(name, np.inf) for name in names])[host_of]
    return replace(grouping, counts=grouping.counts & (attempts.time <= last_failures[attempts.client]))
