"""Converts the times of lines to UTC, and joins lines into records.

`whole_records` is the only parsing step that must see the chunks in file order.
"""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

import polars as pl

from idlegap.core.errors import IdlegapError
from idlegap.logs.parsing.layouts import NO_YEAR, Clock, to_utc
from idlegap.logs.parsing.lines import NotALogError, Split

MAX_RECORD_BYTES = 32 << 20
MOST_DAYS_CHECKED = 4000  # when looking for a clock change; one stray date could make the span centuries long
NEW_YEAR_MONTHS = 6  # a larger step back in the month means New Year; a smaller one means lines out of order


class Timeline:
    """A converter of one file's timestamps to seconds since 1970.

    It keeps state from chunk to chunk, to handle New Year and the hour that a clock change repeats.
    """

    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self.year = clock.year
        self.month: int | None = None
        self.last_wall: datetime | None = None
        self.repeating_since = datetime.min

    def place(self, lines: pl.DataFrame) -> pl.DataFrame:
        """Replace the columns `stamp` and `is_utc` with `time`."""
        earliest = lines["stamp"].min()
        if isinstance(earliest, datetime) and earliest.year == NO_YEAR:
            lines = self._with_years(lines)
        micros = lines["stamp"].cast(pl.Int64) + self._shift_to_utc(lines) * (~lines["is_utc"]).cast(pl.Int64)
        return lines.drop("stamp", "is_utc").with_columns(time=micros / 1e6)

    def _shift_to_utc(self, lines: pl.DataFrame) -> Any:
        """Return the microseconds to add to wall-clock times: one number, or one per line near a clock change."""
        first, last, zone = lines["stamp"].min(), lines["stamp"].max(), self.clock.zone
        if not (isinstance(first, datetime) and isinstance(last, datetime)):
            return 0
        days = (first + timedelta(days=day) for day in range(-1, min((last - first).days, MOST_DAYS_CHECKED) + 3))
        offsets = {ZoneInfo(zone).utcoffset(day) for day in days}
        if len(offsets) == 1:
            self.last_wall = last
            return -(offsets.pop() or timedelta()) // timedelta(microseconds=1)
        wall = pl.col("value")
        minutes = lines.select(pl.when(~pl.col("is_utc")).then(pl.col("stamp").dt.truncate("1m")).rle()).unnest("stamp")
        skipped = to_utc(wall - pl.duration(hours=1), zone, "earliest") + pl.duration(hours=1)
        minutes = minutes.with_columns(
            early=to_utc(wall, zone, "earliest").fill_null(skipped), late=to_utc(wall, zone, "latest")
        )
        utc = pl.when(self._in_repeated_hour(minutes)).then("late").otherwise("early")
        shifts = minutes.select((utc - wall).dt.total_microseconds().fill_null(0)).to_series()
        return pl.Series(shifts.to_numpy().repeat(minutes["len"].to_numpy()))

    def _in_repeated_hour(self, minutes: pl.DataFrame) -> pl.Series:
        """Return which minutes lie in the second occurrence of the hour that a clock change repeats."""
        before = pl.col("value").forward_fill().shift().fill_null(pl.lit(self.last_wall, pl.Datetime("us")))
        repeated = minutes.with_columns(before=before).with_row_index().filter(pl.col("early") != pl.col("late"))
        second = pl.repeat(False, len(minutes), eager=True)
        for index, wall, previous in repeated.select("index", "value", "before").iter_rows():
            if previous and previous - wall > timedelta(minutes=1):
                self.repeating_since = wall
            second[index] = abs(wall - self.repeating_since) <= timedelta(hours=1)
        walls = minutes["value"].drop_nulls()
        self.last_wall = walls[-1] if len(walls) else self.last_wall
        return second

    def _with_years(self, lines: pl.DataFrame) -> pl.DataFrame:
        """Fill in the year of timestamps that have none, such as syslog's."""
        stamp = pl.col("stamp")
        yearless = stamp.dt.year() == NO_YEAR
        years = lines.filter(~yearless)["stamp"].dt.year()
        if not self.year:
            self.year = years[0] if len(years) else None
        if self.year is None:
            raise IdlegapError(f"its timestamps have no year. Give the first line's, as --year {datetime.now(UTC):%Y}.")
        month = pl.when(yearless).then(stamp.dt.month().cast(pl.Int64)).forward_fill()
        new_year = (month.shift().fill_null(self.month or 0) - month > NEW_YEAR_MONTHS).fill_null(False)
        lines = lines.with_columns(year=self.year + new_year.cum_sum(), month=month)
        self.year, self.month = lines["year"][-1], lines["month"][-1]
        moved = stamp.dt.offset_by(pl.format("{}y", pl.col("year") - NO_YEAR))
        return lines.with_columns(stamp=pl.when(yearless).then(moved).otherwise(stamp)).drop("year", "month")


