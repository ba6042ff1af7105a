"""What a notebook's first cell may set, and what it then does to the case."""

import ast
import shutil

import nbformat
import pytest

from idlegap import api
from idlegap.report.workspace.create import init
from tests.support.running import CASES, ROOT


def code_of(path):
    return [cell.source for cell in nbformat.read(path, as_version=4).cells if cell.cell_type == "code"]


def case_in(folder, number, typed, *between):
    """The case that a workspace's notebook opens, with more typed into its first cell, and more cells run after it."""
    (path,) = folder.glob(f"notebooks/{number}*")
    first, second, *_ = code_of(path)
    cells = [f"{first}\ncase_file = {str(folder)!r}\n{typed}", *between]
    variables = {"In": [*cells, second]}
    for cell in cells:
        exec(cell, variables)
    return api.case_from(variables)


@pytest.fixture
def shop(tmp_path):
    init(tmp_path, example=True)
    return tmp_path


def test_only_the_parameters_cell_sets_parameters(shop):
    case = case_in(shop, "02", 'week = "2026-W45"', 'index = "x"; week = 7; pipeline = [1]')
    assert (case.report.week, case.index.source) == ("2026-W45", "index.ndjson")
    assert case.pipeline.paths == ("logstash.conf",)


@pytest.mark.parametrize(
    ("number", "name", "message"),
    [
        *(("01", typed, "Did you mean 'week'") for typed in ("Week", "WEEK", "weak", "wk")),
        ("01", "tz", "Did you mean 'timezone'"),
        ("06", "database", "Did you mean 'db'"),
        ("01", "my_shop", "Choose from: case_file"),
        ("01", "traffic", "no parameter"),  # a later cell sets it, and reads only its own value
        ("06", "index", "would do nothing in this notebook"),
        ("03", "old_query", "would do nothing in this notebook"),
        ("04", "week", "would do nothing in this notebook"),
        ("00-start", "logs", "would do nothing in this notebook"),
    ],
)
def test_a_name_that_would_do_nothing_is_refused(shop, number, name, message):
    with pytest.raises(api.IdlegapError, match=f"'{name}'") as refusal:
        case_in(shop, number, f'{name} = "x"')
    assert message in str(refusal.value)


def test_a_name_of_ones_own_is_kept_if_a_cell_reads_it(shop):
    path = shop / "notebooks/01-failures.ipynb"
    notebook = nbformat.read(path, as_version=4)
    notebook.cells.append(nbformat.v4.new_code_cell("%time print(1)\ntraffic[traffic.host == my_host]"))
    nbformat.write(notebook, path)
    case = case_in(shop, "01", 'my_host = "web-1"\nfolder = "mine"\nlogs = [\n  folder + "/*"]')
    assert case.logs.paths == ("mine/*",)


@pytest.mark.parametrize("release", ["first", "second", "third"])
def test_every_released_notebook_keeps_its_parameters(shop, release):
    for old in (CASES / f"{release}-workspace/notebooks").glob("0[1-6]*"):
        (first,) = [code for code in code_of(old) if "case_file =" in code]
        released = {line.targets[0].id: ast.literal_eval(line.value) for line in ast.parse(first).body}
        kept = "\n".join(
            f"{name} = {value!r}" for name, value in released.items() if name not in ("case_file", "run_lab")
        )
        assert case_in(shop, old.name[:2], kept).folder == shop
        shutil.copy(old, shop / "notebooks")
        assert case_in(shop, old.name[:2], "").folder == shop


@pytest.mark.parametrize(
    "typed",
    [
        'index = "https://me:hunter22@search.example/products"',
        'db = "mysql://me:hunter22@db.example/shop"',
        'db = "postgresql://db.example/shop?user=me&password=hunter22"',
        'logs = ["a.log", "https://me:hunter22@search.example/logs"]',
        'password = "hunter22"',
    ],
)
def test_a_password_is_refused_with_the_way_to_give_it(shop, typed):
    with pytest.raises(api.IdlegapError, match="IDLEGAP_DB_PASSWORD") as refusal:
        case_in(shop, "02", typed)
    assert "hunter22" not in str(refusal.value)


def test_a_parameter_replaces_the_cases_sources_and_its_path_starts_from_the_workspace(tmp_path):
    init(tmp_path, service=True)
    case = case_in(tmp_path, "03", 'logs = ["a.log"]\npipeline = ["settings/settings.py"]\noutput_folder = "out"')
    assert (case.logs.paths, case.logs.sources, case.connections) == (("a.log",), (), ())
    assert case.report.output_folder == tmp_path / "out"


def test_a_table_of_attempts_replaces_the_logs(shop):
    case = case_in(shop, "01", 'attempts = "calls.csv"')
    assert (case.attempts.source, case.logs.paths) == ("calls.csv", ())


def test_another_index_does_not_take_the_date_of_the_cases_dump(shop):
    assert case_in(shop, "02", 'index = "other.ndjson"').index.as_of is None


def test_the_notebooks_period_is_not_the_weekly_pages(shop):
    assert str(case_in(shop, "01", "").report.since) == "2026-10-19"
    assert case_in(shop, "weekly", "").report.week == "2026-W47"


def test_ones_own_logs_do_not_get_the_examples_dates_and_labels(monkeypatch):
    monkeypatch.chdir(ROOT / "notebooks")
    first, second, *_ = code_of(ROOT / "notebooks/01-failures.ipynb")
    case = api.case_from({"In": [f'{first}\nlogs = ["/var/log/mine"]', second]})
    assert (case.environment, case.report.week, case.report.since, case.incidents.path) == ("", None, None, None)
