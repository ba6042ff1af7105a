"""The result of a diagnosis. Its field names are the JSON format."""

from dataclasses import dataclass, field, replace
from datetime import date, datetime
from functools import cached_property
from typing import Literal

from idlegap.core.inputs import Input
from idlegap.core.period import Period
from idlegap.core.status import Status, Trouble, TroubleKind, Unchecked, status_of
from idlegap.core.timers import CutKind, KnownTimer, Subject
from idlegap.logs.answers import FIRST_SERVER_ERROR
from idlegap.logs.attempts import DATABASE, Ending, ServiceKind, SuccessSource, Symptom
from idlegap.logs.events import Incident, LogRead, LogWithoutAttempts, Rejection, Stall, Untracked

Cause = Literal["idle_timeout", "fixed_time", "connection_age", "time_window", "unrelated", "undetermined", "none"]
TIMERS: tuple[Cause, ...] = ("idle_timeout", "fixed_time", "connection_age", "time_window")
Form = Literal[
    "idle", "race", "cut", "age", "window", "chance", "random_cuts", "outages", "load", "turns", "clients", "flexible"
]
# What a caller got: an error, a wait, an answer that was far too short, or an answer of which nothing more is known.
Outcome = Literal["error", "wait", "incomplete", "answer"]
ClockEvent = Literal[
    "starts_at_utc_midnight", "ends_at_utc_midnight", "starts_at_midnight", "ends_at_midnight", "daylight_saving"
]
Certainty = Literal["confirmed", "strong", "likely", "unknown"]
SURE = 0.95
Dimension = Literal["gap", "hour", "weekday", "host", "route"]
ClosedBy = Literal["idle_timeout", "restart"]


@dataclass(frozen=True, slots=True)
class Failure:
    """One failed attempt."""

    time: datetime
    idle_seconds: float | None
    key: str | None
    closed_by: ClosedBy | None
    connection: str
    parameter: str | None  # the name under which the key was logged
    in_poller: bool  # a failed poll is tried again, so it delays edits and damages nothing
    cached_repeats: int
    file: str
    line: int
    error: str = ""
    dead_connection: bool | None = True
    is_a_hang: bool = False  # it got no answer, or a far slower one than usual


@dataclass(frozen=True)
class AffectedProduct:
    """A product whose lookup failed."""

    time: datetime
    key: str | None
    parameter: str | None = None  # the name under which the key was logged; None for an event's own key
    is_repeat: bool = False  # in place of a key that is withheld: its product was hit before


@dataclass(frozen=True)
class Parameters:
    """The most probable form of a cause, and its fitted parameters."""

    form: Form
    seconds: float | None = None  # a limit, or how far into its period a time lies
    period_seconds: float | None = None
    window_seconds: float = 0  # how long a window lasts, or how long after `seconds` a cut may lie
    interval: tuple[float, float] | None = None  # of a limit
    reach: int = 1  # how many attempts after a pause or a cut may still fail


@dataclass(frozen=True)
class Fit:
    """How well one cause fits the attempts. The history stores it: add fields only with defaults."""

    cause: Cause
    explained: int  # failures that it predicts
    unexplained: int
    contradicted: int  # attempts that it says should have failed, and did not
    log_likelihood: float | None  # the log marginal likelihood; None if no parameter value explains enough
    seconds: float | None = None  # these five are as in Parameters
    weekly: bool = False
    window_seconds: float = 0
    form: Form | None = None
    period_seconds: float | None = None
    interval_seconds: tuple[float, float] | None = None  # of an age or an idle timeout, by the fit alone
    probability: float | None = None
    probability_without_server: float | None = None


@dataclass(frozen=True)
class GapBin:
    """The attempts whose idle gaps lie in one range."""

    low_seconds: float
    high_seconds: float
    failed: int
    succeeded: int

    @property
    def rate(self) -> float:
        return self.failed / (self.failed + self.succeeded)

    @property
    def rate_interval(self) -> tuple[float, float]:
        """The Wilson score interval of the failure rate, at 95%."""
        total, z_squared = self.failed + self.succeeded, 1.96**2
        middle = (self.failed + z_squared / 2) / (total + z_squared)
        half = (z_squared * (self.failed * self.succeeded / total + z_squared / 4)) ** 0.5 / (total + z_squared)
        return max(middle - half, 0), min(middle + half, 1)


@dataclass(frozen=True)
class Points:
    """The attempts behind the leading verdict, or a sample of them."""

    hours: tuple[float, ...]
    gaps_seconds: tuple[float, ...]
    failed: tuple[bool, ...]
    out_of: int


