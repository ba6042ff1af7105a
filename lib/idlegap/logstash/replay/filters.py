"""Models of the stateless filters, except `mutate`.

Each public function takes a plugin and returns a `Filter`, which maps one event to the events that come out.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from idlegap.io.tables.table import EXACT_JSON
from idlegap.logstash.pipeline import UNKNOWN, Plugin
from idlegap.logstash.replay.events import (
    ABSENT,
    Event,
    NotKnownError,
    copied,
    merge_alternatives,
    on_success,
    path_of,
    require_known,
    text_of,
)
from idlegap.logstash.replay.ruby.program import Program
from idlegap.logstash.replay.texts import regex
from idlegap.logstash.sync.sync import Lookup

Filter = Callable[[Event], list[Event]]
# Returns a lookup's rows for these values of its parameters, or raises NotKnownError.
RowsOf = Callable[[Lookup, dict[str, Any]], list[dict[str, Any]]]
_TARGET_OPTIONS = ("target", "destination", "overwrite", "fields", "copy", "target_body", "columns")
_CHANGES_ANY_FIELD = ("de_dot", "truncate", "alter", "urldecode", "tld", "i18n", "range", "collate")
_MAY_DROP = ("drop", "throttle", "range", "age")


class LookupFailedError(Exception):
    """Raised by a `RowsOf` to stand for a query that fails."""


def not_modelled(plugin: Plugin) -> Filter:
    """Return a stand-in for a filter that has no model. The fields that its options name as results become unknown."""
    targets = [name for option in _TARGET_OPTIONS for name in _names_in(plugin.get(option))]
    patterns = str([plugin.get("match"), plugin.get("mapping")])
    targets += re.findall(r"%\{(?:\w+:)?([\w@\[\]]+)", patterns)
    if plugin.is_on("override") or plugin.name in ("bytes", "urldecode"):
        targets += [name for option in ("field", "source") for name in plugin.items(option)]
    apply_common_options = on_success(plugin)

    def apply(event: Event) -> list[Event]:
        for name in targets:
            event.set(path_of(name), UNKNOWN)
        event.may_have_more = True
        event.may_be_changed |= plugin.name in _CHANGES_ANY_FIELD
        event.may_be_dropped |= plugin.name in _MAY_DROP
        matched = event.copy()
        apply_common_options(matched)
        return merge_alternatives([matched], [event])

    return apply


def _names_in(value: Any) -> Iterator[str]:
    """Yield the field names in an option's value. In a hash, the values name the fields that are written."""
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _names_in(inner)
    elif value:
        yield str(value)


def drop(plugin: Plugin) -> Filter:
    """Model the `drop` filter. Dropping only a percentage is random, so that is not modelled."""
    if str(plugin.get("percentage", "100")) != "100":
        return not_modelled(plugin)
    return lambda event: []


def _decode_json(text: Any) -> Any:
    """Return the decoded JSON, or ABSENT if the text is not valid JSON."""
    if text == UNKNOWN:
        return UNKNOWN
    try:
        return EXACT_JSON.decode(text) if text.strip() else None
    except (AttributeError, msgspec.DecodeError, RecursionError):
        return ABSENT


def json(plugin: Plugin) -> Filter:
    """Model the `json` filter, which decodes a field into `target` or into the top level of the event."""
    source, target, apply_common_options = path_of(str(plugin.get("source"))), plugin.get("target"), on_success(plugin)

    def apply(event: Event) -> list[Event]:
        text = event.get(source)
        if text is None or text is False:
            return [event]
        parsed = _decode_json(text)
        if parsed == UNKNOWN and not target:
            event.may_have_more = event.may_be_changed = True
        elif parsed is ABSENT or not (target or isinstance(parsed, dict)):
            if parsed is not ABSENT or not plugin.is_on("skip_on_invalid_json"):
                event.tag(*plugin.items("tag_on_failure", ("_jsonparsefailure",)))
            return [event]
        elif target:
            event.set(path_of(target), parsed)
        else:
            for name, value in parsed.items():
                event.set(path_of(name), value)
        apply_common_options(event)
        return [event]

    return apply


def _parameter(source_text: str, is_prepared: bool) -> Callable[[Event], Any]:
    """Return a function that gets a lookup parameter's value from an event, by template or by field name."""
    if "%{" in source_text or (is_prepared and not source_text.startswith("[")):
        return lambda event: event.filled(source_text)
    path = path_of(source_text)
    return lambda event: event.get(path)


def lookup(reader: Lookup, rows_of: RowsOf) -> Filter:
    """Model the `jdbc_streaming` filter, which sets `target` to a query's rows, or else to `default_hash`."""
    plugin, is_prepared = reader.plugin, reader.plugin.is_on("use_prepared_statements")
    bound = {f"p{number}": value for number, value in enumerate(plugin.items("prepared_statement_bind_values"))}
    sources = bound if is_prepared else plugin.pairs("parameters")
    parameters = [(name, _parameter(str(source_text), is_prepared)) for name, source_text in sources.items()]
    target, default, apply_common_options = (
        path_of(str(plugin.get("target"))),
        plugin.pairs("default_hash"),
        on_success(plugin),
    )

    def apply(event: Event) -> list[Event]:
        try:
            rows = rows_of(reader, {name: require_known(value_in(event)) for name, value_in in parameters})
        except LookupFailedError:
            event.set(target, [copied(default)])
            event.tag(*reader.failure_tags, *reader.default_tags)
        except NotKnownError:
            event.set(target, UNKNOWN)
            event.tag(UNKNOWN)
        else:
            event.set(target, rows or [copied(default)])
            if not rows:
                event.tag(*reader.default_tags)
        apply_common_options(event)
        return [event]

    return apply


