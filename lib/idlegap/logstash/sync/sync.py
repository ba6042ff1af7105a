"""The model of a sync: the pollers, lookups and outputs that copy a database into an index.

The audit, the repair, the review, `init`, the watermark study and the drill all use it.
"""

import logging
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Literal
from zoneinfo import available_timezones

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.normalize_identifiers import normalize_identifiers

from idlegap.io.tables.table import NUMBER
from idlegap.logstash.pipeline import INDEX_OUTPUTS, VARIABLE, Pipeline, Plugin, plugins
from idlegap.logstash.sync.clauses import fill_placeholders, positions_of
from idlegap.logstash.sync.drivers import driver_of
from idlegap.logstash.sync.full_load import batch_size
from idlegap.logstash.sync.lineage import UNKNOWN_TABLE, tables_in
from idlegap.logstash.sync.margins import WATERMARK
from idlegap.logstash.sync.polling import Polling, read_polling
from idlegap.logstash.sync.schedule import period_seconds

logging.getLogger("sqlglot").setLevel(logging.ERROR)  # sqlglot would otherwise print any SQL that it cannot parse
SHORTEST_LAG_SECONDS = 300  # so that an edit that is still being copied is not reported as stale
TIME_TO_COPY_SECONDS = 180  # the time allowed from a poll until its documents are searchable
DEFAULT_CACHE_SECONDS = 5  # Logstash's default for cache_expiration
_WATERMARK_SETTINGS = ("use_column_value", "tracking_column", "tracking_column_type")


@dataclass(frozen=True, eq=False)
class Reader:
    """A plugin that runs a SQL statement: a poller or a lookup."""

    plugin: Plugin
    pipeline: Pipeline

    @property
    def dialect(self) -> str:
        return driver_of(self.plugin).dialect

    @cached_property
    def statement(self) -> str | None:
        """The SQL text, with its quotes unescaped. None if the statement's file was not found."""
        written = self.plugin.get("statement")
        return None if written is None else str(written).replace('\\"', '"').replace("\\'", "'")

    @cached_property
    def query(self) -> exp.Query | None:
        """The parsed statement, or None unless it parses as a single query. An unset variable is read as a name."""
        try:
            parts = sqlglot.parse(VARIABLE.sub("variable", self.statement or ""), read=self.dialect)
        except (SqlglotError, RecursionError):
            return None
        # A comment after the last semicolon is parsed as a Semicolon node.
        statements = [part for part in parts if part and not isinstance(part, exp.Semicolon)]
        if len(statements) != 1 or not isinstance(statements[0], exp.Query):
            return None
        # PostgreSQL folds unquoted names to lower case: Products means "products".
        return normalize_identifiers(statements[0], "postgres") if self.dialect == "postgres" else statements[0]

    @property
    def tables(self) -> list[str]:
        return tables_in(self.query) if self.query else []


