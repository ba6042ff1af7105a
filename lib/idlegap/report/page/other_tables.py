"""The evidence for the page's claims about settings, tests and the report itself."""

import xxhash

from idlegap.connections.display import in_time_text
from idlegap.core.display.blocks import Block, facts_grid, grid
from idlegap.core.display.language import _, long_date, translate_case_text
from idlegap.drills.display import shortened_timeout_text
from idlegap.report.concerns import settings_to_correct
from idlegap.report.page.connections import connection_table
from idlegap.report.result import Week


def _yes_or_no(answer: bool | None) -> str:
    return {True: _("Yes"), False: _("No"), None: _("Not known")}[answer]


def connections(week: Week) -> list[Block]:
    rows = week.connections
    states = {row.in_time: in_time_text(row) for row in rows}
    counts = (
        (words, sum(row.in_time == state for row in rows), len(week.listed_connections(state)))
        for state, words in states.items()
    )
    counted = grid((_("Protected"), _("Connections"), "case.toml"), counts)
    return [connection_table(week, len(rows)), *counted] if rows else []


def settings(week: Week) -> list[Block]:
    review = week.findings.review
    if review is None:
        return []
    places = [(one.rule, f"{place.file}:{place.line}", place.fix) for one in review.findings for place in one.places]
    facts = [
        (_("Mistakes in the settings"), sum(len(finding.places) for finding in settings_to_correct(week))),
        (_("A failed update erases nothing"), _yes_or_no(review.keeps_old_document) if review.pipelines else None),
    ]
    return [*facts_grid(facts), *grid((_("Rule"), _("Where"), _("Fix")), places)]


def missed_edits(week: Week) -> list[Block]:
    study = week.findings.watermark
    return facts_grid([(_("Missed edits"), study.in_use.lost)]) if study and study.changes and study.in_use else []


def queries(week: Week) -> list[Block]:
    compared = week.findings.compare
    return facts_grid([(_("Do the old and the new query agree?"), _yes_or_no(compared.identical))]) if compared else []


def tests(week: Week) -> list[Block]:
    proof = week.proof
    outcomes = {"failed": _("Failed"), "passed": _("Passed"), "void": _("Void")}
    rows = (
        (long_date(one.time), one.time, translate_case_text(one.environment), outcomes[one.outcome], note)
        for one, note in ((proof.before, ""), (proof.after, shortened_timeout_text(proof)))
        if one
    )
    return grid((_("Tests"), _("When"), _("Where"), _("Result"), ""), rows)


def risks(week: Week) -> list[Block]:
    rows = (
        (long_date(one.day), translate_case_text(one.risk), translate_case_text(one.reason)) for one in week.accepted
    )
    return grid((_("When"), _("What"), _("Why")), rows)


def data_reference(week: Week) -> str:
    """Return one fingerprint of all the inputs. The page cannot list them, since a file's name may reveal a host."""
    found = week.findings
    checks = (found.diagnose, found.audit, found.compare, found.review, found.watermark)
    fingerprints = sorted({source.fingerprint for check in checks if check for source in check.inputs})
    return xxhash.xxh3_64_hexdigest(" ".join(fingerprints).encode())[:12]


def inputs(week: Week) -> list[Block]:
    audit = week.findings.audit
    return facts_grid(
        [
            (_("Time zone"), week.timezone),
            *week.versions.items(),
            (_("Data reference"), data_reference(week)),
            (_("Search was checked on"), long_date(audit.as_of) if audit and audit.as_of else None),
            (_("Products wrong in search"), len(audit.damaged_products) if audit else None),
        ]
    )
