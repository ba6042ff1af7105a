"""Stores the requests of the logs as they are parsed."""

import threading

import polars as pl

from idlegap.core.held import held
from idlegap.io.tables import pieces
from idlegap.logs.observations import Kind, lists_in
from idlegap.logs.request_blocks import Block, Put


class RequestStore:
    """The requests of the runs. Beyond a limit they are kept on disk, since a log may have many millions."""

    def __init__(self) -> None:
        self.runs: list[Block] = []
        self.put: Put = held
        self._bytes, self._lock = 0, threading.Lock()

    def add(self, requests: pl.DataFrame) -> int:
        """Store one run's requests, and return the run's number."""
        with self._lock:
            self._bytes += int(requests.estimated_size())
            if self._bytes > pieces.HELD_BYTES and self.put is held:  # the analysis will need that memory
                self.put = pieces.Storage(held_bytes=0).put
                self.runs = [Block.of(run.read(), self.put) for run in self.runs]
            self.runs.append(Block.of(requests, self.put))
            return len(self.runs) - 1

    def take_from(self, table: pl.DataFrame) -> pl.DataFrame:
        """Store the requests of the runs among these observations, and return the observations without them."""
        is_new = (table["kind"] == Kind.REQUESTS) & table["stored"].is_null()
        if not is_new.any():
            return table
        lists = zip(is_new, lists_in(table["requests"]), strict=True)
        numbers = [self.add(rows.struct.unnest()) for is_a_run, rows in lists if is_a_run and rows is not None]
        halves = table["requests"].clear(len(table))
        if (table["kind"] == Kind.HALF_REQUEST).any():
            # Gathering copies the few halves. Setting the other rows to null would keep all their requests in memory.
            halves = table["requests"].gather(pl.int_range(len(table), eager=True).set(is_new, None))
        return table.with_columns(halves, table["stored"].rechunk().scatter(is_new.arg_true(), numbers))
