"""The page for leadership, from all the other findings."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from idlegap.api.audits import audit
from idlegap.api.comparisons import compare
from idlegap.api.diagnoses import diagnose
from idlegap.api.result import Result
from idlegap.api.reviews import review
from idlegap.api.watermarks import watermark
from idlegap.core.case import Case
from idlegap.core.display.blocks import Block
from idlegap.core.errors import IdlegapError
from idlegap.core.period import period_of
from idlegap.io.case_file import with_changes
from idlegap.io.saved import load
from idlegap.report.checks import checks_for
from idlegap.report.load_week import load_week
from idlegap.report.page import outline
from idlegap.report.page.customers import verdict
from idlegap.report.page.story import story_chart
from idlegap.report.result import Check, Findings, Week

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


class WeekResult(Result[Week]):
    """One period's page for leadership. `api.weekly` returns this."""

    def _blocks(self, names: tuple[str, ...]) -> list[Block]:
        """Return the blocks of these sections. Each section has its own heading, so an empty one shows nothing."""
        return [block for name in names for block in self.sections[name](self.finding)]

    @property
    def trend(self) -> "pd.DataFrame":
        """One row for each period, this one last. A figure that was not measured has no value."""
        import pandas as pd

        rows = [
            {
                "period": entry.period.name,
                "start": entry.period.start,
                "failures": entry.logs.failures if entry.logs and entry.logs.is_evidence else None,
                "attempts": entry.logs.lookups if entry.logs and entry.logs.is_evidence else None,
                "logs_are_whole": bool(entry.logs and entry.logs.is_whole),
                "wrong_in_search": len(entry.index.damaged) if entry.index else None,
            }
            for entry in (*self.finding.earlier, self.finding.entry)
        ]
        return pd.DataFrame(rows).astype(dict.fromkeys(("failures", "attempts", "wrong_in_search"), "Int64"))

    def plot_trend(self, ax: "Axes | None" = None) -> "Axes":
        """Plot the failures and the damage of the last periods.

        Draws on `ax`, or on a new figure, and returns the matplotlib axes.
        """
        return self._plot(story_chart, ax)

    def _headline(self) -> tuple[str, str]:
        return verdict(self.finding).text, self.finding.status

    def _handed_on(self) -> dict[str, object]:
        return {"finding": self.finding.entry}


def _findings(case: Case) -> Findings:
    results: dict[Check, Any] = {}
    commands: dict[Check, Callable[[], Result[Any]]] = {
        "diagnose": lambda: diagnose(case, partly=True),
        "audit": lambda: audit(case, results.get("diagnose")),
        "review": lambda: review(case, results.get("diagnose")),
        "watermark": lambda: watermark(case),
        "compare": lambda: compare(case, watermarks=True),
    }
    failed: list[Check] = []

    def run(name: Check) -> None:
        try:
            results[name] = commands[name]()
        except IdlegapError as error:
            print(error)
            failed.append(name)

    if "diagnose" in checks_for(case, None):
        run("diagnose")
    for name in checks_for(case, results["diagnose"].finding if results else None):
        if name != "diagnose":
            run(name)
    if "diagnose" in results and (problems := results["diagnose"].finding.unreadable):
        print("\n".join(problems))
        failed.insert(0, "diagnose")
    return Findings(**{name: result.finding for name, result in results.items()}, failed=tuple(failed))


def weekly(case: Case, findings_file: str = "") -> WeekResult:
    """Run every check that the case has inputs for, and sum them up as the page for leadership.

    This writes no file and no history. `idlegap report` does both.

    Args:
        case: A case. Its `[report]` section gives the period, which by default is the last full week.
        findings_file: The findings that a report hands to its last notebook, in place of running the checks.

    Returns:
        A WeekResult. `show()` displays the whole page.

    Example:
        >>> week = api.weekly(api.load_case("my-shop"))
        >>> week.trend["period"].iloc[-1], week.finding.status
        ('2026-W47', 'findings')
    """
    period = period_of(case)
    case = with_changes(case, report={"since": period.start.date(), "until": period.last_day})
    findings = load(Path(findings_file), Findings) if findings_file else _findings(case)
    return WeekResult("weekly", load_week(case, period, findings), case, outline.SECTIONS)
