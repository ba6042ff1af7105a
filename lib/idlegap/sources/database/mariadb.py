"""One read-only snapshot of MariaDB or MySQL, with its clock frozen."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from typing import Any

import polars as pl
import pymysql
from pymysql.constants import FIELD_TYPE, FLAG
from pymysql.converters import encoders
from pymysql.cursors import SSCursor

from idlegap.model.errors import IdlegapError
from idlegap.model.packing import ESCAPE, ESCAPES, SEPARATOR, Column, pack
from idlegap.model.table import ColumnType
from idlegap.sources.database.address import Address
from idlegap.sources.database.statement import literal, quoted_name, quoted_table
from idlegap.sources.tables.reader import text_of, unique_names

BATCH_ROWS = 100_000
_BINARY, _DUPLICATE_NAME = 63, 1060
_HARMLESS = (1287, 1681, 1365)  # deprecated syntax, and division by zero, which is NULL by the rules
_TYPE_NAMES = {
    code: name for name, code in vars(FIELD_TYPE).items() if name.isupper() and name not in ("CHAR", "INTERVAL")
}
_SQL_NAMES = {"TINY": "TINYINT", "SHORT": "SMALLINT", "INT24": "MEDIUMINT", "LONG": "INT", "LONGLONG": "BIGINT"}
_SQL_NAMES |= {"NEWDECIMAL": "DECIMAL", "NEWDATE": "DATE"}


class MisreadError(IdlegapError):
    """The server cut or misread values, and only warned."""


class RefusedError(IdlegapError):
    def __init__(self, message: str, code: int) -> None:
        super().__init__(message)
        self.code = code


def _column(field: Any) -> Column:
    name = _SQL_NAMES.get(_TYPE_NAMES[field.type_code], _TYPE_NAMES[field.type_code])
    if name in ("DECIMAL", "DATETIME", "TIMESTAMP", "TIME", "DATE"):
        kind: ColumnType = "number" if name == "DECIMAL" else "time"
        return Column(kind, f"{name}({'…,' * (name == 'DECIMAL')}{field.scale})" if field.scale else name)
    if name.endswith("INT") or name in ("DOUBLE", "FLOAT", "BIT", "YEAR"):
        return Column("float" if name == "FLOAT" else "number", name + " ZEROFILL" * bool(field.flags & FLAG.ZEROFILL))
    if name == "NULL":
        return Column("any", name)
    return Column("binary", "BINARY") if field.charsetnr == _BINARY and name != "JSON" else Column("text", "TEXT")


def _is_flag(field: Any) -> bool:
    return field.type_code in (FIELD_TYPE.TINY, FIELD_TYPE.BIT) and field.length == 1


def _as_text(name: str, column: Column) -> str:
    """SQL for a value in the packed form."""
    if column.declared.startswith(("FLOAT", "DOUBLE")):
        value = f"CAST({name} + 0e0 AS CHAR)"  # as text, a FLOAT has only six digits
    elif column.declared == "BIT" or column.declared.endswith("ZEROFILL"):
        value = f"{name} + 0"
    elif column.type == "binary":
        value = f"HEX({name})"
    elif column.type == "text":
        value = f"CONVERT({name} USING utf8mb4)"
        for plain, escaped in ESCAPES.items():
            value = f"REPLACE({value}, '{plain}', '{escaped}')"
    else:
        value = f"CONCAT({name})"
    return f"IFNULL({value}, '{ESCAPE}')"


def _rows_at_hand(connection: Any) -> list[str]:
    """The one-column rows that lie whole in the driver's buffer, taken several times faster than it takes them.

    Whatever is not such a row, be it the end, an error or a long value, is left for the driver.
    """
    try:
        buffer = connection._rfile.peek()
    except OSError as error:
        raise pymysql.OperationalError(2013, str(error)) from None
    rows, start, size = [], 0, len(buffer)
    while start + 5 <= size:
        # Three bytes of length and one of sequence, then the value's own length: one byte, or 0xFC and two.
        end, mark = start + 4 + buffer[start] + (buffer[start + 1] << 8), buffer[start + 4]
        if end > size or buffer[start + 2] or mark == 0xFB or mark > 0xFC:
            break
        rows.append(buffer[start + (7 if mark == 0xFC else 5) : end].decode())
        start = end
    connection._rfile.read(start)
    connection._next_seq_id = (connection._next_seq_id + len(rows)) % 256
    return rows


class MariaSession:
    dialect = "mysql"

    def __init__(self, address: Address, timeout_seconds: float) -> None:
        self.address = address
        self.connection: Any = address.connect(timeout_seconds, conv=encoders)  # no decoders: values stay text
        self.cursor: Any = self.connection.cursor(SSCursor)
        self.server_names: dict[str, list[str] | None] = {}

    def begin(self) -> None:
        for name, value in re.findall(r"(\w+)=('[^']*'|[^,;]*)", self.address.options.get("sessionvariables", "")):
            if name.lower() in ("sql_mode", "time_zone", "group_concat_max_len"):  # these change what a query returns
                self.rows(f"SET SESSION {name} = {literal(value.strip(chr(39)), is_number=True)}", "the URL")
        for step in (
            "SET SESSION sql_select_limit = 18446744073709551615, SESSION net_write_timeout = 600",
            "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY",
            "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY",
        ):
            self.rows(step, str(self.address))
        self.now = float(self.rows("SELECT UNIX_TIMESTAMP(NOW(6))", str(self.address))[0][0])
        self.move_clock(0)

    def close(self) -> None:
        # Left to itself, an unbuffered cursor reads the rest of an abandoned result.
        if self.connection._result is not None:
            self.connection._result.unbuffered_active = False
        self.cursor.connection = None
        if self.connection.open:
            self.connection.close()

    def move_clock(self, seconds: float) -> None:
        self.rows(f"SET timestamp = {self.now + seconds:.6f}", str(self.address))

    @property
    def clock(self) -> dict[str, str]:
        return {}

    @contextmanager
    def _running(self, sql: str, name: str) -> Iterator[SSCursor]:
        try:
            self.cursor.execute(sql)
            yield self.cursor
            if self.cursor.warning_count:
                self._refuse_warnings(name)
        except pymysql.MySQLError as error:
            lost = error.args[0] in (0, 2006, 2013, 1053, 1927)
            words = f"{error.args[-1]} ({error.args[0]})."
            if lost:
                raise IdlegapError(
                    f"{name}: the connection was lost or timed out before the result was whole: {words}"
                ) from None
            raise RefusedError(f"{name}: the database refused it: {words}", error.args[0]) from None

    def _refuse_warnings(self, name: str) -> None:
        total = self.cursor.warning_count
        self.cursor.execute("SHOW WARNINGS")
        warnings = self.cursor.fetchall()
        serious = [one for one in warnings if one[0] != "Note" and int(one[1]) not in _HARMLESS]
        if serious or total > len(warnings):
            _, code, message = (serious or warnings)[0]
            raise MisreadError(f"{name}: the server warned that values were cut or misread: {message} ({code}).")

    def rows(self, sql: str, name: str) -> list[tuple[Any, ...]]:
        with self._running(sql, name) as cursor:
            return list(cursor.fetchall())

    def _columns(self) -> dict[str, Column]:
        fields = self.connection._result.fields
        columns = (replace(_column(field), spelled=field.name, is_flag=_is_flag(field)) for field in fields)
        return dict(zip(unique_names(field.name for field in fields), columns, strict=True))

    def as_written(self, sql: str, name: str) -> tuple[dict[str, Column], list[list[str | None]]]:
        with self._running(sql, name) as cursor:
            columns = self._columns()
            bits = [one.declared == "BIT" for one in columns.values()]
            rows = [
                [
                    text_of(int.from_bytes(value) if bit and value else value)
                    for value, bit in zip(row, bits, strict=True)
                ]
                for row in cursor.fetchall()
            ]
        return columns, rows

    def describe(self, sql: str, name: str) -> dict[str, Column]:
        try:
            with self._running(f"SELECT * FROM ({sql}\n) AS q LIMIT 0", name) as cursor:
                columns = self._columns()
                self.server_names[sql] = [one[0] for one in cursor.description]
                cursor.fetchall()
        except IdlegapError as error:
            if f"({_DUPLICATE_NAME})" not in str(error):
                raise
            # Two columns of one name cannot stand in a derived table.
            self.server_names[sql] = None
            columns = self.as_written(sql, name)[0]
            if any(one.type == "float" for one in columns.values()):
                raise IdlegapError(
                    f"{name}: give each column its own name, so that FLOAT values can be read exactly."
                ) from None
        return columns

    def packed(self, sql: str, name: str, columns: dict[str, Column], names: list[str]) -> Iterator[pl.Series]:
        server_names = self.server_names[sql]
        if server_names is None:
            rows = self.as_written(sql, name)[1]
            frame = pl.DataFrame(rows, schema=dict.fromkeys(columns, pl.String), orient="row")
            yield frame.select(pack(pl.lit(frame[one]) for one in names)).to_series()
            return
        spelled = dict(zip(columns, server_names, strict=True))
        values = ", ".join(_as_text(f"q.{quoted_name(spelled[one])}", columns[one]) for one in names)
        with self._running(f"SELECT CONCAT_WS('{SEPARATOR}', {values}) FROM ({sql}\n) AS q", name) as cursor:
            batch: list[str] = []
            while row := cursor.fetchone():
                if row[0] is None:
                    raise IdlegapError(f"{name}: a row is longer than the server's max_allowed_packet.")
                batch += [row[0], *_rows_at_hand(self.connection)]
                if len(batch) >= BATCH_ROWS:
                    yield pl.Series(batch, dtype=pl.String)
                    batch = []
            yield pl.Series(batch, dtype=pl.String)

    def is_base_table(self, table: str) -> bool:
        schema, _, name = table.rpartition(".")
        sql = (
            "SELECT table_type FROM information_schema.tables WHERE table_schema = "
            f"{literal(schema, False) if schema else 'DATABASE()'} AND table_name = {literal(name, False)}"
        )
        return any(text_of(row[0]) in ("BASE TABLE", "SYSTEM VERSIONED") for row in self.rows(sql, table))

    def primary_key(self, table: str) -> list[str]:
        indexes = self.rows(f"SHOW INDEX FROM {quoted_table(table)}", table)
        return [str(text_of(row[4])) for row in indexes if text_of(row[2]) == "PRIMARY"]

    def has_column(self, table: str, column: str) -> bool:
        return column.lower() in self.as_written(f"SELECT * FROM {quoted_table(table)} LIMIT 0", table)[0]

    def is_unique(self, table: str, column: str) -> bool:
        indexes = self.rows(f"SHOW INDEX FROM {quoted_table(table)}", table)
        unique = [(row[2], str(text_of(row[4])).lower()) for row in indexes if row[1] == "0"]
        return any([name for index, name in unique if index == one] == [column.lower()] for one, _ in unique)

    def declaration(self, table: str, column: str) -> tuple[str, bool]:
        """The column's type, or "generated" if it cannot be set, and whether the server sets it at each update."""
        columns = self.rows(f"SHOW COLUMNS FROM {quoted_table(table)}", table)
        texts = [[(cell.decode() if isinstance(cell, bytes) else str(cell)).lower() for cell in row] for row in columns]
        _, declared, *_, extra = next(row for row in texts if row[0] == column.lower())
        is_computed = re.search(r"(?<!_)generated|persistent", extra)
        return "generated" if is_computed else declared, "on update" in extra

    def offsets(self) -> tuple[timedelta, timedelta | None]:
        """From UTC, of this session's zone and of the server's own."""
        since_utc = "TIMESTAMPDIFF(SECOND, UTC_TIMESTAMP(), {})".format
        in_server_zone = "CONVERT_TZ(UTC_TIMESTAMP(), '+00:00', @@global.time_zone)"
        session, server = self.rows(f"SELECT {since_utc('NOW()')}, {since_utc(in_server_zone)}", str(self.address))[0]
        return timedelta(seconds=int(session)), timedelta(seconds=int(server))
