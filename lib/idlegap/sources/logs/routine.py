"""The plentiful records: polls, and lookups that are seen to run."""

from collections.abc import Sequence

import polars as pl

from idlegap.model.observations import Kind, observations
from idlegap.model.secrets import redacted
from idlegap.sources.logs.layouts import Clock, find_times

_DATE = r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[ T][0-9]{2}:[0-9]{2}:[0-9]{2}(?:\.[0-9]+)?)?"
_ESCAPES = {r"\n": "\n", r"\r": "", r"\t": "\t", r"\"": '"', r"\/": "/", r"\u003e": ">", r"\u003c": "<", r"\u003d": "="}
_ESCAPES |= {r"\u0027": "'", r"\u00a0": " ", r"\u202f": " ", "#012": "\n", "#011": "\t"}


def unescaped(text: pl.Expr) -> pl.Expr:
    return text.str.replace_many(_ESCAPES)


def pipeline_of(text: pl.Expr) -> pl.Expr:
    patterns = (
        r"\A[^\n]*?\[logstash\.[\w.]+ *\]\[([^\]]+)\]",
        r'"pipeline[._]id" ?(?::|=>) ?"([^"]+)"',
        r"\A[^\n]*?\[([\w.-]+)\](?:[<>|]\w|-pipeline-manager)",
    )
    return pl.coalesce(text.str.extract(pattern) for pattern in patterns)


def plugin_id_of(text: pl.Expr) -> pl.Expr:
    in_header = text.str.extract(r"\A[^\n]*?\[logstash\.[\w.]+ *\]\[[^\]]+\]\[([^\]]+)\]")
    return pl.coalesce(in_header, text.str.extract(r'"plugin[._]id" ?: ?"([^"]+)"'))


def take_polls(records: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The polls, as distinct statements with their times, and the other records."""
    # Sequel logs "(0.002s) SELECT ...". Splitting there and grouping keeps regular expressions off the bulk.
    halves = records["body"].str.splitn("s) ", 2).struct.rename_fields(["origin", "statement"]).struct.unnest()
    records = records.hstack(halves).with_columns(pl.col("origin").str.strip_chars_end("0123456789."))
    is_poll = (
        pl.col("origin").str.ends_with("(")
        & pl.col("origin").str.contains("jdbc", literal=True)
        & pl.col("statement").is_not_null()
        & pl.col("time").is_not_null()
    )
    records = records.with_columns(is_poll=is_poll)
    polls = records.filter("is_poll").group_by("source", "origin", "statement").agg("time")
    # What follows a poll without a time of its own may be an error rather than more SQL.
    others = records.filter(~pl.col("is_poll") | pl.col("statement").str.contains("Exception|Error: "))
    return polls, others.select("line", "source", "time", "next_time", "text")


def poll_observations(polls: pl.DataFrame) -> pl.DataFrame:
    """One row for each polling statement, with the time and the watermark of each poll."""
    origin, statement = pl.col("origin"), pl.col("statement")
    # In a JSON record, more fields follow the statement.
    origins = (
        polls.select(origin.unique())
        .filter(~origin.str.contains("streaming"))
        .with_columns(pipeline=pipeline_of(origin), plugin=plugin_id_of(origin), is_json=origin.str.starts_with("{"))
    )
    polls = polls.join(origins, on="origin")
    if polls["is_json"].any():
        polls = polls.with_columns(
            pl.col("pipeline").fill_null(pipeline_of(statement)),
            statement=unescaped(statement.str.extract(r'^((?:[^"\\]|\\.)*)')),
        )
    polls = polls.filter(
        statement.str.contains(r"(?i)\b(?:from|call|exec|execute)\b")
        & ~statement.str.contains(r"(?i)\boffset [1-9]|^select 1 from (?:dual|sysibm)")
    )
    polls = polls.with_columns(
        watermarks=_watermark(polls["statement"]), statement=statement.str.replace_all(r"[0-9][0-9 :.T+-]*", "?")
    )
    shapes = polls.select(statement.unique()).with_columns(text=_without_paging(statement))
    streams = (
        polls.join(shapes, on="statement")
        .select("source", "pipeline", "plugin", "text", "watermarks", times="time")
        .explode("times")
        .group_by("source", "pipeline", "plugin", "text")
        .agg("times", "watermarks")
    )
    return observations(streams.with_columns(redacted(pl.col("text")), kind=pl.lit(Kind.POLLS)))


def _without_paging(statement: pl.Expr) -> pl.Expr:
    paged = r"(?is)^select (?:\*|count\(\*\) as \S+) from \((.*)\) (?:as )?\S*t\?\S*(?: limit \?(?:offset \?)?)?\s*$"
    return statement.str.replace(paged, "${1}").str.replace(r"(?i) limit \?offset \?\s*$", "").str.head(2000)


def _watermark(statement: pl.Series) -> pl.Series:
    """The latest time in each statement that is no upper bound, or else the greatest lower bound that is a number."""
    item = pl.element()
    dates = statement.str.replace_all(rf"<=? *'{_DATE}", "").str.extract_all(_DATE).list.max()
    full = (dates + " 00:00:00").str.extract(rf"^({_DATE})") if (dates.str.len_bytes() == 10).any() else dates
    moments = full.str.replace("T", " ", literal=True).str.to_datetime(
        "%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=False
    )
    watermarks = moments.cast(pl.Int64) / 1e6
    if watermarks.null_count():
        bounds = statement.str.extract_all(r"(?i)(?:>=?\s*(?:\w*\()*'?|between |; \[)[0-9]+(?:\.[0-9]+)?")
        numbers = bounds.list.eval(item.str.extract(r"([0-9.]+)$").cast(pl.Float64)).list.max()
        watermarks = watermarks.fill_null(numbers)
    return watermarks


def take_lookups(
    records: pl.DataFrame, failure_tags: Sequence[str], success: str | None
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Observations of lookups that ran, and the other records, with events that failed marked as `tagged`."""
    text = pl.col("text")
    is_event = (
        text.str.starts_with("{")
        & text.str.contains(r'"@timestamp" ?(?::|=>)')
        & ~text.str.contains(r'"(?:level|log\.level|severity|logger_name|loggerName)" ?(?::|=>)')
    )
    records = records.with_columns(is_event=is_event)
    if records["is_event"].any():
        printed = records["text"].str.extract(r'"@timestamp" => "?([^\s",]+)').fill_null("")
        inner = find_times(printed, Clock("UTC"))["stamp"].cast(pl.Int64) / 1e6
        records = records.with_columns(time=pl.coalesce(inner, "time"))
    tagged = pl.col("is_event") & text.str.contains_any([f'"{tag}"' for tag in failure_tags])
    # An event with a message is some other log line on its way through, not a product.
    product = pl.col("is_event") & ~tagged & ~text.str.contains(r'"message" ?(?::|=>)')
    debug = text.str.contains(r"(?i)\A[^\n]*jdbc_?streaming[^\n]*Executing JDBC query") & ~text.str.contains(
        "Exception when"
    )
    own = text.str.contains(success) if success else pl.lit(False)
    records = records.with_columns(tagged=tagged, ran=(product | debug | own) & pl.col("time").is_not_null())
    named = pl.when(debug).then(text)
    lookups = (
        records.filter("ran")
        .group_by("source", pipeline=pipeline_of(named), plugin=plugin_id_of(named))
        .agg(times="time")
    )
    others = records.filter(~(pl.col("ran") & (product | debug))).drop("is_event", "ran")
    return observations(lookups.with_columns(kind=pl.lit(Kind.LOOKUPS))), others
