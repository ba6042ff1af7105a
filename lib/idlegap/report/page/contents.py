"""The analysts' side of a report: its table of contents, the header of each page, and the saved trials."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from idlegap.connections.probe.display import probe_summary
from idlegap.core.display.blocks import Block, Claim, Claims, Grid, Heading, Link, Title, Verdict
from idlegap.core.display.language import _, period_text, translate_case_text
from idlegap.core.display.render import status_label
from idlegap.core.period import Period
from idlegap.core.status import Status
from idlegap.drills.display import drill_summary, lab_summary
from idlegap.drills.result import Drill, Experiments
from idlegap.drills.service import display as service
from idlegap.drills.service.result import ServiceDrill

EVIDENCE_PAGE, INDEX_PAGE, TRIALS_PAGE = "evidence.html", "index.html", "trials.html"


@dataclass(frozen=True)
class Headline:
    """One notebook's verdict, as the table of contents and the notebook's page show it."""

    check: str
    notebook: str
    text: str  # empty if the notebook gave no verdict
    status: Status

    @property
    def words(self) -> str:
        """The verdict's text, or a notice that the notebook could not be completed."""
        return self.text or _("This notebook could not be completed.")


def question_of(check: str) -> str:
    return {
        "diagnose": _("When does it fail, and why?"),
        "audit": _("Which products are damaged?"),
        "review": _("What closes each connection, and is it protected?"),
        "watermark": _("Which changes does the poller lose?"),
        "compare": _("Do the old and the new query agree?"),
        "weekly": _("The page for leadership"),
        "trials": _("Drills, probes and the lab"),
    }[check]


def _subtitle(name: str, period: Period) -> str:
    return " · ".join(filter(None, (translate_case_text(name), period_text(period))))


def page_header(name: str, period: Period) -> list[Block]:
    return [
        Link(_("← The report"), "../report.html"),
        Link(_("← All the evidence"), INDEX_PAGE),
        _subtitle(name, period),
    ]


def later_notice(check: str, later: Sequence[str]) -> list[Block]:
    """Return a warning if the check describes a later time than the report's period."""
    if check not in later:
        return []
    return [
        Claims(
            [Claim(_("Later: this check shows how things stood after the period, and not during it."))], has_a_lead=True
        )
    ]


def opening(headline: Headline, name: str, period: Period, later: Sequence[str]) -> list[Block]:
    """Return the top of a notebook's page: a link to the contents, the period, and the verdict."""
    return [*page_header(name, period), *later_notice(headline.check, later), Verdict(headline.words, headline.status)]


def _dated(heading: str, time: datetime, period: Period) -> Heading:
    return Heading(_("Later: {heading}", heading=heading) if time >= period.end else heading)


def trials(experiments: Experiments, name: str, period: Period) -> list[Block]:
    """Return the page of saved drills and probes, the latest first, and the last lab run."""
    blocks: list[Block] = [
        *page_header(name, period),
        Title(question_of("trials"), _("All that the workspace has saved.")),
    ]
    drills: list[Drill | ServiceDrill] = [*experiments.drills, *experiments.service_drills]
    for drill in sorted(drills, key=lambda drill: drill.time, reverse=True):
        place = translate_case_text(drill.environment) or _("environment not named")
        blocks += [_dated(_("Drill, {time} ({place})", time=drill.time, place=place), drill.time, period)]
        blocks += (
            drill_summary(drill) if isinstance(drill, Drill) else [*service.summary(drill), *service.limits(drill)]
        )
    for probe in reversed(experiments.probes):
        heading = _(
            "Probe, {time} ({place})", time=probe.time, place=translate_case_text(probe.connection) or probe.protocol
        )
        blocks += [_dated(heading, probe.time, period), *probe_summary(probe)]
    for lab in experiments.labs[-1:]:
        blocks += [_dated(_("The lab"), lab.time, period), *lab_summary(lab)]
    return blocks if any((drills, experiments.probes, experiments.labs)) else [*blocks, _("None.")]


def _file_descriptions() -> dict[str, str]:
    return {
        "failures.csv": _("Every failure in the logs"),
        "rejected.csv": _("Documents that the index refused"),
        "incidents.csv": _("What staff fixed by hand"),
        "damage.csv": _("Products that are damaged or pending"),
        "repair.sql": _("The repair plan, to read and then run"),
        "repair-deletes.ndjson": _("The plan's deletes"),
        "undo.ndjson": _("Puts back what the plan deletes"),
        "left-out.csv": _("What the plan leaves out, and why"),
        "reindex.txt": _("The products to index again, one key on each line"),
        "connections.csv": _("Every connection"),
        "fix.patch": _("The changes to the settings"),
        "differences.csv": _("Where the queries differ"),
        "results.json": _("Every finding, for programs"),
    }


def index(
    headlines: Sequence[Headline],
    files: Sequence[str],
    name: str,
    period: Period,
    later: Sequence[str],
) -> list[Block]:
    """Return the table of contents."""
    pages = {headline.check: f"{headline.notebook}.html" for headline in headlines}
    notebooks: list[Sequence[str | Link]] = [
        (
            Link(question_of(headline.check), pages[headline.check]),
            status_label(headline.status),
            _("Later: {heading}", heading=headline.words) if headline.check in later else headline.words,
            Link(".ipynb", f"{headline.notebook}.ipynb"),
        )
        for headline in headlines
    ]
    has_finished = bool(headlines[-1].text)  # results.json is written last, and marks a finished run
    listed = [
        (Link(file, file), description)
        for file, description in _file_descriptions().items()
        if file in files or (file == "results.json" and has_finished)
    ]
    return [
        Link(_("← The report"), "../report.html"),
        Title(_("The evidence"), _subtitle(name, period)),
        Verdict(headlines[-1].words, headlines[-1].status),
        *([Link(_("Tables and charts"), EVIDENCE_PAGE)] if has_finished else ()),
        Heading(_("Notebooks")),
        Grid((_("Question"), _("Status"), _("Verdict"), ""), notebooks),
        Link(question_of("trials"), TRIALS_PAGE),
        Heading(_("Files")),
        Grid((_("File"), _("What it holds")), listed) if listed else _("None."),
    ]
