"""Runs a drill on a service: warms it up, puts it through each trial, and stops it."""

import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from idlegap.core.clients.table import client_named
from idlegap.core.errors import IdlegapError
from idlegap.core.progress import wait_with_progress
from idlegap.drills.relay import LOOPBACK, Relay
from idlegap.drills.service.callers import Command, Get
from idlegap.drills.service.clock import Clock, clock_trial
from idlegap.drills.service.cuts import can_fail, cut_trial, own_idle_limit
from idlegap.drills.service.display import symptom_text
from idlegap.drills.service.plan import RelayPlan, ServicePlan
from idlegap.drills.service.process import Service
from idlegap.drills.service.result import ServiceDrill, Trial
from idlegap.drills.service.session import Session
from idlegap.drills.service.traffic import Traffic, has_wrong_content

LAST_LINES = 12  # of the service's output, in a message


def _idle_trial(session: Session, planned: Trial) -> Trial:
    """Wait for the trial's idle time, and test the service."""
    wait_with_progress(planned.idle_seconds)
    rounds = session.traffic.after_the_wait()
    trial, stays_wrong = session.judged(planned, rounds), has_wrong_content(rounds[-1][-1])
    # With no cut to blame, a new value may be the data's own, or say that the answer did not come from a cache.
    if trial.symptom == "other_content" and not trial.field_is_lost and (stays_wrong or trial.field):
        return trial.void("content_changed")
    return replace(trial, is_cached=stays_wrong)


def _cutoff(trials: Sequence[Trial]) -> tuple[float | None, float | None] | None:
    """Return the longest idle time that passed and the shortest that failed, or None if they contradict each other."""
    waits = [trial for trial in trials if not trial.jump]
    passed = max((trial.idle_seconds for trial in waits if trial.outcome == "passed"), default=None)
    failed = min((trial.idle_seconds for trial in waits if trial.caused_the_failure), default=None)
    return None if passed and failed and passed > failed else (passed, failed)


def _never_came_up(session: Session, relay: Relay | None) -> IdlegapError:
    plan, service = session.plan, session.service
    if service and session.has_crashed():
        message = f"The service ended with status {service.exit_status}, so nothing was tested."
        message += " It must keep running in the foreground." if service.exit_status == 0 else ""
    else:
        message = f"The service did not work within {plan.wait_seconds:g} s, so nothing was tested."
        if bad := session.traffic.last_bad_answer:
            message += f" {symptom_text(Trial('failed', 0, symptom=bad.symptom, code=bad.code), plan.call.timeout)}"
        if relay and not (relay.connections or relay.connect_error):
            message += f" Nothing connected to the relay. Point the service at {LOOPBACK}:{relay.port}."
    if relay and relay.connect_error:
        message += f" The relay could not reach {relay.server[0]}:{relay.server[1]}: {relay.connect_error}."
    if service and (lines := service.output_since(0).splitlines()[-LAST_LINES:]):
        message += " Its last output was:\n" + "\n".join(lines)
    return IdlegapError(message)


def _run_trials(session: Session, relay: Relay | None, clock: Clock | None) -> list[Trial]:
    """Run each trial on a service that works. Ctrl-C keeps the trials that have finished."""
    plan = session.plan
    planned = [Trial("void", seconds) for seconds in plan.idle_seconds]
    if plan.relay:
        planned += [Trial("void", plan.relay.cut_after, cut) for cut in plan.relay.cuts]
    if clock:
        planned += [Trial("void", 0, jump=jump) for jump in clock.jumps]
    finished: list[Trial] = []
    works = True
    try:
        for trial in planned:
            if finished and works:
                works = _is_ready_for_more(session, finished[-1], clock)
            if not works:
                finished.append(trial.void("not_working"))
            elif clock and trial.jump:
                finished.append(clock_trial(session, clock, trial))
            else:
                finished.append(cut_trial(session, relay, trial) if relay else _idle_trial(session, trial))
    except KeyboardInterrupt:
        if not finished:
            raise
    return finished + [trial.void("interrupted") for trial in planned[len(finished) :]]


