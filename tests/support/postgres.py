"""A private PostgreSQL on loopback."""

import os
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psycopg

from idlegap.drills.lab.server import free_port
from tests.support.install import program


@dataclass(frozen=True)
class Postgres:
    port: int
    log: Path

    def url(self, database="postgres", user="postgres"):
        return f"postgresql://{user}@127.0.0.1:{self.port}/{database}"

    def run(self, *statements, database="postgres"):
        """The rows of the last statement."""
        with psycopg.connect(self.url(database), autocommit=True) as connection:
            for statement in statements:
                cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def wait_until(self, query, database="postgres"):
        deadline = time.monotonic() + 60
        while self.run(query, database=database) != [(True,)]:
            assert time.monotonic() < deadline, query
            time.sleep(0.05)


def _wait_for(server, process):
    deadline = time.monotonic() + 60
    while True:
        assert process.poll() is None and time.monotonic() < deadline, server.log.read_text()
        try:
            return server.run("SELECT 1")
        except psycopg.OperationalError:
            time.sleep(0.1)


def _account_for(folder):
    if os.geteuid() != 0:
        return {}
    shutil.chown(folder, "nobody")  # it refuses to run as root
    return {"user": "nobody", "group": "nogroup", "extra_groups": []}


@contextmanager
def _running(server, data, settings, account):
    settings = {"port": server.port, "listen_addresses": "127.0.0.1", "unix_socket_directories": ""} | settings
    options = [f"--{name}={value}" for name, value in settings.items()]
    with server.log.open("wb") as log:
        process = subprocess.Popen([program("postgres"), "-D", data, *options], stderr=log, cwd=data, **account)
    try:
        _wait_for(server, process)
        yield
    finally:
        process.send_signal(signal.SIGINT)
        process.wait()


@contextmanager
def private_postgres(passwords_for=(), method="scram-sha-256", **settings):
    with tempfile.TemporaryDirectory(prefix="idlegap-postgres-") as folder:
        account = _account_for(folder)
        data, server = Path(folder, "data"), Postgres(free_port(), Path(folder, "postgresql.log"))
        install = [program("initdb"), "-D", data, "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "-N"]
        subprocess.run(install, check=True, capture_output=True, cwd=folder, **account)
        rules = data / "pg_hba.conf"
        demands = "".join(f"host all {user} 127.0.0.1/32 {method}\n" for user in passwords_for)
        rules.write_text(demands + rules.read_text())
        with _running(server, data, settings, account):
            yield server


@contextmanager
def standby_of(primary):
    with tempfile.TemporaryDirectory(prefix="idlegap-standby-") as folder:
        account, data, server = _account_for(folder), Path(folder, "data"), Postgres(free_port(), Path(folder, "log"))
        backup = [program("pg_basebackup"), "-d", primary.url(), "-D", data, "-R", "-N", "-c", "fast"]
        subprocess.run(backup, check=True, capture_output=True, cwd=folder, **account)
        with _running(server, data, {}, account):
            yield server
