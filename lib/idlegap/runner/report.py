"""The weekly run: every notebook whose inputs are given, then the page."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import nbformat
from filelock import FileLock, Timeout

from idlegap.api.cases import period_of
from idlegap.api.result import View
from idlegap.api.weeks import commands_for, history_file
from idlegap.display.as_json import as_json
from idlegap.display.weekly import unfinished
from idlegap.model.case import Case
from idlegap.model.errors import IdlegapError
from idlegap.model.findings.week import Entry, Findings
from idlegap.model.progress import progress
from idlegap.runner.notebooks import Executed, execute, export
from idlegap.sources.files import naming, write_text
from idlegap.sources.saved import save

NOTEBOOKS = {
    "diagnose": "01-failures",
    "audit": "02-index-audit",
    "review": "03-timers",
    "watermark": "05-watermark",
    "compare": "06-query-comparison",
    "weekly": "weekly-report",
}
_OURS = ".made-by-idlegap"


@dataclass(frozen=True)
class Run:
    page: Path
    results: dict[str, Any]
    problems: list[str]


def mark_unfinished(out: Path, case: Case, failed: bool) -> None:
    """Replaces the page, so that an older one cannot pass for this run's."""
    html = View(case, lambda: unfinished(case.name, failed))._repr_html_()
    cell = nbformat.v4.new_code_cell(outputs=[nbformat.v4.new_output("display_data", {"text/html": html})])
    write_text(out / "report.html", export(nbformat.v4.new_notebook(cells=[cell]), case.name, case.language, False))


@contextmanager
def claimed(out: Path, case: Case) -> Iterator[None]:
    """Takes the folder for one run. The last finished run moves to previous/, and the page says 'unfinished'."""
    analysis, previous = out / "analysis", out / "previous"
    with naming(out):
        out.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(out / ".lock").acquire(timeout=0)
        except Timeout:
            raise IdlegapError(f"{out}: another report is being written there. Let it finish.") from None
    with lock:
        with naming(out):
            for folder, marker in ((analysis, analysis / _OURS), (previous, previous / "analysis" / _OURS)):
                if folder.exists() and any(folder.iterdir()) and not marker.exists():
                    raise IdlegapError(
                        f"{folder}: idlegap did not make this folder, and will not replace it. Choose another --out."
                    )
            if (analysis / "results.json").exists():
                shutil.rmtree(previous, ignore_errors=True)
                previous.mkdir()
                for one in (out / "report.html", analysis):
                    if one.exists():
                        one.rename(previous / one.name)
            shutil.rmtree(analysis, ignore_errors=True)
        write_text(analysis / _OURS, "")
        mark_unfinished(out, case, failed=False)
        try:
            yield
        except IdlegapError:
            mark_unfinished(out, case, failed=True)
            raise


def _run_notebook(name: str, case: Case, parameters: dict[str, Any], analysis: Path) -> Executed:
    path = case.folder / "notebooks" / f"{NOTEBOOKS[name]}.ipynb"
    if not path.is_file():
        raise IdlegapError(
            f"{path}: no such notebook. `idlegap init` on the workspace puts it back, and overwrites nothing."
        )
    executed = execute(path, name, parameters, case.report.notebook_timeout_seconds)
    write_text(analysis / path.name, nbformat.writes(executed.notebook))
    write_text(analysis / f"{path.stem}.html", export(executed.notebook, path.stem, case.language, for_analysts=True))
    return executed


def run_report(case: Case, out: Path | None) -> Run:
    period = period_of(case)
    named = "" if not case.file or case.file.stem == "case" else f"{case.file.stem}-"
    out = (out or case.folder / "reports" / f"{named}{period.name}").absolute()
    analysis, commands = out / "analysis", commands_for(case)
    parameters = {
        "case_file": str(case.file),
        "week": "",
        "since": str(period.start.date()),
        "until": str(period.last_day),
        "language": case.language,
        "output_folder": str(analysis),
    }
    with claimed(out, case), progress("report", len(commands) + 1, "notebook", delay=0) as bar:
        found, problems = {}, {}
        for name in commands:
            bar.set_description(NOTEBOOKS[name])
            executed = _run_notebook(name, case, parameters, analysis)
            if executed.verdict:
                found[name] = executed.verdict["finding"]
                if unreadable := found[name].get("unreadable"):
                    problems[name] = "\n".join(unreadable)
            else:
                problems[name] = str(executed.problem)
            bar.update()
        findings = msgspec.convert({**found, "failed": list(problems)}, Findings)
        save(findings, analysis / "findings.json")

        bar.set_description(NOTEBOOKS["weekly"])
        weekly = _run_notebook(
            "weekly", case, {**parameters, "findings_file": str(analysis / "findings.json")}, analysis
        )
        if not weekly.verdict:
            raise IdlegapError(f"{weekly.problem} The executed copy is in {analysis}.")
        entry = msgspec.convert(weekly.verdict["finding"], Entry)
        if entry.logs or entry.index:
            save(entry, history_file(case, period.name))
        write_text(
            out / "report.html",
            export(weekly.notebook, f"{case.name} {period.name}", case.language, for_analysts=False),
        )
        results = {
            "format": 1,
            "period": weekly.verdict["finding"]["period"],
            "verdict": weekly.verdict["text"],
            "status": {"good": "clear", "bad": "findings", "unknown": "not_proved"}[weekly.verdict["tone"]],
            "problems": problems,
            **{name: as_json(getattr(findings, name)) for name in found},
        }
        write_text(analysis / "results.json", json.dumps(results, indent=1, ensure_ascii=False))
    return Run(out / "report.html", results, list(dict.fromkeys(problems.values())))
