"""Decides what a repair does for each damaged document, and why it leaves the others.

Nothing is changed on a guess. A delete needs the pipeline's proof or the user's word, and a copy may lose nothing.
"""

from collections.abc import Collection
from dataclasses import replace
from typing import get_args

from idlegap.audit.audited import Audited
from idlegap.audit.classifier import Classifier
from idlegap.audit.product_tables import ProductTables
from idlegap.audit.repair.copies import Risk, keys_of_several_rows, risks_of_copying
from idlegap.audit.repair.deletes import held_deletes, keys_with_sequence_numbers, why_not_deleted
from idlegap.audit.repair.losses import Losses
from idlegap.audit.repair.moves import lost_with, old_documents
from idlegap.audit.repair.side_effects import SideEffects, side_effects
from idlegap.audit.repair.updates import Consent, NoUpdateError, Update, rows_to_move, update_for
from idlegap.audit.result import Audit, Product, Repair, WhyHeld, WhyLeft
from idlegap.core.case import Case
from idlegap.io.tables.pieces import any_contains

_FIXED_BY_A_COPY = ("broken", "stale", "missing", "hollow")
_NOT_ITS_OWN = ("taken_over", "several_rows")  # a copy would put another product in such a document


def _worst(risks: list[Risk]) -> WhyLeft:
    """Return the reason to give. One that the user cannot accept comes first."""
    return min((risk.why for risk in risks), key=lambda why: why in get_args(WhyHeld))


def _copied_with(
    unsafe: dict[str, WhyLeft], copies: list[Product], effects: SideEffects, left: Collection[str]
) -> dict[str, WhyLeft]:
    """Return the other copies that would write one of the unsafe documents too, each with that one's reason."""
    by_product = {one.identity: unsafe[one.key] for one in copies if one.key in unsafe}
    reasons = {one.key: by_product[one.identity] for one in copies if one.identity in by_product}
    reasons |= {key: unsafe[other] for key, others in effects.others.items() for other in others & unsafe.keys()}
    return {key: why for key, why in reasons.items() if key not in left}


def _unsafe(audited: Audited, moves: dict[str, set[str]], effects: SideEffects, classifier: Classifier) -> Repair:
    """Return a plan that has only the documents which cannot safely be copied or deleted."""
    audit = audited.finding
    if any(item.what == "two_indexes" for item in audit.remarks):
        return Repair(left={product.key: "two_indexes" for product in audit.damaged})
    left: dict[str, WhyLeft] = dict.fromkeys(audit.keys("duplicated"), "duplicated")
    orphans = [product for product in audit.damaged if product.state == "orphaned"]
    left |= {orphan.key: why for orphan in orphans if (why := why_not_deleted(orphan, classifier.settings))}
    to_copy = [product for product in audit.damaged if product.state in _FIXED_BY_A_COPY]
    can_compare = to_copy and audited.expected.sources
    risks = risks_of_copying(to_copy, moves, effects, audited, classifier) if can_compare else {}
    is_behind = any(risk.why == "newer_than_rows" for its_risks in risks.values() for risk in its_risks)
    left |= held_deletes([orphan for orphan in orphans if orphan.key not in left], audited, classifier, is_behind)
    # Where the new document is missing, the check of its copy covers the old one.
    deletes = {orphan.key for orphan in orphans}.difference(left, *moves.values())
    with_deletes = lost_with(deletes, audited, Losses(audited.expected, audited.mapping, classifier.settings))
    left |= dict.fromkeys(with_deletes, "better_than_new")
    left |= {key: _worst(its_risks) for key, its_risks in risks.items() if its_risks}
    if audited.expected.sources:
        left |= {key: "taken_over" for key in audited.taken_over if key not in left}
        others = [product.key for product in audit.damaged if product.key not in left]
        left |= dict.fromkeys(keys_of_several_rows(others, audited), "several_rows")
        left |= _copied_with({key: why for key, why in left.items() if why in _NOT_ITS_OWN}, to_copy, effects, left)
    losses = {
        key: sorted({name for risk in its_risks for name in risk.lost_fields}) for key, its_risks in risks.items()
    }
    return Repair(left=left, losses={key: tuple(names) for key, names in losses.items() if names} | with_deletes)


