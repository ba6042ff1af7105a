"""The table of products that are wrong in search, and the evidence for the page's claims about them."""

from datetime import datetime

from idlegap.causes.display.words import sentence_case
from idlegap.core.display.blocks import Block, Grid, facts_grid, grid
from idlegap.core.display.language import N_, _, long_date, translate_case_text
from idlegap.report.page.counts import accepted_damage, by_problem, hit_and_healed
from idlegap.report.page.words import PROBLEMS, amount_text, time_in_words
from idlegap.report.result import HARMS, Damage, Harm, Week

MOST_IN_THE_EVIDENCE = 200  # damage.csv has them all
_HARM_WORDS: dict[Harm, str] = {
    "no_price": N_("No price"),
    "wrong_price": N_("Wrong price"),
    "not_found": N_("Cannot be found"),
    "wrong_stock": N_("Wrong stock"),
    "incomplete": N_("Details missing"),
    "withdrawn": N_("Listed, but not for sale"),
    "wrong_details": N_("Wrong details"),
    "twice": N_("Listed twice"),
}


def _label(key: str, name: str) -> str:
    return f"{name} ({key})" if name else key or _("Named only in the analysis")


def _why(damage: Damage, week: Week) -> str:
    """Return why a product is wrong, in a few words."""
    if damage.by_a_failure:
        all_dead = week.relevant_kinds and all(kind.dead_connection for kind in week.relevant_kinds)
        return _("This bug (closed connection)") if all_dead else _("A failed update")
    if week.is_an_accepted_risk(damage):
        return _("Missed edit (accepted risk)")
    match damage.reason:
        case "not_polled" | "variant_only" | "unwatched_table":
            return _("A change never reached search")
        case "deleted" | "not_deleted" | "deactivated" | "no_longer_made":
            return _("Withdrawn from the catalogue")
        case "rejected":
            return _("Search refused the update")
        case "stalled":
            return _("Updates were stuck")
    return _("Not known")


def _how_long(damage: Damage, until: datetime | None) -> str:
    if not (damage.since and until and until > damage.since):
        return _("Not known")
    time = time_in_words(until.timestamp() - damage.since.timestamp())
    return sentence_case(_("at least {time}", time=time)) if damage.since_is_a_bound else time


def _wrong_rows(week: Week) -> list[list[str]]:
    """Return a row for each wrong product: the most valuable first, or else the worst for customers."""
    index, new, rows = week.entry.index, set(week.newly_broken or ()), []
    damaged = index.damaged if index else ()
    for damage in sorted(damaged, key=lambda one: (-(one.value or 0), HARMS.index(one.what_customers_see))):
        harm = _(_HARM_WORDS[damage.what_customers_see])
        rows.append(
            [
                _label(damage.key, damage.name),
                _("{state} (new)", state=harm) if damage.key in new else harm,
                _why(damage, week),
                _how_long(damage, index.as_of if index else None),
                "–" if damage.value is None else amount_text(week, damage.value),
            ]
        )
    return rows


def _other_hit_rows(week: Week) -> list[list[str]]:
    """Return a row for each product whose update failed in the period, and that is not listed as wrong."""
    logs, index = week.entry.logs, week.entry.index
    listed = {damage.key for damage in index.damaged if damage.key} if index else set()
    rows = []
    for hit in logs.hits if logs else ():
        if hit.is_repeat or hit.key in listed:
            continue
        listed |= {hit.key} if hit.key else set()
        state = _("Right again") if index and hit.key in index.healed else _("Not known")
        failed = _("Its update failed on {day}", day=long_date(hit.time))
        rows.append([_label(hit.key or "", week.names.get(hit.key or "", "")), state, failed, "–", "–"])
    return rows


def product_rows(week: Week) -> list[list[str]]:
    """Return the rows of the wrong products, and then of the others that were hit. A service has none."""
    return [] if week.is_of_a_service else [*_wrong_rows(week), *_other_hit_rows(week)]


def product_table(week: Week, rows: list[list[str]]) -> Grid:
    """Return the table of these rows, without its empty columns."""
    value = sentence_case(translate_case_text(week.value_name))
    headers = [_("Product (code)"), _("What customers see"), _("Why"), _("For how long"), value]
    columns = [column for column in range(len(headers)) if any(row[column] != "–" for row in rows)]
    cells = [[row[column] for column in columns] for row in rows]
    amounts = [len(columns) - 1] if len(headers) - 1 in columns else []
    return Grid([headers[column] for column in columns], cells, amounts=amounts)


def long_list(week: Week) -> list[Block]:
    rows = product_rows(week)
    return [*facts_grid([(_("Products"), len(rows))]), product_table(week, rows[:MOST_IN_THE_EVIDENCE])] if rows else []


def totals(week: Week) -> list[Block]:
    """Return the wrong products by their problem and their cause, and the check's other figures."""
    index = week.entry.index
    if index is None:
        return []
    every, own = by_problem(index.damaged), by_problem(index.by_the_bug)
    rows = [(sentence_case(_(words)), own[name], every[name]) for name, words in PROBLEMS.items() if every[name]]
    rows.append((_("In all"), own.total(), every.total()))
    headers = (_("Products wrong in search"), _("Left wrong by this bug"), _("Wrong for other reasons"), _("In all"))
    hit, healed = hit_and_healed(week)
    facts = [
        (_("Search was checked on"), index.as_of and long_date(index.as_of)),
        (_("Products checked"), index.checked),
        (sentence_case(translate_case_text(week.value_name)), index.value and amount_text(week, index.value)),
        (_("Right again since the check before"), len(week.repaired) or None),
        (_("Ever damaged by this bug"), hit or None),
        (_("Right again"), healed if hit else None),
        (_("Just edited; not yet copied"), len(index.unconfirmed) or None),
    ]
    return [*grid(headers, ((name, bug, both - bug, both) for name, bug, both in rows)), *facts_grid(facts)]


def repair(week: Week) -> list[Block]:
    index = week.entry.index
    if index is None:
        return []
    covered = None if index.left_by_repair is None else len(index.damaged) - index.left_by_repair
    return facts_grid(
        [
            (_("Products wrong in search"), len(index.damaged)),
            (_("Corrected by the prepared repair"), covered),
            (_("Explained by neither this bug nor an accepted risk"), len(week.other_damage)),
            (_("Missed edit (accepted risk)"), accepted_damage(week) or None),
        ]
    )
