"""Answers the page's question: which products?"""

from idlegap.core.display.blocks import Block, Claims
from idlegap.core.display.language import _, long_date, ngettext
from idlegap.report.page.claims import cite
from idlegap.report.page.product_tables import product_rows, product_table
from idlegap.report.page.words import the_period_before
from idlegap.report.result import Week

MOST_PRODUCTS = 12  # more would not leave the page on two sheets


def _check_date(week: Week) -> str:
    index = week.entry.index
    if index and index.as_of:
        return _("Search was checked on {day}.", day=long_date(index.as_of))
    return _("We do not know on which day search was checked.") if index else ""


def which_products(week: Week) -> list[Block]:
    """Return the table of the products that matter most, and a note on it."""
    rows = product_rows(week)
    if not rows:
        return []
    repaired = ngettext(
        "{n} product that was wrong {when} is right again.",
        "{n} products that were wrong {when} are right again.",
        len(week.repaired),
        when=the_period_before(week),
    )
    left_out = _("The table shows only some of the {all} products.", all=len(rows))
    notes = [
        *cite(week, "products", _check_date(week), repaired if week.repaired else ""),
        *cite(week, "product-list", left_out if len(rows) > MOST_PRODUCTS else ""),
    ]
    return [product_table(week, rows[:MOST_PRODUCTS]), Claims(notes, is_a_note=True)]
