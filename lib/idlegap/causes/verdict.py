"""Reaches the verdict on one kind of error in one service."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from zoneinfo import ZoneInfo

import numpy as np

from idlegap.causes import cutoff, doubts, hosts, model_check, stopping, tallies
from idlegap.causes.groupings import Grouping
from idlegap.causes.hypotheses import Component, Hypothesis, fit_hypotheses, tempered_posterior
from idlegap.causes.known_causes import CAUSES
from idlegap.causes.models.trials import RUN_ENDS_AFTER_USES, Trials
from idlegap.causes.result import TIMERS, Cause, CauseVerdict, Fit
from idlegap.causes.server_log import ServerEvidence, evidence_of
from idlegap.core.period import to_datetime
from idlegap.core.timers import KEEP_ALIVE_TIMERS, KnownTimer
from idlegap.core.times import NO_TIMES, WEEK
from idlegap.logs.attempts import DATABASE, ServerEvents
from idlegap.logs.same_moment import NO_IDLING_SECONDS

FEWEST_FAILURES = 3
STILL_POSSIBLE = 0.01  # a cause that is this likely is still listed as possible
LIKELIER_THAN_NOT = 0.5
# A timer is named only if some timer is this likely, which keeps false alarms on shuffled outcomes under 2%.
SOME_TIMER, NO_TIMER = 0.75, 0.5
KEEPS_TO_A_TIMER = 0.95
RIVALS_SHARE = 0.3
BACKGROUND_SHARE = 0.25  # of the runs of failures; what a timer leaves over is worth naming only above this
Shares = list[tuple[Hypothesis, float]]


@dataclass(frozen=True)
class Assessment:
    """A verdict, with the grouping and the server's evidence behind it."""

    verdict: CauseVerdict
    grouping: Grouping  # the one that fits best
    server: ServerEvidence
    ranked: tuple[Hypothesis, ...] = ()  # the best for each cause or pair of causes, the most probable first
    needs_durations: bool = False  # without them, the log cannot show the cause


def _with_the_server(hypotheses: Sequence[Hypothesis], server: ServerEvidence) -> list[Hypothesis]:
    """Add the Bayes factor from the server's log to each hypothesis that has an idle timeout."""
    return [
        replace(hypothesis, log_prior=hypothesis.log_prior + server.log_bayes_factor)
        if hypothesis.holds("idle_timeout")
        else hypothesis
        for hypothesis in hypotheses
    ]


def by_cause(shares: Shares) -> dict[Cause, float]:
    """Add up the probabilities by cause. A pair of causes counts for the one that explains more failures."""
    totals: Counter[Cause] = Counter()
    for hypothesis, share in shares:
        totals[hypothesis.cause] += share  # type: ignore[assignment]
    return {cause: round(totals[cause], 6) for cause in sorted(CAUSES, key=lambda cause: -totals[cause])}


def leading_cause(probabilities: dict[Cause, float], failures: int, server_settles_it: bool) -> Cause:
    """Return the most probable cause, or `undetermined` if the evidence is too thin to name it."""
    cause = max(probabilities, key=lambda name: probabilities[name])
    if failures < FEWEST_FAILURES and not (server_settles_it and cause == "idle_timeout"):
        return "undetermined"
    if cause == "unrelated":
        return cause if probabilities[cause] >= NO_TIMER else "undetermined"
    return cause if 1 - probabilities["unrelated"] >= SOME_TIMER else "undetermined"


def keeps_to_a_timer(verdict: CauseVerdict) -> bool:
    """Return whether some timer is all but sure. An error that nothing else explains is then taken for a failure."""
    return verdict.cause in TIMERS and 1 - verdict.probabilities.get("unrelated", 1) >= KEEPS_TO_A_TIMER


def _causes_in(hypothesis: Hypothesis, trials: Trials) -> list[Cause]:
    """Return the causes worth naming. A pool's failures come in runs like outages, which is no second cause."""
    causes = [component.cause for component in hypothesis.components]
    starts = trials.failures.where(trials.failures.uses_since_failure >= RUN_ENDS_AFTER_USES)
    left_over = int((~hypothesis.components[0].model.at_risk(starts)).sum())
    return causes[:1] if causes[1:] == ["unrelated"] and left_over <= BACKGROUND_SHARE * len(starts) else causes


def _at_work(shares: Shares, groupings: Sequence[Grouping]) -> dict[Cause, float]:
    """Return the probability that each cause is at work, alone or beside another, the most probable first."""
    totals: dict[Cause, float] = dict.fromkeys(CAUSES, 0.0)
    for hypothesis, share in shares:
        for cause in set(_causes_in(hypothesis, groupings[hypothesis.grouping].trials)):
            totals[cause] += share
    return dict(sorted(totals.items(), key=lambda entry: -entry[1]))


def _likeliest(cause: Cause, shares: Shares) -> tuple[Hypothesis, Component]:
    return next(
        (hypothesis, component)
        for hypothesis, _ in shares
        for component in hypothesis.components
        if component.cause == cause
    )


