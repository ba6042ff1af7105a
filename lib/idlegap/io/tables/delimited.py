"""Splits delimited text, such as CSV or a database client's output, into cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

import numpy as np
import polars as pl

from idlegap.core.errors import IdlegapError
from idlegap.core.large_arrays import blocks
from idlegap.io.tables.grid import HEADER_WITHIN, CellGrid, ReadOptions, header_row

_QUOTED = r'"(?:[^"]++|"")*+"'
_BLANK = "\0"  # marks a blank line, which Polars cannot tell from a row of empty values; never occurs in text
SPARE_COLUMNS = 8  # values past the last heading are read, so that they can be refused
SAMPLED_ROWS = 200  # enough to outnumber any titles above the table
_BATCH_ESCAPES = {"\\\\": "\\", "\\n": "\n", "\\t": "\t", "\\0": "\0"}


def _lines(text: str) -> Iterator[str]:
    """Yield lines as they are asked for. `io.StringIO` would first copy the whole text."""
    return (match[0] for match in re.finditer(r"[^\r\n]*+(?:\r\n?|\n)|[^\r\n]++", text))


def _rows(text: str, delimiter: str, quoting: bool = True) -> Iterator[list[str]]:
    return csv.reader(_lines(text), delimiter=delimiter, quotechar='"' if quoting else None)


def _delimiter(text: str) -> str:
    """Guess the delimiter: the one that splits the most sampled rows into the same number of cells."""

    def consistency(delimiter: str) -> tuple[int, int]:
        widths = Counter(len(row) for row in islice(_rows(text, delimiter), SAMPLED_ROWS) if len(row) > 1)
        return max(((count, width) for width, count in widths.items()), default=(0, 0))

    # A list or a decimal may put commas in every row. Tabs in the first line are rarely anything but separators.
    best = max(",;\t|", key=consistency)
    first_line = next(line for line in _lines(text) if line.strip("\r\n"))
    if best not in first_line and "\t" in first_line and consistency("\t")[0] > 1:
        return "\t"
    return best


def _is_one_quoted_column(text: str) -> bool:
    return all(len(row) <= 1 for row in _rows(text, ","))


def _is_batch_output(text: str) -> bool:
    """Return whether tab-separated text looks like the output of `mariadb -B` or PostgreSQL's COPY.

    In that format a quote is an ordinary character, and no line ends with a carriage return.
    """
    first_line = text.partition("\n")[0]
    if first_line.endswith("\r") or first_line.startswith('"') or re.search(r'(?m)(?:^|\t)""(?:\t|$)', text):
        return False
    # Other programs quote every value that contains a tab, a newline or a quote.
    needs_quotes = re.search(r'(?m)(?:^|\t)"[^"]*?(?:""|[\t\n])(?:[^"]++|"")*+"(?:\t|$)', text)
    lines = text.rstrip("\n").split("\n")
    if not needs_quotes:
        return True
    is_even = len({line.count("\t") for line in lines if line}) == 1
    return is_even and '""' not in text


def _quotes_only_whole_values(text: str, delimiter: str) -> bool:
    """Return whether every quote opens or closes a value, or is doubled inside one."""
    data = np.frombuffer(text.encode(), np.uint8)
    is_a_mark = np.isin(np.arange(256), list(f'{delimiter}"\r\n'.encode()))  # for each value of a byte
    seen = 0
    for block in blocks(len(data)):
        quotes = block.start + np.flatnonzero(data[block] == ord('"'))
        opening, closing = quotes[seen % 2 :: 2], quotes[(seen + 1) % 2 :: 2]
        # A quote at either end of the text is its own neighbour.
        neighbours = data.take(np.append(opening - 1, closing + 1), mode="clip")
        if not is_a_mark.take(neighbours).all():
            return False
        seen += len(quotes)
    return seen % 2 == 0


def _with_loose_quotes_escaped(text: str, delimiter: str, name: str) -> str:
    """Quote each unquoted value that contains a quote, such as `TV 32"`, so that the parser keeps the character."""
    if '"' not in text or _quotes_only_whole_values(text, delimiter):
        return text
    separator = re.escape(delimiter)
    valid_values = rf'(?:(?:{_QUOTED}|[^"{separator}\r\n]*+)(?:{separator}|[\r\n]++|\Z))*+'

    def escaped(match: re.Match[str]) -> str:
        valid, loose = match.groups()
        if loose.startswith('"') and loose.count('"') == 1:
            line = text.count("\n", 0, match.start(2)) + 1
            raise IdlegapError(f"{name}, line {line}: a quote is never closed. Is the file cut short?")
        return valid + ('"' + loose.replace('"', '""') + '"' if loose else "")

    return re.sub(rf"({valid_values})([^{separator}\r\n]*+)", escaped, text)


def _without_spaces_after(delimiter: str, text: str) -> str:
    output = io.StringIO()
    rows = csv.reader(_lines(text), delimiter=delimiter, skipinitialspace=True)
    csv.writer(output, delimiter=delimiter).writerows(rows)
    return output.getvalue()


def _cells(text: str, delimiter: str, quoting: bool, skipped_lines: int, width: int) -> pl.DataFrame:
    marked, blank_lines = re.subn(r"\n(?= *\r?\n| +\Z)", f"\n{_BLANK}", text)

    def read(columns: int) -> pl.DataFrame:
        # Polars, unlike the csv module, tells an empty string from a missing value.
        return pl.read_csv(
            marked.encode(),
            separator=delimiter,
            quote_char='"' if quoting else None,
            has_header=False,
            skip_lines=skipped_lines,
            raise_if_empty=False,
            schema={str(position): pl.String for position in range(columns)},
        )

    # Empty columns take as much memory as full ones, so the spare ones are read only if a row is that wide.
    try:
        body = read(width)
    except pl.exceptions.PolarsError:
        body = read(width + SPARE_COLUMNS)
    if not blank_lines:
        return body
    is_blank = pl.col("0").str.starts_with(_BLANK).fill_null(False)
    return body.filter(~is_blank).select(pl.all().str.replace_all(_BLANK, "", literal=True))


def _unescaped(body: pl.DataFrame, text: str) -> pl.DataFrame:
    """Decode the backslash escapes of batch output, unless some backslash is no escape, as in a Windows path."""
    if "\\" not in text or "\\" in re.sub(r"\\[\\nt0N]", "", text) or re.search(r"\b[A-Z]:\\[^\\]", text):
        return body
    return body.select(pl.all().str.replace_many(_BATCH_ESCAPES))


def read_delimited(text: str, name: str, options: ReadOptions) -> CellGrid:
    """Read a file's delimited text, detecting its delimiter, its quoting and its header row."""
    if not text or text.isspace():
        raise IdlegapError(f"{name}: the file is empty.")
    text = text if "\n" in text else text.replace("\r", "\n")
    try:
        delimiter = _delimiter(text)
        start = header_row(list(islice(_rows(text, delimiter), HEADER_WITHIN)), options)
        header = next(islice(_rows(text, delimiter), start, None))
        if len(header) == 1 and "\t" not in text and "," in text:
            # Under one heading, a comma outside quotes is part of the value.
            delimiter = "," if _is_one_quoted_column(text) else "\t"
        is_batch = delimiter == "\t" and not options.has_quoted_tabs and _is_batch_output(text)
        header = next(islice(_rows(text, delimiter, not is_batch), start, None))
        if len(header) > 1 and all(heading.startswith(" ") for heading in header[1:]):
            text, is_batch = _without_spaces_after(delimiter, text), False
        if not is_batch:
            text = _with_loose_quotes_escaped(text, delimiter, name)
        reader = csv.reader(_lines(text), delimiter=delimiter, quotechar=None if is_batch else '"')
        *titles, header = islice(reader, start + 1)
        body = _cells(text, delimiter, not is_batch, reader.line_num, len(header))
    except (csv.Error, pl.exceptions.PolarsError) as error:
        raise IdlegapError(
            f"{name}: this is not a table with one heading for each column ({str(error)[:80]})."
        ) from None
    body = _unescaped(body, text) if is_batch else body
    return CellGrid(header, body, titles=sum(any(row) for row in titles), has_semicolons=delimiter == ";")
