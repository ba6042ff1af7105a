"""Takes batches of rows through a pipeline, and gives what its outputs would write."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from idlegap.analysis.replay import filters
from idlegap.analysis.replay.aggregate import Tasks, aggregate
from idlegap.analysis.replay.conditions import holds
from idlegap.analysis.replay.events import (
    REFERENCE,
    Event,
    Stage,
    add_fields,
    either,
    path_of,
)
from idlegap.analysis.replay.filters import Filter, RowsOf
from idlegap.analysis.replay.mutate import mutate
from idlegap.analysis.replay.ruby.program import Program
from idlegap.model.pipeline import INDEXES, UNKNOWN, Branch, Condition, Pipeline, Plugin, Steps
from idlegap.model.sync.outputs import index_template
from idlegap.model.sync.sync import Lookup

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
    output: Plugin
    index: str  # with * for a date, or for whatever else is not known
    id: str | None  # None if the index makes one up
    action: str
    event: Event


def is_modelled(plugin: Plugin) -> bool:
    if plugin.name in ("ruby", "aggregate"):
        return Program(plugin.get("script") if plugin.get("path") else plugin.get("code")).tree is not None
    return plugin.name in (*_FILTERS, "jdbc_streaming")


def events_of(poller: Plugin, rows: list[dict[str, Any]], first_row: int) -> list[Event]:
    events = [Event(row, number) for number, row in enumerate(rows, first_row)]
    target, kind, tags, added = (
        poller.get("target"),
        poller.get("type"),
        poller.items("tags"),
        poller.pairs("add_field"),
    )
    if not (target or kind or tags or added):
        return events
    for event in events:
        if target:
            row, event.fields = event.fields, {}
            event.set(path_of(target), row)
        if kind:  # a column called type keeps its place
            event.fields.setdefault("type", kind)
        add_fields(added, event)
        event.tag(*tags)
    return events


def _each(apply: Filter) -> Stage:
    return lambda events, is_last: [after for event in events for after in apply(event)]


def _in_turn(stages: list[Stage]) -> Stage:
    def stage(events: list[Event], is_last: bool) -> list[Event]:
        for step in stages:
            events = step(events, is_last)
        return events

    return stage


def _choice(condition: Condition, then: Stage, otherwise: Stage) -> Stage:
    def stage(events: list[Event], is_last: bool) -> list[Event]:
        ways: dict[bool | None, list[Event]] = {True: [], False: [], None: []}
        for event in events:
            ways[holds(condition, event)].append(event)
        after = []
        for event in ways[None]:
            after += either(then([event.copy()], False), otherwise([event], False))
        after += [*then(ways[True], is_last), *otherwise(ways[False], is_last)]
        return sorted(after, key=attrgetter("row"))

    return stage


def _outputs_reached(steps: Steps, event: Event, is_sure: bool = True) -> Iterator[tuple[Plugin, bool]]:
    for step in steps:
        if isinstance(step, Plugin):
            yield step, is_sure
            continue
        is_still_sure = is_sure
        for condition, inner in step.arms:
            answer = holds(condition, event) if condition else True
            is_still_sure &= answer is not None
            if answer is not False:
                yield from _outputs_reached(inner, event, is_still_sure)
            if answer:
                break


def _index_for(output: Plugin, event: Event) -> str:
    template = index_template(output)
    if "%{" not in template:
        return template
    return REFERENCE.sub(lambda reference: event.filled(reference[0]).replace(UNKNOWN, "*"), template)


def _write(output: Plugin, event: Event) -> Write:
    template, action = output.get("document_id"), event.filled(str(output.get("action", "index")))
    if output.get("pipeline") or output.get("script") or output.get("upsert"):  # the index's own code has a say
        event.may_have_more = event.may_be_changed = True
    return Write(output, _index_for(output, event), event.filled(str(template)) if template else None, action, event)


class Replay:
    def __init__(self, pipeline: Pipeline, lookups: list[Lookup], rows_of: RowsOf) -> None:
        self.pipeline, self.rows_of = pipeline, rows_of
        self.lookups = {lookup.plugin: lookup for lookup in lookups}
        self.tasks: dict[str, Tasks] = {}
        self.filters = self._stages(pipeline.filters)

    def _stages(self, steps: Steps) -> Stage:
        return _in_turn([self._branch(step) if isinstance(step, Branch) else self._filter(step) for step in steps])

    def _branch(self, branch: Branch) -> Stage:
        stage = _in_turn([])
        for condition, steps in reversed(branch.arms):
            stage = _choice(condition, self._stages(steps), stage) if condition else self._stages(steps)
        return stage

    def _filter(self, plugin: Plugin) -> Stage:
        if plugin in self.lookups:
            return _each(filters.lookup(self.lookups[plugin], self.rows_of))
        if plugin.name == "aggregate":
            return aggregate(plugin, self.tasks)
        return _each(_FILTERS.get(plugin.name, filters.not_modelled)(plugin))

    def writes(self, events: list[Event], is_last: bool) -> Iterator[Write]:
        for event in self.filters(events, is_last):
            for output, is_sure in _outputs_reached(self.pipeline.outputs, event):
                if output.name in INDEXES:
                    own = event if is_sure and not output.get("pipeline") else event.copy()
                    own.may_be_dropped |= not is_sure
                    yield _write(output, own)
