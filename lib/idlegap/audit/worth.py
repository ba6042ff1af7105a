"""Reads what each damaged product is worth, such as its weekly sales, so that the report can rank them."""

from dataclasses import replace

import polars as pl
from msgspec import structs

from idlegap.audit.result import Audit
from idlegap.audit.values import without_zero_decimals
from idlegap.core.case import Case
from idlegap.core.errors import IdlegapError
from idlegap.core.status import Unchecked
from idlegap.io.database.queries import Queries
from idlegap.io.tables.table import Table


def ignoring_the_value_column(case: Case) -> Case:
    """Return the case with the value column ignored, if it is one of the catalogue's own columns.

    Sales change without an edit of the product, so the index is not expected to hold them.
    """
    if not case.value.column or case.value.source:
        return case
    return case.changed(catalog={"ignore": (*case.catalog.ignore, case.value.column)})


def _values_by_key(table: Table, case: Case, keys: list[str]) -> dict[str, float]:
    """Return the values of these products. The rows of one product, such as one for each day, are added up."""
    key = table.column(case.value.key or case.catalog.key, "key under [value]")
    column = table.column(case.value.column or "", "column under [value]")
    key_text = pl.when(pl.col(key).is_in(keys)).then(key).otherwise(without_zero_decimals(pl.col(key)))
    rows = table.frame.select(key=key_text, text=column).filter(pl.col("key").is_in(keys), pl.col("text") != "")
    rows = rows.with_columns(value=pl.col("text").cast(pl.Float64, strict=False))
    if unreadable := rows.filter(~pl.col("value").is_finite().fill_null(False))["text"].to_list():
        raise IdlegapError(
            f"{table.name}: the column '{column}' ([value]) holds '{unreadable[0]}', which is no number."
        )
    return dict(rows.group_by("key").agg(pl.col("value").sum()).iter_rows())


def with_values(audit: Audit, queries: Queries) -> Audit:
    """Return the audit with the value of each listed product, if the case names a value column."""
    case = queries.case
    if not (case.value.column and audit.products):
        return audit
    sources = [case.value.source] if case.value.source else case.catalog.products
    if not sources:
        raise IdlegapError("[value] needs a source: a table or a .sql file with each product's key and value.")
    keys = [product.row_key or product.key for product in audit.products]
    tables = [queries.table(source).with_plain_numbers() for source in sources]
    values = {key: value for table in tables for key, value in _values_by_key(table, case, keys).items()}
    return replace(
        audit,
        remarks=audit.remarks if values else (*audit.remarks, Unchecked("no_values", ", ".join(sources))),
        inputs=(*audit.inputs, *(table.origin for table in tables)),
        products=tuple(
            structs.replace(product, value=values.get(product.row_key or product.key)) for product in audit.products
        ),
    )
