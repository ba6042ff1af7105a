"""Draws the charts of a diagnosis on matplotlib axes."""

from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from idlegap.causes.result import CheckedBin, GapBin, Points
from idlegap.core.display.charts import (
    BAD,
    GOOD,
    INK,
    PALE,
    add_legend,
    use_count_ticks,
    use_duration_ticks,
    use_hour_ticks,
)
from idlegap.core.display.language import _, duration, percent, shown, weekdays

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SHORTEST_GAP_SECONDS = 0.5  # a log scale has no zero
BRIEF_LOG_HOURS = 2  # a log this short would be one stripe on an axis of a whole day
DARK_SHARE = 0.55  # of the highest count; a cell above it is too dark for black figures


def by_hour(ax: "Axes", series: dict[str, Sequence[int]]) -> None:
    width = 0.84 / len(series)
    for position, (label, counts) in enumerate(series.items()):
        style: dict[str, Any] = {"color": GOOD, "edgecolor": INK, "linewidth": 0.5} if position else {"color": BAD}
        hours = np.flatnonzero(counts)
        ax.bar(hours + 0.08 + position * width, np.array(counts)[hours], width, align="edge", label=label, **style)
    ax.set(xlim=(0, 24), xlabel=_("Hour of the day"), ylabel=_("Count"))
    use_hour_ticks(ax)
    use_count_ticks(ax.yaxis)
    add_legend(ax, 2)


def by_weekday_and_hour(ax: "Axes", counts: Sequence[Sequence[int]]) -> None:
    values = np.array(counts)
    ax.pcolormesh(values, cmap="Oranges", vmin=0, vmax=max(1, values.max()), edgecolors="white", linewidth=0.5)
    for day, hour in np.argwhere(values):
        colour = "white" if values[day, hour] > values.max() * DARK_SHARE else "black"
        ax.text(hour + 0.5, day + 0.55, shown(int(values[day, hour])), ha="center", va="center", color=colour, size=7.5)
    ax.set(ylim=(7, 0), xlabel=_("Hour of the day"), ylabel=_("Weekday"))
    ax.set_yticks(np.arange(7) + 0.5, weekdays())
    use_hour_ticks(ax)


def _cutoff_band(span: Any, line: Any, cutoff: tuple[float, float], shortest: float) -> None:
    """Shade the cut-off's interval, and draw its edges, since a narrow band alone would not show."""
    low, high = max(cutoff[0], shortest), max(cutoff[1], shortest)
    span(low, high, color=PALE, linewidth=0, label=_("Cut-off"), zorder=0)
    for edge in (low, high):
        line(edge, color="#777777", linewidth=0.7, linestyle="--", zorder=1)


def rates_in_words(gaps: Sequence[GapBin]) -> list[str]:
    return [f"{duration(gap.low_seconds)} – {duration(gap.high_seconds)}: {percent(gap.rate)}" for gap in gaps]


def rate_by_gap(ax: "Axes", gaps: Sequence[GapBin], cutoff: tuple[float, float] | None) -> None:
    """Draw the failure rate for each range of gaps, with its 95% interval."""
    lows = np.maximum([gap.low_seconds for gap in gaps], SHORTEST_GAP_SECONDS)
    highs = np.array([gap.high_seconds for gap in gaps])
    middles, rates = np.sqrt(lows * highs), np.array([gap.rate for gap in gaps])
    ax.set_xscale("log")
    ax.hlines(rates, lows, highs, color=BAD, linewidth=2)
    ax.vlines(
        middles,
        *zip(*(gap.rate_interval for gap in gaps), strict=True),
        color=INK,
        linewidth=0.9,
        label=_("95% interval"),
    )
    ax.plot(middles, rates, "o", color=BAD, markersize=4.5, label=_("Share that failed"))
    for middle, gap in zip(middles, gaps, strict=True):
        counts = f"{shown(gap.failed)}/{shown(gap.failed + gap.succeeded)}"
        ax.annotate(
            counts,
            (middle, gap.rate_interval[1]),
            (0, 3),
            textcoords="offset points",
            ha="center",
            va="bottom",
            size=7.5,
            rotation=90,
        )
    if cutoff:
        _cutoff_band(ax.axvspan, ax.axvline, cutoff, lows[0])
    ax.set(
        xlim=(lows[0] / 1.2, highs[-1] * 1.2),
        ylim=(-0.04, 1.3),
        xlabel=_("Idle gap before the attempt"),
        ylabel=_("Share that failed"),
    )
    use_duration_ticks(ax.xaxis, lows[0] / 1.2, highs[-1] * 1.2)
    ax.set_yticks((0, 0.5, 1), [percent(share) for share in (0, 0.5, 1)])
    ax.spines["left"].set_bounds(0, 1)
    add_legend(ax, 3)


