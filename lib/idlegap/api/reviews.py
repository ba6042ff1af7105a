"""Who cuts each connection first, and is it guarded in time?"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from idlegap.api.diagnoses import DiagnosisResult, context_from_logs
from idlegap.api.result import Result
from idlegap.connections import display as inventory_display
from idlegap.connections.probe.saved import load_probes
from idlegap.connections.result import Cut
from idlegap.core.case import Case
from idlegap.core.errors import IdlegapError
from idlegap.core.timers import Timer
from idlegap.io.tables.to_csv import safe_csv
from idlegap.io.tables.to_dataframe import frame_of
from idlegap.io.write_gate import OutputFolder
from idlegap.review import display as review_display
from idlegap.review.result import Finding, Review
from idlegap.review.run import run_review

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

_CONNECTION_COLUMNS = (
    *("connection", "owner", "protocol", "cuts_first", "low_seconds", "high_seconds", "guard", "guard_seconds"),
    *("in_time", "known_from", "known_at"),
)


def _ends_of(cut: Cut) -> tuple[float | None, float | None]:
    return cut.cutoff_seconds or (cut.survived_seconds or None, None)


class ReviewResult(Result[Review]):
    """Which settings put connections or data at risk. `api.review` returns this.

    `patch` is the text of a patch for `git apply`. It is empty if nothing can be fixed automatically.
    """

    def __init__(self, finding: Review, case: Case, patch: str) -> None:
        super().__init__("review", finding, case, review_display.SECTIONS, review_display.brief)
        self.patch = patch  # empty where nothing can be mended

    def _source_names(self) -> list[str]:
        return [*super()._source_names(), *self.case.logs.paths]

    def _as_json(self) -> dict[str, Any]:
        return review_display.review_json(self.finding)

    def files(self) -> dict[str, str]:
        """Return the text of `connections.csv`, and of `fix.patch` if there is a patch, by name."""
        rows = pl.from_pandas(self.connections.astype("string"))
        patch = {"fix.patch": self.patch} if self.patch else {}
        return {**patch, "connections.csv": safe_csv(rows)}

    def _write(self, folder: Path) -> list[str]:
        names, output = super()._write(folder), OutputFolder(folder)
        if not self.patch and "fix.patch" in output.unedited_names():  # an earlier patch no longer applies
            output.remove(["fix.patch"])
        return names

    @property
    def findings(self) -> "pd.DataFrame":
        """One row for each rule that is broken, the worst first, with its `file`, `line` and `fix`."""
        return frame_of(self.finding.findings, Finding, self.case.timezone)

    @property
    def connections(self) -> "pd.DataFrame":
        """One row for each connection: who cuts it first, its guard, and whether the guard acts `in_time`.

        The cut comes after between `low_seconds` and `high_seconds` of idleness.
        """
        import pandas as pd

        rows = [
            {
                "connection": inventory_display.name_of(row),
                "owner": row.owner,
                "protocol": row.protocol,
                "cuts_first": " or ".join(timer.name for timer in row.cut.cuts_first) or row.cut.cut_by,
                "low_seconds": _ends_of(row.cut)[0],
                "high_seconds": _ends_of(row.cut)[1],
                "guard": row.guard and row.guard.name,
                "guard_seconds": row.guard and row.guard.seconds,
                "in_time": row.in_time,
                "known_from": row.cut.known_from,
                "known_at": row.cut.known_at,
            }
            for row in self.finding.connections
        ]
        frame = pd.DataFrame(rows, columns=_CONNECTION_COLUMNS)
        frame["known_at"] = pd.to_datetime(frame["known_at"], utc=True).dt.tz_convert(self.case.timezone)
        return frame.astype(dict.fromkeys(("low_seconds", "high_seconds", "guard_seconds"), float))

    @property
    def timers(self) -> "pd.DataFrame":
        """One row for each timer that cuts or guards a connection, with the setting that it comes from."""
        pairs = [
            (inventory_display.name_of(row), timer)
            for row in self.finding.connections
            for timer in (*row.cut.timers, *filter(None, [row.guard]))
        ]
        frame = frame_of((timer for _, timer in pairs), Timer, self.case.timezone)
        frame.insert(0, "connection", [name for name, _ in pairs])
        return frame.assign(cuts=[timer.cuts for _, timer in pairs])

    def plot_timers(self, ax: "Axes | None" = None) -> "Axes":
        """Plot each connection's guard and cuts on one axis of idle time.

        Draws on `ax`, or on a new figure, and returns the matplotlib axes.
        """
        return self._plot(review_display.timers_chart, ax)


def review(case: Case, diagnosis: DiagnosisResult | None = None) -> ReviewResult:
    """Check the settings of pipelines, pools, proxies and servers, and work out who cuts each connection first.

    Args:
        case: A case with `[pipeline] paths` or `[[connections]]`.
        diagnosis: The result of `diagnose`, which gives the measured cut-off. By default the logs are diagnosed anew.

    Returns:
        A ReviewResult. Start with its `findings`, `connections` and `patch`.

    Example:
        >>> review = api.review(api.load_case("my-shop"))
        >>> review.connections["in_time"].tolist()
        ['yes']
    """
    if not (case.pipeline.paths or case.connections or (case.file and load_probes(case.folder))):
        raise IdlegapError(
            "There is nothing to review. Give settings files, or [pipeline] paths or [[connections]] in case.toml."
        )
    found, patch = run_review(case, context_from_logs(case, diagnosis))
    return ReviewResult(found, case, patch)
