"""The evidence page: the tables and charts that the report's sentences link to."""

from collections.abc import Callable, Mapping
from typing import Any

from idlegap.audit import display as audit
from idlegap.causes.display import sections as diagnosis
from idlegap.compare import display as comparison
from idlegap.core.display.blocks import Block, Heading, Link, Title
from idlegap.core.display.language import _
from idlegap.drills.display import proof_summary
from idlegap.report.page.contents import later_notice, page_header
from idlegap.report.page.links import EVIDENCE, Evidence, has_evidence
from idlegap.report.result import Week
from idlegap.review import display as review
from idlegap.review.watermark import display as watermark

# The sections of its check's result that each part of the page shows.
_SHOWS: dict[Evidence, tuple[Mapping[str, Callable[[Any], list[Block]]], tuple[str, ...]]] = {
    "logs": (diagnosis.SECTIONS, ("summary", "limits", "next_step")),
    "failures": (diagnosis.SECTIONS, ("failures",)),
    "cause": (diagnosis.SECTIONS, ("causes", "model_check")),
    "timing": (diagnosis.SECTIONS, ("when", "idle_gaps")),
    "by-hand": (diagnosis.SECTIONS, ("fixed_by_hand",)),
    "products": (audit.SECTIONS, ("summary", "products", "healed", "limits")),
    "repair": (audit.SECTIONS, ("next_step",)),
    "connections": (review.SECTIONS, ("connections", "timers")),
    "settings": (review.SECTIONS, ("summary", "findings", "limits")),
    "missed-edits": (watermark.SECTIONS, ("summary", "margins")),
    "queries": (comparison.SECTIONS, ("summary", "differences", "watermarks")),
}
_FILES: dict[Evidence, tuple[str, ...]] = {
    "failures": ("failures.csv",),
    "products": ("damage.csv",),
    "repair": ("repair.sql", "repair-deletes.ndjson", "undo.ndjson", "reindex.txt", "left-out.csv"),
    "settings": ("fix.patch",),
    "queries": ("differences.csv",),
}


def _section(week: Week, evidence: Evidence, files: list[str]) -> list[Block]:
    title, check = EVIDENCE[evidence]
    if check is None:
        return [Heading(_(title), evidence), *proof_summary(week.proof)]
    sections, names = _SHOWS[evidence]
    blocks = [block for name in names for block in sections[name](getattr(week.findings, check)) if block]
    links = [Link(file, file) for file in _FILES.get(evidence, ()) if file in files]
    return [Heading(_(title), evidence), *later_notice(check, week.later), *(blocks or [_("None.")]), *links]


def evidence_page(week: Week, files: list[str]) -> list[Block]:
    """Return the page. `files` names the files that the report wrote beside it."""
    sections = (_section(week, evidence, files) for evidence in EVIDENCE if has_evidence(week, evidence))
    return [
        *page_header(week.name, week.entry.period),
        Title(_("Tables and charts"), _("Each link in the report leads to one of these sections.")),
        *(block for section in sections for block in section),
    ]
