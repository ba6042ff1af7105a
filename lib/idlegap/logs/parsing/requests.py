"""Parses the lines of access logs into requests."""

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from functools import reduce
from operator import and_

import polars as pl

from idlegap.core.case import Logs
from idlegap.core.patterns import any_matches, with_ascii_boundaries
from idlegap.logs.answers import NO_STATUS, Answer, answer_of
from idlegap.logs.durations import UNIT_NAMES, seconds_in, without_commas
from idlegap.logs.observations import NO_OBSERVATIONS, request_observations
from idlegap.logs.parsing.fields import DURATION_GROUPS, field_of, fields_of, groups_in
from idlegap.logs.parsing.pairs import half_observations, join_pairs
from idlegap.logs.parsing.request_formats import (
    ANY_FORMAT,
    FORMATS,
    HTTP_LINE,
    OUTGOING,
    UNTIMED_OUTCOME,
    RequestFormat,
)
from idlegap.logs.parsing.templates import Template, templates_for
from idlegap.logs.request_rows import request_columns
from idlegap.logs.routes import PROBES, route_columns

_GROUPS = (
    *("method", "path", "task", "id", "status", "worker", "start", "bytes", "address", "agent"),
    *DURATION_GROUPS,
)
_NAMES_AN_ERROR = r"Error|Exception|[ \"]err(?:or)?[\"=]"

FEWEST_FOR_A_TEMPLATE = 2000  # records; fewer are searched sooner than a template is learned
SAMPLED_LINES, LONGEST_SAMPLED = 48, 2000
LONGEST_SECONDS = 1e8  # of a request; a larger number under a name such as request_time is a time since 1970
MOST_UNPAIRED = 0.2  # of a format's lines; by so many, the starts and the outcomes may be out of step

Fields = tuple[RequestFormat, pl.DataFrame]  # some lines of one format, with a column for each field that they have


def usual_templates(records: pl.DataFrame) -> list[Template]:
    """Return the templates of the common layouts among these records."""
    if len(records) < FEWEST_FOR_A_TEMPLATE:
        return []
    text = pl.col("text")
    sample = records.select(text.sample(SAMPLED_LINES, with_replacement=True, seed=0)).filter(
        text.str.len_bytes() < LONGEST_SAMPLED, text.str.contains(ANY_FORMAT), ~text.str.contains("\n")
    )
    return templates_for(sample["text"].to_list())


def _by_templates(records: pl.DataFrame, templates: Sequence[Template]) -> tuple[list[Fields], pl.DataFrame]:
    """Return the fields of the records that fit these templates, and the other records."""
    found = []
    for template in templates:
        fields, fits = template.read(records["text"])
        found.append((template.form, records.with_columns(*fields, head="text").filter(fits)))
        records = records.filter(~fits)
    return found, records


def _fields_in(text: pl.Series, form: RequestFormat) -> list[pl.Series]:
    """Return a column for each field that is found, with what the first pattern that has its group captured."""
    groups: dict[str, pl.Series] = {}
    is_found: dict[str, pl.Series] = defaultdict(lambda: pl.repeat(False, len(text), eager=True))
    for pattern in form.patterns(lambda pattern: any_matches(text, with_ascii_boundaries(pattern))):
        wanted = [is_found[field] for field in fields_of(pattern)]
        lacking = text.set(reduce(and_, wanted), None) if wanted else text.clear()
        if lacking.count() and any_matches(lacking, with_ascii_boundaries(pattern)):
            for group in groups_in(lacking, pattern):
                groups[group.name] = groups.get(group.name, group).fill_null(group)
                is_found[field_of(group.name)] |= group.is_not_null()
    return list(groups.values())


