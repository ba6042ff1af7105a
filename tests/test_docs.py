"""The manual stays true: its commands print what it shows, and its links and paths exist."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from idlegap.drills.lab.server import free_port
from tests.remedies.catalogue import SERVICES
from tests.remedies.drilling import Backend, printed_fix, services_with
from tests.support.running import IDLEGAP, ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
GUIDES = [
    "README.md",
    *(f"docs/{name}.md" for name in ("find-the-cause", "audit-an-index", "compare-queries", "weekly-report")),
]


def commands_in(page):
    """Each command of the page's console blocks, with the output that is shown for it."""
    blocks = re.findall(r"(?s)```console\n(.*?)```", (ROOT / page).read_text())
    return [step.split("\n", 1) for block in blocks for step in re.split(r"(?m)^\$ ", block)[1:]]


def is_shown_as(output, shown):
    """Whether the output is what the page shows, where `...` stands for any text, and spacing does not count."""
    parts = (re.escape(" ".join(part.split())) for part in shown.split("..."))
    return re.fullmatch(".*".join(parts), " ".join(output.split())) is not None


def test_a_changed_figure_is_not_what_a_guide_shows():
    assert is_shown_as("11 products\nare damaged. More.", "11 products are damaged.\n...")
    assert not is_shown_as("12 products are damaged. More.", "11 products are damaged.\n...")


@pytest.mark.slow
@pytest.mark.parametrize("page", GUIDES)
def test_a_guide_shows_real_output(tmp_path, page):
    folder, environment = (
        tmp_path,
        {**os.environ, "PATH": os.pathsep.join([str(Path(IDLEGAP).parent), os.environ["PATH"]])},
    )
    assert commands_in(page)
    for command, shown in commands_in(page):
        if command.startswith("cd "):
            folder /= command.removeprefix("cd ")
            continue
        done = subprocess.run(command, shell=True, cwd=folder, env=environment, capture_output=True, text=True)
        assert (is_shown_as(done.stdout, shown), done.stderr) == (True, ""), done.stdout


def test_the_guide_to_drills_shows_real_output(postgres):
    backend, fixes = Backend("postgres", postgres.port, "postgres"), ["", printed_fix("SQLAlchemy", None)]
    for (command, shown), fix in zip(commands_in("docs/prove-a-fix.md"), fixes, strict=True):
        port, relay_port = free_port(), free_port()
        command = command.replace("8000/orders/7", f"{port}/")
        command = command.replace("15432:localhost:5432", f"{relay_port}:127.0.0.1:{backend.port}")
        command = command.replace("gunicorn shop:app", SERVICES["SQLAlchemy"].command)
        variables = os.environ | backend.variables(relay_port) | {"PORT": str(port)}
        with services_with(fix, "with_sqlalchemy.py") as folder:
            arguments = [IDLEGAP, *shlex.split(command)[1:]]
            output = subprocess.run(arguments, cwd=folder, env=variables, capture_output=True, text=True).stdout
        assert is_shown_as(output, shown), output


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.is_file(), file
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_every_path_on_the_architecture_page_exists():
    paths = re.findall(r"`(\w+/[\w/.]*)`", (ROOT / "docs/architecture.md").read_text())
    paths = [path for path in paths if not path.startswith("out/")]
    assert len(paths) > 20
    assert [path for path in paths if not ((ROOT / "lib/idlegap" / path).exists() or (ROOT / path).exists())] == []
