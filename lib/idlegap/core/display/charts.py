"""Colours and drawing helpers for charts. Series differ in lightness and hatching as well as in hue."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from idlegap.core.display.language import duration, shown

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BAD, DARK, GOOD, PALE, INK = "#b34700", "#003f66", "#9ecae8", "#d9d9d9", "#333333"
SHORT_AXIS_SECONDS = 200  # an axis that ends below this needs finer ticks
# Of every chart: idlegap's, and with `api.use_style` the analyst's own.
SHARED_STYLE: dict[Any, Any] = {
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#666666",
    "legend.frameon": False,
}
# idlegap's own charts show users' text as it is, and give the same file each time.
CHART_STYLE: dict[Any, Any] = SHARED_STYLE | {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "idlegap",
}


def use_count_ticks(axis: Any) -> None:
    """Put ticks only at whole numbers, formatted for the current language."""
    axis.get_major_locator().set_params(integer=True, nbins=5)
    axis.set_major_formatter(lambda value, _position: shown(int(value)))


def add_legend(ax: "Axes", columns: int) -> None:
    """Add a legend above the plot."""
    ax.legend(
        loc="lower left", bbox_to_anchor=(0, 1), ncols=columns, borderaxespad=0.1, handlelength=1.2, columnspacing=1
    )


def duration_ticks(low: float, high: float) -> list[int]:
    """Return round durations between `low` and `high` seconds."""
    steps = (1, 2, 5, 10, 20, 30, 60, 120) if high < SHORT_AXIS_SECONDS else (1, 10, 60, 600, 3600, 28800, 259200)
    return [step for step in steps if low <= step <= high]


def use_duration_ticks(axis: Any, low: float, high: float) -> None:
    ticks = duration_ticks(low, high)
    axis.set_ticks(ticks, [duration(tick) for tick in ticks])
    axis.set_ticks([], minor=True)


def use_hour_ticks(ax: "Axes") -> None:
    """Label the x axis with the time of day, every four hours."""
    ax.set_xticks(range(0, 25, 4), [f"{hour:02}:00" for hour in range(0, 25, 4)])


def stacked(ax: "Axes", labels: Sequence[str], series: dict[str, Sequence[int]], counted: str) -> None:
    """Draw horizontal stacked bars of up to three series, with their counts. `counted` labels the x axis."""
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
    use_count_ticks(ax.xaxis)
    if len(series) > 1:
        ax.legend(loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0.1, handlelength=1.2, fontsize=9)
