"""The documents that an index should hold. Each source produces these, and one engine compares them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from idlegap.audit.result import MissingInput
from idlegap.core.held import held
from idlegap.core.inputs import Input
from idlegap.core.status import Unchecked
from idlegap.io.tables.pieces import Piece
from idlegap.io.tables.table import ColumnType
from idlegap.logstash.replay.expected import SCHEMA as WRITE_SCHEMA
from idlegap.logstash.sync.sync import Poller

KEY = "idlegap key"  # the added column by which expected and indexed documents are matched
# A write, with the key and the edit time of its product's row, and the number of its `ProductSource`.
SCHEMA: dict[str, Any] = WRITE_SCHEMA | {"product": pl.String, "edited": pl.String, "source_number": pl.Int32}


@dataclass(frozen=True)
class ProductSource:
    """One statement or file that products are read from."""

    poller: Poller | None  # None if the shop's own code writes the index
    key_column: str | None  # the column that holds the product's key
    may_share_ids: bool = False  # each row is a product, and its document's id is not made from its key


@dataclass(frozen=True)
class ExpectedDocuments:
    """What the index should hold, and what the source knows about those documents."""

    pieces: list[Piece]  # with the columns of SCHEMA
    sources: list[ProductSource]
    inputs: tuple[Input, ...]
    key_templates: tuple[str, ...]  # give a document's key from its fields, where its id does not: "%{id}"
    states_the_ids: bool  # if False, the ids are only assumed to be the products' keys
    has_lookups: bool  # some field comes from a query of its own, which may fail
    # Set if the source gives only some of each document's fields: a msgspec type that has just those.
    known_fields: type | None = None
    column_types: Mapping[str, ColumnType] = field(default_factory=dict)  # by the last part of a field's name
    labels: Mapping[str, str] = field(default_factory=dict)  # the names that results use for renamed fields
    added_fields: frozenset[str] = frozenset()  # fields that the source can write, though no document may have them
    parsed_into: frozenset[str] = frozenset()  # fields whose keys come from each row's JSON; "" is the top level
    numerals_as_text: tuple[str, ...] = ()  # a file's numeric columns that are compared as text, as the index has them
    empty_lookups: tuple[str, ...] = ()  # the fields of the lookups that found no row for any product
    cannot_know: tuple[MissingInput, ...] = ()
    remarks: tuple[Unchecked, ...] = ()
    # Gives, for each field, the tables behind it whose edits move no watermark.
    unwatched_tables: Callable[[], dict[str, set[str]]] = dict

    @property
    def is_complete(self) -> bool:
        """Whether the source gives every document of each product, with every field."""
        return self.known_fields is None

    @property
    def table_names(self) -> list[str]:
        """Each source's main table. The names are empty unless they differ, as for products and categories."""
        names = [next(iter(source.poller.tables), "") if source.poller else "" for source in self.sources]
        return names if len(set(names)) > 1 else [""] * len(names)


# For an audit that has nothing to compare the index with.
NO_EXPECTED_DOCUMENTS = ExpectedDocuments(
    [held(pl.DataFrame(schema=SCHEMA | {KEY: pl.String}))],
    [],
    (),
    (),
    False,
    False,
    dict,
    cannot_know=("no_catalogue",),
)


def whole_documents(columns: pl.DataFrame) -> pl.DataFrame:
    """Return the columns of SCHEMA for documents that are certain, given at least `id`, `document` and `product`."""

    def column(name: str, kind: Any) -> pl.Expr:
        default = {pl.Boolean: False, pl.Int32: 0, pl.Int64: 0}.get(kind)
        return (pl.col(name) if name in columns.columns else pl.lit(default)).cast(kind).alias(name)

    return columns.select(column(name, kind) for name, kind in SCHEMA.items())
