"""The commands that only read: logs, an index, queries and settings."""

import json
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from idlegap.cli.options import (
    FILES,
    CaFile,
    CaseFile,
    CloudId,
    DateOrder,
    Db,
    DbZone,
    DecimalMark,
    Json,
    Lang,
    Out,
    User,
    Verbose,
    Zone,
    case_of,
    finish,
    from_here,
    option,
)

# The groups of options in the help.
_EVIDENCE, _COLUMNS, _PERIOD = "Other evidence", "Columns of --attempts, if their headings are unclear", "The period"
_VALUES, _POLLING = "How to compare values", "Queries with :sql_last_value"


def diagnose(
    logs: Annotated[
        list[str] | None,
        Argument(
            metavar="[LOG]...",
            help="Logs, tables or exports: files, globs, folders, an index's URL, or - for standard input.",
        ),
    ] = None,
    attempts: Annotated[
        str | None, option("A table with the time and the outcome of each request.", "TABLE", group=_EVIDENCE)
    ] = None,
    success: Annotated[
        str | None, option("A regular expression for log lines that show a success.", "PATTERN", group=_EVIDENCE)
    ] = None,
    failure: Annotated[
        str | None, option("A regular expression for log lines that show a failure.", "PATTERN", group=_EVIDENCE)
    ] = None,
    edits: Annotated[
        str | None,
        option("A table of when products were edited, if Logstash's log does not show it.", "TABLE", group=_EVIDENCE),
    ] = None,
    incidents: Annotated[
        str | None, option("A table of what staff corrected by hand, and when.", "TABLE", group=_EVIDENCE)
    ] = None,
    time_column: Annotated[str | None, option("The time of each attempt.", "NAME", group=_COLUMNS)] = None,
    failed_column: Annotated[
        str | None, option("Its outcome, such as ok, failed or 500.", "NAME", group=_COLUMNS)
    ] = None,
    client_column: Annotated[str | None, option("The worker or host that made it.", "NAME", group=_COLUMNS)] = None,
    error_column: Annotated[str | None, option("The text of its error.", "NAME", group=_COLUMNS)] = None,
    since: Annotated[
        str | None,
        option("The first day to read, or a time such as '2026-11-03 12:00' or 12:00.", "WHEN", group=_PERIOD),
    ] = None,
    until: Annotated[str | None, option("The last day to read, or the time to stop at.", "WHEN", group=_PERIOD)] = None,
    tz: Zone = None,
    year: Annotated[
        int | None, option("The year of the first line, for a log whose dates lack one.", "YEAR", group=FILES)
    ] = None,
    date_order: DateOrder = None,
    db: Db = None,
    db_tz: DbZone = None,
    ca_file: CaFile = None,
    case: CaseFile = None,
    lang: Lang = None,
    out: Out = None,
    fail_on_findings: Annotated[
        bool, Option("--fail-on-findings", help="Exit 1 unless the result is all clear.")
    ] = False,
    verbose: Verbose = False,
    as_json: Json = False,
) -> None:
    """Find the cause of the failures in your logs.

    Give the access log, the application's error log and the database's log together, if you have them.
    """
    from idlegap import api

    given = logs or attempts or incidents
    columns = {"time": time_column, "failed": failed_column, "client": client_column, "error": error_column}
    patterns = {"success": success, "failure": failure}
    piped = not (given or case or Path("case.toml").is_file() or sys.stdin is None or sys.stdin.isatty())
    settings = case_of(
        case,
        given,
        timezone=tz,
        language=lang,
        date_order=date_order,
        report={"since": since, "until": until, "earlier_logs": False if since else None},
        logs={"paths": ["-"] if piped else from_here(logs, case), "edits": from_here(edits, case), "year": year}
        | patterns,
        attempts={"source": from_here(attempts, case), **columns},
        incidents={"path": from_here(incidents, case)},
        database={"url": from_here(db, case), "timezone": db_tz},
        index={"ca_file": from_here(ca_file, case)},
    )
    result = api.diagnose(settings)
    finish(result, as_json, out, fail_on_findings and result.finding.status != "clear", verbose)


def snapshot(
    index: Annotated[str, Argument(help="http(s)://host:port/index-or-alias")],
    file: Annotated[Path, Argument(help="The file to write. It is compressed if its name ends in .gz.")],
    user: User = None,
    ca_file: CaFile = None,
    cloud_id: CloudId = None,
    as_json: Json = False,
) -> None:
    """Save a search index to a file, as evidence.

    The next edit or repair overwrites a damaged document, so save the index first.
    """
    from idlegap import api

    saved = api.snapshot(
        case_of(None, True, index={"source": index, "user": user, "ca_file": ca_file, "cloud_id": cloud_id}), file
    )
    print(json.dumps(saved, indent=1) if as_json else f"Saved {saved['documents']} documents to {file}.")


