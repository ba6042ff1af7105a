"""Who cuts first, is the pipeline protected, and which changes does the poller lose?"""

from dataclasses import replace
from typing import TYPE_CHECKING

from idlegap.analysis.review import rules
from idlegap.analysis.review.cutoff import CutoffEvidence, review_against
from idlegap.analysis.review.polling import Polling
from idlegap.analysis.watermark import Poller, study
from idlegap.api.cases import pinned_period
from idlegap.api.diagnoses import DiagnosisResult, context_from_logs
from idlegap.api.result import Result, frame_of
from idlegap.display import review as review_display
from idlegap.display import watermark as watermark_display
from idlegap.experiments.probe import server_state
from idlegap.model.case import Case
from idlegap.model.errors import IdlegapError
from idlegap.model.findings.review import Finding, Margin, Review, WatermarkStudy
from idlegap.model.findings.status import Unchecked
from idlegap.model.pipeline import plugins
from idlegap.sources.database.address import Address
from idlegap.sources.database.queries import Queries, is_server
from idlegap.sources.logs.reader import read_logs
from idlegap.sources.logs.walk import has_logs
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


def review(case: Case, diagnosis: DiagnosisResult | None = None) -> ReviewResult:
    """The cut-off comes from `diagnosis`, or else from the case's own logs, which are then diagnosed."""
    if not case.pipeline.paths:
        raise IdlegapError("There is nothing to review. Give pipeline files, or paths under [pipeline] in case.toml.")
    settings, url = read_settings(case.pipeline.paths, case.folder), case.database.url
    probes = load_experiments(case.folder).probes if case.file else ()
    known = CutoffEvidence(
        given=case.pipeline.cutoff_seconds,
        diagnosis=context_from_logs(case, diagnosis),
        probe=probes[-1] if probes else None,
        wait_timeout=server_state(Address.parse(url))["wait_timeout"] if url and is_server(url) else None,
    )
    return ReviewResult("review", review_against(settings, known), case, review_display.SECTIONS)


def _poller(case: Case) -> tuple[Poller, list[Unchecked]]:
    """The least protected of the pipeline's pollers, and those whose statements could not be followed."""
    pipelines = read_settings(case.pipeline.paths, case.folder).pipelines if case.pipeline.paths else ()
    pollers, unknown = [], []
    for plugin in (plugin for pipeline in pipelines for plugin in plugins(pipeline.inputs, "jdbc")):
        polling = rules.polling_of(plugin)
        if isinstance(polling, Polling):
            pollers.append(Poller(polling.margin_seconds, polling.look_back_seconds, not polling.tracks_column))
        elif polling is not None:
            unknown.append(Unchecked("poller_unknown", f"{plugin.file}:{plugin.line}"))
    weakest = min(pollers, key=lambda one: (not one.by_clock, (one.margin or 0) + one.look_back), default=Poller())
    given = case.watermark.margin_seconds
    return (weakest if given is None else replace(weakest, margin=given)), unknown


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
    evidence = read_logs(case, period, partly=case.report.output_folder is not None) if has_logs(case) else None
    until = period.end.timestamp() if period else float("inf")
    poller, unknown_pollers = _poller(case)
    found = study(changes, evidence, poller, case, inputs, until)
    found = replace(found, unchecked=(*found.unchecked, *unknown_pollers))
    return WatermarkResult("watermark", found, case, watermark_display.SECTIONS)
