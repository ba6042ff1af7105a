"""Weighs the fitted causes of one connection against each other and against the server's log."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
from scipy.special import betaln

from idlegap.analysis.logs.activity import Flags
from idlegap.analysis.logs.causes import Fitted, fit_all, fit_limit, fit_pairs, local_seconds
from idlegap.analysis.logs.trials import Trials
from idlegap.model.findings.diagnosis import Cause, Connection, Day, GapBin, SinceLastFailure
from idlegap.model.observations import Times
from idlegap.model.timers import WAIT_TIMEOUT, KnownTimer

ABOUT_AS_WELL = 9.0  # natural-log units: about two misfit lookups
NEARLY_EQUAL = 3.0
FEWEST_FAILURES = 3
PROOF_CHANCE, PROOF_GAPS = 0.01, 3
GAP_EDGES = (0, 2, 5, 10, 20, 45, 150, 350, 900, 1800, 3600, 7200, 14400, 28800, 57600, 172800, np.inf)


@dataclass(frozen=True)
class ServerWord:
    """What the server's log says of this connection's failures."""

    idle_closes: int
    could_have_said: int  # failures in the time that its log covers
    timeouts: Sequence[float]  # from last use to close
    clocks_disagree: bool

    @property
    def settles_it(self) -> bool:
        return self.idle_closes > 0 and 2 * self.idle_closes >= self.could_have_said


def weigh(
    base: Connection,
    readings: Sequence[Trials],
    server: ServerWord,
    timers: Sequence[KnownTimer],
    poll_seconds: float,
    zone: ZoneInfo,
) -> Connection:
    """`readings` are equally good accounts of the uses. The first leads, and the interval holds for all."""
    every = readings[0]
    trials = every.where(every.counts)
    base = replace(base, confirmed_by_server=server.idle_closes, clocks_disagree=server.clocks_disagree)
    if not trials.failed.any() or trials.failed.all():
        cutoff = _measured(server, (0, np.nanmin(every.idle[every.failed], initial=np.inf)), base)
        if server.settles_it:
            base = replace(
                base,
                cause="idle_timeout",
                database_cuts_first=True,
                cutoff_seconds=cutoff,
                suspects=_suspects(cutoff, timers, 0),
            )
        elif base.failures:
            base = replace(base, also_possible=("idle_timeout", "fixed_time", "connection_age", "unrelated"))
        return replace(base, gaps=_gaps(trials), days=_days(every, trials, trials.failed, zone))

    fits = fit_all(trials, zone.key)
    brackets = [fit_limit("idle_timeout", one.where(one.counts)).bracket for one in readings[1:]]
    lows, highs = zip(fits["idle_timeout"].bracket, *brackets, strict=True)
    bracket = (min(lows), max(highs))
    kept = _kept(fits, has_known_timer=bool(_suspects(bracket, timers, poll_seconds)))
    best = max(one.fit.log_likelihood for one in fits.values())
    pairs = fit_pairs(trials, fits, zone.key) if all(fits[one].fit.unexplained > 1 for one in kept) else []
    pairs = [one for one in pairs if one[0] >= best - NEARLY_EQUAL]
    # Two causes can pass for a third. They lead only if they fit clearly better, and else stay possible.
    paired = [cause for score, *both in pairs if score >= pairs[0][0] - ABOUT_AS_WELL for cause in both]
    second = pairs[0][2] if pairs and pairs[0][0] > best + ABOUT_AS_WELL else None
    kept = list(dict.fromkeys(paired if second else [*kept, *paired]))
    cause: Cause = kept[0]
    if server.settles_it:
        idle = fits["idle_timeout"].fit.log_likelihood
        second = cause if second == "idle_timeout" else second
        clearly_better: list[Cause] = [
            one for one in kept if one != "unrelated" and fits[one].fit.log_likelihood > idle + ABOUT_AS_WELL
        ]
        cause, kept = "idle_timeout", [] if server.idle_closes >= 0.8 * server.could_have_said else clearly_better
    elif trials.failed.sum() < FEWEST_FAILURES:
        cause, kept = "undetermined", list(fits)
    elif "unrelated" in kept and len(kept) > 1 and trials.failed.sum() < 2 * FEWEST_FAILURES - 1:
        cause = "undetermined"
    witnessed: list[Cause] = ["idle_timeout"] if server.idle_closes else []
    also = tuple(one for one in dict.fromkeys([*kept, *witnessed, second]) if one and one != cause)

    if server.settles_it and not server.clocks_disagree:
        base = replace(base, clocks_disagree=_off_by_hours(server, bracket))
    cutoff = _measured(server, bracket, base) if cause == "idle_timeout" else None
    risky = trials.idle >= cutoff[1] if cutoff else fits[cause if cause in fits else "idle_timeout"].dead
    rivals = [risky, *(fits[one].dead for one in also if one in kept and one != "unrelated")]
    last = float(every.time[every.failed].max())
    since = max((_since(trials, dead, last) for dead in rivals), key=lambda one: one.chance)
    stopped = cause != "undetermined" and since.chance < PROOF_CHANCE and since.risky_gaps >= PROOF_GAPS
    return replace(
        base,
        cause=cause,
        also_possible=also,
        second_cause=second,
        database_cuts_first=bool(server.settles_it and min(server.timeouts, default=0) <= bracket[1] + 1),
        cutoff_seconds=cutoff,
        suspects=_suspects(cutoff, timers, 1 if cutoff != _rounded(bracket) else poll_seconds),
        stopped_after=datetime.fromtimestamp(round(last, 3), zone) if stopped else None,
        since_last_failure=since,
        fits=tuple(one.fit for one in fits.values()),
        gaps=_gaps(trials.where(trials.time <= last) if stopped else trials),
        days=_days(every, trials, risky, zone),
    )


def _kept(fits: dict[Cause, Fitted], has_known_timer: bool) -> list[Cause]:
    """The causes that fit about as well as the best, the leading one first."""
    scores = {cause: one.fit.log_likelihood for cause, one in fits.items()}
    chance = scores["unrelated"]
    # A timer that explains few of the failures fits only by calling the rest strays, which is chance by another name.
    serious = [
        cause
        for cause, one in fits.items()
        if cause == "unrelated" or one.fit.explained >= one.fit.unexplained or scores[cause] > chance + ABOUT_AS_WELL
    ]
    best = max(scores[cause] for cause in serious)
    # Chance is the plainer account, so it needs less of a lead to be dropped than a rival timer.
    kept = [one for one in serious if scores[one] >= best - (2 * NEARLY_EQUAL if one == "unrelated" else ABOUT_AS_WELL)]
    bonus = {"idle_timeout": NEARLY_EQUAL if has_known_timer else 0.5, "connection_age": -0.5}
    return sorted(kept, key=lambda cause: -(scores[cause] + bonus.get(cause, 0)))


def _rounded(bracket: tuple[float, float]) -> tuple[float, float]:
    return round(float(bracket[0]), 1), round(float(bracket[1]), 1)


def _measured(server: ServerWord, bracket: tuple[float, float], base: Connection) -> tuple[float, float] | None:
    """The server's closes pin the cut-off down, where they agree with what the client saw."""
    if server.settles_it and server.timeouts and not base.clocks_disagree and base.pool_size == 1:
        # Its times are cut to whole seconds, and a lookup runs a moment after its poll.
        low, high = max(min(server.timeouts) - 0.5, 0), max(server.timeouts) + 1.5
        if low <= bracket[1] and (high >= bracket[0] or high - low < 5):
            return _rounded((low, min(high, max(bracket[1], min(server.timeouts) + 1.5))))
    return _rounded(bracket) if np.isfinite(bracket[1]) else None


