import json
import os
import resource
import select
import shutil
import subprocess
import sys
import tempfile
import time

import nbformat
import pytest

from data.example.simulator import Shop, simulate, text_of
from idlegap.drills.lab.server import free_port
from idlegap.io.write_gate import OutputFolder
from idlegap.report.workspace.create import init
from tests.support.running import CASES, IDLEGAP, process, write

pytestmark = pytest.mark.slow

RECORDED = CASES / "recorded"
DAY = ("--since", "2026-12-31", "--until", "2026-12-31")


@pytest.fixture
def workspace(tmp_path):
    """With only the empty incident list, a report runs two notebooks."""
    folder = tmp_path / "loja {ação} [1]"
    init(folder)
    return folder


def edit(path, change):
    notebook = nbformat.read(path, as_version=4)
    change(notebook.cells)
    nbformat.write(notebook, path)


def page(folder):
    return (folder / "report.html").read_text()


def test_real_logs(workspace, tmp_path):
    for name in ("logstash-plain.log", "mariadb-error.log"):
        write(workspace / "logs" / name, (RECORDED / name).read_bytes())
    write(workspace / "case.toml", 'timezone = "UTC"\nlogs.paths = ["logs/*"]')
    edit(
        workspace / "notebooks/weekly-report.ipynb",
        lambda cells: cells.append(nbformat.v4.new_markdown_cell("Our own remark")),
    )
    done = process("report", workspace, *DAY, "--out", tmp_path / "out", "--fail-on-findings")
    assert (done.returncode, done.stderr) == (1, "")
    for words in (
        "failed in this period",
        "The database closes the connection after about 20 seconds without use.",
        "Search was not fully checked",
        "Our own remark",
    ):
        assert words in page(tmp_path / "out")
    assert not any(
        words in page(tmp_path / "out") for words in ("import api", "SELECT", "localhost", "conn=", "<script")
    )
    results = json.loads((tmp_path / "out/analysis/results.json").read_text())
    assert results["diagnose"] == json.loads(process("diagnose", "--case", workspace, "--json").stdout) | {
        name: results["diagnose"][name]
        for name in ("period", "logs_cover", "unchecked")  # these depend on the period
    }
    assert len(list(workspace.glob(".idlegap/cache/*"))) == 2


@pytest.mark.parametrize(
    ("notebook", "change", "words", "on_the_page"),
    [
        (
            "01-failures",
            lambda cells: cells.append(nbformat.v4.new_code_cell("1 / 0")),
            "ZeroDivisionError",
            "could not finish checking the logs",
        ),
        (
            "01-failures",
            lambda cells: cells.insert(3, nbformat.v4.new_code_cell("raise SystemExit(0)")),
            "no verdict",
            "could not finish checking the logs",
        ),
        (
            "weekly-report",
            lambda cells: cells.remove(next(cell for cell in cells if cell.id == "record")),
            "no verdict",
            "could not be made",
        ),
    ],
)
def test_a_notebook_that_fails_exits_2_and_leaves_no_older_page(
    workspace, tmp_path, notebook, change, words, on_the_page
):
    OutputFolder(tmp_path / "out").write({"report.html": "Last week's all-clear"})
    edit(workspace / f"notebooks/{notebook}.ipynb", change)
    done = process("report", workspace, "--out", tmp_path / "out")
    assert (done.returncode, words in done.stderr, "Traceback" in done.stderr) == (2, True, False), done.stderr
    assert on_the_page in page(tmp_path / "out") and "Last week" not in page(tmp_path / "out")
    assert (tmp_path / f"out/analysis/{notebook}.ipynb").exists()


