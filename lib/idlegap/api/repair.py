"""The repair plan of an audit, as text for a person to read and run."""

import json

import polars as pl

from idlegap.analysis.audit.catalogue import KEY
from idlegap.model.case import Case
from idlegap.model.findings.audit import Audit
from idlegap.sources.database.origin import Origin
from idlegap.sources.database.queries import is_server
from idlegap.sources.database.statement import literal, quoted_name

KEYS_PER_STATEMENT = 500


def touch_statements(audit: Audit, origin: Origin | None, case: Case, is_number: bool) -> str:
    settings = case.catalog
    dialect = "mysql" if is_server(case.database.url or "://") else "sqlite"
    to_copy = [one for one in audit.damaged if one.state in ("broken", "stale", "missing", "hollow")]
    keys = [literal(one.row_key or one.key, is_number, dialect) for one in to_copy]
    lines = [
        "-- idlegap has not run this. Moving the edit time makes the poller copy each product again;",
        "-- saving unchanged values would not move it. Fix the cause first, or the first of these may fail again.",
    ]
    if not keys:
        return "-- No product needs to be copied again.\n"
    if "no_edit_times" in audit.cannot_know or (origin and not origin.updated_at) or len(settings.products) > 1:
        return "-- There is no one table with an edit time to move. Reload the products in damage.csv by other means.\n"
    if origin is None:
        lines.append("-- The table's name is a guess. Check it, or set table under [catalog] in case.toml.")
        origin = Origin("products", settings.key, settings.updated_at)
    now = "NOW(6)" if dialect == "mysql" else "datetime('now', 'localtime')"
    edited, key = quoted_name(str(origin.updated_at)), quoted_name(origin.key)
    update = f"UPDATE {origin.quoted_table} SET {edited} = {now} WHERE {key}"
    for start in range(0, len(keys), KEYS_PER_STATEMENT):
        lines.append(f"{update} IN ({', '.join(keys[start : start + KEYS_PER_STATEMENT])});")
    return "\n".join(lines) + "\n"


def delete_requests(audit: Audit, documents: pl.DataFrame) -> str:
    """A _bulk body, only for documents whose key an unfiltered read of the table did not find."""
    gone = [one.key for one in audit.products if one.reason == "deleted"]
    rows = documents.filter(pl.col(KEY).is_in(gone)).select("index", "id").drop_nulls().sort("id").iter_rows()
    return "".join(json.dumps({"delete": {"_index": index, "_id": key}}) + "\n" for index, key in rows)
