"""Finds the timestamp of each line, using a list of known layouts."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from zoneinfo import available_timezones

import polars as pl

from idlegap.core.case import DateOrder
from idlegap.core.errors import IdlegapError
from idlegap.core.patterns import any_matches, without_groups
from idlegap.io.tables.usual_times import TimeFormat

# Most lines are in Logstash's own layout. It has a fixed width, so it is sliced, which is faster than a search.
LOGSTASH_TIME = TimeFormat("[%Y-%m-%dT%H:%M:%S,%3f]", width=25)
NO_YEAR = 1904  # stands in until the year is known; a leap year, so that 29 February parses

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?P<month>(?i:{'|'.join(_MONTHS)}))[a-z]*\.?"
_YEAR, _DAY = r"(?P<year>(?:19|20)[0-9]{2})", r"(?P<day>[0-9]{1,2})"
_CLOCK = r"(?P<hour>[0-9]{1,2}):(?P<minute>[0-9]{2})(?::(?P<second>[0-9]{2})(?:[.,:](?P<fraction>[0-9]{1,9}))?)?"
_PLACE = r"(?:Africa|America|Asia|Atlantic|Australia|Europe|Indian|Pacific)/[A-Za-z_/-]+"
_OFFSET = r"Z\b|UTC\b|GMT\b|[+-][0-9]{2}(?::?[0-9]{2})?\b"
_ZONE = rf"(?:\s?(?P<half>[AaPp])[Mm]\b)?(?: ?(?P<zone>{_OFFSET}|{_PLACE}))?"
_ISO = rf"{_YEAR}[-/.](?P<month>[0-9]{{2}})[-/.]{_DAY}(?:T|_| - | +){_CLOCK}{_ZONE}"
_LEVEL = r"(?i:trace|debug|dbug|info|notice|warn|warning|error|fail|severe|fatal|crit|critical)"
# What may stand before the time: levels, threads and the like, but no SQL or prose.
_LEAD = rf"^(?:\[[^\]]{{0,60}}\] *(?:[0-9]+ +- )?|{_LEVEL}[ :|-]+|[DIWEF], |(?:level|lvl)=[a-zA-Z]+ |[\w.-]+\|){{0,3}}"
_OPEN = rf'{_LEAD}(?:[\[(<]|(?:time|ts|t|timestamp)="?)?(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? )?'
_IN_JSON = r"^\{.*?"
_JSON_KEY = (
    r'"(?:@timestamp|timestamp|Timestamp|time|timeMillis|epochSecond|ts|@t|asctime|datetime|date'
    r'|time_iso8601|time_local|start_time|StartUTC|msec)" ?: ?'
)
_COMMON_LOG = rf"{_DAY}/{_MONTH}/{_YEAR}[ :]{_CLOCK}{_ZONE}"
_EPOCH = r"(?P<epoch>1[0-9]{9})\.?(?P<fraction>[0-9]{0,9})\b"

LAYOUTS = (
    # IIS logs in UTC without saying so. The empty group stands for a zone with no offset.
    rf"^{_YEAR}-(?P<month>[0-9]{{2}})-{_DAY} {_CLOCK}(?P<zone>) "
    rf"(?:\S+ ){{0,2}}[0-9a-f:]+[.:][0-9a-f.:%]+ [A-Z]{{3,7}} /",
    _OPEN + _ISO,
    rf'{_IN_JSON}"@timestamp" ?: ?"{_ISO}',
    rf'{_IN_JSON}{_JSON_KEY}(?:"{_ISO}|"?(?P<epoch>1[0-9]{{9}})\.?(?P<subsecond>[0-9]{{0,9}})\b)',
    rf"{_OPEN}{_DAY}[-/ ]{_MONTH}[-/ ]{_YEAR}[ :]{_CLOCK}{_ZONE}",  # Tomcat, PHP, Django
    rf"{_OPEN}{_MONTH} {_DAY}(?:st|nd|rd|th)?,? {_YEAR},? (?:@ )?{_CLOCK}{_ZONE}",  # java.util.logging, Kibana
    rf"{_OPEN}{_MONTH} +{_DAY} {_CLOCK}(?: {_YEAR}\b)?",  # syslog, Apache
    rf"{_OPEN}(?P<left>[0-9]{{1,2}})[-/.](?P<right>[0-9]{{1,2}})[-/.]{_YEAR},? {_CLOCK}{_ZONE}",
    rf"^(?:\S+ ){{1,8}}\[{_COMMON_LOG}",  # access logs
    rf'{_IN_JSON}{_JSON_KEY}"\[?{_COMMON_LOG}',
    rf"^(?:https?|h2|wss?|grpcs) {_ISO}",  # AWS Application Load Balancer
    rf"^(?:\[[^\]]*\] )*Started [A-Z]+ .* at {_ISO}",  # Rails
    rf"^(?P<year>[0-9]{{2}})(?P<month>[01][0-9])(?P<day>[0-3][0-9]) +{_CLOCK}",  # MySQL 5.5
    rf"^[IWEF](?P<month>[01][0-9])(?P<day>[0-3][0-9]) {_CLOCK}",  # klog
    rf"^\[[DIWEC] (?P<year>[0-9]{{2}})(?P<month>[01][0-9])(?P<day>[0-3][0-9]) {_CLOCK} ",  # Tornado
    rf"^\[pid: [^\]]*\] [^\[]*\[\w{{3}} {_MONTH} +{_DAY} {_CLOCK} {_YEAR}\]",  # uWSGI
    rf"^{_EPOCH}$",
)
# The last resort, if no layout fits any line: an ISO time after any prefix, followed by a log level.
_AFTER_ANY_PREFIX = rf"^\S.{{0,120}}?{_ISO}.{{0,60}}?\b(?:TRACE|DEBUG|INFO|WARN|WARNING|ERROR|FATAL|SEVERE)\b"
_ENDS_IN_AN_EPOCH, MICROSECOND_DIGITS = r"(?-u:\b)1[0-9]{9}\.?[0-9]*$", 16
_GROUPS = (
    *("year", "month", "day", "left", "right", "hour", "minute", "second"),
    *("fraction", "subsecond", "half", "zone", "epoch"),
)


# One search rules all of these out, as it does for an access log.
_OPEN_A_LINE = [layout for layout in LAYOUTS if layout.startswith((_OPEN, f"^{_YEAR}"))]
_AFTER_THE_OPENING = "|".join(layout.removeprefix(_OPEN) for layout in _OPEN_A_LINE)  # IIS's has an empty one
_ANY_THAT_OPENS_A_LINE = without_groups(f"{_OPEN}(?:{_AFTER_THE_OPENING})")


class DateOrderNeededError(IdlegapError):
    """Raised for dates such as 03/11/2026 when the order of day and month is not set.

    One order must apply to the whole file. `shown` is the order that the current chunk proves, if any.
    """

    def __init__(self, shown: DateOrder | None) -> None:
        super().__init__("no date tells the day from the month. Give --date-order dmy or mdy.")
        self.shown = shown


@dataclass(frozen=True)
class Clock:
    """The settings for reading the timestamps of one log source."""

    zone: str
    year: int | None = None
    date_order: DateOrder | None = None
    layouts: Sequence[str] = ()
    service: str | None = field(default=None, repr=False)  # not used in parsing, so kept out of the cache's key


def find_times(text: pl.Series, clock: Clock) -> pl.DataFrame:
    """Return the timestamp of each line, in three columns.

    `stamp` is null if the line has none. `is_utc` is false for a wall-clock time. `fixed_width` is true for
    Logstash's own layout.
    """
    stamp = pl.Series(dtype=pl.Datetime("us")).clear(len(text))
    if (in_brackets := _starting_with("[", text)) is not None:
        stamp = LOGSTASH_TIME.read(in_brackets.str.head(LOGSTASH_TIME.width))
    fixed_width, is_utc = stamp.is_not_null(), pl.repeat(False, len(text), eager=True)
    rest = text.to_frame("text").with_row_index().filter(~fixed_width)
    if not clock.layouts:  # spares the lines of stack traces: any time has a digit, at most one mark, and two digits
        rest = rest.filter(pl.col("text").str.contains(r"^\S.*[0-9][^0-9]?[0-9]{2}"))
    skipped = () if any_matches(rest["text"], _ANY_THAT_OPENS_A_LINE) else _OPEN_A_LINE
    for layout in (one for one in (*clock.layouts, *LAYOUTS, _AFTER_ANY_PREFIX) if one not in skipped):
        if rest.is_empty() or (layout is _AFTER_ANY_PREFIX and stamp.is_not_null().any()):
            break
        if (found := _text_up_to_the_time(rest["text"], layout)) is not None:
            matched = rest.with_columns(found=found).drop_nulls("found")
            times, are_utc = _times_in(matched, layout, clock)
            stamp, is_utc = stamp.scatter(matched["index"], times), is_utc.scatter(matched["index"], are_utc)
            rest = rest.filter(found.is_null())
    return pl.DataFrame({"stamp": stamp, "is_utc": is_utc, "fixed_width": fixed_width})


def _starting_with(start: str, text: pl.Series) -> pl.Series | None:
    """Return the texts, with null for each that starts with another character, or None if all do."""
    is_kept = (text >= start) & (text < chr(ord(start) + 1))  # several times quicker than `starts_with`
    if not is_kept.any():
        return None
    return text if is_kept.all() else text.set(~is_kept, None)


def _text_up_to_the_time(text: pl.Series, layout: str) -> pl.Series | None:
    """Return what the layout matches in each line, or None if it matches no line."""
    # In JSON, a search can skip to the key if the pattern begins with it.
    searched = _starting_with("{", text) if layout.startswith(_IN_JSON) else text
    pattern = without_groups(layout.removeprefix(_IN_JSON))
    return searched.str.extract(pattern, 0) if searched is not None and any_matches(searched, pattern) else None


def _read_like_the_first(found: pl.Series) -> tuple[pl.Series, bool]:
    """Read each text that ends in a time written like the first one's, and say if that is UTC. Others give null."""
    if usual := TimeFormat.at_the_end_of(found[0]):
        return usual.read(found.str.tail(usual.width)), usual.offset is not None
    digits = found.str.extract(_ENDS_IN_AN_EPOCH, 0).str.replace(".", "", literal=True)
    microseconds = digits.str.pad_end(MICROSECOND_DIGITS, "0").str.head(MICROSECOND_DIGITS)
    return microseconds.cast(pl.Int64).cast(pl.Datetime("us")), True


