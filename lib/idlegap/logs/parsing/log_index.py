"""Reads logs from a search index. The cluster filters the lines, which are then parsed like a file's."""

from contextlib import closing
from datetime import timedelta
from typing import Any

import polars as pl
import xxhash

from idlegap.core.case import Case
from idlegap.core.errors import IdlegapError
from idlegap.core.inputs import Input
from idlegap.core.period import Period
from idlegap.io.index.client import Hit, SearchIndex
from idlegap.io.json_text import parse_json
from idlegap.io.tables.table import field_of
from idlegap.logs.answers import Answer, answer_of
from idlegap.logs.observations import LogFile, LogFingerprint, request_observations
from idlegap.logs.parsing import filebeat
from idlegap.logs.parsing.layouts import Clock
from idlegap.logs.parsing.rotation import client_name
from idlegap.logs.parsing.timed_rows import observe_timed_lines
from idlegap.logs.request_index.queries import Query, all_of, none_of, request_fields
from idlegap.logs.request_index.reader import requests_by_service

_ROUTINE = ("INFO", "DEBUG", "TRACE")
# A line at a routine level is fetched only if it has one of these phrases. All other lines are always fetched.
_WANTED = (
    *("logstash.inputs.jdbc", "jdbc", "Executing JDBC query", "Starting Logstash", "Pipeline started"),
    *("Start completed", "Server startup", "Booting worker", "Application started", "in seconds", "JVM running"),
    *("process running", "ready", "Exception", "error", "connection", "failed", "failure", "Retrying"),
    *("WARN", "WARNING", "FATAL", "SEVERE", "CRITICAL", "Starting gunicorn", "Started server process"),
    *("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"),
    *("Completed", "Task", "request", "request_started", "request_finished", "request_failed"),
)
_COLUMNS = ("time", "message", "host", "file", "offset")


def _within(case: Case, period: Period | None) -> Query:
    """Return the query for the period and the days before it."""
    if period is None:
        return all_of()
    start = period.start - timedelta(days=case.logs.look_back_days)
    span = {"gte": start.isoformat(), "lt": period.end.isoformat(), "format": "strict_date_optional_time"}
    return {"range": {case.logs.fields.time: span}}


def _requests_as_log(label: str, requests: pl.DataFrame, clock: Clock, case: Case) -> LogFile:
    """Return one service's requests as a parsed log. Their errors are parsed as lines of it."""
    requests = requests.sort("time", maintain_order=True).with_row_index("line", offset=1)
    tables = [request_observations(requests.with_columns(source=pl.lit(None, pl.String), format=pl.lit(label)))]
    errors = requests.filter(answer_of(pl.col("status")) == Answer.FAILED).drop_nulls("error").sort("logged")
    if len(errors):
        time = (pl.col("logged") * 1e3).round().cast(pl.Int64).cast(pl.Datetime("ms", "UTC"))
        tables.append(observe_timed_lines(errors.select(time=time, message="ERROR " + pl.col("error")), clock, case))
    fingerprint = LogFingerprint(xxhash.xxh3_64_hexdigest(label.encode()), int(requests["stands_for"].sum()))
    return LogFile(label, label, fingerprint, pl.concat(tables), clock.service)


def _search(case: Case, query: Query) -> dict[str, Any]:
    """Return the search request for those log lines, among the documents that match `query`, that a diagnosis needs."""
    fields, filters = case.logs.fields, [query]
    # The cluster cannot evaluate the user's own patterns, which may match any line, so then every line is fetched.
    # The same goes for event.original, which ECS stores but does not index.
    if not (case.logs.success or case.logs.failure or case.logs.signatures or fields.message == "event.original"):
        routine = [{"match_phrase": {fields.message: word}} for word in _ROUTINE]
        wanted = [{"match_phrase": {fields.message: word}} for word in _WANTED]
        wanted.append({"exists": {"field": filebeat.LOGGER}})  # Filebeat took level and logger out of the message
        filters.append({"bool": {"should": [*wanted, {"bool": {"must_not": routine}}], "minimum_should_match": 1}})
    source = [*(getattr(fields, name) for name in _COLUMNS), *filebeat.FIELDS]
    return {"query": {"bool": {"filter": filters}}, "_source": source, "fields": [fields.message, fields.host]}


def read_log_index(url: str, clock: Clock, case: Case, period: Period | None) -> tuple[list[LogFile], Input]:
    """Return one parsed log for each host and file in the index, and a record of the index as an input."""
    paths = [getattr(case.logs.fields, name) for name in _COLUMNS]

    def convert(hits: list[Hit]) -> pl.DataFrame:
        documents = [parse_json(bytes(hit.source), index.name) for hit in hits]
        values = {
            # An alias, as in Elastic's mapping for OpenTelemetry, is only among a hit's `fields`.
            name: [
                field_of(one, path) or next(iter(hit.fields.get(path, ())), None)
                for hit, one in zip(hits, documents, strict=True)
            ]
            for name, path in zip(_COLUMNS, paths, strict=True)
        }
        parts = zip(documents, values["time"], values["message"], strict=True)
        values["message"] = [
            filebeat.rebuilt_line(document, time, message) or message for document, time, message in parts
        ]
        return pl.DataFrame(
            pl.Series(name, column_values, pl.String, strict=False) for name, column_values in values.items()
        )

    # Old log indexes are routinely closed, so they are skipped. If one was needed, it shows as a log gap.
    with closing(SearchIndex(url, case, include_closed=False)) as index:
        query, log_files, digest = _within(case, period), [], xxhash.xxh3_128()
        # The user's own patterns are about the lines, so with those the lines are read.
        has_patterns = case.logs.success or case.logs.failure
        if not has_patterns and (fields := request_fields(index, case.logs.fields)):
            for service, requests in requests_by_service(index, query, fields, case.logs.fields):
                digest.update(requests["time"].sort().to_numpy().tobytes())
                log_files.append(_requests_as_log(f"{index.index}/{service or 'requests'}", requests, clock, case))
            query = all_of(query, none_of(fields.is_a_request))
        frames = index.read(_search(case, query), convert)
    frames = [frame.drop_nulls("message") for frame in frames]
    frames = [frame for frame in frames if len(frame)]
    if not (frames or log_files):
        raise IdlegapError(f"{index.name}: it holds no log lines for the period. Check [logs.fields] in case.toml.")
    lines = pl.concat([convert([]), *frames]).with_columns(
        pl.col("host", "file").fill_null(""), pl.col("offset").cast(pl.Int64, strict=False)
    )
    for (host, file), file_lines in sorted(lines.partition_by("host", "file", as_dict=True).items()):
        label = f"{index.index}/{host}/{str(file).lstrip('/')}"
        file_lines = file_lines.sort("time", "offset", maintain_order=True)
        digest.update(file_lines["message"].hash().to_numpy().tobytes())
        try:
            table = observe_timed_lines(file_lines, clock, case, prefer_own_times=True)
        except IdlegapError as error:
            raise IdlegapError(f"{label}: {error}") from None
        # The first line depends on the query, so the fingerprint hashes the log's name instead.
        fingerprint = LogFingerprint(xxhash.xxh3_64_hexdigest(label.encode()), len(file_lines))
        log_files.append(LogFile(label, client_name(label), fingerprint, table, clock.service, f"{index.index}/{file}"))
    return log_files, Input(index.index, digest.hexdigest())
