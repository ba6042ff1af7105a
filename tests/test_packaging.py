import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions

from tests.support.running import ROOT

# They are run, or loaded by another library, and never imported by us.
RUN_ONLY = {"jupyterlab", "tzdata"}


def plain(name):
    return re.match(r"[\w.-]+", name)[0].lower().replace("_", "-")


def test_what_is_imported_is_declared_and_what_is_declared_is_used():
    modules = set()
    for path in (ROOT / "lib").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                modules |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                modules.add(node.module.partition(".")[0])
    declared = set(map(plain, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]))
    givers = packages_distributions()
    outside = {module: set(map(plain, givers[module])) for module in modules - {"idlegap", *sys.stdlib_module_names}}
    assert [module for module, names in outside.items() if not names & declared] == []
    assert declared - set().union(*outside.values()) == RUN_ONLY
