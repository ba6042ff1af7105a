"""Reads the inputs of a diagnosis: logs, a table of attempts, edits and incidents."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from zoneinfo import ZoneInfo

import polars as pl

from idlegap.core.case import Case
from idlegap.core.errors import IdlegapError, collect_errors
from idlegap.core.period import Period, pinned_period, to_datetime
from idlegap.core.status import Unchecked
from idlegap.io.files import reporting_file_errors
from idlegap.io.tables.reader import read_table
from idlegap.io.tables.table import Table
from idlegap.logs.attempts import Edits
from idlegap.logs.events import Incident
from idlegap.logs.observations import ParsedLogs
from idlegap.logs.parsing.otlp import holds_traces
from idlegap.logs.parsing.reader import read_logs
from idlegap.logs.parsing.traces import attempts_from_spans
from idlegap.logs.parsing.walk import has_logs
from idlegap.logs.services.activity import has_blind_polls
from idlegap.logs.services.from_logs import traffic_in_logs
from idlegap.logs.services.from_table import with_table
from idlegap.logs.side_tables import read_edits, read_incidents
from idlegap.logs.tables import Tables
from idlegap.logs.traffic import Traffic


@dataclass(frozen=True)
class Sources:
    """Everything that was read for a diagnosis, both inside and outside the period."""

    parsed: ParsedLogs
    attempts: tuple[pl.DataFrame, ...]  # from a table, and from traces
    edits: Edits
    incidents: Sequence[Incident]

    def since(self, start: datetime) -> "Sources":
        """Return the sources without what came before `start`. All edits are kept."""
        return Sources(
            self.parsed.since(start.timestamp()),
            tuple(rows.filter(pl.col("time") >= start.timestamp()) for rows in self.attempts),
            self.edits,
            [incident for incident in self.incidents if incident.time >= start],
        )

    def reaches(self, moment: datetime) -> bool:
        """Return whether the logs or the table of attempts hold anything at or after `moment`."""
        in_table = any((rows["time"] >= moment.timestamp()).any() for rows in self.attempts)
        return in_table or (self.parsed.table["last"] >= moment.timestamp()).any()

    def traffic(self, case: Case, period: Period | None) -> Traffic:
        """Return the services and events that the sources show, up to the end of `period` if there is one."""
        traffic = traffic_in_logs(self.parsed, self.edits, period, case.zone)
        for rows in self.attempts:
            traffic = with_table(traffic, rows, case, period)
        return traffic


def has_logs_or_attempts(case: Case) -> bool:
    """Return whether the case names any logs or a table of attempts."""
    return has_logs(case) or bool(case.attempts.source)


def _is_a_query(source: str) -> bool:
    return source.lower().endswith(".sql")


def _table(source: str, case: Case, flatten: bool = False) -> Table:
    if not _is_a_query(source):
        return read_table(case.path(source), case.decimal_mark, flatten=flatten)
    from idlegap.io.database.queries import Queries  # loads the SQL parser and the driver

    with Queries(case) as queries:
        return queries.table(source)


def _attempts_zone(case: Case) -> ZoneInfo:
    if case.attempts.timezone:
        return ZoneInfo(case.attempts.timezone)
    return case.database_zone if _is_a_query(case.attempts.source or "") else case.zone


def _is_of_traces(source: str, case: Case) -> bool:
    path = case.path(source)
    if not path.is_file():
        return False
    with reporting_file_errors(path), path.open("rb") as file:
        return holds_traces(file)


def read_sources(case: Case, partly: bool, attempts: Table | None = None, pasted: str | None = None) -> Sources:
    """Read every source that the case names.

    With `partly`, an unreadable source is listed as unchecked instead of raising an error. `attempts` is used if the
    case names no table of attempts. If the polls do not show when lookups ran and the case has no table of edits, the
    edit times are read from its database.
    """
    problems: list[str] | None = [] if partly else None
    tables = Tables(case)
    if (source := case.attempts.source) and _is_of_traces(source, case):
        case = case.changed(logs={"paths": [*case.logs.paths, source]})
    elif source or attempts:
        with collect_errors(problems):
            table = attempts if attempts and not source else _table(source or "", case, flatten=True)
            tables.add(table, _attempts_zone(case))
    period = pinned_period(case)
    # The audit takes place after the period ends, so a log index is read to the end of the next period.
    until_the_next = period and replace(period, end=period.before(-1).end)
    parsed = read_logs(case, until_the_next, partly, pasted, tables.logs, tables.add_if_a_table)
    rows = [*tables.by_service(), *([attempts_from_spans(parsed.spans)] if parsed.spans else [])]
    edits, incidents, inputs = Edits(), [], [*parsed.inputs, *tables.inputs]
    with collect_errors(problems):
        if case.logs.edits:
            table = _table(case.logs.edits, case)
            edits = Edits(read_edits(table, case).to_numpy())
            inputs.append(table.origin)
    with collect_errors(problems):
        if case.incidents.path:
            table = read_table(case.path(case.incidents.path), case.decimal_mark)
            incidents = read_incidents(table, case)
            inputs.append(table.origin)
    unchecked = (
        *parsed.unchecked,
        *tables.unchecked,
        *(Unchecked("unreadable", problem) for problem in problems or ()),
    )
    if not case.logs.edits and (case.database.url or case.pipeline.follow) and has_blind_polls(parsed):
        from idlegap.logstash.queries.last_edits import read_last_edits  # loads the SQL parser and the driver

        try:
            since = to_datetime(parsed.table.select(pl.col("time").min()).item(), case.zone)
            edits = Edits(read_last_edits(case, since), are_last_only=True)
        except IdlegapError as error:  # the logs still say what failed
            unchecked = (*unchecked, Unchecked("edits_unread", str(error)))
    return Sources(replace(parsed, inputs=tuple(inputs), unchecked=unchecked), tuple(rows), edits, incidents)
