"""Finds the verdicts that a log without durations cannot support.

Such a log dates a request from its end. One that hung for a minute after a pause then stands among later, quicker
requests, and seems to follow no pause. One that hung just before a pause seems to follow a short one.
"""

from dataclasses import replace

import numpy as np

from idlegap.causes.cutoff import USUAL_PATIENCE_SECONDS, undated_wait
from idlegap.causes.groupings import Grouping
from idlegap.causes.known_causes import CAUSES
from idlegap.causes.result import TIMERS, CauseVerdict
from idlegap.causes.verdict import Assessment
from idlegap.core.large_arrays import largest, steps
from idlegap.core.times import Positions, Times
from idlegap.logs.attempts import Attempts
from idlegap.logs.same_moment import LONG_GAP_SECONDS, gap_that_stands_out

WAITS_SECONDS = (USUAL_PATIENCE_SECONDS / 3, USUAL_PATIENCE_SECONDS + 5)
MOST_PAUSES = 5000  # the longest


def _clumping(seconds: float, time: Times, rows: Positions) -> float:
    """Return how many of the rows count as one. A burst of failures is less evidence than as many lone ones."""
    starts, hits = np.unique(time[rows] // seconds * seconds, return_counts=True)
    attempts = np.searchsorted(time, starts + seconds) - np.searchsorted(time, starts)
    return max(float(np.average(hits - attempts * len(rows) / len(time), weights=hits)), 1)


def _are_commoner_within(seconds: float, time: Times, firsts: Positions, rows: Positions) -> bool:
    """Return whether the rows are commoner in so many seconds after `firsts`, the attempts that end a pause."""
    ends = np.minimum(np.searchsorted(time, time[firsts] + seconds), np.append(firsts[1:], len(time)))
    hits, attempts = np.searchsorted(rows, ends) - np.searchsorted(rows, firsts + 1), ends - firsts - 1
    # All the other attempts form one more group, which follows no gap.
    gaps = np.append(time[firsts] - time[firsts - 1], 0)
    hits, attempts = np.append(hits, len(rows) - hits.sum()), np.append(attempts, len(time) - attempts.sum())
    return gap_that_stands_out(gaps, hits, attempts, _clumping(seconds, time, rows)) < np.inf


def may_have_hung_after_pauses(attempts: Attempts, rows: Positions) -> bool:
    """Return whether these requests have no durations, and ended soon after pauses more often than others did."""
    if attempts.details is None or attempts.has_durations or not len(rows):
        return False
    firsts = largest(steps(attempts.time, 1), MOST_PAUSES)
    firsts = np.sort(firsts[attempts.time[firsts] - attempts.time[firsts - 1] >= LONG_GAP_SECONDS])
    return any(_are_commoner_within(seconds, attempts.time, firsts, rows) for seconds in WAITS_SECONDS)


def _may_be_made_up(verdict: CauseVerdict, grouping: Grouping) -> bool:
    """Return whether an idle limit is shorter than a hang may last, while the gaps that are longer do little harm."""
    if verdict.has_durations or verdict.cutoff_seconds is None:
        return False
    wait = undated_wait(grouping)
    failed = grouping.trials.failed[grouping.trials.gap > wait]
    return bool(verdict.cutoff_seconds[1] <= wait and 2 * failed.sum() < len(failed))


def allowing_for_waits(assessment: Assessment) -> Assessment:
    """Withdraw the cause if waits that the log does not show could have hidden a timer, or have made one up."""
    verdict, grouping = assessment.verdict, assessment.grouping
    if verdict.cause in TIMERS:
        is_in_doubt = _may_be_made_up(verdict, grouping)
    else:
        is_in_doubt = may_have_hung_after_pauses(grouping.attempts, grouping.failure_rows)
    if not is_in_doubt or verdict.database_cuts_first:
        return assessment
    undetermined = replace(
        verdict,
        cause="undetermined",
        second_cause=None,
        also_possible=tuple(CAUSES),
        probabilities={},
        fits=(),
        same_predictions=(),
        cutoff_seconds=None,
        failures_below_cutoff=0,
        suspects=(),
        pool_size=1,
        stopped_after=None,
        stopped_on=(),
        since_last_failure=None,
    )
    return replace(assessment, verdict=undetermined, ranked=(), needs_durations=True)
