"""The weekly figures that come from the logs. Each field says how it is measured, merged and worded."""

from dataclasses import dataclass, fields
from datetime import date, datetime
from typing import get_args

from idlegap.causes.display.sentences import failed_validations_text, other_failures_text
from idlegap.causes.result import AffectedProduct, CauseVerdict, Diagnosis
from idlegap.core.case import Catalog
from idlegap.core.display.language import N_, _, ngettext
from idlegap.core.period import MAX_LOG_GAP_SECONDS, Period
from idlegap.core.status import TroubleKind
from idlegap.logs.observations import LogFingerprint
from idlegap.report import merging
from idlegap.report.actions import Action, Owner
from idlegap.report.figure import Alert, Figure, figure
from idlegap.report.period_logs import PeriodLogs
from idlegap.report.staff_notes import count_by_problem


def _merge_failures(saved: "LogFigures", fresh: "LogFigures") -> tuple[int, tuple[datetime, ...]]:
    """Return the number and the times of the failures that either run saw."""
    if len(saved.failure_times) == saved.failures:
        lacking = [
            saved.failure_times[position] for position in merging.only_saved(saved.failure_times, fresh.failure_times)
        ]
        times = tuple(sorted([*fresh.failure_times, *lacking], key=datetime.timestamp))
        return len(times), times
    # Release 0.1.0 saved only the times of hits. A failure at another time is new, unless it may be one of the
    # saved failures that hit no product, such as a poller's.
    new = len(merging.only_saved(fresh.failure_times, [hit.time for hit in saved.hits]))
    new -= min(new, max(saved.failures - len(saved.hits), 0))
    return max(saved.failures + new, fresh.failures), fresh.failure_times


def _unexplained_fixes(saved: "LogFigures", fresh: "LogFigures") -> int:
    """Return the saved count of unexplained fixes, plus those that are new to the fixed-by-hand list.

    An old fix is not counted again, because it looks unexplained once the log of its failure is gone.
    """
    new_fixes = max(fresh.fixes_by_hand - saved.fixes_by_hand, 0)
    return saved.unexplained_fixes + min(new_fixes, max(fresh.unexplained_fixes - saved.unexplained_fixes, 0))


def _best_covered(saved: "LogFigures", fresh: "LogFigures") -> "list[LogFigures]":
    """Return the runs whose coverage counts.

    This run's does not if it saw fewer connections: one service's full logs do not make up for another's lost ones.
    """
    return [saved, fresh] if fresh.connections >= saved.connections else [saved]


def _fuller_verdict(saved: "LogFigures", fresh: "LogFigures") -> CauseVerdict | None:
    """Return this run's verdict if it saw every failure, and otherwise the saved one."""
    saw_all = _merge_failures(saved, fresh)[0] == fresh.failures
    return fresh.verdict if saw_all and fresh.verdict else saved.verdict or fresh.verdict


