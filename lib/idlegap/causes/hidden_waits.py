"""Finds the verdicts that a log without durations cannot support.

Such a log dates a request from its end. One that hung for a minute after a pause then stands among later, quicker
requests, and seems to follow no pause. One that hung just before a pause seems to follow a short one.
"""

from dataclasses import replace

import numpy as np

from idlegap.causes.after_pauses import come_soon_after_pauses
from idlegap.causes.cutoff import USUAL_PATIENCE_SECONDS, undated_wait
from idlegap.causes.groupings import Grouping
from idlegap.causes.known_causes import CAUSES
from idlegap.causes.result import TIMERS, CauseVerdict
from idlegap.causes.verdict import Assessment
from idlegap.logs.answers import FIRST_SERVER_ERROR

# A short wait stands out best in a short span of time. Few waits are longer than a proxy's patience.
WAITS_SECONDS = (20, USUAL_PATIENCE_SECONDS + 5)
FAR_RARER = 1 / 4


def _may_hide_a_timer(verdict: CauseVerdict, grouping: Grouping) -> bool:
    """Return whether the failures may be hangs, and ended soon after pauses. A 500 with no error's text may be one."""
    attempts, rows = grouping.attempts, grouping.failure_rows
    if attempts.details is None or not len(rows):
        return False
    is_a_bare_500 = (
        not (verdict.error or verdict.subject) and np.median(attempts.details.status[rows]) == FIRST_SERVER_ERROR
    )
    may_be_hangs = is_a_bare_500 or undated_wait(grouping) > 0
    return may_be_hangs and come_soon_after_pauses(attempts, rows, *WAITS_SECONDS)


def _may_be_a_false_limit(verdict: CauseVerdict, grouping: Grouping) -> bool:
    """Return whether hangs follow only those gaps that are shorter than their wait. A true limit has no such end."""
    if verdict.cutoff_seconds is None or verdict.cutoff_seconds[1] > (wait := undated_wait(grouping)):
        return False
    trials = grouping.trials
    after_short = trials.failed[(trials.gap >= verdict.cutoff_seconds[1] / 2) & (trials.gap <= wait)]
    after_long = trials.failed[trials.gap > wait]
    return bool(len(after_short) and len(after_long) and after_long.mean() < FAR_RARER * after_short.mean())


def allowing_for_waits(assessment: Assessment) -> Assessment:
    """Withdraw the cause if waits that the log does not show could have hidden a timer, or have given a false one."""
    verdict, grouping = assessment.verdict, assessment.grouping
    is_in_doubt = _may_be_a_false_limit if verdict.cause in TIMERS else _may_hide_a_timer
    if verdict.has_durations or verdict.database_cuts_first or not is_in_doubt(verdict, grouping):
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
