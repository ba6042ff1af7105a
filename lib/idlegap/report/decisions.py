"""Chooses what leadership should do about each concern, and who should do it. The page only puts this into words."""

from dataclasses import dataclass

from idlegap.causes.display.fixes import client_to_fix
from idlegap.causes.result import TIMERS, CauseVerdict
from idlegap.connections.result import ConnectionStatus
from idlegap.report.actions import Action, Owner
from idlegap.report.concerns import GUARD_RULES
from idlegap.report.log_figures import ALERTS
from idlegap.report.result import Concern, Week


@dataclass(frozen=True)
class Remedy:
    """An action and its owner. A connection that names its own owner overrides `owner`."""

    action: Action
    owner: Owner
    connections: tuple[ConnectionStatus, ...] = ()
    products: int = 0  # how many of the wrong products it is about, if not all
    client: str = ""  # a name from the table of clients
    setting: str = ""  # the fix for that client, from the same table


_ACTION_FOR_EXPIRED = {
    "token": Action.RENEW_THE_TOKEN,
    "cache": Action.REFRESH_THE_CACHE,
    "clock": Action.SET_THE_CLOCKS,
    "server": Action.KEEP_THE_SERVER_AWAKE,
}
# Concerns whose remedy never depends on the period. None stands for the team that runs the service or the copier.
_CONSTANT_REMEDIES: dict[str, tuple[Action, Owner | None]] = {
    "mapping": (Action.CONFIRM_OR_CORRECT, None),
    "rounding": (Action.CONFIRM_OR_CORRECT, Owner.DATABASE_TEAM),
    "queries": (Action.HOLD_THE_CHANGE, None),
    "faulty_watermark": (Action.FIND_THE_CAUSE, None),
    "lost_changes": (Action.CLOSE_OR_ACCEPT_THE_GAP, Owner.DATABASE_TEAM),
    "still_fails": (Action.FIX_AND_DRILL_AGAIN, None),
    "failed_checks": (Action.RUN_AGAIN, Owner.ANALYST),
    "coverage": (Action.SUPPLY_COMPLETE_LOGS, Owner.OPERATIONS),
    "unconfirmed": (Action.AUDIT_AGAIN, Owner.ANALYST),
    "partly_checked": (Action.SUPPLY_WHAT_IS_ASKED, Owner.ANALYST),
    "unmeasured": (Action.ANSWER_THE_QUESTIONS, Owner.ANALYST),
} | {name: (alert.action, alert.owner) for name, alert in ALERTS.items()}


def _failing_connections(week: Week) -> list[ConnectionStatus]:
    return [row for row in week.connections if row.cut.measured_by == "logs"]


def _is_guarded_today(week: Week) -> bool:
    if failing := _failing_connections(week):
        return all(row.in_time in ("yes", "likely") for row in failing)
    return bool(week.connections) and all(row.in_time == "yes" for row in week.connections)


def _on_one_line(fix: str) -> str:
    return ", ".join(line.strip(" ,") for line in fix.splitlines())


def _guard_late_connections(week: Week, team: Owner) -> Remedy:
    """Ask for new settings. The remedy quotes the fix only if one fix serves every connection."""
    rows, review = tuple(week.listed_connections("no")), week.findings.review
    places = [place for finding in (review.findings if review else ()) for place in finding.places if place.client]
    fixes = {(place.client, place.fix) for place in places}
    client, fix = fixes.pop() if len(fixes) == 1 and len(places) >= len(rows) else ("", "")
    return Remedy(Action.GUARD_THESE_CONNECTIONS, team, rows, client=client, setting=_on_one_line(fix))


def _change_the_settings(week: Week, team: Owner) -> Remedy:
    patch = week.findings.review.patch if week.findings.review else None
    return Remedy(Action.APPLY_THE_PATCH if patch and not patch.left else Action.CHANGE_THE_SETTINGS, team)


def _fix_for_a_service(kind: CauseVerdict, week: Week, general_advice: Action) -> Remedy:
    """Choose the best-founded fix: one that a drill proved, or one from the table of clients, or general advice."""
    if week.is_of_a_service and not week.proof.gap:
        return Remedy(Action.DEPLOY_THE_FIX, Owner.SERVICE_TEAM)
    client, cutoff = client_to_fix(kind), kind.cutoff_seconds[0] if kind.cutoff_seconds else 0
    if client and client.is_tested and not client.twin and client.can_renew_before(cutoff):
        fix = client.fix_for(kind.kind_of_cut).lines(cutoff, client.shortest_lifetime)
        return Remedy(general_advice, Owner.SERVICE_TEAM, client=client.name, setting=_on_one_line(fix))
    return Remedy(general_advice, Owner.SERVICE_TEAM)


