"""Finds the fields in which an indexed document differs from the expected one."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from functools import lru_cache, partial
from typing import Any, Literal

from idlegap.audit.comparison.conversions import Pair
from idlegap.audit.comparison.equality import Equality, parsed_if_json
from idlegap.audit.comparison.pairing import Pairing, paired_by_code
from idlegap.audit.values import PLAIN_NUMBER, is_a_price, is_empty, is_placeholder, is_unexpanded
from idlegap.io.tables.table import column_name
from idlegap.logstash.pipeline import UNKNOWN

LOGSTASH_FIELDS = ("@timestamp", "@version")  # Logstash adds these to every event, so they are not compared
LARGEST_EXACT_DOUBLE = 2**53
_LOCATION_NAME = re.compile(r"loca(?:tion|l|liza|cion)(?!.*ids?$)|geo|coord|point$|position$|lon_?lat|lat_?lon")
# What a field means that only the indexed document has. "if_ours": it is wrong if the source writes it elsewhere.
ExtraFields = Literal["ignored", "unknown", "if_ours", "wrong"]


@dataclass
class DocumentDifferences:
    """The fields in which one document differs from the expected one, and those that could not be compared."""

    pairs: dict[str, list[Pair]] = field(default_factory=lambda: defaultdict(list))
    hollow: list[str] = field(default_factory=list)  # prices and lists that are empty, or hold only a placeholder
    rounded: list[str] = field(default_factory=list)  # FLOAT fields that differ only by rounding
    unknown: set[str] = field(default_factory=set)  # fields whose expected value is not known
    other_fields: set[str] = field(default_factory=set)  # fields that the source never writes
    lost_in_the_dump: set[str] = field(default_factory=set)  # large integers that the dump's tool may have rounded
    hidden: set[str] = field(default_factory=set)  # fields that the mapping leaves out of _source

    @property
    def size(self) -> tuple[int, int]:
        return len(self.pairs), len(self.rounded)

    def add(self, other: "DocumentDifferences") -> None:
        for label, pairs in other.pairs.items():
            self.pairs[label] += pairs
        self.hollow += other.hollow
        self.rounded += other.rounded
        self.unknown |= other.unknown
        self.other_fields |= other.other_fields
        self.lost_in_the_dump |= other.lost_in_the_dump
        self.hidden |= other.hidden


def _is_a_point(value: Any, label: str) -> bool:
    """Return whether the value looks like a longitude and a latitude. Their order matters, unlike in other lists."""
    is_a_pair = isinstance(value, list) and len(value) == 2 and all(PLAIN_NUMBER.fullmatch(str(item)) for item in value)
    return is_a_pair and bool(_LOCATION_NAME.search(label.rpartition(".")[2]))


def _is_rounded_to_a_double(expected: Any, actual: Any) -> bool:
    is_large = type(expected) is int and abs(expected) > LARGEST_EXACT_DOUBLE
    return is_large and isinstance(actual, int | Decimal) and Decimal(repr(float(expected))) == actual


@lru_cache(maxsize=4096)
def inner_label(label: str, name: str) -> str:
    """Return the name that results use for a field inside another, such as "variants.price"."""
    return f"{label}.{column_name(name)}" if label else column_name(name)


def price_labels(value: Any, label: str) -> Iterator[str]:
    """Yield the name of each price in a field, such as "promo.price" in the field "promo"."""
    if is_a_price(label):
        yield label
    elif isinstance(value, dict):
        yield from (price for name, inner in value.items() for price in price_labels(inner, inner_label(label, name)))
    elif isinstance(value, list):
        yield from (price for item in value for price in price_labels(item, label))


@dataclass(frozen=True)
class Comparer:
    """The rules for comparing an expected document with an indexed one."""

    equality: Equality
    ignored: frozenset[str]
    is_ever_written: Callable[[str], bool]
    default_hash: dict[str, Any]  # what a lookup writes when it has no rows
    parsed_into: frozenset[str]
    may_round_integers: bool  # the documents come from a tool that reads every number as a double
    is_hidden: Callable[[str], bool]  # by the mapping
    count_of: Callable[[str], int]  # how many of a sample of the expected documents have a value under a name

    def _items(self, value: Any, label: str) -> list[Any]:
        items = [
            item
            for item in (value if isinstance(value, list) else [value])
            if not is_placeholder(item, self.default_hash)
        ]
        # Logstash's own tags start with an underscore, and say what happened to an event, not what it is.
        return [tag for tag in items if not str(tag).startswith("_")] if label == "tags" else items

    def _compare_values(self, expected: Any, actual: Any, label: str, diff: DocumentDifferences) -> None:
        name = label.rpartition(".")[2]
        # For a NULL, a pipeline leaves a reference such as %{name} unexpanded.
        is_null_on_both_sides = (expected is None or is_unexpanded(expected)) and (
            actual is None or is_unexpanded(actual)
        )
        if is_null_on_both_sides or self.equality.same(expected, actual, name):
            return
        if self.equality.is_rounded(expected, actual, name):
            diff.rounded.append(label)
        elif self.may_round_integers and _is_rounded_to_a_double(expected, actual):
            diff.lost_in_the_dump.add(label)
        else:
            diff.pairs[label].append((expected, actual))
            if expected is not None and (is_unexpanded(actual) or (actual in (None, "") and is_a_price(label))):
                diff.hollow.append(label)

    def _rough_keys(self, names: list[str], label: str, item: Any) -> list[Hashable]:
        if not names:
            return [self.equality.rough_key(item, label.rpartition(".")[2])]
        values = {column_name(name): value for name, value in item.items()} if isinstance(item, dict) else {}
        plain = None if isinstance(item, dict) else item
        return [self.equality.rough_key(values.get(name, plain), name) for name in names]

    def _compare_lists(
        self, expected: Any, actual: Any, label: str, diff: DocumentDifferences, extra: ExtraFields
    ) -> None:
        """Compare two lists in any order. To a search server, one value is the same as a list of one."""
        if _is_a_point(expected, label) and _is_a_point(actual, label):
            for expected_number, actual_number in zip(expected, actual, strict=True):
                self._compare_values(expected_number, actual_number, label, diff)
            return
        wanted, held = self._items(expected, label), self._items(actual, label)
        if len(wanted) != len(held):
            diff.pairs[label].append((expected, actual if held else None))
            if not held and (isinstance(wanted[0], dict) or is_a_price(label)):
                diff.hollow.append(label)
        if not (wanted and held):
            return
        if pairs := paired_by_code(wanted, held, lambda name: inner_label(label, name) not in self.ignored):
            for wanted_item, held_item in pairs:
                self._compare(wanted_item, held_item, label, diff, extra)
            return
        names = list(dict.fromkeys(column_name(name) for item in wanted if isinstance(item, dict) for name in item))
        compare = partial(self.between, extra=extra, label=label)
        for differences in Pairing(wanted, held, partial(self._rough_keys, names, label), compare).differences():
            diff.add(differences)

    def _has_a_commoner_price(self, actual: dict[str, Any], name: str) -> bool:
        """Return whether an object that lacks the price `name` still has its usual one, as without a sale price."""

        def rank(price: str) -> tuple[int, int]:
            return self.count_of(column_name(price)), -len(price)

        shown = (other for other, value in actual.items() if is_a_price(other) and self._items(value, other))
        return is_a_price(name) and any(rank(other) > rank(name) for other in shown)

    def _compare_fields(
        self,
        expected: dict[str, Any],
        actual: dict[str, Any],
        label: str,
        diff: DocumentDifferences,
        extra: ExtraFields,
    ) -> None:
        others = {column_name(name): value for name, value in actual.items()}
        for name, value in expected.items():
            other, inner = others.pop(column_name(name), None), inner_label(label, name)
            self._compare(value, actual.get(name, other), inner, diff, extra)
            if diff.hollow and diff.hollow[-1] == inner and self._has_a_commoner_price(actual, name):
                diff.hollow.pop()
        for name, value in others.items() if extra != "ignored" else ():
            inner = inner_label(label, name)
            if inner in (*LOGSTASH_FIELDS, *self.ignored) or not self._items(value, inner):
                continue
            is_from_json = any(inner.startswith(f"{target}.") for target in self.parsed_into)
            if extra == "unknown":
                diff.unknown.add(inner)
            elif extra == "wrong" or is_from_json or self.is_ever_written(name):
                diff.pairs[inner].append((None, value))
            elif "" in self.parsed_into:  # either the row's JSON once had this key, or another writer added it
                diff.unknown.add(inner)
            else:
                diff.other_fields |= set(price_labels(value, inner)) or {inner}

    def _compare(self, expected: Any, actual: Any, label: str, diff: DocumentDifferences, extra: ExtraFields) -> None:
        if label in self.ignored or label in LOGSTASH_FIELDS:
            return
        if actual is None and self.is_hidden(label):
            diff.hidden.add(label)
            return
        if expected == actual and expected != UNKNOWN:
            return
        if isinstance(expected, str) and isinstance(actual, (dict, list)):
            expected, extra = parsed_if_json(expected), "wrong"
        elif isinstance(actual, str) and isinstance(expected, (dict, list)):
            actual = parsed_if_json(actual)
        if expected == UNKNOWN or (isinstance(expected, list) and UNKNOWN in expected):
            if label != "tags" or self._items(actual, label):
                diff.unknown.add(label)
        elif isinstance(expected, list) or isinstance(actual, list):
            self._compare_lists(expected, actual, label, diff, extra)
        elif isinstance(expected, dict) and isinstance(actual, dict | None):
            self._compare_fields(expected, actual or {}, label, diff, extra)
        elif isinstance(expected, dict) and len(expected) == 1 and extra == "ignored":
            # A lookup of one column may be indexed as a list of plain values.
            self._compare_fields(expected, dict.fromkeys(expected, actual), label, diff, extra)
        elif not (is_empty(expected) and is_empty(actual)):
            self._compare_values(expected, None if is_empty(actual) else actual, label, diff)

    def between(self, expected: Any, actual: Any, extra: ExtraFields, label: str = "") -> DocumentDifferences:
        """Return the differences between an expected value and an indexed one."""
        diff = DocumentDifferences()
        self._compare(expected, actual, label, diff, extra)
        return diff
