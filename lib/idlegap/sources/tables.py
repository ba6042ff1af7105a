"""Tables as people save them: delimited text, Excel, JSON Lines and Parquet, read without changing a value."""

import csv
import datetime as dt
import io
import json
import re
import zipfile
from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

from idlegap.model.errors import IdlegapError
from idlegap.model.table import NUMBER, ColumnType, Table, column_name
from idlegap.sources.files import describe, naming, read_text
from idlegap.sources.json_text import parse_json

MAX_UNZIPPED_BYTES = 1 << 30
_HEADER_WITHIN = 30
_DECIMAL_COMMA = r"^-?(?:[0-9]{1,3}(?:[. \u00a0\u202f][0-9]{3})+|0|[1-9][0-9]*)(?:,[0-9]+)?$"
_GROUPED_BY_COMMA = r"^-?(?:[1-9][0-9]{0,2}(?:,[0-9]{3})+|0|[1-9][0-9]*)(?:\.[0-9]+)?$"


def read_table(path: Path) -> Table:
    origin = describe(path)
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix == ".parquet":
        frame, types = _parquet(path)
    elif suffix in (".xlsx", ".xlsm", ".xls", ".ods"):
        frame, types = _spreadsheet(path)
    elif suffix in (".jsonl", ".ndjson", ".json"):
        frame, types = _json_lines(path)
    else:
        frame, types = _delimited(path)
    return Table(str(path), frame, types, origin)


def text_of(value: Any) -> str | None:
    match value:
        case None | str():
            return value
        case bool():
            return str(int(value))
        case float():
            return repr(value).removesuffix(".0")
        case bytes():
            return value.hex().upper()
        case dt.datetime():
            return value.isoformat(" ")
        case dict() | list():
            return json.dumps(value, sort_keys=True, ensure_ascii=False, default=str)
    return str(value)


def from_values(names: Sequence[str], rows: Iterable[Sequence[Any]]) -> tuple[pl.DataFrame, dict[str, ColumnType]]:
    """Python values as text, with the type of each column as its values show it."""
    columns: list[Sequence[Any]] = list(zip(*rows, strict=True)) or [()] * len(names)
    types: dict[str, ColumnType] = {}
    for name, values in zip(names, columns, strict=True):
        seen = set(map(type, values)) - {type(None)}
        is_number, is_time = seen <= {int, float, Decimal, bool}, seen <= {dt.datetime, dt.date}
        types[name] = "any" if not seen else "number" if is_number else "time" if is_time else "text"
    series = [
        pl.Series(name, [text_of(one) for one in values], pl.String)
        for name, values in zip(names, columns, strict=True)
    ]
    return pl.DataFrame(series), types


def unique_names(names: Iterable[str]) -> list[str]:
    """Lower-cased, as Logstash has them. A second `id` becomes `id (2)`."""
    seen: Counter[str] = Counter()
    unique = []
    for name in names:
        name = column_name(name)
        seen[name] += 1
        unique.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return unique


def _parquet(path: Path) -> tuple[pl.DataFrame, dict[str, ColumnType]]:
    try:
        with naming(path), path.open("rb") as file:
            frame = pl.read_parquet(file)
    except pl.exceptions.PolarsError:
        raise IdlegapError(f"{path}: this is not a whole Parquet file.") from None
    # Python's own times stop at microseconds.
    fine = [name for name, kind in frame.schema.items() if isinstance(kind, pl.Datetime) and kind.time_unit == "ns"]
    fine = [name for name in fine if (frame[name].cast(pl.Int64) % 1000 != 0).any()]
    frame = frame.with_columns(frame[name].cast(pl.String) for name in fine)
    return from_values(unique_names(frame.columns), frame.iter_rows())


def _json_lines(path: Path) -> tuple[pl.DataFrame, dict[str, ColumnType]]:
    text = read_text(path)
    if text.lstrip().startswith("["):
        rows = parse_json(text, str(path))
    else:
        lines = enumerate(text.split("\n"), 1)
        rows = [parse_json(line, f"{path}, line {number}") for number, line in lines if line.strip()]
    if not rows or not all(isinstance(row, dict) for row in rows):
        raise IdlegapError(f"{path}: the file is empty, or is not one JSON object to a line.")
    names = list(dict.fromkeys(name for row in rows for name in row))
    return from_values(unique_names(names), ([row.get(name) for name in names] for row in rows))


def _spreadsheet(path: Path) -> tuple[pl.DataFrame, dict[str, ColumnType]]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if sum(one.file_size for one in archive.infolist()) > MAX_UNZIPPED_BYTES:
                raise IdlegapError(f"{path}: it unpacks to more than the limit of 1 GB. Save it as CSV.")
    try:
        book = CalamineWorkbook.from_path(path)
        visible = [one.name for one in book.sheets_metadata if one.visible == SheetVisibleEnum.Visible]
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False).to_python() for name in visible}
    except CalamineError as error:
        raise IdlegapError(f"{path}: this spreadsheet cannot be read ({error}).") from None
    # A cover or a sheet of notes is no table.
    tables = {
        name: rows for name, rows in sheets.items() if sum(sum(cell != "" for cell in row) > 1 for row in rows) > 1
    }
    tables = tables or dict(islice(((name, rows) for name, rows in sheets.items() if rows), 1))
    if len(tables) != 1:
        found = f"several sheets hold tables ({', '.join(tables)}). Keep one in the file" if tables else "it is empty"
        raise IdlegapError(f"{path}: {found}.")
    rows = [[text_of(cell) or None for cell in row] for row in next(iter(tables.values()))]
    start = _header_row(rows[:_HEADER_WITHIN])
    body = pl.DataFrame(rows[start + 1 :], schema={str(n): pl.String for n in range(len(rows[0]))}, orient="row")
    return _tidy(rows[start], body, path, decimal_comma=False)


