"""Makes a report and sends it, or sends a notice that it failed."""

import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from idlegap.core.case import Case
from idlegap.core.errors import IdlegapError
from idlegap.core.period import period_of
from idlegap.io.case_file import case_settings, read_case
from idlegap.io.delivery import deliver
from idlegap.io.files import read_text
from idlegap.io.write_gate import OutputFolder
from idlegap.report.accepted_risks import check_topics
from idlegap.report.page.message import failure_message, report_message
from idlegap.report.runner.export import without_evidence_links
from idlegap.report.runner.run import Run, folder_for, run_report


def _notification_settings(path: Path) -> Case:
    """Read only the settings that a failure notice needs from a broken case, skipping invalid optional ones."""
    settings = case_settings(path)
    report = settings.get("report")
    case = Case.of({"report": {"notify": report.get("notify", ()) if isinstance(report, dict) else ()}})
    for name in ("name", "language", "translations"):
        with suppress(IdlegapError):
            case = case.changed(**{name: settings.get(name)})
    return case


def notify_if_unreadable(path: Path, language: str | None) -> None:
    """Send a failure notice if the case is invalid but still says whom to notify.

    Errors from sending are ignored, so that the caller can print the case's own error.
    """
    try:
        case = read_case(path)
        check_topics(case)
        period_of(case)
    except IdlegapError:
        with suppress(IdlegapError):
            case = _notification_settings(path).changed(language=language)
            deliver(case.report.notify, "report", failure_message(case))


def make_and_send(case: Case, out: Path | None) -> Run:
    """Make the report and send it. If it cannot be made, send a failure notice and raise the error."""
    try:
        run = run_report(case, folder_for(case, out))
    except Exception as error:
        undelivered = deliver(case.report.notify, "report", failure_message(case))
        if undelivered and isinstance(error, IdlegapError):
            raise IdlegapError("\n".join([str(error), *undelivered])) from None
        raise
    if not case.report.notify:
        return run
    with tempfile.TemporaryDirectory(prefix="idlegap-") as folder:
        OutputFolder(Path(folder)).write({run.page.name: without_evidence_links(read_text(run.page))})
        undelivered = deliver(case.report.notify, "report", report_message(case, run.week), Path(folder, run.page.name))
    return replace(run, problems=[*run.problems, *undelivered])