def test_markup_stays_text_and_no_secret_is_written_though_a_source_is_down(workspace, tmp_path):
    markup = "<script>alert(1)</script>"
    log = (RECORDED / "logstash-plain.log").read_text().replace(":id=>16", f':id=>"{markup}"')
    write(workspace / "a.log", log.replace("by peer", "by peer jdbc:mariadb://db/x?password=hush-1 hush-2 hush-3"))
    write(workspace / "by-hand.csv", f"when,what,action\n2026-12-31 04:30,{markup} password=hush-4,=cmd|x\n")
    settings = (
        f'name = "{markup}"\ntimezone = "UTC"\nlogs.paths = ["a.log", "gone.log"]\nincidents.path = "by-hand.csv"\n'
    )
    write(workspace / "case.toml", settings + f'index.source = "http://me:hush-3@127.0.0.1:{free_port()}/products"')
    edit(
        workspace / "notebooks/02-index-audit.ipynb",
        lambda cells: cells.insert(2, nbformat.v4.new_code_cell("import os; os.environ['IDLEGAP_DB_PASSWORD']")),
    )
    done = process(
        "report", workspace, *DAY, "--out", tmp_path / "out", env={**os.environ, "IDLEGAP_DB_PASSWORD": "hush-2"}
    )
    assert (done.returncode, "gone.log" in done.stderr, "did not answer" in done.stderr) == (2, True, True)
    assert "failed in this period" in page(tmp_path / "out") and "could not finish checking search" in page(
        tmp_path / "out"
    )
    written = [
        path for folder in (tmp_path / "out", workspace / "history") for path in folder.rglob("*") if path.is_file()
    ]
    assert [
        path.name for path in written if "hush-" in path.read_text()
    ] == [] and "hush-" not in done.stderr + done.stdout
    assert not any("<script" in path.read_text() for path in written if path.suffix == ".html")
    assert (
        "&lt;script&gt;" in page(tmp_path / "out")
        and "'=cmd|x" in (tmp_path / "out/analysis/incidents.csv").read_text()
    )


def test_a_killed_or_overlapping_run_loses_nothing(workspace, tmp_path):
    out, started = tmp_path / "out", tmp_path / "started"
    assert process("report", workspace, "--out", out).returncode == 0
    finished = page(out)
    wait = f"import os, time; open({str(started)!r}, 'w').write(str(os.getpid())); time.sleep(600)"
    edit(workspace / "notebooks/01-failures.ipynb", lambda cells: cells.append(nbformat.v4.new_code_cell(wait)))
    with subprocess.Popen([IDLEGAP, "report", workspace, "--out", out]) as run:
        while not (started.exists() and started.read_text()):
            assert run.poll() is None
            time.sleep(0.1)
        second = process("report", workspace, "--out", out)
        kernel = os.pidfd_open(int(started.read_text()))
        run.kill()
    assert select.select([kernel], [], [], 60)[0], "The kernel outlived its report."
    os.close(kernel)
    assert (second.returncode, "another report" in second.stderr) == (2, True)
    assert "not finished" in page(out) and page(out / "previous") == finished


def test_a_folder_of_the_user_is_not_replaced(workspace, tmp_path):
    write(tmp_path / "out/analysis/thesis.txt", "mine")
    assert process("report", workspace, "--out", tmp_path / "out").returncode == 2
    assert (tmp_path / "out/analysis/thesis.txt").read_text() == "mine"


@pytest.mark.parametrize("name", ["report.html", "analysis/incidents.csv", "previous/analysis/incidents.csv"])
def test_an_edited_file_of_a_report_stays_as_it_is(workspace, tmp_path, name):
    out = tmp_path / "out"
    for folder in ("analysis", "previous/analysis"):
        OutputFolder(out / folder).write({"incidents.csv": "ours", "results.json": "{}"})
    OutputFolder(out).write({"report.html": "Last week's all-clear"})
    write(out / name, "mine")
    done = process("report", workspace, "--out", out)
    assert (done.returncode, name in done.stderr, (out / name).read_text()) == (2, True, "mine")
    assert name == "report.html" or page(out) == "Last week's all-clear"  # a refusal changes nothing


def test_files_that_the_user_adds_to_a_report_outlive_its_reruns(workspace, tmp_path):
    out = tmp_path / "out"
    assert process("report", workspace, "--out", out).returncode == 0
    added = [out / name for name in (".lock", "notes.txt", "analysis/notes.txt", "previous/notes.txt")]
    for path in added:
        write(path, "mine")
    assert [process("report", workspace, "--out", out).returncode for _ in range(2)] == [0, 0]
    assert {path.read_text() for path in added} == {"mine"}


def test_a_report_folder_of_the_first_release_is_refused_and_left_whole(workspace):
    files = {"analysis/.made-by-idlegap": "", "analysis/results.json": "{}", "report.html": "<!DOCTYPE html>"}
    for name, text in files.items():
        write(workspace / "out" / name, text)
    done = process("report", workspace, "--out", workspace / "out")
    assert (done.returncode, "Move it" in done.stderr) == (2, True)
    assert {name: (workspace / "out" / name).read_text() for name in files} == files


