"""One period of the report: what its notebooks found, and what the history keeps of it."""

from dataclasses import dataclass, field, replace
from datetime import date, datetime
from typing import Literal, get_args

from idlegap.audit.result import Audit, Reason, State
from idlegap.causes.result import TIMERS, CauseVerdict, Diagnosis
from idlegap.compare.result import Comparison
from idlegap.connections.result import ConnectionStatus, InTime
from idlegap.core.period import Period
from idlegap.core.status import Status
from idlegap.drills.result import Experiments, Proof
from idlegap.report.hit_hours import HitHours
from idlegap.report.log_figures import ALERTS, LogFigures
from idlegap.review.result import Review
from idlegap.review.watermark.result import WatermarkStudy

MOST_STRAYS, HIGHEST_STRAY_SHARE = 5, 0.005  # failed requests in a period, and their share of all
# The checks, each named after its command.
Check = Literal["diagnose", "audit", "review", "watermark", "compare"]
# Concerns that are faults. Every other one is a gap in the evidence, unless a figure's alert says otherwise.
FAULTS = (
    "failures", "stalls", "damage", "mapping", "rounding", "queries", "late_guards", "settings", "faulty_watermark",
    "lost_changes", "still_fails",
)  # fmt: skip
# Leadership's questions. "half_a_product" asks whether a failed lookup publishes an incomplete document.
Question = Literal["which_errors", "when", "how_long", "half_a_product", "proved"]
# What a customer sees of a damaged product, the worst first.
Harm = Literal[
    "no_price", "wrong_price", "not_found", "wrong_stock", "incomplete", "withdrawn", "wrong_details", "twice"
]
HARMS: tuple[Harm, ...] = get_args(Harm)
_HARM_OF_STATE: dict[State, Harm] = {
    "broken": "incomplete",
    "hollow": "incomplete",
    "missing": "not_found",
    "orphaned": "withdrawn",
    "duplicated": "twice",
}
# How far the fix is proved. `_fix_status` in conclusions.py gives the condition for each value.
Fix = Literal[
    "proved", "stopped", "stopped_until_the_logs_end", "nothing_to_fix", "no_timer", "not_tried", "partly_compared",
    "failed_since", "changes_the_rows", "still_fails",
]  # fmt: skip


@dataclass(frozen=True)
class Findings:
    """The result of each check. One is None if its input was not given, or if it could not be completed."""

    diagnose: Diagnosis | None = None
    audit: Audit | None = None
    review: Review | None = None
    watermark: WatermarkStudy | None = None
    compare: Comparison | None = None
    failed: tuple[Check, ...] = ()


@dataclass(frozen=True)
class Damage:
    """A product that is wrong in search, as the page and the history show it."""

    key: str  # this and the name are empty unless they are known to be safe to publish
    name: str
    state: State
    since: datetime | None
    by_a_failure: bool | None = None  # None where no reason is known
    since_is_a_bound: bool = False  # the damage may be older than `since`
    documents: tuple[str, ...] = ()  # the ids of its damaged documents, where they are not its key
    harm: Harm | None = None  # set where the damaged fields tell more than the state does
    reason: Reason | None = None
    value: float | None = None

    @property
    def what_customers_see(self) -> Harm:
        return self.harm or _HARM_OF_STATE.get(self.state, "wrong_details")