@dataclass(frozen=True)
class Day:
    """One day's attempts (`lookups`), and how many of them the cause put at risk."""

    day: date
    lookups: int
    risky: int
    by_hour: tuple[int, ...] = ()  # the attempts of each hour, from midnight


@dataclass(frozen=True)
class SinceLastFailure:
    """The risky occasions that have passed safely since the last failure."""

    risky_gaps: int
    chance: float  # that they would all pass at the earlier rate
    longest_earlier_calm: int = 0  # the most such occasions that passed safely between two failures


@dataclass(frozen=True)
class CheckedBin:
    """The real failures in one range of gaps, hours or weekdays, or on one host or route, and those of the model.

    A run of failures counts once.
    """

    by: Dimension
    low: float = 0  # seconds, an hour of the day, or a weekday counted from Monday as 0
    high: float | None = None
    name: str = ""  # of a host or a route; empty for all the others together, or where it is withheld
    observed: int = 0
    expected: float = 0
    interval: tuple[int, int] = (0, 0)  # holds 95% of the simulations
    is_unexplained: bool = False


@dataclass(frozen=True)
class CauseVerdict:
    """The verdict on one kind of error in one service. The history stores it: add fields only with defaults."""

    name: str = ""
    failures: int = 0
    successes: int = 0
    successes_from: tuple[SuccessSource, ...] = ()
    cause: Cause = "undetermined"
    also_possible: tuple[Cause, ...] = ()
    second_cause: Cause | None = None  # explains what the first leaves over
    confirmed_by_server: int = 0
    database_cuts_first: bool = False  # it also closes connections that the network had already dropped
    clocks_disagree: bool = False
    cutoff_seconds: tuple[float, float] | None = None
    suspects: tuple[KnownTimer, ...] = ()
    stopped_after: datetime | None = None
    since_last_failure: SinceLastFailure | None = None
    pool_size: int = 1  # how many attempts after a pause or a cut may still fail
    fits: tuple[Fit, ...] = ()
    gaps: tuple[GapBin, ...] = ()
    days: tuple[Day, ...] = ()
    covered: tuple[Period, ...] = ()
    edits_doubt: Unchecked | None = None
    probabilities: dict[Cause, float] = field(default_factory=dict)  # empty where there are no rates to weigh
    started_at: datetime | None = None  # where the fault was not there from the start
    kind: ServiceKind = "lookup"
    error: str = ""  # its template, unless it is a dead connection
    dead_connection: bool | None = True  # None if no error was logged, or its text is unfamiliar
    subject: Subject | None = "connection"
    backend: str = DATABASE
    failures_in_period: int = 0  # all of them, where no period was asked about
    is_of_probes: bool = False
    only_clients: tuple[str, ...] = ()  # the hosts or workers that fail, if the others do not
    only_routes: tuple[str, ...] = ()
    failures_elsewhere: int = 0  # the few on other hosts or routes than those
    is_of_hangs: bool = False  # the failures are requests that got no answer, or a far slower one than usual
    hang_seconds: float | None = None  # their median wait
    cutoff_at_least_seconds: float | None = None  # in place of `cutoff_seconds`, where the data give no upper bound
    failures_below_cutoff: int = 0  # after a shorter gap than that, as happens with several workers
    model_check: tuple[CheckedBin, ...] = ()
    unexplained: tuple[CheckedBin, ...] = ()  # where there are more failures than the cause predicts
    same_predictions: tuple[Fit, ...] = ()  # the parts of a rival explanation that predicts the same failures
    server_lag_seconds: float | None = None  # from last uses to the server's idle closes, where those were set aside
    has_durations: bool = False
    has_an_error_text: bool = False
    client: str | None = None  # the pool or driver that the errors come from
    ending: Ending | None = None
    is_sampled: bool = False  # only some of the successes are known
    symptom: Symptom | None = "error"  # None if nothing failed
    http_status: int | None = None  # the commonest among the failed requests
    outcome: Outcome = "error"
    cached_repeats: int = 0  # further bad answers or events that followed the failures
    clock_event: ClockEvent | None = None
    stopped_on: tuple[str, ...] = ()  # the hosts where the failures have stopped, while others may still fail
    gaps_since: tuple[GapBin, ...] = ()  # once the failures have stopped, `gaps` ends at the last one, and these follow

    @property
    def certainty(self) -> Certainty:
        """How sure the cause is. A probability only compares our models, so it is not enough if the best fits badly."""
        if self.cause in ("undetermined", "none"):
            return "unknown"
        if self.database_cuts_first and not self.also_possible:
            return "confirmed"
        probability = sum(self.probabilities.get(cause, 0) for cause in (self.cause, self.second_cause) if cause)
        return "strong" if probability >= SURE and not (self.unexplained or self.same_predictions) else "likely"

    @property
    def has_its_own_fix(self) -> bool:
        """Whether the suspect is no connection, and a timer, the clock or the error's own words show it."""
        is_shown = self.cause in TIMERS or self.clock_event or self.has_an_error_text
        return bool(self.subject not in ("connection", None) and is_shown)

    @property
    def is_a_race(self) -> bool:
        """Whether only gaps within a moment of the timeout fail, as a connection is closed and reused at once."""
        return any(fit.cause == self.cause and fit.form == "race" for fit in self.fits)

    @property
    def kind_of_cut(self) -> CutKind | None:
        """How the connections were cut, as far as the errors and the hangs show."""
        if self.is_of_hangs and self.subject == "connection":
            return "silence"
        return "close" if self.ending == "idle_limit" or self.database_cuts_first else self.ending

    def without_names(self) -> "CauseVerdict":
        """Return the verdict without anything that was taken from a log's text, such as a host's name."""
        return replace(
            self,
            name="",
            error="",
            only_clients=("",) * len(self.only_clients),
            stopped_on=("",) * len(self.stopped_on),
            only_routes=("",) * len(self.only_routes),
            model_check=(),
            unexplained=tuple(replace(checked, name="") for checked in self.unexplained),
        )

    @property
    def is_of_requests(self) -> bool:
        """Whether the attempts are web requests. A failed request harms its user, and no product."""
        return "requests" in self.successes_from

    @property
    def needs_a_fix(self) -> bool:
        """Whether the cause is a timer, or may turn out to be. An outage has no fix that idlegap could prove."""
        may_be_a_timer = self.cause == "undetermined" and self.dead_connection is not False
        return bool(self.failures) and (self.cause in TIMERS or may_be_a_timer)

    @property
    def may_be_the_database(self) -> bool:
        """Whether the failures could be those of a database connection, and not of a cache, a token or Redis."""
        is_an_http_race = self.is_a_race and self.backend != DATABASE
        may_be_a_connection = self.subject == "connection" or (self.subject is None and self.symptom != "status")
        return self.backend in (DATABASE, "") and may_be_a_connection and not is_an_http_race


