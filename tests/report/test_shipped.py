"""What we ship: notebooks, the example, the wheel, and the pages in a real browser."""

import ast
import gzip
import json
import re
import runpy
import subprocess
import sys
import sysconfig
import zipfile
from itertools import pairwise
from pathlib import Path

import nbformat
import pytest
from playwright.sync_api import expect

from idlegap import api
from idlegap.report.page.message import report_message
from idlegap.report.runner.export import page_of
from idlegap.report.workspace.create import init
from tests.support.running import ROOT, needs, write
from tests.support.weeks import WORKSPACES

NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_is_clean_and_has_one_parameters_cell_of_literals(path):
    cells = [cell for cell in nbformat.read(path, as_version=4).cells if cell.cell_type == "code"]
    assert not any(cell.outputs or cell.execution_count for cell in cells)
    parameters = [cell for cell in cells if "parameters" in cell.metadata.get("tags", ())]
    assert len(parameters) == any("case_from" in cell.source for cell in cells)
    assert {repr(ast.literal_eval(line.value)) for cell in parameters for line in ast.parse(cell.source).body} <= {
        "''",
        "[]",
        "None",
        "True",
        "False",
    }


def cells_of(path, kind):
    return [cell.source for cell in nbformat.read(path, as_version=4).cells if cell.cell_type == kind]


def test_at_most_one_code_cell_in_ten_has_a_guard():
    cells = [ast.parse(source).body for path in NOTEBOOKS for source in cells_of(path, "code")]
    is_guarded = [any(isinstance(line, ast.If | ast.Try) for line in cell) for cell in cells]
    assert 10 * sum(is_guarded) <= len(cells)


@pytest.mark.parametrize("kind", ["example", "service", "empty"])
def test_each_notebook_links_to_the_next_and_to_none_that_its_workspace_lacks(tmp_path, kind):
    init(tmp_path, example=kind == "example", service=kind == "service")
    paths = sorted(tmp_path.glob("notebooks/*"))
    texts = {path.name: "\n".join(cells_of(path, "markdown")) for path in paths}
    links = {name: set(re.findall(r"\]\(([\w-]+\.ipynb)\)", text)) for name, text in texts.items()}
    assert set().union(*links.values()) <= set(texts)
    assert [name for name, following in pairwise(texts) if following not in links[name]] == []
    assert ("the shop" in str(texts)) == (kind == "example")
    assert bool(re.search(r"\bproduct|Logstash", str(texts))) == (kind != "service")


def test_the_executed_copy_is_of_todays_notebook_and_shows_its_results():
    copy, original = ROOT / "docs/first-investigation.ipynb", ROOT / "notebooks/01-failures.ipynb"
    assert cells_of(copy, "code") == cells_of(original, "code"), "Run `make first-investigation`."
    assert len(cells_of(copy, "markdown")) == len(cells_of(original, "markdown"))
    text = copy.read_text()
    assert "18 operations failed" in text and text.count('"image/png"') >= 6 and str(ROOT) not in text
    assert all((copy.parent / link).is_file() for link in re.findall(r"\]\(([\w./-]+\.ipynb)\)", text))


def content(path):
    return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()


@pytest.mark.parametrize("name", ["example", "service-example"])
def test_an_example_is_what_its_script_makes(tmp_path, name):
    shipped = ROOT / "data" / name
    runpy.run_path(str(shipped / "make_example.py"))["main"](tmp_path)
    made = [path for path in tmp_path.rglob("*.*") if path.suffix != ".sqlite"]
    assert made and [path.name for path in made if content(path) != content(shipped / path.relative_to(tmp_path))] == []


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A repository of the working tree, with a user's own file in it."""
    folder = tmp_path_factory.mktemp("checkout")
    for name in run(needs("git"), "ls-files", "-co", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).is_file() and not name.startswith("tests/"):
            write(folder / name, (ROOT / name).read_bytes())
    write(folder / "data/private/customers.csv", "secret")
    write(folder / "data/example/reports/report.html", "old")
    for step in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=test", "-c", "user.email=test@example.test", "commit", "-m", "Test"],
    ):
        run("git", *step, cwd=folder)
    return folder


