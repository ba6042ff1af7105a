"""Reads pools and servers that have no parser here, by looking for the setting names in the table of clients."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from idlegap.connections.settings.hikari import flattened
from idlegap.connections.settings.literals import SourceFile, naming, only_value, values_of, worth_searching
from idlegap.connections.settings.parsed import Listener, Pool
from idlegap.connections.timer_settings import timers_in
from idlegap.core.clients.records import Client
from idlegap.core.clients.table import CLIENTS
from idlegap.core.protocols import protocol_of
from idlegap.logstash.config.embedded import yaml_documents
from idlegap.logstash.pipeline import Plugin, Setting

# In a program's code, a name such as wait_timeout may mean anything. In these files it is the server's.
_DEPLOYMENT_FILES = re.compile(r"(?!application)(?:.*Dockerfile.*|.*\.(?:tf|tfvars|sh|service|ya?ml))")
# Each row has a program, its protocol, its idle limit, and a pattern for how the limit's name must be written.
_SERVERS = (
    ("MySQL", "mysql", "wait_timeout", "wait[-_]timeout"),  # WAIT_TIMEOUT belongs to scripts that wait for a port
    ("PostgreSQL", "postgres", "idle_session_timeout", ""),
    ("PgBouncer", "postgres", "client_idle_timeout", ""),
    ("Redis", "redis", "timeout", "--timeout"),
)
_REDIS_COMMAND = re.compile(r"(?m)(?:^|\s)(?:redis|valkey)(?:-server\b|:\S+ --| --).*")
_PORT = re.compile(r"""(?:\bbind\W+[\w.]*:|-b\W+[\w.]*:|\bport\W+|\.listen\(|\bhttp\W+[\w.]*:)(\d{2,5})\b""")
_DRIVER = re.compile(r"""["':/ ](pg|pgx|postgres|postgresql|postgis|mysql2?|mariadb|trilogy)\b""")
_DRIVER_PROTOCOLS = {"pg": "postgres", "pgx": "postgres", "trilogy": "mysql"}


def _rails_production(source: SourceFile) -> SourceFile:
    """Return Rails's database.yml with only the lines that apply in production."""
    entries = (entry for document in yaml_documents(source.text, source.label) for entry in flattened(document))
    in_force = {name: line for name, _, line in entries if name.startswith("production.")}
    lines = (text if number in in_force.values() else "" for number, text in enumerate(source.text.split("\n"), 1))
    return replace(source, text="\n".join(lines))


def _protocol(client: Client, text: str) -> str:
    """Return the client's protocol, or else that of the one kind of database which the text names."""
    named = {_DRIVER_PROTOCOLS.get(word) or protocol_of(word) for word in _DRIVER.findall(text)}
    return client.protocol or (named.pop() if len(named) == 1 else "")


def _read_client(client: Client, sources: Sequence[SourceFile]) -> Iterator[Pool | Listener]:
    """Yield the pool or the listener of each file that sets this client up."""
    file_names = re.compile(client.file_names)
    sources = [source for source in sources if file_names.fullmatch(source.name)]
    if client.not_beside and worth_searching(sources, client.not_beside):
        return
    places = {
        source: list(re.finditer(client.in_files, source.text)) for source in worth_searching(sources, client.in_files)
    }
    places = {source: matches for source, matches in places.items() if matches}
    # Another file may set something for this very client. A web server is often started from several files.
    others = [source for source in sources if not (client.is_a_pool and source in places)] if places else []
    set_anywhere = {
        definition.name: [
            (other, setting)
            for other in naming(definition.name, others)
            for setting in values_of(definition.name, other)
        ]
        for definition in client.settings
    }
    for source, matches in places.items():
        given = {}
        server_count = len(re.findall(client.each_server, source.text)) if client.each_server else 1
        for definition in client.settings:
            for name in definition.names_read:
                values = values_of(name, source, client.before_a_setting)
                if setting := only_value(values, len(matches) if client.is_a_pool else server_count):
                    given[name.lower()] = setting
            own = given.get(definition.name.lower())
            for other, setting in set_anywhere[definition.name]:
                if other is not source and (own is None or own.value != setting.value):
                    given[definition.name.lower()] = Setting(None, setting.file, setting.line)
        line = source.line_at(matches[0].start())
        if client.role == "web server":
            timers, ports = timers_in(client.name, given), tuple(map(int, _PORT.findall(source.text)))
            placed = tuple(replace(timer, place=timer.place or f"{source.label}:{line}") for timer in timers.running)
            yield Listener(client.name, source.label, "http", ports, placed, timers.unknown, line=line)
        else:
            protocol = _protocol(client, source.text)
            given["url"] = Setting(f"{protocol}://" if protocol else "", source.label, line)
            if client.wait_timeout and protocol == "mysql":
                own = only_value(values_of("wait_timeout", source))
                given["wait_timeout"] = own or Setting(str(client.wait_timeout), source.label, line)
            plugin = Plugin("pool", source.label, line, given)
            yield Pool(plugin, stack=client.name, is_found_by_name=True, tcp_keepalive=client.tcp_keepalive)


def _read_servers(source: SourceFile) -> Iterator[Listener]:
    """Yield a listener for each database or proxy whose idle limit this file sets."""
    for program, protocol, name, spelling in _SERVERS:
        values = [setting for setting in values_of(name, source) if re.search(spelling, setting.written)]
        if program == "Redis":  # many programs have a --timeout
            redis_lines = {source.line_at(match.end()) for match in _REDIS_COMMAND.finditer(source.text)}
            values = [setting for setting in values if setting.line in redis_lines]
        if setting := only_value(values):
            timers = timers_in(program, {name: setting}, only=(name,))
            yield Listener(program, source.label, protocol, (), timers.running, timers.unknown, line=setting.line)


def read_by_name(sources: Sequence[SourceFile]) -> list[Pool | Listener]:
    """Return the pools, web servers and servers that these files set up."""
    in_force = [_rails_production(source) if source.name == "database.yml" else source for source in sources]
    parsed = [item for client in CLIENTS if client.file_names for item in _read_client(client, in_force)]
    deployments = naming("timeout", [source for source in in_force if _DEPLOYMENT_FILES.fullmatch(source.name)])
    return [*parsed, *(listener for source in deployments for listener in _read_servers(source))]
