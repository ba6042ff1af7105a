"""Our own parsers, on damaged copies of real files. Each must give a result or a message, and never crash."""

import gzip
import random
from contextlib import suppress

import pytest

from idlegap import api
from idlegap.connections.settings.reader import read_settings
from idlegap.core.errors import IdlegapError
from idlegap.io.database.statement import Statement
from idlegap.io.files import read_text
from idlegap.io.tables.reader import read_table
from idlegap.logstash.replay.events import Event, copied
from idlegap.logstash.replay.ruby.program import Program
from idlegap.logstash.sync.sync import Sync
from tests.support.ruby_snippets import ROW, snippet
from tests.support.running import ROOT, SEEDS, case

DATA = ROOT / "data"
LONGEST = 6000  # bytes of each file
TOKENS = (
    *(b'"', b"'", b"{", b"}", b"[", b"]", b"(", b")", b"\\", b"#", b";", b",", b":"),
    *(b"=", b"=>", b"${", b"%{", b"&a ", b"*a"),
    *(b"\n", b"\r", b"\t", b" ", b"\0", b"\x1b", b"\xff", "é٣²".encode(), b"-1", b"0", b"1e999", b"nan", b"9" * 30),
)  # fmt: skip
NGINX = b"""http {
  keepalive_timeout 65s;
  upstream app { server 127.0.0.1:8000; keepalive 16; keepalive_timeout 60s; }
  server { listen 80; location / { proxy_pass http://app; proxy_http_version 1.1; } }
}
"""
COMPOSE = b"""services:
  db: &db
    image: mariadb:11
    command: [--wait-timeout=600]
  app:
    <<: *db
    command: gunicorn --threads 4 --keep-alive 5 app:app
    environment: {SPRING_DATASOURCE_HIKARI_MAXLIFETIME: 1800000}
"""


def damaged(content, chance):
    for _ in range(chance.randint(1, 4)):
        start = chance.randrange(len(content) + 1)
        end = start + chance.choice((0, 0, 1, 5, 40))
        content = content[:start] + chance.choice((*TOKENS, b"", content[start:end] * 3)) + content[end:]
    return content[: chance.randrange(len(content) + 1)] if chance.random() < 0.1 else content


def as_settings(path):
    return Sync(read_settings([path.name], path.parent).pipelines).pollers


def as_statement(path):
    return Statement.parse(read_text(path), path.name, "mysql").tree()


def as_log(path):
    return api.diagnose(case(logs={"paths": [str(path)]})).to_json()


def _opening(path):
    content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return path.name.removesuffix(".gz"), content[:LONGEST]


SETTINGS = [*sorted((DATA / "service-example" / "settings").glob("*.*")), DATA / "example" / "logstash.conf"]
LOGS = [*sorted((DATA / "service-example" / "logs").iterdir()), DATA / "example" / "logs" / "logstash-plain.log"]
# Each has a reader, how many copies it tries for each seed, and a file's name and content.
TARGETS = [
    *((as_settings, 25, *_opening(path)) for path in SETTINGS),
    (as_settings, 25, "nginx.conf", NGINX),
    (as_settings, 25, "compose.yml", COMPOSE),
    *((as_statement, 25, *_opening(path)) for path in sorted((DATA / "example" / "sql").iterdir())),
    *((read_table, 25, *_opening(path)) for path in sorted((DATA / "example").glob("*.csv"))),
    *((as_log, 2, *_opening(path)) for path in LOGS),
]


@pytest.mark.parametrize(("read", "copies", "name", "content"), TARGETS, ids=[target[2] for target in TARGETS])
def test_a_damaged_file_gives_a_result_or_a_message(tmp_path, read, copies, name, content):
    path = tmp_path / name
    path.write_bytes(content)
    assert read(path) is not None
    for seed in SEEDS:
        chance = random.Random(seed)
        for _ in range(copies):
            path.write_bytes(damaged(content, chance))
            with suppress(IdlegapError):
                read(path)


@pytest.mark.parametrize("seed", SEEDS)
def test_damaged_ruby_is_followed_or_left_unknown(seed):
    chance, has_changed = random.Random(seed), []
    for number in range(300):
        code = damaged(snippet(1000 * seed + number).encode(), chance).decode(errors="replace")
        event = Event(copied(ROW), 0)
        Program(code).apply(event)
        has_changed.append(event.fields != ROW)
    assert any(has_changed)
