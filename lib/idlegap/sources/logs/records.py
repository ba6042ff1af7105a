"""Puts lines on one time line, and joins them into records. This is the only step that runs in file order."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta

import polars as pl

from idlegap.model.errors import IdlegapError
from idlegap.sources.logs.layouts import LOGSTASH_WIDTH, NO_YEAR, Clock, to_utc

MAX_RECORD_BYTES = 32 << 20


class Timeline:
    """Turns stamps into seconds since 1970, across New Year and the hour that a clock change repeats."""

    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self.year = clock.year
        self.month: int | None = None
        self.last_wall: datetime | None = None
        self.repeating_since = datetime.min

    def place(self, lines: pl.DataFrame) -> pl.DataFrame:
        if (lines["stamp"] < datetime(NO_YEAR + 1, 1, 1)).any():
            lines = self._with_years(lines)
        stamp, zone = pl.col("stamp"), self.clock.zone
        # Offsets change on the minute, and busy logs have far fewer minutes than lines.
        minutes = lines.select(pl.when(~pl.col("is_utc")).then(stamp.dt.truncate("1m")).rle()).unnest("stamp")
        wall = pl.col("value")
        skipped = to_utc(wall - pl.duration(hours=1), zone, "earliest") + pl.duration(hours=1)
        minutes = minutes.with_columns(
            early=to_utc(wall, zone, "earliest").fill_null(skipped), late=to_utc(wall, zone, "latest")
        )
        utc = pl.when(self._second_pass(minutes)).then("late").otherwise("early")
        shifts = minutes.select((utc - wall).dt.total_microseconds().fill_null(0).alias("shift"), "len")
        shift = shifts["shift"].to_numpy().repeat(shifts["len"].to_numpy())
        return lines.with_columns(time=(stamp.cast(pl.Int64) + pl.Series(shift)) / 1e6).drop("stamp", "is_utc")

    def _second_pass(self, minutes: pl.DataFrame) -> pl.Series:
        """Which minutes lie in a repeated hour, after the clock stepped back."""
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
        stamp = pl.col("stamp")
        yearless = stamp.dt.year() == NO_YEAR
        years = lines.filter(~yearless)["stamp"].dt.year()
        self.year = self.year or (years[0] if len(years) else None)
        if self.year is None:
            raise IdlegapError(f"its timestamps have no year. Give the first line's, as --year {datetime.now(UTC):%Y}.")
        month = pl.when(yearless).then(stamp.dt.month().cast(pl.Int64)).forward_fill()
        new_year = (month.shift().fill_null(self.month or 0) - month > 6).fill_null(False)
        lines = lines.with_columns(year=self.year + new_year.cum_sum(), month=month)
        self.year, self.month = lines["year"][-1], lines["month"][-1]
        moved = stamp.dt.offset_by(pl.format("{}y", pl.col("year") - NO_YEAR))
        return lines.with_columns(stamp=pl.when(yearless).then(moved).otherwise(stamp)).drop("year", "month")


def whole_records(chunks: Iterable[tuple[pl.DataFrame, int]], clock: Clock) -> Iterator[pl.DataFrame]:
    """Chunks of timed lines, cut anew so that no record is split, each source's lines together."""
    timeline, seen = Timeline(clock), 0
    held = pl.DataFrame()
    for lines, count in chunks:
        lines = timeline.place(lines).with_columns(pl.col("line") + seen)
        lines = pl.concat([held, lines]) if len(held) else lines
        seen += count
        open_record = pl.col("starts").cum_sum() == pl.col("starts").sum()
        if lines["source"].null_count() < len(lines):
            lines = lines.with_columns(pl.col("source").forward_fill()).sort("source", "line")
            open_record = open_record.over("source")
        lines = lines.with_columns(open=open_record, next_time=pl.col("time").shift(-1).backward_fill())
        held = lines.filter("open").drop("open", "next_time")
        if held["text"].str.len_bytes().sum() + len(held) > MAX_RECORD_BYTES:
            raise IdlegapError(
                f"no timestamp was recognised in the {MAX_RECORD_BYTES >> 20} MB after line {held['line'][0]}, "
                "which is the limit for one record."
            )
        yield lines.filter(~pl.col("open")).drop("open")
    if len(held):
        yield held.with_columns(next_time=pl.lit(None, pl.Float64))


def join_lines(lines: pl.DataFrame) -> pl.DataFrame:
    """One row for each record: `line`, `source`, `time`, `text`, and `body`, which is the text less a fixed stamp."""
    lines = lines.with_columns(starts=pl.col("starts") | pl.col("source").ne_missing(pl.col("source").shift()))
    lines = lines.with_columns(record=pl.col("starts").cum_sum(), alone=pl.col("starts") & pl.col("starts").shift(-1))
    alone = pl.col("alone").fill_null(False)
    columns = ("line", "source", "time", "fixed_width", "text", "next_time")
    joined = (
        lines.filter(~alone)
        .group_by("record")
        .agg(pl.col(*columns[:4]).first(), pl.col("text").str.join("\n"), pl.col("next_time").last())
    )
    records = pl.concat([lines.filter(alone).select(columns), joined.select(columns)])
    body = pl.col("text").str.slice(pl.col("fixed_width").cast(pl.Int64) * LOGSTASH_WIDTH)
    return records.with_columns(body=body).drop("fixed_width")
