"""Can we cause it on purpose, and does the fix stop it? In a workspace, each result is saved under experiments/."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar
from zoneinfo import ZoneInfo

from idlegap.api.diagnoses import context_from_logs
from idlegap.api.result import Result
from idlegap.causes.result import CauseVerdict
from idlegap.connections.probe.display import probe_summary, probes_summary
from idlegap.connections.probe.peers import peer_at
from idlegap.connections.probe.result import Probe, Probes
from idlegap.connections.probe.run import Target, run_probes
from idlegap.connections.probe.saved import save_probe
from idlegap.connections.probe.targets import listed_targets
from idlegap.core.case import Case
from idlegap.core.clients.table import CLIENTS_BY_NAME
from idlegap.core.display.view import View
from idlegap.core.errors import IdlegapError
from idlegap.core.protocols import Endpoint
from idlegap.drills import display
from idlegap.drills.announcement import announcement
from idlegap.drills.plan import plan_drill
from idlegap.drills.proof import prove
from idlegap.drills.result import EASIER, Drill, Experiments, Lab, Proof, Step
from idlegap.drills.run import run_drill
from idlegap.drills.saved import load_experiments, save_experiment
from idlegap.drills.service import display as service_display
from idlegap.drills.service import plan as service_plan
from idlegap.drills.service.proof import prove_on_a_service
from idlegap.drills.service.result import ServiceDrill, Trial
from idlegap.drills.service.run import run_service_drill
from idlegap.io.database.engines import is_server
from idlegap.io.passwords import READER_PASSWORD
from idlegap.io.tables.to_dataframe import frame_of
from idlegap.logstash.following import with_pipeline_addresses

if TYPE_CHECKING:
    import pandas as pd

Kept = TypeVar("Kept", Lab, Drill, ServiceDrill)


class LabResult(Result[Lab]):
    """What the lab's scenarios showed. `api.lab` returns this."""

    @property
    def steps(self) -> "pd.DataFrame":
        """One row for each edit and each arrival in the index, before the fix and after it."""
        import pandas as pd

        runs = {"before the fix": self.finding.before_fix, "after the fix": self.finding.after_fix}
        frames = (frame_of(steps, Step, self.case.timezone).assign(run=name) for name, steps in runs.items())
        return pd.concat(frames, ignore_index=True)

    @property
    def trials(self) -> "pd.DataFrame":
        """One row for each trial of each scenario: what was `expected`, and what was `observed`."""
        import pandas as pd

        rows = (
            (scenario.name, trial, expected, scenario.observed.get(trial))
            for scenario in self.finding.scenarios
            for trial, expected in scenario.expected.items()
        )
        return pd.DataFrame(rows, columns=["scenario", "trial", "expected", "observed"])


def _is_of_a_service(saved: Experiments) -> bool:
    return bool(saved.service_drills) and all(drill.time < saved.service_drills[-1].time for drill in saved.drills)


class ProofResult(Result[Proof]):
    """Whether the saved drills prove a fix. `api.proof` returns this."""

    def _source_names(self) -> list[str]:
        return sorted(f"experiments/{path.name}" for path in self.case.folder.glob("experiments/*drill*.json"))

    @property
    def trials(self) -> "pd.DataFrame":
        """One row for each trial of the drills that the verdict is about, whether on a pipeline or on a service."""
        if _is_of_a_service(load_experiments(self.case.folder)):
            columns = [
                "time",
                "environment",
                "cut",
                "jump",
                "idle_seconds",
                "connections_cut",
                "slowest_seconds",
                "outcome",
            ]
            return self.service_trials[columns]
        columns = ["time", "environment", "wait_timeout", "idle_seconds", "first_edit", "second_edit", "outcome"]
        return self.drills[columns]

    @property
    def drills(self) -> "pd.DataFrame":
        """One row for each drill on a pipeline that the workspace has saved, oldest first."""
        return frame_of(load_experiments(self.case.folder).drills, Drill, self.case.timezone)

    @property
    def service_trials(self) -> "pd.DataFrame":
        """One row for each trial of each saved drill on a service: its `time`, its kind of `cut` and its `outcome`."""
        pairs = [(one, trial) for one in load_experiments(self.case.folder).service_drills for trial in one.trials]
        frame = frame_of((trial for _, trial in pairs), Trial, self.case.timezone)
        frame.insert(0, "time", [one.time.astimezone(ZoneInfo(self.case.timezone)) for one, _ in pairs])
        frame.insert(1, "environment", [one.environment for one, _ in pairs])
        return frame


