"""Reads OpenTelemetry traces into a table of attempts.

A client span is one use of a connection to one peer, so each peer is a service of its own. Server spans are the
requests that the service itself was sent.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import IO

import polars as pl

from idlegap.core.errors import IdlegapError
from idlegap.core.status import Unchecked
from idlegap.core.threads import map_ahead
from idlegap.logs.answers import FIRST_REFUSAL, FIRST_SERVER_ERROR, HAS_FAILED
from idlegap.logs.attempts import DATABASE, HTTP
from idlegap.logs.parsing.otlp import Span, batches_in
from idlegap.logs.routes import route_columns

_CALLS = {3, 4, "SPAN_KIND_CLIENT", "SPAN_KIND_PRODUCER"}
_KINDS = _CALLS | {2, 5, "SPAN_KIND_SERVER", "SPAN_KIND_CONSUMER"}
_ERROR = (2, "STATUS_CODE_ERROR")
_PING = r"(?i)^\s*(?:;|select 1(?: from dual)?;?|ping|/\* ping \*/.*|-- ping)\s*$"  # a pool's check
SLOW_SECONDS = 2  # a call this slow accounts for a slow request
SPANS_AT_A_TIME = 4000  # with more, their Python objects outgrow the processor's cache
_BACKENDS = {"redis": "Redis", "mongodb": "MongoDB", "memcached": "Memcached", "rabbitmq": "RabbitMQ", "grpc": "gRPC"}
_BACKENDS |= {"elasticsearch": "Elasticsearch", "opensearch": "Elasticsearch"}
# The conventions have renamed most attributes. Of each list, the first that a span has is taken.
_OF_A_SPAN = {
    "code": ("http.response.status_code", "http.status_code"),
    "size": ("http.response.body.size", "http.response_content_length"),
    "method": ("http.request.method", "http.method"),
    "path": ("url.path", "http.target", "http.route"),
    "url": ("url.full", "http.url"),
    "address": ("client.address", "http.client_ip"),
    "agent": ("user_agent.original", "http.user_agent"),
    "database": ("db.system.name", "db.system"),
    "statement": ("db.query.text", "db.statement"),
    "system": ("messaging.system", "rpc.system.name", "rpc.system"),
    "peer_host": ("server.address", "net.peer.name", "peer.service", "network.peer.address", "net.peer.ip"),
    "peer_port": ("server.port", "net.peer.port"),
    "sample_rate": ("SampleRate",),
}
_OF_A_RESOURCE = {
    "service": ("service.name",),
    "host": ("k8s.pod.name", "host.name", "service.instance.id"),
    "worker": ("process.pid", "service.instance.id"),
}
_Placed = tuple[Span, dict[str, str], int]  # a span, the attributes of its resource, and its line in the file


def _attributes(parts: Sequence[dict[str, str]], wanted: dict[str, tuple[str, ...]]) -> dict[str, pl.Expr]:
    """Return a column for each of the wanted attributes. An empty value counts as none."""
    present = set[str]().union(*parts)
    found = {alias: [name for name in names if name in present] for alias, names in wanted.items()}
    table = pl.DataFrame(parts, schema=dict.fromkeys(chain(*found.values()), pl.String))
    return {
        alias: pl.coalesce(pl.lit(None, pl.String), *(table[name].set(table[name] == "", None) for name in names))
        for alias, names in found.items()
    }


def _error_text(span: Span) -> str:
    exception = next((event.values() for event in reversed(span.events) if event.name == "exception"), {})
    message = exception.get("exception.message") or span.status.message
    heading = ": ".join(filter(None, (exception.get("exception.type") or span.values().get("error.type"), message)))
    return "\n".join(filter(None, (heading, exception.get("exception.stacktrace"))))


def _as_table(placed: Sequence[_Placed]) -> pl.DataFrame:
    """Return what the spans say, with a column for each attribute. `error` is null unless a span's status is one."""
    spans, resources, lines = zip(*placed, strict=True)
    table = pl.DataFrame(
        [
            pl.Series("start", [span.start_time_unix_nano for span in spans], pl.Int128),
            pl.Series("end", [span.end_time_unix_nano for span in spans], pl.Int128),
            pl.Series("is_call", [span.kind in _CALLS for span in spans]),
            pl.Series("name", [span.name for span in spans]),
            pl.Series("trace_state", [span.trace_state for span in spans]),
            pl.Series(
                "error", [_error_text(span) if span.status.code in _ERROR else None for span in spans], pl.String
            ),
            pl.Series("line", lines, pl.UInt32),
        ]
    )
    own = _attributes([span.values() for span in spans], _OF_A_SPAN)
    return table.with_columns(**own, **_attributes(resources, _OF_A_RESOURCE))


def _peer() -> dict[str, pl.Expr]:
    """Return the name of what each call went to, and its kind of backend."""
    system, in_url = pl.coalesce("database", "system"), pl.col("url").str.extract(r"^\w+://(?:[^/]*@)?([^/?#]*)")
    address = pl.concat_str("peer_host", "peer_port", separator=":", ignore_nulls=True).replace("", None)
    name = pl.concat_str(system, address.fill_null(in_url.replace("", None)), separator=" ", ignore_nulls=True)
    backend = pl.coalesce(
        system.replace_strict(_BACKENDS, default=None),
        pl.when(pl.col("database").is_not_null()).then(pl.lit(DATABASE)),
        pl.when(pl.coalesce(in_url, "method").is_not_null()).then(pl.lit(HTTP)),
    )
    return {
        "peer": pl.when("is_call").then(name.replace("", "calls")).otherwise(pl.lit("requests")),
        "backend": pl.when("is_call").then(backend).fill_null(""),
    }


