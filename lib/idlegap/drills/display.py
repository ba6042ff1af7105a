"""Builds the text, tables and charts for lab runs, drills and proofs."""

from collections.abc import Callable, Sequence

from idlegap.core.display.blocks import Block, Chart, Note, Verdict, grid
from idlegap.core.display.language import _, duration, translate_case_text
from idlegap.core.display.unchecked import unchecked_blocks
from idlegap.drills.result import Arrival, Drill, Lab, Proof, Step
from idlegap.drills.service.display import side_by_side
from idlegap.drills.service.result import ServiceDrill
from idlegap.drills.timeline import timeline

LONGEST_SHORTENED_TIMEOUT = 120  # seconds; a database's real limit is longer than this


def _arrival_text(arrival: Arrival) -> str:
    return {"complete": _("Complete"), "broken": _("Broken"), "absent": _("Never arrived")}[arrival].lower()


def lab_summary(lab: Lab) -> list[Block]:
    """Return how many scenarios the lab reproduced, with a note on what that does and does not show."""
    count = sum(scenario.reproduced for scenario in lab.scenarios)
    return [
        Verdict(
            _("The lab reproduced {n} of {all} scenarios.", n=count, all=len(lab.scenarios)),
            lab.status,
        ),
        Note(
            _(
                "Recorded {time}, in {seconds}, on a private MariaDB {version} with wait_timeout = {timeout} s and a "
                "model of Logstash. It shows the mechanism, and proves nothing of your own pipeline.",
                time=lab.time,
                seconds=duration(lab.seconds),
                version=lab.server_version,
                timeout=lab.wait_timeout,
            )
        ),
    ]


def _arrival_after_idle(steps: Sequence[Step]) -> str:
    """Return how the first edit after the idle period arrived. One earlier edit precedes that period."""
    arrivals = [step.what for step in steps if step.what != "edit"]
    return _arrival_text(arrivals[1])


def lab_chart(lab: Lab) -> Chart:
    """Return a chart of the lab's edits, before and after the fix."""
    runs = {_("Before the fix"): lab.before_fix, _("After the fix"): lab.after_fix}
    before, after = map(_arrival_after_idle, runs.values())
    title = _(
        "The first edit after the idle time: {before} before the fix, {after} after it", before=before, after=after
    )
    return Chart(title, title, lambda ax: timeline(ax, dict(runs)), 1.7)


def lab_timeline(lab: Lab) -> list[Block]:
    """Return a table and a chart of how each of the lab's edits arrived, before and after the fix."""
    rows = (
        (duration(before.seconds), _arrival_text(before.what), _arrival_text(after.what))
        for before, after in zip(lab.before_fix, lab.after_fix, strict=True)
        if before.what != "edit" and after.what != "edit"
    )
    return [*grid((_("Edit at"), _("Before the fix"), _("After the fix")), rows), lab_chart(lab)]


def lab_scenarios(lab: Lab) -> list[Block]:
    """Return a table of the expected and observed result of every trial in the lab."""
    rows = (
        (scenario.name, trial, expected, scenario.observed.get(trial))
        for scenario in lab.scenarios
        for trial, expected in scenario.expected.items()
    )
    return grid((_("Scenario"), _("Trial"), _("Expected"), _("Observed")), rows, most=100)


