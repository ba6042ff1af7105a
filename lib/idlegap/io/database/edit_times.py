"""The edit-time column, such as `updated_at`: what the database reports about it, and which clock it follows."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

LOCK_WAIT_SECONDS = 1  # a repair gives up on a locked row after this, and so frees the rows that it has locked itself
# The error with which a repair script refuses to run. It has no comma or quote, since those would cut it short.
HAS_A_TRIGGER = (
    "Nothing was changed: the table has a trigger on UPDATE. To let it fire audit again with --with-triggers"
)


@dataclass(frozen=True)
class EditColumn:
    """What the database reports about an edit-time column."""

    # The type, in MySQL's terms: "timestamp" is an instant, "datetime" has no zone, and "generated" cannot be set.
    declared: str  # empty for SQLite, where any column can hold any type
    is_stamped_by_server: bool  # ON UPDATE CURRENT_TIMESTAMP
    newest: dict[str, str]  # the latest values as text, by the key of their row
    now: datetime
    session_offset: timedelta  # the UTC offset in which the session shows a TIMESTAMP
    server_offset: timedelta | None  # the UTC offset of the server's zone; None for SQLite


@dataclass(frozen=True)
class TextForm:
    """The format of times in a text column, such as `T` before the time of day and `Z` after it."""

    separator: str
    suffix: str


@dataclass(frozen=True)
class EditClock:
    """How an edit-time column represents time, which a repair needs in order to write the current time to it.

    The column holds an absolute time (`instant`), a count since 1970 (`epoch`), or local time in a named zone (`zone`)
    or in the server's zone (`server_zone`).
    """

    kind: Literal["instant", "epoch", "zone", "server_zone"]
    decimals: int = 0  # digits of a fraction of a second
    ticks_per_second: int = 1  # for an epoch: 1000 if it counts milliseconds
    zone: str = ""
    offset: timedelta = timedelta()
    holds_until: datetime | None = None  # the zone's next clock change, after which `offset` is wrong
    text_form: TextForm | None = None

    @property
    def text_width(self) -> int:
        """The length of a time as text, without its suffix."""
        return len("2026-01-01 00:00:00") + (self.decimals + 1 if self.decimals else 0)


@dataclass(frozen=True)
class EditTimeUpdate:
    """A request for a script that moves some rows' edit time to now, and changes nothing else."""

    table: str
    key: str  # the unique column by which the rows are found
    column: str
    clock: EditClock
    batches: list[str]  # the WHERE condition of each UPDATE
    may_fire_triggers: bool
