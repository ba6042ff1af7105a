"""Renders blocks as terminal text and as HTML."""

import base64
import io
import shutil
import textwrap
from collections.abc import Iterable
from functools import cache
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING

from idlegap.core.control_codes import without_control_codes
from idlegap.core.display.blocks import (
    Block,
    Cell,
    Chart,
    Claim,
    Claims,
    Code,
    Decisions,
    Grid,
    Heading,
    KeyFigures,
    Link,
    Note,
    Stop,
    Title,
    Verdict,
)
from idlegap.core.display.charts import CHART_STYLE
from idlegap.core.display.language import _
from idlegap.core.status import Status

if TYPE_CHECKING:
    from jinja2 import Environment

TEMPLATES = Path(__file__).parent / "templates"
NARROWEST_WRAPPED = 17  # characters of a column, which keeps a date and its time together
PHONE_INCHES = 3.7  # a chart that is twice as wide is drawn again at this width, so that its text stays legible
UNWRAPPED = 10_000  # characters of a line, for a chat, which wraps the text itself
WIDEST = 110  # longer lines are hard to read


def as_text(blocks: Iterable[Block], environment: str = "", width: int = 0) -> str:
    """Render blocks as text, without the charts and the links. `environment` labels each verdict.

    Lines wrap at `width`, which by default is the terminal's.
    """
    width = width or min(shutil.get_terminal_size((WIDEST, 0)).columns, WIDEST)
    text = "\n\n".join(filter(None, (_block_text(block, environment, width) for block in blocks)))
    return without_control_codes(text)


def _cell_text(cell: Cell) -> str:
    return (cell if isinstance(cell, str) else cell.text).replace("\n", "\\n")


def _claims_text(claims: Iterable[Claim]) -> str:
    return " ".join(claim.text for claim in claims if claim.text)


def _grid_text(table: Grid, width: int) -> str:
    """Lay a table out in columns. The widest wrap, as far as is needed to fit."""
    rows = [[_cell_text(cell) for cell in row] for row in (table.headers, *table.rows)]
    columns = list(zip(*rows, strict=True))
    widths = [min(max(map(len, column)), width) for column in columns]
    least = [max([NARROWEST_WRAPPED, *map(len, " ".join(column).split())]) for column in columns]
    while sum(widths) + 2 * len(widths) > width and (loose := [at for at, own in enumerate(widths) if own > least[at]]):
        widths[max(loose, key=widths.__getitem__)] -= 1
    lines = []
    for row in rows:
        cells = (_filled(cell, own or 1).splitlines() for cell, own in zip(row, widths, strict=True))
        lines += [
            "  " + "  ".join(map(str.ljust, parts, widths)).rstrip() for parts in zip_longest(*cells, fillvalue="")
        ]
    return "\n".join(filter(None, (*lines, table.left_out)))


def _filled(text: str, width: int, later: str = "") -> str:
    return textwrap.fill(text, width, subsequent_indent=later, break_on_hyphens=False, break_long_words=False)


def _block_text(block: Block, environment: str, width: int) -> str:
    match block:
        case str() | Note() | Stop():
            return _filled(block if isinstance(block, str) else block.text, width)
        case Verdict():
            return _filled(f"[{environment}] {block.text}" if environment else block.text, width)
        case Title():
            return f"{block.text}\n{block.subtitle}"
        case Heading():
            return f"{block.text}\n{'-' * len(block.text)}"
        case Claims():
            return _filled(_claims_text(block.claims), width)
        case Decisions():
            lines = (f"- {one.owner}: {one.action} {_claims_text(one.reasons)}" for one in block.decisions)
            return "\n".join(_filled(line, width, later="  ") for line in lines)
        case KeyFigures():
            lines = (f"{one.label}: {one.value} {one.detail}".strip() + f". {one.change}" for one in block.figures)
            return "\n".join(_filled(line, width, later="  ") for line in lines)
        case Code():
            return textwrap.indent(block.text, "    ")
        case Grid():
            return _grid_text(block, width)
        case Chart() | Link():
            return ""


@cache
def _templates() -> "Environment":
    from jinja2 import Environment, FileSystemLoader

    return Environment(loader=FileSystemLoader(TEMPLATES), autoescape=True, trim_blocks=True, lstrip_blocks=True)


def status_label(status: Status) -> str:
    return {"clear": _("All clear"), "findings": _("Needs action"), "not_proved": _("Not enough evidence")}[status]


def as_html(blocks: Iterable[Block], environment: str = "", template: str = "blocks.html") -> str:
    """Render blocks as an HTML fragment. `environment` labels each verdict."""
    named = [(type(block).__name__, block) for block in blocks if block]
    helpers = {"label_of": status_label, "picture": _chart_url, "phone_inches": PHONE_INCHES}
    html = _templates().get_template(template).render(blocks=named, environment=environment, **helpers)
    return without_control_codes(html)


def stylesheet() -> str:
    return (TEMPLATES / "style.css").read_text(encoding="utf-8")


def _chart_url(chart: Chart, inches: float) -> str:
    """Draw a chart at this width, and return it as an SVG data URL."""
    import matplotlib
    from matplotlib.figure import Figure

    with matplotlib.rc_context(CHART_STYLE):
        figure = Figure(figsize=(inches, chart.height), layout="constrained")
        chart.draw(figure.subplots())
        svg = io.BytesIO()
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