@pytest.mark.parametrize(
    ("parameter", "status", "words"), [("timezone", 0, ""), ("timezon", 1, "Did you mean 'timezone'")]
)
def test_plain_papermill(workspace, tmp_path, parameter, status, words):
    write(workspace / "case.toml", f'logs.paths = ["{RECORDED}/logstash-plain.log"]')
    command = [
        sys.executable,
        "-m",
        "papermill",
        "notebooks/01-failures.ipynb",
        tmp_path / "out.ipynb",
        "-p",
        parameter,
        "Asia/Tokyo",
    ]
    environment = {**os.environ, "PATH": os.pathsep.join([str(IDLEGAP).removesuffix("idlegap"), os.environ["PATH"]])}
    done = subprocess.run(command, cwd=workspace, capture_output=True, text=True, env=environment)
    assert (done.returncode, words in done.stderr) == (status, True)
    assert status or "Times are in Asia/Tokyo" in (tmp_path / "out.ipynb").read_text()


def test_init_on_a_full_disk_leaves_no_half_file(tmp_path):
    full = process("init", tmp_path, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1024, 1024)))
    assert (full.returncode, (tmp_path / "case.toml").exists()) == (2, False)


def test_init_overwrites_nothing_and_names_an_older_notebook(workspace):
    path = workspace / "notebooks/01-failures.ipynb"
    older = path.read_text().replace('"revision": ', '"revision": -')
    write(path, older)
    write(workspace / "case.toml", "# mine")
    assert "Your 01-failures.ipynb is older" in process("init", workspace, "--example").stdout
    assert (path.read_text(), (workspace / "case.toml").read_text()) == (older, "# mine")


def test_a_trial_value_changes_no_report_but_an_added_cell_runs(workspace, tmp_path):
    write(workspace / "real.log", (RECORDED / "logstash-plain.log").read_bytes())
    write(workspace / "case.toml", 'timezone = "UTC"\nlogs.paths = ["real.log"]')

    def try_things(cells):
        cells[1].source += f'\nlogs = ["{CASES}/copiers/healthy.log.gz"]\nweek = "2020-W01"'
        cells.append(nbformat.v4.new_code_cell("print('Mine:', len(failed))"))
        cells.append(nbformat.v4.new_code_cell("1 / 0", metadata={"tags": ["next-question"]}))

    edit(workspace / "notebooks/01-failures.ipynb", try_things)
    done = process("report", workspace, *DAY, "--out", tmp_path / "out")
    assert (done.returncode, "failed in this period" in done.stdout) == (0, True)
    assert "Mine: 5" in (tmp_path / "out/analysis/01-failures.html").read_text()


def test_a_workspace_of_the_first_release_reports_with_its_own_notebooks_and_history(tmp_path):
    init(tmp_path, example=True)
    shutil.rmtree(tmp_path / "notebooks")
    shutil.copytree(CASES / "first-workspace", tmp_path, dirs_exist_ok=True)
    for log in (tmp_path / "logs").glob("*-11-09-*"):  # so that only the history knows of that week
        log.unlink()
    done = process("report", tmp_path, "--out", tmp_path / "out")
    assert (done.returncode, done.stderr.count("is older than")) == (0, 7), done.stderr
    assert "5 products with no price" in done.stdout and "9 Nov: 3" in page(tmp_path / "out")


def test_kernels_are_forked_before_polars_starts_its_threads():
    """A child of a process with a pool of threads would wait for them for ever."""
    code = "import idlegap.cli.warm, glob; print([open(at).read() for at in glob.glob('/proc/self/task/*/comm')])"
    names = [
        subprocess.run([sys.executable, "-c", first + code], capture_output=True, text=True, check=True).stdout
        for first in ("", "import polars; polars.DataFrame({'a': [2, 1]}).sort('a'); ")
    ]
    assert ["polars-0" in found for found in names] == [False, True]


def test_a_missing_log_is_named_and_its_notebook_finishes(workspace, tmp_path):
    write(workspace / "case.toml", 'logs.paths = ["gone/*"]')
    done = process("report", workspace, "--out", tmp_path / "out")
    assert (done.returncode, "gone/*" in done.stderr, ".ipynb" in done.stderr) == (2, True, False)


