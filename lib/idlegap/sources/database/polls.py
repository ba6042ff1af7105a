"""All the rows that a poller reads, from the beginning."""

from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl
from sqlglot import exp
from sqlglot.errors import SqlglotError

from idlegap.model.errors import IdlegapError
from idlegap.model.packing import Column
from idlegap.model.pipeline import VARIABLE
from idlegap.model.sync.clauses import outer_clauses
from idlegap.model.sync.polling import is_same_value
from idlegap.model.sync.sync import Poller, Reader
from idlegap.model.sync.whole import keeping_order, without_batches, without_delays
from idlegap.sources.database.queries import Queries
from idlegap.sources.database.statement import Statement
from idlegap.sources.database.typed import Row, Typing

EDITED = "idlegap_edited"
BATCH_ROWS = 2000  # so that a batch's events stay in the processor's cache


def refuse_if_unusable(reader: Reader, dialect: str) -> None:
    """Before any statement is run."""
    place = reader.plugin.place
    if reader.statement is None:
        raise IdlegapError(f"{place}: the file with this plugin's statement was not found. Put it beside the pipeline.")
    if variable := VARIABLE.search(reader.statement):
        raise IdlegapError(f"{place}: the statement needs the variable {variable[0]}. Set it, as Logstash has it.")
    Statement.reading(reader.statement, place, dialect)


def whole_statement(poller: Poller, dialect: str) -> str:
    refuse_if_unusable(poller, dialect)
    try:
        return without_delays(without_batches(str(poller.statement), poller.dialect), poller.dialect)
    except SqlglotError:  # the server will say what is wrong with it
        return str(poller.statement)


@dataclass(frozen=True)
class Polled:
    poller: Poller
    frame: pl.DataFrame  # as text
    columns: dict[str, Column]
    typing: Typing
    edit_times: pl.Series | None

    def batches(self, only: pl.Series | None = None) -> Iterator[list[Row]]:
        rows, decoder = self.typing.as_json(self.frame if only is None else self.frame[only], self.columns)
        for start in range(0, len(rows), BATCH_ROWS):
            yield decoder.decode(f"[{rows.slice(start, BATCH_ROWS).str.join(',').item()}]")


def start_of(poller: Poller, statement: Statement, queries: Queries) -> str:
    plugin = poller.plugin
    is_a_number = plugin.is_on("use_column_value") and plugin.get("tracking_column_type", "numeric") == "numeric"
    return "0" if is_a_number else queries.beginning(statement)


def _edit_column(poller: Poller) -> str | None:
    """The name under which the rows have the time that the watermark follows."""
    polling, query = poller.polling, poller.query
    if not (polling and polling.is_time and query):
        return None
    selected = (column for column in query.selects if is_same_value(column.unalias(), polling.tracked))
    return next(
        (column.alias_or_name.lower() for column in selected), polling.column.lower() if query.is_star else None
    )


def _with_edit_time(text: str, poller: Poller, dialect: str) -> str:
    """A poller that follows the clock need not select the time that it watches. It is added if that changes no row."""
    polling, query = poller.polling, poller.query
    if not (polling and polling.is_time and len(polling.compared) == 1 and isinstance(query, exp.Select)):
        return text
    if (
        _edit_column(poller)
        or polling.compared[0].parent_select is not query
        or query.find(exp.Group, exp.Distinct, exp.AggFunc)
    ):
        return text
    end = outer_clauses(text, dialect)["select"].end
    return f"{text[:end]}, {polling.compared[0].sql(poller.dialect)} AS {EDITED}{text[end:]}"


def read_whole(poller: Poller, queries: Queries) -> Polled:
    dialect, place = queries.session.dialect, poller.plugin.place
    statement = Statement.reading(_with_edit_time(whole_statement(poller, dialect), poller, dialect), place, dialect)
    sql = keeping_order(queries.bound(statement, start_of(poller, statement, queries)), dialect)
    frame, columns = queries.read(sql, place)
    names = (EDITED, _edit_column(poller), queries.case.catalog.updated_at.lower())
    edit_times = next((frame[name] for name in names if name in columns), None)
    columns.pop(EDITED, None)
    return Polled(poller, frame, columns, Typing(poller.plugin, queries.case.database_zone), edit_times)
