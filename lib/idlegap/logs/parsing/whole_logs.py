"""Reads the records of the logs as they are, for showing them to the user."""

from collections.abc import Container, Iterator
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
from idlegap.logs.parsing.otlp import holds_traces
from idlegap.logs.parsing.records import join_lines, whole_records
from idlegap.logs.parsing.walk import Walk, sources_of


def _records_in(label: str, file: IO[bytes], clock: Clock) -> Iterator[pl.DataFrame]:
    with ThreadPoolExecutor(AHEAD + 1) as pool:
        splits = map_ahead(pool, partial(split, clock=clock), chunks(decompressed(file)))
        for lines in whole_records(splits, clock):
            yield join_lines(lines).select("time", "line", "source", "text", file=pl.lit(label))


def read_records(case: Case, wanted: pl.Expr | None = None, files: Container[str] | None = None) -> pl.DataFrame:
    """Return the records of the log files, unclassified and with secrets redacted.

    `wanted` is a condition on their `time`, `file` and `line`. `files` names those to read. By default all are kept.
    """
    frames: list[pl.DataFrame] = []

    def read_file(label: str, file: IO[bytes], clock: Clock) -> None:
        if files is not None and label not in files:
            return
        if wanted is not None and holds_traces(file):
            return  # its lines are no records, and may be megabytes long
        records = pl.concat(part if wanted is None else part.filter(wanted) for part in _records_in(label, file, clock))
        if wanted is None and records["time"].is_null().all():
            raise NotALogError(NO_TIMESTAMP)
        frames.append(records.sort("line").with_columns(secrets.redacted(pl.col("text"))))

    walk = Walk(case, read_file)
    for source, clock in sources_of(case).items():
        if isinstance(source, str):
            raise IdlegapError("Only log files can be loaded whole; a log index is searched where it is.")
        walk.through(source, clock)
    if not frames and wanted is not None:
        raise IdlegapError("Those log lines could not be read again.")
    if not frames:
        walk.raise_if_any_skipped()
        raise IdlegapError(f"{walk.undated[0]['file'][0]}: {NO_TIMESTAMP}")
    return pl.concat(frames)
