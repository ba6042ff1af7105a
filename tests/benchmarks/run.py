"""Times whole processes beside their baselines, and checks that each finds what was planted."""

import argparse
import json
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean
from urllib.parse import urlsplit

from idlegap.drills.lab.server import private_server
from tests.benchmarks import inputs, request_logs
from tests.support import ecs
from tests.support.postgres import private_postgres
from tests.support.search import fill, private_search

IDLEGAP = str(Path(sys.executable).with_name("idlegap"))
BASELINE = [sys.executable, "-m", "tests.benchmarks.baselines"]
PLAIN_SCRIPT = [sys.executable, "-m", "tests.benchmarks.plain_scripts"]
NOTEBOOKS = {
    "diagnose": "01-failures",
    "audit": "02-index-audit",
    "review": "03-timers",
    "compare": "06-query-comparison",
}


def _run(label, command, count, planted):
    with tempfile.TemporaryFile() as output:
        started = time.monotonic()
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=output).pid, 0)
        seconds = time.monotonic() - started
        output.seek(0)
        text = output.read()
    assert os.waitstatus_to_exitcode(status) in (0, 1), f"{label} failed"
    assert planted is None or count(text) == planted, f"{label} found {count(text)} of {planted}"
    return seconds, usage.ru_maxrss / 1024


def measure(label, command, count=int, planted=None, baseline=None, repeat=1, before_each=lambda: None):
    runs = []
    for _ in range(repeat):
        before_each()
        runs.append(_run(label, command, count, planted))
    seconds, megabytes = min(runs)
    ratio = f"{baseline / seconds:5.1f} times" if baseline else ""
    print(f"{label:44}{seconds:7.1f} s{megabytes:7.0f} MB  {ratio}", flush=True)
    return seconds


def measure_baseline(label, command, planted):
    return measure(label, command, int, planted, repeat=OPTIONS.repeat)


def measure_each_way(label, task, folder, settings, count, planted, baseline):
    """Time a task through the command, the API and its notebook, each with no cache. Return the command's time."""
    (folder / "case.toml").write_text(f'timezone = "UTC"\n{settings}\n')
    program = f"import sys; from idlegap import api; print(api.{task}(api.load_case(sys.argv[1])).to_json())"
    notebook = [sys.executable, "-m", "papermill", f"notebooks/{NOTEBOOKS[task]}.ipynb", folder / "executed.ipynb"]
    ways = (
        ("command", [IDLEGAP, task, "--case", folder, "--json"], planted),
        ("API", [sys.executable, "-c", program, folder], planted),
        ("notebook", [*notebook, "-p", "case_file", folder, "--no-progress-bar", "--log-level", "ERROR"], None),
    )

    def count_in(text):
        return count(json.loads(text))

    def drop_the_cache():
        shutil.rmtree(folder / ".idlegap", ignore_errors=True)

    seconds = []
    for way, command, expected in ways[: 1 if OPTIONS.command_only else None]:
        repeat = OPTIONS.repeat if way == "command" else 1
        seconds.append(measure(f"{label}: {way}", command, count_in, expected, baseline, repeat, drop_the_cache))
    return seconds[0]


def evicted(path):
    """Drops a file from the system's cache, so that it is read from the disk."""
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return path


def diagnose(folder, scale, with_baseline):
    def failures(text):
        return len(json.loads(text)["failures"])

    log = folder / "logstash-plain.log"
    (folder / "case.toml").write_text('timezone = "UTC"\n[logs]\npaths = ["logstash-plain.log"]\n')
    ours = [IDLEGAP, "diagnose", "--case", folder, "--json"]
    for name, clock_mode in (("diagnose", False), ("diagnose, clock mode", True)):
        planted = inputs.write_log(log, scale * 1e9, clock_mode)
        base = with_baseline and measure(f"{name}: baseline, cold", [*BASELINE, "diagnose", evicted(log)], int, planted)
        if shutil.which("rg") and not clock_mode:
            measure(f"{name}: ripgrep, cold", ["rg", "-c", "Exception when", evicted(log)], int, planted, base)
        evicted(log)
        measure(f"{name}: idlegap, cold", ours, failures, planted, base)
        measure(f"{name}: idlegap, second run", ours, failures, planted, base)
    log.unlink()


def access(folder, scale, with_baseline):
    def failures(text):
        found = json.loads(text)
        low, high = found["cutoff_seconds"]
        assert low <= 350 <= high, f"the cut-off is not between {low} and {high}"
        return len(found["failures"])

    log = folder / "access.log"
    planted = inputs.write_access_log(log, int(scale * 5e6), OPTIONS.seed)
    base = with_baseline and measure("access log: baseline, cold", [*BASELINE, "access", evicted(log)], int, planted)
    ours = [IDLEGAP, "diagnose", evicted(log), "--tz", "UTC", "--json"]
    measure("access log: idlegap, cold", ours, failures, planted, base)


