"""Every fix that the table of clients calls tested passes the drill that fails without it."""

import pytest

from idlegap.core.clients.table import CLIENTS
from tests.remedies.catalogue import IN_PYTHON, SERVICES
from tests.remedies.drilling import backends_of, disagreements, printed_fix, services_with
from tests.remedies.run import drill_all
from tests.support.running import ROOT, answer


@pytest.fixture(scope="module")
def outcomes(mariadb, postgres):
    with backends_of(mariadb, postgres) as backends:
        return drill_all(IN_PYTHON, backends)


@pytest.mark.parametrize("name", IN_PYTHON)
def test_the_table_is_true_of_the_real_client(outcomes, name):
    assert disagreements(name, list(outcomes[name].values())) == []


def test_a_check_before_use_hangs_after_a_silent_drop(outcomes):
    cuts = outcomes["SQLAlchemy"]["postgres"]["pool_pre_ping=True,"]
    assert cuts == {"close": "passed", "reset": "passed", "silence": "hung"}


@pytest.mark.parametrize("name", [name for name, one in SERVICES.items() if one.backends and one.is_reviewed])
def test_review_asks_for_a_fix_until_it_is_pasted(name):
    service, statuses = SERVICES[name], []
    for fix in ("conn_max_age=None," if name == "dj-database-url" else "", printed_fix(name, None)):
        with services_with(fix, service.file) as folder:
            statuses.append(answer("review", folder / service.file, "--cutoff", service.cut_after)[0])
    assert statuses == [1, 0]


def test_only_a_client_that_is_drilled_may_call_its_fixes_tested():
    tested = {client.name for client in CLIENTS if any(fix.is_tested for fix in client.fixes.values())}
    assert tested == set(SERVICES)


@pytest.mark.parametrize("name", SERVICES)
def test_the_manual_has_todays_fixes(name):
    rows = [row for row in (ROOT / "docs/fixes.md").read_text().splitlines() if row.startswith(f"| {name} |")]
    lines = [line.rstrip(",") for line in printed_fix(name, None).split("\n")]
    assert any(all(f"`{line}`" in row for line in lines) for row in rows)
