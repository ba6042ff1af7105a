"""Who cuts first, is the pipeline protected, and which changes does the poller lose?"""

from dataclasses import replace
from typing import TYPE_CHECKING

import polars as pl

from idlegap.analysis.review import rules
from idlegap.analysis.review.mends import Fault, Subject
from idlegap.analysis.review.rules import findings_of
from idlegap.analysis.watermark import Poller, study
from idlegap.api.cases import pinned_period
from idlegap.api.diagnoses import DiagnosisResult, context_from_logs
from idlegap.api.patches import patch_for
from idlegap.api.result import Result, frame_of
from idlegap.api.routes import Routes
from idlegap.display import inventory as inventory_display
from idlegap.display import review as review_display
from idlegap.display import watermark as watermark_display
from idlegap.model.case import Case
from idlegap.model.errors import IdlegapError
from idlegap.model.findings.review import Finding, Margin, Review, WatermarkStudy
from idlegap.model.findings.status import Unchecked
from idlegap.model.sync.facts import Facts
from idlegap.model.sync.sync import Sync
from idlegap.model.timers import Timer
from idlegap.sources.database.engines import dialect_of
from idlegap.sources.database.facts import facts_of
from idlegap.sources.database.queries import Queries
from idlegap.sources.logs.reader import read_logs
from idlegap.sources.logs.walk import has_logs
from idlegap.sources.pipelines.following import following, pipelines_sync
from idlegap.sources.saved import load_experiments
from idlegap.sources.timed_tables import read_changes

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

_CONNECTION_COLUMNS = (
    *("connection", "owner", "protocol", "cuts_first", "low_seconds", "high_seconds", "guard", "guard_seconds"),
    *("in_time", "known_from", "known_at"),
)


class ReviewResult(Result[Review]):
    def __init__(self, finding: Review, case: Case, patch: str) -> None:
        super().__init__("review", finding, case, review_display.SECTIONS)
        self.patch = patch  # empty where nothing can be mended

    def files(self) -> dict[str, str]:
        return {"fix.patch": self.patch}

    @property
    def findings(self) -> "pd.DataFrame":
        return frame_of(self.finding.findings, Finding)

    @property
    def connections(self) -> "pd.DataFrame":
        """One row for each connection. The cut-off lies between its low and its high end."""
        import pandas as pd

        rows = [
            {
                "connection": inventory_display.name_of(row),
                "owner": row.owner,
                "protocol": row.protocol,
                "cuts_first": " or ".join(timer.name for timer in row.cut.cuts_first) or row.cut.cut_by,
                "low_seconds": row.cut.cutoff_seconds[0]
                if row.cut.cutoff_seconds
                else row.cut.survived_seconds or None,
                "high_seconds": row.cut.cutoff_seconds[1] if row.cut.cutoff_seconds else None,
                "guard": row.guard and row.guard.name,
                "guard_seconds": row.guard and row.guard.seconds,
                "in_time": row.in_time,
                "known_from": row.cut.known_from,
                "known_at": row.cut.known_at,
            }
            for row in self.finding.connections
        ]
        frame = pd.DataFrame(rows, columns=_CONNECTION_COLUMNS)
        frame["known_at"] = pd.to_datetime(frame["known_at"], utc=True).dt.tz_convert(self.case.timezone)
        return frame.astype(dict.fromkeys(("low_seconds", "high_seconds", "guard_seconds"), float))

    @property
    def timers(self) -> "pd.DataFrame":
        """Each timer that cuts or guards a connection."""
        pairs = [
            (inventory_display.name_of(row), timer)
            for row in self.finding.connections
            for timer in (*row.cut.timers, *filter(None, [row.guard]))
        ]
        frame = frame_of((timer for _, timer in pairs), Timer).astype({"seconds": float})
        frame.insert(0, "connection", [name for name, _ in pairs])
        return frame.assign(cuts=[timer.cuts for _, timer in pairs])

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
    if not (case.pipeline.paths or case.connections or (case.file and load_experiments(case.folder).probes)):
        raise IdlegapError(
            "There is nothing to review. Give settings files, or [pipeline] paths or [[connections]] in case.toml."
        )
    stated_zone, followed = case.database.timezone, following(case, pipelines_sync(case))
    url, context = followed.database.url, context_from_logs(case, diagnosis)
    routes = Routes(case, url, context)
    with Queries(followed) as queries:
        asked: dict[str | None, Facts] = {}

        def subject_of(changed: dict[str, str]) -> Subject:
            settings = routes.settings(changed)
            sync, facts = Sync(settings.pipelines), {}
            needs_key = not all(output.get("document_id") for output in sync.outputs)
            # Another connection's statements are not for this database.
            own = [reader for reader in (*sync.pollers, *sync.lookups) if reader.plugin.file in routes.loose_files]
            for reader in own if url and dialect_of(url) not in ("tsql", "oracle") else ():
                if reader.statement not in asked:
                    asked[reader.statement] = facts_of(reader, queries, needs_key)
                facts[reader.plugin] = asked[reader.statement]
            return Subject(settings, sync, facts, stated_zone)

        def reviewed(subject: Subject) -> tuple[Review, list[Fault]]:
            return rules.review(subject, routes.of(subject.settings), case.pipeline.cutoff_seconds, context)

        def reviewer(changed: dict[str, str]) -> tuple[Subject, list[Fault]]:
            subject = subject_of(changed)
            return subject, reviewed(subject)[1]

        subject = subject_of({})
        found, faults = reviewed(subject)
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
