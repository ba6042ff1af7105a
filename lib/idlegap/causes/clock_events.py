"""Notices when failures begin or end with a change of the date, or with a change of daylight saving."""

import numpy as np

from idlegap.causes.models.trials import Trials
from idlegap.causes.result import TIMERS, ClockEvent
from idlegap.causes.verdict import Assessment
from idlegap.core.times import DAY, HOUR, MINUTE, Times, local_seconds

SLACK_SECONDS = 10 * MINUTE
MOSTLY_IN_RUNS = 0.8  # of the failures, that follow another
LONGEST_WAIT_SECONDS = 2 * HOUR  # for a first request; after a longer quiet, the window's edge is not known


def _opens_at_midnight(failed: Times, succeeded: Times) -> bool:
    """Return whether the window of these failures opens at midnight, on the clock that their times are in."""
    since, passed = (failed + MINUTE) % DAY, (succeeded + MINUTE) % DAY
    first = since.min()
    has_no_success_before = first <= LONGEST_WAIT_SECONDS and not ((passed > SLACK_SECONDS) & (passed < first)).any()
    return bool(since.max() < DAY - HOUR and (first <= SLACK_SECONDS or has_no_success_before))


def _follows_a_change_of_clocks(assessment: Assessment) -> bool:
    """Return whether the first failure came with such a change, after at least a day without any."""
    grouping = assessment.grouping
    first = grouping.attempts.time[grouping.failure_rows[0]]
    moments = first + np.array([-DAY if assessment.verdict.cause in TIMERS else -LONGEST_WAIT_SECONDS, HOUR])
    offsets = local_seconds(moments, grouping.zone) - moments
    return bool(np.ptp(offsets) > MINUTE and first - grouping.uses.first_time > DAY and len(grouping.failures) > 2)


def _breaks_at_midnight_for_hours(assessment: Assessment) -> bool:
    """Return whether long runs of failures begin with each new day, as when a date is worked out only at start-up."""
    fit = next((fit for fit in assessment.verdict.fits if fit.cause == assessment.verdict.cause == "fixed_time"), None)
    if fit is None or fit.period_seconds != DAY or fit.seconds is None:
        return False
    holds_midnight = (SLACK_SECONDS - fit.seconds) % DAY <= fit.window_seconds + 2 * SLACK_SECONDS
    failures = assessment.grouping.trials.failures
    return holds_midnight and bool(np.mean(failures.uses_since_failure == 0) > MOSTLY_IN_RUNS)


def _edges(failures: Trials, successes: Trials) -> dict[ClockEvent, tuple[Times, Times]]:
    """Return the times on each clock. The end of a window is its start, if time runs backwards."""
    return {
        "starts_at_midnight": (failures.wall_time, successes.wall_time),
        "starts_at_utc_midnight": (failures.time, successes.time),
        "ends_at_midnight": (-failures.wall_time, -successes.wall_time),
        "ends_at_utc_midnight": (-failures.time, -successes.time),
    }


def clock_event(assessment: Assessment) -> ClockEvent | None:
    """Return the event of the clock that the failures line up with, if there is one."""
    if _breaks_at_midnight_for_hours(assessment):
        return "starts_at_midnight"
    if assessment.verdict.cause == "time_window":
        window = next(one for one in assessment.ranked if one.cause == "time_window").components[0].model
        trials = assessment.grouping.trials
        failures = trials.failures.where(window.at_risk(trials.failures))
        if window.setting.period_seconds == DAY and len(failures):
            for event, edge in _edges(failures, trials.successes).items():
                if _opens_at_midnight(*edge):
                    return event
    return "daylight_saving" if _follows_a_change_of_clocks(assessment) else None