@dataclass(frozen=True)
class IndexFigures:
    """One period's figures from the audit of the search index."""

    as_of: datetime | None
    checked: int
    damaged: tuple[Damage, ...]
    mapping_differences: int
    is_whole: bool  # the index was checked in full, and late enough to cover the period
    healed: dict[str, str]  # names, by key, of products that a failure hit and that are correct again
    rounded_fields: int = 0
    unconfirmed: tuple[str, ...] = ()  # keys of products that were edited too recently to check, or are undecided
    left_by_repair: int | None = None  # damaged products that the plan does not cover; None where that is not known
    blind_spots: int = 0  # 2 if the catalogue was not given, and 1 if only its variants were not
    fields: int = 0  # how many fields were compared, or ignored on purpose

    @property
    def by_the_bug(self) -> list[Damage]:
        return [damage for damage in self.damaged if damage.by_a_failure]

    @property
    def value(self) -> float | None:
        """The total value of the damaged products, or None if none of them has one."""
        values = [damage.value for damage in self.damaged if damage.value is not None]
        return sum(values) if values else None

    @property
    def is_clear(self) -> bool:
        """Whether the audit was complete, and found nothing wrong or unconfirmed."""
        problems = self.damaged or self.mapping_differences or self.rounded_fields
        return self.is_whole and not (problems or self.unconfirmed)


@dataclass(frozen=True)
class Totals:
    """The running totals at the end of a period. They outlive the logs."""

    since: datetime  # the start of the first logs that were counted
    failures: int
    products: tuple[str, ...] = ()  # the keys of the products that a failure is known to have damaged


@dataclass(frozen=True)
class Entry:
    """A period in the history. This is a stored format: add fields only with defaults."""

    period: Period
    logs: LogFigures | None
    index: IndexFigures | None
    so_far: Totals | None = None


@dataclass(frozen=True)
class Accepted:
    """A risk that the case accepts in writing. If it has a topic, that topic raises no concern."""

    risk: str
    reason: str
    day: date
    topic: str | None


@dataclass(frozen=True)
class Concern:
    """A fault, or a gap in the evidence, that keeps the period from being all clear."""

    what: str
    count: int = 0
    checks: tuple[Check, ...] = ()

    @property
    def is_fault(self) -> bool:
        """Whether something is wrong, as opposed to not known."""
        return self.what in FAULTS or (self.what in ALERTS and ALERTS[self.what].level != "gap")

    @property
    def is_headline(self) -> bool:
        """Whether the page opens with it."""
        return self.what == "stalls" or (self.what in ALERTS and ALERTS[self.what].level == "headline")