def _by_formats(lines: pl.DataFrame) -> Iterator[Fields]:
    """Yield the fields of the lines whose `head` is in each format."""
    rest = lines.filter(pl.col("head").str.contains(ANY_FORMAT)).filter(~pl.col("head").str.contains(OUTGOING))
    # The patterns that look for a request line are the slowest, and many logs have none.
    has_request_lines = rest["head"].str.contains(" HTTP/", literal=True).any()
    for form in (form for form in FORMATS if has_request_lines or HTTP_LINE not in form.pattern):
        if rest.is_empty():
            break
        matches = rest["head"].str.contains(with_ascii_boundaries(form.pattern))
        if matches.any():
            own, rest = rest.filter(matches), rest.filter(~matches)
            yield form, own.hstack(_fields_in(own["head"], form))


def _durations(groups: Container[str]) -> dict[str, pl.Expr]:
    """Return a request's `seconds`, from whichever of these groups holds them. AWS gives -1 where it has none."""
    seconds_by_group = {name: pl.col(name).cast(pl.Float64, strict=False) * unit for name, unit in UNIT_NAMES.items()}
    seconds_by_group["duration"] = seconds_in(pl.col("duration"))
    present = (seconds for name, seconds in seconds_by_group.items() if name in groups)  # even nulls take time
    seconds, bare = pl.coalesce(*present, pl.lit(None, pl.Float64)), pl.col("bare").cast(pl.Float64)
    return {
        "seconds": pl.when(seconds.is_between(0, LONGEST_SECONDS)).then(seconds).otherwise(bare),
        "lacks_unit": seconds.is_null() & bare.is_not_null(),
    }


def _start_before(end: pl.Expr) -> pl.Expr:
    """Return when a request began. Whole seconds stay whole, so that requests in one second keep their order."""
    seconds = pl.when(~pl.col("lacks_unit")).then("seconds")
    return end - pl.when(end == end.floor()).then(seconds.round()).otherwise(seconds).fill_null(0)


def _without_starts(requests: pl.LazyFrame) -> pl.LazyFrame:
    """Drop the lines with no status and no duration, if they are starts: about one comes with each other line.

    Otherwise they are requests that got no answer, as in an outage.
    """
    is_bare = (pl.col("status") == NO_STATUS) & pl.col("seconds").is_null()
    ahead = (2 * is_bare.cast(pl.Int32) - 1).sort_by("line").cum_sum()
    keep_in_step = (ahead.abs().max() <= MOST_UNPAIRED * pl.len()).over("source")
    return requests.filter(~(is_bare & keep_in_step))


def _in_format(lines: pl.LazyFrame, form: RequestFormat) -> pl.DataFrame:
    """Return the requests, or the halves of requests, that the fields of these lines describe."""
    time, text, head = pl.col("time"), pl.col("status"), pl.col("head")
    start = pl.col("start").str.to_datetime("%Y-%m-%dT%H:%M:%S%.fZ", time_unit="us", strict=False).cast(pl.Int64) / 1e6
    status = pl.when(text.is_not_null()).then(text.cast(pl.Int16, strict=False).fill_null(NO_STATUS).clip(NO_STATUS))
    requests = lines.with_columns(**route_columns(pl.col("path"), head))
    is_a_chosen_probe = pl.col("is_chosen") & (pl.col("route") == PROBES)
    pair_id = pl.struct("worker", "id").hash() if form.is_half else pl.lit(None, pl.UInt64)
    requests = requests.with_columns(
        format=pl.lit(form.name.partition(", a")[0], pl.Categorical),  # the halves of a request are one format
        seconds=pl.coalesce(pl.when(time > start).then(time - start), "seconds"),
        status=pl.coalesce(status, pl.lit(form.status, pl.Int16)),
        route=pl.when(is_a_chosen_probe).then(pl.lit("/")).otherwise(pl.coalesce("task", "route")),
        is_dead=head.str.contains(with_ascii_boundaries(dead)) if (dead := form.dead_connection) else pl.lit(False),
        pair_id=pair_id,
    )
    if form.is_half:
        requests = requests.filter(pl.col("route").is_not_null() | pl.col("status").is_not_null())
    else:
        requests = requests if "(?P<status>" in form.pattern else _without_starts(requests)
        time = pl.coalesce(start, time if form.dated_at_start else _start_before(time))
        requests = requests.drop_nulls(["route", "status"]).with_columns(time=time)
    kept = ("record", "source", "format", "pair_id", "is_chosen", "is_marked_failed", "is_ignored")
    return requests.select(*kept, *request_columns(requests.collect_schema())).collect()


