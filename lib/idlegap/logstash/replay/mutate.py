"""A model of the `mutate` filter."""

import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import partial
from typing import Any

from idlegap.logstash.pipeline import UNKNOWN, Plugin
from idlegap.logstash.replay import texts
from idlegap.logstash.replay.events import (
    ABSENT,
    Event,
    NotKnownError,
    as_list,
    copied,
    merge_alternatives,
    on_success,
    path_of,
    require_known,
    text_of,
)

Change = Callable[[Event], None]
_TRUE, _FALSE = re.compile(r"(?i)true|t|yes|y|1|1\.0"), re.compile(r"(?i)false|f|no|n|0|0\.0|")
_PLAIN_NUMBER = re.compile(r"[+-]?\d+(?:\.\d+)?")
_CASES: dict[str, Callable[[str], str]] = {
    "uppercase": str.upper,
    "capitalize": texts.capitalized,
    "lowercase": texts.lower_case,
}


class _MutateError(Exception):
    """An operation raises in Logstash, which skips the rest of the plugin."""


class _MayFailError(NotKnownError):
    """An operation raises in some releases of Logstash, and gives a value that is not known in the others."""


def _convert_scalar(kind: str, value: Any) -> Any:
    if kind == "string":
        if isinstance(value, Decimal):  # Ruby prints even a whole one as 0.12e4
            raise NotKnownError
        return text_of(value)
    if kind == "boolean":
        text = text_of(value)
        if _TRUE.fullmatch(text):
            return True
        return False if _FALSE.fullmatch(text) else value
    if isinstance(value, str):
        if kind.endswith("_eu"):
            value = value.translate(str.maketrans(",.", ".,"))
        value = value.strip().replace(",", "")
        if not _PLAIN_NUMBER.fullmatch(value):  # Logstash raises on such text from 8.14 on
            raise _MayFailError
    return texts.to_integer(value) if kind.startswith("integer") else texts.to_float(value)


def _convert(kind: str, value: Any) -> Any:
    if isinstance(value, list):
        return [item if item is None else _convert_scalar(kind, item) for item in value]
    return value if isinstance(value, dict) else _convert_scalar(kind, value)


def _each_text(change: Callable[[str], Any], value: Any) -> Any:
    if isinstance(value, list):
        return [change(texts.plain_text(item)) if isinstance(item, str) else item for item in value]
    return change(texts.plain_text(value)) if isinstance(value, str) else value


def _strip(value: Any) -> Any:
    if isinstance(value, list) and not all(isinstance(item, str) for item in value):
        raise _MutateError
    return _each_text(texts.stripped, value)


def _split(separator: str, value: Any) -> Any:
    return texts.split(texts.plain_text(value), separator) if isinstance(value, str) else value


def _join(separator: str, value: Any) -> Any:
    if isinstance(value, list) and any(isinstance(item, dict | list) for item in value):
        raise NotKnownError
    return separator.join(map(text_of, value)) if isinstance(value, list) else value


def _change(name: str, change: Callable[[Any], Any], event: Event) -> None:
    """Apply a function to a field's value. A field that is absent or null is left alone."""
    value = event.find(path_of(name))
    if value is not ABSENT and value is not None:
        try:
            event.set(path_of(name), change(require_known(value)))
        except NotKnownError as error:
            event.set(path_of(name), UNKNOWN)
            if isinstance(error, _MayFailError):
                raise


def _coerce(name: str, template: Any, event: Event) -> None:
    if event.find(path_of(name)) is None:
        event.set(path_of(name), event.value_for(template))


def _rename(old: str, new: Any, event: Event) -> None:
    if old in event.fields and type(new) is str and new.isidentifier():  # the usual case, and much faster
        event.fields[new] = event.fields.pop(old)
        return
    source = event.path_for(old)
    if event.find(source) is not ABSENT:
        event.set(event.path_for(str(new)), event.remove(source))


def _update(name: str, template: Any, event: Event) -> None:
    if event.find(path_of(name)) is not ABSENT:
        _replace(name, template, event)


def _replace(name: str, template: Any, event: Event) -> None:
    event.set(path_of(name), event.value_for(template))


def _gsub(name: str, pattern: str, replacement: str, event: Event) -> None:
    def substituted(text: str) -> str:
        return texts.substituted(text, texts.regex(event.filled(pattern)), event.filled(replacement))

    _change(name, partial(_each_text, substituted), event)


def _merge(name: str, sources: Any, event: Event) -> None:
    existing = event.get(path_of(name))
    for source in as_list(sources):
        added = copied(event.get(path_of(source)))
        if UNKNOWN in (existing, added):
            merged: Any = UNKNOWN
        elif isinstance(existing, dict) != isinstance(added, dict):
            continue
        else:
            merged = existing | added if isinstance(existing, dict) else [*as_list(existing), *as_list(added)]
        event.set(path_of(name), merged)
        # Logstash reads the field once. A list or a hash grows in place, but a text keeps only the last source.
        if isinstance(existing, list | dict):
            existing = merged


def _copy(source: str, target: Any, event: Event) -> None:
    if (value := event.get(path_of(source))) is not None:
        event.set(path_of(str(target)), copied(value))


def _changes(plugin: Plugin) -> Iterator[Change]:
    """Yield the plugin's operations in the fixed order in which Logstash applies them, whatever the file's order."""
    for option, apply in (("coerce", _coerce), ("rename", _rename), ("update", _update), ("replace", _replace)):
        yield from (partial(apply, name, value) for name, value in plugin.pairs(option).items())
    yield from (partial(_change, name, partial(_convert, str(kind))) for name, kind in plugin.pairs("convert").items())
    gsub = plugin.items("gsub")
    for name, pattern, replacement in zip(gsub[::3], gsub[1::3], gsub[2::3], strict=False):
        yield partial(_gsub, name, pattern, replacement)
    for option, change in _CASES.items():
        yield from (partial(_change, name, partial(_each_text, change)) for name in plugin.items(option))
    yield from (partial(_change, name, _strip) for name in plugin.items("strip"))
    for option, with_separator in (("split", _split), ("join", _join)):
        pairs = plugin.pairs(option).items()
        yield from (partial(_change, name, partial(with_separator, str(separator))) for name, separator in pairs)
    yield from (partial(_merge, name, sources) for name, sources in plugin.pairs("merge").items())
    yield from (partial(_copy, name, target) for name, target in plugin.pairs("copy").items())


def mutate(plugin: Plugin) -> Callable[[Event], list[Event]]:
    """Return a filter that applies a `mutate` plugin's operations to an event."""
    changes, failure_tag = [*_changes(plugin), on_success(plugin)], str(plugin.get("tag_on_failure", "_mutate_error"))

    def apply(event: Event, first: int = 0) -> list[Event]:
        for number in range(first, len(changes)):
            try:
                changes[number](event)
            except _MutateError:
                event.tag(failure_tag)
                return [event]
            except _MayFailError:
                failed = event.copy()
                failed.tag(failure_tag)
                return merge_alternatives([failed], apply(event, number + 1))
        return [event]

    return apply
