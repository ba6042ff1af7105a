"""Sentences about what a repair plan does, and what it leaves."""

from collections.abc import Iterator
from typing import get_args

from idlegap.audit.result import Audit, Repair, WhyHeld, WhyLeft
from idlegap.core.display.language import _, ngettext
from idlegap.io.database.edit_times import EditClock

KEYS_NAMED = 10  # for each reason; left-out.csv has them all


def _no_plan_text(repair: Repair) -> str:
    match repair.no_plan:
        case "no_database":
            return _(
                "repair.sql needs the type and the time zone of the edit time, which only the database shows (--db)"
            )
        case "not_an_edit_time":
            return _(
                "the pipeline watches {column}, which is not named as an edit time. If it is only an edit time, and "
                "may be overwritten, name it with --updated-at",
                column=repair.problem,
            )
        case "unknown_type":
            return _("the edit time is in no form that idlegap can write")
        case "unknown_zone":
            return _(
                "the edit time's zone cannot be told, or the documents contradict it; give --db-tz, or timezone under "
                "[database]"
            )
        case "ahead":
            return _("some row has a date in the future, so the watermark may too; fix that first")
        case "only_creates":
            return _("the pipeline only creates documents, and cannot replace one; `idlegap review` gives the fix")
        case "limit":
            return _(
                "the pipeline's statement reads at most {n} rows at a time, and would skip some of the rest. Remove "
                "its LIMIT first",
                n=repair.problem,
            )
        case "margin":
            return _("the pipeline skips edits made just before a poll; `idlegap review` gives the fix")
        case "unordered_aggregate":
            return _(
                "the pipeline would mix the rows of products with one edit time, and lose variants; `idlegap review` "
                "gives the fix"
            )
        case "grouped_rows":
            return _("each document is made of several rows of the table, which must all get a new edit time at once")
        case "error":
            return _("the table could not be read ({problem})", problem=repair.problem)
    return _(
        "no edit time was found whose change would make the pipeline copy a product again. If the pipeline watches "
        "one in a table, name it with --table, --key and --updated-at. A view cannot be used"
    )


def why_left_text(why: WhyLeft, repair: Repair) -> str:
    """Return why the plan leaves some documents out, and what the user can do about it."""
    lost_fields = sorted({name for names in repair.losses.values() for name in names})
    return {
        "no_plan": _no_plan_text(repair),
        "not_polled": _("the pipeline's statement would not read them again, even with a new edit time"),
        "not_read": _("the products' statement does not return them, so it is not known what a new copy would hold"),
        "would_duplicate": _(
            "a new copy may not replace the document, but join it under another id, index or routing; `idlegap "
            "review` may show why"
        ),
        "has_a_leftover": _(
            "their products are in search under another id or index, so a copy would show each twice. Delete those "
            "documents first"
        ),
        "not_replaced": _(
            "they are the old documents of products that have a new id or index, and must stay until the new ones "
            "are written"
        ),
        "undated": _(
            "they hold no time, so a delete could not tell if their products were switched on again. Check that they "
            "are still off, and send the deletes at once"
        ),
        "two_sources": _(
            "two inputs write one of their fields, and the input that happens to poll last would decide it"
        ),
        "unknown_id": _(
            "a new copy may get another id, and so join the document instead of replacing it. Check that the ids are "
            "made from something that has not changed"
        ),
        "taken_over": _("they hold other products now, which a new copy would remove from search"),
        "several_rows": _("several rows write each of them, and a person must choose which row is right"),
        "other_indexes": _(
            "a new copy would also be written to indexes that were not read. Audit them all together, as in "
            "--index https://HOST/shop_en,shop_de"
        ),
        "better_than_new": _(
            "their products have a new id, and only these old documents have some fields ({names}). Check that the "
            "database is complete",
            names=_named(lost_fields),
        ),
        "other_inputs": _(
            "their new edit time would make another input write documents too, and idlegap cannot work out what "
            "those would hold"
        ),
        "filtered_alias": _(
            "the alias has a filter, which may hide documents that a new copy would replace. Audit the index itself"
        ),
        "duplicated": _("they have several documents, and a person must choose which stays"),
        "two_indexes": _("two indexes hold the products, so audit the one that is being written"),
        "filtered_out": _(
            "their rows are still in the table. If such rows should not be in search, give the condition that marks "
            'them: --gone-when "active = 0", or gone_when = "active = 0" under [catalog]'
        ),
        "other_writers": _(
            "your source does not write them, but another program may. If nothing else writes this index, give "
            "--only-writer, or only_writer = true under [catalog]"
        ),
        "foreign": _("their documents do not look like this catalogue's, and may belong to something else"),
        "not_confirmed": _(
            "idlegap could not confirm that they are gone. For that it needs the database (--db), a table with a "
            "unique key for each product (--table; not a view or a UNION), and ids that are made from that key"
        ),
        "no_sequence_number": _(
            "they should be deleted, but this dump cannot show whether they have changed since. Audit the live index, "
            "or a new snapshot of it"
        ),
        "would_lose": _(
            "a new copy would remove fields ({names}) from them, or from documents that are copied with them. Check "
            "that the database is complete, and whether another program writes those fields",
            names=_named(lost_fields),
        ),
        "newer_than_rows": _("their documents are newer than the database's rows. Check that it is no older copy"),
        "older_database": _("other documents are newer than the database's rows. Check that it is no older copy"),
        "too_many_deletes": _(
            "deleting them would remove over a twentieth of the index. Check that this is the right database, "
            "and is complete"
        ),
        "cannot_undo": _("the mapping leaves fields out of _source, so undo.ndjson could not put them back whole"),
    }[why]


