"""Estimates the interval of an idle timeout, from the fit, the drivers' stated idle times, and the server's log."""

from collections.abc import Sequence

import numpy as np

from idlegap.causes.groupings import Grouping
from idlegap.causes.hypotheses import Hypothesis
from idlegap.causes.models import idle_timeout, random_workers
from idlegap.causes.models.fitted import FittedModel
from idlegap.causes.models.limits import POOL_MARGIN
from idlegap.causes.models.trials import Trials, discount_for_runs
from idlegap.causes.server_log import ServerEvidence
from idlegap.core.timers import WAIT_TIMEOUT, KnownTimer
from idlegap.core.times import HOUR, resolution_of
from idlegap.logs.answers import CALLER_GAVE_UP, GATEWAY_TIMEOUT, NO_STATUS

Interval = tuple[float, float]
ABOUT_AS_LIKELY = 3  # log units
TIGHT_SECONDS = 5  # closes that agree so well outweigh a success that seems to have outlived them
RESPONSE_SECONDS = 0.1  # a server's idle time starts when it has answered, and our gaps when the request began
USUAL_PATIENCE_SECONDS = 60  # most proxies and callers give up on a request by then
WHOLE_HOUR_SLACK = 0.02
SUSPECT_SLACK_SECONDS, EDITS_SLACK_SECONDS = 1.5, 65  # an edit is copied at some poll in the next minute


def _fit_workers(model: FittedModel, grouping: Grouping, trials: Trials) -> random_workers.WorkersFit:
    discount = discount_for_runs(grouping.failed[grouping.uses.is_use])
    return random_workers.fit(grouping.uses, trials, model.setting.seconds or 1, discount)


def _with_random_workers(model: FittedModel, grouping: Grouping, trials: Trials) -> Interval:
    """Return the interval of the general model or of the one for random workers, or both where they fit alike."""
    low, high = model.setting.interval or (0, np.inf)
    workers = _fit_workers(model, grouping, trials)
    lead = workers.log_marginal_likelihood - model.log_marginal_likelihood
    if abs(lead) <= ABOUT_AS_LIKELY:
        # The general model's margin is for a bias that the other does not have.
        return min(low * (1 + POOL_MARGIN), workers.interval[0]), max(high / (1 + POOL_MARGIN), workers.interval[1])
    return workers.interval if lead > 0 else (low, high)


def undated_wait(grouping: Grouping) -> float:
    """Return how much too long the failures' gaps may look, if they hung and may be dated from their ends."""
    details = grouping.attempts.details
    if details is None or details.are_dated_at_start:
        return 0
    waits = details.seconds(grouping.failure_rows)
    if not np.isnan(waits).all():
        return float(np.nanmedian(waits))
    status = details.status[grouping.failure_rows]
    hung = np.isin(status, (GATEWAY_TIMEOUT, NO_STATUS, *CALLER_GAVE_UP))
    hung |= [
        failure.error.subject == "connection" and not failure.error.dead_connection for failure in grouping.failures
    ]
    return USUAL_PATIENCE_SECONDS if np.mean(hung) > 1 / 2 else 0


def _fitted(hypothesis: Hypothesis, grouping: Grouping) -> Interval:
    """Return the likelihood interval. Beside a second cause, it is refitted without that cause's attempts."""
    model = next(component.model for component in hypothesis.components if component.cause == "idle_timeout")
    trials = grouping.trials.where(hypothesis.segment.holds(grouping.trials.time))
    if len(hypothesis.components) > 1 and model.setting.reach > 1:
        # What looks like a second cause may only be the runs of failures that several workers give.
        workers = _fit_workers(model, grouping, trials)
        if workers.log_marginal_likelihood > hypothesis.log_likelihood + ABOUT_AS_LIKELY:
            return workers.interval
    whole = trials
    for other in (component for component in hypothesis.components if component.cause != "idle_timeout"):
        rest = trials.where(~other.model.at_risk(trials))
        if model.exposed(rest.failures).any() and len(rest.successes):
            model, trials = idle_timeout.fit(rest), rest
    low, high = model.setting.interval or (0, np.inf)
    if model.setting.form == "race":
        return low - RESPONSE_SECONDS, high
    if model.setting.reach > 1:
        return _with_random_workers(model, grouping, trials)
    if hypothesis.holds("unrelated") and (alone := idle_timeout.fit(whole)).setting.reach > 1:
        # What looks like outages may be a pool's runs of failures, and the rest would then fit too neatly.
        pool_low, pool_high = _with_random_workers(alone, grouping, whole)
        return min(low, pool_low), max(high, pool_high)
    return low, high


