"""The commands that make something happen, and watch it."""

import json
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from idlegap.cli.options import (
    Db,
    Json,
    Lang,
    case_of,
    finish,
    from_here,
    option,
    refusal,
)


def probe(
    url: Annotated[str | None, Argument(help="A database, Redis or HTTP URL. Default: the case's connections.")] = None,
    only: Annotated[list[str] | None, option("Only the case's connection of this name.", "NAME")] = None,
    ca_file: Annotated[str | None, option("The certificate authority, for https:// and rediss://.", "FILE")] = None,
    idle: Annotated[str, Option(metavar="SECONDS,...", help="Default: about ten times, up to an hour.")] = "",
    case: Annotated[Path | None, option("Save the result in this workspace, for its report.", "CASE", "--case")] = None,
    lang: Lang = None,
    as_json: Json = False,
) -> None:
    """Leave connections idle, to see who cuts first. Changes nothing."""
    from idlegap import api

    try:
        seconds = [float(text) for text in idle.split(",") if text.strip()]
    except ValueError:
        raise refusal(f"--idle takes seconds with commas between them, such as 60,400,4000, not '{idle}'.") from None
    settings = case_of(case, url, language=lang, index={"ca_file": from_here(ca_file, case)})
    result = api.probe(settings, seconds, only or (), url or "")
    print(result.to_json() if as_json else result)
    if problems := getattr(result.finding, "problems", None):
        raise refusal(f"Not every connection could be probed: {', '.join(problems)}.")


def lab(
    out: Annotated[Path | None, option("Keep the evidence of the first scenario here.", "DIR")] = None,
    case: Annotated[Path | None, option("Save the result in this workspace.", "CASE", "--case")] = None,
    lang: Lang = None,
    as_json: Json = False,
) -> None:
    """Reproduce the failure and its remedies on a private, throw-away MariaDB. Exits 1 if one is not."""
    from idlegap import api

    result = api.lab(case_of(case, True, language=lang), out)
    finish(result, as_json, found=result.finding.status != "clear")


def drill(
    case: Annotated[Path, Argument(help="The workspace that keeps the result.")],
    statement: Annotated[
        str | None, option("One UPDATE that edits one product, or a .sql file with it.", "SQL")
    ] = None,
    key: Annotated[str | None, option("The id of that product's document.", "ID")] = None,
    idle: Annotated[float | None, option("Default: a little over the server's idle limit.", "SECONDS")] = None,
    wait: Annotated[float | None, option("How long an edit may take to arrive. Default: 300.", "SECONDS")] = None,
    db: Db = None,
    index: Annotated[str | None, option("The index to watch.", "INDEX")] = None,
    log: Annotated[
        list[str] | None, option("The log that this copier is writing, to rule out a restart.", "LOG")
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

    given = from_here(statement, case) if statement and statement.endswith(".sql") else statement
    asked = {
        "statement": given,
        "key": key,
        "idle_seconds": idle,
        "wait_seconds": wait,
        "log": from_here(log, case),
        "url": db,
        "index": from_here(index, case),
    }
    settings = case_of(case, True, language=lang, drill=asked)
    result, proof = api.drill(settings, confirm), api.proof(settings)
    proved = result.finding.outcome == "passed" and proof.finding.gap is None
    if as_json:
        print(json.dumps({**result.to_dict(), "proves_fix": proved}, indent=1))
    else:
        print(f"{result}\n\n{proof}")
    raise typer.Exit({"passed": 0, "failed": 1, "void": 2}[result.finding.outcome])
