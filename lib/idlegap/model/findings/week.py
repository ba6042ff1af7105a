"""One period of the report: what its notebooks found, and what the history keeps of it."""

from dataclasses import dataclass
from datetime import date, datetime

from idlegap.model.findings.audit import Audit, State
from idlegap.model.findings.comparison import Comparison
from idlegap.model.findings.diagnosis import Connection, Diagnosis, Hit
from idlegap.model.findings.experiments import Experiments, Proof
from idlegap.model.findings.review import Review, WatermarkStudy
from idlegap.model.period import Period

UNSEEN_SECONDS = 1800  # a few restarts; with more missing, a period is only partly covered


@dataclass(frozen=True)
class Findings:
    """Each is None if its input was not given, or if it is named in `failed`."""

    diagnose: Diagnosis | None = None
    audit: Audit | None = None
    review: Review | None = None
    watermark: WatermarkStudy | None = None
    compare: Comparison | None = None
    failed: tuple[str, ...] = ()


@dataclass(frozen=True)
class LogFigures:
    failures: int
    hits: tuple[Hit, ...]
    lookups: int
    risky_gaps: int
    covered_seconds: float
    is_whole: bool
    unexplained_errors: int
    unexplained_fixes: int  # made by hand, with no failure logged before them
    verdict: Connection | None  # on the cause, as it stood, if anything had failed

    @property
    def products_hit(self) -> int:
        return len({one.key for one in self.hits if one.key}) + sum(one.key is None for one in self.hits)

    @property
    def is_evidence(self) -> bool:
        """Whether a count of none means that there were none."""
        return bool(self.failures or self.hits) or (self.is_whole and self.lookups > 0)


@dataclass(frozen=True)
class Damage:
    key: str
    name: str
    state: State
    since: datetime | None


@dataclass(frozen=True)
class IndexFigures:
    as_of: datetime | None
    checked: int
    damaged: tuple[Damage, ...]
    mapping_differences: int
    is_whole: bool  # it was checked in full, and late enough to vouch for the period
    healed: dict[str, str]


@dataclass(frozen=True)
class Entry:
    """A period in the history. This is a stored format: add fields only with defaults."""

    period: Period
    logs: LogFigures | None
    index: IndexFigures | None


@dataclass(frozen=True)
class Accepted:
    risk: str
    reason: str
    day: date
    topic: str | None


@dataclass(frozen=True)
class Week:
    name: str
    environment: str
    timezone: str
    entry: Entry
    earlier: tuple[Entry, ...]  # the periods before, oldest first
    newly_broken: tuple[str, ...] | None  # None without an audit of the period before
    still_broken: tuple[str, ...]
    repaired: tuple[str, ...]
    lead: Connection  # from the logs, or else from the history
    uses_saved_figures: bool
    findings: Findings
    experiments: Experiments
    proof: Proof
    accepted: tuple[Accepted, ...]
    versions: dict[str, str]
