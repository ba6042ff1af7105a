"""Reads OpenTelemetry traces, in OTLP JSON, into a table of attempts.

A client span is one use of a connection to one peer, so each peer is a service of its own. Server spans are the
requests that the service itself was sent.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from io import BytesIO
from itertools import chain
from typing import IO, Any

import msgspec
import polars as pl

from idlegap.core.errors import IdlegapError
from idlegap.core.status import Unchecked
from idlegap.io.compression import decompressed
from idlegap.logs.answers import FIRST_REFUSAL, FIRST_SERVER_ERROR, HAS_FAILED
from idlegap.logs.attempts import DATABASE, HTTP
from idlegap.logs.routes import route_columns

_CALLS = (3, 4, "SPAN_KIND_CLIENT", "SPAN_KIND_PRODUCER")
_REQUESTS = (2, 5, "SPAN_KIND_SERVER", "SPAN_KIND_CONSUMER")
_ERROR = (2, "STATUS_CODE_ERROR")
_PING = re.compile(r"(?i)\s*(?:;|select 1(?: from dual)?;?|ping|/\* ping \*/.*|-- ping)\s*")  # a pool's check
SLOW_SECONDS = 2  # a call this slow accounts for a slow request
ROWS_AT_A_TIME = 50_000  # Python's rows take far more memory than a frame's
_BACKENDS = {"redis": "Redis", "mongodb": "MongoDB", "memcached": "Memcached", "rabbitmq": "RabbitMQ", "grpc": "gRPC"}
_BACKENDS |= {"elasticsearch": "Elasticsearch", "opensearch": "Elasticsearch"}
_SCHEMA: dict[str, Any] = {
    **dict.fromkeys(("time", "seconds", "bytes"), pl.Float64),
    **dict.fromkeys(("says_failed", "is_a_ping", "is_call", "is_sampled"), pl.Boolean),
    **dict.fromkeys(("service", "peer", "host", "worker", "error", "backend"), pl.String),
    **dict.fromkeys(("method", "path", "address", "agent"), pl.String),
    "status": pl.Int16,
    "line": pl.UInt32,
}
_ZSTD = b"\x28\xb5\x2f\xfd"


# These hold no cycles. With millions of them, the garbage collector would take more time than the parsing.
class _Attribute(msgspec.Struct, gc=False):
    key: str
    value: dict[str, Any] = {}


class _Part(msgspec.Struct, gc=False):
    attributes: list[_Attribute] = []

    def values(self) -> dict[str, str]:
        return {item.key: str(value) for item in self.attributes for value in item.value.values()}


class _Event(_Part):
    name: str = ""


class _Status(msgspec.Struct, gc=False):
    code: int | str = 0
    message: str = ""


class _Span(_Part, rename="camel"):
    name: str = ""
    start_time_unix_nano: int = 0
    end_time_unix_nano: int = 0
    trace_state: str = ""
    kind: int | str = 0
    status: _Status = msgspec.field(default_factory=_Status)
    events: list[_Event] = []


class _Scope(msgspec.Struct, gc=False):
    spans: list[_Span] = []


class _Resource(msgspec.Struct, rename="camel", gc=False):
    resource: _Part = msgspec.field(default_factory=_Part)
    scope_spans: list[_Scope] = []


class _Batch(msgspec.Struct, rename="camel", gc=False):
    resource_spans: list[_Resource] = []
    batches: list[_Resource] = []  # the name under which Tempo exports them
    resource_logs: list[msgspec.Raw] = []


_DECODER = msgspec.json.Decoder(_Batch, strict=False)  # OTLP writes large numbers as text


def holds_traces(opening: bytes) -> bool:
    """Return whether a file that starts with these bytes is OTLP JSON. One file may hold metrics and logs too."""
    is_json = re.match(rb'(?:\xef\xbb\xbf)?\s*\{\s*"(?:resource(?:Spans|Metrics|Logs)|batches)"', opening)
    return is_json is not None or opening[4:8] == _ZSTD


def _framed_texts(stream: IO[bytes]) -> Iterator[bytes]:
    """Yield the messages of a collector's compressed file, where each has its length before it."""
    while length := int.from_bytes(stream.read(4)):
        if len(frame := stream.read(length)) < length:
            yield b"{"  # it is cut short
            return
        yield decompressed(BytesIO(frame)).read() + b"\n"


def _texts(stream: IO[bytes]) -> Iterable[bytes]:
    """Return the text of each batch. A collector writes one to a line, and other tools indent one over many lines."""
    opening = stream.read(8)
    if opening[4:] == _ZSTD:
        return _framed_texts(BytesIO(opening + stream.read()))
    first = (opening + stream.readline()).removeprefix(b"\xef\xbb\xbf")
    return chain([first], stream) if first.rstrip().endswith(b"}") else [first + stream.read()]


def _batches(stream: IO[bytes]) -> Iterator[tuple[int, _Batch | None]]:
    """Yield each batch with its line. A last one that is cut short is None."""
    for number, text in enumerate(_texts(stream), 1):
        try:
            if text.strip():
                yield number, _DECODER.decode(text)
        except msgspec.DecodeError as error:
            if number == 1 or text.endswith(b"\n"):
                raise IdlegapError(f"line {number} is not OTLP JSON: {error}") from None
            yield number, None


def _first(values: dict[str, str], *names: str) -> str:
    """Return the first of these attributes that is there. The conventions have renamed most of them."""
    return next((values[name] for name in names if values.get(name)), "")


