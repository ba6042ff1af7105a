"""Parsed logs, kept in a workspace so that each file is parsed once.

An entry has the observations, and then the requests of each run. Each of these is one line of JSON, and then a table in
Arrow's IPC format.
"""

import os
import re
import time
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import IO, Annotated

import msgspec
import polars as pl
import xxhash

import idlegap
from idlegap.core import secrets
from idlegap.core.case import Case
from idlegap.core.errors import IdlegapError
from idlegap.io.write_gate import replacing
from idlegap.logs.observations import LogFingerprint
from idlegap.logs.parsing.layouts import Clock
from idlegap.logs.parsing.request_store import RequestStore

CACHE_DAYS = 30
_ENTRY = re.compile(r"[0-9a-f]{32}-\d+-[0-9a-f]{16}\.\w+")  # any ending, so that other versions' entries expire too


class _Heading(msgspec.Struct):
    fingerprint: LogFingerprint
    size: Annotated[int, msgspec.Meta(ge=0)]  # of the table that follows
    checksum: str


def _write(file: IO[bytes], table: pl.DataFrame, fingerprint: LogFingerprint) -> None:
    # The oldest layout holds each text by itself. The newest could keep the unmasked lines that they were cut from.
    data = table.write_ipc(None, compression="lz4", compat_level=pl.CompatLevel.oldest()).getbuffer()
    file.write(msgspec.json.encode(_Heading(fingerprint, len(data), xxhash.xxh3_64_hexdigest(data))) + b"\n")
    file.write(data)


def _read(file: IO[bytes]) -> tuple[pl.DataFrame, LogFingerprint]:
    heading = msgspec.json.decode(file.readline(), type=_Heading)
    data = file.read(min(heading.size, os.fstat(file.fileno()).st_size))
    if heading.checksum != xxhash.xxh3_64_hexdigest(data):
        raise OSError("the entry is damaged")
    return pl.read_ipc(data), heading.fingerprint


def _is_entry(path: Path) -> bool:
    return _ENTRY.fullmatch(path.name) is not None


@cache
def _reader_version() -> str:
    """Return a hash of all idlegap's source and Polars' version, so that any change makes earlier entries stale."""
    code = sorted(Path(idlegap.__file__).parent.rglob("*.py"))
    return pl.__version__ + xxhash.xxh3_64_hexdigest(b"".join(path.read_bytes() for path in code))


class LogCache:
    """The cache of parsed logs, keyed by a file's content and by every setting that affects parsing.

    Outside a workspace it stores nothing. A damaged entry, or a full or read-only disk, only makes the run slower.
    """

    def __init__(self, case: Case, store: RequestStore) -> None:
        self.case, self.store = case, store
        self.folder = case.folder / ".idlegap" / "cache" if case.file else None

    @cached_property
    def _entries(self) -> list[Path]:
        return [path for path in self.folder.glob("*") if _is_entry(path)] if self.folder else []

    def _name_suffix(self, size: int, clock: Clock) -> str:
        """Return the part of an entry's name after the content hash: the file's size and a hash of the settings."""
        logs, catalog = self.case.logs, self.case.catalog
        settings = (clock, logs.signatures, logs.success, logs.failure, catalog.key, catalog.failure_tags)
        variant = xxhash.xxh3_64_hexdigest(repr((settings, secrets.known_secrets(), _reader_version())).encode())
        return f"-{size}-{variant}.parsed"

    def may_hold(self, size: int, clock: Clock) -> bool:
        """Return whether any entry is for a file of this size. This check does not need the file to be hashed."""
        ending = self._name_suffix(size, clock) if self._entries else ""
        return any(entry.name.endswith(ending) for entry in self._entries)

    def get(self, content_hash: str, size: int, clock: Clock) -> tuple[pl.DataFrame, LogFingerprint] | None:
        """Return the stored observations and fingerprint of a file, or None."""
        if self.folder is None:
            return None
        entry = self.folder / (content_hash + self._name_suffix(size, clock))
        with suppress(OSError, msgspec.DecodeError), entry.open("rb") as file:
            table, fingerprint = _read(file)
            numbers = [None if run is None else self.store.add(_read(file)[0]) for run in table["stored"]]
            with suppress(OSError):
                entry.touch()
            return table.with_columns(stored=pl.Series(numbers, dtype=pl.Int64)), fingerprint
        return None

    def put(self, content_hash: str, size: int, clock: Clock, table: pl.DataFrame, fingerprint: LogFingerprint) -> None:
        if self.folder is None:
            return
        entry = self.folder / (content_hash + self._name_suffix(size, clock))
        with suppress(IdlegapError), replacing(entry, _is_entry) as file:
            _write(file, table, fingerprint)
            for number in table["stored"].drop_nulls():
                _write(file, self.store.runs[number].read(), fingerprint)

    def forget_unused(self) -> None:
        """Delete the entries that have not been used for `CACHE_DAYS`."""
        for entry in self._entries:
            with suppress(OSError):
                if entry.stat().st_mtime < time.time() - CACHE_DAYS * 86400:
                    entry.unlink()
