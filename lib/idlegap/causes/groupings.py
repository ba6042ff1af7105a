"""Prepares a service's attempts for the verdict on one kind of error."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress

import numpy as np

from idlegap.causes import uses
from idlegap.causes.models.trials import ONE_MOMENT_SECONDS, Trials, idle_gaps, trials_of
from idlegap.causes.where import Location, locate
from idlegap.core.times import Flags, Positions, Times, flags_at, latest_before
from idlegap.logs.attempts import Attempts, Error, FailedAttempt, Service


@dataclass(frozen=True)
class Grouping:
    """One assumption about which attempts shared a connection, such as that each named worker has its own."""

    attempts: Attempts  # those that are taken for uses of the connection
    failures: tuple[FailedAttempt, ...]  # of the kind that is being judged
    failure_rows: Positions
    gaps: Times
    counts: Flags  # whether each attempt says anything of the cause
    zone: str
    all_attempts: Attempts  # with those that are not taken for uses
    named_client: np.ndarray | None = None  # each attempt's client, even where all are taken to share one pool
    location: Location = field(default_factory=Location)

    @property
    def failed(self) -> Flags:
        return flags_at(self.failure_rows, len(self.gaps))

    @cached_property
    def trials(self) -> Trials:
        return trials_of(self.attempts, self.failed, self.counts, self.zone)

    @property
    def can_be_weighed(self) -> bool:
        """Whether it has both failures and successes, which a failure rate needs."""
        counted_failures = int(self.counts[self.failure_rows].sum())
        return 0 < counted_failures < int(self.counts.sum())


def _without_mere_errors(attempts: Attempts, errors: Collection[Error]) -> Attempts:
    """Drop unexplained errors of other kinds. Such a line may come from no attempt, so it is no use of a connection."""
    keep = np.ones(len(attempts.time), dtype=bool)
    for row, failure in zip(attempts.failure_rows, attempts.failures, strict=True):
        keep[row] = failure.error.role != "unknown" or failure.error in errors
    return attempts.where(keep)


def _has_a_telling_gap(attempts: Attempts, gaps: Times, server_restarts: Times) -> Flags:
    """Flag the attempts whose gap is known, and in which nothing else renewed or ended the connection."""
    is_telling = ~np.isnan(gaps)
    if not attempts.opens_at_start:  # the first attempt after a start opens the connection
        first_after = np.searchsorted(attempts.time, attempts.restarts - ONE_MOMENT_SECONDS)
        is_telling[first_after[first_after < len(gaps)]] = False
    if len(server_restarts):  # a restart ends every connection, and says nothing of any timer
        is_telling &= ~(latest_before(server_restarts, attempts.time) > attempts.time - gaps)
    return is_telling


def _of_attempts(
    attempts: Attempts, errors: Collection[Error], server_restarts: Times, zone: str
) -> Iterator[Grouping]:
    is_own = np.array([failure.error in errors for failure in attempts.failures], dtype=bool)
    failures, own_rows = tuple(compress(attempts.failures, is_own)), attempts.failure_rows[is_own]
    reached = uses.reached_the_application(attempts)
    may_count = reached.copy()
    may_count[attempts.failure_rows[~is_own]] = False
    location = locate(attempts, own_rows, may_count)
    choices = [np.ones(len(reached), dtype=bool)]
    if location.on_the_clients is not None:
        may_count &= location.on_the_clients
    if attempts.details and failures:
        on_the_routes = location.on_the_routes
        if on_the_routes is None:
            on_the_routes = uses.on_routes_that_failed(attempts.details, attempts.failure_rows)
        may_count &= on_the_routes
        choices = uses.possible_uses(attempts, attempts.details, own_rows, reached, on_the_routes, may_count)
    for is_use in choices:
        used = attempts.where(is_use)
        as_one = replace(used, client=None)
        gaps = idle_gaps(as_one)
        counts = may_count[is_use] & _has_a_telling_gap(used, gaps, server_restarts)
        rows = used.failure_rows[is_own]
        pooled = Grouping(as_one, failures, rows, gaps, counts, zone, attempts, used.client, location)
        if used.client is not None:
            yield replace(pooled, attempts=used, gaps=idle_gaps(used))
        # Named clients may share one pool all the same, or be the service's callers.
        yield pooled


def groupings_of(service: Service, errors: Collection[Error], server_restarts: Times, zone: str) -> Iterator[Grouping]:
    """Yield each grouping of the service's attempts, with `errors` as the failures."""
    for given in service.groupings:
        attempts = _without_mere_errors(given, errors) if service.kind == "application" else given
        yield from _of_attempts(attempts, errors, server_restarts, zone)
