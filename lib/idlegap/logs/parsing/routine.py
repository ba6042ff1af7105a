"""Parses the most common records of a Logstash log: polls, and lookups that ran."""

import re
from collections.abc import Sequence

import polars as pl

from idlegap.core.case import Logs
from idlegap.core.patterns import any_matches, with_ascii_boundaries
from idlegap.core.secrets import redacted
from idlegap.logs.observations import LOOKUP_LINE, NO_OBSERVATIONS, Kind, observations
from idlegap.logs.parsing.layouts import LOGSTASH_TIME, Clock, find_times
from idlegap.logs.parsing.signatures import FAILED_OUTCOME

_DATE = r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[ T][0-9]{2}:[0-9]{2}:[0-9]{2}(?:\.[0-9]+)?)?"
_VALUE = r"[0-9][0-9 :.T+-]*"  # a number or a date
_STARTS_SQL = (
    r"[,)@]|--|/\*|(?:and|or|order|group|having|limit|offset|fetch|for|union|except|intersect"
    r"|join|inner|left|right|full|cross|on|as)\b"
)
_LINE_THAT_IS_NO_SQL = re.compile(rf"(?is)[ \t]*\n(?!\s*(?:{_STARTS_SQL}))(?!.*\bwhere\b)")
_INPUT = ("source", "pipeline", "plugin")
_ESCAPES = {r"\n": "\n", r"\r": "", r"\t": "\t", r"\"": '"', r"\/": "/", r"\u003e": ">", r"\u003c": "<", r"\u003d": "="}
_ESCAPES |= {r"\u0027": "'", r"\u00a0": " ", r"\u202f": " ", "#012": "\n", "#011": "\t"}


NO_POLLS = pl.DataFrame(
    schema={
        **dict.fromkeys(("source", "origin"), pl.String),
        **dict.fromkeys(("time", "date"), pl.List(pl.Float64)),
        **{"statement": pl.String, "is_upper_bound": pl.Boolean},
    }
)


def unescaped(text: pl.Expr) -> pl.Expr:
    """Undo the escapes that JSON and syslog put into a message."""
    return text.str.replace_many(_ESCAPES)


def pipeline_of(text: pl.Expr) -> pl.Expr:
    """Return the id of the Logstash pipeline that logged a record, or null."""
    patterns = (
        r"\A[^\n]*?\[logstash\.[\w.]+ *\]\[([^\]]+)\]",
        r'"pipeline[._]id" ?(?::|=>) ?"([^"]+)"',
        r"\A[^\n]*?\[([\w.-]+)\](?:[<>|]\w|-pipeline-manager)",
    )
    return pl.coalesce(text.str.extract(pattern) for pattern in patterns)


def plugin_id_of(text: pl.Expr) -> pl.Expr:
    """Return the id of the Logstash plugin that logged a record, or null."""
    in_header = text.str.extract(r"\A[^\n]*?\[logstash\.[\w.]+ *\]\[[^\]]+\]\[([^\]]+)\]")
    return pl.coalesce(in_header, text.str.extract(r'"plugin[._]id" ?: ?"([^"]+)"'))


