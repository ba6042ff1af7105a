"""One read-only snapshot of PostgreSQL."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from functools import cache
from itertools import count
from typing import Any

import polars as pl
import psycopg

from idlegap.core.errors import IdlegapError
from idlegap.io.database.edit_times import EditTimeUpdate
from idlegap.io.database.postgres import update_script, values
from idlegap.io.database.postgres.address import Address
from idlegap.io.database.session import BATCH_ROWS, ErrorKind, MisreadError, RefusedError, Replica, Texts
from idlegap.io.database.statement import literal
from idlegap.io.sockets import cut_after
from idlegap.io.tables.packing import SEPARATOR, Column
from idlegap.io.tables.reader import unique_names

GRACE_SECONDS = 1  # lets the server's timeout error arrive first, which says more than a closed socket
_MISREAD = ("22P02", "22007", "22008")  # text that is not a valid number or time
_NO_SUCH_TABLE = "42P01"
# Errors of syntax and names. A missing privilege or function is left out, since it may affect only this account.
_STATEMENT_ERRORS = ("42601", "42702", "42703", "42803", "42804", "42712", "42P10")
# Text formats must not depend on the server's configuration. The idle timeout is off because an audit leaves its
# transaction idle while it reads the index.
_SETTINGS = {
    "DateStyle": "ISO",
    "extra_float_digits": "3",
    "standard_conforming_strings": "on",
    "cursor_tuple_fraction": "1",
    "idle_in_transaction_session_timeout": "0",
}
# Only PostgreSQL 17 and later have this setting.
_NO_TRANSACTION_TIMEOUT = "SELECT set_config(name, '0', true) FROM pg_settings WHERE name = 'transaction_timeout'"
# A standby is current if it is receiving, and has replayed all that it received.
_STANDBY_LAG = """
SELECT CASE WHEN pg_last_wal_receive_lsn() <= pg_last_wal_replay_lsn() AND EXISTS (SELECT FROM pg_stat_wal_receiver)
            THEN 0 ELSE EXTRACT(EPOCH FROM now() - pg_last_xact_replay_timestamp()) END
