"""Merges the figures that need more than taking the larger of two counts."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING, TypeVar

from idlegap.causes.result import AffectedProduct, CauseVerdict
from idlegap.core.period import Period

if TYPE_CHECKING:
    from idlegap.report.log_figures import LogFigures

Key = TypeVar("Key")


def _only_saved(saved: Sequence[datetime], fresh: Sequence[datetime]) -> list[int]:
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


def merge_hits(saved: "LogFigures", fresh: "LogFigures") -> tuple[AffectedProduct, ...]:
    """Return the hits that either run saw, in time order."""
    lacking = _only_saved([hit.time for hit in saved.hits], [hit.time for hit in fresh.hits])
    hits = [*fresh.hits, *(saved.hits[position] for position in lacking)]
    return tuple(sorted(hits, key=lambda hit: hit.time.timestamp()))


def merge_failures(saved: "LogFigures", fresh: "LogFigures") -> tuple[int, tuple[datetime, ...]]:
    """Return the number and the times of the failures that either run saw."""
    if len(saved.failure_times) == saved.failures:
        lacking = [saved.failure_times[position] for position in _only_saved(saved.failure_times, fresh.failure_times)]
        times = tuple(sorted([*fresh.failure_times, *lacking], key=datetime.timestamp))
        return len(times), times
    # Release 0.1.0 saved only the times of hits. A failure at another time is new, unless it may be one of the
    # saved failures that hit no product, such as a poller's.
    new = len(_only_saved(fresh.failure_times, [hit.time for hit in saved.hits]))
    new -= min(new, max(saved.failures - len(saved.hits), 0))
    return max(saved.failures + new, fresh.failures), fresh.failure_times


def merge_stalls(saved: "LogFigures", fresh: "LogFigures") -> tuple[Period, ...]:
    """Return the stalls that either run saw, with overlapping ones joined."""
    spans: list[Period] = []
    for span in sorted([*saved.stalls, *fresh.stalls], key=lambda span: span.start):
        if spans and span.start <= spans[-1].end:
            spans[-1] = Period(spans[-1].start, max(spans[-1].end, span.end))
        else:
            spans.append(span)
    return tuple(spans)


def unexplained_fixes(saved: "LogFigures", fresh: "LogFigures") -> int:
    """Return the saved count of unexplained fixes, plus those that are new to the fixed-by-hand list.

    An old fix is not counted again, because it looks unexplained once the log of its failure is gone.
    """
    new_fixes = max(fresh.fixes_by_hand - saved.fixes_by_hand, 0)
    return saved.unexplained_fixes + min(new_fixes, max(fresh.unexplained_fixes - saved.unexplained_fixes, 0))


def best_covered(saved: "LogFigures", fresh: "LogFigures") -> "list[LogFigures]":
    """Return the runs whose coverage counts.

    This run's does not if it saw fewer connections: one service's full logs do not make up for another's lost ones.
    """
    return [saved, fresh] if fresh.connections >= saved.connections else [saved]


def fuller_verdict(saved: "LogFigures", fresh: "LogFigures") -> CauseVerdict | None:
    """Return this run's verdict if it saw every failure, and otherwise the saved one."""
    saw_all = merge_failures(saved, fresh)[0] == fresh.failures
    return fresh.verdict if saw_all and fresh.verdict else saved.verdict or fresh.verdict
