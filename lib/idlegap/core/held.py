"""A frame that stays in memory, and is read as a stored one is."""

from collections.abc import Callable

import polars as pl

Columns = Callable[..., pl.DataFrame]  # a piece that returns only the columns whose names it is given, if any


def held(frame: pl.DataFrame) -> Columns:
    """Return a piece for a frame that stays in memory."""
    return lambda *names: frame[list(names)] if names else frame
