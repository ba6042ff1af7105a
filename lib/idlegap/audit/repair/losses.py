"""Works out what a document would lose if it were copied again. Yesterday's price is better than no price."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cache, cached_property, lru_cache
from itertools import product
from typing import Any, NamedTuple

import polars as pl
from sqlglot import exp

from idlegap.audit.classifier import DEFAULTS_TAG
from idlegap.audit.comparison.differences import LOGSTASH_FIELDS, inner_label
from idlegap.audit.comparison.equality import parsed_if_json
from idlegap.audit.expected.documents import ExpectedDocuments
from idlegap.audit.values import PLAIN_NUMBER, is_a_price, is_placeholder, leaves_of
from idlegap.core.case import Catalog
from idlegap.io.tables.pieces import sample_of
from idlegap.io.tables.table import EXACT_JSON, IndexMapping
from idlegap.logstash.pipeline import UNKNOWN, plugins

SAMPLED_DOCUMENTS = 100  # of those that mention a field's name, to see whether they have it in the same place
MOST_OUTLINES = 5000  # that are remembered
MOST_COMBINATIONS = 25  # of an old and a new variant's outline, that are tried in place of pairing the variants
_AMOUNT = re.compile(r"\D{0,4}?([0-9][0-9.,]{0,15})[.,]([0-9]{2})\D{0,4}")  # such as 14,95 €
_UNFILLED = re.compile(r"%\{[^{}]+\}")  # as in "%{price} EUR"
_LOGSTASH_TAG = re.compile(r"_\w*(?:failure|error|exception|timeout|used)\w*")
_UNCHANGED = {"(unchanged fields)": "text"}  # without it, a document of only emptied fields would be a placeholder
_TAG_SETTINGS = ("tags", "add_tag", "tag_on_failure", "tag_on_default_use")


@dataclass
class _Contents:
    """What one document holds, by the dotted names of its fields."""

    named: set[str] = field(default_factory=set)  # also the fields that are null or empty
    filled: Counter[str] = field(default_factory=Counter)  # how many values each field has
    lists: set[str] = field(default_factory=set)
    numbers: set[str] = field(default_factory=set)  # the fields with a number other than 0
    fractions: set[str] = field(default_factory=set)  # those with a number such as 19.90
    zeros: Counter[str] = field(default_factory=Counter)
    unknown: set[str] = field(default_factory=set)  # the fields whose value cannot be worked out

    @cached_property
    def _with_a_value(self) -> set[str]:
        return {label for name in self.filled - self.zeros for label in (name, *_parents(name))}

    def has(self, label: str) -> bool:
        """Return whether a field, or one inside it, has a value other than 0."""
        return label in self._with_a_value

    def items_without(self, label: str) -> int:
        """Return how many of the objects that could hold a field lack it, such as variants with no price."""
        return self.filled[label.rpartition(".")[0]] - self.filled[label]


class _Lost(NamedTuple):
    """What a write does to any document with one outline."""

    fields: frozenset[str]
    may_lose_in_an_item: bool  # depending on which old variant becomes which new one


@lru_cache(maxsize=4096)
def _parents(label: str) -> tuple[str, ...]:
    parent = label.rpartition(".")[0]
    return (parent, *_parents(parent)) if parent else ()


def _number_in(value: Any) -> int | Decimal | None:
    """Return the number that a value is, or that a text such as "14,95 €" holds."""
    if not isinstance(value, str):
        return value if type(value) in (int, Decimal) else None
    if amount := _AMOUNT.fullmatch(value):
        return Decimal(f"{re.sub('[.,]', '', amount[1])}.{amount[2]}")
    return Decimal(value) if PLAIN_NUMBER.fullmatch(value) else None


def _is_replaced_by_an_update(label: str, old: _Contents, new: _Contents) -> bool:
    """Return whether an `update` action would replace a field. It merges objects, but not lists or nulls."""
    is_replaced_whole = (one in new.named and (one in old.lists or not new.filled[one]) for one in _parents(label))
    return label in new.named or any(is_replaced_whole)


def _items_by(name: str, items: list[Any]) -> dict[str, Any]:
    """Return the objects of a list by their value of one field, or nothing unless each has a value of its own."""
    by_value = {str(item[name]): item for item in items if isinstance(item, dict) and item.get(name) is not None}
    return by_value if len(by_value) == len(items) else {}


def _lists_in_both(old: dict[str, Any], new: dict[str, Any]) -> Iterator[tuple[str, list[Any], list[Any]]]:
    """Yield the name and the two versions of each list of objects, such as variants."""
    for label in old.keys() & new.keys():
        before, after = (parsed_if_json(one) if isinstance(one, str) else one for one in (old[label], new[label]))
        if isinstance(before, list) and isinstance(after, list) and before and isinstance(before[0], dict):
            yield label, before, after


def _same_items(before: list[Any], after: list[Any]) -> Iterable[tuple[Any, Any]]:
    """Return the two versions of each variant that changes, paired by a field such as `sku`."""
    pairs: dict[tuple[int, int], tuple[Any, Any]] = {}  # several fields may give the same pair
    for name in before[0]:
        olds = _items_by(name, before)
        news = _items_by(name, after) if olds else {}
        pairs |= {(id(olds[key]), id(news[key])): (olds[key], news[key]) for key in olds.keys() & news.keys()}
    return [(was, becomes) for was, becomes in pairs.values() if was != becomes]


@lru_cache(maxsize=1024)
def _are_apart(names: frozenset[str]) -> bool:
    """Return whether no two of these fields can hold the same one, as `price` and `Price` or `price.eur` may."""
    return len({inner_label("", name).partition(".")[0] for name in names}) == len(names)


def _changed_parts(old: dict[str, Any], new: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return two versions of a document, with one stand-in for all the fields that stay as they are.

    Those cannot be lost, and without them far more products have the same outline. The tags may explain a loss.
    """
    same = {name: value for name, value in old.items() if name in new and new[name] == value and name != "tags"}
    if is_placeholder(same, {}) or not _are_apart(frozenset((*old, *new))):
        return old, new
    changed_old, changed_new = ({name: one[name] for name in one if name not in same} for one in (old, new))
    return changed_old | _UNCHANGED, changed_new | _UNCHANGED