@dataclass(frozen=True, eq=False)
class Poller(Reader):
    """A `jdbc` input, which polls the database for rows to copy."""

    @cached_property
    def statement(self) -> str | None:
        """The SQL text, with every parameter filled in except the watermark. None if its file was not found."""

        def as_sql(value: object) -> str:
            is_unquoted = value == WATERMARK or re.fullmatch(NUMBER, str(value))
            return str(value) if is_unquoted else "'" + str(value).replace("'", "''") + "'"

        statement = Reader(self.plugin, self.pipeline).statement
        if statement is None:
            return None
        values, parameters = self.plugin.items("prepared_statement_bind_values"), self.plugin.pairs("parameters")
        if self.plugin.is_on("use_prepared_statements"):
            statement = fill_placeholders(statement, self.dialect, map(as_sql, values))
        return re.sub(
            r"(?<!:):(\w+)", lambda name: as_sql(parameters[name[1]]) if name[1] in parameters else name[0], statement
        )

    @cached_property
    def has_watermark(self) -> bool:
        return bool(positions_of(WATERMARK, self.statement or "", self.dialect, in_quotes=True))

    @cached_property
    def obstacle(self) -> Literal["variable", "file", "sql"] | None:
        """What prevents analysing the watermark: an unset variable, a missing file, or SQL that cannot be parsed.

        None if nothing does, or if the statement certainly has no watermark.
        """
        if self.statement is None:
            return "file"
        # A variable in a table name is harmless. Anywhere else, it could hold the whole watermark condition.
        rest = re.sub(
            rf"(?i)\b(?:from|join)\s+[\w.`\"\[\]]*(?:(?:{VARIABLE.pattern})[\w.`\"\[\]]*)+", "", self.statement
        )
        if VARIABLE.search(rest) or (self.has_watermark and not self.plugin.knows(*_WATERMARK_SETTINGS)):
            return "variable"
        return "sql" if self.has_watermark and self.query is None else None

    @cached_property
    def polling(self) -> Polling | None:
        """How the statement uses its watermark. None if it has none, or if there is an `obstacle`."""
        if self.obstacle or not (self.has_watermark and self.query):
            return None
        return read_polling(self.plugin, self.query, self.dialect)

    @property
    def batch_size(self) -> int | None:
        """The LIMIT on the rows of one poll. None if the statement has none, or its watermark is not understood."""
        return batch_size(str(self.statement), self.dialect) if self.polling else None

    @cached_property
    def zone(self) -> str | None:
        """The time zone of the database's times, if the input states a valid one."""
        name = str(self.plugin.get("jdbc_default_timezone", "")).partition("[")[0]
        return name if name and name in available_timezones() else None

    @property
    def period_seconds(self) -> float | None:
        """The longest time between two polls. None if the input runs once, or its schedule is not understood."""
        return period_seconds(self.plugin)

    @property
    def lowers_names(self) -> bool:
        """Whether Logstash converts the column names to lower case."""
        return not self.plugin.is_off("lowercase_column_names")

    @property
    def watched_columns(self) -> set[str]:
        """The names of the columns that are compared with the watermark, in lower case."""
        return {column.lower() for _, column in self.polling.watched} if self.polling else set()

    @property
    def watched_tables(self) -> set[str]:
        """The tables in which an edit makes the poller read a row again.

        An unqualified column in a join is assumed to belong to the first table.
        """
        watched = {table for table, _ in self.polling.watched} if self.polling else set()
        if UNKNOWN_TABLE in watched:
            watched.remove(UNKNOWN_TABLE)
            watched.update(self.tables[:1])
        return watched


@dataclass(frozen=True, eq=False)
class Lookup(Reader):
    """A `jdbc_streaming` filter, which runs a query for each event and stores the rows in a field."""

    @property
    def failure_tags(self) -> list[str]:
        """The tags that an event gets when the query fails."""
        return self.plugin.items("tag_on_failure", ("_jdbcstreamingfailure",))

    @property
    def default_tags(self) -> list[str]:
        """The tags that an event gets when `default_hash` is used in place of rows."""
        return self.plugin.items("tag_on_default_use", ("_jdbcstreamingdefaultsused",))

    @property
    def cache_seconds(self) -> float | None:
        """How long a result, good or bad, is cached. None if the setting is no number, such as an unset variable."""
        expiration = str(self.plugin.get("cache_expiration", DEFAULT_CACHE_SECONDS))
        return float(expiration) if re.fullmatch(NUMBER, expiration) else None


@dataclass(frozen=True)
class Sync:
    """The pipelines that copy a database into an index."""

    pipelines: tuple[Pipeline, ...] = ()

    @cached_property
    def pollers(self) -> list[Poller]:
        return [Poller(plugin, pipeline) for pipeline in self.pipelines for plugin in plugins(pipeline.inputs, "jdbc")]

    @cached_property
    def lookups(self) -> list[Lookup]:
        return [
            Lookup(plugin, pipeline)
            for pipeline in self.pipelines
            for plugin in plugins(pipeline.filters, "jdbc_streaming")
        ]

    @property
    def outputs(self) -> list[Plugin]:
        """The outputs that write to a search index."""
        return [output for pipeline in self.pipelines for output in plugins(pipeline.outputs, *INDEX_OUTPUTS)]

    @property
    def lag_seconds(self) -> float:
        """How long an edit may take to reach the index."""
        waits = (
            (poller.period_seconds or 0) + (poller.polling.margin_seconds if poller.polling else 0)
            for poller in self.pollers
        )
        return max(SHORTEST_LAG_SECONDS, max(waits, default=0) + TIME_TO_COPY_SECONDS)

    def unwatched_tables(self, reader: Reader) -> list[str]:
        """Return the tables that a plugin reads, but whose edits move no watermark of its pipeline."""
        pollers = [poller for poller in self.pollers if poller.pipeline is reader.pipeline]
        source_pollers = [reader] if isinstance(reader, Poller) else pollers
        if not (source_pollers and all(poller.watched_tables for poller in source_pollers)):
            return []  # a poller reads everything at every poll, or its watermark is not understood
        watched = {table.lower() for poller in pollers for table in poller.watched_tables}
        return [table for table in reader.tables if table.lower() not in watched]
