"""Snapshots, and the raw material as DataFrames, for questions that idlegap did not foresee."""

import json
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from idlegap.audit.snapshots import changes_between, read_case_index
from idlegap.core.case import Case
from idlegap.core.errors import IdlegapError
from idlegap.core.kernel import in_a_notebook
from idlegap.io.database.queries import Queries
from idlegap.io.index.documents import save_snapshot
from idlegap.io.tables import to_dataframe
from idlegap.io.write_gate import is_taken
from idlegap.logstash.following import with_pipeline_addresses

if TYPE_CHECKING:
    import pandas as pd

# SQL starts with a keyword or a comment. One line that ends like a file's name, such as "select all.sql", is a file.
_SQL_TEXT = re.compile(
    r"(?is)(?![^\n]*\.(?:sql|csv|tsv|txt|xlsx?|jsonl?|ndjson|parquet|gz)$)[\s(]*(?:--|/\*|[a-z]+[\s(*])"
)


def snapshot(case: Case, file: str | Path) -> dict[str, Any]:
    """Save the case's index to a file, so that the evidence survives the edits that heal it.

    Args:
        case: A case with an index.
        file: A new file. It is compressed if its name ends in .gz. An existing file is never replaced. In a
            notebook, the path starts from the workspace.

    Returns:
        The `file`, the number of `documents`, and the time `taken_at`.

    Example:
        >>> saved = api.snapshot(api.load_case("my-shop"), "before.ndjson.gz")
        >>> saved["file"], saved["documents"] > 0
        ('before.ndjson.gz', True)
    """
    path = case.path(str(file)) if in_a_notebook() else Path(file)
    if is_taken(path):
        raise IdlegapError(f"{path}: it exists, and may be the only evidence of earlier damage. Choose another name.")
    documents = read_case_index(case, None)
    save_snapshot(documents, path)
    taken_at = documents.as_of.astimezone(case.zone).isoformat() if documents.as_of and documents.is_dated else None
    return {"file": str(path), "documents": documents.count, "taken_at": taken_at}


def index_documents(case: Case, source: str | None = None) -> "pd.DataFrame":
    """Read a whole index into a DataFrame.

    Args:
        case: A case.
        source: An index's URL, a dump or a snapshot. By default, the case's index.

    Returns:
        One row for each document: `_index`, `_id`, and a column for each top-level field.

    Example:
        >>> documents = api.index_documents(api.load_case("my-shop"))
        >>> {"_id", "name", "variants"} <= set(documents.columns)
        True
    """
    import pandas as pd

    rows = read_case_index(case, source).frame["index", "id", "source"].iter_rows()
    return pd.DataFrame([{"_index": index, "_id": key, **json.loads(text)} for index, key, text in rows])


def snapshot_changes(case: Case, before: str, after: str) -> "pd.DataFrame":
    """List what changed between two snapshots of an index.

    Args:
        case: A case. Paths start from its folder.
        before, after: Each a snapshot, a dump or an index's URL.

    Returns:
        One row for each changed field, and for each document that only one side has.

    Example:
        >>> changes = api.snapshot_changes(api.load_case("my-shop"), "snapshots/2026-11-16.ndjson.gz", "index.ndjson")
        >>> list(changes.columns)
        ['key', 'change', 'field', 'before', 'after']
    """
    import pandas as pd

    rows = changes_between(case, before, after)
    frame = pd.DataFrame(rows, columns=["key", "change", "field", "before", "after"], dtype=object)
    return frame.sort_values("key", kind="stable", ignore_index=True)


def query(case: Case, source: str, typed: bool = False) -> "pd.DataFrame":
    """Run a SELECT on the case's database, or read a table file, into a DataFrame.

    Args:
        case: A case. Paths start from its folder.
        source: The text of a SELECT, a .sql file, or a CSV, Excel, JSON Lines or Parquet file.
        typed: Convert numbers and times. By default every value is text, so that none is rounded.

    Returns:
        The rows.

    Example:
        >>> products = api.query(api.load_case("my-shop"), "SELECT id, name FROM products", typed=True)
        >>> str(products["id"].dtype)
        'int64'
    """
    case = with_pipeline_addresses(case)
    with Queries(case) as queries:
        if _SQL_TEXT.match(source):
            queries.unsaved["your query.sql"], source = source, "your query.sql"
        table = queries.table(source)
    if typed:
        return to_dataframe.typed(table, case.database_zone.key, case.timezone)
    return table.with_plain_numbers().frame.to_pandas()