def _error_text(span: _Span, values: dict[str, str]) -> str:
    exception = next((event.values() for event in reversed(span.events) if event.name == "exception"), {})
    message = exception.get("exception.message") or span.status.message
    heading = ": ".join(filter(None, (exception.get("exception.type") or values.get("error.type"), message)))
    return "\n".join(filter(None, (heading, exception.get("exception.stacktrace"))))


def _peer(values: dict[str, str]) -> tuple[str, str]:
    """Return the name of what a call went to, and its kind of backend."""
    database = _first(values, "db.system.name", "db.system")
    system = database or _first(values, "messaging.system", "rpc.system.name", "rpc.system")
    in_url = re.match(r"\w+://(?:[^/]*@)?([^/?#]*)", _first(values, "url.full", "http.url"))
    host = _first(values, "server.address", "net.peer.name", "peer.service", "network.peer.address", "net.peer.ip")
    address = ":".join(filter(None, (host, _first(values, "server.port", "net.peer.port"))))
    is_http = in_url or _first(values, "http.request.method", "http.method")
    backend = _BACKENDS.get(system) or (DATABASE if database else HTTP if is_http else "")
    return " ".join(filter(None, (system, address or (in_url and in_url[1])))) or "calls", backend


def _attempt(span: _Span, resource: dict[str, str], line: int) -> dict[str, object]:
    values, is_call = span.values(), span.kind in _CALLS
    code = _first(values, "http.response.status_code", "http.status_code")
    status = int(code) if re.fullmatch("[1-5][0-9]{2}", code) else None
    is_an_error = span.status.code in _ERROR
    is_a_ping = is_call and _PING.fullmatch(_first(values, "db.query.text", "db.statement") or span.name) is not None
    says_failed: bool | None = is_an_error
    if status and not (is_an_error and status < FIRST_REFUSAL):
        # A call used its connection, even if it was refused.
        says_failed = False if is_call and status < FIRST_SERVER_ERROR else None
    size = _first(values, "http.response.body.size", "http.response_content_length")
    peer, backend = _peer(values) if is_call else ("requests", "")
    host = _first(resource, "k8s.pod.name", "host.name", "service.instance.id")
    # A threshold of 0 keeps every trace.
    is_sampled = re.search("ot=.*th:0*[1-9a-f]", span.trace_state) or values.get("SampleRate", "1") != "1"
    return {
        "time": span.start_time_unix_nano / 1e9,
        "seconds": max(span.end_time_unix_nano - span.start_time_unix_nano, 0) / 1e9,
        "says_failed": says_failed,
        "is_a_ping": is_a_ping,
        "status": status,
        "bytes": float(size) if size.isdecimal() else None,
        "is_call": is_call,
        "is_sampled": bool(is_sampled),
        "service": resource.get("service.name", "traces"),
        "peer": peer,
        "host": host,
        "worker": _first(resource, "process.pid", "service.instance.id"),
        "method": _first(values, "http.request.method", "http.method") or None,
        "path": None if is_call else _first(values, "url.path", "http.target", "http.route") or None,
        "address": _first(values, "client.address", "http.client_ip") or None,
        "agent": _first(values, "user_agent.original", "http.user_agent") or None,
        "error": (_error_text(span, values) or None) if is_an_error and says_failed is not False else None,
        "backend": backend,
        "line": line,
    }


def attempts_in_traces(stream: IO[bytes], name: str) -> tuple[pl.DataFrame, list[Unchecked]]:
    """Return one row for each client or server span in a file, and what was not read."""
    frames, rows, unchecked, batches_of_logs = [], [], [], 0
    for line, batch in _batches(stream):
        if batch is None:
            unchecked.append(Unchecked("cut_short", name))
            continue
        batches_of_logs += bool(batch.resource_logs)
        for resource in (*batch.resource_spans, *batch.batches):
            values, spans = resource.resource.values(), (span for scope in resource.scope_spans for span in scope.spans)
            rows += [
                _attempt(span, values, line)
                for span in spans
                if span.kind in (*_CALLS, *_REQUESTS) and span.start_time_unix_nano
            ]
        if len(rows) > ROWS_AT_A_TIME:
            frames.append(pl.DataFrame(rows, schema=_SCHEMA))
            rows = []
    attempts = pl.concat([*frames, pl.DataFrame(rows, schema=_SCHEMA)])
    if attempts.is_empty():
        raise IdlegapError("it holds no client or server spans. OpenTelemetry's logs and metrics are not read.")
    if batches_of_logs:
        unchecked.append(Unchecked("otlp_logs", name, batches_of_logs))
    return attempts.with_columns(file=pl.lit(name)), unchecked


def _with_pings_recovered(spans: pl.DataFrame) -> pl.DataFrame:
    """A pool that finds a dead connection by a ping opens another. So a ping is a failure only in a failed request."""
    failed_until = pl.when(~pl.col("is_call") & HAS_FAILED).then(pl.col("time") + pl.col("seconds")).otherwise(0)
    in_a_failed_request = failed_until.cum_max().over("service", "host", "worker") >= pl.col("time")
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
    next_troubled_call = pl.when(is_call & is_in_trouble).then("time").backward_fill().over("service", "host", "worker")
    is_explained = (
        ~is_call & is_in_trouble & (next_troubled_call <= pl.col("time") + pl.col("seconds")).fill_null(False)
    )
    spans = _with_pings_recovered(pl.concat(files).sort("time", "is_call", maintain_order=True)).filter(~is_explained)
    return spans.drop("is_call", "is_a_ping").with_columns(
        service=pl.format("{} / {}", "service", "peer"),
        outcome=pl.col("status").cast(pl.String),
        origin=None,
        **route_columns(pl.col("path"), pl.col("agent")),
        is_dated_at_start=True,
    )
