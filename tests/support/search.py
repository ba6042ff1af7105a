"""A private Elasticsearch or OpenSearch on loopback, and a few plain requests to it."""

import base64
import json
import os
import shutil
import signal
import ssl
import subprocess
import tempfile
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import yaml

from idlegap.drills.lab.server import free_port
from tests.support.install import elasticsearch_home, opensearch_home, program

HOMES = {"elasticsearch": elasticsearch_home, "opensearch": opensearch_home}
ADMIN = ("admin", "admin-password")


def request(method, url, body=None, tls=None):
    """With `tls`, an SSL context, the request is made as ADMIN."""
    data = body.encode() if isinstance(body, str) else body and json.dumps(body).encode()
    login = {"authorization": "Basic " + base64.b64encode(":".join(ADMIN).encode()).decode()} if tls else {}
    asked = urllib.request.Request(url, data, {"content-type": "application/json", **login}, method=method)
    with urllib.request.urlopen(asked, timeout=300, context=tls) as reply:
        return json.load(reply)


def hit(index, key, source, seq_no=0):
    """A line of a dump that has sequence numbers."""
    return json.dumps({"_index": index, "_id": str(key), "_seq_no": seq_no, "_primary_term": 1, "_source": source})


def main_server():
    """The server that the index tests use: Elasticsearch, unless it could not be installed."""
    return "elasticsearch" if elasticsearch_home() else "opensearch"


def fill(url, documents, shards=2, mappings=None):
    """`documents` are pairs of an id, or None, and a source, as a dict or as JSON text."""
    settings = {"number_of_shards": shards, "number_of_replicas": 0}
    request("PUT", url, {"settings": settings, "mappings": mappings or {"dynamic": False}})
    lines = []

    def send():
        assert not lines or not request("POST", f"{url}/_bulk?filter_path=errors", "".join(lines))["errors"]
        lines.clear()

    for key, source in documents:
        action = json.dumps({"index": {} if key is None else {"_id": str(key)}})
        lines.append(f"{action}\n{source if isinstance(source, str) else json.dumps(source)}\n")
        if len(lines) == 10_000:
            send()
    send()
    request("POST", f"{url}/_refresh")
    return url


def _secure(home, authority, environment):
    """Returns the settings that make Elasticsearch demand TLS and a login, and an SSL context that trusts it."""
    certificate, tls = authority.issue_cert("127.0.0.1"), ssl.create_default_context()
    certificate.private_key_pem.write_to_path(home / "config/http.key")
    certificate.cert_chain_pems[0].write_to_path(home / "config/http.crt")
    authority.configure_trust(tls)
    add_admin = [home / "bin/elasticsearch-users", "useradd", ADMIN[0], "-p", ADMIN[1], "-r", "superuser"]
    subprocess.run(add_admin, env=environment, check=True, capture_output=True)
    return {"xpack.security.http.ssl": {"enabled": True, "key": "http.key", "certificate": "http.crt"}}, tls


# Java's optimising compiler takes more time than a test's few documents win back.
QUICK_START = "-XX:TieredStopAtLevel=1"


@contextmanager
def private_search(kind=None, authority=None, is_timed=False):
    """Yields the server's URL. With `authority`, a trustme.CA, Elasticsearch demands TLS and a login."""
    kind, tls = kind or main_server(), None
    with tempfile.TemporaryDirectory(prefix="idlegap-search-") as folder:
        home, port, prefix = Path(folder, "home"), free_port(), "ES" if kind == "elasticsearch" else "OPENSEARCH"
        shutil.copytree(HOMES[kind](), home)
        for name in ("plugins", "data", "tmp", "logs"):
            (home / name).mkdir(exist_ok=True)
        environment = {
            "PATH": os.defpath,
            f"{prefix}_JAVA_HOME": str(Path(program("java")).resolve().parents[1]),
            f"{prefix}_TMPDIR": str(home / "tmp"),
            f"{prefix}_JAVA_OPTS": "-Xms1g -Xmx1g" if is_timed else f"-Xms1g -Xmx1g {QUICK_START}",
        }
        settings = {"network.host": "127.0.0.1", "http.port": port, "transport.port": 0}
        settings |= {"discovery.type": "single-node", "cluster.routing.allocation.disk.threshold_enabled": False}
        settings["action.destructive_requires_name"] = False
        if kind == "elasticsearch":
            settings["xpack.security.enabled"] = bool(authority)
        if authority:
            secure_settings, tls = _secure(home, authority, environment)
            settings |= secure_settings
        (home / f"config/{kind}.yml").write_text(yaml.safe_dump(settings))
        account = {}
        if os.geteuid() == 0:  # it refuses to run as root
            subprocess.run(["chown", "-R", "nobody", folder], check=True)
            account = {"user": "nobody", "group": "nogroup", "extra_groups": []}
        with (home / "console.log").open("wb") as console:
            server = subprocess.Popen(
                [home / "bin" / kind],
                env=environment,
                cwd=home,
                stdout=console,
                stderr=console,
                start_new_session=True,
                **account,
            )
        try:
            url, deadline = f"{'https' if tls else 'http'}://127.0.0.1:{port}", time.monotonic() + 300
            while True:
                assert server.poll() is None and time.monotonic() < deadline, (home / "console.log").read_text()
                with suppress(OSError):
                    request("GET", f"{url}/_cluster/health?wait_for_status=yellow", tls=tls)
                    break
                time.sleep(0.3)
            yield url
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)
            server.wait()
