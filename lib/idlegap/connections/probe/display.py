"""Puts the results of probes into words."""

from idlegap.causes.display.words import cutoff_words
from idlegap.connections.display import CUTTERS
from idlegap.connections.probe.result import Probe, Probes
from idlegap.core.display.blocks import Block, Verdict, grid
from idlegap.core.display.language import _, duration
from idlegap.core.display.unchecked import unchecked_blocks


def who_cuts(probe: Probe) -> str:
    """Return a sentence that says what cut the probed connection, and after how long."""
    low, high = probe.cutoff_seconds
    if high is None and any(trial.ending != "survived" for trial in probe.sleepers):
        return _(
            "A connection was cut, but not by an idle limit. Either the server restarted, or another "
            "connection survived a longer idle time."
        )
    if high is None:
        return (
            _("No connection was cut after idle times of up to {time}.", time=duration(low))
            if low
            else _("The probe ended before it learnt anything.")
        )
    who = CUTTERS[probe.cut_by or "unknown"]
    return _(
        "{who} cuts first, when a connection is unused for {cutoff}.",
        who=_(who),
        cutoff=cutoff_words((low or 0, high)),
    )


def _server_limit_text(probe: Probe) -> str:
    if probe.wait_timeout is None:
        return _("The server does not tell its own idle limit.")
    if not probe.wait_timeout:
        return _("The server has no idle limit of its own.")
    return _("The server's own idle limit is {time}.", time=duration(probe.wait_timeout))


def probes_summary(result: Probes) -> list[Block]:
    """Return the verdict on several probes, with one table row for each connection."""
    headline = _(
        "Connections probed: {all}. Found to be cut when idle: {n}.",
        all=len(result.probes),
        n=sum(probe.cut_by is not None for probe in result.probes),
    )
    rows = ((probe.connection, who_cuts(probe)) for probe in result.probes)
    return [
        Verdict(headline, result.status),
        *unchecked_blocks(result.unchecked),
        *grid((_("Connection"), _("Result")), rows, most=len(result.probes)),
    ]


def probe_summary(probe: Probe) -> list[Block]:
    """Return the verdict on one probe, with one table row for each idle trial."""
    endings = {
        "survived": _("survived"),
        "reset": _("cut with a reset"),
        "closed": _("closed in order"),
        "silence": _("dropped in silence"),
    }
    rows = (
        (duration(trial.idle_seconds), endings[trial.ending], duration(trial.closed_after_seconds))
        for trial in probe.sleepers
    )
    return [
        Verdict(who_cuts(probe), probe.status),
        *unchecked_blocks(probe.unchecked),
        _server_limit_text(probe),
        *grid((_("Since the last attempt"), _("Result"), _("Close noticed after")), rows, most=50),
        _("Interrupted. Connections that had not finished: {n}.", n=probe.unfinished) if probe.unfinished else "",
    ]