@dataclass(frozen=True, kw_only=True)
class LogFigures:
    """One period's figures. The field names are the history's stored format: add fields, and never rename one.

    The page lists alerts of one level in the order of these fields.
    """

    failures: int = figure(lambda logs: len(logs.failures), merge=lambda saved, fresh: _merge_failures(saved, fresh)[0])
    failure_times: tuple[datetime, ...] = figure(
        lambda logs: tuple(failure.time for failure in logs.failures),
        merge=lambda saved, fresh: _merge_failures(saved, fresh)[1],
        default=(),  # release 0.1.0 saved only the number of failures
    )
    hits: tuple[AffectedProduct, ...] = figure(
        lambda logs: logs.hits, merge=lambda saved, fresh: merging.merge_hits(saved.hits, fresh.hits)
    )
    # Release 0.1.0 saved the key of any lookup, even a telephone number.
    has_public_keys: bool = figure(lambda logs: True, default=False)
    verdict: CauseVerdict | None = figure(lambda logs: logs.public_verdict, merge=_fuller_verdict)
    lookups: int = figure(lambda logs: logs.attempts)  # attempts of any kind, including web requests
    other_attempts: int = figure(lambda logs: logs.other_attempts, default=0)  # those that update no product
    risky_gaps: int = figure(lambda logs: sum(day.risky for day in logs.days))
    connections: int = figure(lambda logs: len(logs.verdicts), default=0)
    covered_seconds: float = figure(
        lambda logs: round(logs.covered_seconds),
        merge=lambda saved, fresh: max(run.covered_seconds for run in _best_covered(saved, fresh)),
    )
    # The logs cover the whole period, apart from a short allowance.
    is_whole: bool = figure(
        lambda logs: logs.period.seconds - logs.covered_seconds <= MAX_LOG_GAP_SECONDS,
        merge=lambda saved, fresh: any(run.is_whole for run in _best_covered(saved, fresh)),
    )
    # The logs behind these figures. It is empty where they are not known.
    read_from: tuple[LogFingerprint, ...] = figure(
        lambda logs: tuple(log.mark for log in logs.diagnosis.logs_read if logs.overlaps(log.covers)),
        merge=lambda saved, fresh: fresh.read_from,
        default=(),
    )
    stalls: tuple[Period, ...] = figure(
        lambda logs: tuple(stall.span for stall in logs.stalls),
        merge=lambda saved, fresh: merging.merge_stalls(saved.stalls, fresh.stalls),
        default=(),
    )
    is_still_stalled: bool = figure(
        lambda logs: any(stall.end is None for stall in logs.stalls),
        merge=lambda saved, fresh: fresh.is_still_stalled if fresh.stalls else saved.is_still_stalled,
        default=False,
    )
    rejected: int = figure(
        lambda logs: logs.count("rejected"),
        alert=Alert(
            "headline",
            N_("Updates that search refused"),
            lambda n: ngettext("Search refused {n} product update.", "Search refused {n} product updates.", n),
            Action.FIX_THE_ERROR,
        ),
        default=0,
    )
    is_untracked: bool = figure(
        lambda logs: logs.count("is_untracked") > 0,
        alert=Alert(
            "headline",
            N_("Pipelines that lose track"),
            lambda n: _("The program that updates search keeps copying the same products again."),
            Action.FIX_THE_ERROR,
            name="untracked",
        ),
        default=False,
    )
    # Requests that failed on an error that names another cause.
    other_failures: int = figure(
        lambda logs: logs.count("other_failures"),
        alert=Alert(
            "fault",
            N_("Failures that name their own cause"),
            other_failures_text,
            Action.FIX_THE_ERROR,
            Owner.SERVICE_TEAM,
        ),
        default=0,
    )
    other_failures_by_day: dict[date, int] = figure(
        lambda logs: logs.within(logs.diagnosis.other_failures_by_day),
        merge=lambda saved, fresh: merging.larger_counts(saved.other_failures_by_day, fresh.other_failures_by_day),
        default_factory=dict,
    )
    failed_validations: int = figure(
        lambda logs: logs.count("failed_validations"),
        alert=Alert(
            "fault",
            N_("Dead connections that a pool found"),
            failed_validations_text,
            Action.LOG_THE_DURATIONS,
            Owner.SERVICE_TEAM,
        ),
        default=0,
    )
    failed_probes: int = figure(
        lambda logs: logs.count("failed_probes"),
        alert=Alert(
            "fault",
            N_("Failed health checks"),
            lambda n: ngettext("{n} automatic health check failed.", "{n} automatic health checks failed.", n),
            Action.FIND_THE_CAUSE,
            Owner.OPERATIONS,
        ),
        default=0,
    )
    fixes_by_hand: int = figure(lambda logs: len(logs.fixes_by_hand), default=0)
    staff_reports: dict[str, int] = figure(
        lambda logs: count_by_problem(logs.fixes_by_hand),
        merge=lambda saved, fresh: merging.larger_counts(saved.staff_reports, fresh.staff_reports),
        default_factory=dict,
    )
    unexplained_fixes: int = figure(
        lambda logs: sum(not fix.failure for fix in logs.fixes_by_hand),
        merge=_unexplained_fixes,
        alert=Alert(
            "fault",
            N_("Staff reports that the logs do not explain"),
            lambda n: ngettext(
                "Staff corrected {n} problem by hand that the logs do not explain.",
                "Staff corrected {n} problems by hand that the logs do not explain.",
                n,
            ),
            Action.FIND_THE_CAUSE,
            needs_whole_logs=True,
        ),
    )
    unexplained_errors: int = figure(
        lambda logs: sum(logs.within(logs.diagnosis.unexplained_errors_by_day).values()),
        alert=Alert(
            "gap",
            N_("Unfamiliar errors"),
            lambda n: ngettext(
                "The logs hold {n} unfamiliar error, which may be a failure.",
                "The logs hold {n} unfamiliar errors, which may be failures.",
                n,
            ),
            Action.CLASSIFY_THE_ERRORS,
            Owner.ANALYST,
        ),
    )
    failed_connects: int = figure(
        lambda logs: sum(logs.within(logs.diagnosis.failed_connects_by_day).values()),
        alert=Alert(
            "gap",
            N_("Requests that could not connect"),
            lambda n: ngettext(
                "{n} request could not connect, or timed out.", "{n} requests could not connect, or timed out.", n
            ),
            Action.FIND_THE_CAUSE,
            Owner.OPERATIONS,
        ),
        default=0,
    )

    @property
    def troubles(self) -> set[TroubleKind]:
        """The kinds of trouble that the period had, by these figures or by saved ones."""
        return {kind for kind in get_args(TroubleKind) if getattr(self, kind)}

    @property
    def failed_requests(self) -> int:
        return self.failures + self.other_failures

    @property
    def products_hit(self) -> int:
        """How many different products a failure affected. A hit with no key counts unless it is marked as a repeat."""
        unnamed = sum(hit.key is None and not hit.is_repeat for hit in self.hits)
        return len({hit.key for hit in self.hits if hit.key}) + unnamed

    @property
    def is_evidence(self) -> bool:
        """Whether a count of no failures can be trusted: the logs cover the period, and show attempts."""
        return bool(self.failed_requests or self.hits) or (self.is_whole and self.lookups > 0)

    def alerts(self, level: str) -> list[tuple[str, int]]:
        """Return the name and the count of each alert of this level that the figures raise."""
        raised = []
        for name, spec in FIGURES.items():
            alert, value = spec.alert, getattr(self, name)
            if alert and alert.level == level and value and (self.is_whole or not alert.needs_whole_logs):
                raised.append((alert.name or name, int(value)))
        return raised


FIGURES: dict[str, Figure] = {field.name: field.metadata["figure"] for field in fields(LogFigures)}
ALERTS: dict[str, Alert] = {spec.alert.name or name: spec.alert for name, spec in FIGURES.items() if spec.alert}


def log_figures(diagnosis: Diagnosis | None, period: Period, catalog: Catalog) -> LogFigures | None:
    """Measure every figure for one period. Returns None if no service's log was read."""
    if diagnosis is None or not diagnosis.connections:
        return None
    logs = PeriodLogs(diagnosis, period, catalog)
    return LogFigures(**{name: spec.measure(logs) for name, spec in FIGURES.items()})
