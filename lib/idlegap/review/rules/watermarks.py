"""The rules for a poller's watermark."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import PurePosixPath

from idlegap.core.display.language import N_
from idlegap.logstash.sync.aggregates import keeps_tasks_together, task_columns
from idlegap.logstash.sync.outputs import key_columns
from idlegap.logstash.sync.sync import Poller
from idlegap.review.fixes import Fault, Fix, Problem, ReviewInput, cannot_check, change_setting, needs_answer
from idlegap.review.patch.statement_editor import StatementEditor
from idlegap.review.patch.watermark_fixes import WatermarkFixer
from idlegap.review.rules.rule import rule

_TRACKING = '# tracking_column => "<the edit time, in lower case>"'


def is_id_only(poller: Poller) -> bool:
    """Return whether the poller tracks the row's id, which no edit changes.

    The counter of a change-log table does not count: there, the document id comes from another column.
    """
    if not poller.polling or poller.polling.is_time:
        return False
    column, keys = poller.polling.column.lower(), key_columns(poller.pipeline)
    return column in keys or (column.endswith("id") and not keys)


def _fix_shared_file(review_input: ReviewInput, poller: Poller, number: int) -> Fix:
    """Return the fix that gives the poller a watermark file of its own.

    The shared file may hold any poller's watermark, so each poller starts from the beginning.
    """
    setting = poller.plugin.settings.get("last_run_metadata_path")
    if setting is None:
        return needs_answer("which_file")
    name = re.sub(r"\W+", "_", str(poller.plugin.get("id") or next(iter(poller.tables), "input")))
    ending = PurePosixPath(str(setting.written)).suffix
    path = f"{str(setting.written).removesuffix(ending)}-{number}-{name}{ending}"
    return change_setting(review_input, poller.plugin, "last_run_metadata_path", path) + Fix(reloads=True)


def _fixers(review_input: ReviewInput, tracks_column: bool | None = None) -> Iterator[WatermarkFixer]:
    """Yield a fixer for each poller whose watermark is understood.

    If `tracks_column` is True, yield only those that track a column. If it is False, only those that track the clock.
    """
    for poller in review_input.sync.pollers:
        if poller.polling and tracks_column in (None, poller.polling.tracks_column):
            yield WatermarkFixer(review_input, poller, poller.polling)


def _unparsed_pollers(review_input: ReviewInput) -> Iterator[Problem]:
    """Yield a not-checked record for each poller whose watermark could not be understood."""
    for poller in review_input.sync.pollers:
        if poller.obstacle:
            yield cannot_check(poller.plugin, poller.obstacle, "statement")


@rule(
    severity="loses_data",
    rank=140,
    message=N_("The watermark can pass a row whose transaction has not committed yet, and that edit is lost."),
    fix_outline="# AND <the edit time> < <a minute ago, in its own clock>",
    sql_step=4,
)
def no_margin(review_input: ReviewInput) -> Iterator[Problem]:
    """Find time watermarks that read right up to the present."""
    yield from _unparsed_pollers(review_input)
    for fixer in _fixers(review_input):
        polling = fixer.polling
        if fixer.value_kind != "counter" and not (polling.margin_seconds or polling.look_back_seconds):
            fix = fixer.fix_margin()
            if not polling.tracks_column:
                fix += fixer.fix_clock_mode()
            yield Fault(fixer.plugin, "statement", fix)


@rule(
    severity="loses_data",
    rank=30,
    message=N_(
        "The watermark follows the clock while the statement leaves a margin, so edits inside the margin are lost."
    ),
    fix_outline='# use_column_value => true\n# tracking_column => "<the edit time, in lower case>"',
    sql_step=3,
)
def margin_in_clock_mode(review_input: ReviewInput) -> Iterator[Problem]:
    """Find margins on a watermark that follows the clock."""
    yield from _unparsed_pollers(review_input)
    for fixer in _fixers(review_input):
        if fixer.polling.skips_its_margin:
            yield Fault(fixer.plugin, "statement", fixer.fix_clock_mode())


@rule(
    severity="loses_data",
    rank=40,
    message=N_("The watermark follows the clock, so the rows beyond a poll's LIMIT are never read."),
    fix_outline="# remove the LIMIT, and set jdbc_fetch_size instead",
)
def limit_in_clock_mode(review_input: ReviewInput) -> Iterator[Problem]:
    """Find a LIMIT on a watermark that follows the clock."""
    for fixer in _fixers(review_input, tracks_column=False):
        if fixer.poller.batch_size is not None:
            yield Fault(fixer.plugin, "statement", needs_answer("mend_the_statement"))


@rule(
    severity="loses_data",
    rank=45,
    message=N_(
        "A bulk edit gives many rows the same edit time. A poll's LIMIT can cut between them, and the rest are then "
        "never read."
    ),
    fix_outline="# remove the LIMIT, and set jdbc_fetch_size instead",
)
def limit_on_shared_times(review_input: ReviewInput) -> Iterator[Problem]:
    """Find a LIMIT on a watermark that is not unique. A counter is, but a time is not."""
    for fixer in _fixers(review_input, tracks_column=True):
        if fixer.poller.batch_size is not None and fixer.value_kind != "counter":
            yield Fault(fixer.plugin, "statement", needs_answer("mend_the_statement"))


@rule(
    severity="loses_data",
    rank=60,
    message=N_("Logstash tracks one column, but the statement compares another with the watermark, so it skips rows."),
    fix_outline='# tracking_column => "<the edit time, in lower case>"\n# WHERE <the edit time> > :sql_last_value',
)
def mismatched_watermark(review_input: ReviewInput) -> Iterator[Problem]:
    """Find pollers that track one column and compare another with the watermark."""
    for fixer in _fixers(review_input, tracks_column=True):
        if fixer.tracks_another_column():
            yield Fault(fixer.plugin, "tracking_column", needs_answer("which_column"))


@rule(
    severity="fails",
    rank=150,
    message=N_(
        "The tracked column is not in the rows under the name that Logstash gives it, so the watermark never moves."
    ),
    fix_outline='# tracking_column => "<the edit time, in lower case>"',
    sql_step=1,
)
def untracked_column(review_input: ReviewInput) -> Iterator[Problem]:
    """Find tracking columns that the rows do not have."""
    yield from _unparsed_pollers(review_input)
    for fixer in _fixers(review_input, tracks_column=True):
        if (fix := fixer.fix_untracked_column()) is not None:
            yield Fault(fixer.plugin, "tracking_column", fix, str(fixer.plugin.get("tracking_column", "")))


@rule(
    severity="loses_data",
    rank=90,
    message=N_("The watermark is the last row's value, but the rows are not ordered by that column."),
    fix_outline="# ORDER BY <the tracked column>",
    sql_step=5,
)
def unordered_watermark(review_input: ReviewInput) -> Iterator[Problem]:
    """Find statements that are not ordered by their tracking column."""
    yield from _unparsed_pollers(review_input)
    for fixer in _fixers(review_input, tracks_column=True):
        polling, fields = fixer.polling, fixer.fields
        if not polling.is_ordered:
            is_known = fields is None or polling.column in fields or polling.tracked.parent is not None
            fix = fixer.fix_order(polling.tracked) if is_known else needs_answer("which_column")
            yield Fault(fixer.plugin, "statement", fix)


@rule(
    severity="fails",
    rank=160,
    message=N_("A column that looks like a time is tracked as a number, so the watermark never moves."),
    fix_outline='# tracking_column_type => "<timestamp or numeric>"',
    sql_step=2,
)
def wrong_tracking_type(review_input: ReviewInput) -> Iterator[Problem]:
    """Find dates that are tracked as numbers."""
    yield from _unparsed_pollers(review_input)
    for fixer in _fixers(review_input, tracks_column=True):
        if fixer.value_kind in ("date", "time") and fixer.plugin.get("tracking_column_type") != "timestamp":
            yield Fault(fixer.plugin, "tracking_column", fixer.fix_tracking_type())


@rule(
    severity="loses_data",
    rank=70,
    message=N_("The watermark is the row's id, so edits are never copied."),
    fix_outline=f"{_TRACKING}\n# WHERE <the edit time> > :sql_last_value ORDER BY <the edit time>",
)
def id_only_watermark(review_input: ReviewInput) -> Iterator[Problem]:
    """Find pollers that track the row's id, which no edit changes."""
    yield from _unparsed_pollers(review_input)
    for fixer in _fixers(review_input, tracks_column=True):
        if is_id_only(fixer.poller) and fixer.value_kind == "counter":
            yield Fault(fixer.plugin, "tracking_column", needs_answer("which_column"))