def _is_easier(drill: Drill | ServiceDrill, case: Case) -> bool:
    saved = load_experiments(case.folder)
    if isinstance(drill, ServiceDrill):
        return prove_on_a_service([*saved.service_drills, drill]).gap in EASIER
    return prove([*saved.drills, drill]).gap in EASIER


def _keep(result: Kept, case: Case) -> Kept:
    """Save a result in the case's workspace, if it has one. A pass that was easier than a failed drill is marked."""
    if not case.file:
        return result
    if not isinstance(result, Lab) and result.outcome == "passed":
        result = replace(result, is_easier=_is_easier(result, case))
    save_experiment(result, case.folder)
    return result


def lab(case: Case, out: Path | None = None, reuse: bool = False) -> LabResult:
    """Reproduce the failure and its remedies on a private, throw-away MariaDB, with a model of Logstash.

    It needs `mariadb-server`, takes about half a minute, and touches none of your own systems.

    Args:
        case: A case. In a workspace, the result is saved under experiments/.
        out: A folder in which to keep the logs, tables and index of the first scenario.
        reuse: Return the workspace's latest saved run, if it has one, in place of running the lab.

    Returns:
        A LabResult. Start with its `trials`.

    Example:
        >>> trials = api.lab(api.load_case("my-shop"), reuse=True).trials
        >>> bool((trials["expected"] == trials["observed"]).all())
        True
    """
    from idlegap.drills.lab.run import run_lab  # loads the replication client

    saved = load_experiments(case.folder).labs if reuse else ()
    found = saved[-1] if saved else run_lab(out)
    if not saved:
        _keep(found, case)
    return LabResult("lab", found, case.model_copy(update={"environment": "lab"}), display.LAB)


def probe(case: Case, idle_seconds: Sequence[float] = (), names: Sequence[str] = (), url: str = "") -> Result[Any]:
    """Measure how long idle connections survive, by opening several and leaving each idle for a different time.

    It changes nothing. Run it on the client's machine, so that it takes the same network path.

    Args:
        case: A case. All its `[[connections]]` are probed at once, or its database if it lists none.
        idle_seconds: The idle times to try. The default is about ten times, of up to an hour.
        names: Probe only the connections with these names.
        url: Probe this database, Redis or HTTP address instead.

    Returns:
        A Result. For one address, `finding.cutoff_seconds` is the longest idle time survived and the shortest that
        was cut. For the case's connections, `finding.probes` has one such finding for each.

    Example:
        >>> import os
        >>> probe = api.probe(api.Case(), idle_seconds=[1], url=os.environ["DATABASE_URL"])
        >>> probe.finding.cutoff_seconds
        (1, None)
    """

    def keep(probe: Probe) -> None:
        if case.file:
            save_probe(probe, case.folder)

    if not url and (listed := listed_targets(case, names)):
        found: Probes = run_probes(listed, idle_seconds, keep)
        return Result("probe", found, case, {"summary": probes_summary})
    url = url or with_pipeline_addresses(case).database.url or ""
    if not is_server(url):
        raise IdlegapError("There is nothing to probe. Give a URL, or a url under [[connections]] in case.toml.")
    ca_file = case.path(case.index.ca_file) if case.index.ca_file else None
    target = Target("", Endpoint.of(url).fingerprint, partial(peer_at, url, (READER_PASSWORD,), ca_file))
    found = run_probes([target], idle_seconds, keep)
    if found.problems:
        raise IdlegapError(found.problems[""])
    return Result("probe", found.probes[0], case, {"summary": probe_summary})


def drill(case: Case, confirm: Callable[[str], bool]) -> Result[Drill]:
    """Cause the failure on a staging pipeline: edit a product, wait until the connection is cut, and edit it again.

    This WRITES to the database: it runs the statement under `[drill]` three or four times.

    Args:
        case: A case with a `[drill]` section. In a workspace, the result is saved under experiments/.
        confirm: A function that is given the plan as text. Nothing is written unless it returns True.

    Returns:
        A Result, whose `finding.outcome` is `failed`, `passed` or `void`.

    Example:
        >>> drill = api.drill(api.load_case(), confirm=lambda plan: True)
        >>> drill.finding.outcome, drill.finding.first_edit
        ('failed', 'broken')
    """
    plan = plan_drill(case)
    if not confirm(repr(View(case, lambda: announcement(plan)))):
        raise IdlegapError("The drill was not confirmed, and wrote nothing. A scheduler can give --yes.")
    found = _keep(run_drill(plan), case)
    return Result(
        "drill", found, case.model_copy(update={"environment": found.environment}), {"summary": display.drill_summary}
    )