def _is_ready_for_more(session: Session, last: Trial, clock: Clock | None) -> bool:
    """Bring the service back to health. After a bad jump it starts anew, since it may fail for hours."""
    if not (clock and last.jump and session.service):
        return session.recovers(last)
    if last.outcome == "passed":
        return True
    session.service.stop()
    clock.move_to(clock.start)
    session.service.start()
    return bool(session.warm_up(session.plan.wait_seconds))


def _outcome(trials: Sequence[Trial]) -> Literal["failed", "passed", "void"]:
    if any(trial.caused_the_failure for trial in trials):
        return "failed"
    return "passed" if all(trial.outcome == "passed" for trial in trials) else "void"


def _relay_for(plan: RelayPlan) -> Relay:
    try:
        return Relay(plan.server, plan.cut_after, None, plan.port)
    except OSError as error:
        raise IdlegapError(f"The relay cannot listen on port {plan.port}: {error.strerror}.") from None


def _refuse_a_running_service(plan: ServicePlan) -> None:
    if isinstance(plan.call, Get) and not plan.call().symptom:
        raise IdlegapError(
            "Something already answers at that URL. Stop it, since --start would test the wrong service."
        )


def _may_close_by_itself(session: Session, trials: Sequence[Trial]) -> bool:
    """Return whether it is worth watching a service that failed on a cut, to see if it closes idle connections."""
    client = client_named(session.plan.client or session.client)
    has_failed = any(trial.cut and trial.subject == "connection" and trial.caused_the_failure for trial in trials)
    is_over = trials[-1].void_because in ("interrupted", "not_working") or trials[-1].jump
    return has_failed and not is_over and (client is None or not client.fixes or client.closes_soon)


def run_service_drill(plan: ServicePlan, environment: str, announce: Callable[[str], None]) -> ServiceDrill:
    """Carry out the plan, and return the result. `announce` is told what the drill waits for."""
    started, traffic, own_limit = datetime.now(UTC), Traffic(plan), None
    with ExitStack() as stack:
        relay = stack.enter_context(_relay_for(plan.relay)) if plan.relay else None
        clock = service = None
        if plan.clock_zone:
            clock = Clock(plan.clock_zone, Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="idlegap-"))))
        if plan.start:
            _refuse_a_running_service(plan)
            service = stack.enter_context(Service(plan.start, clock.variables if clock else {}))
            announce(f"The service is starting. Its output is kept in {service.output}.")
        elif relay:
            announce(
                f"The relay listens on {LOOPBACK}:{relay.port}. Waiting up to {plan.wait_seconds:g} s for the service."
            )
        session = Session(plan, traffic, service, plan.extra_wait_seconds)
        if not (answers := session.warm_up(plan.wait_seconds)):
            raise _never_came_up(session, relay)
        traffic.learn(answers)
        trials = _run_trials(session, relay, clock)
        if relay and _may_close_by_itself(session, trials) and session.recovers(trials[-1]):
            own_limit = own_idle_limit(session, relay)
        never_failed = all(trial.outcome == "passed" or trial.void_because == "error_hidden" for trial in trials)
        if relay and isinstance(plan.call, Command) and never_failed and not can_fail(session, relay):
            trials = [trial.void("cannot_fail") for trial in trials]
    return ServiceDrill(
        time=started,
        environment=environment,
        target=plan.target(plan.expected_text),
        page=plan.target(""),
        outcome=_outcome(trials),
        cuts={trial.cut: trial.outcome for trial in trials if trial.cut},
        cutoff_seconds=_cutoff(trials) if plan.idle_seconds else None,
        cut_after_seconds=relay.cut_after if relay else None,
        timeout_seconds=plan.call.timeout,
        parallel=plan.parallel,
        is_a_command=isinstance(plan.call, Command),
        checks_content=bool(plan.expected_text) or traffic.usual_content is not None,
        trials=tuple(trials),
        client=plan.client or session.client,
        closes_idle_after_seconds=own_limit,
        timezone=plan.clock_zone.key if plan.clock_zone else "",
    )
