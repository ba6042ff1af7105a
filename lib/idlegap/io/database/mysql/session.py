"""One read-only snapshot of MariaDB or MySQL, with its clock frozen."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from itertools import chain, islice
from typing import Any

import polars as pl
import pymysql
from pymysql.converters import encoders
from pymysql.cursors import SSCursor

from idlegap.core.errors import IdlegapError
from idlegap.io.database.edit_times import EditTimeUpdate
from idlegap.io.database.mysql import update_script, values
from idlegap.io.database.mysql.address import Address
from idlegap.io.database.session import BATCH_ROWS, ErrorKind, MisreadError, RefusedError, Replica, Texts
from idlegap.io.database.statement import literal
from idlegap.io.tables.as_text import text_of
from idlegap.io.tables.packing import SEPARATOR, Column, pack
from idlegap.io.tables.reader import unique_names

# Warnings about deprecated syntax, character sets and date formats, about a hint inside our derived table, and about
# division by zero, which is defined to give NULL.
_HARMLESS_WARNINGS = (1287, 1681, 3719, 3720, 4095, 4096, 3125, 1365)
_CONNECTION_LOST = (0, 2006, 2013, 1053, 1927, 4031)  # closed, gone away, lost, shut down, killed, or idle for too long
_ERROR_KINDS: dict[int, ErrorKind] = {
    # Syntax, a column that is unknown or ambiguous, a wrong grouping, an unknown alias or function.
    **dict.fromkeys((1052, 1054, 1055, 1056, 1064, 1066, 1111, 1140, 1222, 1241, 1248, 1582), "statement"),
    1146: "no_such_table",
    1060: "repeated_name",
}


@dataclass(frozen=True)
class _IndexedColumn:
    index_name: str
    name: str
    is_unique: bool  # true of the whole index, not of this column alone


class _StreamingCursor(SSCursor):
    def abandon(self) -> None:
        """Discard the unread rows. Otherwise an unbuffered cursor reads them, even from a dead connection."""
        if result := vars(self).get("_result"):
            result.unbuffered_active = False
        self.connection = None  # type: ignore[assignment]


class MariaSession:
    """The `Session` for MariaDB and MySQL."""

    dialect, moves_its_clock = "mysql", True
    utc_now = "UTC_TIMESTAMP()"

    def __init__(self, address: Address, timeout_seconds: float) -> None:
        self.address = address
        self.connection: Any = address.connect(timeout_seconds, conv=encoders)  # no decoders: values stay text
        self.cursor: Any = self.connection.cursor(_StreamingCursor)
        self.now = self.frozen_at = 0.0
        self.unwrapped: set[str] = set()  # statements that cannot be wrapped in a derived table

    def begin(self) -> None:
        for name, value in re.findall(r"(\w+)=('[^']*'|[^,;]*)", self.address.options.get("sessionvariables", "")):
            if name.lower() in ("sql_mode", "time_zone", "group_concat_max_len"):  # these change what a query returns
                unquoted = value.strip("'")
                self.rows(f"SET SESSION {name} = {literal(unquoted, is_number=True)}", "the URL")
        for step in (
            "SET SESSION sql_select_limit = 18446744073709551615, SESSION net_write_timeout = 600",
            "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY",
            "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY",
        ):
            self.rows(step, str(self.address))
        self.now = float(self.rows("SELECT UNIX_TIMESTAMP(NOW(6))", str(self.address))[0][0])
        try:
            self.move_clock(0)
        except RefusedError:  # MariaDB's secure_timestamp can forbid it
            self.moves_its_clock = False

    def close(self) -> None:
        self.cursor.abandon()
        if self.connection.open:
            self.connection.close()

    def replica(self) -> Replica | None:
        name = str(self.address)
        for command in ("SHOW REPLICA STATUS", "SHOW SLAVE STATUS"):  # servers know one word or the other
            with suppress(RefusedError):
                columns, rows = self.text_rows(command, name)
                lags = [
                    value
                    for row in rows
                    for column, value in zip(columns, row, strict=True)
                    if "seconds_behind" in column
                ]
                return Replica(None if None in lags else max(float(str(lag)) for lag in lags)) if lags else None
        # The account may not see replication. A read-only server is nearly always a replica.
        return Replica(None) if str(self.rows("SELECT @@read_only", name)[0][0]) not in ("0", "OFF") else None

    def move_clock(self, seconds: float) -> None:
        self.frozen_at = self.now + seconds
        if self.moves_its_clock:
            self.rows(f"SET timestamp = {self.frozen_at:.6f}", str(self.address))

    @property
    def clock(self) -> dict[str, str]:
        if self.moves_its_clock:
            return {}
        seconds = int(self.frozen_at)
        return {
            **dict.fromkeys(("now", "local now"), f"FROM_UNIXTIME({seconds})"),
            "utc now": f"TIMESTAMP '{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S}'",
            "epoch now": f"({seconds} + 0)",  # a bare number in ORDER BY would be a position
        }

    @contextmanager
    def _running(self, sql: str, name: str) -> Iterator[SSCursor]:
        try:
            self.cursor.execute(sql)
            yield self.cursor
            if self.cursor.warning_count:
                self._check_warnings(name)
        except pymysql.MySQLError as error:
            detail = f"{error.args[-1]} ({error.args[0]})."
            if error.args[0] in _CONNECTION_LOST:
                raise IdlegapError(
                    f"{name}: the connection was lost or timed out before the result was whole: {detail}"
                ) from None
            raise RefusedError(
                f"{name}: the database refused it: {detail}", _ERROR_KINDS.get(error.args[0], "other")
            ) from None

    def _check_warnings(self, name: str) -> None:
        """Raise MisreadError unless every warning of the last statement is known to be harmless."""
        total = self.cursor.warning_count
        self.cursor.execute("SHOW WARNINGS")
        warnings = self.cursor.fetchall()
        serious = [
            warning for warning in warnings if warning[0] != "Note" and int(warning[1]) not in _HARMLESS_WARNINGS
        ]
        if serious or total > len(warnings):
            _, code, message = (serious or warnings)[0]
            raise MisreadError(f"{name}: the server warned that values were cut or misread: {message} ({code}).")

    def rows(self, sql: str, name: str) -> list[tuple[Any, ...]]:
        with self._running(sql, name) as cursor:
            return list(cursor.fetchall())

    def _columns(self) -> dict[str, Column]:
        fields = self.cursor.description
        return dict(zip(unique_names(field[0] for field in fields), map(values.column_of, fields), strict=True))

    def text_rows(self, sql: str, name: str) -> tuple[dict[str, Column], Texts]:
        with self._running(sql, name) as cursor:
            columns, rows = self._columns(), cursor.fetchall()
        for position, key in enumerate(columns):
            columns[key] = values.refined_by_values(columns[key], [row[position] for row in rows])
        bits = [column.declared == "BIT" for column in columns.values()]
        return columns, [
            [
                text_of(int.from_bytes(value) if is_bit and value else value)
                for value, is_bit in zip(row, bits, strict=True)
            ]
            for row in rows
        ]

    def _with_binary_marked(self, sql: str, name: str, columns: dict[str, Column]) -> dict[str, Column]:
        """Mark the binary columns. They have the same type codes as text, so only their character set shows them."""
        strings = [key for key, column in columns.items() if column.declared == "TEXT"]
        if not strings:
            return columns
        charset_calls = ", ".join(f"CHARSET(r.{self.quoted(columns[key].original_name)})" for key in strings)
        row_of_nulls = f"(SELECT 1) AS idlegap LEFT JOIN (SELECT * FROM ({sql}\n) AS q LIMIT 0) AS r ON TRUE"
        charsets = self.rows(f"SELECT {charset_calls} FROM {row_of_nulls}", name)[0]
        binary = (key for key, charset in zip(strings, charsets, strict=True) if charset == "binary")
        return columns | {key: replace(columns[key], type="binary", declared="BINARY") for key in binary}

    def describe(self, sql: str, name: str) -> dict[str, Column]:
        try:
            with self._running(f"SELECT * FROM ({sql}\n) AS q LIMIT 0", name) as cursor:
                columns = self._columns()
                cursor.fetchall()
        except RefusedError as error:
            if error.kind != "repeated_name":
                raise
        else:
            return self._with_binary_marked(sql, name, columns)
        # A derived table cannot have two columns of the same name.
        self.unwrapped.add(sql)
        columns = self.text_rows(sql, name)[0]
        if any(column.type == "float" for column in columns.values()):
            raise IdlegapError(f"{name}: give each column its own name, so that FLOAT values can be read exactly.")
        return columns

    def peek(self, sql: str, name: str) -> dict[str, Column]:
        return self.describe(sql, name)

    def packed(
        self, sql: str, name: str, columns: dict[str, Column], names: list[str], for_documents: bool
    ) -> Iterator[pl.Series]:
        if sql in self.unwrapped:
            frame = pl.DataFrame(self.text_rows(sql, name)[1], schema=dict.fromkeys(columns, pl.String), orient="row")
            yield pack(frame[key] for key in names)
            return
        texts = ", ".join(
            values.as_packed(f"q.{self.quoted(columns[key].original_name)}", columns[key]) for key in names
        )
        # As bytes, which the driver passes on untouched.
        row = f"CAST(CONCAT_WS('{SEPARATOR}', {texts}) AS BINARY)"
        with self._running(f"SELECT {row} FROM ({sql}\n) AS q", name) as cursor:
            rows = chain.from_iterable(iter(cursor.read_next, None))
            while len(batch := pl.Series(list(islice(rows, BATCH_ROWS)), dtype=pl.Binary)):
                if batch.has_nulls():
                    raise IdlegapError(f"{name}: a row is longer than the server's max_allowed_packet.")
                yield batch.cast(pl.String)
            cursor.fetchone()  # `read_next` does not update the cursor's warning count, but this does

    def quoted(self, name: str) -> str:
        return "`" + name.replace("`", "``") + "`"

    def quoted_table(self, table: str) -> str:
        return ".".join(map(self.quoted, table.split(".")))

    def as_text(self, value: str) -> str:
        return f"CAST({value} AS CHAR)"

    def is_base_table(self, table: str) -> bool:
        schema, name = update_script.schema_and_name(table)
        sql = f"SELECT table_type FROM information_schema.tables WHERE table_schema = {schema} AND table_name = {name}"
        return any(text_of(row[0]) in ("BASE TABLE", "SYSTEM VERSIONED") for row in self.rows(sql, table))

    def _indexed_columns(self, table: str) -> list[_IndexedColumn]:
        rows = self.rows(f"SHOW INDEX FROM {self.quoted_table(table)}", table)
        return [
            _IndexedColumn(str(text_of(index)), str(text_of(name)), is_unique=non_unique == "0")
            for _, non_unique, index, _, name, *_ in rows
        ]

    def primary_key(self, table: str) -> list[str]:
        return [column.name for column in self._indexed_columns(table) if column.index_name == "PRIMARY"]

    def column_of(self, table: str, name: str) -> str | None:
        columns = self.text_rows(f"SELECT * FROM {self.quoted_table(table)} LIMIT 0", table)[0].values()
        return next((column.original_name for column in columns if column.original_name.lower() == name.lower()), None)

    def _unique_index(self, table: str, column: str) -> str | None:
        """Return the name of a unique index on this column alone."""
        unique_indexes: dict[str, list[str]] = {}
        for indexed in self._indexed_columns(table):
            if indexed.is_unique:
                unique_indexes.setdefault(indexed.index_name, []).append(indexed.name.lower())
        return next((name for name, columns in unique_indexes.items() if columns == [column.lower()]), None)

    def is_unique(self, table: str, column: str) -> bool:
        return self._unique_index(table, column) is not None

    def _declarations(self, table: str) -> dict[str, tuple[str, str]]:
        """Return each column's type and its extra attributes, all in lower case."""
        columns = self.rows(f"SHOW COLUMNS FROM {self.quoted_table(table)}", table)
        texts = [[(cell.decode() if isinstance(cell, bytes) else str(cell)).lower() for cell in row] for row in columns]
        return {name: (declared, extra) for name, declared, *_, extra in texts}

    def declaration(self, table: str, column: str) -> tuple[str, bool]:
        declared, extra = self._declarations(table)[column.lower()]
        is_computed = re.search(r"(?<!_)generated|persistent", extra)
        return "generated" if is_computed else declared, "on update" in extra

    def offsets(self) -> tuple[timedelta, timedelta | None]:
        since_utc = "TIMESTAMPDIFF(SECOND, UTC_TIMESTAMP(), {})".format
        in_server_zone = "CONVERT_TZ(UTC_TIMESTAMP(), '+00:00', @@global.time_zone)"
        session, server = self.rows(f"SELECT {since_utc('NOW()')}, {since_utc(in_server_zone)}", str(self.address))[0]
        return timedelta(seconds=int(session)), timedelta(seconds=int(server))

    def knows_zone(self, zone: str) -> bool:
        sql = f"SELECT CONVERT_TZ('2026-01-01', '+00:00', {literal(zone, is_number=False)})"
        return self.rows(sql, "the time zone")[0][0] is not None

    def update_triggers(self, table: str) -> list[str]:
        return [str(text_of(name)) for (name,) in self.rows(update_script.triggers_query(table), table)]

    def update_script(self, update: EditTimeUpdate) -> list[str]:
        # The server stamps every ON UPDATE column, unless the statement gives that column a value.
        stamped = (name for name, (_, extra) in self._declarations(update.table).items() if "on update" in extra)
        kept = [self.quoted(name) for name in stamped if name != update.column.lower()]
        assignments = [f"{self.quoted(update.column)} = {update_script.present_as(update.clock)}"]
        assignments += [f"{name} = {name}" for name in kept]
        # Without the hint, the server may scan a small table, and lock every row that it passes.
        index = self.quoted(str(self._unique_index(update.table, update.key)))
        start = f"UPDATE {self.quoted_table(update.table)} FORCE INDEX ({index}) SET {', '.join(assignments)}"
        version = str(text_of(self.rows("SELECT VERSION()", update.table)[0][0]))
        updates = [f"{start} WHERE {condition}" for condition in update.batches]
        return update_script.script(update.table, updates, update.may_fire_triggers, version)
