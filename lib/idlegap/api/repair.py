"""The repair plan of an audit, as text for a person to read and run."""

import json
from collections.abc import Sequence

import polars as pl

from idlegap.analysis.audit.catalogue import KEY, Catalogue
from idlegap.model.case import Case
from idlegap.model.findings.audit import Audit
from idlegap.sources.database.origin import Origin, now_as
from idlegap.sources.database.queries import is_server
from idlegap.sources.database.statement import literal, quoted_name

KEYS_PER_STATEMENT = 500


def _guess(audit: Audit, case: Case, catalogues: Sequence[Catalogue], dialect: str) -> Origin | None:
    """With exported files and no database, nothing can be checked."""
    settings = case.catalog
    if case.database.url or len(catalogues) > 1 or "no_edit_times" in audit.cannot_know:
        return None
    sample = catalogues[0].frame[settings.updated_at.lower()].max() if catalogues else None
    return Origin(settings.table or "products", settings.key, settings.updated_at, now_as(str(sample), dialect))


def touch_statements(audit: Audit, checked: Origin | None, case: Case, catalogues: Sequence[Catalogue]) -> str:
    dialect = "mysql" if is_server(case.database.url or "://") else "sqlite"
    to_copy = [one for one in audit.damaged if one.state in ("broken", "stale", "missing", "hollow")]
    lines = (
        ["-- A field differs almost everywhere. If that is no difference of mapping, reload the whole index."]
        if audit.mapping_differences
        else []
    )
    if not to_copy:
        return "\n".join(lines or ["-- No product needs to be copied again."]) + "\n"
    origin = checked or _guess(audit, case, catalogues, dialect)
    values = [one.row_key or (None if case.catalog.document_id else one.key) for one in to_copy]
    if not (origin and origin.updated_at) or None in values:
        lines.append(
            "-- No table was found in which each product is one row with an edit time. Set table, key and updated_at"
        )
        return "\n".join([*lines, "-- under [catalog], or reload the products in damage.csv by other means.\n"])
    lines.append("-- idlegap has not run this. Moving the edit time makes the poller copy each product again;")
    lines.append(
        "-- saving unchanged values would not move it. Fix the cause first, or the first of these may fail again."
    )
    lines += [] if checked else ["-- With no database to ask, these names are unchecked. Check them before you run it."]
    types = {one.column: one.type for catalogue in catalogues for one in catalogue.fields}
    keys = [literal(one, types.get(case.catalog.key.lower()) == "number", dialect) for one in values]
    edited, key = quoted_name(str(origin.updated_at)), quoted_name(origin.key)
    update = f"UPDATE {origin.quoted_table} SET {edited} = {origin.now} WHERE {key}"
    for start in range(0, len(keys), KEYS_PER_STATEMENT):
        lines.append(f"{update} IN ({', '.join(keys[start : start + KEYS_PER_STATEMENT])});")
    return "\n".join(lines) + "\n"


def delete_requests(audit: Audit, documents: pl.DataFrame) -> str:
    """A _bulk body, only for documents whose key an unfiltered read of the table did not find."""
    gone = [one.key for one in audit.products if one.reason == "deleted"]
    rows = documents.filter(pl.col(KEY).is_in(gone)).select("index", "id").drop_nulls().sort("id").iter_rows()
    return "".join(json.dumps({"delete": {"_index": index, "_id": key}}) + "\n" for index, key in rows)
