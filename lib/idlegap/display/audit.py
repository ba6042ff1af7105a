"""The sections of an audit."""

from collections import Counter
from collections.abc import Callable, Iterable

from idlegap.display import charts
from idlegap.display.blocks import Block, Chart, Verdict, grid, inputs_grid
from idlegap.display.language import _, ngettext
from idlegap.model.findings.audit import STATES, Audit, Reason, State


def state_name(state: State) -> str:
    return {
        "broken": _("Broken"),
        "stale": _("Stale"),
        "missing": _("Missing"),
        "orphaned": _("Orphaned"),
        "duplicated": _("Duplicated"),
        "hollow": _("Hollow"),
        "pending": _("Pending"),
    }[state]


def state_meaning(state: State) -> str:
    return {
        "broken": _("Shown without its variants"),
        "stale": _("Shown with wrong details"),
        "missing": _("Missing from search"),
        "orphaned": _("In search, not in the catalogue"),
        "duplicated": _("In search more than once"),
        "hollow": _("May have lost its variants"),
        "pending": _("Just edited; not yet copied"),
    }[state]


def _reason(reason: Reason | None) -> str | None:
    return (
        reason
        and {
            "overwritten": _("overwritten by a failed lookup"),
            "dropped": _("dropped after a failed lookup, and never fetched again"),
            "not_polled": _("edited with no failure logged: the watermark missed it"),
            "variant_only": _("only its variants differ, and no edit of the product carried them"),
            "deleted": _("deleted from the table"),
            "filtered_out": _("still in the table; the statement leaves it out"),
        }[reason]
    )


def summary(found: Audit) -> list[Block]:
    count = len(found.damaged)
    if count:
        verdict = Verdict(
            ngettext(
                "{n} product is damaged, of {all} checked.",
                "{n} products are damaged, of {all} checked.",
                count,
                all=found.checked,
            ),
            "bad",
        )
    elif found.mapping_differences:
        verdict = Verdict(_("The index differs from the catalogue in fields that almost every product has."), "bad")
    elif {"no_catalogue", "no_variants"} & set(found.cannot_know):
        verdict = Verdict(
            _("No damage shows in {all} products, but not everything could be checked.", all=found.checked), "unknown"
        )
    else:
        verdict = Verdict(_("No product is damaged, of {all} checked.", all=found.checked), "good")
    rows = ((state_name(state), len(keys), state_meaning(state)) for state in STATES if (keys := found.keys(state)))
    mapping = [
        _(
            "The field {field} differs in {n} products: likely a difference of mapping. Use rename or ignore if it "
            "is intended.",
            field=field,
            n=n,
        )
        for field, n in found.mapping_differences.items()
    ]
    return [verdict, *grid((_("State"), _("Products"), _("Meaning")), rows), *mapping]


def damage_chart(states: Iterable[State]) -> Chart | None:
    counts = Counter(states)
    if not counts:
        return None
    worst, most = counts.most_common(1)[0]
    title = _(
        "The commonest damage ({n} of {all}): {what}", n=most, all=counts.total(), what=state_meaning(worst).lower()
    )
    rows = {state_meaning(state): counts[state] for state in STATES if counts[state]}
    text = "; ".join(f"{name}: {count}" for name, count in rows.items())
    return Chart(
        title,
        f"{title}. {text}",
        lambda ax: charts.stacked(ax, list(rows), {"": list(rows.values())}),
        0.7 + 0.35 * len(rows),
    )


def products(found: Audit) -> list[Block]:
    rows = (
        (one.key, one.name, state_name(one.state), ", ".join(one.fields) or None, _reason(one.reason), one.since)
        for one in found.products[:30]
    )
    chart = damage_chart(one.state for one in found.damaged)
    headers = (_("Key"), _("Product"), _("State"), _("Fields"), _("Why"), _("Since"))
    return [*grid(headers, rows, len(found.products), most=30), *([chart] if chart else [])]


def limits(found: Audit) -> list[Block]:
    blind = {
        "no_catalogue": _(
            "Without a catalogue, stale, missing and orphaned products cannot be seen, nor whether a hollow one "
            "truly has no variants."
        ),
        "no_variants": _("No variants were given, so they were not compared."),
        "no_edit_times": _(
            "The catalogue has no edit times, so a product that was just edited counts as stale or missing."
        ),
        "no_read_time": _("The dump does not say when it was taken, so no product counts as pending. Give --as-of."),
    }
    moment = (
        [_("The index is as it was at {time} ({zone}).", time=found.as_of, zone=found.timezone)] if found.as_of else []
    )
    healed = _("Damage that a later edit has healed does not show here.")
    return [" ".join([*moment, *(blind[one] for one in found.cannot_know), healed])]


def next_step(found: Audit) -> list[Block]:
    if found.damaged:
        return [
            _(
                "Save a snapshot, since a repair erases the evidence. Then read and run the repair plan (--out "
                "writes it), and audit again."
            )
        ]
    return []


SECTIONS: dict[str, Callable[[Audit], list[Block]]] = {
    "summary": summary,
    "products": products,
    "limits": limits,
    "next_step": next_step,
    "inputs": lambda found: inputs_grid(found.inputs),
}
