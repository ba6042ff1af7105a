"""The folder of one report: the page, the analysts' files, and the last finished run."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from idlegap.core.case import Case
from idlegap.core.display.view import View
from idlegap.core.errors import IdlegapError
from idlegap.io.files import reporting_file_errors
from idlegap.io.write_gate import LEDGER, OutputFolder
from idlegap.report.page.outline import unfinished
from idlegap.report.runner.export import page_of

PAGE, RESULTS = "report.html", "results.json"


def _mark_unfinished(out: Path, case: Case, failed: bool) -> None:
    """Replace the page with a placeholder, so that an older page is not mistaken for this run's."""
    OutputFolder(out).write({PAGE: page_of(View(case, lambda: unfinished(case.name, failed)), case.name)})


def _refuse_foreign(folder: Path) -> None:
    """Raise an error if the folder has files, and idlegap has no record of making it."""
    with reporting_file_errors(folder):
        names = {path.name for path in folder.iterdir()} if folder.exists() else set()
    if names and LEDGER not in names:
        raise IdlegapError(
            f"{folder}: idlegap has no record of making this folder, and will not use it. "
            "Move it, or choose another --out."
        )


def _clear_last_run(out: Path) -> None:
    """Move a finished run to previous/, or delete an unfinished one. Files that the user added stay in place."""
    page, analysis = OutputFolder(out), OutputFolder(out / "analysis")
    older_page, older_analysis = OutputFolder(out / "previous"), OutputFolder(out / "previous" / "analysis")
    _refuse_foreign(analysis.path)
    names = analysis.written_names()
    analysis.check(names)
    if RESULTS not in names:
        analysis.remove(names)
        return
    _refuse_foreign(older_analysis.path)
    older_page.check([PAGE])
    older_analysis.check(names)
    if (out / PAGE).exists():
        page.move([PAGE], older_page)
    older_analysis.remove(older_analysis.unedited_names())
    analysis.move(names, older_analysis)


@contextmanager
def claim_folder(out: Path, case: Case) -> Iterator[None]:
    """Lock and clear the folder for one run. Until the run writes its page, the page says that it is unfinished."""
    OutputFolder(out).check([PAGE])
    with reporting_file_errors(out):
        out.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(out / ".idlegap-lock").acquire(timeout=0)
        except Timeout:
            raise IdlegapError(f"{out}: another report is being written there. Let it finish.") from None
    with lock:
        _clear_last_run(out)
        try:
            _mark_unfinished(out, case, failed=False)
            yield
        except IdlegapError:
            _mark_unfinished(out, case, failed=True)
            raise


def mark_failed(out: Path) -> None:
    """Replace an existing page with a failure notice, for a run that could not start.

    Errors from the folder are ignored, so that they do not hide the run's own error.
    """
    if (out / PAGE).exists():
        with suppress(IdlegapError), claim_folder(out, Case()):
            _mark_unfinished(out, Case(), failed=True)
