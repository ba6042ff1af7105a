"""The page's large chart: the failures and this bug's damage over time, with the fix marked."""

from collections import Counter
from collections.abc import Sequence
from datetime import date, timedelta
from functools import partial

from idlegap.core.display.blocks import Block, Chart
from idlegap.core.display.language import _, short_date, shown
from idlegap.report.page import counts, story_axes
from idlegap.report.page.story_axes import Story
from idlegap.report.result import Entry, Week

WIDTH = 8.6  # inches; on A4 its text is still about 8 points


def _days_of(entry: Entry) -> list[date]:
    first = entry.period.start.date()
    return [first + timedelta(number) for number in range((entry.period.last_day - first).days + 1)]


def _left_wrong(entries: Sequence[Entry]) -> dict[date, int]:
    """Count the products that the bug had left wrong by each day. The next check of search dates them."""
    by_day: dict[date, int] = {}
    for position, entry in enumerate(entries):
        index = next((later.index for later in entries[position:] if later.index), None)
        if index:
            starts = Counter(damage.since.date() if damage.since else date.min for damage in index.by_the_bug)
            by_day |= {day: sum(count for start, count in starts.items() if start <= day) for day in _days_of(entry)}
        if entry.index:
            by_day[entry.period.last_day] = len(entry.index.by_the_bug)  # its check may have come a little later
    return by_day if any(by_day.values()) else {}


def _other_damage(entries: Sequence[Entry]) -> dict[date, int]:
    """Count what each check found wrong for other reasons. It stands at the end of its period."""
    found = {one.period.last_day: len(one.index.damaged) - len(one.index.by_the_bug) for one in entries if one.index}
    return found if any(found.values()) else {}


def _fix_mark(week: Week) -> tuple[date, str] | None:
    """Return the day of the fix, and its label. Without a test in these periods, the last failure stands for it."""
    test, last_failure = week.proof.after, week.stopped_after
    if last_failure is None:
        return None
    if week.fix == "proved" and test and last_failure <= test.time < week.entry.period.end:
        day = test.time.astimezone(last_failure.tzinfo).date()
        return day, _("Fixed, {day}", day=short_date(day))
    return last_failure.date(), _("Last failure, {day}", day=short_date(last_failure.date()))


def _title(week: Week, told: Story) -> str:
    if told.fix is None:
        go_on = any(kind.failures_in_period for kind in week.unfixed)
        return _("The failures go on") if go_on else _("Day by day")
    if any(day > told.fix[0] for day in told.failures):
        return _("The earlier failures have stopped, but there are others")
    if week.entry.index and week.entry.index.by_the_bug:
        return _("The failures have stopped, but their damage remains")
    return _("The failures have stopped")


def _story(week: Week, entries: Sequence[Entry]) -> Story:
    failures = sum((counts.failures_by_day(week, one.logs) for one in entries if one.logs), Counter[date]())
    incomplete = [one for one in entries if not (one.logs and one.logs.is_whole and one.logs.is_evidence)]
    mark = _fix_mark(week)
    return Story(
        starts=[entry.period.start.date() for entry in entries],
        last_day=week.entry.period.last_day,
        failures_label="" if week.checks_only_search else counts.failures_label(week),
        failures=failures,
        incomplete=[(entry.period.start.date(), entry.period.last_day) for entry in incomplete],
        left_wrong=_left_wrong(entries),
        other_damage=_other_damage(entries),
        fix=mark if mark and mark[0] >= entries[0].period.start.date() else None,
    )


def _failures_of_each(week: Week, entries: Sequence[Entry]) -> list[tuple[str, int, int]]:
    """Return the first day, the failures and the attempts of each period whose logs show them."""
    return [
        (
            short_date(one.period.start.date()),
            counts.failure_count(week, one.logs),
            counts.attempt_count(week, one.logs),
        )
        for one in entries
        if one.logs and one.logs.is_evidence
    ]


def story_chart(week: Week) -> Chart | None:
    """Return the chart, or None if there is nothing to follow. Periods with few failures or none show their counts."""
    entries = (*week.earlier, week.entry)
    if "diagnose" in week.findings.failed:
        return None
    told, periods = _story(week, entries), _failures_of_each(week, entries)
    text = "; ".join(f"{start}: {shown(failed)}" for start, failed, _total in periods)
    are_few = week.has_only_strays and not week.stopped_after
    if told.left_wrong or (told.failures and not are_few) or len(told.other_damage) > 1:
        title = _title(week, told)
        draw = partial(story_axes.story, told=told)
        return Chart(title, f"{title}. {counts.failures_label(week)}: {text}", draw, told.inches, WIDTH)
    if len(periods) < 2 or not all(total for _start, _failed, total in periods):
        return None
    title = _("{what}, and how many of them failed", what=counts.attempts_label(week))
    return Chart(title, f"{title}. {text}", partial(story_axes.calm, periods=periods), 1.7, WIDTH)


def story(week: Week) -> list[Block]:
    chart = story_chart(week)
    return [chart] if chart else []
