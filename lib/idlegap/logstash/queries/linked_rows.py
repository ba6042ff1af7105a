"""Keeps the rows of a bulk lookup by the value that links them to their product."""

import numpy as np
import polars as pl

from idlegap.io.tables.pieces import Storage

HELD_BYTES = 64 << 20  # of JSON; a larger result goes to a temporary file
# JSON holds neither of these unescaped. A link that does is simply not found here, and gets a query of its own.
AFTER_THE_LINK, BETWEEN_ENTRIES = "\x1f", "\x1e"


def _grouped(rows: pl.DataFrame) -> pl.DataFrame:
    """Return an entry for each link: the link, and its rows' JSON joined by commas.

    `folded` is the link as a lenient collation sees it, so "abc" and "ABC " have the same.
    """
    joined = rows.drop_nulls("link").group_by("link").agg(pl.col("json").str.join(","))
    folded = pl.col("link").str.to_lowercase().str.strip_chars_end()
    return joined.select(folded=folded, entry=pl.concat_str("link", "json", separator=AFTER_THE_LINK))


class LinkedRows:
    """Rows as JSON text. Call `add` for each batch, and then `finish`."""

    def __init__(self) -> None:
        self._held: dict[str, str] = {}  # the entries of each folded link
        self._size = 0
        self._storage = Storage()
        self._batches = [np.empty((3, 0), np.int64)]
        self._hashes = self._starts = self._lengths = np.empty(0, np.int64)  # of what is in the file, by folded link

    def add(self, batch: pl.DataFrame) -> None:
        """Add rows with the columns `link` and `json`."""
        groups = _grouped(batch)
        self._size += int(batch["json"].estimated_size())
        if self._size > HELD_BYTES:
            self._move_to_disk(groups)
            return
        for folded, entry in groups.iter_rows():
            self._held[folded] = self._held[folded] + BETWEEN_ENTRIES + entry if folded in self._held else entry

    def _move_to_disk(self, groups: pl.DataFrame) -> None:
        lengths = groups["entry"].str.len_bytes().cast(pl.Int64).to_numpy()
        start = self._storage.write("".join(groups["entry"]).encode())
        hashes = np.fromiter(map(hash, groups["folded"]), np.int64)
        self._batches.append(np.array([hashes, start + np.cumsum(lengths) - lengths, lengths]))

    def finish(self) -> None:
        places = np.concatenate(self._batches, axis=1)
        self._hashes, self._starts, self._lengths = places[:, np.argsort(places[0], kind="stable")].copy()

    def of(self, link: str) -> str | None:
        """Return the rows with this link, or None if a lenient collation would match others too."""
        folded = link.lower().rstrip()
        entries = self._held[folded].split(BETWEEN_ENTRIES) if folded in self._held else []
        if len(self._hashes):
            first, after = self._hashes.searchsorted([hash(folded), hash(folded) + 1]).tolist()
            entries += (self._storage.read(self._starts[at], self._lengths[at]).decode() for at in range(first, after))
        heading = link + AFTER_THE_LINK
        if not all(entry.startswith(heading) for entry in entries):
            return None
        return ",".join(entry.removeprefix(heading) for entry in entries)
