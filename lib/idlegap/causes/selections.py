"""The parts of the table of attempts that answer an analyst's usual questions."""

import polars as pl

from idlegap.causes.result import Diagnosis
from idlegap.core.period import Period
from idlegap.logs.routes import PROBES


def in_period(attempts: pl.DataFrame, period: Period | None) -> pl.DataFrame:
    if period is None:
        return attempts
    return attempts.filter(pl.col("time").is_between(period.start.timestamp(), period.end.timestamp(), "left"))


def without_probes(attempts: pl.DataFrame, found: Diagnosis) -> pl.DataFrame:
    """Return the attempts without health checks and static files, unless those are what fails."""
    return attempts if found.lead.is_of_probes else attempts.filter(pl.col("route").ne_missing(PROBES))


def with_gaps(attempts: pl.DataFrame, found: Diagnosis) -> pl.DataFrame:
    """Return the attempts on the verdict's connection that say something about the cause, and have a known gap."""
    return attempts.filter("counts", pl.col("connection") == found.lead.name, pl.col("idle_seconds").is_not_null())


def evidence(attempts: pl.DataFrame, found: Diagnosis) -> pl.DataFrame:
    """Return the attempts from which a fair failure rate can be worked out.

    Successes after a fix would hide the pattern, so they are left out if any attempt before it is there.
    """
    rows, stopped = with_gaps(attempts, found), found.lead.stopped_after
    until_fixed = rows.filter(pl.col("time").round(3) <= stopped.timestamp()) if stopped else rows
    rows = until_fixed if until_fixed["failed"].any() else rows
    return rows if found.lead.successes else rows.clear()  # a rate needs successes


def after_long_gaps(attempts: pl.DataFrame, found: Diagnosis) -> pl.DataFrame:
    """Return the attempts that came after a longer gap than the cut-off. There are none if that is not known."""
    cutoff = found.lead.cutoff_seconds
    return with_gaps(attempts, found).filter(pl.col("idle_seconds") >= cutoff[1]) if cutoff else attempts.clear()