def kinds(folder, scale, with_baseline):
    """Each other kind of log, trace and export."""

    def failures(found):
        return len(found["failures"])

    ratios = []
    for kind in OPTIONS.kinds:
        (logs := folder / kind).mkdir()
        # A child starts with its parent's peak memory, so another process writes the logs.
        made = request_logs.requests(int(scale * 1e6), OPTIONS.seed)
        writer = multiprocessing.get_context("fork").Process(target=request_logs.WRITERS[kind], args=(logs, made))
        writer.start()
        writer.join()
        assert writer.exitcode == 0, f"{kind} could not be written"
        planted = int(subprocess.check_output([*PLAIN_SCRIPT, kind, logs]))  # this run also warms the disk's cache
        base = measure_baseline(f"{kind}: plain script", [*PLAIN_SCRIPT, kind, logs], planted)
        settings = f'[logs]\npaths = ["{kind}"]'
        ratios.append(base / measure_each_way(kind, "diagnose", folder, settings, failures, planted, base))
        shutil.rmtree(logs)
    print(f"kinds: the command was {geometric_mean(ratios):.2f} times as fast, in the geometric mean")


def files(folder, scale, with_baseline):
    planted = inputs.write_tables(folder, int(scale * 1e6), OPTIONS.seed)
    base = with_baseline and measure_baseline(
        "compare, files: plain script", [*PLAIN_SCRIPT, "compare", folder], planted
    )
    settings = '[comparison]\nold = "old.csv"\nnew = "new.csv"\nkey = ["id"]'
    measure_each_way("compare, files", "compare", folder, settings, lambda found: found["changed"], planted, base)


def review(folder, scale, with_baseline):
    def unguarded_pools(found):
        return sum(len(finding["places"]) for finding in found["findings"])

    planted = inputs.write_project(folder / "project", int(scale * 4000), OPTIONS.seed)
    base = measure_baseline("review: plain script", [*PLAIN_SCRIPT, "review", folder / "project"], planted)
    measure_each_way("review", "review", folder, '[pipeline]\npaths = ["project"]', unguarded_pools, planted, base)


def outage(folder, scale, with_baseline):
    table = folder / "attempts.csv"
    planted = inputs.write_outage(table, int(scale * 1e6))
    ours = [IDLEGAP, "diagnose", "--attempts", table, "--tz", "UTC", "--json"]
    measure("attempts, a tenth in one outage: idlegap", ours, lambda text: len(json.loads(text)["failures"]), planted)


def cluster(folder, scale, with_baseline):
    """The same two days at two rates. Each verdict must match that of the same requests in a file."""

    def verdict(text):
        found = json.loads(text)
        return (
            found["cause"],
            len(found["failures"]),
            found["connections"][0]["successes"],
            [round(end) for end in found["cutoff_seconds"]],
        )

    with private_search(is_timed=True) as search:
        for rate in (2 * scale, 20 * scale):
            log, name = folder / "access.log", f"requests-{rate:g}"
            with log.open("w") as file:
                file.writelines(ecs.line(*request) for request in ecs.busy_requests(rate))
            requests = sum(1 for _ in ecs.busy_requests(rate))
            fill(
                f"{search}/{name}",
                ((None, ecs.document(*request)) for request in ecs.busy_requests(rate)),
                mappings=ecs.MAPPINGS,
            )
            expected = verdict(subprocess.check_output([IDLEGAP, "diagnose", log, "--tz", "UTC", "--json"]))
            with ecs.CountingProxy(urlsplit(search).port) as proxy:
                ours = [IDLEGAP, "diagnose", f"http://127.0.0.1:{proxy.port}/{name}", "--tz", "UTC", "--json"]
                measure(f"cluster, {requests:,} requests: idlegap", ours, verdict, expected)
            print(f"cluster: {sum(proxy.sizes) / requests:.1f} bytes travelled for each request")


def _statements(folder, **tables):
    for name, table in tables.items():
        (folder / f"{name}.sql").write_text(f"SELECT * FROM {table}")
    return [folder / f"{name}.sql" for name in tables]


def _compare_on(label, url, planted, folder, with_baseline):
    statements = _statements(folder, old="old_rows", new="new_rows")
    ours = [IDLEGAP, "compare", *statements, "--db", url, "--key", "id", "--json"]
    base = with_baseline and measure(f"{label}: baseline", [*BASELINE, "compare", url], int, planted)
    for run in ("first run", "second run"):
        measure(f"{label}: idlegap, {run}", ours, lambda text: json.loads(text)["changed"], planted, base)


def compare(folder, scale, with_baseline):
    with private_server("--skip-log-bin", "--innodb-buffer-pool-size=2G") as server:
        planted = inputs.load_rows(server, int(scale * 1e6))
        _compare_on("compare, MariaDB", server.url("wide"), planted, folder, with_baseline)
    with private_postgres(shared_buffers="2GB", fsync="off") as server:
        planted = inputs.load_postgres_rows(server, int(scale * 1e6))
        _compare_on("compare, PostgreSQL", server.url(), planted, folder, with_baseline)


