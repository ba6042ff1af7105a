"""A table of requests that is read block by block, so that a large one can stay on disk."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate, chain, groupby
from operator import itemgetter

import numpy as np
import polars as pl

from idlegap.core import large_arrays
from idlegap.core.held import Columns, held
from idlegap.core.times import Flags, Positions

Put = Callable[[pl.DataFrame], Columns]  # stores a frame
SMALL_BLOCK = 50_000  # rows; smaller blocks are joined, since each costs as much to start on as thousands of rows do


@dataclass(frozen=True)
class Block:
    """Some rows of a table, in memory or on disk."""

    read: Columns
    length: int
    filled: frozenset[str]  # the columns that have any value

    @classmethod
    def of(cls, frame: pl.DataFrame, put: Put = held) -> "Block":
        return cls(put(frame), len(frame), frozenset(column.name for column in frame if column.count()))

    def with_texts(self, **texts: str) -> "Block":
        """Return the block with further columns, each of which has one text in all its rows."""

        def read(*names: str) -> pl.DataFrame:
            if names and texts.keys().isdisjoint(names):
                return self.read(*names)
            added = {name: pl.lit(text, pl.Categorical) for name, text in texts.items()}
            own = {"line", *names} - set(texts)  # one stored column is needed for the number of rows
            return self.read(*own).with_columns(**added)[list(names)] if names else self.read().with_columns(**added)

        return Block(read, self.length, self.filled.union(texts))


def _without_small_ones(blocks: Iterable[Block], put: Put) -> Iterator[Block]:
    """Join each series of small blocks into larger ones."""
    for are_small, series in groupby(blocks, key=lambda block: block.length < SMALL_BLOCK):
        if not are_small:
            yield from series
            continue
        small = list(series)
        starts = np.cumsum([0, *(block.length for block in small)]) // large_arrays.BLOCK
        for _, together in groupby(zip(starts, small, strict=False), key=itemgetter(0)):
            first, *others = (block for _, block in together)
            frames = (block.read() for block in (first, *others))
            yield Block.of(pl.concat(frames, rechunk=True), put) if others else first


class Requests:
    """A table with a row for each request. A service's has the columns of `REQUEST`, a `file` and a `host`."""

    def __init__(self, blocks: Iterable[Block], put: Put = held) -> None:
        """There must be at least one block. `put` stores any that are made from them."""
        self.put, self._blocks = put, list(_without_small_ones(blocks, put))
        self._starts = [0, *accumulate(block.length for block in self._blocks)]
        self.filled = frozenset[str]().union(*(block.filled for block in self._blocks))

    @classmethod
    def of(cls, frame: pl.DataFrame, put: Put = held) -> "Requests":
        return cls((Block.of(frame[rows], put) for rows in large_arrays.blocks(len(frame))), put)

    def __len__(self) -> int:
        return self._starts[-1]

    def blocks(self, *names: str) -> Iterator[pl.DataFrame]:
        """Yield each block, with only these columns if any are named."""
        return (block.read(*names) for block in self._blocks)

    def array(self, expression: pl.Expr, among: Flags | None = None) -> np.ndarray:
        """Return the value of an expression for each row, or for each flagged row."""
        names = dict.fromkeys(expression.meta.root_names())
        parts = (block.select(expression).to_series().to_numpy() for block in self.blocks(*names))
        if among is None:
            return large_arrays.joined(parts, len(self))
        flags = np.split(among, self._starts[1:-1])
        return large_arrays.joined(
            (part[own] for part, own in zip(parts, flags, strict=True)), int(np.count_nonzero(among))
        )

    def at(self, rows: Positions, *names: str) -> pl.DataFrame:
        """Return these rows, with only these columns if any are named."""
        order = np.argsort(rows, kind="stable")
        by_block = np.split(rows[order], np.searchsorted(rows[order], self._starts[1:-1]))
        parts = zip(self._blocks, self._starts, by_block, strict=False)
        frames = [block.read(*names)[own - start] for block, start, own in parts if len(own)]
        return pl.concat(frames or [self._blocks[0].read(*names).clear()])[np.argsort(order, kind="stable")]

    def numbered(self, *names: str) -> tuple[list[tuple[str, ...]], np.ndarray]:
        """Return the distinct values of these columns in order, and each row's index among them.

        A null counts as an empty text.
        """
        if not self.filled & set(names):
            return [("",) * len(names)], np.zeros(len(self), dtype=np.uint8)
        texts = pl.all().cast(pl.Categorical).fill_null("")
        distinct = pl.concat(block.select(texts).unique() for block in self.blocks(*names)).unique().sort(names)
        if len(distinct) == 1:
            return distinct.rows(), np.zeros(len(self), dtype=np.uint8)
        indexes = distinct.with_columns(index=np.arange(len(distinct), dtype=np.min_scalar_type(len(distinct))))
        found = (block.select(texts).join(indexes, on=names, maintain_order="left") for block in self.blocks(*names))
        return distinct.rows(), large_arrays.joined((block["index"].to_numpy() for block in found), len(self))

    def changed(self, change: Callable[[pl.DataFrame], pl.DataFrame]) -> "Requests":
        """Return the table with a change made to each block. The blocks have each row's `index` for that."""
        blocks = (block.with_row_index(offset=start) for block, start in zip(self.blocks(), self._starts, strict=False))
        return Requests((Block.of(change(block).drop("index"), self.put) for block in blocks), self.put)

    def followed_by(self, others: Iterable["Requests"]) -> "Requests":
        """Return one table with the rows of all."""
        return Requests(chain(self._blocks, *(other._blocks for other in others)), self.put)
