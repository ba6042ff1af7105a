"""What the database server's own log says of each failure."""

from bisect import bisect_right
from collections import defaultdict

import polars as pl

from idlegap.model.findings.diagnosis import ClosedBy
from idlegap.model.observations import Kind

ROUNDING_SECONDS = 1.0  # the server logs whole seconds


class ServerLog:
    def __init__(self, table: pl.DataFrame) -> None:
        closes = table.filter(pl.col("kind") == Kind.SERVER_IDLE_CLOSE).sort("time")
        # MySQL 8 writes two lines for one close.
        again = (pl.col("time").diff().over("client", "connection_id") <= ROUNDING_SECONDS).fill_null(False)
        closes = closes.filter(~again | pl.col("connection_id").is_null())
        self.idle_closes = len(closes)
        self.errors = int((table["kind"] == Kind.SERVER_ERROR).sum())
        self.restarts: list[float] = table.filter(pl.col("kind") == Kind.SERVER_RESTART)["time"].sort().to_list()
        self.closes: dict[int | None, list[float]] = defaultdict(list)
        for connection_id, time in closes.select("connection_id", "time").drop_nulls().iter_rows():
            self.closes[connection_id].append(time)
        times = [*closes["time"], *self.restarts]
        self.first, self.last = min(times, default=0.0), max(times, default=0.0)

    def ending(self, connection_id: int | None, last_use: float | None, failed: float) -> tuple[ClosedBy | None, float]:
        """What closed a connection between its last use and its failure, and when."""
        restarts = self.restarts[: bisect_right(self.restarts, failed)]
        # Ids start again after a restart, so without the last use only the latest run can be trusted.
        since = last_use - ROUNDING_SECONDS if last_use is not None else max(restarts, default=0.0)
        restart = next((time for time in restarts if time > since), None)
        closes = [time for time in self.closes.get(connection_id, ()) if since < time <= min(restart or failed, failed)]
        if closes:
            return "idle_timeout", closes[-1]
        return ("restart", restart) if restart is not None else (None, failed)

    def closed_out_of_order(self, connection_id: int | None, last_use: float, failed: float) -> bool:
        """Whether this very connection was closed hours after it failed, or before it was used: a wrong zone."""
        early, late = last_use - 14 * 3600, failed + 14 * 3600
        same_run = bisect_right(self.restarts, early) == bisect_right(self.restarts, late)
        return same_run and any(early < time < late for time in self.closes.get(connection_id, ()))
