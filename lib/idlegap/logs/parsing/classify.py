"""Classifies the rare records, such as errors and restarts, and extracts their details."""

from collections.abc import Sequence

import polars as pl

from idlegap.core.case import Logs
from idlegap.core.patterns import with_ascii_boundaries
from idlegap.core.secrets import SECRET_NAME, redacted
from idlegap.logs.observations import Kind, observations
from idlegap.logs.parsing.error_text import (
    BACKENDS,
    ENDINGS,
    ERROR_CHARACTERS,
    LIBRARIES,
    error_line,
    first_that_matches,
    subject_of,
)
from idlegap.logs.parsing.routine import pipeline_of, plugin_id_of, unescaped
from idlegap.logs.parsing.signatures import Signature, signatures

KEPT_CHARACTERS = 2000
MOST_EXAMINED = 200  # dead connections of a batch, for how they ended and in which library
KEPT_IF_UNRECOGNISED = 200  # characters; such records may be very many
LONGEST_SOCKET_TIMEOUT = 305  # seconds: five minutes, and a little slack
MAX_STATED_SECONDS = 1e9  # a driver that never heard from the server reports the time since 1970
SAME_EXCHANGE_SECONDS = 30  # if a query was sent this soon after a reply, the connection was not idle
_ROUTINE = with_ascii_boundaries(r'" [23][0-9]{2} |HTTP/[0-9.]+ [23][0-9]{2}\)|\b(?:INFO|DEBUG)\b')
_IDS = with_ascii_boundaries(r"[0-9a-fA-F-]*[0-9][0-9a-fA-F-]*|\b[tj]id=\S+")
_ZEROS = (0x660, 0x6F0, 0x966, 0x9E6, 0xE50)  # the zero of Arabic, Persian, Devanagari, Bengali and Thai digits


def take_candidates(records: pl.DataFrame, logs: Logs) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the records that match a signature or the user's `failure` pattern or carry a failure tag, and the rest.

    The added column `is_failure` says whether the user's pattern matches.
    """
    anything = "|".join(f"(?:{signature.pattern})" for signature in signatures(logs))
    text, failure = pl.col("text"), logs.failure
    is_failure = text.str.contains(failure) & ~pl.col("is_request") if failure else False
    records = records.with_columns(is_failure=is_failure)
    is_candidate = records.select(pl.col("tagged") | pl.col("is_failure") | text.str.contains(anything)).to_series()
    return records.filter(is_candidate), records.filter(~is_candidate)


def _by_signature(records: pl.DataFrame, signatures: Sequence[Signature]) -> pl.DataFrame:
    """Add the `kind`, `signature` and `backend` of each record's first matching signature. Drop records with none."""

    def named(rows: pl.DataFrame, signature: Signature) -> pl.DataFrame:
        backend = pl.lit(signature.backend, pl.String)
        return rows.with_columns(kind=pl.lit(signature.kind), signature=pl.lit(signature.name), backend=backend)

    matched = [named(records.filter("tagged"), Signature("failure tag", Kind.TAGGED, ""))]
    rest = records.filter(~pl.col("tagged"))
    for signature in signatures:
        matches = rest["text"].str.contains(signature.pattern)
        if not matches.any():
            continue
        if signature.needs:
            matches &= rest["text"].str.contains(signature.needs)
        if signature.unless and matches.any():
            matches &= ~rest["text"].str.contains(signature.unless)
        matched.append(named(rest.filter(matches), signature))
        rest = rest.filter(~matches)
    return pl.concat([*matched, named(rest.filter("is_failure"), Signature("failure pattern", Kind.FAILED, ""))])


def classify(records: pl.DataFrame, signatures: Sequence[Signature], key_column: str) -> pl.DataFrame:
    """Return the observation of each record that matches a signature and is not to be ignored."""
    # One fault may log the same text many thousands of times, so each text is examined once.
    examined = ("text", "tagged", "is_request", "is_failure")
    records = records.with_columns(hash=pl.struct(examined).hash())
    distinct = records.select("hash", *examined).unique("hash", maintain_order=True)
    table = _examined(distinct, signatures, key_column)
    table = table.join(records.drop(examined), "hash", maintain_order="left_right")
    # A traceback without a time gets joined to the unrelated line before it. The next line's time is a better guess.
    is_undated = pl.col("is_untimed_traceback") | pl.col("time").is_null()
    time = pl.when(is_undated).then(pl.coalesce("next_time", "time")).otherwise("time")
    return observations(table.with_columns(time=time, undated=is_undated))


