"""Says of each connection what closes it, and whether it is protected."""

from idlegap.connections.display import name_of, who_cuts, worst_first
from idlegap.connections.result import ConnectionStatus
from idlegap.core.display.blocks import Flag, Grid
from idlegap.core.display.language import _
from idlegap.report.page.words import range_in_words, time_in_words
from idlegap.report.result import Week


def closed_after(who: str, cutoff_seconds: tuple[float, float]) -> str:
    return _("{who} closes the connection after {time} without use.", who=who, time=range_in_words(*cutoff_seconds))


def how_it_is_closed(row: ConnectionStatus) -> str:
    cut = row.cut
    if cut.cutoff_seconds:
        return closed_after(who_cuts(cut) if cut.cuts_first or cut.cut_by else _("Something"), cut.cutoff_seconds)
    if cut.survived_seconds:
        return _("It stayed open for {time} without use in a test.", time=time_in_words(cut.survived_seconds))
    return _("We do not know whether anything closes it.")


def _protection_text(row: ConnectionStatus) -> str:
    if row.in_time == "no":
        return _("Its next use then fails.")
    if row.in_time == "unknown" or row.guard is None:
        return _("We do not know whether that does harm.") if row.cut.cutoff_seconds else ""
    if row.guard.kind == "validation":
        return _("By its settings, our system checks the connection before using it again.")
    return (
        _("By its settings, our system never leaves it unused for that long.")
        if row.guard.kind == "pool_keepalive"
        else _("By its settings, our system replaces it sooner.")
    )


def closing_and_protection(row: ConnectionStatus) -> str:
    return f"{how_it_is_closed(row)} {_protection_text(row)}".strip()


def _safety(row: ConnectionStatus) -> Flag:
    return {
        "yes": Flag(_("Protected"), "clear"),
        "likely": Flag(_("Probably protected"), "clear"),
        "no": Flag(_("Not protected"), "findings"),
        "unknown": Flag(_("Not known"), "not_proved"),
    }[row.in_time]


def connection_table(week: Week, most: int) -> Grid:
    """Return a table of at most so many connections, the worst first."""
    rows = [(name_of(row), _safety(row), closing_and_protection(row)) for row in worst_first(week.connections)[:most]]
    left_out = _("The evidence lists more connections.") if len(week.connections) > most else ""
    return Grid((_("Connection"), _("Status"), _("Why")), rows, left_out, has_sentences=True)
