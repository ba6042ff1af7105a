"""A drill in progress: its service, its requests, and the time that it may still spend."""

from dataclasses import dataclass, replace

from idlegap.core.clients.table import client_in_error
from idlegap.core.progress import wait_with_progress
from idlegap.drills.service.callers import Answer
from idlegap.drills.service.plan import ServicePlan
from idlegap.drills.service.process import Service
from idlegap.drills.service.result import Trial
from idlegap.drills.service.suspect import subject_of
from idlegap.drills.service.traffic import Rounds, Traffic, first_bad

RECOVERY_SECONDS = 10  # at least this long is allowed for a service to work again after a trial


@dataclass
class Session:
    """What the trials of one drill share."""

    plan: ServicePlan
    traffic: Traffic
    service: Service | None  # None unless the drill started it
    spare_seconds: float  # what is left of the plan's extra wait
    client: str = ""  # the pool or driver that an error has shown
    _output_seen: int = 0

    def has_crashed(self) -> bool:
        return self.service is not None and self.service.exit_status is not None

    def warm_up(self, wait_seconds: float) -> list[Answer]:
        answers = self.traffic.warm_up(wait_seconds, self.has_crashed)
        self._output_seen = self.service.output_size if self.service else 0
        return answers

    def recovers(self, last: Trial) -> bool:
        """Return whether the service works again after a trial. One that the drill started is restarted if need be."""
        is_stuck = last.is_cached or last.symptom == "crashed" or last.void_because == "content_changed"
        if not (self.service and is_stuck) and self.warm_up(max(RECOVERY_SECONDS, self.plan.call.timeout)):
            return True
        if self.service is None:
            return False
        self.service.stop()
        self.service.start()
        return bool(self.warm_up(self.plan.wait_seconds))

    def waits_longer(self, seconds: float) -> bool:
        """Wait, and return True, unless that would take more than the drill's spare time."""
        if seconds > self.spare_seconds:
            return False
        self.spare_seconds -= seconds
        wait_with_progress(seconds)
        return True

    def judged(self, trial: Trial, rounds: Rounds) -> Trial:
        """Return the trial with the outcome that the answers after the wait give it."""
        trial = replace(trial, slowest_seconds=round(max(one.seconds for answers in rounds for one in answers), 2))
        if (bad := first_bad(rounds)) is None:
            is_comparable = self.traffic.usual_content or not self.traffic.compares_content
            return replace(trial, outcome="passed") if is_comparable else trial.void("not_comparable")
        trial = replace(
            trial, outcome="hung" if bad.symptom == "timeout" else "failed", symptom=bad.symptom, code=bad.code
        )
        if self.service and self.has_crashed():
            trial = replace(trial, outcome="failed", symptom="crashed", code=self.service.exit_status)
        if bad.change:
            trial = replace(trial, field=bad.change.field, field_is_lost=bad.change.is_a_loss)
        errors = self.service.output_since(self._output_seen) if self.service else ""
        if bad.symptom in ("status", "exit_status"):
            errors += f"\n{bad.text}"
        self.client = self.client or client_in_error(errors)
        return replace(trial, subject=subject_of(trial, errors))
