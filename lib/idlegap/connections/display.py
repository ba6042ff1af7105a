"""Builds the table of connections and the chart of their timers."""

from collections.abc import Sequence

from idlegap.causes.display.words import cutoff_words
from idlegap.connections import timer_axes
from idlegap.connections.result import ConnectionStatus, Cut
from idlegap.core.display.blocks import Block, Chart, Note, grid
from idlegap.core.display.language import N_, _, duration, listed, translate_case_text
from idlegap.core.timers import Timer

_SYSTEMS = {"mysql": "MySQL", "postgres": "PostgreSQL", "redis": "Redis", "http": "HTTP", "tsql": "SQL Server"}
_WORST_FIRST = ("no", "unknown", "likely", "yes")
CUTTERS = {
    "database": N_("The database"),
    "server": N_("The server"),
    "network": N_("Something on the way"),
    "unknown": N_("The server or a proxy"),
}
MAX_CHART_ROWS = 30  # keeps the chart to a readable height


def name_of(row: ConnectionStatus) -> str:
    """Return the connection's name from the case, or a generic name based on its protocol."""
    if row.name:
        return translate_case_text(row.name)
    if row.protocol == "http":
        return _("Connection to the web server")
    if row.protocol == "redis":
        return _("Connection to {system}", system=_SYSTEMS[row.protocol])
    system = f" ({_SYSTEMS[row.protocol]})" if row.protocol in _SYSTEMS else ""
    return _("Connection to the database") + system


def _who(timer: Timer) -> str:
    if timer.is_server_limit:
        return _("The server") if timer.kind == "server" else _("The database")
    return translate_case_text(timer.who)


def who_cuts(cut: Cut) -> str:
    """Return the text for the "Who cuts first" column."""
    if cut.cuts_first:
        return listed(dict.fromkeys(map(_who, cut.cuts_first)), "or")
    if cut.cutoff_seconds is None:
        return _("Nothing seen") if cut.survived_seconds else _("Not known")
    return _(CUTTERS[cut.cut_by]) if cut.cut_by else _("Not known")


def after_how_long(cut: Cut) -> str:
    """Return the text for the "After" column: an exact time, a range, or a bound."""
    if cut.cutoff_seconds is None:
        return _("over {time}", time=duration(cut.survived_seconds)) if cut.survived_seconds else "–"
    low, high = cut.cutoff_seconds
    if low == high:
        return duration(high)
    return cutoff_words(cut.cutoff_seconds) if low else _("at most {time}", time=duration(high))


def guard_text(row: ConnectionStatus) -> str:
    """Return the text for the "Guard" column."""
    guard = row.guard
    if guard is None:
        return _("None") if row.in_time == "no" else _("Not known")
    time = duration(guard.seconds)
    if guard.kind == "validation":
        return _("Checked after {time} idle", time=time) if guard.seconds else _("Checked before each use")
    if guard.kind == "pool_keepalive":
        return _("Kept awake every {time}", time=time)
    return _("Renewed within {time}", time=time) if guard.seconds else _("New for each request")


def in_time_text(row: ConnectionStatus) -> str:
    """Return the text for the "In time?" column."""
    return {"yes": _("Yes"), "likely": _("Yes, on paper"), "no": _("No"), "unknown": _("Not known")}[row.in_time]


def how_we_know(cut: Cut) -> str:
    """Return the text for the "How we know" column."""
    day = cut.known_at.date() if cut.known_at else None
    if cut.measured_by == "probe":
        return _("Tested on {day}", day=day)
    if cut.measured_by == "logs":
        return _("Logs up to {day}", day=day)
    return {
        "server": _("The server said so on {day}", day=day),
        "configured": _("Today's settings"),
        "default": _("The maker's default"),
    }.get(cut.known_from or "", _("Unmeasured"))


def worst_first(rows: Sequence[ConnectionStatus]) -> list[ConnectionStatus]:
    return sorted(rows, key=lambda row: _WORST_FIRST.index(row.in_time))


