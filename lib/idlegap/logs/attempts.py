"""The input to every verdict: when each service made an attempt, and which attempts failed."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Literal

import msgspec
import numpy as np
import polars as pl

from idlegap.core.status import Unchecked
from idlegap.core.timers import Subject
from idlegap.core.times import NO_SPANS, NO_TIMES, Flags, Positions, Times, flags_at, resolution_of
from idlegap.logs.answers import FIRST_REFUSAL, Answer
from idlegap.logs.clock_offset import clock_offset
from idlegap.logs.request_blocks import Requests
from idlegap.logs.same_moment import spread_by_chance

# How successful attempts are known. "watermark": a poll moved the watermark. "reload": every poll reads all rows.
# "lines": they were logged. "edits": from the times of edits. The rest are polls, requests or table rows themselves.
SuccessSource = Literal["watermark", "reload", "lines", "edits", "polls", "requests", "table"]
ServiceKind = Literal["lookup", "poller", "application"]
# What is unusual about a group of attempts.
Symptom = Literal["error", "status", "warning", "slow", "unanswered", "size"]
Ending = Literal["idle_limit", "reset", "close", "silence"]  # how a dead connection ended, by its error
SAME_MOMENT_SECONDS = 1  # a line that is logged this soon after a request has ended may still be its own
SAME_REQUEST_SECONDS = 2.0  # an access log has whole seconds, and is written just after the error
LONGEST_VALIDATION_SECONDS = 31  # HikariCP gives up after 30 s by default
FEWEST_REPEATS = 3  # of a line; fewer are no pattern
MOSTLY = 0.5  # of such lines, that must meet a request; background work logs too
DATABASE, HTTP = "database", "http"  # generic backends; the others have product names, such as Redis
# Each of these counts as a failure if it keeps to a timer. Otherwise:
# - "failure": a failed attempt, whose cause is to be found.
# - "no_connection": a refused connect or a slow query.
# - "other": an error with another known cause, such as a deadlock.
# - "unknown": an unexplained error, which may not belong to any attempt.
# - "oddity": no error at all, such as a 401, a warning or a slow answer.
Role = Literal["failure", "no_connection", "other", "unknown", "oddity"]


class Error(msgspec.Struct, frozen=True, cache_hash=True, gc=False):
    """A kind of error, or of any other symptom.

    All dead connections to one backend are one kind, however they are worded.
    """

    role: Role
    template: str = ""  # the message without its values; empty for a dead connection, or if no error was logged
    subject: Subject | None = None  # what its text points to
    backend: str = ""  # what the connection was to; a fixed name, never text from the log
    symptom: Symptom = "error"

    @property
    def dead_connection(self) -> bool | None:
        """Whether the error is a dead connection, or None if that is not known. An unfamiliar text says nothing."""
        if self.subject == "connection":
            return None if self.template else True
        return False if self.subject or self.role in ("no_connection", "other") else None


FAILED_VALIDATION = Error("oddity", "Failed to validate connection", "connection", symptom="warning")


# A log may have a million of these. A Struct is made several times sooner than a dataclass, and is no work to collect.
class FailedAttempt(msgspec.Struct, frozen=True, gc=False):
    """One failure or other error, with its details and the place where it was logged."""

    time: float
    error: Error
    file: str
    line: int
    text: str = ""
    key: str | None = None
    parameter: str | None = None  # the name under which the key was logged
    stated_idle: float | None = None  # seconds that the connection was idle, according to the driver
    connection_id: int | None = None
    cached_repeats: int = 0  # further events that got this failed result from the lookup's cache
    is_database_error: bool = False
    ending: Ending | None = None
    library: str | None = None  # the pool or driver that the error comes from
    is_short: bool = False  # its request was answered, but with far less than usual


@dataclass(frozen=True)
class Places:
    """The file and line in which each attempt was logged."""

    files: tuple[str, ...]
    file: np.ndarray  # indexes into `files`
    line: np.ndarray


@dataclass(frozen=True)
class Repeated:
    """A warning or an error that a service logs again and again, and that names no request."""

    example: FailedAttempt
    time: Times
    places: Places

    @classmethod
    def of(cls, alike: Sequence[FailedAttempt]) -> "Repeated":
        files, file = np.unique([one.file for one in alike], return_inverse=True)
        places = Places(tuple(files.tolist()), file, np.array([one.line for one in alike]))
        return cls(alike[0], np.array([one.time for one in alike]), places)


@dataclass(frozen=True)
class RequestDetails:
    """What was logged of each attempt, where the attempts are requests or rows of a table."""

    table: Requests  # all the service's requests, also those that are no attempts
    in_the_table: Requests  # has each attempt's `row` in `table`
    routes: tuple[str, ...]
    route: np.ndarray  # indexes into `routes`
    answer: np.ndarray  # values of `Answer`
    status: np.ndarray  # -1 where there is none
    has_durations: bool
    are_dated_at_start: bool
    stands_for: np.ndarray | None = None  # how many requests each is, where a cluster counted them

    def table_rows(self) -> Positions:
        """Return each attempt's row in the table. They may be read from the disk."""
        return self.in_the_table.array(pl.col("row"))

    def at(self, rows: Positions, *names: str) -> pl.DataFrame:
        """Return these columns of the table, for these attempts."""
        return self.table.at(self.in_the_table.at(rows)["row"].to_numpy(), *names)

    def seconds(self, rows: Positions) -> Times:
        """Return how long these attempts took, or NaN where that is not known."""
        return self.at(rows, "seconds")["seconds"].to_numpy() if self.has_durations else np.full(len(rows), np.nan)


