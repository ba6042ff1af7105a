"""Translation, and the formatting of numbers and dates for the current language and time zone."""

import gettext
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from datetime import date, datetime
from functools import cache
from pathlib import Path
from types import MappingProxyType
from zoneinfo import ZoneInfo

from babel import dates, lists, numbers, units

from idlegap.core.case import Case
from idlegap.core.notebook_terms import with_its_options_named
from idlegap.core.period import Period

LOCALES = {"en": "en_GB", "pt": "pt_BR", "es": "es"}
# The current language, time zone, and translations from the case.
_display_settings: ContextVar[tuple[str, str, Mapping[str, str]]] = ContextVar(
    "reader", default=("en", "UTC", MappingProxyType({}))
)


@contextmanager
def using_language(language: str, zone: str, translations: Mapping[str, str] | None = None) -> Iterator[None]:
    """Set the language, the time zone and the case's translations for the duration of a `with` block."""
    token = _display_settings.set((language, zone, translations or {}))
    try:
        yield
    finally:
        _display_settings.reset(token)


def using_case_language(case: Case) -> AbstractContextManager[None]:
    """Use the case's language, time zone and translations for the duration of a `with` block."""
    return using_language(case.language, case.timezone, case.translations.get(case.language))


def case_title(name: str) -> str:
    """Return the name that heads a case's pages and messages."""
    return translate_case_text(name) or "idlegap"


def translate_case_text(text: str) -> str:
    """Translate a name or text from the case with the case's `[translations]`, or return it unchanged."""
    return _display_settings.get()[2].get(text, text)


def locale() -> str:
    return LOCALES[_display_settings.get()[0]]


@cache
def _catalogue(name: str) -> gettext.NullTranslations:
    """Compile a locale's .po file on first use, so that no .mo files need to be shipped."""
    if name == LOCALES["en"]:
        return gettext.NullTranslations()
    from babel.messages import mofile, pofile

    compiled = io.BytesIO()
    with (Path(__file__).parent / "locales" / f"{name}.po").open("rb") as file:
        mofile.write_mo(compiled, pofile.read_po(file))
    return gettext.GNUTranslations(io.BytesIO(compiled.getvalue()))


def _filled(template: str, values: Mapping[str, object]) -> str:
    return with_its_options_named(template).format_map({name: shown(value) for name, value in values.items()})


def _(message: str, **values: object) -> str:
    """Translate a message, and fill its `{placeholders}` with the formatted values."""
    return _filled(_catalogue(locale()).gettext(message), values)


def ngettext(singular: str, plural: str, n: int, **values: object) -> str:
    """Translate the singular or the plural message, as `n` requires, and fill in `{n}` and the other values."""
    return _filled(_catalogue(locale()).ngettext(singular, plural, n), {"n": n, **values})


def shown(value: object) -> str:
    """Format a number, time, date or period for the current language and time zone. None becomes a dash."""
    match value:
        case None:
            return "–"
        case int() | float():
            return numbers.format_decimal(value, locale=locale(), decimal_quantization=not 0 < abs(value) < 0.01)
        case datetime():
            local = value.astimezone(ZoneInfo(_display_settings.get()[1]))
            return f"{shown(local.date())} {local:%H:%M}"
        case date():
            return dates.format_date(value, "short" if locale() == "pt_BR" else "medium", locale=locale())
        case Period():
            first, last = shown(value.start.date()), shown(value.last_day)
            return first if first == last else f"{first} – {last}"
    return str(value)


def period_text(period: Period) -> str:
    """Format a period's dates, followed by its week number if it is a week."""
    if not period.is_whole_days:
        return f"{shown(period.start)} – {shown(period.end)}"
    return f"{shown(period)} ({period.name})" if period.is_week else shown(period)


def short_date(day: date) -> str:
    """Format a day and month without the year."""
    return dates.format_skeleton(
        "Md" if locale() == "pt_BR" else "MMMd", datetime(day.year, day.month, day.day), locale=locale()
    )


def long_date(day: date) -> str:
    """Format a day and the full name of its month, such as `11 November`. A time counts in the current zone."""
    if isinstance(day, datetime):
        day = day.astimezone(ZoneInfo(_display_settings.get()[1]))
    return dates.format_skeleton("MMMMd", datetime(day.year, day.month, day.day), locale=locale())


def duration(seconds: float | None) -> str:
    """Format seconds as a rounded duration, such as `50 ms`, `90 s`, `4 h 30 min` or `3 days`."""
    if seconds is None:
        return "–"
    if 0 < seconds < 0.1:
        return f"{round(seconds * 1000)} ms"
    if seconds < 10:
        return f"{shown(round(seconds, 1))} s"
    if seconds < 600 and (seconds < 120 or round(seconds) % 60):
        return f"{shown(round(seconds))} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    if hours >= 48:
        return units.format_unit(round(hours / 24), "duration-day", locale=locale())
    return " ".join(f"{amount} {unit}" for amount, unit in ((hours, "h"), (minutes, "min")) if amount)


def percent(share: float) -> str:
    """Format a fraction as a whole percentage, or with one decimal if it is below 1%."""
    return numbers.format_percent(share, "#,##0%" if share >= 0.01 or not share else "0.0%", locale=locale())


def odds(chance: float) -> str:
    """Format a probability as "about 1 in N", with two significant digits."""
    if chance < 1e-6:
        return _("less than 1 in a million")
    return _("about 1 in {n}", n=int(float(f"{1 / chance:.2g}") + 0.5))


def listed(items: Iterable[str], style: str = "standard") -> str:
    """Join items as "a, b and c" in the current language. `style` is a Babel list style, such as "or"."""
    return lists.format_list(list(items), style, locale=locale())  # type: ignore[arg-type]


def listed_briefly(names: Sequence[str], most: int) -> str:
    """Join the first names, and count the rest, as in "a, b and 3 more"."""
    more = len(names) - most
    return listed([*names[:most], _("{n} more", n=more)] if more > 0 else names)


def weekdays(width: str = "abbreviated") -> list[str]:
    """Return the names of the days in the current language, from Monday."""
    names = dates.get_day_names(width, locale=locale())  # type: ignore[arg-type]
    return [names[day] for day in range(7)]


def N_(message: str) -> str:
    """Mark a message for translation, and return it unchanged. Pass it to `_` when the reader's language is known."""
    return message
