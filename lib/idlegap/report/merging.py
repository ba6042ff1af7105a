"""Merges what two runs saw of one period, where the larger of two counts will not do."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from typing import TypeVar

from idlegap.causes.result import AffectedProduct
from idlegap.core.period import Period

Key = TypeVar("Key")


def only_saved(saved: Sequence[datetime], fresh: Sequence[datetime]) -> list[int]:
    """Return the positions of the times in `saved` that `fresh` lacks. Equal times are matched one to one."""
    unmatched = Counter(moment.timestamp() for moment in fresh)
    positions = []
    for position, moment in enumerate(saved):
        if unmatched[moment.timestamp()]:
            unmatched[moment.timestamp()] -= 1
        else:
            positions.append(position)
    return positions


def larger_counts(saved: dict[Key, int], fresh: dict[Key, int]) -> dict[Key, int]:
    return dict(Counter(saved) | Counter(fresh))


def merge_hits(saved: Sequence[AffectedProduct], fresh: Sequence[AffectedProduct]) -> tuple[AffectedProduct, ...]:
    """Return the hits that either run saw, in time order."""
    lacking = only_saved([hit.time for hit in saved], [hit.time for hit in fresh])
    hits = [*fresh, *(saved[position] for position in lacking)]
    return tuple(sorted(hits, key=lambda hit: hit.time.timestamp()))


def merge_stalls(saved: Sequence[Period], fresh: Sequence[Period]) -> tuple[Period, ...]:
    """Return the stalls that either run saw, with overlapping ones joined."""
    spans: list[Period] = []
    for span in sorted([*saved, *fresh], key=lambda span: span.start):
        if spans and span.start <= spans[-1].end:
            spans[-1] = Period(spans[-1].start, max(spans[-1].end, span.end))
        else:
            spans.append(span)
    return tuple(spans)
