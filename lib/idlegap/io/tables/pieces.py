"""Keeps a large table in pieces: in memory up to a limit, and in a temporary file beyond it.

The audit, the comparison, the lookups and the diagnosis all store their rows here.
"""

import io
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Sequence
from functools import partial

import polars as pl

from idlegap.core.held import Columns, held
from idlegap.io.files import reporting_file_errors

HELD_BYTES = 320 << 20  # enough for a shop of 200,000 products, which so never touches the disk
FEW_ROWS = 0.25  # of a piece; so few are copied, or they would keep the whole piece in memory
Piece = Callable[[], pl.DataFrame]  # returns one part of a table, each time that it is called


class Storage:
    """A place for pieces, which several threads may use. Its file has no name, and goes when the last piece does."""

    def __init__(self, held_bytes: int | None = None) -> None:
        self._bytes_left = HELD_BYTES if held_bytes is None else held_bytes
        self._lock = threading.Lock()
        self._file = tempfile.SpooledTemporaryFile(max_size=1)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def put(self, frame: pl.DataFrame) -> Columns:
        """Store the frame, and return its piece."""
        with self._lock:
            self._bytes_left -= int(frame.estimated_size())
            if self._bytes_left >= 0:
                return held(frame)
        data = io.BytesIO()
        frame.write_ipc(data, compression="lz4", compat_level=pl.CompatLevel.oldest())
        start = self.write(data.getvalue())
        return partial(self._frame_at, start, data.tell())

    def _frame_at(self, start: int, length: int, *names: str) -> pl.DataFrame:
        return pl.read_ipc(self.read(start, length), columns=list(names) or None)

    def write(self, data: bytes) -> int:
        """Add bytes to the file, and return where they start."""
        with self._lock, reporting_file_errors("the temporary folder"):
            start = self._file.seek(0, io.SEEK_END)
            self._file.write(data)
        return start

    def read(self, start: int, length: int) -> bytes:
        with self._lock:
            self._file.seek(start)
            return self._file.read(length)

    def partitioned(self, frames: Iterable[pl.DataFrame], column: str, count: int) -> list[list[Piece]]:
        """Split the frames into `count` partitions, so that rows with the same value in `column` share one."""
        if count == 1:
            return [[held(frame) for frame in frames]]
        partitions: list[list[Piece]] = [[] for _ in range(count)]
        for frame in frames:
            numbers = frame[column].hash() % count
            for number, pieces in enumerate(partitions):
                pieces.append(self.put(frame.filter(numbers == number)))
        return partitions


def joined(pieces: Sequence[Piece]) -> pl.DataFrame:
    """Return the whole table. There must be at least one piece."""
    return pl.concat([piece() for piece in pieces], rechunk=False)


def columns_of(pieces: Sequence[Piece], *names: str) -> pl.DataFrame:
    """Return only these columns of the table."""
    return pl.concat([piece().select(names) for piece in pieces], rechunk=False)


def rows_where(pieces: Sequence[Piece], condition: pl.Expr) -> pl.DataFrame:
    """Return the rows that meet the condition."""
    parts = []
    for frame in (piece() for piece in pieces):
        kept = frame.filter(condition)
        parts.append(compacted(kept) if len(kept) < FEW_ROWS * len(frame) else kept)
    return pl.concat(parts)


def compacted(frame: pl.DataFrame) -> pl.DataFrame:
    """Return a copy of the frame that shares no memory with the larger one that it was cut from."""
    return pl.read_ipc(frame.write_ipc(None, compat_level=pl.CompatLevel.oldest()).getvalue())


def sample_of(pieces: Sequence[Piece], size: int, condition: pl.Expr | bool = True) -> pl.DataFrame:
    """Return up to about `size` of the rows that meet the condition, spread over the table."""
    per_piece = size // max(len(pieces) - 1, 1) + 1  # the first piece may be an empty one, which gives the columns
    samples = []
    for frame in (piece() for piece in pieces):
        positions = frame.with_row_index("position").lazy().filter(condition).select("position").collect().to_series()
        samples.append(compacted(frame[positions.gather_every(len(positions) // per_piece + 1)]))
    return pl.concat(samples)


def any_contains(pieces: Sequence[Piece], column: str, texts: list[str]) -> bool:
    """Return whether any value of the column contains one of these texts, in upper or lower case."""
    values = (piece()[column].cast(pl.String) for piece in pieces)
    return any(part.str.contains_any(texts, ascii_case_insensitive=True).any() for part in values)
