"""Phrases that several sections of the page share."""

from collections.abc import Mapping

from babel import units

from idlegap.core.display.language import (
    N_,
    _,
    listed,
    locale,
    long_date,
    ngettext,
    percent,
    shown,
    translate_case_text,
)
from idlegap.core.period import Period
from idlegap.core.times import DAY, HOUR
from idlegap.report.hit_hours import HitHours
from idlegap.report.result import Week

ROUGHLY_EQUAL = 1.25  # a range whose ends are this close reads as one time
SMALLEST_SHARE = 0.001  # a smaller share would be shown as 0.0%
# The problems that a sentence names, the worst first. The table of products names the others too.
PROBLEMS = {
    "no_price": N_("with no price"),
    "wrong_price": N_("with a wrong price"),
    "not_found": N_("missing from search"),
    "wrong_stock": N_("with wrong stock"),
    "other": N_("with other errors"),
}


def this_period(week: Week) -> str:
    return _("this week") if week.entry.period.is_week else _("in this period")


def the_period_before(week: Week) -> str:
    return _("the week before") if week.entry.period.is_week else _("in the period before")


def _in_units(seconds: float) -> tuple[float, str]:
    """Return a rounded number, and the largest unit that it can have without much loss."""
    for unit, length in (("day", DAY), ("hour", HOUR), ("minute", 60)):
        if seconds >= 2 * length or abs(seconds - length) < length / 20:
            return round(seconds / length), f"duration-{unit}"
    return round(seconds) or round(seconds, 1), "duration-second"


def time_in_words(seconds: float) -> str:
    """Return a rounded length of time with its unit in full, such as `8 hours`."""
    return units.format_unit(*_in_units(seconds), locale=locale())


def range_in_words(low: float, high: float) -> str:
    """Return a range of times as `8 hours`, `about 30 minutes`, `2 to 4 hours` or `at most 5 minutes`."""
    if not low:
        return _("at most {time}", time=time_in_words(high))
    if low == high:
        return time_in_words(high)
    if high < low * ROUGHLY_EQUAL:
        return _("about {time}", time=time_in_words((low + high) / 2))
    number, unit = _in_units(low)
    return _(
        "{low} to {high}", low=number if unit == _in_units(high)[1] else time_in_words(low), high=time_in_words(high)
    )


def hours_in_words(hours: HitHours) -> str:
    """Return the hours that are hit, such as `between 07:00 and 12:00`."""
    low, high = f"{hours.hit[0]:02}:00", f"{hours.hit[-1] + 1:02}:00"
    return _("between {low} and {high}", low=low, high=high)


def share_text(part: float, whole: float) -> str:
    return "< " + percent(SMALLEST_SHARE) if 0 < part < SMALLEST_SHARE * whole else percent(part / max(whole, 1))


def days_text(days: Period) -> str:
    return _("From {first} to {last}", first=long_date(days.start), last=long_date(days.last_day))


def rate_text(failed: int, total: int) -> str:
    return _("{share} failed ({n} of {all})", share=share_text(failed, total), n=failed, all=total)


def when_hit(hours: HitHours) -> str:
    """Return the hours that are hit, with their day if they are those of one day."""
    day = [_("on {day}", day=long_date(hours.days.start))] if hours.is_of_one_day else []
    return ", ".join([*day, hours_in_words(hours)])


def amount_text(week: Week, amount: float) -> str:
    """Return a product's value, or a total, with the case's unit."""
    number = shown(round(amount) if abs(amount) >= 100 else round(amount, 2))  # cents do not matter in a large sum
    return _("{number} {unit}", number=number, unit=translate_case_text(week.value_unit)).strip()


def products_with(counts: Mapping[str, int]) -> str:
    """Return counts of problems as a phrase, such as `5 products with no price and 1 missing from search`."""
    (count, problem), *others = [(counts[name], _(words)) for name, words in PROBLEMS.items() if counts.get(name)]
    first = ngettext("{n} product {problem}", "{n} products {problem}", count, problem=problem)
    return listed([first, *(f"{shown(count)} {problem}" for count, problem in others)])
