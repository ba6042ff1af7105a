"""Reads the settings of Java's pools, from Spring's files and variables or from HikariCP's own properties file."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate

import yaml

from idlegap.connections.settings.parsed import Pool
from idlegap.connections.timer_settings import settings_of
from idlegap.logstash.config.embedded import yaml_documents
from idlegap.logstash.config.grammar import expand_variables
from idlegap.logstash.pipeline import Plugin, Setting, Span

# Each pool's word, which is in its class name and in the prefix of its settings.
_POOLS = {"hikari": "HikariCP", "druid": "Druid", "tomcat": "Tomcat's pool"}
_TIMERS = (name.lower() for pool in _POOLS.values() for timer in settings_of(pool) for name in timer.names_read)
_SETTINGS = "|".join((*_TIMERS, "type", "(?:jdbc)?url", "sockettimeout", "autoreconnect", "connectioninitsql"))
_OVERRIDE = re.compile(r"(?i)(spring[._]datasource[._](?:(?:hikari|druid|tomcat)[._])?)([\w-]+)=([^\s;]*)")
_WANTED = rf"(.*?)\.?((?:hikari\.|druid\.|tomcat\.|configuration\.|datasourceproperties\.)*)({_SETTINGS})"
_HIKARI_TIMERS = ("maxlifetime", "keepalivetime", "idletimeout", "minimumidle")
MAX_NAME_DOTS = 8  # limits the nesting, which a YAML alias can make endless
MAX_NAME_CHARACTERS = 300  # no real name is longer, and matching a longer one would be slow
Entry = tuple[str, str, int]  # a name, its value, and its line


def flattened(node: yaml.Node, prefix: str = "") -> Iterator[Entry]:
    """Yield each scalar under a YAML node, with a dotted name such as "spring.datasource.url"."""
    if isinstance(node, yaml.MappingNode) and prefix.count(".") < MAX_NAME_DOTS:
        for name, value in node.value:
            yield from flattened(value, prefix if name.value == "<<" else f"{prefix}.{name.value}".lstrip("."))
    elif isinstance(node, yaml.ScalarNode):
        yield prefix, node.value, node.start_mark.line + 1


def _properties(text: str) -> list[list[Entry]]:
    """Parse a properties file into documents, which Spring separates with `#---` or `!---`."""
    documents: list[list[Entry]] = [[]]
    joined, first_line = "", 0  # a trailing backslash joins a line to the next
    for number, line in enumerate(text.splitlines(), 1):
        joined += line.strip()
        if not first_line:
            first_line = number
        if joined.endswith("\\") and not joined.startswith(("#", "!")):
            joined = joined[:-1]
            continue
        if joined in ("#---", "!---"):
            documents.append([])
        elif match := re.match(r"([^#!\s=:][^\s=:]*+)\s*+[=:]?\s*+(.*)", joined):
            name, value = match.groups()
            documents[-1].append((name, value.replace("\\:", ":").replace("\\=", "="), first_line))
        joined, first_line = "", 0
    return documents


def read_entries(text: str, file: str, name: str) -> list[list[tuple[str, Setting]]]:
    """Return the named settings of each document in a file.

    A `${...}` reference to a setting in the file's first document is filled in. `name` is the name of
    the text's own file, which differs from `file` if that only embeds it.
    """
    if name.endswith(".properties"):
        documents = _properties(text)
    else:
        documents = [list(flattened(node)) for node in yaml_documents(text, file)]
    first_document = {name: value for name, value, _ in documents[0]} if documents else {}

    def filled(value: str) -> str:
        value = re.sub(
            r"\$\{([\w.-]{1,200})(?::[^{}]*+)?\}", lambda match: first_document.get(match[1], match[0]), value
        )
        return str(expand_variables(value))

    line_starts = [0, *accumulate(map(len, text.splitlines(keepends=True)))]

    def setting(value: str, line: int) -> Setting:
        start = text.rfind(value, *line_starts[line - 1 : line + 1]) if value else -1
        span = Span(file, start, start + len(value)) if start >= 0 and file.endswith(name) else None
        return Setting(filled(value), file, line, value, span)

    return [[(name, setting(value, line)) for name, value, line in document] for document in documents or [[]]]


def overrides_in(text: str, file: str) -> list[tuple[str, Setting]]:
    """Return the Spring settings that a container's variables and flags give, under their names as properties."""
    body = text.lstrip("\n")
    return [
        (prefix.replace("_", ".") + name, Setting(value, file, number))
        for number, line in enumerate(body.split("\n"), len(text) - len(body) + 1)
        for prefix, name, value in _OVERRIDE.findall(line)
    ]


