"""Decides which requests may have used the connection.

A log does not say so. A redirect, a refused login or a page that needs no data leaves the connection idle. Taking such
a request for a use makes the gaps look too short, so each plausible choice is tried.
"""

import numpy as np

from idlegap.causes.models.rates import maximum_log_likelihood
from idlegap.core.large_arrays import counts_of, how_many_before, rows_of
from idlegap.core.times import Flags, Positions, Times, flags_at
from idlegap.logs.answers import Answer
from idlegap.logs.attempts import Attempts, RequestDetails

HARDLY_EVER = 0.05  # a route that is served this seldom, such as a form that always redirects, works by redirecting
SCREENED = 5000  # failures, and as many successes
SCREEN_EDGES = np.geomspace(1, 1e6, 21)  # seconds; each bin is twice as long as the one before
SCREEN_DEPTHS = (1, 4)  # uses back: for one connection, and for several
ABOUT_AS_GOOD = 6  # log units; a choice that is further behind in the screen is not fitted


def reached_the_application(attempts: Attempts) -> Flags:
    """Flag the attempts that did the application's usual work, or failed at it."""
    details = attempts.details
    if details is None:
        return np.ones(len(attempts.time), dtype=bool)
    reached = details.answer == Answer.SERVED
    if (redirected := details.answer == Answer.MAYBE_SERVED).any():
        reached[attempts.failure_rows] = False
        served, others = (counts_of(details.route, among, len(details.routes)) for among in (reached, redirected))
        reached |= redirected & (served < HARDLY_EVER * others)[details.route]
    reached[attempts.failure_rows] = True
    return np.asarray(reached)


def on_routes_that_failed(details: RequestDetails, failure_rows: Positions) -> Flags:
    """Flag the attempts on the routes that have failed at least once."""
    return np.asarray(flags_at(details.route[failure_rows], len(details.routes))[details.route])


def _choices(attempts: Attempts, details: RequestDetails, reached: Flags, on_the_routes: Flags) -> list[Flags]:
    """Return the distinct choices of uses, from the fewest uses to the most."""
    surely = reached | (details.answer == Answer.UNANSWERED) | (details.answer == Answer.NOT_KNOWN)
    maybe = surely | (details.answer == Answer.MAYBE_SERVED)
    choices = [surely & on_the_routes, maybe & on_the_routes, surely, maybe, np.ones(len(reached), dtype=bool)]
    for choice in choices:
        choice[attempts.failure_rows] = True
    return list({np.count_nonzero(choice): choice for choice in choices}.values())


def _contrast(time: Times, is_use: Flags, outcomes: list[tuple[Positions, float]]) -> float:
    """Return how well the gaps between these uses tell failures from successes, as a log likelihood."""
    uses, scores = rows_of(is_use), []
    for depth in SCREEN_DEPTHS:
        histograms: list[np.ndarray] = []
        for rows, stands_for in outcomes:
            gaps = time[rows] - time[uses[np.maximum(how_many_before(uses, rows) - depth, 0)]]
            histograms.append(
                stands_for * np.bincount(np.searchsorted(SCREEN_EDGES, gaps), None, len(SCREEN_EDGES) + 1)
            )
        scores.append(float(maximum_log_likelihood(*histograms).sum()))
    return max(scores)


def possible_uses(
    attempts: Attempts,
    details: RequestDetails,
    failure_rows: Positions,
    reached: Flags,
    on_the_routes: Flags,
    may_count: Flags,
) -> list[Flags]:
    """Return the choices of uses that are worth a full fit, the most promising first. There are at most three.

    The one with the fewest uses is always among them, since a use too many does more harm than a use too few.
    """
    choices = _choices(attempts, details, reached, on_the_routes)
    if len(choices) == 1:
        return choices
    outcomes = []
    for rows in (failure_rows[may_count[failure_rows]], rows_of(may_count & ~attempts.failed)):
        stride = len(rows) // SCREENED + 1
        outcomes.append((rows[::stride].copy(), float(stride)))
    scores = np.array([_contrast(attempts.time, choice, outcomes) for choice in choices])
    close = np.flatnonzero(scores >= scores.max() - ABOUT_AS_GOOD)
    return [choices[number] for number in dict.fromkeys((int(scores.argmax()), 0, close[-1]))]
