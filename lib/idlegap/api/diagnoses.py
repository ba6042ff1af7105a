"""When does it fail, after how long idle, and why?"""

from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from idlegap.api import exploring, failure_lines
from idlegap.api.pickers import Picker
from idlegap.api.result import Result
from idlegap.causes import diagnose as causes
from idlegap.causes import selections
from idlegap.causes.attempts_frame import attempts_frame, widened
from idlegap.causes.display import charts
from idlegap.causes.display import sections as display
from idlegap.causes.display.breakdowns import BREAKDOWNS, Chosen, breakdowns
from idlegap.causes.result import Diagnosis, ErrorKind, Failure, Fit
from idlegap.causes.unchecked import before_the_logs, with_earlier_failures
from idlegap.connections.case_timers import with_case_timers
from idlegap.core.case import Case, Incidents
from idlegap.core.display.blocks import Block
from idlegap.core.display.language import _, period_text, using_case_language
from idlegap.core.display.view import View
from idlegap.core.errors import IdlegapError, suggest
from idlegap.core.period import Period, deploy_time, pinned_period
from idlegap.io.saved import load
from idlegap.io.tables.from_dataframe import table_of_frame
from idlegap.io.tables.to_csv import csv_of
from idlegap.io.tables.to_dataframe import frame_of, with_epoch_times
from idlegap.logs.events import Incident, Rejection, Stall
from idlegap.logs.observations import COUNTS
from idlegap.logs.parsing.walk import has_logs
from idlegap.logs.parsing.whole_logs import all_records
from idlegap.logs.sources import Sources, has_logs_or_attempts, read_sources
from idlegap.review.watermark.study import check_logged_watermarks

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

LONGEST_FILE_NAME = 255  # bytes


