"""The outline of the page for leadership. The page, its evidence and the mail are all made from it.

The only text from users that the page shows is the case's labels, and the products in the period's entry.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from idlegap.core.display.blocks import Block, Heading, Link, Title, Verdict
from idlegap.core.display.language import N_, _, case_title, period_text
from idlegap.report.page.cause import why_it_happened
from idlegap.report.page.claims import Topic
from idlegap.report.page.contents import EVIDENCE_PAGE
from idlegap.report.page.customers import what_customers_saw
from idlegap.report.page.decisions import who_must_do_what
from idlegap.report.page.fix import is_it_fixed
from idlegap.report.page.key_figures import key_figures
from idlegap.report.page.notes import about, accepted_risks
from idlegap.report.page.patterns import patterns
from idlegap.report.page.products import which_products
from idlegap.report.page.questions import five_questions
from idlegap.report.page.story import story
from idlegap.report.result import Week


@dataclass(frozen=True)
class Section:
    """One section of the page. It is left out if it has no content."""

    part: str  # the name that `show` takes in a notebook
    anchor: str  # of its evidence
    heading: str
    content: tuple[Callable[[Week], list[Block]], ...]
    behind: tuple[Topic, ...] = ()  # the evidence for its charts and tables; each sentence brings its own

    def blocks(self, week: Week) -> list[Block]:
        return [block for make in self.content for block in make(week) if block]


OUTLINE = (
    Section("summary", "customers", N_("What did customers see?"), (what_customers_saw, key_figures), ("periods",)),
    Section("summary", "trend", N_("How has it changed?"), (story,), ("periods", "logs", "tests")),
    Section("summary", "fix", N_("Is it fixed?"), (is_it_fixed,), ("logs",)),
    Section("summary", "decisions", N_("Who must do what?"), (who_must_do_what,)),
    Section("summary", "cause", N_("Why did it happen?"), (why_it_happened,)),
    Section("evidence", "pattern", N_("The pattern"), (patterns,), ("pauses", "hours")),
    Section("products", "products", N_("Which products?"), (which_products,), ("product-list",)),
    Section("questions", "questions", N_("What else should a committee know?"), (five_questions,), ("connections",)),
    Section("risks", "risks", N_("Accepted risks"), (accepted_risks,)),
    Section("about", "about", N_("About this report"), (about,)),
)


def title(week: Week) -> Title:
    name = case_title(week.name)
    if week.is_of_a_service:
        return Title(_("{name}: service health report", name=name), period_text(week.entry.period))
    return Title(_("{name}: search health report", name=name), period_text(week.entry.period))


def _part(name: str, week: Week) -> list[Block]:
    """Return the sections of one part, each under its heading, with one link to its evidence."""
    blocks: list[Block] = [title(week)] if name == OUTLINE[0].part else []
    for section in OUTLINE:
        if section.part == name and (content := section.blocks(week)):
            link = Link(_("Evidence"), f"analysis/{EVIDENCE_PAGE}#{section.anchor}")
            blocks += [Heading(_(section.heading), link=link), *content]
    return blocks


SECTIONS: dict[str, Callable[[Week], list[Block]]] = {section.part: partial(_part, section.part) for section in OUTLINE}


def unfinished_text(failed: bool) -> str:
    if failed:
        return _("This report could not be made. It says nothing about the period.")
    return _("This report is not finished: its run is under way, or was stopped. It says nothing about the period.")


def unfinished(name: str, failed: bool) -> list[Block]:
    """Return the placeholder page for a report that is still being made, or that failed."""
    return [Title(case_title(name), ""), Verdict(unfinished_text(failed), "not_proved")]
