"""HikariCP settings, from its own properties file or Spring's properties or YAML."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate

import yaml

from idlegap.model.errors import IdlegapError
from idlegap.model.pipeline import Plugin, Pool, Setting, Span
from idlegap.sources.pipelines.grammar import expanded

_SETTINGS = "maxlifetime|keepalivetime|(?:jdbc)?url|sockettimeout|autoreconnect|connectioninitsql"
_WANTED = rf"(.*?)\.?(?:hikari\.|configuration\.|datasourceproperties\.)*({_SETTINGS})"
Entry = tuple[str, str, int]  # a name, its value, and its line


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


def _properties(text: str) -> list[list[Entry]]:
    documents: list[list[Entry]] = [[]]
    held, start = "", 0
    for number, line in enumerate(text.splitlines(), 1):
        held, start = held + line.strip(), start or number
        if held.endswith("\\") and not held.startswith(("#", "!")):
            held = held[:-1]
            continue
        if held in ("#---", "!---"):
            documents.append([])
        elif found := re.match(r"([^#!\s=:][^\s=:]*+)\s*+[=:]?\s*+(.*)", held):
            documents[-1].append((found[1], found[2].replace("\\:", ":").replace("\\=", "="), start))
        held, start = "", 0
    return documents


def read_entries(text: str, file: str) -> list[list[tuple[str, Setting]]]:
    """The settings of each document in a file, with its own `${...}` references filled in."""
    is_yaml = not file.endswith(".properties")
    documents = [list(flattened(one)) for one in yaml_documents(text, file)] if is_yaml else _properties(text)
    own = {name: value for name, value, _ in documents[0]} if documents else {}

    def filled(value: str) -> str:
        return str(expanded(re.sub(r"\$\{([\w.-]{1,200})(?::[^{}]*+)?\}", lambda one: own.get(one[1], one[0]), value)))

    line_starts = [0, *accumulate(map(len, text.splitlines(keepends=True)))]

    def setting(value: str, line: int) -> Setting:
        start = text.rfind(value, *line_starts[line - 1 : line + 1]) if value else -1
        return Setting(filled(value), file, line, value, Span(file, start, start + len(value)) if start >= 0 else None)

    return [[(name, setting(value, line)) for name, value, line in document] for document in documents or [[]]]


def read_pools(documents: list[list[tuple[str, Setting]]], under: list[tuple[str, Setting]]) -> list[Pool]:
    """Each further document is a profile, laid over the first. The first also runs alone, if it names a database."""
    alone, *profiles = (list(_pools(under + documents[0] + one)) for one in ([], *documents[1:]))
    return [one for one in alone if not profiles or "url" in one.plugin.settings] + [
        one for pools in profiles for one in pools
    ]


def _pools(entries: list[tuple[str, Setting]]) -> Iterator[Pool]:
    found: dict[str, dict[str, Setting]] = defaultdict(dict)
    for name, setting in entries:
        plain = re.sub("[-_]", "", name.lower())[:300]
        parts = re.fullmatch(_WANTED, plain)
        # Spring's own pool takes these only under `hikari`. Flyway and the like have a URL too, and no pool.
        if (
            parts
            and not re.fullmatch(r"spring\.datasource\.(maxlifetime|keepalivetime)", plain)
            and (parts[2] != "url" or "datasource" in parts[1])
        ):
            found["" if parts[1] == "datasource" else parts[1]][parts[2].removeprefix("jdbc")] = setting
    for prefix, settings in found.items():
        first = next(iter(settings.values()))
        if (
            prefix.startswith("spring.datasource")
            or not prefix
            or {"url", "maxlifetime", "keepalivetime"} & set(settings)
        ):
            spelling = "{name}={value}" if first.file.endswith(".properties") else "{name}: {value}"
            yield Pool(
                Plugin("pool", first.file, first.line, settings),
                f"{prefix}.hikari." * bool(prefix) + spelling,
                bool(prefix),
            )