@dataclass(frozen=True)
class Attempts:
    """The attempts on one connection, or on all the connections of one service, in time order."""

    time: Times
    failures: tuple[FailedAttempt, ...] = ()
    failure_rows: Positions = field(default_factory=lambda: np.empty(0, dtype=np.intp))  # indexes into `time`
    client: np.ndarray | None = None  # each attempt's index in `clients`, if the workers are named
    clients: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()  # the host of each of `clients`
    places: Places | None = None  # where the attempts are lines, and not requests
    details: RequestDetails | None = None
    successes_from: tuple[SuccessSource, ...] = ()  # empty if only failures are seen
    blind_spans: Times = field(default_factory=lambda: NO_SPANS)  # spans in which attempts could go unseen
    restarts: Times = field(default_factory=lambda: NO_TIMES)
    opens_at_start: bool = False  # the connection opens when the client starts, not at its first use

    @property
    def failed(self) -> Flags:
        return flags_at(self.failure_rows, len(self.time))

    @cached_property
    def errors(self) -> dict[Error, list[int]]:
        """Each kind of error, with the indexes of those among `failures` that have it."""
        indexes = defaultdict(list)
        for index, failure in enumerate(self.failures):
            indexes[failure.error].append(index)
        return dict(indexes)

    def failed_with(self, errors: Collection[Error]) -> Flags:
        """Return whether each of `failures` has one of these errors."""
        indexes = [index for error in errors for index in self.errors.get(error, ())]
        return flags_at(np.array(indexes, dtype=np.intp), len(self.failures))

    @property
    def successes(self) -> int:
        """How many attempts were served or redirected. A refusal or a missing answer is no success."""
        succeeded = ~self.failed
        if details := self.details:
            is_redirect = (details.status >= 300) & (details.status < FIRST_REFUSAL)
            succeeded &= (details.answer == Answer.SERVED) | is_redirect
        return int(np.count_nonzero(succeeded) if self.stands_for is None else self.stands_for[succeeded].sum())

    @property
    def stands_for(self) -> np.ndarray | None:
        """How many attempts each row stands for, or None if each is one."""
        return self.details.stands_for if self.details else None

    def weights(self, rows: Positions | slice) -> np.ndarray | None:
        """Return `stands_for` at these rows."""
        return None if self.stands_for is None else self.stands_for[rows]

    @property
    def unanswered(self) -> int:
        """How many attempts neither failed nor succeeded, such as requests whose caller left."""
        if self.details is None:
            return 0
        is_unanswered = (self.details.answer == Answer.UNANSWERED) | (self.details.answer == Answer.NOT_KNOWN)
        return int(np.count_nonzero(is_unanswered) - np.count_nonzero(is_unanswered[self.failure_rows]))

    @property
    def has_durations(self) -> bool:
        return self.details is not None and self.details.has_durations

    def logged_at(self, rows: Positions) -> pl.DataFrame:
        """Return the `file` and the `line` of these attempts. They are null if that is not known."""
        if self.details:
            return self.details.at(rows, "file", "line")
        if self.places is None:
            return pl.DataFrame(schema={"file": pl.Categorical, "line": pl.UInt32}).clear(len(rows))
        files = pl.Series(self.places.files, dtype=pl.Categorical).gather(self.places.file[rows])
        return pl.DataFrame({"file": files, "line": self.places.line[rows]})

    def during(self, times: Times, longest_wait: float) -> Positions:
        """Return the row of the attempt that was under way at each time, or -1 if none was.

        An attempt may be dated from its end, up to `longest_wait` seconds later. If the times have only whole
        seconds, any attempt of that second may be meant. They may be from a clock that is a little off.
        """
        if not len(self.time):
            return np.full(len(times), -1)
        time = np.floor(self.time) if resolution_of(times) and not resolution_of(self.time) else self.time
        times = times + clock_offset(times, time, self.details.seconds) if self.details else times
        after = np.minimum(np.searchsorted(time, times), len(time) - 1)
        before = np.searchsorted(time, time[np.maximum(after - 1, 0)])  # the first of its moment
        lasted = np.nan_to_num(self.details.seconds(before)) if self.details else 0
        since = np.abs(times - np.clip(times, time[before], time[before] + lasted + resolution_of(time)))
        until = np.abs(time[after] - times)
        is_before = (since < until) & (since <= SAME_MOMENT_SECONDS)
        rows = np.where(is_before, before, np.where(until <= longest_wait, after, -1))
        rows[rows >= 0] = spread_by_chance(rows[rows >= 0], time)
        return rows

    def with_failures(self, by_row: Mapping[int, FailedAttempt]) -> "Attempts":
        """Return the attempts with these rows marked as failed too."""
        failures = dict(zip(self.failure_rows.tolist(), self.failures, strict=True)) | dict(by_row)
        rows = sorted(failures)
        return replace(self, failures=tuple(map(failures.__getitem__, rows)), failure_rows=np.array(rows, np.intp))

    def where(self, keep: Flags) -> "Attempts":
        """Return only the attempts for which `keep` is true."""
        if keep.all():
            return self
        assert self.details is None, "only lines are ever dropped, and no requests"
        kept_failures = keep[self.failure_rows]
        places = self.places
        if places:
            places = Places(places.files, places.file[keep], places.line[keep])
        return replace(
            self,
            time=self.time[keep],
            failures=tuple(compress(self.failures, kept_failures)),
            failure_rows=np.searchsorted(np.flatnonzero(keep), self.failure_rows[kept_failures]),
            client=None if self.client is None else self.client[keep],
            places=places,
        )


