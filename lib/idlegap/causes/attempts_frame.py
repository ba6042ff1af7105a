"""Every request and every other attempt, as one table."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from idlegap.causes.error_kinds import AssessedService
from idlegap.core.secrets import redacted
from idlegap.core.times import flags_at
from idlegap.logs.attempts import FailedAttempt, Service
from idlegap.logs.routes import PROBES

# The types are narrow, since there may be millions of rows. `widened` gives those that users get.
_OF_A_REQUEST: dict[str, Any] = {
    **dict.fromkeys(("method", "route"), pl.Categorical),
    "status": pl.Int16,
    "seconds": pl.Float32,
    "bytes": pl.UInt32,
    **dict.fromkeys(("address", "agent"), pl.Categorical),
}
SCHEMA: dict[str, Any] = {
    "time": pl.Float64,
    "failed": pl.Boolean,
    "idle_seconds": pl.Float64,
    "counts": pl.Boolean,
    "stands_for": pl.UInt32,
    **dict.fromkeys(("connection", "client", "host"), pl.Categorical),
    **_OF_A_REQUEST,
    **dict.fromkeys(("error", "key"), pl.Categorical),
    "stated_idle_seconds": pl.Float64,
    "file": pl.Categorical,
    "line": pl.UInt32,
}


def widened(attempts: pl.DataFrame) -> pl.DataFrame:
    """Return the attempts with the usual types for numbers."""
    return attempts.with_columns(
        pl.col("stands_for", "status", "bytes", "line").cast(pl.Int64),
        pl.col("seconds").cast(pl.Float64).round(6),
    )


def _names(names: Sequence[str | None], places: np.ndarray | None) -> pl.Series | None:
    return None if places is None else pl.Series(names, dtype=pl.Categorical).gather(places)


def _details(failure: FailedAttempt) -> tuple[object, ...]:
    return failure.text, failure.key, failure.stated_idle, failure.file, failure.line


def _typed(column: pl.Series) -> pl.Series:
    """Return a table's own column as numbers, if that changes none of its values."""
    for kind in (pl.Int64, pl.Float64):
        numbers = column.cast(kind, strict=False)
        if numbers.count() == column.count() and not column.str.contains("^0[0-9]").any():
            return numbers
    return column.to_frame().select(redacted(pl.first())).to_series()


def _with_all_requests(frame: pl.DataFrame, service: Service, has_probes: bool) -> pl.DataFrame:
    """Add what was logged of each request, and the requests that are no uses of the connection."""
    if (details := service.groupings[0].details) is None:
        return frame
    table, rows = pl.concat(details.table.blocks()), details.table_rows()
    own = [_typed(column) for column in table["own"].struct.unnest()] if "own" in table.columns else []
    table = table.with_columns(pl.col("stands_for").fill_null(1), failed=False, counts=False)
    logged = table.select(pl.col(name).cast(kind) for name, kind in SCHEMA.items() if name in table.columns)
    logged = logged.hstack([column for column in own if column.name not in SCHEMA])
    uses = frame.with_columns(logged.drop(set(SCHEMA) - set(_OF_A_REQUEST), strict=False)[rows])
    if "host" in logged.columns:
        uses = uses.with_columns(pl.col("host").fill_null(logged["host"].gather(rows)))
    others = logged.filter(~flags_at(rows, len(logged))).drop("error", strict=False)
    if service.is_of_probes:
        return uses
    if has_probes:  # they are a service of their own
        others = others.filter(pl.col("route").ne_missing(PROBES))
    return pl.concat([uses, others.with_columns(connection=pl.lit(service.name, pl.Categorical))], how="diagonal")


def _of_service(assessed: AssessedService, has_probes: bool) -> pl.DataFrame:
    """Return one service's attempts, with the idle gaps of its commonest failure's grouping.

    An attempt that met an error of another kind has its `error`, and is not marked as failed.
    """
    grouping = assessed.assessments[0].grouping
    whole, counts = assessed.service.groupings[0], grouping.counts
    gaps = grouping.uses.gaps_at(np.ones(len(counts), dtype=bool))
    attempts = whole if whole.details else grouping.attempts
    counted = {
        failure: bool(assessment.grouping.counts[row])
        for assessment in assessed.assessments
        for failure, row in zip(assessment.grouping.failures, assessment.grouping.failure_rows, strict=True)
    }
    columns = {
        "time": attempts.time,
        "failed": False,
        "idle_seconds": pl.Series(gaps, nan_to_null=True),
        "counts": counts,
        "stands_for": 1 if attempts.stands_for is None else attempts.stands_for,
        "connection": assessed.service.name,
        "client": _names(attempts.clients, attempts.client),
        "host": _names([host or None for host in attempts.hosts], attempts.client) if attempts.hosts else None,
        **attempts.logged_at(np.arange(len(gaps))).to_dict(),
    }
    frame = pl.select(pl.lit(columns.get(name)).cast(kind).alias(name) for name, kind in SCHEMA.items())
    row_of = dict(zip(map(id, attempts.failures), attempts.failure_rows.tolist(), strict=True))
    elsewhere = [failure for failure in counted if id(failure) not in row_of]
    rows = [
        (row_of.get(id(failure)), failure.time, failure in counted, counted.get(failure, False), *_details(failure))
        for failure in (*attempts.failures, *elsewhere)
    ]
    names = ("time", "failed", "counts", "error", "key", "stated_idle_seconds", "file", "line")
    details = pl.DataFrame(rows, schema={"row": pl.UInt32} | {name: SCHEMA[name] for name in names}, orient="row")
    for column in details.drop("row", "time"):
        is_known = column.is_not_null() & details["row"].is_not_null()
        frame = frame.with_columns(frame[column.name].scatter(details["row"].filter(is_known), column.filter(is_known)))
    added = (
        details.filter(pl.col("row").is_null())
        .drop("row")
        .with_columns(connection=pl.lit(assessed.service.name, pl.Categorical), stands_for=pl.lit(1, pl.UInt32))
    )
    return pl.concat([_with_all_requests(frame, assessed.service, has_probes), added], how="diagonal")


def attempts_frame(services: Sequence[AssessedService]) -> pl.DataFrame:
    """Return every service's attempts as one table, in time order."""
    names = {assessed.service.name for assessed in services}
    frames = (_of_service(assessed, f"{assessed.service.name} / {PROBES}" in names) for assessed in services)
    return pl.concat([pl.DataFrame(schema=SCHEMA), *frames], how="diagonal_relaxed").sort("time", maintain_order=True)
