"""Runs the parsing steps from bytes to observations, chunk by chunk on several threads."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import TypeVar

import polars as pl

from idlegap.core.case import Case
from idlegap.logs.observations import NO_OBSERVATIONS, Kind, observations, request_observations
from idlegap.logs.parsing.classify import candidate_records, classify
from idlegap.logs.parsing.layouts import Clock
from idlegap.logs.parsing.lines import NO_TIMESTAMP, Chunk, NotALogError, Split, split
from idlegap.logs.parsing.pairs import with_halves_joined
from idlegap.logs.parsing.passed_over import routine_lines, untimed_lines
from idlegap.logs.parsing.records import join_lines, whole_records
from idlegap.logs.parsing.requests import take_requests
from idlegap.logs.parsing.routine import poll_observations, take_lookups, take_polls
from idlegap.logs.parsing.samples import commonest_lines
from idlegap.logs.parsing.signatures import POSTGRES_LINE, signatures
from idlegap.logs.parsing.warnings import take_warnings

WORKERS, AHEAD = 3, 1  # three steps, each one chunk ahead of the next
# Compiling the patterns costs more than classifying a few records, so records are batched over many chunks.
BATCH_BYTES, BATCH_CHUNKS = 8 << 20, 32
POLL_BYTES = 16  # a poll's time and watermark
_SERVER_LINE = rf"[0-9] \[(?:Note|Warning|System)\] |^[0-9]+ \[(?:Note|Warning|System)\] |{POSTGRES_LINE}"

Item = TypeVar("Item")
Done = TypeVar("Done")


def _map_ahead(pool: ThreadPoolExecutor, work: Callable[[Item], Done], items: Iterable[Item]) -> Iterator[Done]:
    """Map `work` over `items` in order, running at most `AHEAD` items ahead.

    `pool.map` would read the whole file before giving its first result.
    """
    running: deque[Future[Done]] = deque()
    for item in items:
        running.append(pool.submit(work, item))
        if len(running) > AHEAD:
            yield running.popleft().result()
    for future in running:
        yield future.result()


def _batches(frames: Iterable[tuple[pl.DataFrame, pl.DataFrame]]) -> Iterator[list[pl.DataFrame]]:
    """Combine the (polls, other records) of successive chunks into larger batches."""
    pending: list[tuple[pl.DataFrame, pl.DataFrame]] = []
    size = 0.0
    for polls, others in frames:
        pending.append((polls, others))
        size += POLL_BYTES * polls["time"].list.len().sum() + others["text"].str.len_bytes().sum()  # type: ignore[operator]
        if size > BATCH_BYTES or len(pending) >= BATCH_CHUNKS:
            yield [pl.concat(side) for side in zip(*pending, strict=True)]
            pending, size = [], 0
    if pending:
        yield [pl.concat(side) for side in zip(*pending, strict=True)]


def _without_runtime_frames(text: pl.Expr) -> pl.Expr:
    """Remove the Java, JRuby and Tomcat frames from stack traces.

    They are most of a trace and say nothing about the error, yet every signature would search them.
    """
    packages = (
        r"org\.jruby|java\.base/java\.(?:lang|util)|java\.(?:lang|util)|org\.apache\.(?:catalina|coyote|tomcat\.util)"
    )
    return text.str.replace_all(rf"(?:\n\tat (?:{packages})\.[^\n]*)+", "\n\t...")


def _separate_polls(lines: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Join lines into records, and return the polls and the other records."""
    polls, others = take_polls(join_lines(lines))
    # Strings are views into their chunk. Adding "" copies the few that are kept, so the chunk can be freed.
    polls = polls.with_columns(pl.col("origin", "statement") + "")
    others = others.with_columns(_without_runtime_frames(pl.col("text")) + "")
    return polls, others


def _observe(batch: list[pl.DataFrame], case: Case) -> pl.DataFrame:
    """Return the observations in one batch of polls and other records."""
    polls, others = batch
    all_signatures = signatures(case.logs)
    requests, rest = take_requests(others, case.logs)
    lookups, rest = take_lookups(rest, case.catalog.failure_tags, case.logs)
    spans = (
        others.drop_nulls("time")
        .group_by("source")
        .agg(
            times=pl.concat_list(pl.col("time").min(), pl.col("time").max()).first(),
            signature=pl.when(pl.col("text").str.head(160).str.contains(_SERVER_LINE).any()).then(pl.lit("server")),
        )
    )
    candidates = candidate_records(rest, all_signatures, case.logs.failure)
    rare = classify(candidates, all_signatures, case.catalog.key) if len(candidates) else NO_OBSERVATIONS
    routine = rest.join(candidates, on=("source", "line"), how="anti", nulls_equal=True, maintain_order="left")
    warnings, routine = take_warnings(routine.filter(~pl.col("is_request")))
    no_errors = others.join(candidates, on=("source", "line"), how="anti", nulls_equal=True)
    attempts = (poll_observations(polls), requests, lookups, observations(spans.with_columns(kind=pl.lit(Kind.SPAN))))
    return pl.concat(
        [*attempts, rare, warnings, commonest_lines(routine), routine_lines(routine), untimed_lines(no_errors)]
    )


