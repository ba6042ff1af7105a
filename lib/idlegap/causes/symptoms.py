"""Sorts a service's unusual attempts into groups: each error, each warning, each status, the slow and the short.

None of these is a failure yet. `screen.py` and `oddities.py` decide that.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
import polars as pl
from msgspec import structs

from idlegap.core.large_arrays import rows_of
from idlegap.core.times import Positions, Times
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
        assert attempts.details, "only requests are odd without a line"
        files, lines_at = attempts.logged_at(rows)
        columns = (
            rows.tolist(),
            attempts.time[rows].tolist(),
            files,
            lines_at,
            _descriptions(attempts.details, rows, self.error),
        )
        return {
            row: FailedAttempt(time, self.error, file, line, text)
            for row, time, file, line, text in zip(*columns, strict=True)
        }


def _descriptions(details: RequestDetails, rows: Positions, error: Error) -> Iterator[str]:
    for answer, seconds, size in zip(
        details.answer[rows], details.seconds(rows), details.at(rows, "bytes")["bytes"], strict=True
    ):
        wait = "" if np.isnan(seconds) else f" after {seconds:.3g} s"
        if error.symptom in ("slow", "unanswered"):
            yield f"no answer{wait}" if answer == Answer.UNANSWERED else f"answered{wait}"
        else:
            yield error.template or f"answered with {size} bytes"


def _slow_and_short(attempts: Attempts) -> tuple[Positions, Positions]:
    """Return the attempts that took far longer than is usual for their kind, and those whose answer is far shorter."""
    details, none = attempts.details, np.empty(0, dtype=np.intp)
    if details is None or not (attempts.has_durations or "bytes" in details.table.filled):
        return none, none
    has_content, names = (details.answer == Answer.SERVED) & (details.status < NO_CONTENT), (*PAGE, "seconds", "bytes")
    stride = np.count_nonzero(has_content) // MOST_SAMPLED + 1
    pages, slow_from = limits_by_page(details.at(rows_of(has_content)[::stride], *names))
    flags = (
        block.join(pages, on=PAGE, how="left", nulls_equal=True, maintain_order="left").select(
            (pl.col("seconds") >= pl.col("slow_from").fill_null(slow_from)).fill_null(False),
            (pl.col("bytes") < pl.col("short_below")).fill_null(False),
        )
        for block in details.table.blocks(*names)
    )
    is_slow, is_short = pl.concat(flags)
    row = details.table_rows()
    return rows_of(is_slow.to_numpy()[row]), rows_of(is_short.to_numpy()[row] & has_content)


def _is_a_schedulers(times: Times, attempts: Attempts) -> bool:
    """Return whether lines come at a steady pace of their own, and meet requests only because there are many."""
    low, high = np.quantile(np.diff(times), (0.25, 0.75))
    if high - low > min(STEADY_SECONDS, STEADY_SHARE * low):
        return False
    by_chance = np.mean([attempts.during(times - seconds, SAME_REQUEST_SECONDS) >= 0 for seconds in EARLIER_SECONDS])
    return bool(by_chance >= MOSTLY)


def _logged_lines(service: Service, slow: Positions) -> Iterator[Oddity]:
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
        is_kept = (rows >= 0) & (np.isin(rows, slow) if is_a_validation and attempts.has_durations else True)
        found, first = np.unique(rows[is_kept], return_index=True)
        logged = dict(zip(found.tolist(), np.flatnonzero(is_kept)[first].tolist(), strict=True))
        yield Oddity(structs.replace(lines.example.error, role="oddity"), found, logged, lines)


def _statuses(details: RequestDetails) -> Iterator[Oddity]:
    """Yield the attempts with each status that is no plain success, and is not the normal answer to their kind."""
    rows = rows_of((details.status >= NO_CONTENT) & (details.status < FIRST_SERVER_ERROR))
    rows = rows[(details.status[rows] != NOT_MODIFIED) & (details.answer[rows] != Answer.UNANSWERED)]
    if not len(rows):
        return
    by_block = (block.group_by(pl.all()).len() for block in details.table.blocks(*PAGE, "status"))
    counts = pl.concat(by_block).group_by(*PAGE, "status").sum()
    usual = counts.filter(
        pl.col("len") >= USUAL_SHARE * pl.col("len").sum().over(PAGE), pl.col("status") < FIRST_REFUSAL
    )
    odd = details.at(rows, *PAGE, "status").with_columns(row=rows)
    odd = odd.join(usual, on=(*PAGE, "status"), how="anti", nulls_equal=True, maintain_order="left")
    for own in sorted(odd.partition_by("status"), key=len, reverse=True):
        yield Oddity(Error("oddity", f"HTTP {own['status'][0]}", symptom="status"), own["row"].to_numpy())


def _waits(details: RequestDetails, slow: Positions) -> Iterator[Oddity]:
    """Yield the requests that waited or may have, and then those that were cut off at once."""
    # In a column of statuses, an empty cell stands for no answer.
    is_unanswered = details.answer == Answer.UNANSWERED
    if details.status.max(initial=0) > 0:
        is_unanswered |= (details.answer == Answer.NOT_KNOWN) & (details.status < 0)
    unanswered = np.flatnonzero(is_unanswered)
    has_waited = np.isin(unanswered, slow) | np.isnan(details.seconds(unanswered))
    yield Oddity(Error("oddity", symptom="slow"), np.union1d(slow, unanswered[has_waited]))
    yield Oddity(Error("oddity", symptom="unanswered"), unanswered[~has_waited])


def oddities_in(service: Service) -> Iterator[Oddity]:
    """Yield each group of unusual attempts. Those whose text says the most come first."""
    details, (slow, short) = service.groupings[0].details, _slow_and_short(service.groupings[0])
    if service.kind == "application" and len(service.groupings[0].time):
        yield from _logged_lines(service, slow)
    if details:
        yield from _statuses(details)
        yield from _waits(details, slow)
        yield Oddity(Error("oddity", symptom="size"), short)
