"""HAProxy's frontends, each with the timeouts that end an idle connection through it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from idlegap.model.pipeline import Setting, Station
from idlegap.model.protocols import USUAL_PORTS
from idlegap.model.timer_settings import timers_in
from idlegap.sources.settings.includes import Files

_PROXIES = ("defaults", "frontend", "backend", "listen")
_OTHER_SECTIONS = ("global", "peers", "resolvers", "userlist", "mailers", "cache", "program", "ring", "http-errors")
_CHECKS = {"mysql-check": "mysql", "pgsql-check": "postgres", "redis-check": "redis"}
_OLD_NAMES = {"clitimeout": "timeout client", "srvtimeout": "timeout server"}
_OF_THE_BACKEND = ("timeout server", "timeout tunnel")


@dataclass
class _Section:
    kind: str
    name: str
    settings: dict[str, Setting] = field(default_factory=dict)
    lines: list[list[str]] = field(default_factory=list)

    def ports(self, keyword: str) -> tuple[int, ...]:
        addresses = (word for words in self.lines if words[0] == keyword for word in words[1:3])
        return tuple(int(port) for address in addresses for port in re.findall(r":(\d+)(?:,|$)", address))


def _sections(files: Files, path: Path) -> list[_Section]:
    """Each starts from the defaults that it names, or else from the last ones."""
    sections = [_Section("defaults", "")]
    conditions = 0
    for number, line in enumerate(files.text(path).splitlines(), 1):
        if not (words := line.partition("#")[0].split()):
            continue
        conditions += {".if": 1, ".endif": -1}.get(words[0], 0)
        if words[0] in (*_PROXIES, *_OTHER_SECTIONS):
            defaults = [section for section in sections if section.kind == "defaults"]
            named = [section for section in defaults if words[-2:] == ["from", section.name]]
            inherited = (named or ([] if words[0] == "defaults" else defaults))[-1:]
            settings = dict(inherited[0].settings) if inherited else {}
            sections.append(_Section(words[0], "".join(words[1:2]), settings))
            continue
        sections[-1].lines.append(words)
        name = " ".join(words[:2]) if words[0] == "timeout" else _OLD_NAMES.get(words[0], words[0])
        sections[-1].settings[name] = files.setting(None if conditions else words[-1].strip("\"'"), path, number)
    return sections


def _protocol(front: _Section, back: _Section) -> str:
    if any(section.settings.get("mode", Setting("tcp", "", 0)).value == "http" for section in (front, back)):
        return "http"
    checks = (_CHECKS[word] for words in back.lines for word in words if word in _CHECKS)
    by_port = (USUAL_PORTS[port] for port in (*back.ports("server"), *front.ports("bind")) if port in USUAL_PORTS)
    return next(checks, None) or next(by_port, "")


def _in_force(given: dict[str, Setting], is_http: bool) -> tuple[str, ...]:
    if is_http:  # between requests, the first of these that is set
        order = ("timeout http-keep-alive", "timeout http-request", "timeout client")
        return (next((name for name in order if name in given), order[-1]),)
    has_tunnel = "timeout tunnel" in given and given["timeout tunnel"].value != "0"
    return ("timeout tunnel",) if has_tunnel else ("timeout client", "timeout server")


def _stations(front: _Section, backends: dict[str, _Section], file: str) -> Iterator[Station]:
    named = [words[1] for words in front.lines if words[0] == "use_backend" and len(words) > 1]
    named += [str(front.settings["default_backend"].value)] if "default_backend" in front.settings else []
    behind = [backends[name] for name in dict.fromkeys(named) if name in backends]
    for back in behind or [front]:
        given = {name: setting for name, setting in front.settings.items() if name not in _OF_THE_BACKEND}
        given |= {name: back.settings[name] for name in _OF_THE_BACKEND if name in back.settings}
        is_http = any(getattr(section.settings.get("mode"), "value", "") == "http" for section in (front, back))
        timers = timers_in("HAProxy", given, only=_in_force(given, is_http))
        running = tuple(replace(timer, setting=f"{timer.setting} ({front.name})") for timer in timers.running)
        yield Station("HAProxy", file, _protocol(front, back), front.ports("bind"), running, timers.unknown, is_http)


def read_haproxy(files: Files, path: Path) -> list[Station]:
    sections = _sections(files, path)
    backends = {section.name: section for section in sections if section.kind in ("backend", "listen")}
    fronts = [section for section in sections if section.kind in ("frontend", "listen")]
    # One that only shows its statistics leads nowhere.
    leading = (
        front
        for front in fronts
        if not any(words[0] == "stats" for words in front.lines)
        or any(words[0] in ("server", "use_backend", "default_backend") for words in front.lines)
    )
    return [station for front in leading for station in _stations(front, backends, files.label(path))]
