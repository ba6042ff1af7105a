"""Builds services from a table with one row for each attempt: an export, a query or a DataFrame."""

import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import xxhash
from msgspec import structs

from idlegap.core.case import Case
from idlegap.core.errors import FaultyTableError, IdlegapError
from idlegap.core.period import Period
from idlegap.core.status import Unchecked
from idlegap.io.tables.table import TOTALS, Table
from idlegap.io.tables.time_columns import seconds_of, timestamp_texts
from idlegap.logs.answers import HAS_FAILED
from idlegap.logs.attempts import FEWEST_REPEATS, Error, FailedAttempt, Repeated, Service
from idlegap.logs.coverage import is_a_quiet_night, log_gaps_in, missing_data_in, without
from idlegap.logs.events import LogRead
from idlegap.logs.observations import Kind, LogFingerprint
from idlegap.logs.parsing.classify import classify_texts
from idlegap.logs.parsing.error_text import template_of
from idlegap.logs.request_blocks import Requests
from idlegap.logs.request_rows import request_columns
from idlegap.logs.routes import PROBES, route_columns
from idlegap.logs.services.episodes import episodes_in
from idlegap.logs.services.errors import NO_ERROR_LOGGED, failed_attempt
from idlegap.logs.services.outcomes import http_statuses, outcomes_of
from idlegap.logs.services.request_table import attempts_in
from idlegap.logs.services.table_columns import (
    client_columns,
    columns_with_words,
    durations_of,
    joined,
    sampled_rows,
    sizes_of,
)
from idlegap.logs.services.warnings import MOST_WORDINGS
from idlegap.logs.traffic import Traffic

# Words in column headings, in English, Portuguese and Spanish.
_TIME = ("@timestamp", "timestamp", "time", "ts", "started_at", "start_time", "start", "created_at", "logged_at", "at")
_ERROR = {"error", "errors", "exception", "err", "erro", "excecao", "excepcion", "stacktrace", "traceback", "reason"}
_MESSAGE = {"message", "msg", "mensagem", "mensaje"}
_ROUTE = {"path", "url", "uri", "route", "endpoint", "resource", "transaction", "request"}
_ADDRESS, _AGENT = {"ip", "addr", "address", "clientip", "remoteaddress"}, {"agent", "useragent", "ua"}
_SERVICE = ("service", "service.name", "service_name", "servico", "servicio")
MOST_SERVICES = 200


def _times(table: Table, case: Case, zone: ZoneInfo, is_of_requests: bool) -> pl.Series:
    named = case.attempts.time
    stamps, _ = timestamp_texts(table, (table.column(named, "--time-column"),) if named else _TIME, "--time-column")
    stamps = stamps.set(stamps.str.contains(f"^(?:{TOTALS})$"), "")
    if not stamps.str.contains(r":|[0-9] ?h|^[0-9.]{7,}").any():
        raise IdlegapError(
            f"{table.name}: its times have no time of day. Name the column that has, with --time-column."
        )
    try:
        return seconds_of(stamps, zone, case.date_order, table.name)
    except IdlegapError as error:
        raise (FaultyTableError(str(error)) if is_of_requests else error) from None


def _rows(table: Table, case: Case, zone: ZoneInfo) -> pl.DataFrame:
    settings = case.attempts
    errors = [table.column(settings.error, "--error-column")] if settings.error else columns_with_words(table, _ERROR)
    failed, outcome_column = outcomes_of(table, settings.failed, errors)
    errors = [name for name in errors or columns_with_words(table, _MESSAGE) if _has_words(table, name)]
    hosts, workers = client_columns(table, settings.client)
    routes = [name for name in columns_with_words(table, _ROUTE) if table.frame[name].str.contains("/").any()]
    status = http_statuses(table, outcome_column)
    is_by_status = status.name == outcome_column

    def first_with(words: set[str]) -> pl.Expr:
        return joined(columns_with_words(table, words)[:1])

    with ThreadPoolExecutor(1) as pool:  # the times take as long as the other two
        times = pool.submit(_times, table, case, zone, is_of_requests=status.count() > 0)
        seconds, own = durations_of(table), table.with_plain_numbers().frame.to_struct()
    rows = table.frame.select(
        time=times.result(),
        says_failed=failed.set(status.is_not_null() & is_by_status, None),
        outcome=table.frame[outcome_column],
        status=status,
        seconds=seconds,
        bytes=sizes_of(table),
        is_sampled=sampled_rows(table),
        host=joined(hosts, " "),
        worker=joined(workers, " "),
        method=first_with({"method", "verb"}),
        address=first_with(_ADDRESS),
        agent=first_with(_AGENT),
        error=joined(errors, ": "),
        path=joined(routes[:1]).str.replace("^[a-z]+://[^/]*", ""),
        service=joined([name for name in _SERVICE if name in table.types][:1]),
        own=own,
    ).with_row_index("line", offset=1)
    rows = rows.with_columns(**route_columns(pl.col("path"), pl.col("agent"))).drop("path")
    rows = rows.with_columns(*request_columns(rows.columns), pl.col("host", "service", "outcome").cast(pl.Categorical))
    if not settings.failed:
        rows = _with_dead_connections(rows, case)
    timeless = rows.filter(pl.col("time").is_null(), HAS_FAILED)
    if len(timeless):
        raise FaultyTableError(
            f"{table.name}: row {timeless['line'][0]} is of a failure, and has no time that can be right."
        )
    return rows.drop_nulls("time")


