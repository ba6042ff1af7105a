"""Chooses the notebooks for a new workspace, and finds those of an old one that are out of date."""

import json
from pathlib import Path

from idlegap.io.files import bundled

ABOUT_THE_EXAMPLE = "example-shop"  # the tag of a cell that is true only of the example shop's story
ABOUT_SEARCH = "search"  # the tag of a cell, or of a whole notebook, that a service has no use for


def notebooks_for(is_the_example: bool, is_a_service: bool) -> dict[str, str]:
    """Return the name and the text of each notebook that suits a workspace."""
    unwanted = {ABOUT_SEARCH} if is_a_service else set()
    if is_a_service or not is_the_example:
        unwanted.add(ABOUT_THE_EXAMPLE)
    texts = {}
    for path in sorted(bundled("notebooks").glob("*.ipynb")):
        notebook = json.loads(path.read_bytes())
        notebook["cells"] = [
            cell for cell in notebook["cells"] if unwanted.isdisjoint(cell["metadata"].get("tags", ()))
        ]
        if unwanted.isdisjoint(notebook["metadata"]["idlegap"].get("tags", ())):
            texts[path.name] = json.dumps(notebook, indent=1, ensure_ascii=False) + "\n"
    return texts


def outdated_notebooks(workspace: Path) -> list[str]:
    """Return a warning for each of the workspace's notebooks that is older than the installed one."""

    def revision(path: Path) -> float:
        try:
            return float(json.loads(path.read_bytes())["metadata"]["idlegap"]["revision"])
        except (OSError, ValueError, KeyError, TypeError):
            return float("inf")  # absent, or not a copy of an idlegap notebook

    return [
        f"Your {shipped.name} is older than the installed one, {shipped}. Yours is left as it is; "
        "to take the new one, rename yours and run `idlegap init` on the workspace."
        for shipped in sorted(bundled("notebooks").glob("*.ipynb"))
        if revision(workspace / "notebooks" / shipped.name) < revision(shipped)
    ]
