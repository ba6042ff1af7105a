"""The row of key figures under the headline, each with its change on the period before."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from math import sqrt

from idlegap.causes.display.words import sentence_case
from idlegap.core.display.blocks import Block, KeyFigure, KeyFigures
from idlegap.core.display.language import _, ngettext, shown, translate_case_text
from idlegap.report.log_figures import LogFigures
from idlegap.report.page import counts
from idlegap.report.page.words import amount_text, share_text, the_period_before, this_period
from idlegap.report.result import IndexFigures, Week

MOST_FIGURES = 4


def _change(week: Week, now: float, before: float | None, text: str = "", noise: float = 0) -> str:
    """Compare two values. `text` is how the earlier one reads, and a difference below `noise` is no change."""
    when = the_period_before(week)
    if before is None:
        return _("No comparable figure {when}.", when=when)
    if now == before:
        return _("The same as {when}.", when=when)
    if abs(now - before) < noise:
        return _("Little change from {value} {when}.", value=text or before, when=when)
    if now > before:
        return _("▲ Up from {value} {when}.", value=text or before, when=when)
    return _("▼ Down from {value} {when}.", value=text or before, when=when)


def _logs_before(week: Week, logs: LogFigures) -> LogFigures | None:
    """Return the period before's figures, if both periods were measured in full."""
    before = week.earlier[-1].logs if week.earlier else None
    is_measured = logs.is_whole and not logs.stalls and "diagnose" not in week.findings.failed
    return before if is_measured and before and before.is_whole and before.is_evidence else None


def _of_failures(week: Week, logs: LogFigures) -> Iterator[KeyFigure]:
    earlier = _logs_before(week, logs)
    now, total = counts.failure_count(week, logs), counts.attempt_count(week, logs)
    before = counts.failure_count(week, earlier) if earlier else None
    noise = sqrt(now + before) if before and now else 0  # the standard error of a difference of Poisson counts
    detail = _("of {all}", all=total) if week.is_of_a_service else ngettext("in {n} update", "in {n} updates", total)
    yield KeyFigure(
        counts.failures_label(week), shown(now), detail * bool(total), _change(week, now, before, "", noise)
    )
    if week.is_of_a_service and total:
        total_before = counts.attempt_count(week, earlier) if earlier else 0
        share = before / total_before if before is not None and total_before else None
        share_noise = noise / total * (2 if abs(now - (before or 0)) < noise else 1)  # so that the two figures agree
        change = _change(week, now / total, share, share_text(before or 0, total_before), share_noise)
        yield KeyFigure(_("Share that failed"), share_text(now, total), "", change)


def _of_the_logs(week: Week, logs: LogFigures) -> Iterator[KeyFigure]:
    """Yield the figures that show how much was seen."""
    earlier, last = _logs_before(week, logs), week.earlier[-1] if week.earlier else None
    if logs.fixes_by_hand:
        change = _change(week, logs.fixes_by_hand, earlier.fixes_by_hand if earlier else None)
        yield KeyFigure(_("Staff reports"), shown(logs.fixes_by_hand), "", change)
    if total := counts.attempt_count(week, logs):
        before = counts.attempt_count(week, earlier) if earlier else 0
        change = _change(week, total, before or None, noise=sqrt(total + before))
        yield KeyFigure(counts.attempts_label(week), shown(total), "", change)
    now, text = counts.covered_share(week.entry), counts.covered_share(last) if last else ""
    covered = last.logs.covered_seconds if last and last.logs else None
    change = _change(week, logs.covered_seconds, logs.covered_seconds if now == text else covered, text)
    yield KeyFigure(_("Time that the logs cover"), now, "", change)


def _of_stalls(week: Week) -> KeyFigure:
    last = week.earlier[-1] if week.earlier and week.earlier[-1].logs else None
    before, text = (counts.stalled_seconds(last), counts.stalled_time(last)) if last else (None, "")
    change = _change(week, counts.stalled_seconds(week.entry), before, text)
    return KeyFigure(_("Updates were stuck"), counts.stalled_time(week.entry), "", change)


def _index_before(week: Week, index: IndexFigures) -> IndexFigures | None:
    before = week.earlier[-1].index if week.earlier else None
    return before if before and before.is_whole and index.is_whole and before.as_of != index.as_of else None


def _of_search(week: Week, index: IndexFigures, label: str, count: Callable[[IndexFigures], int], of: int) -> KeyFigure:
    before = _index_before(week, index)
    detail = _("of {all}", all=of) if count(index) <= of and of else ""
    return KeyFigure(label, shown(count(index)), detail, _change(week, count(index), count(before) if before else None))


def _of_the_damage(week: Week, index: IndexFigures) -> Iterator[KeyFigure]:
    yield _of_search(week, index, _("Products wrong in search"), lambda one: len(one.damaged), index.checked)
    if index.by_the_bug or (index.damaged and week.relevant_kinds):
        own = _of_search(week, index, _("Left wrong by this bug"), lambda one: len(one.by_the_bug), len(index.damaged))
        start = week.entry.period.start
        are_old = index.by_the_bug and all(damage.since and damage.since < start for damage in index.by_the_bug)
        is_known_by_dates = are_old and not _index_before(week, index)
        yield replace(own, change=_("None is new {when}.", when=this_period(week))) if is_known_by_dates else own
    if index.value is not None and week.value_name:
        earlier = _index_before(week, index)
        before = None if earlier is None else earlier.value if earlier.damaged else 0
        change = _change(week, index.value, before, amount_text(week, before) if before else "")
        label = sentence_case(_("{name} of the wrong products", name=translate_case_text(week.value_name)))
        yield KeyFigure(label, amount_text(week, index.value), "", change)


def _all_figures(week: Week) -> Iterator[KeyFigure]:
    """Yield the figures that apply, the most telling first."""
    logs, index = week.entry.logs, week.entry.index
    if index:
        yield from _of_the_damage(week, index)
    if logs and logs.stalls:
        yield _of_stalls(week)
    elif logs and logs.is_evidence:
        yield from _of_failures(week, logs)
    if logs:
        yield from _of_the_logs(week, logs)
    if index:
        yield _of_search(week, index, _("Products checked"), lambda one: one.checked, 0)


def key_figures(week: Week) -> list[Block]:
    return [KeyFigures(list(islice(_all_figures(week), MOST_FIGURES)))]
