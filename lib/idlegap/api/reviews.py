"""Who cuts first, is the pipeline protected, and which changes does the poller lose?"""

from dataclasses import replace
from typing import TYPE_CHECKING

import polars as pl

from idlegap.analysis.review.cutoff import CutoffEvidence, review_against
from idlegap.analysis.review.mends import Fault, Subject
from idlegap.analysis.review.rules import findings_of
from idlegap.analysis.watermark import Poller, study
from idlegap.api.cases import pinned_period
from idlegap.api.diagnoses import DiagnosisResult, context_from_logs
from idlegap.api.patches import patch_for
from idlegap.api.result import Result, frame_of
from idlegap.display import review as review_display
from idlegap.display import watermark as watermark_display
from idlegap.model.case import Case
from idlegap.model.errors import IdlegapError
from idlegap.model.findings.review import Finding, Margin, Review, WatermarkStudy
from idlegap.model.findings.status import Unchecked
from idlegap.model.sync.facts import Facts
from idlegap.model.sync.sync import Sync
from idlegap.sources.database.engines import dialect_of, is_server, server_at
from idlegap.sources.database.facts import facts_of
from idlegap.sources.database.queries import Queries
from idlegap.sources.logs.reader import read_logs
from idlegap.sources.logs.walk import has_logs
from idlegap.sources.pipelines.assembly import read_settings
from idlegap.sources.pipelines.following import following, pipelines_sync
from idlegap.sources.saved import load_experiments
from idlegap.sources.timed_tables import read_changes

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


class ReviewResult(Result[Review]):
    def __init__(self, finding: Review, case: Case, patch: str) -> None:
        super().__init__("review", finding, case, review_display.SECTIONS)
        self.patch = patch  # empty where nothing can be mended

    def files(self) -> dict[str, str]:
        return {"fix.patch": self.patch}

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
    stated_zone, followed = case.database.timezone, following(case, pipelines_sync(case))
    probes, url = load_experiments(case.folder).probes if case.file else (), followed.database.url
    known = CutoffEvidence(
        given=case.pipeline.cutoff_seconds,
        diagnosis=context_from_logs(case, diagnosis),
        probe=probes[-1] if probes else None,
        wait_timeout=server_at(url).state().idle_limit if url and is_server(url) else None,
    )
    with Queries(followed) as queries:
        asked: dict[str | None, Facts] = {}

        def subject_of(changed: dict[str, str]) -> Subject:
            settings = read_settings(case.pipeline.paths, case.folder, changed)
            sync, facts = Sync(settings.pipelines), {}
            needs_key = not all(output.get("document_id") for output in sync.outputs)
            for reader in (*sync.pollers, *sync.lookups) if url else ():
                if reader.statement not in asked:
                    asked[reader.statement] = facts_of(reader, queries, needs_key)
                facts[reader.plugin] = asked[reader.statement]
            return Subject(settings, sync, facts, stated_zone)

        def reviewer(changed: dict[str, str]) -> tuple[Subject, list[Fault]]:
            subject = subject_of(changed)
            return subject, review_against(subject, known)[1]

        subject = subject_of({})
        found, faults = review_against(subject, known)
        patched = patch_for(subject, faults, reviewer, queries)
    return ReviewResult(replace(found, findings=findings_of(patched.faults), patch=patched.summary), case, patched.text)


def _poller(case: Case) -> tuple[Poller, list[Unchecked]]:
    """The least protected of the pipeline's pollers, and those whose statements could not be followed."""
    sync = pipelines_sync(case)
    pollings = (poller.polling for poller in sync.pollers if poller.polling)
    pollers = [Poller(own.margin_seconds, own.look_back_seconds, not own.tracks_column) for own in pollings]
    unknown = [Unchecked("poller_unknown", poller.plugin.place) for poller in sync.pollers if poller.obstacle]
    weakest = min(pollers, key=lambda own: (not own.by_clock, (own.margin or 0) + own.look_back), default=Poller())
    given = case.watermark.margin_seconds
    return (weakest if given is None else replace(weakest, margin=given)), unknown


def _logged_changes(case: Case, table: str) -> tuple[pl.DataFrame, int]:
    from idlegap.sources.database.mysql.address import Address
    from idlegap.sources.database.mysql.binlog import read_binlog  # loads the replication client

    if dialect_of(case.database.url) != "mysql":
        raise IdlegapError("Only MariaDB and MySQL have a binary log. Give a table as changes under [watermark].")
    return read_binlog(Address.parse(case.database.url or ""), table, case)


def watermark(case: Case) -> WatermarkResult:
    settings, changes, inputs, unread = case.watermark, None, [], 0
    if settings.changes:
        with Queries(case) as queries:
            table = queries.table(settings.changes)
        changes, inputs = read_changes(table, case), [table.origin]
    elif settings.binlog_table:
        changes, unread = _logged_changes(case, settings.binlog_table)
    elif not has_logs(case):
        raise IdlegapError("There is no watermark to study. Give logs, or changes or binlog_table under [watermark].")
    period = pinned_period(case)
    evidence = read_logs(case, period, partly=case.report.output_folder is not None) if has_logs(case) else None
    until = period.end.timestamp() if period else float("inf")
    poller, unknown_pollers = _poller(case)
    found = study(changes, evidence, poller, case, inputs, until)
    not_read = [Unchecked("changes_unread", amount=unread)] if unread else []
    found = replace(found, unchecked=(*found.unchecked, *unknown_pollers, *not_read))
    return WatermarkResult("watermark", found, case, watermark_display.SECTIONS)
