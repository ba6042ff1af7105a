"""Writes a few cells as a spreadsheet of each kind. `cells` has each text by its row and column, which count from 0."""

import zipfile

import openpyxl
import xlwt


def _xlsx(path, cells):
    book = openpyxl.Workbook()
    for (row, column), text in cells.items():
        book.active.cell(row + 1, column + 1, text)
    book.save(path)


def _xls(path, cells):
    book = xlwt.Workbook()
    sheet = book.add_sheet("Sheet")
    for (row, column), text in cells.items():
        (sheet.row(row).set_cell_error if text.startswith("#") else sheet.row(row).write)(column, text)
    book.save(path)


def _ods(path, cells):
    def empty(tag, what, count):
        return f'<table:table-{tag} table:number-{what}-repeated="{count}"></table:table-{tag}>' * (count > 0)

    rows, next_row = [], 0
    for row in sorted({row for row, _ in cells}):
        parts, next_column = [], 0
        for column in sorted(column for its_row, column in cells if its_row == row):
            text = cells[row, column]
            error = ' office:string-value="" calcext:value-type="error"' * text.startswith("#")
            parts += [empty("cell", "columns", column - next_column)]
            parts += [f'<table:table-cell office:value-type="string"{error}><text:p>{text}</text:p></table:table-cell>']
            next_column = column + 1
        rest = empty("cell", "columns", 1024 - next_column)  # as LibreOffice pads a row, and the sheet
        rows += [empty("row", "rows", row - next_row), f"<table:table-row>{''.join(parts)}{rest}</table:table-row>"]
        next_row = row + 1
    table = f'<table:table table:name="Sheet">{"".join(rows)}{empty("row", "rows", 2**20 - next_row)}</table:table>'
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", f"<office:document-content>{table}</office:document-content>")


def write_sheet(path, text, strays=()):
    """Write the cells of a CSV text, and an "x" at each place in `strays`."""
    lines = enumerate(text.splitlines())
    cells = {(row, column): cell for row, line in lines for column, cell in enumerate(line.split(","))}
    {".xlsx": _xlsx, ".xls": _xls, ".ods": _ods}[path.suffix](path, cells | dict.fromkeys(strays, "x"))
    return path
