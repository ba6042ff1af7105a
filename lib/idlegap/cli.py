"""The command line. Each command imports what it needs when it runs, so that --help is quick."""

import gc
import io
import json
import os
import signal
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

if TYPE_CHECKING:
    from idlegap.api.result import Result
    from idlegap.model.case import Case

app = typer.Typer(
    help="Find out why the first edit of the day fails, what it damaged, and whether the fix works.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _text(help_text: str, metavar: str, *names: str) -> Any:
    return Option(*names, help=help_text, metavar=metavar, show_default=False)


Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
CaseFile = Annotated[
    Path | None,
    _text(
        "A workspace or .toml file for all other settings. Default: ./case.toml, if no input is given.",
        "CASE",
        "--case",
    ),
]
Zone = Annotated[
    str | None, _text("The zone of times without an offset, and of the output. Default: this machine's.", "ZONE")
]
Lang = Annotated[str | None, _text("en, pt or es.", "LANG")]
Db = Annotated[str | None, _text("mysql://, mariadb://, postgresql:// or jdbc: URL, or an SQLite file.", "URL")]
Out = Annotated[Path | None, _text("Write the full results to this folder.", "DIR")]
DateOrder = Annotated[str | None, _text("dmy or mdy, where no date tells day from month.", "ORDER")]
DecimalMark = Annotated[str | None, _text(". or , where a file does not show whether 1.200 is thousands.", "MARK")]
DbZone = Annotated[str | None, _text("The zone of the database's times, and of its exports. Default: --tz.", "ZONE")]
CaFile = Annotated[str | None, _text("The search server's certificate authority.", "FILE")]
CloudId = Annotated[str | None, _text("Elastic Cloud ID; INDEX is then a bare name.", "ID")]
User = Annotated[str | None, _text("The search user, whose password is IDLEGAP_INDEX_PASSWORD.", "NAME")]


def _case(file: Path | None, has_input: object, **changes: Any) -> "Case":
    from idlegap.api.cases import load_case
    from idlegap.model.case import Case

    if file or (not has_input and Path("case.toml").is_file()):
        return load_case(file or ".", **changes)
    return Case().changed(**changes)


def _here(name: Any, file: Path | None) -> Any:
    """A path on the command line starts from this folder, and one in a case from the case's."""
    if isinstance(name, list):
        return [_here(item, file) for item in name]
    return str(Path(name).absolute()) if name and file and name != "-" and ":" not in name else name


def _finish(result: "Result[Any]", as_json: bool, out: Path | None = None, found: bool = False) -> None:
    if out:
        result.save(out)
    print(result.to_json() if as_json else result)
    raise typer.Exit(int(found))


def _stop(message: str) -> Exception:
    from idlegap.model.errors import IdlegapError

    return IdlegapError(message)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"idlegap {version('idlegap')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    pass


@app.command()
def init(
    folder: Annotated[Path, Argument(metavar="DIR")],
    example: Annotated[bool, Option("--example", help="Fill it with the simulated shop.")] = False,
    service: Annotated[bool, Option("--service-example", help="Fill it with the simulated web service.")] = False,
    from_pipeline: Annotated[Path | None, _text("Make a case that follows this Logstash pipeline.", "FILE")] = None,
    log: Annotated[list[str] | None, _text("That pipeline's logs.", "LOG")] = None,
    db: Db = None,
    index: Annotated[str | None, _text("The index, if not at the pipeline's own address.", "INDEX")] = None,
    tz: Zone = None,
    as_json: Json = False,
) -> None:
    """Make a workspace: case.toml, the notebooks and an incident list. Overwrites nothing."""
    from idlegap.api.cases import outdated_notebooks
    from idlegap.runner import workspace

    if sum(map(bool, (example, service, from_pipeline))) > 1:
        raise _stop("Give only one of --example, --service-example and --from-pipeline.")
    if not from_pipeline and (log or db or index or tz):
        raise _stop("--log, --db, --index and --tz go with --from-pipeline.")
    drawn = None
    if from_pipeline:
        from idlegap.runner.from_pipeline import case_for

        drawn = case_for(from_pipeline, folder, log or [], db, index, _case(None, True, timezone=tz).timezone)
    done = workspace.init(folder, example, drawn.text if drawn else None, service)
    lines = [f"{what:8}{folder / name}" for what, names in done.items() for name in names]
    not_used = drawn.not_used if drawn else []
    first_step = "" if drawn and not not_used else f"edit {folder / 'case.toml'}, then "
    advice = f"Next: {first_step}run `idlegap report` on the folder, or open it in `jupyter lab`."
    lines += [*outdated_notebooks(folder), *(f"Not used: {line}" for line in not_used), advice]
    print(json.dumps(done | {"not_used": not_used}, indent=1) if as_json else "\n".join(lines))


@app.command()
def report(
    case: Annotated[Path | None, Argument(help="A workspace, or a .toml file in one. Default: this folder.")] = None,
    example: Annotated[bool, Option("--example", help="Report on the simulated shop.")] = False,
    service: Annotated[bool, Option("--service-example", help="Report on the simulated web service.")] = False,
    no_notify: Annotated[bool, Option("--no-notify", help="Send nothing, whatever the case says.")] = False,
    week: Annotated[str | None, _text("Such as 2026-W47. Default: the last full week.", "WEEK")] = None,
    since: Annotated[str | None, _text("The first day.", "DATE")] = None,
    until: Annotated[str | None, _text("The last day.", "DATE")] = None,
    lang: Lang = None,
    out: Annotated[Path | None, _text("Default: reports/PERIOD in the workspace.", "DIR")] = None,
    fail_on_findings: Annotated[
        bool, Option("--fail-on-findings", help="Exit 1 unless the verdict is all clear.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Run the workspace's notebooks, and write report.html."""
    from idlegap.runner.kernels import warm_up

    warm_up()
    from idlegap.api.cases import load_case, outdated_notebooks, period_of
    from idlegap.model.errors import IdlegapError
    from idlegap.runner import workspace
    from idlegap.runner.output import mark_failed
    from idlegap.runner.weekly_run import make_and_send

    if sum(map(bool, (example, service, case))) > 1:
        raise _stop("Give only one of CASE, --example and --service-example.")
    example |= service
    with ExitStack() as stack:
        if example:
            case = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="idlegap-")))
            workspace.init(case, example=True, service=service)
        try:
            settings = load_case(case or ".", language=lang, report={"week": week, "since": since, "until": until})
            period = period_of(settings)
        except IdlegapError:
            if out:
                mark_failed(out)
            raise
        for notice in outdated_notebooks(settings.folder):
            print(notice, file=sys.stderr)
        if no_notify:
            settings = settings.model_copy(update={"report": settings.report.model_copy(update={"notify": ()})})
        run = make_and_send(settings, out or (Path("reports", f"example-{period.name}") if example else None))
    print(
        json.dumps({"report": str(run.page), **run.results}, indent=1)
        if as_json
        else f"{run.results['verdict']}\n{run.page}"
    )
    if run.problems:
        raise _stop("\n".join(run.problems))
    raise typer.Exit(int(fail_on_findings and run.results["status"] != "clear"))


@app.command()
def diagnose(
    logs: Annotated[
        list[str] | None,
        Argument(metavar="[LOG]...", help="Files, globs, folders, a log index's URL, or - for standard input."),
    ] = None,
    attempts: Annotated[str | None, _text("One row for each attempt, with its time and outcome.", "TABLE")] = None,
    time_column: Annotated[str | None, _text("Of the attempts, where the headings leave a doubt.", "NAME")] = None,
    failed_column: Annotated[str | None, _text("The attempts' outcome.", "NAME")] = None,
    client_column: Annotated[str | None, _text("The worker or host that made each attempt.", "NAME")] = None,
    error_column: Annotated[str | None, _text("The words of each attempt's error.", "NAME")] = None,
    success: Annotated[str | None, _text("Log lines that show a success.", "PATTERN")] = None,
    failure: Annotated[str | None, _text("Log lines that show a failure.", "PATTERN")] = None,
    edits: Annotated[str | None, _text("Times of edits, where the log shows no lookups.", "TABLE")] = None,
    incidents: Annotated[str | None, _text("What staff fixed by hand.", "TABLE")] = None,
    tz: Zone = None,
    year: Annotated[int | None, _text("The year of the first line, for logs that have none.", "YEAR")] = None,
    since: Annotated[str | None, _text("The first day to read; needs --until.", "DATE")] = None,
    until: Annotated[str | None, _text("The last day to read.", "DATE")] = None,
    date_order: DateOrder = None,
    db: Db = None,
    db_tz: DbZone = None,
    ca_file: CaFile = None,
    case: CaseFile = None,
    lang: Lang = None,
    out: Out = None,
    as_json: Json = False,
) -> None:
    """Find the failures in logs or a table, and weigh their causes."""
    from idlegap import api

    given = logs or attempts or incidents
    columns = {"time": time_column, "failed": failed_column, "client": client_column, "error": error_column}
    patterns = {"success": success, "failure": failure}
    piped = not (given or case or Path("case.toml").is_file() or sys.stdin is None or sys.stdin.isatty())
    settings = _case(
        case,
        given,
        timezone=tz,
        language=lang,
        date_order=date_order,
        report={"since": since, "until": until, "earlier_logs": False if since else None},
        logs={"paths": ["-"] if piped else _here(logs, case), "edits": _here(edits, case), "year": year} | patterns,
        attempts={"source": _here(attempts, case), **columns},
        incidents={"path": _here(incidents, case)},
        database={"url": _here(db, case), "timezone": db_tz},
        index={"ca_file": _here(ca_file, case)},
    )
    _finish(api.diagnose(settings), as_json, out)


@app.command()
def snapshot(
    index: Annotated[str, Argument(help="http(s)://host:port/index-or-alias")],
    file: Annotated[Path, Argument(help="Gzipped if it ends in .gz.")],
    user: User = None,
    ca_file: CaFile = None,
    cloud_id: CloudId = None,
    as_json: Json = False,
) -> None:
    """Save an index, so that the evidence outlives the edit that heals it."""
    from idlegap import api

    saved = api.snapshot(
        _case(None, True, index={"source": index, "user": user, "ca_file": ca_file, "cloud_id": cloud_id}), file
    )
    print(json.dumps(saved, indent=1) if as_json else f"Saved {saved['documents']} documents to {file}.")


@app.command()
def audit(
    pipeline: Annotated[list[str] | None, _text("A Logstash pipeline, which gives all else.", "FILE")] = None,
    wait: Annotated[
        bool, Option("--wait", help="Audit again until nothing is pending, or the lag has passed.")
    ] = False,
    index: Annotated[str | None, _text("A URL, an elasticdump file or a snapshot.", "INDEX")] = None,
    products: Annotated[list[str] | None, _text("A table or a .sql file. May be repeated.", "TABLE")] = None,
    variants: Annotated[str | None, _text("A table, a .sql file, or a lookup with an :id parameter.", "TABLE")] = None,
    db: Db = None,
    as_of: Annotated[str | None, _text("When the index was read.", "TIME")] = None,
    tz: Zone = None,
    db_tz: DbZone = None,
    key: Annotated[str | None, _text("The products' key. Default: id.", "COLUMN")] = None,
    variant_key: Annotated[str | None, _text("The variants' product. Default: product_id.", "COLUMN")] = None,
    field: Annotated[str | None, _text("The document's field for variants. Default: variants.", "FIELD")] = None,
    updated_at: Annotated[str | None, _text("The edit time. Default: updated_at.", "COLUMN")] = None,
    lag: Annotated[float | None, _text("How long an edit may take to arrive. Default: 300.", "SECONDS")] = None,
    document_id: Annotated[list[str] | None, _text("Such as product-%{id}.", "TEMPLATE")] = None,
    source_key: Annotated[str | None, _text("Take each document's key from this field.", "FIELD")] = None,
    rename: Annotated[list[str] | None, _text("Such as name=title or variants.price=cost.", "COLUMN=FIELD")] = None,
    ignore: Annotated[list[str] | None, _text("Do not compare this.", "COLUMN")] = None,
    numbers: Annotated[list[str] | None, _text("Compare this by value, even with text.", "COLUMN")] = None,
    important: Annotated[list[str] | None, _text("Rank damage to this first. Default: price, stock.", "COLUMN")] = None,
    failure_tag: Annotated[list[str] | None, _text("The lookup's tag_on_failure.", "TAG")] = None,
    table: Annotated[str | None, _text("The products' table, for the repair plan.", "NAME")] = None,
    log: Annotated[list[str] | None, _text("Logs, to say why each product is damaged.", "LOG")] = None,
    date_order: DateOrder = None,
    decimal_mark: DecimalMark = None,
    user: User = None,
    ca_file: CaFile = None,
    cloud_id: CloudId = None,
    case: CaseFile = None,
    lang: Lang = None,
    out: Annotated[Path | None, _text("Write the damage and the repair plan to this folder.", "DIR")] = None,
    as_json: Json = False,
) -> None:
    """Hold an index against the catalogue. Exits 1 if products are damaged, or differ and no lag excuses it."""
    from idlegap import api

    if not all("=" in pair for pair in rename or ()):
        raise _stop("Write --rename as COLUMN=FIELD.")
    if pipeline and (products or variants or rename or document_id):
        raise _stop("A pipeline gives the products, their variants, names and ids. Give --pipeline or those options.")
    catalog = {
        "products": _here(products, case),
        "variants": _here(variants, case),
        "key": key,
        "variant_key": variant_key,
        "field": field,
        "updated_at": updated_at,
        "lag_seconds": lag,
        "document_id": document_id,
        "source_key": source_key,
        "rename": dict(pair.split("=", 1) for pair in rename or ()),
        "ignore": ignore,
        "numbers": numbers,
        "important": important,
        "failure_tags": failure_tag,
        "table": table,
    }
    source = index if cloud_id else _here(index, case)
    settings = _case(
        case,
        index or pipeline,
        timezone=tz,
        language=lang,
        date_order=date_order,
        decimal_mark=decimal_mark,
        catalog=catalog,
        pipeline={"paths": _here(pipeline, case), "follow": bool(pipeline) if pipeline or products else None},
        logs={"paths": _here(log, case)},
        database={"url": _here(db, case), "timezone": db_tz},
        index={"source": source, "as_of": as_of, "user": user, "ca_file": _here(ca_file, case), "cloud_id": cloud_id},
    )
    result = api.audit(settings, wait=wait)
    _finish(result, as_json, out, result.finding.found_something or bool(result.finding.keys("undecided")))


@app.command()
def compare(
    old: Annotated[str | None, Argument(help="A .sql file, or a saved result.")] = None,
    new: Annotated[str | None, Argument(help="The same, after the change.")] = None,
    db: Db = None,
    key: Annotated[list[str] | None, _text("Pairs up changed rows. May be repeated.", "COLUMN")] = None,
    last_value: Annotated[str | None, _text("For :sql_last_value. Default: the beginning.", "VALUE")] = None,
    watermarks: Annotated[
        bool | None, Option(help="Also compare from a few watermarks in the data. Default: yes, unless --last-value.")
    ] = None,
    numbers: Annotated[list[str] | None, _text("Compare this by value, so that 1.10 is 1.1.", "COLUMN")] = None,
    dates: Annotated[list[str] | None, _text("Compare this as dates, however they are spelled.", "COLUMN")] = None,
    text: Annotated[list[str] | None, _text("Compare this as it is written, and never as numbers.", "COLUMN")] = None,
    ignore: Annotated[list[str] | None, _text("Do not compare this.", "COLUMN")] = None,
    null: Annotated[list[str] | None, _text("In a file without types, this stands for no value.", "TEXT")] = None,
    skip_totals: Annotated[bool, Option("--skip-totals", help="Leave out a file's last row of totals.")] = False,
    quoted_tabs: Annotated[bool, Option("--quoted-tabs", help="Between tabs, quotes are as in CSV.")] = False,
    decimal_mark: DecimalMark = None,
    date_order: DateOrder = None,
    tolerance: Annotated[float | None, _text("Let numbers differ by this much.", "NUMBER")] = None,
    lag: Annotated[float | None, _text("How much longer the new query may wait. Default: 300.", "SECONDS")] = None,
    case: CaseFile = None,
    lang: Lang = None,
    out: Out = None,
    as_json: Json = False,
) -> None:
    """Compare two queries exactly, read-only. Exits 1 if they differ."""
    from idlegap import api

    comparison = {
        "old": _here(old, case),
        "new": _here(new, case),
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
    settings = _case(
        case,
        old,
        language=lang,
        date_order=date_order,
        decimal_mark=decimal_mark,
        comparison=comparison,
        database={"url": _here(db, case)},
        catalog={"lag_seconds": lag},
    )
    result = api.compare(settings, watermarks)
    _finish(result, as_json, out, not result.finding.identical)


@app.command()
def review(
    files: Annotated[
        list[str] | None,
        Argument(metavar="FILE...", help="Pipelines, folders, or the settings of pools, proxies and servers."),
    ] = None,
    cutoff: Annotated[float | None, Option(min=1, metavar="SECONDS", help="When idle connections are cut.")] = None,
    db: Db = None,
    db_tz: Annotated[str | None, _text("The zone of the watched column, for a margin.", "ZONE")] = None,
    case: CaseFile = None,
    lang: Lang = None,
    out: Annotated[Path | None, _text("Write fix.patch to this folder.", "DIR")] = None,
    as_json: Json = False,
) -> None:
    """Check pipelines and timers, and list the connections. Exits 1 if a rule fails or cannot be checked."""
    from idlegap import api

    result = api.review(
        _case(
            case,
            files,
            language=lang,
            pipeline={"paths": _here(files, case), "cutoff_seconds": cutoff},
            database={"url": _here(db, case), "timezone": db_tz},
        )
    )
    _finish(result, as_json, out, result.finding.found_something)


@app.command()
def probe(
    url: Annotated[str | None, Argument(help="A database, Redis or HTTP URL. Default: the case's connections.")] = None,
    only: Annotated[list[str] | None, _text("Only the case's connection of this name.", "NAME")] = None,
    ca_file: Annotated[str | None, _text("The certificate authority, for https:// and rediss://.", "FILE")] = None,
    idle: Annotated[str, Option(metavar="SECONDS,...", help="Default: about ten times, up to an hour.")] = "",
    case: Annotated[Path | None, _text("Save the result in this workspace, for its report.", "CASE", "--case")] = None,
    lang: Lang = None,
    as_json: Json = False,
) -> None:
    """Leave connections idle, to see who cuts first. Changes nothing."""
    from idlegap import api

    try:
        seconds = [float(text) for text in idle.split(",") if text.strip()]
    except ValueError:
        raise _stop(f"--idle takes seconds with commas between them, such as 60,400,4000, not '{idle}'.") from None
    settings = _case(case, url, language=lang, index={"ca_file": _here(ca_file, case)})
    result = api.probe(settings, seconds, only or (), url or "")
    print(result.to_json() if as_json else result)
    if problems := getattr(result.finding, "problems", None):
        raise _stop(f"Not every connection could be probed: {', '.join(problems)}.")


@app.command()
def lab(
    out: Annotated[Path | None, _text("Keep the evidence of the first scenario here.", "DIR")] = None,
    case: Annotated[Path | None, _text("Save the result in this workspace.", "CASE", "--case")] = None,
    lang: Lang = None,
    as_json: Json = False,
) -> None:
    """Reproduce the failure and its remedies on a private, throw-away MariaDB. Exits 1 if one is not."""
    from idlegap import api

    result = api.lab(_case(case, True, language=lang), out)
    _finish(result, as_json, found=result.finding.status != "clear")


@app.command()
def drill(
    case: Annotated[Path, Argument(help="The workspace that keeps the result.")],
    statement: Annotated[str | None, _text("One UPDATE that edits one product, or a .sql file with it.", "SQL")] = None,
    key: Annotated[str | None, _text("The id of that product's document.", "ID")] = None,
    idle: Annotated[float | None, _text("Default: a little over the server's idle limit.", "SECONDS")] = None,
    wait: Annotated[float | None, _text("How long an edit may take to arrive. Default: 300.", "SECONDS")] = None,
    db: Db = None,
    index: Annotated[str | None, _text("The index to watch.", "INDEX")] = None,
    log: Annotated[
        list[str] | None, _text("The log that this copier is writing, to rule out a restart.", "LOG")
    ] = None,
    yes: Annotated[bool, Option("--yes", help="Do not ask before writing.")] = False,
    lang: Lang = None,
    as_json: Json = False,
) -> None:
    """Cause the failure on your staging pipeline. It WRITES the statement. Exits 1 if the failure came."""
    from idlegap import api

    def confirm(plan: str) -> bool:
        print(plan, file=sys.stderr)
        with suppress(typer.Abort):
            return yes or typer.confirm("Write to this database?", err=True)
        return False

    given = _here(statement, case) if statement and statement.endswith(".sql") else statement
    asked = {
        "statement": given,
        "key": key,
        "idle_seconds": idle,
        "wait_seconds": wait,
        "log": _here(log, case),
        "url": db,
        "index": _here(index, case),
    }
    settings = _case(case, True, language=lang, drill=asked)
    result, proof = api.drill(settings, confirm), api.proof(settings)
    proved = result.finding.outcome == "passed" and proof.finding.gap is None
    if as_json:
        print(json.dumps({**result.to_dict(), "proves_fix": proved}, indent=1))
    else:
        print(f"{result}\n\n{proof}")
    raise typer.Exit({"passed": 0, "failed": 1, "void": 2}[result.finding.outcome])


def main() -> None:
    # Polars' threads then reuse each other's freed memory, and give it back sooner, which lowers the peak.
    os.environ.setdefault("_RJEM_MALLOC_CONF", "narenas:1,muzzy_decay_ms:0")
    # The arrays are small, and idle threads of the linear algebra library would spin on the reader's cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Findings are many small objects with no cycles, which the collector would walk again and again.
    gc.set_threshold(200_000)
    # A scheduler's stop, or a closed terminal, unwinds as Ctrl-C does: servers end and partial files go.
    for name in ("SIGTERM", "SIGHUP"):
        signal.signal(getattr(signal, name, signal.SIGTERM), signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # a scheduler's locale may be ASCII
    try:
        app()
    except Exception as error:
        from idlegap.model.errors import IdlegapError
        from idlegap.model.secrets import redact

        if isinstance(error, IdlegapError | OSError | MemoryError):
            print(f"idlegap: {redact(str(error)) or 'out of memory.'}", file=sys.stderr)
        else:  # our own fault; status 1 would read as a finding
            import traceback

            print(redact(traceback.format_exc()), file=sys.stderr)
        sys.exit(2)
