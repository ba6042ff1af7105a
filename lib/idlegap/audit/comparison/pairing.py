"""Pairs the items of two lists, such as a product's variants, whatever their order."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Generic, Protocol, TypeVar

from idlegap.audit.values import PLAIN_NUMBER

MOST_CANDIDATES = 50  # similar items tried for each item; without a limit, the work would be quadratic
_Keyed = tuple[Any, list[Hashable]]  # an item, and a rough key for each of its fields


class _Differences(Protocol):
    @property
    def size(self) -> tuple[int, int]: ...


Differences = TypeVar("Differences", bound=_Differences)
_NONE = (0, 0)


def paired_by_code(expected: list[Any], actual: list[Any], is_compared: Callable[[str], bool]) -> list[tuple[Any, Any]]:
    """Pair the items of two lists by a code, such as a SKU. There are no pairs unless both have the same codes."""
    if len(expected) != len(actual) or not all(isinstance(item, dict) for item in (*expected, *actual)):
        return []
    for name in filter(is_compared, expected[0]):
        codes, actual_codes = ([item.get(name) for item in items] for items in (expected, actual))
        are_codes = all(isinstance(code, str) and not PLAIN_NUMBER.fullmatch(code) for code in codes)
        if are_codes and len(set(codes)) == len(codes) and all(isinstance(code, str) for code in actual_codes):
            by_code = dict(zip(actual_codes, actual, strict=True))
            if by_code.keys() == set(codes):
                return [(item, by_code[item[name]]) for item in expected]
    return []


class Pairing(Generic[Differences]):
    """Pairs expected items with indexed ones where no code does, and keeps the differences within each pair."""

    def __init__(
        self,
        expected: Sequence[Any],
        actual: Sequence[Any],
        rough_keys: Callable[[Any], list[Hashable]],
        compare: Callable[[Any, Any], Differences],
    ) -> None:
        self.expected = [(item, rough_keys(item)) for item in expected]
        self.actual = [(item, rough_keys(item)) for item in actual]
        self.compare = compare
        self.found: list[Differences] = []
        self._compared: dict[tuple[int, int], Differences] = {}

    def _between(self, expected: Any, actual: Any) -> Differences:
        """Compare two items only once, though several steps may try them."""
        pair = id(expected), id(actual)
        if pair not in self._compared:
            self._compared[pair] = self.compare(expected, actual)
        return self._compared[pair]

    def _shared_fields(self, fields: range) -> list[int]:
        """Return the fields, such as a SKU, in which at least half of the indexed items match an expected one."""
        shared = []
        for field in fields:
            wanted = {keys[field] for _, keys in self.expected}
            if 2 * sum(keys[field] in wanted for _, keys in self.actual) >= len(self.actual):
                shared.append(field)
        return shared

    def _nearest(self, item: Any, alike: list[_Keyed]) -> tuple[int, Differences]:
        """Return the position in `alike` of the expected item that differs least, and the differences."""
        tried = []
        for place in reversed(range(len(alike))[-MOST_CANDIDATES:]):
            tried.append((place, self._between(alike[place][0], item)))
            if tried[-1][1].size == _NONE:
                break
        return min(tried, key=lambda pair: pair[1].size)

    def _pair(self, fields: Sequence[int], only_equal: bool) -> None:
        """Pair each indexed item with the nearest expected one that has the same rough keys in these fields."""
        groups = defaultdict(list)
        for item, keys in self.expected:
            groups[tuple(keys[field] for field in fields)].append((item, keys))
        unpaired = []
        for item, keys in self.actual:
            alike = groups[tuple(keys[field] for field in fields)]
            place, differences = self._nearest(item, alike) if alike else (0, None)
            if differences is None or (only_equal and differences.size[0]):
                unpaired.append((item, keys))
            else:
                del alike[place]
                self.found.append(differences)
        self.actual, self.expected = unpaired, [item for alike in groups.values() for item in alike]

    def differences(self) -> list[Differences]:
        """Pair as many items as possible, and return the differences of each pair."""
        all_fields = range(len(self.expected[0][1]))
        self._pair(all_fields, only_equal=True)
        # Pair equal items first at each step, so that a changed item cannot take the place of a correct one.
        for fields in (self._shared_fields(all_fields), []):
            for only_equal in (True, False):
                if self.actual and self.expected:
                    self._pair(fields, only_equal)
        return self.found
