"""Accounts for the lines that gave no attempt and no error, and says which of them could hide a failure."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from idlegap.core.status import Unchecked
from idlegap.core.times import MINUTE
from idlegap.logs.observations import Kind
from idlegap.logs.services.groups import AccessLog

FEWEST_IN_A_LAYOUT = 20  # lines; fewer may be a banner
USUAL_GAP_QUANTILE, SAMPLED_GAPS = 0.95, 100_000


def passed_over(table: pl.DataFrame) -> Iterator[Unchecked]:
    """Yield the count of each file's lines that were passed over, for each reason."""
    counts = table.filter(pl.col("kind") == Kind.PASSED_OVER).group_by("signature", "file", maintain_order=True)
    for reason, file, count in counts.agg(pl.col("stands_for").sum()).rows():
        yield Unchecked(reason, file, count)


def other_layouts(samples: pl.DataFrame, access_logs: Sequence[AccessLog]) -> Iterator[Unchecked]:
    """Yield an item for each log that goes on in unfamiliar lines after its last request, or before its first.

    The program may have logged its requests in another layout then.
    """
    kinds = samples.group_by("client", "wording").agg(
        pl.col("stands_for").sum(), first=pl.col("time").min(), last=(pl.col("time") + pl.col("lasted")).max()
    )
    for log in access_logs:
        own = kinds.filter(kinds["client"] == log.client)
        if own.is_empty() or len(log.requests) < 2:
            continue
        times = log.times
        stride = len(times) // SAMPLED_GAPS + 1
        usual_gap = np.quantile(times[1::stride] - times[:-1:stride], USUAL_GAP_QUANTILE)
        for is_outside in (pl.col("first") >= times[-1], pl.col("last") <= times[0]):
            count, first, last = (
                own.filter(is_outside).select(pl.sum("stands_for"), pl.min("first"), pl.max("last")).row(0)
            )
            if count >= FEWEST_IN_A_LAYOUT and last - first > max(usual_gap, MINUTE):
                yield Unchecked("other_layout", log.client, round(last - first))