def _widened(interval: Interval, grouping: Grouping) -> Interval:
    """Widen an interval by what the times themselves leave open."""
    low, high = interval
    resolution = resolution_of(grouping.uses.times())
    return max(low - resolution - undated_wait(grouping), 0), high + resolution


def fitted_interval(hypotheses: Sequence[Hypothesis], groupings: Sequence[Grouping]) -> Interval:
    """Return an interval that holds under every grouping that fits about as well as the best."""
    idle_hypotheses = [hypothesis for hypothesis in hypotheses if hypothesis.cause == "idle_timeout"]
    idle_hypotheses.sort(key=lambda hypothesis: -hypothesis.log_weight)
    best_of_each: dict[int, Hypothesis] = {}
    for hypothesis in idle_hypotheses:
        if hypothesis.log_weight >= idle_hypotheses[0].log_weight - ABOUT_AS_LIKELY:
            best_of_each.setdefault(hypothesis.grouping, hypothesis)
    lows, highs = zip(
        *(
            _widened(_fitted(hypothesis, groupings[number]), groupings[number])
            for number, hypothesis in best_of_each.items()
        ),
        strict=True,
    )
    return min(lows), max(highs)


def with_stated_times(interval: Interval, grouping: Grouping) -> Interval:
    """Lower the upper bound to the idle times that drivers logged. A driver knows its own connection's idle time."""
    stated = np.array([failure.stated_idle for failure in grouping.failures if failure.stated_idle])
    if not len(stated):
        return interval
    low, high = interval
    if np.median(stated) < low:  # the logs miss some uses, so their gaps are too long
        return 0, float(np.median(stated))
    return low, min(high, float(stated[stated >= low].min()))


def is_off_by_hours(server: ServerEvidence, interval: Interval) -> bool:
    """Return whether the server's timeout is whole hours from the default, which suggests a log in another zone."""
    if not server.timeout or not interval[0] <= WAIT_TIMEOUT <= interval[1]:
        return False
    hours = (float(np.mean(server.timeout)) - WAIT_TIMEOUT) / HOUR
    return round(hours) != 0 and abs(hours - round(hours)) < WHOLE_HOUR_SLACK


def server_cuts_first(server: ServerEvidence, interval: Interval) -> bool:
    """Return whether the server's timeout is the cut-off. A server also closes, later, what the network dropped."""
    return bool(server.settles_it and (server.timeout is None or server.timeout[0] <= interval[1] + 1))


def with_servers_closes(interval: Interval, server: ServerEvidence) -> Interval:
    """Narrow the interval to the timeout that the server's log shows, if the server cuts first."""
    if not server.timeout or server.clocks_disagree or not server_cuts_first(server, interval):
        return interval
    low, high = server.timeout
    if high - low < TIGHT_SECONDS:
        return server.timeout if high - low < interval[1] - interval[0] else interval
    return (low, min(high, interval[1])) if high >= interval[0] and low < interval[1] else interval


def rounded(interval: Interval) -> Interval | None:
    """Round the interval outwards to a tenth of a second. Returns None if it has no upper bound."""
    low, high = interval
    return (float(np.floor(low * 10) / 10), float(np.ceil(high * 10) / 10)) if np.isfinite(high) else None


def suspects(interval: Interval | None, timers: Sequence[KnownTimer], from_edits: bool) -> tuple[KnownTimer, ...]:
    """Return the known timers that lie within the interval."""
    slack = EDITS_SLACK_SECONDS if from_edits else SUSPECT_SLACK_SECONDS
    if interval is None:
        return ()
    low, high = interval
    return tuple(timer for timer in timers if low - slack <= timer.seconds <= high + slack)
