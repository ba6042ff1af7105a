"""Gathers a log's warnings by their wording. A warning is a symptom only if it keeps to a timer."""

import polars as pl

from idlegap.core.patterns import with_ascii_boundaries
from idlegap.core.secrets import redacted
from idlegap.logs.observations import NO_OBSERVATIONS, Kind, observations
from idlegap.logs.parsing.error_text import ERROR_CHARACTERS, error_line, subject_of, template_of
from idlegap.logs.parsing.signatures import WILL_RETRY

MOST_WORDINGS = 50  # in a batch of records
_WARNING = with_ascii_boundaries(
    r"\A[^\n]{0,200}?(?:\bWARN(?:ING)?\b|(?i:[\[<]warn(?:ing)?[\]>]|\bwarn(?:ing)?: "
    r'|\b(?:level|lvl|severity)"? ?[:=] ?"?(?:warn|40\b)))|\AW[0-9]{4} '
)


def take_warnings(records: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return a run for each wording of a warning, and the other records. `records` are those that are no errors."""
    text = pl.col("text")
    warning = pl.when(text.str.contains(_WARNING) & pl.col("time").is_not_null()).then(text)
    is_a_warning = records.select(~warning.str.contains(with_ascii_boundaries(WILL_RETRY)).fill_null(True)).to_series()
    if not is_a_warning.any():
        return NO_OBSERVATIONS, records
    # A log may have millions. Most differ only in their digits, so the wording is worked out for a few.
    shape = text.str.head(ERROR_CHARACTERS).str.replace_all("[0-9]+", "").hash().alias("shape")
    alike = (
        records.filter(is_a_warning).group_by("source", shape, maintain_order=True).agg(text.first(), "time", "line")
    )
    runs = (
        alike.with_columns(error=redacted(error_line(text)).str.head(ERROR_CHARACTERS))
        .explode("time", "line", empty_as_null=False)
        .group_by("source", signature=template_of(pl.col("error")), maintain_order=True)
        .agg(pl.col("error").first(), times="time", lines="line")
        .filter(pl.col("times").list.len().rank("ordinal", descending=True).over("source") <= MOST_WORDINGS)
    )
    runs = runs.with_columns(kind=pl.lit(Kind.WARNINGS), subject=subject_of(pl.col("error")))
    return observations(runs), records.filter(~is_a_warning)
