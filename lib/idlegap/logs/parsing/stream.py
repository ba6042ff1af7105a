"""Runs the parsing steps from bytes to observations, chunk by chunk on several threads."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain, islice
from typing import TypeVar

import numpy as np
import polars as pl

from idlegap.core.case import Case
from idlegap.core.patterns import with_ascii_boundaries
from idlegap.core.threads import map_ahead
from idlegap.logs.observations import NO_OBSERVATIONS, Kind, observations
from idlegap.logs.parsing.classify import classify, take_candidates
from idlegap.logs.parsing.layouts import Clock
from idlegap.logs.parsing.lines import NO_TIMESTAMP, Chunk, NotALogError, split
from idlegap.logs.parsing.pairs import with_halves_joined
from idlegap.logs.parsing.passed_over import routine_lines, untimed_lines
from idlegap.logs.parsing.records import join_lines, whole_records
from idlegap.logs.parsing.request_store import RequestStore
from idlegap.logs.parsing.requests import take_requests, usual_templates
from idlegap.logs.parsing.routine import poll_observations, take_lookups, take_polls
from idlegap.logs.parsing.samples import commonest_lines
from idlegap.logs.parsing.signatures import POSTGRES_LINE, signatures
from idlegap.logs.parsing.templates import Template
from idlegap.logs.parsing.warnings import take_warnings

WORKERS = 3  # three steps, each one chunk ahead of the next
# Compiling the patterns costs more than classifying a few records, so records are batched over many chunks.
BATCH_BYTES, BATCH_CHUNKS = 8 << 20, 32
_SERVER_LINE = with_ascii_boundaries(rf"[0-9] \[(?:Note|Warning|System)\] |{POSTGRES_LINE}")
_WORDS_OF_A_SERVER = r"\[(?:Note|Warning|System)|LOG|DETAIL|HINT|STATEMENT|CONTEXT|FATAL|PANIC|ERROR|WARNING|_severity"

Item = TypeVar("Item")
Step = tuple[pl.DataFrame, Sequence[pl.DataFrame]]  # the observations that a step made, and what it passes on


def _batches(frames: Iterable[Sequence[pl.DataFrame]]) -> Iterator[list[pl.DataFrame]]:
    """Combine successive sets of frames, such as each chunk's polls and other records, into larger batches."""
    pending: list[Sequence[pl.DataFrame]] = []
    for parts in frames:
        pending.append(parts)
        size = sum(frame.estimated_size() for parts in pending for frame in parts)
        if size > BATCH_BYTES or len(pending) >= BATCH_CHUNKS:
            yield [pl.concat(side) for side in zip(*pending, strict=True)]
            pending = []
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


def _spans(records: pl.DataFrame, signature: str | None = None) -> pl.DataFrame:
    """Return an observation of each source's first and last time among these records."""
    first_and_last = pl.concat_list(pl.col("time").min(), pl.col("time").max()).first()
    spans = records.select("source", "time").drop_nulls("time").group_by("source").agg(times=first_and_last)
    return observations(spans.with_columns(kind=pl.lit(Kind.SPAN), signature=pl.lit(signature, pl.String)))


def _take_the_commonest(lines: pl.DataFrame, case: Case, templates: Sequence[Template]) -> Step:
    """Join lines into records, and observe the requests. The polls and the other records are passed on."""
    polls, records = take_polls(join_lines(lines))
    requests, others = take_requests(records, case.logs, templates)
    # Strings are views into their chunk. Adding "" copies the few that are kept, so the chunk can be freed.
    polls = polls.with_columns(pl.col("origin", "statement") + "")
    others = others.with_columns(_without_runtime_frames(pl.col("text")) + "")
    return pl.concat([requests, _spans(records)]), [polls, others]


def _take_the_routine(batch: Sequence[pl.DataFrame], case: Case) -> Step:
    """Observe the polls, the lookups, the warnings and the routine lines. What may be an error is passed on."""
    polls, others = batch
    lookups, rest = take_lookups(others, case.catalog.failure_tags, case.logs)
    candidates, routine = take_candidates(rest, case.logs)
    untimed = untimed_lines(others, errors=candidates)
    warnings, routine = take_warnings(routine.filter(~pl.col("is_request")))
    with_its_words = others.filter(pl.col("text").str.contains(_WORDS_OF_A_SERVER))  # far quicker to search for
    of_a_server = _spans(with_its_words.filter(pl.col("text").str.head(160).str.contains(_SERVER_LINE)), "server")
    observed = [poll_observations(polls), lookups, of_a_server, warnings, untimed]
    candidates = candidates.with_columns(pl.col("text") + "")
    return pl.concat([*observed, commonest_lines(routine), routine_lines(routine)]), [candidates]