def _times_in(lines: pl.DataFrame, layout: str, clock: Clock) -> tuple[pl.Series, pl.Series]:
    """Return the time of each line that matches a layout, and whether it is in UTC.

    Most times are written just like the first, in the same zone. So the parts of only the others are captured.
    """
    # The user's own layout may put the day where the month usually stands.
    stamp, is_in_utc = _read_like_the_first(
        lines["found"] if layout in LAYOUTS else pl.repeat("", len(lines), eager=True)
    )
    is_utc, others = pl.repeat(is_in_utc, len(lines), eager=True), stamp.is_null().arg_true()
    if len(others):
        parts = lines["text"].gather(others).str.extract_groups(layout.removeprefix(_IN_JSON))
        times = _assemble(parts.struct.unnest(), clock)
        stamp, is_utc = stamp.scatter(others, times["stamp"]), is_utc.scatter(others, times["is_utc"])
    return stamp, is_utc


def _assemble(parts: pl.DataFrame, clock: Clock) -> pl.DataFrame:
    """Build timestamps from the named groups that a layout captured."""
    if "left" in parts.columns:
        parts = _name_day_and_month(parts, clock.date_order)
    parts = parts.with_columns(pl.lit(None, pl.String).alias(name) for name in _GROUPS if name not in parts.columns)

    def number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Int64, strict=False)

    year = pl.when(number("year") < 100).then(number("year") + 2000).otherwise(number("year")).fill_null(NO_YEAR)
    month = pl.col("month").str.head(3).str.to_lowercase().replace(_MONTHS, [str(month) for month in range(1, 13)])
    day = pl.concat_str(year, month, "day", separator="-").str.to_date("%Y-%m-%d", strict=False)
    half, hour = pl.col("half").str.to_lowercase(), number("hour")
    hour = pl.when(half == "p").then(hour % 12 + 12).when(half.is_not_null()).then(hour % 12).otherwise(hour)
    digits = pl.col("zone").str.replace(":", "").str.pad_end(5, "0").cast(pl.Int64, strict=False)
    offset = (digits.sign() * (digits.abs() // 100 * 3600 + digits.abs() % 100 * 60)).fill_null(0)
    seconds = day.cast(pl.Int64) * 86400 + hour * 3600 + number("minute") * 60 + number("second").fill_null(0) - offset
    micros = pl.coalesce("fraction", "subsecond", pl.lit("")).str.pad_end(6, "0").str.head(6).cast(pl.Int64)
    stamp = (pl.coalesce(number("epoch"), seconds) * 1_000_000 + micros).cast(pl.Datetime("us"))
    times = parts.select("zone", stamp=stamp, is_utc=pl.col("zone").is_not_null() | pl.col("epoch").is_not_null())
    for zone in times["zone"].filter(times["zone"].str.contains("/")).unique():
        if zone not in available_timezones():
            raise IdlegapError(f"'{zone}' in one of its timestamps is not a time zone.")
        in_utc = to_utc(pl.col("stamp"), zone, "earliest")
        times = times.with_columns(stamp=pl.when(pl.col("zone") == zone).then(in_utc).otherwise("stamp"))
    return times


def _name_day_and_month(parts: pl.DataFrame, order: DateOrder | None) -> pl.DataFrame:
    if order is None:
        day_first, month_first = ((parts[side].cast(pl.Int64) > 12).any() for side in ("left", "right"))
        if day_first == month_first:
            raise DateOrderNeededError(None)
        raise DateOrderNeededError("dmy" if day_first else "mdy")
    day, month = ("left", "right") if order == "dmy" else ("right", "left")
    return parts.rename({day: "day", month: "month"})


def to_utc(wall: pl.Expr, zone: str, ambiguous: str) -> pl.Expr:
    """Convert wall-clock times in `zone` to UTC. A time that a clock change skipped becomes null."""
    placed = wall.dt.replace_time_zone(zone, ambiguous=pl.lit(ambiguous), non_existent="null")
    return placed.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