@dataclass(frozen=True)
class Edits:
    """The sorted times at which rows of the catalogue were edited."""

    times: Times = field(default_factory=lambda: NO_TIMES)
    are_last_only: bool = False  # true if read from the rows' own column, which keeps only each row's last edit


@dataclass(frozen=True)
class SilentHost:
    """A span in which one host's data are missing, while the other hosts' go on."""

    name: str
    start: float
    end: float


@dataclass(frozen=True)
class Service:
    """The unit that gets its own verdict: a lookup, a poller, an application or a table of attempts."""

    name: str
    # The logs may leave open which attempts used this service's connection. Each grouping is one possible answer.
    # Every grouping holds all the failures.
    groupings: tuple[Attempts, ...]
    covered: Times  # rows of (start, end) that the logs cover
    unmatched_errors: tuple[FailedAttempt, ...] = ()  # errors that are not known to belong to an attempt
    kind: ServiceKind = "application"
    edits_doubt: Unchecked | None = None  # why the edit times cannot be fully trusted, if they cannot
    is_sampled: bool = False  # only some of the successes are there, so gaps look longer than they were
    is_of_probes: bool = False  # the attempts are health checks and static files, not users' requests
    warnings: tuple[Repeated, ...] = ()


@dataclass(frozen=True)
class ServerEvents:
    """The idle closes, restarts and errors in the database servers' own logs."""

    idle_closes: Times = field(default_factory=lambda: NO_TIMES)
    connection_ids: tuple[int | None, ...] = ()  # one for each idle close
    restarts: Times = field(default_factory=lambda: NO_TIMES)
    errors: int = 0
