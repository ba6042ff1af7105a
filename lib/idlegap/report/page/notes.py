"""The page's closing sections: the accepted risks, and what was counted."""

from idlegap.core.display.blocks import Block, Claims
from idlegap.core.display.language import _, long_date, ngettext, translate_case_text
from idlegap.report.page.claims import cite
from idlegap.report.page.other_tables import data_reference
from idlegap.report.page.words import this_period
from idlegap.report.result import Accepted, Week


def _accepted(risk: Accepted, week: Week) -> Claims:
    day, study = long_date(risk.day), week.findings.watermark
    if risk.day > week.entry.period.last_day:
        accepted = _("This risk was accepted later, on {day}.", day=day)
    else:
        accepted = _("This risk was accepted on {day}.", day=day)
    claims = cite(week, "risks", translate_case_text(risk.risk), accepted, translate_case_text(risk.reason))
    if risk.topic == "watermark" and study and study.changes and study.in_use:
        lost = ngettext(
            "{n} edit was missed in this way {when}.",
            "{n} edits were missed in this way {when}.",
            study.in_use.lost,
            when=this_period(week),
        )
        claims += cite(week, "missed-edits", lost)
    return Claims(claims)


def accepted_risks(week: Week) -> list[Block]:
    """Return a paragraph for each accepted risk, with what it cost in the period if that is known."""
    return [_accepted(risk, week) for risk in week.accepted]


def definition(week: Week) -> str:
    """Say what it is that the page counts."""
    if week.is_of_a_service:
        return _("A request is one use of the service. Automatic health checks and static files are not counted.")
    return _("When a product is edited in the catalogue, an automatic update copies it to the shop's search.")


def about(week: Week) -> list[Block]:
    """Return what was counted, the versions, and a fingerprint of the inputs."""
    saved = _("Some figures were saved by an earlier report, because they can no longer be measured.")
    made = _(
        "Times are in the {zone} time zone. Made with {versions}. Data reference: {fingerprint}.",
        zone=week.timezone,
        versions=", ".join(f"{name} {version}" for name, version in week.versions.items()),
        fingerprint=data_reference(week),
    )
    sentences = (definition(week), saved if week.uses_saved_figures else "", made)
    return [Claims(cite(week, "inputs", *sentences), is_a_note=True)]
