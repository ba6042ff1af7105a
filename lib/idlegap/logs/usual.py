"""Works out what is usual for each kind of request, and so which answers are slow or short."""

import polars as pl

PAGE = ("route", "method", "depth")  # requests that are alike in these are compared
FEWEST_ON_A_PAGE = 8  # a rarer kind of request takes its duration from the whole service, and has no usual size
TIMES_SLOWER = 10
EMPTY_BYTES = 64  # enough for {"items": [], "total": 0}
NOTICEABLE_SECONDS, PLAIN_WAIT_SECONDS = 0.25, 2
LEAST_TIMES_SHORTER, MOST_TIMES_SHORTER = 2, 5  # where the sizes are constant, and where they vary much


def _slow_from() -> pl.Expr:
    """Return ten times the usual duration. Where nearly every request waits, the quickest show what is usual."""
    usual, quickest = (pl.col("seconds").quantile(share) for share in (0.25, 0.02))
    return pl.min_horizontal(
        (TIMES_SLOWER * usual).clip(NOTICEABLE_SECONDS), (TIMES_SLOWER * quickest).clip(PLAIN_WAIT_SECONDS)
    )


def _short_below() -> pl.Expr:
    """Return the size under which an answer is short. The usual size is a high one, since many may be empty."""
    high, higher, largest = (pl.col("bytes").quantile(share) for share in (0.75, 0.9, 0.95))
    usual = pl.when(high > EMPTY_BYTES).then(high).otherwise(higher)
    return usual / ((largest / usual.clip(1)) ** 4).clip(LEAST_TIMES_SHORTER, MOST_TIMES_SHORTER)


def limits_by_page(served: pl.DataFrame) -> tuple[pl.DataFrame, float]:
    """Return the `slow_from` and `short_below` of each common kind of request, and the `slow_from` of all others."""
    pages = served.group_by(PAGE).agg(pl.len(), slow_from=_slow_from(), short_below=_short_below())
    for_all = served.select(_slow_from()).item() or PLAIN_WAIT_SECONDS
    return pages.filter(pl.col("len") >= FEWEST_ON_A_PAGE).drop("len"), for_all