def split(plugin: Plugin) -> Filter:
    """Model the `split` filter, which makes one event for each item of a list or each part of a string."""
    source = path_of(str(plugin.get("field", "message")))
    target = path_of(str(plugin.get("target"))) if plugin.get("target") else source
    apply_common_options = on_success(plugin)

    def apply(event: Event) -> list[Event]:
        value = event.get(source)
        if not isinstance(value, list | str):
            event.tag("_split_type_failure")
            return [event]
        parts = value if isinstance(value, list) else value.split(plugin.get("terminator") or "\n")
        if isinstance(value, str) and len(parts) == 1 and value != UNKNOWN:
            return [event]
        pieces = []
        for part in parts:
            if part not in (None, ""):
                piece = event.copy()
                piece.set(target, copied(part))
                apply_common_options(piece)
                pieces.append(piece)
        return pieces

    return apply


def clone(plugin: Plugin) -> Filter:
    """Model the `clone` filter, which adds one copy of the event for each name in `clones`.

    The name goes into the copy's tags, or into its type if ECS compatibility is disabled. If the mode is not stated,
    the copy gets both.
    """
    mode, apply_common_options = plugin.get("ecs_compatibility"), on_success(plugin)

    def cloned(event: Event, name: str) -> Event:
        copy = event.copy()
        if mode in (None, "disabled"):
            copy.fields["type"] = name
        if mode != "disabled":
            copy.tag(name)
        copy.may_be_changed |= mode is None
        apply_common_options(copy)
        return copy

    return lambda event: [event, *(cloned(event, name) for name in plugin.items("clones"))]


def prune(plugin: Plugin) -> Filter:
    """Model the `prune` filter, which removes fields by name. Pruning by value only sets `may_be_changed`."""
    try:
        kept = [regex(pattern) for pattern in plugin.items("whitelist_names")]
        dropped = [regex(pattern) for pattern in plugin.items("blacklist_names", (r"%\{[^}]+\}",))]
    except NotKnownError:
        return not_modelled(plugin)
    is_by_value = bool({"whitelist_values", "blacklist_values", "interpolate"} & set(plugin.settings))
    apply_common_options = on_success(plugin)

    def is_kept(name: str) -> bool:
        is_listed = not kept or any(pattern.search(name) for pattern in kept)
        return name == "@metadata" or (is_listed and not any(pattern.search(name) for pattern in dropped))

    def apply(event: Event) -> list[Event]:
        event.fields = {name: value for name, value in event.fields.items() if is_kept(name)}
        event.may_be_changed |= is_by_value
        apply_common_options(event)
        return [event]

    return apply


def translate(plugin: Plugin) -> Filter:
    """Model the `translate` filter, for exact matches against a dictionary that is in the pipeline file."""
    source, target = plugin.get("source") or plugin.get("field"), plugin.get("target") or plugin.get("destination")
    is_plain = not (plugin.is_on("regex") or plugin.is_off("exact") or plugin.get("iterate_on"))
    if not (source and target and plugin.get("dictionary") and is_plain):
        return not_modelled(plugin)
    dictionary, apply_common_options = plugin.pairs("dictionary"), on_success(plugin)

    def apply(event: Event) -> list[Event]:
        value, target_exists = event.find(path_of(source)), event.find(path_of(target)) is not ABSENT
        if value is ABSENT or (target_exists and source != target and not plugin.is_on("override")):
            return [event]
        try:
            translation = dictionary.get(text_of(value[0] if isinstance(value, list) and value else value))
        except NotKnownError:
            translation = UNKNOWN
        if translation is None and plugin.get("fallback") is None:
            if source == target:  # the plugin then counts as having succeeded
                apply_common_options(event)
            return [event]
        event.set(
            path_of(target), event.value_for(plugin.get("fallback")) if translation is None else copied(translation)
        )
        apply_common_options(event)
        return [event]

    return apply


def date(plugin: Plugin) -> Filter:
    """Model the `date` filter by making its target unknown. The default target, @timestamp, is never compared."""
    target, apply_common_options = path_of(str(plugin.get("target", "@timestamp"))), on_success(plugin)

    def apply(event: Event) -> list[Event]:
        event.set(target, UNKNOWN)
        matched = event.copy()
        apply_common_options(matched)
        return merge_alternatives([matched], [event])

    return apply


def ruby(plugin: Plugin) -> Filter:
    """Model the `ruby` filter, with inline code or a script file."""
    code = plugin.get("script") if plugin.get("path") else plugin.get("code")
    program, apply_common_options = Program(code), on_success(plugin)

    def apply(event: Event) -> list[Event]:
        if not program.apply(event):
            return []
        apply_common_options(event)
        return [event]

    return apply