def _refuse_long_records(lines: pl.DataFrame) -> None:
    size = (pl.col("text").str.len_bytes().cast(pl.Int64) + 1).sum()
    if lines.select(size).item() <= MAX_RECORD_BYTES:
        return
    too_long = lines.filter(size.over("source", pl.col("starts").cum_sum()) > MAX_RECORD_BYTES)
    if len(too_long):
        has_times = too_long["time"].is_not_null().any() or too_long["line"][0] > 1
        error_class = IdlegapError if has_times else NotALogError
        raise error_class(
            f"no timestamp was recognised in the {MAX_RECORD_BYTES >> 20} MB after line {too_long['line'][0]}, "
            "which is the limit for one record."
        )


def whole_records(chunks: Iterable[Split], clock: Clock) -> Iterator[pl.DataFrame]:
    """Yield the lines with their times, in frames that never split a record.

    Within a frame, the lines of each source are kept together.
    """
    timeline, lines_before = Timeline(clock), 0
    pending = pl.DataFrame()
    for chunk in chunks:
        lines = timeline.place(chunk.lines).with_columns(pl.col("line") + lines_before)
        lines = pl.concat([pending, lines]) if len(pending) else lines
        lines_before += chunk.count
        if lines["source"].null_count() < len(lines):
            lines = lines.with_columns(pl.col("source").forward_fill()).sort("source", "line")
            is_open = (pl.col("starts").cum_sum() == pl.col("starts").sum()).over("source")
            lines = lines.with_columns(open=is_open).sort("open", maintain_order=True)
            done, lines = int((~lines["open"]).sum()), lines.drop("open")
        else:
            done = int(lines["starts"].arg_true().last() or 0)  # type: ignore[arg-type]
        pending = lines.slice(done)
        _refuse_long_records(lines)
        yield lines.with_columns(next_time=pl.col("time").shift(-1).backward_fill()).head(done)
    if len(pending):
        yield pending.with_columns(next_time=pl.lit(None, pl.Float64))


def join_lines(lines: pl.DataFrame) -> pl.DataFrame:
    """Join lines into one row for each record.

    The columns are `line`, `source`, `time`, `fixed_width`, `text`, and `next_time`, the first time after the record.
    """
    starts = lines["starts"].clone().scatter(0, True) if len(lines) else lines["starts"]
    if lines["source"].null_count() < len(lines):
        starts |= lines["source"].ne_missing(lines["source"].shift())
    alone = starts & starts.shift(-1, fill_value=True)
    first = ("line", "source", "time", "fixed_width")
    joined = (
        lines.with_columns(record=starts.cum_sum())
        .filter(~alone)
        .group_by("record", maintain_order=True)
        .agg(pl.col(*first).first(), pl.col("text").str.join("\n"), pl.col("next_time").last())
    )
    return pl.concat([lines.select(*first, "text", "next_time").filter(alone), joined.drop("record")], rechunk=False)
