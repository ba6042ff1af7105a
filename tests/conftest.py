import os
import uuid
from contextlib import suppress

import pytest

from idlegap.experiments.server import private_server
from idlegap.model import secrets
from tests.support.install import opensearch_home
from tests.support.mysql import VERSION as MYSQL_VERSION
from tests.support.mysql import private_mysql
from tests.support.postgres import private_postgres
from tests.support.running import needs
from tests.support.search import private_search, request


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
    return report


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
def search():
    if url := os.environ.get("IDLEGAP_TEST_SEARCH_URL"):
        yield url.rstrip("/")
        return
    if not opensearch_home():
        pytest.skip("OpenSearch is not installed: run `make servers`.")
    with private_search() as url:
        yield url


@pytest.fixture
def index(search):
    """The URL of an index that does not exist yet."""
    url = f"{search}/idlegap-test-{uuid.uuid4().hex[:8]}"
    yield url
    with suppress(OSError):
        request("DELETE", url)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"mariadb", "postgres", "search", "browser"} & set(item.fixturenames):
            item.add_marker(pytest.mark.server)
    if MYSQL_VERSION:  # in MariaDB's place, so only the tests that use it are run
        items[:] = [item for item in items if "mariadb" in item.fixturenames]
