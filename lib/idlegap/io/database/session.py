"""The interfaces that each kind of database implements. Dialect-specific SQL stays in the implementations."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Literal, Protocol

import polars as pl

from idlegap.core.errors import IdlegapError
from idlegap.io.database.edit_times import EditTimeUpdate
from idlegap.io.sockets import Peer
from idlegap.io.tables.packing import Column

BATCH_ROWS = 100_000
Texts = list[list[str | None]]
ErrorKind = Literal["statement", "no_such_table", "repeated_name", "other"]


class MisreadError(IdlegapError):
    """The server truncated a value, or could not convert it to its column's type."""


class RefusedError(IdlegapError):
    """The database rejected a statement. The error also records what kind of problem it was."""

    def __init__(self, message: str, kind: ErrorKind) -> None:
        super().__init__(message)
        self.kind = kind


@dataclass(frozen=True)
class Replica:
    """A database that copies another, and so may lack its latest changes."""

    lag_seconds: float | None  # None if the server does not tell this account


class Session(Protocol):
    """A read-only snapshot of a database, with the current time frozen.

    A method that runs SQL takes a `name`, which identifies the statement in error messages.
    """

    dialect: str  # as sqlglot names it
    moves_its_clock: bool  # if False, `move_clock` affects a statement's own text but not views or functions
    now: float  # the start of the snapshot, in seconds since 1970

    def begin(self) -> None:
        """Start the snapshot, and freeze the current time."""

    def close(self) -> None: ...

    def replica(self) -> Replica | None:
        """Return how far the server lags if it is a replica, and otherwise None."""

    def move_clock(self, seconds: float) -> None:
        """Make later statements see a current time that is `seconds` after the start of the snapshot."""

    @property
    def clock(self) -> dict[str, str]:
        """The SQL to substitute for `NOW()` and its like in a statement. Empty if the server's clock can be set."""

    def rows(self, sql: str, name: str) -> list[tuple[Any, ...]]:
        """Run SQL, and return its rows as the driver gives them."""

    def text_rows(self, sql: str, name: str) -> tuple[dict[str, Column], Texts]:
        """Run a small query, and return its columns and its rows as text."""

    def describe(self, sql: str, name: str) -> dict[str, Column]:
        """Return a query's columns, by their unique lower-case names."""

    def peek(self, sql: str, name: str) -> dict[str, Column]:
        """Return a query's columns without running all of it. Their types may be those of its first rows only."""

    def packed(
        self, sql: str, name: str, columns: dict[str, Column], names: list[str], for_documents: bool
    ) -> Iterator[pl.Series]:
        """Yield the columns `names` in batches of packed rows. `columns` must come from `describe`.

        With `for_documents`, a boolean is 1 or 0 and an array is JSON. Otherwise each has the server's text format.
        """

    def quoted(self, name: str) -> str:
        """Quote an identifier."""

    def quoted_table(self, table: str) -> str:
        """Quote a table name, which may include its schema."""

    def as_text(self, value: str) -> str:
        """Return SQL that converts an expression to text."""

    def is_base_table(self, table: str) -> bool:
        """Return whether this is a real table whose rows are all visible, as opposed to a view or a filtered table."""

    def column_of(self, table: str, name: str) -> str | None:
        """Return a column's name in the table's own letter case, or None if the table has no such column."""

    def primary_key(self, table: str) -> list[str]: ...

    def is_unique(self, table: str, column: str) -> bool:
        """Return whether this column alone is known to be unique in the table."""

    def declaration(self, table: str, column: str) -> tuple[str, bool]:
        """Return a column's type, as in `EditColumn.declared`, and whether the server sets it at each update."""

    def offsets(self) -> tuple[timedelta, timedelta | None]:
        """Return the UTC offsets of the session's time zone and of the server's."""

    def knows_zone(self, zone: str) -> bool:
        """Return whether the server can convert times to this named zone."""

    def update_triggers(self, table: str) -> list[str]:
        """Return the names of the triggers that an UPDATE of the table fires, as far as this account can see."""

    def update_script(self, update: EditTimeUpdate) -> list[str]:
        """Return the statements for a person to run. They work in any session's time zone.

        Each batch commits by itself, and gives up on a lock. Unless triggers may fire, the script looks for them when
        it is run. If it finds one, it changes nothing, even in a client that goes on after an error.
        """

    @property
    def utc_now(self) -> str:
        """SQL for the current time in UTC."""


@dataclass(frozen=True)
class OpenConnection:
    """A client's connection, as the server lists it."""

    number: int  # the server's id for the connection
    user: str
    idle_seconds: int


@dataclass(frozen=True)
class ConnectionList:
    """A way to list a server's open connections repeatedly."""

    sample: Callable[[], list[OpenConnection]]
    has_every_account: bool  # whether the list includes other users' connections


class Server(Peer, Protocol):
    """A database server, which can be queried, probed and drilled."""

    @property
    def database(self) -> str | None: ...

    def session(self, timeout_seconds: float, zone: str | None) -> Session:
        """Connect, and return a session that has not begun yet."""

    def connection_list(self) -> AbstractContextManager[ConnectionList]:
        """Open a connection from which to watch the server's other connections."""

    def set_limit_sql(self, seconds: float) -> str:
        """Return the statement that an administrator would run to change the idle limit."""

    def irreversible_row_count(self, statement: str, session: Session) -> int | None:
        """Return how many rows an UPDATE would change if its table cannot roll back, and otherwise None."""

    def edit(self, statement: str, timeout_seconds: float) -> None:
        """Run the drill's edit. It is committed only if it changes exactly one row or is a CALL."""


def row_count_error(changed: int, is_permanent: bool) -> IdlegapError:
    """Return the error for a drill edit that did not change exactly one row."""
    undone = "and its table cannot roll that back" if is_permanent else "so it was rolled back"
    return IdlegapError(
        f"The drill's statement changed {changed} rows, {undone}. It must change one, every time: "
        "UPDATE products SET updated_at = CURRENT_TIMESTAMP(6) WHERE id = ..."
    )


def is_a_call(statement: str) -> bool:
    """Return whether the statement calls a stored procedure."""
    return statement.lstrip()[:4].upper() == "CALL"
