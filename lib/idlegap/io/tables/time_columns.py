"""Finds and parses the time columns of tables, such as lists of incidents, edits and changes."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import polars as pl

from idlegap.core.case import DateOrder
from idlegap.core.errors import IdlegapError
from idlegap.io.tables.date_parsing import day_comes_first, in_zone, normalize_text, parse_moment
from idlegap.io.tables.numerals import without_null_words
from idlegap.io.tables.table import Table
from idlegap.io.tables.usual_times import iso_seconds, plausible

# Words of headings, in English, Portuguese and Spanish.
_DATE = ("when", "timestamp", "datetime", "date", "quando", "carimbo", "data", "cuando", "marca", "fecha", "day", "dia")
_TIME = ("time", "hour", "hora", "horario")
_STARTS_LIKE_A_DATE = (
    r"^\s*(?:[0-9]{1,4}[-/.][0-9]{1,2}[-/.][0-9]{4}|[0-9]{4}[-/][0-9]{1,2}[-/][0-9]{1,2}|[0-9/]{6,8} [0-9]+:)"
)
_DAY_AND_CLOCK = (
    r"^(?P<day>[^:]{6,}?),? (?:@ )?(?P<hour>[01]?[0-9]|2[0-3])(?P<minute>:[0-5][0-9])"
    r"(?P<second>:[0-5][0-9](?:[.,][0-9]+)?)?(?:\s?(?P<half>[AaPp])\.? ?[Mm]\.?)?$"
)
# CST, IST and BST each name several zones.
_ABBREVIATIONS = {" PST": "-0800", " PDT": "-0700", " MST": "-0700", " MDT": "-0600", " EST": "-0500", " EDT": "-0400"}
_ABBREVIATIONS |= {" CET": "+0100", " CEST": "+0200", " BRT": "-0300", " JST": "+0900", " GMT": "+0000"}
_CLOCK_ONLY = r"^\s*(?:[0-9]{1,2}:[0-9:.,]+(?i: ?[ap]m)?)?\s*$"
_NUMERIC_DAY = r"^[^:]*[0-9][-/.][0-9]+[-/.][0-9]+"
_ISO = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[ T][0-9]{2}:[0-9]{2}:[0-9]{2}(?:\.[0-9]+)?)?$"


def find_heading(columns: Iterable[str], words: Iterable[str]) -> str | None:
    """Return the first column whose heading contains one of these words. Earlier words take precedence."""
    split = {name: re.findall("[a-z]+", normalize_text(name)) for name in columns}
    return next((name for word in words for name, parts in split.items() if word in parts), None)


def timestamp_texts(table: Table, preferred: tuple[str, ...] = (), option: str = "") -> tuple[pl.Series, list[str]]:
    """Return each row's date and time as one text, and the names of the remaining columns.

    The date column is the first usable one of `preferred`, or else is found by its heading. If it has no time of day,
    a separate time column is appended. `option` is the setting that an error tells the user to give.
    """
    columns = [name for name in table.types if not re.search("week|semana|^has_", name)]
    dated = (name for name in preferred if name in columns and not table.frame[name].str.contains(_CLOCK_ONLY).all())
    date = next(dated, None) or find_heading(columns, (*_DATE, *_TIME))
    if date is None:
        raise IdlegapError(
            f"{table.name}: no heading names a date or time (found: {', '.join(table.types)[:200]}). "
            + (f"Name that column with {option}." if option else "Call that column 'when'.")
        )
    time = find_heading((name for name in columns if name != date), _TIME)
    table = table.with_plain_numbers(among=(date, time))
    days = table.frame[date].str.strip_chars().fill_null("")
    if time and not days.str.replace(" 00:00:00", "").str.contains(":|^[0-9]{10}").any():
        clock = table.frame[time].str.strip_chars().fill_null("").map_elements(_clock_text, pl.String)
        # Staff write the date once for several entries.
        days = days.set(days == "", None).forward_fill().fill_null("").str.replace(" 00:00:00", "")
        days = days.map_elements(_day_text, pl.String) + " " + clock
    return days.str.strip_chars(), [name for name in table.types if name not in (date, time)]


def _day_text(text: str) -> str:
    return str(parse_moment(text, False, "")[0].date()) if re.fullmatch(r"[3-6]\d{4}", text) else text


def _clock_text(text: str) -> str:
    if re.fullmatch(r"0\.\d{3,}", text):  # a spreadsheet's fraction of a day
        return str(timedelta(seconds=round(float(text) * 86400)))
    return f"{text}:00" if re.fullmatch(r"\d\d?", text) else text


def _iso_clocks(parts: pl.DataFrame) -> pl.Series:
    """Return the times of day that `_DAY_AND_CLOCK` captured: `1:05 PM` gives `13:05:00`, and `13:05 AM` null."""
    hour, half = pl.col("hour").cast(pl.Int8), pl.col("half").str.to_lowercase()
    hour = pl.when(half.is_null()).then(hour).when(hour <= 12).then(hour % 12 + 12 * (half == "p"))
    second = pl.col("second").str.replace(",", ".", literal=True).fill_null(":00")
    return parts.select(pl.concat_str(hour.cast(pl.String).str.zfill(2), "minute", second)).to_series()


def _with_iso_days(texts: pl.Series, order: DateOrder | None, place: str) -> pl.Series:
    """Rewrite each text that has a date and then a time of day in ISO format, and leave other text alone.

    Many rows share a date, so only the distinct dates go through the slow parser.
    """
    parts = texts.str.extract_groups(_DAY_AND_CLOCK).struct.unnest()
    day = parts["day"]
    days = day.drop_nulls().unique(maintain_order=True).to_list()
    day_first = day_comes_first([*days, *texts.filter(day.is_null()).drop_nulls().unique()], order, place)
    iso_days = {}
    for text in days:
        with suppress(IdlegapError):  # the whole text is then tried, and named in the message
            iso_days[text] = parse_moment(text, day_first, place)[0].date().isoformat()
    rewritten = day.replace_strict(iso_days, default=None, return_dtype=pl.String) + " " + _iso_clocks(parts)
    return rewritten.fill_null(texts)


def _seconds_in_bulk(texts: pl.Series, zone: ZoneInfo) -> pl.Series:
    """Parse the fast formats: ISO times, and counts of seconds to nanoseconds since 1970. Other text gives null."""
    seconds = iso_seconds(texts, zone.key)
    if not seconds.has_nulls():
        return seconds
    whole_digits = texts.str.extract(r"^(1[0-9]{9}(?:[0-9]{3}){0,3})(?:\.[0-9]+)?$").str.len_bytes().cast(pl.Float64)
    return seconds.fill_null(texts.cast(pl.Float64, strict=False) / 10 ** (whole_digits - 10))


def _with_offsets(texts: pl.Series, zone: ZoneInfo) -> pl.Series:
    """Replace a final abbreviation, such as PST, with its offset, if it is the zone's own or is unambiguous."""
    if not texts.head(1).str.contains(" [A-Z]{3,4}$").any():
        return texts
    seasons = (datetime(2026, month, 1, tzinfo=zone) for month in (1, 7))
    offsets = _ABBREVIATIONS | {f" {moment:%Z}": f"{moment:%z}" for moment in seasons}
    name = texts.str.extract(" [A-Z]{3,4}$", 0)
    return (texts.str.replace(" [A-Z]{3,4}$", "") + name.replace(offsets)).fill_null(texts)


