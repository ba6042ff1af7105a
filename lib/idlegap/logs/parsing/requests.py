"""Parses the lines of access logs into requests."""

import re
from collections.abc import Sequence

import polars as pl

from idlegap.core.case import Logs
from idlegap.io.tables.time_columns import plausible
from idlegap.logs.answers import NO_STATUS, Answer, answer_of
from idlegap.logs.durations import seconds_in
from idlegap.logs.observations import NO_OBSERVATIONS, request_observations
from idlegap.logs.parsing.pairs import half_observations, join_pairs
from idlegap.logs.parsing.request_formats import (
    ANY_FORMAT,
    ANY_FORMATS_FIELDS,
    COMMON,
    COMMON_DURATIONS,
    FORMATS,
    HTTP_LINE,
    METHOD,
    UNTIMED_OUTCOME,
    RequestFormat,
)
from idlegap.logs.request_rows import request_columns
from idlegap.logs.routes import PROBES, route_columns

_OUTGOING = r'https?://\S+ "[A-Z]+ /'  # urllib3 logs the calls that a program makes in the same form
_SECONDS_PER_UNIT = {"seconds": 1, "millis": 1e-3, "micros": 1e-6, "nanos": 1e-9}
_GROUPS = (
    *("method", "path", "task", "id", "status", "worker", "start", "bytes", "address", "agent"),
    *("duration", "bare", *_SECONDS_PER_UNIT),
)
_MAY_HOLD_AN_ERROR = r"\n|Error|Exception|[ \"]err(?:or)?[\"=]"
FEWEST_FOR_BULK = 1000  # lines; a smaller chunk does not need the fast path
BULK_SHARE = 0.5  # of sampled lines that must be in the common log format for the fast path
SAMPLED_LINES = 16
FEWEST_STARTS = 0.4  # of a format's lines; a start for each request makes half


def _groups_in(text: pl.Series, patterns: Sequence[str]) -> pl.DataFrame:
    """Return a column for each of `_GROUPS`, with what the first pattern that has that group captured."""
    found = {name: pl.repeat(None, len(text), dtype=pl.String, eager=True) for name in _GROUPS}
    for pattern in patterns:
        is_needed = any(found[name].has_nulls() for name in re.findall(r"\(\?P<(\w+)>", pattern))
        if is_needed and (text.head(SAMPLED_LINES).str.contains(pattern).any() or text.str.contains(pattern).any()):
            for group in text.str.extract_groups(pattern).struct.unnest():
                found[group.name] = found[group.name].fill_null(group)
    return pl.DataFrame(found)


def _durations() -> dict[str, pl.Expr]:
    """Return a request's `seconds`, from whichever group holds them. AWS gives -1 where it has none."""
    numbers = (pl.col(name).cast(pl.Float64, strict=False) * unit for name, unit in _SECONDS_PER_UNIT.items())
    seconds, bare = pl.coalesce(*numbers, seconds_in(pl.col("duration"))), pl.col("bare").cast(pl.Float64)
    return {
        "seconds": pl.when(seconds >= 0).then(seconds).otherwise(bare),
        "lacks_unit": seconds.is_null() & bare.is_not_null(),
    }


def _start_before(end: pl.Expr) -> pl.Expr:
    """Return when a request began. Whole seconds stay whole, so that requests in one second keep their order."""
    seconds = pl.when(~pl.col("lacks_unit")).then("seconds")
    return end - pl.when(end % 1 == 0).then(seconds.round()).otherwise(seconds).fill_null(0)