def _only_pool_here() -> str:
    """Return the name of the pool that the current folder's files set up, if they set up just one kind."""
    from idlegap.connections.settings.reader import read_settings  # loads the parsers

    try:
        names = {pool.stack for pool in read_settings(["."], Path()).pools if CLIENTS_BY_NAME[pool.stack].is_a_pool}
    except IdlegapError:
        return ""
    return names.pop() if len(names) == 1 else ""


def drill_service(
    case: Case,
    url: str = "",
    *,
    command: str = "",
    idle_seconds: Sequence[float] = (),
    relay: str = "",
    cut_after: float = service_plan.CUT_AFTER_SECONDS,
    cuts: Sequence[str] = (),
    timeout: float = service_plan.TIMEOUT_SECONDS,
    headers: Mapping[str, str] | None = None,
    expect: str = "",
    parallel: int | None = None,
    wait: float = service_plan.WAIT_SECONDS,
    client: str = "",
    start: str = "",
    clock: bool = False,
    extra_wait: float = service_plan.EXTRA_WAIT_SECONDS,
) -> Result[ServiceDrill]:
    """Cause the failure on any service: use it, leave it idle or move its clock, and use it again.

    Args:
        case: A case. In a workspace, the result is saved under experiments/.
        url: The page to GET. It should read from the database.
        command: A shell command to run in place of a GET. It must exit with 0 if it worked.
        idle_seconds: The idle times to try, on the real network path. They cannot go with `relay`.
        relay: A port to listen on and the real server, as in "15432:db.example:5432". Point the service at that port.
        cut_after: The idle seconds after which the relay cuts a connection.
        cuts: Any of "close", "reset" and "silence". The default is all three.
        timeout: A request that takes more seconds than this has hung.
        headers: The headers of the GET. `${NAME}` in a value is filled in from the environment.
        expect: A text that every good answer contains.
        parallel: How many requests to send at once. The default is 4, or 1 for a command.
        wait: How many seconds to wait for the service to come up.
        client: The service's pool, such as "Django", where its errors do not show that.
        start: A shell command that starts the service. The drill stops it at the end.
        clock: Move the service's clock past each midnight and a change of daylight saving. It needs `start`.
        extra_wait: How many more seconds the whole drill may wait, as for a cache to expire.

    Returns:
        A Result, whose `finding.outcome` is `failed`, `passed` or `void`. With a relay, `finding.cuts` has the outcome
        of each kind of cut. Without one, `finding.cutoff_seconds` is the longest wait that passed and the shortest
        that failed.

    Example:
        >>> import os
        >>> drill = api.drill_service(api.Case(), os.environ["PAGE"], relay=os.environ["RELAY"], cuts=["close"])
        >>> drill.finding.cuts
        {'close': 'failed'}
    """
    ca_file = case.path(case.index.ca_file) if case.index.ca_file else None
    plan = service_plan.ServicePlan(
        call=service_plan.call_of(url, command, headers or {}, timeout, ca_file),
        idle_seconds=tuple(idle_seconds),
        relay=service_plan.relay_plan(relay, cut_after, cuts) if relay else None,
        expected_text=expect,
        # A command may not be safe to run beside itself.
        parallel=(1 if command else service_plan.PARALLEL_REQUESTS) if parallel is None else parallel,
        wait_seconds=wait,
        extra_wait_seconds=extra_wait,
        start=start,
        clock_zone=case.zone if clock else None,
        client=client,
    )
    found = run_service_drill(service_plan.checked(plan), case.drill.environment, partial(print, file=sys.stderr))
    if start and not found.client and any(trial.subject == "connection" for trial in found.trials):
        found = replace(found, client=_only_pool_here())
    found = _keep(found, case)
    return Result("drill", found, case.model_copy(update={"environment": found.environment}), service_display.SECTIONS)


def proof(case: Case) -> ProofResult:
    """Check whether the workspace's saved drills prove a fix: one must fail before the fix, and one pass after it.

    If the workspace has drills on a pipeline and on a service, the kind of the latest drill is judged. If it has logs,
    the failing drill must have shown their symptom.

    Returns:
        A ProofResult. `finding.gap` is None if the fix is proved, and otherwise names what is missing.

    Example:
        >>> proof = api.proof(api.load_case("my-shop"))
        >>> proof.drills["outcome"].tolist(), proof.finding.gap
        (['failed', 'passed'], None)
    """
    saved = load_experiments(case.folder)

    def proved(logged: Sequence[CauseVerdict]) -> Proof:
        if _is_of_a_service(saved):
            return prove_on_a_service(saved.service_drills, logged)
        return prove(saved.drills, logged)

    found = proved(())
    if found.gap is None and (diagnosis := context_from_logs(case, None)):
        found = proved([verdict for verdict in diagnosis.connections if not verdict.is_of_probes])
    return ProofResult("proof", found, case, {"summary": display.proof_summary})
