"""Splits a Compose or Kubernetes file into its embedded files, its containers, and the rest."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import yaml

from idlegap.logstash.config.embedded import yaml_documents

CONTAINER = "container.sh"  # the name under which a container's command and variables are read
_COMMAND_KEYS = ("entrypoint", "command", "args")
_VARIABLE_KEYS = ("environment", "env")
_FILE_NAME = re.compile(r"[\w.-]+\.[a-z]{2,10}")
_KEY_OF_A_PART = re.compile(r"""(?:image|build|content|\.[a-z]{2,10})["']?\s*:""")


@dataclass(frozen=True)
class Part:
    """A part of a YAML file. Blank lines before its text make its line numbers those of the whole file."""

    name: str
    text: str


def _mappings(node: yaml.Node, name: str = "") -> Iterator[tuple[str, dict[str, yaml.Node]]]:
    """Yield each mapping under a node, with the key above it."""
    if isinstance(node, yaml.MappingNode):
        mapping = {str(key.value): value for key, value in node.value}
        yield name, mapping
        for key, value in mapping.items():
            yield from _mappings(value, key)
    elif isinstance(node, yaml.SequenceNode):
        for item in node.value:
            yield from _mappings(item, name)


def _words(node: yaml.Node | None) -> str:
    """Return a scalar, or a list of scalars, as one line."""
    items = node.value if isinstance(node, yaml.SequenceNode) else [node]
    return " ".join(word for item in items if isinstance(item, yaml.ScalarNode) for word in item.value.split())


def _variables(node: yaml.Node) -> Iterator[tuple[int, str]]:
    """Yield the line and the `NAME=value` of each variable, in any of the three ways that they are written."""
    if isinstance(node, yaml.MappingNode):
        for name, value in node.value:
            if name.value == "<<":
                yield from _variables(value)
            else:
                yield name.start_mark.line, f"{name.value}={_words(value)}"
    for item in node.value if isinstance(node, yaml.SequenceNode) else ():
        if isinstance(item, yaml.MappingNode):
            fields = {str(key.value): value for key, value in item.value}
            # With `valueFrom`, the value is somewhere else.
            yield item.start_mark.line, f"{_words(fields.get('name'))}={_words(fields.get('value')) or '${VALUE}'}"
        else:
            yield item.start_mark.line, _words(item)


def _container(mapping: dict[str, yaml.Node]) -> Part:
    """Return a container as lines of a script: its image, its whole command on one line, and each variable."""
    lines: dict[int, list[str]] = defaultdict(list)
    if commands := [mapping[key] for key in _COMMAND_KEYS if key in mapping]:
        lines[commands[0].start_mark.line] += [_words(mapping.get("image")).rpartition("/")[2], *map(_words, commands)]
    for key in _VARIABLE_KEYS:
        for line, variable in _variables(mapping[key]) if key in mapping else ():
            lines[line].append(f"{variable};")
    first, last = min(lines, default=0), max(lines, default=0)
    return Part(CONTAINER, "\n" * first + "\n".join(" ".join(lines[line]) for line in range(first, last + 1)))


def parts_of(text: str, name: str, label: str) -> list[Part]:
    """Return the embedded files and the containers of a YAML file, followed by the rest under the file's own name."""
    documents = yaml_documents(text, label) if _KEY_OF_A_PART.search(text) else []  # parsing is slow
    parts: list[Part] = []
    taken: list[yaml.Node] = []
    for above, mapping in (item for document in documents for item in _mappings(document)):
        if {"image", "build"} & set(mapping) and (keys := {*_COMMAND_KEYS, *_VARIABLE_KEYS} & set(mapping)):
            parts.append(_container(mapping))
            taken += [mapping[key] for key in keys]
        for key, node in mapping.items():
            if (
                isinstance(node, yaml.ScalarNode)
                and "\n" in node.value
                and (key == "content" or _FILE_NAME.fullmatch(key))
            ):
                first_line = node.start_mark.line + (node.style == "|")
                parts.append(Part(above if key == "content" else key, "\n" * first_line + node.value))
                taken.append(node)
    rest = list(text)
    for node in taken:
        start, end = node.start_mark.index, node.end_mark.index
        rest[start:end] = re.sub(r"[^\n]", " ", text[start:end])
    return [*dict.fromkeys(parts), Part(name, "".join(rest))]
