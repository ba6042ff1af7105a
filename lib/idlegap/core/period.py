"""Time intervals, and the period that a report covers."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from idlegap.core.errors import IdlegapError

if TYPE_CHECKING:
    from idlegap.core.case import Case, ReportSettings

# Logs may miss this much time, enough for a few restarts. With more missing, a period is only partly covered.
MAX_LOG_GAP_SECONDS = 1800


def to_datetime(seconds: float, zone: ZoneInfo) -> datetime:
    """Convert seconds since 1970 to a datetime in `zone`, rounded to the millisecond."""
    return datetime.fromtimestamp(round(seconds, 3), zone)


@dataclass(frozen=True)
class Period:
    """A time interval that includes `start` and excludes `end`."""

    start: datetime
    end: datetime

    @classmethod
    def of_seconds(cls, start: float, end: float, zone: ZoneInfo) -> "Period":
        """Build a period from two times in seconds since 1970."""
        return cls(to_datetime(start, zone), to_datetime(end, zone))

    def __contains__(self, moment: datetime) -> bool:
        return self.start.timestamp() <= moment.timestamp() < self.end.timestamp()

    def contains_day(self, day: date) -> bool:
        """Return whether any part of this day is in the period."""
        return self.start.date() <= day <= self.last_day

    @property
    def seconds(self) -> float:
        return self.end.timestamp() - self.start.timestamp()

    @property
    def last_moment(self) -> datetime:
        """One second before `end`, and so still inside the period."""
        return self.end - timedelta(seconds=1)

    @property
    def last_day(self) -> date:
        return self.last_moment.date()

    @property
    def is_whole_days(self) -> bool:
        return self.start.time() == self.end.time() == time()

    @property
    def is_week(self) -> bool:
        """Whether the period runs from a Monday to the next Sunday."""
        return self.is_whole_days and self.start.weekday() == 0 and (self.last_day - self.start.date()).days == 6

    @property
    def name(self) -> str:
        """`2026-W47` for a week, and otherwise the first and last day, as in `2026-11-03_2026-11-05`."""
        return f"{self.start:%G-W%V}" if self.is_week else f"{self.start.date()}_{self.last_day}"

    def before(self, steps: int = 1) -> "Period":
        """Return the period of as many days that lies `steps` periods earlier."""
        shift = (self.last_day - self.start.date() + timedelta(days=1)) * steps
        return Period(self.start - shift, self.end - shift)

    def seconds_within(self, spans: Iterable["Period"]) -> float:
        """Return how many seconds of the period the spans cover. The spans must not overlap each other."""
        start, end = self.start.timestamp(), self.end.timestamp()
        return sum(max(0.0, min(end, span.end.timestamp()) - max(start, span.start.timestamp())) for span in spans)


def report_period(report: "ReportSettings", zone: ZoneInfo, now: datetime) -> Period:
    """Return the period that a report covers: the configured days or week, or else the last full week."""
    today = now.astimezone(zone).date()
    if report.since or report.until:
        if report.since is None or (report.until is None and type(report.since) is date):
            raise IdlegapError("Give both --since and --until, as the first and the last day of the period.")
        start = _moment(report.since, today, zone)
        if type(report.until) is date:
            end = _moment(report.until + timedelta(days=1), today, zone)
        else:
            end = _moment(report.until or now, start.date(), zone)
        if end <= start:
            raise IdlegapError("The period ends before it starts. Check --since and --until.")
        return Period(start, end)
    first = _monday(report.week) if report.week else today - timedelta(days=today.weekday() + 7)
    return Period(_moment(first, today, zone), _moment(first + timedelta(days=7), today, zone))


def _moment(given: date | datetime | time, day: date, zone: ZoneInfo) -> datetime:
    """Return a time in `zone`. A day stands for its start, and a time of day is taken on `day`."""
    if isinstance(given, time):
        given = datetime.combine(day, given)
    elif not isinstance(given, datetime):
        given = datetime.combine(given, time())
    return given.astimezone(zone) if given.tzinfo else given.replace(tzinfo=zone)


def _monday(week: str) -> date:
    try:
        year, number = week.upper().split("-W")
        return date.fromisocalendar(int(year), int(number), 1)
    except ValueError:
        raise IdlegapError(f"'{week}' is not a week. Write it as 2026-W47.") from None


def period_of(case: "Case") -> Period:
    """Return the period that the case's report would cover if it ran now."""
    period = report_period(case.report, case.zone, datetime.now(UTC))
    if not period.is_whole_days:
        raise IdlegapError("A report covers whole days. For a part of a day, use `idlegap diagnose --since`.")
    return period


def pinned_period(case: "Case") -> Period | None:
    """Return the period that the case sets explicitly, or None if it sets none."""
    is_set = case.report.week or case.report.since or case.report.until
    return report_period(case.report, case.zone, datetime.now(UTC)) if is_set else None


def deploy_time(case: "Case") -> datetime | None:
    """Return when the case says that a fix was deployed, if it does."""
    deploy = case.notebooks.deploy
    return _moment(deploy, datetime.now(case.zone).date(), case.zone) if deploy else None
