"""Sets aside the rows of two large results that may differ, so that memory stays bounded."""

from collections import deque
from collections.abc import Iterable, Iterator

import polars as pl

from idlegap.core.held import held
from idlegap.io.tables.pieces import Piece, Storage, joined

BUCKET_BYTES = 64 << 20  # of rows that are matched at a time
_NO_ROWS = held(pl.DataFrame(schema={"row": pl.String}))


class Spool:
    """The packed rows of both results. Call `add_old`, then `add_new`, and then `buckets`."""

    def __init__(self) -> None:
        self._storage = Storage()
        self._waiting: deque[Piece] = deque()  # old batches, to be compared with the new ones
        self._old, self._new = [_NO_ROWS], [_NO_ROWS]

    def _stored(self, rows: pl.Series) -> Piece:
        return self._storage.put(rows.to_frame("row"))

    def add_old(self, batches: Iterable[pl.Series]) -> int:
        """Store the old rows, and return their number."""
        count = 0
        for batch in batches:
            count += len(batch)
            self._waiting.append(self._stored(batch))
        return count

    def add_new(self, batches: Iterable[pl.Series]) -> int:
        """Store the new rows, and return their number.

        Two results usually come in the same order. An old and a new row that are equal at the same position are dropped
        at once.
        """
        count = 0
        for new in batches:
            count += len(new)
            old = (self._waiting.popleft() if self._waiting else _NO_ROWS)()["row"]
            if len(old) == len(new):
                differs = old != new
                old, new = old.filter(differs) + "", new.filter(differs) + ""  # copies, so that the batches are freed
            self._old.append(self._stored(old))
            self._new.append(self._stored(new))
        self._old += self._waiting
        return count

    def buckets(self) -> Iterator[tuple[pl.Series, pl.Series]]:
        """Yield the old rows and the new rows, a part at a time. Equal rows are in the same part."""
        size = sum(piece().estimated_size() for piece in (*self._old, *self._new))
        count = int(size // BUCKET_BYTES) + 1
        olds, news = (
            self._storage.partitioned((piece() for piece in side), "row", count) for side in (self._old, self._new)
        )
        return ((joined(old)["row"], joined(new)["row"]) for old, new in zip(olds, news, strict=True))
