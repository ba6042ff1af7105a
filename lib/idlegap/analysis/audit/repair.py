"""Which damaged products a repair can mend, and which it leaves."""

from collections.abc import Collection

from idlegap.model.findings.audit import Audit, NoPlan, Product, Repair, WhyLeft

_MENDED_BY_A_COPY = ("broken", "stale", "missing", "hollow")


def needs_a_copy(found: Audit) -> list[Product]:
    return [product for product in found.damaged if product.state in _MENDED_BY_A_COPY]


def _why_left(product: Product) -> WhyLeft:
    if product.state in _MENDED_BY_A_COPY:
        return "no_plan"
    if product.state == "duplicated":
        return "duplicated"
    if product.reason == "filtered_out":
        return "filtered_out"
    return "foreign" if product.reason == "foreign" else "not_confirmed"


def plan_repair(found: Audit, deletable: Collection[str], no_plan: NoPlan | None, problem: str) -> Repair:
    """`deletable` has the keys of documents whose index and id are known."""
    copied = [] if no_plan else [product.key for product in needs_a_copy(found)]
    deleted = [product.key for product in found.damaged if product.reason == "deleted" and product.key in deletable]
    covered = {*copied, *deleted}
    left = {product.key: _why_left(product) for product in found.damaged if product.key not in covered}
    return Repair(tuple(copied), tuple(deleted), left, no_plan if needs_a_copy(found) else None, problem)
