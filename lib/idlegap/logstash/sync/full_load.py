"""Rewrites a poller's statement so that one run returns the rows that all its polls would return."""

import re

from sqlglot import exp

from idlegap.core.column_roles import marks_edits, marks_writes
from idlegap.io.database.statement import sql_of
from idlegap.logstash.sync.clauses import Clause, clauses_around, comparisons_in, outer_clauses, positions_of
from idlegap.logstash.sync.margins import NOW, WATERMARK, Bound, bounds_of, is_age_test, time_expression_of

ALL_ROWS = 2**63 - 1  # a LIMIT that leaves no row out


def without_batches(statement: str, dialect: str) -> str:
    """Return the statement without batching, which only spreads the rows over several polls or pages.

    A LIMIT on a query that contains the watermark is removed, and `:size` and `:offset` are set to cover every row.
    """
    statement = re.sub(r"(?<![:\w]):offset\b", "0", re.sub(r"(?<![:\w]):size\b", str(ALL_ROWS), statement))
    for limit in sorted(_batch_limits(statement, dialect), key=lambda part: -part.start):
        statement = statement[: limit.start] + statement[limit.end :]
    return statement


def batch_size(statement: str, dialect: str) -> int | None:
    """Return the most rows that one poll reads, or None if it reads all. Explicit paging (`:size`) reads all."""
    if ":size" in statement:
        return None
    texts = (statement[limit.body : limit.end] for limit in _batch_limits(statement, dialect))
    return min((max(map(int, re.findall(r"\d+", text)), default=0) for text in texts), default=None)


def _batch_limits(statement: str, dialect: str) -> set[Clause]:
    return {
        clauses["limit"]
        for position in positions_of(WATERMARK, statement, dialect, in_quotes=True)
        for clauses in clauses_around(statement, dialect, position)
        if "limit" in clauses and _is_a_batch(statement, clauses)
    }


def _is_a_batch(statement: str, clauses: dict[str, Clause]) -> bool:
    """Return whether a LIMIT is a batch size. `LIMIT 1` is not: it picks one row, as a test of existence does."""
    return statement[clauses["limit"].body : clauses["limit"].end].strip() != "1"


def _only_delays(bound: Bound, watched: frozenset[str], dialect: str) -> bool:
    """Return whether a bound decides only when a row is copied, and not whether it is."""
    low, high = (time_expression_of(side, dialect) for side in bound)
    is_for_recent_edits = low.bases == {NOW} and low.seconds < 0 and any(map(marks_edits, high.bases))
    if watched:
        recorded = frozenset(filter(marks_writes, watched))
        is_margin = high.bases == {NOW} and bool(low.bases & recorded) and low.bases & watched <= recorded
        is_window = high.bases == {WATERMARK} and high.seconds > 0
        return (
            is_margin
            or is_window
            or is_age_test(low, high, recorded)
            or (is_for_recent_edits and high.bases <= watched)
        )
    # With no watermark, a poller may read whatever was edited in the last few minutes.
    return is_for_recent_edits


def _columns_above_watermark(tests: list[exp.Expr], dialect: str) -> frozenset[str]:
    """Return the names of the columns that must be greater than the watermark."""
    bounds = (bound for test in tests for bound in bounds_of(test))
    return frozenset().union(
        *(
            time_expression_of(high, dialect).bases
            for low, high in bounds
            if WATERMARK in time_expression_of(low, dialect).bases
        )
    )


def without_delays(statement: str, dialect: str) -> str:
    """Return the statement without its safety margin and time windows, which decide only when a row is copied.

    For example, `at > :sql_last_value AND at < NOW()` becomes `at > :sql_last_value AND 1 = 1`.
    """
    tests = list(comparisons_in(statement, dialect))
    watched = _columns_above_watermark([test for _, test in tests], dialect)
    changed_from = len(statement)
    for part, test in sorted(tests, key=lambda comparison: -comparison[0].start):
        bounds = bounds_of(test)
        kept = [bound for bound in bounds if not _only_delays(bound, watched, dialect)]
        if len(kept) < len(bounds) and part.end <= changed_from:
            rest = " AND ".join(f"{sql_of(high, dialect)} >= {sql_of(low, dialect)}" for low, high in kept) or "1 = 1"
            statement = statement[: part.start] + rest + statement[part.end :]
            changed_from = part.start
    return statement


def with_undated_rows(statement: str, query: exp.Query, dialect: str) -> str:
    """Return the statement without its test of the watermark, if that test is on a plain edit time.

    A row whose edit time is NULL never passes the test, and yet belongs in the index. The test stays on a column such
    as `deleted_at`, and under an outer join, because NULL has a meaning there.
    """
    tests = [
        (part, high)
        for part, test in comparisons_in(statement, dialect)
        for low, high in bounds_of(test)
        if WATERMARK in time_expression_of(low, dialect).bases
    ]
    if len(tests) != 1:
        return statement
    part, compared = tests[0]
    columns, first_table = list(compared.find_all(exp.Column)), query.find(exp.Table)
    if len(columns) != 1 or not marks_edits(columns[0].name.lower()) or first_table is None:
        return statement
    outer_sides = {join.side for join in query.find_all(exp.Join) if join.side}
    is_of_the_first_table = columns[0].table.lower() == first_table.alias_or_name.lower()
    if outer_sides and not (outer_sides == {"LEFT"} and is_of_the_first_table):
        return statement
    return statement[: part.start] + "1 = 1" + statement[part.end :]


def keeping_order(statement: str, dialect: str) -> str:
    """Add a huge LIMIT after an ORDER BY that has none, so that the order survives in a subquery.

    MariaDB ignores a subquery's ORDER BY unless it has a LIMIT.
    """
    clauses = outer_clauses(statement, dialect)
    if "order" not in clauses or "limit" in clauses:
        return statement
    end = clauses["order"].end
    return f"{statement[:end]} LIMIT {ALL_ROWS}{statement[end:]}"
