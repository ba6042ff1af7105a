"""Fetches requests one by one: the unusual ones, or all of them where they are few."""

from collections.abc import Mapping
from typing import Any
from zoneinfo import ZoneInfo

import polars as pl

from idlegap.core.case import LogFields
from idlegap.io.index.client import Hit, SearchIndex
from idlegap.io.json_text import parse_json
from idlegap.io.tables.as_text import text_of
from idlegap.io.tables.nested import flat_records
from idlegap.io.tables.time_columns import seconds_of
from idlegap.logs.answers import NO_STATUS
from idlegap.logs.request_index.queries import ADDRESS, AGENT, METHOD, SIZE, START, Query, RequestFields
from idlegap.logs.routes import route_columns

LONG_WAIT_SECONDS = 1.5
_ERROR_PARTS = ("error.type", "error.message", "error.stack_trace")
_NAMES = {"method": METHOD, "agent": AGENT, "address": ADDRESS, "bytes": SIZE, "start": START, "module": "event.module"}


def _field_names(fields: RequestFields, names: LogFields) -> dict[str, str]:
    """Return the field from which each column is read."""
    path = (fields.path or names.path).removesuffix(".keyword")
    columns = {"time": names.time, "status": names.status, "path": path, "duration": names.duration}
    return columns | {"worker": names.host, "service": names.service} | _NAMES | {name: name for name in _ERROR_PARTS}


def field_values(hit: Hit, index_name: str) -> dict[str, Any]:
    """Return a document's values by their dotted names.

    A field may be an alias, as in Elastic's mapping for OpenTelemetry. Then only the hit's `fields` have it.
    """
    (values,) = flat_records([parse_json(bytes(hit.source), index_name)])
    return {name: listed[0] for name, listed in hit.fields.items()} | values


def _as_requests(hits: list[Hit], names: Mapping[str, str], place: str) -> pl.DataFrame:
    """Convert documents to requests. `logged` is the document's own time, and `time` the request's start."""
    records = [field_values(hit, place) for hit in hits]
    documents = pl.DataFrame(
        pl.Series(column, [text_of(record.get(name)) for record in records], pl.String)
        for column, name in names.items()
    )
    logged, start = (
        seconds_of(documents[name].fill_null(""), ZoneInfo("UTC"), None, place) for name in ("time", "start")
    )
    seconds = pl.col("duration").cast(pl.Float64, strict=False) / 1e9
    heading = pl.concat_str(_ERROR_PARTS[:2], separator=": ", ignore_nulls=True)
    error = pl.concat_str(heading, _ERROR_PARTS[2], separator="\n", ignore_nulls=True)
    # Filebeat's HAProxy module dates a request from its start.
    start_time = pl.coalesce("start", pl.when(pl.col("module") == "haproxy").then("logged"), pl.col("logged") - seconds)
    return (
        documents.with_columns(logged=logged, start=start)
        .select(
            *("logged", "worker", "service", "method", "address", "agent"),
            **route_columns(pl.col("path").fill_null("/"), pl.col("agent")),
            # The counted requests keep their documents' times, so a quick one that is fetched must too.
            time=pl.when(seconds >= LONG_WAIT_SECONDS).then(start_time).otherwise("logged"),
            status=pl.col("status").cast(pl.Int16, strict=False).fill_null(NO_STATUS).clip(NO_STATUS),
            seconds=seconds,
            bytes=pl.col("bytes").cast(pl.Float64, strict=False),
            error=error.str.strip_chars().replace("", None),
            stands_for=pl.lit(1, pl.Int64),
        )
        .drop_nulls("logged")
    )


def _search(query: Query, names: Mapping[str, str]) -> dict[str, Any]:
    return {"query": query, "_source": [names["time"], *_ERROR_PARTS], "fields": list(names.values())[1:]}


def fetch_requests(index: SearchIndex, query: Query, fields: RequestFields, names: LogFields) -> pl.DataFrame:
    """Return a row for each request that matches the query."""
    columns = _field_names(fields, names)
    frames = index.read(_search(query, columns), lambda hits: _as_requests(hits, columns, index.name))
    return pl.concat([_as_requests([], columns, index.name), *frames]).sort("logged", "worker", maintain_order=True)


def fetch_sample(index: SearchIndex, query: Query, fields: RequestFields, names: LogFields, size: int) -> pl.DataFrame:
    """Return a random sample of the requests that match the query."""
    columns = _field_names(fields, names)
    at_random = {
        "function_score": {"query": query, "random_score": {"seed": 1, "field": "_seq_no"}, "boost_mode": "replace"}
    }
    return _as_requests(index.hits({**_search(at_random, columns), "size": size}), columns, index.name)
