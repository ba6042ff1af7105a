"""Reads nginx's HTTP and stream servers, and the pools of connections that it keeps to its upstreams."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from idlegap.connections.settings.includes import Files
from idlegap.connections.settings.parsed import Listener, Pool
from idlegap.connections.timer_settings import timers_in
from idlegap.core.errors import IdlegapError
from idlegap.core.protocols import USUAL_PORTS
from idlegap.logstash.pipeline import Plugin, Setting

_WORD = re.compile(r"""#[^\n]*|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[{};]|(?:\$\{\w+\}|\\.|[^\s{};])+""")
_SKIPPED_INCLUDES = re.compile(r"mime\.types|_params$|fastcgi|modules")  # standard files that set no timer
MAX_BLOCK_DEPTH = 50  # real files nest only a few levels

FIRST_TO_KEEP = (1, 29, 7)  # the first version whose upstreams keep connections by default


@dataclass
class _Directive:
    name: str
    words: list[str]
    setting: Setting
    children: list["_Directive"] = field(default_factory=list)

    def children_named(self, name: str) -> list["_Directive"]:
        return [directive for directive in self.children if directive.name == name]

    @property
    def settings(self) -> dict[str, Setting]:
        return {directive.name: directive.setting for directive in self.children}


def _read_into(root: _Directive, files: Files, path: Path, main: Path, depth: int) -> None:
    """Parse a file and its includes into children of `root`. Includes are looked for beside the `main` file."""
    text, open_blocks = files.text(path), [root]
    words: list[str] = []
    line, counted_until = 1, 0
    for match in _WORD.finditer(text):
        token = match[0]
        line += text.count("\n", counted_until, match.start())
        counted_until = match.start()
        if token == "}" and len(open_blocks) > 1:
            open_blocks.pop()
        elif token in ("{", ";") and words:
            name, *arguments = words
            directive = _Directive(name, arguments, files.setting(arguments[0] if arguments else "", path, line))
            open_blocks[-1].children.append(directive)
            if token == "{":
                open_blocks.append(directive)
            elif name == "include" and arguments and not _SKIPPED_INCLUDES.search(arguments[0]):
                for file in files.included(arguments[0], main, line, depth):
                    _read_into(open_blocks[-1], files, file, main, depth + 1)
            words = []
        elif not token.startswith("#"):
            words.append(token.strip("\"'"))
        if len(open_blocks) > MAX_BLOCK_DEPTH:
            break
    if len(open_blocks) > 1:
        raise IdlegapError(f"{files.label(path)}, line {open_blocks[-1].setting.line}: this block is never closed.")


def _ports(directives: list[_Directive]) -> tuple[int, ...]:
    addresses = (directive.words[0] for directive in directives if directive.words)
    return tuple(int(port) for address in addresses for port in re.findall(r"(?:^|:)(\d+)$", address))


def _http_listeners(block: _Directive, server: _Directive, file: str) -> Iterator[Listener]:
    """Yield a listener for the server, and one more for each location that sets its own keepalive_timeout."""
    given = block.settings | server.settings
    by_location = [
        location.settings for location in server.children_named("location") if "keepalive_timeout" in location.settings
    ]
    for settings in (given, *by_location):
        timers = timers_in("nginx", settings, only=("keepalive_timeout",))
        yield Listener(
            "nginx",
            file,
            "http",
            _ports(server.children_named("listen")) or (80,),
            timers.running,
            timers.unknown,
            True,
        )


def _stream_listener(block: _Directive, server: _Directive, file: str) -> Listener:
    targets = server.children_named("proxy_pass")
    named = (
        upstream
        for upstream in block.children_named("upstream")
        if any(upstream.words == directive.words for directive in targets)
    )
    target_ports = _ports(
        [*targets, *(directive for upstream in named for directive in upstream.children_named("server"))]
    )
    ports = _ports(server.children_named("listen"))
    protocol = next((USUAL_PORTS[port] for port in (*target_ports, *ports) if port in USUAL_PORTS), "")
    timers = timers_in("nginx", block.settings | server.settings, only=("proxy_timeout",))
    return Listener("nginx", file, protocol, ports, timers.running, timers.unknown)


def _upstream_pools(upstream: _Directive) -> Iterator[Pool]:
    """Yield a pool for each of the upstream's servers."""
    place, settings = upstream.setting, upstream.settings
    keepalive = settings.get("keepalive")
    if keepalive and keepalive.value == "0":  # no connection is kept
        settings["keepalive_timeout"] = keepalive
    remark = "" if keepalive else "nginx 1.29.7 and later keep upstream connections by default"
    for server in upstream.children_named("server"):
        url = Setting(f"http://{server.setting.value}", place.file, place.line)
        yield Pool(
            Plugin("pool", place.file, place.line, settings | {"url": url}), stack="nginx upstream", remark=remark
        )


def for_the_pinned_version(pools: list[Pool], texts: Iterable[str]) -> list[Pool]:
    """Return the pools, with upstreams that keep no connection by default if every nginx image is too old for that."""
    tags = [
        tag
        for text in texts
        if "nginx" in text
        for tag in re.findall(r"(?:FROM|image:) +[\w./'\"-]*\bnginx\b:?([\d.]*)", text)
    ]
    versions = [tuple(map(int, re.findall(r"\d+", tag))) for tag in tags]
    if not versions or not all(len(version) > 1 and version < FIRST_TO_KEEP[: len(version)] for version in versions):
        return pools

    def without_keepalive(pool: Pool) -> Pool:
        never = {"keepalive_timeout": Setting("0", pool.plugin.file, pool.plugin.line)}
        return replace(pool, plugin=replace(pool.plugin, settings=pool.plugin.settings | never))

    return [without_keepalive(pool) if pool.stack == "nginx upstream" and pool.remark else pool for pool in pools]


def read_nginx(files: Files, path: Path) -> list[Listener | Pool]:
    """Return the listeners and upstream pools in an nginx file.

    A site's file has no `http` or `stream` block around its servers. There, a stream server is recognised by a
    `proxy_pass` outside any `location`.
    """
    root, file = _Directive("", [], files.setting(None, path, 1)), files.label(path)
    _read_into(root, files, path, path, depth=0)
    parsed: list[Listener | Pool] = []
    for block in (root, *root.children_named("http"), *root.children_named("stream")):
        for server in block.children_named("server") or ([block] if block.name == "http" else []):
            if block.name == "stream" or server.children_named("proxy_pass"):
                parsed.append(_stream_listener(block, server, file))
            else:
                parsed += _http_listeners(block, server, file)
        parsed += (pool for upstream in block.children_named("upstream") for pool in _upstream_pools(upstream))
    return parsed
