"""Starts a real service with or without a fix, and drills it as a user would."""

import http.client
import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from idlegap.core.clients.table import CLIENTS_BY_NAME
from idlegap.core.timers import CUT_KINDS
from idlegap.drills.lab.server import free_port
from tests.remedies.catalogue import SERVICES
from tests.support.daemons import daemon, redis
from tests.support.running import IDLEGAP

SERVICES_FOLDER = Path(__file__).with_name("services")
TIMEOUT_SECONDS = 6


@dataclass(frozen=True)
class Backend:
    kind: str
    port: int
    user: str = ""
    password: str = ""

    def variables(self, relay_port):
        address = f"{self.user}:{self.password}@127.0.0.1:{relay_port}/{self.kind}"
        driver = "postgresql+psycopg" if self.kind == "postgres" else "mysql+pymysql"
        return {
            "RAILS_URL": f"{self.kind.replace('mysql', 'mysql2')}://{address}",
            **{"DB_KIND": self.kind, "DB_NAME": self.kind, "DB_PORT": str(relay_port)},
            **{"DB_USER": self.user, "DB_PASSWORD": self.password},
            **{"DATABASE_URL": f"{self.kind}://{address}", "SQLALCHEMY_URL": f"{driver}://{address}"},
        }


@contextmanager
def backends_of(mariadb, postgres):
    nginx = 'events {} http { access_log off; server { listen 127.0.0.1:PORT; return 200 "ok"; } }'
    with redis() as cache, daemon("nginx", nginx) as partner:
        yield {
            "http": Backend("http", partner.port),
            "mysql": Backend("mysql", mariadb.port, "lab", mariadb.password),
            "postgres": Backend("postgres", postgres.port, "postgres"),
            "redis": Backend("redis", cache.port),
        }


@contextmanager
def services_with(fix, file):
    """Yields a copy of the services' folder, with the fix pasted into one file."""

    def indented(marker):
        return "\n".join(marker[1] + line for line in fix.split("\n"))

    with tempfile.TemporaryDirectory(prefix="idlegap-service-") as scratch:
        folder = Path(shutil.copytree(SERVICES_FOLDER, Path(scratch, "service")))
        if file:
            (folder / file).write_text(re.sub(r"(?m)^([ \t]*)(?:#|//) FIX$", indented, (folder / file).read_text()))
        yield folder


@contextmanager
def running(command, **variables):
    """Runs a service, for a drill that does not start its own."""
    options = {"env": os.environ | variables, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, shell=True, start_new_session=True, cwd=SERVICES_FOLDER, **options) as service:
        try:
            yield
        finally:
            os.killpg(service.pid, signal.SIGKILL)


def _drill(folder, variables, *arguments):
    command = [IDLEGAP, "drill", *map(str, arguments), "--json"]
    done = subprocess.run(command, cwd=folder, env=os.environ | variables, capture_output=True, text=True)
    assert done.stdout, done.stderr
    return done.returncode, json.loads(done.stdout)


def drill_through_a_relay(command, backend, *options, fix="", file="with_sqlalchemy.py", path="/", ports=None):
    """Returns the exit status and the JSON."""
    port, relay_port = ports or (free_port(), free_port())
    url, relay = f"http://127.0.0.1:{port}{path}", f"{relay_port}:127.0.0.1:{backend.port}"
    with services_with(fix, file) as folder:
        variables = backend.variables(relay_port) | {"PORT": str(port)}
        return _drill(folder, variables, url, "--start", command, "--relay", relay, *options)


@contextmanager
def proxy_before(port, keeps_seconds):
    """A proxy that reuses its connection without looking at it, so that it loses the keep-alive race every time."""
    upstream, last_use = http.client.HTTPConnection("127.0.0.1", port, timeout=5), [0.0]

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if time.monotonic() - last_use[0] > keeps_seconds:
                upstream.close()
            try:
                upstream.request("GET", "/")
                with upstream.getresponse() as response:
                    status, _ = response.status, response.read()
            except (OSError, http.client.HTTPException):
                status = 502
                upstream.close()
            last_use[0] = time.monotonic()
            self.send_response(status)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port
        server.shutdown()
        upstream.close()


def _drill_a_web_server(service, fix):
    port = free_port()
    with services_with(fix, service.file) as folder, proxy_before(port, service.cut_after) as proxy_port:
        options = ("--start", service.command.replace("FIX", fix), "--idle", service.cut_after - 1)
        _, found = _drill(folder, {"PORT": str(port)}, f"http://127.0.0.1:{proxy_port}/", *options)
    return {"close": found["outcome"]}


def printed_fix(name, cut):
    client = CLIENTS_BY_NAME[name]
    return client.fix_for(cut).lines(SERVICES[name].cut_after, client.shortest_lifetime)


def fixes_of(name):
    """Returns "" for no fix, and each fix that the table prints."""
    return list(dict.fromkeys(["", *(printed_fix(name, cut) for cut in CUT_KINDS)]))


def outcomes(name, backend, fix):
    """Returns the outcome of each kind of cut."""
    service = SERVICES[name]
    if not service.backends:
        return _drill_a_web_server(service, fix)
    options = ("--cut-after", service.cut_after, "--timeout", TIMEOUT_SECONDS, "--wait", 180, "--client", name)
    return drill_through_a_relay(service.command, backend, *options, fix=fix, file=service.file)[1]["cuts"]


def disagreements(name, by_backend):
    """Returns each claim of the table of clients that these outcomes contradict."""
    client, wrong = CLIENTS_BY_NAME[name], []
    for cut in by_backend[0][""]:
        unfixed = {found[""][cut] for found in by_backend}
        if "void" in unfixed or (unfixed == {"passed"}) != (cut in client.survives):
            wrong.append(f"{name}, {cut}, with no fix: {unfixed}")
        # The fix for silence is also printed where the kind of cut is not known.
        for fix in {printed_fix(name, cut), printed_fix(name, None)}:
            if (fixed := {found[fix][cut] for found in by_backend}) != {"passed"}:
                wrong.append(f"{name}, {cut}, with {fix!r}: {fixed}")
    return wrong
