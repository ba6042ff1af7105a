"""Extracts pipelines from YAML: a Kubernetes ConfigMap, a Helm chart's values, or `config.string`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import chain

import yaml
from yaml._yaml import CParser
from yaml.composer import Composer
from yaml.resolver import BaseResolver

from idlegap.core.errors import IdlegapError

_STARTS_A_PIPELINE = re.compile(r"(?:\s++|#[^\n]*+)*+(?:input|filter|output)\s*+\{")
_STARTS_A_PLUGIN = re.compile(r"(?:\s++|#[^\n]*+)*+(?:\w++\s*+\{|if\b)")
_SECTIONS = ("input", "filter", "output")
MAX_REPEATED_VALUES = 100_000  # a few lines of nested aliases can stand for billions


@dataclass(frozen=True)
class Embedded:
    """A pipeline, statement or script that is stored as a YAML value."""

    name: str  # the YAML key
    text: str
    is_verbatim: bool  # character positions in `text` match the file's, so the file can be patched


def extract_scalar(node: yaml.ScalarNode, file_text: str, name: str) -> Embedded:
    """Return a YAML value's text, padded at the front so that its line numbers are the file's.

    A literal block (`|`) also keeps its character positions, because all that precedes it is replaced with spaces.
    """
    if node.style != "|":
        return Embedded(name, "\n" * node.start_mark.line + node.value, is_verbatim=False)
    start = file_text.index("\n", node.start_mark.index)
    padding = re.sub(r"[^\n]", " ", file_text[:start])
    return Embedded(name, padding + file_text[start : node.end_mark.index], is_verbatim=True)


def _as_section(embedded: Embedded) -> Embedded:
    """Wrap bare plugins in the section that their YAML key names, such as `input{ ... }`.

    Some Helm charts list each section's plugins under such a key. Where possible, the opening overwrites some of the
    padding, so that character positions do not shift.
    """
    opening = embedded.name + "{"
    text_start = len(embedded.text) - len(embedded.text.lstrip())
    opening_start = embedded.text.rfind(" " * len(opening), 0, text_start)
    if opening_start < 0:
        return Embedded(embedded.name, f"{opening}{embedded.text}\n}}", is_verbatim=False)
    text = embedded.text[:opening_start] + opening + embedded.text[opening_start + len(opening) :]
    return Embedded(embedded.name, text + "\n}", embedded.is_verbatim)


def scalars_in(node: yaml.Node, name: str = "") -> Iterator[tuple[str, yaml.ScalarNode]]:
    """Yield each scalar value under a YAML node, with the nearest key above it."""
    if isinstance(node, yaml.ScalarNode):
        yield name, node
    else:
        entries = node.value if isinstance(node, yaml.MappingNode) else [(None, item) for item in node.value]
        for key, value in entries:
            yield from scalars_in(value, str(key.value) if key else name)


def pipelines_in(document: yaml.Node, file_text: str) -> Iterator[Embedded]:
    """Yield each value of a YAML document that looks like a pipeline, or like the plugins of one section."""
    for name, node in scalars_in(document):
        if _STARTS_A_PIPELINE.match(node.value):
            yield extract_scalar(node, file_text, name)
        elif name in _SECTIONS and _STARTS_A_PLUGIN.match(node.value):
            yield _as_section(extract_scalar(node, file_text, name))


class _Loader(Composer, CParser, BaseResolver):
    """libyaml's fast parser with PyYAML's own composer. libyaml's composer crashes on deeply nested input."""

    def __init__(self, text: str) -> None:
        CParser.__init__(self, text)
        Composer.__init__(self)
        BaseResolver.__init__(self)


def _size_without_aliases(document: yaml.Node) -> int:
    """Return how many values a document holds once each alias is written out."""

    @cache
    def size(node: yaml.Node) -> int:
        if isinstance(node, yaml.ScalarNode):
            return 1
        return 1 + sum(map(size, chain(*node.value) if isinstance(node, yaml.MappingNode) else node.value))

    return size(document)


def yaml_documents(text: str, file: str) -> list[yaml.Node]:
    """Parse YAML into one node tree per document. Unlike plain values, nodes keep their positions."""
    try:
        documents = list(yaml.compose_all(text, _Loader))  # type: ignore[arg-type]
        size = sum(map(_size_without_aliases, documents)) if "&" in text else 0
    except (yaml.YAMLError, RecursionError) as error:  # an alias inside its own anchor never ends
        mark = getattr(error, "problem_mark", None)
        raise IdlegapError(f"{file}, line {mark.line + 1 if mark else 1}: this is not valid YAML.") from None
    if size > len(text) + MAX_REPEATED_VALUES:
        raise IdlegapError(f"{file}: its aliases repeat more than the limit of {MAX_REPEATED_VALUES:,} values.")
    return documents
