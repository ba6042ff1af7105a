"""Reads what Datadog, Splunk and Loki export: rows that each hold a log line, with its time and its host.

Such rows are turned back into logs, and then parsed like any file.
"""

from collections.abc import Iterator
from zoneinfo import ZoneInfo

import polars as pl
import xxhash

from idlegap.core.case import Case
from idlegap.core.errors import FaultyTableError
from idlegap.io.tables.table import Table
from idlegap.io.tables.time_columns import seconds_of, timestamp_texts
from idlegap.logs.observations import LogFile, LogFingerprint
from idlegap.logs.parsing.layouts import Clock
from idlegap.logs.parsing.timed_rows import observe_each

# Each is a list of headings, the likeliest first. A heading may also end a longer name, as in `labels.pod`.
_LINE = ("_raw", "line", "content", "message", "textpayload")
_TIME = ("tsns", "_time", "timestamp", "@timestamp", "date", "time")
_HOST = ("pod", "pod_name", "host", "hostname", "instance", "instanceid")
_SERVICE = ("service", "service_name", "app", "job")
# Datadog's standard attributes of a request. It may keep these and drop the line. Its durations are nanoseconds.
# Google's Cloud Logging does the same, and gives its durations with their unit.
_STATUS = ("http.status_code", "httprequest.status")
_PATH = ("http.url_details.path", "http.url", "httprequest.requesturl")
_NANOSECONDS, _LATENCY = ("duration",), ("httprequest.latency",)
_SIZE = ("network.bytes_written", "httprequest.responsesize")
_ADDRESS, _AGENT = ("network.client.ip", "httprequest.remoteip"), ("http.useragent", "httprequest.useragent")
_ERROR = ("error.stack", "error.message")


def _headings(table: Table, wanted: tuple[str, ...]) -> list[str]:
    names = {name.lstrip("@"): name for name in sorted(table.types, key=len)}
    return [name for word in wanted for bare, name in names.items() if bare == word or bare.endswith(f".{word}")]


def _column(table: Table, wanted: tuple[str, ...]) -> pl.Expr:
    """Return the column with one of these headings, or nulls. Datadog's CSV puts each text in quotes of its own."""
    names = _headings(table, wanted)
    if not names:
        return pl.lit(None, pl.String)
    text = pl.col(names[0])
    quoted = pl.when(text.str.starts_with('"') & text.str.ends_with('"')).then(text)  # a null costs no copy
    return quoted.str.strip_prefix('"').str.strip_suffix('"').fill_null(text).replace("", None)


def _line_headings(table: Table) -> tuple[str, ...]:
    """Return the columns that hold whole log lines. An error's own message is none, and nor is a line's number."""
    names = _headings(table, _LINE)
    return tuple(
        name.lstrip("@") for name in names if "error" not in name and table.frame[name].str.contains(" ").any()
    )


def holds_log_lines(table: Table) -> bool:
    return bool(_line_headings(table) or _headings(table, _LATENCY))


def _request_line(table: Table) -> pl.Expr:
    """Return a request that was split into fields as a line again. It is null for a row with no status."""
    path = _column(table, _PATH).str.replace("^[a-z]+://[^/]*", "").fill_null("/")
    milliseconds = (_column(table, _NANOSECONDS).cast(pl.Float64, strict=False) / 1e6).round(3)
    return pl.concat_str(
        pl.format('method=GET path="{}" status={}', path, _column(table, _STATUS)),
        pl.format(" duration_ms={}", milliseconds).fill_null(""),
        pl.format(" latency={}", _column(table, _LATENCY)).fill_null(""),
        pl.format(" bytes={}", _column(table, _SIZE)).fill_null(""),
        pl.format(" ip={}", _column(table, _ADDRESS)).fill_null(""),
        pl.format(' user_agent="{}"', _column(table, _AGENT)).fill_null(""),
    )


def _line(table: Table) -> pl.Expr:
    """Return each row's log line, followed by its error."""
    line = _column(table, _line_headings(table))
    if _headings(table, _STATUS):
        line = pl.when(line.str.contains(" HTTP/[0-9]")).then(line).otherwise(_request_line(table).fill_null(line))
    return pl.concat_str(line, _column(table, _ERROR), separator="\n", ignore_nulls=True)


def logs_in_export(table: Table, case: Case, zone: ZoneInfo) -> Iterator[LogFile]:
    """Yield a parsed log for each host and service in the table."""
    named = case.attempts.time
    headings = [table.column(named, "--time-column")] if named else _headings(table, _TIME)[:1]
    stamps, _ = timestamp_texts(table, tuple(headings), "--time-column")
    rows = table.frame.select(
        seconds=seconds_of(stamps, zone, case.date_order, table.name),
        message=_line(table),
        host=_column(table, _HOST),
        service=_column(table, _SERVICE),
    )
    if len(far := stamps.filter(rows["seconds"].is_null() & (stamps != ""))):
        raise FaultyTableError(
            f"{table.name}: '{far[0][:60]}' cannot be the time of a log line. Correct or delete that row."
        )
    rows = rows.drop_nulls(["seconds", "message"])
    if len(rows) and rows["seconds"][0] > rows["seconds"][-1]:  # newest first, as all three export by default
        rows = rows.reverse()
    time = (pl.col("seconds") * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us", "UTC"))
    rows = rows.sort("seconds", maintain_order=True).with_columns(time=time)
    logs = rows.partition_by("service", "host", as_dict=True)
    clock = Clock(zone.key, date_order=case.date_order, layouts=case.logs.layouts)
    for ((service, host), lines), observed in zip(
        logs.items(), observe_each(list(logs.values()), clock, case), strict=True
    ):
        label = "/".join(str(part) for part in (table.origin.name, service, host) if part)
        start = f"{label} {lines['time'][0]:%Y-%m-%dT%H:%M:%S.%fZ}"
        fingerprint = LogFingerprint(xxhash.xxh3_64_hexdigest(start.encode()), len(lines))
        yield LogFile(label, label, fingerprint, observed, folder=f"{table.origin.name}/{service}")
