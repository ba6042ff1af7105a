"""Who cuts first, is the pipeline protected, and which changes does the poller lose?"""

from dataclasses import replace
from typing import TYPE_CHECKING

from idlegap.analysis.review import rules
from idlegap.analysis.review.polling import Polling
from idlegap.analysis.watermark import Poller, study
from idlegap.api.cases import pinned_period
from idlegap.api.diagnoses import context_from_logs
from idlegap.api.result import Result, frame_of
from idlegap.display import review as review_display
from idlegap.display import watermark as watermark_display
from idlegap.experiments.probe import server_state
from idlegap.model.case import Case
from idlegap.model.errors import IdlegapError
from idlegap.model.findings.review import CutoffSource, Finding, Margin, Review, Timer, WatermarkStudy
from idlegap.model.pipeline import plugins
from idlegap.model.timers import WAIT_TIMEOUT
from idlegap.sources.database.address import Address
from idlegap.sources.database.queries import Queries, is_server
from idlegap.sources.logs.reader import has_logs, read_logs
from idlegap.sources.pipelines.assembly import read_settings
from idlegap.sources.saved import load_experiments
from idlegap.sources.timed_tables import read_changes

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


class ReviewResult(Result[Review]):
    @property
    def findings(self) -> "pd.DataFrame":
        return frame_of(self.finding.findings, Finding)

    def plot_timers(self, ax: "Axes | None" = None) -> "Axes":
        return self._plot(review_display.timers_chart, ax)


class WatermarkResult(Result[WatermarkStudy]):
    @property
    def margins(self) -> "pd.DataFrame":
        return frame_of(self.finding.margins, Margin)

    def plot_margins(self, ax: "Axes | None" = None) -> "Axes":
        return self._plot(watermark_display.margins_chart, ax)


def _measured(case: Case) -> tuple[float, float] | None:
    """The cut-off from the logs and the latest probe. If they differ, the lower counts."""
    diagnosis = context_from_logs(case)
    intervals = [one.cutoff_seconds for one in diagnosis.connections if one.cutoff_seconds] if diagnosis else []
    for probe in load_experiments(case.folder).probes[-1:] if case.file else ():
        low, high = probe.cutoff_seconds
        if high:
            intervals.append(
                (probe.wait_timeout, probe.wait_timeout) if probe.cut_by == "database" else (low or 0, high)
            )
    if not intervals:
        return None
    low, high = min(intervals, key=lambda one: one[1])
    return min(one[0] or low for one in intervals), high


def review(case: Case) -> ReviewResult:
    if not case.pipeline.paths:
        raise IdlegapError("There is nothing to review. Give pipeline files, or paths under [pipeline] in case.toml.")
    settings, url = read_settings(case.pipeline.paths, case.folder), case.database.url
    limit = server_state(Address.parse(url))["wait_timeout"] if url and is_server(url) else None
    measured, given = _measured(case), case.pipeline.cutoff_seconds
    # Only a threshold below the whole interval is sure to work.
    options: tuple[tuple[float | None, CutoffSource], ...] = (
        (given, "given"),
        (measured and measured[0], "measured"),
        (measured and measured[1], "at_most"),
        (limit, "server"),
        (WAIT_TIMEOUT, "default"),
    )
    cutoff, source = next((float(seconds), name) for seconds, name in options if seconds)
    timers = [Timer("database", limit) if limit else Timer("default_database", WAIT_TIMEOUT)]
    timers += [Timer("network", cutoff)] if source not in ("server", "default") else []
    found = replace(rules.review(settings, cutoff, source, timers), measured_seconds=measured)
    return ReviewResult("review", found, case, review_display.SECTIONS)


def _poller(case: Case) -> Poller:
    """The least protected of the pipeline's pollers."""
    pipelines = read_settings(case.pipeline.paths, case.folder).pipelines if case.pipeline.paths else ()
    pollings = [rules.polling_of(poller) for one in pipelines for poller in plugins(one.inputs, "jdbc")]
    pollers = [
        Poller(one.margin_seconds, one.look_back_seconds, not one.tracks_column)
        for one in pollings
        if isinstance(one, Polling)
    ]
    weakest = min(pollers, key=lambda one: (not one.by_clock, (one.margin or 0) + one.look_back), default=Poller())
    given = case.watermark.margin_seconds
    return weakest if given is None else replace(weakest, margin=given)


def watermark(case: Case) -> WatermarkResult:
    settings, changes, inputs = case.watermark, None, []
    if settings.changes:
        with Queries(case) as queries:
            table = queries.table(settings.changes)
        changes, inputs = read_changes(table, case), [table.origin]
    elif settings.binlog_table:
        from idlegap.sources.database.binlog import read_binlog  # loads the replication client

        changes = read_binlog(Address.parse(case.database.url or ""), settings.binlog_table, case)
    elif not has_logs(case):
        raise IdlegapError("There is no watermark to study. Give logs, or changes or binlog_table under [watermark].")
    period = pinned_period(case)
    evidence = read_logs(case, period, [] if case.report.output_folder else None) if has_logs(case) else None
    until = period.end.timestamp() if period else float("inf")
    found = study(changes, evidence, _poller(case), case, inputs, until)
    return WatermarkResult("watermark", found, case, watermark_display.SECTIONS)
