"""Draws the page's large chart. Each kind of count has a panel and a scale of its own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from math import ceil
from typing import TYPE_CHECKING, Any

from idlegap.core.display.charts import BAD, DARK, GOOD, INK, PALE, use_count_ticks
from idlegap.core.display.language import _, ngettext, short_date, shown
from idlegap.core.times import SATURDAY

if TYPE_CHECKING:
    from matplotlib.axes import Axes

GREY, CALM = "#777777", "#e8f3fa"
FAILURES_INCHES, DAMAGE_INCHES, OTHERS_INCHES, TITLE_INCHES, DATES_INCHES = 1.35, 0.75, 0.26, 0.32, 0.3
INCHES_A_LABEL = 0.62
MOST_DAYS_WITH_WEEKENDS = 100


@dataclass(frozen=True)
class Story:
    """What the chart shows. A panel with nothing to show is left out."""

    starts: Sequence[date]  # of the periods
    last_day: date
    failures_label: str
    failures: Mapping[date, int]
    incomplete: Sequence[tuple[date, date]]  # the first and last days of periods whose logs are incomplete
    left_wrong: Mapping[date, int]
    other_damage: Mapping[date, int]
    fix: tuple[date, str] | None

    @property
    def panels(self) -> list[tuple[str, float]]:
        """The name and the height of each panel, from the top."""
        wanted = (self.failures_label, self.left_wrong, self.other_damage)
        sizes = (("failures", FAILURES_INCHES), ("left_wrong", DAMAGE_INCHES), ("other_damage", OTHERS_INCHES))
        return [size for size, is_wanted in zip(sizes, wanted, strict=True) if is_wanted]

    @property
    def inches(self) -> float:
        return sum(height + TITLE_INCHES for _name, height in self.panels) + DATES_INCHES


def _labels_that_fit(ax: "Axes") -> int:
    return int(ax.figure.bbox.width / ax.figure.dpi / INCHES_A_LABEL)


def _shade_weekends_and_missing_logs(ax: "Axes", told: Story) -> None:
    """Mark the days on which no bar may mean no work, or no log."""
    days = range(told.starts[0].toordinal(), told.last_day.toordinal() + 1)
    weekend_days = [day for day in days if date.fromordinal(day).weekday() >= SATURDAY]
    spans: dict[str, Any] = {"transform": ax.get_xaxis_transform(), "linewidth": 0, "zorder": 0.5}
    if len(days) <= MOST_DAYS_WITH_WEEKENDS:
        weekends = [(day, 1) for day in weekend_days]
        ax.broken_barh(weekends, (0, 0.035), color="#aaaaaa", label=_("Weekend"), **spans)
    if missing := [(first.toordinal(), (last - first).days + 1) for first, last in told.incomplete]:
        ax.broken_barh(missing, (0, 0.72), fc="none", ec="#aaaaaa", hatch="///", label=_("Logs incomplete"), **spans)
    if ax.get_legend_handles_labels()[0]:
        ax.legend(loc="upper left", ncols=2, borderaxespad=0, fontsize=8, handlelength=1, columnspacing=1)


def _failures(ax: "Axes", told: Story) -> str:
    fixed_on = told.fix[0] if told.fix else date.max
    days = sorted(told.failures)
    colours = [BAD if day <= fixed_on else GREY for day in days]
    ax.bar([day.toordinal() + 0.5 for day in days], [told.failures[day] for day in days], 0.75, color=colours)
    _shade_weekends_and_missing_logs(ax, told)
    ax.set_ylim(0, max([1, *told.failures.values()]) * 1.45)
    use_count_ticks(ax.yaxis)
    ax.locator_params(axis="y", nbins=3)
    if told.fix:
        is_late = (told.last_day - fixed_on) < (fixed_on - told.starts[0])
        place, alignment = (fixed_on.toordinal() + 1, ax.get_ylim()[1] * 0.86), "right" if is_late else "left"
        ax.text(*place, f"\N{NO-BREAK SPACE}{told.fix[1]}\N{NO-BREAK SPACE}", ha=alignment, va="top", weight="bold")
        has_room = (told.last_day - fixed_on) > (told.last_day - told.starts[0]) / _labels_that_fit(ax) * 1.5
        if has_room and not any(day > fixed_on for day in days):
            middle = (fixed_on.toordinal() + told.last_day.toordinal()) / 2 + 1
            ax.text(middle, ax.get_ylim()[1] / 3, _("None since"), ha="center", color=DARK)
    return _("{what}, each day", what=told.failures_label)


def _left_wrong(ax: "Axes", told: Story) -> str:
    days, values = [day.toordinal() for day in told.left_wrong], list(told.left_wrong.values())
    ax.stairs(values, [*days, days[-1] + 1], fill=True, color=DARK)
    ax.annotate(
        shown(values[-1]), (days[-1] + 1, values[-1]), (-3, 2), textcoords="offset points", ha="right", weight="bold"
    )
    ax.set(ylim=(0, max(values) * 1.45), yticks=[0, max(values)])
    return _("Products that stayed wrong because of this bug")


def _other_damage(ax: "Axes", told: Story) -> str:
    box = {"boxstyle": "round,pad=0.2", "facecolor": PALE, "linewidth": 0}
    for day, count in told.other_damage.items():
        alone = _("{n} at the latest check. Not counted before.", n=count)
        text = alone if len(told.other_damage) == 1 and day == told.last_day else shown(count)
        ax.text(day.toordinal() + 0.8, 0.5, text, ha="right", va="center", size=8.5, bbox=box)
    ax.set(ylim=(0, 1), yticks=[])
    ax.spines["left"].set_visible(False)
    return _("Wrong for other reasons")


def story(ax: "Axes", told: Story) -> None:
    """Draw the panels one above the other, on one axis of days."""
    ax.set_axis_off()
    top = total = told.inches - DATES_INCHES
    for name, height in told.panels:
        top -= height + TITLE_INCHES
        panel = ax.inset_axes((0, top / total, 1, height / total))
        title = {"failures": _failures, "left_wrong": _left_wrong, "other_damage": _other_damage}[name](panel, told)
        panel.set_title(title, loc="left", size=9.5, pad=3, color=INK)
        panel.set_xlim(told.starts[0].toordinal(), told.last_day.toordinal() + 1)
        panel.set_xticks([day.toordinal() for day in told.starts], [""] * len(told.starts))
        if told.fix and name != "other_damage":
            panel.axvline(told.fix[0].toordinal() + 1, color=INK, linestyle="--", linewidth=1)
            panel.axvspan(told.fix[0].toordinal() + 1, told.last_day.toordinal() + 1, color=CALM, lw=0, zorder=0)
    dates = told.starts[:: ceil(len(told.starts) / _labels_that_fit(ax))]
    panel.set_xticks([day.toordinal() for day in dates], [short_date(day) for day in dates], ha="left")


def calm(ax: "Axes", periods: Sequence[tuple[str, int, int]]) -> None:
    """Draw a bar for each period, given its first day, its failures and its attempts."""
    periods = periods[-_labels_that_fit(ax) :]
    bars = ax.bar(range(len(periods)), [total for _start, _failed, total in periods], 0.6, color=GOOD)
    labels = (f"{shown(total)}\n" + ngettext("{n} failed", "{n} failed", failed) for _start, failed, total in periods)
    ax.bar_label(bars, list(labels), padding=2, size=8.5)
    ax.set_xticks(range(len(periods)), [start for start, _failed, _total in periods])
    ax.set(ylim=(0, max(total for _start, _failed, total in periods) * 1.5), yticks=[], xlabel=_("Period starting"))
    ax.spines["left"].set_visible(False)
