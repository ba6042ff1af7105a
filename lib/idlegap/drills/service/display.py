"""Builds the text and the tables for a drill on a service."""

from collections.abc import Mapping

from idlegap.core.clients.advice import cut_name, fix_blocks
from idlegap.core.clients.table import CLIENTS, client_named
from idlegap.core.display.blocks import Block, Note, Verdict, grid
from idlegap.core.display.language import _, duration
from idlegap.core.display.unchecked import unchecked_blocks
from idlegap.core.subjects import SUSPECTS
from idlegap.drills.service.result import ServiceDrill, Trial, VoidReason


def _wrong_content_text(trial: Trial) -> str:
    if trial.field_is_lost:
        return _("The status was good, but the field {name} was missing or empty.", name=trial.field or "…")
    if trial.field:
        return _("The status was good, but the field {name} had another value.", name=trial.field)
    return _("The status was good, but the content differed from the earlier answers.")


def symptom_text(trial: Trial, timeout: float) -> str:
    """Return what was wrong with the answer in a trial."""
    wrong_date = _("The answer did not have the local date.")
    text = {
        "status": _("The service answered with status {code}.", code=str(trial.code)),
        "exit_status": _("The command exited with status {code}.", code=str(trial.code)),
        "no_connection": _("The service refused the request, or broke it off. It may have crashed."),
        "crashed": _("The service crashed, with exit status {code}.", code=str(trial.code)),
        "timeout": _("No answer came within {time}.", time=duration(timeout)),
        "slow": _("An answer took {time}, which is over ten times the usual.", time=duration(trial.slowest_seconds)),
        "missing_text": _("The answer lacked the expected text."),
        "other_content": _wrong_content_text(trial),
        "wrong_date": _("The field {name} did not have the local date.", name=trial.field)
        if trial.field
        else wrong_date,
        None: "",
    }[trial.symptom]
    return " ".join([text, _("It stayed wrong, so the failure was cached.")]) if trial.is_cached else text


def _void_text(reason: VoidReason) -> str:
    return {
        "relay_unused": _(
            "The request was not seen to use the relay. Point the service at the relay's port. If a cache answers, "
            "raise --extra-wait."
        ),
        "cut_not_reached": _(
            "No request reached a connection that had been cut. Choose a request that no cache answers. With many "
            "workers, raise --parallel."
        ),
        "not_replaced": _(
            "The service did not replace a connection that was cut, so it may be hiding errors. Read its log."
        ),
        "error_hidden": _(
            "A request met a cut connection, and was answered without reaching the database. So the service may be "
            "hiding the error behind an old value. Read its log."
        ),
        "server_closed_first": _("The server closed the connections before the relay cut them. Lower --cut-after."),
        "failed_uncut": _(
            "The service failed without touching a connection that had been cut. Something else is wrong."
        ),
        "content_changed": _("The answer changed, perhaps rightly. Give --expect with a text that a good answer has."),
        "not_comparable": _(
            "The answers differ each time, so only their status could be judged. Give --expect with a text that a "
            "good answer has."
        ),
        "cannot_fail": _(
            "The command succeeded even with every connection cut, so it cannot show a failure. If it is curl, add -f."
        ),
        "clock_not_moved": _(
            "No answer showed the new time, in its Date header or its text. libfaketime cannot move the clock of a "
            "Go program, a static one, or one in a container."
        ),
        "date_lags": _(
            "A date or a weekday in the answer did not move with the local date, so it may be stale. If it is right, "
            "give --expect with a text that a good answer has."
        ),
        "restarted": _("A process of the service ended at the jump, so a new one may have answered."),
        "not_working": _("The service had not recovered from an earlier trial. Restart it, and try this one alone."),
        "interrupted": _("The drill was interrupted."),
    }[reason]


def outcome_text(trial: Trial) -> str:
    return {"passed": _("Passed"), "failed": _("Failed"), "hung": _("Hung"), "void": _("Not tested")}[trial.outcome]


def trial_name(trial: Trial) -> str:
    if trial.jump:
        names = {
            "utc_midnight": _("Midnight in UTC"),
            "local_midnight": _("Local midnight"),
            "daylight_saving": _("Change of daylight saving"),
        }
        return names[trial.jump]
    return cut_name(trial.cut) if trial.cut else _("Idle for {time}", time=duration(trial.idle_seconds))


def _what_happened(trial: Trial, drill: ServiceDrill) -> str:
    if trial.void_because:
        return _void_text(trial.void_because)
    if trial.symptom:
        return symptom_text(trial, drill.timeout_seconds)
    if trial.cut is None:
        return _("Every answer was good.")
    if trial.connections_cut:
        return _("The service replaced the connections that were cut.")
    if trial.connections_kept_busy:
        return _("Other traffic kept the connections busy, so none was cut.")
    return _("The service kept no idle connection for that long.")


