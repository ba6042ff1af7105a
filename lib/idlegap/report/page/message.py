"""The report as a message. It gives the page's three answers, so that nobody has to open anything."""

from idlegap.core.case import Case
from idlegap.core.display.blocks import Block, Heading, KeyFigures, Note
from idlegap.core.display.language import _, case_title, translate_case_text, using_case_language
from idlegap.core.display.render import UNWRAPPED, as_html, as_text, status_label
from idlegap.io.delivery import Message
from idlegap.report.page.customers import label
from idlegap.report.page.notes import definition
from idlegap.report.page.outline import OUTLINE, title, unfinished_text
from idlegap.report.result import Week

THREE_ANSWERS = ("customers", "fix", "decisions")


def report_message(case: Case, week: Week) -> Message:
    with using_case_language(case):
        blocks: list[Block] = [title(week)]
        for section in (section for section in OUTLINE if section.anchor in THREE_ANSWERS):
            blocks += [Heading(_(section.heading)), *section.blocks(week)]
        answers = [block for block in blocks if not isinstance(block, KeyFigures)]
        figures = [block for block in blocks if isinstance(block, KeyFigures)]
        cause = next(section for section in OUTLINE if section.anchor == "cause")
        why = [Heading(_(cause.heading)), *content] if (content := cause.blocks(week)) else []
        mail = [*answers, *why, *([Heading(_("Key figures")), *figures] if figures else ()), Note(definition(week))]
        environment = translate_case_text(case.environment)
        return Message(
            subject=f"{case_title(case.name)} {week.entry.period.name}: {label(week)}",
            text=as_text(answers, environment, UNWRAPPED),
            html=as_html(mail, environment, "mail.html"),
        )


def failure_message(case: Case) -> Message:
    """Return a notice that the report failed. The reason may name hosts and files, so it is left out."""
    with using_case_language(case):
        return Message(f"{case_title(case.name)}: {status_label('not_proved')}", unfinished_text(failed=True))
