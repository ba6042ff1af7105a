"""Changes to one table, from the server's binary log."""

import logging
import secrets
from datetime import UTC, datetime
from statistics import median
from typing import Any

import polars as pl
import pymysql
from pymysql.constants import FIELD_TYPE
from pymysqlreplication import BinLogStreamReader
from pymysqlreplication.event import NotImplementedEvent, QueryEvent, XidEvent
from pymysqlreplication.row_event import DeleteRowsEvent, UpdateRowsEvent, WriteRowsEvent

from idlegap.model.case import Case
from idlegap.model.errors import IdlegapError, suggest
from idlegap.model.progress import progress
from idlegap.sources.database.address import Address

logging.getLogger("pymysqlreplication").setLevel(logging.ERROR)  # it advises settings that we do not need
CHANGES: dict[str, Any] = {"key": pl.String, "changed": pl.Float64, "committed": pl.Float64, "deleted": pl.Boolean}
_TIMESTAMPS = (FIELD_TYPE.TIMESTAMP, 17)  # 17 is the log's TIMESTAMP2; both are kept in UTC
_COMPRESSED = (40, *range(166, 172))  # MySQL's compressed transaction, and MariaDB's compressed rows
SMALLEST_ZONE_SECONDS = 890


def read_binlog(address: Address, table: str, case: Case) -> pl.DataFrame:
    try:
        with address.connect(case.database.timeout_seconds) as connection, connection.cursor() as cursor:
            cursor.execute("SELECT @@log_bin, @@global.binlog_format")
            if cursor.fetchone() != (1, "ROW"):
                raise IdlegapError(f"{address}: reading changes needs log_bin and binlog_format=ROW.")
            cursor.execute("SHOW BINARY LOGS")
            first_file = cursor.fetchone()[0]
        changes = _changes(address, table, first_file, case)
    except pymysql.MySQLError as error:
        raise IdlegapError(
            f"{address}: the binary log could not be read: {error.args[-1]}. It needs REPLICATION SLAVE and BINLOG "
            "MONITOR."
        ) from None
    if not changes:
        raise IdlegapError(f"{address}: the binary log holds no committed change to '{table}'.")
    frame = pl.DataFrame(changes, schema=CHANGES, orient="row")
    lags = [committed - changed for _, changed, committed, deleted in changes if not deleted] or [0]
    # One edit may be dated ahead, and any may be slow. Most ahead, or all behind, is the wrong zone.
    if median(lags) < -SMALLEST_ZONE_SECONDS or min(lags) > SMALLEST_ZONE_SECONDS:
        raise IdlegapError(
            f"{address}: read in {case.database_zone}, {case.catalog.updated_at} is {abs(median(lags)) / 3600:.1f} h "
            "away from its commits. Give the column's timezone under [database]."
        )
    return frame


def _changes(address: Address, table: str, first_file: str, case: Case) -> list[tuple[str, float, float, bool]]:
    stream = BinLogStreamReader(
        address.settings(case.database.timeout_seconds) | {"db": address.database},
        server_id=2**31 + secrets.randbelow(2**30),  # a replica with the same id would be disconnected
        log_file=first_file,
        log_pos=4,
        resume_stream=True,
        only_events=[WriteRowsEvent, UpdateRowsEvent, DeleteRowsEvent, XidEvent, QueryEvent, NotImplementedEvent],
        filter_non_implemented_events=False,
        only_schemas=[address.database] if address.database else None,
        only_tables=[table],
        use_column_name_cache=True,
        enable_logging=False,
    )
    changes: list[tuple[str, float, float, bool]] = []
    uncommitted: list[tuple[str, float, bool]] = []
    try:
        with progress("binary log", unit="events") as bar:
            for event in stream:
                bar.update()
                if event.event_type in _COMPRESSED:
                    raise IdlegapError(
                        f"{address}: the binary log has compressed rows, which cannot be read. Give a table of changes."
                    )
                # A table without transactions ends its changes with the word.
                if isinstance(event, XidEvent) or (isinstance(event, QueryEvent) and event.query == "COMMIT"):
                    second = event.timestamp
                    changes += [(key, at, min(max(at, second), second + 1), gone) for key, at, gone in uncommitted]
                    uncommitted = []
                elif not isinstance(event, QueryEvent | NotImplementedEvent):
                    uncommitted += [
                        _change(event, row.get("after_values") or row["values"], case) for row in event.rows
                    ]
    finally:
        stream.close()
    return changes


def _change(event: Any, values: dict[str, Any], case: Case) -> tuple[str, float, bool]:
    values = {name.lower(): value for name, value in values.items()}
    key, updated_at = case.catalog.key.lower(), case.catalog.updated_at.lower()
    for name in (key, updated_at):
        if name not in values:
            raise IdlegapError(f"The binary log has no column '{name}' for {event.table}. {suggest(name, values)}")
    deleted, edited = isinstance(event, DeleteRowsEvent), values[updated_at]
    if deleted or not isinstance(edited, datetime):
        return str(values[key]), float(event.timestamp), deleted
    in_utc = any(one.type in _TIMESTAMPS for one in event.columns if (one.name or "").lower() == updated_at)
    return str(values[key]), edited.replace(tzinfo=UTC if in_utc else case.database_zone).timestamp(), False