def _examined(records: pl.DataFrame, signatures: Sequence[Signature], key_column: str) -> pl.DataFrame:
    """Add all that the text of each record says. Drop the records that match no signature, or are to be ignored."""
    text, kind = pl.col("text"), pl.col("kind")
    table = _by_signature(records.with_columns(unescaped(text)), signatures).filter(kind != Kind.IGNORED)
    is_unknown = kind.is_in([Kind.VAGUE, Kind.UNRECOGNISED])
    # A request is already counted, so a word such as "failed" in its path must not make it an unknown error.
    table = table.filter(
        ~(pl.col("is_request") & is_unknown) | text.str.contains(r"\n[^\s-]|[a-z](?:Error|Exception)(?:\W|$)")
    )
    table = table.with_columns(
        kind=pl.when(pl.col("is_failure") & is_unknown).then(pl.lit(Kind.FAILED)).otherwise(kind)
    )
    table = _with_error_lines(table)
    # Java's stack frames are most of the text, and the later steps do not need them.
    table = table.with_columns(text.str.replace_all(r"(?:\n\t(?:at |\.\.\.)[^\n]*)+", "\n\t..."))
    return _with_details(_with_stated_idle(_with_rejection_details(table)), key_column)


def classify_texts(texts: pl.Series, logs: Logs) -> pl.DataFrame:
    """Classify error texts as if each were known to come from a failure. `line` is the text's index in `texts`."""
    return classify_records(texts.to_frame("text").with_row_index("line"), logs, is_failure=True)


def classify_records(records: pl.DataFrame, logs: Logs, is_failure: bool) -> pl.DataFrame:
    """Classify records that have only a `line` and a `text`. `is_failure` keeps those that match no signature."""
    nothing = pl.lit(None, pl.Float64)
    records = records.with_columns(
        time=nothing, next_time=nothing, tagged=False, is_request=False, is_failure=is_failure
    )
    return classify(records, signatures(logs), key_column="id")


def _with_error_lines(table: pl.DataFrame) -> pl.DataFrame:
    """Add the line that names the error, what it says has expired, and the details of a dead connection."""
    text, error, backend = pl.col("text"), pl.col("error"), pl.col("backend")
    table = table.with_columns(error=redacted(error_line(text)).str.head(ERROR_CHARACTERS) + "")
    is_dead = pl.col("kind") == Kind.DEAD
    is_of_a_connection = pl.col("kind").is_in([Kind.DEAD, Kind.LOOK_ALIKE, Kind.RECOVERED])
    if table.select((is_dead & backend.is_null()).any()).item():
        inferred = (first_that_matches(BACKENDS, words) for words in (error, text))
        table = table.with_columns(backend=pl.coalesce(backend, *inferred))
    if table.select(is_of_a_connection.any()).item():
        texts = table.filter(is_of_a_connection).select(text.unique(maintain_order=True).head(MOST_EXAMINED))
        details = texts.with_columns(
            ending=first_that_matches(ENDINGS, text), library=first_that_matches(LIBRARIES, text)
        )
        table = table.join(details, on="text", how="left", maintain_order="left")
    return table.with_columns(subject=subject_of(error))


def _quoted_after(name: str) -> str:
    """Return a pattern that captures the quoted value of `name` in JSON, or in a Ruby hash in either notation."""
    return rf'\b{name}"? ?(?:=>|:) ?"(.*?)"(?:[,}}]|$)'


def _with_rejection_details(table: pl.DataFrame) -> pl.DataFrame:
    """Extract the id and the reason of each rejected document, and the column of each tracking-column warning.

    The rejected document itself is cut from the text, because it may hold private data.
    """
    text, is_rejection = pl.col("text"), pl.col("kind") == Kind.REJECTED
    rejection = pl.when(is_rejection).then(text)
    reply = rejection.str.extract(r'(?s)^.*\bresponse"?(?:=>|: ?)(.*)$')
    reason = pl.coalesce(
        reply.str.extract(_quoted_after("reason")),
        reply.str.extract(_quoted_after("type")),
        rejection.str.extract(r"routing to DLQ", 0),
    )
    column = pl.when(pl.col("kind") == Kind.UNTRACKED).then(text).str.extract(_quoted_after("tracking_column"))
    return table.with_columns(
        document_id=rejection.str.extract(_quoted_after("_id")),
        error=pl.coalesce(
            redacted(reason.str.replace(r"\.? Preview of field's value.*", "")).str.head(ERROR_CHARACTERS),
            column,
            pl.when(~is_rejection).then("error"),
        ),
        text=pl.when(is_rejection).then(text.str.replace(r"(?s)(\b_index\W+[^,]*),.*", "$1 …")).otherwise(text),
    )


def _stated_seconds(verb: str) -> pl.Expr:
    """Return the seconds in Connector/J's sentence "The last packet ... the server was N milliseconds ago".

    The digits are written and grouped as in the JVM's locale. Old releases give seconds instead of milliseconds.
    """
    parts = pl.col("text").str.extract_groups(rf"last packet {verb} the server was ?(\d[^a-z\n]*)(milli)?seconds")
    western = {chr(zero + digit): str(digit) for zero in _ZEROS for digit in range(10)}
    digits = parts.struct[0].str.replace_many(western).str.replace_all(r"[^0-9]", "").cast(pl.Float64, strict=False)
    seconds = digits / pl.when(parts.struct[1].is_null()).then(1).otherwise(1000)
    return pl.when(seconds < MAX_STATED_SECONDS).then(seconds)


