"""A report from start to end: it is made, and then sent, or else its failure is."""

from dataclasses import replace
from pathlib import Path

from idlegap.api.cases import period_of
from idlegap.display.language import own_words, speaking_for
from idlegap.display.render import status_label
from idlegap.display.weekly import unfinished_text
from idlegap.model.case import Case
from idlegap.model.errors import IdlegapError
from idlegap.model.findings.status import Status
from idlegap.runner.delivery import deliver
from idlegap.runner.report import Run, folder_for, run_report


def _title(case: Case, status: Status, period: str) -> str:
    with speaking_for(case):
        return f"{own_words(case.name) or 'idlegap'} {period}: {status_label(status)}"


def make_and_send(case: Case, out: Path | None) -> Run:
    """The reason for a failure may name hosts and files, so it is not sent."""
    try:
        period = period_of(case).name
        run = run_report(case, folder_for(case, out))
    except Exception as error:
        with speaking_for(case):
            text = unfinished_text(failed=True)
        if (undelivered := deliver(case, _title(case, "not_proved", ""), text, None)) and isinstance(
            error, IdlegapError
        ):
            raise IdlegapError("\n".join([str(error), *undelivered])) from None
        raise
    undelivered = deliver(case, _title(case, run.results["status"], period), run.results["verdict"], run.page)
    return replace(run, problems=[*run.problems, *undelivered])