def attempts(ax: "Axes", points: Points, cutoff: tuple[float, float] | None) -> None:
    """Draw each attempt by its hour and its idle gap.

    Under an idle timeout, the failures lie above a horizontal line. At a bad time of day, they form a vertical band.
    """
    hours, failed = np.array(points.hours), np.array(points.failed)
    gaps = np.maximum(points.gaps_seconds, SHORTEST_GAP_SECONDS)
    ax.set_yscale("log")
    ax.plot(hours[~failed], gaps[~failed], ".", color="#5b9fd0", markersize=3, alpha=0.6, label=_("Succeeded"))
    ax.plot(hours[failed], gaps[failed], "x", color=BAD, markersize=4.5, label=_("Failed"))
    if cutoff:
        _cutoff_band(ax.axhspan, ax.axhline, cutoff, gaps.min())
    ax.set(xlim=(0, 24), xlabel=_("Hour of the day"), ylabel=_("Idle gap before the attempt"))
    if np.ptp(hours) < BRIEF_LOG_HOURS:
        ax.set_xlim(hours.min() - 0.01, hours.max() + 0.01)
        ax.xaxis.set_major_formatter(lambda hour, _position: f"{int(hour):02}:{int(hour * 60) % 60:02}")
    else:
        use_hour_ticks(ax)
    use_duration_ticks(ax.yaxis, *ax.get_ylim())
    add_legend(ax, 3)


def model_check(ax: "Axes", bins: Sequence[CheckedBin], labels: Sequence[str], groups: Sequence[str]) -> None:
    """Draw the real failures of each bin as a bar, and the model's as a point with its 95% range."""
    places = np.arange(len(bins)) + 1.5 * np.cumsum([False, *(one != other for one, other in pairwise(groups))])
    observed, is_off = np.array([one.observed for one in bins]), np.array([one.is_unexplained for one in bins])
    ax.bar(places[~is_off], observed[~is_off], color=GOOD, label=_("Real"))
    if is_off.any():
        ax.bar(places[is_off], observed[is_off], color=BAD, label=_("More than predicted"))
    ax.vlines(places, *zip(*(one.interval for one in bins), strict=True), color=INK, linewidth=0.9)
    ax.plot(places, [one.expected for one in bins], "o", color=INK, markersize=3, label=_("Simulated, with 95% range"))
    ax.set_xticks(places, labels, rotation=90, size=7.5, parse_math=False)
    for group in dict.fromkeys(groups):
        middle = float(places[np.array(groups) == group].mean())
        ax.text(middle, 0.98, group, transform=ax.get_xaxis_transform(), ha="center", va="top", size=8.5)
    ax.set(ylabel=_("Bursts of failures"), ylim=(0, 1.15 * ax.get_ylim()[1]), xlim=(-1, places[-1] + 1.5))
    use_count_ticks(ax.yaxis)
    add_legend(ax, 3)


def probabilities(ax: "Axes", labels: Sequence[str], shares: Sequence[float], texts: Sequence[str]) -> None:
    bars = ax.barh(range(len(labels)), shares, 0.65, color=BAD)
    ax.bar_label(bars, list(texts), padding=4, size=8.5)
    ax.set_yticks(range(len(labels)), labels)
    ax.set_xticks((0, 0.5, 1), [percent(share) for share in (0, 0.5, 1)])
    ax.set(ylim=(len(labels) - 0.5, -0.5), xlim=(0, 1.3), xlabel=_("Probability"))
    ax.spines["bottom"].set_bounds(0, 1)
