"""When does it fail, after how long idle, and why?"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from idlegap.analysis.logs import diagnose as analysis
from idlegap.analysis.logs.activity import NO_TIMES
from idlegap.api.cases import pinned_period
from idlegap.api.result import Record, Result, View, csv_of, frame_of
from idlegap.display import diagnosis as display
from idlegap.display.as_json import plain
from idlegap.display.blocks import Block, Code
from idlegap.model.case import Case, Incidents
from idlegap.model.errors import IdlegapError, noted_in
from idlegap.model.findings.diagnosis import Diagnosis, Failure, Fit, Incident
from idlegap.model.findings.status import Unchecked
from idlegap.model.observations import Evidence, Kind, Times
from idlegap.model.table import Table
from idlegap.sources.logs.reader import read_logs, read_records
from idlegap.sources.logs.walk import has_logs
from idlegap.sources.saved import load
from idlegap.sources.tables.reader import read_table
from idlegap.sources.timed_tables import read_edits, read_incidents

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


def _with_moments(frame: pl.DataFrame, case: Case) -> "pd.DataFrame":
    moment = (pl.col("time") * 1000).round().cast(pl.Int64).cast(pl.Datetime("ms", "UTC"))
    return frame.sort("time").with_columns(moment.dt.convert_time_zone(case.timezone)).to_pandas()


@dataclass(frozen=True)
class _Material:
    """Everything that was read, inside the period and out of it."""

    evidence: Evidence
    edits: Times
    incidents: list[Incident]


class DiagnosisResult(Result[Diagnosis]):
    def __init__(self, case: Case, material: _Material) -> None:
        period, evidence, incidents = pinned_period(case), material.evidence, material.incidents
        if period and not case.report.earlier_logs:
            evidence = evidence.since(period.start.timestamp())
            incidents = [incident for incident in incidents if incident.time in period]
        finding = analysis.diagnose(evidence, case, material.edits, incidents, period)
        super().__init__("diagnose", finding, case, display.SECTIONS)
        self._material, self._evidence = material, evidence
        self._until = period.end.timestamp() if period else np.inf

    @cached_property
    def context(self) -> Diagnosis:
        """What audit and review draw on. They speak of today, so no period limits it."""
        evidence = self._material.evidence
        if evidence is self._evidence and not (evidence.table["last"] >= self._until).any():
            return self.finding
        return analysis.diagnose(evidence, self.case, self._material.edits, (), None)

    def record(self) -> Record:
        return Record({**super().record().verdict, "context": plain(self.context)})

    @property
    def failures(self) -> "pd.DataFrame":
        return frame_of(self.finding.failures, Failure)

    @property
    def incidents(self) -> "pd.DataFrame":
        return frame_of(self.finding.incidents, Incident)

    @property
    def fits(self) -> "pd.DataFrame":
        return frame_of(self.finding.lead.fits, Fit)

    @property
    def lookups(self) -> "pd.DataFrame":
        """Every use of each connection, with its idle gap and whether it `counts` towards the cause."""
        columns = {
            "time": pl.Float64,
            "failed": pl.Boolean,
            "idle_seconds": pl.Float64,
            "counts": pl.Boolean,
            "connection": pl.String,
        }
        frames = analysis.lookups(self._evidence, self.case.timezone, self._material.edits, self._until)
        return _with_moments(pl.concat([pl.DataFrame(schema=columns), *frames]), self.case)

    @property
    def observations(self) -> "pd.DataFrame":
        """The records that are not routine, with the kind that each was given."""
        rare = self._evidence.table.filter(pl.col("run").is_null())
        return _with_moments(
            rare.select("time", "kind", "signature", "client", "pipeline", "key", "file", "line", "text"), self.case
        )

    def log_lines(self, number: int) -> View:
        """The records behind one row of `failures`, the server's among them."""
        if not self.finding.failures:
            return View(self.case, list)
        if not -len(self.finding.failures) <= number < len(self.finding.failures):
            raise IdlegapError(f"There is no failure {number}; they run from 0 to {len(self.finding.failures) - 1}.")
        failure, table = self.finding.failures[number], self._evidence.table
        moment, time = failure.time.timestamp(), pl.col("time")
        own = table.filter((pl.col("file") == failure.file) & (pl.col("line") == failure.line))
        closed = pl.col("connection_id").is_in(own["connection_id"].implode()) & (
            pl.col("kind") == Kind.SERVER_IDLE_CLOSE
        )
        asleep = time.is_between(moment - (failure.idle_seconds or 86400) - 1, moment)
        near = table.filter(
            pl.col("run").is_null(),  # a run of polls or lookups has a time, and no text of its own
            ((time - moment).abs() <= 1) | (asleep & (closed | (pl.col("kind") == Kind.SERVER_RESTART))),
        )
        rows = near.sort("time", "line").select("file", "line", "text").iter_rows()
        blocks: list[Block] = [block for file, line, text in rows for block in (f"{file}:{line}", Code(text))]
        return View(self.case, lambda: blocks)

    def plot_by_hour(self, ax: "Axes | None" = None) -> "Axes":
        return self._plot(display.hour_chart, ax)

    def plot_by_weekday(self, ax: "Axes | None" = None) -> "Axes":
        return self._plot(display.weekday_chart, ax)

    def plot_rate_by_gap(self, ax: "Axes | None" = None) -> "Axes":
        return self._plot(display.gap_chart, ax)

    def plot_causes(self, ax: "Axes | None" = None) -> "Axes":
        return self._plot(display.causes_chart, ax)

    def files(self) -> dict[str, str]:
        return {
            "failures.csv": csv_of(self.finding.failures, Failure),
            "incidents.csv": csv_of(self.finding.incidents, Incident),
        }


