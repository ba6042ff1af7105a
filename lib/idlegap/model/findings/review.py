"""What the pipeline's settings, and its watermark, put at risk."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from idlegap.model.observations import Input

Rule = Literal[
    "no_validation",
    "validation_above_cutoff",
    "no_socket_timeout",
    "auto_reconnect",
    "no_guard",
    "guard_drops_empty",
    "no_margin",
    "margin_in_clock_mode",
    "unordered_watermark",
    "wrong_tracking_type",
    "id_only_watermark",
    "no_document_id",
    "lifetime_above_cutoff",
]
Obstacle = Literal["variable", "file", "sql", "ruby", "forwarded", "no_output", "too_many_branches", "cutoff"]
CutoffSource = Literal["given", "measured", "at_most", "url", "server", "default"]
TimerKind = Literal[
    "database", "default_database", "network", "keepalive", "validation", "lifetime", "pool_keepalive", "socket_timeout"
]


@dataclass(frozen=True)
class Finding:
    rule: Rule
    file: str
    line: int
    fix: str


@dataclass(frozen=True)
class NotChecked:
    rule: Rule | Literal["all"]
    file: str
    line: int
    obstacle: Obstacle


@dataclass(frozen=True)
class Timer:
    kind: TimerKind
    seconds: float


@dataclass(frozen=True)
class Review:
    findings: tuple[Finding, ...]
    not_checked: tuple[NotChecked, ...]
    cutoff_seconds: float
    cutoff_from: CutoffSource
    timers: tuple[Timer, ...]
    lookups: int
    inputs: tuple[Input, ...]
    measured_seconds: tuple[float, float] | None = None

    @property
    def found_something(self) -> bool:
        return bool(self.findings or self.not_checked)


@dataclass(frozen=True)
class Margin:
    seconds: float
    lost: int
    never_repaired: tuple[str, ...]  # keys whose last change is lost
    at_risk: int  # changes that took longer than the margin to commit
    mean_delay_seconds: float


@dataclass(frozen=True)
class WatermarkFault:
    fault: Literal["stuck", "backwards", "ahead"]
    pipeline: str
    time: datetime
    last_seen: datetime
    polls: int


@dataclass(frozen=True)
class WatermarkStudy:
    changes: int
    deletes: int
    overwritten: int  # changes replaced by another before any poll
    longest_lag_seconds: float
    from_binlog: bool
    margins: tuple[Margin, ...]
    margin_in_use: float | None
    statements_watched: int
    faults: tuple[WatermarkFault, ...]
    inputs: tuple[Input, ...]
    by_clock: bool = False

    @property
    def in_use(self) -> Margin | None:
        return next((one for one in self.margins if one.seconds == (self.margin_in_use or 0)), None)

    @property
    def loses_changes(self) -> bool:
        return bool(self.deletes or (self.in_use and (self.in_use.lost or self.in_use.at_risk)))
