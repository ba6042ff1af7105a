"""A notebook's cells, run in this process so that a test can read their variables."""

import ast
import warnings
from types import SimpleNamespace

import matplotlib
import matplotlib.pyplot as plt
import nbformat
from jupyter_client import run_kernel

from tests.support.running import ROOT


def run_cells(number, **parameters):
    """The notebook's variables, and as `axes` those of its own charts. Any warning, which a reader would see, fails."""
    matplotlib.use("agg")
    plt.close("all")  # an earlier test may have left a figure open
    (path,) = (ROOT / "notebooks").glob(f"{number}*.ipynb")
    sources = []
    for cell in nbformat.read(path, as_version=4).cells:
        sources += [cell.source] if cell.cell_type == "code" else []
        if "parameters" in cell.metadata.get("tags", ()):  # as papermill does
            sources.append("# Parameters\n" + "".join(f"{name} = {value!r}\n" for name, value in parameters.items()))
    variables, axes, shown = {"In": []}, [], []
    with warnings.catch_warnings(), matplotlib.rc_context():
        warnings.simplefilter("error", UserWarning)
        warnings.simplefilter("error", FutureWarning)
        for source in sources:
            variables["In"].append(source)
            shown.append(repr(_value_of(source, variables)))
            for figure in map(plt.figure, plt.get_fignums()):
                figure.canvas.draw()
                axes += figure.axes
            plt.close("all")
    return SimpleNamespace(**{**variables, "axes": axes, "shown": "\n".join(shown)})


def _value_of(source, variables):
    """Run a cell, and return the value of its last line, which Jupyter would display."""
    code = ast.parse(source)
    last = code.body.pop() if code.body and isinstance(code.body[-1], ast.Expr) else None
    exec(compile(code, "cell", "exec"), variables)
    return last and eval(compile(ast.Expression(last.value), "cell", "eval"), variables)


def run_with_a_person(code, *typed):
    """Run code in a real kernel whose prompts are answered with `typed`. Return the prompts, and all that it shows."""
    prompts, outputs, answers = [], [], iter(typed)
    with run_kernel() as kernel:

        def answer(request):
            assert request["content"]["password"]
            prompts.append(request["content"]["prompt"])
            kernel.input(next(answers))

        kernel.execute_interactive(code, allow_stdin=True, stdin_hook=answer, output_hook=outputs.append, timeout=120)
    return prompts, str([one["content"] for one in outputs if one["msg_type"] != "execute_input"])
