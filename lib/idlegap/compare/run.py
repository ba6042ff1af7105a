"""Runs both queries and compares their rows, from the beginning and from sample watermarks."""

import time
from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from idlegap.compare import matching, value_types
from idlegap.compare.result import AtWatermark, Comparison, Difference
from idlegap.compare.spool import Spool
from idlegap.core.case import Case
from idlegap.core.errors import IdlegapError
from idlegap.core.secrets import MASK, is_secret_name, redacted
from idlegap.core.status import Unchecked
from idlegap.core.threads import map_at_once
from idlegap.io.database.queries import FileRows, Queries, is_statement
from idlegap.io.database.statement import WATERMARK
from idlegap.io.tables.grid import ReadOptions
from idlegap.io.tables.packing import Rows
from idlegap.io.tables.table import column_name
from idlegap.io.tables.time_columns import with_dates

SAMPLES_OF_EACH_KIND = 10  # differences kept in the result; differences.csv has them all
LONGEST_SAMPLE = 500  # characters of a value; differences.csv has it whole
Compared = tuple[Comparison, pl.DataFrame]  # the result, and every difference


class NoRowsError(IdlegapError):
    """Neither query returned a row, so the comparison proves nothing."""


def _masked(differences: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    """Return the differences with secrets masked. Masking before the comparison would hide a changed secret."""
    is_secret = pl.col("column").is_in([name for name in names if is_secret_name(name)])
    return differences.with_columns(
        pl.when(is_secret & pl.col(side).is_not_null()).then(pl.lit(MASK)).otherwise(redacted(pl.col(side))).alias(side)
        for side in ("old", "new")
    )


def _unchecked(old: Rows, new: Rows, ignored: list[str]) -> Iterator[Unchecked]:
    if ignored:
        yield Unchecked("ignored_fields", ", ".join(ignored))
    for side in (old, new):
        if isinstance(side, FileRows) and side.table.passed_over:
            yield Unchecked("rows_passed_over", side.origin.name, side.table.passed_over)


def _compare_rows(old: Rows, new: Rows, case: Case) -> Compared:
    settings = case.comparison
    key, tolerance = tuple(map(column_name, settings.key)), settings.tolerance
    ignored = value_types.named_columns(settings.ignore, list({**old.columns, **new.columns}), "--ignore")
    old_columns, new_columns = (
        {name: column for name, column in side.columns.items() if name not in ignored} for side in (old, new)
    )
    names = matching.shared_columns(old_columns, new_columns, key)
    pairs = value_types.column_pairs(old_columns, new_columns, names, settings)
    spool, counts, seconds = Spool(), [], []
    for side, rows, add in (("old", old, spool.add_old), ("new", new, spool.add_new)):
        started = time.monotonic()
        counts.append(add(value_types.comparable(rows, pairs, side)))
        seconds.append(round(time.monotonic() - started, 3))
    unmatched = matching.unmatched(spool.buckets())
    paired = matching.pair_up(*unmatched, names, key, {pair.name: tolerance for pair in pairs if pair.is_numeric})
    differences = _masked(paired.differences, names)
    only_old, only_new = (tuple(name for name in side if name not in names) for side in (old_columns, new_columns))
    identical = not (paired.only_old or paired.only_new or paired.changed or only_old or only_new)
    declared = {name: (old.columns[name].declared, new.columns[name].declared) for name in names}
    declared = {
        name: types if all(types) else (old.columns[name].type, new.columns[name].type)
        for name, types in declared.items()
    }
    samples = differences.filter(pl.int_range(pl.len()).over("change") < SAMPLES_OF_EACH_KIND)
    comparison = Comparison(
        identical=identical,
        old_rows=counts[0],
        new_rows=counts[1],
        only_old=paired.only_old,
        only_new=paired.only_new,
        changed=paired.changed,
        changed_by_column=dict(paired.differences["column"].drop_nulls().value_counts(sort=True).iter_rows()),
        only_old_columns=only_old,
        only_new_columns=only_new,
        type_changes={name: types for name, types in declared.items() if types[0] != types[1] and "any" not in types},
        key=key,
        tolerance=tolerance,
        within_tolerance=paired.within_tolerance,
        samples=tuple(
            Difference(*row) for row in samples.with_columns(pl.col("old", "new").str.head(LONGEST_SAMPLE)).iter_rows()
        ),
        old_seconds=seconds[0],
        new_seconds=seconds[1],
        inputs=(old.origin, new.origin),
        other_readings=()
        if identical
        else tuple(value_types.suggest_options(*unmatched, pairs, [*only_old, *only_new])),
        unchecked=tuple(_unchecked(old, new, ignored)),
    )
    return comparison, differences


def _lacks_only_newest_rows(
    queries: Queries, sources: tuple[str, str], last_value: str | None, comparison: Comparison
) -> bool:
    """Return whether the rows that the new query lacks come after all those that it returns.

    If a newer row passes a row that is held back, the watermark moves beyond the held row, which is then lost.
    """
    newest = (
        queries.watermarks_in(sources[1], last_value)[-1:]
        if WATERMARK in queries.statement(sources[0]).parameters
        else []
    )
    if not newest:
        return True
    rest = queries.rows(sources[0], newest[0])
    return sum(map(len, rest.packed(list(rest.columns)[:1]))) >= comparison.only_old


def _read_side(queries: Queries, source: str, last_value: str | None) -> Rows:
    settings = queries.case.comparison
    options = ReadOptions(is_result=True, skips_totals=settings.skip_totals, has_quoted_tabs=settings.quoted_tabs)
    rows = queries.rows(source, last_value, options)
    if not isinstance(rows, FileRows):
        return rows
    table = rows.table
    for name in settings.dates:
        table = with_dates(table, queries.case.date_order, table.column(name, "--dates"))
    return FileRows(table)


def _compare_at(queries: Queries, sources: tuple[str, str], last_value: str | None) -> Compared:
    """Compare the two results from one value of the watermark.

    If the new statement only lacks rows, run both again with the clock moved on, to see if it merely holds them back.
    """

    def run() -> Compared:
        each = map if any(map(is_statement, sources)) else map_at_once  # statements share one connection
        old, new = each(lambda source: _read_side(queries, source, last_value), sources)
        return _compare_rows(old, new, queries.case)

    comparison, differences = run()
    if comparison.only_old and not (comparison.only_new or comparison.changed) and all(map(is_statement, sources)):
        queries.session.move_clock(queries.case.catalog.lag_seconds)
        later, _ = run()
        queries.session.move_clock(0)
        # The results must agree because the new query caught up, not because the old one stopped returning the rows.
        if (
            later.identical
            and later.new_rows >= comparison.old_rows
            and _lacks_only_newest_rows(queries, sources, last_value, comparison)
        ):
            return replace(
                comparison, identical=True, held_back=comparison.only_old, only_old=0, samples=()
            ), differences.clear()
        if not queries.session.moves_its_clock:
            return replace(comparison, unchecked=(*comparison.unchecked, Unchecked("clock_not_moved"))), differences
    return comparison, differences


def _at_watermarks(queries: Queries, sources: tuple[str, str], polling: str, full_load: Compared) -> Compared:
    """Add the outcomes of resuming from sample watermarks of the statement `polling`.

    If the full loads agree, the differences are those from the first watermark at which the queries do not.
    """
    comparison, differences = full_load
    values = queries.watermarks_in(polling, queries.case.comparison.last_value)
    tried = []
    for value in values:
        resumed, its_differences = _compare_at(queries, sources, value)
        if differences.is_empty() and not its_differences.is_empty():
            comparison = replace(comparison, samples=resumed.samples, differences_from=value)
            differences = its_differences
        tried.append(AtWatermark(value, resumed.old_rows, resumed.new_rows, resumed.identical))
    return replace(
        comparison,
        asked_for_watermarks=True,
        watermarks=tuple(tried),
        identical=comparison.identical and all(resumed.identical for resumed in tried),
        unchecked=comparison.unchecked if tried else (*comparison.unchecked, Unchecked("no_watermark_found")),
    ), differences


def compare_queries(queries: Queries, sources: tuple[str, str], watermarks: bool) -> Compared:
    """Compare the results of an old and a new statement or file. Return the comparison and every difference.

    With `watermarks`, two statements are also compared from sample watermarks, since a full load hides a changed
    boundary such as `>` for `>=`.
    """
    last_value = queries.case.comparison.last_value
    polling = [name for name in filter(is_statement, sources) if WATERMARK in queries.statement(name).parameters]
    comparison, differences = _compare_at(queries, sources, last_value)
    if not (comparison.old_rows or comparison.new_rows):
        raise NoRowsError(f"{sources[0]} and {sources[1]} both gave no rows, which proves nothing.")
    if last_value or polling:
        comparison = replace(
            comparison, last_value=last_value or queries.initial_watermark(queries.statement(polling[0]))
        )
    if polling and all(map(is_statement, sources)):
        if watermarks:
            comparison, differences = _at_watermarks(queries, sources, polling[0], (comparison, differences))
        else:
            comparison = replace(
                comparison, unchecked=(*comparison.unchecked, Unchecked("one_watermark", str(comparison.last_value)))
            )
    return comparison, differences
