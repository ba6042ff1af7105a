"""Reads all the rows that a poller would copy if it started from the beginning."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from dataclasses import dataclass

import polars as pl
from msgspec.json import Decoder
from sqlglot import exp
from sqlglot.errors import SqlglotError

from idlegap.core.errors import IdlegapError
from idlegap.io.database.queries import INITIAL_WATERMARK, Queries, QueryRows
from idlegap.io.database.statement import Statement, literal
from idlegap.io.tables.packing import Column
from idlegap.io.tables.pieces import Piece, Storage, columns_of, sample_of
from idlegap.logstash.pipeline import VARIABLE, plugins
from idlegap.logstash.queries.base_table import is_the_key_of_the_polled_table
from idlegap.logstash.queries.typed import Row, RowConverter
from idlegap.logstash.sync.clauses import outer_clauses
from idlegap.logstash.sync.full_load import keeping_order, with_undated_rows, without_batches, without_delays
from idlegap.logstash.sync.outputs import dotted, key_columns, lookup_fields
from idlegap.logstash.sync.polling import is_same_value
from idlegap.logstash.sync.sync import Poller, Reader

EDIT_TIME_ALIAS = "idlegap_edited"  # the alias of the edit time column that `_with_edit_time` adds
BATCH_ROWS = 2000  # so that a batch's events stay in the processor's cache
Narrow = Callable[[QueryRows, str | None, str | None], str]  # gives SQL, from the columns for key and edit time


def refuse_if_unusable(reader: Reader, dialect: str) -> None:
    """Raise an error if a plugin's statement is missing, has an unset variable, or is not read-only.

    This does not run the statement.
    """
    place = reader.plugin.place
    if reader.statement is None:
        raise IdlegapError(f"{place}: the file with this plugin's statement was not found. Put it beside the pipeline.")
    if variable := VARIABLE.search(reader.statement):
        raise IdlegapError(f"{place}: the statement needs the variable {variable[0]}. Set it, as Logstash has it.")
    Statement.parse(reader.statement, place, dialect)


def full_load_statement(poller: Poller, dialect: str) -> str:
    """Return a poller's statement without the batch limits, margins and time windows that only delay rows."""
    refuse_if_unusable(poller, dialect)
    try:
        return without_delays(without_batches(str(poller.statement), poller.dialect), poller.dialect)
    except SqlglotError:  # the server will report what is wrong with the statement
        return str(poller.statement)


@dataclass(frozen=True)
class Polled:
    """The result of a poller's full load."""

    poller: Poller
    columns: dict[str, Column]
    key_column: str | None  # holds the product's key
    has_edit_times: bool
    row_count: int
    converted: list[Future[tuple[Piece, Decoder[list[Row]]]]]  # by another thread, while the next rows are read

    @property
    def pieces(self) -> list[Piece]:
        """The rows, with the columns `json`, `product` and `edited`."""
        return [future.result()[0] for future in self.converted]

    def batches(self, rows: pl.DataFrame) -> Iterator[list[Row]]:
        """Yield these rows of a piece as typed dicts, a batch at a time."""
        decoder = self.converted[0].result()[1]
        for batch in rows.iter_slices(BATCH_ROWS):
            yield decoder.decode(f"[{batch['json'].str.join(',').item()}]")

    def keys_as_sql(self, dialect: str) -> list[str]:
        """Return each row's key as a literal."""
        is_number = self.key_column is not None and self.columns[self.key_column].type == "number"
        return [literal(key, is_number, dialect) for key in columns_of(self.pieces, "product")["product"].drop_nulls()]

    def sample(self, size: int) -> list[Row]:
        """Return about this many rows, spread over the whole result."""
        return [row for batch in self.batches(sample_of(self.pieces, size)) for row in batch]


def initial_watermark(poller: Poller) -> str:
    """Return the watermark's value for a first poll: 0 or the start of 1970."""
    plugin = poller.plugin
    is_a_number = plugin.is_on("use_column_value") and plugin.get("tracking_column_type", "numeric") == "numeric"
    compared = poller.polling.compared if poller.polling else ()
    # Compared with epoch seconds, '1970-01-01' would be cast to the number 1970, with a warning.
    if is_a_number or any("UNIX_TIMESTAMP" in value.sql("mysql").upper() for value in compared):
        return "0"
    return INITIAL_WATERMARK


