"""The commands for a whole workspace."""

import json
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from idlegap.cli.options import (
    Db,
    Json,
    Lang,
    Zone,
    case_of,
    option,
    refusal,
)


def init(
    folder: Annotated[Path, Argument(metavar="DIR")],
    example: Annotated[bool, Option("--example", help="Fill it with the simulated shop.")] = False,
    service: Annotated[bool, Option("--service-example", help="Fill it with the simulated web service.")] = False,
    from_pipeline: Annotated[Path | None, option("Take the settings from this Logstash pipeline.", "FILE")] = None,
    log: Annotated[list[str] | None, option("That pipeline's logs.", "LOG")] = None,
    db: Db = None,
    index: Annotated[str | None, option("The index, if not at the pipeline's own address.", "INDEX")] = None,
    tz: Zone = None,
    as_json: Json = False,
) -> None:
    """Make a workspace, with its settings and notebooks.

    A workspace is a folder with case.toml, the notebooks, and a list for what staff correct by hand. No existing file
    is overwritten.
    """
    from idlegap.report.workspace import create as workspace
    from idlegap.report.workspace.notebooks import outdated_notebooks

    if sum(map(bool, (example, service, from_pipeline))) > 1:
        raise refusal("Give only one of --example, --service-example and --from-pipeline.")
    if not from_pipeline and (log or db or index or tz):
        raise refusal("--log, --db, --index and --tz go with --from-pipeline.")
    drawn = None
    if from_pipeline:
        from idlegap.report.workspace.from_pipeline import case_for

        drawn = case_for(from_pipeline, folder, log or [], db, index, case_of(None, True, timezone=tz).timezone)
    done = workspace.init(folder, example, drawn.text if drawn else None, service)
    lines = [f"{what:8}{folder / name}" for what, names in done.items() for name in names]
    not_used = drawn.not_used if drawn else []
    first_step = "" if example or service or (drawn and not not_used) else f"edit {folder / 'case.toml'}, then "
    advice = f"Next: {first_step}run `idlegap report` on the folder, or open it in `jupyter lab`."
    lines += [*outdated_notebooks(folder), *(f"Not used: {line}" for line in not_used), advice]
    print(json.dumps(done | {"not_used": not_used}, indent=1) if as_json else "\n".join(lines))


def report(
    case: Annotated[Path | None, Argument(help="A workspace, or a .toml file in one. Default: this folder.")] = None,
    example: Annotated[bool, Option("--example", help="Report on the simulated shop.")] = False,
    service: Annotated[bool, Option("--service-example", help="Report on the simulated web service.")] = False,
    no_notify: Annotated[
        bool, Option("--no-notify", help="Do not send the report, even if case.toml lists addresses.")
    ] = False,
    week: Annotated[
        str | None, option("The week to report on, such as 2026-W47. Default: the last full week.", "WEEK")
    ] = None,
    since: Annotated[str | None, option("The first day, for a period that is not a week.", "DATE")] = None,
    until: Annotated[str | None, option("The last day of that period.", "DATE")] = None,
    lang: Lang = None,
    out: Annotated[
        Path | None, option("The folder to write to. Default: reports/PERIOD in the workspace.", "DIR")
    ] = None,
    fail_on_findings: Annotated[
        bool, Option("--fail-on-findings", help="Exit 1 unless the verdict is all clear.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Write the weekly report for leadership.

    It runs the workspace's notebooks, and writes report.html with the analysis beside it.
    """
    from idlegap.report.runner.kernels import warm_up

    warm_up("idlegap.cli.warm")
    from idlegap.api.cases import load_case
    from idlegap.core.errors import IdlegapError
    from idlegap.core.period import period_of
    from idlegap.report.runner.output import mark_failed
    from idlegap.report.runner.weekly_run import make_and_send, notify_if_unreadable
    from idlegap.report.workspace import create as workspace
    from idlegap.report.workspace.notebooks import outdated_notebooks

    if sum(map(bool, (example, service, case))) > 1:
        raise refusal("Give only one of CASE, --example and --service-example.")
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
            if not no_notify:
                notify_if_unreadable(case or Path(), lang)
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
    for notice in run.results["notices"]:
        print(f"idlegap: {notice}", file=sys.stderr)
    if run.problems:
        raise refusal("\n".join(run.problems))
    raise typer.Exit(int(fail_on_findings and run.results["status"] != "clear"))
