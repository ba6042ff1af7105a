"""Picks out the oddities that are worth a full fit, and those that amount to an outage.

Bots call at all hours, so their refusals seem to follow the longest gaps, and a scanner seems to keep to an hour. But
such requests only add to the ordinary ones. A fault takes their place.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from zoneinfo import ZoneInfo

import numpy as np

from idlegap.causes import uses
from idlegap.causes.contrasts import TIMES_AS_OFTEN, Range, Series, best_threshold, best_window, g_test
from idlegap.causes.models.rates import maximum_log_likelihood
from idlegap.causes.result import TIMERS, Cause
from idlegap.causes.symptoms import Oddity
from idlegap.causes.verdict import FEWEST_FAILURES
from idlegap.causes.where import locate
from idlegap.core.times import DAY, HOUR, Flags, Positions, Times, flags_at, overlaps
from idlegap.logs.answers import FIRST_REFUSAL, Answer
from idlegap.logs.attempts import Attempts
from idlegap.logs.coverage import missing_data_in

STANDS_OUT, BEYOND_CHANCE = 8, 4  # log units: for the best of many ranges, and for a single test
PLAIN = 40  # log units; a pattern this strong, and unlike a bot's, needs no fit to withhold an all-clear
SHIFTS = (-3, -2, -1, 1, 2, 3)  # mean gaps
FEWEST_REGULARS = 5  # addresses; fewer may be those of proxies
TIMES_BETTER = 1.5  # a caller's own gap must explain a refusal this much better than the service's gap does
PATIENT_SECONDS = 10  # a caller who waited this long for a page that is usually quick did not just leave early
FEWEST_IN_AN_OUTAGE = 10  # requests; fewer may be one person who reloads a page
LONG_OUTAGE_SHARE = 0.1  # of all requests
LEAST_RATE = 0.2  # of the attempts at risk; people also mistype passwords, and leave pages, more often at some hours
CHANCE_SHARE, FEWEST_IN_VISITS = 0.05, 5  # of visits, that a bot's request may precede; and requests
SHARE_IN_VISITS, LEAST_SPREAD = 0.3, 0.1  # of a window's odd requests; and of its length, for the middle half of them
CONFINED_SHARE = 0.9  # of the odd requests, in one window; bots that call at all hours have fewer
NOTABLE_SHARE = 0.1  # of the odd requests, past a limit
BURST_SECONDS = HOUR / 2
FIRST_REDIRECT = 300
_LIMITS: set[Cause] = {"idle_timeout", "connection_age"}
_HOURS: set[Cause] = {"time_window", "fixed_time"}


def _shortfall(seen: float, expected: float) -> float:
    """Return the evidence that a Poisson count is below what was expected."""
    return float(expected - seen + seen * np.log(max(seen, 1e-9) / expected)) if seen < expected else 0


def _excess(count: float, other: float) -> float:
    """Return the evidence that one Poisson count has a higher mean than another."""
    return float(maximum_log_likelihood(np.array(count), np.array(other)) + (count + other) * np.log(2)) * (
        count > other
    )


def _in_visits(series: Series) -> Series:
    """Keep the requests that an ordinary one follows at once. That is so soon that few bots' requests are kept."""
    soon = CHANCE_SHARE * series.span / len(series.odd_times)
    return replace(series, weight=series.weight * (series.until_ordinary <= soon))


def _in_visits_within(series: Series, window: Range) -> float:
    """Return the share of a window's odd requests that are part of visits, or 0 if they are too few to tell."""
    count = _in_visits(series).weight[series.odd_within(window)].sum()
    return float(count / window.odd) if count >= FEWEST_IN_VISITS else 0


def _come_on_some_days(series: Series, window: Range) -> bool:
    """Return whether a window's odd requests skip most days, as visitors do. A scanner comes each day."""
    bursts = 1 + np.count_nonzero(np.diff(series.time[series.odd_within(window)]) > DAY / 2)
    return bool(1 < bursts <= series.span / DAY / 2)


def _is_telling(found: Range) -> bool:
    is_common = found.odd >= max(FEWEST_IN_VISITS, LEAST_RATE * (found.odd + found.ordinary))
    return found.evidence > STANDS_OUT and is_common