class DiagnosisResult(Result[Diagnosis]):
    """When attempts failed, and why. `api.diagnose` returns this.

    The attribute `finding` holds all the data. `finding.lead` is the main verdict, with its `cause`, `probabilities`
    and `cutoff_seconds`. The sections that `show` takes are summary, when, idle_gaps, causes, model_check,
    failures, fixed_by_hand, limits, next_step and inputs.
    """

    def __init__(self, case: Case, sources: Sources) -> None:
        self._sources, self._period = sources, pinned_period(case)
        self._in_period = (
            sources.since(self._period.start) if self._period and not case.report.earlier_logs else sources
        )
        traffic = self._in_period.traffic(case, self._period)
        self._diagnosed = causes.diagnose(traffic, case, self._in_period.incidents, self._period)
        found = self._diagnosed.finding
        if found.status == "clear" and self._in_period is not sources:
            with_earlier_logs = causes.diagnose(sources.traffic(case, self._period), case, (), self._period).finding
            found = with_earlier_failures(found, with_earlier_logs)
        if self._period and not found.connections and sources.reaches(self._period.end):
            found = before_the_logs(found, causes.diagnose(sources.traffic(case, None), case, (), None).finding)
        super().__init__("diagnose", with_case_timers(found, case), case, display.SECTIONS, display.brief)

    @cached_property
    def context(self) -> Diagnosis:
        """The diagnosis of all the logs, whatever the case's period. `audit` and `review` draw on it."""
        goes_on = self._period and self._sources.reaches(self._period.end)
        if self._in_period is self._sources and not goes_on:
            return self.finding
        return causes.diagnose(self._sources.traffic(self.case, None), self.case, (), None).finding

    def _handed_on(self) -> dict[str, object]:
        watermarks = check_logged_watermarks(self._sources.parsed, self.case, self._period)
        return {"finding": self.finding, "context": self.context, "watermarks": watermarks}

    @property
    def failures(self) -> "pd.DataFrame":
        """One row for each failed attempt, oldest first. Pass a row's number to `log_lines`.

        `idle_seconds` is how long the connection had been unused. `in_period` is false for a failure before the period.
        `dead_connection` says whether the error is that of a dead connection. `closed_by` says what the server's log
        shows to have closed it. `cached_repeats` counts further events that got the same failure from a cache.
        `product` joins to the column of that name in an audit's `products`.
        """
        frame = frame_of(self.finding.failures, Failure, self.case.timezone)
        frame["product"] = frame["key"]
        period = self.finding.period
        return frame.assign(in_period=frame["time"].between(period.start, period.end, "left") if period else True)

    @property
    def rejected(self) -> "pd.DataFrame":
        """One row for each document that the search index refused, with the index's `reason`."""
        return frame_of(self.finding.rejected, Rejection, self.case.timezone)

    @property
    def stalls(self) -> "pd.DataFrame":
        """One row for each span in which a pipeline's polls failed. `end` is empty if the stall goes on."""
        return frame_of(self.finding.stalls, Stall, self.case.timezone)

    @property
    def incidents(self) -> "pd.DataFrame":
        """One row for each problem that staff fixed by hand, with the time of the `failure` before it."""
        return frame_of(self.finding.incidents, Incident, self.case.timezone)

    @property
    def fits(self) -> "pd.DataFrame":
        """One row for each possible cause: its `probability`, and how many failures it `explained`."""
        return frame_of(self.finding.lead.fits, Fit, self.case.timezone)

    @property
    def errors(self) -> "pd.DataFrame":
        """One row for each kind of error, with its `count`, an `example` and its most probable `cause`."""
        return frame_of(self.finding.errors, ErrorKind, self.case.timezone)

    @property
    def attempts(self) -> "pd.DataFrame":
        """One row for each request or other attempt: its `time`, whether it `failed`, and the `idle_seconds` before it.

        A request also has its `route`, `status`, `seconds`, `bytes`, `address` and `agent`, and a table keeps its own
        columns. `counts` is false for a row that says nothing about the cause, such as a health check, or the first
        attempt after a restart. `stands_for` is 1, unless a log cluster counted several requests for the row.
        """
        return with_epoch_times(widened(self._attempts), self.case.timezone, "time")

    @cached_property
    def _attempts(self) -> pl.DataFrame:
        return attempts_frame(self._diagnosed.services)

    def _of_the_period(self, select: Callable[[pl.DataFrame, Diagnosis], pl.DataFrame]) -> "pd.DataFrame":
        rows = select(selections.in_period(self._attempts, self.finding.period), self.finding)
        deploy = deploy_time(self.case)
        is_after = pl.col("time") >= deploy.timestamp() if deploy else pl.lit(None, pl.Boolean)
        return with_epoch_times(widened(rows).with_columns(after_deploy=is_after), self.case.timezone, "time")

    @property
    def traffic(self) -> "pd.DataFrame":
        """The period's `attempts`, without health checks and static files, and with the column `after_deploy`."""
        return self._of_the_period(selections.without_probes)

    @property
    def evidence(self) -> "pd.DataFrame":
        """The rows of `traffic` that give a fair failure rate for each idle gap. With no known success, there are none.

        It leaves out other connections than the verdict's, and attempts that say nothing about the cause, such as the
        first after a restart. If the failures stopped within the period, it ends there.
        """
        return self._of_the_period(selections.evidence)

    @property
    def after_long_gaps(self) -> "pd.DataFrame":
        """The rows of `traffic` that put a fix to the test, since their idle gap was longer than the cut-off."""
        return self._of_the_period(selections.after_long_gaps)

    @property
    def observations(self) -> "pd.DataFrame":
        """One row for each log record that is not routine, with the `kind` that idlegap gave it."""
        rare = self._in_period.parsed.table.filter(pl.col("run").is_null(), ~pl.col("kind").is_in(COUNTS))
        return with_epoch_times(
            rare.select("time", "kind", "signature", "client", "pipeline", "key", "file", "line", "text"),
            self.case.timezone,
            "time",
        )

    def log_lines(self, number: int, minutes: float = 0) -> View:
        """Display the log records behind one row of `failures`, including the database server's.

        With `minutes`, also display the records of that many minutes before and after it.
        """
        if not self.finding.failures:
            return View(self.case, lambda: [_("None.")])
        if not -len(self.finding.failures) <= number < len(self.finding.failures):
            raise IdlegapError(f"There is no failure {number}; they run from 0 to {len(self.finding.failures) - 1}.")
        failure = self.finding.failures[number]
        records = failure_lines.records_of(
            failure, minutes, self.case, self._in_period.parsed.table, self._diagnosed.services, self._attempts
        )
        return View(self.case, lambda: failure_lines.as_blocks(records, failure))

    def pick_failure(self) -> Picker | View:
        """Let the reader pick one of the period's last 500 failures, and show the log around it.

        The default is the latest. `log_lines` shows any other.
        """
        with using_case_language(self.case):
            failures = exploring.failures(self.finding)
            spans = exploring.spans_around(is_for_a_report=bool(self.case.report.output_folder))
            picker = Picker({_("Failure"): failures, _("Lines"): spans}, self.log_lines)
        return picker if failures else View(self.case, lambda: [_("None.")])

    def _charts(self, names: list[str], period: Period | None, host: str | None, route: str | None) -> View:
        rows = selections.without_probes(selections.in_period(self._attempts, period), self.finding)
        rows = rows.filter(pl.col("host") == host) if host else rows
        rows = rows.filter(pl.col("route") == route) if route else rows

        def blocks() -> list[Block]:
            label = ", ".join(filter(None, (period_text(period) if period else _("All the logs"), host, route)))
            return breakdowns(Chosen(rows, period, label, self.finding, deploy_time(self.case)), names)

        return View(self.case, blocks)

    def chart(self, by: str, host: str | None = None, route: str | None = None) -> View:
        """Display the period's failures by "day", "hour", "idle_gap", "host" or "route".

        The chart by day marks the deploy. `host` and `route` keep only those attempts.
        """
        if by not in BREAKDOWNS:
            raise IdlegapError(f"There is no chart by '{by}'. {suggest(by, BREAKDOWNS)}")
        return self._charts([by], self.finding.period, host, route)

    def explore(self) -> Picker:
        """Let the reader pick a period, a host and a route, and show the charts of those attempts."""
        attempts = selections.without_probes(self._attempts, self.finding)
        with using_case_language(self.case):
            hosts, routes = exploring.names_in(attempts, "host"), exploring.names_in(attempts, "route")
            lists: dict[str, dict[str, Any]] = {
                _("Period"): exploring.periods(self.finding),
                _("Host"): hosts,
                _("Route"): routes,
            }
        with_a_choice = [name for name, options in (("host", hosts), ("route", routes)) if len(options) > 1]
        return Picker(lists, partial(self._charts, ["day", "hour", "idle_gap", *with_a_choice]))

    def plot_by_hour(self, ax: "Axes | None" = None) -> "Axes":
        """Plot how many failures came in each hour of the day.

        Draws on `ax`, or on a new figure, and returns the matplotlib axes.
        """
        return self._plot(charts.hour_chart, ax)

    def plot_by_weekday(self, ax: "Axes | None" = None) -> "Axes":
        """Plot the failures as a heat map of weekday and hour.

        Draws on `ax`, or on a new figure, and returns the matplotlib axes.
        """
        return self._plot(charts.weekday_chart, ax)

    def plot_rate_by_gap(self, ax: "Axes | None" = None) -> "Axes":
        """Plot the share of attempts that failed, by the length of the idle gap before them.

        Draws on `ax`, or on a new figure, and returns the matplotlib axes.
        """
        return self._plot(charts.gap_chart, ax)

    def plot_causes(self, ax: "Axes | None" = None) -> "Axes":
        """Plot the probability of each cause.

        Draws on `ax`, or on a new figure, and returns the matplotlib axes.
        """
        return self._plot(charts.causes_chart, ax)

    def plot_model_check(self, ax: "Axes | None" = None) -> "Axes":
        """Plot the real failures beside those simulated from the best explanation, by gap, hour, weekday and place.

        Draws on `ax`, or on a new figure, and returns the matplotlib axes.
        """
        return self._plot(charts.model_check_chart, ax)

    def plot_attempts(self, ax: "Axes | None" = None) -> "Axes":
        """Plot each attempt by its hour of the day and the idle gap before it.

        Draws on `ax`, or on a new figure, and returns the matplotlib axes.
        """
        return self._plot(charts.attempts_chart, ax)

    def _as_json(self) -> dict[str, Any]:
        return display.diagnosis_json(self.finding)

    def files(self) -> dict[str, str]:
        """Return the text of `failures.csv` and `incidents.csv`, and for a copier of `rejected.csv`, by name.

        In a report, `failures.csv` has only the period's failures.
        """
        failures = self.finding.failures_in_period if self.case.report.output_folder else self.finding.failures
        files = {
            "failures.csv": csv_of(failures, Failure),
            "incidents.csv": csv_of(self.finding.incidents, Incident),
        }
        if self.finding.has_a_copier or self.finding.rejected:
            files["rejected.csv"] = csv_of(self.finding.rejected, Rejection)
        return files


