"""Reads a poller's schedule, to find how long an edit may wait for the next poll."""

import re
from datetime import datetime, timedelta
from itertools import pairwise

from cronsim import CronSim, CronSimError

from idlegap.core.units import RUFUS_UNITS, seconds_in
from idlegap.logstash.pipeline import Plugin

_ZONE = re.compile(r"[A-Za-z]+(?:/[\w+-]+)+|UTC|GMT|[+-]\d\d:\d\d")
_NAMED = {"@hourly": "0 * * * *", "@daily": "0 0 * * *", "@midnight": "0 0 * * *", "@weekly": "0 0 * * 0"}
_ANY_MONDAY = datetime(2024, 1, 1)


def _longest_pause_seconds(cron: str) -> float | None:
    """Return the longest gap in a cron schedule, by simulating an hour or a week of it."""
    fields = [field for field in _NAMED.get(cron, cron).split() if not _ZONE.fullmatch(field)]
    is_alike_every_hour = fields[-4:] == ["*"] * 4
    if len(fields) == 6 and not is_alike_every_hour:
        fields = fields[1:]  # drop the seconds field, which hardly matters and would multiply the work
    span = timedelta(hours=1) if is_alike_every_hour else timedelta(weeks=1)
    polls: list[datetime] = []
    try:
        for poll in CronSim(" ".join(re.sub(r"^/", "*/", field) for field in fields), _ANY_MONDAY):
            polls.append(poll)
            if poll - polls[0] >= span:
                break
    except CronSimError:
        return None
    return max(((later - earlier).total_seconds() for earlier, later in pairwise(polls)), default=None)


def period_seconds(poller: Plugin) -> float | None:
    """Return the longest time between two polls, or None if the input runs once or its schedule is not understood."""
    if duration := poller.get("interval") or poller.get("period"):
        return seconds_in(str(duration), RUFUS_UNITS)
    cron = poller.get("schedule")
    return _longest_pause_seconds(str(cron).strip()) if cron else None