def test_a_workspace_of_the_second_release_reports_with_its_own_notebooks_history_and_ledger(tmp_path):
    init(tmp_path, example=True)
    shutil.rmtree(tmp_path / "notebooks")
    shutil.copytree(CASES / "second-workspace", tmp_path, dirs_exist_ok=True)
    for log in (tmp_path / "logs").glob("*-11-09-*"):  # so that only the history knows of that week
        log.unlink()
    os.utime(tmp_path / "out/analysis/incidents.csv", (0, 0))
    done = process("report", tmp_path, "--out", tmp_path / "out")
    assert done.returncode == 0, done.stderr
    assert "5 products with no price" in done.stdout and "9 Nov: 3" in page(tmp_path / "out")
    assert (tmp_path / "out/analysis/incidents.csv").stat().st_mtime > 0  # replaced, since the ledger lists it


def test_a_workspace_of_the_third_release_reports_with_its_own_notebooks(tmp_path):
    init(tmp_path, example=True)
    shutil.rmtree(tmp_path / "notebooks")
    shutil.copytree(CASES / "third-workspace", tmp_path, dirs_exist_ok=True)
    done = process("report", tmp_path, "--out", tmp_path / "out")
    assert (done.returncode, done.stderr.count("is older than")) == (0, 8), done.stderr
    assert "5 products with no price" in done.stdout


def test_an_unknown_topic_of_an_accepted_risk_is_refused(workspace):
    write(
        workspace / "case.toml", 'accepted_risks = [{risk = "a", reason = "b", date = 2026-11-12, topic = "no_gard"}]'
    )
    done = process("report", workspace)
    assert (done.returncode, "Did you mean 'no_guard'" in done.stderr) == (2, True)


def test_a_workspace_that_cannot_be_written_to_still_gives_its_page(workspace, tmp_path):
    write(workspace / "case.toml", f'timezone = "UTC"\nlogs.paths = ["{RECORDED}/logstash-plain.log"]')
    for name in ("history", ".idlegap"):  # root ignores permissions, but cannot make a folder where a file is
        write(workspace / name, "")
    done = process("report", workspace, *DAY, "--out", tmp_path / "out")
    assert (done.returncode, "The history was not saved" in done.stderr) == (0, True), done.stderr
    assert "failed in this period" in page(tmp_path / "out")


def test_a_past_weeks_evidence_marks_what_came_later(tmp_path):
    init(tmp_path, example=True)
    assert process("report", tmp_path, "--week", "2026-W44", "--out", tmp_path / "out").returncode == 0
    pages = {path.stem: path.read_text() for path in (tmp_path / "out/analysis").glob("*.html")}
    marked = {name for name, text in pages.items() if "Later: this check" in text}
    assert marked == {"02-index-audit", "03-timers", "06-query-comparison", "evidence"}
    assert pages["trials"].count("Drill, ") == pages["trials"].count("Later: Drill, ") == 2
    assert "Product without price" in pages["evidence"] and "Product without" not in page(tmp_path / "out")
    assert "passed its test" not in page(tmp_path / "out") and "accepted later" in page(tmp_path / "out")


def test_a_report_holds_only_the_failures_of_its_own_period(workspace, tmp_path):
    write(workspace / "a.log", text_of(simulate(Shop(seconds=60 * 86400, idle_limit=8 * 3600)).log))
    write(workspace / "case.toml", 'timezone = "UTC"\nlogs.paths = ["a.log"]')
    assert process("report", workspace, "--week", "2026-W47", "--out", tmp_path / "out").returncode == 0
    analysis = tmp_path / "out/analysis"
    listed = json.loads((analysis / "results.json").read_text())["diagnose"]["failures"]
    every_failure = json.loads(process("diagnose", "--case", workspace, "--json").stdout)["failures"]
    assert listed == [one for one in every_failure if "2026-11-16" <= one["time"] < "2026-11-23"]
    assert 0 < len(listed) == len((analysis / "failures.csv").read_text().splitlines()) - 1 < len(every_failure) / 5
    assert [path.name for path in analysis.glob("*.json")] == ["results.json"]
    cells = [cell for path in analysis.glob("*.ipynb") for cell in nbformat.read(path, as_version=4).cells]
    assert not any(f"{tempfile.gettempdir()}/idlegap-" in cell.source for cell in cells)  # so that they run again
