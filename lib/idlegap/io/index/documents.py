"""Reads documents from a live index, an elasticdump file or a snapshot, and saves snapshots."""

import codecs
import gzip
from collections.abc import Iterable, Iterator
from contextlib import closing, nullcontext
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from itertools import chain, islice
from pathlib import Path
from threading import Event
from typing import IO, Any, NamedTuple

import msgspec
import polars as pl
import xxhash

from idlegap.core.case import Case
from idlegap.core.errors import IdlegapError
from idlegap.core.held import held
from idlegap.core.inputs import Input
from idlegap.io.compression import decompressed
from idlegap.io.files import describe, reporting_file_errors
from idlegap.io.index.client import Hit, SearchIndex
from idlegap.io.json_text import parse_json
from idlegap.io.tables.date_parsing import in_zone
from idlegap.io.tables.pieces import Piece, Storage
from idlegap.io.tables.table import DOCUMENT_SCHEMA, Documents, IndexMapping
from idlegap.io.tables.usual_times import iso_seconds, plausible
from idlegap.io.write_gate import creating

SNAPSHOT_FORMAT = 1
MAX_DOCUMENT_BYTES = 128 << 20
READ_BATCH = 20_000  # documents that are held as Python objects at a time
_HIT = msgspec.json.Decoder(Hit)


class _Header(msgspec.Struct, omit_defaults=True):
    idlegap_snapshot: int
    taken_at: datetime | None
    documents: int
    mapping: IndexMapping = IndexMapping()


def is_live(source: str, case: Case) -> bool:
    """Return whether a source names an index on a server, as opposed to a file."""
    return "://" in source or bool(case.index.cloud_id and not case.path(source).exists())


def read_documents(source: str, case: Case, stop: Event | None = None, storage: Storage | None = None) -> Documents:
    """Read all the documents of a live index or a file. Setting `stop` from another thread abandons a live read."""
    storage = storage or Storage()
    if is_live(source, case):
        documents = _read_live(source, case, stop, storage)
    elif (documents := read_dump(case.path(source), storage)).is_dated:
        return documents  # a snapshot knows its own time, whatever the case says
    if case.index.as_of:
        return replace(documents, as_of=in_zone(case.index.as_of, case.zone), is_dated=True)
    return documents


class _Batch(NamedTuple):
    piece: Piece
    documents: int
    size_bytes: int
    digest: int


def _stored(hits: Iterable[Hit], storage: Storage) -> _Batch:
    rows = [
        (
            hit.index,
            hit.id if hit.id is None else str(hit.id),
            str(hit.source, "utf-8", "replace"),
            hit.routing,
            hit.seq_no,
            hit.primary_term,
        )
        for hit in hits
    ]
    frame = pl.DataFrame(list(zip(*rows, strict=True)) or None, schema=DOCUMENT_SCHEMA, orient="col")
    sources = frame["source"]
    return _Batch(storage.put(frame), len(frame), int(sources.estimated_size()), int(sources.hash().sum()))


def _documents(batches: list[_Batch], as_of: datetime | None, origin: Input) -> Documents:
    pieces = [held(pl.DataFrame(schema=DOCUMENT_SCHEMA)), *(batch.piece for batch in batches)]
    count, size_bytes = sum(batch.documents for batch in batches), sum(batch.size_bytes for batch in batches)
    return Documents(pieces, count, size_bytes, as_of, origin, origin.name)


def _read_live(source: str, case: Case, stop: Event | None, storage: Storage) -> Documents:
    started = datetime.now(UTC)
    with closing(SearchIndex(source, case)) as index:
        batches = index.read_whole_documents(partial(_stored, storage=storage), stop)
        mapping = index.mapping()
    # The sum does not depend on the order in which pages arrived.
    digest = xxhash.xxh3_128_hexdigest(str(sum(batch.digest for batch in batches) % 2**64).encode())
    return replace(_documents(batches, started, Input(index.index, digest)), name=index.name, mapping=mapping)


def read_some(index: SearchIndex, count: int, storage: Storage) -> Documents:
    """Read any few documents of a live index, with its mapping."""
    started, batch = datetime.now(UTC), _stored(index.hits({"size": count}), storage)
    return replace(_documents([batch], started, Input(index.index, "")), name=index.name, mapping=index.mapping())