def compare(
    old: Annotated[str | None, Argument(help="The old query: a .sql file, or its result as a table file.")] = None,
    new: Annotated[str | None, Argument(help="The new query, in the same way.")] = None,
    db: Db = None,
    key: Annotated[
        list[str] | None,
        option("Match rows by this column, to show which values changed. May be repeated.", "COLUMN", group=_VALUES),
    ] = None,
    ignore: Annotated[list[str] | None, option("Do not compare this column.", "COLUMN", group=_VALUES)] = None,
    numbers: Annotated[
        list[str] | None, option("Compare this column as numbers, so that 1.10 equals 1.1.", "COLUMN", group=_VALUES)
    ] = None,
    dates: Annotated[
        list[str] | None, option("Compare this column as dates, however they are written.", "COLUMN", group=_VALUES)
    ] = None,
    text: Annotated[
        list[str] | None, option("Compare this column as text, and never as numbers.", "COLUMN", group=_VALUES)
    ] = None,
    tolerance: Annotated[
        float | None, option("Let numbers differ by this much. It needs --key.", "NUMBER", group=_VALUES)
    ] = None,
    last_value: Annotated[
        str | None, option("The value to start from. Default: the beginning.", "VALUE", group=_POLLING)
    ] = None,
    watermarks: Annotated[
        bool | None,
        Option(
            help="Also compare from three later values. Default: yes, unless you give --last-value.",
            rich_help_panel=_POLLING,
        ),
    ] = None,
    lag: Annotated[
        float | None, option("How much later the new query may return a row. Default: 300.", "SECONDS", group=_POLLING)
    ] = None,
    null: Annotated[
        list[str] | None, option("A text that stands for NULL in a CSV file, such as n/a.", "TEXT", group=FILES)
    ] = None,
    skip_totals: Annotated[
        bool, Option("--skip-totals", help="Leave out a file's last row of totals.", rich_help_panel=FILES)
    ] = False,
    quoted_tabs: Annotated[
        bool,
        Option("--quoted-tabs", help="A tab-separated file quotes its values, as CSV does.", rich_help_panel=FILES),
    ] = False,
    decimal_mark: DecimalMark = None,
    date_order: DateOrder = None,
    case: CaseFile = None,
    lang: Lang = None,
    out: Out = None,
    as_json: Json = False,
) -> None:
    """Check that two queries return the same rows.

    It only reads, and the order of the rows does not matter. Exits 1 if the rows differ.
    """
    from idlegap import api

    comparison = {
        "old": from_here(old, case),
        "new": from_here(new, case),
        "key": key,
        "last_value": last_value,
        "tolerance": tolerance,
        "numbers": numbers,
        "dates": dates,
        "text": text,
        "quoted_tabs": quoted_tabs or None,
        "ignore": ignore,
        "null": null,
        "skip_totals": skip_totals or None,
    }
    settings = case_of(
        case,
        old,
        language=lang,
        date_order=date_order,
        decimal_mark=decimal_mark,
        comparison=comparison,
        database={"url": from_here(db, case)},
        catalog={"lag_seconds": lag},
    )
    result = api.compare(settings, watermarks)
    finish(result, as_json, out, not result.finding.identical)


def review(
    files: Annotated[
        list[str] | None,
        Argument(metavar="FILE...", help="Pipelines, folders, or the settings of pools, proxies and servers."),
    ] = None,
    cutoff: Annotated[
        float | None,
        Option(min=1, metavar="SECONDS", help="The idle time after which connections are closed, if you know it."),
    ] = None,
    db: Db = None,
    db_tz: Annotated[str | None, option("The time zone of the column that Logstash tracks.", "ZONE")] = None,
    case: CaseFile = None,
    lang: Lang = None,
    out: Annotated[Path | None, option("Write fix.patch to this folder.", "DIR")] = None,
    verbose: Verbose = False,
    as_json: Json = False,
) -> None:
    """Check settings files for this kind of bug.

    It says what closes each connection first, and what to set. Exits 1 if it finds a fault, or cannot check a rule.
    """
    from idlegap import api

    result = api.review(
        case_of(
            case,
            files,
            language=lang,
            pipeline={"paths": from_here(files, case), "cutoff_seconds": cutoff},
            database={"url": from_here(db, case), "timezone": db_tz},
        )
    )
    finish(result, as_json, out, result.finding.found_something, verbose)
