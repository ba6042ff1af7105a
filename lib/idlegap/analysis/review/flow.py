"""Follows an event through a pipeline's filters and conditions, to see which outputs it can reach."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from idlegap.model.pipeline import Branch, Condition, Pipeline, Plugin, Steps, plugins
from idlegap.model.table import steps_of

LookupResult = Literal["rows", "no_rows", "failure"]
INDEXES = ("elasticsearch", "opensearch")
MAX_PATHS = 4000
_DECISIVE = ("jdbc_streaming", "drop", "ruby", "pipeline", *INDEXES)
_EDITS = ("add_tag", "remove_tag", "add_field", "remove_field", "replace", "rename")


class TooManyPathsError(Exception):
    pass


def failure_tags(lookup: Plugin) -> list[str]:
    return lookup.items("tag_on_failure", ("_jdbcstreamingfailure",))


def _default_tags(lookup: Plugin) -> list[str]:
    return lookup.items("tag_on_default_use", ("_jdbcstreamingdefaultsused",))


def _path(name: str) -> str:
    return ".".join(steps_of(name))


@dataclass(frozen=True)
class Event:
    """One way through. A condition on the product's own data can go either way, but then stays decided."""

    tags: frozenset[str] = frozenset()
    fields: frozenset[tuple[str, str]] = frozenset()
    assumed: frozenset[tuple[Condition, bool]] = frozenset()
    looked_up: bool = False
    met_ruby: bool = False  # code that may drop or tag it


class Flow:
    def __init__(self, pipeline: Pipeline, lookup: Plugin, result: LookupResult) -> None:
        self.pipeline, self.lookup, self.result = pipeline, lookup, result
        self.target = _path(str(lookup.get("target", "")))
        self.outside_tags = {tag for one in plugins(pipeline.inputs) for tag in one.items("tags")}
        self.reached: list[tuple[Plugin, Event]] = []

    def outputs(self) -> list[tuple[Plugin, Event]]:
        self._through((*self.pipeline.filters, *self.pipeline.outputs), {Event()})
        return [(output, event) for output, event in self.reached if event.looked_up]

    def _through(self, steps: Steps, events: set[Event]) -> set[Event]:
        for step in steps:
            if isinstance(step, Plugin):
                events = {after for event in events for after in self._apply(step, event)}
            elif any(map(self._matters, plugins((step,)))):
                events = self._branch(step, events)
            if len(events) > MAX_PATHS:
                raise TooManyPathsError
        return events

    def _matters(self, plugin: Plugin) -> bool:
        return plugin.name in _DECISIVE or any(name in plugin.settings for name in _EDITS)

    def _branch(self, branch: Branch, events: set[Event]) -> set[Event]:
        done: set[Event] = set()
        for condition, steps in branch.arms:
            outcomes = [
                one for event in events for one in (self._test(condition, event) if condition else [(True, event)])
            ]
            done |= self._through(steps, {event for holds, event in outcomes if holds})
            events = {event for holds, event in outcomes if not holds}
        return done | events

    def _apply(self, plugin: Plugin, event: Event) -> Iterator[Event]:
        if plugin.name in (*INDEXES, "pipeline") and plugin in set(plugins(self.pipeline.outputs)):
            self.reached.append((plugin, event))
        if plugin.name == "drop" and str(plugin.get("percentage", "100")) == "100":
            return
        tags, fields = set(event.tags), dict(event.fields)
        if plugin is self.lookup:
            event = replace(event, looked_up=True)
            tags |= set(_default_tags(plugin) if self.result != "rows" else ())
            tags |= set(failure_tags(plugin) if self.result == "failure" else ())
        if plugin.name == "ruby" and event.looked_up:
            code = str(plugin.get("code", "cancel"))  # a script in a file may do anything
            event = replace(event, met_ruby=event.met_ruby or bool(re.search(r"cancel|tag|@metadata", code)))
        tags = (tags | set(plugin.items("add_tag"))) - set(plugin.items("remove_tag"))
        for name in ("add_field", "replace"):
            if isinstance(values := plugin.get(name), dict):
                fields |= {_path(path): str(value) for path, value in values.items()}
        if "tags" in map(_path, plugin.items("remove_field")):
            tags = set()
        yield replace(event, tags=frozenset(tags), fields=frozenset(fields.items()))

    def _test(self, condition: Condition, event: Event) -> Iterator[tuple[bool, Event]]:
        operator, *operands = condition
        if operator == "not" or operator == "!=":
            inner = operands[0] if operator == "not" else ("==", *operands)
            yield from ((not holds, after) for holds, after in self._test(inner, event))
        elif operator in ("and", "or", "xor", "nand"):
            for left, middle in self._test(operands[0], event):
                if (operator, left) in (("and", False), ("or", True), ("nand", False)):
                    yield operator != "and", middle
                    continue
                for right, after in self._test(operands[1], middle):
                    yield {"xor": left != right, "nand": not right}.get(operator, right), after
        elif (known := self._known(condition, event)) is not None:
            yield known, event
        else:
            yield from (
                (holds, replace(event, assumed=event.assumed | {(condition, holds)})) for holds in (True, False)
            )

    def _known(self, condition: Condition, event: Event) -> bool | None:
        operator, (kind, name), *rest = condition
        if operator == "in" and rest[0] == ("field", "tags") and name not in self.outside_tags:
            return (
                name in event.tags if name in event.tags or self._is_ours(name) else dict(event.assumed).get(condition)
            )
        if kind == "field" and operator in ("is", "==", "=~"):
            value = dict(event.fields).get(name)
            is_hollow = event.looked_up and self.result != "rows"
            if name == "tags" and operator == "is" and event.tags:
                return True
            if value is not None and (operator == "is" or (operator == "==" and "%{" not in value)):
                return bool(operator == "is" or rest[0] == ("value", value))
            if value is None and name.startswith("@metadata.") and self._sets(name):
                return False
            if name in (self.target, f"{self.target}.0") and operator == "is":
                return event.looked_up
            if name.startswith(f"{self.target}.0.") and (is_hollow or operator == "is"):
                defaults = self.lookup.get("default_hash") or {}
                column = name.rpartition(".")[2]
                if operator == "is":
                    return event.looked_up and (not is_hollow or column in defaults)
                return column in defaults and rest[0] == ("value", str(defaults[column]))
        assumed = dict(event.assumed)
        if (
            operator == "=="
            and condition not in assumed
            and any(holds and one[:2] == condition[:2] for one, holds in assumed.items())
        ):
            return False  # the field is already taken to have another value
        return assumed.get(condition)

    def _is_ours(self, tag: str) -> bool:
        """A tag that only a lookup or an add_tag gives, so that its absence is known."""
        filters = list(plugins(self.pipeline.filters))
        return tag.startswith("_jdbcstreaming") or any(
            tag
            in (
                *one.items("add_tag"),
                *(failure_tags(one) + _default_tags(one) if one.name == "jdbc_streaming" else ()),
            )
            for one in filters
        )

    def _sets(self, field: str) -> bool:
        added = (one.get(name) for one in plugins(self.pipeline.filters) for name in ("add_field", "replace"))
        return any(field in map(_path, values) for values in added if isinstance(values, dict))