def _finished(table: pl.DataFrame) -> pl.DataFrame:
    """Take the steps that need a whole file's observations.

    Records that still have no time, because they end the file, get its latest time. Halves of requests are joined.
    """
    latest = table.select(pl.max_horizontal(pl.col("time").max(), pl.col("times").list.max().max())).item()
    time = pl.when(pl.col("times").is_null()).then(pl.col("time").fill_null(pl.lit(latest, pl.Float64)))
    return with_halves_joined(table.with_columns(time=time), latest)


def _splitter(clock: Clock, case: Case) -> Callable[[Chunk], Split]:
    """Return the function that splits a chunk into lines.

    The user's own patterns must see every line, so they turn off the fast path for access logs.
    """
    return partial(split, clock=clock, in_bulk=not (case.logs.success or case.logs.failure or case.logs.signatures))


def _keeping_requests(chunks: Iterable[Split], kept: list[pl.DataFrame]) -> Iterator[Split]:
    """Pass the chunks on, and append their fast-path requests to `kept` with line numbers counted from the start."""
    lines_before = 0
    for chunk in chunks:
        if len(chunk.requests):
            kept.append(request_observations(chunk.requests.with_columns(pl.col("line") + lines_before)))
        lines_before += chunk.count
        yield chunk


def observe(chunks: Iterable[Chunk], clock: Clock, case: Case) -> pl.DataFrame:
    """Parse the chunks of one log into observations. Raise `NotALogError` if no line has a timestamp."""
    requests: list[pl.DataFrame] = []
    with ThreadPoolExecutor(WORKERS) as pool:
        lines = whole_records(_keeping_requests(_map_ahead(pool, _splitter(clock, case), chunks), requests), clock)
        batches = _batches(_map_ahead(pool, _separate_polls, lines))
        parts = list(_map_ahead(pool, partial(_observe, case=case), batches))
    table = pl.concat([NO_OBSERVATIONS, *parts, *requests], rechunk=False)
    if table["time"].null_count() == table["times"].null_count() == len(table):
        raise NotALogError(NO_TIMESTAMP)
    return _finished(table)


def timed_lines(content: Chunk, clock: Clock, case: Case) -> Split | None:
    """Return the lines of a small file with their times, ready for `observe_together`.

    Return None if no line has a time. Such a file must go to `observe`, which decides whether it is a log.
    """
    chunk = _splitter(clock, case)(content)
    lines = pl.concat(whole_records([chunk], clock))
    return replace(chunk, lines=lines.select(sorted(lines.columns))) if lines["time"].is_not_null().any() else None


def observe_together(files: Sequence[Split], case: Case) -> list[pl.DataFrame]:
    """Return the observations of each of many small files, compiling the patterns only once."""
    # Every later step keeps sources apart, so prefixing the source with the file's number keeps files apart too.
    source = pl.col("source")
    numbered = pl.concat(
        file.lines.with_columns(source=pl.lit(f"{number} ") + source.fill_null("")) for number, file in enumerate(files)
    )
    table = _observe(list(_separate_polls(numbered.rechunk())), case)
    number, original_source = (source.str.splitn(" ", 2).struct[part] for part in (0, 1))
    table = table.with_columns(number=number.cast(pl.Int64), source=original_source.replace("", None))
    tables = table.partition_by("number", as_dict=True, include_key=False)
    per_file = (tables.get((number,), NO_OBSERVATIONS) for number in range(len(files)))
    return [
        _finished(pl.concat([table, request_observations(file.requests)]))
        for table, file in zip(per_file, files, strict=True)
    ]


def all_records(chunks: Iterable[bytes], clock: Clock) -> Iterator[pl.DataFrame]:
    """Yield every record of a log, including the routine ones, without classifying any."""
    for lines in whole_records((split(chunk, clock) for chunk in chunks), clock):
        yield join_lines(lines).select("time", "line", "source", "text").sort("line")
