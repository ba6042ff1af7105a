import os
import uuid
from contextlib import ExitStack, suppress
from functools import cache

import polars as pl
import pytest
from playwright.sync_api import sync_playwright

from idlegap.core import secrets
from idlegap.drills.lab.server import private_server
from tests.support.mysql import VERSION as MYSQL_VERSION
from tests.support.mysql import private_mysql
from tests.support.postgres import private_postgres
from tests.support.running import needs
from tests.support.search import HOMES, main_server, private_search, request

os.environ["COLUMNS"] = "110"  # results wrap to the terminal

# Only Elasticsearch has a security module here. Without it, the summary says what was used.
pytest_plugins = ["tests.support.recipients"]
collect_ignore = [] if main_server() == "elasticsearch" else ["io/test_secured_index.py"]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
    return report


@pytest.fixture(scope="session", autouse=True)
def _commands_get_every_core():
    """`make test` gives each worker one Polars thread, which is quicker. The programs that tests start get all."""
    pl.thread_pool_size()  # the pool's size is fixed from here on
    os.environ.pop("POLARS_MAX_THREADS", None)


@pytest.fixture(autouse=True)
def _no_secrets_from_elsewhere(monkeypatch):
    monkeypatch.setattr(secrets, "_seen", set())
    for name in secrets.VARIABLES:
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def mariadb():
    needs("mariadbd")
    with private_mysql() if MYSQL_VERSION else private_server() as server:
        yield server


@pytest.fixture(scope="session")
def postgres():
    needs("postgres")
    with private_postgres(fsync="off") as server:
        yield server


@pytest.fixture
def database(mariadb):
    name = f"test_{uuid.uuid4().hex[:8]}"
    mariadb.run(f"CREATE DATABASE {name}")
    return name


@pytest.fixture(scope="session")
def search_servers():
    """Gives the URL of a server of either kind, which is started when it is first needed."""
    with ExitStack() as running:
        yield cache(lambda kind: running.enter_context(private_search(kind)))


@pytest.fixture
def search(request, search_servers):
    if url := os.environ.get("IDLEGAP_TEST_SEARCH_URL"):
        return url.rstrip("/")
    kind = getattr(request, "param", main_server())
    if not HOMES[kind]():
        pytest.skip("No search server is installed: run `make servers`.")
    return search_servers(kind)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update"]
        yield playwright.chromium.launch(executable_path=needs("chromium"), args=quiet)


def pytest_generate_tests(metafunc):
    if "search" in metafunc.fixturenames and metafunc.definition.get_closest_marker("each_search_server"):
        metafunc.parametrize("search", [kind for kind in HOMES if HOMES[kind]()] or ["opensearch"], indirect=True)


def pytest_terminal_summary(terminalreporter):
    if main_server() != "elasticsearch":
        terminalreporter.write_line("Elasticsearch is not installed, so the index tests used OpenSearch alone.")


@pytest.fixture
def index(search):
    """The URL of an index that does not exist yet."""
    url = f"{search}/idlegap-test-{uuid.uuid4().hex[:8]}"
    yield url
    with suppress(OSError):
        request("DELETE", url)


# These take longest, or mostly wait. Started first, they overlap with the rest.
STARTED_FIRST = (
    "test_drill",
    "test_remedies",
    "test_service",
    "test_calibration",
    "test_real_application",
    "test_simulated_shops",
    "test_report",
    "search",
)


def group_of(item):
    """One worker runs a whole group, so a module's fixtures and the search server are set up once."""
    if item.path.stem.startswith("test_drill"):
        return "test_drill"
    return "search" if "search" in item.fixturenames else item.path.stem


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: group_of(item) not in STARTED_FIRST)
    for item in items:
        item.add_marker(pytest.mark.xdist_group(group_of(item)))
        if {"mariadb", "postgres", "search", "browser"} & set(item.fixturenames):
            item.add_marker(pytest.mark.server)
    if MYSQL_VERSION:  # in MariaDB's place, so only the tests that use it are run
        items[:] = [item for item in items if "mariadb" in item.fixturenames]
