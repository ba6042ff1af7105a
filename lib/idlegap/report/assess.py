"""Assesses one period from this run's findings and the saved history."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from idlegap.audit.result import Audit
from idlegap.causes.result import CauseVerdict
from idlegap.core.case import Case
from idlegap.core.period import Period
from idlegap.drills.proof import prove
from idlegap.drills.result import Experiments
from idlegap.drills.service.proof import prove_on_a_service
from idlegap.logs.sources import has_logs_or_attempts
from idlegap.report.concerns import with_concerns
from idlegap.report.conclusions import (
    diagnosis_for_page,
    experiments_known_by,
    is_of_a_service,
    silent_services,
    with_conclusions,
)
from idlegap.report.history import merged
from idlegap.report.index_figures import index_figures
from idlegap.report.kinds import had_stopped_after, kinds_of_failure, with_a_new_stop
from idlegap.report.later import later_checks
from idlegap.report.log_figures import log_figures
from idlegap.report.privacy import public_entry
from idlegap.report.result import Accepted, Damage, Entry, Findings, IndexFigures, Week
from idlegap.report.totals import totals_so_far

TREND_PERIODS = 11  # earlier periods in the trend; with the current one, the chart covers twelve


@dataclass(frozen=True)
class _SinceLastPeriod:
    new: tuple[str, ...] | None = None
    still: tuple[str, ...] = ()
    repaired: tuple[str, ...] = ()


def _by_product(previous: IndexFigures, current: IndexFigures) -> dict[str, Damage]:
    """Return the previous damage by product key. Release 0.2.0 saved each document under its own id."""
    products = {document: damage.key for damage in current.damaged for document in damage.documents}
    return {products.get(damage.key, damage.key): damage for damage in previous.damaged}


def _changes_since(previous: IndexFigures | None, current: IndexFigures | None) -> _SinceLastPeriod:
    """Return which products are newly broken, still broken or repaired since the previous audit.

    The result is empty unless these are two different, complete audits, and every damaged product has a key.
    """
    if not (previous and current and previous.is_whole and current.is_whole and previous.as_of != current.as_of):
        return _SinceLastPeriod()
    before, after = list(_by_product(previous, current)), [damage.key for damage in current.damaged]
    if "" in (*before, *after):
        return _SinceLastPeriod()
    was_wrong, may_be_wrong = set(before), {*after, *current.unconfirmed}
    return _SinceLastPeriod(
        new=tuple(key for key in after if key not in was_wrong),
        still=tuple(key for key in after if key in was_wrong),
        repaired=tuple(key for key in before if key not in may_be_wrong),
    )


def _with_first_seen(current: IndexFigures, previous: IndexFigures) -> IndexFigures:
    """Take the date and the reason of damage from the previous audit, where the log that gave them is gone."""
    earlier = _by_product(previous, current)

    def dated(damage: Damage) -> Damage:
        before = earlier.get(damage.key) if damage.key else None
        if before and damage.reason is None and before.state == damage.state:
            damage = replace(damage, reason=before.reason, by_a_failure=before.by_a_failure)
        if before is None or (damage.since and not damage.since_is_a_bound):
            return damage
        since = min(filter(None, (damage.since, before.since or previous.as_of)), default=None)
        is_exact = since is not None and since == before.since and not before.since_is_a_bound
        return replace(damage, since=since, since_is_a_bound=not is_exact)

    damaged = map(dated, current.damaged)
    return replace(current, damaged=tuple(damaged))


def _has_figures(entry: Entry) -> bool:
    return bool(entry.index or (entry.logs and (entry.logs.covered_seconds or entry.logs.hits)))


def assess_week(
    case: Case,
    period: Period,
    findings: Findings,
    experiments: Experiments,
    history: Mapping[str, Entry],
    versions: dict[str, str],
) -> Week:
    """Return everything that the page says about a period: its figures, trend, concerns and status.

    This run's figures are merged with the saved ones, for this period and for each earlier one in the trend.
    """
    findings = replace(findings, diagnose=findings.diagnose and diagnosis_for_page(findings.diagnose))

    def measure(span: Period, audit: Audit | None) -> Entry:
        logs = log_figures(findings.diagnose, span, case.catalog)
        return public_entry(Entry(span, logs, index_figures(audit, span, case.catalog)))

    def with_history(fresh: Entry) -> Entry:
        saved = history.get(fresh.period.name)
        return merged(saved and public_entry(saved), fresh)

    fresh = measure(period, findings.audit)
    entry = with_history(fresh)
    uses_saved_figures = entry != fresh
    earlier = [with_history(measure(period.before(steps), None)) for steps in range(TREND_PERIODS, 0, -1)]
    previous = earlier[-1].index
    changes = _changes_since(previous, entry.index)
    if changes.still and entry.index and previous:
        entry = replace(entry, index=_with_first_seen(entry.index, previous))
    while earlier and not _has_figures(earlier[0]):
        earlier.pop(0)
    entry = replace(entry, so_far=totals_so_far([*earlier, entry], history, findings.diagnose))
    saved_earlier = [saved for name, saved in history.items() if name != period.name]
    kinds = kinds_of_failure(case, findings.diagnose, [*earlier, entry], saved_earlier)
    entry = with_a_new_stop(entry, kinds, saved_earlier)
    lead_in_logs = findings.diagnose.lead if findings.diagnose else CauseVerdict()
    later = later_checks(period, findings, experiments)
    experiments = experiments_known_by(period, experiments)
    is_a_service = is_of_a_service(case, findings, [*earlier, entry])
    week = Week(
        is_of_a_service=is_a_service,
        checks_only_search=bool(entry.index and not (entry.logs or kinds or has_logs_or_attempts(case))),
        lead=kinds[0] if kinds else lead_in_logs,
        kinds=kinds,
        had_stopped_after=had_stopped_after(kinds, saved_earlier),
        silent_services=silent_services(case, findings.diagnose, period),
        uses_saved_figures=uses_saved_figures,
        name=case.name,
        environment=case.environment,
        timezone=case.timezone,
        entry=entry,
        earlier=tuple(earlier),
        newly_broken=changes.new,
        still_broken=changes.still,
        repaired=changes.repaired,
        findings=findings,
        experiments=experiments,
        proof=prove_on_a_service(experiments.service_drills, kinds)
        if is_a_service
        else prove(experiments.drills, kinds),
        accepted=tuple(Accepted(risk.risk, risk.reason, risk.date, risk.topic) for risk in case.accepted_risks),
        versions=versions,
        later=later,
        value_name=case.value.name or (case.value.column or "").replace("_", " "),
        value_unit=case.value.unit,
    )
    return with_concerns(with_conclusions(week))
