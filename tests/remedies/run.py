"""Drills every real client before and after each fix, and prints the table of docs/fixes.md."""

import argparse
import shutil
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

from idlegap.drills.lab.server import private_server
from tests.remedies.catalogue import JARS, SERVICES
from tests.remedies.drilling import SERVICES_FOLDER, backends_of, disagreements, fixes_of, outcomes
from tests.support.install import install_missing_debian_packages
from tests.support.postgres import private_postgres

DEBIAN = (
    *("ruby-railties", "ruby-activerecord", "ruby-pg", "ruby-mysql2"),
    *("puma", "uwsgi-core", "uwsgi-plugin-python3"),
)
AT_ONCE = 4  # the drills mostly wait
BACKEND_NAMES = {"mysql": "MariaDB", "postgres": "PostgreSQL", "redis": "Redis", "http": "nginx", None: "a proxy"}


def install():
    if not shutil.which("go"):
        sys.exit("The Go clients need Go 1.25 or later.")
    install_missing_debian_packages(DEBIAN)
    subprocess.run(["go", "build", "./..."], cwd=SERVICES_FOLDER / "go", check=True)
    shutil.rmtree(JARS, ignore_errors=True)
    maven = ["mvn", "-q", "-B", "dependency:copy-dependencies", f"-DoutputDirectory={JARS}"]
    subprocess.run(maven, cwd=SERVICES_FOLDER / "spring", check=True)


def drill_all(names, backends):
    """Returns the outcomes of each client, by backend and by fix."""
    runs = [(name, kind, fix) for name in names for kind in SERVICES[name].backends or [None] for fix in fixes_of(name)]
    found = {name: defaultdict(dict) for name in names}
    with ThreadPoolExecutor(AT_ONCE) as threads:
        longest_first = sorted(runs, key=lambda run: -SERVICES[run[0]].cut_after)
        drills = {run: threads.submit(outcomes, run[0], backends.get(run[1]), run[2]) for run in longest_first}
    for name, kind, fix in runs:
        found[name][kind][fix] = drills[name, kind, fix].result()
    return found


def print_table(found):
    print("| Client | With | Fix | Close | Reset | Silent drop |\n|---|---|---|---|---|---|")
    for name, by_backend in found.items():
        for kind, by_fix in by_backend.items():
            for fix, cuts in by_fix.items():
                lines = " ".join(f"`{line.rstrip(',')}`" for line in fix.split("\n")) if fix else "None"
                results = " | ".join(cuts.get(cut, "") for cut in ("close", "reset", "silence"))
                print(f"| {name} | {BACKEND_NAMES[kind]} | {lines} | {results} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clients", nargs="*", default=list(SERVICES))
    install()
    with (
        private_server() as mariadb,
        private_postgres(fsync="off") as postgres,
        backends_of(mariadb, postgres) as backends,
    ):
        found = drill_all(parser.parse_args().clients, backends)
    print_table(found)
    wrong = [line for name, by_backend in found.items() for line in disagreements(name, list(by_backend.values()))]
    sys.exit("\n".join(wrong) or None)


if __name__ == "__main__":
    main()
