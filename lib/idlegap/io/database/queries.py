"""Reads rows from a source, which is either a table file or a .sql file to run on the case's database."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import polars as pl

from idlegap.core.case import Case, LookupSettings
from idlegap.core.errors import IdlegapError
from idlegap.core.inputs import Input
from idlegap.core.progress import progress
from idlegap.io.database.engines import dialect_of, is_server, server_at
from idlegap.io.database.session import BATCH_ROWS, MisreadError, Replica, Server, Session, Texts
from idlegap.io.database.sqlite import SqliteSession
from idlegap.io.database.statement import TRACKED, WATERMARK, Statement, literal
from idlegap.io.files import describe, read_text
from idlegap.io.tables.grid import ReadOptions
from idlegap.io.tables.packing import Column, pack, unpack
from idlegap.io.tables.reader import read_table
from idlegap.io.tables.table import NUMBER, Table

INITIAL_WATERMARK = "1970-01-01 00:00:00"
PARENT = "idlegap parent"  # the column that ties the rows of a per-product lookup to their product
_WATERMARK_QUANTILES = (0.5, 0.9, 1)  # the middle of the rows, near their end, and their end


def is_statement(source: str) -> bool:
    """Return whether a source is a .sql file."""
    return source.lower().endswith(".sql")


@dataclass(frozen=True)
class QueryRows:
    """The rows of a query, fetched on demand."""

    session: Session
    sql: str
    name: str
    columns: dict[str, Column]
    origin: Input

    def with_sql(self, sql: str) -> Self:
        """Return the rows of other SQL, under the same name."""
        return replace(self, sql=sql, columns=self.session.describe(sql, self.name))

    def packed(self, names: list[str], for_documents: bool = False) -> Iterator[pl.Series]:
        """Yield these columns in batches of packed rows, with a progress bar."""
        with progress(self.origin.name) as bar:
            for batch in self.session.packed(self.sql, self.name, self.columns, names, for_documents):
                bar.update(len(batch))
                yield batch

    def unpacked(self, names: list[str]) -> Iterator[pl.DataFrame]:
        return (unpack(batch, names) for batch in self.packed(names))

    def frames(self) -> Iterator[pl.DataFrame]:
        """Fetch the rows as one or more frames of text."""
        names, is_empty = list(self.columns), True
        for batch in self.packed(names, for_documents=True):
            is_empty = False
            yield unpack(batch, names)
        if is_empty:
            yield pl.DataFrame(schema=dict.fromkeys(names, pl.String))

    @property
    def header(self) -> Table:
        """The result as a table with no rows."""
        types = {name: column.type_for_documents for name, column in self.columns.items()}
        return Table(self.name, pl.DataFrame(schema=dict.fromkeys(types, pl.String)), types, self.origin)

    def frame(self) -> pl.DataFrame:
        """Fetch all the rows as a frame of text."""
        return pl.concat(self.frames())


@dataclass(frozen=True)
class FileRows:
    """The rows of a table file, with the same interface as a query's rows."""

    table: Table

    @property
    def columns(self) -> dict[str, Column]:
        return {name: Column(kind, numerals=self.table.numerals.get(name)) for name, kind in self.table.types.items()}

    @property
    def origin(self) -> Input:
        return self.table.origin

    def packed(self, names: list[str]) -> Iterator[pl.Series]:
        return map(pack, self.unpacked(names))

    def unpacked(self, names: list[str]) -> Iterator[pl.DataFrame]:
        return pl.DataFrame([self.table.frame[name] for name in names]).iter_slices(BATCH_ROWS)


