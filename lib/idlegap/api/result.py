"""What every function of the API returns: a finding that shows itself as text, HTML and JSON."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import msgspec

from idlegap.core.case import Case
from idlegap.core.display.as_json import json_members, to_builtins
from idlegap.core.display.blocks import Block, Chart, Note, Verdict
from idlegap.core.display.charts import CHART_STYLE
from idlegap.core.display.language import _, listed_briefly, using_case_language
from idlegap.core.display.view import VerdictRecord, View
from idlegap.core.errors import IdlegapError, suggest
from idlegap.core.kernel import in_a_notebook
from idlegap.io.database.engines import is_server, server_at
from idlegap.io.write_gate import OutputFolder

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Finding = TypeVar("Finding")
_RUN_IN_A_TERMINAL = ("drill", "proof", "probe", "weekly")  # their advice keeps its command-line options
MOST_SOURCES_NAMED = 10


def _sources_note(names: list[str]) -> list[Block]:
    return [Note(_("Sources: {sources}.", sources=listed_briefly(names, MOST_SOURCES_NAMED)))] if names else []


class Result(Generic[Finding]):
    """The result of one check. As the last line of a cell, it displays its verdict.

    Attributes:
        finding: The result's data. Its fields are the keys of the JSON, which docs/reference.md describes.
        case: The settings that the check ran with.
        sections: The names that `show` accepts.
    """

    def __init__(
        self,
        name: str,
        finding: Finding,
        case: Case,
        sections: Mapping[str, Callable[[Finding], list[Block]]],
        brief: Callable[[Finding], list[Block]] | None = None,
    ) -> None:
        self._brief = brief
        self.name, self.finding, self.case, self.sections = name, finding, case, sections

    def show(self, *names: str) -> View:
        """Display these sections, such as `show("causes", "limits")`. With no names, display all of them.

        `list(result.sections)` gives the names.
        """
        for name in names:
            if name not in self.sections:
                raise IdlegapError(f"There is no section '{name}'. {suggest(name, self.sections)}")
        check = "" if self.name in _RUN_IN_A_TERMINAL else self.name
        return View(self.case, lambda: self._blocks(names or tuple(self.sections)), check)

    def _blocks(self, names: tuple[str, ...]) -> list[Block]:
        blocks = [block for name in names for block in self.sections[name](self.finding) if block]
        return blocks or [_("None.")]

    def __repr__(self) -> str:
        return repr(self._verdict())

    def __str__(self) -> str:
        return repr(self.show(*(name for name in self.sections if name != "inputs")))

    def brief(self) -> str:
        """Return the text that the command prints without `--verbose`."""
        if (brief := self._brief) is None:
            return str(self)
        return repr(
            View(self.case, lambda: [*brief(self.finding), _("For the tables and the details, add --verbose.")])
        )

    def _repr_html_(self) -> str:
        return self._verdict()._repr_html_()

    def _source_names(self) -> list[str]:
        """Return the names of what the check read."""
        names = [one.name for one in getattr(self.finding, "inputs", ())]
        has_a_query = any(name.lower().endswith(".sql") for name in names)
        return [*self._database(), *names] if has_a_query else names

    def _database(self) -> list[str]:
        url = self.case.database.url
        return [str(server_at(url)) if is_server(url) else url] if url else []

    def _verdict(self) -> View:
        """Return the summary, with the sources that it is about."""
        summary, names = self.show("summary"), list(dict.fromkeys(self._source_names()))
        return replace(summary, blocks=lambda: [*summary.blocks(), *_sources_note(names)])

    def to_dict(self) -> dict[str, Any]:
        """Return the result as a dictionary, with the same keys as the command's `--json`."""
        with using_case_language(self.case):
            return dict(to_builtins(self._as_json()))

    def _as_json(self) -> dict[str, Any]:
        return json_members(self.finding)

    def to_json(self) -> str:
        """Return the result as JSON text, as the command's `--json` prints it."""
        with using_case_language(self.case):
            return msgspec.json.format(msgspec.json.encode(self._as_json()), indent=1).decode()

    def files(self) -> dict[str, str]:
        """Return the name and the text of each file that `save` would write."""
        return {}

    def save(self, folder: str | Path) -> None:
        """Write the result's files into a folder, as the command's `--out` does. `files()` says what they are.

        In a notebook, the path starts from the workspace, and the files are listed. Raises IdlegapError if that would
        replace a file that idlegap did not write, or an edited one. Nothing is written then.
        """
        path = self.case.path(str(folder)) if in_a_notebook() else Path(folder)
        names = self._write(path)
        if in_a_notebook():
            print(f"Saved in {path.absolute()}: {', '.join(names)}." if names else "This result has no files.")

    def _write(self, folder: Path) -> list[str]:
        files = self.files()
        OutputFolder(folder, getattr(self.finding, "inputs", ())).write(files)
        return list(files)

    def record(self) -> VerdictRecord:
        """Hand the result to the weekly report.

        `idlegap report` reads it from the cell's output, so this call must be the last line of its cell.
        """
        with using_case_language(self.case):
            text, status = self._headline()
        verdict = {"name": self.name, "text": text, "status": status}
        if self.case.report.output_folder:
            self._write(self.case.report.output_folder)
            # As one text each, since Jupyter is slow to check and to save many small values.
            verdict |= {name: msgspec.json.encode(data).decode() for name, data in self._handed_on().items()}
        return VerdictRecord(verdict)

    def _headline(self) -> tuple[str, str]:
        """Return the text and the status of the verdict."""
        verdict = next(block for block in self._blocks(("summary",)) if isinstance(block, Verdict))
        return verdict.text, verdict.status

    def _handed_on(self) -> dict[str, object]:
        """Return the data that a report takes from this result."""
        return {"finding": self.finding}

    def _plot(self, make: Callable[[Finding], Chart | None], ax: "Axes | None") -> "Axes":
        import matplotlib.pyplot as plt

        with using_case_language(self.case), plt.rc_context(CHART_STYLE):
            chart = make(self.finding)
            if chart is None:
                raise IdlegapError("The evidence holds nothing for this chart.")
            ax = ax or plt.subplots(figsize=(7, chart.height + 1), layout="constrained")[1]
            chart.draw(ax)
            ax.set_title(chart.title, loc="left", pad=24, wrap=True, parse_math=False)
        return ax
