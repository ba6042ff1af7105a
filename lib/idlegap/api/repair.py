"""The repair plan of an audit: what the table says of the damage, and the text for a person to read and run."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from textwrap import wrap

import polars as pl

from idlegap.analysis.audit.catalogue import KEY, Catalogue
from idlegap.analysis.audit.clock import clock_of
from idlegap.analysis.audit.judge import Judge
from idlegap.analysis.audit.reasons import with_table
from idlegap.analysis.audit.repair import needs_a_copy, plan_repair
from idlegap.analysis.audit.values import moment_of
from idlegap.display.repair import clock_text, repair_sentences
from idlegap.model.edit_times import EditClock
from idlegap.model.errors import IdlegapError
from idlegap.model.findings.audit import Audit, NoPlan
from idlegap.model.table import EXACT_JSON, NUMBER, field_of
from idlegap.sources.database.origin import Origin, edit_column, find_origin, still_in_table
from idlegap.sources.database.present import present_as, while_it_holds
from idlegap.sources.database.queries import Queries
from idlegap.sources.database.statement import literal, quoted_name

KEYS_PER_STATEMENT = 500
KEYS_SAMPLED = 200  # of the catalogue's, which must all be in the table that the plan updates


@dataclass(frozen=True)
class Update:
    """How to move a product's edit time."""

    origin: Origin
    clock: EditClock
    dialect: str


def _ids_that_are_keys(found: Audit, documents: pl.DataFrame, keys: pl.Series) -> list[str]:
    """The orphans that the table can speak for: ids in this index are its keys, and theirs are of the same kind."""
    if 2 * documents["id"].is_in(keys.implode()).sum() < min(len(documents), len(keys)):
        return []
    orphans = documents.filter(pl.col(KEY).is_in(found.keys("orphaned")) & (pl.col("id") == pl.col(KEY)))[KEY]
    return (orphans.filter(orphans.str.contains(NUMBER)) if keys.str.contains(NUMBER).all() else orphans).to_list()


def _written_times(found: Audit, documents: pl.DataFrame, rows: pl.DataFrame, judge: Judge) -> dict[str, datetime]:
    """When the document of each of these rows was made, by `row_key`, where it is a copy of the row as it is now."""
    behind = [product.key for product in found.products if product.is_behind or product.state != "broken"]
    current = documents.join(rows.filter(~pl.col(KEY).is_in(behind)), on=KEY)
    stamps = (
        (key, field_of(EXACT_JSON.decode(text), "@timestamp")) for key, text in current["row_key", "source"].rows()
    )
    return {key: moment for key, stamp in stamps if (moment := moment_of(stamp, judge.zone))}


def _ask_the_table(
    found: Audit, documents: pl.DataFrame, catalogues: Sequence[Catalogue], queries: Queries, judge: Judge
) -> tuple[Audit, Update | NoPlan]:
    case = queries.case
    if not case.database.url:
        return found, "no_database"
    if not catalogues or case.catalog.key.lower() not in catalogues[0].frame.columns:
        return found, "no_table"
    rows = catalogues[0].frame.select(KEY, row_key=case.catalog.key.lower())
    origin = find_origin(queries, rows["row_key"].gather_every(len(rows) // KEYS_SAMPLED + 1).drop_nulls().to_list())
    if origin is None:
        return found, "no_table"
    if orphans := _ids_that_are_keys(found, documents, rows["row_key"]):
        found = with_table(found, set(orphans), still_in_table(queries, origin, orphans), judge)
    has_keys = not case.catalog.document_id or all(product.row_key for product in needs_a_copy(found))
    if not (origin.updated_at and has_keys):
        return found, "no_table"
    column = edit_column(queries, origin)
    newest_rows = rows.filter(pl.col("row_key").is_in(list(column.newest)))
    clock = clock_of(column, _written_times(found, documents, newest_rows, judge), case)
    return found, clock if isinstance(clock, str) else Update(origin, clock, queries.session.dialect)


def with_repair(
    found: Audit, documents: pl.DataFrame, catalogues: Sequence[Catalogue], queries: Queries, judge: Judge
) -> tuple[Audit, Update | None]:
    if not found.damaged:
        return found, None
    problem = ""
    try:
        found, update = _ask_the_table(found, documents, catalogues, queries, judge)
    except IdlegapError as error:  # the damage stands without a plan
        update, problem = "error", str(error)
    deletable = set(documents.filter(pl.col(KEY).is_in(found.keys("orphaned"))).drop_nulls(["index", "id"])[KEY])
    repair = plan_repair(found, deletable, update if isinstance(update, str) else None, problem)
    return replace(found, repair=repair), None if isinstance(update, str) else update


def _comment(sentences: Sequence[str]) -> list[str]:
    """A key or a message may hold a new line, which would end the comment."""
    return [f"-- {line}" for sentence in sentences for line in wrap(" ".join(sentence.split()), 110)]


def touch_statements(found: Audit, update: Update | None) -> str:
    lines = _comment(repair_sentences(found))
    if update and found.repair.copied_again:
        origin, clock, dialect = update.origin, update.clock, update.dialect
        lines += _comment(clock_text(clock))
        edited, condition = quoted_name(str(origin.updated_at)), while_it_holds(clock, dialect)
        start = (
            f"UPDATE {origin.quoted_table} SET {edited} = {present_as(clock, dialect)} WHERE {quoted_name(origin.key)}"
        )
        end = f" AND {condition};" if condition else ";"
        keys = [
            literal(product.row_key or product.key, origin.key_is_number, dialect) for product in needs_a_copy(found)
        ]
        for first in range(0, len(keys), KEYS_PER_STATEMENT):
            lines.append(f"{start} IN ({', '.join(keys[first : first + KEYS_PER_STATEMENT])}){end}")
    return "\n".join(lines) + "\n"


def delete_requests(found: Audit, documents: pl.DataFrame) -> str:
    """A body for _bulk."""
    gone = documents.filter(pl.col(KEY).is_in(found.repair.deleted)).sort("id")
    lines = []
    for index, key, routing in gone["index", "id", "routing"].iter_rows():
        place = {"_index": index, "_id": key} | ({"routing": routing} if routing else {})
        lines.append(json.dumps({"delete": place}) + "\n")
    return "".join(lines)
