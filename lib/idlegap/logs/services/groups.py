"""Groups logs by service.

Access logs of one format in one folder are the hosts of one service. An error log belongs to the service whose requests
fail at the same times.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from os.path import commonprefix

import numpy as np
import polars as pl

from idlegap.core.status import Unchecked
from idlegap.core.times import FEWEST_FOR_A_ZONE, NO_TIMES, Times
from idlegap.logs.request_blocks import Requests
from idlegap.logs.routes import PROBES
from idlegap.logs.services.joining import coincide, shift_that_lines_up
from idlegap.logs.services.request_table import sorted_times
from idlegap.logs.services.requests import times_of_failures

SHARED_TRAFFIC = 0.8  # of two logs' requests, that must be on routes which both have
MOST_COMPARED = 3  # logs of a service, to see whether another has the same requests


def _without_digits(name: str) -> str:
    return re.sub("[0-9]+", "", name)


def name_for_all(names: Sequence[str]) -> str:
    """Return a pattern such as `web-*.log` that fits these names, or the name itself if there is one."""
    start = commonprefix(names)  # noqa: RUF071 - letter by letter is meant
    end = commonprefix([name[len(start) :][::-1] for name in names])[::-1]  # noqa: RUF071
    return names[0] if len(set(names)) == 1 else f"{start}*{end}"


@dataclass(frozen=True)
class AccessLog:
    """One client's requests, with what shows which service they are for."""

    client: str
    service: str | None  # set if the case names it
    folder: str
    format: str
    requests: Requests

    @cached_property
    def failed_at(self) -> Times:
        return times_of_failures(self.requests)

    @property
    def times(self) -> Times:
        return sorted_times(self.requests)

    @cached_property
    def routes(self) -> dict[str, int]:
        counts = pl.concat(block.group_by("route").len() for block in self.requests.blocks("route"))
        return {route: count for route, count in counts.group_by("route").sum().rows() if route != PROBES}

    def has_the_requests_of(self, other: "AccessLog") -> bool:
        """Return whether both logs show the same requests, as a proxy's and its application's do."""
        if _without_digits(self.client) == _without_digits(other.client):  # numbered hosts may well fail together
            return False
        if len(self.failed_at) and len(other.failed_at):
            return shift_that_lines_up(other.failed_at, self.failed_at, tries_zones=False) == 0
        return coincide(*sorted((self.times, other.times), key=len))

    def is_a_host_like(self, other: "AccessLog") -> bool:
        """Return whether the logs are in one format, and either in one folder, or alike in name and routes."""
        if self.format != other.format or self.folder == other.folder:
            return self.format == other.format
        names = {_without_digits(log.client.rpartition("/")[2]) for log in (self, other)}
        shared = self.routes.keys() & other.routes.keys()
        return len(names) == 1 and all(
            sum(routes[route] for route in shared) >= SHARED_TRAFFIC * sum(routes.values())
            for routes in (self.routes, other.routes)
        )


@dataclass(frozen=True)
class OtherLog:
    """A client's log that has no requests."""

    client: str
    service: str | None
    errors: Times
    warnings: Times
    has_successes: bool


@dataclass
class Group:
    """The logs of one service."""

    service: str | None  # set if the case names it
    access_logs: list[AccessLog] = field(default_factory=list)
    copies: list[str] = field(default_factory=list)  # access logs whose requests are in another too
    other_logs: dict[str, float] = field(default_factory=dict)  # by client, with the seconds to add to its times

    @property
    def name(self) -> str:
        """The case's name for the service, or else that of its logs."""
        clients = [log.client for log in self.access_logs] or list(self.other_logs)[:1]
        return self.service or name_for_all(clients)

    @property
    def shifts(self) -> dict[str, float]:
        """The seconds to add to the times of each of the service's logs, by client."""
        return {log.client: 0.0 for log in self.access_logs} | self.other_logs

    @cached_property
    def failed_at(self) -> Times:
        return np.sort(np.concatenate([NO_TIMES, *(log.failed_at for log in self.access_logs)]))

    @cached_property
    def requests(self) -> Requests:
        """The requests in all its access logs, of which there must be one."""
        first, *others = (log.requests for log in self.access_logs)
        return first.followed_by(others)

    def remarks(self) -> Iterator[Unchecked]:
        """Yield what was assumed in putting these logs together."""
        if len(self.access_logs) > 1 and not self.service:
            yield Unchecked("pooled", self.name, len(self.access_logs))
        yield from (Unchecked("same_requests", client) for client in self.copies)
        yield from (Unchecked("log_moved", client, shift) for client, shift in self.other_logs.items() if shift)


def _place_access_log(log: AccessLog, groups: list[Group]) -> None:
    candidates = [group for group in groups if log.service in (None, group.service)]
    for group in candidates:
        if any(map(log.has_the_requests_of, group.access_logs[:MOST_COMPARED])):
            group.copies.append(log.client)
            group.other_logs[log.client] = 0
            return
    for group in candidates:
        if log.service or (not group.service and log.is_a_host_like(group.access_logs[0])):
            group.access_logs.append(log)
            return
    groups.append(Group(log.service, [log]))


def _group_of(log: OtherLog, groups: list[Group]) -> tuple[Group, float] | None:
    """Return the group that a log belongs to, and the seconds to add to its times."""
    candidates = [group for group in groups if log.service in (None, group.service)]
    for group in candidates:
        if (shift := shift_that_lines_up(group.failed_at, log.errors)) is not None:
            return group, shift
    if log.service or log.has_successes:
        return (candidates[0], 0) if log.service and candidates else None
    # No request failed at those times. But the service may hide its errors, or only warn.
    lines = log.errors if len(log.errors) else log.warnings
    is_harmless = len(log.warnings) and not len(log.errors)
    with_requests = [group for group in candidates if group.access_logs]
    comparable = with_requests if len(lines) >= FEWEST_FOR_A_ZONE else []
    near = [group for group in comparable if coincide(lines, sorted_times(group.requests))]
    return next(((group, 0) for group in near or (with_requests if is_harmless else ())), None)


def group_logs(access_logs: Sequence[AccessLog], other_logs: Sequence[OtherLog]) -> list[Group]:
    """Group the logs by service."""
    groups: list[Group] = []
    # Of two logs of the same requests, prefer the one with more failures, and then the shorter one.
    # The shorter one is nearer the application, so it has fewer requests that use no connection.
    for log in sorted(access_logs, key=lambda log: (-len(log.failed_at), len(log.requests))):
        _place_access_log(log, groups)
    for other in other_logs:
        if found := _group_of(other, groups):
            found[0].other_logs[other.client] = found[1]
        else:
            groups.append(Group(other.service, other_logs={other.client: 0}))
    return groups
