"""Parses many times that are all written alike, as a program writes them. Logs and tables both start with this."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta

import polars as pl

from idlegap.core.patterns import FIRST_LINES

EARLIEST_SECONDS, LATEST_SECONDS = -2 * 10**9, 7 * 10**9  # the years 1906 and 2191
MICROSECONDS = 1_000_000
_USUAL_TIME = re.compile(
    r"(?:\d{4}(?P<ymd>[-/])\d\d[-/]\d\d|\d\d(?P<dmy>[-/])[A-Za-z]{3}[-/]\d{4})(?P<mark>[T :]| - )\d\d:\d\d:\d\d"
    r"(?:(?P<point>[.,])(?P<fraction>(?:\d{3}){1,3}))?(?P<zone> ?(?:Z|UTC|[+-][01]\d:?[0-5]\d)|)$",
    re.ASCII,
)


def plausible(times: pl.Series, per_second: int = 1) -> pl.Series:
    """Replace with null each time that stands for "never", such as 9999-12-31. Times count from 1970."""
    is_plausible = times.to_physical().is_between(EARLIEST_SECONDS * per_second, LATEST_SECONDS * per_second)
    return times if is_plausible.all() else times.scatter((~is_plausible).arg_true(), None)


@dataclass(frozen=True)
class TimeFormat:
    """One way to write a time in a fixed width. Polars reads that many times quicker than any other."""

    pattern: str  # for strptime; a zone is plain text in it
    width: int
    offset: timedelta | None = None  # from UTC, if the zone is given

    @classmethod
    def at_the_end_of(cls, example: str) -> "TimeFormat | None":
        """Return the format of the time that ends this text, if it is a usual one."""
        if (time := _USUAL_TIME.search(example)) is None:
            return None
        day = time["ymd"].join(("%Y", "%m", "%d")) if time["ymd"] else time["dmy"].join(("%d", "%b", "%Y"))
        fraction = f"{time['point']}%{len(time['fraction'])}f" if time["point"] else ""
        zone = time["zone"].strip().replace("UTC", "Z")
        offset = datetime.strptime(zone, "%z").utcoffset() if zone else None
        return cls(f"{day}{time['mark']}%H:%M:%S{fraction}{time['zone']}", len(time[0]), offset)

    def read(self, texts: pl.Series) -> pl.Series:
        """Return the times, in UTC if the format has a zone. A text in any other format or zone gives null."""
        times = texts.str.to_datetime(self.pattern, time_unit="us", strict=False, cache=False)
        return plausible(times.dt.replace_time_zone(None), MICROSECONDS) - (self.offset or timedelta())


def _seconds_in_zone(times: pl.Series, zone: str) -> pl.Series:
    return times.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null").cast(pl.Int64) / MICROSECONDS


def _seconds_in_any_width(texts: pl.Series, zone: str) -> pl.Series:
    texts = texts.str.replace(" ?(?:Z|UTC)$", "+00:00").str.replace("T", " ", literal=True)
    wall = texts.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=False)
    with_offset = texts.str.to_datetime("%Y-%m-%d %H:%M:%S%.f%#z", time_unit="us", strict=False)
    return _seconds_in_zone(wall, zone).fill_null(with_offset.cast(pl.Int64) / MICROSECONDS)


def iso_seconds(texts: pl.Series, zone: str) -> pl.Series:
    """Parse ISO times to seconds since 1970. One without an offset is in `zone`. Any other text gives null."""
    # Some programs leave out a fraction that is zero, so the first time may be an exception.
    first = sorted(texts.drop_nulls().head(FIRST_LINES), key=len)
    usual = TimeFormat.at_the_end_of(first[len(first) // 2]) if first else None
    if usual is None:
        return _seconds_in_any_width(texts, zone)
    seconds = _seconds_in_zone(usual.read(texts), zone if usual.offset is None else "UTC")
    others = (seconds.is_null() & texts.is_not_null()).arg_true()
    return seconds.scatter(others, _seconds_in_any_width(texts.gather(others), zone))