def drill_summary(drill: Drill) -> list[Block]:
    """Return the drill's verdict. A pass is followed by whatever the drill could not check."""
    facts = _(
        "After {idle} idle, the first edit: {first}; the second: {second}.",
        idle=duration(drill.idle_seconds),
        first=_arrival_text(drill.first_edit),
        second=_arrival_text(drill.second_edit),
    )
    void_reasons = {
        "other_edits": _("The drill is void: other edits may have kept the connection in use."),
        "timeout_changed": _("The drill is void: the server's idle limit changed while the drill ran."),
        "nothing_arrived": _("The drill is void: neither edit reached the index."),
        "copier_restarted": _("The drill is void: the pipeline restarted while the drill ran."),
    }
    if drill.void_because:
        return [Verdict(f"{void_reasons[drill.void_because]} {facts}", drill.status)]
    if drill.kept_the_old_values:
        kept = _("The lookup failed, and the product kept its old values, such as its price. {facts}", facts=facts)
        return [Verdict(kept, drill.status)]
    if drill.lost_the_values:
        lost = _("The drill caused the failure, and the product lost values, such as its price. {facts}", facts=facts)
        return [Verdict(lost, drill.status)]
    if drill.outcome == "failed":
        return [Verdict(_("The drill caused the failure. {facts}", facts=facts), drill.status)]
    nothing_closed = _(
        "The server closed no connection meanwhile. Unless the fix keeps it busy, check that the pipeline "
        "was restarted after the idle limit changed."
    )
    return [
        Verdict(_("The drill did not cause the failure. {facts}", facts=facts), drill.status),
        *unchecked_blocks(drill.unchecked),
        "" if drill.server_closed_a_connection else nothing_closed,
    ]


def proof_text(proof: Proof) -> str:
    """Return a sentence that says that the fix is proved, or why it is not."""
    if proof.before and proof.after and not proof.gap:
        return _(
            "A drill ({place}) caused the failure on {before}. After the fix, the same drill passed on {after}.",
            place=translate_case_text(proof.after.environment) or _("environment not named"),
            before=proof.before.time,
            after=proof.after.time,
        )
    if proof.guard_is_proved:
        return _(
            "The lookup still fails in the latest test, but it no longer erases anything: the product kept its old "
            "values. So the guard is proved, and the connection's fix is not."
        )
    return {
        "other_symptom": _(
            "The test passes now, but it never caused the failure that the logs show. So it proves nothing about that."
        ),
        "no_drill": _("No test has tried to cause the failure on purpose."),
        "still_fails": _("The latest test still caused the failure."),
        "no_failure_before": _(
            "The latest test passed. That proves nothing, because no earlier test caused the failure."
        ),
        "other_target": _(
            "The latest test passed, but the test that failed used another address, command or expected text. "
            "Repeat the test that failed."
        ),
        "other_timeout": _("The tests before and after the fix used different timeouts, so they prove nothing."),
        "shorter_idle": _("The test after the fix waited less than the one before it, so it proves nothing."),
        "easier_drill": _("The test after the fix was easier than the one before it, so it proves nothing."),
        "not_witnessed": _(
            "The latest test passed, but it proves nothing. It saw no lookup succeed on a connection that had "
            "been idle."
        ),
        "fails_elsewhere": _("A test passed after the fix, but the latest test on another system still failed."),
    }[proof.gap or "no_drill"]


def shortened_timeout_text(proof: Proof) -> str:
    """Say that the latest drill used a short timeout in place of the real one, or return "" if it did not."""
    drill = proof.after or proof.before
    seconds = drill.wait_timeout if isinstance(drill, Drill) else drill and drill.cut_after_seconds
    if not seconds or seconds > LONGEST_SHORTENED_TIMEOUT:
        return ""
    return _("To save time, the test had unused connections closed after only {time}.", time=duration(seconds))


def proof_summary(proof: Proof) -> list[Block]:
    """Return the verdict on the proof, with a chart or a table of the drills that it rests on."""
    blocks: list[Block] = [Verdict(proof_text(proof), proof.status), shortened_timeout_text(proof)]
    both = {_("Before the fix"): proof.before, _("After the fix"): proof.after}
    if of_a_service := {name: drill for name, drill in both.items() if isinstance(drill, ServiceDrill)}:
        return [*blocks, *side_by_side(of_a_service)]
    drills = {name: drill for name, drill in both.items() if isinstance(drill, Drill)}
    if runs := {name: drill.steps for name, drill in drills.items()}:
        title = "; ".join(f"{name}: {_arrival_text(drill.first_edit)}" for name, drill in drills.items())
        blocks.append(Chart(title, title, lambda ax: timeline(ax, dict(runs)), 1.7))
    return blocks


LAB: dict[str, Callable[[Lab], list[Block]]] = {
    "summary": lab_summary,
    "timeline": lab_timeline,
    "scenarios": lab_scenarios,
}
