"""The command `drill`, for a service or for a pipeline."""

import json
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from idlegap.cli.options import Json, Lang, case_of, from_here, idle_times, option, refusal

if TYPE_CHECKING:
    from idlegap.api.result import Result

EXIT_STATUSES = {"passed": 0, "failed": 1, "void": 2}
_SERVICE, _PIPELINE = "For a service", "For a pipeline"


def _for_a_service(help_text: str, metavar: str) -> Any:
    return option(help_text, metavar, group=_SERVICE)


def _for_a_pipeline(help_text: str, metavar: str) -> Any:
    return option(help_text, metavar, group=_PIPELINE)


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _refuse_if_given(options: dict[str, Any], kind: str) -> None:
    if options:
        raise refusal(f"--{next(iter(options)).replace('_', '-')} is only for a drill on {kind}.")


def _headers(lines: list[str]) -> dict[str, str]:
    if not all(":" in line for line in lines):
        raise refusal("--header takes a name, a colon and a value, as in 'Accept: text/html'.")
    return {name.strip(): value.strip() for name, _, value in (line.partition(":") for line in lines)}


def _confirmation(is_given: bool) -> Callable[[str], bool]:
    def confirm(plan: str) -> bool:
        print(plan, file=sys.stderr)
        with suppress(typer.Abort):
            return is_given or typer.confirm("Write to this database?", err=True)
        return False

    return confirm


def _finish(result: "Result[Any]", as_json: bool) -> None:
    """Print the drill, and in a workspace whether its drills now prove the fix. Then exit."""
    from idlegap import api

    proof = api.proof(result.case) if result.case.file else None
    if as_json:
        is_proved = bool(result.finding.outcome == "passed" and proof and proof.finding.gap is None)
        proves = {"proves_fix": is_proved, "proves_guard": bool(proof and proof.finding.guard_is_proved)}
        print(json.dumps(result.to_dict() | proves, indent=1))
    else:
        print(f"{result}\n\n{proof}" if proof else result)
    raise typer.Exit(EXIT_STATUSES["void" if result.finding.is_easier else result.finding.outcome])


def drill(
    target: Annotated[str, Argument(metavar="URL|WORKSPACE", help="A page to GET, or a pipeline's workspace.")] = "",
    idle: Annotated[
        str, option("How long to wait before each try, such as 60,400,4000. A pipeline takes one time.", "SECONDS,...")
    ] = "",
    wait: Annotated[
        float | None, option("How long a service may take to start (60), or an edit to arrive (300).", "SECONDS")
    ] = None,
    case: Annotated[Path | None, option("Save the result in this workspace, for its report.", "CASE", "--case")] = None,
    start: Annotated[
        str | None, _for_a_service("A command that starts the service. The drill stops it at the end.", "COMMAND")
    ] = None,
    clock: Annotated[
        bool,
        Option("--clock", help="Move its clock past midnight, with libfaketime.", rich_help_panel=_SERVICE),
    ] = False,
    tz: Annotated[str | None, _for_a_service("The zone of local midnight. Default: this machine's.", "ZONE")] = None,
    extra_wait: Annotated[
        float | None, _for_a_service("How much longer the drill may wait, as for a cache. Default: 60.", "SECONDS")
    ] = None,
    run: Annotated[
        str, _for_a_service("A command to run in place of a GET. It must exit with 0 if it worked.", "COMMAND")
    ] = "",
    relay: Annotated[
        str | None,
        _for_a_service(
            "Listen on this local port, pass the traffic on to the database, and cut idle connections.",
            "PORT:HOST:PORT",
        ),
    ] = None,
    cut_after: Annotated[
        float | None, _for_a_service("The idle time after which the relay cuts. Default: 2.", "SECONDS")
    ] = None,
    cuts: Annotated[str | None, _for_a_service("Any of close, reset and silence. Default: all.", "CUT,...")] = None,
    timeout: Annotated[
        float | None, _for_a_service("An answer that takes longer counts as hung. Default: 10.", "SECONDS")
    ] = None,
    header: Annotated[
        list[str] | None, _for_a_service("A header to send. ${NAME} comes from the environment.", "'NAME: VALUE'")
    ] = None,
    expect: Annotated[str | None, _for_a_service("A text that every good answer contains.", "TEXT")] = None,
    parallel: Annotated[int | None, _for_a_service("Requests at once. Default: 4, or 1 with --run.", "N")] = None,
    client: Annotated[str | None, _for_a_service("Show the fix for this pool, such as Django.", "NAME")] = None,
    ca_file: Annotated[str | None, _for_a_service("The certificate authority, for https://.", "FILE")] = None,
    statement: Annotated[
        str | None, _for_a_pipeline("One UPDATE that edits one product, or a .sql file with it.", "SQL")
    ] = None,
    key: Annotated[str | None, _for_a_pipeline("The id of that product's document.", "ID")] = None,
    db: Annotated[str | None, _for_a_pipeline("The database to write to.", "URL")] = None,
    index: Annotated[str | None, _for_a_pipeline("The index to watch.", "INDEX")] = None,
    log: Annotated[list[str] | None, _for_a_pipeline("The log that Logstash is writing.", "LOG")] = None,
    yes: Annotated[bool, Option("--yes", help="Do not ask before writing.", rich_help_panel=_PIPELINE)] = False,
    lang: Lang = None,
    as_json: Json = False,
) -> None:
    """Cause the failure on purpose, to test a fix.

    For a service, give its URL with --relay, --clock or --idle. For a pipeline, give its workspace: the drill then
    WRITES to the database, by running the UPDATE that you give it.

    Exits 1 if the failure happened, and 2 if it proves nothing.
    """
    from idlegap import api

    url = target if "://" in target else ""
    workspace, idle_seconds = Path(target) if target and not url else case, idle_times(idle)
    of_the_relay = _given(cut_after=cut_after, cuts=cuts and cuts.replace(",", " ").split())
    of_a_service = _given(relay=relay, timeout=timeout, expect=expect, parallel=parallel, client=client) | of_the_relay
    of_a_service |= _given(start=start, clock=clock or None, extra_wait=extra_wait)
    if url or run:
        _refuse_if_given(_given(statement=statement, key=key, db=db, index=index, log=log), "a pipeline")
        _refuse_if_given({} if relay else of_the_relay, "a service with --relay")
        settings = case_of(
            workspace, True, language=lang, timezone=tz, index={"ca_file": from_here(ca_file, workspace)}
        )
        options = of_a_service | _given(wait=wait, headers=_headers(header or []))
        _finish(api.drill_service(settings, url, command=run, idle_seconds=idle_seconds, **options), as_json)
    _refuse_if_given(
        of_a_service | _given(header=header, ca_file=ca_file, tz=tz), "a service. Give its http:// URL, or --run"
    )
    if workspace is None:
        raise refusal("Give the URL of a service, --run COMMAND, or the workspace of a pipeline.")
    if len(idle_seconds) > 1:
        raise refusal("A drill on a pipeline takes one --idle time. For a service, give a URL that starts with http.")
    asked = {
        "statement": from_here(statement, workspace) if statement and statement.endswith(".sql") else statement,
        "key": key,
        "idle_seconds": idle_seconds[0] if idle_seconds else None,
        "wait_seconds": wait,
        "log": from_here(log, workspace),
        "url": db,
        "index": from_here(index, workspace),
    }
    _finish(api.drill(case_of(workspace, True, language=lang, drill=asked), _confirmation(yes)), as_json)