class Losses:
    """Finds the prices, the lists and the other writers' fields that a write would remove from a document."""

    def __init__(self, expected: ExpectedDocuments, mapping: IndexMapping, settings: Catalog) -> None:
        self.expected, self.mapping, self.default_hash = expected, mapping, settings.default_hash
        self.ever_writes, self.is_usually_a_number = cache(self._ever_writes), cache(self._is_usually_a_number)
        self._lost_by_outline: dict[Hashable, _Lost] = {}
        key_and_time = (settings.rename.get(name, name).lower() for name in (settings.key, settings.updated_at))
        self.ignored = {settings.rename.get(name, name).lower() for name in settings.ignore}
        self.important = {settings.rename.get(name, name).lower() for name in settings.important} - {"stock"}
        self.harmless = {*LOGSTASH_FIELDS, *key_and_time}
        pollers = [source.poller for source in expected.sources if source.poller]
        steps = [one for poller in pollers for one in (poller.plugin, *plugins(poller.pipeline.filters))]
        added_tags = (tag for one in steps for setting in _TAG_SETTINGS for tag in one.items(setting))
        self.own_tags = {*settings.failure_tags, *added_tags}
        columns = (column for poller in pollers if poller.query for column in poller.query.selects)
        self.lists_in_a_text = {column.alias_or_name.lower() for column in columns if column.find(exp.GroupConcat)}

    def _is_nothing(self, value: Any, label: str) -> bool:
        """Return whether a value is no loss: a placeholder, a price of 0, or a tag that Logstash added."""
        is_own_tag = (
            label == "tags"
            and isinstance(value, str)
            and (bool(_LOGSTASH_TAG.fullmatch(value)) or value in self.own_tags)
        )
        is_zero = is_a_price(label) and all(leaf == 0 and leaf is not False for leaf in leaves_of(value))
        has_a_gap = isinstance(value, str) and _UNFILLED.search(value) is not None
        return is_own_tag or is_zero or has_a_gap or is_placeholder(value, self.default_hash)

    def _add(self, contents: _Contents, value: Any, label: str) -> None:
        value = parsed_if_json(value) if isinstance(value, str) else value
        contents.named.update((label, *_parents(label)))
        if value == UNKNOWN:
            contents.unknown.add(label)
        if isinstance(value, list):
            contents.lists.add(label)
            for item in value:
                self._add(contents, item, label)
            return
        is_nothing = self._is_nothing(value, label)
        contents.filled[label] += not is_nothing
        if (number := _number_in(value)) is not None:
            contents.zeros[label] += number == 0 and not is_nothing
            if number > 0 or (number and not is_a_price(label)):
                contents.numbers.add(label)
            if number != int(number):
                contents.fractions.add(label)
        for name, inner in value.items() if isinstance(value, dict) else ():
            self._add(contents, None if is_nothing else inner, inner_label(label, name))

    def _contents(self, document: Any) -> _Contents:
        contents = _Contents()
        self._add(contents, document, "")
        return contents

    def is_added(self, label: str) -> bool:
        """Return whether the pipeline's own filters add this field, as they may to mark a failure."""
        return label.rpartition(".")[2] in self.expected.added_fields

    def _written_with(self, number: int, label: str, value: str) -> Iterator[_Contents]:
        """Yield some of one source's documents in which a field of this name starts with the pattern `value`."""
        name = pl.escape_regex(label.rpartition(".")[2])
        mentions_it = pl.col("document").cast(pl.String).str.contains(rf'(?i){name}\\?" ?: ?{value}')
        sample = sample_of(self.expected.pieces, SAMPLED_DOCUMENTS, pl.col("source_number").eq(number) & mentions_it)
        return (self._contents(EXACT_JSON.decode(text)) for text in sample["document"])

    def _ever_writes(self, number: int, label: str) -> bool:
        """Return whether one source ever gives this field a value. If not, it is taken for another writer's."""
        if self.is_added(label) or not self.expected.parsed_into.isdisjoint(_parents(label)):
            return True
        return any(contents.has(label) for contents in self._written_with(number, label, r"(?:[^n0 ]|0\.)"))

    def _is_usually_a_number(self, number: int, label: str) -> bool:
        return any(label in contents.numbers for contents in self._written_with(number, label, '"?[0-9]'))

    def _outline(self, value: Any) -> Hashable:
        """Return what matters of a value here. For example, 19.90 and 4.95 have the same outline."""
        kind = type(value)
        if kind is dict and not (self.default_hash and is_placeholder(value, self.default_hash)):
            inside = [repr(inner) if name.lower() == "tags" else self._outline(inner) for name, inner in value.items()]
            return tuple(value), tuple(inside)
        if kind is list:
            return "list", *map(self._outline, value)
        if kind is str and ("{" in value or "[" in value or value in ("", UNKNOWN)):
            return repr(value)
        if (number := _number_in(value)) is not None and number > 0:
            return "whole" if number == int(number) else "fraction"
        return "text" if number is None and kind is str else repr(value)

    def _lost(self, write: dict[str, Any], document: Any, written: Any, is_up_to_date: bool) -> _Lost:
        """Return what would be lost. Most products have the same outline, so that is worked out once."""
        alike = (*map(self._outline, (document, written)), write["source_number"], write["is_partial"], is_up_to_date)
        if lost := self._lost_by_outline.get(alike):
            return lost
        fields = frozenset(self._work_out_lost(write, document, written, is_up_to_date))
        if len(self._lost_by_outline) >= MOST_OUTLINES:  # for one product alone, pairing its variants is quicker
            return _Lost(fields, may_lose_in_an_item=True)
        self._lost_by_outline[alike] = _Lost(fields, self._may_lose_in_an_item(write, document, written))
        return self._lost_by_outline[alike]

    def _one_of_each_outline(self, items: list[Any]) -> list[Any]:
        return list({self._outline(item): item for item in items}.values())

    def _may_lose_in_an_item(self, write: dict[str, Any], document: Any, written: Any) -> bool:
        """Return whether any variant would lose something, if it became any of the new ones."""
        for label, before, after in _lists_in_both(document, written):
            olds, news = self._one_of_each_outline(before), self._one_of_each_outline(after)
            if len(olds) * len(news) > MOST_COMBINATIONS:
                return True
            for old, new in product(olds, news):
                if self._work_out_lost(write, {label: [old]}, {label: [new]}, False):
                    return True
        return False

    def _work_out_lost(self, write: dict[str, Any], document: Any, written: Any, is_up_to_date: bool) -> set[str]:
        old, new, number = self._contents(document), self._contents(written), write["source_number"]

        def is_lost(label: str) -> bool:
            if not new.unknown.isdisjoint((label, *_parents(label))):
                # A filter makes it. If that gives other products a number, this one lacks the filter's input.
                is_from_nothing = is_a_price(label) and DEFAULTS_TAG in str(written.get("tags"))
                return is_from_nothing or (label in old.numbers and self.is_usually_a_number(number, label))
            if write["is_partial"] and not _is_replaced_by_an_update(label, old, new):
                return False
            if (is_a_price(label) or label in old.lists | self.lists_in_a_text) and not new.filled[label]:
                return True
            if is_a_price(label) and label in old.numbers and label not in new.numbers:  # such as "on request", or -1
                return True
            # A price may have any name, so no number may become NULL. One with decimals may not become 0 either.
            is_important = not self.important.isdisjoint((label, label.rpartition(".")[2]))
            if (is_important or label in old.fractions) and new.zeros[label] > old.zeros[label]:
                return True
            # A variant may go, but may not stay without its price.
            is_emptied = new.filled[label] < old.filled[label] and new.items_without(label) > old.items_without(label)
            if is_emptied and (
                is_a_price(label) or is_important or (label in old.numbers and not self.is_added(label))
            ):
                return True
            if is_up_to_date and label in new.named and "." not in label and not new.filled[label]:
                return True  # the row did not give it that value
            is_gone = not new.has(label) and (old.has(label) or not new.filled[label])
            return is_gone and (label in self.ignored or not self.ever_writes(number, label))

        return {label for label, count in old.filled.items() if count and label not in self.harmless and is_lost(label)}

    def of(self, write: dict[str, Any], document: Any, written: Any, is_up_to_date: bool) -> list[str]:
        """Return the fields that the document or one of its variants has now, and would lack after the write.

        `written` is the write's document. `is_up_to_date` says that nothing shows an edit of the row since the
        document was copied.
        """
        document, written = _changed_parts(document, written)
        lost, may_lose_in_an_item = self._lost(write, document, written, is_up_to_date)
        if may_lose_in_an_item:
            for label, before, after in _lists_in_both(document, written):
                for was, becomes in _same_items(before, after):
                    lost |= self._lost(write, {label: [was]}, {label: [becomes]}, False).fields
        if not write["is_partial"]:  # what the mapping leaves out of _source cannot be seen, but may be there
            number = write["source_number"]
            lost |= {name for name in self.mapping.excludes if not self.ever_writes(number, name.lower().strip(".*"))}
        return sorted(label for label in lost if lost.isdisjoint(_parents(label)))
