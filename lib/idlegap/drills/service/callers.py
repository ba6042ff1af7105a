"""Uses a service once, by a GET request or by running a command, and judges the answer."""

import http.client
import os
import signal
import ssl
import subprocess
import tempfile
import time
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from http import HTTPStatus
from urllib.parse import quote, urlsplit

from idlegap.core.errors import IdlegapError
from idlegap.drills.service.content import Change
from idlegap.drills.service.result import Symptom

MOST_BYTES = 2**20  # of an answer; the rest is not read
_COMMAND_NOT_RUN = (126, 127)  # the shell's exit statuses for a program that it cannot find or start
_URL_CHARACTERS = "%/:=&?~+!$,;'@()*[]"


@dataclass(frozen=True)
class Answer:
    """What one use of the service gave. The times are on the monotonic clock."""

    started: float
    ended: float
    symptom: Symptom | None = None  # None if the answer is good
    code: int | None = None
    text: str = ""
    date: str = ""  # its Date header
    change: Change | None = None

    @property
    def seconds(self) -> float:
        return self.ended - self.started


@dataclass(frozen=True)
class Get:
    """A GET request. Each call opens a connection of its own, uses no proxy, and follows no redirect."""

    url: str
    headers: Mapping[str, str]
    timeout: float
    tls: ssl.SSLContext | None

    def _connection(self) -> http.client.HTTPConnection:
        host = urlsplit(self.url).netloc
        if self.tls:
            return http.client.HTTPSConnection(host, timeout=self.timeout, context=self.tls)
        return http.client.HTTPConnection(host, timeout=self.timeout)

    def _fetch(self, deadline: float) -> tuple[int, str, bytes]:
        parts, body = urlsplit(self.url), b""
        path = quote((parts.path or "/") + (f"?{parts.query}" if parts.query else ""), safe=_URL_CHARACTERS)
        with closing(self._connection()) as connection:
            connection.request("GET", path, headers=dict(self.headers))
            with connection.getresponse() as response:
                while len(body) < MOST_BYTES and time.monotonic() < deadline and (chunk := response.read1()):
                    body += chunk
                if time.monotonic() > deadline:
                    raise TimeoutError
                if response.length and len(body) < MOST_BYTES:  # the service broke off in mid-answer
                    raise http.client.IncompleteRead(body)
                return response.status, response.getheader("Date", ""), body

    def __call__(self) -> Answer:
        started = time.monotonic()
        try:
            status, date, body = self._fetch(started + self.timeout)
        except ssl.SSLCertVerificationError as error:
            raise IdlegapError(
                f"The service's certificate is not trusted: {error.verify_message}. Give its authority with --ca-file."
            ) from None
        except TimeoutError:
            return Answer(started, time.monotonic(), "timeout")
        except (OSError, http.client.HTTPException):
            return Answer(started, time.monotonic(), "no_connection")
        symptom: Symptom | None = None if status < HTTPStatus.MULTIPLE_CHOICES else "status"
        return Answer(started, time.monotonic(), symptom, status, body.decode(errors="replace"), date)


@dataclass(frozen=True)
class Command:
    """A shell command, which succeeds by exiting with 0. One that outlasts the timeout is killed with its children."""

    line: str
    timeout: float

    def __call__(self) -> Answer:
        started = time.monotonic()
        # A file, because a pipe would stay open for as long as any child of the command lives.
        with tempfile.TemporaryFile() as output:
            process = subprocess.Popen(
                self.line, shell=True, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
            )
            try:
                code = process.wait(self.timeout)
            except subprocess.TimeoutExpired:
                return Answer(started, time.monotonic(), "timeout")
            finally:
                if process.poll() is None:
                    with suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGKILL)
                    process.wait()
            output.seek(0)
            text = output.read(MOST_BYTES).decode(errors="replace")
        if code in _COMMAND_NOT_RUN:
            raise IdlegapError(f"The command could not be run: {text.strip()[-200:]}")
        return Answer(started, time.monotonic(), "exit_status" if code else None, code, text)