def take_polls(records: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the polls, and the other records. Polls that differ only in their first quoted date share a row."""
    # Sequel logs "(0.002114s) SELECT ... '2026-11-02 18:02:41' ...". Splitting at fixed text and then grouping
    # means that regular expressions run only on the few distinct texts.
    others = records.drop("fixed_width")
    if not any_matches(records["text"], "jdbc"):
        return NO_POLLS, others
    is_fixed, width = records["fixed_width"], LOGSTASH_TIME.width
    body = records["text"].str.slice(width if is_fixed.all() else is_fixed.cast(pl.Int64) * width)
    origin, statement = body.str.splitn("s) ", 2).struct.unnest()
    texts = pl.DataFrame(
        {"source": records["source"], "origin": origin.str.head(-len("002114")), "statement": statement}
    )
    group = texts.hash_rows().alias("group")
    distinct = (
        pl.DataFrame([group, records["time"]])
        .with_row_index()
        .filter(statement.is_not_null() & pl.col("time").is_not_null())
    )
    distinct = distinct.group_by("group", maintain_order=True).agg("time", pl.col("index").first())
    polls = distinct.hstack(texts[distinct["index"]]).with_columns(pl.col("origin").str.strip_chars_end("0123456789."))
    polls = polls.filter(pl.col("origin").str.contains("jdbc", literal=True) & pl.col("origin").str.ends_with("("))
    # Lines without a time are joined to the poll before them. They may be an error rather than more SQL.
    plain = polls.filter(~pl.col("statement").str.contains("Exception|Error: "))["group"]
    return _by_template(polls), others.filter(~group.is_in(plain.implode())) if len(plain) else others


def _by_template(polls: pl.DataFrame) -> pl.DataFrame:
    """Merge polls that differ only in their first quoted date. Each row gets lists of times and dates."""
    start, quoted, tail = polls["statement"].str.splitn("'", 3).struct.unnest()
    date = _seconds(quoted)
    texts = polls.select("source", "origin").with_columns(
        start=start, other=quoted.set(date.is_not_null(), "0"), tail=tail
    )
    templates = (
        pl.DataFrame({"group": texts.hash_rows(), "time": polls["time"], "date": date})
        .with_row_index()
        .explode("time", empty_as_null=False)
        .group_by("group", maintain_order=True)
        .agg("time", "date", pl.col("index").first())
    )
    return templates.hstack(texts[templates["index"]]).select(
        *("source", "origin", "time", "date"),
        statement=pl.concat_str("start", "other", "tail", separator="'", ignore_nulls=True),
        is_upper_bound=pl.col("start").str.contains(r"<=? *$"),
    )


def _seconds(dates: pl.Series) -> pl.Series:
    """Convert texts that are a date and time to seconds since 1970, as if in UTC. Other texts give null."""
    whole = dates.str.head(19).str.to_datetime("%Y-%m-%d %H:%M:%S", time_unit="us", strict=False, cache=False)
    fraction = dates.str.slice(19).cast(pl.Float64, strict=False).fill_null(0)
    return whole.cast(pl.Int64) / 1e6 + fraction


def poll_observations(polls: pl.DataFrame) -> pl.DataFrame:
    """Return one observation for each polling statement, with the time and the watermark of each poll."""
    if polls.is_empty():
        return NO_OBSERVATIONS
    origin, statement = pl.col("origin"), pl.col("statement")
    origins = (
        polls.select(origin.unique())
        .filter(~origin.str.contains("streaming"))
        .with_columns(pipeline=pipeline_of(origin), plugin=plugin_id_of(origin), is_json=origin.str.starts_with("{"))
    )
    polls = polls.join(origins, on="origin", maintain_order="left")
    if polls["is_json"].any():  # more fields follow the statement
        bare = unescaped(statement.str.extract(r'^((?:[^"\\]|\\.)*)'))
        polls = polls.with_columns(
            pl.col("pipeline").fill_null(pipeline_of(statement)),
            statement=pl.when("is_json").then(bare).otherwise(statement),
        )
    polls = polls.filter(
        statement.str.contains(r"(?i)\b(?:from|call|exec|execute)\b")
        & ~statement.str.contains(r"(?i)\boffset [1-9]|^prepare |^select 1 from (?:dual|sysibm)")
    )
    if polls.is_empty():
        return NO_OBSERVATIONS
    statements = _without_stray_lines(polls)
    dates, numbers = _bounds(statements)
    polls = polls.with_columns(later=dates, number=numbers, statement=statements.str.replace_all(_VALUE, "?"))
    shapes = polls.select(statement.unique()).with_columns(text=_without_paging(statement))
    polls = polls.join(shapes, on="statement", maintain_order="left")
    stream = (*_INPUT, "text")
    polls = polls.with_row_index().with_columns(pl.col("index").first().over(stream))
    # The watermark is the latest date that is not an upper bound. Without one, it is the greatest numeric lower bound.
    watermark = pl.max_horizontal(pl.when(~pl.col("is_upper_bound")).then("date"), "later").fill_null(pl.col("number"))
    series = (
        polls.select("index", "time", "date", "is_upper_bound", "later", "number")
        .explode("time", "date", empty_as_null=False)
        .group_by("index")
        .agg(times="time", watermarks=watermark)
    )
    streams = polls.select("index", *stream).unique("index").join(series, on="index").sort("index")
    return observations(streams.with_columns(redacted(pl.col("text")), kind=pl.lit(Kind.POLLS)))


def _without_stray_lines(polls: pl.DataFrame) -> pl.Series:
    """Return the statements without what was printed after them, such as a blank line or a warning from Ruby.

    With such a line, a poll would count for another statement, and its own would seem to have skipped a poll.
    A line is stray if it does not go on with the SQL, and its input ran the statement more than once without it.
    Once is not enough, because a log may end in the middle of a statement.
    """
    without_values = pl.col("statement").str.replace_all(_VALUE, "?").str.strip_chars_end()
    shapes = polls.select(pl.concat_str(*_INPUT, without_values, separator=" ", ignore_nulls=True)).to_series()
    totals = pl.DataFrame({"shape": shapes, "polls": polls["time"].list.len()}).group_by("shape").sum()
    line_counts, whole, is_repeated = {}, "", False
    for shape, count in totals.sort("shape").iter_rows():  # a statement sorts just before those that add lines to it
        has_stray_lines = is_repeated and shape.startswith(whole) and _LINE_THAT_IS_NO_SQL.match(shape, len(whole))
        if not has_stray_lines:
            whole, is_repeated = shape, count > 1
        line_counts[shape] = whole.count("\n") + 1
    counts = shapes.replace_strict(line_counts, return_dtype=pl.Int64)
    return polls["statement"].str.split("\n").list.head(pl.lit(counts)).list.join("\n")


def _without_paging(statement: pl.Expr) -> pl.Expr:
    """Remove the outer SELECT and the LIMIT that Logstash adds to a statement for paging."""
    paged = r"(?is)^select (?:\*|count\(\*\) as \S+) from \((.*)\) (?:as )?\S*t\?\S*(?: limit \?(?:offset \?)?)?\s*$"
    bare = statement.str.replace(paged, "${1}").str.replace(r"(?i) limit \?offset \?\s*$", "")
    return bare.str.strip_chars_end().str.head(2000)


def _bounds(statements: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Return each statement's latest date that is not an upper bound, and its greatest numeric lower bound."""
    dates = statements.str.replace_all(rf"<=? *'{_DATE}", "").str.extract_all(_DATE).list.max()
    numbers = statements.str.extract_all(r"(?i)(?:>=?\s*(?:[a-z_]*\()*'?|between |; \[)[0-9]+(?:\.[0-9]+)?")
    numbers = numbers.list.eval(pl.element().str.extract(r"([0-9.]+)$").cast(pl.Float64)).list.max()
    return _seconds(dates.str.replace("T", " ", literal=True).str.replace(r"^(.{10})$", "${1} 00:00:00")), numbers


def take_lookups(records: pl.DataFrame, failure_tags: Sequence[str], logs: Logs) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return observations of the lookups that ran, and the other records.

    A lookup is shown by its DEBUG line, by a printed event, or by the user's `success` pattern. Among the other
    records, `tagged` marks the events that carry a failure tag.
    """
    text = pl.col("text")
    in_braces = pl.when(text.str.starts_with("{")).then(text)  # a search passes over a null at no cost
    has_a_level = in_braces.str.contains(r'"(?:level|log\.level|severity|logger_name|loggerName)" ?(?::|=>)')
    is_event = in_braces.str.contains(r'"@timestamp" ?(?::|=>)') & ~has_a_level
    records = records.with_columns(is_event=is_event.fill_null(False))
    if records["is_event"].any():
        printed = records["text"].str.extract(r'"@timestamp" => "?([^\s",]+)').fill_null("")
        inner = find_times(printed, Clock("UTC"))["stamp"].cast(pl.Int64) / 1e6
        records = records.with_columns(time=pl.coalesce(inner, "time"))
    event = pl.when("is_event").then(text)
    tagged = event.str.contains_any([f'"{tag}"' for tag in failure_tags]).fill_null(False)
    # An event with a `message` field is a log line that the pipeline is shipping, not a product.
    product = pl.col("is_event") & ~tagged & ~event.str.contains(r'"message" ?(?::|=>)')
    product &= ~event.str.contains(with_ascii_boundaries(rf"\A[^\n]*(?:{FAILED_OUTCOME})"))
    query = pl.when(text.str.contains("(?i)JDBC query")).then(text)
    debug = query.str.contains(r"(?i)\A[^\n]*jdbc_?streaming[^\n]*Executing JDBC query")
    debug = (debug & ~query.str.contains("Exception when")).fill_null(False)
    matches_success = text.str.contains(logs.success) & ~pl.col("is_request") if logs.success else pl.lit(False)
    if logs.failure:
        failed = text.str.contains(logs.failure)
        matches_success, product = matches_success & ~failed, product & ~failed
    records = records.with_columns(
        tagged=tagged, ran=(product | debug | matches_success) & pl.col("time").is_not_null()
    )
    if not records["ran"].any():
        return NO_OBSERVATIONS, records.drop("is_event", "ran")
    debug_text = pl.when(debug).then(text)
    # Only the lookup's own line shows that the query reached the database and not just the cache.
    signature = pl.when(debug).then(pl.lit(LOOKUP_LINE))
    lookups = (
        records.filter("ran")
        .group_by("source", pipeline=pipeline_of(debug_text), plugin=plugin_id_of(debug_text), signature=signature)
        .agg(times="time", lines="line")
    )
    others = records.filter(~(pl.col("ran") & (product | debug))).drop("is_event", "ran")
    return observations(lookups.with_columns(kind=pl.lit(Kind.LOOKUPS))), others
