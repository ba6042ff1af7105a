"""The evidence page: each section's claims above the tables that hold their figures, and then each check's findings."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from idlegap.audit import display as audit
from idlegap.causes.display import sections as diagnosis
from idlegap.compare import display as comparison
from idlegap.core.display.blocks import (
    Block,
    Cell,
    Claim,
    Claims,
    Decisions,
    Evidence,
    Grid,
    Heading,
    Link,
    Marked,
    Title,
    Verdict,
    figures_in,
)
from idlegap.core.display.language import _
from idlegap.drills.display import proof_summary
from idlegap.report.page.claims import SOURCES, evidence_on
from idlegap.report.page.contents import later_notice, page_header, question_of
from idlegap.report.page.outline import OUTLINE, Section
from idlegap.report.result import Week
from idlegap.review import display as review
from idlegap.review.watermark import display as watermark


@dataclass(frozen=True)
class _Details:
    """The sections of a check's result that the page ends with, and the check's files."""

    sections: Mapping[str, Callable[[Any], list[Block]]]
    names: tuple[str, ...]
    files: tuple[str, ...] = ()


_DETAILS = {
    "diagnose": _Details(
        diagnosis.SECTIONS,
        ("summary", "failures", "causes", "model_check", "when", "idle_gaps", "fixed_by_hand", "limits", "next_step"),
        ("failures.csv",),
    ),
    "audit": _Details(
        audit.SECTIONS,
        ("summary", "products", "healed", "limits", "next_step"),
        ("damage.csv", "repair.sql", "repair-deletes.ndjson", "undo.ndjson", "reindex.txt", "left-out.csv"),
    ),
    "review": _Details(review.SECTIONS, ("summary", "connections", "timers", "findings", "limits"), ("fix.patch",)),
    "watermark": _Details(watermark.SECTIONS, ("summary", "margins")),
    "compare": _Details(comparison.SECTIONS, ("summary", "differences", "watermarks"), ("differences.csv",)),
}


def _claims_in(blocks: Iterable[Block]) -> Iterator[Claim]:
    for block in blocks:
        if isinstance(block, Verdict | Claims):
            yield from block.claims
        elif isinstance(block, Decisions):
            for decision in block.decisions:
                yield from (replace(reason, text=reason.text or decision.action) for reason in decision.reasons)


def _marked(block: Block, figures: set[str]) -> Block:
    """Highlight the cells of a table that hold nothing but figures of the claims."""

    def mark(cell: Cell) -> Cell:
        is_claimed = isinstance(cell, str) and set() < figures_in(cell) <= figures
        return Marked("", str(cell), "") if is_claimed else cell

    return replace(block, rows=[list(map(mark, row)) for row in block.rows]) if isinstance(block, Grid) else block


def _section(week: Week, section: Section, content: list[Block]) -> list[Block]:
    """Return the evidence for one section of the report."""
    by_evidence: dict[Evidence, list[Claim]] = {}
    for claim in _claims_in(content):
        if claim.evidence:
            by_evidence.setdefault(claim.evidence, []).append(claim)
    for topic in section.behind:
        by_evidence.setdefault(evidence_on(week, topic), [])
    blocks: list[Block] = []
    for evidence, claims in by_evidence.items():
        figures = {figure for claim in claims for figure in claim.figures}
        quoted = Claims([Claim(_("“{name}”", name=" ".join(claim.text for claim in claims)))] if claims else [], True)
        blocks += [quoted, *(_marked(table, figures) for table in evidence.tables())]
    checks = dict.fromkeys(
        source.details for topic, source in SOURCES.items() if evidence_on(week, topic) in by_evidence
    )
    links = [Link(question_of(check), f"#{check}") for check in checks if check and getattr(week.findings, check)]
    heading = Heading(_(section.heading), section.anchor, Link(_("← The report"), "../report.html"))
    return [heading, *([block for block in blocks if block] or [_("None.")]), *links]


def _details(week: Week, check: str, files: list[str]) -> list[Block]:
    details, finding = _DETAILS[check], getattr(week.findings, check)
    if finding is None:
        return []
    blocks = [block for name in details.names for block in details.sections[name](finding) if block]
    links = [Link(file, file) for file in details.files if file in files]
    return [Heading(question_of(check), check), *later_notice(check, week.later), *blocks, *links]


def evidence_page(week: Week, files: list[str]) -> list[Block]:
    """Return the page. `files` names the files that the report wrote beside it."""
    blocks: list[Block] = [
        *page_header(week.name, week.entry.period),
        Title(_("Tables and charts"), _("Each section of the report has the tables behind its figures here.")),
    ]
    for section in OUTLINE:
        if content := section.blocks(week):
            blocks += _section(week, section, content)
    blocks.append(Title(_("The findings in detail"), _("These cover all the logs, and not only the report's period.")))
    blocks += [block for check in _DETAILS for block in _details(week, check, files)]
    if week.proof.before or week.proof.after:
        blocks += [Heading(question_of("trials")), *proof_summary(week.proof)]
    return blocks
