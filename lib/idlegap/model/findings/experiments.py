"""What was observed on a live server."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

Arrival = Literal["complete", "broken", "absent"]
Ending = Literal["survived", "reset", "closed", "silence"]
Outcome = Literal["failed", "passed", "void"]
ProofGap = Literal["no_drill", "still_fails", "no_failure_before", "other_timeout", "shorter_idle"]


@dataclass(frozen=True)
class Step:
    seconds: float
    what: Literal["edit", "complete", "broken", "absent"]


@dataclass(frozen=True)
class Scenario:
    name: str
    expected: dict[str, str]
    observed: dict[str, str]
    reproduced: bool


@dataclass(frozen=True)
class Lab:
    time: datetime
    server_version: str
    wait_timeout: int
    seconds: float
    scenarios: tuple[Scenario, ...]
    before_fix: tuple[Step, ...]
    after_fix: tuple[Step, ...]


@dataclass(frozen=True)
class Sleeper:
    idle_seconds: float
    ending: Ending
    closed_after_seconds: float | None  # where the close was announced, before the next use


@dataclass(frozen=True)
class Probe:
    time: datetime
    wait_timeout: int
    cutoff_seconds: tuple[float | None, float | None]
    cut_by: Literal["database", "network"] | None
    cut_with: Ending | None
    sleepers: tuple[Sleeper, ...]
    unfinished: int


@dataclass(frozen=True)
class Drill:
    time: datetime
    environment: str
    target: str  # a hash of the database and the index, so that only like is held against like
    key: str
    wait_timeout: int
    idle_seconds: float
    first_edit: Arrival
    second_edit: Arrival
    outcome: Outcome
    void_because: Literal["other_edits", "timeout_changed", "nothing_arrived"] | None
    server_closed_a_connection: bool
    steps: tuple[Step, ...]


@dataclass(frozen=True)
class Experiments:
    """What a workspace has saved, oldest first."""

    labs: tuple[Lab, ...] = ()
    probes: tuple[Probe, ...] = ()
    drills: tuple[Drill, ...] = ()


@dataclass(frozen=True)
class Proof:
    before: Drill | None
    after: Drill | None
    gap: ProofGap | None  # None when the fix is proved