def _off_by_hours(server: ServerWord, bracket: tuple[float, float]) -> bool:
    """A timeout that is whole hours away from the default is as likely a server log in another zone."""
    if not server.timeouts or not bracket[0] <= WAIT_TIMEOUT <= bracket[1]:
        return False
    hours = (float(np.median(server.timeouts)) - WAIT_TIMEOUT) / 3600
    return round(hours) != 0 and abs(hours - round(hours)) < 0.02


def _suspects(cutoff: tuple[float, float] | None, timers: Sequence[KnownTimer], slack: float) -> tuple[KnownTimer, ...]:
    return tuple(one for one in timers if cutoff and cutoff[0] - slack <= one.seconds <= cutoff[1] + slack)


def _since(trials: Trials, risky: Flags, last_failure: float) -> SinceLastFailure:
    earlier = risky & (trials.time <= last_failure) & (trials.time >= trials.time[trials.failed][0])
    failed, passed = int((earlier & trials.failed).sum()), int((earlier & ~trials.failed).sum())
    since = int((risky & (trials.time > last_failure)).sum())
    # The earlier rate is itself uncertain, so the chance is averaged over it.
    chance = np.exp(betaln(1 + failed, 1 + passed + since) - betaln(1 + failed, 1 + passed))
    return SinceLastFailure(since, float(chance))


def _gaps(trials: Trials) -> tuple[GapBin, ...]:
    failed, succeeded = (np.histogram(trials.idle[side], GAP_EDGES)[0] for side in (trials.failed, ~trials.failed))
    highs = (*GAP_EDGES[1:-1], max(GAP_EDGES[-2] * 2, float(trials.idle.max(initial=0))))
    bins = zip(GAP_EDGES, highs, failed.tolist(), succeeded.tolist(), strict=False)
    return tuple(GapBin(*one) for one in bins if one[2] + one[3])


def _days(every: Trials, trials: Trials, risky: Flags, zone: ZoneInfo) -> tuple[Day, ...]:
    def per_day(times: Times) -> dict[int, int]:
        days, counts = np.unique(local_seconds(times, zone.key) // 86400, return_counts=True)
        return dict(zip(days.astype(int).tolist(), counts.tolist(), strict=True))

    risks = per_day(trials.time[risky])
    epoch = date(1970, 1, 1)
    return tuple(Day(epoch + timedelta(day), count, risks.get(day, 0)) for day, count in per_day(every.time).items())