@dataclass(frozen=True)
class ErrorKind:
    """One kind of error, with an example and the verdict on it."""

    template: str  # empty for a dead connection, and where no error was logged
    count: int
    example: str
    file: str
    line: int
    connection: str
    is_failure: bool
    dead_connection: bool | None
    subject: Subject | None
    backend: str
    cause: Cause
    probabilities: dict[Cause, float]
    cutoff_seconds: tuple[float, float] | None
    is_a_hang: bool = False
    ending: Ending | None = None
    client: str | None = None  # the pool or driver that the error comes from
    stated_idle_seconds: float | None = None  # the shortest that the driver states
    symptom: Symptom = "error"


@dataclass(frozen=True)
class Cluster:
    """A binomial test of whether incidents cluster at some time. `chance` is its p-value."""

    observed: int
    out_of: int
    expected_share: float
    chance: float

    @property
    def beyond_chance(self) -> bool:
        return self.chance < 0.025  # two questions are asked of one list


@dataclass(frozen=True)
class Diagnosis:
    """Everything that the logs and tables show: the failures, the verdicts, and what could not be checked."""

    timezone: str
    failures: tuple[Failure, ...]
    connections: tuple[CauseVerdict, ...]  # the one that the verdict is on comes first
    errors: tuple[ErrorKind, ...]
    points: Points | None
    server_idle_closes: int
    recovered: int
    other_errors: int
    failed_lookups: tuple[AffectedProduct, ...]  # for other reasons than a dead connection
    unrecognised_errors: int
    unexplained_errors_by_day: dict[date, int]
    failed_connects_by_day: dict[date, int]  # refused connects and timed-out queries, of no known request
    stalls: tuple[Stall, ...]
    rejected: tuple[Rejection, ...]
    untracked: tuple[Untracked, ...]
    logs_read: tuple[LogRead, ...]
    logs_cover: Period | None
    empty_files: tuple[str, ...]
    incidents: tuple[Incident, ...]
    unnoticed_failures: int | None
    early_in_the_day: Cluster | None
    after_weekends: Cluster | None
    inputs: tuple[Input, ...]
    unchecked: tuple[Unchecked, ...]
    # Requests that failed on an error that names another cause, such as a refused connect or a wrong query.
    other_failures_by_day: dict[date, int] = field(default_factory=dict)
    failed_probes_by_day: dict[date, int] = field(default_factory=dict)  # health checks, whatever their error
    # A pool's failed validations, where no durations show whether requests waited for them.
    failed_validations_by_day: dict[date, int] = field(default_factory=dict)
    logs_without_attempts: tuple[LogWithoutAttempts, ...] = ()
    abandoned: int = 0  # requests whose callers left, and that are neither failures nor successes
    undated_requests: dict[int, int] = field(default_factory=dict)  # how many in logs without times have each status
    period: Period | None = None  # that was asked about; earlier logs still count towards the cause

    def _is_in_period(self, time: datetime) -> bool:
        return self.period is None or time in self.period

    @property
    def failures_in_period(self) -> tuple[Failure, ...]:
        return tuple(failure for failure in self.failures if self._is_in_period(failure.time))

    @property
    def stalls_in_period(self) -> tuple[Stall, ...]:
        """The stalls that reach into the period. No log is read past the period's end."""
        return tuple(
            stall for stall in self.stalls if not (self.period and stall.end and stall.end < self.period.start)
        )

    @cached_property
    def troubles(self) -> list[Trouble]:
        """Everything that is wrong in all the logs. The status comes from this list, and so do the week's figures."""
        by_day: dict[TroubleKind, dict[date, int]] = {
            "other_failures": self.other_failures_by_day,
            "failed_probes": self.failed_probes_by_day,
            "failed_validations": self.failed_validations_by_day,
        }
        probes = {verdict.name for verdict in self.connections if verdict.is_of_probes}
        undated = sum(count for status, count in self.undated_requests.items() if status >= FIRST_SERVER_ERROR)
        return [
            *(Trouble("failures", failure.time) for failure in self.failures if failure.connection not in probes),
            *([Trouble("failures", None, undated)] if undated else ()),
            *(Trouble("hits", hit.time) for hit in self.failed_lookups),
            *(Trouble("stalls", stall.start, until=stall.span.end) for stall in self.stalls),
            *(Trouble("rejected", rejection.time) for rejection in self.rejected),
            *(Trouble("is_untracked", one.first, until=one.last) for one in self.untracked),
            *(Trouble(kind, day, count) for kind, counts in by_day.items() for day, count in counts.items()),
        ]

    def count(self, kind: TroubleKind) -> int:
        """Return how much trouble of one kind came in the period."""
        return sum(one.count for one in self.troubles if one.kind == kind and one.is_in(self.period))

    def _is_over(self, kind: TroubleKind) -> bool:
        """Return whether trouble of this kind is shown to have ended. With no known cause, it may come back."""
        if kind == "failures" and self.failures:
            failing = (verdict for verdict in self.connections if verdict.failures)
            return all(verdict.stopped_after and (self.period or verdict.cause in TIMERS) for verdict in failing)
        return not self.is_untracked if kind == "is_untracked" else self.period is not None

    @property
    def status(self) -> Status:
        """The status. Trouble counts in the period in which it came, and for as long as it is not over."""
        troubles = self.troubles
        in_period = self.period is not None and any(trouble.is_in(self.period) for trouble in troubles)
        goes_on = not all(map(self._is_over, {trouble.kind for trouble in troubles}))
        return status_of(in_period or goes_on or any(stall.end is None for stall in self.stalls), self.unchecked)

    @property
    def has_a_copier(self) -> bool:
        return any(verdict.kind != "application" for verdict in self.connections)

    @property
    def is_untracked(self) -> bool:
        return any(warning.goes_on for warning in self.untracked)

    @property
    def unreadable(self) -> list[str]:
        """The sources that could not be read, where the work went on without them, as it does in a report."""
        return [item.detail for item in self.unchecked if item.what == "unreadable"]

    @property
    def lead(self) -> CauseVerdict:
        """The verdict that the diagnosis leads with."""
        return (
            self.connections[0]
            if self.connections
            else CauseVerdict(dead_connection=None, subject=None, backend="", symptom=None)
        )

    @property
    def hits(self) -> list[AffectedProduct]:
        """The products whose lookups failed, oldest first."""
        harmless = {verdict.name for verdict in self.connections if verdict.is_of_requests}
        # An application's failure is about a product only if it names one.
        applications = {verdict.name for verdict in self.connections if verdict.kind == "application"}
        harmful = (
            failure
            for failure in self.failures
            if not (failure.in_poller or failure.connection in harmless)
            and (failure.key or failure.connection not in applications)
        )
        dead = (AffectedProduct(failure.time, failure.key, failure.parameter) for failure in harmful)
        return sorted((*dead, *self.failed_lookups), key=lambda hit: hit.time)
