"""Reads the records of the logs as they are, for showing them to the user."""

from collections.abc import Container, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import IO

import polars as pl

from idlegap.core import secrets
from idlegap.core.case import Case
from idlegap.core.errors import IdlegapError
from idlegap.core.threads import AHEAD, map_ahead
from idlegap.io.compression import decompressed
from idlegap.logs.parsing.layouts import Clock
from idlegap.logs.parsing.lines import NO_TIMESTAMP, NotALogError, chunks, split
from idlegap.logs.parsing.records import join_lines, whole_records
from idlegap.logs.parsing.walk import Visit, Walk, sources_of


def _records_in(label: str, file: IO[bytes], clock: Clock) -> Iterator[pl.DataFrame]:
    with ThreadPoolExecutor(AHEAD + 1) as pool:
        splits = map_ahead(pool, partial(split, clock=clock), chunks(decompressed(file)))
        for lines in whole_records(splits, clock):
            yield join_lines(lines).select("time", "line", "source", "text", file=pl.lit(label))


def _visit_logs(case: Case, visit: Visit) -> Walk:
    walk = Walk(case, visit)
    for source, clock in sources_of(case).items():
        if isinstance(source, str):
            raise IdlegapError("Only log files can be loaded whole; a log index is searched where it is.")
        walk.through(source, clock)
    return walk


def _masked(records: Iterable[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(records).sort("line").with_columns(secrets.redacted(pl.col("text")))


def all_records(case: Case) -> pl.DataFrame:
    """Return every record of the log files, with secrets masked."""
    frames = []

    def read_file(label: str, file: IO[bytes], clock: Clock) -> None:
        records = _masked(_records_in(label, file, clock))
        if records["time"].is_null().all():
            raise NotALogError(NO_TIMESTAMP)
        frames.append(records)

    walk = _visit_logs(case, read_file)
    if not frames:
        walk.raise_if_any_skipped()
        raise IdlegapError(f"{walk.undated[0]['file'][0]}: {NO_TIMESTAMP}")
    return pl.concat(frames)


def some_records(case: Case, logs: Container[str], wanted: pl.Expr) -> list[pl.DataFrame]:
    """Return each of these logs' records that meet a condition on `time`, `file` and `line`. Secrets are masked."""
    frames = []

    def read_file(label: str, file: IO[bytes], clock: Clock) -> None:
        if label in logs:
            frames.append(_masked(records.filter(wanted) for records in _records_in(label, file, clock)))

    _visit_logs(case, read_file)
    return frames
