"""The result of comparing an index with its catalogue."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Literal, get_args

import msgspec

from idlegap.core.inputs import Input
from idlegap.core.status import Status, Unchecked, status_of

# `display.state_meaning` and `display.reason_text` say what each state and each reason means.
State = Literal["broken", "stale", "missing", "orphaned", "duplicated", "hollow", "pending", "undecided"]
STATES: tuple[State, ...] = get_args(State)
Reason = Literal[
    "overwritten", "dropped", "rejected", "stalled", "not_polled", "variant_only", "unwatched_table",
    "deleted", "not_deleted", "deactivated", "filtered_out", "foreign", "no_longer_made",
]  # fmt: skip
# What the audit was not given, and so could not check.
MissingInput = Literal["no_catalogue", "no_variants", "no_edit_times", "no_read_time"]
# Why no UPDATE can be written to make the poller copy products again.
NoPlan = Literal[
    "no_database", "no_table", "not_an_edit_time", "unknown_type", "unknown_zone", "ahead", "only_creates", "limit",
    "margin", "unordered_aggregate", "grouped_rows", "error",
]  # fmt: skip
# Why the plan holds a document back. The user may accept each of these risks.
WhyHeld = Literal[
    "would_lose", "newer_than_rows", "older_database", "too_many_deletes", "cannot_undo", "undated", "other_indexes",
    "filtered_alias", "two_sources", "unknown_id", "several_rows", "taken_over", "other_inputs", "better_than_new",
]  # fmt: skip
# Why the repair plan leaves a damaged document out.
WhyLeft = Literal[
    WhyHeld, "no_plan", "not_polled", "not_read", "would_duplicate", "duplicated", "two_indexes", "filtered_out",
    "has_a_leftover", "not_replaced", "foreign", "not_confirmed", "other_writers", "no_sequence_number",
]  # fmt: skip


class Product(msgspec.Struct, frozen=True, gc=False):  # far quicker to make and to copy than a dataclass
    """A document that is damaged, or is not known to be correct, and the product that it is for."""

    key: str  # the document's
    state: State
    name: str = ""
    fields: tuple[str, ...] = ()  # the fields that differ
    important: bool = False  # broken, missing, or stale in a lookup or in a field listed as important
    row_key: str | None = None  # the key of the product's row, where that is known
    edited_at: datetime | None = None  # the row's edit time
    written_at: datetime | None = None  # the document's @timestamp
    is_behind: bool = False  # the document is absent, or older than the row
    reason: Reason | None = None
    since: datetime | None = None  # when the damage began
    detail: str = ""  # more about the reason: the unwatched tables, or the index's message for a rejection
    product: str = ""  # `row_key`, or else `key`. One product may have many documents.
    table: str = ""  # set only if the index is filled from several tables, whose keys may overlap
    since_is_exact: bool = False  # if False, the product has been wrong at least since `since`
    empty_fields: tuple[str, ...] = ()  # the prices and lists among `fields` that the document lacks
    lacks_a_price: bool = False  # one of the empty fields is a price, or should hold one
    value: float | None = None  # from the column that `[value]` names

    @property
    def identity(self) -> tuple[str, str]:
        """What the documents of one product have in common."""
        return self.table, self.row_key or self.product or self.key


@dataclass(frozen=True)
class Repair:
    """What the plan does for each damaged document, by key."""

    copied_again: tuple[str, ...] = ()
    deleted: tuple[str, ...] = ()
    left: dict[str, WhyLeft] = field(default_factory=dict)
    no_plan: NoPlan | None = None
    problem: str = ""  # more about `no_plan`: the error's message, or the watched column
    reindex: tuple[str, ...] = ()  # the products that must be indexed again, by whatever writes the index
    is_by_own_code: bool | None = None  # the shop's own code writes the index, so no UPDATE helps; None if not known
    losses: dict[str, tuple[str, ...]] = field(default_factory=dict)  # the fields that a copy would remove, by key
    wrong_count: int | None = None  # the number of losses that the user accepted, if it is not the number held back
    triggers: tuple[str, ...] = ()  # those that would make repair.sql refuse to run, as far as the audit can see
    database: str = ""  # the names of what was audited, without any login
    index: str = ""
    audited_at: datetime | None = field(default=None, compare=False)

    @property
    def held_back(self) -> list[str]:
        """The keys of the documents that the plan would cover if the user accepted the risk."""
        return [key for key, why in self.left.items() if why in get_args(WhyHeld)]


@dataclass(frozen=True)
class Audit:
    """Which products an index has wrong, why, and what could not be checked."""

    timezone: str
    as_of: datetime | None  # the time that the index's contents are from
    checked: int  # the number of products
    products: tuple[Product, ...]  # the worst first
    mapping_differences: dict[str, int]  # fields that one conversion explains, with the number of products
    cannot_know: tuple[MissingInput, ...]
    inputs: tuple[Input, ...]
    compared_fields: tuple[str, ...]
    rounded_fields: dict[str, tuple[str, ...]]  # FLOAT fields that lost digits, with the keys of the products affected
    unchecked_fields: tuple[str, ...] = ()  # fields whose correct value cannot be worked out
    numbers_held_as_text: tuple[str, ...] = ()  # fields that differ as text, but may be equal as numbers
    remarks: tuple[Unchecked, ...] = ()
    repair: Repair = field(default_factory=Repair)
    # The key and name of each product that had a failed lookup, but whose document is correct.
    healed: dict[str, str] = field(default_factory=dict)
    healed_by: dict[str, datetime] = field(default_factory=dict)  # when each of those was last written
    documents_checked: int = 0
    unconfirmed: tuple[str, ...] = ()  # pending or undecided products that differ in more than the edit time
    truncated_fields: dict[str, int] = field(
        default_factory=dict
    )  # mapped as integers; how many documents lose decimals
    other_documents: tuple[str, ...] = ()  # as "index/id": those that are no products, and were left out of the audit
    is_partial: bool = False  # only some products were checked, and there is no repair plan
    since: datetime | None = None  # those that were edited or written since then, among others

    def keys(self, state: State) -> list[str]:
        """Return the keys of the products in this state. Shorter keys come first, so "9" precedes "10"."""
        return sorted(
            (product.key for product in self.products if product.state == state), key=lambda key: (len(key), key)
        )

    @cached_property
    def damaged(self) -> tuple[Product, ...]:
        """The documents that are known to be damaged, which excludes pending and undecided ones."""
        return tuple(product for product in self.products if product.state not in ("pending", "undecided"))

    @cached_property
    def damaged_products(self) -> list[list[Product]]:
        """The damaged documents, grouped by product, with the worst product and its worst document first."""
        groups: dict[tuple[str, str], list[Product]] = {}
        for document in self.damaged:
            groups.setdefault(document.identity, []).append(document)
        return list(groups.values())

    def count_products(self, keys: Collection[str]) -> int:
        """Return how many products the documents with these keys are for."""
        wanted = set(keys)
        return len({product.identity for product in self.products if product.key in wanted})

    @property
    def found_something(self) -> bool:
        return bool(self.damaged or self.mapping_differences or self.rounded_fields or self.truncated_fields)

    @property
    def unchecked(self) -> tuple[Unchecked, ...]:
        """Everything that the audit could not check or decide."""
        undecided = self.keys("undecided")
        counts = (
            Unchecked("undecided", amount=self.count_products(undecided)),
            Unchecked("pending", amount=self.count_products(set(self.unconfirmed) - set(undecided))),
        )
        return *(count for count in counts if count.amount), *map(Unchecked, self.cannot_know), *self.remarks

    @property
    def status(self) -> Status:
        return status_of(self.found_something, self.unchecked)
