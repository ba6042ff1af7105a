"""Works through arrays block by block, where NumPy would make a copy with eight bytes for each element.

A log may have fifty million requests, and each such copy would then take 400 MB.
"""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
import polars as pl

from idlegap.core.times import Flags, Positions, Times

BLOCK = 1 << 19  # elements


def blocks(size: int) -> Iterator[slice]:
    """Cut the positions up to `size` into slices. There is at least one."""
    return (slice(start, start + BLOCK) for start in range(0, max(size, 1), BLOCK))


def joined(parts: Iterator[np.ndarray], size: int) -> np.ndarray:
    """Join one or more arrays, with `size` elements in all. Unlike `np.concatenate`, this never holds them all."""
    first = next(parts)
    whole, done = np.empty(size, first.dtype), 0
    for part in chain([first], parts):
        whole[done : done + len(part)] = part
        done += len(part)
    return whole


def rows_of(flags: Flags) -> Positions:
    """Return the positions of the flags that are set, in four bytes each."""
    parts = (np.flatnonzero(flags[block]).astype(np.int32) + block.start for block in blocks(len(flags)))
    return joined(parts, int(np.count_nonzero(flags)))


def times_of_rows(time: Times, rows: Positions, places: Positions) -> Times:
    """Return the time of the row at each of these places in `rows`, or minus infinity where the place is negative."""
    return np.where(places >= 0, time[rows[places.clip(0)]] if len(rows) else 0, -np.inf)


def how_many_before(rows: Positions, some: Positions) -> Positions:
    """Count the sorted `rows` that come before each of `some`."""
    return np.searchsorted(rows, some.astype(rows.dtype))  # with two types, NumPy would convert all the rows


def counts_of(numbers: np.ndarray, among: Flags, size: int, weights: np.ndarray | None = None) -> np.ndarray:
    """Count how often each number under `size` occurs among the flagged ones."""
    counts = np.zeros(size, dtype=np.int64)
    for block in blocks(len(among)):
        own_weights = None if weights is None else weights[block][among[block]]
        counts += np.bincount(numbers[block][among[block]], own_weights, size).astype(np.int64)
    return counts


def rows_by(numbers: np.ndarray, among: Flags) -> tuple[Positions, np.ndarray]:
    """Return the flagged rows in the order of their numbers, and how many have each number. This is a counting sort."""
    counts = counts_of(numbers, among, int(numbers.max()) + 1)
    ordered: np.ndarray = np.empty(counts.sum(), dtype=np.int32)
    next_free = np.cumsum(counts) - counts
    for block in blocks(len(among)):
        rows = np.flatnonzero(among[block]) + block.start
        in_the_block = np.bincount(numbers[rows], minlength=len(counts))
        # Once sorted, each number's rows are together in the block. They move as one to that number's free places.
        shifts = next_free - (np.cumsum(in_the_block) - in_the_block)
        ordered[np.arange(len(rows)) + np.repeat(shifts, in_the_block)] = rows[np.argsort(numbers[rows], kind="stable")]
        next_free += in_the_block
    return ordered, counts


def steps(times: Times, back: int = 1) -> Iterator[tuple[Positions, Times]]:
    """Yield blocks of positions, with the seconds at each since the time that is `back` places earlier."""
    later, earlier = times[back:], times[: max(len(times) - back, 0)]
    for block in blocks(len(later)):
        seconds = later[block] - earlier[block]
        yield np.arange(block.start + back, block.start + back + len(seconds)), seconds


def largest(values: Iterable[tuple[Positions, Times]], count: int) -> Positions:
    """Return the positions of the `count` largest values, from the largest down. The values come in blocks."""
    positions, kept = np.empty(0, dtype=np.intp), np.empty(0)
    for rows, block in values:
        may_be_kept = block > (kept.min() if len(kept) == count else -np.inf)
        positions, kept = np.append(positions, rows[may_be_kept]), np.append(kept, block[may_be_kept])
        if len(kept) > count:
            # `np.partition` takes far longer where most values are equal, as the gaps in a log with whole seconds are.
            least = pl.Series(kept).top_k(count).to_numpy().min()
            best = np.append(np.flatnonzero(kept > least), np.flatnonzero(kept == least))[:count]
            positions, kept = positions[best], kept[best]
    return positions[np.lexsort((positions, -kept))]
