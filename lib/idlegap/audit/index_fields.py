"""Faults that comparing the expected fields cannot show: prices beside them, and a mapping that cuts them."""

from collections import Counter
from decimal import Decimal
from typing import Any

import polars as pl

from idlegap.audit.expected.documents import ExpectedDocuments
from idlegap.audit.values import PRICE_WORDS, leaves_of
from idlegap.core.case import Catalog
from idlegap.io.tables.table import EXACT_JSON, Documents, column_name, steps_of

# A JSON key that names a price, and the start of a value that is not null or empty.
_PRICE_WITH_A_VALUE = rf"""(?i)"[\w -]*(?:{PRICE_WORDS})[\w -]*"\s*:\s*(?:[-\d]|"[^"]|\[\s*[^]\s]|\{{\s*")"""


def prices_beyond_the_catalogue(documents: Documents, expected: ExpectedDocuments, settings: Catalog) -> set[str]:
    """Return the prices that some document has, and that a catalogue has no column for."""
    if expected.is_complete or not expected.sources:
        return set()
    lookups = (lookup.field for lookup in settings.all_lookups)
    paths = (*expected.column_types, *lookups, *settings.rename.values(), *settings.ignore)
    matches = (
        piece()["source"].str.extract_all(_PRICE_WITH_A_VALUE).explode(empty_as_null=False)
        for piece in documents.pieces
    )
    names = {column_name(text.split('"')[1]) for found in matches for text in found.unique()}
    return names - {column_name(step) for path in paths for step in steps_of(path)}


def _values_at(value: Any, path: str) -> list[Any]:
    """Return the values at a dotted path, in every item of each list on the way."""
    if isinstance(value, list):
        return [found for item in value for found in _values_at(item, path)]
    if not isinstance(value, dict):
        return []
    if path in value:
        return list(leaves_of(value[path]))
    first, _, rest = path.partition(".")
    return _values_at(value.get(first), rest) if rest else []


def truncated_fields(documents: Documents, settings: Catalog) -> dict[str, int]:
    """Return each field that is mapped as an integer but holds decimals, with the number of such documents.

    The server keeps 19.99 in `_source`, but searches it as 19. A first document with a price of 20 leads to that.
    """
    counts: Counter[str] = Counter()
    paths = [path for path in documents.mapping.integers if path.lower() not in map(str.lower, settings.ignore)]
    names = "|".join({pl.escape_regex(path.rpartition(".")[2]) for path in paths})
    may_have_decimals = pl.col("source").str.contains(rf'[".](?:{names})"\s*:[\s\[\d,."-]*\.\d*[1-9]')
    for piece in documents.pieces if paths else ():
        for document in map(EXACT_JSON.decode, piece().filter(may_have_decimals)["source"]):
            for path in paths:
                counts[path] += any(isinstance(one, Decimal) and one != int(one) for one in _values_at(document, path))
    return {path: count for path, count in counts.items() if count}