def _in_format(lines: pl.DataFrame, form: RequestFormat) -> pl.DataFrame:
    """Return the requests, or the halves of requests, among lines that match a format."""
    time, text, head = pl.col("time"), pl.col("status"), pl.col("head")
    start = pl.col("start").str.to_datetime("%Y-%m-%dT%H:%M:%S%.fZ", time_unit="us", strict=False).cast(pl.Int64) / 1e6
    status = pl.when(text.is_not_null()).then(text.cast(pl.Int16, strict=False).fill_null(NO_STATUS).clip(NO_STATUS))
    groups = _groups_in(lines["head"], (form.pattern, *form.fields, *ANY_FORMATS_FIELDS))
    requests = lines.hstack(groups).with_columns(**_durations(), **route_columns(pl.col("path"), head))
    is_a_chosen_probe = pl.col("is_chosen") & (pl.col("route") == PROBES)
    requests = requests.with_columns(
        format=pl.lit(form.name.partition(", a")[0]),  # the halves of a request are one format
        seconds=pl.coalesce(pl.when(time > start).then(time - start), "seconds"),
        status=pl.coalesce(status, pl.lit(form.status, pl.Int16)),
        route=pl.when(is_a_chosen_probe).then(pl.lit("/")).otherwise(pl.coalesce("task", "route")),
        is_dead=head.str.contains(form.dead_connection) if form.dead_connection else pl.lit(False),
        pair_id=pl.concat_str("worker", "id", separator=" ", ignore_nulls=True)
        if form.is_half
        else pl.lit(None, pl.String),
    )
    if form.is_half:
        return requests.filter(pl.col("route").is_not_null() | pl.col("status").is_not_null())
    if "(?P<status>" not in form.pattern:  # some programs also log each request's start, with no status or duration
        is_bare = (pl.col("status") == NO_STATUS) & pl.col("seconds").is_null()
        requests = requests.filter(~is_bare | (is_bare.mean() < FEWEST_STARTS))
    time = pl.coalesce(start, time if form.dated_at_start else _start_before(time))
    return requests.drop_nulls(["route", "status"]).with_columns(time=time)


def requests_in(lines: pl.DataFrame) -> pl.DataFrame:
    """Return the lines that are requests, with what each says. `lines` have a `head`, a `time` and `is_chosen`."""
    rest = lines.filter(~pl.col("head").str.contains(_OUTGOING))
    matched = []
    # The patterns that look for a request line are the slowest, and many logs have none.
    has_request_lines = rest["head"].str.contains(" HTTP/", literal=True).any()
    for form in (form for form in FORMATS if has_request_lines or HTTP_LINE not in form.pattern):
        if rest.is_empty():
            break
        matches = rest["head"].str.contains(form.pattern)
        if matches.any():
            matched.append(_in_format(rest.filter(matches), form))
            rest = rest.filter(~matches)
    return pl.concat(matched) if matched else lines.clear()


def _lines_to_try(records: pl.DataFrame) -> pl.DataFrame:
    """Return as `head` the lines that may be requests: each record's first, and any later one that is an outcome."""
    text = pl.col("text")
    records = records.drop_nulls("time")
    heads = records.with_columns(head=text.str.splitn("\n", 2).struct[0])
    later = records.filter(text.str.contains(UNTIMED_OUTCOME)).with_columns(head=text.str.split("\n").list.slice(1))
    later = later.with_columns(line=pl.int_ranges(pl.col("line") + 1, pl.col("line") + 1 + pl.col("head").list.len()))
    lines = pl.concat([heads, later.explode("head", "line", empty_as_null=False)])
    return lines.filter(pl.col("head").str.contains(ANY_FORMAT))


def _matches_any(patterns: Sequence[str | None]) -> pl.Expr:
    return pl.any_horizontal(pl.lit(False), *(pl.col("text").str.contains(pattern) for pattern in patterns if pattern))


def _with_the_users_patterns(requests: pl.DataFrame, logs: Logs) -> pl.DataFrame:
    """Keep the requests that the user's `success` pattern chooses, and mark those that `failure` does as failed."""
    is_marked = pl.col("is_marked_failed")
    if not logs.success:
        return requests.with_columns(says_failed=pl.when(is_marked).then(True))
    # The user says that these requests use the connection, even if they were redirected or refused.
    went_wrong = is_marked | answer_of(pl.col("status")).is_in([Answer.FAILED.value, Answer.UNANSWERED.value])
    return requests.filter(pl.col("is_chosen") | went_wrong).with_columns(
        says_failed=pl.when(is_marked).then(True).when(~went_wrong).then(False)
    )