def read_matching(index: SearchIndex, query: dict[str, Any], storage: Storage) -> list[Piece]:
    """Read the documents that match a query. There is always at least one piece."""
    batches = index.read_whole_documents(partial(_stored, storage=storage), None, query)
    return _documents(batches, None, Input(index.index, "")).pieces


def _lines(file: IO[bytes], path: Path) -> Iterator[tuple[int, bytes]]:
    for number, line in enumerate(iter(lambda: file.readline(MAX_DOCUMENT_BYTES + 1), b""), 1):
        if len(line) > MAX_DOCUMENT_BYTES:
            raise IdlegapError(f"{path}, line {number}: it is longer than the limit of {MAX_DOCUMENT_BYTES >> 20} MB.")
        if line := line.removeprefix(codecs.BOM_UTF8).strip():
            yield number, line


def read_dump(path: Path, storage: Storage) -> Documents:
    """Read a snapshot, an elasticdump file, or a file with one document on each line."""

    def hit(number: int, line: bytes) -> Hit:
        parsed: Hit = parse_json(line, f"{path}, line {number}", _HIT)
        return parsed if parsed.source else Hit(source=msgspec.Raw(line))

    with reporting_file_errors(path), path.open("rb") as file:
        lines = _lines(decompressed(file), path)
        first = next(lines, None)
        if first is None:
            raise IdlegapError(f"{path}: the file is empty.")
        header = _header(first[1], path)
        if not header:
            lines = chain([first], lines)
        hits = (hit(number, line) for number, line in lines)
        batches = []
        while batch := list(islice(hits, READ_BATCH)):
            batches.append(_stored(batch, storage))
    documents = _documents(batches, None, describe(path))
    documents = replace(documents, mapping=header.mapping) if header else replace(documents, may_round_integers=True)
    if header and header.documents != documents.count:
        raise IdlegapError(
            f"{path}: the snapshot is cut short: it has {documents.count} of {header.documents} documents."
        )
    if header and header.taken_at:
        return replace(documents, as_of=header.taken_at)
    newest = (_newest_timestamp(piece()) for piece in documents.pieces)
    return replace(documents, as_of=max(filter(None, newest), default=None), is_dated=False)


def _header(line: bytes, path: Path) -> _Header | None:
    """Parse a snapshot's first line, or return None if the file is not a snapshot."""
    first: Any = parse_json(line, f"{path}, line 1")
    if not isinstance(first, dict) or "idlegap_snapshot" not in first:
        return None
    if first["idlegap_snapshot"] != SNAPSHOT_FORMAT:
        raise IdlegapError(f"{path}: a newer idlegap saved this snapshot. Upgrade to read it.")
    header: _Header = parse_json(line, f"{path}, line 1", msgspec.json.Decoder(_Header))
    return header


def timestamps(documents: pl.DataFrame) -> pl.Series:
    """Return each document's @timestamp in seconds since 1970, or null where it has none."""
    return iso_seconds(
        documents["source"].str.extract(r'"@timestamp"\s*:\s*"([^"]+(?:Z|[+-][0-9]{2}:[0-9]{2}))"'), "UTC"
    )


def _newest_timestamp(frame: pl.DataFrame) -> datetime | None:
    newest = plausible(timestamps(frame)).max()
    return datetime.fromtimestamp(newest, UTC) if isinstance(newest, float) else None


def save_snapshot(documents: Documents, path: Path) -> None:
    """Write the documents to a new file: a header line, and then one line each in elasticdump's format.

    Each `_source` is kept digit for digit. A name that ends in .gz gives a compressed file.
    """
    taken_at = documents.as_of if documents.is_dated else None
    header = _Header(SNAPSHOT_FORMAT, taken_at, documents.count, documents.mapping)
    encode = msgspec.json.encode
    with (
        creating(path) as file,
        gzip.GzipFile(fileobj=file, mode="wb") if path.suffix == ".gz" else nullcontext(file) as out,
    ):
        out.write(encode(header) + b"\n")
        for frame in (piece() for piece in documents.pieces):
            rows = frame.with_columns(pl.col("source").str.replace_all(r"[\r\n]", " ")).iter_rows()
            hits = (Hit(index, key, msgspec.Raw(source), *rest) for index, key, source, *rest in rows)
            out.write(b"".join(encode(hit) + b"\n" for hit in hits))
