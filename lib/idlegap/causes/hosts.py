"""Finds the hosts whose data are missing."""

from collections.abc import Iterator, Sequence
from zoneinfo import ZoneInfo

import numpy as np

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
