"""Does the new query return what the old one did?"""

import time
from dataclasses import replace
from typing import TYPE_CHECKING

import polars as pl

from idlegap.analysis import compare as analysis
from idlegap.api.result import Result, safe_csv
from idlegap.display import comparison as display
from idlegap.model.case import Case
from idlegap.model.errors import IdlegapError
from idlegap.model.findings.comparison import AtWatermark, Comparison, Difference
from idlegap.model.packing import Rows
from idlegap.model.table import column_name
from idlegap.sources.database.queries import Queries, is_statement
from idlegap.sources.database.statement import WATERMARK
from idlegap.sources.spool import Spool

if TYPE_CHECKING:
    import pandas as pd

SAMPLES_OF_EACH_KIND = 10
Compared = tuple[Comparison, pl.DataFrame]


class ComparisonResult(Result[Comparison]):
    def __init__(self, finding: Comparison, case: Case, differences: pl.DataFrame) -> None:
        super().__init__("compare", finding, case, display.SECTIONS)
        self._differences = differences

    @property
    def differences(self) -> "pd.DataFrame":
        """One row for each changed value, and for each row that only one side has."""
        return self._differences.to_pandas()

    def files(self) -> dict[str, str]:
        return {"differences.csv": safe_csv(self._differences)}


def _compare_rows(old: Rows, new: Rows, case: Case) -> Compared:
    key, tolerance = tuple(map(column_name, case.comparison.key)), case.comparison.tolerance
    names = analysis.shared_columns(old.columns, new.columns, key)
    counts, seconds = [], []
    with Spool.storage() as storage:
        spool = Spool(storage)
        for side, ours, theirs in (("old", old, new), ("new", new, old)):
            started = time.monotonic()
            counts.append(
                spool.add(
                    side, (analysis.comparable(one, names, ours.columns, theirs.columns) for one in ours.packed(names))
                )
            )
            seconds.append(round(time.monotonic() - started, 3))
        left = analysis.unmatched(spool.buckets())
    tolerances = {name: tolerance for name in names if analysis.is_numeric(old.columns[name], new.columns[name])}
    paired = analysis.pair_up(*left, names, key, tolerances)
    only_old, only_new = (tuple(name for name in side.columns if name not in names) for side in (old, new))
    declared = {name: (old.columns[name].declared, new.columns[name].declared) for name in names}
    declared = {
        name: types if all(types) else (old.columns[name].type, new.columns[name].type)
        for name, types in declared.items()
    }
    samples = paired.differences.filter(pl.int_range(pl.len()).over("change") < SAMPLES_OF_EACH_KIND)
    finding = Comparison(
        identical=not (paired.only_old or paired.only_new or paired.changed or only_old or only_new),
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
        samples=tuple(Difference(*row) for row in samples.with_columns(pl.col("old", "new").str.head(500)).iter_rows()),
        old_seconds=seconds[0],
        new_seconds=seconds[1],
        inputs=(old.origin, new.origin),
    )
    return finding, paired.differences


def _only_the_newest(queries: Queries, sources: tuple[str, str], last_value: str | None, found: Comparison) -> bool:
    """A row that is held back while a newer one passes is behind the watermark when its time comes, and is lost."""
    newest = (
        queries.watermarks_in(sources[1], last_value)[-1:]
        if WATERMARK in queries.statement(sources[0]).parameters
        else []
    )
    if not newest:
        return True
    rest = queries.rows(sources[0], newest[0])
    return sum(map(len, rest.packed(list(rest.columns)[:1]))) >= found.only_old


def _compare_at(queries: Queries, sources: tuple[str, str], last_value: str | None) -> Compared:
    def run() -> Compared:
        return _compare_rows(queries.rows(sources[0], last_value), queries.rows(sources[1], last_value), queries.case)

    found, differences = run()
    if found.only_old and not (found.only_new or found.changed) and all(map(is_statement, sources)):
        queries.session.move_clock(queries.case.catalog.lag_seconds)
        later, _ = run()
        queries.session.move_clock(0)
        # They must agree because the new query caught up, not because the old one let the rows go.
        if (
            later.identical
            and later.new_rows >= found.old_rows
            and _only_the_newest(queries, sources, last_value, found)
        ):
            return replace(found, identical=True, held_back=found.only_old, only_old=0, samples=()), differences.clear()
    return found, differences


def compare(case: Case, watermarks: bool = False) -> ComparisonResult:
    """With `watermarks`, also compares from a few values in the data, where a changed boundary shows."""
    settings = case.comparison
    if not (settings.old and settings.new):
        raise IdlegapError(
            "There is nothing to compare. Give OLD and NEW, or old and new under [comparison] in case.toml."
        )
    if settings.tolerance and not settings.key:
        raise IdlegapError("A tolerance needs --key, to tell which rows to hold against each other.")
    sources = settings.old, settings.new
    with Queries(case) as queries:
        polling = [one for one in filter(is_statement, sources) if WATERMARK in queries.statement(one).parameters]
        found, differences = _compare_at(queries, sources, settings.last_value)
        if not (found.old_rows or found.new_rows):
            raise IdlegapError(f"{settings.old} and {settings.new} both gave no rows, which proves nothing.")
        if settings.last_value or polling:
            found = replace(found, last_value=settings.last_value or queries.beginning(queries.statement(polling[0])))
        if watermarks and polling and all(map(is_statement, sources)):
            values = queries.watermarks_in(polling[0], settings.last_value)
            tried = ((value, _compare_at(queries, sources, value)[0]) for value in values)
            at = tuple(AtWatermark(value, one.old_rows, one.new_rows, one.identical) for value, one in tried)
            found = replace(
                found,
                asked_for_watermarks=True,
                watermarks=at,
                identical=found.identical and all(one.identical for one in at),
            )
    return ComparisonResult(found, case, differences)