def _damaged(found):
    return len(found["products"])


def _products(text):
    return _damaged(json.loads(text))


def _catalogue(url, index):
    statements = '[catalog]\nproducts = "products.sql"\nvariants = "variants.sql"'
    return f'[database]\nurl = "{url}"\n[index]\nsource = "{index}"\n{statements}'


def audit(folder, scale, with_baseline):
    with (
        private_server("--skip-log-bin", "--innodb-buffer-pool-size=2G") as server,
        private_search(is_timed=True) as search,
    ):
        index, url = f"{search}/products", server.url("shop")
        planted = inputs.load_catalogue(server, index, int(scale * 200_000))
        products, variants = _statements(folder, products="products", variants="variants")
        ours = [IDLEGAP, "audit", "--index", index, "--products", products, "--variants", variants, "--db", url]
        ours += ["--tz", "UTC", "--json"]
        # idlegap goes first, so it meets the search server cold and the baseline meets it warm.
        measure("audit: idlegap, first run", ours, _products, planted)
        base = with_baseline and measure_baseline("audit: baseline", [*BASELINE, "audit", url, index], planted)
        measure_each_way("audit", "audit", folder, _catalogue(url, index), _damaged, planted, base)
        host, name = index.rsplit("/", 1)
        (folder / "shop.conf").write_text(inputs.PIPELINE.replace("HOST", host).replace("INDEX", name))
        settings = f'[database]\nurl = "{url}"\n[pipeline]\npaths = ["shop.conf"]\nfollow = true'
        measure_each_way("audit through a pipeline", "audit", folder, settings, _damaged, planted, base)
        through = [IDLEGAP, "audit", "--pipeline", folder / "shop.conf", "--db", url, "--tz", "UTC", "--json"]
        last = int(scale * 200_000)
        since = ["--since", f"{inputs.edit_time(last - 3599):%F %T}"]  # an edit each second, for an hour
        damaged = sum(key % 2000 == 0 for key in range(last - 3599, last + 1))
        (folder / "one.txt").write_text("1\n")
        for route, command in (("idlegap", ours), ("through a pipeline", through)):
            measure(f"audit of one product: {route}", [*command, "--keys", folder / "one.txt"], _products, 0)
            measure(f"audit --since an hour: {route}", [*command, *since], _products, damaged)


def damage(folder, scale, with_baseline):
    """Half of the products are damaged."""
    with (
        private_server("--skip-log-bin", "--innodb-buffer-pool-size=2G") as server,
        private_search(is_timed=True) as search,
    ):
        index, url = f"{search}/products", server.url("shop")
        planted = inputs.load_catalogue(server, index, int(scale * 200_000), one_damaged_in=2)
        _statements(folder, products="products", variants="variants")
        base = with_baseline and measure_baseline(
            "audit, half damaged: baseline", [*BASELINE, "audit", url, index], planted
        )
        measure_each_way("audit, half damaged", "audit", folder, _catalogue(url, index), _damaged, planted, base)


def sqlite(folder, scale, with_baseline):
    planted = inputs.write_sqlite_catalogue(folder, int(scale * 1e6))
    (folder / "shop.conf").write_text(inputs.PIPELINE.replace("HOST", "search.example").replace("INDEX", "products"))
    ours = [IDLEGAP, "audit", "--pipeline", folder / "shop.conf", "--db", folder / "shop.db", "--tz", "UTC", "--json"]
    measure("audit, SQLite through a pipeline", [*ours, "--index", folder / "products.ndjson"], _products, planted)


def report(folder, scale, with_baseline):
    for run in ("first run", "second run"):
        measure(f"report: {run}", [IDLEGAP, "report", "--example", "--out", folder / "out"])


JOBS = {
    job.__name__: job
    for job in (diagnose, access, kinds, outage, cluster, compare, files, review, audit, damage, sqlite, report)
}
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--only", nargs="+", choices=JOBS, default=JOBS)
parser.add_argument("--kinds", nargs="+", choices=request_logs.WRITERS, default=request_logs.WRITERS)
parser.add_argument("--scale", type=float, default=1, help="1 is 1 GB of log, 1M requests or rows, 200,000 products")
parser.add_argument("--seed", type=int, default=2, help="for the inputs of access, kinds, files and review")
parser.add_argument("--repeat", type=int, default=1, help="runs of a baseline and of its command; the quickest counts")
parser.add_argument("--command-only", action="store_true", help="leave out the API and the notebooks")

if __name__ == "__main__":
    OPTIONS = parser.parse_args()
    for name in OPTIONS.only:
        with tempfile.TemporaryDirectory(prefix="idlegap-bench-") as folder:
            # At ten times the size, the baselines need more memory than most machines have.
            JOBS[name](Path(folder), OPTIONS.scale, OPTIONS.scale <= 2)
