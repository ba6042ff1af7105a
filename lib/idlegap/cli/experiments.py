"""The commands `probe` and `lab`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from idlegap.cli.options import (
    Json,
    Lang,
    case_of,
    finish,
    from_here,
    idle_times,
    option,
    refusal,
)


def probe(
    url: Annotated[str | None, Argument(help="A database, Redis or HTTP URL. Default: the case's connections.")] = None,
    only: Annotated[list[str] | None, option("Only the case's connection of this name.", "NAME")] = None,
    ca_file: Annotated[str | None, option("The certificate authority, for https:// and rediss://.", "FILE")] = None,
    idle: Annotated[
        str, Option(metavar="SECONDS,...", help="The idle times to try. Default: about ten, of up to an hour.")
    ] = "",
    case: Annotated[Path | None, option("Save the result in this workspace, for its report.", "CASE", "--case")] = None,
    lang: Lang = None,
    as_json: Json = False,
) -> None:
    """Measure how long an idle connection survives.

    It opens several connections, leaves each idle for a different time, and says what closed them. It changes nothing.
    """
    from idlegap import api

    seconds = idle_times(idle)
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
    """Demonstrate the bug on a throw-away MariaDB.

    It touches none of your systems. Exits 1 if a scenario does not go as expected.
    """
    from idlegap import api

    result = api.lab(case_of(case, True, language=lang), out)
    finish(result, as_json, found=result.finding.status != "clear")