"""


def _string_literal(value: str) -> str:
    return literal(value, is_number=False, dialect="postgres")


def _error_kind(error: psycopg.Error) -> ErrorKind:
    if error.sqlstate == _NO_SUCH_TABLE:
        return "no_such_table"
    return "statement" if error.sqlstate in _STATEMENT_ERRORS else "other"


def _matching_name(wanted: str, names: list[str]) -> str | None:
    """Return the name that matches exactly, or else the only one that matches in another letter case.

    A case file may give in lower case a name that was created in quotes.
    """
    matches = [name for name in names if name.lower() == wanted.lower()]
    if wanted in matches:
        return wanted
    return matches[0] if len(matches) == 1 else None


class PostgresSession:
    """The `Session` for PostgreSQL."""

    dialect, moves_its_clock = "postgres", False
    utc_now = "(statement_timestamp() AT TIME ZONE 'UTC')"

    def __init__(self, address: Address, timeout_seconds: float, zone: str | None) -> None:
        self.address, self.timeout_seconds, self.zone = address, timeout_seconds, zone
        self.connection, self.sock = address.open()
        self.now = self.moved_seconds = 0.0
        self.server_zone = ""
        self._replica: Replica | None = None
        self.cursor_numbers = count()
        self.type_of = cache(self._type_of)

    def begin(self) -> None:
        name = str(self.address)
        self.rows("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", name)
        self.server_zone = self.rows("SHOW TimeZone", name)[0][0]
        settings = _SETTINGS | {"statement_timeout": f"{self.timeout_seconds:.0f}s"}
        for setting, value in (settings | {"TimeZone": self.zone or self.server_zone}).items():
            self.rows(f"SET LOCAL {setting} = {_string_literal(value)}", name)
        if self.address.search_path:
            self.rows(self.address.search_path, name)
        self.now = float(self.rows("SELECT EXTRACT(EPOCH FROM now())", name)[0][0])
        self.rows(_NO_TRANSACTION_TIMEOUT, name)
        self.rows("SAVEPOINT idlegap", name)
        if self.rows("SELECT pg_is_in_recovery()", name)[0][0]:
            lag = None
            with suppress(RefusedError):  # an Aurora reader lacks these functions
                lag = self.rows(_STANDBY_LAG, name)[0][0]
            self._replica = Replica(None if lag is None else float(lag))

    def close(self) -> None:
        self.connection.close()
        self.sock.close()

    def replica(self) -> Replica | None:
        return self._replica

    def move_clock(self, seconds: float) -> None:
        self.moved_seconds = seconds

    @property
    def clock(self) -> dict[str, str]:
        later = f" + INTERVAL '{self.moved_seconds:.6f} seconds'" if self.moved_seconds else ""
        return {"now": f"(now(){later})", "local now": f"(LOCALTIMESTAMP{later})"}

    def _run(self, sql: str, name: str) -> psycopg.Cursor[tuple[Any, ...]]:
        try:
            with cut_after(self.timeout_seconds + GRACE_SECONDS, self.sock):
                return self.connection.execute(sql.encode())
        except psycopg.Error as error:
            detail = " ".join((error.diag.message_primary or str(error)).split())
            if self.connection.broken or isinstance(error, psycopg.errors.QueryCanceled):
                raise IdlegapError(
                    f"{name}: the connection was lost or timed out before the result was whole: {detail}."
                ) from None
            with suppress(psycopg.Error):  # after an error, the transaction runs nothing until it rolls back
                self.connection.execute("ROLLBACK TO idlegap")
            message = f"{name}: the database refused it: {detail} ({error.sqlstate})."
            if error.sqlstate in _MISREAD:
                raise MisreadError(message) from None
            raise RefusedError(message, _error_kind(error)) from None

    def rows(self, sql: str, name: str) -> list[tuple[Any, ...]]:
        cursor = self._run(sql, name)
        return cursor.fetchall() if cursor.description is not None else []

    def _type_of(self, number: int) -> tuple[str, bool]:
        sql = f"SELECT typname::text, typcategory = 'A' FROM pg_type WHERE oid = {number}"
        name, is_array = self.rows(sql, str(self.address))[0]
        return name, is_array

    def describe(self, sql: str, name: str) -> dict[str, Column]:
        fields = self._run(f"SELECT * FROM ({sql}\n) AS q LIMIT 0", name).description or []
        columns = (values.column_of_type(field.name, *self.type_of(field.type_code), field.scale) for field in fields)
        return dict(zip(unique_names(field.name for field in fields), columns, strict=True))

    def _from_clause(self, sql: str, columns: dict[str, Column]) -> tuple[str, dict[str, str]]:
        """Return a FROM clause for the query, and the alias of each column.

        Columns are aliased by position, since two may have the same name.
        """
        aliases = {name: f"c{position}" for position, name in enumerate(columns)}
        return f"FROM ({sql}\n) AS q({', '.join(aliases.values())})", aliases

    def text_rows(self, sql: str, name: str) -> tuple[dict[str, Column], Texts]:
        columns = self.describe(sql, name)
        source, aliases = self._from_clause(sql, columns)
        texts = ", ".join(values.as_text(aliases[key], column, for_documents=True) for key, column in columns.items())
        return columns, [list(row) for row in self.rows(f"SELECT {texts} {source}", name)]

    def peek(self, sql: str, name: str) -> dict[str, Column]:
        return self.describe(sql, name)

    def packed(
        self, sql: str, name: str, columns: dict[str, Column], names: list[str], for_documents: bool
    ) -> Iterator[pl.Series]:
        source, aliases = self._from_clause(sql, columns)
        texts = ", ".join(values.as_packed(aliases[key], columns[key], for_documents) for key in names)
        cursor = f"idlegap_{next(self.cursor_numbers)}"
        # A function takes at most 100 arguments, and an array any number.
        row = f"array_to_string(ARRAY[{texts}], '{SEPARATOR}')"
        self.rows(f"DECLARE {cursor} NO SCROLL CURSOR FOR SELECT {row} {source}", name)
        while batch := self.rows(f"FETCH {BATCH_ROWS} FROM {cursor}", name):
            yield pl.Series([text for (text,) in batch], dtype=pl.String)
        self.rows(f"CLOSE {cursor}", name)

    def quoted(self, name: str) -> str:
        return '"' + name.replace('"', '""') + '"'

    def quoted_table(self, table: str) -> str:
        schema, _, name = table.rpartition(".")
        where = f"lower(nspname) = lower({_string_literal(schema)})" if schema else "pg_table_is_visible(pg_class.oid)"
        sql = (
            "SELECT nspname::text, relname::text FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace "
            f"WHERE lower(relname) = lower({_string_literal(name)}) AND {where}"
        )
        relations = {}
        for relation_schema, relation in self.rows(sql, table):
            relations[f"{relation_schema}.{relation}" if schema else relation] = (relation_schema, relation)
        # Include the schema, since whoever runs a repair may have another search path.
        matched_name = _matching_name(table, list(relations))
        return ".".join(map(self.quoted, relations[matched_name] if matched_name else table.split(".")))

    def _relation(self, table: str) -> str:
        return f"to_regclass({_string_literal(self.quoted_table(table))})"

    def as_text(self, value: str) -> str:
        return f"concat({value})"

    def is_base_table(self, table: str) -> bool:
        shows_all = "relkind IN ('r', 'p') AND NOT row_security_active(oid)"
        return self.rows(f"SELECT {shows_all} FROM pg_class WHERE oid = {self._relation(table)}", table) == [(True,)]

    def column_of(self, table: str, name: str) -> str | None:
        columns = self.describe(f"SELECT * FROM {self.quoted_table(table)}", table)
        return _matching_name(name, [column.original_name for column in columns.values()])

    def _keys(self, table: str, condition: str) -> list[list[str]]:
        sql = (
            "SELECT ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = indrelid AND attnum = ANY(indkey)) "
            f"FROM pg_index WHERE indrelid = {self._relation(table)} AND indisvalid AND indpred IS NULL "
            f"AND indexprs IS NULL AND {condition}"
        )
        return [names for (names,) in self.rows(sql, table)]

    def primary_key(self, table: str) -> list[str]:
        return next(iter(self._keys(table, "indisprimary")), [])

    def is_unique(self, table: str, column: str) -> bool:
        return [column] in self._keys(table, "indisunique")

    def declaration(self, table: str, column: str) -> tuple[str, bool]:
        """Return a column's type, and False: only a trigger could set the column, and triggers are not analysed."""
        sql = (
            "SELECT format_type(COALESCE(NULLIF(typbasetype, 0), atttypid), NULL), attgenerated <> '' "
            "FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid "
            f"WHERE attrelid = {self._relation(table)} AND attname = {_string_literal(column)}"
        )
        declared, is_generated = self.rows(sql, table)[0]
        names = {
            "timestamp with time zone": "timestamp",
            "timestamp without time zone": "datetime",
            "numeric": "decimal",
        }
        return "generated" if is_generated else names.get(declared, declared), False

    def offsets(self) -> tuple[timedelta, timedelta | None]:
        since_utc = "EXTRACT(EPOCH FROM ({}) - (now() AT TIME ZONE 'UTC'))".format
        in_server_zone = f"now() AT TIME ZONE {_string_literal(self.server_zone)}"
        session, server = self.rows(f"SELECT {since_utc('LOCALTIMESTAMP')}, {since_utc(in_server_zone)}", "its zone")[0]
        return timedelta(seconds=int(session)), timedelta(seconds=int(server))

    def knows_zone(self, zone: str) -> bool:
        return True  # PostgreSQL ships with the time zone database

    def update_triggers(self, table: str) -> list[str]:
        return [name for (name,) in self.rows(update_script.triggers_query(self.quoted_table(table)), table)]

    def update_script(self, update: EditTimeUpdate) -> list[str]:
        table, now = self.quoted_table(update.table), update_script.present_as(update.clock, self.server_zone)
        updates = [f"UPDATE {table} SET {self.quoted(update.column)} = {now} WHERE {one}" for one in update.batches]
        return update_script.script(table, updates, update.may_fire_triggers)
