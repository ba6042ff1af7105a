"""Checks a table of edits against the failures.

Every lookup is caused by an edit, so most failures should closely follow one.
"""

import numpy as np

from idlegap.core.status import Unchecked
from idlegap.core.times import FEWEST_FOR_A_ZONE, FURTHEST_ZONE_SECONDS, Times, best_zone_shift

USABLE_SHARE, COMPLETE_SHARE = 0.5, 0.9  # the share of failures that must follow an edit
PAUSES_PER_FAILURE = 3  # more than one, because not every long pause ends in a failure


def _count_following(failures: Times, edits: Times, reach_seconds: float) -> int:
    """Count the failures that come within reach after an edit. An edit's time may be rounded up by a second."""
    latest = np.append(-np.inf, edits)[np.searchsorted(edits, failures + 1, side="right")]
    return int((failures - latest <= reach_seconds).sum())


def _better_shift(failures: Times, edits: Times, reach_seconds: float) -> float | None:
    """Return the time-zone shift under which clearly more failures follow an edit, or None."""

    def following(shift: float) -> int:
        return _count_following(failures - shift, edits, reach_seconds)

    if (shift := best_zone_shift(following)) is None or following(shift) < USABLE_SHARE * len(failures):
        return None
    return shift if following(shift) - following(0) >= max(FEWEST_FOR_A_ZONE, len(failures) / 4) else None


def check_edits(edits: Times, failures: Times, reach_seconds: float) -> Unchecked | None:
    """Return an unchecked item if the edits seem to be in another zone, unrelated to the failures, or incomplete.

    `reach_seconds` is how long after an edit its lookup may run.
    """
    failures = failures[(failures > edits[0] - FURTHEST_ZONE_SECONDS) & (failures < edits[-1] + FURTHEST_ZONE_SECONDS)]
    if not len(failures):
        return None
    # In a busy shop every moment is close to some edit, so first try only the edits that end the longest pauses.
    pauses = np.diff(edits, prepend=-np.inf)
    after_pauses = np.sort(edits[np.argsort(-pauses)[: PAUSES_PER_FAILURE * len(failures)]])
    for candidates in (after_pauses, edits):
        if shift := _better_shift(failures, candidates, reach_seconds):
            return Unchecked("edits_zone", amount=shift)
    share = _count_following(failures, edits, reach_seconds) / len(failures)
    if share < USABLE_SHARE:
        return Unchecked("edits_unmatched")
    return Unchecked("last_edits_only") if share < COMPLETE_SHARE else None