def _headline(drill: ServiceDrill) -> str:
    if drill.outcome == "void":
        return _("The drill could not test everything, so it proves nothing.")
    telling = [trial for trial in drill.trials if trial.caused_the_failure] or drill.trials
    if all(trial.jump for trial in telling):
        if drill.outcome == "passed":
            return _("The service worked after each jump of its clock.")
        return _("The drill caused the failure by moving the service's clock.")
    if drill.cut_after_seconds:
        idle = duration(drill.cut_after_seconds)
        if drill.closes_idle_after_seconds:
            return _(
                "The service failed when connections were cut after {idle} idle. But it closes idle connections by "
                "itself after {own}, so it is safe against any limit above that.",
                idle=idle,
                own=duration(drill.closes_idle_after_seconds),
            )
        if drill.outcome == "passed":
            return _("The service worked although connections were cut after {idle} idle.", idle=idle)
        return _("The drill caused the failure by cutting connections after {idle} idle.", idle=idle)
    if drill.cutoff_seconds is None:
        return _(
            "The service failed after a short wait, but not after a longer one. An idle timeout alone is not the cause."
        )
    passed, failed = drill.cutoff_seconds
    if failed is None:
        return _("The service worked after every wait, up to {idle}.", idle=duration(passed))
    if passed is None:
        return _("The drill caused the failure after {idle} idle.", idle=duration(failed))
    return _(
        "The drill caused the failure. The service worked after {passed} idle, and failed after {failed}.",
        passed=duration(passed),
        failed=duration(failed),
    )


def summary(drill: ServiceDrill) -> list[Block]:
    """Return the drill's verdict, and what happened in each trial."""
    lines = (
        f"{trial_name(trial)}: {outcome_text(trial).lower()}. {_what_happened(trial, drill)}" for trial in drill.trials
    )
    easier = unchecked_blocks(drill.unchecked) if drill.is_easier else []
    return [Verdict(_headline(drill), drill.status), *easier, *lines]


def _for_a_connection(drill: ServiceDrill, failing: list[Trial]) -> list[Block]:
    """Return the fix for the drill's client, or general advice if the client is not known."""
    # Without a relay, the kind of cut is not known. With one, the last kind that failed needs the most.
    cut = failing[-1].cut if drill.cuts.get("silence") != "void" else None
    survived = drill.cutoff_seconds[0] if drill.cutoff_seconds else None
    cutoff = drill.cut_after_seconds or survived or failing[0].idle_seconds
    client = client_named(drill.client)
    if not (client and client.fixes):
        names = [pool.name for pool in CLIENTS if pool.is_a_pool and pool.fixes]
        return [
            _(
                "Use a pool, handle its error events, and have it close idle connections sooner than the cut, with a "
                "minimum size of 0. Opening a connection for each request also works."
            ),
            _("For the exact lines, add --client with one of these names: {names}.", names=", ".join(names)),
        ]
    blocks = fix_blocks(client, cut, cutoff)
    if own := drill.closes_idle_after_seconds:
        blocks.insert(0, _("Only a real limit of {time} or less needs this fix.", time=duration(own)))
    if drill.cut_after_seconds:
        scale = _(
            "Times in a fix suit the drill's cut-off of {time}. In production, scale them to the real one.",
            time=duration(cutoff),
        )
        return [*blocks, scale] if "$" in client.fix_for(cut).template else blocks
    return (
        blocks if survived else [*blocks, _("The cut-off may be far shorter than this wait. Drill shorter times too.")]
    )


def fixes(drill: ServiceDrill) -> list[Block]:
    """Return the fix for each suspect that a trial showed."""
    failing = [trial for trial in drill.trials if trial.caused_the_failure]
    blocks: list[Block] = []
    for subject in dict.fromkeys(trial.subject for trial in failing):
        if subject == "connection":
            blocks += _for_a_connection(drill, [trial for trial in failing if trial.subject == subject])
        elif subject:
            blocks.append(f"{_(SUSPECTS[subject].finding)} {_(SUSPECTS[subject].fix)}")
    if any(trial.is_cached and trial.subject != "cache" for trial in failing):
        blocks.append(_("Also, never cache the result of a lookup that failed."))
    if failing and not blocks:
        blocks.append(
            _(
                "Nothing shows a dead connection, so no setting of a pool is advised. Read the service's log for "
                "what it does after a pause, such as filling a cache or renewing a token."
            )
        )
    return blocks


def limits(drill: ServiceDrill) -> list[Block]:
    """Return what this kind of drill cannot judge."""
    notes = []
    if drill.cuts:
        notes.append(
            _(
                "A relay cannot judge a fix that rests on TCP keepalives or on a TCP user timeout. Test such a fix on "
                "the real network path, with --idle in place of --relay."
            )
        )
    elif drill.outcome == "passed" and drill.cutoff_seconds:
        notes.append(
            _(
                "Without a relay, the drill cannot see whether a cache answered, or other traffic kept a "
                "connection busy."
            )
        )
    if drill.timezone:
        notes.append(
            _(
                "Local time is that of {zone}; --tz changes it. Only the service's clock moved, and not that of its "
                "database or of other servers.",
                zone=drill.timezone,
            )
        )
        if not any(trial.jump == "daylight_saving" for trial in drill.trials):
            notes.append(_("That zone has no daylight saving, so no change of it was tried."))
    elif drill.outcome == "passed" and drill.is_a_command and not any(trial.connections_cut for trial in drill.trials):
        notes.append(
            _(
                "A command that opens its own connection always passes. To test a worker, send the worker a job "
                "and wait for it."
            )
        )
    return [Note(note) for note in notes]


def side_by_side(drills: Mapping[str, ServiceDrill]) -> list[Block]:
    """Return a table with a row for each trial, and a column for each of these drills."""
    outcomes = [{trial_name(trial): outcome_text(trial) for trial in drill.trials} for drill in drills.values()]
    names = dict.fromkeys(name for column in outcomes for name in column)
    return grid((_("Trial"), *drills), ((name, *(column.get(name) for column in outcomes)) for name in names))


SECTIONS = {"summary": summary, "fixes": fixes, "limits": limits}
