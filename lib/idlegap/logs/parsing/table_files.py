"""Recognises a table or an export among the logs, by its first bytes."""

import re
from pathlib import PurePosixPath
from typing import IO

from idlegap.core.case import Case
from idlegap.core.inputs import Input
from idlegap.io.compression import decompressed
from idlegap.io.files import hash_of
from idlegap.io.tables.grid import ReadOptions
from idlegap.io.tables.reader import read_stream, suffix_of
from idlegap.io.tables.table import Table

OPENING_BYTES = 4096
# How the other JSON of Splunk, Loki, Grafana and Cloud Logging begins.
_EXPORTED_ROWS = re.compile(r'\s*(?:\[\s*\{|\{\s*"(?:result|labels|insertId|httpRequest)")')
_HEADINGS = re.compile(r'(?:"?[^\W\d][^,;|\t:]{0,60}|"?@[\w.]+"?)(?:[,;|\t][^,;|\t:]{0,60})+')
_NAMES_A_REQUEST_OR_A_MESSAGE = re.compile(
    r'"(?:GET|POST)\b|"(?:msg|message|log|event|level|@timestamp|@message|MESSAGE|resource\w+|batches)"'
)


def _opening(file: IO[bytes]) -> str:
    return decompressed(file).read(OPENING_BYTES).decode(errors="ignore").replace("\0", "").lstrip("\ufeff")


def is_an_export(file: IO[bytes]) -> bool:
    """Return whether a file is the reply of a log service's API."""
    return (
        re.match(r'\s*\{\s*"(?:data|meta|links|preview|status"\s*:\s*"success"\s*,\s*"data)"', _opening(file))
        is not None
    )


def table_suffix(label: str, file: IO[bytes]) -> str | None:
    """Return the suffix of the format in which a file may hold a table, or None if it is a log or nothing known."""
    suffix = suffix_of(label)
    if suffix in (".parquet", ".xlsx", ".xls", ".ods"):
        return suffix
    text = _opening(file)
    is_of_plain_rows = "json" in suffix and text.startswith("{") and not _NAMES_A_REQUEST_OR_A_MESSAGE.search(text)
    if is_an_export(file) or _EXPORTED_ROWS.match(text) or is_of_plain_rows:
        return ".json"
    return ".csv" if suffix in (".csv", ".tsv") or _HEADINGS.fullmatch(text.partition("\n")[0].strip()) else None


def table_in(label: str, file: IO[bytes], suffix: str, case: Case) -> Table:
    """Read an open file, which may be part of a bundle, as a table."""
    origin = Input(PurePosixPath(label).name, hash_of(decompressed(file)))
    return read_stream(decompressed(file), label, suffix, origin, case.decimal_mark, ReadOptions(), flatten=True)
