"""Parses logs that come as rows with a `message` and a `time`, as in an export or a log index."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import polars as pl

from idlegap.core.case import Case
from idlegap.logs.parsing.layouts import Clock, DateOrderNeededError
from idlegap.logs.parsing.lines import Chunk, split, with_date_order
from idlegap.logs.parsing.stream import observe, observe_together, timed_lines

CHUNK_LINES = 60_000  # about as much text as a file's chunk
SAMPLED_LINES = 2000
LINES_PER_STAMP = 20  # a log has its own times if more than one line in this many has one; stack traces do not


def _with_times(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.select("time", text=pl.col("message").fill_null("").str.strip_chars_end("\r\n"))


def _as_a_file(rows: pl.DataFrame) -> bytes:
    return ("\n".join(rows["message"]) + "\n").encode()


def _chunks_of(rows: pl.DataFrame, clock: Clock, prefer_own_times: bool) -> Iterator[Chunk]:
    if prefer_own_times:
        sample = split(_as_a_file(rows.head(SAMPLED_LINES)), clock).lines
        if sample["stamp"].count() * LINES_PER_STAMP > len(sample):
            return map(_as_a_file, rows.iter_slices(CHUNK_LINES))
    return map(_with_times, rows.iter_slices(CHUNK_LINES))


def observe_timed_lines(rows: pl.DataFrame, clock: Clock, case: Case, prefer_own_times: bool = False) -> pl.DataFrame:
    """Return the observations of one log.

    With `prefer_own_times`, a row's time is used only if the messages have none, since it may be when it was shipped.
    """
    try:
        return observe(_chunks_of(rows, clock, prefer_own_times), clock, case)
    except DateOrderNeededError:
        clock = with_date_order(map(_as_a_file, rows.iter_slices(CHUNK_LINES)), clock)
        return observe(_chunks_of(rows, clock, prefer_own_times), clock, case)


def observe_each(logs: Sequence[pl.DataFrame], clock: Clock, case: Case) -> list[pl.DataFrame]:
    """Return the observations of each of many logs. The small ones are classified together, which is faster."""
    small = {}
    for number, rows in enumerate(logs):
        with suppress(DateOrderNeededError):  # such a log is read by itself
            if len(rows) <= CHUNK_LINES and (lines := timed_lines(_with_times(rows), clock)) is not None:
                small[number] = lines
    observed = dict(zip(small, observe_together(list(small.values()), case), strict=True)) if small else {}
    return [
        observed[number] if number in small else observe_timed_lines(rows, clock, case)
        for number, rows in enumerate(logs)
    ]
