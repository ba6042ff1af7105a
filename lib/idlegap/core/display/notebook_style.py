"""Gives the analyst's own charts the style of idlegap's, and a scale for durations."""

from collections.abc import Sequence
from typing import Any

import matplotlib
from cycler import cycler
from matplotlib import scale, ticker
from matplotlib.axis import Axis

from idlegap.core.display.charts import BAD, DARK, GOOD, SHARED_STYLE, duration_ticks
from idlegap.core.display.language import duration

_FOR_NOTEBOOKS: dict[Any, Any] = {
    "axes.prop_cycle": cycler(color=[BAD, DARK, GOOD, "#777777", "#e0a030"]),
    "axes.titlelocation": "left",
    "axes.titlesize": "medium",
    "axes.titleweight": "bold",
    "axes.formatter.min_exponent": 9,  # a log scale shows 1000, and not a power of ten
    "axes.formatter.limits": (-6, 9),
    "figure.figsize": (7, 2.8),
    "figure.facecolor": "white",  # dark text on a clear background would vanish in a dark theme
}


class _RoundDurations(ticker.Locator):
    def __call__(self) -> Sequence[float]:
        low, high = sorted(self.axis.get_view_interval()) if self.axis else (0, 0)
        ticks = duration_ticks(low, high)
        return ticks if len(ticks) > 1 else [low, high]


class DurationScale(scale.LogScale):
    """A log scale of seconds, whose ticks read "1 min" and "8 h"."""

    name = "duration"

    def __init__(self, *_axis: Axis) -> None:  # matplotlib passes the axis only up to version 3.10
        super().__init__(None)

    def set_default_locators_and_formatters(self, axis: Axis) -> None:
        axis.set_major_locator(_RoundDurations())
        axis.set_major_formatter(lambda seconds, _position: duration(seconds))
        axis.set_minor_locator(ticker.NullLocator())
        axis.set_minor_formatter(ticker.NullFormatter())


def apply_style() -> None:
    matplotlib.rcParams.update(SHARED_STYLE | _FOR_NOTEBOOKS)
    scale.register_scale(DurationScale)