def _named(names: list[str]) -> str:
    return ", ".join(names[:KEYS_NAMED]) + ("…" if len(names) > KEYS_NAMED else "")


def _left_texts(repair: Repair) -> Iterator[str]:
    for why in sorted(set(repair.left.values())):
        keys = [key for key, its_reason in repair.left.items() if its_reason == why]
        details = {"n": len(keys), "keys": _named(keys), "reason": why_left_text(why, repair)}
        if why == "duplicated":
            yield ngettext(
                "Product {keys} has more than one document. Choose which one to keep.",
                "Products {keys} each have more than one document. Choose which ones to keep.",
                len(keys),
                keys=_named(keys),
            )
        elif why in ("no_plan", "not_polled"):
            yield _(
                "Listed in reindex.txt but left out of repair.sql, {n} in all: {keys}. Reason: {reason}.", **details
            )
        elif why in get_args(WhyHeld):
            yield _("Held back, {n} in all: {keys}. Reason: {reason}.", **details)
        else:
            yield _("Left out of the plan, {n} in all: {keys}. Reason: {reason}.", **details)
    if repair.wrong_count is not None:
        yield _("--accept-losses {n} is not the number held back, so it released none.", n=repair.wrong_count)
    if repair.held_back:
        yield _(
            "left-out.csv lists what is held back. To repair all of it anyway, give --accept-losses {count}.",
            count=str(len(repair.held_back)),
        )


def origin_text(audit: Audit) -> list[str]:
    """Return a paragraph that says what the plan was made from, so that nobody runs it on something else."""
    repair = audit.repair
    if not repair.audited_at:
        return []
    index = _(
        "The audit of {name} was run on {time} ({zone}).",
        name=repair.index,
        time=repair.audited_at,
        zone=audit.timezone,
    )
    database = _("The database is {name}.", name=repair.database) if repair.database else ""
    return [f"{index} {database}".strip()]


def repair_sentences(audit: Audit) -> list[str]:
    """Return sentences that say which products the plan covers, and why it leaves the others."""
    if audit.is_partial:
        return [_("For a repair plan, audit the whole index.")]
    repair, sentences = audit.repair, []
    copied, deleted = audit.count_products(repair.copied_again), len(repair.deleted)
    if total := len(audit.damaged_products):
        covered = total - audit.count_products(repair.left)
        # "Covers 0" would contradict the list in reindex.txt, and a script that refuses to run covers nothing.
        if (covered or not repair.reindex) and not repair.triggers:
            sentences.append(_("The plan covers {n} of the {all} damaged products.", n=covered, all=total))
    if repair.is_by_own_code and repair.reindex:
        sentences.append(_("Have your own code index the products in reindex.txt again. There are {n}.", n=copied))
    elif copied:
        sentences.append(
            ngettext(
                "repair.sql makes the pipeline copy {n} product again.",
                "repair.sql makes the pipeline copy {n} products again.",
                copied,
            )
        )
    if repair.reindex and repair.is_by_own_code is None:
        sentences.append(_("If your own code writes the index, have it index the products in reindex.txt again."))
    if deleted:
        sentences.append(
            ngettext(
                "repair-deletes.ndjson deletes {n} document.", "repair-deletes.ndjson deletes {n} documents.", deleted
            )
        )
        sentences.append(_("undo.ndjson puts back what is deleted."))
    if repair.triggers:
        sentences.append(
            _(
                "repair.sql will refuse to run, because the table has triggers on UPDATE: {names}. If they do no harm, "
                "audit again with --with-triggers.",
                names=", ".join(repair.triggers),
            )
        )
    sentences += _left_texts(repair)
    if audit.mapping_differences:
        sentences.append(
            _(
                "The plan leaves out the field that differs in almost every product. Find out whether the pipeline "
                "converts it or another program writes it, since a full reload would overwrite it."
            )
        )
    if audit.rounded_fields:
        sentences.append(_("Copying again would not bring back the digits that a FLOAT lost."))
    return sentences or [_("No product is known to need a repair.")]


def clock_text(clock: EditClock) -> list[str]:
    """Return the sentences that go above an UPDATE: what it does, the zone that it assumes, and when it expires."""
    sentences = [
        _(
            "idlegap has not run this. Each UPDATE moves a product's edit time to now, so that the pipeline "
            "copies the product again. Fix the cause first, or the first of these products may fail again."
        ),
        _("Any other pipeline that reads this table will copy these products again too."),
        _("An UPDATE gives up if a row is locked. The script is safe to run again."),
    ]
    if clock.kind in ("zone", "server_zone"):
        sentences.append(_("The column is taken to be in this zone: {zone}.", zone=clock.zone or _("the server's own")))
    if clock.holds_until:
        sentences.append(
            _("From {time}, when the clocks change, this does nothing. Audit again then.", time=clock.holds_until)
        )
    return sentences
