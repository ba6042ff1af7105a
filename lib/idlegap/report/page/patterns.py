"""The page's two small charts: the failures after short and long pauses, and those of each hour."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

from idlegap.causes.display.words import sentence_case
from idlegap.causes.result import CauseVerdict
from idlegap.core.display.blocks import Block, Chart, Claims
from idlegap.core.display.charts import BAD, GOOD, add_legend, use_count_ticks
from idlegap.core.display.language import _, ngettext
from idlegap.report.hit_hours import HitHours
from idlegap.report.page.claims import cite
from idlegap.report.page.counts import attempts_label, by_pause, unknown_pauses
from idlegap.report.page.words import days_text, rate_text, share_text, when_hit
from idlegap.report.result import Week

if TYPE_CHECKING:
    from matplotlib.axes import Axes

WIDTH, HEIGHT = 3.6, 1.75  # inches; two fit side by side on A4
INCHES_A_BAR = 0.48
Groups = Sequence[tuple[str, int, int]]  # each one's name, failures and attempts


def _draw_pauses(ax: "Axes", parts: Mapping[str, Groups]) -> None:
    """Draw a bar for each group, with the share that failed. Each part has a heading."""
    row = 0.0
    for heading, groups in parts.items():
        if heading:
            ax.text(0, row + 0.1, heading, weight="bold", va="center")
            row += 0.5
        for name, failed, total in groups:
            ax.text(0, row + 0.3, name, va="bottom", size=8.5)
            ax.barh(row + 0.6, [1, failed / total], 0.46, color=[GOOD, BAD])
            left, colour, side = (0.015, "white", "left") if 2 * failed > total else (0.985, "black", "right")
            ax.text(
                left,
                row + 0.62,
                sentence_case(rate_text(failed, total)),
                color=colour,
                ha=side,
                va="center",
                size=8.5,
                weight="bold",
            )
            row += 1.05
    ax.set(xlim=(0, 1), ylim=(row, -0.15))
    ax.set_axis_off()


def _pause_chart(week: Week, lead: CauseVerdict) -> Chart | None:
    before, since = by_pause(lead, lead.gaps), by_pause(lead, lead.gaps_since)
    if lead.cause != "idle_timeout" or len(before) < 2 or not any(gap.succeeded for gap in lead.gaps):
        return None
    title = (
        _("Failures come at the moment of the timeout") if lead.is_a_race else _("A long pause sets off the failures")
    )
    parts: dict[str, Groups] = {"": before}
    if at_risk := [group for group in since if group[0] == before[1][0]]:
        title = _("A long pause no longer causes failures")
        if week.fix == "proved":
            parts = {_("Before the fix"): before, _("After the fix"): at_risk}
        else:
            parts = {_("Up to the latest failure"): before, _("Since the latest failure"): at_risk}
    text = "; ".join(
        f"{part} {name}: {share_text(failed, total)}" for part, own in parts.items() for name, failed, total in own
    )
    inches = INCHES_A_BAR * sum(len(own) + bool(part) / 2 for part, own in parts.items())
    return Chart(title, f"{title}. {text}", partial(_draw_pauses, parts=parts), inches, WIDTH)


def _draw_hours(ax: "Axes", hours: HitHours, counted: str) -> None:
    worked = [total - failed for failed, total in zip(hours.failures, hours.attempts, strict=True)]
    ax.bar(range(24), hours.failures, 0.85, align="edge", color=BAD, label=_("Failed"))
    ax.bar(range(24), worked, 0.85, hours.failures, align="edge", color=GOOD, label=_("Succeeded"))
    ax.set_xticks(range(0, 25, 6), [f"{hour:02}:00" for hour in range(0, 25, 6)])
    ax.set_xlim(0, 24)
    ax.set_ylabel(counted, size=8.5, wrap=True)
    use_count_ticks(ax.yaxis)
    add_legend(ax, 2)


def _hour_chart(week: Week) -> Chart | None:
    hours = week.hours
    if not (hours and hours.hit):
        return None
    title = sentence_case(f"{when_hit(hours)}, {rate_text(hours.failures_inside, hours.attempts_inside)}")
    if not (hours.is_of_one_day or hours.days == week.entry.period):
        title = f"{days_text(hours.days)}. {title}"
    return Chart(title, title, partial(_draw_hours, hours=hours, counted=attempts_label(week)), HEIGHT, WIDTH)


def patterns(week: Week) -> list[Block]:
    """Return the charts that show a pattern."""
    lead, notes = week.lead, []
    if (of_pauses := _pause_chart(week, lead)) and lead.failures_below_cutoff and lead.pool_size > 1:
        notes.append(_("After a short pause, a request can still get a connection that was closed earlier."))
    if of_pauses and (unknown := unknown_pauses(lead)):
        notes.append(
            ngettext("For {n} failure, the pause is not known.", "For {n} failures, the pause is not known.", unknown)
        )
    if of_pauses and lead.failures != lead.failures_in_period:
        notes.append(_("The chart of pauses includes earlier weeks."))
    return [*filter(None, (of_pauses, _hour_chart(week))), Claims(cite(week, "pauses", *notes), is_a_note=True)]
