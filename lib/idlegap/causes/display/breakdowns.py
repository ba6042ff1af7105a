"""Charts of a chosen part of the attempts: day by day, by hour, by host, by route and by idle gap."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from idlegap.causes import selections
from idlegap.causes.display import axes
from idlegap.causes.result import Diagnosis, GapBin
from idlegap.causes.tallies import gap_edges
from idlegap.core.display.blocks import Block, Chart
from idlegap.core.display.charts import BAD, INK, PALE, add_legend, use_count_ticks
from idlegap.core.display.language import _, percent, short_date, shown
from idlegap.core.period import Period

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_BARS = 12
MOST_DAYS_NAMED = 7
LABEL_CHARACTERS = 30
_TOTALS = {"failed": pl.col("failed").sum(), "attempts": pl.col("stands_for").cast(pl.Int64).sum()}


@dataclass(frozen=True)
class Chosen:
    """Some of a diagnosis's attempts, with the words that say which."""

    rows: pl.DataFrame
    period: Period | None
    label: str  # such as "All the logs, web-1"
    found: Diagnosis
    deploy: datetime | None

    @property
    def local_time(self) -> pl.Expr:
        moment = pl.from_epoch((pl.col("time") * 1000).cast(pl.Int64), "ms")
        return moment.dt.replace_time_zone("UTC").dt.convert_time_zone(self.found.timezone)

    def chart(self, what: str, details: list[str], draw: Callable[["Axes"], None], height: float = 2.5) -> Chart:
        title = f"{what}: {self.label}"
        return Chart(title, f"{title}. {'; '.join(details)}", draw, height)


def by_day(chosen: Chosen) -> Block:
    failed = dict(chosen.rows.group_by(chosen.local_time.dt.date()).agg(pl.col("failed").sum()).rows())
    first, last = (chosen.period.start.date(), chosen.period.last_day) if chosen.period else (min(failed), max(failed))
    days = [first + timedelta(number) for number in range((last - first).days + 1)]
    counts, is_unused = np.array([failed.get(day, 0) for day in days]), np.array([day not in failed for day in days])

    def draw(ax: "Axes") -> None:
        top = 1.1 * max(counts.max(), 1)
        ax.bar(np.flatnonzero(counts) + 0.5, counts[counts > 0], color=BAD)
        if is_unused.any():
            ax.stairs(is_unused * top, fill=True, color=PALE, alpha=0.5, label=_("No attempt in the logs"))
        if chosen.deploy and chosen.deploy.date() in days:
            place = days.index(chosen.deploy.date()) + (chosen.deploy.hour + chosen.deploy.minute / 60) / 24
            ax.axvline(place, color=INK, linestyle="--", label=_("Deploy"))
        named = range(0, len(days), -(-len(days) // MOST_DAYS_NAMED))
        ax.set_xticks([place + 0.5 for place in named], [short_date(days[place]) for place in named])
        ax.set(xlim=(0, max(len(days), 3)), ylim=(0, top), xlabel=_("Day"), ylabel=_("Failures"))
        use_count_ticks(ax.yaxis)
        if ax.get_legend_handles_labels()[1]:
            add_legend(ax, 2)

    details = [f"{short_date(day)} {failed[day]}" for day in days if failed.get(day)]
    what = _("Failures, day by day")
    if chosen.deploy and chosen.deploy.date() not in days:
        what = _("Failures, day by day (the deploy on {day} is outside these days)", day=chosen.deploy.date())
    return replace(chosen.chart(what, details, draw), width=7)


def by_hour(chosen: Chosen) -> Block:
    hours = Counter(chosen.rows.filter("failed").select(chosen.local_time.dt.hour()).to_series())
    series = {_("Failures"): [hours[hour] for hour in range(24)]}
    details = [f"{hour:02}:00 {hours[hour]}" for hour in sorted(hours)]
    return chosen.chart(_("Failures by hour"), details, lambda ax: axes.by_hour(ax, dict(series)))


def _by_name(chosen: Chosen, column: str, title: str) -> Block:
    """Return a bar for each value of a column. It is the share that failed, or the count if no success is known."""
    totals = chosen.rows.drop_nulls(column).group_by(column).agg(**_TOTALS)
    groups = totals.sort("failed", "attempts", column, descending=[True, True, False]).head(MOST_BARS).rows()
    if not groups:
        return _("{title}: the logs name none.", title=title)
    names = [name[-LABEL_CHARACTERS:] for name, _failed, _attempts in groups]
    if chosen.found.lead.successes:
        sizes, measure = [failed / attempts for _name, failed, attempts in groups], _("Share that failed")
        texts = [_("{n} of {all}", n=failed, all=attempts) for _name, failed, attempts in groups]
    else:
        sizes, measure = [failed for _name, failed, _attempts in groups], _("Failures")
        texts = list(map(shown, sizes))

    def draw(ax: "Axes") -> None:
        ax.bar_label(ax.barh(range(len(names)), sizes, 0.65, color=BAD), texts, padding=4, size=8.5)
        ax.set_yticks(range(len(names)), names)
        ax.set(ylim=(len(names) - 0.5, -0.5), xlim=(0, 1.35 * (max(sizes) or 0.1)), xlabel=measure)
        if chosen.found.lead.successes:
            ax.xaxis.set_major_formatter(lambda share, _position: percent(share) if share <= 1 else "")
        else:
            use_count_ticks(ax.xaxis)

    if len(totals) > MOST_BARS:
        title = _("{title} ({n} of {all} shown)", title=title, n=MOST_BARS, all=len(totals))
    details = [f"{name} {text}" for name, text in zip(names, texts, strict=True)]
    return chosen.chart(title, details, draw, 0.9 + 0.28 * len(names))


def by_idle_gap(chosen: Chosen) -> Block:
    lead, rows = chosen.found.lead, selections.evidence(chosen.rows, chosen.found)
    if rows.is_empty():
        return _("No rate by idle gap can be given for these attempts.")
    edges = gap_edges(lead.cutoff_seconds, lead.is_a_race, rows.select(pl.max("idle_seconds")).item())
    places = np.searchsorted(edges[:-1], rows["idle_seconds"].to_numpy(), side="right") - 1
    totals = rows.group_by(place=pl.Series(places)).agg(**_TOTALS).sort("place").rows()
    gaps = [GapBin(edges[place], edges[place + 1], failed, attempts - failed) for place, failed, attempts in totals]
    title = _("Failure rate by idle gap")
    if len(rows) < len(selections.with_gaps(chosen.rows, chosen.found)):
        title = _("{title} (before they stopped)", title=title)
    return chosen.chart(title, axes.rates_in_words(gaps), lambda ax: axes.rate_by_gap(ax, gaps, lead.cutoff_seconds), 3)


BREAKDOWNS: dict[str, Callable[[Chosen], Block]] = {
    "day": by_day,
    "hour": by_hour,
    "idle_gap": by_idle_gap,
    "host": lambda chosen: _by_name(chosen, "host", _("Failures by host")),
    "route": lambda chosen: _by_name(chosen, "route", _("Failures by route")),
}


def breakdowns(chosen: Chosen, names: list[str]) -> list[Block]:
    if chosen.rows.is_empty():
        return [_("The logs have no attempt for {choice}.", choice=chosen.label)]
    return [BREAKDOWNS[name](chosen) for name in names]
