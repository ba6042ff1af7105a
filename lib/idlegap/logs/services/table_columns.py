"""Finds a table's optional columns by their headings: the clients, the durations, the sizes and the sample rates."""

from collections.abc import Sequence

import polars as pl

from idlegap.io.tables.numerals import NULL_WORD
from idlegap.io.tables.table import Table
from idlegap.logs.durations import UNIT_WORDS, likely_unit, seconds_in
from idlegap.logs.services.outcomes import words_of

# Words in column headings, in English, Portuguese and Spanish.
_HOST = {"host", "hostname", "pod", "instance", "server", "node", "container", "servidor", "instancia"}
_WORKER = {"client", "worker", "pid", "process", "connection", "cliente", "processo", "proceso"}
_WORKER |= {"trabalhador", "trabajador"}
_NOT_A_CLIENT = {"ip", "addr", "address", "agent", "port", "geo", "user"}
_NOT_A_CLIENT |= {"time", "duration", "error", "status", "bytes"}
_DURATION = {"duration", "latency", "elapsed", "took", "rt", "duracao", "duracion", "latencia"}
_DURATION_HEADINGS = (["request", "time"], ["response", "time"], ["responsetime"], ["time", "taken"])
_SAMPLE_RATE = {"samplerate", "samplingrate", "samplingpriorityrate", "representativecount", "sampleinterval"}
_SIZE, _NOT_THE_ANSWER = {"bytes", "size", "length", "tamanho", "tamano"}, {"request", "req", "received", "in", "cs"}


def columns_with_words(table: Table, words: set[str]) -> list[str]:
    """Return the columns whose heading has one of these words."""
    return [name for name in table.types if words & set(words_of(name))]


def joined(names: Sequence[str], separator: str = "") -> pl.Expr:
    """Join the values of these columns into one text for each row, or null if there are none.

    A dash counts as no value, because that is how Kibana exports one.
    """
    texts = [pl.selectors.by_name(name).as_expr() for name in names]
    values = [pl.when(~text.str.contains(rf"{NULL_WORD}|^\s*-\s*$")).then(text.str.strip_chars()) for text in texts]
    if len(values) < 2:
        return values[0] if values else pl.repeat(None, pl.len(), dtype=pl.String)
    return pl.concat_str(values, separator=separator, ignore_nulls=True).replace("", None)


def client_columns(table: Table, named: str | None) -> tuple[list[str], list[str]]:
    """Return the columns that name a client's host, and those that name its worker on that host."""
    if named:
        return [table.column(named, "--client-column")], []
    clients = [name for name in columns_with_words(table, _HOST | _WORKER) if not _NOT_A_CLIENT & set(words_of(name))]
    workers = [name for name in clients if _WORKER & set(words_of(name))]
    return [name for name in clients if name not in workers], workers


def _numbers(column: pl.Series) -> pl.Series:
    """Return a column's numbers. A comma is a decimal mark, unless there is a point too, as in 1,204.5."""
    text = column.str.strip_chars()
    has_points = text.str.contains(".", literal=True).any()
    return text.str.replace_all(",", "" if has_points else ".", literal=True).cast(pl.Float64, strict=False)


def _is_a_duration(heading: str) -> bool:
    words = words_of(heading)
    return bool(_DURATION & set(words)) or any(words[: len(start)] == start for start in _DURATION_HEADINGS)


def durations_of(table: Table) -> pl.Series:
    """Return each row's duration in seconds, or null. The unit comes from the values, the heading, or their size."""
    for name in filter(_is_a_duration, table.types):
        text = table.frame[name].str.strip_chars()
        if text.str.ends_with("s").any() and (with_units := pl.select(seconds_in(pl.lit(text))).to_series()).count():
            return with_units
        numbers = _numbers(table.frame[name])
        if (numbers > 0).any():
            stated = map(UNIT_WORDS.get, words_of(name))
            return (numbers * next(filter(None, stated), likely_unit(numbers))).set(numbers < 0, None)
    return pl.repeat(None, len(table.frame), dtype=pl.Float64, eager=True)


def sizes_of(table: Table) -> pl.Expr:
    """Return the bytes in each row's answer, or null."""
    names = [name for name in columns_with_words(table, _SIZE) if not _NOT_THE_ANSWER & set(words_of(name))]
    # A whole number may have its thousands grouped, by either mark.
    return joined(names[:1]).str.replace_all(r"[., ]([0-9]{3})", "$1").cast(pl.Float64, strict=False)


def sampled_rows(table: Table) -> pl.Series:
    """Return whether each row is one of a sample. Some tools write a tenth as 0.1 and others as 10, but all as 1."""
    for name in table.types:
        if "".join(words_of(name)).endswith(tuple(_SAMPLE_RATE)):
            return (_numbers(table.frame[name]) != 1).fill_null(False)
    return pl.repeat(False, len(table.frame), eager=True)
