"""The sections in which an audit is shown."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any

from idlegap.audit.repair.display import origin_text, repair_sentences
from idlegap.audit.result import STATES, Audit, Product, Reason, State
from idlegap.audit.values import is_a_price
from idlegap.compare.display import other_reading
from idlegap.compare.result import OtherReading
from idlegap.core.display import charts
from idlegap.core.display.as_json import json_members
from idlegap.core.display.blocks import Block, Chart, Verdict, grid, inputs_grid
from idlegap.core.display.language import _, ngettext, shown
from idlegap.core.display.unchecked import brief_unchecked, unchecked_blocks
from idlegap.core.notebook_terms import option

MOST_PRODUCTS, MOST_KINDS = 30, 8  # damage.csv has them all
NEARLY_ALL, FEWEST_FOR_A_PATTERN = 0.8, 5  # leaves room for missing documents; fewer products show no pattern


def state_name(state: State) -> str:
    return {
        "broken": _("Broken"),
        "stale": _("Stale"),
        "missing": _("Missing"),
        "orphaned": _("Orphaned"),
        "duplicated": _("Duplicated"),
        "hollow": _("Hollow"),
        "pending": _("Pending"),
        "undecided": _("Undecided"),
    }[state]


def state_meaning(state: State) -> str:
    """Return what a state means to someone who searches the shop."""
    return {
        "broken": _("Shown without a price or variants"),
        "stale": _("Shown with wrong details"),
        "missing": _("missing from search").capitalize(),
        "orphaned": _("In search, not in the catalogue"),
        "duplicated": _("In search more than once"),
        "hollow": _("May have lost its variants"),
        "pending": _("Just edited; not yet copied"),
        "undecided": _("Lost, or newer than the dump"),
    }[state]


def reason_text(state: State, reason: Reason | None, detail: str) -> str | None:
    """Return why a product is damaged, in words, or None if it is only pending or undecided."""
    if state in ("pending", "undecided"):
        return None
    unwatched = _("{tables} was edited, and the pipeline does not watch that table", tables=detail)
    of_variants = _("its variants were edited, but the product was not copied again")
    return {
        None: _("not known"),
        "overwritten": _("overwritten by a failed lookup"),
        "dropped": _("dropped after a failed lookup, and never fetched again"),
        "rejected": _("the index refused it: {reason}", reason=detail),
        "stalled": _("edited while the polls are failing"),
        "not_polled": _("it was edited, but the pipeline never read the edit"),
        "variant_only": unwatched if detail else of_variants,
        "unwatched_table": unwatched,
        "deleted": _("the table has no row for it"),
        "not_deleted": _("the pipeline should have deleted it"),
        "deactivated": _("switched off in the table, but not deleted from the index"),
        "filtered_out": _("still in the table, but not among the expected documents"),
        "no_longer_made": _("the product no longer has this document, and nothing deletes it"),
        "foreign": _("unlike this catalogue's documents; it may be something else"),
    }[reason]


def _headline(audit: Audit) -> str:
    if len(audit.damaged_products) > audit.checked:  # some are in the index alone
        return _(
            "Damaged products in the index: {n}. The catalogue has only {all}.",
            n=len(audit.damaged_products),
            all=audit.checked,
        )
    if audit.damaged:
        products = ngettext(
            "{n} product is damaged, of {all} checked.",
            "{n} products are damaged, of {all} checked.",
            len(audit.damaged_products),
            all=audit.checked,
        )
        if audit.documents_checked > audit.checked:
            documents = ngettext("{n} document is affected.", "{n} documents are affected.", len(audit.damaged))
            return f"{products} {documents}"
        return products
    if audit.mapping_differences:
        return _("The index differs from the catalogue in fields that almost every product has.")
    if audit.rounded_fields or audit.truncated_fields:
        return _("The index holds rounded values of some products.")
    if audit.status == "not_proved":
        return _("No damage is shown in {all} products, but not everything could be checked.", all=audit.checked)
    return _("No product is damaged, of {all} checked.", all=audit.checked)


def _scope(audit: Audit) -> list[str]:
    """Say what an audit of only some products cannot see."""
    if audit.since:
        return [
            _(
                "This covers what was edited or written since {time}. It cannot see older damage, or deleted rows.",
                time=audit.since,
            )
        ]
    return [_("This covers only the named products.")] if audit.is_partial else []


def _fields_wrong_everywhere(audit: Audit) -> list[str]:
    """Point out a field that differs in nearly every document, since the index may never have been meant to hold it."""
    counts = Counter(label for document in audit.damaged for label in document.fields)
    fewest = max(NEARLY_ALL * audit.documents_checked, FEWEST_FOR_A_PATTERN)
    return [
        _(
            "The field {field} differs in nearly every product. If the index is not meant to hold it, give {option}.",
            field=label,
            option=option("--ignore", label),
        )
        for label, count in counts.items()
        if count >= fewest and not is_a_price(label)
    ]


def _about_fields(audit: Audit) -> list[Block]:
    """Return what is wrong with whole fields, as opposed to single products."""
    mapping = [
        _(
            "The field {field} differs in {n} products, always in the same way, such as by its name, unit or "
            "time zone. If that is intended, give --rename for a name, --db-tz for a time zone, or else --ignore. "
            "That includes a field that the mapping leaves out of _source.",
            field=field,
            n=n,
        )
        for field, n in audit.mapping_differences.items()
    ]
    rounded = [
        _(
            "The field {field} is a FLOAT that reached the index with only six digits, which changes it in {n} "
            "products, such as {key}. Make the column DECIMAL, or CAST it in the statement.",
            field=field,
            n=len(keys),
            key=keys[0],
        )
        for field, keys in audit.rounded_fields.items()
    ]
    truncated = [
        _(
            "The index maps {field} as a whole number, so searches and filters miss its decimals in {n} documents. "
            "Map it as scaled_float or double, and reindex.",
            field=field,
            n=n,
        )
        for field, n in audit.truncated_fields.items()
    ]
    as_text = (other_reading(OtherReading("--numbers", field)) for field in audit.numbers_held_as_text)
    return [*_fields_wrong_everywhere(audit), *mapping, *rounded, *truncated, *as_text]


def summary(audit: Audit) -> list[Block]:
    rows = (
        (state_name(state), audit.count_products(keys), state_meaning(state))
        for state in STATES
        if (keys := audit.keys(state))
    )
    return [
        Verdict(" ".join([_headline(audit), *_scope(audit)]), audit.status),
        *grid((_("State"), _("Products"), _("Meaning")), rows),
        *origin_text(audit),
        *_about_fields(audit),
        *unchecked_blocks(audit.unchecked),
    ]


def brief(audit: Audit) -> list[Block]:
    """Return the damage by kind, what was not checked, and what the plan does. It fits on one screen."""
    keys: dict[tuple[State, str | None], list[str]] = defaultdict(list)
    for item in audit.products:
        keys[item.state, reason_text(item.state, item.reason, item.detail)].append(item.key)
    rows = ((state_meaning(state), audit.count_products(own), own[0], reason) for (state, reason), own in keys.items())
    return [
        Verdict(" ".join([_headline(audit), *_scope(audit), *origin_text(audit)]), audit.status),
        *grid((_("What is wrong"), _("Products"), _("Example"), _("Why")), rows, most=MOST_KINDS),
        *_about_fields(audit),
        *brief_unchecked(audit.unchecked),
        " ".join(repair_sentences(audit)) if audit.damaged else "",
        _("Next step: {step}", step=step) if (step := _how_to_repair(audit)) else "",
    ]


def damage_chart(states: Iterable[State]) -> Chart | None:
    """Return a bar chart of the number of products in each state, or None if there are none."""
    counts = Counter(states)
    if not counts:
        return None
    commonest, its_count = counts.most_common(1)[0]
    title = _(
        "The commonest damage ({n} of {all}): {what}",
        n=its_count,
        all=counts.total(),
        what=state_meaning(commonest).lower(),
    )
    rows = {state_meaning(state): counts[state] for state in STATES if counts[state]}
    text = "; ".join(f"{name}: {count}" for name, count in rows.items())
    return Chart(
        title,
        f"{title}. {text}",
        lambda ax: charts.stacked(ax, list(rows), {"": list(rows.values())}, _("Products")),
        0.9 + 0.35 * len(rows),
    )


def since_text(product: Product) -> str | None:
    if product.since is None:
        return None
    return shown(product.since) if product.since_is_exact else _("{time} or earlier", time=product.since)


def products(audit: Audit) -> list[Block]:
    """Return a table with a row for each product. Its documents share a row if the same is wrong with them."""
    groups: dict[tuple[Any, ...], list[Product]] = defaultdict(list)
    for item in audit.products:
        groups[item.identity, item.state, item.reason].append(item)
    has_many_documents = audit.documents_checked > audit.checked
    rows = (
        (
            first.product if has_many_documents else first.key,
            first.name,
            *([1 + len(others)] if has_many_documents else []),
            state_name(first.state),
            ", ".join(dict.fromkeys(label for item in (first, *others) for label in item.fields)) or None,
            reason_text(first.state, first.reason, first.detail),
            since_text(first),
        )
        for first, *others in islice(groups.values(), MOST_PRODUCTS)
    )
    headers = [_("Key"), _("Product"), _("State"), _("Fields"), _("Why"), _("Wrong since")]
    if has_many_documents:
        headers.insert(2, _("Documents"))
    chart = damage_chart(documents[0].state for documents in audit.damaged_products)
    return [*grid(headers, rows, len(groups), most=MOST_PRODUCTS), *([chart] if chart else [])]


def healed(audit: Audit) -> list[Block]:
    """Return a table of the products that a failed lookup hit, and that a later write put right."""
    rows = ((key, name, audit.healed_by.get(key)) for key, name in audit.healed.items())
    return grid((_("Damaged earlier, now correct"), _("Product"), _("Healed no later than")), rows, most=MOST_PRODUCTS)


def limits(audit: Audit) -> list[Block]:
    """Return the section on what the audit covers: the time of the index, and the fields compared."""
    sentences = []
    if audit.as_of and "no_read_time" in audit.cannot_know:
        sentences.append(
            _("The dump's newest document is from {time} ({zone}).", time=audit.as_of, zone=audit.timezone)
        )
    elif audit.as_of:
        sentences.append(_("The index is as it was at {time} ({zone}).", time=audit.as_of, zone=audit.timezone))
    if audit.compared_fields:
        sentences.append(_("Fields compared: {names}.", names=", ".join(audit.compared_fields)))
    sentences.append(_("Damage that a later edit has healed shows only where the logs name its failure."))
    return [" ".join(sentences)]


def _how_to_repair(audit: Audit) -> str:
    steps = _(
        "Save a snapshot, since a repair erases the evidence. Then read and run the repair plan (--out writes it), and "
        "audit again with --wait."
    )
    return steps if audit.repair.copied_again or audit.repair.deleted else ""


def next_step(audit: Audit) -> list[Block]:
    return [*repair_sentences(audit), _how_to_repair(audit)] if audit.damaged else []


SECTIONS: dict[str, Callable[[Audit], list[Block]]] = {
    "summary": summary,
    "products": products,
    "healed": healed,
    "limits": limits,
    "next_step": next_step,
    "inputs": lambda audit: inputs_grid(audit.inputs),
}


def audit_json(audit: Audit) -> dict[str, Any]:
    """Return the audit as JSON, with a list of keys for each state."""
    return {state: audit.keys(state) for state in STATES} | json_members(audit)
