"""Each attempt with the history before it, which is what the models predict its outcome from.

No predictor here depends on the attempt's own outcome.
"""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from idlegap.causes.models.sampling import Sample, sample_of, whole
from idlegap.core.times import Flags, Positions, Times, flags_at, latest_before, local_seconds, overlaps
from idlegap.logs.attempts import Attempts

# How far back each attempt looks, in uses. Few connections need fine steps, and many do not.
DEPTHS = np.array([1, 2, 3, 4, 5, 8, 16, 32, 128])
ONE_MOMENT_SECONDS = 1.0  # a start, or the edge of missing data, is known only this well

NEVER_FAILED = 1 << 30  # stands for the uses since the last failure, where there was none
RUN_ENDS_AFTER_USES, LEAST_WEIGHT = 3, 0.5


@dataclass(frozen=True)
class Trials:
    """The attempts that the models are fitted to, as arrays.

    The last axis of each array runs over attempts. The first axis of a `since_` array runs over DEPTHS: `since_use[2]`
    is the number of seconds since the third-last use.
    """

    row: Positions  # in the attempts
    time: Times
    wall_time: Times
    failed: Flags
    client: Positions  # all 0 where none is named
    stands_for: Times  # how many attempts, where they are sampled
    weight: Times  # as evidence
    since_use: Times
    since_failure: Times
    since_reopening: Times  # the use after a failure
    uses_since_failure: Positions
    may_be_new: Flags  # its connection may have been opened for it, after a failure or a start
    age_unknown: Flags

    def where(self, keep: Flags) -> "Trials":
        """Return only the flagged attempts."""
        if keep.all():
            return self
        kept = np.flatnonzero(keep)
        return Trials(*(getattr(self, column.name).take(kept, axis=-1) for column in fields(self)))

    @cached_property
    def failures(self) -> "Trials":
        return self.where(self.failed)

    @cached_property
    def successes(self) -> "Trials":
        return self.where(~self.failed)

    @cached_property
    def maybe_new(self) -> "Trials":
        return self.where(self.may_be_new)

    @property
    def gap(self) -> Times:
        """The idle gap before each attempt, in seconds."""
        return np.asarray(self.since_use[0])

    def __len__(self) -> int:
        return len(self.time)


def rows_by_client(attempts: Attempts) -> list[Positions]:
    """Return the positions of each client's attempts."""
    if attempts.client is None:
        return [np.arange(len(attempts.time))]
    order = np.argsort(attempts.client, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(attempts.client[order])) + 1)


def _gaps(time: Times, attempts: Attempts) -> Times:
    last_use = np.append(-np.inf, time[:-1])
    if len(attempts.restarts):
        last_use = np.maximum(last_use, latest_before(attempts.restarts, time + ONE_MOMENT_SECONDS / 4))
    gaps: Times = np.maximum(time - last_use, 0)
    if len(attempts.blind_spans):
        gaps[overlaps(last_use + ONE_MOMENT_SECONDS, time - ONE_MOMENT_SECONDS, attempts.blind_spans)] = np.nan
    gaps[np.isinf(gaps)] = np.nan
    return gaps


def idle_gaps(attempts: Attempts) -> Times:
    """Return the seconds since each attempt's client was last used or started, or NaN where that is not known."""
    if not attempts.successes_from:
        return np.full(len(attempts.time), np.nan)
    if attempts.client is None:
        return _gaps(attempts.time, attempts)
    gaps = np.empty(len(attempts.time))
    for rows in rows_by_client(attempts):
        gaps[rows] = _gaps(attempts.time[rows], attempts)
    return gaps


def discount_for_runs(failed: Flags) -> float:
    """Return the weight of each attempt as evidence. Failures that come in runs are not independent, and count less."""
    starts_a_run = np.diff(np.flatnonzero(failed), prepend=-np.inf) > RUN_ENDS_AFTER_USES
    share = float(starts_a_run.mean()) if failed.any() else 1
    return max(round(4 * share) / 4, LEAST_WEIGHT)  # in quarters, which add up exactly


def _since(events: Times, events_before: Positions, time: Times, fresh_since: Times) -> Times:
    """Return the seconds back to the event at each depth, but no further back than `fresh_since`."""
    position = np.maximum(events_before - DEPTHS[:, np.newaxis], -1)
    moments = np.where(position >= 0, events[position] if len(events) else 0, -np.inf)
    return np.asarray(np.maximum(time - np.maximum(moments, fresh_since), 0))


def _of_client(attempts: Attempts, time: Times, failed: Flags, picked: Positions) -> dict[str, np.ndarray]:
    """Compute the history of one client's trials. `time` and `failed` are all its uses; `picked` are its trials."""
    now, failures = time[picked], np.flatnonzero(failed)
    restart = latest_before(attempts.restarts, now + ONE_MOMENT_SECONDS / 4)
    seen_since = np.maximum(latest_before(np.sort(attempts.blind_spans[:, 1]), now), time[0])
    is_seen_from_restart = restart >= seen_since - ONE_MOMENT_SECONDS
    starts_the_log = (seen_since == time[0]) & np.isfinite(restart)
    fresh_since = np.where(is_seen_from_restart | starts_the_log, restart, seen_since)

    failures_before = np.searchsorted(failures, picked)
    last_failure = np.append(-1, failures)[failures_before]
    has_failed = (failures_before > 0) & (time[last_failure] >= fresh_since)
    follows_failure = has_failed & (last_failure == picked - 1)
    follows_start = (picked == 0) | (time[picked - 1] < restart - ONE_MOMENT_SECONDS / 4)
    since_use = _since(time, picked, now, fresh_since)
    since_use[:, (picked == 0) & np.isinf(restart)] = np.inf
    reopenings = time[np.minimum(failures + 1, len(time) - 1)]
    return {
        "since_use": since_use,
        "since_failure": _since(time[failures], failures_before, now, fresh_since),
        "since_reopening": _since(reopenings, failures_before, now, fresh_since),
        "uses_since_failure": np.where(has_failed, picked - last_failure - 1, NEVER_FAILED),
        "may_be_new": follows_failure | (follows_start & ~(np.isfinite(restart) & attempts.opens_at_start)),
        "age_unknown": ~has_failed & (fresh_since != restart),
    }


def trials_of(attempts: Attempts, failed: Flags, counts: Flags, zone: str, is_sampled: bool = True) -> Trials:
    """Build the trials from the attempts that count. Other attempts still count as uses of the connection."""
    sample = sample_of(attempts.time, failed, counts) if is_sampled else whole(counts)
    rows = sample.rows
    if attempts.stands_for is not None:
        sample = Sample(rows, sample.stands_for * attempts.stands_for[rows], sample.weight * attempts.stands_for[rows])
    if attempts.client is None:
        history = _of_client(attempts, attempts.time, failed, rows)
    else:
        is_picked, clients = flags_at(rows, len(failed)), rows_by_client(attempts)
        parts = [
            _of_client(attempts, attempts.time[own], failed[own], np.flatnonzero(is_picked[own])) for own in clients
        ]
        order = np.argsort(np.concatenate([own[is_picked[own]] for own in clients]))
        history = {name: np.concatenate([part[name] for part in parts], axis=-1)[..., order] for name in parts[0]}
    time = attempts.time[rows]
    client = np.zeros(len(rows), dtype=np.intp) if attempts.client is None else attempts.client[rows]
    wall_time = local_seconds(time, zone)
    weight = sample.weight * discount_for_runs(failed)
    return Trials(rows, time, wall_time, failed[rows], client, sample.stands_for, weight, **history)