def _edit_column(poller: Poller) -> str | None:
    """Return the name of the result column that holds the time which the watermark tracks, if there is one."""
    polling, query = poller.polling, poller.query
    if not (polling and polling.is_time and query):
        return None
    for column in query.selects:
        if is_same_value(column.unalias(), polling.tracked):
            return column.alias_or_name.lower()
    return polling.column.lower() if query.is_star else None


def _with_edit_time(text: str, poller: Poller, dialect: str) -> str:
    """Add the edit time to a statement's columns, if it is missing and adding it changes no row.

    A poller that tracks the clock need not select the column that it compares with the watermark.
    """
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
    return f"{text[:end]}, {polling.compared[0].sql(poller.dialect)} AS {EDIT_TIME_ALIAS}{text[end:]}"


def _product_column(poller: Poller, columns: dict[str, Column], queries: Queries) -> str | None:
    """Return the result column that holds the product's key.

    A column that is unique in the polled table is best. Of those, one that a lookup uses comes first, since the log of
    a failed lookup names that one.
    """
    in_ids, stated = key_columns(poller.pipeline), queries.case.catalog.key.lower()
    if stated in columns and stated not in (*in_ids[:1], "id"):
        return stated
    filters = list(plugins(poller.pipeline.filters))
    removed = {dotted(name) for one in filters for name in (*one.items("remove_field"), *one.pairs("rename"))}
    looked_up = [name for name in lookup_fields(poller.pipeline) if name not in removed]
    candidates = [name for name in (*looked_up, *in_ids, "id") if name in columns]
    unique = (name for name in candidates if is_the_key_of_the_polled_table(queries, poller, name))
    return next(unique, None) or next((name for name in (*in_ids, "id") if name in columns), None)


def _read(
    sql: str, poller: Poller, queries: Queries, pool: Executor, storage: Storage, narrow: Narrow | None
) -> tuple[Polled, bool]:
    """Run a full load. Return the result, and whether any product's key is in several rows."""
    rows = queries.peeked_rows(sql, poller.plugin.place)
    names = (EDIT_TIME_ALIAS, _edit_column(poller), queries.case.catalog.updated_at.lower(), "updated_at")
    edit_column = next((name for name in names if name in rows.columns), None)
    key_column = _product_column(poller, rows.columns, queries)
    rows = rows.with_sql(narrow(rows, key_column, edit_column) if narrow else sql)
    columns = {name: column for name, column in rows.columns.items() if name != EDIT_TIME_ALIAS}
    converter = RowConverter(poller.plugin, queries.case.database_zone)

    def convert(frame: pl.DataFrame) -> tuple[Piece, Decoder[list[Row]]]:
        texts, decoder = converter.as_json(frame, columns)
        product, edited = (pl.col(name) if name else pl.lit(None, pl.String) for name in (key_column, edit_column))
        return storage.put(frame.select(json=texts, product=product, edited=edited)), decoder

    converted, key_hashes = [], []
    for frame in rows.frames():
        converted.append(pool.submit(convert, frame))
        key_hashes.append(frame[key_column or frame.columns[0]].hash())
    hashes = pl.concat(key_hashes)
    return Polled(poller, columns, key_column, bool(edit_column), len(hashes), converted), hashes.n_unique() < len(
        hashes
    )


def read_full_load(
    poller: Poller, queries: Queries, pool: Executor, storage: Storage, narrow: Narrow | None = None
) -> Polled:
    """Run a poller's full load, and convert its rows to JSON in `pool`. `narrow` may keep only some products.

    Order matters only if several rows write one document. So where keys are likely to be unique, the statement is first
    run in a form that lets the server skip its ORDER BY. If a key does repeat, it is run again in order.
    """
    dialect, place = queries.session.dialect, poller.plugin.place
    text = full_load_statement(poller, dialect)
    if poller.query and poller.polling and poller.polling.is_time:
        text = with_undated_rows(text, poller.query, poller.dialect)
    statement = Statement.parse(_with_edit_time(text, poller, dialect), place, dialect)
    sql = queries.bound(statement, initial_watermark(poller))
    ordered_sql, keys = keeping_order(sql, dialect), key_columns(poller.pipeline)
    has_an_aggregate = any(plugins(poller.pipeline.filters, "aggregate"))
    is_worth_trying = narrow or (len(poller.tables) == 1 and dialect != "sqlite")
    if len(keys) == 1 and is_worth_trying and not has_an_aggregate and ordered_sql != sql:
        polled, keys_repeat = _read(sql, poller, queries, pool, storage, narrow)
        if polled.key_column == keys[0] and not keys_repeat:
            return polled
    return _read(ordered_sql, poller, queries, pool, storage, narrow)[0]
