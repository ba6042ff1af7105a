"""Runs a private, throw-away MariaDB on the loopback interface."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pymysql

from idlegap.core.errors import IdlegapError

START_TIMEOUT_SECONDS = 60


def free_port() -> int:
    """Return a loopback port that the system reports as free.

    A closed connection leaves it in TIME_WAIT, so the system gives it to no one else before our server binds it.
    """
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.create_connection(listener.getsockname()):
        listener.accept()[0].close()
        return int(listener.getsockname()[1])


def _program(name: str) -> str:
    executable = shutil.which(name, path=f"{os.environ.get('PATH', '')}{os.pathsep}/usr/sbin")
    if not executable:
        raise IdlegapError(
            f"The lab needs MariaDB's {name}: `apt-get install mariadb-server`, or `brew install mariadb`."
        )
    return executable


class PrivateServer:
    """A MariaDB process that keeps all its files in `folder`, with a free port and a random password."""

    def __init__(self, folder: Path, options: Sequence[str]) -> None:
        self.folder, self.options = folder, options
        self.port, self.password = free_port(), secrets.token_hex(12)
        self.error_log = folder / "mariadb-error.log"
        self.process: subprocess.Popen[bytes] | None = None
        as_root = ["--user=root"] if os.geteuid() == 0 else []
        self.common_options = ["--no-defaults", f"--datadir={folder / 'data'}", f"--tmpdir={folder}", *as_root]
        self.common_options += ["--innodb-log-file-size=8M", "--innodb-flush-log-at-trx-commit=0"]

    def _launch(self, command: list[str]) -> "subprocess.Popen[bytes]":
        # The process gets its own session, so that Ctrl-C reaches only idlegap, which then stops the server.
        quiet = subprocess.DEVNULL
        self.process = subprocess.Popen(
            command, stdin=quiet, stdout=quiet, stderr=quiet, env={**os.environ, "TZ": "UTC"}, start_new_session=True
        )
        return self.process

    def install(self) -> None:
        """Create the data directory, and the start-up script that adds the `lab` account."""
        if self._launch([_program("mariadb-install-db"), *self.common_options, "--skip-test-db"]).wait(
            START_TIMEOUT_SECONDS
        ):
            raise IdlegapError(f"mariadb-install-db could not set up a server in {self.folder}. Is the disk full?")
        (self.folder / "init.sql").write_text(
            f"CREATE USER IF NOT EXISTS lab@'127.0.0.1' IDENTIFIED BY '{self.password}';\n"
            "GRANT ALL ON *.* TO lab@'127.0.0.1' WITH GRANT OPTION;\n"
        )

    def start(self) -> None:
        """Start the server, and wait until it accepts a connection."""
        file_options = {
            "socket": "socket",
            "pid-file": "pid",
            "log-error": self.error_log.name,
            "init-file": "init.sql",
        }
        process = self._launch(
            [
                *(_program("mariadbd"), *self.common_options, "--bind-address=127.0.0.1", f"--port={self.port}"),
                *(f"--{option}={self.folder / name}" for option, name in file_options.items()),
                *(f"--secure-file-priv={self.folder}", "--skip-name-resolve", "--character-set-server=utf8mb4"),
                *("--log-bin=binlog", "--binlog-format=ROW", "--server-id=1", *self.options),
            ]
        )
        deadline = time.monotonic() + START_TIMEOUT_SECONDS
        while process.poll() is None and time.monotonic() < deadline:
            with suppress(pymysql.MySQLError):
                self.connect().close()
                return
            time.sleep(0.1)
        raise IdlegapError(f"The private MariaDB did not start: {self.error_log.read_text(errors='replace')[-400:]}")

    def stop(self, how: signal.Signals = signal.SIGKILL) -> None:
        if self.process and self.process.poll() is None:
            os.killpg(self.process.pid, how)
            self.process.wait()

    def connect(
        self, database: str | None = None, port: int | None = None, timeout: float = 30
    ) -> "pymysql.Connection[Any]":
        """Open a connection as the `lab` account. Give `port` to connect through a proxy."""
        return pymysql.connect(
            host="127.0.0.1", port=port or self.port, user="lab", password=self.password, database=database,
            autocommit=True, ssl_disabled=True, read_timeout=timeout, write_timeout=timeout,
        )  # fmt: skip

    def run(self, *statements: str, database: str | None = None) -> tuple[tuple[Any, ...], ...]:
        """Run the statements on a new connection, and return the rows of the last one."""
        with self.connect(database, timeout=600) as connection, connection.cursor() as cursor:
            for statement in statements:
                cursor.execute(statement)
            return tuple(cursor.fetchall())

    def url(self, database: str, port: int | None = None) -> str:
        return f"mysql://lab:{self.password}@127.0.0.1:{port or self.port}/{database}"


@contextmanager
def private_server(*options: str, kind: type[PrivateServer] = PrivateServer) -> Iterator[PrivateServer]:
    """Yield a running server with these extra command-line options, then stop it and delete its files."""
    with tempfile.TemporaryDirectory(prefix="idlegap-lab-") as folder:
        server = kind(Path(folder), options)
        try:
            server.install()
            server.start()
            yield server
        finally:
            server.stop()
