"""The result of a drill on a service."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal

from idlegap.core.status import Status, Unchecked, status_of
from idlegap.core.timers import CutKind, Subject

TrialOutcome = Literal["passed", "failed", "hung", "void"]
# What was wrong with an answer.
Symptom = Literal[
    "status", "exit_status", "no_connection", "crashed", "timeout", "slow", "missing_text", "other_content",
    "wrong_date",
]  # fmt: skip
# Why a trial tested nothing.
VoidReason = Literal[
    "relay_unused", "cut_not_reached", "server_closed_first", "failed_uncut", "content_changed", "not_working",
    "not_replaced", "error_hidden", "interrupted", "not_comparable", "cannot_fail", "clock_not_moved", "restarted",
    "date_lags",
]  # fmt: skip
# Where the service's clock is moved to: just past each of these.
Jump = Literal["utc_midnight", "local_midnight", "daylight_saving"]


@dataclass(frozen=True)
class Trial:
    """One idle wait or one jump of the clock, and how the service answered after it."""

    outcome: TrialOutcome
    idle_seconds: float
    cut: CutKind | None = None  # None without a relay
    symptom: Symptom | None = None
    code: int | None = None  # the HTTP status or the exit status of the bad answer
    void_because: VoidReason | None = None
    slowest_seconds: float = 0  # of the answers after the wait
    connections_cut: int = 0
    connections_kept_busy: int = 0  # traffic during the wait kept these from being cut
    jump: Jump | None = None
    field: str = ""  # of a JSON answer, that went wrong. It is not saved, since a name may be private.
    field_is_lost: bool = False
    is_cached: bool = False  # the wrong answer came again, with no use of the database
    subject: Subject | None = None  # what expired, if anything shows that

    @property
    def test(self) -> CutKind | Jump | float:
        """What the trial put the service through. A later drill must repeat it to prove a fix."""
        return self.cut or self.jump or self.idle_seconds

    def void(self, reason: VoidReason) -> "Trial":
        return replace(self, outcome="void", void_because=reason)

    @property
    def caused_the_failure(self) -> bool:
        return self.outcome in ("failed", "hung")


@dataclass(frozen=True)
class ServiceDrill:
    """The trials of one drill on a service. It holds no address, header or answer, since those may be private."""

    time: datetime
    environment: str
    target: str  # a hash of the request and of the relay's server, so that only drills of one service are compared
    outcome: Literal["failed", "passed", "void"]
    cuts: dict[CutKind, TrialOutcome]  # empty without a relay
    # Without a relay: the longest idle time that passed, and the shortest that failed. None if they contradict.
    cutoff_seconds: tuple[float | None, float | None] | None
    cut_after_seconds: float | None  # None without a relay
    timeout_seconds: float
    parallel: int
    is_a_command: bool
    checks_content: bool  # False if only the status of each answer could be judged
    trials: tuple[Trial, ...]
    client: str = ""  # the pool or driver, if it was named or an error showed it
    page: str = ""  # like `target`, but the same whatever text is expected
    closes_idle_after_seconds: float | None = None  # set if a failing service was seen to close them all by itself
    is_easier: bool = False  # it passed, but asked less than an earlier drill that failed
    timezone: str = ""  # of the clock's local midnight

    @property
    def unchecked(self) -> tuple[Unchecked, ...]:
        if self.outcome == "void":
            return (Unchecked("void_trial"),)
        return (Unchecked("easier_drill"),) if self.is_easier else ()

    def without_names(self) -> "ServiceDrill":
        return replace(self, trials=tuple(replace(trial, field="") for trial in self.trials))

    @property
    def status(self) -> Status:
        return status_of(self.outcome == "failed", self.unchecked)
