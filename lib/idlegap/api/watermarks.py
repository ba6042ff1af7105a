"""Which changes does the poller lose?"""

from typing import TYPE_CHECKING

import polars as pl

from idlegap.api.result import Result
from idlegap.core.case import Case
from idlegap.core.secrets import redact
from idlegap.io.tables.to_dataframe import frame_of, with_epoch_times
from idlegap.review.watermark import display
from idlegap.review.watermark.result import Margin, WatermarkStudy
from idlegap.review.watermark.run import run_study

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


class WatermarkResult(Result[WatermarkStudy]):
    """Which changes a poller loses. `api.watermark` returns this."""

    def __init__(self, finding: WatermarkStudy, case: Case, changes: pl.DataFrame) -> None:
        super().__init__("watermark", finding, case, display.SECTIONS)
        self._changes = changes

    def _source_names(self) -> list[str]:
        settings, logs = self.case.watermark, self.case.logs
        binlog = self._database() if settings.binlog_table and not settings.changes else []
        log_paths = [redact(path) for source in (logs, *logs.sources) for path in source.paths]
        return [*binlog, *super()._source_names(), *self.case.pipeline.paths, *log_paths]

    @property
    def changes(self) -> "pd.DataFrame":
        """One row for each change: when the row was `changed`, when that was `committed`, and the `lag_seconds`."""
        changes = self._changes.with_columns(lag_seconds=(pl.col("committed") - pl.col("changed")).round(3))
        return with_epoch_times(changes, self.case.timezone, "changed", "committed")

    @property
    def margins(self) -> "pd.DataFrame":
        """One row for each safety margin that was tried: how many changes it loses, and how long it delays the rest."""
        return frame_of(self.finding.margins, Margin, self.case.timezone)

    def plot_margins(self, ax: "Axes | None" = None) -> "Axes":
        """Plot how many changes each margin loses.

        Draws on `ax`, or on a new figure, and returns the matplotlib axes.
        """
        return self._plot(display.margins_chart, ax)


def watermark(case: Case) -> WatermarkResult:
    """Replay the database's changes through a model of the poller, and count those that it would never copy.

    A poller remembers the latest edit time that it has copied, which is its watermark. It loses a change that
    commits after the watermark has passed the change's edit time. Only the changes of the case's period are replayed.

    Args:
        case: A case with `changes` or `binlog_table` under `[watermark]`, or with Logstash's logs.

    Returns:
        A WatermarkResult. Start with its `margins`.

    Example:
        >>> study = api.watermark(api.load_case("my-shop"))
        >>> study.margins["seconds"].tolist()
        [0.0, 5.0, 30.0, 60.0, 300.0]
    """
    found, changes = run_study(case)
    return WatermarkResult(found, case, changes)
