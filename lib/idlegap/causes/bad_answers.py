"""Counts the short answers that follow a failure, as when a failed lookup's empty result is cached."""

from dataclasses import replace
from zoneinfo import ZoneInfo

import numpy as np
from msgspec import structs

from idlegap.causes import uses
from idlegap.causes.contrasts import Series, best_threshold
from idlegap.causes.screen import STANDS_OUT
from idlegap.core.times import Positions, Times, flags_at, latest_before
from idlegap.logs.attempts import Service


def _soon_after_failures(service: Service, short: Positions, zone: ZoneInfo) -> Positions:
    """Return those of the short answers that come soon after a failure, if they are far commoner then."""
    attempts = service.groupings[0]
    if attempts.details is None or not (len(short) and attempts.failures):
        return short[:0]
    is_short = flags_at(short, len(attempts.time))
    is_ordinary = uses.reached_the_application(attempts) & uses.on_routes_that_failed(attempts.details, short)
    series = Series.of(attempts, is_short, is_ordinary & ~is_short & ~attempts.failed, None, zone.key)

    def nearness_of(times: Times) -> Times:
        return -(times - latest_before(attempts.time[attempts.failure_rows], times)).clip(max=series.span + 1)

    nearness = nearness_of(series.time)
    soon = best_threshold(series, nearness)
    if soon.evidence <= STANDS_OUT:
        return short[:0]
    first_whole_answer = nearness[~series.is_odd & (nearness < soon.low)].max(initial=-np.inf)
    follows = (nearness_of(attempts.time[short]) > first_whole_answer) & (short > attempts.failure_rows[0])
    return np.asarray(short[follows])


def with_bad_answers(service: Service, short: Positions, zone: ZoneInfo) -> tuple[Service, Positions]:
    """Return the service with each failure's short answer and its repeats noted, and the rows of those repeats."""
    attempts = service.groupings[0]
    repeats = _soon_after_failures(service, short[~attempts.failed[short]], zone)
    counts = np.bincount(np.searchsorted(attempts.failure_rows, repeats) - 1, minlength=len(attempts.failures))
    were_short = np.isin(attempts.failure_rows, short)
    failures = tuple(
        structs.replace(failure, cached_repeats=count, is_short=is_short) if count or is_short else failure
        for failure, count, is_short in zip(attempts.failures, counts.tolist(), were_short.tolist(), strict=True)
    )
    return replace(service, groupings=(replace(attempts, failures=failures),)), repeats
