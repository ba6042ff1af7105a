"""Proves quickly that most documents are correct. It never reports damage: the rest are compared exactly."""

from collections.abc import Callable, Set
from typing import Any

import msgspec

from idlegap.logstash.pipeline import UNKNOWN

# Matches a JSON number that may not fit a double's 15 digits. The quick check reads decimals as doubles.
WIDE_NUMBER = r"[:,\[]\s*-?(?:[0-9][0-9.]{15}|[0-9.]+[eE])"
_AS_JSON = msgspec.json.Encoder().encode  # any order will do, and this one is quick


def _with_sorted_items(document: msgspec.Struct) -> list[Any]:
    """Return a document's values, with the items of each lookup in one order."""
    return [
        sorted(value, key=_AS_JSON)
        if isinstance(value, list) and value and isinstance(value[0], msgspec.Struct)
        else value
        for value in msgspec.structs.astuple(document)
    ]


class QuickCheck:
    """A test of plain equality. `known_fields` is as in `ExpectedDocuments`.

    It skips the top-level fields in `skipped`. It skips those in `unknown` where their expected value is not known.
    The exact comparison adds to both sets, after it has noted the field for the result.
    """

    def __init__(self, known_fields: type | None, skipped: Set[str], unknown: Set[str]) -> None:
        self.decode: Callable[[bytes | str], Any] = msgspec.json.Decoder(known_fields or dict).decode
        self.skipped, self.unknown = skipped, unknown
        fields = msgspec.structs.fields(known_fields) if known_fields and known_fields is not dict else ()
        self.attributes = {field.encode_name: field.name for field in fields}

    def passes(self, expected_json: bytes, source: str) -> bool:
        """Return whether the indexed document is plainly the expected one."""
        try:
            expected, actual = self.decode(expected_json), self.decode(source)
        except msgspec.ValidationError:  # it has another shape
            return False
        if not isinstance(actual, dict):
            if expected == actual:
                return True
            for name in self.attributes.keys() & self.skipped:
                setattr(actual, self.attributes[name], getattr(expected, self.attributes[name]))
            return bool(expected == actual or _with_sorted_items(expected) == _with_sorted_items(actual))
        for name in self.skipped:
            actual.pop(name, None)
        if expected == actual:
            return True
        unknown = [name for name, value in expected.items() if value == UNKNOWN and name in self.unknown]
        for name in (*unknown, *self.skipped):
            expected.pop(name, None)
            actual.pop(name, None)
        return bool(expected == actual)
