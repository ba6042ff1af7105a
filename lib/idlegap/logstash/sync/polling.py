"""Works out how a `jdbc` input's statement uses its watermark."""

import re
from dataclasses import dataclass
from typing import Literal

from sqlglot import exp

from idlegap.core.column_roles import holds_a_time
from idlegap.logstash.pipeline import Plugin
from idlegap.logstash.sync.lineage import UNKNOWN_TABLE, Source, selected_as, sources_of, tables_in
from idlegap.logstash.sync.margins import NOW, margins, required_with, time_expression_of, watermark_tests

_EPOCH = re.compile(r"(?i)unix|epoch|secs|seconds|millis|_ms\b|datediff")
# The kind of value that the watermark holds, as far as the pipeline shows.
# "time" means that only the column's name suggests a time, so it may be a date or an epoch number.
WatermarkKind = Literal["date", "epoch", "time", "counter"]


@dataclass(frozen=True)
class Polling:
    """How a poller uses its watermark: what it tracks, how it sorts, and which margins it keeps."""

    tracks_column: bool  # if False, the watermark is the time of the last poll
    column: str  # the name of the tracking column, or else of the first column compared with the watermark
    tracked: exp.Expr  # the expression behind `column`
    compared: tuple[exp.Expr, ...]  # the expressions that are compared with the watermark
    watermark_kind: WatermarkKind
    is_ordered: bool  # the rows come in ascending order of `tracked`
    margin_seconds: float  # rows newer than this are left for a later poll
    look_back_seconds: float  # each poll starts this far behind the watermark
    clock_bound: exp.Expr | None  # the column's upper bound in the statement, such as NOW(), if it has one
    watched: tuple[Source, ...]  # the base table columns behind `compared`

    @property
    def is_time(self) -> bool:
        return self.watermark_kind != "counter"

    @property
    def skips_its_margin(self) -> bool:
        """Whether the watermark follows the clock, and so passes the rows that the margin leaves for a later poll."""
        return not self.tracks_column and self.margin_seconds > self.look_back_seconds


def _clock_bound(tests: list[exp.Expr], columns: frozenset[str], dialect: str) -> exp.Expr | None:
    """Return the clock expression, such as `NOW()`, that the statement uses as an upper bound on a watched column."""
    for low, high in (bound for test in tests for bound in required_with(test)):
        if (
            isinstance(low, exp.Column)
            and low.name.lower() in columns
            and time_expression_of(high, dialect).bases == {NOW}
        ):
            return high
    return None


def _watermark_kind(
    plugin: Plugin, column: str, tracked: exp.Expr, related_sql: str, present: exp.Expr | None
) -> WatermarkKind:
    """Infer what kind of value the watermark holds, from the plugin's settings and the names in the statement."""
    stated_type = plugin.get("tracking_column_type")
    if not plugin.is_on("use_column_value") or stated_type == "timestamp":
        return "date"
    if _EPOCH.search(related_sql):
        return "epoch"
    if present:
        return "epoch" if _EPOCH.search(present.sql()) else "date"
    names = [column, *(source.name for source in tracked.find_all(exp.Column))]
    if not any(map(holds_a_time, names)):
        return "counter"
    return "epoch" if stated_type == "numeric" else "time"


def _watched_sources(query: exp.Query, compared: list[exp.Expr]) -> tuple[Source, ...]:
    tables = tables_in(query)
    only_table = tables[0] if len(tables) == 1 else UNKNOWN_TABLE
    sources = (source for value in compared for source in sources_of(value))
    return tuple(dict.fromkeys((table or only_table, column) for table, column in sources))


def read_polling(plugin: Plugin, query: exp.Query, dialect: str) -> Polling:
    """Analyse how a plugin's parsed statement uses the watermark."""
    tests = watermark_tests(query, dialect)
    compared = [high for _, (_, high) in tests]
    columns = [column for value in compared for column in value.find_all(exp.Column)]
    tracks_column = plugin.is_on("use_column_value")
    tracking_column = plugin.get("tracking_column") if tracks_column else None
    default_column = columns[0].name if columns else "updated_at"
    column = str(tracking_column or default_column)
    same_name_columns = (
        candidate for candidate in columns if candidate.name.lower() == column.lower().rpartition(".")[2]
    )
    is_selected = any(selected.alias_or_name.lower() == column.lower() for selected in query.selects)
    tracked = selected_as(query, column) if is_selected and tracking_column else None
    if tracked is None:
        tracked = next(same_name_columns, exp.column(column))
    names = frozenset(source.name.lower() for source in columns)
    present = _clock_bound([test for test, _ in tests], names, dialect)
    related_sql = " ".join([column, tracked.sql(dialect), *(low.sql(dialect) for _, (low, _) in tests)])
    margin, look_back = margins(query, dialect)
    return Polling(
        tracks_column=tracks_column,
        column=column,
        tracked=tracked,
        compared=tuple(compared),
        watermark_kind=_watermark_kind(plugin, column, tracked, related_sql, present),
        is_ordered=_is_ordered(query, column, tracked),
        margin_seconds=margin,
        look_back_seconds=look_back,
        clock_bound=present,
        watched=_watched_sources(query, compared),
    )


def ordered_by(query: exp.Query) -> list[exp.Expr]:
    """Return the expressions in a query's ORDER BY, with aliases and positions resolved."""
    order, values = query.args.get("order"), []
    for term in order.expressions if order else ():
        value = term.this
        if value.is_int and 0 < int(value.name) <= len(query.selects):
            value = query.selects[int(value.name) - 1].unalias()
        elif isinstance(value, exp.Column) and not value.table:
            named = [selected for selected in query.selects if selected.alias_or_name.lower() == value.name.lower()]
            value = named[0].unalias() if named else value
        values.append(value)
    return values


def is_same_value(first: exp.Expr, second: exp.Expr) -> bool:
    """Return whether two expressions are the same. An unqualified column matches that column of any table."""
    if isinstance(first, exp.Column) and isinstance(second, exp.Column):
        same_table = not (first.table and second.table) or first.table.lower() == second.table.lower()
        return same_table and first.name.lower() == second.name.lower()
    return first == second


def limits_before_sorting(query: exp.Query) -> bool:
    """Return whether the query limits its rows with Oracle's ROWNUM, which applies before ORDER BY does."""
    where = query.args.get("where")
    has_sorted_source = any(inner is not query and inner.args.get("order") for inner in query.find_all(exp.Select))
    return bool(where and re.search(r"(?i)\bROWNUM\b", where.sql())) and not has_sorted_source


def _is_ordered(query: exp.Query, column: str, tracked: exp.Expr) -> bool:
    """Return whether the rows come in ascending order of the tracked value."""
    order = ordered_by(query)
    if not order or limits_before_sorting(query) or query.args["order"].expressions[0].args.get("desc"):
        return False
    # Sorting by x also sorts UNIX_TIMESTAMP(x). Sorting by x or by y does not sort GREATEST(x, y).
    sources = list(tracked.find_all(exp.Column))
    candidates = [tracked, sources[0]] if len(sources) == 1 else [tracked]
    is_by_name = isinstance(order[0], exp.Column) and not order[0].table and order[0].name.lower() == column.lower()
    return is_by_name or any(is_same_value(order[0], candidate) for candidate in candidates)