def _parsed(texts: pl.Series, zone: ZoneInfo, order: DateOrder | None, place: str) -> pl.Series:
    texts = _with_offsets(texts.str.strip_chars(), zone)
    seconds = _seconds_in_bulk(texts, zone)
    if not seconds.has_nulls():
        return seconds
    unparsed = texts.set(seconds.is_not_null() | (texts == ""), None)
    seconds = seconds.fill_null(_seconds_in_bulk(_with_iso_days(unparsed, order, place), zone))
    day_first = day_comes_first(unparsed.str.extract(_NUMERIC_DAY, 0).drop_nulls().unique().to_list(), order, place)
    others = unparsed.filter(seconds.is_null()).drop_nulls().unique(maintain_order=True)
    parsed = {text: in_zone(parse_moment(text, day_first, place)[0], zone).timestamp() for text in others}
    return seconds.fill_null(texts.replace_strict(parsed, default=None, return_dtype=pl.Float64)) if parsed else seconds


def seconds_of(texts: pl.Series, zone: ZoneInfo, order: DateOrder | None, place: str) -> pl.Series:
    """Parse each text to seconds since 1970. A time without an offset is in `zone`, and empty text gives null."""
    return plausible(_parsed(texts, zone, order, place))


def with_dates(table: Table, order: DateOrder | None, name: str) -> Table:
    """Return the table with one column rewritten as ISO times, from any date format."""
    column = table.with_plain_numbers().frame[name] if name in table.numerals else table.frame[name]
    column = without_null_words(column)
    unusual = column.set(column.str.contains(_ISO).fill_null(False), None)
    day_first = day_comes_first(unusual.drop_nulls().unique(maintain_order=True).to_list(), order, table.name)
    column = _with_iso_days(unusual, order, table.name).fill_null(column)
    others = column.filter(~column.str.contains(_ISO)).unique(maintain_order=True)
    parsed = {text: parse_moment(text, day_first, table.name)[0].isoformat(" ") for text in others}
    frame = table.frame.with_columns(column.replace(parsed).str.replace("T", " ").alias(name))
    numerals = {other: notation for other, notation in table.numerals.items() if other != name}
    return replace(table, frame=frame, types=table.types | {name: "time"}, numerals=numerals)


def with_iso_times(table: Table, order: DateOrder | None, edit_time: str) -> Table:
    """Return the table with every column that looks like dates rewritten as ISO times."""
    for name, kind in table.types.items():
        values = without_null_words(table.frame[name]).drop_nulls()
        if kind == "time" or values.is_empty():
            continue
        # The edit time is a time in any format, but seconds since 1970 stay a number.
        is_edit_time = name == edit_time and not values.str.contains(r"^\d{9}").any()
        if is_edit_time or (kind != "number" and values.str.contains(_STARTS_LIKE_A_DATE).all()):
            non_iso = values.filter(~values.str.contains(_ISO)).unique(maintain_order=True).to_list()
            day_comes_first(non_iso, order, table.name)  # raises if the order of day and month is ambiguous
            with suppress(IdlegapError):  # text that only starts like a date stays text
                table = with_dates(table, order, name)
    return table
