"""The table of requests that every reader fills, whether it reads a log, a table, traces or a cluster."""

from collections.abc import Container
from typing import Any

import polars as pl

REQUEST: dict[str, Any] = {
    "time": pl.Float64,  # its start, if its duration is known
    "line": pl.UInt32,
    "status": pl.Int16,
    "says_failed": pl.Boolean,  # an outcome that the source or the user's patterns state, besides the status
    "is_dead": pl.Boolean,  # the proxy itself says that the connection to its server ended
    "seconds": pl.Float32,
    "lacks_unit": pl.Boolean,  # `seconds` is a bare number, whose unit is still to be worked out
    "bytes": pl.UInt32,  # of the answer
    "method": pl.Categorical,
    "route": pl.Categorical,
    "depth": pl.UInt8,  # of the path, which tells a list such as /orders from an item such as /orders/7
    "worker": pl.Categorical,
    "address": pl.Categorical,
    "agent": pl.Categorical,
    "stands_for": pl.UInt32,  # set where a cluster counted several requests for this row
}


def request_columns(present: Container[str]) -> list[pl.Expr]:
    """Return the columns of `REQUEST`, with nulls for those that are not `present`."""
    return [
        (pl.col(name) if name in present else pl.repeat(None, pl.len())).cast(dtype, strict=False).alias(name)
        for name, dtype in REQUEST.items()
    ]
