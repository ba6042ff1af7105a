"""Does the new query return what the old one did?"""

from typing import TYPE_CHECKING

import polars as pl

from idlegap.api.result import Result
from idlegap.compare import display
from idlegap.compare.result import AtWatermark, Comparison
from idlegap.compare.run import compare_queries
from idlegap.core.case import Case
from idlegap.core.errors import IdlegapError
from idlegap.io.database.queries import Queries
from idlegap.io.tables.to_csv import safe_csv
from idlegap.io.tables.to_dataframe import frame_of

if TYPE_CHECKING:
    import pandas as pd


class ComparisonResult(Result[Comparison]):
    """Whether two queries return the same rows. `api.compare` returns this."""

    def __init__(self, finding: Comparison, case: Case, differences: pl.DataFrame) -> None:
        super().__init__("compare", finding, case, display.SECTIONS)
        self._differences = differences

    @property
    def differences(self) -> "pd.DataFrame":
        """One row for each changed value, and for each row that only one query returns.

        If the full loads agree, these are the differences from the watermark `finding.differences_from`.
        """
        return self._differences.to_pandas()

    @property
    def watermarks(self) -> "pd.DataFrame":
        """One row for each watermark from which both queries were run again, and whether they agreed there."""
        return frame_of(self.finding.watermarks, AtWatermark, self.case.timezone)

    def files(self) -> dict[str, str]:
        """Return the text of `differences.csv`, under that name."""
        return {"differences.csv": safe_csv(self._differences)}


def compare(case: Case, watermarks: bool | None = None) -> ComparisonResult:
    """Run the case's old and new query, and compare their rows exactly. The order of the rows does not matter.

    Args:
        case: A case whose `[comparison]` names `old` and `new`, each a .sql file or a saved result.
        watermarks: Also compare from a few values of `:sql_last_value`, since a full load hides a change such as
            `>` to `>=`. By default this is done unless the case gives its own `last_value`.

    Returns:
        A ComparisonResult. `finding.identical` is the answer, and `differences` lists what differs.

    Example:
        >>> comparison = api.compare(api.load_case("my-shop"))
        >>> comparison.finding.identical, len(comparison.differences)
        (True, 0)
    """
    settings = case.comparison
    if watermarks is None:
        watermarks = not settings.last_value
    if not (settings.old and settings.new):
        raise IdlegapError(
            "There is nothing to compare. Give OLD and NEW, or old and new under [comparison] in case.toml."
        )
    if settings.tolerance and not settings.key:
        raise IdlegapError("A tolerance needs --key, to tell which rows to hold against each other.")
    if case.pipeline.follow:
        from idlegap.logstash.following import with_pipeline_addresses  # imported late: it loads the parsers

        case = with_pipeline_addresses(case)
    with Queries(case) as queries:
        found, differences = compare_queries(queries, (settings.old, settings.new), watermarks)
    return ComparisonResult(found, case, differences)