@dataclass(frozen=True)
class Week:
    """Everything that the report says about one period, which is usually a week."""

    name: str
    environment: str
    timezone: str
    entry: Entry
    earlier: tuple[Entry, ...]  # the periods before, oldest first
    newly_broken: tuple[str, ...] | None  # None without an audit of the period before
    still_broken: tuple[str, ...]
    repaired: tuple[str, ...]
    lead: CauseVerdict  # the main verdict, from the logs or else from the history
    kinds: tuple[CauseVerdict, ...]  # one for each kind of failure, the lead first; only the case's names are shown
    uses_saved_figures: bool
    findings: Findings
    experiments: Experiments
    proof: Proof
    accepted: tuple[Accepted, ...]
    versions: dict[str, str]
    silent_services: tuple[str, ...] = ()  # named by the case, with logs that do not cover the period
    had_stopped_after: datetime | None = None  # if failures have come back: when an earlier report saw them stop
    is_of_a_service: bool = False  # the report is about web requests, with no search index
    checks_only_search: bool = False  # the case has an index, and no logs
    later: tuple[Check, ...] = ()  # the checks that describe a later time than the period
    value_name: str = ""  # what the products' values are, such as "weekly sales"
    value_unit: str = ""
    # The rest is worked out from all the above.
    names: dict[str, str] = field(default_factory=dict)  # of the products that were hit
    hours: HitHours | None = None
    fix: Fix = "not_tried"
    measured: tuple[Question, ...] = ()  # the questions that the evidence answers
    concerns: tuple[Concern, ...] = ()
    status: Status = "not_proved"

    @property
    def has_its_own_audit(self) -> bool:
        """Whether this run's audit is the one that the period's figures come from."""
        audit, index = self.findings.audit, self.entry.index
        return bool(audit and index and audit.as_of == index.as_of)

    def is_an_accepted_risk(self, damage: Damage) -> bool:
        """Return whether polling lost this product's last edit, and the case accepts that risk."""
        study, is_accepted = self.findings.watermark, any(risk.topic == "watermark" for risk in self.accepted)
        was_missed = study and study.in_use and damage.key in study.in_use.never_repaired
        return bool(is_accepted and was_missed and damage.reason == "not_polled")

    @property
    def other_damage(self) -> list[Damage]:
        """The damage that neither the failures nor an accepted risk explain."""
        damaged = self.entry.index.damaged if self.entry.index else ()
        return [damage for damage in damaged if not (damage.by_a_failure or self.is_an_accepted_risk(damage))]

    @property
    def has_only_strays(self) -> bool:
        """Whether a service had just a few failures, and nothing in them points to a timer or to what expired."""
        logs = self.entry.logs
        if not (self.is_of_a_service and logs and logs.troubles <= {"failures", "other_failures"}):
            return False
        are_few = 0 < logs.failed_requests <= min(MOST_STRAYS, HIGHEST_STRAY_SHARE * logs.lookups)
        ongoing = (kind for kind in self.kinds if not kind.stopped_after)
        return are_few and not any(
            kind.cause in TIMERS or (kind.needs_a_fix and kind.subject) or kind.clock_event for kind in ongoing
        )

    @property
    def is_calm(self) -> bool:
        """Whether the logs cover the whole period, and show no failure and nothing unexplained in it."""
        logs = self.entry.logs
        if not (logs and logs.is_evidence):
            return False
        return not (logs.troubles or logs.unexplained_errors or logs.unexplained_fixes)

    @property
    def nothing_failed(self) -> bool:
        """Whether the period is calm, and no failure is known from before it either."""
        return self.is_calm and self.lead.cause == "none"

    @property
    def logs_hold_no_failure(self) -> bool:
        """Whether the period is calm, and the logs show no failure at all. The history may still hold some."""
        return self.is_calm and (self.findings.diagnose.lead if self.findings.diagnose else self.lead).cause == "none"

    @property
    def relevant_kinds(self) -> list[CauseVerdict]:
        """The kinds of failure that bear on the fix.

        A report about search leaves out failed web requests, which say nothing about the copier's fix.
        """
        return [kind for kind in self.kinds if self.is_of_a_service or not kind.is_of_requests]

    @property
    def unfixed(self) -> list[CauseVerdict]:
        """The kinds of failure that need a fix, and are not shown to have stopped."""
        return [kind for kind in self.relevant_kinds if kind.needs_a_fix and not kind.stopped_after]

    @property
    def stopped_after(self) -> datetime | None:
        """The time of the last failure that needed a fix, or None unless every such kind has stopped."""
        times = [kind.stopped_after for kind in self.relevant_kinds if kind.needs_a_fix and kind.stopped_after]
        return None if self.unfixed else max(times, default=None)

    @property
    def questions(self) -> list[Question]:
        """The questions that apply. A service has no lookups, so "half_a_product" is not asked of it."""
        return [question for question in get_args(Question) if question != "half_a_product" or not self.is_of_a_service]

    @property
    def connections(self) -> tuple[ConnectionStatus, ...]:
        """The reviewed connections, adjusted for this period's failures.

        While the logs still show dead connections, a guard that beats the cut-off measured from those logs is only
        "likely" to be in time.
        """
        rows = self.findings.review.connections if self.findings.review else ()
        if not any(kind.dead_connection and kind.failures_in_period for kind in self.unfixed):
            return rows
        return tuple(
            replace(row, in_time="likely") if row.in_time == "yes" and row.cut.measured_by == "logs" else row
            for row in rows
        )

    def listed_connections(self, in_time: InTime) -> list[ConnectionStatus]:
        """Return the connections that the case names, and whose guards are in this state."""
        return [row for row in self.connections if row.name and row.in_time == in_time]
