"""Opening a case, from a path or from a notebook's parameters."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from idlegap.core.case import Case as Case
from idlegap.core.errors import IdlegapError as IdlegapError
from idlegap.io.case_file import read_case, with_changes
from idlegap.io.files import bundled
from idlegap.report.accepted_risks import check_topics
from idlegap.report.workspace.cells import api_calls
from idlegap.report.workspace.notebooks import outdated_notebooks
from idlegap.report.workspace.parameters import (
    Parameters,
    changes_from,
    parameters_of,
    refuse_passwords,
    refuse_unused,
    without_replaced_sources,
)


def load_case(path: str | Path = "", **changes: Any) -> Case:
    """Open a workspace's case.toml, which names the logs, the database and the index to investigate.

    Args:
        path: A workspace folder, or a .toml file. By default, the workspace that holds the current folder.
            Beside idlegap's own notebooks, the default is the simulated shop.
        **changes: Settings to use in place of the file's. Give a section as a dictionary.

    Returns:
        The case, which every other function takes as its first argument.

    Example:
        >>> case = api.load_case("my-shop", timezone="UTC", report={"week": "2026-W46"})
        >>> case.timezone, case.report.week
        ('UTC', '2026-W46')
    """
    if not path:
        here, ours = Path.cwd(), bundled("notebooks")
        example = bundled("data") / "example" if here in (ours, ours.parent) else here
        path = next((folder for folder in (here, here.parent) if (folder / "case.toml").is_file()), example)
    case = with_changes(read_case(Path(path).expanduser()), **changes)
    check_topics(case)
    return case


def _opened_for(parameters: Parameters) -> Case:
    """Return the case that a notebook starts from, before its parameters change any setting."""
    case = load_case(parameters.values.get("case_file", ""))
    if case.folder == bundled("data") / "example" and parameters.set_any("logs", "attempts", "db"):
        return Case(file=case.file)  # the example's dates, zone and labels would be wrong for the user's own data
    is_the_weekly_page = "weekly" in api_calls(parameters.cells)
    if parameters.cells and not (is_the_weekly_page or parameters.set_any("week", "since", "until")):
        return with_changes(case, report={"since": case.notebooks.since, "until": case.notebooks.until})
    return case


def case_from(variables: Mapping[str, Any]) -> Case:
    """Open the case that a notebook's parameters cell describes.

    Args:
        variables: The notebook's `globals()`. `case_file` names the workspace, and parameters such as `week` change
            its settings. Only the cell that sets `case_file` counts, and an empty value changes nothing. A name that
            would do nothing raises IdlegapError, and so does a password.

    Returns:
        The case.

    Example:
        >>> case_file, week = "my-shop", "2026-W45"
        >>> api.case_from(globals()).report.week
        '2026-W45'
    """
    parameters = parameters_of(variables)
    case, values = _opened_for(parameters), dict(parameters.values)
    if parameters.cells and not parameters.are_from_a_report:
        refuse_passwords(parameters)
        refuse_unused(parameters, case.folder)
    if values.get("output_folder"):
        values["output_folder"] = case.path(str(values["output_folder"]))
    case = with_changes(without_replaced_sources(case, values), **changes_from(values))
    for notice in outdated_notebooks(case.folder):
        print(notice, file=sys.stderr)
    return case
