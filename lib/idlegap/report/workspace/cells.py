"""Reads the code of the notebook that is running, to learn which names it sets and which it uses."""

import ast
import json
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from idlegap.io.files import bundled

_PARAMETER_TAGS = {"parameters", "injected-parameters"}


def statements_of(cell: str) -> list[ast.stmt]:
    """Return a cell's statements. A cell with a syntax error has none."""
    from IPython.core.inputtransformer2 import TransformerManager  # imported late: a command does not need it

    try:
        return ast.parse(TransformerManager().transform_cell(cell)).body
    except SyntaxError:
        return []


def _names(statement: ast.stmt, use: type[ast.expr_context]) -> set[str]:
    return {node.id for node in ast.walk(statement) if isinstance(node, ast.Name) and isinstance(node.ctx, use)}


def literals_in(cell: str) -> dict[str, Any]:
    """Return the values that are typed out in a cell, as in `week = "2026-W47"`."""
    values: dict[str, Any] = {}
    for statement in statements_of(cell):
        for name in _names(statement, ast.Store):
            values.pop(name, None)
        if isinstance(statement, ast.Assign):
            names = [target.id for target in statement.targets if isinstance(target, ast.Name)]
            with suppress(ValueError):  # the value is worked out
                values |= dict.fromkeys(names, ast.literal_eval(statement.value))
    return values


def assigned_in(cell: str, variables: Mapping[str, Any]) -> dict[str, Any]:
    """Return what a cell assigns. A literal is read from the cell, since a later cell may have reused its name."""
    assignments = (one for one in statements_of(cell) if isinstance(one, ast.Assign | ast.AnnAssign))
    return {name: variables.get(name) for one in assignments for name in _names(one, ast.Store)} | literals_in(cell)


def names_used(cell: str) -> set[str]:
    return {name for statement in statements_of(cell) for name in _names(statement, ast.Load)}


def names_read(cells: Iterable[str]) -> set[str]:
    """Return the names that these cells use before they give them a value of their own."""
    read: set[str] = set()
    replaced: set[str] = set()
    for statement in (statement for cell in cells for statement in statements_of(cell)):
        read |= _names(statement, ast.Load) - replaced
        if isinstance(statement, ast.Assign):
            replaced |= _names(statement, ast.Store)
    return read


def api_calls(cells: Iterable[str]) -> set[str]:
    """Return the names of the API's functions that these cells call on a case, as in `api.audit(case)`."""
    code = "\n".join(cells)
    a_case = "|".join([r"[\w.=]*case", *re.findall(r"(\w+) *= *api\.case_from", code)])
    return set(re.findall(rf"\bapi\.(\w+)\(\s*(?:{a_case})", code))


def _code_in(path: Path) -> list[str]:
    """Return a notebook's code cells, other than those of its parameters. A file that cannot be read has none."""
    try:
        cells = json.loads(path.read_bytes())["cells"]
        return [
            "".join(cell["source"]).strip()
            for cell in cells
            if cell["cell_type"] == "code" and _PARAMETER_TAGS.isdisjoint(cell["metadata"].get("tags", ()))
        ]
    except (OSError, ValueError, KeyError, TypeError):
        return []


def _given_to_papermill() -> list[Path]:
    """Return the notebooks on the command line of the program that started this kernel."""
    import psutil

    with suppress(psutil.Error):
        parent = psutil.Process(os.getppid())
        return [Path(parent.cwd(), word) for word in parent.cmdline() if word.endswith(".ipynb")]
    return []


def saved_cells(running: str, session: str, workspace: Path) -> list[str]:
    """Return the code of the running notebook, as it was last saved. It is empty if the file is not found.

    JupyterLab names the file in `session`. Otherwise it is the first notebook at hand that has the running cell.
    """
    if session and (cells := _code_in(Path(Path(session).name))):
        return cells
    folders = (Path(), workspace / "notebooks", bundled("notebooks"))
    at_hand = (*_given_to_papermill(), *(path for folder in folders for path in sorted(folder.glob("*.ipynb"))))
    return next((cells for cells in map(_code_in, at_hand) if running.strip() in cells), [])
