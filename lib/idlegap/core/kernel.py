"""Says whether idlegap runs in a notebook, and whether someone sits at it."""

import sys
from typing import Any


def _kernel() -> Any:
    """Return the Jupyter kernel that runs this code, or None. Outside one, IPython is not imported."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return getattr(shell, "kernel", None)


def in_a_notebook() -> bool:
    return _kernel() is not None


def someone_is_there() -> bool:
    """Return whether the running cell may ask for input. In JupyterLab it may, and under papermill it may not."""
    return in_a_notebook() and bool(_kernel().get_parent().get("content", {}).get("allow_stdin"))


def running_cell() -> str:
    """Return an id of this run of the cell."""
    return str(_kernel().get_parent().get("header", {}).get("msg_id"))
