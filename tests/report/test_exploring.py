"""The notebooks in a real kernel, as an analyst pokes at them."""

import re
import subprocess
import sys

import matplotlib
import nbformat
import pytest
from babel.messages.extract import extract_from_dir
from jupyter_client import KernelManager
from matplotlib.figure import Figure
from nbclient import NotebookClient

from idlegap import api
from idlegap.core.display.language import _, ngettext, using_language
from idlegap.core.notebook_terms import error_for_a_notebook, option, using_notebook_terms
from idlegap.report.workspace.create import init
from tests.support.running import CASES, ROOT, write

WHAT_TO_ADD = {
    "01": "logs = [",
    "02": "no search index",
    "03": "pipeline = [",
    "04": "No drill is saved",
    "05": "changes =",
    "06": "old_query =",
    "07": "run_lab = True",
    "weekly": "no logs or index",
}


def outputs_of(path, kernel):
    """Run a notebook twice in the kernel, and return its outputs of the second time."""
    notebook = nbformat.read(path, as_version=4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    notebook.cells = [nbformat.v4.new_code_cell(cell.source) for cell in cells * 2]
    client = NotebookClient(notebook, km=kernel)
    try:
        client.execute()
    finally:
        client.kc.stop_channels()
    return [output for cell in notebook.cells[len(cells) :] for output in cell.outputs]


@pytest.fixture
def kernel(tmp_path):
    (tmp_path / "notebooks").mkdir()
    manager = KernelManager(client_class="jupyter_client.asynchronous.AsyncKernelClient")
    manager.start_kernel(cwd=str(tmp_path / "notebooks"))
    yield manager
    manager.shutdown_kernel(now=True)


@pytest.mark.slow
@pytest.mark.parametrize("workspace", ["example", "service"])
def test_every_notebook_runs_twice_in_one_kernel(tmp_path, kernel, workspace):
    init(tmp_path, example=workspace == "example", service=workspace == "service")
    experiments = sorted(tmp_path.glob("experiments/*"))
    for path in sorted(tmp_path.glob("notebooks/*.ipynb")):
        outputs = outputs_of(path, kernel)
        assert [output.text for output in outputs if output.get("name") == "stderr"] == []
        assert any("text/html" in output.get("data", ()) for output in outputs), path.name
    assert sorted(tmp_path.glob("experiments/*")) == experiments  # no notebook ran the lab


@pytest.mark.slow
@pytest.mark.parametrize("release", ["first", "second", "third"])
def test_an_older_audit_notebook_runs_twice(tmp_path, kernel, release):
    init(tmp_path, example=True)
    outputs = outputs_of(CASES / f"{release}-workspace/notebooks/02-index-audit.ipynb", kernel)
    assert "11 products are damaged" in str(outputs)


def papermill(path, folder, **parameters):
    """Run a notebook with the real command, from a folder that is not its own. Return its status and its outputs."""
    options = [word for name, value in parameters.items() for word in ("-p", name, str(value))]
    command = [sys.executable, "-m", "papermill", path, folder / "out.ipynb", *options]
    done = subprocess.run(command, cwd=folder, capture_output=True)
    cells = nbformat.read(folder / "out.ipynb", as_version=4).cells
    return done.returncode, [output for cell in cells for output in cell.get("outputs", ())]


@pytest.mark.slow
@pytest.mark.parametrize("number", WHAT_TO_ADD)
def test_a_notebook_that_does_not_apply_stops_once_under_papermill(tmp_path, number):
    init(tmp_path / "empty")
    (path,) = tmp_path.glob(f"empty/notebooks/{number}*")
    status, (line, stop) = papermill(path, tmp_path, case_file=tmp_path / "empty")
    assert (status, stop.traceback) == (0, []) and WHAT_TO_ADD[number] in " ".join(line.data["text/plain"].split())


@pytest.mark.slow
def test_under_papermill_a_picker_shows_its_default_and_a_name_must_be_read(tmp_path):
    init(tmp_path / "shop", example=True)
    notebook = nbformat.read(tmp_path / "shop/notebooks/02-index-audit.ipynb", as_version=4)
    notebook.cells += [nbformat.v4.new_code_cell(code) for code in ("print(mine)", 'audit.save("repair")')]
    nbformat.write(notebook, path := tmp_path / "copy.ipynb")
    (elsewhere := tmp_path / "elsewhere").mkdir()
    status, outputs = papermill(path, elsewhere, case_file=tmp_path / "shop", mine=7)
    assert status == 0 and "<mark>160.9</mark>" in str(outputs) and "widget-view" not in str(outputs)
    assert "repair.sql" in outputs[-1].text and (tmp_path / "shop/repair/repair.sql").is_file()
    status, outputs = papermill(path, elsewhere, case_file=tmp_path / "shop", mine=7, wk="2026-W44")
    assert status == 1 and "no parameter 'wk'" in outputs[-1].evalue


def test_advice_in_a_notebook_can_be_typed_there_and_a_differing_space_shows(tmp_path):
    write(tmp_path / "old.csv", 'id,name,price\n1,"Bora 150",1.10\n2,b,x\n')
    write(tmp_path / "new.csv", 'id,name,price\n1,"Bora 150 ",1.1\n2,b,x\n')
    case = api.Case().changed(
        comparison={"old": str(tmp_path / "old.csv"), "new": str(tmp_path / "new.csv"), "key": "id"}
    )
    result = api.compare(case)
    html = result.show()._repr_html_()
    assert "--numbers price" in str(result) and "--numbers" not in html and "Bora 150<mark>␣</mark>" in html
    with using_notebook_terms("compare"):
        advised = eval(option("--numbers", "price"))
    assert api.compare(advised).finding.changed_by_column == {"name": 1}


@pytest.mark.parametrize("text", ["Run `idlegap audit --db URL`.", "Raise --parallel.", "a--db", "Give --key."])
def test_a_command_and_an_option_with_no_setting_stay_as_they_are(text):
    assert error_for_a_notebook(text) == text


def test_the_users_own_text_is_not_taken_for_an_option():
    with using_notebook_terms("audit"):
        assert _("Sources: {sources}.", sources="dump --db old.json") == "Sources: dump --db old.json."


@pytest.mark.parametrize("language", ["en", "pt", "es"])
def test_no_advice_of_a_check_with_a_notebook_keeps_a_command_line_option(language):
    folders = ("audit", "causes", "compare", "review")
    messages = [
        message
        for folder in folders
        for *_place, message, _comments, _context in extract_from_dir(ROOT / "lib/idlegap" / folder)
        if "--" in str(message)
    ]
    assert len(messages) > 20
    with using_language(language, "UTC"), using_notebook_terms("audit"):
        for message in messages:
            forms = (message, message) if isinstance(message, str) else message[:2]
            values = dict.fromkeys(re.findall(r"{(\w+)}", " ".join(forms)), 2) | {"n": 2}
            text = _(message, **values) if isinstance(message, str) else ngettext(*forms, **values)
            assert not re.search(r"(?<![\w-])--[a-z]", re.sub("`[^`]*`", "", text)), text


def test_a_table_shows_plain_values_and_counts_the_rows_that_it_hides(tmp_path):
    init(tmp_path, example=True)
    table = repr(api.show_table(api.audit(api.load_case(tmp_path)).products[["fields", "since", "why"]], most=7))
    assert "5 more rows are not shown" in table and "overwritten by a failed lookup" in table
    assert [raw for raw in ("('", "NaT", "None", "nan") if raw in table] == []


def test_the_analysts_own_chart_has_durations_in_words():
    with matplotlib.rc_context():
        api.use_style()
        ax = Figure().subplots()
        ax.plot([30, 90000], [100, 100000])
        ax.set(xscale="duration", yscale="log")
        ax.figure.draw_without_rendering()
        assert [label.get_text() for label in ax.get_xticklabels()] == ["60 s", "10 min", "1 h", "8 h"]
        assert not any("^" in label.get_text() for label in ax.get_yticklabels())
    assert not ax.spines["top"].get_visible()


def test_the_lines_around_a_failure_are_those_of_its_minutes(tmp_path):
    init(tmp_path, example=True)
    diagnosis = api.diagnose(api.load_case(tmp_path))
    minutes = re.findall(r"\[2026-11-11T09:(\d\d)", repr(diagnosis.log_lines(-1, minutes=3.5)))
    assert minutes == ["13", "14", "15", "16", "16", "17", "18", "19"]


def test_a_next_step_names_the_next_notebook(tmp_path):
    init(tmp_path, service=True)
    next_step = api.diagnose(api.load_case(tmp_path)).show("next_step")
    assert "03-timers" in next_step._repr_html_() and "idlegap review" in repr(next_step)
