"""Sorts a service's unusual attempts into groups: each error, each warning, each status, the slow and the short.

None of these is a failure yet. `screen.py` and `oddities.py` decide that.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
import polars as pl
from msgspec import structs

from idlegap.core.times import Flags, Positions, Times
from idlegap.logs.answers import FIRST_REFUSAL, FIRST_SERVER_ERROR, Answer
from idlegap.logs.attempts import (
    FAILED_VALIDATION,
    FEWEST_REPEATS,
    LONGEST_VALIDATION_SECONDS,
    MOSTLY,
    SAME_REQUEST_SECONDS,
    Attempts,
    Error,
    FailedAttempt,
    Repeated,
    RequestDetails,
    Service,
)
from idlegap.logs.usual import PAGE, limits_by_page

NO_CONTENT, NOT_MODIFIED = 204, 304
USUAL_SHARE = 0.9  # a status that a kind of request gets so often is its normal answer, as a form's redirect is
MOST_SAMPLED = 200_000  # served requests, from which the usual durations and sizes are taken
JOINED_AT_A_TIME = 500_000  # requests; a join takes more memory than the requests themselves
EARLIER_SECONDS = (7, 19, 47)  # shifts that show how often a line would meet a request by chance
STEADY_SECONDS, STEADY_SHARE = 2, 0.03  # a scheduler's lines come at intervals that differ by less


@dataclass(frozen=True)
class Oddity:
    """A group of attempts that are unusual in one way."""

    error: Error
    rows: Positions
    logged: Mapping[int, int] = field(default_factory=dict)  # for each row, the index of its line in `lines`
    lines: Repeated | None = None

    def as_failures(self, attempts: Attempts, rows: Positions) -> dict[int, FailedAttempt]:
        """Return a failed attempt for each of these rows."""
        if lines := self.lines:
            return {
                row: structs.replace(
                    lines.example,
                    error=self.error,
                    time=float(lines.time[index]),
                    file=lines.places.files[lines.places.file[index]],
                    line=int(lines.places.line[index]),
                )
                for row, index in zip(rows.tolist(), map(self.logged.__getitem__, rows.tolist()), strict=True)
            }
        details, places = attempts.details, attempts.places
        assert details and places, "only requests are odd without a line"
        files, texts = (places.files[file] for file in places.file[rows]), _descriptions(details, rows, self.error)
        columns = (rows.tolist(), attempts.time[rows].tolist(), files, places.line[rows].tolist(), texts)
        return {
            row: FailedAttempt(time, self.error, file, line, text)
            for row, time, file, line, text in zip(*columns, strict=True)
        }


def _descriptions(details: RequestDetails, rows: Positions, error: Error) -> Iterator[str]:
    for answer, seconds, size in zip(
        details.answer[rows], details.seconds[rows], details.column("bytes", rows), strict=True
    ):
        wait = "" if np.isnan(seconds) else f" after {seconds:.3g} s"
        if error.symptom in ("slow", "unanswered"):
            yield f"no answer{wait}" if answer == Answer.UNANSWERED else f"answered{wait}"
        else:
            yield error.template or f"answered with {size} bytes"


def slow_and_short(attempts: Attempts) -> tuple[Flags, Flags]:
    """Flag the attempts that took far longer than is usual for their kind, and those whose answer is far shorter."""
    details, none = attempts.details, np.zeros(len(attempts.time), dtype=bool)
    if details is None or not (attempts.has_durations or details.table["bytes"].count()):
        return none, none
    has_content = (details.answer == Answer.SERVED) & (details.status < NO_CONTENT)
    served = details.row[has_content]
    requests = details.table.select(*PAGE, "seconds", "bytes")
    pages, slow_from = limits_by_page(requests[served[:: len(served) // MOST_SAMPLED + 1]])
    flags = (
        part.join(pages, on=PAGE, how="left", nulls_equal=True, maintain_order="left").select(
            (pl.col("seconds") >= pl.col("slow_from").fill_null(slow_from)).fill_null(False),
            (pl.col("bytes") < pl.col("short_below")).fill_null(False),
        )
        for part in requests.iter_slices(JOINED_AT_A_TIME)
    )
    is_slow, is_short = pl.concat(flags)
    return is_slow.to_numpy()[details.row], is_short.to_numpy()[details.row] & has_content


def _is_a_schedulers(times: Times, attempts: Attempts) -> bool:
    """Return whether lines come at a steady pace of their own, and meet requests only because there are many."""
    low, high = np.quantile(np.diff(times), (0.25, 0.75))
    by_chance = np.mean([attempts.during(times - seconds, SAME_REQUEST_SECONDS) >= 0 for seconds in EARLIER_SECONDS])
    return bool(high - low <= min(STEADY_SECONDS, STEADY_SHARE * low) and by_chance >= MOSTLY)


def _logged_lines(service: Service, is_slow: Flags) -> Iterator[Oddity]:
    """Yield the attempts during which each repeated error or warning was logged."""
    attempts, errors = service.groupings[0], defaultdict(list)
    for error in service.unmatched_errors:
        errors[error.error].append(error)
    alike = sorted((same for same in errors.values() if len(same) >= FEWEST_REPEATS), key=len, reverse=True)
    for lines in (*map(Repeated.of, alike), *service.warnings):
        is_a_validation = lines.example.error == FAILED_VALIDATION
        may_have_waited = is_a_validation and not attempts.has_durations
        rows = attempts.during(lines.time, LONGEST_VALIDATION_SECONDS if may_have_waited else SAME_REQUEST_SECONDS)
        if np.mean(rows >= 0) < MOSTLY or _is_a_schedulers(lines.time, attempts):
            continue
        # A pool that finds a dead connection at once has only done its job.
        is_kept = (rows >= 0) & (is_slow[rows] if is_a_validation and attempts.has_durations else True)
        found, first = np.unique(rows[is_kept], return_index=True)
        logged = dict(zip(found.tolist(), np.flatnonzero(is_kept)[first].tolist(), strict=True))
        yield Oddity(structs.replace(lines.example.error, role="oddity"), found, logged, lines)


def _statuses(details: RequestDetails) -> Iterator[Oddity]:
    """Yield the attempts with each status that is no plain success, and is not the normal answer to their kind."""
    status = details.status
    is_odd = (status >= NO_CONTENT) & (status < FIRST_SERVER_ERROR) & (status != NOT_MODIFIED)
    rows = np.flatnonzero(is_odd & (details.answer != Answer.UNANSWERED))
    if not len(rows):
        return
    counts = details.table.group_by(*PAGE, "status").len()
    usual = counts.filter(
        pl.col("len") >= USUAL_SHARE * pl.col("len").sum().over(PAGE), pl.col("status") < FIRST_REFUSAL
    )
    odd = details.table.select(*PAGE, "status")[details.row[rows]].with_columns(row=rows)
    odd = odd.join(usual, on=(*PAGE, "status"), how="anti", nulls_equal=True, maintain_order="left")
    for own in sorted(odd.partition_by("status"), key=len, reverse=True):
        yield Oddity(Error("oddity", f"HTTP {own['status'][0]}", symptom="status"), own["row"].to_numpy())


def _waits(details: RequestDetails, is_slow: Flags) -> Iterator[Oddity]:
    """Yield the requests that waited or may have, and then those that were cut off at once."""
    # In a column of statuses, an empty cell stands for no answer.
    lacks_a_status = (details.answer == Answer.NOT_KNOWN) & (details.status < 0) & (details.status > 0).any()
    is_unanswered = (details.answer == Answer.UNANSWERED) | lacks_a_status
    waited = is_slow | (is_unanswered & np.isnan(details.seconds))
    yield Oddity(Error("oddity", symptom="slow"), np.flatnonzero(waited))
    yield Oddity(Error("oddity", symptom="unanswered"), np.flatnonzero(is_unanswered & ~waited))


def oddities_in(service: Service, is_slow: Flags, is_short: Flags) -> Iterator[Oddity]:
    """Yield each group of unusual attempts. Those whose text says the most come first."""
    details = service.groupings[0].details
    if service.kind == "application" and len(service.groupings[0].time):
        yield from _logged_lines(service, is_slow)
    if details:
        yield from _statuses(details)
        yield from _waits(details, is_slow)
        yield Oddity(Error("oddity", symptom="size"), np.flatnonzero(is_short))
