"""Reads the expected documents that a shop's own code has written out, as JSON Lines or as a DataFrame."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import polars as pl

from idlegap.audit.comparison.keys import filled
from idlegap.audit.expected.documents import ExpectedDocuments, ProductSource, whole_documents
from idlegap.audit.values import without_zero_decimals
from idlegap.core.case import Case
from idlegap.core.errors import IdlegapError
from idlegap.core.held import held
from idlegap.core.inputs import Input
from idlegap.io.index.documents import read_dump
from idlegap.io.tables.from_dataframe import json_lines_of
from idlegap.io.tables.pieces import Piece, Storage, any_contains, columns_of
from idlegap.io.tables.table import DOCUMENT_SCHEMA, EXACT_JSON, Documents, field_of

if TYPE_CHECKING:
    import pandas as pd

_PLACE_COLUMNS = {"_index": "index", "_id": "id"}


def _from_a_frame(frame: "pd.DataFrame") -> list[Piece]:
    places = {name: frame[column].astype(str).tolist() for column, name in _PLACE_COLUMNS.items() if column in frame}
    sources = json_lines_of(frame.drop(columns=list(_PLACE_COLUMNS), errors="ignore"))
    columns = {name: [None] * len(frame) for name in DOCUMENT_SCHEMA} | places | {"source": sources}
    return [held(pl.DataFrame(columns, schema=DOCUMENT_SCHEMA))]


def _with_products(lines: pl.DataFrame, case: Case, name: str, has_whole_ids: bool) -> pl.DataFrame:
    """Return the documents with their ids, and with their products' keys and edit times."""
    settings, rows = case.catalog, []
    for stated_id, source in lines["id", "source"].iter_rows():
        document = EXACT_JSON.decode(source)
        product, edited = field_of(document, settings.key), field_of(document, settings.updated_at)
        made_id = filled(settings.document_id[0], document) if settings.document_id else product
        if stated_id is None and made_id is None:
            raise IdlegapError(
                f"{name}: a document has no _id, and no field that gives one. Name the product's key with --key, or "
                "give --document-id."
            )
        source_key = field_of(document, settings.source_key or settings.key)
        values = (stated_id or made_id, source_key, stated_id if product is None else product, edited)
        rows.append([None if value is None else str(value) for value in values])
    columns = pl.DataFrame(rows, schema=dict.fromkeys(("id", "key", "product", "edited"), pl.String), orient="row")
    if has_whole_ids:
        columns = columns.with_columns(without_zero_decimals(pl.col("id", "key", "product")))
    return whole_documents(columns.with_columns(lines["index"], document=lines["source"]))


def from_code(
    case: Case, frame: "pd.DataFrame | None", read_index: Callable[[], Documents], storage: Storage
) -> ExpectedDocuments:
    """Return the documents of the frame, or else those of the file that the case names as `expected`."""
    settings = case.catalog
    if frame is None:
        dump = read_dump(case.path(str(settings.expected)), storage)
        lines, origin = dump.pieces, dump.origin
    else:
        lines, origin = _from_a_frame(frame), Input("DataFrame", "")
    has_whole_ids = not any_contains(read_index().pieces, "id", [".0"])
    pieces = [storage.put(_with_products(piece(), case, origin.name, has_whole_ids)) for piece in lines]
    places = columns_of(pieces, "index", "id", "product", "edited")
    if places.is_empty():
        raise IdlegapError(f"{origin.name}: it has no documents, so every indexed one would look orphaned.")
    if len(repeated := places.filter(places["index", "id"].is_duplicated())):
        raise IdlegapError(
            f"{origin.name}: several documents have the id {repeated['id'][0]}. Give each an _id, or give a "
            "--document-id that tells them apart, such as %{id}_%{lang}."
        )
    expected = ExpectedDocuments(
        pieces=pieces,
        sources=[ProductSource(None, None if places["product"].has_nulls() else settings.key)],
        inputs=(origin,),
        key_templates=settings.document_id or (f"%{{{settings.source_key or settings.key}}}",),
        states_the_ids=True,
        has_lookups=False,
    )
    return replace(expected, cannot_know=() if places["edited"].count() else ("no_edit_times",))