def _fit(hypothesis: Hypothesis, component: Component, groupings: Sequence[Grouping]) -> Fit:
    trials, setting = groupings[hypothesis.grouping].trials, component.model.setting
    active = trials.where(hypothesis.segment.holds(trials.time))
    is_possible = np.isfinite(hypothesis.log_likelihood)
    explained, contradicted = 0, 0
    if is_possible:
        explained = int(active.failures.stands_for[component.model.at_risk(active.failures)].sum())
        contradicted = int(active.successes.stands_for[component.model.exposed(active.successes)].sum())
    return Fit(
        component.cause,
        explained=explained,
        unexplained=int(trials.failures.stands_for.sum()) - explained,
        contradicted=contradicted,
        log_likelihood=round(hypothesis.log_likelihood, 2) if is_possible else None,
        seconds=setting.seconds if is_possible else None,
        weekly=setting.period_seconds == WEEK,
        window_seconds=setting.window_seconds,
        form=setting.form,
        period_seconds=setting.period_seconds,
        interval_seconds=setting.interval if is_possible and np.isfinite(setting.interval or np.inf).all() else None,
    )


def _with_cutoff(
    verdict: CauseVerdict,
    interval: cutoff.Interval,
    grouping: Grouping,
    server: ServerEvidence,
    timers: Sequence[KnownTimer],
) -> CauseVerdict:
    interval = cutoff.with_stated_times(interval, grouping)
    if server.settles_it and cutoff.is_off_by_hours(server, interval):
        server = replace(server, clocks_disagree=True)
    interval = cutoff.with_servers_closes(interval, server)
    found = cutoff.rounded(interval)
    if verdict.is_a_race and verdict.backend != DATABASE:
        timers = [*(timer for timer in timers if timer.is_the_cases), *KEEP_ALIVE_TIMERS]
    return replace(
        verdict,
        cutoff_seconds=found,
        cutoff_at_least_seconds=None if found else round(interval[0]) or None,
        failures_below_cutoff=sum(
            failure.stated_idle is None and gap < interval[0]
            for failure, gap in zip(grouping.failures, grouping.failure_gaps.tolist(), strict=True)
        ),
        suspects=cutoff.suspects(found, timers, "edits" in verdict.successes_from),
        database_cuts_first=cutoff.server_cuts_first(server, interval),
        clocks_disagree=server.clocks_disagree,
    )


def _by_counts_alone(
    base: CauseVerdict, grouping: Grouping, events: ServerEvents, timers: Sequence[KnownTimer]
) -> Assessment:
    """Give a verdict where there are no successes, and so no rates. Only the server's log can then name a cause."""
    server = evidence_of(events, grouping, reach=1)
    found = replace(base, confirmed_by_server=server.idle_closes, clocks_disagree=server.clocks_disagree)
    if server.settles_it:
        shortest = np.nanmin(grouping.failure_gaps, initial=np.inf)
        found = _with_cutoff(replace(found, cause="idle_timeout"), (0, float(shortest)), grouping, server, timers)
    elif base.failures and all(closer == "restart" for closer in server.closed_by):
        found = replace(found, cause="unrelated")
    elif base.failures:
        found = replace(found, also_possible=tuple(CAUSES))
    days = tallies.days(grouping.attempts, NO_TIMES, ZoneInfo(grouping.zone))
    return Assessment(replace(found, gaps=tallies.gap_bins(grouping, None), days=days), grouping, server)


def _with_proof_of_stopping(verdict: CauseVerdict, shares: Shares, grouping: Grouping) -> CauseVerdict:
    zone, trials, interval = ZoneInfo(grouping.zone), grouping.trials, verdict.cutoff_seconds
    lead = verdict.cause if verdict.cause in CAUSES else shares[0][0].cause
    rivals = (cause for cause in verdict.also_possible if cause in TIMERS and lead in TIMERS)
    possible = [_likeliest(cause, shares)[1] for cause in (lead, *rivals)]
    last_attempt = float(grouping.attempts.time[grouping.failure_rows[-1]])
    since = stopping.since_last_failure(possible, trials, interval, last_attempt)
    has_stopped = verdict.cause != "undetermined" and stopping.is_proof(since)
    is_since = has_stopped & (grouping.attempts.time > last_attempt)
    return replace(
        verdict,
        since_last_failure=since,
        stopped_after=to_datetime(max(failure.time for failure in grouping.failures), zone) if has_stopped else None,
        gaps=tallies.gap_bins(grouping, interval, ~is_since, verdict.is_a_race),
        gaps_since=tallies.gap_bins(grouping, interval, is_since, verdict.is_a_race) if has_stopped else (),
        days=tallies.days(grouping.attempts, trials.time[stopping.risky(possible[0], trials, interval)], zone),
    )


