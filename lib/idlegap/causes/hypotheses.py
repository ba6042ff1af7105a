"""Fits every hypothesis and compares them: each cause alone, for a part of the time, or beside a second cause."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from idlegap.causes.known_causes import CAUSES
from idlegap.causes.models import chance, flexible
from idlegap.causes.models.change_points import WHOLE_LOG, Segment, candidate_segments
from idlegap.causes.models.fitted import FittedModel
from idlegap.causes.models.rates import is_hopeless, log_sum
from idlegap.causes.models.trials import Trials
from idlegap.causes.result import TIMERS, Cause
from idlegap.core.threads import map_at_once

NONE_OF_THESE_SHARE = 0.02
SECOND_CAUSE_SHARE = 0.1
FEWEST_FOR_A_SECOND_CAUSE = 3  # failures
FIRST_CAUSES_TRIED = 2  # two causes at once can pass for a third, so the best alone may be neither
HOPELESS = 3  # log units by which a second cause may make an account worse, and still be kept
# No model is exact, so a lead of many log units is trusted less than in full: a rival 10 behind keeps 1 chance in 150.
TEMPERING_EXPONENT = 4
ALWAYS_TRIED_FIRST = ("idle_timeout", "fixed_time")
OTHER_GROUPING_LOG_PRIOR = -1.0
NEXT_TO_NONE = 0.02  # of the failures
USUAL_REACH = 8  # attempts
MAY_COME_TWICE = ("fixed_time", "time_window")


@dataclass(frozen=True)
class Component:
    """One cause within a hypothesis, with its fitted model."""

    cause: Cause
    model: FittedModel


@dataclass(frozen=True)
class Hypothesis:
    """A complete explanation of the failures: one or two causes, the leading one first, during one segment of time."""

    components: tuple[Component, ...]
    log_likelihood: float
    log_prior: float
    segment: Segment = WHOLE_LOG
    grouping: int = 0

    @property
    def cause(self) -> Cause:
        return self.components[0].cause

    @property
    def log_weight(self) -> float:
        """The log of the posterior probability, before tempering and normalising."""
        return self.log_likelihood + self.log_prior

    def holds(self, cause: Cause) -> bool:
        """Return whether this cause is a part of the hypothesis."""
        return any(component.cause == cause for component in self.components)


def _refitted(cause: Cause, trials: Trials) -> FittedModel:
    return CAUSES[cause].fit(trials, -np.inf)


def _each_cause(trials: Trials, to_beat: float) -> Iterator[Hypothesis]:
    """Fit each cause alone. `to_beat` is the best log weight so far, which lets a hopeless fit stop early."""
    for cause, known in CAUSES.items():
        log_prior = float(np.log(known.prior))
        model = known.fit(trials, to_beat - log_prior)
        hypothesis = Hypothesis((Component(cause, model),), model.log_marginal_likelihood, log_prior)
        to_beat = max(to_beat, hypothesis.log_weight)
        yield hypothesis


def _beside(hypothesis: Hypothesis, log_likelihood: float, log_prior: float) -> Hypothesis:
    return replace(
        hypothesis,
        log_likelihood=hypothesis.log_likelihood + log_likelihood,
        log_prior=hypothesis.log_prior + log_prior,
    )


def _in_segment(trials: Trials, segment: Segment, to_beat: float) -> Iterator[Hypothesis]:
    """Fit each cause within a segment, with one constant failure rate outside it."""
    inside = segment.holds(trials.time)
    outside = chance.evenly(trials.where(~inside))
    for hypothesis in _each_cause(trials.where(inside), to_beat - outside - segment.log_prior):
        yield replace(_beside(hypothesis, outside, segment.log_prior), segment=segment)


def _explained(component: Component, trials: Trials) -> int:
    """Count the failures that a timer explains. Other causes count none, so a timer is always listed first."""
    return int(component.model.at_risk(trials.failures).sum()) if component.cause in TIMERS else 0


def _unstretched(component: Component, trials: Trials) -> FittedModel:
    """Refit a timer without the failures that another timer explains.

    A timer that puts very many attempts at risk may be stretching to cover a second cause.
    """
    rest = trials.where(~component.model.exposed(trials))
    is_stretched = component.cause in TIMERS and component.model.setting.reach > USUAL_REACH
    if not (is_stretched and len(rest.failures) >= FEWEST_FOR_A_SECOND_CAUSE and len(rest.successes)):
        return component.model
    others = (
        hypothesis
        for hypothesis in _each_cause(rest, -np.inf)
        if hypothesis.cause in TIMERS and hypothesis.cause != component.cause
    )
    own = trials.where(~_best(list(others)).components[0].model.at_risk(trials))
    return _refitted(component.cause, own) if len(own.failures) and len(own.successes) else component.model


def _is_worth_keeping(log_weight: float, first: Hypothesis, to_beat: float) -> bool:
    """Return whether a pair with this weight does about as well as its first cause alone, and is not hopeless."""
    return log_weight > first.log_weight - HOPELESS and not is_hopeless(log_weight, to_beat)


def _with_a_second(first: Hypothesis, trials: Trials, to_beat: float) -> Iterator[Hypothesis]:
    """Yield the hypotheses that add a second cause to this one, and are worth keeping.

    The second cause is fitted to the attempts that the first does not put at risk. The first is then refitted without
    the attempts that only the second explains.
    """
    outside = chance.evenly(trials.where(~first.segment.holds(trials.time))) if first.segment != WHOLE_LOG else 0
    trials = trials.where(first.segment.holds(trials.time))
    own = _unstretched(first.components[0], trials)
    at_risk = own.at_risk(trials)
    rest = trials.where(~at_risk)
    if len(rest.failures) < FEWEST_FOR_A_SECOND_CAUSE or not (len(rest.successes) and trials.failed[at_risk].any()):
        return
    plain = chance.evenly(rest)
    on_its_own = cache(lambda: _refitted(first.cause, trials.where(at_risk)).log_marginal_likelihood)
    log_prior = first.log_prior + float(np.log(SECOND_CAUSE_SHARE))
    for second in _each_cause(rest, plain):
        other = second.components[0]
        is_the_same = other.cause == first.cause and first.cause not in MAY_COME_TWICE
        if is_the_same or other.model.setting.form in ("chance", "clients") or second.log_weight < plain - HOPELESS:
            continue
        if not _is_worth_keeping(on_its_own() + second.log_weight + outside + log_prior, first, to_beat):
            continue  # no refit could give more than that
        only_second = other.model.at_risk(trials) & ~at_risk
        again = _refitted(first.cause, trials.where(~only_second))
        # Both have scored the attempts that neither puts at risk. If both found a pattern there, that counts once too.
        twice = chance.evenly(trials.where(~at_risk & ~only_second))
        log_likelihood = min(again.log_marginal_likelihood - twice, on_its_own()) + second.log_likelihood + outside
        components = sorted(
            (Component(first.cause, again), other), key=lambda component: -_explained(component, trials)
        )
        pair = Hypothesis(tuple(components), log_likelihood, log_prior + second.log_prior, first.segment)
        if _is_worth_keeping(pair.log_weight, first, to_beat):
            yield pair


def _best(hypotheses: list[Hypothesis]) -> Hypothesis:
    return max(hypotheses, key=lambda hypothesis: hypothesis.log_weight)


def _is_contradicted(hypothesis: Hypothesis, trials: Trials) -> bool:
    """Return whether the hypothesis is no timer, or says that attempts should have failed which succeeded."""
    exposed = trials.where(hypothesis.components[0].model.exposed(trials))
    return hypothesis.cause not in TIMERS or len(exposed.successes) > NEXT_TO_NONE * len(exposed.failures)


def _pairs(singles: list[Hypothesis], trials: Trials) -> list[Hypothesis]:
    """Return the best hypothesis for each pair of causes. `singles` share one segment, and the best comes first."""
    pairs: dict[frozenset[Cause], Hypothesis] = {}
    by_chance = chance.evenly(trials)  # a cause that does no better than this explains nothing, alone or in a pair
    firsts = [
        hypothesis
        for hypothesis in singles
        if hypothesis.log_likelihood > by_chance and hypothesis.components[0].model.at_risk(trials.failures).any()
    ]
    for rank, first in enumerate(firsts):
        if rank >= FIRST_CAUSES_TRIED and first.cause not in ALWAYS_TRIED_FIRST:
            continue
        for pair in _with_a_second(first, trials, singles[0].log_weight):
            causes = frozenset(component.cause for component in pair.components)
            pairs[causes] = _best([pair, pairs.get(causes, pair)])
    return list(pairs.values())


def _with_segments_and_pairs(singles: list[Hypothesis], trials: Trials) -> list[Hypothesis]:
    hypotheses = list(singles)
    # Nothing contradicts an age limit before its first failure, since no age is known until then.
    if _is_contradicted(_best(hypotheses), trials) or _best(hypotheses).cause == "connection_age":
        for segment in candidate_segments(trials):
            hypotheses += _in_segment(trials, segment, _best(hypotheses).log_weight)
    leader = _best(hypotheses)
    left_over = ~leader.components[0].model.at_risk(trials.failures)
    # The commonest cause is believed where it fits all but exactly. A rarer one may be mimicking two.
    if leader.cause == "idle_timeout" and left_over.mean() <= NEXT_TO_NONE and not _is_contradicted(leader, trials):
        return hypotheses + _pairs([leader], trials)
    of_its_segment = [hypothesis for hypothesis in hypotheses if hypothesis.segment == leader.segment]
    return hypotheses + _pairs(sorted(of_its_segment, key=lambda hypothesis: -hypothesis.log_weight), trials)


def _none_of_these(trials: Trials) -> Hypothesis:
    model = flexible.fit(trials)
    return Hypothesis((Component("unrelated", model),), model.log_marginal_likelihood, np.log(NONE_OF_THESE_SHARE))


def fit_hypotheses(groupings: Sequence[Trials]) -> list[Hypothesis]:
    """Fit every hypothesis under every grouping. Each grouping needs failures and successes; the simplest is first.

    A grouping whose best single cause is far behind another grouping's is given no segments and no pairs.
    """
    singles = map_at_once(lambda trials: list(_each_cause(trials, -np.inf)), groupings)
    best_of_all = max(_best(own).log_weight for own in singles)

    def completed(number: int) -> list[Hypothesis]:
        own, trials = singles[number], groupings[number]
        if not is_hopeless(_best(own).log_weight, best_of_all):
            own = _with_segments_and_pairs(own, trials)
        return [*own, _none_of_these(trials)]

    fitted = map_at_once(completed, range(len(groupings)))
    return [
        replace(one, grouping=number, log_prior=one.log_prior + (OTHER_GROUPING_LOG_PRIOR if number else 0))
        for number, hypotheses in enumerate(fitted)
        for one in hypotheses
    ]


def tempered_posterior(hypotheses: list[Hypothesis]) -> list[tuple[Hypothesis, float]]:
    """Return the best hypothesis for each cause or pair of causes with its probability, the most probable first.

    A hypothesis that is d log units behind gets the weight (1 + d/4)^-4 in place of e^-d. This tempering allows for
    the fact that no model is exact.
    """
    alike: dict[tuple[Cause, ...], list[Hypothesis]] = defaultdict(list)
    for hypothesis in hypotheses:
        alike[tuple(component.cause for component in hypothesis.components)].append(hypothesis)
    log_weights = np.array([log_sum([hypothesis.log_weight for hypothesis in group]) for group in alike.values()])
    weights = (1 + (log_weights.max() - log_weights) / TEMPERING_EXPONENT) ** -TEMPERING_EXPONENT
    shares = zip(map(_best, alike.values()), (weights / weights.sum()).tolist(), strict=True)
    return sorted(shares, key=lambda entry: -entry[1])
