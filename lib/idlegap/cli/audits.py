"""The command that audits an index."""

from pathlib import Path
from typing import Annotated

from typer import Option

from idlegap.cli.options import (
    CaFile,
    CaseFile,
    CloudId,
    DateOrder,
    Db,
    DbZone,
    DecimalMark,
    Json,
    Lang,
    User,
    Verbose,
    Zone,
    case_of,
    finish,
    from_here,
    option,
    refusal,
)

# The groups of options in the help.
_INDEX, _EXPECTED = "The index to audit", "What it should hold (give --pipeline, --products or --expected)"
_MAPPING, _DIFFERENCES, _REPAIR = "How rows become documents", "What counts as damage", "Reasons and repair"
_PART = "Checking only some products, and watching"


def audit(
    index: Annotated[str | None, option("Its URL, an elasticdump file or a snapshot.", "INDEX", group=_INDEX)] = None,
    as_of: Annotated[str | None, option("When the dump was taken.", "TIME", group=_INDEX)] = None,
    wait: Annotated[
        bool,
        Option(
            "--wait",
            help="Repeat the audit until recent edits have arrived, for at most --lag.",
            rich_help_panel=_INDEX,
        ),
    ] = False,
    since: Annotated[
        str | None, option("Only what was edited or written since then, such as 1h or a time.", "TIME", group=_PART)
    ] = None,
    keys: Annotated[
        Path | None, option("Only the products in this file, with one key on each line.", "FILE", group=_PART)
    ] = None,
    notify: Annotated[
        bool,
        Option("--notify", help="Tell the addresses under [catalog] notify of new damage.", rich_help_panel=_PART),
    ] = False,
    pipeline: Annotated[
        list[str] | None,
        option("A Logstash pipeline. It also names the database and the index.", "FILE", group=_EXPECTED),
    ] = None,
    products: Annotated[
        list[str] | None,
        option("The products: a .sql file, or a CSV or other table file. May be repeated.", "TABLE", group=_EXPECTED),
    ] = None,
    variants: Annotated[
        str | None, option("Their variants, in the same way. A .sql file may use :id.", "TABLE", group=_EXPECTED)
    ] = None,
    expected: Annotated[
        str | None, option("The documents that your own code would index, as JSON Lines.", "FILE", group=_EXPECTED)
    ] = None,
    key: Annotated[str | None, option("The products' key. Default: id.", "COLUMN", group=_MAPPING)] = None,
    variant_key: Annotated[
        str | None,
        option("The column that ties a variant to its product. Default: product_id.", "COLUMN", group=_MAPPING),
    ] = None,
    field: Annotated[
        str | None, option("The document's field for the variants. Default: variants.", "FIELD", group=_MAPPING)
    ] = None,
    updated_at: Annotated[
        str | None, option("The products' edit time. Default: updated_at.", "COLUMN", group=_MAPPING)
    ] = None,
    document_id: Annotated[
        list[str] | None, option("How each document's id is made, such as product-%{id}.", "TEMPLATE", group=_MAPPING)
    ] = None,
    source_key: Annotated[
        str | None, option("Match documents to products by this field, and not by their ids.", "FIELD", group=_MAPPING)
    ] = None,
    rename: Annotated[
        list[str] | None,
        option("A column that has another name in the index, such as name=title.", "COLUMN=FIELD", group=_MAPPING),
    ] = None,
    lag: Annotated[
        float | None,
        option("How long an edit may take to reach the index. Default: 300.", "SECONDS", group=_DIFFERENCES),
    ] = None,
    ignore: Annotated[list[str] | None, option("Do not compare this column.", "COLUMN", group=_DIFFERENCES)] = None,
    numbers: Annotated[
        list[str] | None,
        option("Compare this column as numbers, so that 1.10 equals 1.1.", "COLUMN", group=_DIFFERENCES),
    ] = None,
    important: Annotated[
        list[str] | None,
        option("List damage to this column first. Default: price and stock.", "COLUMN", group=_DIFFERENCES),
    ] = None,
    failure_tag: Annotated[
        list[str] | None, option("The tag that marks a failed lookup (its tag_on_failure).", "TAG", group=_DIFFERENCES)
    ] = None,
    log: Annotated[
        list[str] | None, option("Logstash's logs, which show why each product is damaged.", "LOG", group=_REPAIR)
    ] = None,
    table: Annotated[
        str | None, option("The products' table, if the repair plan cannot find it.", "NAME", group=_REPAIR)
    ] = None,
    only_writer: Annotated[
        bool,
        Option(
            "--only-writer",
            help="Nothing else writes this index, so the plan may delete a document that has no row.",
            rich_help_panel=_REPAIR,
        ),
    ] = False,
    gone_when: Annotated[
        str | None, option('Rows that meet this should not be in search, such as "active = 0".', "SQL", group=_REPAIR)
    ] = None,
    accept_losses: Annotated[
        int | None,
        option("Also repair the documents that the plan held back. N is their exact number.", "N", group=_REPAIR),
    ] = None,
    with_triggers: Annotated[
        bool, Option("--with-triggers", help="Let repair.sql fire the table's triggers.", rich_help_panel=_REPAIR)
    ] = False,
    out: Annotated[
        Path | None, option("Write the damaged products and the repair plan to this folder.", "DIR", group=_REPAIR)
    ] = None,
    db: Db = None,
    tz: Zone = None,
    db_tz: DbZone = None,
    date_order: DateOrder = None,
    decimal_mark: DecimalMark = None,
    user: User = None,
    ca_file: CaFile = None,
    cloud_id: CloudId = None,
    case: CaseFile = None,
    lang: Lang = None,
    verbose: Verbose = False,
    as_json: Json = False,
) -> None:
    """Find the products that are wrong in a search index.

    It compares each document with its row in the database, and only reads. Exits 1 if a product is damaged, or may be.
    """
    from idlegap import api
    from idlegap.audit.selection import read_keys

    if not all("=" in pair for pair in rename or ()):
        raise refusal("Write --rename as COLUMN=FIELD.")
    if pipeline and (expected or products or variants or rename or document_id):
        raise refusal(
            "--pipeline already gives the products, their variants, field names and ids. Leave out --expected, "
            "--products, --variants, --rename and --document-id."
        )
    catalog = {
        "products": from_here(products, case),
        "variants": from_here(variants, case),
        "expected": from_here(expected, case),
        "key": key,
        "variant_key": variant_key,
        "field": field,
        "updated_at": updated_at,
        "lag_seconds": lag,
        "document_id": document_id,
        "source_key": source_key,
        "rename": dict(pair.split("=", 1) for pair in rename or ()),
        "ignore": ignore,
        "numbers": numbers,
        "important": important,
        "failure_tags": failure_tag,
        "table": table,
        "only_writer": only_writer or None,
        "gone_when": gone_when,
    }
    source = index if cloud_id else from_here(index, case)
    settings = case_of(
        case,
        index or pipeline,
        timezone=tz,
        language=lang,
        date_order=date_order,
        decimal_mark=decimal_mark,
        catalog=catalog,
        pipeline={
            "paths": from_here(pipeline, case),
            "follow": bool(pipeline) if pipeline or products or expected else None,
        },
        logs={"paths": from_here(log, case)},
        database={"url": from_here(db, case), "timezone": db_tz},
        index={
            "source": source,
            "as_of": as_of,
            "user": user,
            "ca_file": from_here(ca_file, case),
            "cloud_id": cloud_id,
        },
    )
    result = api.audit(
        settings,
        wait=wait,
        accept_losses=accept_losses,
        with_triggers=with_triggers,
        since=since,
        keys=read_keys(keys) if keys else None,
        notify=notify,
    )
    finish(result, as_json, out, result.finding.found_something or bool(result.finding.keys("undecided")), verbose)
