"""Reads the logs of a case, each file once, through a Parquet cache."""

import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from os import SEEK_END
from pathlib import Path
from typing import IO

import polars as pl
import xxhash

from idlegap.model import secrets
from idlegap.model.case import Case
from idlegap.model.errors import IdlegapError, noted_in
from idlegap.model.observations import Evidence, Input, LogFile
from idlegap.model.period import Period
from idlegap.model.progress import progress
from idlegap.sources.files import atomic, expand, fingerprint, naming, unzipped
from idlegap.sources.logs.layouts import Clock
from idlegap.sources.logs.lines import chunks
from idlegap.sources.logs.log_index import read_log_index
from idlegap.sources.logs.rotation import labelled
from idlegap.sources.logs.stream import all_records, observe

STDIN = Path("-")
CACHE_DAYS = 30


def has_logs(case: Case) -> bool:
    return any(source.paths for source in (case.logs, *case.logs.sources))


def _sources(case: Case, problems: list[str] | None = None) -> dict[Path | str, Clock]:
    """Each file or index with its clock. A file that a source names again takes that source's settings."""
    found: dict[Path | str, Clock] = {}
    for source in (case.logs, *case.logs.sources):
        zone = source.timezone or case.logs.timezone or case.timezone
        clock = Clock(zone, source.year or case.logs.year, case.date_order, case.logs.layouts)
        for pattern in source.paths:
            if "://" in pattern:
                found[pattern] = clock
                continue
            with noted_in(problems):
                found |= dict.fromkeys([STDIN] if pattern == "-" else expand(pattern, case.folder), clock)
    return found


def _label(path: Path, case: Case) -> str:
    return (path.relative_to(case.folder) if path.is_relative_to(case.folder) else path).as_posix()


def read_logs(case: Case, period: Period | None = None, problems: list[str] | None = None) -> Evidence:
    """With `problems`, a source that cannot be read is noted there, and the others are read."""
    sources = _sources(case, problems)
    before = _identities(sources)
    tables: dict[str, list[LogFile]] = {}
    inputs, empty = [], []
    for source, clock in sources.items():
        if isinstance(source, str):
            with noted_in(problems):
                files, origin = read_log_index(source, clock, case, period)
                tables[origin.fingerprint] = files
                inputs.append(origin)
            continue
        label = _label(source, case)
        with noted_in(problems), _opened(source) as file:
            if not unzipped(file).read(1):
                empty.append(label)  # a rotation leaves one behind
                continue
            table, digest = _observations(file, clock, case, label)
            if digest not in tables:
                tables[digest] = [labelled(table, label)]
                inputs.append(Input(source.name, digest))
    if _identities(_sources(case, [])) != before:
        raise IdlegapError("A log was rotated while the logs were being read. Run again.")
    if empty and not tables:
        raise IdlegapError(f"{empty[0]}: the file is empty, so it has no timestamp to read.")
    return Evidence.of([one for files in tables.values() for one in files], inputs, empty)


def read_records(case: Case) -> Iterator[pl.DataFrame]:
    for source, clock in _sources(case).items():
        if isinstance(source, str):
            raise IdlegapError("Only log files can be loaded whole; a log index is searched where it is.")
        with _opened(source) as file:
            for records in all_records(chunks(unzipped(file)), clock):
                yield records.with_columns(secrets.redacted(pl.col("text")), file=pl.lit(_label(source, case)))


def _identities(sources: dict[Path | str, Clock]) -> dict[Path, int]:
    return {path: path.stat().st_ino for path in sources if isinstance(path, Path) and path.is_file()}


@contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    name = "standard input" if path == STDIN else path
    with naming(name), _seekable(path) as file:
        try:
            yield file
        except IdlegapError as error:
            raise IdlegapError(f"{name}: {error}") from None


@contextmanager
def _seekable(path: Path) -> Iterator[IO[bytes]]:
    with open(sys.stdin.fileno() if path == STDIN else path, "rb", closefd=path != STDIN) as file:
        if file.seekable():
            yield file
            return
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(file, copy)
            copy.seek(0)
            yield copy


def _observations(file: IO[bytes], clock: Clock, case: Case, label: str) -> tuple[pl.DataFrame, str]:
    """With the file's fingerprint."""
    settings = (clock, case.logs.signatures, case.logs.success, case.catalog.key, case.catalog.failure_tags)
    variant = xxhash.xxh3_64_hexdigest(repr((settings, secrets.known(), _reader_version())).encode())
    folder, size = case.folder / ".idlegap" / "cache", file.seek(0, SEEK_END)

    def entry_for(digest: str) -> Path:
        return folder / f"{digest}-{size}-{variant}.parquet"

    file.seek(0)
    is_plain = unzipped(file) is file
    file.seek(0)
    # A file of a size that the cache has never seen is hashed as it is parsed, which saves a pass over the disk.
    digest, hashed = "", xxhash.xxh3_128()
    if not is_plain or (case.file and any(folder.glob(entry_for("*").name))):
        digest, size = fingerprint(file)
    if digest and case.file:
        entry = entry_for(digest)
        with suppress(OSError, pl.exceptions.PolarsError), entry.open("rb") as saved:
            table = pl.read_parquet(saved)
            entry.touch()
            return table, digest
    with progress(label, size, "B") as bar:

        def counted() -> Iterator[bytes]:
            for chunk in chunks(unzipped(file), size if is_plain else None):
                bar.update(min(size, file.tell()) - bar.n)
                hashed.update(b"" if digest else chunk)
                yield chunk

        table = observe(counted(), clock, case)
    digest = digest or hashed.hexdigest()
    if case.file:
        _store(table, entry_for(digest))
    return table, digest


def _store(table: pl.DataFrame, entry: Path) -> None:
    # A full or read-only disk costs speed, not the answer.
    with suppress(IdlegapError, OSError, pl.exceptions.PolarsError):
        with atomic(entry) as file:
            table.write_parquet(file, compression="lz4", statistics=False, row_group_size=2000)
        for old in entry.parent.iterdir():
            if old.stat().st_mtime < time.time() - CACHE_DAYS * 86400:
                old.unlink()


@cache
def _reader_version() -> str:
    """Any change to the reader, or to how Polars hashes, makes earlier entries stale."""
    code = [*sorted(Path(__file__).parent.glob("*.py")), Path(secrets.__file__)]
    return pl.__version__ + xxhash.xxh3_64_hexdigest(b"".join(path.read_bytes() for path in code))
