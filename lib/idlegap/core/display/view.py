"""The objects that Jupyter displays: a view of some blocks, and a verdict for the report."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from idlegap.core.case import Case
from idlegap.core.display.blocks import Block
from idlegap.core.display.language import translate_case_text, using_case_language
from idlegap.core.display.render import as_html, as_text, stylesheet
from idlegap.core.notebook_terms import using_notebook_terms

VERDICT_MEDIA_TYPE = "application/vnd.idlegap.verdict+json"


@dataclass(frozen=True, repr=False)
class View:
    """Blocks that display as HTML in Jupyter and as text elsewhere, in the case's language."""

    case: Case
    blocks: Callable[[], list[Block]]
    check: str = ""  # if set, Jupyter shows that check's advice in Python, and not as command-line options

    def __repr__(self) -> str:
        with using_case_language(self.case):
            return as_text(self.blocks(), translate_case_text(self.case.environment))

    def _repr_html_(self) -> str:
        with using_case_language(self.case), using_notebook_terms(self.check):
            return f"<style>{stylesheet()}</style>{as_html(self.blocks(), translate_case_text(self.case.environment))}"


@dataclass(frozen=True, repr=False)
class VerdictRecord:
    """A notebook's verdict as an invisible cell output, which the report collects."""

    verdict: dict[str, str]

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        return {VERDICT_MEDIA_TYPE: self.verdict, "text/plain": ""}
