"""Reads and parses all the logs of a case, each file only once."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import chain, islice
from os import SEEK_END
from pathlib import Path, PurePosixPath
from typing import IO

import polars as pl
import xxhash

from idlegap.core.case import Case
from idlegap.core.errors import IdlegapError, collect_errors
from idlegap.core.inputs import Input
from idlegap.core.period import Period
from idlegap.core.progress import progress
from idlegap.core.status import Unchecked
from idlegap.io.compression import decompressed
from idlegap.io.files import fingerprint
from idlegap.logs.observations import LogFile, LogFingerprint, ParsedLogs
from idlegap.logs.parsing.cache import LogCache
from idlegap.logs.parsing.layouts import Clock
from idlegap.logs.parsing.lines import CHUNK_BYTES, chunks
from idlegap.logs.parsing.log_index import read_log_index
from idlegap.logs.parsing.otlp import holds_traces
from idlegap.logs.parsing.passed_over import with_cut_line
from idlegap.logs.parsing.request_store import RequestStore
from idlegap.logs.parsing.rotation import client_name
from idlegap.logs.parsing.stream import observe, observe_together, timed_lines
from idlegap.logs.parsing.traces import attempts_in_traces
from idlegap.logs.parsing.walk import VisitTable, Walk, sources_of

OPENING_BYTES = 4096  # two Logstash processes that start together share a first line, but not their first thirty


class _Pass:
    """One pass over a file, which collects its fingerprint and, unless it is known already, its content hash."""

    def __init__(self, label: str, file: IO[bytes], size: int, known_hash: str) -> None:
        self.label, self.file, self.size, self.known_hash = label, file, size, known_hash
        self.digest = xxhash.xxh3_128()
        self.opening, self.unpacked_bytes = b"", 0
        self.cut_line: int | None = None  # the number of the last line, if the file ends in the middle of it

    def chunks(self) -> Iterator[bytes]:
        stream, chunk = decompressed(self.file), b"\n"
        with progress(self.label, self.size, "B") as bar:
            for chunk in chunks(stream, self._limit(stream)):
                bar.update(min(self.size, self.file.tell()) - bar.n)
                self.opening = self.opening or chunk[:OPENING_BYTES]
                self.unpacked_bytes += len(chunk)
                if not self.known_hash:
                    self.digest.update(chunk)
                yield chunk
        if not chunk.rstrip(b" \t").endswith(b"\n"):
            self.cut_line = 1 + sum(
                chunk.count(b"\n") for chunk in chunks(decompressed(self.file), self._limit(stream))
            )

    def _limit(self, stream: IO[bytes]) -> int | None:
        """Return how many bytes to read of a live log, which grows meanwhile. A packed file is read to its end."""
        return self.size if stream is self.file else None

    @property
    def content_hash(self) -> str:
        return self.known_hash or self.digest.hexdigest()

    @property
    def fingerprint(self) -> LogFingerprint:
        opening = xxhash.xxh3_64_hexdigest(self.opening) if len(self.opening) == OPENING_BYTES else ""
        return LogFingerprint(xxhash.xxh3_64_hexdigest(self.opening.partition(b"\n")[0]), self.unpacked_bytes, opening)


@dataclass(frozen=True)
class _SmallFile:
    """A file of one chunk, waiting to be parsed together with other small files."""

    read: _Pass
    clock: Clock
    lines: pl.DataFrame


class _Reader:
    """A collector of parsed logs, keyed by content hash so that a second copy of a file is ignored."""

    def __init__(self, case: Case, pool: Executor) -> None:
        self.case, self.pool, self.store = case, pool, RequestStore()
        self.cache = LogCache(case, self.store)
        self.parsing: Future[None] | None = None  # of the latest batch of small files
        self.inputs: dict[str, Input] = {}
        self.files: dict[str, list[LogFile]] = {}
        self.small: list[_SmallFile] = []
        self.spans: list[pl.DataFrame] = []
        self.unchecked: list[Unchecked] = []

    def _is_new(self, label: str, digest: str) -> bool:
        """Record the file as an input, and return whether its content is seen for the first time."""
        is_new = digest not in self.inputs
        self.inputs.setdefault(digest, Input(PurePosixPath(label).name, digest))
        return is_new

    def _add(self, label: str, digest: str, clock: Clock, table: pl.DataFrame, log_fingerprint: LogFingerprint) -> None:
        folder = str(PurePosixPath(label).parent)
        self.files[digest] = [LogFile(label, client_name(label), log_fingerprint, table, clock.service, folder)]

    def _add_parsed(self, read: _Pass, clock: Clock, table: pl.DataFrame) -> None:
        table = self.store.take_from(with_cut_line(table, read.cut_line) if read.cut_line else table)
        self._add(read.label, read.content_hash, clock, table, read.fingerprint)
        self.cache.put(read.content_hash, read.size, clock, table, read.fingerprint)

    def read_file(self, label: str, file: IO[bytes], clock: Clock) -> None:
        if holds_traces(file):
            if self._is_new(label, fingerprint(file)[0]):
                spans, unchecked = attempts_in_traces(decompressed(file), label)
                self.spans.append(spans)
                self.unchecked += unchecked
            return
        digest, size = "", file.seek(0, SEEK_END)
        # An uncompressed file that cannot be in the cache is hashed while it is parsed, which saves a pass.
        if decompressed(file) is not file or self.cache.may_hold(size, clock):
            digest, size = fingerprint(file)
            if digest in self.inputs:
                return
            if cached := self.cache.get(digest, size, clock):
                self._is_new(label, digest)
                self._add(label, digest, clock, *cached)
                return
        read = _Pass(label, file, size, digest)
        rest = read.chunks()
        first = list(islice(rest, 2))
        lines = timed_lines(first[0], clock) if len(first) == 1 else None
        if lines is None:
            rest = chain(iter(first), rest)
            del first  # or those chunks would stay in memory to the end
            table = observe(rest, clock, self.case, self.store)
            if self._is_new(label, read.content_hash):
                self._add_parsed(read, clock, table)
        elif self._is_new(label, read.content_hash):
            self.small.append(_SmallFile(read, clock, lines))
            if sum(small.read.unpacked_bytes for small in self.small) > CHUNK_BYTES:
                self._start_on_small_files()

    def _parse_together(self, batch: list[_SmallFile]) -> None:
        tables = observe_together([small.lines for small in batch], self.case)
        for small, table in zip(batch, tables, strict=True):
            self._add_parsed(small.read, small.clock, table)

    def _start_on_small_files(self) -> None:
        """Parse the waiting files in another thread, while this one cuts the next into lines."""
        if self.parsing:
            self.parsing.result()
        self.parsing = self.pool.submit(self._parse_together, self.small) if self.small else None
        self.small = []

    def finish_small_files(self) -> None:
        while self.small or self.parsing:
            self._start_on_small_files()

    def read_index(self, url: str, clock: Clock, period: Period | None) -> None:
        files, origin = read_log_index(url, clock, self.case, period)
        self.inputs[origin.fingerprint], self.files[origin.fingerprint] = origin, files


def _inodes(sources: dict[Path | str, Clock]) -> dict[Path, int]:
    """Return the inode of each file. A change in these shows that a log was rotated."""
    return {path: path.stat().st_ino for path in sources if isinstance(path, Path) and path.is_file()}


def read_logs(
    case: Case,
    period: Period | None = None,
    partly: bool = False,
    pasted: str | None = None,
    exported: Sequence[LogFile] = (),
    visit_table: VisitTable | None = None,
) -> ParsedLogs:
    """Read and parse every log file and log index that the case names.

    `period` limits only what is fetched from a log index. With `partly`, an unreadable source is listed as unchecked
    instead of raising an error. `pasted` is read as one more log, and `exported` are logs that were parsed already.
    `visit_table` is offered each file first.
    """
    problems: list[str] | None = [] if partly else None
    sources, tables = sources_of(case, problems), []

    def read_table(label: str, file: IO[bytes], clock: Clock) -> bool:
        tables.append(bool(visit_table and visit_table(label, file, clock)))
        return tables[-1]

    with ThreadPoolExecutor(1) as pool:
        before, reader = _inodes(sources), _Reader(case, pool)
        walk = Walk(case, reader.read_file, problems, read_table)
        for source, clock in sources.items():
            if isinstance(source, Path):
                walk.through(source, clock)
            else:
                with collect_errors(problems):
                    reader.read_index(source, clock, period)
        if pasted is not None:
            walk.through_text(pasted, Clock(case.timezone, date_order=case.date_order))
        reader.finish_small_files()
    reader.cache.forget_unused()
    if _inodes(sources_of(case, [])) != before:
        raise IdlegapError("A log was rotated while the logs were being read. Run again.")
    has_logs = reader.files or exported or reader.spans or any(tables) or walk.undated_requests
    if not (has_logs or walk.take_a_skipped_error()):
        with collect_errors(problems):
            walk.raise_if_any_skipped()
    files = [file for digest in reader.inputs for file in reader.files.get(digest, ())]
    unchecked = [*(Unchecked("unreadable", problem) for problem in problems or ()), *walk.skipped, *reader.unchecked]
    store = reader.store
    files = [replace(file, observations=store.take_from(file.observations)) for file in (*files, *exported)]
    parsed = ParsedLogs.of(files, store.runs, store.put, list(reader.inputs.values()), walk.empty, unchecked)
    return replace(
        parsed,
        undated=pl.concat(walk.undated) if walk.undated else pl.DataFrame(),
        undated_requests=dict(walk.undated_requests),
        spans=tuple(reader.spans),
    )
