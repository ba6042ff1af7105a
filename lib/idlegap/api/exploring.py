"""The choices that a diagnosis offers in its pickers."""

from datetime import datetime, time, timedelta
from itertools import islice

import polars as pl

from idlegap.causes.result import Diagnosis
from idlegap.core.display.language import _, duration, period_text, shown
from idlegap.core.period import Period

MOST_DAYS, MOST_FAILURES = 60, 500  # the latest ones
MINUTES_AROUND = (1, 5, 30)


def periods(found: Diagnosis) -> dict[str, Period | None]:
    """Return the period that was asked about, all the logs, and each of their weeks and days, the latest first."""
    asked, logs = found.period, found.logs_cover
    options: dict[str, Period | None] = {period_text(asked): asked} if asked else {}
    options[_("All the logs")] = None
    if logs:
        last = datetime.combine(logs.last_day, time(), logs.start.tzinfo)
        days = [last - timedelta(number) for number in range((logs.last_day - logs.start.date()).days + 1)]
        mondays = dict.fromkeys(day - timedelta(day.weekday()) for day in days)
        weeks = [Period(monday, monday + timedelta(7)) for monday in mondays][:MOST_DAYS]
        single_days = [Period(day, day + timedelta(1)) for day in days[:MOST_DAYS]]
        options |= {period_text(period): period for period in (*weeks, *single_days)}
    return options


def names_in(attempts: pl.DataFrame, column: str) -> dict[str, str | None]:
    """Return "All", and then each value of a column. Those with the most failures come first."""
    totals = attempts.drop_nulls(column).group_by(column).agg(pl.col("failed").sum())
    names = totals.sort("failed", column, descending=[True, False])[column].to_list()
    return {_("All"): None} | {name: name for name in (names if len(names) > 1 else ())}


def failures(found: Diagnosis) -> dict[str, int]:
    """Return the number of each of the period's latest failures, the latest first."""
    numbered = reversed(list(enumerate(found.failures)))
    in_period = ((number, one) for number, one in numbered if found.period is None or one.time in found.period)
    options = {}
    for number, failure in islice(in_period, MOST_FAILURES):
        idle = _("after {time} idle", time=duration(failure.idle_seconds)) if failure.idle_seconds else ""
        options[", ".join(filter(None, (f"{number}: {shown(failure.time)}", idle, failure.key)))] = number
    return options


def spans_around(is_for_a_report: bool) -> dict[str, int]:
    """Return the minutes of log to show around a failure. A report does not read its logs again for that."""
    own = {_("Only its own"): 0}
    spans = {_("{time} before and after", time=duration(60 * minutes)): minutes for minutes in MINUTES_AROUND}
    return own if is_for_a_report else spans | own
