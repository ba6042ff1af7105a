"""Runs every notebook whose inputs the case gives, and then writes the page."""

import json
import os
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec
import nbformat

from idlegap.audit.display import audit_json
from idlegap.causes.display.sections import diagnosis_json
from idlegap.causes.result import Diagnosis
from idlegap.core.case import Case
from idlegap.core.display.as_json import json_members, to_builtins
from idlegap.core.display.blocks import Block
from idlegap.core.display.language import translate_case_text, using_case_language
from idlegap.core.display.view import View
from idlegap.core.errors import IdlegapError, collect_errors
from idlegap.core.period import period_of
from idlegap.core.progress import progress
from idlegap.drills.saved import load_experiments
from idlegap.io.saved import as_stored, save
from idlegap.io.write_gate import OutputFolder
from idlegap.report.checks import checks_for
from idlegap.report.history import history_file
from idlegap.report.later import later_checks
from idlegap.report.load_week import load_week
from idlegap.report.page import contents
from idlegap.report.page.evidence import evidence_page
from idlegap.report.result import Check, Entry, Findings, Week
from idlegap.report.runner.export import export, for_the_analysis_folder, page_of
from idlegap.report.runner.kernels import Kernels
from idlegap.report.runner.notebooks import Executed, execute
from idlegap.report.runner.output import PAGE, RESULTS, claim_folder
from idlegap.report.workspace.parameters import PARAMETERS
from idlegap.review.display import review_json
from idlegap.review.watermark.run import WATERMARKS_FILE

NOTEBOOKS = {
    "diagnose": "01-failures",
    "audit": "02-index-audit",
    "review": "03-timers",
    "watermark": "05-watermark",
    "compare": "06-query-comparison",
    "weekly": "weekly-report",
}
_NEED_THE_DIAGNOSIS = ("audit", "review", "watermark")


def _diagnosis_of_the_period(found: Diagnosis) -> dict[str, Any]:
    return diagnosis_json(found) | {"failures": found.failures_in_period}


_JSON_OF: dict[str, Callable[[Any], dict[str, Any]]] = {
    "diagnose": _diagnosis_of_the_period,
    "audit": audit_json,
    "review": review_json,
}
MOST_AT_ONCE = 3  # each may hold a gigabyte, and query the users' database


@dataclass(frozen=True)
class Run:
    """A finished report: its page, the contents of results.json, and any problems to tell the user."""

    page: Path
    week: Week
    results: dict[str, Any]
    problems: list[str]


class _Report:
    """The state of one report while its notebooks run."""

    def __init__(self, case: Case, out: Path, kernels: Kernels, scratch: Path) -> None:
        self.case, self.period, self.kernels = case, period_of(case), kernels
        self.scratch = scratch  # for what one notebook hands to the next, which covers all the logs
        self.analysis = OutputFolder(out / "analysis")
        self.executed: dict[str, Executed] = {}
        self.later: tuple[Check, ...] = ()
        # Every parameter is passed, to override any value that an analyst left in a notebook.
        self.parameters: dict[str, Any] = dict.fromkeys(PARAMETERS, "") | {
            "case_file": str(case.file),
            "since": str(self.period.start.date()),
            "until": str(self.period.last_day),
            "earlier_logs": case.report.earlier_logs,
            "language": case.language,
            "output_folder": str(self.analysis.path),
        }

    def run(self, name: str) -> Executed:
        path = self.kernels.folder / f"{NOTEBOOKS[name]}.ipynb"
        if not path.is_file():
            raise IdlegapError(
                f"{path}: no such notebook. `idlegap init` on the workspace puts it back, and overwrites nothing."
            )
        return execute(path, name, dict(self.parameters), self.case.report.notebook_timeout_seconds, self.kernels)

    def headline(self, name: str) -> contents.Headline:
        verdict = self.executed[name].verdict or {}
        return contents.Headline(name, NOTEBOOKS[name], verdict.get("text", ""), verdict.get("status", "not_proved"))

    def save_notebook(self, name: str) -> None:
        notebook, stem = self.executed[name].notebook, NOTEBOOKS[name]
        for cell in notebook.cells:  # a copy that is run again must work these out itself
            cell.source = re.sub(rf'"{re.escape(str(self.scratch))}[^"]*"', '""', cell.source)
        opening = View(
            self.case, lambda: contents.opening(self.headline(name), self.case.name, self.period, self.later)
        )
        html = for_the_analysis_folder(page_of(opening, stem, notebook.cells))
        self.analysis.write({f"{stem}.ipynb": nbformat.writes(notebook), f"{stem}.html": html})

    def hand_on(self, name: str, result: object) -> str:
        """Save a result for a later notebook, and return its path."""
        OutputFolder(self.scratch).write({name: as_stored(result)})
        return str(self.scratch / name)

    def share_diagnosis(self, verdict: dict[str, str]) -> None:
        """Save the diagnosis for the later notebooks, so that the logs are read only once."""
        self.hand_on(WATERMARKS_FILE, msgspec.Raw(verdict["watermarks"]))
        self.parameters["diagnosis_file"] = self.hand_on("diagnosis.json", msgspec.Raw(verdict["context"]))

    def findings(self, names: list[str]) -> tuple[Findings, dict[str, str]]:
        """Return the checks' findings, and the problem of each check that could not be completed."""
        verdicts = {name: self.executed[name].verdict for name in names}
        by_check = {name: msgspec.Raw(verdict["finding"]) for name, verdict in verdicts.items() if verdict}
        problems = {name: str(self.executed[name].problem) for name in names if name not in by_check}
        findings = msgspec.json.decode(msgspec.json.encode(by_check), type=Findings)
        if findings.diagnose and findings.diagnose.unreadable:
            problems = {"diagnose": "\n".join(findings.diagnose.unreadable)} | problems
        return replace(findings, failed=msgspec.convert(list(problems), tuple[Check, ...])), problems

    def write_contents(self, week: Week | None) -> None:
        """Write the analysts' pages. Without a `week`, as when the last notebook failed, there is no evidence page."""
        case, experiments = self.case, load_experiments(self.case.folder)
        headlines = [self.headline(name) for name in NOTEBOOKS if name in self.executed]
        files = [name for name in self.analysis.written_names() if (self.analysis.path / name).stat().st_size]
        pages: dict[str, Callable[[], list[Block]]] = {
            contents.TRIALS_PAGE: lambda: contents.trials(experiments, case.name, self.period),
            contents.INDEX_PAGE: lambda: contents.index(headlines, files, case.name, self.period, self.later),
        }
        if week:
            pages[contents.EVIDENCE_PAGE] = lambda: evidence_page(week, files)
        self.analysis.write({name: page_of(View(case, blocks), case.name) for name, blocks in pages.items()})


