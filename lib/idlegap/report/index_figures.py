"""Measures a period's figures for the search index."""

import math
import re
from datetime import timedelta

from idlegap.audit.result import Audit, Product
from idlegap.audit.values import is_a_price
from idlegap.core.case import Catalog
from idlegap.core.period import Period
from idlegap.report.later import last_moment_for
from idlegap.report.result import Damage, Harm, IndexFigures

SAME_AUDIT = timedelta(days=1)  # reads of the index this close together count as one audit
_STOCK = re.compile("stock|estoque|inventory|existencias")


def _is_by_a_failure(product: Product) -> bool | None:
    if product.reason is None:
        return False if product.state == "duplicated" else None  # a failed lookup makes no second document
    return product.reason in ("overwritten", "dropped")


def _key_of(product: Product) -> str:
    """Return the product's key, or its document's where the keys of several tables may overlap."""
    return product.key if product.table else product.product


def _harm(documents: list[Product]) -> Harm | None:
    """Return what the damaged fields mean for a customer, or None if they tell no more than the state."""
    if any(document.lacks_a_price and document.state == "broken" for document in documents):
        return "no_price"
    fields = [label for document in documents if document.state in ("broken", "stale") for label in document.fields]
    if any(map(is_a_price, fields)):
        return "wrong_price"
    return "wrong_stock" if documents[0].state == "stale" and any(map(_STOCK.search, fields)) else None


def _damage(documents: list[Product]) -> Damage:
    """Return one product's damage, given its damaged documents with the worst first."""
    worst = documents[0]
    if worst.reason == "foreign":  # nothing is known of such a document, so not even its id is published
        return Damage("", "", worst.state, None)
    earliest = min(documents, key=lambda document: document.since.timestamp() if document.since else math.inf)
    causes = [_is_by_a_failure(document) for document in documents]
    return Damage(
        key=_key_of(worst),
        name=worst.name,
        state=worst.state,
        since=earliest.since,
        by_a_failure=any(causes) or causes[0],
        since_is_a_bound=not earliest.since_is_exact,
        documents=tuple(document.key for document in documents if document.key != _key_of(worst)),
        harm=_harm(documents),
        reason=worst.reason,
        value=worst.value,
    )


def index_figures(audit: Audit | None, period: Period, catalog: Catalog) -> IndexFigures | None:
    """Return the audit's figures, or None if there is no audit that counts for this period.

    An audit counts if the index was read during the period or the next one, and at most a week after the period.
    """
    if audit is None:
        return None
    in_time = Period(period.start, last_moment_for(period))
    if audit.as_of and audit.as_of not in in_time:
        return None
    damaged = tuple(map(_damage, audit.damaged_products))
    waiting = {*audit.unconfirmed, *audit.keys("undecided")}
    is_late_enough = audit.as_of is not None and audit.as_of >= period.end - SAME_AUDIT
    blind_spots = 2 if "no_catalogue" in audit.cannot_know else int("no_variants" in audit.cannot_know)
    return IndexFigures(
        as_of=audit.as_of,
        checked=audit.checked,
        damaged=damaged,
        mapping_differences=len(audit.mapping_differences),
        is_whole=is_late_enough and not blind_spots,
        healed=audit.healed,
        rounded_fields=len(audit.rounded_fields | audit.truncated_fields),
        unconfirmed=tuple(dict.fromkeys(_key_of(product) for product in audit.products if product.key in waiting)),
        left_by_repair=audit.count_products(audit.repair.left),
        blind_spots=blind_spots,
        fields=len(audit.compared_fields) + len(catalog.ignore),
    )
