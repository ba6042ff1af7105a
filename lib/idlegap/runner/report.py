"""The weekly run: every notebook whose inputs are given, then the page."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import nbformat

from idlegap.api.cases import period_of
from idlegap.api.weeks import commands_for, history_file
from idlegap.display.as_json import as_json
from idlegap.model.case import Case
from idlegap.model.errors import IdlegapError
from idlegap.model.findings.diagnosis import Diagnosis
from idlegap.model.findings.week import Entry, Findings
from idlegap.model.progress import progress
from idlegap.runner.notebooks import Executed, execute, export
from idlegap.runner.output import PAGE, RESULTS, claimed
from idlegap.sources.outputs.gate import OutputFolder
from idlegap.sources.saved import as_stored, save

NOTEBOOKS = {
    "diagnose": "01-failures",
    "audit": "02-index-audit",
    "review": "03-timers",
    "watermark": "05-watermark",
    "compare": "06-query-comparison",
    "weekly": "weekly-report",
}


@dataclass(frozen=True)
class Run:
    page: Path
    results: dict[str, Any]
    problems: list[str]


def _run_notebook(name: str, case: Case, parameters: dict[str, Any], analysis: Path) -> Executed:
    path = case.folder / "notebooks" / f"{NOTEBOOKS[name]}.ipynb"
    if not path.is_file():
        raise IdlegapError(
            f"{path}: no such notebook. `idlegap init` on the workspace puts it back, and overwrites nothing."
        )
    executed = execute(path, name, parameters, case.report.notebook_timeout_seconds)
    html = export(executed.notebook, path.stem, case.language, for_analysts=True)
    OutputFolder(analysis).write({path.name: nbformat.writes(executed.notebook), f"{path.stem}.html": html})
    return executed


def _hand_on(diagnosis: dict[str, Any], analysis: Path) -> str:
    """The later notebooks draw on this, so that the logs are diagnosed in one place."""
    OutputFolder(analysis).write({"diagnosis.json": as_stored(diagnosis)})
    return str(analysis / "diagnosis.json")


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
        found: dict[str, Any] = {}
        problems: dict[str, str] = {}
        for name in commands:
            bar.set_description(NOTEBOOKS[name])
            executed = _run_notebook(name, case, parameters, analysis)
            if executed.verdict:
                found[name] = executed.verdict["finding"]
                if name == "diagnose":
                    parameters["diagnosis_file"] = _hand_on(executed.verdict["context"], analysis)
                    if unreadable := msgspec.convert(found[name], Diagnosis).unreadable:
                        problems[name] = "\n".join(unreadable)
            else:
                problems[name] = str(executed.problem)
            bar.update()
        findings = msgspec.convert({**found, "failed": list(problems)}, Findings)
        OutputFolder(analysis).write({"findings.json": as_stored(findings)})

        bar.set_description(NOTEBOOKS["weekly"])
        weekly = _run_notebook(
            "weekly", case, {**parameters, "findings_file": str(analysis / "findings.json")}, analysis
        )
        if not weekly.verdict:
            raise IdlegapError(f"{weekly.problem} The executed copy is in {analysis}.")
        entry = msgspec.convert(weekly.verdict["finding"], Entry)
        if entry.logs or entry.index:
            save(entry, history_file(case, period.name))
        page = export(weekly.notebook, f"{case.name} {period.name}", case.language, for_analysts=False)
        OutputFolder(out).write({PAGE: page})
        results = {
            "format": 1,
            "period": weekly.verdict["finding"]["period"],
            "verdict": weekly.verdict["text"],
            "status": weekly.verdict["status"],
            "problems": problems,
            **{name: as_json(getattr(findings, name)) for name in found},
        }
        OutputFolder(analysis).write({RESULTS: json.dumps(results, indent=1, ensure_ascii=False)})
    return Run(out / PAGE, results, list(dict.fromkeys(problems.values())))
