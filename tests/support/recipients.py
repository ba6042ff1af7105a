"""A real mail server and a webhook, both on loopback."""

import email
import email.policy
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest
from aiosmtpd.controller import Controller

from idlegap.drills.lab.server import free_port


@pytest.fixture
def mailbox():
    letters = []

    class Keeper:
        async def handle_DATA(self, server, session, envelope):
            letters.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
            return "250 OK"

    server = Controller(Keeper(), hostname="127.0.0.1", port=free_port())
    server.start()
    url = f"mailto://127.0.0.1:{server.port}?from=report@example.com&to=board@example.com"
    yield SimpleNamespace(url=url, letters=letters)
    server.stop()


@pytest.fixture
def webhook():
    messages = []

    class Keeper(BaseHTTPRequestHandler):
        def do_POST(self):
            messages.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Keeper) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield SimpleNamespace(url=f"json://127.0.0.1:{server.server_port}/hush-token", messages=messages)
        server.shutdown()
