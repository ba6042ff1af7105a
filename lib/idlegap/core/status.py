"""The status of a result, and the items that it could not check.

A result is `clear` only if nothing is wrong and no unchecked item could hide damage.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime
from typing import Literal, Protocol, get_args, runtime_checkable

import msgspec

from idlegap.core.period import Period

Status = Literal["clear", "findings", "not_proved"]

# Each of these could hide damage, so a result that lists one is never clear.
BlindSpot = Literal[
    # logs
    "unreadable",
    "unknown_file",
    "no_client_log",
    "logs_begin_later",
    "no_successes",
    "unexplained_errors",
    "undated_errors",
    "undated_requests",
    "may_keep_to_a_timer",
    "no_durations",
    "clock_may_be_ahead",
    "untimed_lines",
    "other_layout",
    "cut_short",
    "partial_export",
    "otlp_logs",
    "no_outcome",
    "failed_connects",
    "holes",  # gaps in the logs
    "host_silent",
    "sampled",
    "fix_not_shown",
    "polls_ceased",
    "period_not_covered",
    "server_zone",
    "edits_zone",
    "edits_unmatched",
    # audit
    "no_catalogue",
    "no_variants",
    "pending",
    "undecided",
    "unchecked_fields",
    "uncertain_documents",
    "shared_ids",
    "empty_lookup",
    "other_prices",
    "other_indexes",
    "other_inputs",
    "replica_behind",
    "replica_lag_unknown",
    "rounded_dump",
    "not_in_source",
    "two_indexes",
    "written_without_a_row",
    "unknown_keys",
    # review
    "rules",  # some rules could not be checked
    "cutoff_assumed",
    "cutoff_unmeasured",
    "cutoff_unknown",
    "guard_unknown",
    "settings_unread",
    "source_code",
    "cutoff_contradicted",
    # compare
    "no_watermark_found",
    "one_watermark",
    # watermark
    "no_changes",
    "lag_is_a_floor",  # the measured lag is only a lower bound
    "changes_unread",
    "poller_unknown",
    # experiments
    "longer_idle",
    "not_probed",
    "void_trial",
    "easier_drill",
    "lookup_not_seen",
    "success_not_seen",
    "restart_not_seen",
    "reconnected",
    "connections_not_seen",
]
# These are reported too, but cannot hide damage. They only make a result less precise or more cautious.
Remark = Literal[
    "not_a_log",
    "routine_lines",
    "pooled",
    "same_requests",
    "not_settings",
    "folders_skipped",
    "timers_unread",
    "last_edits_only",
    "log_moved",  # a log was read in another time zone
    "server_closes_unused",
    "no_edit_times",
    "no_read_time",
    "no_write_times",
    "ignored_fields",
    "other_fields",
    "other_documents",
    "no_values",
    "replica",
    "edits_unread",
    "statement_not_tried",
    "reasons_unknown",
    "rows_passed_over",
    "clock_not_moved",
]


@dataclass(frozen=True)
class Unchecked:
    """Something that a command could not check. `display.unchecked` has the sentence for each kind."""

    what: BlindSpot | Remark
    detail: str = ""  # a name or a message, shown only to analysts
    amount: float = 0  # a count or a number of seconds, depending on `what`

    @property
    def could_hide_damage(self) -> bool:
        return self.what in get_args(BlindSpot)


# What can be wrong in a log. The weekly report has a figure of the same name for each.
TroubleKind = Literal[
    "failures", "hits", "stalls", "rejected", "is_untracked", "other_failures", "failed_validations", "failed_probes"
]


class Trouble(msgspec.Struct, frozen=True, gc=False):
    """Something that is wrong."""

    kind: TroubleKind
    time: datetime | date | None  # None if the log has no dates
    count: int = 1
    until: datetime | None = None  # the end of trouble that lasts

    def is_in(self, period: Period | None) -> bool:
        """Return whether any of it falls in the period. With no period, everything does."""
        if period is None or self.time is None:
            return period is None
        if isinstance(self.time, datetime):
            return self.time < period.end and (self.until or self.time) >= period.start
        return period.contains_day(self.time)


def status_of(found_something: bool, unchecked: Iterable[Unchecked]) -> Status:
    """Return `findings` if something is wrong, `not_proved` if an unchecked item could hide damage, else `clear`."""
    if found_something:
        return "findings"
    return "not_proved" if any(item.could_hide_damage for item in unchecked) else "clear"


@runtime_checkable
class HasStatus(Protocol):
    """A result that has a status and lists its unchecked items."""

    @property
    def status(self) -> Status: ...

    @property
    def unchecked(self) -> tuple[Unchecked, ...]: ...