def _header_row(rows: Sequence[Sequence[str | None]]) -> int:
    """The first row that is about as full as any: titles and notes above it are sparser."""
    filled = [sum(bool(cell and cell.strip()) for cell in row) for row in rows]
    is_note = [bool(row) and (row[0] or "").startswith(("# ", "sep=")) for row in rows]
    widest = max((count for count, note in zip(filled, is_note, strict=True) if not note), default=0)
    start = next(
        (n for n, count in enumerate(filled) if not is_note[n] and count >= max(widest - 1, min(widest, 2))), 0
    )
    # A row with a number in it is data, so what stands above it was no title.
    is_data = any(re.fullmatch(NUMBER, (cell or "").strip()) for cell in rows[start]) if rows else False
    return max((n for n in range(start) if filled[n] and not is_note[n]), default=start) if is_data else start


def _delimited(path: Path) -> tuple[pl.DataFrame, dict[str, ColumnType]]:
    text = read_text(path)
    if not text.strip():
        raise IdlegapError(f"{path}: the file is empty.")
    text = text if "\n" in text else text.replace("\r", "\n")

    def rows(delimiter: str) -> Any:
        return csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)

    def evenness(delimiter: str) -> tuple[int, int]:
        widths = Counter(len(row) for row in islice(rows(delimiter), 200) if len(row) > 1)
        return max(((count, width) for width, count in widths.items()), default=(0, 0))

    try:
        delimiter = max(",;\t|", key=evenness)
        start = _header_row(list(islice(rows(delimiter), _HEADER_WITHIN)))
        reader = rows(delimiter)
        header = next(islice(reader, start, None))
        if len(header) > 1 and all(
            name.startswith(" ") for name in header[1:]
        ):  # typed with a space after each separator
            tight = io.StringIO()
            csv.writer(tight, delimiter=delimiter).writerows(
                csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
            )
            text = tight.getvalue()
        # Polars, unlike the csv module, tells an empty string from a missing value.
        body = pl.read_csv(
            text.encode(), separator=delimiter, has_header=False, skip_lines=reader.line_num, raise_if_empty=False,
            schema={str(n): pl.String for n in range(len(header) + 8)},
        )  # fmt: skip
    except (csv.Error, pl.exceptions.PolarsError) as error:
        raise IdlegapError(
            f"{path}: this is not a table with one heading for each column ({str(error)[:80]})."
        ) from None
    return _tidy(header, body, path, decimal_comma=delimiter == ";")


def _tidy(
    header: Sequence[str | None], body: pl.DataFrame, path: Path, decimal_comma: bool
) -> tuple[pl.DataFrame, dict[str, ColumnType]]:
    names = [(name or "").strip() for name in header]
    for position, column in enumerate(body):
        if position >= len(names) and (column.str.strip_chars() != "").any():
            value = column.filter(column.str.strip_chars() != "")[0]
            raise IdlegapError(
                f"{path}: a row has more values than there are headings ('{value[:40]}'). Check its quotes."
            )
    # A column without a heading is padding, or the row numbers that pandas writes, unless it holds something else.
    for position, column in enumerate(body[:, : len(names)]):
        values = column.filter(column.str.strip_chars() != "")
        is_counter = position == 0 and (values.cast(pl.Int64, strict=False).diff().fill_null(0)[1:] == 1).all()
        names[position] = names[position] or ("" if values.is_empty() or is_counter else f"column {position + 1}")
    kept = [position for position, name in enumerate(names) if name]
    body = body.select(pl.col(str(position)) for position in kept)
    if not kept:
        raise IdlegapError(f"{path}: no row of headings was found.")
    is_heading = pl.all_horizontal(pl.col(str(position)).eq_missing(header[position]) for position in kept)
    body = body.filter(pl.any_horizontal(pl.all().str.strip_chars() != "") & ~is_heading)
    # A spreadsheet's line of totals: no real key is that word in a column of numbers or dates.
    first = body.to_series()
    if (
        len(body) > 1
        and re.match(r"(?i)\s*total\b", first[-1] or "")
        and first.head(-1).drop_nulls().str.contains(r"^\s*\d").all()
    ):
        body = body.head(-1)
    body.columns = unique_names(names[position] for position in kept)
    typed = [_typed(column, path, decimal_comma) for column in body]
    return pl.DataFrame([column for column, _ in typed]), {column.name: kind for column, kind in typed}


def _typed(column: pl.Series, path: Path, decimal_comma: bool) -> tuple[pl.Series, ColumnType]:
    """A column of numbers, in any locale's spelling, as plain numbers. A file does not say what any other holds."""
    trimmed = column.str.strip_chars()
    trimmed = trimmed.set(trimmed.is_in(["", "NULL", "\\N"]).fill_null(False), None)
    values = trimmed.drop_nulls()
    if values.is_empty():
        return column, "any"
    as_comma, as_point = (values.str.contains(pattern).all() for pattern in (_DECIMAL_COMMA, _GROUPED_BY_COMMA))
    has_comma = values.str.contains(",", literal=True).any()
    if has_comma and as_comma and as_point and not decimal_comma:
        example = values.filter(values.str.contains(",", literal=True))[0]
        raise IdlegapError(
            f"{path}: in '{column.name}', {example} could be thousands or a decimal. Save it without grouping."
        )
    if has_comma and as_comma:
        return trimmed.str.replace_all(r"[. \u00a0\u202f]", "").str.replace(",", "."), "number"
    if has_comma and as_point:
        return trimmed.str.replace_all(",", ""), "number"
    return (trimmed, "number") if values.str.contains(NUMBER).all() else (column, "any")
