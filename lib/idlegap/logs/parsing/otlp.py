"""Decodes OpenTelemetry traces, in OTLP JSON, into batches of spans."""

import re
from collections.abc import Iterable, Iterator
from io import BytesIO
from itertools import chain
from typing import IO, Any

import msgspec

from idlegap.core.errors import IdlegapError
from idlegap.io.compression import decompressed

OPENING_BYTES = 4096
_ZSTD = b"\x28\xb5\x2f\xfd"


# These hold no cycles. With millions of them, the garbage collector would take more time than the parsing.
class _Value(msgspec.Struct, rename="camel", gc=False):
    string_value: Any = None
    int_value: Any = None
    double_value: Any = None  # null too, which is how JavaScript writes NaN

    def number(self) -> str:
        number = self.double_value if self.int_value is None else self.int_value
        return "" if number is None else str(number)


class _Attribute(msgspec.Struct, gc=False):
    key: str
    value: _Value = msgspec.field(default_factory=_Value)


class _Part(msgspec.Struct, gc=False):
    attributes: list[_Attribute] = []

    def values(self) -> dict[str, str]:
        """Return each attribute that is a text or a number, as text."""
        return {item.key: str(item.value.string_value or item.value.number()) for item in self.attributes}


class _Event(_Part):
    name: str = ""


class _Status(msgspec.Struct, gc=False):
    code: int | str = 0
    message: str = ""


class Span(_Part, rename="camel"):
    name: str = ""
    start_time_unix_nano: int = 0
    end_time_unix_nano: int = 0
    trace_state: str = ""
    kind: int | str = 0
    status: _Status = msgspec.field(default_factory=_Status)
    events: list[_Event] = []


class _Scope(msgspec.Struct, gc=False):
    spans: list[Span] = []


class _Resource(msgspec.Struct, rename="camel", gc=False):
    resource: _Part = msgspec.field(default_factory=_Part)
    scope_spans: list[_Scope] = []


class _Batch(msgspec.Struct, rename="camel", gc=False):
    resource_spans: list[_Resource] = []
    batches: list[_Resource] = []  # the name under which Tempo exports them
    resource_logs: list[msgspec.Raw] = []


_DECODER = msgspec.json.Decoder(_Batch, strict=False)  # OTLP writes large numbers as text


def holds_traces(file: IO[bytes]) -> bool:
    """Return whether a file is OTLP JSON. One file may hold metrics and logs too."""
    opening = decompressed(file).read(OPENING_BYTES)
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


def batches_in(stream: IO[bytes]) -> Iterator[tuple[int, _Batch | None]]:
    """Yield each batch with its line. A last one that is cut short is None."""
    for number, text in enumerate(_texts(stream), 1):
        try:
            if text.strip():
                yield number, _DECODER.decode(text)
        except msgspec.DecodeError as error:
            if number == 1 or text.endswith(b"\n"):
                raise IdlegapError(f"line {number} is not OTLP JSON: {error}") from None
            yield number, None