def installed(source, folder):
    """idlegap alone in a new environment, which borrows this one's libraries but not its idlegap."""
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    run(sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", "--no-deps", source)
    write(next(folder.glob("lib/*/site-packages")) / "libraries.pth", sysconfig.get_path("purelib"))
    (folder / "share").symlink_to(Path(sys.prefix, "share"))
    assert str(folder) in run(folder / "bin/python", "-c", "import idlegap; print(idlegap.__file__)", cwd=folder)
    return folder / "bin/idlegap"


@pytest.fixture(scope="module")
def example_report(checkout, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "build", "--outdir", folder, checkout)
    (wheel,) = folder.glob("*.whl")
    run(installed(wheel, folder / "env"), "report", "--example", "--out", folder / "out", cwd=folder)
    return wheel, folder / "out"


@pytest.mark.slow
def test_the_wheel_holds_the_example_and_no_file_of_the_user(example_report):
    wheel, out = example_report
    sizes = {entry.filename: entry.file_size for entry in zipfile.ZipFile(wheel).infolist()}
    assert not [name for name in sizes if "private" in name or "reports/" in name]
    assert sum(name.endswith(".ipynb") for name in sizes) == len(NOTEBOOKS) == 10
    assert sum(size for name, size in sizes.items() if "/example/" in name) < 2e6
    results = json.loads((out / "analysis/results.json").read_text())
    assert (results["diagnose"]["cause"], results["diagnose"]["stopped_after"][:10]) == ("idle_timeout", "2026-11-11")
    assert all(results["audit"][state] for state in ("broken", "stale", "missing", "orphaned", "duplicated", "pending"))
    assert results["compare"]["identical"]


@pytest.mark.slow
def test_the_index_leads_to_every_page_and_file_and_each_page_back(example_report):
    analysis = example_report[1] / "analysis"
    links = set(re.findall(r'href="([^"#]+)"', (analysis / "index.html").read_text()))
    assert [link for link in links if not (analysis / link).is_file()] == []
    kinds = (".html", ".ipynb", ".csv", ".sql")
    links |= set(re.findall(r'href="([^"#]+)#', (analysis / "index.html").read_text()))
    assert {path.name for path in analysis.iterdir() if path.suffix in kinds} - links == {"index.html"}
    for name in (link for link in links if link.endswith(".html") and link != "../report.html"):
        opening = (analysis / name).read_text().split("<main>")[1][:3000]
        assert 'href="index.html"' in opening and "2026-W47" in opening
        assert 'class="verdict' in opening or name in ("trials.html", "evidence.html")


@pytest.mark.slow
def test_an_install_from_git_has_the_example(checkout, tmp_path):
    idlegap = installed(f"git+{checkout.as_uri()}", tmp_path / "env")
    run(idlegap, "init", tmp_path / "shop", "--example")
    assert len(json.loads(run(idlegap, "diagnose", "--json", cwd=tmp_path / "shop"))["failures"]) == 18


@pytest.mark.parametrize("width", [1280, 360])
def test_the_report_opens_offline_and_fits(browser, example_report, width):
    path, fetched = example_report[1] / "report.html", []
    page = browser.new_context(offline=True, viewport={"width": width, "height": 800}).new_page()
    page.on("request", lambda request: fetched.append(request.url))
    page.goto(path.as_uri())
    assert [url for url in fetched if not url.startswith("data:")] == [path.as_uri()]
    assert path.stat().st_size < 1e6 and page.locator("script, pre").count() == 0
    expect(page.locator(".verdict")).to_be_in_viewport()
    assert page.evaluate(
        "[document.documentElement, ...document.querySelectorAll('.scroll')].every(e => e.scrollWidth <= e.clientWidth)"
    )
    assert page.evaluate("[...document.images].map(i => i.naturalWidth > 0 && i.alt.length > 20)") == [True] * 3


@pytest.mark.parametrize("language", ["en", "pt", "es"])
@pytest.mark.parametrize("example", ["example", "service"])
def test_the_mails_three_answers_are_on_a_phones_first_screen(browser, tmp_path, example, language):
    init(tmp_path, **{example: True})
    week = api.weekly(api.load_case(tmp_path, language=language))
    page = browser.new_page(viewport={"width": 390, "height": 720})
    page.set_content(report_message(week.case, week.finding).html)
    expect(page.locator("li").first).to_be_in_viewport(ratio=1)


@pytest.mark.parametrize("language", ["en", "pt", "es"])
@pytest.mark.parametrize("workspace", ["failing", "fixed", "service"])
def test_the_page_prints_on_two_sheets(browser, tmp_path, workspace, language):
    WORKSPACES[workspace](tmp_path)
    page = browser.new_page()
    page.set_content(page_of(api.weekly(api.load_case(tmp_path, language=language)).show(), "Report"))
    assert 1 <= len(re.findall(rb"/Type\s*/Page\b", page.pdf(prefer_css_page_size=True))) <= 2
