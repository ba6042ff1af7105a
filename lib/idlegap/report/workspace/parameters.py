"""Reads a notebook's parameters, and turns them into changes to its case."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from idlegap.core.case import AttemptsTable, Case
from idlegap.core.errors import IdlegapError, suggest
from idlegap.core.secrets import is_secret_name, passwords_in_url
from idlegap.report.workspace.cells import api_calls, assigned_in, literals_in, names_read, names_used, saved_cells

# Each parameter that a notebook may have, with the setting that it changes.
PARAMETERS = {
    "week": ("report", "week"),
    "since": ("report", "since"),
    "until": ("report", "until"),
    "earlier_logs": ("report", "earlier_logs"),
    "output_folder": ("report", "output_folder"),
    "diagnosis_file": ("report", "diagnosis_file"),
    "timezone": ("timezone",),
    "language": ("language",),
    "deploy": ("notebooks", "deploy"),
    "logs": ("logs", "paths"),
    "attempts": ("attempts", "source"),
    "db": ("database", "url"),
    "products": ("catalog", "products"),
    "variants": ("catalog", "variants"),
    "index": ("index", "source"),
    "pipeline": ("pipeline", "paths"),
    "cutoff_seconds": ("pipeline", "cutoff_seconds"),
    "changes": ("watermark", "changes"),
    "old_query": ("comparison", "old"),
    "new_query": ("comparison", "new"),
    "row_key": ("comparison", "key"),
    "as_of": ("index", "as_of"),
}
_OF_EVERY_NOTEBOOK = ("case_file", "timezone", "language")
_OF_A_CHECK = ("week", "since", "until", "output_folder")
# The further parameters of a notebook that calls each of the API's functions.
_BY_FUNCTION = {
    "diagnose": (*_OF_A_CHECK, "logs", "attempts", "db", "earlier_logs", "deploy"),
    "audit": (*_OF_A_CHECK, "index", "as_of", "db", "products", "variants", "pipeline", "logs"),
    "review": (*_OF_A_CHECK, "pipeline", "cutoff_seconds", "logs", "db"),
    "watermark": (*_OF_A_CHECK, "changes", "db", "pipeline", "logs"),
    "compare": (*_OF_A_CHECK, "old_query", "new_query", "row_key", "db"),
    "weekly": tuple(PARAMETERS),
    "log_records": ("logs",),
    **dict.fromkeys(("snapshot", "snapshot_changes", "index_documents"), ("index",)),
    **dict.fromkeys(("query", "probe", "drill"), ("db", "pipeline")),
}
_USUAL_SLIPS = {"tz": "timezone", "lang": "language", "case": "case_file", "database": "db", "wk": "week"}
_INJECTED = "# Parameters\n"  # papermill starts the cell that it adds with this line


@dataclass(frozen=True)
class Parameters:
    """What a notebook's first cell sets, and what papermill sets after it."""

    values: dict[str, Any]
    literals: dict[str, Any]  # those that are typed out, and so are saved with the notebook
    cells: list[str]  # that cell, and those that have run since. The last is running. Outside a notebook, none.
    session: str = ""  # the notebook's file, in JupyterLab

    @property
    def are_from_a_report(self) -> bool:
        """Whether `idlegap report` runs the notebook. It sets every parameter itself."""
        return self.values.keys() >= PARAMETERS.keys()

    def set_any(self, *names: str) -> bool:
        return any(map(self.values.get, names))


def _is_a_parameters_cell(cell: str) -> bool:
    may_be = not cell.startswith(_INJECTED) and re.search(r"(?m)^case_file\b", cell)
    return bool(may_be) and "case_file" in assigned_in(cell, {})


def parameters_of(variables: Mapping[str, Any]) -> Parameters:
    """Return the values of the parameters cell that ran last, and of any that papermill added after it.

    The parameters cell is the one that sets `case_file`. `variables` is the notebook's namespace. Outside a notebook,
    every variable with a parameter's name counts.
    """
    cells = list(variables.get("In", ()))
    positions = [position for position, cell in enumerate(cells) if _is_a_parameters_cell(cell)]
    if not positions:
        return Parameters({name: variables[name] for name in (*PARAMETERS, "case_file") if name in variables}, {}, [])
    first, *later = cells[positions[-1] :]
    values: dict[str, Any] = {}
    literals: dict[str, Any] = {}
    for cell in (first, *(cell for cell in later if cell.startswith(_INJECTED))):
        values |= assigned_in(cell, variables)
        literals |= literals_in(cell)
    code = [first, *(cell for cell in later if not cell.startswith(_INJECTED))]
    return Parameters(values, literals, code, str(variables.get("__session__", "")))


def refuse_passwords(parameters: Parameters) -> None:
    for name, value in parameters.literals.items():
        texts = [text for text in (value if isinstance(value, list | tuple) else [value]) if isinstance(text, str)]
        if any(text and (is_secret_name(name) or any(passwords_in_url(text))) for text in texts):
            raise IdlegapError(
                f"The parameter '{name}' holds a password, and a saved notebook keeps it. Remove the password, and "
                "delete any saved copy. JupyterLab will ask for it. "
                "For papermill, set IDLEGAP_DB_PASSWORD or IDLEGAP_INDEX_PASSWORD."
            )


def _refusal(name: str, own: Collection[str]) -> IdlegapError:
    if name in PARAMETERS:
        return IdlegapError(f"The parameter '{name}' would do nothing in this notebook. It has: {', '.join(own)}.")
    return IdlegapError(
        f"There is no parameter '{name}'. {suggest(_USUAL_SLIPS.get(name, name.lower()), own)} If the name is your "
        "own, use it in a later cell, and save the notebook."
    )


def refuse_unused(parameters: Parameters, workspace: Path) -> None:
    """Raise an error if a name is no parameter of this notebook, and none of its cells reads it."""
    first, *run = parameters.cells
    saved = saved_cells(parameters.cells[-1], parameters.session, workspace)
    further = (name for call in sorted(api_calls([*run, *saved])) for name in _BY_FUNCTION.get(call, ()))
    # In a notebook that cannot be found, a later cell may need any parameter.
    own = dict.fromkeys((*_OF_EVERY_NOTEBOOK, *(further if saved else PARAMETERS)))
    read = names_used(first) | names_read(run) | names_read(saved)
    for name in parameters.values:
        if name not in own and name not in read:
            raise _refusal(name, own)


def changes_from(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Return the changes to the case that these parameters ask for."""
    changes: dict[str, Any] = {}
    for name in PARAMETERS.keys() & parameters.keys():
        *section, key = PARAMETERS[name]
        (changes.setdefault(section[0], {}) if section else changes)[key] = parameters[name]
    return changes


def without_replaced_sources(case: Case, parameters: Mapping[str, Any]) -> Case:
    """Remove the case's other sources of whatever a parameter gives, since a parameter replaces them all."""
    removed: dict[str, Any] = {}
    if parameters.get("logs") or parameters.get("attempts"):
        removed |= {"logs": case.logs.model_copy(update={"paths": (), "sources": ()}), "attempts": AttemptsTable()}
    if parameters.get("pipeline"):
        removed["connections"] = ()
    if parameters.get("products"):
        removed["catalog"] = case.catalog.model_copy(update={"expected": None})
        removed["pipeline"] = case.pipeline.model_copy(update={"follow": False})
    if parameters.get("index"):  # the time in the case is that of the case's own dump
        removed["index"] = case.index.model_copy(update={"as_of": None})
    return case.model_copy(update=removed)