def diagnose(
    case: "Case | pd.DataFrame | pl.DataFrame | str",
    partly: bool = False,
    *,
    time: str | None = None,
    failed: str | None = None,
    client: str | None = None,
    error: str | None = None,
    timezone: str | None = None,
) -> DiagnosisResult:
    """Find the failed attempts in logs or a table, and work out their most probable cause.

    Args:
        case: A case, whose logs are read up to the end of its period. Or a DataFrame with one row for each attempt.
            Or the path of a log or a folder of logs. Or the text of an error, which gets advice but no cause.
        partly: If a source cannot be read, go on without it and name it in the result. A report always does so.
        time, failed, client, error: The attempts' columns, where their headings do not make that clear.
        timezone: The zone of times that have no offset.

    Returns:
        A DiagnosisResult. Start with its `failures`, `attempts` and `explore()`.

    Example:
        >>> diagnosis = api.diagnose(api.load_case("my-shop"))
        >>> diagnosis.finding.lead.cause, len(diagnosis.failures)
        ('idle_timeout', 18)
    """
    columns = {"time": time, "failed": failed, "client": client, "error": error}
    if isinstance(case, str):
        settings = Case().changed(timezone=timezone)
        if not (case and "\n" not in case and len(case.encode()) <= LONGEST_FILE_NAME and Path(case).exists()):
            return DiagnosisResult(settings, read_sources(settings, partly=False, pasted=case))
        case = settings.changed(logs={"paths": [case]})
    if not isinstance(case, Case):
        table, own_zone = table_of_frame(case)
        settings = Case().changed(timezone=timezone or own_zone, attempts=columns)
        return DiagnosisResult(settings, read_sources(settings, partly=False, attempts=table))
    if timezone or any(columns.values()):
        case = case.changed(timezone=timezone, attempts=columns)
    if not (has_logs_or_attempts(case) or case.incidents.path):
        raise IdlegapError(
            "There is nothing to diagnose. Give logs, --attempts or --incidents, or [logs] in case.toml."
        )
    return DiagnosisResult(case, read_sources(case, partly or case.report.output_folder is not None))


def context_from_logs(case: Case, handed_on: DiagnosisResult | None) -> Diagnosis | None:
    """Return the diagnosis that an audit or a review draws on: the one handed on, or a new one. None without logs."""
    if handed_on:
        return handed_on.context
    if not has_logs_or_attempts(case):
        return None
    if case.report.diagnosis_file:
        return load(case.report.diagnosis_file, Diagnosis)
    sources = read_sources(case.model_copy(update={"incidents": Incidents()}), partly=True)
    return causes.diagnose(sources.traffic(case, None), case, (), None).finding


def log_records(case: Case) -> "pd.DataFrame":
    """Read every record of the case's log files into a DataFrame. All of it is held in memory.

    Returns:
        One row for each record, oldest first, with its `time`, `file`, `line` and `text`.

    Example:
        >>> records = api.log_records(api.load_case("my-shop"))
        >>> bool(records["text"].str.contains("Aborted connection").any())
        True
    """
    if not has_logs(case):
        raise IdlegapError("The case names no logs.")
    return with_epoch_times(all_records(case), case.timezone, "time")
