"""A connection's verdict in plain words. The analysts' pages and the weekly page share these."""

from datetime import datetime

from idlegap.display.language import _, duration, listed, ngettext, odds, weekdays
from idlegap.model.findings.diagnosis import Cause, Connection, Diagnosis, Fit

PLENTY = 8  # failures


def cause_name(cause: Cause) -> str:
    return {
        "idle_timeout": _("an idle timeout"),
        "fixed_time": _("a cut at a fixed time"),
        "connection_age": _("a limit on connection age"),
        "unrelated": _("no timer"),
        "undetermined": _("not known"),
        "none": _("no failures"),
    }[cause]


def sentence_case(text: str) -> str:
    return text[:1].upper() + text[1:]


def fit_of(connection: Connection, cause: Cause) -> Fit | None:
    return next((one for one in connection.fits if one.cause == cause), None)


def cutoff_words(cutoff: tuple[float, float]) -> str:
    low, high = cutoff
    if high - low <= max(5, high / 100):
        return _("about {time}", time=duration(round((low + high) / 2)))
    return _("between {low} and {high}", low=duration(low), high=duration(high))


def time_words(fit: Fit) -> str:
    def clock(seconds: float) -> str:
        day = f"{weekdays('wide')[int(seconds // 86400) % 7]} " if fit.weekly else ""
        return f"{day}{int(seconds // 3600) % 24:02}:{int(seconds // 60) % 60:02}"

    start = fit.seconds or 0
    return _("between {low} and {high}", low=clock(start), high=clock(start + fit.window_seconds))


def why(connection: Connection) -> str:
    fit = fit_of(connection, connection.cause)
    if connection.cause == "idle_timeout" and connection.cutoff_seconds:
        return _(
            "The connection to the database is closed when it goes unused for {cutoff}, and the next edit then fails.",
            cutoff=cutoff_words(connection.cutoff_seconds),
        )
    if connection.cause == "idle_timeout":
        return _("The connection to the database is closed when it goes unused, and the next edit then fails.")
    if connection.cause == "fixed_time" and fit:
        return _(
            "Something regularly ends the connection to the database {when}, and the next edit then fails.",
            when=time_words(fit),
        )
    if connection.cause == "connection_age" and fit:
        return _(
            "The connection to the database is ended at an age of at most {age}, however busy it is.",
            age=duration(fit.seconds),
        )
    if connection.cause == "unrelated":
        return _("No timer explains the failures: not quiet time, the clock, or the connection's age.")
    if connection.cause == "none":
        return ngettext(
            "{n} request was seen to succeed, and none met a dead connection.",
            "{n} requests were seen to succeed, and none met a dead connection.",
            connection.successes,
        )
    return _("There is too little evidence to name a cause.")


def certainty(connection: Connection) -> str:
    if connection.cause in ("undetermined", "none"):
        return _("Not known") if connection.cause == "undetermined" else _("Nothing to explain")
    if connection.database_cuts_first and not connection.also_possible:
        return _("Confirmed")
    fit = fit_of(connection, connection.cause)
    is_thin = connection.failures < PLENTY or (fit and fit.explained and fit.explained < 3 * fit.unexplained)
    return _("Likely") if connection.also_possible or is_thin else _("Strong evidence")


def how_sure(connection: Connection) -> list[str]:
    said = []
    if connection.database_cuts_first:
        said.append(
            _(
                "The database's own log shows that its idle timeout closed the connection in {n} of {all} failures.",
                n=connection.confirmed_by_server,
                all=connection.failures,
            )
        )
    rivals = [cause_name(one) for one in connection.also_possible if one != connection.second_cause]
    if connection.second_cause:
        said.append(_("A second cause, {cause}, explains other failures.", cause=cause_name(connection.second_cause)))
    if rivals and connection.cause != "undetermined":
        said.append(_("The evidence cannot rule out {causes}.", causes=listed(rivals, "or")))
    elif connection.fits and not said and connection.cause != "undetermined":
        said.append(_("No other cause fits the evidence nearly as well."))
    return said


def has_it_stopped(connection: Connection) -> list[str]:
    since = connection.since_last_failure
    if since is None:
        return []
    if connection.stopped_after:
        return [
            _(
                "The failures stopped after {time}. Since then {n} risky quiet spells have passed safely; at the "
                "earlier "
                "rate, the chance of that is {odds}.",
                time=connection.stopped_after,
                n=since.risky_gaps,
                odds=odds(since.chance),
            )
        ]
    if since.risky_gaps:
        return [
            _(
                "Risky quiet spells passed since the last failure: {n}. That is too few to show a fix.",
                n=since.risky_gaps,
            )
        ]
    return [_("No risky quiet spell has passed since the last failure, so the calm since then proves nothing.")]


def next_experiment(diagnosis: Diagnosis) -> str:
    lead = diagnosis.lead
    causes = {lead.cause, *lead.also_possible}
    if not diagnosis.connections:
        return _("Give the log of Logstash or of the application: only it shows which operations failed.")
    if any(stall.end is None for stall in diagnosis.stalls):
        return _("Mend the error that makes the polls fail, then run `idlegap audit`.")
    if lead.edits_doubt and lead.edits_doubt.could_hide_damage:
        return _("Give the edits' time zone, or a table that holds every edit, and diagnose again.")
    if not lead.successes:
        return _(
            "Give a source of successful lookups: Logstash's INFO log with a column watermark, a table of edit times "
            "(--edits), or a success pattern in case.toml."
        )
    if lead.cause == "none":
        return _("Run `idlegap drill` on staging to see whether a longer gap than these would fail.")
    if lead.cause == "undetermined":
        return _("Collect more days of logs, add the database's error log, or run `idlegap probe`.")
    if {"idle_timeout", "fixed_time"} <= causes:
        return _(
            "To tell an idle timeout from a fixed time, run `idlegap probe` in the daytime with an idle time above the "
            "cut-off: only an idle timeout cuts it. The database's error log can settle it too."
        )
    if "connection_age" in causes:
        return _(
            "Keep one connection busy every minute for a day: only an age limit or a fixed time cuts it, and its age "
            "tells which."
        )
    if lead.cause == "fixed_time":
        return _("Look for a backup, restart or firewall reload at that time.")
    if lead.cause == "unrelated":
        return _("Look for restarts, failovers, deployments and killed sessions at the times of the failures.")
    if not lead.database_cuts_first:
        return _("Run `idlegap probe` from the client's machine to see whether the database or the network cuts first.")
    return _("Run `idlegap review` for the settings that prevent it, and `idlegap drill` before and after the change.")


def busiest_hours(times: list[datetime]) -> tuple[str, int]:
    """The two hours in a row that hold the most, and how many."""
    counts = [sum(one.hour in (hour, (hour + 1) % 24) for one in times) for hour in range(24)]
    start = max(range(24), key=lambda hour: (counts[hour], any(one.hour == hour for one in times)))
    low, high = f"{start:02}:00", f"{(start + 2) % 24:02}:00"
    return _("between {low} and {high}", low=low, high=high), counts[start]
