"""The conclusions that the page's sections share, worked out once so that the sections cannot disagree."""

from dataclasses import replace
from datetime import datetime

from idlegap.causes.result import Diagnosis
from idlegap.causes.unchecked import watched_in
from idlegap.core.case import Case
from idlegap.core.period import MAX_LOG_GAP_SECONDS, Period
from idlegap.drills.result import Experiments
from idlegap.report.hit_hours import HitHours, hit_hours
from idlegap.report.kinds import service_of
from idlegap.report.later import last_moment_for
from idlegap.report.public_text import public_name
from idlegap.report.result import Entry, Findings, Fix, Week


def is_of_a_service(case: Case, findings: Findings, entries: list[Entry]) -> bool:
    """Return whether the report is about a plain service: nothing mentions a search index or a copier."""
    verdicts = [*(findings.diagnose.connections if findings.diagnose else ())]
    verdicts += [entry.logs.verdict for entry in entries if entry.logs and entry.logs.verdict]
    return not (
        case.index.source
        or case.pipeline.follow
        or case.catalog.products
        or case.catalog.expected
        or (findings.review and findings.review.pipelines)
        or any(verdict.kind != "application" for verdict in verdicts)
        or any(entry.index for entry in entries)
    )


def diagnosis_for_page(diagnosis: Diagnosis) -> Diagnosis:
    """Return the diagnosis without health checks, and with any copier's verdicts before those on web requests."""
    health_checks = {verdict.name for verdict in diagnosis.connections if verdict.is_of_probes}
    verdicts = [verdict for verdict in diagnosis.connections if not verdict.is_of_probes]
    if diagnosis.has_a_copier:
        verdicts.sort(key=lambda verdict: verdict.is_of_requests)
    failures = tuple(failure for failure in diagnosis.failures if failure.connection not in health_checks)
    return replace(diagnosis, connections=tuple(verdicts), failures=failures)


def silent_services(case: Case, diagnosis: Diagnosis | None, period: Period) -> tuple[str, ...]:
    """Return the services that the case names and whose logs do not cover the period."""
    watched = watched_in(diagnosis, period) if diagnosis else []
    lacking = (
        verdict for verdict in watched if period.seconds - period.seconds_within(verdict.covered) > MAX_LOG_GAP_SECONDS
    )
    return tuple(dict.fromkeys(filter(None, (service_of(verdict, case) for verdict in lacking))))


def experiments_known_by(period: Period, experiments: Experiments) -> Experiments:
    """Return the experiments without the drills that came too late to count for this period.

    Like an audit, a drill counts until the end of the next period, and for at most a week after this one.
    """
    last = last_moment_for(period)
    return replace(
        experiments,
        drills=tuple(drill for drill in experiments.drills if drill.time < last),
        service_drills=tuple(drill for drill in experiments.service_drills if drill.time < last),
    )


def _product_names(week: Week) -> dict[str, str]:
    """Return the publishable name of each product that was hit. Any audit will do, whenever it was made."""
    audit, index, logs = week.findings.audit, week.entry.index, week.entry.logs
    names = audit.healed | {product.product: product.name for product in audit.products} if audit else {}
    names |= index.healed | {damage.key: damage.name for damage in index.damaged} if index else {}
    return {hit.key: public_name(names.get(hit.key, "")) for hit in (logs.hits if logs else ()) if hit.key}


def _failures_since(week: Week, moment: datetime) -> int:
    times = {hit.time for entry in (*week.earlier, week.entry) if entry.logs for hit in entry.logs.hits}
    return sum(time > moment for time in times)


def _fix_status(week: Week) -> Fix:
    """Return how far the fix is proved, by the drills, the comparison of queries and the logs."""
    proof, compared, logs = week.proof, week.findings.compare, week.entry.logs
    if proof.status == "findings":
        return "still_fails"
    if compared and not compared.identical:
        return "changes_the_rows"
    if proof.after and not proof.gap:
        # A fix that is tried on staging may reach production a little later.
        if _failures_since(week, proof.after.time) and not week.stopped_after:
            return "failed_since"
        is_comparison_open = "compare" in week.findings.failed or (compared and compared.status != "clear")
        return "partly_compared" if is_comparison_open else "proved"
    if week.stopped_after:
        return "stopped" if logs and logs.is_whole else "stopped_until_the_logs_end"
    if week.nothing_failed:
        return "nothing_to_fix"
    has_failed = week.kinds or (logs and logs.other_failures)
    return "no_timer" if week.is_of_a_service and has_failed and not week.unfixed else "not_tried"


def _hours(week: Week) -> HitHours | None:
    diagnosis = week.findings.diagnose
    if diagnosis is None:
        return None
    verdicts = [verdict for verdict in diagnosis.connections if week.is_of_a_service or not verdict.is_of_requests]
    return hit_hours(diagnosis, verdicts, week.entry.period)


def with_conclusions(week: Week) -> Week:
    """Return the week with its product names, the hours that are hit, and its fix status filled in."""
    return replace(week, names=_product_names(week), hours=_hours(week), fix=_fix_status(week))