def with_overrides(pools: list[Pool], overrides: list[Pool]) -> list[Pool]:
    """Return the pools, with Spring's main pool as each container runs it. A container's settings beat the file's."""
    main = [pool for pool in pools if overrides and pool.fix_format.startswith("spring.datasource.hikari.")]
    as_run = (
        replace(pool, plugin=replace(pool.plugin, settings=pool.plugin.settings | override.plugin.settings))
        for pool in main
        for override in overrides
    )
    return [*(pool for pool in pools if pool not in main), *(as_run if main else overrides)]


def read_pools(documents: list[list[tuple[str, Setting]]], base_entries: list[tuple[str, Setting]]) -> list[Pool]:
    """Return the pools that a file's documents configure, on top of `base_entries`.

    Each document after the first is a Spring profile that overrides the first. If there are profiles, a pool in the
    first document also counts by itself, but only if it has a URL.
    """
    first, *profiles = documents
    pools = list(_pools(base_entries + first))
    if profiles:
        pools = [pool for pool in pools if "url" in pool.plugin.settings]
    for profile in profiles:
        pools += _pools(base_entries + first + profile)
    return pools


def _pool_named_by(settings: dict[str, Setting], is_under_druid: bool) -> str | None:
    """Return the name of the pool that these settings are for, or None if its class is not a known one."""
    if "type" not in settings:
        return "Druid" if is_under_druid else "HikariCP"
    return next((name for word, name in _POOLS.items() if word in str(settings["type"].value).lower()), None)


def _group_of_the_pool(prefix: str, group_by_key: dict[str, str]) -> str:
    """Return what stands between the prefix and the name of a HikariCP setting, such as "hikari." or nothing.

    Only the pool itself has a `jdbc-url`, so its other settings stand beside that one.
    """
    if prefix == "spring.datasource":
        return "hikari."
    return next((group_by_key[key] for key in ("jdbcurl", *_HIKARI_TIMERS) if key in group_by_key), "hikari.")


def _pools(entries: list[tuple[str, Setting]]) -> Iterator[Pool]:
    """Yield one pool for each prefix, such as `spring.datasource`, that has pool settings. Later entries win."""
    by_prefix: dict[str, dict[str, Setting]] = defaultdict(dict)
    under_druid = set()  # Druid's own starter needs no type
    groups: dict[str, dict[str, str]] = defaultdict(dict)  # by prefix and key: the part between them, as "hikari."
    for name, setting in entries:
        normalised = re.sub("[-_]", "", name.lower())[:MAX_NAME_CHARACTERS]
        parts = re.fullmatch(_WANTED, normalised)
        if not parts:
            continue
        prefix, group, key = parts.groups()
        if prefix == "spring.datasource" and not group and key in _HIKARI_TIMERS:
            continue  # Spring's own pool takes these only under `hikari`
        if key in ("url", "type") and "datasource" not in prefix:
            continue  # Flyway and the like have a URL too, and no pool
        if prefix == "datasource":
            prefix = ""
        by_prefix[prefix][key.removeprefix("jdbc")] = setting
        groups[prefix][key] = group
        if ".druid." in normalised:
            under_druid.add(prefix)
    for prefix, settings in by_prefix.items():
        first = next(iter(settings.values()))
        stack = _pool_named_by(settings, prefix in under_druid)
        is_a_pool = prefix.startswith("spring.datasource") or {"url", "maxlifetime", "keepalivetime"} & set(settings)
        if stack == "Tomcat's pool" and prefix == "spring.datasource":  # Spring Boot turns this on
            settings.setdefault("testonborrow", Setting("true", first.file, first.line))
        if stack and is_a_pool:
            fix_format = "{name}={value}" if first.file.endswith(".properties") else "{name}: {value}"
            if prefix:
                group = _group_of_the_pool(prefix, groups[prefix])
                fix_format = f"{prefix}.{group}{fix_format}"
                for key in _HIKARI_TIMERS if stack == "HikariCP" else ():
                    if groups[prefix].get(key, group) != group:  # Spring may ignore it, depending on the code
                        settings[key] = Setting(None, settings[key].file, settings[key].line)
            yield Pool(Plugin("pool", first.file, first.line, settings), fix_format, bool(prefix), stack)
