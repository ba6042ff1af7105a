"""Every figure on a page stands where its link leads, and every link in a report's folder opens."""

import pytest
from bs4 import BeautifulSoup

from idlegap import api
from idlegap.core.display.blocks import figures_in
from idlegap.core.display.view import View
from idlegap.report.page.evidence import evidence_page
from idlegap.report.runner.export import page_of
from tests.support.running import process
from tests.support.weeks import WORKSPACES


def sections_of(html):
    """Each heading, with the elements up to the next one."""
    sections = {}
    for element in BeautifulSoup(html, "html.parser").select(".idlegap > *"):
        if element.name in ("h1", "h2"):
            sections[element] = own = []
        elif sections:
            own.append(element)
    return {heading: own for heading, own in sections.items() if heading.name == "h2"}


def figures_without_evidence(page, evidence):
    """Only the evidence's tables count, since it also quotes the page's sentences."""
    tables = {
        heading.get("id"): " ".join(table.get_text(" ") for element in own for table in element.select("table"))
        for heading, own in sections_of(evidence).items()
    }
    missing, count = {}, 0
    for heading, own in sections_of(page).items():
        (link,) = heading.select("a")
        anchor = link["href"].removeprefix("analysis/evidence.html#")
        texts = [text for one in own for text in (one.get_text(" "), *(image["alt"] for image in one.select("img")))]
        figures = figures_in(" ".join(texts))
        count += len(figures)
        if lacking := figures - figures_in(tables[anchor]):
            missing[anchor] = lacking
    assert count > 2
    return missing


@pytest.mark.parametrize(
    ("workspace", "language"), [*((name, "en") for name in WORKSPACES), ("fixed", "pt"), ("service", "es")]
)
def test_every_figure_stands_where_its_link_leads(tmp_path, workspace, language):
    WORKSPACES[workspace](tmp_path)
    week = api.weekly(api.load_case(tmp_path, language=language))
    evidence = page_of(View(week.case, lambda: evidence_page(week.finding, [])), "Evidence")
    assert figures_without_evidence(page_of(week.show(), "Report"), evidence) == {}


@pytest.mark.slow
def test_every_link_in_the_folder_opens_and_each_page_leads_back(tmp_path):
    WORKSPACES["fixed"](tmp_path)
    out = tmp_path / "out"
    assert process("report", tmp_path, "--out", out).returncode == 0
    pages = {path: BeautifulSoup(path.read_text(), "html.parser") for path in out.rglob("*.html")}
    for path, page in pages.items():
        links = [link["href"].partition("#") for link in page.select("a[href]:not(.anchor-link)")]
        targets = [((path.parent / file).resolve() if file else path, anchor) for file, _, anchor in links]
        dead = [(file, at) for file, at in targets if not file.is_file() or (at and not pages[file].find(id=at))]
        assert (path.name, dead) == (path.name, [])
        assert path.name == "report.html" or (out / "report.html", "") in targets
    report, evidence = (out / "report.html").read_text(), (out / "analysis/evidence.html").read_text()
    assert figures_without_evidence(report, evidence) == {}
    assert figures_without_evidence(report.replace("7,489", "7,490"), evidence) == {"customers": {"7,490"}}
