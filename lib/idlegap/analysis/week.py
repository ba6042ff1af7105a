"""A period's figures, from this run and from the history."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import timedelta

from idlegap.analysis.proof import prove
from idlegap.model.case import Case
from idlegap.model.findings.audit import Audit
from idlegap.model.findings.diagnosis import Connection, Diagnosis
from idlegap.model.findings.experiments import Experiments
from idlegap.model.findings.week import (
    UNSEEN_SECONDS,
    Accepted,
    Damage,
    Entry,
    Findings,
    IndexFigures,
    LogFigures,
    Week,
)
from idlegap.model.period import Period

TREND_PERIODS = 11
SAME_CHECK = timedelta(days=1)


def log_figures(diagnosis: Diagnosis | None, period: Period) -> LogFigures | None:
    if diagnosis is None or not diagnosis.connections:
        return None
    failures = [one for one in diagnosis.failures if one.time in period]
    # A pipeline that ran in the period before and is silent now is a gap in the evidence.
    lately = Period(period.before().start, period.end)
    active = [one for one in diagnosis.connections if lately.seconds_within(one.covered)]
    watched = [one for one in active if one.failures or one.successes]
    covered = min((period.seconds_within(one.covered) for one in watched or active), default=0)
    days = [day for one in active for day in one.days if period.holds_day(day.day)]
    lead = diagnosis.lead
    # Lookups seen on a healthy connection say nothing of the one that used to fail.
    blind = any(one.failures and not one.successes for one in active)
    return LogFigures(
        failures=len(failures),
        hits=tuple(one for one in diagnosis.hits if one.time in period),
        lookups=0 if blind else sum(one.lookups for one in days),
        risky_gaps=sum(one.risky for one in days),
        covered_seconds=round(covered),
        is_whole=period.seconds - covered <= UNSEEN_SECONDS,
        unexplained_errors=sum(n for day, n in diagnosis.unexplained_errors_by_day.items() if period.holds_day(day)),
        unexplained_fixes=sum(one.time in period and not one.failure for one in diagnosis.incidents),
        verdict=replace(lead, name="", gaps=(), days=(), covered=()) if lead.failures else None,
    )


def index_figures(audit: Audit | None, period: Period) -> IndexFigures | None:
    """An index counts for a period only if it was read during it, or before the next one ended."""
    if audit is None:
        return None
    if audit.as_of and audit.as_of not in Period(
        period.start, period.end + min(period.end - period.start, timedelta(days=7))
    ):
        return None
    damaged = tuple(Damage(one.key, one.name, one.state, one.since) for one in audit.damaged)
    is_late_enough = audit.as_of is not None and audit.as_of >= period.end - SAME_CHECK
    is_whole = is_late_enough and not {"no_catalogue", "no_variants"} & set(audit.cannot_know)
    return IndexFigures(audit.as_of, audit.checked, damaged, len(audit.mapping_differences), is_whole, audit.healed)


def _with_new_failures(saved: LogFigures, fresh: LogFigures) -> LogFigures:
    """A log that was added since may cover little of the period, and still hold what the saved run never saw."""
    known = {(one.time, one.key) for one in saved.hits}
    new = [one for one in fresh.hits if (one.time, one.key) not in known]
    return replace(
        saved,
        failures=max(fresh.failures, saved.failures + min(len(new), fresh.failures)),
        hits=tuple(sorted([*saved.hits, *new], key=lambda one: one.time)),
        unexplained_errors=max(saved.unexplained_errors, fresh.unexplained_errors),
        verdict=saved.verdict or fresh.verdict,
    )


def _entry(period: Period, diagnosis: Diagnosis | None, index: IndexFigures | None, saved: Entry | None) -> Entry:
    """What was saved stands where the logs have since rotated away, or the index has moved on."""
    logs = log_figures(diagnosis, period)
    if saved and saved.logs and (logs is None or saved.logs.covered_seconds > logs.covered_seconds + 60):
        logs = _with_new_failures(saved.logs, logs) if logs else saved.logs
    before = saved.index if saved else None
    if (
        before
        and before.is_whole
        and before.as_of
        and index
        and (not index.as_of or index.as_of > max(before.as_of, period.end) + SAME_CHECK)
    ):
        index = None  # the check nearest to the period's end is the period's
    return Entry(period, logs, index or before)


def assess_week(
    case: Case,
    period: Period,
    findings: Findings,
    experiments: Experiments,
    history: Mapping[str, Entry],
    versions: dict[str, str],
) -> Week:
    fresh = _entry(period, findings.diagnose, index_figures(findings.audit, period), None)
    entry = _entry(period, findings.diagnose, fresh.index, history.get(period.name))
    uses_saved_figures = entry != fresh
    before = (period.before(steps) for steps in range(TREND_PERIODS, 0, -1))
    earlier = [_entry(one, findings.diagnose, None, history.get(one.name)) for one in before]
    then = earlier[-1].index
    new, still, repaired = None, [], []
    if entry.index and then and then.is_whole and entry.index.is_whole and then.as_of != entry.index.as_of:
        was, now = ({one.key: one for one in index.damaged} for index in (then, entry.index))
        new = tuple(key for key in now if key not in was)
        still, repaired = [key for key in now if key in was], [key for key in was if key not in now]
        # Damage that was already there has lasted at least since it was first seen.
        dated = (
            replace(one, since=one.since or was[key].since or then.as_of) if key in was else one
            for key, one in now.items()
        )
        entry = replace(entry, index=replace(entry.index, damaged=tuple(dated)))
    while earlier and not (
        earlier[0].index or (earlier[0].logs and (earlier[0].logs.covered_seconds or earlier[0].logs.hits))
    ):
        earlier.pop(0)
    # Failures that have rotated out of the logs still have their cause, and their fix still needs proof.
    seen = findings.diagnose.lead if findings.diagnose else Connection()
    remembered = (one.logs.verdict for one in (entry, *earlier[::-1]) if one.logs and one.logs.verdict)
    return Week(
        lead=seen if seen.failures else next(remembered, seen),
        uses_saved_figures=uses_saved_figures,
        name=case.name,
        environment=case.environment,
        timezone=case.timezone,
        entry=entry,
        earlier=tuple(earlier),
        newly_broken=new,
        still_broken=tuple(still),
        repaired=tuple(repaired),
        findings=findings,
        experiments=experiments,
        proof=prove(experiments.drills),
        accepted=tuple(Accepted(one.risk, one.reason, one.date, one.topic) for one in case.accepted_risks),
        versions=versions,
    )
