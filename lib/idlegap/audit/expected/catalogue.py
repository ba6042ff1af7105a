"""The catalogue in the shape of its documents: which column becomes which field, and under which key."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from idlegap.audit.comparison.keys import PLACEHOLDER
from idlegap.audit.expected.documents import KEY
from idlegap.audit.expected.stored_table import StoredTable
from idlegap.core.case import Catalog, LookupSettings
from idlegap.core.errors import IdlegapError
from idlegap.core.held import held
from idlegap.io.tables.numerals import Numerals, with_points
from idlegap.io.tables.packing import plain_numbers
from idlegap.io.tables.pieces import Piece, Storage
from idlegap.io.tables.table import ColumnType, Table, column_name, steps_of

PRODUCT = "idlegap product"  # the added column with the product's key
POSITION = "idlegap position"  # the added column with the number of the product's row
INDEX_COLUMN = "_index"  # a statement may name each document's index in this column


@dataclass(frozen=True)
class Field:
    """One column of the catalogue, and the document field that it becomes."""

    column: str
    type: ColumnType
    path: str  # where the document holds the value
    label: str  # the name in results, such as "variants.sku"
    numerals: Numerals | None = None  # set if an untyped file's column looks numeric; the document decides if it is
    within: str = ""  # the lookup's field, for a column of a lookup

    @property
    def place(self) -> str:
        """The field's full name in the document, in lower case."""
        return ".".join(column_name(step) for path in (self.within, self.path) if path for step in steps_of(path))


@dataclass(frozen=True)
class Children:
    """The rows of one lookup, each with the POSITION of its product."""

    path: str
    by_product_batch: list[list[Piece]]
    has_rows: bool  # some row belongs to a product
    fields: tuple[Field, ...]


@dataclass(frozen=True)
class Catalogue:
    """The rows of one product statement, each with its KEY."""

    products: StoredTable
    keys: pl.DataFrame  # each row's POSITION and KEY, and its PRODUCT if there is a key column
    fields: tuple[Field, ...]
    lookups: tuple[Children, ...]
    key_column: str | None  # the column that holds the product's key

    @property
    def all_fields(self) -> list[Field]:
        return [*self.fields, *(field for lookup in self.lookups for field in lookup.fields)]

    @property
    def columns(self) -> list[str]:
        return self.products.header.frame.columns

    def batches(self) -> Iterator[pl.DataFrame]:
        """Yield each batch of products, with the columns of `keys` added."""
        first_row = 0
        for batch in self.products.batches:
            rows = batch()
            yield rows.hstack(self.keys.slice(first_row, len(rows)))
            first_row += len(rows)


def _fields(table: Table, settings: Catalog, within: str = "", without: str = "") -> tuple[Field, ...]:
    renamed = {name.lower(): path for name, path in settings.rename.items()}
    ignored = {name.lower() for name in settings.ignore}
    numbers = {name.lower() for name in settings.numbers}
    fields = []
    for column, kind in table.types.items():
        label = f"{within}.{column}" if within else column
        if column not in (without, INDEX_COLUMN) and label.lower() not in ignored:
            numerals = table.numerals.get(column)
            if label.lower() in numbers:
                kind = "number"
            fields.append(Field(column, kind, renamed.get(label.lower(), column), label, numerals, within))
    return tuple(fields)


def _keys(stored: StoredTable, column: str, option: str) -> pl.Series:
    """Return a column's values as the text that a document id would have. `option` is named in errors."""
    table = stored.header
    column = table.column(column, option)
    keys, numerals = stored.values(column), table.numerals.get(column)
    if table.types[column] == "number":
        return plain_numbers(keys)
    if numerals and (numerals.is_sure or numerals.notation != "comma"):
        keys = with_points(keys, numerals.notation, f"the column '{column}' of {table.name}")
    # pandas writes whole numbers as 7.0 once one is missing. Any other key is its own text: 1.10 is not 1.1.
    return keys.str.strip_suffix(".0") if keys.str.contains(r"^[0-9]+\.0$").all() else keys


def _as_collated(links: pl.Series, parents: pl.Series, kind: ColumnType) -> pl.Series:
    """Return `links` with each one written exactly as its parent's key is.

    The database joins text keys without regard to case or trailing spaces, so "abc " belongs to the parent "ABC".
    """
    if kind == "number":
        return links
    unmatched = links.filter(~links.is_in(parents.implode())).unique()
    parent_by_folded_key = {}
    if len(unmatched):
        parent_by_folded_key = dict(zip(parents.str.to_lowercase().str.strip_chars_end(), parents, strict=True))
    return links.replace({link: parent_by_folded_key.get(link.lower().rstrip(), link) for link in unmatched})


