"""One read-only snapshot of an SQLite file, with its clock frozen."""

import sqlite3
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

from idlegap.core.errors import IdlegapError
from idlegap.core.held import held
from idlegap.io.database.edit_times import HAS_A_TRIGGER, LOCK_WAIT_SECONDS, EditClock, EditTimeUpdate
from idlegap.io.database.session import Replica
from idlegap.io.database.statement import literal
from idlegap.io.tables.as_text import common_type, text_columns
from idlegap.io.tables.packing import Column, pack
from idlegap.io.tables.pieces import Piece, Storage
from idlegap.io.tables.reader import unique_names

PEEKED_ROWS = 100
BATCH_ROWS = 50_000
HELD_BYTES = 32 << 20  # of results; more goes to a temporary file
STEPS_BETWEEN_CHECKS = 100_000  # SQLite instructions between timeout checks: a few milliseconds' worth


class SqliteSession:
    """The `Session` for an SQLite file."""

    dialect, moves_its_clock = "sqlite", False
    utc_now = "datetime('now')"

    def __init__(self, path: Path, timeout_seconds: float) -> None:
        if not path.is_file():
            raise IdlegapError(
                f"{path}: no such file. A database is a mysql:// or postgresql:// URL, or an SQLite file."
            )
        self.path, self.timeout_seconds = path, timeout_seconds
        self.connection = sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True, isolation_level=None)
        self.now = self.frozen_at = time.time()
        self.results: dict[str, list[Piece]] = {}
        self.storage = Storage(HELD_BYTES)

    def begin(self) -> None:
        for step in ("PRAGMA query_only = ON", "BEGIN", "SELECT count(*) FROM sqlite_master"):
            self.rows(step, str(self.path))

    def replica(self) -> Replica | None:
        return None

    def close(self) -> None:
        self.connection.close()

    def move_clock(self, seconds: float) -> None:
        self.frozen_at = self.now + seconds

    @property
    def clock(self) -> dict[str, str]:
        """The literal that replaces 'now' in a statement, since SQLite has no session clock."""
        return {"now": f"'{datetime.fromtimestamp(self.frozen_at, UTC):%Y-%m-%d %H:%M:%S}'"}

    def _run(self, sql: str, name: str, most: int | None = None) -> Iterator[tuple[list[str], list[tuple[Any, ...]]]]:
        """Yield the names of the columns with each batch of rows. There is always a first batch."""
        deadline = time.monotonic() + self.timeout_seconds
        self.connection.set_progress_handler(lambda: time.monotonic() > deadline, STEPS_BETWEEN_CHECKS)
        try:
            cursor = self.connection.execute(sql)
            names, rows = [column[0] for column in cursor.description or ()], islice(cursor, most)
            yield names, list(islice(rows, BATCH_ROWS))
            while batch := list(islice(rows, BATCH_ROWS)):
                yield names, batch
        except sqlite3.Error as error:
            raise IdlegapError(f"{name}: SQLite refused it: {error}.") from None

    def rows(self, sql: str, name: str) -> list[tuple[Any, ...]]:
        return [row for _, batch in self._run(sql, name) for row in batch]

    def _run_typed(
        self, sql: str, name: str, keep: Callable[[pl.DataFrame], Piece], most: int | None = None
    ) -> tuple[dict[str, Column], list[Piece]]:
        """Return the columns and the rows of a result. A column with values of several types is text."""
        pieces: list[Piece] = []
        columns: dict[str, Column] = {}
        for original_names, batch in self._run(sql, name, most):
            by_column = list(zip(*batch, strict=True)) or [()] * len(original_names)
            frame, types = text_columns(unique_names(original_names), by_column)
            pieces.append(keep(frame))
            for (column, kind), original_name in zip(types.items(), original_names, strict=True):
                earlier = columns[column].type if column in columns else "any"
                columns[column] = Column(common_type(earlier, kind), original_name=original_name)
        return columns, pieces

    def text_rows(self, sql: str, name: str) -> tuple[dict[str, Column], list[list[str | None]]]:
        columns, pieces = self._run_typed(sql, name, held)
        return columns, [list(row) for piece in pieces for row in piece().iter_rows()]

    def describe(self, sql: str, name: str) -> dict[str, Column]:
        # Column types can only be inferred from the values, so run the query and keep its result for `packed`.
        columns, self.results[sql] = self._run_typed(sql, name, self.storage.put)
        return columns

    def peek(self, sql: str, name: str) -> dict[str, Column]:
        return self._run_typed(sql, name, held, PEEKED_ROWS)[0]

    def packed(
        self, sql: str, name: str, columns: dict[str, Column], names: list[str], for_documents: bool
    ) -> Iterator[pl.Series]:
        for frame in (piece() for piece in self.results[sql]):
            yield pack(frame[key] for key in names)

    def quoted(self, name: str) -> str:
        """Quote with backticks. In double quotes, SQLite would read an unknown column name as a string."""
        return "`" + name.replace("`", "``") + "`"

    def quoted_table(self, table: str) -> str:
        return ".".join(map(self.quoted, table.split(".")))

    def as_text(self, value: str) -> str:
        return f"CAST({value} AS TEXT)"

    def is_base_table(self, table: str) -> bool:
        name = literal(table, is_number=False, dialect=self.dialect)
        return bool(self.rows(f"SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = {name}", table))

    def _columns_of(self, table: str, condition: str) -> list[str]:
        sql = f"SELECT name FROM pragma_table_info({literal(table, False, self.dialect)}) WHERE {condition}"
        return [name for (name,) in self.rows(sql, table)]

    def primary_key(self, table: str) -> list[str]:
        return self._columns_of(table, "pk")

    def column_of(self, table: str, name: str) -> str | None:
        return next((column for column in self._columns_of(table, "true") if column.lower() == name.lower()), None)

    def is_unique(self, table: str, column: str) -> bool:
        sql = f"SELECT COUNT(*) = COUNT(DISTINCT {self.quoted(column)}) FROM {self.quoted(table)}"
        return bool(self.rows(sql, table)[0][0])

    def declaration(self, table: str, column: str) -> tuple[str, bool]:
        """Return no type and no automatic update, since an SQLite column has neither."""
        return "", False

    def offsets(self) -> tuple[timedelta, timedelta | None]:
        return timedelta(), None

    def knows_zone(self, zone: str) -> bool:
        return False

    def update_triggers(self, table: str) -> list[str]:
        return [name for (name,) in self.rows(_triggers_query(table), table)]

    def update_script(self, update: EditTimeUpdate) -> list[str]:
        start = (
            f"UPDATE {self.quoted_table(update.table)} SET {self.quoted(update.column)} = {_present_as(update.clock)}"
        )
        before, guard = [f"PRAGMA busy_timeout = {LOCK_WAIT_SECONDS * 1000};"], ""
        if not update.may_fire_triggers:
            # Outside a trigger, a failed CHECK is the only error that shows a text of our own.
            check = f'CONSTRAINT "{HAS_A_TRIGGER}" CHECK (name IS NULL)'
            before.append(f"CREATE TEMP TABLE IF NOT EXISTS idlegap_triggers (name {check});")
            before.append(f"INSERT INTO idlegap_triggers {_triggers_query(update.table)};")
            guard = f" AND NOT EXISTS ({_triggers_query(update.table)})"
        return [*before, *(f"{start} WHERE {condition}{guard};" for condition in update.batches)]


def _triggers_query(table: str) -> str:
    """Return a query for the table's triggers that have the word UPDATE before their body."""
    name = literal(table, is_number=False, dialect="sqlite")
    return (
        f"SELECT name FROM sqlite_master WHERE type = 'trigger' AND tbl_name = {name} COLLATE NOCASE "
        "AND upper(sql) GLOB '*[^A-Z_]UPDATE[^A-Z_]*BEGIN*'"
    )


def _present_as(clock: EditClock) -> str:
    """Return SQL for the current time in an edit-time column's format."""
    if not (form := clock.text_form):
        seconds = "CAST(strftime('%s', 'now') AS INTEGER)"
        return seconds if clock.ticks_per_second == 1 else f"{seconds} * {clock.ticks_per_second}"
    moved = f"'now', '{round(clock.offset.total_seconds() / 60):+} minutes'"
    seconds = "%f" + "0" * (clock.decimals - 3) if clock.decimals else "%S"
    return f"strftime('%Y-%m-%d{form.separator}%H:%M:{seconds}{form.suffix}', {moved})"
