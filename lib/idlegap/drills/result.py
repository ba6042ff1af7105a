"""The results of lab runs and drills, and the proof of a fix."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from idlegap.connections.probe.result import Probe
from idlegap.core.status import Status, Unchecked, status_of
from idlegap.drills.service.result import ServiceDrill

Arrival = Literal["complete", "broken", "absent"]
# A "void" drill is invalid, for one of the reasons in `VoidBecause`.
Outcome = Literal["failed", "passed", "void"]
# Why a fix is not proved. "not_witnessed": the drill passed, but was not seen to test an idle connection.
ProofGap = Literal[
    "no_drill", "still_fails", "no_failure_before", "other_timeout", "shorter_idle", "easier_drill", "not_witnessed",
    "fails_elsewhere", "other_target", "other_symptom",
]  # fmt: skip
EASIER: tuple[ProofGap, ...] = ("other_timeout", "shorter_idle", "easier_drill")
VoidBecause = Literal["other_edits", "timeout_changed", "nothing_arrived", "copier_restarted"]


@dataclass(frozen=True)
class Step:
    """One event in a run: an edit, or how that edit arrived. `seconds` counts from the start of the run."""

    seconds: float
    what: Literal["edit", "complete", "broken", "absent"]


@dataclass(frozen=True)
class Scenario:
    """The expected and observed results of one lab scenario, by trial name."""

    name: str
    expected: dict[str, str]
    observed: dict[str, str]
    reproduced: bool


@dataclass(frozen=True)
class Lab:
    """The result of one lab run. `before_fix` and `after_fix` are the same edits, without and with validation."""

    time: datetime
    server_version: str
    wait_timeout: int
    seconds: float
    scenarios: tuple[Scenario, ...]
    before_fix: tuple[Step, ...]
    after_fix: tuple[Step, ...]

    @property
    def unchecked(self) -> tuple[Unchecked, ...]:
        return ()

    @property
    def status(self) -> Status:
        return status_of(not all(scenario.reproduced for scenario in self.scenarios), self.unchecked)


@dataclass(frozen=True)
class Drill:
    """The result of one drill: how two edits arrived in the index after the pipeline was left idle."""

    time: datetime
    environment: str
    target: str  # a hash of the database and the index, so that only drills on the same system are compared
    key: str
    wait_timeout: int
    idle_seconds: float
    first_edit: Arrival
    second_edit: Arrival
    outcome: Outcome
    void_because: VoidBecause | None
    server_closed_a_connection: bool
    steps: tuple[Step, ...]
    # What the drill observed of the copier; see `CopierBehaviour`. Files saved by version 0.1.0 lack these fields.
    lookup_ran: bool = False
    kept_running: bool = False
    reconnected: bool = False
    saw_connections: bool = False
    lookup_succeeded: bool = False  # files saved by version 0.2.0 lack these two as well
    log_shows_a_failure: bool = False
    is_easier: bool = False  # it passed, but asked less than an earlier drill that failed

    @property
    def lost_the_values(self) -> bool:
        """Whether an edit reached the index without its lookup's values, such as the price."""
        return "broken" in (self.first_edit, self.second_edit)

    @property
    def kept_the_old_values(self) -> bool:
        """Whether the lookup is known to have failed, and the index kept what it had, as a guard makes it do."""
        was_dropped = self.first_edit == "absent" and self.second_edit == "complete" and self.server_closed_a_connection
        return self.outcome == "failed" and not self.lost_the_values and (self.log_shows_a_failure or was_dropped)

    @property
    def unchecked(self) -> tuple[Unchecked, ...]:
        if self.outcome != "passed":
            return (Unchecked("void_trial"),) if self.outcome == "void" else ()
        conditions = {
            Unchecked("easier_drill"): self.is_easier,
            Unchecked("reconnected"): self.reconnected,
            Unchecked("connections_not_seen"): not self.saw_connections,
            Unchecked("lookup_not_seen"): not self.lookup_ran,
            Unchecked("success_not_seen"): self.lookup_ran and not self.lookup_succeeded,
            Unchecked("restart_not_seen"): not self.kept_running,
        }
        return tuple(item for item, applies in conditions.items() if applies)

    @property
    def status(self) -> Status:
        return status_of(self.outcome == "failed" or self.lost_the_values, self.unchecked)


@dataclass(frozen=True)
class Experiments:
    """The lab runs, probes and drills that a workspace has saved, oldest first."""

    labs: tuple[Lab, ...] = ()
    probes: tuple[Probe, ...] = ()
    drills: tuple[Drill, ...] = ()
    service_drills: tuple[ServiceDrill, ...] = ()


@dataclass(frozen=True)
class Proof:
    """The drills from before and after a fix, and the reason if they do not prove it."""

    before: Drill | ServiceDrill | None
    after: Drill | ServiceDrill | None
    gap: ProofGap | None  # None when the fix is proved
    guard_is_proved: bool = False  # a lookup still fails, but no longer costs the product its values

    @property
    def unchecked(self) -> tuple[Unchecked, ...]:
        return self.after.unchecked if self.after else ()

    @property
    def status(self) -> Status:
        if self.gap in ("still_fails", "fails_elsewhere"):
            return "findings"
        return "not_proved" if self.gap else "clear"