class Queries(ExitStack):
    """Reads a case's sources, and connects to the database when a statement first needs it.

    All statements share one snapshot, which ends with the `with` block.
    """

    def __init__(self, case: Case, server: Server | None = None) -> None:
        super().__init__()
        self.case, self.server = case, server
        self.unsaved: dict[str, str] = {}  # in-memory statements, each under a name that ends in .sql
        self.narrowing: dict[str, Callable[[QueryRows], str]] = {}  # by source: gives SQL for only some of its rows

    def __enter__(self) -> Self:
        return self

    @cached_property
    def session(self) -> Session:
        url, timeout = self.case.database.url, self.case.database.timeout_seconds
        if not url:
            raise IdlegapError("A .sql file needs a database to run on. Give --db, or url under [database].")
        if is_server(url):
            self.server = self.server or server_at(url)
            session = self.server.session(timeout, self.case.database.timezone)
        else:
            session = SqliteSession(self.case.path(url), timeout)
        self.callback(session.close)
        session.begin()
        return session

    @property
    def replica(self) -> Replica | None:
        """How current the database is if it is a replica. None for a primary, or if no statement was run."""
        return self.session.replica() if "session" in vars(self) else None

    @property
    def database_name(self) -> str:
        """The database's address without its login, or the name of its file. Empty if no statement was run."""
        return str(self.server or self.case.database.url) if "session" in vars(self) else ""

    def statement(self, source: str) -> Statement:
        """Read and check the statement in a .sql file, or the one under this name in `unsaved`."""
        path = self.case.path(source)
        dialect = dialect_of(self.case.database.url)
        if source in self.unsaved:
            return Statement.parse(self.unsaved[source], source, dialect)
        return Statement.parse(read_text(path), str(path), dialect)

    def bound(self, statement: Statement, last_value: str) -> str:
        """Return the statement's SQL with the watermark and the session's current time filled in."""
        watermark = literal(last_value, bool(re.fullmatch(NUMBER, last_value)), self.session.dialect)
        return statement.bound({WATERMARK: watermark, **self.session.clock})

    def initial_watermark(self, statement: Statement) -> str:
        """Return the watermark for a full load: the date 1970-01-01, or 0 if only that returns rows.

        Both are tried, since comparing a numeric column with a date causes a warning or matches nothing.
        """
        if WATERMARK in statement.parameters:
            for start in (INITIAL_WATERMARK, "0"):
                with suppress(MisreadError):
                    if self._has_rows(self.bound(statement, start), statement.name):
                        return start
        return INITIAL_WATERMARK

    def _has_rows(self, sql: str, name: str) -> bool:
        try:
            return bool(self.session.rows(f"SELECT 1 FROM ({sql}\n) AS q LIMIT 1", name))
        except MisreadError:
            raise
        except IdlegapError:  # duplicate column names, or an error that the unwrapped query will raise again
            return bool(self.session.rows(sql, name))

    def watermarks_in(self, source: str, last_value: str | None) -> list[str]:
        """Return sample watermarks from a statement's data: the median, the 90th percentile and the maximum.

        The list is empty if the watermark's values cannot be read.
        """
        statement = self.statement(source)
        start = last_value or self.initial_watermark(statement)
        tracked = statement.tracked(is_number=bool(re.fullmatch(NUMBER, start)))
        for candidate, column in ((tracked, TRACKED), (statement, statement.watermark_column)):
            if candidate and column:
                with suppress(IdlegapError):  # the result then says that no watermark was tried
                    return self._quantiles_of(self.bound(candidate, start), column, statement.name)
        return []

    def _quantiles_of(self, sql: str, column: str, name: str) -> list[str]:
        session, rows = self.session, f"FROM ({sql}\n) AS q"
        quoted = session.quoted(column)
        count = int(session.rows(f"SELECT COUNT({quoted}) {rows}", name)[0][0])
        last_offset = max(count - 1, 0)
        ordered = f"SELECT {quoted} {rows} WHERE {quoted} IS NOT NULL ORDER BY 1 LIMIT 1"
        values: list[str] = []
        for quantile in _WATERMARK_QUANTILES:
            _, result_rows = session.text_rows(f"{ordered} OFFSET {int(last_offset * quantile)}", name)
            values += [value for (value,) in result_rows if value]
        return list(dict.fromkeys(values))

    def rows(
        self, source: str, last_value: str | None = None, options: ReadOptions | None = None
    ) -> QueryRows | FileRows:
        """Return a source's rows. A statement starts from the watermark `last_value`, or else does a full load."""
        if is_statement(source):
            return self.query_rows(source, last_value)
        return FileRows(read_table(self.case.path(source), self.case.decimal_mark, options))

    def query_rows(self, source: str, last_value: str | None = None) -> QueryRows:
        """Return the rows of the statement in a .sql file."""
        statement = self.statement(source)
        sql = self.bound(statement, last_value or self.initial_watermark(statement))
        origin = Input(source, "") if source in self.unsaved else describe(self.case.path(source))
        if source not in self.narrowing:
            return replace(self.unnamed_rows(sql, statement.name), origin=origin)
        rows = replace(self.peeked_rows(sql, statement.name), origin=origin)
        return rows.with_sql(self.narrowing[source](rows))

    def unnamed_rows(self, sql: str, name: str) -> QueryRows:
        """Return the rows of SQL that comes from no file. `name` identifies it in error messages."""
        return QueryRows(self.session, sql, name, self.session.describe(sql, name), Input(name, ""))

    def peeked_rows(self, sql: str, name: str) -> QueryRows:
        """Return rows that show only their columns. To fetch any, call `with_sql` on them."""
        return QueryRows(self.session, sql, name, self.session.peek(sql, name), Input(name, ""))

    def read(self, sql: str, name: str) -> tuple[pl.DataFrame, dict[str, Column]]:
        """Run SQL, and return its rows as text with a description of each column."""
        rows = self.unnamed_rows(sql, name)
        return rows.frame(), rows.columns

    def table(self, source: str) -> Table:
        """Read a whole source as a table."""
        rows = self.rows(source)
        if isinstance(rows, FileRows):
            return rows.table
        frame = rows.frame()
        return replace(rows.header, frame=frame)

    def runs_for_each_product(self, lookup: LookupSettings) -> bool:
        """Return whether a lookup is a statement with parameters, which each product's row fills in."""
        return is_statement(lookup.source) and bool(self.statement(lookup.source).parameters - {WATERMARK})

    def lookup(self, lookup: LookupSettings, products: Table) -> tuple[Table, LookupSettings]:
        """Run a lookup once for each product. Return all its rows, and the settings that join them to the products."""
        statement = self.statement(lookup.source)
        key = products.column(self.case.catalog.key, "--key")
        parameter_columns = {
            name: self._parameter_column(name, lookup, products, statement) for name in statement.parameters
        }
        session, rows = self.session, []
        columns: dict[str, Column] = {}
        with progress(statement.name, len(products.frame), "products") as bar:
            for row in products.frame.iter_rows(named=True):
                values = {
                    name: literal(row[column], products.types[column] == "number", session.dialect)
                    for name, column in parameter_columns.items()
                }
                result_columns, result_rows = self.exact_rows(statement.bound(values | session.clock), statement.name)
                columns |= {
                    name: column
                    for name, column in result_columns.items()
                    if name not in columns or column.type != "any"
                }
                rows += [[*texts, row[key]] for texts in result_rows]
                bar.update()
        frame = pl.DataFrame(rows, schema=dict.fromkeys([*columns, PARENT], pl.String), orient="row")
        types = {name: column.type_for_documents for name, column in columns.items()} | {PARENT: products.types[key]}
        table = Table(statement.name, frame, types, describe(self.case.path(lookup.source)))
        return table, lookup.model_copy(update={"key": PARENT, "parent": key})

    def exact_rows(self, sql: str, name: str) -> tuple[dict[str, Column], Texts]:
        """Run a small query, and return its columns and its rows as text at full precision.

        MySQL prints a FLOAT with only six digits, so a result that has one is fetched a second time in packed form.
        """
        columns, rows = self.session.text_rows(sql, name)
        if not rows or all(column.type != "float" for column in columns.values()):
            return columns, rows
        columns, names = self.session.describe(sql, name), list(columns)
        batches = self.session.packed(sql, name, columns, names, for_documents=True)
        return columns, [list(row) for batch in batches for row in unpack(batch, names).iter_rows()]

    def _parameter_column(self, parameter: str, lookup: LookupSettings, products: Table, statement: Statement) -> str:
        """Return the product column that supplies a lookup's parameter.

        A lone parameter that is not configured and matches no column takes the parent column, or else the key.
        """
        column = lookup.parameters.get(parameter, parameter)
        if (
            column.lower() not in products.types
            and parameter not in lookup.parameters
            and len(statement.parameters) == 1
        ):
            column = lookup.parent or self.case.catalog.key
        return products.column(column, f"for :{parameter} in {statement.name}")
