"""Servers that restrict a login or a session, as hosted and hardened ones do."""

from datetime import UTC, datetime

import pytest
import trustme

from idlegap import api
from idlegap.core.errors import IdlegapError
from idlegap.drills.lab.server import private_server
from idlegap.io.database.mysql import address as mysql_address
from idlegap.io.database.postgres import address as postgres_address
from idlegap.io.database.queries import Queries
from tests.support.notebooks import run_with_a_person
from tests.support.postgres import private_postgres, standby_of
from tests.support.running import case, needs, write

pytestmark = pytest.mark.server


def selects(url):
    return api.query(case(database={"url": url}), "SELECT 1 AS one")["one"].tolist() == ["1"]


@pytest.fixture
def elsewhere(monkeypatch):
    """Makes the servers on loopback count as other machines."""
    for module in (mysql_address, postgres_address):
        monkeypatch.setattr(module, "is_loopback", lambda host: False)


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("logins"), trustme.CA()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    authority.cert_pem.write_to_path(folder / "ca.pem")
    return folder / "server.pem", folder / "ca.pem"


@pytest.fixture(scope="module")
def hardened(certificate):
    needs("mariadbd")
    plugins = ["--plugin-load-add=auth_pam_v1", "--plugin-load-add=auth_ed25519", "--pam-use-cleartext-plugin"]
    tls = [f"--ssl-cert={certificate[0]}", f"--ssl-key={certificate[0]}"]
    with private_server(*plugins, *tls, "--secure-timestamp=YES") as server:
        server.run(
            "CREATE DATABASE shop",
            "CREATE USER by_pam IDENTIFIED VIA pam",
            "CREATE USER by_curve IDENTIFIED VIA ed25519 USING PASSWORD('curve-word')",
        )
        yield server


@pytest.mark.parametrize(
    ("options", "is_sent"),
    [("", False), ("sslMode=required", False), ("ssl-ca={ca}", True), ("allowCleartextPasswords=true", True)],
)
def test_mariadb_gets_a_password_in_clear_text_only_if_that_is_safe_or_asked_for(
    hardened, certificate, elsewhere, options, is_sent
):
    # PAM knows no such user, so "Access denied" shows that it got the password.
    with pytest.raises(IdlegapError, match="Access denied" if is_sent else "clear text, so none was sent"):
        selects(f"mysql://by_pam:pam-word@127.0.0.1:{hardened.port}/?{options.format(ca=certificate[1])}")


def test_a_pam_dialog_counts_as_clear_text(elsewhere):
    needs("mariadbd")
    with private_server("--plugin-load-add=auth_pam_v1") as server:
        server.run("CREATE USER by_pam IDENTIFIED VIA pam")
        with pytest.raises(IdlegapError, match="clear text, so none was sent"):
            selects(f"mysql://by_pam:pam-word@127.0.0.1:{server.port}/")


def test_this_machine_may_get_a_password_in_clear_text(hardened):
    with pytest.raises(IdlegapError, match="Access denied"):
        selects(f"mysql://by_pam:pam-word@localhost:{hardened.port}/")


def test_an_ed25519_login(hardened):
    assert selects(f"mysql://by_curve:curve-word@127.0.0.1:{hardened.port}/")


def test_a_clock_that_may_not_be_set_is_written_into_the_statements(hardened, tmp_path):
    hardened.run("CREATE TABLE t SELECT 1 AS id, NOW() AS at", database="shop")
    old = write(tmp_path / "old.sql", "SELECT * FROM t WHERE at > :sql_last_value")
    margins = "at < NOW(3) - INTERVAL 1 MINUTE AND UNIX_TIMESTAMP(at) < UNIX_TIMESTAMP() - 60"
    new = write(tmp_path / "new.sql", f"SELECT * FROM t WHERE at > :sql_last_value AND {margins}")
    found = api.compare(case(database={"url": hardened.url("shop")}, comparison={"old": old, "new": new})).finding
    assert (found.identical, found.held_back) == (True, 1)
    ((now,),) = api.query(case(database={"url": hardened.url("shop")}), "SELECT UTC_TIMESTAMP() AS now").to_numpy()
    assert abs(datetime.fromisoformat(f"{now}Z") - datetime.now(UTC)).total_seconds() < 600


@pytest.fixture(scope="module")
def asks_in_clear():
    needs("postgres")
    with private_postgres(passwords_for=["ana"], method="password") as server:
        server.run("CREATE USER ana PASSWORD 'clear-word'")
        yield server.url(user="ana:clear-word")


def test_postgres_on_this_machine_gets_a_password_in_clear_text(asks_in_clear):
    assert selects(asks_in_clear)


def test_postgres_elsewhere_gets_it_only_if_the_url_says_so(asks_in_clear, elsewhere):
    with pytest.raises(IdlegapError, match="clear text, so none was sent"):
        selects(asks_in_clear)
    assert selects(f"{asks_in_clear}?require_auth=password")


def test_a_standby_that_does_not_tell_its_lag_can_be_read(postgres):
    """Aurora's readers refuse the function. Here, the account may not call it."""
    postgres.run("CREATE DATABASE like_aurora", "CREATE USER aurora_reader")
    postgres.run("REVOKE EXECUTE ON FUNCTION pg_last_wal_receive_lsn FROM PUBLIC", database="like_aurora")
    with (
        standby_of(postgres) as standby,
        Queries(case(database={"url": standby.url("like_aurora", "aurora_reader")})) as queries,
    ):
        assert (queries.session.rows("SELECT 1", "test"), queries.replica.lag_seconds) == ([(1,)], None)


def test_a_notebook_asks_for_a_password_once_for_each_login():
    with private_postgres(passwords_for=["ana", "rui"]) as server:
        server.run("CREATE USER ana PASSWORD 'hunter22'", "CREATE USER rui PASSWORD 'hunter33'")
        urls = [f"postgresql://{user}@127.0.0.1:{server.port}/postgres" for user in ("ana", "ana", "rui")]
        query = "api.query(api.Case.of({'database': {'url': url}}), 'SELECT current_user').iat[0, 0]"
        prompts, output = run_with_a_person(
            f"from idlegap import api\n[{query} for url in {urls}]", "hunter22", "hunter33"
        )
    assert [prompt.split()[2][:4] for prompt in prompts] == ["ana@", "rui@"]
    assert "['ana', 'ana', 'rui']" in output and "hunter" not in output
