"""Exports executed notebooks as HTML pages that work offline."""

import re
from functools import cache
from threading import Lock

import nbformat
from nbconvert import HTMLExporter
from nbformat import NotebookNode

from idlegap.core.display.language import LOCALES
from idlegap.core.display.render import TEMPLATES, stylesheet
from idlegap.core.display.view import View

ANALYST_ONLY = "analyst"
_exporting = Lock()


@cache
def _exporter(for_analysts: bool) -> HTMLExporter:
    return HTMLExporter(template_name="page", extra_template_basedirs=[str(TEMPLATES)], exclude_input=not for_analysts)


def _cell_of(view: View) -> NotebookNode:
    output = nbformat.v4.new_output("display_data", {"text/html": view._repr_html_()})
    cell: NotebookNode = nbformat.v4.new_code_cell(outputs=[output])
    return cell


def export(cells: list[NotebookNode], title: str, language: str, for_analysts: bool) -> str:
    """Return the cells as an HTML page.

    Leadership's page has no code, no printed text, and no cell tagged `analyst`.
    """
    cells = [cell for cell in cells if for_analysts or ANALYST_ONLY not in cell.metadata.get("tags", ())]
    resources = {
        "title": title,
        "language": LOCALES[language].replace("_", "-"),
        "stylesheet": stylesheet(),
        "inline_style": f"<style>{stylesheet()}</style>",
    }
    with _exporting:
        return str(_exporter(for_analysts).from_notebook_node(nbformat.v4.new_notebook(cells=cells), resources)[0])


def page_of(view: View, title: str, cells: list[NotebookNode] | None = None) -> str:
    """Return a view as an HTML page, alone or above a notebook's cells."""
    return export([_cell_of(view), *(cells or ())], title, view.case.language, for_analysts=cells is not None)


def without_evidence_links(html: str) -> str:
    """Return the page for mailing. Its links would lead to files that are not sent with it."""
    return re.sub(r'<a class="evidence" href="analysis/[^>]*>[^<]*</a>', "", html)


def for_the_analysis_folder(html: str) -> str:
    """Return a copy of the page whose links work from inside analysis/."""
    return html.replace('<a class="evidence" href="analysis/', '<a class="evidence" href="')
