"""Can we cause it on purpose, and does the fix stop it? In a workspace, each result is saved under experiments/."""

from collections.abc import Callable, Sequence
from pathlib import Path

from idlegap.analysis.proof import prove
from idlegap.api.result import Result, View
from idlegap.display import experiments as display
from idlegap.display.blocks import Block, Code
from idlegap.display.language import _, duration
from idlegap.experiments.drill.plan import Plan, plan_drill
from idlegap.experiments.drill.run import run_drill
from idlegap.experiments.probe import run_probe
from idlegap.model.case import Case
from idlegap.model.errors import IdlegapError
from idlegap.model.findings.experiments import Drill, Lab, Probe, Proof
from idlegap.model.secrets import redact
from idlegap.sources.database.address import Address
from idlegap.sources.saved import load_experiments, save_experiment

LONG_DRILL_SECONDS = 600


def _keep(result: Lab | Probe | Drill, case: Case) -> None:
    if case.file:
        save_experiment(result, case.folder)


def lab(case: Case, out: Path | None = None, reuse: bool = False) -> Result[Lab]:
    """With `reuse`, the workspace's latest saved run, if it has one."""
    from idlegap.experiments.lab import run_lab  # loads the replication client

    saved = load_experiments(case.folder).labs if reuse else ()
    found = saved[-1] if saved else run_lab(out)
    if not saved:
        _keep(found, case)
    return Result("lab", found, case.model_copy(update={"environment": "lab"}), display.LAB)


def probe(case: Case, idle_seconds: Sequence[float] = ()) -> Result[Probe]:
    if not case.database.url:
        raise IdlegapError("There is no database to probe. Give its URL.")
    found = run_probe(Address.parse(case.database.url), idle_seconds, lambda so_far: _keep(so_far, case))
    _keep(found, case)
    return Result("probe", found, case, {"summary": display.probe_summary})


def _announcement(plan: Plan) -> list[Block]:
    return [
        _(
            "This drill will run the statement below on {database}, three or four times, and watch product {key} in "
            "{index}. "
            "It leaves the pipeline idle for {idle}; the server's wait_timeout is {timeout}.",
            database=plan.address,
            key=plan.key,
            index=plan.index_name,
            idle=duration(plan.quiet_seconds),
            timeout=duration(plan.wait_timeout),
        ),
        Code(redact(plan.statement)),
        "" if plan.log_case else _("Without the copier's log (--log), a pass will seldom be proof."),
        *(display.short_drill(plan.wait_timeout) if plan.wait_timeout > LONG_DRILL_SECONDS else ()),
    ]


def drill(case: Case, confirm: Callable[[str], bool]) -> Result[Drill]:
    """`confirm` is shown the target and the statement, and nothing is written unless it returns True."""
    plan = plan_drill(case)
    if not confirm(repr(View(case, lambda: _announcement(plan)))):
        raise IdlegapError("The drill was not confirmed, and wrote nothing. A scheduler can give --yes.")
    found = run_drill(plan)
    _keep(found, case)
    return Result(
        "drill", found, case.model_copy(update={"environment": found.environment}), {"summary": display.drill_summary}
    )


def proof(case: Case) -> Result[Proof]:
    """Whether the workspace's saved drills prove a fix."""
    return Result("proof", prove(load_experiments(case.folder).drills), case, {"summary": display.proof_summary})
