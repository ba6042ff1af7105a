"""Reads the cells of a spreadsheet. It refuses a sheet that a stray cell stretches far beyond its table.

The reading library builds every cell up to such a stray, so the file is searched for one first.
"""

import re
import zipfile
from collections.abc import Iterator
from typing import IO, Any, NamedTuple
from xml.etree import ElementTree

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError, SheetVisibleEnum

from idlegap.core.errors import FaultyTableError, IdlegapError
from idlegap.io.tables.grid import LARGE_GRID, is_mostly_empty

MAX_UNZIPPED_BYTES = 1 << 30
_HINT = "Is it cut short, or protected by a password?"
_FILLED_EXCEL_CELL = re.compile(rb'<(?:\w+:)?c\b[^>]*? r="([A-Z]+)(\d+)"[^>]*+(?<!/)>')
_OPEN_DOCUMENT_TAG = re.compile(rb"<table:(?:covered-)?table-(row|cell)\b([^>]*)>")
_REPEATS = re.compile(rb'-repeated="(\d+)"')


class _Extent(NamedTuple):
    """How far the filled cells of a sheet reach, and how many they are."""

    sheet: str
    rows: int
    columns: int
    filled: int


def _column_number(letters: bytes) -> int:
    return int(sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters))))


def _column_letters(number: int) -> str:
    before, last = divmod(number - 1, 26)
    return (_column_letters(before) if before else "") + chr(ord("A") + last)


def _extents_in_excel(archive: zipfile.ZipFile) -> Iterator[_Extent]:
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {link.get("Id"): str(link.get("Target")) for link in links}
    for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet"):
        target = next(targets[value] for attribute, value in sheet.items() if attribute.endswith("}id"))
        file = target[1:] if target.startswith("/") else f"xl/{target}"
        if sheet.get("state", "visible") == "visible" and (cells := _FILLED_EXCEL_CELL.findall(archive.read(file))):
            columns = max(map(_column_number, {letters for letters, _ in cells}))
            yield _Extent(str(sheet.get("name")), max(int(row) for _, row in cells), columns, len(cells))


def _extents_in_open_document(archive: zipfile.ZipFile) -> Iterator[_Extent]:
    """Its cells have no addresses. A row or a cell says how often it is repeated."""
    for table in re.split(rb"<table:table\s", archive.read("content.xml"))[1:]:
        row = column = rows = columns = filled = 0
        for tag, attributes in _OPEN_DOCUMENT_TAG.findall(table):
            count = int(repeats[1]) if (repeats := _REPEATS.search(attributes)) else 1
            row, column = (row + count, 0) if tag == b"row" else (row, column + count)
            if b"value-type" in attributes:
                rows, columns, filled = row, max(columns, column), filled + 1
        name = table.partition(b'table:name="')[2].partition(b'"')[0]
        yield _Extent(name.decode(errors="replace"), rows, columns, filled)


def _refuse_if_stretched(name: str, extent: _Extent) -> None:
    if is_mostly_empty(extent.rows * extent.columns, extent.filled):
        raise FaultyTableError(
            f"{name}: the sheet '{extent.sheet}' reaches to {_column_letters(extent.columns)}{extent.rows}, "
            "and is nearly empty. Delete the stray cells outside the table."
        )


def _check_before_opening(file: IO[bytes], name: str) -> None:
    with zipfile.ZipFile(file) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNZIPPED_BYTES:
            raise IdlegapError(f"{name}: it unpacks to more than the limit of 1 GB. Save it as CSV.")
        for member, extents in (("xl/workbook.xml", _extents_in_excel), ("content.xml", _extents_in_open_document)):
            for extent in extents(archive) if member in archive.namelist() else ():
                _refuse_if_stretched(name, extent)


def _cells_of(sheet: CalamineSheet, name: str, was_searched: bool) -> list[list[Any]]:
    # An .xls file cannot be searched before it is opened. It has at most 65,536 rows of 256 cells.
    if sheet.end and sheet.height * sheet.width > LARGE_GRID and not was_searched:
        filled = sum(len(row) - row.count("") for row in sheet.iter_rows())
        _refuse_if_stretched(name, _Extent(sheet.name, sheet.end[0] + 1, sheet.end[1] + 1, filled))
    rows = sheet.to_python(preserve_errors=True)
    return [[cell.value if isinstance(cell, CellError) else cell for cell in row] for row in rows]


def visible_sheets(file: IO[bytes], name: str) -> dict[str, list[list[Any]]]:
    """Return the rows of each visible sheet. An empty cell is "", and an error is its text, such as #REF!."""
    try:
        if is_zipped := zipfile.is_zipfile(file):
            _check_before_opening(file, name)
        file.seek(0)
        book = CalamineWorkbook.from_filelike(file)
        titles = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        sheets = (book.get_sheet_by_name(title, load_merged_cells=False) for title in titles)
        return {sheet.name: _cells_of(sheet, name, was_searched=is_zipped) for sheet in sheets}
    except (CalamineError, zipfile.BadZipFile, ElementTree.ParseError, KeyError) as error:
        raise IdlegapError(f"{name}: this spreadsheet cannot be read ({error}). {_HINT}") from None