def _with_dead_connections(rows: pl.DataFrame, case: Case) -> pl.DataFrame:
    """Mark a row as failed if its error is a dead connection, whatever its outcome column says."""
    texts = rows.select(pl.col("error").filter(~HAS_FAILED)).to_series().drop_nulls().unique()
    dead = classify_texts(texts, case.logs).filter(pl.col("kind") == Kind.DEAD)
    is_dead = pl.col("error").is_in(texts.gather(dead["line"]).to_list())
    return rows.with_columns(says_failed=pl.when(is_dead).then(True).otherwise("says_failed"))


def _has_words(table: Table, name: str) -> bool:
    """Return whether a column holds text, and not just yes/no flags."""
    values = table.frame[name].drop_nulls()
    return not values.str.contains(r"(?i)^\s*(?:true|false|yes|no|[01](?:\.0)?|)\s*$").all()


def _in_order(rows: pl.DataFrame) -> pl.DataFrame:
    """Return the rows in time order.

    The order within one second decides which attempt came first after a pause, so it must not depend on the outcomes.
    An unsorted table may be grouped by outcome, so it is shuffled before it is sorted.
    """
    steps = rows["time"].diff().drop_nulls()
    forwards, backwards = (steps > 0).sum(), (steps < 0).sum()
    if not backwards:
        return rows
    if not forwards:  # newest first, as Kibana exports
        return rows.reverse()
    return rows.sample(fraction=1, shuffle=True, seed=0).sort("time", maintain_order=True)


def _failures(failed: pl.DataFrame, case: Case) -> list[FailedAttempt]:
    """Return a failed attempt for each row, classifying each distinct error text once."""
    texts = failed["error"].drop_nulls().unique(maintain_order=True)
    classified = classify_texts(texts, case.logs).with_columns(client=pl.lit(""), file=pl.lit(""), time=0.0)
    by_text = {texts[episode.line]: failed_attempt(episode, is_attempt=True) for episode in episodes_in(classified)}
    failures = []
    for time, name, line, text, outcome, backend in failed[
        "time", "file", "line", "error", "outcome", "backend"
    ].rows():
        example = by_text.get(text)
        if example:
            failure = structs.replace(example, time=time, file=name, line=line, is_database_error=True)
            if backend and failure.error.dead_connection:  # a span names its peer
                failure = structs.replace(failure, error=structs.replace(failure.error, backend=backend))
        else:
            word = outcome if re.fullmatch(r"\w+", outcome or "") else ""
            failure = FailedAttempt(time, NO_ERROR_LOGGED, name, line, word)
        failures.append(failure)
    return failures


def _warnings(rows: pl.DataFrame, case: Case) -> Iterator[Repeated]:
    """Yield each kind of error that rows have although they did not fail."""
    noted = rows.filter(~HAS_FAILED & pl.col("error").is_not_null()).with_columns(template=template_of(pl.col("error")))
    for alike in sorted(noted.partition_by("template"), key=len, reverse=True)[:MOST_WORDINGS]:
        if len(alike) >= FEWEST_REPEATS:
            (example,) = _failures(alike.head(1), case)
            error = Error("oddity", example.error.template, example.error.subject, symptom="warning")
            lines = alike["time", "file", "line"].rows()
            yield Repeated.of([FailedAttempt(time, error, file, line, example.text) for time, file, line in lines])