def _pairs(table: StoredTable, link: str, parents: pl.Series) -> pl.DataFrame:
    """Return the number of each `row` of a lookup, with the POSITION of each product that the row belongs to."""
    links = _as_collated(_keys(table, link, "--variant-key"), parents, table.header.types[link])
    rows, products = links.to_frame("link").with_row_index("row"), parents.to_frame("link").with_row_index(POSITION)
    pairs = rows.lazy().join(products.lazy(), on="link", maintain_order="left").select("row", POSITION)
    return pairs.collect(engine="streaming")


def _by_product_batch(
    table: StoredTable, pairs: pl.DataFrame, products: StoredTable, storage: Storage
) -> list[list[Piece]]:
    """Return a lookup's rows for each batch of products. Each row gets its product's POSITION."""
    no_rows = table.header.frame.hstack(pairs.select(POSITION).clear())
    by_batch = [[held(no_rows)] for _ in products.batches]
    batch_ends, first_row = pl.Series(products.batch_lengths, dtype=pairs[POSITION].dtype).cum_sum(), 0
    for batch in table.batches:
        rows = batch()
        its_pairs = pairs.filter(pl.col("row").is_between(first_row, first_row + len(rows), closed="left"))
        its_pairs = its_pairs.with_columns(batch=batch_ends.search_sorted(its_pairs[POSITION], side="right"))
        for part in its_pairs.partition_by("batch"):
            placed = rows[part["row"] - first_row].with_columns(part[POSITION])
            by_batch[part["batch"][0]].append(storage.put(placed))
        first_row += len(rows)
    return by_batch


def _document_keys(products: StoredTable, template: str | None, settings: Catalog) -> pl.Series:
    """Return each product row's KEY: its document id if there is a template, and otherwise its key column."""
    if template:
        parts = []
        for place, piece in enumerate(PLACEHOLDER.split(template)):
            is_column = place % 2 == 1  # fixed text and column names alternate
            parts.append(pl.lit(_keys(products, piece, "--document-id") if is_column else piece))
        keys = pl.select(pl.concat_str(parts)).to_series()
    else:
        keys = _keys(products, settings.key, "--key")
    name = products.header.name
    if not products.row_count:
        raise IdlegapError(f"{name}: it gave no rows, so every document would look orphaned.")
    if keys.null_count() or len(keys) != products.row_count:
        raise IdlegapError(f"{name}: a product has no key, or the document id names no column.")
    return products.values(INDEX_COLUMN) + "/" + keys if INDEX_COLUMN in products.header.types else keys


def build_catalogue(
    products: StoredTable,
    lookups: Sequence[tuple[StoredTable, LookupSettings]],
    template: str | None,
    settings: Catalog,
    storage: Storage,
) -> Catalogue:
    """Give each product row its KEY, and link each lookup's rows to their products.

    `template` is the document id, such as `product-%{id}`. Without one, the KEY is the key column.
    """
    keys = _document_keys(products, template, settings).to_frame(KEY).with_row_index(POSITION)
    # With composite ids and no column of the key's name, the id's most varied column is the product's key.
    in_id = sorted(PLACEHOLDER.findall(template or ""), key=lambda name: -_keys(products, name, "").n_unique())
    key_column = next((name for name in (settings.key, *in_id) if column_name(name) in products.header.types), None)
    if key_column:
        keys = keys.with_columns(_keys(products, key_column, "--key").alias(PRODUCT))
    children = []
    for table, lookup in lookups:
        if key_column and not lookup.parent:  # the column may be on disk, and has been read already
            parents = keys[PRODUCT]
        else:
            parents = _keys(products, lookup.parent or settings.key, "--key")
        link, path = table.header.column(lookup.key, "--variant-key"), ".".join(steps_of(lookup.field))
        pairs = _pairs(table, link, parents)
        rows = _by_product_batch(table, pairs, products, storage)
        children.append(Children(path, rows, not pairs.is_empty(), _fields(table.header, settings, path, link)))
    return Catalogue(products, keys, _fields(products.header, settings), tuple(children), key_column)


def refuse_repeated_keys(catalogues: Sequence[Catalogue], names: str) -> None:
    """Raise an error if two product rows have the same KEY. `names` says in the error where they came from."""
    keys = pl.concat(catalogue.keys[KEY] for catalogue in catalogues)
    if keys.hash().n_unique() < len(keys) and keys.n_unique() < len(keys):  # hashes first, to spare memory
        raise IdlegapError(
            f"{names}: the key {keys.filter(keys.is_duplicated())[0]} has several rows, so no document can be held "
            "against it. Give one row for each product, or a --document-id that tells them apart."
        )
