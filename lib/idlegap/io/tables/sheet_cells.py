"""Finds the cells of a spreadsheet that the reading library mishandles: errors, and strays far from the table."""

import re
import zipfile
from pathlib import Path
from xml.etree import ElementTree

from idlegap.core.errors import FaultyTableError, IdlegapError
from idlegap.io.tables.grid import is_mostly_empty

_ERROR_CELL = re.compile(rb'<c(?=[^>]* t="e")[^>]* r="([A-Z]+)(\d+)"[^>]*(?<!/)>.*?<v>([^<]*)</v>', re.DOTALL)
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c\b[^>]*? r="([A-Z]+)(\d+)"[^>]*+(?<!/)>')


def _sheet_file(archive: zipfile.ZipFile, name: str) -> str:
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    sheet = next(sheet for sheet in sheets if sheet.get("name") == name)
    link = next(value for attribute, value in sheet.items() if attribute.endswith("}id"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(str(one.get("Target")) for one in links if one.get("Id") == link)
    return target[1:] if target.startswith("/") else f"xl/{target}"


def _column_number(letters: bytes) -> int:
    return int(sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))) - 1


def error_cells(path: Path, sheet: str) -> dict[tuple[int, int], str]:
    """Return the error in each cell that has one, by its row and its column. Both count from 0.

    The reading library gives an error, such as #REF!, as an empty cell.
    """
    if not zipfile.is_zipfile(path):
        return {}
    with zipfile.ZipFile(path) as archive:
        if "content.xml" in archive.namelist():  # OpenDocument, which does not number its cells
            if b'value-type="error"' in archive.read("content.xml"):
                raise IdlegapError(f"{path}: a cell holds an error such as #REF!. Correct it, or save the file as CSV.")
            return {}
        found = _ERROR_CELL.findall(archive.read(_sheet_file(archive, sheet)))

    return {(int(row) - 1, _column_number(letters)): error.decode() for letters, row, error in found}


def refuse_stray_cells(path: Path, sheet: str) -> None:
    """Raise an error if a few cells stretch an Excel sheet. The reading library would build every cell between them."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        is_excel = "xl/workbook.xml" in archive.namelist()
        cells = _FILLED_CELL.findall(archive.read(_sheet_file(archive, sheet))) if is_excel else []
    if not cells:
        return
    last_column = max({letters for letters, _ in cells}, key=_column_number)
    last_row = max(int(row) for _, row in cells)
    if is_mostly_empty(last_row * (_column_number(last_column) + 1), len(cells)):
        raise FaultyTableError(
            f"{path}: the sheet '{sheet}' reaches to {last_column.decode()}{last_row}, and is nearly empty. "
            "Delete the stray cells outside the table."
        )
