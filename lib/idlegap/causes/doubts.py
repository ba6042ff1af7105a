"""Finds a rival that predicts the same failures as the best explanation, so that the logs cannot decide."""

from collections.abc import Sequence

import numpy as np

from idlegap.causes.groupings import Grouping
from idlegap.causes.hypotheses import FEWEST_FOR_A_SECOND_CAUSE, Hypothesis
from idlegap.causes.result import TIMERS, Cause
from idlegap.core.times import Times

ALL_BUT_THE_SAME = 0.05  # of the attempts that two explanations say must fail, on which they may differ


def _predicted_failures(hypothesis: Hypothesis, grouping: Grouping) -> Times | None:
    """Return the times of the attempts that a hypothesis says must fail. None if a part of it adds next to nothing."""
    trials = grouping.trials.where(hypothesis.segment.holds(grouping.trials.time))
    exposed = np.array([component.model.exposed(trials) for component in hypothesis.components])
    only_by_each = (exposed & (exposed.sum(axis=0) == 1) & trials.failed).sum(axis=1)
    return trials.time[exposed.any(axis=0)] if only_by_each.min() >= FEWEST_FOR_A_SECOND_CAUSE else None


def _timers(hypothesis: Hypothesis) -> set[tuple[Cause, float | None]]:
    return {(component.cause, component.model.setting.period_seconds) for component in hypothesis.components}


def same_predictions(ranked: Sequence[Hypothesis], groupings: Sequence[Grouping]) -> Hypothesis | None:
    """Return the likeliest rival that predicts the same failures as the first hypothesis, with some other timer."""
    best, *rivals = ranked
    predicted = _predicted_failures(best, groupings[best.grouping])
    if predicted is None or best.cause not in TIMERS:
        return None
    for rival in rivals:
        causes = {component.cause for component in rival.components}
        is_another = not all(map(best.holds, causes)) and not _timers(best) <= _timers(rival)
        if is_another and causes <= set(TIMERS) and np.isfinite(rival.log_likelihood):
            own = _predicted_failures(rival, groupings[rival.grouping])
            if own is not None and len(np.setxor1d(own, predicted)) <= ALL_BUT_THE_SAME * len(predicted):
                return rival
    return None
