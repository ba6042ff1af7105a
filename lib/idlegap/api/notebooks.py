"""Helpers for notebooks: whether one applies to a case, the style of its charts, and tables that read well."""

from datetime import datetime
from typing import TYPE_CHECKING, Any

from idlegap.core.case import Case
from idlegap.core.display.blocks import Block, Cell, Grid, Stop
from idlegap.core.display.highlight import highlighted
from idlegap.core.display.language import _, ngettext
from idlegap.core.display.view import View
from idlegap.core.errors import IdlegapError, suggest
from idlegap.core.kernel import in_a_notebook
from idlegap.drills.saved import load_experiments
from idlegap.logs.sources import has_logs_or_attempts, read_sources
from idlegap.report.checks import checks_for

if TYPE_CHECKING:
    import pandas as pd

_WHAT_IS_MISSING = {
    "diagnose": 'There are no logs to read yet. In the first cell, type their path, as in logs = ["logs/*"].',
    "audit": "This notebook does not apply, because the case has no search index. To audit one, type its address in "
    'the first cell, as in index = "https://search.example:9200/products".',
    "review": "There are no settings to review yet. In the first cell, type their path, as in "
    'pipeline = ["settings.py"].',
    "watermark": "This notebook does not apply, because nothing in the case polls a database. To study a table of "
    'changes, type its path in the first cell, as in changes = "changes.csv".',
    "compare": 'There are no queries to compare. In the first cell, type old_query = "old.sql" and '
    'new_query = "new.sql".',
    "proof": "No drill is saved in this workspace yet. Run one in a terminal, as shown above. Then run this notebook "
    "again.",
    "lab": "No lab run is saved in this workspace. To run the lab, type run_lab = True in the first cell.",
    "weekly": "The case names no logs or index yet. In case.toml, add your logs under [logs], as in "
    'paths = ["logs/*"].',
}


def _has_inputs(case: Case, check: str) -> bool:
    if check not in _WHAT_IS_MISSING:
        raise IdlegapError(f"There is no check '{check}'. {suggest(check, _WHAT_IS_MISSING)}")
    if check == "lab":
        return bool(load_experiments(case.folder).labs)
    if check == "proof":
        saved = load_experiments(case.folder)
        return bool(saved.drills or saved.service_drills)
    if check == "weekly":  # a report always gives its page, if only to say that nothing was checked
        return bool(case.report.output_folder) or any(_has_inputs(case, name) for name in checks_for(case, None))
    if check == "diagnose" and not has_logs_or_attempts(case) and not case.report.output_folder:
        return bool(case.incidents.path and read_sources(case, partly=False).incidents)
    if check == "watermark" and check not in checks_for(case, None):
        from idlegap.api.diagnoses import context_from_logs  # imported late: it loads the statistics

        return check in checks_for(case, context_from_logs(case, None))
    return check in checks_for(case, None)


def applies(case: Case, check: str) -> bool:
    """Return whether a case has the inputs for a check. If it has not, print one line that says what to add.

    Args:
        case: A case.
        check: One of diagnose, audit, review, watermark, compare, proof, lab and weekly.

    Returns:
        True if the check can run.

    Example:
        >>> api.applies(api.load_case("my-shop"), "audit")
        True
    """
    if _has_inputs(case, check):
        return True
    print(_WHAT_IS_MISSING[check])
    return False


class _Stop(Exception):
    """Ends a run of a notebook's cells, with no traceback."""

    def _render_traceback_(self) -> list[str]:
        return []


_Stop.__name__ = "SystemExit"  # papermill takes an error of this name, with no message, for an orderly end


def require(case: Case, check: str) -> None:
    """Stop the notebook here unless the case has the inputs for a check. One line then says what to add.

    JupyterLab runs no further cell, and papermill ends with status 0. Outside a notebook, it raises IdlegapError.

    Args:
        case: A case.
        check: As for `applies`.

    Example:
        >>> api.require(api.load_case("my-shop"), "audit")
    """
    if _has_inputs(case, check):
        return
    if not in_a_notebook():
        raise IdlegapError(_WHAT_IS_MISSING[check])
    from IPython.display import display

    display(View(Case(), lambda: [Stop(_WHAT_IS_MISSING[check])]))
    raise _Stop


def use_style() -> None:
    """Give every later matplotlib or pandas chart the style of idlegap's own.

    It also adds the scale "duration", for an axis of seconds. Its ticks read "1 min" and "8 h".

    Example:
        >>> import pandas as pd
        >>> api.use_style()
        >>> ax = pd.Series([30, 28800]).plot()
        >>> ax.set_yscale("duration")
    """
    from idlegap.core.display.notebook_style import apply_style  # imported late: it loads matplotlib

    apply_style()


def _cell_text(value: Any) -> str:
    import pandas as pd

    if isinstance(value, tuple | list):
        return ", ".join(map(_cell_text, value)) or "–"
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return "–"
    if pd.api.types.is_bool(value):
        return _("Yes") if value else _("No")
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M:%S}"
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def _row_cells(row: dict[str, Any], highlight: tuple[str, str] | None) -> list[Cell]:
    cells: dict[str, Cell] = {name: _cell_text(value) for name, value in row.items()}
    if highlight:
        first, second = (_cell_text(row[name]) for name in highlight)
        if first != second and row.get("differs", True):
            cells |= dict(zip(highlight, highlighted(first, second), strict=True))
    return list(cells.values())


def show_table(frame: "pd.DataFrame", most: int = 20, highlight: tuple[str, str] | None = None) -> View:
    """Display a DataFrame in plain text values, and say how many rows are left out.

    Args:
        frame: Any DataFrame. Its index is shown if it has a name.
        most: How many rows to show.
        highlight: Two columns whose differences are marked in each row. A differing space is shown as ␣. If the
            frame has a column `differs`, only the rows where that is true are marked.

    Returns:
        A table that displays itself.

    Example:
        >>> import pandas as pd
        >>> names = pd.DataFrame({"old": ["Bora 150"], "new": ["Bora 150 "]})
        >>> print(api.show_table(names, highlight=("old", "new")))
          old       new
          Bora 150  Bora 150␣
    """
    first_rows = (frame.reset_index() if any(frame.index.names) else frame).head(most).rename(columns=str)
    for name in highlight or ():
        if name not in first_rows.columns:
            raise IdlegapError(f"There is no column '{name}' to highlight. {suggest(name, first_rows.columns)}")

    def blocks() -> list[Block]:
        rows = [_row_cells(row, highlight) for row in first_rows.to_dict("records")]  # type: ignore[arg-type]
        hidden = len(frame) - len(rows)
        note = ngettext("{n} more row is not shown.", "{n} more rows are not shown.", hidden) if hidden else ""
        return [Grid(list(first_rows.columns), rows, note) if rows else _("None.")]

    return View(Case(), blocks)
