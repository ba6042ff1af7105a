"""A small input gives the right result or a clear refusal, within a cap on memory and processor time."""

import json
import re
import resource
import subprocess
import time
import zipfile
from pathlib import Path

import pytest

from tests.support.running import IDLEGAP, write
from tests.support.sheets import write_sheet

pytestmark = pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="Only Linux shows the peak memory.")
MOST_MEGABYTES, MOST_PROCESSOR_SECONDS = 500, 60
REQUESTS = "time,status\n" + "".join(f"2026-11-02 10:{minute}:00,200\n" for minute in range(10, 50))
DEPLOYMENT = """---
kind: Deployment
spec:
  template:
    spec:
      containers:
        - name: app{number}
          image: shop/app:1
          command: [python, app.py]
          env: [{{name: NUMBER, value: "{number}"}}]
"""
DATABASE = "---\ndb:\n  image: mariadb\n  command: --wait-timeout=600\n"


@pytest.fixture
def run(tmp_path):
    def capped():
        resource.setrlimit(resource.RLIMIT_CPU, (MOST_PROCESSOR_SECONDS, MOST_PROCESSOR_SECONDS))

    def run(*arguments):
        with (tmp_path / "output.txt").open("w+") as output:
            child = subprocess.Popen(
                [IDLEGAP, *arguments], cwd=tmp_path, stdout=output, stderr=output, preexec_fn=capped
            )
            # The peak that the system reports at the end includes pytest's own, so it is read while the child runs.
            peak = 0
            while child.poll() is None:
                time.sleep(0.02)
                peaks = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{child.pid}/status").read_text())
                peak = int(peaks[0]) / 1024 if peaks else peak
            output.seek(0)
            text = output.read()
        assert (peak < MOST_MEGABYTES, "Traceback" in text) == (True, False), (peak, text)
        return child.returncode, text

    return run


@pytest.mark.parametrize(
    ("name", "place", "address"),
    [
        ("a.xlsx", (2**20 - 1, 25), "Z1048576"),
        ("a.ods", (2**20 - 1, 27), "AB1048576"),
        ("a.xls", (65535, 51), "AZ65536"),
    ],
)
def test_a_stray_cell_far_from_the_table_is_named(tmp_path, run, name, place, address):
    write_sheet(tmp_path / name, REQUESTS, strays=[place])
    status, text = run("diagnose", name, "--tz", "UTC")
    assert (status, f"'Sheet' reaches to {address}" in text) == (2, True)


def test_nested_aliases_are_not_written_out(tmp_path, run):
    levels = [f"l{level}: &l{level} [{', '.join([f'*l{level - 1}'] * 9)}]" for level in range(1, 11)]
    write(tmp_path / "compose.yml", "\n".join(["l0: &l0 {image: x, command: y}", *levels]))
    status, text = run("review", "compose.yml")
    assert (status, "aliases repeat more than the limit" in text) == (2, True)


def test_a_setting_after_two_thousand_deployments_is_found_on_its_line(tmp_path, run):
    text = "".join(DEPLOYMENT.format(number=number) for number in range(2000)) + DATABASE
    write(tmp_path / "all.yaml", text)
    assert f"all.yaml:{len(text.splitlines())}" in run("review", "all.yaml", "--json")[1]


def test_records_that_each_have_a_field_of_their_own_are_refused(tmp_path, run):
    rows = ({"time": 1_790_000_000 + n, "status": 200, "extra": {f"key{n}": 1}} for n in range(4000))
    write(tmp_path / "calls.jsonl", "\n".join(map(json.dumps, rows)))
    status, text = run("diagnose", "--attempts", "calls.jsonl", "--tz", "UTC")
    assert (status, "4,002 different fields" in text) == (2, True)


def test_a_zip_of_too_many_files_is_refused_before_any_is_read(tmp_path, run):
    with zipfile.ZipFile(tmp_path / "logs.zip", "w") as bundle:
        for number in range(20_001):
            bundle.writestr(f"{number}.log", f"2026-11-02 10:00:00 INFO step {number}\n")
    status, text = run("diagnose", "logs.zip", "--tz", "UTC")
    assert (status, "limit of 20,000 files" in text) == (2, True)


def test_a_record_just_past_the_limit_is_refused(tmp_path, run):
    line = "2026-11-02 10:00:00 ERROR it broke\n"
    write(tmp_path / "app.log", line + f"\t{'x' * 1022}\n" * 33 * 1024 + line)
    status, text = run("diagnose", "app.log", "--tz", "UTC")
    assert (status, "limit for one record" in text) == (2, True)


@pytest.mark.parametrize("never", ["", "9999-12-31", "9999-12-31 23:59:59", "0001-01-01 00:00:00"])
def test_a_failure_that_is_dated_never_is_refused(tmp_path, run, never):
    write(tmp_path / "calls.csv", f"{REQUESTS}{never},500\n")
    status, text = run("diagnose", "calls.csv", "--tz", "America/Sao_Paulo")
    assert (status, text.count("\n"), "calls.csv" in text) == (2, 1, True)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("calls.csv", f"{REQUESTS}9999-12-31,200\n"),
        ("export.csv", "Date,Content\n2026-11-02T10:00:00Z,a b\n9999-12-31T23:59:59Z,c d\n"),
        ("access.log", '192.0.2.1 - - [31/Dec/9999:23:59:59 +0000] "GET / HTTP/1.1" 500 5 "-" "x"\n' * 2000),
        ("logstash.log", "[2026-11-02T10:00:00,000][INFO ][a] b\n[9999-12-31T23:59:59,000][INFO ][a] b\n"),
    ],
    ids=["attempts", "export", "access log", "Logstash"],
)
def test_a_far_date_never_crashes_the_command(tmp_path, run, name, text):
    write(tmp_path / name, text)
    assert run("diagnose", name, "--tz", "America/Sao_Paulo")[0] in (0, 1, 2)


def test_an_unknown_kind_of_database_is_refused_without_quoting_its_url(tmp_path, run):
    write(tmp_path / "q.sql", "SELECT 1")
    status, text = run("compare", "q.sql", "q.sql", "--db", "jdbc:x:me/s3cret@127.0.0.1")
    assert (status, "does not read this kind of database" in text, "s3cret" in text) == (2, True, False)


def test_control_codes_reach_no_message_page_or_spreadsheet(tmp_path, run):
    code = "\x1b]0;title\x07\x1b[2J"
    write(tmp_path / "calls.csv", f"{REQUESTS}{code},500\n")
    write(tmp_path / "old.csv", "id,name\n1,a\n2,b\n")
    write(tmp_path / "new.csv", f"id,name\n1,a\n2,b{code}\n")
    shown = [run("diagnose", "calls.csv", "--tz", "UTC")[1]]
    shown += [run("compare", "old.csv", "new.csv", "--key", "id", "--out", "out")[1]]
    saved = [path.read_text() for path in (tmp_path / "out").iterdir() if path.suffix in (".csv", ".html")]
    assert saved
    assert [("title" in text, "\x1b" in text) for text in (*shown, *saved)] == [(True, False)] * (2 + len(saved))
