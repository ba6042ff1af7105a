"""The trials in which libfaketime moves the service's clock."""

import os
import re
import shutil
import subprocess
import time as real_time
from dataclasses import replace
from datetime import UTC, date, datetime, time, timedelta
from email.utils import parsedate_to_datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from idlegap.core.errors import IdlegapError
from idlegap.drills.service.callers import Answer
from idlegap.drills.service.content import json_in, leaves
from idlegap.drills.service.result import Jump, Trial
from idlegap.drills.service.session import Session
from idlegap.drills.service.traffic import Rounds

JUST_AFTER = timedelta(minutes=5)
DAYS_AHEAD = 3  # where the clock starts, so that today's date in an answer can come only from that clock
NEAR_DAYS = range(-1, 8)
NOTICE_SECONDS = 1.5  # a server may work out its Date header only once a second
_DATE_FORMATS = ("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y/%m/%d", "%d %B %Y", "%B %d, %Y")
_HTTP_DATE = re.compile(r"\w{3}, \d\d \w{3} \d{4} [\d:]{8} GMT")


def _library() -> str:
    if not shutil.which("faketime"):
        raise IdlegapError(
            "--clock needs libfaketime, on Linux. Install it with `sudo apt-get install faketime`, or with "
            "`sudo dnf install libfaketime`."
        )
    command = ["faketime", "-m", "-f", "+0", "printenv", "LD_PRELOAD"]
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


def _next_change_of_offset(after: datetime, zone: ZoneInfo) -> datetime | None:
    start = after.astimezone(UTC).replace(minute=0, second=0, microsecond=0)
    moments = (start + timedelta(minutes=30 * step) for step in range(1, 48 * 370))
    offset = after.astimezone(zone).utcoffset()
    return next((moment for moment in moments if moment.astimezone(zone).utcoffset() != offset), None)


class Clock:
    """The service's clock. It starts at noon some days ahead, and `jumps` are the times that it will be moved to."""

    def __init__(self, zone: ZoneInfo, folder: Path) -> None:
        self.zone, self._file = zone, folder / "offset"
        self.variables = {
            "LD_PRELOAD": _library(),
            "FAKETIME_TIMESTAMP_FILE": str(self._file),
            "FAKETIME_NO_CACHE": "1",
            # After a jump, gunicorn would take its workers for stuck, and replace them.
            "GUNICORN_CMD_ARGS": f"{os.environ.get('GUNICORN_CMD_ARGS', '')} --timeout 0",
        }
        day = datetime.now(zone).date() + timedelta(DAYS_AHEAD)
        day += timedelta(day.day == day.month)  # 03/03 would not show whether the day or the month comes first
        self.start = datetime.combine(day, time(12), zone)
        midnights: dict[datetime, Jump] = {
            datetime.combine(day + timedelta(1), time(), zone).astimezone(UTC): "local_midnight",
            datetime.combine(self.start.astimezone(UTC).date() + timedelta(1), time(), UTC): "utc_midnight",
        }
        self.jumps = {midnights[moment]: moment + JUST_AFTER for moment in sorted(midnights)}
        if change := _next_change_of_offset(max(self.jumps.values()), zone):
            self.jumps["daylight_saving"] = change + JUST_AFTER
        self.move_to(self.start)

    def move_to(self, moment: datetime) -> None:
        draft = self._file.with_suffix(".new")  # the service must never read half a file
        draft.write_text(f"+{moment.timestamp() - real_time.time():.0f}\n")
        draft.replace(self._file)
        self.today = moment.astimezone(self.zone).date()

    def is_shown(self, answer: Answer, moment: datetime) -> bool | None:
        """Return whether an answer shows that the clock has reached this moment, or None if it has no time."""
        if stamp := _HTTP_DATE.search(answer.date):
            return parsedate_to_datetime(stamp[0]) >= moment - JUST_AFTER
        days = (moment.astimezone(zone) for zone in (self.zone, UTC))
        return any(f"{day:{form}}" in answer.text for day in days for form in (*_DATE_FORMATS, "%d %b %Y")) or None


def _alone(day: date, form: str) -> str:
    """Return a pattern for a date with no time after it. A timestamp may rightly be in any zone."""
    return re.escape(f"{day:{form}}") + r"(?![T ,]+\d\d?:\d)"


def _with_wrong_date(trial: Trial, rounds: Rounds, usual: Answer, clock: Clock) -> Trial | None:
    """Return the trial as failed if the page shows today's date, and no longer has it right."""
    for form in _DATE_FORMATS:
        was, is_now = _alone(clock.start.date(), form), _alone(clock.today, form)
        answers = (answer for answers in rounds for answer in answers if answer.symptom in (None, "other_content"))
        times = len(re.findall(was, usual.text))
        if any(len(re.findall(is_now, answer.text)) < times for answer in answers):
            field = next((name for name, value in leaves(json_in(usual.text)) if re.search(was, str(value))), "")
            return replace(
                trial, outcome="failed", symptom="wrong_date", field=field, subject="clock", void_because=None
            )
    return None


def _has_a_lagging_date(rounds: Rounds, usual: Answer, clock: Clock) -> bool:
    """Return whether a weekday or a date near today, such as tomorrow's, has not moved as the local date has.

    That may be right, as for the next working day.
    """
    near = [(timedelta(days), form) for days in NEAR_DAYS for form in _DATE_FORMATS]
    return any(
        re.search(_alone(clock.start.date() + shift, form), usual.text)
        and not re.search(_alone(clock.today + shift, form), answer.text)
        for shift, form in (*near, (timedelta(0), "%A"))
        for answers in rounds
        for answer in answers
    )


def clock_trial(session: Session, clock: Clock, planned: Trial) -> Trial:
    """Move the service's clock, and test the service."""
    assert planned.jump and session.service, "the plan has checked this"
    moment, usual, processes = clock.jumps[planned.jump], session.traffic.good_answers[-1], session.service.process_ids
    clock.move_to(moment)
    real_time.sleep(NOTICE_SECONDS)
    rounds = session.traffic.after_the_wait()
    trial = session.judged(planned, rounds)
    shown = {clock.is_shown(answer, moment) for answers in rounds for answer in answers}
    if True not in shown and (False in shown or not clock.is_shown(usual, clock.start)):
        return trial.void("clock_not_moved")
    if trial.symptom in (None, "other_content") and (failed := _with_wrong_date(trial, rounds, usual, clock)):
        return failed
    if trial.symptom == "other_content" and not trial.field_is_lost:  # a page may rightly change with the day
        return trial.void("content_changed")
    if trial.outcome == "passed" and session.traffic.compares_content and _has_a_lagging_date(rounds, usual, clock):
        return trial.void("date_lags")
    if trial.outcome == "passed" and not processes <= session.service.process_ids:
        return trial.void("restarted")
    return trial
