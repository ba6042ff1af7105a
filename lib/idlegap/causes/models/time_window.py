"""Attempts fail during some part of a cycle, such as an hour of the day, however recent the last use."""

from collections.abc import Sequence

import numpy as np

from idlegap.causes.models.cycles import Cycle, cycles_for
from idlegap.causes.models.fitted import FittedModel, mixture
from idlegap.causes.models.rates import RiskClasses, is_hopeless, scan
from idlegap.causes.models.trials import Trials
from idlegap.causes.result import Parameters
from idlegap.core.times import DAY, MINUTE, Flags, Times

# As shares of the cycle: in a day, from 10 minutes to 16 hours. Anything briefer is a fixed time.
WIDTHS = np.array([10, 15, 20, 30, 45, 60, 75, 90, 120, 150, 180, 210, *range(240, 961, 60)]) * MINUTE / DAY
MOST_STARTS = 288  # a day in five minutes
ROUGHLY = 3  # a first look takes every third width and start


def _within(by_step: np.ndarray, starts: np.ndarray, widths: np.ndarray) -> Times:
    running = np.append(0, np.cumsum(np.tile(by_step, 2)))
    return np.asarray(running[starts + widths] - running[starts])


def _comes_round(cycle: Cycle, failures: Trials, starts: np.ndarray, widths: np.ndarray) -> Flags:
    """Return whether each window has failures in two different cycles. A window that failed only once is an outage."""
    steps = cycle.steps_until(failures)
    steps = steps[np.argsort(steps % cycle.steps)]
    phases = steps % cycle.steps
    edges = np.searchsorted(np.append(phases, phases + cycle.steps), np.column_stack([starts, starts + widths]).ravel())
    twice = np.concatenate([steps, steps, [0]])  # a window may run into the next cycle, and past its last failure
    spread = np.maximum.reduceat(twice, edges) - np.minimum.reduceat(twice, edges)
    return np.asarray(spread[::2] >= widths)


def fit_windows(trials: Trials, cycle: Cycle, widths: Sequence[int], stride: int, to_beat: float) -> FittedModel:
    """Fit windows that are `widths` steps long, and that start at every `stride` steps."""
    width, start = (grid.ravel() for grid in np.meshgrid(widths, np.arange(0, cycle.steps, stride), indexing="ij"))

    def in_and_out(part: Trials) -> Times:
        inside = _within(np.bincount(cycle.steps_until(part) % cycle.steps, part.weight, cycle.steps), start, width)
        return np.stack([inside, part.weight.sum() - inside])

    none = np.zeros(len(start))
    log_prior = np.where(_comes_round(cycle, trials.failures, start, width), -np.log(len(start)), -np.inf)
    classes = RiskClasses(in_and_out(trials.failures), in_and_out(trials.successes), none, none)
    found = scan(classes, log_prior, to_beat, is_timer=False)
    opens, lasts = int(start[found.best]), int(width[found.best])

    def inside(part: Trials) -> Flags:
        return (cycle.steps_until(part) - opens) % cycle.steps < lasts

    # A part of the window in which nothing was tried fits as well as any, so it is left out of the description.
    hit = (cycle.steps_until(trials.failures) - opens) % cycle.steps
    first, last = int(hit.min(where=hit < lasts, initial=lasts - 1)), int(hit.max(where=hit < lasts, initial=0))
    seconds, length = (opens + first) % cycle.steps * cycle.step, max(last + 1 - first, 1) * cycle.step
    setting = Parameters("window", seconds, cycle.period, length)
    return FittedModel(found.log_marginal_likelihood, setting, at_risk=inside, exposed=inside)


def fit(trials: Trials, to_beat: float = -np.inf) -> FittedModel:
    """Fit a recurring window, over the promising periods."""
    forms = []
    for cycle in cycles_for(trials, to_beat, spread_over_gap=False):
        widths = np.unique(np.maximum(np.round(WIDTHS * cycle.steps), 3).astype(int)).tolist()
        stride = max(cycle.steps // MOST_STARTS, 1)
        needed = to_beat - np.log(cycle.share)
        found = fit_windows(trials, cycle, widths[::ROUGHLY], stride * ROUGHLY, needed)
        if np.isinf(found.log_marginal_likelihood) or not is_hopeless(found.log_marginal_likelihood, needed):
            found = fit_windows(trials, cycle, widths, stride, needed)
        forms.append((cycle.share, found))
    return mixture(forms)