def _with_moves_whole(repair: Repair, moves: dict[str, set[str]], effects: SideEffects, audit: Audit) -> Repair:
    """Leave out the copy of a moved product unless its old document goes, and the delete unless the copy is made."""
    left, copies = dict(repair.left), [one for one in audit.damaged if one.state in _FIXED_BY_A_COPY]
    staying = {*left, *(one.key for one in audit.products if one.state == "pending" and not one.edited_at)}
    stuck: dict[str, WhyLeft] = {new: "has_a_leftover" for new, old in moves.items() if not staying.isdisjoint(old)}
    left |= _copied_with(stuck, copies, effects, left)
    for new, old in moves.items():
        if new in left or repair.triggers:
            left |= {key: "not_replaced" for key in old if key not in left}
    return replace(repair, left=left)


def _is_by_own_code(audited: Audited, case: Case) -> bool | None:
    """Return whether the shop's own code writes the index, or None if that code and a poller both may."""
    pollers = [source.poller for source in audited.expected.sources]
    if pollers and audited.expected.is_complete:
        return None in pollers
    has_signs_of_a_poller = (
        case.pipeline.paths
        or case.catalog.table
        or any(poller and poller.has_watermark for poller in pollers)
        or any_contains(audited.partitions.all_indexed, "source", ['"@timestamp"', '"@version"'])
    )
    return None if has_signs_of_a_poller else True


def _with_updates(
    repair: Repair, copies: list[Product], audited: Audited, tables: ProductTables, consent: Consent
) -> tuple[Repair, list[Update]]:
    """Return the plan without the copies that no UPDATE can bring about, and the UPDATEs for the others."""
    by_source = rows_to_move([product.key for product in copies], audited)
    if not by_source:  # there is no catalogue
        left: dict[str, WhyLeft] = {product.key: "no_plan" for product in copies}
        return replace(repair, left=repair.left | left, no_plan="no_database"), []
    left, updates = {}, []
    for number, rows in by_source.items():
        try:
            update = update_for(number, {row_key for _, row_key in rows if row_key}, audited, tables, consent)
        except NoUpdateError as refusal:
            repair = replace(repair, no_plan=refusal.why, problem=refusal.problem)
            left |= {key: "no_plan" for key, _ in rows}
        else:
            updates.append(update)
            left |= {key: "not_polled" for key, row_key in rows if row_key not in update.row_keys}
    triggers = tuple(dict.fromkeys(name for update in updates for name in update.triggers))
    repair = replace(repair, left=repair.left | left, triggers=triggers)
    return repair, [update for update in updates if update.statements]


def with_repair(
    audited: Audited, tables: ProductTables, classifier: Classifier, consent: Consent
) -> tuple[Audit, list[Update]]:
    """Return the audit with its repair plan, and the UPDATE statements of that plan."""
    audit, queries, updates = audited.finding, tables.queries, list[Update]()
    if not audit.damaged:
        return audit, updates
    moves, is_by_own_code = old_documents(audited), _is_by_own_code(audited, queries.case)
    to_copy = [product for product in audit.damaged if product.state in _FIXED_BY_A_COPY]
    effects = SideEffects()
    if to_copy and queries.case.database.url and not is_by_own_code:
        effects = side_effects([product.key for product in to_copy], audited, tables, consent)
    repair = _unsafe(audited, moves, effects, classifier)
    if consent.accept_losses == len(held_back := set(repair.held_back)):
        repair = replace(repair, left={key: why for key, why in repair.left.items() if key not in held_back})
    elif held_back:
        repair = replace(repair, wrong_count=consent.accept_losses)
    orphans = [key for key in audit.keys("orphaned") if key not in repair.left]
    deleted = keys_with_sequence_numbers(orphans, audited.partitions)
    repair = replace(repair, left=repair.left | {key: "no_sequence_number" for key in orphans if key not in deleted})
    repair = _with_moves_whole(repair, moves, effects, audit)
    copies = [product for product in to_copy if product.key not in repair.left]
    if copies and not is_by_own_code:
        repair, updates = _with_updates(repair, copies, audited, tables, consent)
        repair = _with_moves_whole(repair, moves, effects, audit)
    repair = replace(
        repair,
        copied_again=tuple(product.key for product in copies if product.key not in repair.left),
        deleted=tuple(key for key in orphans if key not in repair.left),
        reindex=tuple(dict.fromkeys(product.row_key or product.key for product in copies)),
        is_by_own_code=is_by_own_code,
        database=queries.database_name,
        index=audited.index_name,
        audited_at=classifier.now.astimezone(queries.case.zone),
    )
    return replace(audit, repair=repair), updates
