"""Fits each cause to a connection's trials. docs/method.md explains the model."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
from scipy.special import betaln

from idlegap.analysis.logs.activity import Flags
from idlegap.analysis.logs.trials import LARGEST_POOL, Trials
from idlegap.model.findings.diagnosis import Cause, Fit
from idlegap.model.observations import Times

SURVIVAL = 0.01  # how often a lookup may work on a connection that a cause says is dead
STRAYS = (0.5, 10)  # the Beta prior for the share of lookups that fail for other reasons
# Costs, in natural-log units of likelihood, of being free to choose a limit, a weekday, or a start or end of the fault.
SEARCH_COST, WEEKDAY_COST, CHANGE_COST = 4.0, 2.0, 3.0
UNKNOWN_AGE_COST = 2.0  # after a hole, a failure fits any age limit, so it is no evidence for one
IMPOSSIBLE = 1000
PAIR_SHARE = 3  # failures that each of two causes must explain
DAY, WEEK = 1440, 10080  # minutes


@dataclass(frozen=True)
class Fitted:
    fit: Fit
    dead: Flags  # the trials that it says meet a dead connection, if the fault is present
    bracket: tuple[float, float] = (0, 0)


def _windows(trials: Trials) -> Iterator[tuple[Flags, float]]:
    """When the fault may have been present, with the cost of assuming so. Stray failures can follow a fix."""
    failures = trials.time[trials.failed]
    for start in (-np.inf, failures[0]):
        for end in (np.inf, *failures[::-1][: 1 + min(3, len(failures) // 4)]):
            yield (trials.time >= start) & (trials.time <= end), CHANGE_COST * float(np.isfinite([start, end]).sum())


def _log_likelihood(explained: Times, contradicted: Times, trials: Trials) -> Times:
    strays = trials.failed.sum() - explained
    sound = (~trials.failed).sum() - contradicted
    timer = explained * np.log1p(-SURVIVAL) + contradicted * np.log(SURVIVAL)
    return np.asarray(timer + betaln(STRAYS[0] + strays, STRAYS[1] + sound) - betaln(*STRAYS) - SEARCH_COST)


def fit_limit(cause: Cause, trials: Trials) -> Fitted:
    """A connection dies once its idle gap, or its age, passes a limit."""
    values = trials.idle if cause == "idle_timeout" else trials.age
    limits = np.unique(values[trials.failed])
    jitter = np.minimum(2, limits / 10)
    options = []
    for active, cost in _windows(trials):
        failed, survived = np.sort(values[active & trials.failed]), np.sort(values[active & ~trials.failed])
        explained = len(failed) - np.searchsorted(failed, limits)
        contradicted = len(survived) - np.searchsorted(survived, limits + jitter, side="right")
        # A gap that equals the limit, but for the delay in logging it, may go either way.
        level = len(survived) - np.searchsorted(survived, limits - jitter) - contradicted
        scores = (
            _log_likelihood(explained.astype(float), contradicted.astype(float), trials) - cost + level * np.log(0.5)
        )
        scores -= UNKNOWN_AGE_COST * np.isinf(failed).sum()
        options.append((scores, explained, contradicted, active))
        if ((explained == trials.failed.sum()) & (contradicted == 0)).any() and not cost:
            break  # nothing beats a perfect fit
    scores, explained, contradicted, active = max(options, key=lambda option: option[0].max())
    best = int(scores.argmax())
    strays = int(trials.failed.sum() - explained[best])
    limit = float(limits[best]) if np.isfinite(limits[best]) else None
    fit = Fit(cause, int(explained[best]), strays, int(contradicted[best]), float(scores[best]), limit)

    # A fix may have landed at any time after the last failure, so later successes bound nothing.
    dead = values >= limits[best]
    last = trials.time[trials.failed & dead & active].max(initial=-np.inf)
    survived = np.append(0, np.sort(values[active & ~trials.failed & (trials.time <= last)]))
    lows = np.minimum(survived[np.searchsorted(survived, limits + jitter, side="right") - 1], limits)
    plausible = np.arange(len(limits)) == best
    if (strays or contradicted[best]) and cause == "idle_timeout":
        # With strays about, the failure that ends the interval may be one too.
        width = np.log((limits + 1) / (np.maximum(lows, np.append(0, limits[:-1])) + 1))
        weights = scores + np.log(np.clip(width, 0.1, 2))
        plausible = weights >= weights.max() - np.log(200)
    return Fitted(fit, dead, (float(lows[plausible].min()), float(limits[plausible].max())))


def _spanning(starts: Times, ends: Times, cycle: int) -> Times:
    """For each minute of the cycle, how many of the spans of whole minutes hold it."""
    lengths = np.clip(ends - starts, 0, cycle).astype(int)
    first = (starts % cycle).astype(int)
    steps = np.bincount(first, minlength=2 * cycle) - np.bincount(first + lengths, minlength=2 * cycle)
    return np.asarray(np.cumsum(steps).reshape(2, cycle).sum(axis=0), dtype=float)


def local_seconds(times: Times, zone: str) -> Times:
    if not len(times):
        return times
    # Most spans hold no clock change, and clock changes are weeks apart.
    weekly = np.append(np.arange(times.min(), times.max(), WEEK * 60), times.max())
    offsets = {datetime.fromtimestamp(one, ZoneInfo(zone)).utcoffset() or timedelta() for one in weekly.tolist()}
    if len(offsets) == 1:
        return times + offsets.pop().total_seconds()
    moments = pl.Series(times * 1000).cast(pl.Int64).cast(pl.Datetime("ms", "UTC"))
    return np.asarray(moments.dt.convert_time_zone(zone).dt.replace_time_zone(None).cast(pl.Int64).to_numpy() / 1000)


def fit_fixed_time(trials: Trials, zone: str) -> Fitted:
    """Something ends connections at one time of the day or week, on the local clock or on UTC."""
    monday = 4 * DAY  # 1970 began on a Thursday
    local = local_seconds(trials.time, zone)
    clocks = [(local_seconds(trials.time - trials.idle, zone), local)]
    # A weekly cut can explain one failure a week, or a few where there is a pool.
    cycles = (DAY, WEEK) if trials.failed.sum() <= 8 * (np.ptp(trials.time) / (WEEK * 60) + 1) else (DAY,)
    if np.ptp(local - trials.time) > 60:
        shift = local[-1] - trials.time[-1]
        clocks.append((trials.time - trials.idle + shift, trials.time + shift))
    options = []
    for last_use, use in clocks:
        # A job's start wanders by a minute or so, which counts in its favour both ways.
        slack = np.where(trials.failed, 1, -1)
        starts, ends = last_use // 60 - monday - slack, use // 60 - monday + 1 + slack
        for active, cost in _windows(trials):
            for cycle in cycles:
                explained, contradicted = (
                    _spanning(starts[side], ends[side], cycle)
                    for side in (active & trials.failed, active & ~trials.failed & (ends > starts))
                )
                scores = _log_likelihood(explained, contradicted, trials) - cost - WEEKDAY_COST * (cycle == WEEK)
                # Each cut ends the connections of one pool at most, and a regular time needs more than one cut.
                cuts = np.ptp(trials.time) // (cycle * 60)
                scores[explained > (LARGEST_POOL * (cuts + 1) if cuts else 1)] -= IMPOSSIBLE
                options.append((scores, explained, contradicted, starts, ends))
    scores, explained, contradicted, starts, ends = max(options, key=lambda option: option[0].max())
    cycle, tied = len(scores), scores >= scores.max() - 1e-9
    minute = int((tied & ~np.roll(tied, 1)).argmax())
    length = int(np.append(np.roll(tied, -minute), False).argmin())
    counts = int(explained[minute]), int(trials.failed.sum() - explained[minute]), int(contradicted[minute])
    fit = Fit("fixed_time", *counts, float(scores[minute]), minute * 60, cycle == WEEK, length * 60)
    return Fitted(fit, (minute - starts) % cycle < ends - starts)


def fit_chance(trials: Trials) -> Fitted:
    """Failures strike at random: so many per lookup, or so many per hour."""
    failures, successes = int(trials.failed.sum()), int((~trials.failed).sum())
    best = float(betaln(0.5 + failures, 1 + successes) - betaln(0.5, 1))
    idle = np.maximum(trials.idle, 1e-3)
    rates = failures / idle.sum() * np.geomspace(0.25, 50, 40)
    hit = np.log(-np.expm1(-np.outer(rates, idle[trials.failed]))).sum(axis=1)
    best = max(best, float((hit - rates * idle[~trials.failed].sum()).max()) - SEARCH_COST + 1)
    # A spell of bad luck is no timer either.
    for active, cost in _windows(trials):
        inside, calm = int((active & trials.failed).sum()), int((active & ~trials.failed).sum())
        spell = betaln(0.5 + inside, 1 + calm) - betaln(0.5, 1)
        rest = betaln(STRAYS[0] + failures - inside, STRAYS[1] + successes - calm) - betaln(*STRAYS)
        best = max(best, float(spell + rest) - cost)
    return Fitted(Fit("unrelated", 0, failures, 0, best), np.ones(len(idle), dtype=bool))


def fit_all(trials: Trials, zone: str) -> dict[Cause, Fitted]:
    fitted = (
        fit_limit("idle_timeout", trials),
        fit_fixed_time(trials, zone),
        fit_limit("connection_age", trials),
        fit_chance(trials),
    )
    return {one.fit.cause: one for one in fitted}


def fit_pairs(trials: Trials, fits: dict[Cause, Fitted], zone: str) -> list[tuple[float, Cause, Cause]]:
    """Two timers at once, the best first: the second is fitted to what the first leaves over."""
    pairs = []
    for cause, first in fits.items():
        rest = trials.where(~first.dead)
        if (
            cause == "unrelated"
            or first.fit.explained < PAIR_SHARE
            or rest.failed.sum() < PAIR_SHARE
            or rest.failed.all()
        ):
            continue
        alone = first.fit.explained * np.log1p(-SURVIVAL) + (first.dead & ~trials.failed).sum() * np.log(SURVIVAL)
        for other, second in fit_all(rest, zone).items():
            if other not in (cause, "unrelated") and second.fit.explained >= max(PAIR_SHARE, second.fit.unexplained):
                order = (cause, other) if first.fit.explained >= second.fit.explained else (other, cause)
                pairs.append((float(alone) - SEARCH_COST + second.fit.log_likelihood, *order))
    return sorted(pairs, reverse=True)
