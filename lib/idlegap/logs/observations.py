"""The table of observations that every log is parsed into, whatever its format."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from itertools import repeat
from typing import Any

import numpy as np
import polars as pl

from idlegap.core.inputs import Input
from idlegap.core.status import Unchecked
from idlegap.core.times import Times
from idlegap.logs.request_blocks import Block, Put, Requests
from idlegap.logs.request_rows import REQUEST, request_columns


class Kind(StrEnum):
    """What a log record says has happened."""

    DEAD = "dead"  # an operation met a dead connection
    FAILED = "failed"  # matches the user's failure pattern, and is not worded like a dead connection
    TAGGED = "tagged"  # a Logstash event carries the lookup's failure tag
    CLOSE_NOTICE = "close_notice"  # the client saw its connection close while unused
    RECOVERED = "recovered"  # a pool or a retry dealt with a dead connection, so nothing failed
    LOOK_ALIKE = "look_alike"  # worded like a dead connection, but a failed connect or a slow query
    OVERSIZED = "oversized"  # a packet was larger than the server allows
    ERROR = "error"  # a database error with another named cause
    VAGUE = "vague"  # a database error that names no cause, often another layer's report of a nearby error
    REJECTED = "rejected"  # the index refused a document
    UNTRACKED = "untracked"  # Logstash did not find its tracking column in the rows
    UNRECOGNISED = "unrecognised"
    CLIENT_START = "client_start"
    SERVER_IDLE_CLOSE = "server_idle_close"
    SERVER_RESTART = "server_restart"
    SERVER_ERROR = "server_error"
    IGNORED = "ignored"
    HALF_REQUEST = "half_request"  # a request's start or its outcome, until the other line is found
    SAMPLE = "sample"  # one of the commonest routine lines
    PASSED_OVER = "passed_over"  # a count of lines that gave no other observation; `signature` has the reason
    # These kinds are very common, so one row holds many records, with their times in `times`. Such a row is a run.
    POLLS = "polls"
    LOOKUPS = "lookups"
    REQUESTS = "requests"  # `times` and `lines` have only the first and the last; see `RequestStore` for the requests
    WARNINGS = "warnings"  # with one wording
    SPAN = "span"  # the first and last time of a batch of records, to show what the log covers


RUNS = (Kind.POLLS, Kind.LOOKUPS, Kind.REQUESTS, Kind.WARNINGS, Kind.SPAN)
COUNTS = (Kind.SAMPLE, Kind.PASSED_OVER)  # each row is about many lines, and is no event
WORKER_START = "worker start"  # the signature of one worker's start, which does not restart the others
FAILED_VALIDATION = "failed validation"  # the signature of a pool that tried a dead connection before a use
RESET_IN_UNKNOWN_CODE = "reset in unknown code"  # the signature of a reset whose stack trace names no known backend
LOOKUP_LINE = "the lookup's own line"  # the signature of lookups that were logged as they ran

# Times are seconds since 1970, UTC.
SCHEMA: dict[str, Any] = {
    "kind": pl.String,
    "time": pl.Float64,
    "undated": pl.Boolean,  # the record has no time, so `time` is that of the next line
    "line": pl.Int64,
    "source": pl.String,  # the container or program, where one file holds several
    "pipeline": pl.String,
    "plugin": pl.String,  # "input" for an error in an input; otherwise what identifies the lookup or the polling input
    "input_id": pl.String,  # for an error in an input, the plugin's id; its polls have the same id in `plugin`
    "signature": pl.String,  # the name of the pattern that matched, the format of requests, or a warning's wording
    "key": pl.String,  # the product's key
    "parameter": pl.String,
    "connection_id": pl.Int64,
    "thread": pl.String,
    "lasted": pl.Float64,  # from a sample to the last line like it
    "stands_for": pl.Int64,  # how many lines are like a sample or were passed over, or how many requests a run has
    "error": pl.String,  # the line that names the error
    "backend": pl.String,
    "subject": pl.String,
    "ending": pl.String,
    "library": pl.String,  # the pool or driver that the error comes from
    "stated_idle": pl.Float64,
    "wording": pl.UInt64,  # a hash of the first line without its digits, or of the id that joins a request's halves
    "text": pl.String,  # for polls, the statement without its values
    "times": pl.List(pl.Float64),
    "watermarks": pl.List(pl.Float64),
    "lines": pl.List(pl.UInt32),
    "requests": pl.List(pl.Struct(REQUEST)),
    "stored": pl.Int64,  # the number of a run's requests, once they are in a `RequestStore`
}


def observations(frame: pl.DataFrame) -> pl.DataFrame:
    """Return the frame in the shared schema, with nulls for the columns that it lacks."""
    present = [frame[name].cast(dtype) for name, dtype in SCHEMA.items() if name in frame.columns]
    return pl.concat([NO_OBSERVATIONS, pl.DataFrame(present)], how="diagonal")


NO_OBSERVATIONS = pl.DataFrame(schema=SCHEMA)


def request_observations(requests: pl.DataFrame) -> pl.DataFrame:
    """Pack requests into one observation for each `source` and `format`."""
    requests = requests.select("source", "format", "time", "line", packed=pl.struct(request_columns(requests.columns)))
    runs = requests.group_by("source", signature="format", maintain_order=True).agg(
        requests="packed",
        stands_for=pl.len(),
        times=pl.concat_list(pl.col("time").min(), pl.col("time").max()).first(),
        lines=pl.concat_list(pl.col("line").min(), pl.col("line").max()).first(),
    )
    return observations(runs.with_columns(kind=pl.lit(Kind.REQUESTS)))


@dataclass(frozen=True)
class LogFingerprint:
    """Hashes that recognise a log after it has grown, or was renamed or compressed. They hold none of its text."""

    start: str  # a hash of its first line
    size: int  # after decompression
    opening: str = ""  # a hash of its first few kilobytes; empty while the log is shorter than that

    def grew_from(self, earlier: "LogFingerprint") -> bool:
        """Return whether this is the same log as `earlier`, perhaps with more lines."""
        return self.start == earlier.start and self.size >= earlier.size and earlier.opening in ("", self.opening)


@dataclass(frozen=True)
class LogFile:
    """The observations from one log file. A file and its rotations share one `client`."""

    name: str
    client: str
    fingerprint: LogFingerprint
    observations: pl.DataFrame
    service: str | None = None  # set if the case names the log's service
    folder: str = ""  # logs of one format in one folder are one service


def lists_in(lists: pl.Series) -> Iterator[pl.Series | None]:
    """Yield each list in a column of lists.

    It goes chunk by chunk, because almost any other way makes Polars copy the whole column.
    """
    for chunk in lists.get_chunks():
        yield from (chunk[row] for row in range(len(chunk))) if chunk.count() else repeat(None, len(chunk))


def _runs_in(table: pl.DataFrame) -> Iterator[tuple[Times, Times]]:
    """Yield each run's times, with its watermarks (for polls) or its line numbers (for other kinds)."""
    rows = zip(lists_in(table["times"]), lists_in(table["watermarks"]), lists_in(table["lines"]), strict=True)
    for times, watermarks, lines in rows:
        if times is not None:
            values = lines if watermarks is None else watermarks
            yield times.to_numpy(), np.empty(0) if values is None else values.to_numpy()


