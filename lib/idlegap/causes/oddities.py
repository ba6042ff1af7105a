"""Decides which of a service's unusual attempts are failures: those that keep to a timer, and those in an outage."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import islice
from zoneinfo import ZoneInfo

import numpy as np

from idlegap.causes.after_pauses import come_soon_after_pauses
from idlegap.causes.bad_answers import with_bad_answers
from idlegap.causes.hidden_waits import WAITS_SECONDS
from idlegap.causes.hypotheses import Hypothesis
from idlegap.causes.models import chance
from idlegap.causes.models.trials import trials_of
from idlegap.causes.result import TIMERS, Cause
from idlegap.causes.screen import LEAST_RATE, Screen
from idlegap.causes.symptoms import Oddity, oddities_in
from idlegap.causes.verdict import FEWEST_FAILURES, NO_TIMER, Assessment, keeps_to_a_timer
from idlegap.core.large_arrays import how_many_before, rows_of
from idlegap.core.status import Unchecked
from idlegap.core.times import Flags, Positions
from idlegap.logs.attempts import Attempts, Error, Service
from idlegap.logs.clock_offset import LARGEST_OFFSET_SECONDS

BEYOND_CHANCE = 5  # log units by which oddities after long gaps must beat oddities at one steady rate
MOST_GROUPS = 40
FOR_A_DOUBT = 0.5  # half of what makes a failure is enough to withhold an all-clear
# These fields of a verdict describe the failures. The others come from the whole group.
_OF_THE_FAILURES = ("failures", "successes", "failures_elsewhere", "stopped_after", "stopped_on", "since_last_failure")
Assess = Callable[[Service, Error], Assessment]


def _follow_long_gaps(assessment: Assessment) -> bool:
    """Return whether even the best explanation without a timer says that the oddities come after long gaps."""
    no_timer = next(hypothesis for hypothesis in assessment.ranked if hypothesis.cause == "unrelated")
    lead = no_timer.log_likelihood - chance.evenly(assessment.grouping.trials)
    return no_timer.components[0].model.setting.form == "random_cuts" and lead > BEYOND_CHANCE


def _timer(assessment: Assessment, possible: set[Cause], leniency: float) -> Hypothesis | None:
    """Return the likeliest explanation with a timer, if the screen allows that timer and some timer is likely."""
    best = next((hypothesis for hypothesis in assessment.ranked if hypothesis.cause in TIMERS), None)
    if best is None or best.cause not in possible:
        return None
    is_likely = 1 - assessment.verdict.probabilities.get("unrelated", 0) > leniency * (1 - NO_TIMER)
    return best if is_likely or _follow_long_gaps(assessment) else None


def _on_a_timer(assessment: Assessment, possible: set[Cause], leniency: float = 1) -> Flags:
    """Flag the oddities that a timer explains. `leniency` scales how likely it must be, and how often it must hit."""
    grouping, timer = assessment.grouping, _timer(assessment, possible, leniency)
    none = np.zeros(len(grouping.failures), dtype=bool)
    if timer is None:
        return none
    models = [component.model for component in timer.components if component.cause in TIMERS]
    trials = grouping.trials.where(timer.segment.holds(grouping.trials.time))
    parts = (trials.where(models[0].at_risk(trials)), trials.where(models[0].exposed(trials)))
    if (
        max((np.average(part.failed, weights=part.stands_for) for part in parts if len(part)), default=0)
        < leniency * LEAST_RATE
    ):
        return none
    odd = trials_of(grouping.uses, grouping.failed, grouping.failed, grouping.zone, is_sampled=False)
    is_timed = timer.segment.holds(odd.time) & np.any([model.at_risk(odd) for model in models], axis=0)
    # What a timer has broken may stay broken, so the rest of an unbroken run counts too.
    starts_a_run = np.diff(how_many_before(rows_of(grouping.counts), odd.row), prepend=-2) > 1
    latest_timed, run_start = (
        np.maximum.accumulate(np.where(flags, odd.row, -1)) for flags in (is_timed, starts_a_run)
    )
    return np.asarray(latest_timed >= run_start)


@dataclass(frozen=True)
class Judged:
    """A service with the oddities that are failures marked as such."""

    service: Service
    assessments: dict[Error, Assessment] = field(default_factory=dict)  # of each kind that has failures
    doubtful: tuple[Unchecked, ...] = ()  # the kinds that may keep to a timer, on too little evidence

    def with_failures(self, marked: Service, error: Error, assessment: Assessment) -> "Judged":
        return replace(self, service=marked, assessments=self.assessments | {error: assessment})


def _if_misplaced(oddity: Oddity, attempts: Attempts) -> list[Unchecked]:
    """Return a doubt if a wait that the log does not show, or a clock that is ahead, may hide an idle timeout."""
    rows, lines = oddity.rows, oddity.lines
    if lines and come_soon_after_pauses(attempts, rows, LARGEST_OFFSET_SECONDS + 1):
        share_a_clock = not set(lines.places.files).isdisjoint(attempts.logged_at(rows)["file"].unique())
        return [] if share_a_clock else [Unchecked("clock_may_be_ahead", lines.example.text, len(rows))]
    may_be_hangs = oddity.error.symptom == "slow" and not attempts.has_durations
    if may_be_hangs and come_soon_after_pauses(attempts, rows, *WAITS_SECONDS):
        return [Unchecked("no_durations", amount=len(rows))]
    return []


def _with_oddity(judged: Judged, oddity: Oddity, screen: Screen, assess: Assess) -> Judged:
    """Mark those of one oddity's rows that are failures."""
    service, error = judged.service, oddity.error

    def marked(rows: Positions) -> Service:
        attempts = service.groupings[0]
        return replace(service, groupings=(attempts.with_failures(oddity.as_failures(attempts, rows)),))

    in_an_outage, doubts = screen.outage(oddity), []
    for candidate in screen.candidates(oddity):
        rows, screened = candidate.rows, assess(marked(candidate.rows), error)
        is_timed = _on_a_timer(screened, candidate.timers)
        follow_long_gaps = is_timed.sum() >= FEWEST_FAILURES and _follow_long_gaps(screened)
        if not (follow_long_gaps or (is_timed.any() and keeps_to_a_timer(screened.verdict))):
            count = int(_on_a_timer(screened, candidate.suspected, FOR_A_DOUBT).sum())
            if screened.needs_durations:
                doubts = [Unchecked("no_durations", amount=len(rows))]
            elif count >= FEWEST_FAILURES or candidate.is_plain:
                doubts = [Unchecked("may_keep_to_a_timer", screened.grouping.failures[0].text, count or len(rows))]
            continue
        failing = np.union1d(rows[is_timed], in_an_outage)
        if np.array_equal(failing, rows):
            return judged.with_failures(marked(rows), error, screened)
        assessment = assess(marked(failing), error)
        # Failures that were chosen for their pattern would overstate the evidence for it.
        verdict = replace(screened.verdict, **{name: getattr(assessment.verdict, name) for name in _OF_THE_FAILURES})
        return judged.with_failures(marked(failing), error, replace(assessment, verdict=verdict))
    if len(in_an_outage):
        return judged.with_failures(marked(in_an_outage), error, assess(marked(in_an_outage), error))
    return replace(judged, doubtful=(*judged.doubtful, *(doubts or _if_misplaced(oddity, service.groupings[0]))))


def judge_oddities(service: Service, assess: Assess, zone: ZoneInfo) -> Judged:
    """Screen each group of unusual attempts, and mark the failures among them."""
    screen, judged = Screen(service.groupings[0], zone), Judged(service)
    for oddity in islice(oddities_in(service), MOST_GROUPS):
        explained = judged.service.groupings[0].failure_rows
        if oddity.error.symptom == "size":
            with_repeats, repeats = with_bad_answers(judged.service, oddity.rows, zone)
            judged, explained = replace(judged, service=with_repeats), np.append(explained, repeats)
        if len(rows := oddity.rows[~np.isin(oddity.rows, explained)]) >= FEWEST_FAILURES:
            judged = _with_oddity(judged, replace(oddity, rows=rows), screen, assess)
    failures = judged.service.groupings[0].failures
    taken = {(failure.file, failure.line) for failure in failures if failure.error in judged.assessments}
    unmatched = tuple(error for error in service.unmatched_errors if (error.file, error.line) not in taken)
    return replace(judged, service=replace(judged.service, unmatched_errors=unmatched))
