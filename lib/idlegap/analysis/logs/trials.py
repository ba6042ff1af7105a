"""One connection's uses and failures, each with the idle gap before it."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from idlegap.analysis.logs.activity import Activity, Flags, Uses, overlaps
from idlegap.analysis.logs.episodes import Episode
from idlegap.model.observations import Times

SUCCESS, FAILURE, RESTART, OTHER_ERROR = range(4)
LARGEST_POOL = 4  # Sequel's default


@dataclass(frozen=True)
class Trials:
    """Uses in time order. An unknown gap is NaN. A success gets the least age that fits, a failure the most."""

    time: Times
    failed: Flags
    idle: Times
    age: Times
    counts: Flags  # whether it says anything of the cause

    def where(self, keep: Flags) -> "Trials":
        return Trials(*(getattr(self, one.name)[keep] for one in fields(self)))


def build_trials(
    activity: Activity, uses: Uses, failures: Sequence[Episode], other_errors: Times, opens_at_start: bool
) -> Trials:
    failed_at = np.array([one.time for one in failures])
    spoiled = np.append(failed_at, other_errors)
    succeeded = np.delete(uses.times, _uses_behind(uses, spoiled, activity))
    groups = (succeeded, failed_at, activity.restarts, other_errors)
    time = np.concatenate(groups)
    kind = np.repeat(np.arange(4), [len(one) for one in groups])
    # The first poll can be logged in the same instant as the start.
    order = np.argsort(time - (kind == RESTART) * activity.same_moment, kind="stable")
    time, kind = time[order], kind[order]
    before, kind_before = np.append(-np.inf, time[:-1]), np.append(RESTART, kind[:-1])
    slack = activity.same_moment
    blind = overlaps(before + slack, time - slack, uses.blind) | np.isinf(before) | (not uses.sources)
    idle = np.where(blind, np.nan, np.maximum(time - before, 0))

    failed = kind == FAILURE
    stated = np.array([np.nan if one.stated_idle is None else one.stated_idle for one in failures])
    idle[failed] = np.where(np.isnan(stated), idle[failed], stated)
    # Several connections of a pool fail in one breath, after one gap.
    follower = failed & (kind_before == FAILURE) & (time - before <= slack)
    follower[failed] &= np.isnan(stated) | (stated > 2 * slack)
    unstated = np.zeros(len(time), dtype=bool)
    unstated[failed] = np.isnan(stated)
    leader = np.maximum.accumulate(np.where(follower, 0, np.arange(len(time))))
    idle = np.where(follower & unstated, idle[leader], idle)

    fresh = (kind_before == FAILURE) | ((kind_before == RESTART) & (not opens_at_start))
    # What succeeded while a failed connection lay idle was on another connection.
    asleep = np.column_stack([failed_at - stated + 2 * slack, failed_at])[~np.isnan(stated)]
    proves_nothing = ~failed & (fresh | overlaps(time, time, asleep))
    counts = ~np.isnan(idle) & ~follower & ~proves_nothing & bool(uses.sources)
    age = _ages(time, failed, fresh, blind, kind_before == RESTART, before)
    return Trials(time, failed, idle, age, counts).where(failed | (kind == SUCCESS))


def _uses_behind(uses: Uses, failed_at: Times, activity: Activity) -> list[int]:
    """The uses that were no success, because a failure came of them."""
    if uses.sources == ("polls",):  # a poll that fails is not logged as a poll
        reach = activity.same_moment
    else:
        reach = 0.95 * activity.period or (65 if uses.sources == ("edits",) else activity.same_moment)
    latest = np.searchsorted(uses.times, failed_at + activity.same_moment / 2, side="right") - 1
    return [
        int(index)
        for index, time in zip(latest, failed_at, strict=True)
        if index >= 0 and time - uses.times[index] <= reach
    ]


def _ages(time: Times, failed: Flags, fresh: Flags, blind: Flags, restarted: Flags, before: Times) -> Times:
    """A connection was opened between the last reset and the first use after it."""
    first_use = np.maximum.accumulate(np.where(fresh | blind | restarted, np.arange(len(time)), 0))
    earliest = np.where(blind, -np.inf, before)[first_use]
    latest = np.where(fresh | blind, time, before)[first_use]
    return np.asarray(time - np.where(failed, earliest, latest))


def accounts_for(uses: Uses, failures: Sequence[Episode], activity: Activity) -> bool:
    """Whether most failures came at one of these uses."""
    return len(_uses_behind(uses, np.array([one.time for one in failures]), activity)) >= 0.8 * len(failures)


def pool_size(trials: Trials) -> int:
    """How many connections may take turns: the longest run of failures, if most failures come in runs."""
    run = np.cumsum(~trials.failed)[trials.failed]
    lengths = np.bincount(run) if len(run) else np.zeros(1, dtype=int)
    return int(min(lengths.max(), LARGEST_POOL)) if 2 * lengths[lengths > 1].sum() >= len(run) > 0 else 1


def as_pool(trials: Trials, size: int, stated: Flags) -> Trials:
    """Where connections take turns, the one that failed may have been idle since `size` uses ago."""
    idle = trials.idle.copy()
    for index in np.flatnonzero(trials.failed)[~stated]:
        turn = trials.idle[max(0, index - size + 1) : index + 1]
        idle[index] = np.nan if index < size - 1 else turn.sum()
    return replace(trials, idle=idle, counts=trials.counts & ~np.isnan(idle))