def _with_stated_idle(table: pl.DataFrame) -> pl.DataFrame:
    """Add `stated_idle`, and reclassify a dead connection as a look-alike if the driver's times show it was in use."""
    table = table.with_columns(
        stated_idle=_stated_seconds("successfully received from"), sent=_stated_seconds("sent successfully to")
    )
    received, sent = pl.col("stated_idle"), pl.col("sent")
    timed_out = pl.col("text").str.contains("Read timed out|SocketTimeoutException")
    slow_query = timed_out & (received - sent < SAME_EXCHANGE_SECONDS) & (sent <= LONGEST_SOCKET_TIMEOUT)
    was_in_use = (pl.col("kind") == Kind.DEAD) & (pl.col("signature") != "case.toml") & (slow_query | (received < 1))
    return table.with_columns(kind=pl.when(was_in_use).then(pl.lit(Kind.LOOK_ALIKE)).otherwise("kind"))


def _with_details(table: pl.DataFrame, key_column: str) -> pl.DataFrame:
    """Add the key, pipeline, plugin, connection id and thread of each record, and redact and shorten its text."""
    text, head = pl.col("text"), pl.col("head")
    table = table.with_columns(head=text.str.head(KEPT_CHARACTERS).str.splitn("\n", 2).struct[0])
    value = r'(?:"([^"]*)"|([^\s,}]+))'
    # Of several parameters, take the one that is named like the product's key, or else the first.
    start, rest = r'(?:parameters(?:=>|: )|"parameters":)\{', rf'"? ?(?:=>|:) ?{value}'
    key_name = rf"(?i:{pl.escape_regex(key_column)}|(?:product_?)?(?:id|uuid))"
    named = text.str.extract_groups(rf'{start}(?:[^{{}}]*?, ?)??[:"]?({key_name}){rest}')
    parameter = (
        pl.when(named.struct[0].is_not_null())
        .then(named)
        .otherwise(text.str.extract_groups(rf'{start}[:"]?(\w+){rest}'))
    )
    # Nested records may have a field with the key's name too, so lists are removed before the key is looked for.
    top_level = pl.when("tagged").then(text).str.replace_all(r"(?s)\[\n.*?\n    \]|\[\{.*?\}\]", "")
    event_key = top_level.str.extract_groups(rf'"{pl.escape_regex(key_column)}" ?(?::|=>) ?{value}')
    table = table.with_columns(
        parameter=parameter.struct[0],
        parameter_value=pl.coalesce(parameter.struct[1], parameter.struct[2]),
        own_key=pl.coalesce(event_key.struct[0], event_key.struct[1]),
    )
    in_lookup = head.str.contains(r"(?i)(?:^|[^_])jdbc_?streaming|:?parameters(?:=>|: )\{[:a-z]") | (
        head.str.contains(">worker") & head.str.contains("JDBC query")
    )
    is_secret = pl.col("parameter").str.contains(f"{SECRET_NAME}$")
    in_input = head.str.contains(r"logstash\.inputs\.jdbc|\|input\||\]<jdbc")
    statement = text.str.extract(r'statement"?(?:=>|: ?)"([^"]*)"').hash().cast(pl.String).str.head(6)
    is_routine = head.str.contains(_ROUTINE)
    is_event = pl.col("tagged")
    kept_characters = pl.when(pl.col("kind") == Kind.UNRECOGNISED).then(KEPT_IF_UNRECOGNISED).otherwise(KEPT_CHARACTERS)
    return table.with_columns(
        # An error that the lookup itself logged is a database error, however it is worded.
        kind=pl.when(in_lookup & (pl.col("kind") == Kind.UNRECOGNISED)).then(pl.lit(Kind.VAGUE)).otherwise("kind"),
        is_untimed_traceback=is_routine & text.str.contains(r"\nTraceback "),
        pipeline=pl.when(~is_event).then(pipeline_of(head)),
        plugin=pl.when(is_event)
        .then(None)
        .when(in_input)
        .then(pl.lit("input"))
        .when(in_lookup)
        .then(pl.coalesce(plugin_id_of(head), pl.lit("lookup ") + statement)),
        input_id=pl.when(in_input).then(plugin_id_of(head)),
        key=redacted(
            pl.coalesce("document_id", pl.when(is_event).then("own_key").when(~is_secret).then("parameter_value"))
        ),
        connection_id=pl.coalesce(
            text.str.extract(r"(?:\(conn[=:]|Aborted connection )([0-9]+)"),
            head.str.extract(r"([0-9]+) \[Note\]"),
            head.str.extract(r" C-0x[0-9a-f]+: \S+:([0-9]+) "),  # PgBouncer identifies a client by its port
        ).cast(pl.Int64, strict=False),
        thread=head.str.head(200).str.extract(r"[\[(/ ]([\w.-]*(?:exec|[Tt]hread|Worker|scheduling|task)-[0-9]+)[\])]"),
        wording=head.str.replace_all(_IDS, "").hash(),
        text=redacted(text.str.head(2 * KEPT_CHARACTERS)).str.head(kept_characters) + "",
    )