def _take_the_rare(batch: Sequence[pl.DataFrame], case: Case) -> Step:
    """Observe the errors, the restarts and the like."""
    (candidates,) = batch
    return classify(candidates, signatures(case.logs), case.catalog.key) if len(candidates) else NO_OBSERVATIONS, []


def _with_templates(lines: Iterator[pl.DataFrame]) -> tuple[list[Template], Iterator[pl.DataFrame]]:
    """Return the templates of the first frame of lines, and all the frames."""
    first = list(islice(lines, 1))
    templates = [template for frame in first for template in usual_templates(frame)]
    return templates, chain(iter(first), lines)  # given the list itself, the chain would keep the frame in memory


def _observations(
    pool: ThreadPoolExecutor, lines: Iterator[pl.DataFrame], case: Case, store: RequestStore | None = None
) -> pl.DataFrame:
    """Pass the lines through each step. Each takes what it knows, so the later and slower steps see far fewer."""
    observed = [NO_OBSERVATIONS]

    def passed_on(step: Callable[[Item, Case], Step], items: Iterable[Item]) -> Iterator[Sequence[pl.DataFrame]]:
        for its_observations, rest in map_ahead(pool, lambda item: step(item, case), items):
            observed.append(store.take_from(its_observations) if store else its_observations)
            yield rest

    templates, lines = _with_templates(lines)
    others = _batches(passed_on(partial(_take_the_commonest, templates=templates), lines))
    deque(passed_on(_take_the_rare, _batches(passed_on(_take_the_routine, others))), maxlen=0)
    return pl.concat(observed, rechunk=False)


def _finished(table: pl.DataFrame) -> pl.DataFrame:
    """Take the steps that need a whole file's observations.

    Records that still have no time, because they end the file, get its latest time. Halves of requests are joined.
    """
    latest = table.select(pl.max_horizontal(pl.col("time").max(), pl.col("times").list.max().max())).item()
    time = pl.when(pl.col("times").is_null()).then(pl.col("time").fill_null(pl.lit(latest, pl.Float64)))
    return with_halves_joined(table.with_columns(time=time), latest)


def observe(chunks: Iterable[Chunk], clock: Clock, case: Case, store: RequestStore | None = None) -> pl.DataFrame:
    """Parse the chunks of one log into observations. Raise `NotALogError` if no line has a timestamp.

    With a `store`, the requests go there as soon as they are parsed.
    """
    with ThreadPoolExecutor(WORKERS) as pool:
        table = _observations(
            pool, whole_records(map_ahead(pool, partial(split, clock=clock), chunks), clock), case, store
        )
    if table["time"].null_count() == table["times"].null_count() == len(table):
        raise NotALogError(NO_TIMESTAMP)
    return _finished(table)


def timed_lines(content: Chunk, clock: Clock) -> pl.DataFrame | None:
    """Return the lines of a small file with their times, ready for `observe_together`.

    Return None if no line has a time. Such a file must go to `observe`, which decides whether it is a log.
    """
    lines = pl.concat(whole_records([split(content, clock)], clock))
    return lines.select(sorted(lines.columns)) if lines["time"].count() else None


def observe_together(files: Sequence[pl.DataFrame], case: Case) -> list[pl.DataFrame]:
    """Return the observations of each of many small files, compiling the patterns only once."""
    # Every later step keeps sources apart, so prefixing the source with the file's number keeps files apart too.
    source = pl.col("source")
    numbers = pl.Series(np.repeat(np.arange(len(files)), [len(lines) for lines in files]))
    numbered = pl.concat(files, rechunk=True).with_columns(source=pl.format("{} {}", numbers, source.fill_null("")))
    with ThreadPoolExecutor(WORKERS) as pool:
        table = _observations(pool, iter([numbered]), case)
    number, original_source = (source.str.splitn(" ", 2).struct[part] for part in (0, 1))
    table = table.with_columns(number=number.cast(pl.Int64), source=original_source.replace("", None))
    tables = table.partition_by("number", as_dict=True, include_key=False)
    return [_finished(tables.get((number,), NO_OBSERVATIONS)) for number in range(len(files))]
