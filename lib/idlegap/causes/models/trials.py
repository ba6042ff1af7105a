"""Each attempt with the history before it, which is what the models predict its outcome from.

No predictor here depends on the attempt's own outcome.
"""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from idlegap.causes.models.gaps import ONE_MOMENT_SECONDS, Uses
from idlegap.causes.models.sampling import Sample, sample_of, whole
from idlegap.core.large_arrays import how_many_before, times_of_rows
from idlegap.core.times import Flags, Positions, Times, latest_before, local_seconds
from idlegap.logs.attempts import Attempts

# How far back each attempt looks, in uses. Few connections need fine steps, and many do not.
DEPTHS = np.array([1, 2, 3, 4, 5, 8, 16, 32, 128])
RECENT_USES = np.array([2, 3, 8, 32])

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
    recent_failures: np.ndarray  # among the last so many uses; the first axis runs over RECENT_USES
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


def discount_for_runs(failed: Flags) -> float:
    """Return the weight of each attempt as evidence. Failures that come in runs are not independent, and count less."""
    starts_a_run = np.diff(np.flatnonzero(failed), prepend=-np.inf) > RUN_ENDS_AFTER_USES
    share = float(starts_a_run.mean()) if failed.any() else 1
    return max(round(4 * share) / 4, LEAST_WEIGHT)  # in quarters, which add up exactly


def _since(time: Times, events: Positions, events_before: Positions, now: Times, fresh_since: Times) -> Times:
    """Return the seconds back to the event at each depth, but no further back than `fresh_since`."""
    moments = times_of_rows(time, events, events_before - DEPTHS[:, np.newaxis])
    return np.asarray(np.maximum(now - np.maximum(moments, fresh_since), 0))


def _of_client(attempts: Attempts, uses: Positions, failed: Flags, rows: Positions) -> dict[str, np.ndarray]:
    """Compute the history of one client's trials. `uses` are the rows of all its uses, and `rows` of its trials."""
    time, picked = attempts.time, how_many_before(uses, rows)
    now, first_use, failures = time[rows], time[uses[0]], np.flatnonzero(failed[uses])
    restart = latest_before(attempts.restarts, now + ONE_MOMENT_SECONDS / 4)
    seen_since = np.maximum(latest_before(np.sort(attempts.blind_spans[:, 1]), now), first_use)
    is_seen_from_restart = restart >= seen_since - ONE_MOMENT_SECONDS
    starts_the_log = (seen_since == first_use) & np.isfinite(restart)
    fresh_since = np.where(is_seen_from_restart | starts_the_log, restart, seen_since)

    failures_before = np.searchsorted(failures, picked)
    last_failure = np.append(-1, failures)[failures_before]
    has_failed = (failures_before > 0) & (time[uses[last_failure]] >= fresh_since)
    follows_failure = has_failed & (last_failure == picked - 1)
    follows_start = (picked == 0) | (time[uses[picked - 1]] < restart - ONE_MOMENT_SECONDS / 4)
    since_use = _since(time, uses, picked, now, fresh_since)
    since_use[:, (picked == 0) & np.isinf(restart)] = np.inf
    reopenings = uses[np.minimum(failures + 1, len(uses) - 1)]
    recent_failures = failures_before - np.searchsorted(failures, picked - RECENT_USES[:, np.newaxis])
    return {
        "since_use": since_use,
        "since_failure": _since(time, uses[failures], failures_before, now, fresh_since),
        "since_reopening": _since(time, reopenings, failures_before, now, fresh_since),
        "uses_since_failure": np.where(has_failed, picked - last_failure - 1, NEVER_FAILED),
        "recent_failures": recent_failures.astype(np.uint8),
        "may_be_new": follows_failure | (follows_start & ~(np.isfinite(restart) & attempts.opens_at_start)),
        "age_unknown": ~has_failed & (fresh_since != restart),
    }


def trials_of(uses: Uses, failed: Flags, counts: Flags, zone: str, is_sampled: bool = True) -> Trials:
    """Build the trials from the attempts that count. The other uses are still part of their history."""
    sample = sample_of(uses, failed, counts) if is_sampled else whole(counts)
    attempts, rows = uses.attempts, sample.rows
    if attempts.stands_for is not None:
        sample = Sample(rows, sample.stands_for * attempts.stands_for[rows], sample.weight * attempts.stands_for[rows])
    client, time = uses.client_at(rows), attempts.time[rows]
    parts = [
        _of_client(attempts, own, failed, rows[client == uses.client_at(own[:1])]) for own in uses.of_each_client()
    ]
    order = np.argsort(np.argsort(client, kind="stable"))  # undoes the order by client
    history = {name: np.concatenate([part[name] for part in parts], axis=-1).take(order, axis=-1) for name in parts[0]}
    weight = sample.weight * discount_for_runs(failed[uses.is_use])
    return Trials(rows, time, local_seconds(time, zone), failed[rows], client, sample.stands_for, weight, **history)
