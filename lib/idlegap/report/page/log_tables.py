"""The evidence for the page's claims about the logs."""

from collections import Counter
from datetime import datetime

from idlegap.causes.display.sentences import cause_name, certainty, fit_of
from idlegap.causes.display.words import sentence_case
from idlegap.causes.known_causes import CAUSES
from idlegap.causes.result import CauseVerdict
from idlegap.core.display.blocks import Block, facts_grid, grid
from idlegap.core.display.language import _, long_date, short_date, translate_case_text, weekdays
from idlegap.report.log_figures import ALERTS
from idlegap.report.page import counts
from idlegap.report.page.words import PROBLEMS, amount_text, days_text, hours_in_words, range_in_words, share_text
from idlegap.report.result import Entry, Week

MOST_NOTES = 50


def _of_a_period(week: Week, entry: Entry) -> dict[str, object]:
    logs, index, row = entry.logs, entry.index, dict[str, object]()
    if logs and logs.is_evidence:
        failed, total = counts.failure_count(week, logs), counts.attempt_count(week, logs)
        row |= {counts.failures_label(week): failed, counts.attempts_label(week): total or None}
        row[_("Share that failed")] = share_text(failed, total) if total else None
    if logs:
        row |= {_("Time that the logs cover"): counts.covered_share(entry), _("Staff reports"): logs.fixes_by_hand}
    if logs and logs.stalls:
        row[_("Updates were stuck")] = counts.stalled_time(entry)
    if index:
        row |= {_("Products checked"): index.checked, _("Products wrong in search"): len(index.damaged)}
        row[_("Left wrong by this bug")] = len(index.by_the_bug)
        row[_("Wrong for other reasons")] = len(index.damaged) - len(index.by_the_bug)
        if week.value_name and index.value is not None:
            row[sentence_case(translate_case_text(week.value_name))] = amount_text(week, index.value)
    return row


def periods(week: Week) -> list[Block]:
    """Return a table with a row for each period, this one last."""
    rows = {short_date(one.period.start.date()): _of_a_period(week, one) for one in (*week.earlier, week.entry)}
    headers = list(dict.fromkeys(header for row in reversed(rows.values()) for header in row))
    return grid([_("Period starting"), *headers], ([start, *map(row.get, headers)] for start, row in rows.items()))


def _day(time: datetime | None) -> str | None:
    return long_date(time) if time else None


def chances_since(week: Week) -> int | None:
    """Return how often the failures could have come again since the last one."""
    return min(
        (one.since_last_failure.risky_gaps for one in week.relevant_kinds if one.since_last_failure), default=None
    )


def facts(week: Week) -> list[Block]:
    """Return what the logs show of this period, and of the time since the last failure."""
    logs, so_far = week.entry.logs, week.entry.so_far
    rows: list[tuple[str, object]] = [(_("Time that the logs cover"), counts.covered_share(week.entry))]
    if logs:
        alerts = (alert for level in ("headline", "fault", "gap") for alert in logs.alerts(level))
        rows += [
            (_("Failures in this period"), logs.failed_requests),
            (_("Latest failure"), _day(max(logs.failure_times, default=None))),
            *((_(ALERTS[name].label), count) for name, count in alerts),
            *((_("Updates were stuck"), _("{low} to {high}", low=one.start, high=one.end)) for one in logs.stalls),
            (_("For how long"), counts.stalled_time(week.entry) or None),
        ]
    if so_far:
        rows.append((_("All failures since {day}", day=long_date(so_far.since)), so_far.failures))
    rows += [
        (_("The failures stopped after"), _day(week.stopped_after or week.had_stopped_after)),
        (_("Chances to fail since the latest failure"), chances_since(week)),
    ]
    return facts_grid(rows)


def timer_of(kind: CauseVerdict) -> str:
    """Return the length or the time of a cause's timer, or "" if it has none."""
    if kind.cause == "idle_timeout" and kind.cutoff_seconds:
        return range_in_words(*kind.cutoff_seconds)
    fit = fit_of(kind, kind.cause)
    return CAUSES[kind.cause].setting(kind, fit) if fit else ""


def unexplained_failures(week: Week) -> int:
    """Return how many of the period's failures have no cause, because their log is gone."""
    logs = week.entry.logs
    return max(logs.failures - sum(kind.failures_in_period for kind in week.kinds), 0) if logs else 0


def causes(week: Week) -> list[Block]:
    """Return a table for each kind of failure."""
    blocks = facts_grid([(_("Failures whose log is gone"), unexplained_failures(week) or None)])
    for kind in week.kinds:
        blocks += facts_grid(
            [
                (_("Service"), translate_case_text(kind.name) or None),
                (_("Cause"), sentence_case(cause_name(kind.cause))),
                (_("Best fit"), timer_of(kind) or None),
                (_("How sure"), certainty(kind)),
                (_("Failures in this period"), kind.failures_in_period),
                (_("Incomplete pages that followed"), kind.cached_repeats or None),
                (_("Hosts that fail"), len(kind.only_clients) or None),
                (_("Failures elsewhere"), kind.failures_elsewhere or None),
            ]
        )
    return blocks


def _rates(groups: list[tuple[str, int, int]], heading: str) -> list[Block]:
    rows = ((name, failed, total, share_text(failed, total)) for name, failed, total in groups)
    return grid((heading, _("Failed"), _("Attempts"), _("Share that failed")), rows)


def hours(week: Week) -> list[Block]:
    """Return the rates inside and outside the hours that are hit, and the failures of each day of the week."""
    found, diagnosis, blocks = week.hours, week.findings.diagnose, []
    if found and found.hit:
        failed, total = sum(found.failures), sum(found.attempts)
        inside = (sentence_case(hours_in_words(found)), found.failures_inside, found.attempts_inside)
        groups = [inside, (_("At other hours"), failed - inside[1], total - inside[2]), (_("In all"), failed, total)]
        blocks = _rates(groups, days_text(found.days))
    by_weekday = Counter(failure.time.weekday() for failure in (diagnosis.failures if diagnosis else ()))
    days = [[*(by_weekday[day] for day in range(7)), by_weekday.total()]] if by_weekday else []
    return [*blocks, *grid([*weekdays(), _("In all")], days)]


def pauses(week: Week) -> list[Block]:
    lead = week.lead
    return [
        *_rates(counts.by_pause(lead, lead.gaps), _("Up to the latest failure") if lead.gaps_since else _("Idle gap")),
        *_rates(counts.by_pause(lead, lead.gaps_since), _("Since the latest failure")),
        *facts_grid([(_("Not known"), counts.unknown_pauses(lead) or None)]),
    ]


def staff_notes(week: Week) -> list[Block]:
    """Return the counts of the staff's notes, and the notes in their own words."""
    logs, diagnosis = week.entry.logs, week.findings.diagnose
    if logs is None:
        return []
    by_problem = ((sentence_case(_(PROBLEMS[name])), count) for name, count in logs.staff_reports.items())
    totals = [(_("Staff reports"), logs.fixes_by_hand), (_(ALERTS["unexplained_fixes"].label), logs.unexplained_fixes)]
    notes = (note for note in (diagnosis.incidents if diagnosis else ()) if note.time in week.entry.period)
    rows = ((note.time if note.has_time_of_day else note.time.date(), note.what, note.action) for note in notes)
    return [*facts_grid([*totals, *by_problem]), *grid((_("When"), _("What"), _("Action")), rows, most=MOST_NOTES)]
