"""The result of reading the logs and tables, from which the diagnosis starts."""

from dataclasses import dataclass, field

from idlegap.core.inputs import Input
from idlegap.core.period import Period
from idlegap.core.status import Unchecked
from idlegap.logs.attempts import FailedAttempt, ServerEvents, Service
from idlegap.logs.events import LogRead, LogWithoutAttempts, Rejection, Stall, Untracked


@dataclass(frozen=True)
class Traffic:
    """Every service with its attempts, and the other events in the sources, before any cause is considered."""

    services: tuple[Service, ...] = ()
    server: ServerEvents = field(default_factory=ServerEvents)
    errors_without_service: tuple[FailedAttempt, ...] = ()  # errors that belong to no service
    recovered: int = 0  # dead connections that a pool or a retry dealt with
    failed_validations: tuple[FailedAttempt, ...] = ()  # those of `recovered` that may have made a request wait
    unrecognised: int = 0  # error records that match no specific signature
    undated_errors: tuple[FailedAttempt, ...] = ()  # from texts that have no dates, so their `time` means nothing
    undated_requests: dict[int, int] = field(default_factory=dict)  # how many of those texts' requests have each status
    logs_without_attempts: tuple[LogWithoutAttempts, ...] = ()
    stalls: tuple[Stall, ...] = ()
    rejected: tuple[Rejection, ...] = ()
    untracked: tuple[Untracked, ...] = ()
    logs_read: tuple[LogRead, ...] = ()
    covers: Period | None = None
    empty_files: tuple[str, ...] = ()
    inputs: tuple[Input, ...] = ()
    unchecked: tuple[Unchecked, ...] = ()
