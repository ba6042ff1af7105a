"""What holding an index against its catalogue shows."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, get_args

from idlegap.model.observations import Input

State = Literal["broken", "stale", "missing", "orphaned", "duplicated", "hollow", "pending"]
STATES: tuple[State, ...] = get_args(State)
Reason = Literal["overwritten", "dropped", "not_polled", "variant_only", "deleted", "filtered_out"]
Blindness = Literal["no_catalogue", "no_variants", "no_edit_times", "no_read_time"]


@dataclass(frozen=True, slots=True)
class Product:
    """A product whose document is not known to be sound."""

    key: str
    state: State
    name: str = ""
    fields: tuple[str, ...] = ()
    important: bool = False
    row_key: str | None = None  # the key in the table, where the document's id is made from it
    edited_at: datetime | None = None
    written_at: datetime | None = None
    is_behind: bool = False  # the document is absent, or older than the row
    reason: Reason | None = None
    since: datetime | None = None


@dataclass(frozen=True)
class Audit:
    timezone: str
    as_of: datetime | None
    checked: int
    products: tuple[Product, ...]  # the worst first
    mapping_differences: dict[str, int]
    cannot_know: tuple[Blindness, ...]
    inputs: tuple[Input, ...]
    healed: dict[str, str] = field(
        default_factory=dict
    )  # products that a failure hit and that are sound, with their names

    def keys(self, state: State) -> list[str]:
        return sorted((one.key for one in self.products if one.state == state), key=lambda key: (len(key), key))

    @property
    def damaged(self) -> tuple[Product, ...]:
        return tuple(one for one in self.products if one.state != "pending")

    @property
    def found_something(self) -> bool:
        return bool(self.damaged or self.mapping_differences)