def _services(name: str, rows: pl.DataFrame, case: Case, covered: np.ndarray) -> Iterator[Service]:
    """Yield the service that these rows are for. Its health checks and static files form another if any failed."""
    rows = rows.with_columns(request_columns(rows.columns))
    failed = rows.with_row_index().filter(HAS_FAILED)
    failures = dict(zip(failed["index"], _failures(failed, case), strict=True))
    found = attempts_in(
        Requests.of(rows),
        np.arange(len(rows), dtype=np.int32),
        failures,
        "table",
        bool(rows["is_dated_at_start"].all()),
    )
    if found.attempts.successes_from:
        times = rows["time"].to_numpy()
        missing = missing_data_in(times, case.zone)
        # A table has no rotation that could be lost. Only health checks show that a night was not just quiet.
        if not (rows["route"] == PROBES).any():
            missing = missing[[not is_a_quiet_night(start, end, times, case.zone) for start, end in missing]]
        covered = without(covered, missing)
    blind, is_sampled = log_gaps_in(covered), bool(rows["is_sampled"].any())
    if len(found.attempts.time):
        attempts = replace(found.attempts, blind_spans=blind)
        yield Service(name, (attempts,), covered, is_sampled=is_sampled, warnings=tuple(_warnings(rows, case)))
    if found.probes:
        probes = replace(found.probes, blind_spans=blind)
        yield Service(f"{name} / {PROBES}", (probes,), covered, is_sampled=is_sampled, is_of_probes=True)


def read_attempts(table: Table, case: Case, zone: ZoneInfo) -> pl.DataFrame:
    """Return the table's attempts in time order.

    `_rows` names most of the columns. `origin` starts the name of each service.
    """
    rows = _in_order(_rows(table, case, zone))
    if rows.is_empty():
        raise IdlegapError(f"{table.name}: it lists no attempts.")
    if rows["service"].n_unique() > MOST_SERVICES:
        raise IdlegapError(f"{table.name}: it names more services than the limit of {MOST_SERVICES}. Export fewer.")
    name, no_backend = pl.lit(table.origin.name, pl.Categorical), pl.lit(None, pl.Categorical)
    # A table does not say whether its times are starts or ends.
    return rows.with_columns(file=name, origin=name, backend=no_backend, is_dated_at_start=False, is_recovered=False)


def pooled(tables: Sequence[pl.DataFrame], name: str) -> pl.DataFrame:
    """Return the attempts of several hosts' tables as one. A row that names no host gets its file's name."""
    rows = pl.concat(tables).with_columns(pl.col("host").fill_null(pl.col("file")), origin=pl.lit(name, pl.Categorical))
    return rows.sort("time", maintain_order=True)


def with_table(traffic: Traffic, rows: pl.DataFrame, case: Case, period: Period | None) -> Traffic:
    """Return `traffic` with the services of a table of attempts added.

    `rows` come from `read_attempts`. With a period, anything after its end is ignored.
    """
    if rows.is_empty():
        return traffic
    until = period.end.timestamp() if period else np.inf
    last = min(rows["time"][-1], until)  # a table that continues past the period covers its quiet end too
    rows = rows.head(int(rows["time"].search_sorted(until, "left")))
    if rows.is_empty():
        return traffic
    span = Period.of_seconds(rows["time"][0], last, case.zone)
    covers = (
        Period(min(span.start, traffic.covers.start), max(span.end, traffic.covers.end)) if traffic.covers else span
    )
    read = LogRead(LogFingerprint(xxhash.xxh3_64_hexdigest(str(span.start).encode()), len(rows)), span)
    services = list(traffic.services)
    for own in rows.partition_by("service") if rows["service"].n_unique() > 1 else [rows]:
        name = " / ".join(filter(None, (own["origin"][0], own["service"][0])))
        services += _services(name, own, case, np.array([[rows["time"][0], last]]))
    unchecked = traffic.unchecked
    if without_outcome := len(rows.filter(pl.col("says_failed").is_null(), pl.col("status").is_null())):
        unchecked = (*unchecked, Unchecked("no_outcome", rows["file"][0], without_outcome))
    return replace(
        traffic,
        services=tuple(services),
        covers=covers,
        recovered=traffic.recovered + int(rows["is_recovered"].sum()),
        logs_read=(*traffic.logs_read, read),
        unchecked=unchecked,
    )
