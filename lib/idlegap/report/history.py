"""Merges this run's figures with those that an earlier run saved. Less evidence never replaces more."""

from collections import Counter, defaultdict
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from idlegap.core.case import Case
from idlegap.core.period import Period
from idlegap.core.times import FURTHEST_ZONE_SECONDS, ZONE_STEP_SECONDS
from idlegap.report.index_figures import SAME_AUDIT
from idlegap.report.log_figures import FIGURES, LogFigures
from idlegap.report.result import Entry, IndexFigures


def _reads_everything_again(saved: LogFigures, fresh: LogFigures) -> bool:
    """Return whether this run read every log behind the saved figures.

    If so, it may correct those figures, for example after a time zone or an error signature was fixed.
    """
    is_read = (any(fingerprint.grew_from(earlier) for fingerprint in fresh.read_from) for earlier in saved.read_from)
    return bool(saved.read_from) and all(is_read)


def _shift_to_current_zone(saved: LogFigures, fresh: LogFigures) -> LogFigures:
    """Shift the saved times to match this run's, if the logs' time zone was corrected in between.

    Such a correction moves every failure by the same whole number of quarter hours.
    """
    fresh_by_remainder = defaultdict(set)
    for time in {*fresh.failure_times, *(hit.time for hit in fresh.hits)}:
        fresh_by_remainder[round(time.timestamp() % ZONE_STEP_SECONDS, 3)].add(time.timestamp())
    saved_times = {time.timestamp() for time in (*saved.failure_times, *(hit.time for hit in saved.hits))}
    shifts = Counter(
        round(fresh_time - saved_time)
        for saved_time in saved_times
        for fresh_time in fresh_by_remainder[round(saved_time % ZONE_STEP_SECONDS, 3)]
        if abs(fresh_time - saved_time) <= FURTHEST_ZONE_SECONDS
    )
    seconds, matches = max(shifts.items(), key=lambda item: (item[1], item[0] == 0), default=(0, 0))
    # More than half of the smaller set must line up, so that a chance match does not shift the rest.
    if not seconds or 2 * matches <= min(len(saved_times), sum(map(len, fresh_by_remainder.values()))):
        return saved
    shift = timedelta(seconds=seconds)
    return replace(
        saved,
        failure_times=tuple(time + shift for time in saved.failure_times),
        hits=tuple(replace(hit, time=hit.time + shift) for hit in saved.hits),
    )


def _combine_logs(saved: LogFigures, fresh: LogFigures) -> LogFigures:
    """Keep whatever either run saw. This is for when some log behind the saved figures is gone."""
    saved = _shift_to_current_zone(saved, fresh)
    combined = LogFigures(**{name: figure.merged(name, saved, fresh) for name, figure in FIGURES.items()})
    if combined == fresh:
        return fresh
    return replace(
        combined, read_from=tuple(dict.fromkeys([*saved.read_from, *fresh.read_from])) if saved.read_from else ()
    )


def _merged_logs(saved: LogFigures | None, fresh: LogFigures | None) -> LogFigures | None:
    if not (saved and fresh):
        return saved or fresh
    if not _reads_everything_again(saved, fresh):
        return _combine_logs(saved, fresh)
    if fresh.fixes_by_hand >= saved.fixes_by_hand:
        return fresh
    # Staff have cleared their fixed-by-hand list, so the saved counts are kept.
    unexplained = max(saved.unexplained_fixes, fresh.unexplained_fixes)
    return replace(
        fresh, fixes_by_hand=saved.fixes_by_hand, staff_reports=saved.staff_reports, unexplained_fixes=unexplained
    )


def _merged_index(saved: IndexFigures | None, fresh: IndexFigures | None, period: Period) -> IndexFigures | None:
    """Choose between two audits of one period. A late or less complete audit does not replace the saved one."""
    if not (saved and fresh):
        return saved or fresh
    is_older = bool(saved.as_of and fresh.as_of and fresh.as_of < saved.as_of)
    is_too_late = bool(saved.as_of and fresh.as_of and fresh.as_of > max(saved.as_of, period.end) + SAME_AUDIT)
    is_too_early = is_older and bool(fresh.as_of and fresh.as_of < period.end)
    if saved.is_whole and (is_too_late or is_too_early):
        return saved  # keep the audit that is nearest to the period's end
    if (saved.is_whole and not fresh.is_whole) or fresh.blind_spots > saved.blind_spots or fresh.fields < saved.fields:
        known = {damage.key for damage in saved.damaged}
        new = [damage for damage in fresh.damaged if damage.key not in known]
        return replace(saved, damaged=(*saved.damaged, *new), left_by_repair=None) if new else saved
    # A damaged product that was edited since counts as damaged until the edit is seen in the index.
    waiting = [damage for damage in saved.damaged if damage.key and damage.key in fresh.unconfirmed]
    if not waiting:
        return fresh
    still_unconfirmed = tuple(key for key in fresh.unconfirmed if key not in {damage.key for damage in waiting})
    return replace(fresh, damaged=(*fresh.damaged, *waiting), unconfirmed=still_unconfirmed, left_by_repair=None)


def merged(saved: Entry | None, fresh: Entry) -> Entry:
    """Return this run's entry for a period, merged with the saved one if there is one."""
    if saved is None:
        return fresh
    period = fresh.period
    return Entry(period, _merged_logs(saved.logs, fresh.logs), _merged_index(saved.index, fresh.index, period))


def history_file(case: Case, name: str) -> Path:
    """Return the file that holds the named period's entry. Each case file in a workspace has its own history."""
    return case.folder / "history" / (case.file.stem if case.file else "case") / f"{name}.json"
