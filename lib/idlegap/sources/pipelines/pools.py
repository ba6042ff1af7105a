"""HikariCP settings, from its own properties file or Spring's properties or YAML."""

import re
from collections import defaultdict
from collections.abc import Iterator

import yaml

from idlegap.model.errors import IdlegapError
from idlegap.model.pipeline import Plugin, Pool, Setting
from idlegap.sources.pipelines.grammar import expanded

_SETTINGS = "maxlifetime|keepalivetime|(?:jdbc)?url|sockettimeout|autoreconnect"
_WANTED = rf"(.*?)\.?(?:hikari\.|configuration\.|datasourceproperties\.)*({_SETTINGS})"
Entry = tuple[str, str, int]


def yaml_documents(text: str, file: str) -> list[yaml.Node]:
    try:
        return list(yaml.compose_all(text, yaml.SafeLoader))
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        raise IdlegapError(f"{file}, line {mark.line + 1 if mark else 1}: this is not valid YAML.") from None


def flattened(node: yaml.Node, prefix: str = "") -> Iterator[Entry]:
    if isinstance(node, yaml.MappingNode) and prefix.count(".") < 8:
        for name, value in node.value:
            yield from flattened(value, prefix if name.value == "<<" else f"{prefix}.{name.value}".lstrip("."))
    elif isinstance(node, yaml.ScalarNode):
        yield prefix, node.value, node.start_mark.line + 1


def _properties(text: str) -> Iterator[Entry]:
    for number, line in enumerate(text.split("\n"), 1):
        if found := re.match(r"\s*+([^#!\s=:][^\s=:]*+)\s*+[=:]?\s*+(.*)", line):
            yield found[1], found[2].strip().replace("\\:", ":").replace("\\=", "="), number


def read_pools(text: str, file: str, is_yaml: bool) -> list[Pool]:
    documents = [list(flattened(one)) for one in yaml_documents(text, file)] if is_yaml else [list(_properties(text))]
    # Each further YAML document is a profile, laid over the first.
    profiles = [documents[0] + one for one in documents[1:]] or documents
    return [pool for entries in profiles for pool in _pools(entries, file, is_yaml)]


def _pools(entries: list[Entry], file: str, is_yaml: bool) -> Iterator[Pool]:
    found: dict[str, dict[str, Setting]] = defaultdict(dict)
    for name, value, line in entries:
        parts = re.fullmatch(_WANTED, re.sub("[-_]", "", name.lower())[:300])
        if parts and (parts[2] != "url" or value.startswith("jdbc:") or "datasource" in parts[1]):
            prefix = "" if parts[1] == "datasource" else parts[1]
            found[prefix][parts[2].removeprefix("jdbc")] = Setting(expanded(value), file, line, value)
    for prefix, settings in found.items():
        # Flyway and the like have a URL too, and no pool.
        if not prefix or "datasource" in prefix or {"maxlifetime", "keepalivetime"} & set(settings):
            spelling = (f"{prefix}.hikari." if prefix else "") + ("{name}: {value}" if is_yaml else "{name}={value}")
            yield Pool(
                Plugin("pool", file, min(one.line for one in settings.values()), settings), spelling, bool(prefix)
            )