def remedy_for_failures(kind: CauseVerdict, week: Week) -> Remedy:
    """Choose the remedy for one kind of failure, from its cause and today's settings."""
    is_a_service = week.is_of_a_service or kind.is_of_requests
    team = Owner.SERVICE_TEAM if is_a_service else Owner.SEARCH_ENGINEERING
    hits = week.entry.logs.hits if week.entry.logs else ()
    is_cut_by_a_timer = kind.cause in ("idle_timeout", "connection_age", "fixed_time") and kind.dead_connection
    has_no_later_hits = is_a_service or all(hit.time <= (kind.stopped_after or hit.time) for hit in hits)
    if kind.needs_a_fix and kind.stopped_after and has_no_later_hits:
        return Remedy(Action.KEEP_THE_FIX, team)
    if (kind.cause in TIMERS or kind.clock_event) and kind.subject in _ACTION_FOR_EXPIRED:
        return Remedy(_ACTION_FOR_EXPIRED[kind.subject], team)
    if kind.is_a_race:
        return Remedy(Action.OUTLAST_THE_CALLER, team)
    if kind.kind_of_cut == "silence" and kind.cause == "idle_timeout" and (is_a_service or kind.is_of_hangs):
        return _fix_for_a_service(kind, week, Action.REPLACE_IDLE_CONNECTIONS)
    if not is_cut_by_a_timer:
        return Remedy(Action.FIND_THE_CAUSE, team)
    if kind in week.relevant_kinds and _is_guarded_today(week):
        if not week.proof.gap:
            return Remedy(Action.DEPLOY_THE_FIX, team)
        if "review" not in week.later:  # later settings say nothing of the period's
            return Remedy(Action.CONFIRM_THE_SETTINGS, team)
    if any(row in week.listed_connections("no") for row in _failing_connections(week)):
        return _guard_late_connections(week, team)
    if is_a_service:
        return _fix_for_a_service(kind, week, Action.GUARD_THE_SERVICE)
    if week.findings.review and any(finding.rule in GUARD_RULES for finding in week.findings.review.findings):
        return _change_the_settings(week, team)
    return Remedy(Action.GUARD_THE_COPIER if week.proof.gap else Action.DEPLOY_THE_FIX, team)


def _remedy_for_damage(week: Week, damaged: int) -> Remedy:
    left = week.entry.index.left_by_repair if week.entry.index else None
    audit, owner = week.findings.audit, Owner.CATALOGUE_OPERATIONS
    # Saved figures may refer to a repair plan that this run did not write.
    if left is None or audit is None or len(audit.damaged_products) != damaged:
        return Remedy(Action.PREPARE_A_REPAIR, owner)
    if left == 0:
        return Remedy(Action.RUN_THE_REPAIR, owner)
    if left == damaged:
        return Remedy(Action.REPAIR_BY_HAND, owner)
    return Remedy(Action.RUN_THE_PARTIAL_REPAIR, owner, products=damaged - left)


def drill_for(week: Week) -> Action:
    """Choose between testing a fix that is in place, and making one first."""
    return Action.DRILL_AND_FIX if week.unfixed else Action.DRILL


def _towards_a_proof(week: Week) -> Action:
    if week.fix != "failed_since":
        return Action.KEEP_WATCHING if week.is_of_a_service else drill_for(week)
    if week.is_calm:
        return Action.KEEP_WATCHING
    return Action.CHECK_FOR_A_ROLLBACK if week.had_stopped_after else Action.DEPLOY_THE_FIX


def asks_nothing(concern: Concern, week: Week) -> bool:
    """Return whether a concern keeps the period from being all clear, and yet needs no decision."""
    if week.checks_only_search:
        return concern.what in ("coverage", "unmeasured")
    if concern.what == "unmeasured":  # the work on the failures comes first, and answers most of the questions
        return any(other.what in ("failures", "other_failures", "stalls") for other in week.concerns)
    return week.has_only_strays and concern.what in ("failures", "other_failures", "no_proof")


def remedy_for(concern: Concern, week: Week) -> Remedy:
    """Choose the action and the owner for one concern."""
    team = Owner.SERVICE_TEAM if week.is_of_a_service else Owner.SEARCH_ENGINEERING
    match concern.what:
        case "stalls":
            is_ongoing = week.entry.logs and week.entry.logs.is_still_stalled
            return Remedy(Action.FIX_THE_ERROR if is_ongoing else Action.PREVENT_THE_ERROR, team)
        case "failures":
            return remedy_for_failures(next((kind for kind in week.kinds if kind.failures_in_period), week.lead), week)
        case "damage":
            return _remedy_for_damage(week, concern.count)
        case "late_guards":
            return _guard_late_connections(week, team)
        case "unknown_guards":
            return Remedy(Action.INVESTIGATE_THESE_CONNECTIONS, team, tuple(week.listed_connections("unknown")))
        case "settings":
            return _change_the_settings(week, team)
        case "no_proof":
            return Remedy(_towards_a_proof(week), team)
    action, owner = _CONSTANT_REMEDIES[concern.what]
    return Remedy(action, owner or team)


def remedy_for_missing_evidence(week: Week) -> Remedy:
    """Choose the step for a period that has no concern, and is still not all clear."""
    if not (week.is_of_a_service or (week.entry.index and week.entry.index.is_clear)):
        return Remedy(Action.AUDIT_AGAIN, Owner.ANALYST)
    return Remedy(drill_for(week), Owner.SERVICE_TEAM if week.is_of_a_service else Owner.SEARCH_ENGINEERING)
