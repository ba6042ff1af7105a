"""Prepares a service's attempts for the verdict on one kind of error."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress

import numpy as np

from idlegap.causes.models.gaps import ONE_MOMENT_SECONDS, Uses
from idlegap.causes.models.trials import Trials, trials_of
from idlegap.causes.uses import on_routes_that_failed, possible_uses, reached_the_application
from idlegap.causes.where import Location, locate
from idlegap.core.large_arrays import how_many_before, rows_of
from idlegap.core.times import Flags, Positions, Times, flags_at, latest_before
from idlegap.logs.attempts import Attempts, Error, FailedAttempt, Service
from idlegap.logs.same_moment import spread_by_chance


@dataclass(frozen=True)
class Grouping:
    """One assumption about which attempts shared a connection, such as that each named worker has its own."""

    uses: Uses
    failures: tuple[FailedAttempt, ...]  # of the kind that is being judged
    failure_rows: Positions
    counts: Flags  # whether each attempt says anything of the cause
    zone: str
    location: Location = field(default_factory=Location)
    fitted_rows: Positions | None = None  # where the fit takes the failures to be, if not at `failure_rows`

    @property
    def attempts(self) -> Attempts:
        """All the attempts, also those that are no uses. Rows and flags refer to these."""
        return self.uses.attempts

    @property
    def failed(self) -> Flags:
        return flags_at(self.failure_rows, len(self.counts))

    @cached_property
    def failure_gaps(self) -> Times:
        """The idle gap before each failure, or NaN where it is not known."""
        return self.uses.gaps_at(self.failed)

    @cached_property
    def trials(self) -> Trials:
        failed = self.failed if self.fitted_rows is None else flags_at(self.fitted_rows, len(self.counts))
        return trials_of(self.uses, failed, self.counts, self.zone)

    def without_the_order_in_a_second(self) -> "Grouping":
        """Return the grouping with the failures that may have come by chance spread within their seconds."""
        counted, does_count = rows_of(self.counts), self.counts[self.failure_rows]
        places = how_many_before(counted, self.failure_rows[does_count])
        rows = self.failure_rows.copy()
        rows[does_count] = counted[spread_by_chance(places, self.attempts.time[counted])]
        return self if np.array_equal(rows, self.failure_rows) else replace(self, fitted_rows=rows)

    @property
    def can_be_weighed(self) -> bool:
        """Whether it has both failures and successes, which a failure rate needs."""
        counted_failures = int(self.counts[self.failure_rows].sum())
        return 0 < counted_failures < int(np.count_nonzero(self.counts))


def _without_mere_errors(attempts: Attempts, errors: Collection[Error]) -> Attempts:
    """Drop unexplained errors of other kinds. Such a line may come from no attempt, so it is no use of a connection."""
    is_mere = attempts.failed_with(
        [error for error in attempts.errors if error.role == "unknown" and error not in errors]
    )
    return attempts.where(~flags_at(attempts.failure_rows[is_mere], len(attempts.time)))


def _has_a_telling_gap(uses: Uses, server_restarts: Times) -> Flags:
    """Flag the uses whose gap is known, and in which nothing else renewed or ended the connection."""
    attempts, is_telling = uses.attempts, np.zeros(len(uses.is_use), dtype=bool)
    for rows, gaps in uses.gaps():
        is_telling[rows] = ~np.isnan(gaps)
        if len(server_restarts):  # a restart ends every connection, and says nothing of any timer
            time = attempts.time[rows]
            is_telling[rows[latest_before(server_restarts, time) > time - gaps]] = False
    if len(attempts.restarts) and not attempts.opens_at_start:  # the first use after a start opens the connection
        rows = rows_of(uses.is_use)
        first_after = how_many_before(rows, np.searchsorted(attempts.time, attempts.restarts - ONE_MOMENT_SECONDS))
        is_telling[rows[first_after[first_after < len(rows)]]] = False
    return is_telling


def _of_attempts(
    attempts: Attempts, errors: Collection[Error], server_restarts: Times, zone: str
) -> Iterator[Grouping]:
    is_own = attempts.failed_with(errors)
    failures, own_rows = tuple(compress(attempts.failures, is_own.tolist())), attempts.failure_rows[is_own]
    reached = reached_the_application(attempts)
    may_count = reached.copy()
    may_count[attempts.failure_rows[~is_own]] = False
    location = locate(attempts, own_rows, may_count)
    choices = [np.ones(len(reached), dtype=bool)]
    may_count &= location.is_on_the_clients(attempts)
    if attempts.details and failures:
        details = attempts.details
        on_the_routes = on_routes_that_failed(details, attempts.failure_rows)
        if location.routes:
            on_the_routes = np.isin(details.routes, location.routes)[details.route]
        may_count &= on_the_routes
        choices = possible_uses(attempts, details, own_rows, reached, on_the_routes, may_count)
    for is_use in choices:
        shared = Uses(attempts, is_use)
        counts = may_count & _has_a_telling_gap(shared, server_restarts)
        pooled = Grouping(shared, failures, own_rows, counts, zone, location)
        if attempts.client is not None:
            yield replace(pooled, uses=replace(shared, by_client=True))
        # Named clients may share one pool all the same, or be the service's callers.
        yield pooled


def groupings_of(service: Service, errors: Collection[Error], server_restarts: Times, zone: str) -> Iterator[Grouping]:
    """Yield each grouping of the service's attempts, with `errors` as the failures."""
    for given in service.groupings:
        attempts = _without_mere_errors(given, errors) if service.kind == "application" else given
        yield from _of_attempts(attempts, errors, server_restarts, zone)
