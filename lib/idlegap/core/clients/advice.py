"""Puts a client's fix into words. Every command that gives a fix uses this."""

from idlegap.core.clients.records import Client
from idlegap.core.clients.table import CLIENTS_BY_NAME
from idlegap.core.display.blocks import Block, Code
from idlegap.core.display.language import _, duration
from idlegap.core.timers import CutKind


def cut_name(cut: CutKind) -> str:
    return {"close": _("Close"), "reset": _("Reset"), "silence": _("Silent drop")}[cut]


def fix_notes(client: Client, cut: CutKind | None) -> list[str]:
    """Return the sentences that say where the fix goes, whether it was tested, and what to beware of."""
    fix = client.fix_for(cut)
    if fix.is_tested:
        tested = _("This fix was tested with the real {client}.", client=client.name)
    else:
        tested = _("This fix was not tested with {client}. Check it with `idlegap drill`.", client=client.name)
    sentences = (
        client.where and _(client.where, name=client.place),
        _("Remove any earlier value of these settings."),
        fix.caution and _(fix.caution),
        tested,
    )
    return [sentence for sentence in sentences if sentence]


def too_short_text(client: Client) -> str:
    """Return the advice for a cut-off that is below the shortest lifetime which the client accepts."""
    return _(
        "{client} accepts no lifetime below {time}. Raise the limit that cuts above that. In a drill, raise "
        "--cut-after.",
        client=client.name,
        time=duration(client.shortest_lifetime),
    )


def _one_fix(client: Client, cut: CutKind | None, cutoff: float, condition: str) -> list[Block]:
    return [
        " ".join(filter(None, (condition and _(condition), _("The fix for {client}:", client=client.name)))),
        Code(client.fix_for(cut).lines(cutoff, client.shortest_lifetime)),
        " ".join(fix_notes(client, cut)),
    ]


def fix_blocks(client: Client, cut: CutKind | None, cutoff: float) -> list[Block]:
    """Return the client's fix for a cut of this kind after `cutoff` idle seconds, and its twin's if it has one."""
    if not client.can_renew_before(cutoff):
        return [too_short_text(client)]
    if not client.twin:
        return _one_fix(client, cut, cutoff, "")
    both = (client, CLIENTS_BY_NAME[client.twin])
    return [block for one in both for block in _one_fix(one, cut, cutoff, one.applies_if)]
