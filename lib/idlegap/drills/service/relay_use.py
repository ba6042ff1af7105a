"""Decides whether the drill's requests used the relay, or whether other traffic only happened to coincide with them."""

import math
from collections.abc import Sequence

from idlegap.drills.service.traffic import PAUSE_SECONDS, Rounds, has_wrong_content

COINCIDENCE = 0.01  # the highest accepted probability that other traffic alone gave what was seen


def _windows(rounds: Rounds) -> list[tuple[float, float]]:
    """Return when each round of requests began and ended."""
    return [(min(one.started for one in answers), max(one.ended for one in answers)) for answers in rounds]


def _holds_any(window: tuple[float, float], times: Sequence[float]) -> bool:
    start, end = window
    return any(start <= time <= end for time in times)


def _chance_of_a_write(seconds: float, quiet: tuple[float, float], writes: Sequence[float]) -> float:
    """Return the share of the quiet period in which a window of this length would have held a write."""
    start, end = quiet
    inside = sorted(write for write in writes if start < write <= end)
    covered = sum(min(seconds, write - earlier) for earlier, write in zip([-math.inf, *inside], inside, strict=False))
    return min(1, covered / (end - start))


def requests_used_the_relay(rounds: Rounds, quiet: tuple[float, float], writes: Sequence[float]) -> bool:
    """Return whether clients wrote to the relay during the requests more often than they did during the idle wait.

    This is a binomial test. For example, a poller that writes all the time makes no request count as a use.
    """
    windows = _windows(rounds)
    count = len(windows)
    with_a_write = sum(_holds_any(window, writes) for window in windows)
    chance = sum(_chance_of_a_write(end - start, quiet, writes) for start, end in windows) / count
    as_many_by_chance = sum(
        math.comb(count, hits) * chance**hits * (1 - chance) ** (count - hits)
        for hits in range(with_a_write, count + 1)
    )
    return as_many_by_chance < COINCIDENCE


def answered_without_the_server(rounds: Rounds, notices: Sequence[float], writes: Sequence[float]) -> bool:
    """Return whether a request met a cut connection, and was answered without using a working one.

    The service then hid the error, for example by giving its last good value.
    """
    return any(
        _holds_any((start, end + PAUSE_SECONDS), notices) and not _holds_any((start, end), writes)
        for start, end in _windows(rounds)
    )


def was_served_again(rounds: Rounds, uses: Sequence[float]) -> bool:
    """Return whether a wrong answer came a second time, with no use of any connection. A cache has then kept it."""
    wrong = [answers for answers in rounds if any(map(has_wrong_content, answers))]
    return any(not _holds_any(window, uses) for window in _windows(wrong[1:]))
