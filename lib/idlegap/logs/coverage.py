"""Finds the spans that a log without polls covers. A silence is missing data if other days were busy at that time."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from idlegap.core.large_arrays import steps
from idlegap.core.period import MAX_LOG_GAP_SECONDS
from idlegap.core.times import DAY, HOUR, MINUTE, NO_SPANS, SATURDAY, WEEK, Times, local_seconds, weekdays_of
from idlegap.logs.attempts import Attempts, SilentHost

BUSY_USES = 10  # if similar days have this many uses in the same hours, a silence is not a coincidence
# Each is a length of slot, and the share of similar days on which such a slot must be busy to count. One visit can fill
# several short slots, so those count only where they are nearly always busy.
SLOTS = ((15 * MINUTE, 0.0), (5 * MINUTE, 0.8))
# A silence is missing data if its probability is under e^-20. That is very low, because a log has hundreds of
# silences, and because neighbouring slots are not independent.
SURPRISE_OF_MISSING_DATA = 20
MOST_DAYS = 1500  # one stray date could make a log span centuries
MOST_HOSTS = 100  # beyond this they are short-lived, as pods are
LONGEST_EDGE_SECONDS = 6 * HOUR  # with more, a missing Friday and Monday would pass for a weekend
EVENING_HOUR, NIGHT_HOURS = 18, 16  # a night runs from 18:00 to 10:00
HANDOVER_SECONDS = HOUR  # a host that starts this long before another ends may be its replacement


def _holds_a_working_day(start: float, end: float, zone: ZoneInfo) -> bool:
    first, last = (datetime.fromtimestamp(moment, zone).date() for moment in (start, end))
    between = (first + timedelta(days) for days in range(1, min((last - first).days, 8)))
    return any(day.weekday() < SATURDAY for day in between)


def _without_its_edges(start: float, end: float) -> tuple[float, float]:
    """Return the part of a silence to compare with other days, since staff come and go at different times each day."""
    edge = min((end - start) / 4, LONGEST_EDGE_SECONDS)
    return start + edge, end - edge


def _is_busy_on_similar_days(start: float, end: float, uses: Times, zone: ZoneInfo) -> bool:
    """Return whether these hours were busy a week earlier or later, and on the neighbouring working days."""

    def is_working_day(moment: float) -> bool:
        return datetime.fromtimestamp(moment, zone).weekday() < SATURDAY

    low, high = _without_its_edges(start, end)
    shifts = [-7 * DAY, 7 * DAY]
    for shift in (-DAY, DAY):
        if all(map(is_working_day, (low, high, low + shift, high + shift))):
            shifts.append(shift)
    logged = [shift for shift in shifts if len(uses) and uses[0] <= high + shift and low + shift <= uses[-1]]
    counts = [np.searchsorted(uses, high + shift) - np.searchsorted(uses, low + shift) for shift in logged]
    return bool(counts and np.median(counts) >= BUSY_USES)  # the median, since one day may have had a burst


def covered_by_files(rows: pl.DataFrame, uses: Times, until: float, zone: ZoneInfo) -> Times:
    """Return the spans that the files cover, as rows of (start, end).

    A rotation may be missing, so a silence between two files needs less evidence than one inside a file.
    """
    extents = rows.group_by("file").agg(pl.col("time").min(), pl.col("last").max()).drop_nulls().sort("time")
    spans: list[list[float]] = []
    for _, first, last in extents.iter_rows():
        if not spans:
            spans.append([first, last])
            continue
        silent_since = spans[-1][1]
        is_log_gap = first > silent_since and (
            _holds_a_working_day(silent_since, first, zone) or _is_busy_on_similar_days(silent_since, first, uses, zone)
        )
        if is_log_gap:
            spans.append([first, last])
        else:
            spans[-1][1] = max(silent_since, last)
    return np.array([span for span in spans if span[0] < until]).reshape(-1, 2).clip(max=until)


def _surprise(silences: Times, uses: Times, slot_seconds: int, least_share: float, zone: ZoneInfo) -> Times:
    """Return minus the log probability of each silence, judged by the same time slots on similar days.

    Working days are similar to each other, and so are Saturdays, and Sundays.
    """
    last = max(silences[-1, 1], uses[-1])
    edges = np.arange(max(uses[0], last - MOST_DAYS * DAY) // slot_seconds * slot_seconds, last, slot_seconds)
    local = local_seconds(edges, zone.key)
    kind_of_day = np.maximum(weekdays_of(local) - SATURDAY + 1, 0)
    similar = (kind_of_day * DAY + local % DAY).astype(np.intp) // slot_seconds
    is_busy = np.diff(np.searchsorted(uses, edges), append=len(uses)) > 0
    # The host's own last day sets the end, or else a long absence would pass for its habit.
    is_logged = edges <= uses[-1]
    days = np.bincount(similar, is_logged)[similar] + ~is_logged
    share = np.bincount(similar, is_busy)[similar] / np.maximum(days, 1)
    so_far = np.append(0, np.cumsum(np.where(share >= least_share, -np.log1p(-np.minimum(share, 0.99)), 0)))
    first_slot = np.searchsorted(edges, silences[:, 0], side="right")
    last_slot = np.maximum(np.searchsorted(edges, silences[:, 1] - slot_seconds, side="right"), first_slot)
    return np.asarray(so_far[last_slot] - so_far[first_slot])


def _comes_every_week(start: float, end: float, uses: Times) -> bool:
    """Return whether the weeks before and after had the same silence, as a shop that closes on Mondays has."""
    low, high = _without_its_edges(start, end)
    shifts = [shift for shift in (-WEEK, WEEK) if uses[0] <= low + shift and high + shift <= uses[-1]]
    counts = [np.searchsorted(uses, high + shift) - np.searchsorted(uses, low + shift) for shift in shifts]
    return bool(counts and end - start < WEEK and max(counts) < BUSY_USES)  # a stray visit does not open the shop


def missing_data_in(uses: Times, zone: ZoneInfo, until: float = -np.inf) -> Times:
    """Return the silences that are too long to be chance, as rows of (start, end).

    `uses` are sorted. If `until` is later than the last of them, the silence up to then is judged too.
    """
    ends = np.concatenate([rows[seconds > MAX_LOG_GAP_SECONDS] for rows, seconds in steps(uses)])
    silences = np.column_stack([uses[ends - 1], uses[ends]])
    if len(uses) and until - uses[-1] > MAX_LOG_GAP_SECONDS:
        silences = np.vstack([silences, [uses[-1], until]])
    if not len(silences):
        return NO_SPANS
    surprise = np.max([_surprise(silences, uses, *slots, zone) for slots in SLOTS], axis=0)
    unusual = silences[surprise > SURPRISE_OF_MISSING_DATA]
    return np.array([span for span in unusual.tolist() if not _comes_every_week(span[0], span[1], uses)]).reshape(-1, 2)


def is_a_quiet_night(start: float, end: float, uses: Times, zone: ZoneInfo) -> bool:
    """Return whether a silence lies within one night, and the nights beside it had under one use a minute."""
    first, last = (datetime.fromtimestamp(moment, zone) - timedelta(hours=EVENING_HOUR) for moment in (start, end))
    is_within_a_night = first.date() == last.date() and last.hour < NIGHT_HOURS
    beside = (np.ptp(np.searchsorted(uses, [start + shift, end + shift])) for shift in (-DAY, DAY))
    return is_within_a_night and int(max(beside)) < (end - start) / MINUTE


def without(covered: Times, missing: Times) -> Times:
    """Return the covered spans less the missing ones."""
    for start, end in missing.tolist():
        before = np.column_stack([covered[:, 0], np.minimum(covered[:, 1], start)])[covered[:, 0] <= start]
        after = np.column_stack([np.maximum(covered[:, 0], end), covered[:, 1]])[covered[:, 1] >= end]
        covered = np.concatenate([before, after])
    return covered


def log_gaps_in(covered: Times) -> Times:
    """Return the spans between the covered spans."""
    return covered.ravel()[1:-1].reshape(-1, 2)


def uses_by_host(attempts: Attempts) -> dict[str, Times]:
    """Return the times of each named host's attempts. It is empty unless there are several hosts."""
    names, host = np.unique(attempts.hosts, return_inverse=True)
    if attempts.client is None or not 1 < len(names) <= MOST_HOSTS:
        return {}
    uses = {str(name): attempts.time[(host == number)[attempts.client]] for number, name in enumerate(names)}
    return {name: times for name, times in uses.items() if len(times)}


def silent_hosts(uses: dict[str, Times], zone: ZoneInfo) -> Iterator[SilentHost]:
    """Yield each span in which one host's data are missing while other hosts went on. `uses` are by host."""
    last_use = max((times[-1] for times in uses.values()), default=0)
    for name, times in uses.items():
        others = [other for other_name, other in uses.items() if other_name != name]
        for start, end in missing_data_in(times, zone, last_use).tolist():
            margin = (end - start) / 4
            went_on = any(np.ptp(np.searchsorted(other, [start + margin, end - margin])) for other in others)
            was_replaced = any(start - HANDOVER_SECONDS < other[0] < end for other in others)
            if went_on and not was_replaced:
                yield SilentHost(name, start, end)