def table(rows: Sequence[ConnectionStatus]) -> list[Block]:
    """Return the table of connections, worst first.

    It names no file and no address, so it can be shown to leadership.
    """
    has_owners = any(row.owner for row in rows)
    headers = [_("Connection"), _("In time?"), _("Who cuts first"), _("After"), _("Guard"), _("How we know")]
    cells = (
        [
            name_of(row),
            *([translate_case_text(row.owner) or None] if has_owners else []),
            *(in_time_text(row), who_cuts(row.cut), after_how_long(row.cut), guard_text(row), how_we_know(row.cut)),
        ]
        for row in worst_first(rows)
    )
    if has_owners:
        headers.insert(1, _("Owner"))
    meaning = _(
        "A guard is the setting that checks or replaces an idle connection. It is in time if it acts before the cut."
    )
    if any(row.in_time == "likely" for row in rows):
        meaning += " " + _("“On paper” means that nothing was measured.")
    return [*grid(headers, cells, most=len(rows)), Note(meaning)] if rows else []


def summary_line(rows: Sequence[ConnectionStatus]) -> str:
    """Return a one-line summary of how many connections are guarded in time."""
    if len(rows) == 1:
        return {
            "yes": _("The connection's guard acts before the cut."),
            "likely": _("By the settings, the connection's guard acts before the cut. Nothing was measured."),
            "no": _("No guard protects the connection before it is cut."),
            "unknown": _("It is not known whether a guard protects the connection before it is cut."),
        }[rows[0].in_time]
    states = [row.in_time for row in rows]
    return _(
        "Of the {all} connections, a guard protects {safe} in time, and is absent or too late for {late}. "
        "For {unknown}, it is not known.",
        all=len(rows),
        safe=states.count("yes") + states.count("likely"),
        late=states.count("no"),
        unknown=states.count("unknown"),
    )


def details(rows: Sequence[ConnectionStatus]) -> list[Block]:
    """Return a table for analysts that lists each timer, its role, and where it is set."""
    sources = {"server": _("the server's answer"), "default": _("the default"), "configured": _("the case file")}

    def role(timer: Timer, cut: Cut) -> str:
        if timer in cut.ruled_out:
            return _("ruled out")
        if timer.cuts and any(timer.seconds == first.seconds for first in cut.cuts_first):
            return _("cuts first")
        return _("cuts later") if timer.cuts else _("guards")

    cells = [
        (
            name_of(row),
            timer.name,
            duration(timer.seconds),
            role(timer, row.cut),
            timer.place or sources[timer.known_from],
        )
        for row in worst_first(rows)
        for timer in (*row.cut.timers, *filter(None, [row.guard]))
    ]
    return grid((_("Connection"), _("Timer"), _("After"), _("Role"), _("Where")), cells, most=len(cells))


def connections_chart(rows: Sequence[ConnectionStatus]) -> Chart | None:
    """Return a chart of each connection's guard and cuts, or None if there is nothing to draw."""
    shown = worst_first(rows)[:MAX_CHART_ROWS]
    if not any(row.cut.cutoff_seconds or row.guard for row in shown):
        return None
    timer_rows = [
        timer_axes.TimerRow(
            name=name_of(row),
            cutoff=row.cut.cutoff_seconds,
            label=f"{who_cuts(row.cut)}, {after_how_long(row.cut)}" if row.cut.known_from else _("Unmeasured"),
            later=[timer.seconds for timer in row.cut.timers if timer not in (*row.cut.cuts_first, *row.cut.ruled_out)],
            guard=row.guard.seconds if row.guard else None,
        )
        for row in shown
    ]
    title = _("A guard must come before the first cut")
    return Chart(
        title,
        f"{title}. {summary_line(rows)}",
        lambda ax: timer_axes.draw_timers(ax, timer_rows),
        1 + 0.48 * len(timer_rows),
    )
