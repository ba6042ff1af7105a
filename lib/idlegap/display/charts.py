"""How each chart is drawn. Series differ in lightness and hatching as well as in hue."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from idlegap.display.language import _, duration, percent, shown, weekdays
from idlegap.model.findings.diagnosis import GapBin, Points
from idlegap.model.findings.experiments import Step

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BAD, GOOD, PALE, INK = "#b34700", "#9ecae8", "#d9d9d9", "#333333"
SHORTEST_GAP_SECONDS = 0.5  # a log scale has no zero
BRIEF_LOG_HOURS = 2  # a log this short would be one stripe on an axis of a whole day
BRIEF_AXIS_SECONDS = 200  # an axis that ends below this needs finer ticks
DARK_SHARE = 0.55  # of the highest count; a cell above it is too dark for black figures
LONGEST_NAME = 42  # characters that leave room for the words after them


def _counts_on(axis: Any) -> None:
    axis.get_major_locator().set_params(integer=True, nbins=5)
    axis.set_major_formatter(lambda value, _position: shown(int(value)))


def _legend(ax: "Axes", columns: int) -> None:
    ax.legend(
        loc="lower left", bbox_to_anchor=(0, 1), ncols=columns, borderaxespad=0.1, handlelength=1.2, columnspacing=1
    )


def _seconds_on(axis: Any, low: float, high: float) -> None:
    steps = (1, 2, 5, 10, 20, 30, 60, 120) if high < BRIEF_AXIS_SECONDS else (1, 10, 60, 600, 3600, 28800, 259200)
    ticks = [step for step in steps if low <= step <= high]
    axis.set_ticks(ticks, [duration(tick) for tick in ticks])
    axis.set_ticks([], minor=True)


def _hours_on(ax: "Axes") -> None:
    ax.set_xticks(range(0, 25, 4), [f"{hour:02}:00" for hour in range(0, 25, 4)])


def by_hour(ax: "Axes", series: dict[str, Sequence[int]]) -> None:
    width = 0.84 / len(series)
    for position, (label, counts) in enumerate(series.items()):
        style: dict[str, Any] = {"color": GOOD, "edgecolor": INK, "linewidth": 0.5} if position else {"color": BAD}
        hours = np.flatnonzero(counts)
        ax.bar(hours + 0.08 + position * width, np.array(counts)[hours], width, align="edge", label=label, **style)
    ax.set(xlim=(0, 24), xlabel=_("Hour of the day"), ylabel=_("Count"))
    _hours_on(ax)
    _counts_on(ax.yaxis)
    _legend(ax, 2)


def by_weekday_and_hour(ax: "Axes", counts: Sequence[Sequence[int]]) -> None:
    values = np.array(counts)
    ax.pcolormesh(values, cmap="Oranges", vmin=0, vmax=max(1, values.max()), edgecolors="white", linewidth=0.5)
    for day, hour in np.argwhere(values):
        colour = "white" if values[day, hour] > values.max() * DARK_SHARE else "black"
        ax.text(hour + 0.5, day + 0.55, shown(int(values[day, hour])), ha="center", va="center", color=colour, size=7.5)
    ax.set(ylim=(7, 0), xlabel=_("Hour of the day"), ylabel=_("Weekday"))
    ax.set_yticks(np.arange(7) + 0.5, weekdays())
    _hours_on(ax)


def _cutoff_band(span: Any, line: Any, cutoff: tuple[float, float], shortest: float) -> None:
    """A narrow interval would vanish as a band alone."""
    low, high = max(cutoff[0], shortest), max(cutoff[1], shortest)
    span(low, high, color=PALE, linewidth=0, label=_("Cut-off"), zorder=0)
    for edge in (low, high):
        line(edge, color="#777777", linewidth=0.7, linestyle="--", zorder=1)


def rate_by_gap(ax: "Axes", gaps: Sequence[GapBin], cutoff: tuple[float, float] | None) -> None:
    """One point for each range of gaps, with the 95% interval of its rate."""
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
        xlabel=_("Quiet time before"),
        ylabel=_("Share that failed"),
    )
    _seconds_on(ax.xaxis, lows[0] / 1.2, highs[-1] * 1.2)
    ax.set_yticks((0, 0.5, 1), [percent(share) for share in (0, 0.5, 1)])
    ax.spines["left"].set_bounds(0, 1)
    _legend(ax, 3)


def attempts(ax: "Axes", points: Points, cutoff: tuple[float, float] | None) -> None:
    """An idle timeout fills the top, a window a column, and a daily cut a wedge that rises from its hour."""
    hours, failed = np.array(points.hours), np.array(points.failed)
    gaps = np.maximum(points.gaps_seconds, SHORTEST_GAP_SECONDS)
    ax.set_yscale("log")
    ax.plot(hours[~failed], gaps[~failed], ".", color="#5b9fd0", markersize=3, alpha=0.6, label=_("Succeeded"))
    ax.plot(hours[failed], gaps[failed], "x", color=BAD, markersize=4.5, label=_("Failed"))
    if cutoff:
        _cutoff_band(ax.axhspan, ax.axhline, cutoff, gaps.min())
    ax.set(xlim=(0, 24), xlabel=_("Hour of the day"), ylabel=_("Quiet time before"))
    if np.ptp(hours) < BRIEF_LOG_HOURS:
        ax.set_xlim(hours.min() - 0.01, hours.max() + 0.01)
        ax.xaxis.set_major_formatter(lambda hour, _position: f"{int(hour):02}:{int(hour * 60) % 60:02}")
    else:
        _hours_on(ax)
    _seconds_on(ax.yaxis, *ax.get_ylim())
    _legend(ax, 3)


def probabilities(ax: "Axes", labels: Sequence[str], shares: Sequence[float], texts: Sequence[str]) -> None:
    bars = ax.barh(range(len(labels)), shares, 0.65, color=BAD)
    ax.bar_label(bars, list(texts), padding=4, size=8.5)
    ax.set_yticks(range(len(labels)), labels)
    ax.set_xticks((0, 0.5, 1), [percent(share) for share in (0, 0.5, 1)])
    ax.set(ylim=(len(labels) - 0.5, -0.5), xlim=(0, 1.3), xlabel=_("Probability"))
    ax.spines["bottom"].set_bounds(0, 1)


def stacked(ax: "Axes", labels: Sequence[str], series: dict[str, Sequence[int]], counted: str) -> None:
    styles: tuple[dict[str, Any], ...] = ({"color": BAD}, {"color": PALE}, {"color": "white", "hatch": "////"})
    left = np.zeros(len(labels))
    for (name, counts), style in zip(series.items(), styles, strict=False):
        ax.barh(range(len(labels)), counts, 0.65, left=left, label=name, edgecolor=INK, linewidth=0.5, **style)
        left += counts
    for position, total in enumerate(left):
        ax.annotate(
            " + ".join(shown(counts[position]) for counts in series.values()),
            (total, position),
            (4, 0),
            textcoords="offset points",
            va="center",
            size=8.5,
        )
    ax.set_yticks(range(len(labels)), labels)
    ax.set(ylim=(len(labels) - 0.5, -0.5), xlim=(0, max(left.max(), 1) * (1.1 + 0.1 * len(series))), xlabel=counted)
    _counts_on(ax.xaxis)
    if len(series) > 1:
        ax.legend(loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0.1, handlelength=1.2, fontsize=9)


def trend(
    ax: "Axes", labels: Sequence[str], counts: Sequence[int | None], partial: Sequence[bool], counted: str
) -> None:
    for position, (count, is_partial) in enumerate(zip(counts, partial, strict=True)):
        ax.bar(
            position,
            count or 0,
            0.65,
            color="white" if is_partial else BAD,
            edgecolor=BAD,
            hatch="////" if is_partial else None,
        )
        text = _("no evidence") if count is None else shown(count)
        if is_partial and count is not None:
            text = _("At least {n}", n=count).lower()
        ax.annotate(
            text,
            (position, count or 0),
            (0, 3),
            textcoords="offset points",
            ha="center",
            va="bottom",
            rotation=90 * (count is None),
        )
    ax.set_xticks(range(len(labels)), labels, rotation=45 * (len(labels) > 7))
    ax.set(ylim=(0, max(1, *(count or 0 for count in counts)) * 1.2), xlabel=_("Period starting"), ylabel=counted)
    _counts_on(ax.yaxis)


@dataclass(frozen=True)
class Path:
    name: str
    cutoff: tuple[float, float] | None
    label: str
    later: Sequence[float]  # the other timers that would cut it
    guard: float | None


def paths(ax: "Axes", rows: Sequence[Path]) -> None:
    """Each path's words stand above its line, so that long names leave the axis its width."""
    times = [seconds for row in rows for seconds in (*(row.cutoff or ()), *row.later, row.guard) if seconds]
    low, high = min([1, *times]) / 1.5, max([60, *times]) * 3
    marks: dict[str, dict[str, Any]] = {
        _("Guard"): {"marker": "o", "color": "#0067a5", "markersize": 7},
        _("First cut"): {"marker": "X", "color": BAD, "markersize": 8},
        _("Later cuts"): {"marker": "x", "color": "#777777", "markersize": 5},
    }
    guard, first, later = marks.values()
    for position, row in enumerate(rows):
        ax.hlines(position, low, high, color="#cccccc", linewidth=0.8, linestyle="-" if row.cutoff else ":")
        words = (
            textwrap.shorten(row.name, LONGEST_NAME, placeholder="…") if " " in row.name else row.name[:LONGEST_NAME]
        )
        above: dict[str, Any] = {"xytext": (0, 7), "textcoords": "offset points", "size": 8.5}
        ax.annotate(f"{words}: {row.label}", (low, position), annotation_clip=False, **above).set_in_layout(False)
        if row.cutoff:
            ax.hlines(position, row.cutoff[1], high, color=PALE, linewidth=7)
            ax.hlines(position, max(row.cutoff[0], low), row.cutoff[1], color=BAD, linewidth=2.5)
            ax.plot(row.cutoff[1], position, zorder=3, **first)
        ax.plot(row.later, [position] * len(row.later), linestyle="none", **later)
        if row.guard is not None:
            ax.plot(max(row.guard, low), position, zorder=4, clip_on=False, **guard)
    for label, style in marks.items():
        ax.plot([], [], linestyle="none", label=label, **style)
    ax.set(ylim=(len(rows) - 0.6, -0.8), yticks=[], xlabel=_("Time left idle"))
    ax.spines["left"].set_visible(False)
    ax.set(xscale="log", xlim=(low, high))
    _seconds_on(ax.xaxis, low, high)
    _legend(ax, 3)


def timeline(ax: "Axes", runs: dict[str, Sequence[Step]]) -> None:
    marks = {
        "complete": ("o", "#0067a5", _("Complete")),
        "broken": ("X", BAD, _("Broken")),
        "absent": ("s", "#888888", _("Never arrived")),
    }
    for what, (marker, colour, label) in marks.items():
        points = [(step.seconds, row) for row, steps in enumerate(runs.values()) for step in steps if step.what == what]
        if points:
            ax.plot(
                *zip(*points, strict=True), marker, color=colour, markersize=11, label=label, linestyle="none", zorder=3
            )
    for row, steps in enumerate(runs.values()):
        ax.hlines(row, 0, steps[-1].seconds, color="#bbbbbb")
    ax.set_yticks(range(len(runs)), list(runs))
    ax.set(ylim=(len(runs) - 0.5, -0.5), xlabel=_("Seconds; each mark is one edit"))
    _counts_on(ax.xaxis)
    _legend(ax, 3)
