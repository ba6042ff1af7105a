"""The page's table of products that are wrong in search, or whose update failed."""

from datetime import datetime

from idlegap.causes.display.words import sentence_case
from idlegap.core.display.blocks import Block, Claims, Grid, Heading
from idlegap.core.display.language import N_, _, long_date, ngettext, translate_case_text
from idlegap.report.page.customers import amount_text, check_date
from idlegap.report.page.links import cite
from idlegap.report.page.words import the_period_before, time_in_words
from idlegap.report.result import HARMS, Damage, Harm, Week

MOST_PRODUCTS = 12  # more would not leave the page on two sheets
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
        return _("The closed connection") if all_dead else _("A failed update")
    is_accepted = any(risk.topic == "watermark" for risk in week.accepted)
    match damage.reason:
        case "not_polled" if is_accepted and week.missed_by_polling(damage.key):
            return _("Missed edit (accepted risk)")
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


def products(week: Week) -> list[Block]:
    """Return the section on products. A report on a service has none."""
    wrong_rows = _wrong_rows(week)
    rows = [] if week.is_of_a_service else [*wrong_rows, *_other_hit_rows(week)]
    if not rows:
        return []
    headers = [
        _("Product (code)"),
        _("What customers see"),
        _("Why"),
        _("For how long"),
        sentence_case(translate_case_text(week.value_name)),
    ]
    columns = [column for column in range(len(headers)) if any(row[column] != "–" for row in rows)]
    shown = [[row[column] for column in columns] for row in rows[:MOST_PRODUCTS]]
    hidden = len(rows) - len(shown)
    if len(wrong_rows) > MOST_PRODUCTS:
        left_out = _("The table shows {n} of the {all} affected products.", n=MOST_PRODUCTS, all=len(wrong_rows))
    else:
        left_out = ngettext(
            "The update of {n} more product failed.", "The updates of {n} more products failed.", hidden
        )
    repaired = ngettext(
        "{n} product that was wrong {when} is right again.",
        "{n} products that were wrong {when} are right again.",
        len(week.repaired),
        when=the_period_before(week),
    )
    notes = cite(week, "products", check_date(week), repaired if week.repaired else "", left_out if hidden else "")
    table = Grid([headers[column] for column in columns], shown)
    return [Heading(_("Which products?")), table, Claims(notes, is_a_note=True)]
