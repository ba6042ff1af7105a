"""Cuts a stream into chunks of lines, and marks the lines that start a record."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import IO

import polars as pl

from idlegap.core.errors import IdlegapError
from idlegap.core.times import ZONE_STEP_SECONDS
from idlegap.logs.parsing.layouts import Clock, DateOrderNeededError, find_times
from idlegap.logs.parsing.wrappers import unwrap

CHUNK_BYTES = 15 << 20  # small chunks are slower; with larger ones, a 1 GB log needs over 600 MB of memory
MAX_LINE_BYTES = 16 << 20
CLOCK_SKEW_SECONDS = 60  # how far a program's clock may be ahead of its wrapper's
PROMPT_SECONDS = 2  # a wrapper's time this soon after the line's own is the same moment, and is more exact

_TRACE = r"(?:\t|  )at [\w$<]|\s\.\.\. \d+ (?:more|common)|(?:^|\s)(?:Caused by: |The last packet )"
_WORDS_OF_A_TRACE = r"\tat |  at |\.\.\. |Caused by: |The last packet "  # far quicker to search for
# Lines that continue the previous record, even though a wrapper gave each its own time.
_CONTINUES = (
    r"^(?:\s|$|[}\])\"#]|\[(?:SQL|parameters|stacktrace|previous)|\(Background|Traceback|During handling|The above"
    r"|Stack trace|(?:[\w$]+\.)+[\w$]*(?:Exception|Error)(?:\W|$)|[A-Z]\w+Error: "
    r"|! (?:at |\.\.\. |Caus)|(?:SEVERE|WARNING|INFO): [A-Z]"
    r"|(?i:from|where|and|or|order|group|having|limit|left|inner|join|on|union|select)(?:\W|$))|"
) + _TRACE
# Lines that start a record without a time. Django prints a failure before the line that has its time.
# Logstash's rubydebug codec prints the time inside the event. SLF4J's simple logger prints a thread and a level.
_STARTS_UNTIMED = r"^(?:\{$|Internal Server Error: |ERROR: +Exception in ASGI|\[[\w.:-]+\] (?:INFO|WARN|ERROR) )"

Chunk = bytes | pl.DataFrame  # a part of a file, or rows with a `text` and a `time`, in ISO format or in UTC
NO_TIMESTAMP = "no timestamp was recognised. If this is a log, add its layout to case.toml, or leave it out."


class NotALogError(IdlegapError):
    """Raised when a file does not look like a log."""


def chunks(stream: IO[bytes], size: int | None = None) -> Iterator[bytes]:
    """Yield the stream in chunks of whole lines.

    With `size`, read exactly that many bytes, because a live log grows while it is being read.
    """
    done = 0
    while size is None or done < size:
        block = stream.read(CHUNK_BYTES if size is None else min(CHUNK_BYTES, size - done))
        if not block:
            if size is not None:
                raise IdlegapError("the file was truncated while it was being read. Run again.")
            return
        if not block.endswith(b"\n"):
            limit = MAX_LINE_BYTES + 1
            if size is not None:
                limit = min(limit, size - done - len(block))
            block += stream.readline(limit)
            if len(block) - block.rfind(b"\n", 0, -1) > MAX_LINE_BYTES + 1:
                raise NotALogError(f"a line is longer than the limit of {MAX_LINE_BYTES >> 20} MB. Is this a log?")
        done += len(block)
        yield block


@dataclass(frozen=True)
class Split:
    """One chunk, split into lines."""

    lines: pl.DataFrame  # with `line`, `text`, `source`, `stamp`, `is_utc` and `starts`
    count: int  # lines in the chunk, including those that a wrapper had of its own


def _lines_in(chunk: bytes) -> pl.DataFrame:
    if re.match(rb'\{\s*"(?:events|results)":', chunk):  # a CloudWatch reply: each event needs a line and plain keys
        chunk = re.sub(rb'"field": ?("@\w{1,20}"),\s{0,40}"value":', rb"\1:", chunk)
        chunk = re.sub(rb'\}, ?\{"', b'}\n{"', chunk)
    if any(stray in chunk for stray in b"\r\0\x1b"):
        chunk = re.sub(rb"\x1b\[[0-9;]{0,20}m", b"", chunk.translate(None, b"\r\0"))
    # Read as one column of CSV, which is the quickest way from bytes to lines.
    # Polars takes these first bytes for the magic number of a compressed file. A header line in front prevents that.
    looks_compressed = chunk.startswith((b"x", b"(", b"\x1f"))
    return (
        pl.read_csv(
            b"text\n" + chunk if looks_compressed else chunk,
            has_header=looks_compressed,
            separator="\0",
            quote_char=None,
            schema={"text": pl.String},
            encoding="utf8-lossy",
            raise_if_empty=False,
            n_threads=1,
        )
        .fill_null("")
        .rechunk()
    )


def split(chunk: Chunk, clock: Clock) -> Split:
    """Split a chunk into lines, remove their wrappers, find their timestamps, and mark where records start."""
    column = _lines_in(chunk) if isinstance(chunk, bytes) else chunk
    lines = unwrap(column.with_row_index("line", offset=1))
    if "source" not in lines.columns:
        lines = lines.with_columns(source=pl.lit(None, pl.String))
    lines = lines.hstack(find_times(lines["text"], clock))
    lines = lines.with_columns(starts=_starts(lines))
    if "time" in lines.columns:
        lines = _use_wrapper_times(lines, clock)
    return Split(lines.cast({"line": pl.Int64}), len(column))


def with_date_order(chunks: Iterable[bytes], clock: Clock) -> Clock:
    """Return `clock` with the order of day and month set, for a file with dates such as 03/11/2026.

    One day above the 12th, anywhere in the file, settles the order.
    """
    for chunk in chunks:
        try:
            split(chunk, clock)
        except DateOrderNeededError as error:
            if error.shown:
                return replace(clock, date_order=error.shown)
    raise DateOrderNeededError(None)


def _starts(lines: pl.DataFrame) -> pl.Series:
    """Return whether each line starts a new record."""
    is_timed = lines["stamp"].is_not_null()
    return is_timed.scatter(_stamped_lines_of_traces(lines), False).scatter(_starts_without_times(lines), True)


def _stamped_lines_of_traces(lines: pl.DataFrame) -> pl.Series:
    """Return the indexes of the lines that have a time only because a logger put its prefix on a whole stack trace."""
    text = pl.col("text")
    is_timed = lines["stamp"].is_not_null() & ~lines["fixed_width"]
    rows = is_timed.arg_true().filter(lines["text"].filter(is_timed).str.contains(_WORDS_OF_A_TRACE))
    if rows.is_empty():
        return rows
    follows = pl.col("stamp").diff().abs() <= pl.duration(seconds=1)
    searched = lines.with_row_index().with_columns(follows=follows)[rows]
    head = text.str.head(200).str.replace(r"(?s)\n.*", "")
    searched = searched.filter("follows", ~text.str.starts_with("{"))
    return searched.filter(head.str.contains(_TRACE) & ~head.str.contains("Exception.*The last packet"))["index"]


def _starts_without_times(lines: pl.DataFrame) -> pl.Series:
    """Return the indexes of the lines that start a record although they have no time."""
    rows = lines["stamp"].is_null().arg_true()
    rows = rows.filter(lines["text"].gather(rows).str.contains(_STARTS_UNTIMED))
    if rows.is_empty():
        return rows
    # Starlette prints a failure after the request's own line, so both belong to one record.
    before = lines.select("text", "stamp").shift()[rows]
    follows_a_failure = before["text"].str.contains('" 5[0-9]{2} ').fill_null(False) & before["stamp"].is_not_null()
    return rows.filter(~(follows_a_failure & lines["text"].gather(rows).str.contains("ASGI")))


def _use_wrapper_times(lines: pl.DataFrame, clock: Clock) -> pl.DataFrame:
    """Use the wrapper's time for a line that has none, and its zone for a line whose own time has no zone."""
    if lines["time"].dtype == pl.String:
        outer = find_times(lines["time"].fill_null(""), Clock(clock.zone))
        lines = lines.with_columns(outer=outer["stamp"], outer_is_utc=outer["is_utc"])
    else:
        lines = lines.with_columns(outer=pl.col("time").cast(pl.Datetime("us")), outer_is_utc=True)
    stamp, wrapper = pl.col("stamp"), pl.col("outer")
    # A container often logs in UTC without naming the zone, while its wrapper does name one.
    trust_wrapper = stamp.is_null() | (pl.col("outer_is_utc") & ~pl.col("is_utc"))
    # A line's own time may be well before the wrapper's, as when HAProxy stamps the start of a request that hung.
    apart = (wrapper - stamp).dt.total_milliseconds() / 1000
    delay = (apart + CLOCK_SKEW_SECONDS) % ZONE_STEP_SECONDS - CLOCK_SKEW_SECONDS
    delay = pl.when(delay > PROMPT_SECONDS).then(delay).otherwise(0)
    paused = (wrapper.diff().over("source").abs() > pl.duration(seconds=1)).fill_null(False)
    untimed = pl.when(stamp.is_null() & wrapper.is_not_null()).then("text")
    has_level = untimed.str.contains(r"^ +(?:TRACE|DEBUG|INFO|WARN|ERROR) ")  # Spring pads it on the left
    starts_record = (untimed.is_not_null() & (paused | has_level | ~untimed.str.contains(_CONTINUES))).fill_null(False)
    return lines.with_columns(
        starts=pl.col("starts") | starts_record,
        stamp=pl.when(trust_wrapper).then(wrapper - pl.duration(milliseconds=(delay * 1000).round())).otherwise(stamp),
        is_utc=pl.when(trust_wrapper).then("outer_is_utc").otherwise("is_utc"),
    ).drop("time", "outer", "outer_is_utc")