def _attempts(spans: pl.DataFrame) -> pl.DataFrame:
    is_call, is_an_error, status = pl.col("is_call"), pl.col("error").is_not_null(), pl.col("status")
    spans = spans.with_columns(
        status=pl.when(pl.col("code").str.contains("^[1-5][0-9]{2}$")).then("code").cast(pl.Int16)
    )
    goes_by_status = status.is_not_null() & ~(is_an_error & (status < FIRST_REFUSAL))
    was_used = is_call & (status < FIRST_SERVER_ERROR)  # a call used its connection, even if it was refused
    says_failed = pl.when(~goes_by_status).then(is_an_error).when(was_used).then(False)
    # A threshold of 0 keeps every trace.
    is_sampled = pl.col("trace_state").str.contains("ot=.*th:0*[1-9a-f]") | (
        pl.col("sample_rate").fill_null("1") != "1"
    )
    attempts = spans.select(
        *("is_call", "status", "method", "address", "agent", "line"),
        pl.col("service").fill_null("traces"),
        pl.col("host", "worker").fill_null(""),
        **_peer(),
        process=pl.struct("service", "host", "worker").hash(),
        time=pl.col("start").cast(pl.Float64) / 1e9,
        seconds=(pl.col("end") - pl.col("start")).cast(pl.Float64).clip(0) / 1e9,
        says_failed=says_failed,
        is_a_ping=is_call & pl.coalesce("statement", "name").str.contains(_PING),
        is_sampled=is_sampled,
        bytes=pl.col("size").cast(pl.UInt64, strict=False).cast(pl.Float64),
        path=pl.when(~is_call).then("path"),
        error=pl.when(says_failed.ne_missing(False)).then(pl.col("error").replace("", None)),
    )
    attempts = attempts.with_columns(
        service=pl.format("{} / {}", "service", "peer"),
        outcome=status.cast(pl.String),
        **route_columns(pl.col("path"), pl.col("agent")),
    )
    return attempts.drop("path", "peer").with_columns(pl.col(pl.String).exclude("error").cast(pl.Categorical))


def _tables_in(stream: IO[bytes], name: str, unchecked: list[Unchecked]) -> Iterator[pl.DataFrame]:
    """Yield the client and server spans of a file, some at a time. What is not read is added to `unchecked`."""
    placed: list[_Placed] = []
    batches_of_logs = 0
    for line, batch in batches_in(stream):
        if batch is None:
            unchecked.append(Unchecked("cut_short", name))
            continue
        batches_of_logs += bool(batch.resource_logs)
        for resource in (*batch.resource_spans, *batch.batches):
            values, spans = resource.resource.values(), (span for scope in resource.scope_spans for span in scope.spans)
            placed += [(span, values, line) for span in spans if span.kind in _KINDS and span.start_time_unix_nano]
        if len(placed) > SPANS_AT_A_TIME:
            yield _as_table(placed)
            placed = []
    if placed:
        yield _as_table(placed)
    if batches_of_logs:
        unchecked.append(Unchecked("otlp_logs", name, batches_of_logs))


def attempts_in_traces(stream: IO[bytes], name: str) -> tuple[pl.DataFrame, list[Unchecked]]:
    """Return one row for each client or server span in a file, and what was not read."""
    unchecked: list[Unchecked] = []
    with ThreadPoolExecutor(1) as pool:  # Polars works on one table while the next is decoded
        frames = list(map_ahead(pool, _attempts, _tables_in(stream, name, unchecked)))
    if not frames:
        raise IdlegapError("it holds no client or server spans. OpenTelemetry's logs and metrics are not read.")
    return pl.concat(frames).with_columns(file=pl.lit(name, pl.Categorical)), unchecked


def _with_pings_recovered(spans: pl.DataFrame) -> pl.DataFrame:
    """A pool that finds a dead connection by a ping opens another. So a ping is a failure only in a failed request."""
    failed_until = pl.when(~pl.col("is_call") & HAS_FAILED).then(pl.col("time") + pl.col("seconds")).otherwise(0)
    in_a_failed_request = failed_until.cum_max().over("process") >= pl.col("time")
    spans = spans.with_columns(is_recovered=pl.col("is_a_ping") & HAS_FAILED & ~in_a_failed_request)
    return spans.with_columns(
        says_failed=pl.when("is_recovered").then(False).otherwise("says_failed"),
        error=pl.when(~pl.col("is_recovered")).then("error"),
    )


def attempts_from_spans(files: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Combine the spans of several files into a table of attempts, in time order.

    A request whose call failed or hung is left out, so that one fault does not count twice.
    """
    is_call = pl.col("is_call")
    is_in_trouble = HAS_FAILED | (pl.col("seconds") >= SLOW_SECONDS)
    # Times are used in place of trace ids, because a pool's callbacks often lose their trace.
    next_troubled_call = pl.when(is_call & is_in_trouble).then("time").backward_fill().over("process")
    is_explained = (
        ~is_call & is_in_trouble & (next_troubled_call <= pl.col("time") + pl.col("seconds")).fill_null(False)
    )
    spans = _with_pings_recovered(pl.concat(files).sort("time", "is_call", maintain_order=True)).filter(~is_explained)
    return spans.drop("is_call", "is_a_ping", "process").with_columns(origin=None, is_dated_at_start=True)
