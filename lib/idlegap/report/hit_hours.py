"""Finds the hours of the day in which the failures come, so that a bad morning is not hidden in a week's average."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime, time, timedelta

import numpy as np

from idlegap.causes.contrasts import g_test
from idlegap.causes.result import CauseVerdict, Diagnosis
from idlegap.causes.screen import STANDS_OUT
from idlegap.core.period import Period
from idlegap.report.period_logs import days_of

FEWEST_FAILURES = 10  # a period with fewer borrows those of all the logs
FEWEST_DAYS = 3  # failures on fewer days show no daily pattern, so the worst day stands alone
MOST_HOURS = 12


@dataclass(frozen=True)
class HitHours:
    """The failures and the attempts of each hour of the day, and the run of hours that is hit."""

    days: Period  # that were counted
    failures: tuple[int, ...]
    attempts: tuple[int, ...]
    hit: tuple[int, ...]  # consecutive hours; empty if none stands out

    @property
    def is_of_one_day(self) -> bool:
        return self.days.start.date() == self.days.last_day

    @property
    def failures_inside(self) -> int:
        return sum(self.failures[hour] for hour in self.hit)

    @property
    def attempts_inside(self) -> int:
        return sum(self.attempts[hour] for hour in self.hit)


def _whole_days(first: datetime, last: datetime) -> Period:
    start, end = (datetime.combine(day, time(), first.tzinfo) for day in (first.date(), last.date() + timedelta(1)))
    return Period(start, end)


def _days_to_count(times: list[datetime], period: Period, logs_start: datetime) -> Period:
    own = [moment for moment in times if moment in period]
    has_enough = len(own) >= FEWEST_FAILURES
    times = own if has_enough else times
    by_day = Counter(moment.date() for moment in times)
    if len(by_day) >= FEWEST_DAYS:
        return period if has_enough else _whole_days(logs_start, max(times))
    worst = max(times, key=lambda moment: by_day[moment.date()])
    return _whole_days(worst, worst)


def _run_that_stands_out(failures: np.ndarray, attempts: np.ndarray) -> tuple[int, ...]:
    """Return the shortest run of hours that most clearly fails more than the rest, if it holds most failures."""
    runs = [(start + np.arange(length)) % 24 for length in range(1, MOST_HOURS + 1) for start in range(24)]
    failed, worked = (np.array([counts[run].sum() for run in runs]) for counts in (failures, attempts - failures))
    evidence = g_test(failed, worked, failures.sum(), (attempts - failures).sum())
    best = int(np.argmax(evidence))
    return tuple(runs[best].tolist()) if evidence[best] > STANDS_OUT and 2 * failed[best] > failures.sum() else ()


def hit_hours(diagnosis: Diagnosis, verdicts: list[CauseVerdict], period: Period) -> HitHours | None:
    """Count the failures of these verdicts' services by the hour. Returns None if their rates are not known."""
    names = {verdict.name for verdict in verdicts}
    times = [failure.time for failure in diagnosis.failures if failure.connection in names]
    if not (times and diagnosis.logs_cover) or any(one.is_sampled or not one.successes for one in verdicts):
        return None
    days = _days_to_count(times, period, diagnosis.logs_cover.start)
    failures = np.bincount([moment.hour for moment in times if moment in days], minlength=24)
    attempts = np.array([day.by_hour for day in days_of(verdicts, days) if day.by_hour], int).reshape(-1, 24).sum(0)
    attempts = np.maximum(attempts, failures)  # a failure may be logged just after its attempt's hour has ended
    return HitHours(days, tuple(failures.tolist()), tuple(attempts.tolist()), _run_that_stands_out(failures, attempts))
