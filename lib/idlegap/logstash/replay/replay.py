"""Runs batches of rows through a model of a pipeline, and yields what its outputs would write."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from idlegap.logstash.pipeline import (
    INDEX_OUTPUTS,
    UNKNOWN,
    Branch,
    Condition,
    Pipeline,
    Plugin,
    Steps,
    all_of,
    with_conditions,
)
from idlegap.logstash.replay import filters
from idlegap.logstash.replay.aggregate import Tasks, aggregate
from idlegap.logstash.replay.conditions import compile_condition
from idlegap.logstash.replay.events import REFERENCE, Event, Stage, add_fields, merge_alternatives, path_of
from idlegap.logstash.replay.filters import Filter, RowsOf
from idlegap.logstash.replay.mutate import mutate
from idlegap.logstash.replay.ruby.program import Program
from idlegap.logstash.sync.outputs import index_template
from idlegap.logstash.sync.sync import Lookup

_FILTERS: dict[str, Callable[[Plugin], Filter]] = {
    "mutate": mutate,
    "json": filters.json,
    "drop": filters.drop,
    "split": filters.split,
    "clone": filters.clone,
    "prune": filters.prune,
    "translate": filters.translate,
    "date": filters.date,
    "ruby": filters.ruby,
}


@dataclass(slots=True)
class Write:
    """One request that an output would send to the index."""

    output: Plugin
    index: str  # with * for a date, or for any other unknown part
    id: str | None  # None if the index generates the id
    action: str
    event: Event


def is_modelled(plugin: Plugin) -> bool:
    """Return whether the replay has a model of this filter. For Ruby code, that means that the code can be parsed."""
    if plugin.name in ("ruby", "aggregate"):
        return Program(plugin.get("script") if plugin.get("path") else plugin.get("code")).tree is not None
    return plugin.name in (*_FILTERS, "jdbc_streaming")


def events_of(poller: Plugin, rows: list[dict[str, Any]], first_row: int) -> list[Event]:
    """Return the events that a `jdbc` input makes of these rows, numbered from `first_row`."""
    events = [Event(row, number) for number, row in enumerate(rows, first_row)]
    target, kind = poller.get("target"), poller.get("type")
    tags, added = poller.items("tags"), poller.pairs("add_field")
    if not (target or kind or tags or added):
        return events
    for event in events:
        if target:
            row, event.fields = event.fields, {}
            event.set(path_of(target), row)
        if kind:  # the input's type does not overwrite a column called type
            event.fields.setdefault("type", kind)
        add_fields(added, event)
        event.tag(*tags)
    return events


def _per_event(apply: Filter) -> Stage:
    return lambda events, is_last: [result for event in events for result in apply(event)]


def _chained(stages: list[Stage]) -> Stage:
    def stage(events: list[Event], is_last: bool) -> list[Event]:
        for step in stages:
            events = step(events, is_last)
        return events

    return stage


def _if_else(condition: Condition, then: Stage, otherwise: Stage) -> Stage:
    """Return a stage for an if/else. If its condition is unknown, an event takes both paths, which are then merged."""
    test = compile_condition(condition)

    def stage(events: list[Event], is_last: bool) -> list[Event]:
        by_answer: dict[bool | None, list[Event]] = {True: [], False: [], None: []}
        for event in events:
            by_answer[test(event)].append(event)
        if len(by_answer[False]) == len(events):
            return [*then([], is_last), *otherwise(events, is_last)]
        results = []
        for event in by_answer[None]:
            results += merge_alternatives(then([event.copy()], False), otherwise([event], False))
        results += [*then(by_answer[True], is_last), *otherwise(by_answer[False], is_last)]
        return sorted(results, key=attrgetter("row"))

    return stage


class _Output:
    def __init__(self, plugin: Plugin) -> None:
        self.plugin, self.index, self.action = plugin, index_template(plugin), str(plugin.get("action", "index"))
        self.id = str(plugin.get("document_id") or "")
        # With any of these, the index may store something other than the event.
        self.runs_code = bool(plugin.get("pipeline") or plugin.get("script") or plugin.get("upsert"))
        self.join_field = path_of(str(plugin.get("join_field"))) if plugin.get("join_field") else None

    def write(self, event: Event, is_certain: bool) -> Write:
        """Return the write for an event. `is_certain` is False if the event may not reach this output."""
        if self.runs_code or not is_certain:
            event = event.copy()
            event.may_be_dropped |= not is_certain
            event.may_have_more |= self.runs_code
            event.may_be_changed |= self.runs_code
        if self.join_field and (parent := self.plugin.get("parent")):
            event = event.copy()
            event.set(self.join_field, {"name": event.get(self.join_field), "parent": event.filled(str(parent))})
        index = self.index
        if "%{" in index:
            index = REFERENCE.sub(lambda reference: event.filled(reference[0]).replace(UNKNOWN, "*"), index)
        action = event.filled(self.action) if "%{" in self.action else self.action
        return Write(self.plugin, index, event.filled(self.id) or None, action, event)


class Replay:
    """A model of one pipeline's filters and outputs. `rows_of` supplies the rows of its lookups."""

    def __init__(self, pipeline: Pipeline, lookups: list[Lookup], rows_of: RowsOf) -> None:
        self.pipeline, self.rows_of = pipeline, rows_of
        self.lookups = {lookup.plugin: lookup for lookup in lookups}
        self.outputs = [
            (_Output(plugin), compile_condition(all_of(required)) if required else None)
            for plugin, required in with_conditions(pipeline.outputs)
            if plugin.name in INDEX_OUTPUTS
        ]
        self.tasks: dict[str, Tasks] = {}
        self.filters = self._stages(pipeline.filters)

    def _stages(self, steps: Steps) -> Stage:
        return _chained([self._branch(step) if isinstance(step, Branch) else self._filter(step) for step in steps])

    def _branch(self, branch: Branch) -> Stage:
        stage = _chained([])
        for condition, steps in reversed(branch.arms):
            stage = _if_else(condition, self._stages(steps), stage) if condition else self._stages(steps)
        return stage

    def _filter(self, plugin: Plugin) -> Stage:
        if plugin in self.lookups:
            return _per_event(filters.lookup(self.lookups[plugin], self.rows_of))
        if plugin.name == "aggregate":
            return aggregate(plugin, self.tasks)
        return _per_event(_FILTERS.get(plugin.name, filters.not_modelled)(plugin))

    def writes(self, events: list[Event], is_last: bool) -> Iterator[Write]:
        """Yield the writes for a batch of events. Set `is_last` on the final batch, to flush the aggregate filters."""
        for event in self.filters(events, is_last):
            for output, is_reached in self.outputs:
                answer = is_reached(event) if is_reached else True
                if answer is not False:
                    yield output.write(event, is_certain=answer is True)