@rule(
    severity="loses_data",
    rank=80,
    message=N_(
        "The rows of one product may not arrive together. A document made from some of them then replaces "
        "the complete one."
    ),
    fix_outline="# ORDER BY <the product's edit time>, <the task's id>",
    sql_step=6,
)
def unordered_aggregate(review_input: ReviewInput) -> Iterator[Problem]:
    """Find aggregate filters whose rows may arrive interleaved."""
    for poller in review_input.sync.pollers:
        if keeps_tasks_together(poller):
            continue
        if poller.polling and poller.polling.tracks_column:
            fix = WatermarkFixer(review_input, poller, poller.polling).fix_order(poller.polling.tracked)
        else:
            editor = StatementEditor(review_input, poller)
            fix = editor.order_by([editor.sql(task) for task in task_columns(poller)])
        yield Fault(poller.plugin, "statement", fix)


@rule(
    severity="loses_data",
    rank=100,
    message=N_("Inputs keep their watermarks in one file, so after a restart one resumes from another's."),
    fix_outline='# last_run_metadata_path => "<a file for this input alone>"',
)
def shared_watermark_file(review_input: ReviewInput) -> Iterator[Problem]:
    """Find inputs of one Logstash that save their watermarks in the same file."""
    writers: dict[tuple[object, object], list[Poller]] = defaultdict(list)
    for poller in review_input.sync.pollers:
        if not poller.plugin.is_off("record_last_run"):
            logstash = poller.pipeline.installation or id(poller.pipeline)
            writers[logstash, poller.plugin.get("last_run_metadata_path")].append(poller)
    for sharing in (pollers for pollers in writers.values() if len(pollers) > 1):
        for number, poller in enumerate(sharing, 1):
            if poller.has_watermark and not poller.plugin.is_on("clean_run"):
                yield Fault(poller.plugin, "last_run_metadata_path", _fix_shared_file(review_input, poller, number))
