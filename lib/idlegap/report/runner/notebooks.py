"""Executes one notebook headless."""

import logging
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nbformat
import papermill
from nbclient.exceptions import CellTimeoutError, DeadKernelError
from nbformat import NotebookNode

from idlegap.core.display.render import stylesheet
from idlegap.core.display.view import VERDICT_MEDIA_TYPE
from idlegap.core.errors import IdlegapError
from idlegap.core.secrets import MASK, is_secret_name, redact
from idlegap.io.files import read_text
from idlegap.report.runner.kernels import Kernels
from idlegap.report.workspace.notebooks import ABOUT_THE_EXAMPLE

# Cells with these tags are removed. Parameters left by an earlier run would override this run's,
# "next-question" cells are for interactive use, and the example's story covers more than the report's week.
_NOT_RUN = {"injected-parameters", "next-question", ABOUT_THE_EXAMPLE}
for _noisy in ("papermill", "traitlets"):
    logging.getLogger(_noisy).setLevel(logging.CRITICAL)  # idlegap reports each failure itself


@dataclass(frozen=True)
class Executed:
    """An executed notebook, with either its verdict or the problem that stopped it."""

    notebook: NotebookNode
    verdict: dict[str, Any] | None
    problem: str | None


def _prepared(path: Path) -> NotebookNode:
    try:
        notebook: NotebookNode = nbformat.reads(read_text(path), as_version=4)
    except (ValueError, AttributeError, nbformat.ValidationError):
        raise IdlegapError(f"{path}: this is not a notebook.") from None
    notebook.cells = [cell for cell in notebook.cells if not _NOT_RUN & set(cell.metadata.get("tags", ()))]
    for cell in notebook.cells:  # an earlier run's outputs could be mistaken for this one's
        if cell.cell_type == "code":
            cell.outputs, cell.execution_count = [], None
    if sum("parameters" in cell.metadata.get("tags", ()) for cell in notebook.cells) != 1:
        raise IdlegapError(f"{path}: it needs exactly one cell tagged 'parameters'.")
    notebook.metadata["kernelspec"] = {"name": "python3", "language": "python", "display_name": "Python 3"}
    return notebook


def execute(path: Path, expected: str, parameters: dict[str, Any], timeout_seconds: int, kernels: Kernels) -> Executed:
    """Run a notebook, and return the executed copy with secrets masked. `expected` names the verdict to collect.

    A failure inside the notebook is returned as its `problem`. A failure to read the notebook is raised.
    """
    problem = None
    with tempfile.TemporaryDirectory(prefix="idlegap-") as folder:
        # papermill takes braces in a path for placeholders, and saves secrets that we have yet to mask.
        source, copy = Path(folder) / "in.ipynb", Path(folder) / "out.ipynb"
        nbformat.write(_prepared(path), source)
        try:
            papermill.execute_notebook(
                *(str(file).replace("{", "{{").replace("}", "}}") for file in (source, copy)),
                parameters=parameters,
                progress_bar=False,
                request_save_on_cell_execute=False,
                kernel_manager_class=kernels.manager_class,
                execution_timeout=timeout_seconds,
            )
        except papermill.PapermillExecutionError as error:
            problem = (
                error.evalue
                if error.ename == "IdlegapError"
                else f"{path}, cell {error.exec_count}: {error.ename}: {error.evalue}"
            )
        except (CellTimeoutError, DeadKernelError, RuntimeError) as error:
            problem = f"{path}: its kernel died or ran out of time ({type(error).__name__})."
        notebook = nbformat.read(copy if copy.exists() else source, as_version=4)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    if any(output.get("ename") == "KeyboardInterrupt" for output in outputs):
        raise KeyboardInterrupt
    # The copy does not keep them, since they may hold every failure in a year of logs.
    verdicts = [out.data.pop(VERDICT_MEDIA_TYPE) for out in outputs if VERDICT_MEDIA_TYPE in out.get("data", ())]
    verdict = next((verdict for verdict in reversed(verdicts) if verdict["name"] == expected), None)
    if not (problem or verdict):
        problem = f"{path}: it gave no verdict. One of its cells must end with the result's .record()."
    _mask(notebook)
    return Executed(notebook, None if problem else verdict, problem and redact(problem))


def _mask(notebook: NotebookNode) -> None:
    """Mask secrets in whatever an analyst typed or printed. idlegap's own results are already masked."""
    for cell in notebook.cells:
        cell.source = redact(cell.source)
        for output in cell.get("outputs", ()):
            for name in {"text", "evalue"} & set(output):
                output[name] = redact(output[name])
            if "traceback" in output:
                output["traceback"] = [redact(line) for line in output["traceback"]]
            data = output.get("data", {})
            for kind in data:
                if kind.startswith("text/") and stylesheet() not in data[kind]:
                    data[kind] = redact(data[kind])
                elif kind.endswith("json"):
                    data[kind] = _masked_json(data[kind])


def _masked_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: MASK if is_secret_name(name) else _masked_json(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return [_masked_json(item) for item in value]
    return redact(value) if isinstance(value, str) else value
