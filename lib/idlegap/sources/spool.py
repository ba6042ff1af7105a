"""Holds two large results on disk, in buckets that equal rows share, so that memory stays bounded."""

import io
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import IO

import polars as pl

from idlegap.sources.files import naming

BUCKETS = 16


class Spool:
    def __init__(self, file: IO[bytes]) -> None:
        self.file = file
        self.pieces: dict[tuple[int, str], list[tuple[int, int]]] = defaultdict(list)

    @staticmethod
    def storage() -> IO[bytes]:
        return tempfile.SpooledTemporaryFile(max_size=256 << 20)

    def add(self, side: str, batches: Iterable[pl.Series]) -> int:
        count = 0
        for batch in batches:
            count += len(batch)
            frame = batch.to_frame("row").with_columns(bucket=pl.col("row").hash() % BUCKETS)
            for (bucket,), rows in frame.partition_by("bucket", as_dict=True, include_key=False).items():
                data = io.BytesIO()
                rows.write_ipc(data, compression="lz4", compat_level=pl.CompatLevel.oldest())
                with naming("the temporary folder"):
                    self.pieces[int(str(bucket)), side].append((self.file.tell(), self.file.write(data.getbuffer())))
        return count

    def buckets(self) -> Iterator[tuple[pl.Series, pl.Series]]:
        for bucket in range(BUCKETS):
            yield self._read(bucket, "old"), self._read(bucket, "new")

    def _read(self, bucket: int, side: str) -> pl.Series:
        parts = [pl.Series("row", [], pl.String)]
        for start, length in self.pieces[bucket, side]:
            self.file.seek(start)
            parts.append(pl.read_ipc(self.file.read(length))["row"])
        return pl.concat(parts)
