"""The uses of a connection, and the idle gap before each."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from idlegap.core.large_arrays import blocks, how_many_before, rows_by, rows_of
from idlegap.core.times import Flags, Positions, Times, latest_before, overlaps
from idlegap.logs.attempts import Attempts

ONE_MOMENT_SECONDS = 1.0  # a start, or the edge of missing data, is known only this well


@dataclass(frozen=True)
class Uses:
    """The attempts that are taken to have used a connection."""

    attempts: Attempts  # with those that are not
    is_use: Flags
    by_client: bool = False  # each named client has a connection of its own; otherwise they share one pool

    def times(self) -> Times:
        return self.attempts.time[self.is_use]

    @property
    def first_time(self) -> float:
        return float(self.attempts.time[self.is_use.argmax()])

    def client_at(self, rows: Positions) -> np.ndarray:
        """Return the client of each of these attempts, or 0 if all share a pool."""
        client = self.attempts.client
        return client[rows] if self.by_client and client is not None else np.zeros(len(rows), dtype=np.uint8)

    def of_each_client(self) -> list[Positions]:
        """Return the positions of each client's uses."""
        if not self.by_client or self.attempts.client is None:
            return [rows_of(self.is_use)]
        rows, counts = rows_by(self.attempts.client, self.is_use)
        return np.split(rows, np.cumsum(counts[counts > 0])[:-1])

    def gaps(self) -> Iterator[tuple[Positions, Times]]:
        """Yield blocks of uses, with the seconds since each one's client was last used or started, or NaN."""
        for own in self.of_each_client():
            previous = -np.inf
            for rows in filter(len, (own[block] for block in blocks(len(own)))):
                time = self.attempts.time[rows]
                yield rows, _gaps(time, np.append(previous, time[:-1]), self.attempts)
                previous = time[-1]

    def gaps_at(self, wanted: Flags) -> Times:
        """Return the gap before each flagged attempt. It is NaN if that is not known, or if the attempt is no use."""
        wanted_rows = rows_of(wanted)
        found = np.full(len(wanted_rows), np.nan)
        for rows, gaps in self.gaps():
            found[how_many_before(wanted_rows, rows[wanted[rows]])] = gaps[wanted[rows]]
        return found


def _gaps(time: Times, last_use: Times, attempts: Attempts) -> Times:
    if not attempts.successes_from:
        return np.full(len(time), np.nan)
    if len(attempts.restarts):
        last_use = np.maximum(last_use, latest_before(attempts.restarts, time + ONE_MOMENT_SECONDS / 4))
    gaps: Times = np.maximum(time - last_use, 0)
    if len(attempts.blind_spans):
        gaps[overlaps(last_use + ONE_MOMENT_SECONDS, time - ONE_MOMENT_SECONDS, attempts.blind_spans)] = np.nan
    gaps[np.isinf(gaps)] = np.nan
    return gaps