@dataclass(frozen=True)
class ParsedLogs:
    """The observations from all log files, with the columns `file`, `client`, `service` and `folder` added.

    A run is a row that stands for many polls, lookups or requests. Its lists are moved to `runs`, so that filtering the
    table never copies them. Each entry there holds times, with watermarks or line numbers. The row keeps the entry's
    index in `run`, its first time in `time`, and its last time in `last`.
    """

    table: pl.DataFrame
    runs: tuple[tuple[Times, Times], ...]
    requests: Sequence[Block]  # by the number in `stored`
    put: Put  # stores further blocks as those are stored
    inputs: tuple[Input, ...]
    fingerprints: dict[str, LogFingerprint]  # by file name
    empty_files: tuple[str, ...]
    unchecked: tuple[Unchecked, ...]
    undated: pl.DataFrame = field(default_factory=pl.DataFrame)  # the errors in files that have no dates, with `file`
    undated_requests: dict[int, int] = field(default_factory=dict)  # how many in such files have each status
    spans: tuple[pl.DataFrame, ...] = ()  # the attempts in each file of traces
    start: float = -np.inf  # earlier requests are left out

    @classmethod
    def of(
        cls,
        files: Sequence[LogFile],
        requests: Sequence[Block],
        put: Put,
        inputs: Sequence[Input],
        empty_files: Sequence[str],
        unchecked: Sequence[Unchecked],
    ) -> "ParsedLogs":
        """Combine the observations of several files into one table. Their requests must be stored already."""
        tables = [NO_OBSERVATIONS, *(file.observations for file in files)]
        runs = tuple(run for table in tables for run in _runs_in(table))
        names = pl.DataFrame(
            [(file.name, file.service, file.folder, file.client) for file in files],
            schema=dict.fromkeys(("file", "service", "folder", "client"), pl.String),
            orient="row",
        )
        lists = [name for name, dtype in SCHEMA.items() if dtype == pl.List]
        table = pl.concat([table.drop(lists) for table in tables], rechunk=True)
        is_run = pl.col("kind").is_in(RUNS)
        run_index = pl.when(is_run).then(is_run.cum_sum().cast(pl.Int64) - 1)
        firsts = pl.lit(pl.Series([times.min() for times, _ in runs], dtype=pl.Float64))
        lasts = pl.lit(pl.Series([times.max() for times, _ in runs], dtype=pl.Float64))
        table = table.hstack(names[np.repeat(np.arange(len(files)), [len(one) for one in tables[1:]])]).with_columns(
            *(pl.concat_str(name, "source", separator=" ", ignore_nulls=True) for name in ("folder", "client")),
            time=pl.coalesce("time", firsts.gather(run_index)),
            last=pl.coalesce("time", lasts.gather(run_index)),
            run=run_index,
        )
        fingerprints = {file.name: file.fingerprint for file in files}
        return cls(table, runs, requests, put, tuple(inputs), fingerprints, tuple(empty_files), tuple(unchecked))

    def series(self, rows: pl.DataFrame) -> tuple[Times, Times]:
        """Return the times, and the watermarks or line numbers, of these runs, concatenated."""
        runs = [(np.empty(0), np.empty(0)), *(self.runs[run] for run in rows["run"])]
        return np.concatenate([times for times, _ in runs]), np.concatenate([values for _, values in runs])

    def lengths(self, rows: pl.DataFrame) -> list[int]:
        """Return the number of records in each of these runs."""
        return [len(self.runs[run][0]) for run in rows["run"]]

    def requests_in(self, rows: pl.DataFrame, until: float = np.inf) -> Requests:
        """Return the requests in the runs among these rows, with the `file` of each, and its client as `host`."""
        runs = rows.filter(rows["kind"] == Kind.REQUESTS)["stored", "file", "client", "time", "last"].rows()
        blocks = []
        for number, file, client, first, last in runs:
            block = self.requests[number]
            if first <= self.start or last >= until:
                is_kept = pl.col("time").is_between(self.start, until, "left")
                block = Block.of(block.read().filter(is_kept), self.put)
            blocks.append(block.with_texts(file=file, host=client))
        return Requests(blocks or [Block.of(pl.DataFrame(schema=REQUEST)).with_texts(file="", host="")], self.put)

    def since(self, start: float) -> "ParsedLogs":
        """Return only what was logged at or after `start`."""
        runs = tuple(
            (times[times >= start], values[times >= start] if len(values) else values) for times, values in self.runs
        )
        table = self.table.filter(pl.col("last") >= start).with_columns(pl.col("time").clip(start))
        return replace(self, table=table, runs=runs, start=start)
