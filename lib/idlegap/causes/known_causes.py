"""The causes that idlegap weighs. Each has one record, with its model, its sentences and its next step."""

from collections.abc import Callable
from dataclasses import dataclass

from idlegap.causes.display.words import age_words, idle_limit_words, kind_of_trouble, time_words
from idlegap.causes.models import connection_age, fixed_time, idle_timeout, no_timer, time_window
from idlegap.causes.models.fitted import FittedModel
from idlegap.causes.models.trials import Trials
from idlegap.causes.result import Cause, CauseVerdict, Fit
from idlegap.core.display.language import N_, _, duration


@dataclass(frozen=True)
class KnownCause:
    """One cause. The sentences are translated when they are shown, and `{setting}` comes from `setting`."""

    name: str
    prior: float  # its share of the cases in which someone suspects a timer
    fit: Callable[[Trials, float], FittedModel]
    setting: Callable[[CauseVerdict, Fit], str]
    of_a_connection: str  # states the cause where the errors are those of a dead connection
    of_a_symptom: str  # states it otherwise; `{what}` is a clause such as "Requests fail"
    next_step: str  # where no suspect gives a better one


def _idle_limit(verdict: CauseVerdict, fit: Fit) -> str:
    return idle_limit_words(verdict) or _("about {time}", time=duration(fit.seconds))


CAUSES: dict[Cause, KnownCause] = {
    "idle_timeout": KnownCause(
        name=N_("an idle timeout"),
        prior=0.35,
        fit=idle_timeout.fit,
        setting=_idle_limit,
        of_a_connection=N_("{connection} is closed when it goes unused, and {use} then fails. The limit is {setting}."),
        of_a_symptom=N_("{what} after an idle gap. The limit is {setting}."),
        next_step=N_(
            "To see what closes the connection, run `idlegap review` on your settings files. To measure it, "
            "run `idlegap probe` on the client's machine."
        ),
    ),
    "unrelated": KnownCause(
        name=N_("no timer"),
        prior=0.3,
        fit=no_timer.fit,
        setting=lambda verdict, fit: kind_of_trouble(fit),
        of_a_connection=N_("No timer explains the failures."),
        of_a_symptom=N_("No timer explains the failures."),
        next_step=N_("Look for restarts, failovers, deployments and killed sessions at the times of the failures."),
    ),
    "fixed_time": KnownCause(
        name=N_("a cut at a fixed time"),
        prior=0.15,
        fit=fixed_time.fit,
        setting=lambda verdict, fit: time_words(fit),
        of_a_connection=N_("Something regularly ends {connection} {setting}, and {use} then fails."),
        of_a_symptom=N_("{what} just after something that happens {setting}."),
        next_step=N_("Look for a backup, a restart, a firewall reload or a change of passwords at that time."),
    ),
    "connection_age": KnownCause(
        name=N_("a limit on age"),
        prior=0.1,
        fit=connection_age.fit,
        setting=lambda verdict, fit: age_words(fit),
        of_a_connection=N_("{connection} is ended at an age of {setting}, however busy it is."),
        of_a_symptom=N_("{what} when something reaches an age of {setting}, however busy the service is."),
        next_step=N_("Find the proxy or server that sets that lifetime, and have the pool renew connections sooner."),
    ),
    "time_window": KnownCause(
        name=N_("a bad time of day"),
        prior=0.1,
        fit=time_window.fit,
        setting=lambda verdict, fit: time_words(fit),
        of_a_connection=N_("{connection} keeps breaking {setting}. Idle time makes no difference."),
        of_a_symptom=N_("{what} {setting}. Idle time makes no difference."),
        next_step=N_("Look for a backup, a batch job, a peak of load, or a date that is out of step at that time."),
    ),
}
