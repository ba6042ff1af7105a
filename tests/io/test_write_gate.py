"""We never replace or lose what we did not write."""

import ast
import os

import pytest

from idlegap.core.errors import IdlegapError
from idlegap.io.write_gate import OutputFolder
from idlegap.report.workspace.create import init
from tests.support.running import CASES, ROOT, answer, write


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def shop(tmp_path):
    init(tmp_path / "shop", example=True)
    return tmp_path / "shop"


def test_only_the_gate_writes():
    """The lab and a drill write temporary files, and the report's kernels write to the null device."""
    writing = {"write_text", "write_bytes", "rename", "unlink", "rmtree", "copyfile", "copytree", "write_csv", "to_csv"}
    found = set()
    for path in (ROOT / "lib").rglob("*.py"):
        for call in (node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Call)):
            name = getattr(call.func, "attr", getattr(call.func, "id", ""))
            texts = [argument.value for argument in call.args if isinstance(argument, ast.Constant)]
            opens_to_write = name == "open" and any(set(str(text)) & set("wax+") for text in texts)
            renames_no_file = name == "rename" and not (call.args and "path" in ast.unparse(call).lower())
            to_text = name == "write_csv" and not call.args
            if opens_to_write or (name in writing and not renames_no_file and not to_text):
                found.add(path.name)
    assert found == {"write_gate.py", "cache.py", "server.py", "kernels.py", "clock.py", "process.py"}


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("diagnose", "failures.csv"),
        ("diagnose", "incidents.csv"),
        ("audit", "damage.csv"),
        ("audit", "repair.sql"),
        ("audit", "repair-deletes.ndjson"),
        ("compare", "differences.csv"),
    ],
)
def test_our_own_output_is_replaced_and_nothing_else_is(shop, tmp_path, command, name):
    out = tmp_path / "out"
    write(out / name, "mine\n")
    status, message = answer(command, "--case", shop, "--out", out)
    assert (status, name in message, list(contents(out).values())) == (2, True, [b"mine\n"])

    (out / name).unlink()
    OutputFolder(out).write({name: "an earlier run\n"})
    assert answer(command, "--case", shop, "--out", out)[0] != 2
    assert (out / name).read_text() != "an earlier run\n"

    write(out / name, (out / name).read_bytes() + b"edited\n")
    before = contents(out)
    status, message = answer(command, "--case", shop, "--out", out)
    assert (status, "changed after" in message, contents(out)) == (2, True, before)


def test_an_input_is_never_replaced_though_we_wrote_it(shop, tmp_path):
    assert answer("diagnose", "--case", shop, "--out", tmp_path)[0] == 0
    before = (tmp_path / "incidents.csv").read_bytes()
    status, message = answer("diagnose", "--incidents", tmp_path / "incidents.csv", "--out", tmp_path)
    assert (status, "an input" in message, (tmp_path / "incidents.csv").read_bytes()) == (2, True, before)


def test_a_link_is_not_replaced(tmp_path):
    (tmp_path / "a.csv").symlink_to("nowhere")
    with pytest.raises(IdlegapError, match="a link"):
        OutputFolder(tmp_path).write({"a.csv": "ours"})
    assert answer("snapshot", CASES / "stored" / "snapshot.ndjson", tmp_path / "a.csv")[0] == 2
    assert (tmp_path / "a.csv").is_symlink()


def test_the_cache_removes_only_its_own_old_entries(shop):
    mine = shop / ".idlegap/cache/notes.parquet"
    ours = mine.with_name(f"{'a' * 32}-1-{'b' * 16}.parquet")
    for path in (mine, ours):
        write(path, "old")
        os.utime(path, (0, 0))
    answer("diagnose", "--case", shop)
    assert (mine.exists(), ours.exists()) == (True, False)
