"""Finds what the logs say around one failure."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import groupby
from operator import itemgetter

import polars as pl

from idlegap.causes.error_kinds import AssessedService
from idlegap.causes.result import Failure
from idlegap.core.case import Case
from idlegap.core.display.blocks import Block, Code, Note
from idlegap.core.display.language import ngettext
from idlegap.core.errors import IdlegapError
from idlegap.logs.observations import COUNTS, Kind
from idlegap.logs.parsing.whole_logs import some_records

SECONDS_BACK_IF_UNKNOWN = 86400  # how far to look for the server's close, where the idle time is not known
MOST_RECORDS = 60
_COLUMNS = {"time": pl.Float64, "file": pl.String, "line": pl.Int64, "text": pl.String}


def _of_columns(records: pl.DataFrame) -> pl.DataFrame:
    return records.select(pl.col(name).cast(kind) for name, kind in _COLUMNS.items())


def _read_again(case: Case, logs: Collection[str], wanted: pl.Expr) -> pl.DataFrame:
    frames = [pl.DataFrame(schema=_COLUMNS)]
    if logs and "-" not in case.logs.paths:
        with suppress(IdlegapError):  # a log index, or a file that has since been removed
            frames += map(_of_columns, some_records(case, logs, wanted))
    return pl.concat(frames)


def _places_of(failure: Failure, services: Sequence[AssessedService]) -> dict[str, list[int]]:
    """Return the lines of a failure and of its request, by file."""
    lines = {failure.file: [failure.line]}
    for assessed in services:
        attempts = assessed.service.groupings[0]
        is_its_own = [(own.file, own.line) == (failure.file, failure.line) for own in attempts.failures]
        for file, line in attempts.logged_at(attempts.failure_rows[is_its_own]).drop_nulls().rows():
            lines.setdefault(file, []).append(line)
    return lines


def _related(failure: Failure, parsed: pl.DataFrame) -> pl.DataFrame:
    """Return the records of a failure's moment, and those in which the server closed its connection."""
    moment, time, kind = failure.time.timestamp(), pl.col("time"), pl.col("kind")
    own = parsed.filter(pl.col("file") == failure.file, pl.col("line") == failure.line)
    closed = pl.col("connection_id").is_in(own["connection_id"].implode()) & (kind == Kind.SERVER_IDLE_CLOSE)
    asleep = time.is_between(moment - (failure.idle_seconds or SECONDS_BACK_IF_UNKNOWN) - 1, moment)
    related = parsed.filter(
        ~kind.is_in(COUNTS),
        pl.col("run").is_null(),  # a run of polls or lookups has a time, and no text of its own
        ((time - moment).abs() <= 1) | (asleep & (closed | (kind == Kind.SERVER_RESTART))),
    )
    return _of_columns(related)


def _as_records(attempts: pl.DataFrame, case: Case) -> pl.DataFrame:
    """Write a line for each attempt of a table, which has no log to quote."""
    time = pl.from_epoch(pl.col("time").cast(pl.Int64)).dt.convert_time_zone(case.zone.key).dt.strftime("%F %T")
    outcome = pl.coalesce("status", pl.when("failed").then(pl.lit("failed")).otherwise(pl.lit("ok")))
    error = pl.when(pl.col("error") != outcome).then("error")
    text = pl.concat_str(time, "host", "method", "route", outcome, error, separator=" ", ignore_nulls=True)
    return _of_columns(attempts.with_columns(pl.col(pl.Categorical).cast(pl.String)).with_columns(text=text))


def _own_row(failure: Failure, case: Case, attempts: pl.DataFrame) -> pl.DataFrame:
    """Return a failure's attempt and its error as records, which stand in where its line cannot be read again."""
    moment = failure.time.timestamp()
    on_its_line = attempts.filter(pl.col("file") == failure.file, pl.col("line") == failure.line)
    # One line of a file of traces holds many spans.
    its_attempt = _as_records(on_its_line.sort(~pl.col("failed"), (pl.col("time") - moment).abs()), case)
    its_error = pl.DataFrame([(moment, failure.file, failure.line, failure.error)], _COLUMNS, orient="row")
    return pl.concat([its_attempt, its_error])


def records_of(
    failure: Failure,
    minutes: float,
    case: Case,
    parsed: pl.DataFrame,
    services: Sequence[AssessedService],
    attempts: pl.DataFrame,
) -> pl.DataFrame:
    """Return the records that show one failure, and then those within some minutes of it, nearest first.

    The logs are read again, since only a request's fields were kept. For a table, its attempts stand in.
    """
    places, distance = _places_of(failure, services), (pl.col("time") - failure.time.timestamp()).abs()
    is_its_own = pl.any_horizontal(
        (pl.col("file") == file) & pl.col("line").is_in(lines) for file, lines in places.items()
    )
    is_near = (distance <= 60 * minutes) & bool(minutes)
    logs = set(parsed["file"].unique())  # and no tables, whose other columns may hold anything
    logged = _read_again(case, logs if minutes else logs & set(places), is_its_own | is_near)
    in_tables = attempts.filter(is_near).filter(~pl.col("file").cast(pl.String).is_in(logged["file"].implode()))
    around = pl.concat([logged, _as_records(in_tables, case)]).sort(distance, maintain_order=True)
    return pl.concat([_related(failure, parsed), logged.filter(is_its_own), _own_row(failure, case, attempts), around])


def as_blocks(records: pl.DataFrame, failure: Failure) -> list[Block]:
    """Return the records in time order, with an arrow at the failure's. Of very many, the first are kept."""
    records = records.unique(["file", "line"], keep="first", maintain_order=True)
    rows = records.head(MOST_RECORDS).sort("time", "line")["file", "line", "text"].rows()
    blocks: list[Block] = []
    for file, run in groupby(rows, key=itemgetter(0)):
        own_line = failure.line if file == failure.file else None
        lines = (f"{'→' if line == own_line else ' '} {line}: {text}" for _file, line, text in run)
        blocks += [Note(file), Code("\n".join(lines))]
    if hidden := len(records) - len(rows):
        blocks.append(Note(ngettext("{n} more row is not shown.", "{n} more rows are not shown.", hidden)))
    return blocks