def take_requests(records: pl.DataFrame, logs: Logs) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return observations of the requests, and the records that may still hold an error.

    Among those records, `is_request` marks the ones that are requests too.
    """
    lines = _lines_to_try(records)
    found = requests_in(
        lines.with_columns(is_chosen=_matches_any([logs.success]), is_marked_failed=_matches_any([logs.failure]))
    )
    if found.is_empty():
        return NO_OBSERVATIONS, records.with_columns(is_request=False)
    kept = found.filter(
        ~_matches_any([signature.pattern for signature in logs.signatures if signature.kind == "ignore"])
    )
    is_half = pl.col("pair_id").is_not_null()
    # The user's patterns may match either line of a pair.
    joined, left_over = join_pairs(kept.filter(is_half), either=("is_chosen", "is_marked_failed"))
    requests = _with_the_users_patterns(pl.concat([kept.filter(~is_half), joined]), logs)
    user_patterns = [signature.pattern for signature in logs.signatures]
    may_hold_error = _matches_any([_MAY_HOLD_AN_ERROR, *user_patterns])
    records = records.with_columns(
        is_request=pl.struct("source", "line").is_in(found.select(pl.struct("source", "line")).to_series().implode())
    )
    observed = pl.concat([request_observations(requests), half_observations(left_over)])
    return observed, records.filter(~pl.col("is_request") | may_hold_error)


def _seconds_of(stamps: pl.Series) -> pl.Series:
    """Convert common-log timestamps to seconds since 1970.

    Many lines share a minute, so each minute is parsed only once.
    """
    distinct = stamps.rle().struct["value"]
    minutes = distinct.str.head(len("[02/Nov/2026:08:51")) + distinct.str.tail(len(" -0300] "))
    parsed = minutes.str.to_datetime("[%d/%b/%Y:%H:%M %z] ", time_unit="ms", strict=False).cast(pl.Int64) / 1000
    seconds = distinct.str.slice(len("[02/Nov/2026:08:51:"), 2).cast(pl.Int64, strict=False)
    return plausible(parsed + seconds).gather(stamps.rle_id())


def _is_common(line: str) -> bool:
    """Return whether a line is a request in the common log format, and in no more specific one."""
    form = next((form for form in FORMATS[: FORMATS.index(COMMON) + 1] if re.search(form.pattern, line)), None)
    return form is COMMON and re.search(rf'[0-9]{{4}}\] "{METHOD} /', line) is not None


def take_common_requests(lines: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return most of the requests in a common-format access log, and the other lines.

    This is a fast path: it splits each line at its quotes instead of trying every format.
    """
    step = (len(lines) // SAMPLED_LINES) | 1  # odd, so never 0, and lines that alternate are both seen
    sample = lines["text"].gather_every(step).str.head(2000)
    is_worth_it = len(lines) >= FEWEST_FOR_BULK and sum(map(_is_common, sample)) >= BULK_SHARE * len(sample)
    if not is_worth_it:
        return pl.DataFrame(), lines
    before, request, answer, _, _, agent, tail = lines["text"].str.splitn('"', 7).struct.unnest()
    durations = [pattern for pattern in COMMON_DURATIONS if sample.str.contains(pattern).any()]
    parts = lines.select("line", "source").with_columns(
        *_groups_in(lines["text"], durations).select(**_durations()),
        time=_seconds_of(before.str.tail(len("[02/Nov/2026:08:51:25 -0300] "))),
        request=request,
        status=answer.str.slice(1, 3).cast(pl.Int16, strict=False),
        bytes=answer.str.slice(5).str.splitn(" ", 2).struct[0],
        address=before.str.splitn(" ", 2).struct[0],
        agent=agent,
        has_an_error=tail.str.contains(_MAY_HOLD_AN_ERROR).fill_null(False),
    )
    is_plain = pl.all_horizontal(pl.col("time", "status").is_not_null(), pl.col("request").str.contains(f"^{METHOD} /"))
    plain = parts.select((is_plain & ~pl.col("has_an_error")).fill_null(False)).to_series()
    # A traceback gets its time from the lines around it, so a request next to any other line is left in place.
    in_bulk = plain & plain.shift(1, fill_value=False) & plain.shift(-1, fill_value=False)
    method, path = (pl.col("request").str.splitn(" ", 3).struct[place] for place in (0, 1))
    requests = parts.filter(in_bulk).with_columns(method=method, path=path, time=_start_before(pl.col("time")))
    requests = requests.with_columns(**route_columns(pl.col("path"), pl.col("agent")))
    kept = requests.select("source", *request_columns(requests), format=pl.lit(COMMON.name, pl.Categorical))
    return kept, lines.filter(~in_bulk)