def _read(case: Case, partly: bool) -> _Material:
    period = pinned_period(case)
    # An index is audited after the period ends, so a log index is read through the next one.
    evidence = read_logs(case, period and replace(period, end=period.before(-1).end), partly)
    problems: list[str] | None = [] if partly else None
    edits, incidents, inputs = NO_TIMES, [], list(evidence.inputs)
    with noted_in(problems):
        if case.logs.edits:
            table = _edits_table(case.logs.edits, case)
            edits = read_edits(table, case).to_numpy()
            inputs.append(table.origin)
    with noted_in(problems):
        if case.incidents.path:
            table = read_table(case.path(case.incidents.path), case.decimal_mark)
            incidents = read_incidents(table, case)
            inputs.append(table.origin)
    unchecked = (*evidence.unchecked, *(Unchecked("unreadable", problem) for problem in problems or ()))
    return _Material(replace(evidence, inputs=tuple(inputs), unchecked=unchecked), edits, incidents)


def diagnose(case: Case, partly: bool = False) -> DiagnosisResult:
    """Reads the logs up to the end of the case's period, if it has one.

    With `partly`, and in a report, a source that cannot be read is named in the result instead of ending the work.
    """
    if not (has_logs(case) or case.incidents.path):
        raise IdlegapError("There is nothing to diagnose. Give logs or --incidents, or [logs] in case.toml.")
    return DiagnosisResult(case, _read(case, partly or case.report.output_folder is not None))


def _edits_table(source: str, case: Case) -> Table:
    from idlegap.sources.database.queries import Queries  # loads the SQL parser and the driver

    with Queries(case) as queries:
        return queries.table(source)


def context_from_logs(case: Case, handed_on: DiagnosisResult | None) -> Diagnosis | None:
    """The diagnosis that explains another result: the one handed on, or else a new one. None if there are no logs."""
    if handed_on:
        return handed_on.context
    if not has_logs(case):
        return None
    if case.report.diagnosis_file:
        return load(case.report.diagnosis_file, Diagnosis)
    material = _read(case.model_copy(update={"incidents": Incidents()}), partly=True)
    return analysis.diagnose(material.evidence, case, material.edits, (), None)


def log_records(case: Case) -> "pd.DataFrame":
    """Every record of the log files. It is all held in memory."""
    if not has_logs(case):
        raise IdlegapError("The case names no logs.")
    return _with_moments(read_records(case), case)
