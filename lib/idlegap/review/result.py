"""The result of a review: what the settings put at risk, and how to fix it."""

from dataclasses import dataclass
from typing import Literal

from idlegap.connections.result import ConnectionStatus
from idlegap.core.inputs import Input
from idlegap.core.status import Status, Unchecked, status_of
from idlegap.core.timers import CutKind, Timer

Severity = Literal["loses_data", "fails", "may_hang"]  # the worst first
# Why a fault cannot be fixed automatically. "mend_the_statement" means that a person must rewrite the SQL.
Question = Literal[
    "which_clock", "date_or_number", "which_column", "which_key", "which_order", "which_file", "which_index",
    "which_driver", "which_tag", "keep_or_drop", "mend_the_statement", "by_hand", "beside_a_secret", "proof_failed",
    "guard_changes_more",
]  # fmt: skip
# Why a rule could not be checked.
Obstacle = Literal[
    "variable", "file", "sql", "ruby", "forwarded", "no_output", "too_many_branches", "cutoff", "kind_of_cut",
    "hikari_version", "client_version",
]  # fmt: skip
# "at_most" is a measured upper bound. "sequel" is the wait_timeout that Logstash's database library sets.
CutoffSource = Literal["given", "measured", "at_most", "url", "sequel", "server", "configured", "default", "none"]
# Unchecked items that ask for a measurement or an input. They do not mean that a rule could not be checked.
_ONLY_NEEDS_MORE_DATA = ("cutoff_assumed", "cutoff_unknown", "guard_unknown", "source_code")


@dataclass(frozen=True)
class Place:
    """One place in a file where a rule is broken."""

    file: str
    line: int
    fix: str = ""  # the lines that fix it, where they are known
    question: Question | None = None
    detail: str = ""  # a field's name, for example, or the database's error message
    cutoff_seconds: float | None = None  # the cut-off that the setting was compared with
    client: str = ""  # set if the fix comes from this client's row in the table of clients
    cut: CutKind | None = None  # the kind of cut that the fix is for


@dataclass(frozen=True)
class Finding:
    """One broken rule, with every place that breaks it. `file` and `line` are those of the first place."""

    rule: str
    file: str
    line: int
    fix: str
    severity: Severity
    places: tuple[Place, ...]

    @property
    def cutoff_seconds(self) -> float | None:
        """The shortest cut-off that any of the places was compared with."""
        return min((place.cutoff_seconds for place in self.places if place.cutoff_seconds), default=None)


@dataclass(frozen=True)
class Advice:
    """A possible problem that is not a finding, because it depends on facts that a review cannot see."""

    rule: Literal["unwatched_table", "no_deletes"]
    file: str
    line: int
    names: tuple[str, ...]  # of tables or columns


@dataclass(frozen=True)
class StatementProof:
    """The result of comparing a patched statement's rows with those of the statement that it replaces."""

    file: str
    line: int
    outcome: Literal["same", "differs", "refused", "no_rows", "not_run"]
    rows: int = 0
    held_back: int = 0  # rows that the margin leaves for a later poll
    watermarks: int = 0  # how many later watermarks the statements were also compared from
    problem: str = ""


@dataclass(frozen=True)
class GuardProof:
    """The result of replaying real rows through a pipeline, with its old guard and with the patched one."""

    file: str
    line: int
    outcome: Literal["same", "differs", "not_run"]
    rows: int


@dataclass(frozen=True)
class Patch:
    """A summary of the patch: which rules it fixes, which it leaves, and how its statements were tested."""

    folder: str  # where to run `git apply`; "." is the working folder
    mends: tuple[str, ...]  # the rules that the patch fixes
    left: tuple[str, ...]  # what a review of the patched files still finds
    proofs: tuple[StatementProof, ...]
    reloads: bool  # Logstash will then copy every row once more
    guard_proofs: tuple[GuardProof, ...] = ()


@dataclass(frozen=True)
class NotChecked:
    """A place where a rule could not be checked, and the reason."""

    rule: str  # or "all"
    file: str
    line: int
    obstacle: Obstacle


@dataclass(frozen=True)
class Review:
    """The result of checking a case's pipeline and connection settings against every rule."""

    findings: tuple[Finding, ...]
    not_checked: tuple[NotChecked, ...]
    cutoff_seconds: float | None  # the shortest; None where nothing is known to cut
    cutoff_from: CutoffSource
    timers: tuple[Timer, ...]
    lookups: int
    slowest_guard_seconds: float  # how long the least guarded connection may idle before it is checked or renewed
    inputs: tuple[Input, ...]
    measured_seconds: tuple[float, float] | None = None
    unchecked: tuple[Unchecked, ...] = ()
    advice: tuple[Advice, ...] = ()
    patch: Patch | None = None
    connections: tuple[ConnectionStatus, ...] = ()
    pipelines: int = 0
    understood: tuple[str, ...] = ()  # each pool, lookup, server and proxy that was read, with its file

    @property
    def status(self) -> Status:
        return status_of(bool(self.findings), self.unchecked)

    @property
    def keeps_old_document(self) -> bool | None:
        """Whether the index keeps the old document when a lookup fails.

        None if there is no lookup, or if the path of a failed event could not be followed.
        """
        if any(finding.rule == "no_guard" for finding in self.findings):
            return False
        is_known = self.lookups and not any(item.rule in ("no_guard", "all") for item in self.not_checked)
        return True if is_known else None

    @property
    def found_something(self) -> bool:
        """Whether a rule is broken or could not be checked. Having to assume a default cut-off does not count."""
        return bool(self.findings) or any(
            item.could_hide_damage and item.what not in _ONLY_NEEDS_MORE_DATA for item in self.unchecked
        )
