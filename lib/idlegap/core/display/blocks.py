"""The building blocks of a page. A plain `str` is a paragraph.

Blocks hold unescaped text, which the HTML template escapes. The template selects on their class names.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from idlegap.core.display.language import _, ngettext, shown
from idlegap.core.inputs import Input
from idlegap.core.status import Status

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_CELL_LENGTH = 400  # so that one long value does not swamp its table


@dataclass(frozen=True)
class Title:
    """The title of a page."""

    text: str
    subtitle: str


@dataclass(frozen=True)
class Link:
    """A link to another file of the report."""

    text: str
    address: str  # a file name that idlegap chose, never text from the user


@dataclass(frozen=True)
class Heading:
    """The heading of a section."""

    text: str
    anchor: str = ""  # lets a link lead to the section
    link: Link | None = None  # to the section's evidence


@dataclass(frozen=True)
class Evidence:
    """The tables behind some claims. They are built only for the evidence page."""

    topic: str
    tables: Callable[[], Sequence["Block"]] = field(compare=False)


@dataclass(frozen=True)
class Claim:
    """One or more sentences, with the tables in which each of their figures stands."""

    text: str
    evidence: Evidence | None = None

    @property
    def figures(self) -> set[str]:
        return figures_in(self.text)


@dataclass(frozen=True)
class Claims:
    """A paragraph of claims."""

    claims: Sequence[Claim]
    has_a_lead: bool = False  # the first claim is in bold
    is_a_note: bool = False

    def __bool__(self) -> bool:
        return bool(self.claims)


@dataclass(frozen=True)
class Verdict:
    """A result's conclusion, highlighted according to its status."""

    text: str
    status: Status
    claims: Sequence[Claim] = ()  # the same text, split up; the first is in bold
    label: str = ""  # in place of the status's own


@dataclass(frozen=True)
class KeyFigure:
    """A large number, with what it counts and its change on the period before."""

    label: str
    value: str
    detail: str  # follows the value, as "of 399" does
    change: str


@dataclass(frozen=True)
class KeyFigures:
    """A row of key figures."""

    figures: Sequence[KeyFigure]

    def __bool__(self) -> bool:
        return bool(self.figures)


@dataclass(frozen=True)
class Decision:
    """A recommended action, with the reasons for it and its owner."""

    reasons: Sequence[Claim]
    action: str
    owner: str


@dataclass(frozen=True)
class Decisions:
    """A list of recommended actions."""

    decisions: Sequence[Decision]


@dataclass(frozen=True)
class Flag:
    """A table cell that is coloured according to a status."""

    text: str
    status: Status


@dataclass(frozen=True)
class Marked:
    """A table cell with one highlighted part."""

    before: str
    marked: str
    after: str

    @property
    def text(self) -> str:
        """The cell as plain text, with no highlight."""
        return self.before + self.marked + self.after


Cell = str | Link | Flag | Marked


@dataclass(frozen=True)
class Grid:
    """A table of text. Build one with `grid`, which formats the cells and limits the rows."""

    headers: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    left_out: str = ""  # a sentence that says how many rows are not shown
    has_sentences: bool = False  # on a phone, each row then becomes a paragraph
    amounts: Sequence[int] = ()  # the columns to align right


@dataclass(frozen=True)
class Code:
    """Preformatted text, such as SQL or log lines."""

    text: str


@dataclass(frozen=True)
class Note:
    """A paragraph of secondary importance."""

    text: str


@dataclass(frozen=True)
class Stop:
    """A paragraph that says why a notebook ends here."""

    text: str


@dataclass(frozen=True)
class Chart:
    """A chart, drawn only when the page is rendered as HTML."""

    title: str
    alternative: str  # the image's alt text
    draw: Callable[["Axes"], None]
    height: float = 2.5  # inches
    width: float = 5


Block = str | Title | Heading | Verdict | KeyFigures | Claims | Decisions | Link | Grid | Code | Note | Stop | Chart


def figures_in(text: str) -> set[str]:
    """Return the numbers in a text, such as `7,489`, `08:00` and `25`."""
    return set(re.findall(r"\d+(?:[.,:]\d+)*", text))


def grid(
    headers: Sequence[str], rows: Iterable[Sequence[object]], total: int | None = None, most: int = 20
) -> list[Block]:
    """Return a table of at most `most` rows with a note of how many were left out, or no block if there are no rows.

    Pass `total` if `rows` is already only a part of the whole.
    """
    rows = list(rows)
    hidden_count = (len(rows) if total is None else total) - len(rows[:most])
    note = ngettext("{n} more row is not shown.", "{n} more rows are not shown.", hidden_count) if hidden_count else ""
    return [Grid(headers, [[_cell(value) for value in row] for row in rows[:most]], note)] if rows else []


def facts_grid(facts: Iterable[tuple[str, object]]) -> list[Block]:
    """Return a table of names and values. A value of None is left out."""
    return grid((_("What"), _("Value")), (fact for fact in facts if fact[1] is not None), most=60)


def _cell(value: object) -> Cell:
    if isinstance(value, Link | Flag | Marked):
        return value
    text = shown(value)
    return text if len(text) <= MAX_CELL_LENGTH else text[:MAX_CELL_LENGTH] + "…"


def inputs_grid(inputs: Iterable[Input]) -> list[Block]:
    """Return a table of the inputs and their fingerprints."""
    return grid(
        (_("Input"), _("Fingerprint")),
        ((source.name, source.fingerprint[:12]) for source in dict.fromkeys(inputs)),
        most=60,
    )