def _with_doubts(
    verdict: CauseVerdict, shares: Shares, groupings: Sequence[Grouping], server: ServerEvidence
) -> CauseVerdict:
    """Check the best hypothesis against the data and against its rivals."""
    best = shares[0][0]
    checked = model_check.check(best, groupings[best.grouping])
    verdict = replace(verdict, model_check=checked.bins, unexplained=checked.unexplained)
    is_confirmed = server.settles_it and verdict.cause == "idle_timeout"
    if is_confirmed or verdict.cause not in CAUSES:
        return verdict
    if rival := doubts.same_predictions([hypothesis for hypothesis, _ in shares], groupings):
        fits = tuple(_fit(rival, component, groupings) for component in rival.components)
        # Only the priors separate the two, so the rival's other cause gets a good part of the lead.
        other = next(fit.cause for fit in fits if not best.holds(fit.cause))
        moved = RIVALS_SHARE * max(verdict.probabilities[best.cause] - verdict.probabilities[other], 0)
        shared = verdict.probabilities | {
            best.cause: round(verdict.probabilities[best.cause] - moved, 6),
            other: round(verdict.probabilities[other] + moved, 6),
        }
        return replace(
            verdict, same_predictions=fits, probabilities=dict(sorted(shared.items(), key=lambda pair: -pair[1]))
        )
    return verdict


def _weighed(
    base: CauseVerdict, groupings: Sequence[Grouping], events: ServerEvents, timers: Sequence[KnownTimer]
) -> Assessment:
    usable = [grouping for grouping in groupings if grouping.can_be_weighed]
    if not usable:
        return _by_counts_alone(base, groupings[0], events, timers)
    hypotheses = fit_hypotheses([grouping.trials for grouping in usable])
    unaided = tempered_posterior(hypotheses)
    idle_hypotheses, _ = _likeliest("idle_timeout", unaided)
    reach = max(
        hypothesis.components[0].model.setting.reach for hypothesis in hypotheses if hypothesis.cause == "idle_timeout"
    )
    server = evidence_of(events, usable[idle_hypotheses.grouping], reach)
    hypotheses = _with_the_server(hypotheses, server)
    shares = tempered_posterior(hypotheses)
    best, grouping = shares[0][0], usable[shares[0][0].grouping]

    probabilities, without_server, at_work = by_cause(shares), by_cause(unaided), _at_work(shares, usable)
    cause = leading_cause(probabilities, len(grouping.trials.failures), server.settles_it)
    base = _with_doubts(replace(base, cause=cause, probabilities=probabilities), shares, usable, server)
    plausible = {other for other in at_work if max(at_work[other], probabilities[other]) >= STILL_POSSIBLE}
    plausible |= {fit.cause for fit in base.same_predictions}
    if server.idle_closes:
        plausible.add("idle_timeout")
    second_causes = [
        other for other in _causes_in(best, grouping.trials) if other != cause and at_work[other] > LIKELIER_THAN_NOT
    ]
    verdict = replace(
        base,
        also_possible=tuple(other for other in at_work if other != cause and other in plausible),
        second_cause=second_causes[0] if second_causes and cause == best.cause else None,
        successes=grouping.attempts.successes,
        server_lag_seconds=server.unused_lag,
        confirmed_by_server=server.idle_closes,
        clocks_disagree=server.clocks_disagree,
        pool_size=best.components[0].model.setting.reach if cause in TIMERS else 1,
        started_at=to_datetime(best.segment.start, ZoneInfo(grouping.zone))
        if np.isfinite(best.segment.start)
        else None,
        fits=tuple(
            replace(
                _fit(*_likeliest(name, shares), usable),
                probability=share,
                probability_without_server=without_server[name],
            )
            for name, share in base.probabilities.items()
        ),
    )
    if cause == "idle_timeout":
        verdict = _with_cutoff(verdict, cutoff.fitted_interval(hypotheses, usable), grouping, server, timers)
    return Assessment(
        _with_proof_of_stopping(verdict, shares, grouping),
        grouping,
        server,
        tuple(hypothesis for hypothesis, _ in shares),
    )


def _may_come_from_the_order(verdict: CauseVerdict) -> bool:
    """Return whether the limit may be so short that it only singles out the first attempt of each second."""
    return verdict.cutoff_seconds is not None and verdict.cutoff_seconds[0] <= NO_IDLING_SECONDS


def assess(
    base: CauseVerdict, groupings: Sequence[Grouping], events: ServerEvents, timers: Sequence[KnownTimer]
) -> Assessment:
    """Fit and compare the hypotheses, and complete `base`, which holds the verdict's counts and labels.

    If a fix has reached only some hosts, their successes would count against the cause. So fit again without those.
    """
    whole = _weighed(base, groupings, events, timers)
    if _may_come_from_the_order(whole.verdict):
        groupings = [grouping.without_the_order_in_a_second() for grouping in groupings]
        if any(grouping.fitted_rows is not None for grouping in groupings):
            whole = _weighed(base, groupings, events, timers)
    verdict = whole.verdict
    if verdict.cause not in TIMERS or verdict.stopped_after or not whole.ranked:
        return whole
    stopped = hosts.stopped_hosts(whole.ranked[0].components[0], whole.grouping, verdict.cutoff_seconds)
    if not stopped:
        return whole
    again = _weighed(base, [hosts.until_they_stopped(grouping, stopped) for grouping in groupings], events, timers)
    verdict = replace(again.verdict, stopped_on=tuple(stopped), stopped_after=None)
    return replace(whole, verdict=verdict)
