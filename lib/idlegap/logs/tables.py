"""Collects the tables among the inputs of a diagnosis."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import IO
from zoneinfo import ZoneInfo

import polars as pl

from idlegap.core.case import Case
from idlegap.core.errors import FaultyTableError, IdlegapError
from idlegap.core.inputs import Input
from idlegap.core.status import Unchecked
from idlegap.io.tables.table import Table
from idlegap.logs.answers import HAS_FAILED
from idlegap.logs.observations import Kind, LogFile
from idlegap.logs.parsing.exports import holds_log_lines, logs_in_export
from idlegap.logs.parsing.layouts import Clock
from idlegap.logs.parsing.table_files import is_an_export, table_in, table_suffix
from idlegap.logs.services.from_table import pooled, read_attempts
from idlegap.logs.services.groups import name_for_all


class Tables:
    """A collector of tables. Each is read as attempts, or as the log lines that a log service exported."""

    def __init__(self, case: Case) -> None:
        self.case = case
        self.attempts: dict[tuple[str, ...], list[pl.DataFrame]] = defaultdict(list)  # by folder and headings
        self.logs: list[LogFile] = []
        self.inputs: list[Input] = []
        self.unchecked: list[Unchecked] = []

    def _attempts_or_logs(self, table: Table, zone: ZoneInfo) -> pl.DataFrame | list[LogFile]:
        """An export's lines come first: its rows are not all attempts, and its `status` is often a log level."""
        logs = []
        if holds_log_lines(table) and not self.case.attempts.failed:
            logs = list(logs_in_export(table, self.case, zone))
            if any(log.observations["kind"].is_in([Kind.REQUESTS, Kind.POLLS, Kind.LOOKUPS]).any() for log in logs):
                return logs
        try:
            return read_attempts(table, self.case, zone)
        except IdlegapError:
            if logs:
                return logs
            raise

    def _keep(self, table: Table, read: pl.DataFrame | list[LogFile]) -> None:
        if table.origin.fingerprint in (known.fingerprint for known in self.inputs):
            return
        self.inputs.append(table.origin)
        if table.is_partial:
            self.unchecked.append(Unchecked("partial_export", table.origin.name))
        if isinstance(read, list):
            self.logs += read
            return
        self.attempts[str(PurePosixPath(table.name).parent), *table.types].append(read)
        if without_a_time := len(table.frame) - len(read):
            self.unchecked.append(Unchecked("rows_passed_over", table.origin.name, without_a_time))

    def add(self, table: Table, zone: ZoneInfo) -> None:
        self._keep(table, self._attempts_or_logs(table, zone))

    def add_if_a_table(self, label: str, file: IO[bytes], clock: Clock) -> bool:
        """Read a file among the logs if it is an export, or a table with successes. Return whether it was."""
        if (suffix := table_suffix(label, file)) is None:
            return False
        try:
            table = table_in(label, file, suffix, self.case)
            read = self._attempts_or_logs(table, ZoneInfo(clock.zone))
        except IdlegapError as error:
            # As a log, an export's one long line could pass for one request.
            if isinstance(error, FaultyTableError) or is_an_export(file):
                raise
            return False
        if isinstance(read, pl.DataFrame) and read.select(HAS_FAILED.all()).item():
            return False  # it may be anyone's list of errors
        self._keep(table, read)
        return True

    def by_service(self) -> Iterator[pl.DataFrame]:
        """Yield the attempts. Tables with the same headings in one folder are of one service's hosts."""
        for tables in self.attempts.values():
            name = name_for_all([rows["file"][0] for rows in tables])
            if len(tables) > 1:
                self.unchecked.append(Unchecked("pooled", name, len(tables)))
            yield pooled(tables, name) if len(tables) > 1 else tables[0]