def _save_in_history(entry: Entry, case: Case) -> list[str]:
    """Save a period's figures. If the workspace cannot be written to, return a notice that says so."""
    problems: list[str] = []
    if entry.logs or entry.index:
        with collect_errors(problems):
            save(entry, history_file(case, entry.period.name))
    return [f"The history was not saved, so later reports may lack this period. {problem}" for problem in problems]


def _run_notebooks(report: _Report, pool: ThreadPoolExecutor) -> list[str]:
    """Run the checks' notebooks and return their names. Those that need the diagnosis wait for it."""
    names = checks_for(report.case, None)
    running = {name: pool.submit(report.run, name) for name in names if name not in _NEED_THE_DIAGNOSIS}
    with progress("report", len(names), "notebook", delay=0) as bar:
        if "diagnose" in running and (verdict := running["diagnose"].result().verdict):
            report.share_diagnosis(verdict)
            names = checks_for(report.case, msgspec.json.decode(verdict["finding"], type=Diagnosis))
            bar.total = len(names)
        running |= {name: pool.submit(report.run, name) for name in names if name not in running}
        for name, notebook in running.items():
            report.executed[name] = notebook.result()
            bar.update()
    return list(names)


def folder_for(case: Case, out: Path | None) -> Path:
    """Return the report's folder: `out` if it is given, or else one for the period under reports/."""
    prefix = "" if not case.file or case.file.stem == "case" else f"{case.file.stem}-"
    return (out or case.folder / "reports" / f"{prefix}{period_of(case).name}").absolute()


def run_report(case: Case, out: Path) -> Run:
    """Run the notebooks, save the period in the history, and write the page and the analysts' files to `out`."""
    at_once = min(MOST_AT_ONCE, (os.cpu_count() or 1) + 1)
    with (
        claim_folder(out, case),
        TemporaryDirectory(prefix="idlegap-") as scratch,
        ThreadPoolExecutor(at_once) as pool,
        closing(Kernels(case.folder / "notebooks")) as kernels,
    ):
        report = _Report(case, out, kernels, Path(scratch))
        names = _run_notebooks(report, pool)
        findings, problems = report.findings(names)
        report.parameters["findings_file"] = report.hand_on("findings.json", findings)
        report.later = later_checks(report.period, findings, load_experiments(case.folder))
        running = pool.submit(report.run, "weekly")
        for name in names:
            report.save_notebook(name)
        weekly = report.executed["weekly"] = running.result()
        report.save_notebook("weekly")
        week = load_week(case, report.period, findings) if weekly.verdict else None
        report.write_contents(week)
        if not (week and weekly.verdict):
            raise IdlegapError(f"{weekly.problem} The executed copy is in {report.analysis.path}.")
        entry = msgspec.json.decode(weekly.verdict["finding"], type=Entry)
        notices = _save_in_history(entry, case)
        with using_case_language(case):
            title = f"{translate_case_text(case.name)} {report.period.name}"
        OutputFolder(out).write({PAGE: export(weekly.notebook.cells, title, case.language, for_analysts=False)})
        results = {
            "format": 1,
            "period": entry.period,
            "verdict": weekly.verdict["text"],
            "status": weekly.verdict["status"],
            "problems": problems,
            "notices": notices,
            **{
                name: _JSON_OF.get(name, json_members)(finding)
                for name in names
                if (finding := getattr(findings, name))
            },
        }
        results = to_builtins(results)
        report.analysis.write({RESULTS: json.dumps(results, indent=1, ensure_ascii=False)})
    return Run(out / PAGE, week, results, list(dict.fromkeys(problems.values())))