def _requests_from(found: Sequence[Fields], logs: Logs) -> pl.DataFrame:
    """Return the requests that these lines describe, with which of the user's patterns each matches."""
    ignored = [signature.pattern for signature in logs.signatures if signature.kind == "ignore"]
    marks = {
        "is_chosen": _matches_any([logs.success]),
        "is_marked_failed": _matches_any([logs.failure]),
        "is_ignored": _matches_any(ignored),
    }
    requests = []
    for form in dict.fromkeys(form for form, _ in found):
        lines = pl.concat([lines for its_form, lines in found if its_form == form], how="diagonal")
        lines = lines.with_columns(without_commas(lines[name]) for name in DURATION_GROUPS if name in lines.columns)
        absent = {name: pl.lit(None, pl.String) for name in _GROUPS if name not in lines.columns}
        complete = lines.lazy().with_columns(**absent, **marks).with_columns(**_durations(lines.columns))
        requests.append(_in_format(complete, form))
    return pl.concat(requests) if requests else pl.DataFrame()


def statuses_in(lines: Sequence[str]) -> list[int]:
    """Return the status of each request among lines that have no times."""
    frame = pl.DataFrame({"head": lines}, schema={"head": pl.String}).with_row_index("record")
    frame = frame.with_columns(text="head", line="record", time=pl.lit(None, pl.Float64), source=None)
    requests = _requests_from(list(_by_formats(frame)), Logs())
    return requests["status"].drop_nulls().to_list() if len(requests) else []


def _lines_to_try(records: pl.DataFrame) -> pl.DataFrame:
    """Return as `head` the lines that may be requests: each record's first, and any later one that is an outcome.

    Only a first line keeps the number of its `record`.
    """
    text = pl.col("text")
    heads = records.with_columns(head=text.str.splitn("\n", 2).struct[0])
    later = records.filter(text.str.contains(UNTIMED_OUTCOME)).with_columns(head=text.str.split("\n").list.slice(1))
    later = later.with_columns(
        line=pl.int_ranges(pl.col("line") + 1, pl.col("line") + 1 + pl.col("head").list.len()),
        record=pl.lit(None, pl.UInt32),
    )
    return pl.concat([heads, later.explode("head", "line", empty_as_null=False)])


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


def take_requests(
    records: pl.DataFrame, logs: Logs, templates: Sequence[Template]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return observations of the requests, and the records that may still hold an error.

    Among those records, `is_request` marks the ones that are requests too. `templates` are those of the log's start.
    """
    alike, others = _by_templates(records.with_row_index("record").drop_nulls("time").drop("next_time"), templates)
    others = others.filter(pl.col("text").str.contains(ANY_FORMAT))
    in_new_layouts, others = _by_templates(others, usual_templates(others))
    found = _requests_from(
        [*alike, *in_new_layouts, *(_by_formats(_lines_to_try(others)) if len(others) else ())], logs
    )
    if found.is_empty():
        return NO_OBSERVATIONS, records.with_columns(is_request=False)
    kept, is_half = found.filter(~pl.col("is_ignored")), pl.col("pair_id").is_not_null()
    # The user's patterns may match either line of a pair.
    joined, left_over = join_pairs(kept.filter(is_half), either=("is_chosen", "is_marked_failed"))
    requests = _with_the_users_patterns(pl.concat([kept.filter(~is_half), joined]), logs)
    observed = pl.concat([request_observations(requests), half_observations(left_over)])
    is_request = pl.repeat(False, len(records), eager=True).scatter(found["record"].drop_nulls().sort(), True)
    may_hold_an_error = _matches_any(["\n", _NAMES_AN_ERROR, *(signature.pattern for signature in logs.signatures)])
    return observed, records.with_columns(is_request=is_request).filter(~pl.col("is_request") | may_hold_an_error)