def _burstiness(times: Times) -> float:
    """Return how many times more the counts vary than Poisson counts do. It is about the length of a visit."""
    edges = np.arange(times[0], max(times[-1], times[0] + BURST_SECONDS) + 1e-3, BURST_SECONDS)
    counts = np.diff(np.searchsorted(times, edges), append=len(times))
    return max(float(np.mean(np.diff(counts) ** 2) / (2 * counts.mean())), 1)


def _is_dense(series: Series, is_inside: Flags, share_of_time: float) -> bool:
    """Return whether odd requests come more often in a range than they would at one steady rate."""
    odd, many = float(series.strides[series.is_odd].sum()), 1e9
    inside = np.array(series.strides[is_inside & series.is_odd].sum())
    return bool(g_test(inside, np.array(many * min(share_of_time, 1)), odd, many) > BEYOND_CHANCE - 1)


@dataclass(frozen=True)
class Candidate:
    """Some odd requests that stand out, and the timers that they may keep to."""

    rows: Positions
    timers: set[Cause]  # the requests are failures if one of these explains them
    suspected: set[Cause]  # if one of these does, there is no all-clear
    is_plain: bool = False  # there is no all-clear, even if bots among them spoil the fit


class Screen:
    """The quick tests on one service's attempts."""

    def __init__(self, attempts: Attempts, zone: ZoneInfo) -> None:
        self.attempts, self.details, self.zone = attempts, attempts.details, zone
        self.was_served = uses.reached_the_application(attempts) & ~attempts.failed

    @cached_property
    def _callers(self) -> np.ndarray | None:
        """A number for each attempt's address and user agent, if the log has any."""
        if self.details is None:
            return None
        callers, number = self.details.table.numbered("address", "agent")
        return None if callers == [("", "")] else number[self.details.table_rows()]

    def _flags(self, rows: Positions) -> Flags:
        return flags_at(rows, len(self.attempts.time))

    def _are_regulars(self, rows: Positions, is_ordinary: Flags) -> bool:
        """Return whether these requests came from many callers, who are served at other times."""
        if self.details is None or self.details.at(rows, "address").n_unique() < FEWEST_REGULARS:
            return False
        return bool(self._of_known_callers(rows, is_ordinary).mean() > 1 / 2)

    def _other_refusals(self, rows: Positions) -> Positions:
        assert self.details, "only requests are refused"
        return np.flatnonzero((self.details.status >= FIRST_REFUSAL) & ~self._flags(rows))

    def _are_unlike_the_bots(self, rows: Positions, is_ordinary: Flags) -> bool:
        """Return whether these came from callers who are served, while the other refusals mostly did not."""
        are_known = self._of_known_callers(self._other_refusals(rows), is_ordinary)
        return bool(self._of_known_callers(rows, is_ordinary).all() and 2 * are_known.sum() < len(are_known))

    def _of_known_callers(self, rows: Positions, is_ordinary: Flags) -> Flags:
        if self._callers is None:
            return np.ones(len(rows), dtype=bool)
        are_served = flags_at(self._callers[is_ordinary], int(self._callers.max()) + 1)
        return np.asarray(are_served[self._callers[rows]])

    @cached_property
    def _burstiness(self) -> float:
        return _burstiness(self.attempts.time[self.was_served])

    def _replace_past_a_limit(self, series: Series, by_gap: bool, found: Range, is_ordinary: Flags) -> bool:
        """Return whether ordinary requests are missing after such a gap, or at such an age."""
        values = series.gap if by_gap else series.age
        has_a_gap = ~series.is_odd & np.isfinite(series.since_ordinary)
        gaps = series.since_ordinary[has_a_gap].clip(max=series.span / 100)
        mean_gap = float(np.average(gaps, weights=series.strides[has_a_gap]))
        seen, *shifted = (
            series.weight[~series.is_odd & (values(shift * mean_gap) >= found.low)].sum() for shift in (0, *SHIFTS)
        )
        # Only the first request of a visit has a long gap, but all of them have a high age.
        if _shortfall(seen, float(np.mean(shifted))) / (1 if by_gap else self._burstiness) > BEYOND_CHANCE:
            return True
        steps = series.since_last if by_gap else np.diff(series.odd_times)
        strides = series.strides if by_gap else np.ones(len(steps))
        steps, is_inside = np.where(steps <= series.span, steps, 0), values() >= found.low
        share_of_time = strides @ (steps - max(found.low, 0)).clip(0) / max(strides @ steps, 1)
        at_risk = series.row[is_inside & series.is_odd]
        return _is_dense(series, is_inside, share_of_time) and self._are_regulars(at_risk, is_ordinary)

    def _replace_in_a_window(self, series: Series, window: Range, is_ordinary: Flags) -> bool:
        """Return whether the odd requests are part of visits, or rise at an edge about as much as others fall."""
        length, phase = window.high - window.low, (series.time_of_day - window.low) % DAY
        if _in_visits_within(series, window) >= SHARE_IN_VISITS:
            return True
        first, last = np.quantile(phase[series.is_odd & (phase <= length)], (0.25, 0.75))
        if last - first < LEAST_SPREAD * length:  # a scanner's burst, in the quiet hours around it
            return False
        width, are_confined = min(length, 3 * HOUR), np.mean(phase[series.is_odd] <= length) >= CONFINED_SHARE
        for into in (phase, (length - phase) % DAY):
            (ordinary_outside, odd_outside), (ordinary_inside, odd_inside) = (
                (series.weight[part & ~series.is_odd].sum(), series.weight[part & series.is_odd].sum())
                for part in (into > DAY - width, into <= width)
            )
            fall, rise = ordinary_outside - ordinary_inside, odd_inside - odd_outside
            is_clear = _excess(ordinary_outside, ordinary_inside) / self._burstiness > BEYOND_CHANCE
            is_likely = are_confined and ordinary_inside <= ordinary_outside / 2
            if (is_clear or is_likely) and 0 < fall / TIMES_AS_OFTEN <= rise <= fall * TIMES_AS_OFTEN:
                return True
        return self._are_regulars(series.row[(phase <= length) & series.is_odd], is_ordinary)

    def _evidence_for_the_callers_gap(self, rows: Positions, is_ordinary: Flags) -> float:
        """Return the evidence that they come with each new visit, as a login does, however busy the service is."""
        if self._callers is None:
            return 0
        series = Series.of(self.attempts, self._flags(rows), is_ordinary, self._callers, self.zone.key)
        return best_threshold(series, series.gap()).evidence

    def _are_redirects(self, rows: Positions) -> bool:
        """Return whether several callers were redirected, as a healthy service does with each new visit."""
        if self._callers is None or self.details is None or np.ptp(self._callers[rows]) == 0:
            return False
        return bool(FIRST_REDIRECT <= np.median(self.details.status[rows]) < FIRST_REFUSAL)

    def _candidate(self, rows: Positions, is_ordinary: Flags, may_be_bots: bool) -> Candidate:
        is_odd, clients = self._flags(rows), [None, *([] if self.attempts.client is None else [self.attempts.client])]
        pooled, *by_client = (
            Series.of(self.attempts, is_odd, is_ordinary, client, self.zone.key) for client in clients
        )
        window = best_window(pooled)
        length, phase = window.high - window.low, (pooled.time_of_day - window.low) % DAY
        keeps_to_hours = window.evidence > STANDS_OUT and _is_dense(
            pooled, phase <= length, (length + 1) / min(pooled.span + 1, DAY)
        )
        limits = [
            (series, by_gap, best_threshold(series, series.gap() if by_gap else series.age()))
            for series in (pooled, *by_client)
            for by_gap in (True, False)
        ]
        clear = [limit for limit in limits if limit[2].evidence > STANDS_OUT]
        if not may_be_bots or not (clear or keeps_to_hours):
            timers = set(TIMERS if clear else _HOURS if keeps_to_hours else ())
            return Candidate(rows, timers, timers)
        possible, is_plain = set[Cause](), False
        for series, by_gap, found in clear:
            in_visits = best_threshold(_in_visits(series), series.gap() if by_gap else series.age())
            if _is_telling(in_visits) or self._replace_past_a_limit(series, by_gap, found, is_ordinary):
                possible |= {"idle_timeout" if by_gap else "connection_age", "fixed_time"}
            is_plain |= _is_telling(in_visits) and in_visits.evidence > PLAIN
        if keeps_to_hours and self._replace_in_a_window(pooled, window, is_ordinary):
            possible |= _HOURS
        suspected = set(_LIMITS if possible else ())
        to_beat = max(found.evidence for *_, found in limits)
        if clear:
            own = self._evidence_for_the_callers_gap(rows, is_ordinary)
            if own > (to_beat - 1 if self._are_redirects(rows) else TIMES_BETTER * to_beat):
                # If the service's gap explains them just as well, the log cannot decide.
                others = possible - {"idle_timeout"}
                return Candidate(rows, others, others if own > to_beat + BEYOND_CHANCE else possible | suspected)
        are_in_visits = keeps_to_hours and _in_visits_within(pooled, window) >= SHARE_IN_VISITS / 2
        if are_in_visits or (keeps_to_hours and _come_on_some_days(pooled, window)):
            suspected |= _HOURS
        at_risk = max(clear, key=lambda limit: limit[2].evidence)[2].odd if clear else 0
        if at_risk >= NOTABLE_SHARE * len(rows):
            if self._are_regulars(rows, is_ordinary) or self._are_unlike_the_bots(rows, is_ordinary):
                suspected.update(_LIMITS, _HOURS if keeps_to_hours else ["fixed_time"])
            elif self._other_refusals(rows).size < at_risk and self._of_known_callers(rows, is_ordinary).all():
                suspected.update(_LIMITS, ["fixed_time"])  # bots would have left other refusals too
        is_plain |= are_in_visits and window.evidence > PLAIN
        return Candidate(rows, possible, possible | suspected, is_plain)

    def candidates(self, oddity: Oddity) -> Iterator[Candidate]:
        """Yield each part of the oddity's rows that stands out, the likeliest first."""
        rows, details = oddity.rows, self.details
        is_ordinary = self.was_served & ~self._flags(rows)
        if details:
            is_ordinary &= uses.on_routes_that_failed(details, rows)
        if (location := locate(self.attempts, rows, is_ordinary | self._flags(rows))).clients:
            on_the_hosts = location.is_on_the_clients(self.attempts)
            rows, is_ordinary = rows[on_the_hosts[rows]], is_ordinary & on_the_hosts
        if np.count_nonzero(is_ordinary) < FEWEST_FAILURES:
            return
        were_refused = (
            details is not None and np.median(details.status[rows]) >= FIRST_REDIRECT and oddity.error.symptom != "slow"
        )
        may_be_bots = (were_refused and oddity.error.symptom != "unanswered") or oddity.error.symptom == "size"
        known = rows[self._of_known_callers(rows, is_ordinary)] if may_be_bots else rows
        for part in {len(part): part for part in (known, rows)}.values():
            found = self._candidate(part, is_ordinary, may_be_bots) if len(part) >= FEWEST_FAILURES else None
            if found and found.suspected:
                yield found

    @cached_property
    def _silences(self) -> Times:
        """The spans in which nothing was served, though other days were busy then."""
        return missing_data_in(self.attempts.time[self.was_served], self.zone, self.attempts.time[-1])

    def outage(self, oddity: Oddity) -> Positions:
        """Return those of the oddity's rows that amount to an outage: for a while, the service did not do its work."""
        rows, details, time = oddity.rows, self.details, self.attempts.time
        if details is None or oddity.error.symptom not in ("slow", "status"):
            return rows[:0]
        if oddity.error.symptom == "status":
            is_inside = overlaps(time[rows], time[rows], self._silences)
            share_of_time = np.ptp(self._silences, axis=1).sum() / max(time[-1] - time[0], 1)
            is_dense = is_inside.sum() * (1 - share_of_time) >= TIMES_AS_OFTEN * (~is_inside).sum() * share_of_time
            return rows[is_inside] if is_dense and is_inside.sum() >= FEWEST_IN_AN_OUTAGE else rows[:0]
        hung = rows[(details.answer[rows] == Answer.UNANSWERED) | (details.seconds(rows) >= PATIENT_SECONDS)]
        if len(hung) >= max(FEWEST_IN_AN_OUTAGE, LONG_OUTAGE_SHARE * len(time)):
            return np.asarray(hung)
        # In an outage, at least every second request hangs.
        reach = FEWEST_IN_AN_OUTAGE - 1
        starts = np.flatnonzero(hung[reach:] - hung[: max(len(hung) - reach, 0)] < 2 * FEWEST_IN_AN_OUTAGE)
        return np.asarray(hung[np.unique(np.add.outer(starts, np.arange(FEWEST_IN_AN_OUTAGE)))])
