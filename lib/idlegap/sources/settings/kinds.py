"""Which program a settings file is for, by its name or else by what it holds."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from idlegap.model.pipeline import Pool, Station
from idlegap.sources.settings import haproxy, nginx, python_pools, servers
from idlegap.sources.settings.includes import Files

Reader = Callable[[Files, Path], Sequence[Station | Pool]]
_LOGSTASH = re.compile(r"(?m)^[ \t]*(?:input|filter|output)\s*(?:#.*\s*)?\{")
# A reader, the names of its files, and a line that only they have.
_KINDS: tuple[tuple[Reader, str, str], ...] = (
    (servers.read_pgbouncer, r"pgbouncer.*\.ini", r"\[pgbouncer\]"),
    (servers.read_mysql, r".*\.cnf|my\.ini", r"\[(?:mysqld|mariadbd?)(?:-[\d.]+)?\]"),
    (python_pools.read_sqlalchemy_ini, "", r"sqlalchemy\.(?:url|pool_\w+) *="),
    (nginx.read_nginx, r"nginx.*\.conf", r"(?:http|stream|events|server|upstream [\w.-]+)\s*\{"),
    (
        haproxy.read_haproxy,
        r"haproxy.*\.(?:cfg|conf)",
        r"(?:defaults|(?:frontend|listen) +[\w.:-]+)[ \t]*(?:#|\r?$|from )",
    ),
    (servers.read_redis, r"(?:redis|valkey).*\.conf", r"(?:tcp-keepalive|appendonly|maxmemory|protected-mode) +\w"),
    (servers.read_postgresql, r"postgres.*\.conf", r"(?:idle_session_timeout|listen_addresses|shared_buffers)\b"),
)


def looks_like_logstash(text: str) -> bool:
    return bool(_LOGSTASH.search(text))


def reader_for(path: Path, text: str) -> Reader | None:
    """A pipeline is often named after its database, as postgres.conf is."""
    if path.suffix == ".py":
        return python_pools.read_python
    if looks_like_logstash(text):
        return None
    by_text = (reader for reader, _, line in _KINDS if re.search(rf"(?m)^[ \t]*(?:{line})", text))
    by_name = (reader for reader, names, _ in _KINDS if re.fullmatch(names, path.name.lower()))
    return next(by_text, None) or next(by_name, None)
