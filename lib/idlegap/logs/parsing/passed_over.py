"""Counts the lines that gave no observation, each under its reason."""

import polars as pl

from idlegap.core.patterns import with_ascii_boundaries
from idlegap.logs.observations import Kind, observations
from idlegap.logs.parsing.request_formats import METHOD

# A record may run over many lines, but those of a stack trace are indented, or are few.
MOST_UNINDENTED_LINES = 30
_REQUEST_LINE = with_ascii_boundaries(rf"\n\S[^\n]*\b{METHOD}\b[^\n]{{0,20}}/[^\n]*\b[1-5][0-9]{{2}}\b")


def _counted(lines: pl.DataFrame, reason: str, count: pl.Expr) -> pl.DataFrame:
    counts = lines.group_by("source").agg(pl.col("time", "line").min(), stands_for=count)
    counts = counts.filter(pl.col("stands_for") > 0)
    return observations(counts.with_columns(kind=pl.lit(Kind.PASSED_OVER), signature=pl.lit(reason)))


def routine_lines(records: pl.DataFrame) -> pl.DataFrame:
    """Count the records that are no attempt, no error and no warning."""
    return _counted(records, "routine_lines", pl.len())


def untimed_lines(records: pl.DataFrame, errors: pl.DataFrame) -> pl.DataFrame:
    """Count the lines that were joined to a record for want of a time, and are no part of it. Skip the `errors`."""
    text = pl.col("text")
    joined = records.filter(text.str.contains("\n", literal=True))
    joined = joined.join(errors, on=("source", "line"), how="anti", nulls_equal=True)
    unindented, requests = (text.str.count_matches(pattern) for pattern in (r"\n\S", _REQUEST_LINE))
    count = pl.when(unindented > MOST_UNINDENTED_LINES).then(unindented).otherwise(requests)
    return _counted(joined, "untimed_lines", count.sum())


def with_cut_line(table: pl.DataFrame, last_line: int) -> pl.DataFrame:
    """Count the last line of a log that ends in the middle of a line, unless that line was understood."""
    understood = table.filter(~pl.col("kind").is_in([Kind.SAMPLE, Kind.PASSED_OVER]))
    latest = understood.select(pl.max_horizontal("line", pl.col("lines").list.max()).max()).item()
    if Kind.REQUESTS not in table["kind"] or latest >= last_line:
        return table
    last = table.select(source=None, time=pl.col("times").list.max().max(), line=last_line)
    return pl.concat([table, _counted(last, "cut_short", pl.len())])
