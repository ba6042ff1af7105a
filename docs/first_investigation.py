"""Writes first-investigation.ipynb: 01-failures, run on the example shop, for visitors who have installed nothing."""

import re
from itertools import groupby
from pathlib import Path

import matplotlib.pyplot as plt
import nbformat
from IPython import get_ipython
from IPython.display import HTML, display
from nbclient import NotebookClient

from idlegap.api.pickers import Picker
from idlegap.core.display.blocks import Chart
from idlegap.core.display.language import using_case_language
from idlegap.core.display.view import VERDICT_MEDIA_TYPE, View

DOCS = Path(__file__).resolve().parent
NOTEBOOKS = DOCS.parent / "notebooks"


def _show(view: View) -> None:
    with using_case_language(view.case):
        for are_charts, run in groupby(view.blocks(), lambda block: isinstance(block, Chart)):
            blocks = list(run)
            if not are_charts:
                html = View(view.case, blocks.copy, view.check)._repr_html_()
                display(HTML(html.partition("</style>")[2]))
                continue
            for chart in blocks:
                ax = plt.subplots(figsize=(7, chart.height + 0.5), layout="constrained")[1]
                chart.draw(ax)
                ax.set_title(chart.title, pad=24)
                plt.show()


def show_for_a_repository() -> None:
    """Show each chart as a PNG picture of its own. A repository's viewer may drop the styles and SVG in HTML."""
    formatter = get_ipython().display_formatter.ipython_display_formatter
    formatter.for_type(View, _show)
    formatter.for_type(Picker, lambda picker: _show(picker.default))


def main() -> None:
    notebook = nbformat.read(NOTEBOOKS / "01-failures.ipynb", as_version=4)
    setup = "__import__('runpy').run_path('../docs/first_investigation.py')['show_for_a_repository']()"
    notebook.cells.insert(0, nbformat.v4.new_code_cell(setup))
    NotebookClient(notebook, record_timing=False, resources={"metadata": {"path": NOTEBOOKS}}).execute()
    del notebook.cells[0]
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            cell.source = re.sub(r"\]\(([\w-]+\.ipynb)\)", r"](../notebooks/\1)", cell.source)
        else:
            cell.outputs = [output for output in cell.outputs if VERDICT_MEDIA_TYPE not in output.get("data", ())]
    nbformat.write(notebook, DOCS / "first-investigation.ipynb")


if __name__ == "__main__":
    main()
