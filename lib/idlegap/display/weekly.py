"""The page for leadership. Of users' own text it shows only the case's labels, and the products in its entry."""

from collections.abc import Callable
from dataclasses import astuple
from datetime import datetime

import xxhash

from idlegap.display import charts, inventory
from idlegap.display.audit import damage_chart, state_meaning
from idlegap.display.blocks import Block, Chart, Heading, Note, Tiles, Title, Verdict, grid
from idlegap.display.causes import cause_name, certainty, has_it_stopped, how_sure, why
from idlegap.display.decisions import coverage_text, decision, source_name
from idlegap.display.diagnosis_charts import gap_chart, hour_chart, weekday_chart
from idlegap.display.language import _, duration, listed, ngettext, short_date, shown
from idlegap.display.questions import answers
from idlegap.model.findings.diagnosis import Connection
from idlegap.model.findings.week import LogFigures, Week

MOST_PRODUCTS = 15
MOST_SENTENCES = 3  # of the verdict; the table of decisions has the rest


def _title(name: str) -> str:
    return _("{name}: search health report", name=name or "idlegap")


def _about_logs(week: Week) -> list[str]:
    logs, said = week.entry.logs, []
    said += [
        decision(concern, week).finding
        for concern in week.concerns
        if concern.what in ("stalls", "rejected", "untracked")
    ]
    if logs and logs.failures:
        said.append(ngettext("{n} failure in this period.", "{n} failures in this period.", logs.failures))
    if logs and logs.hits:
        said.append(ngettext("{n} product was hit.", "{n} products were hit.", logs.products_hit))
    if not said and logs and logs.is_evidence and "diagnose" not in week.findings.failed:
        said.append(_("No failure hit a product in this period."))
        if week.lead.days and week.lead.failures and not logs.risky_gaps and not week.lead.stopped_after:
            said.append(_("But there was no long quiet spell either, so that proves no fix."))
    if gap := coverage_text(week):
        said.append(gap)
    return said


def _about_search(week: Week) -> list[str]:
    index = week.entry.index
    if index and index.damaged:
        return [ngettext("{n} product is wrong in search.", "{n} products are wrong in search.", len(index.damaged))]
    if "audit" in week.findings.failed:
        return [_("The check of search could not be completed.")]
    if index and index.is_clear:
        return [_("Search matches the catalogue.")]
    return [] if index and index.is_whole else [_("Whether products are wrong in search was not measured.")]


def verdict(week: Week) -> Verdict:
    said = [*_about_logs(week), *_about_search(week)]
    faults = [concern for concern in week.concerns if concern.is_fault]
    told = {"failures", "failed_checks"} if {"diagnose", "audit"} & set(week.findings.failed) else {"failures"}
    findings = [decision(concern, week).finding for concern in faults or week.concerns if concern.what not in told]
    others = [finding for finding in findings if finding not in said]
    if others and len(said) < MOST_SENTENCES:
        said.append(others[0])
    return Verdict(" ".join(said), week.status)


def _count(logs: LogFigures | None) -> str:
    return "≥ " * (not logs.is_whole) + shown(logs.products_hit) if logs and logs.is_evidence else _("No evidence")


def _direction(now: LogFigures | None, then: LogFigures | None) -> str:
    if not (now and then and now.is_evidence and then.is_evidence):
        return _("Cannot tell")
    # A count from part of a period can only grow.
    if now.products_hit < then.products_hit and now.is_whole:
        return _("Better")
    if now.products_hit > then.products_hit and then.is_whole:
        return _("Worse")
    return _("The same") if now.is_whole and then.is_whole else _("Cannot tell")


def _tiles(week: Week) -> Tiles:
    logs, index, lead = week.entry.logs, week.entry.index, week.lead
    lead = Connection() if lead.cause == "none" and not week.nothing_failed else lead
    then = week.earlier[-1].logs if week.earlier else None
    if index:
        value = "≥ " * (not index.is_whole or index.mapping_differences > 0) + shown(len(index.damaged))
        checked = (
            _("of {all}, checked {time}", all=index.checked, time=index.as_of)
            if index.as_of
            else _("of {all}, at an unknown time", all=index.checked)
        )
    elif "audit" in week.findings.failed:
        value, checked = _("Check failed"), _("run the report again")
    else:
        value, checked = _("Not measured"), _("no check of search for this period")
    cause = certainty(lead), cause_name(lead.cause) if lead.cause != "undetermined" else _("too little evidence")
    hit = _count(logs), _("in this period, even if since healed")
    if "diagnose" in week.findings.failed:
        failed = _("Check failed"), _("run the report again")
        hit = (f"≥ {shown(logs.products_hit)}", hit[1]) if logs and logs.hits else failed
        cause = cause if lead.failures else failed
        logs = None
    before = _("Check failed") if "diagnose" in week.findings.failed and not then else _count(then)
    return Tiles(
        (
            (_("Products hit"), *hit),
            (_("Wrong in search"), value, checked),
            (
                _("Against the period before"),
                _direction(logs, then),
                _("products hit then: {n}", n=before.lower()),
            ),
            (_("Cause"), *cause),
        )
    )


def summary(week: Week) -> list[Block]:
    found, lead, period = week.findings, week.lead, week.entry.period
    blocks: list[Block] = [
        Title(_title(week.name), shown(period) + f" ({period.name})" * period.is_week),
        verdict(week),
        _tiles(week),
    ]
    if lead.failures:
        blocks.append(
            " ".join(
                [
                    why(lead),
                    *how_sure(lead),
                    *(
                        has_it_stopped(lead)
                        if lead.stopped_after or (lead.days and not (week.entry.logs and week.entry.logs.failures))
                        else ()
                    ),
                ]
            )
        )
    if week.uses_saved_figures:
        blocks.append(_("Some of these figures were saved by an earlier run, since they can no longer be measured."))
    absent = [
        name for name in ("diagnose", "audit", "compare") if getattr(found, name) is None and name not in found.failed
    ]
    if absent:
        blocks.append(_("Not given, and so not covered: {sources}.", sources=listed(map(source_name, absent))))
    if found.audit and found.audit.as_of and (not week.entry.index or week.entry.index.as_of != found.audit.as_of):
        blocks.append(
            _(
                "Search was read on {time} (products wrong then: {n}). That is not this period's check.",
                time=found.audit.as_of,
                n=len(found.audit.damaged),
            )
        )
    rows = [astuple(decision(concern, week)) for concern in week.concerns]
    return [
        *blocks,
        Heading(_("What to decide")),
        *(grid((_("Finding"), _("Action"), _("Owner")), rows) or [_("Nothing needs a decision.")]),
    ]


def _lasted(since: datetime | None, until: datetime | None) -> str:
    return duration(until.timestamp() - since.timestamp()) if since and until and until > since else _("not known")


def _named(key: str, name: str) -> str:
    return f"{name} ({key})" if name else key or _("named only in the analysts' notes")


def products(week: Week) -> list[Block]:
    logs, index = week.entry.logs, week.entry.index
    blocks: list[Block] = []
    if week.newly_broken is not None:
        blocks.append(
            _(
                "Since the period before: {new} newly broken, {still} still broken, {repaired} repaired.",
                new=len(week.newly_broken),
                still=len(week.still_broken),
                repaired=len(week.repaired),
            )
        )
    if index:
        new = set(week.newly_broken or ())
        rows = [
            (
                _named(one.key, one.name),
                _("{state} (new)", state=state_meaning(one.state)) if one.key in new else state_meaning(one.state),
                _lasted(one.since, index.as_of),
            )
            for one in index.damaged[:MOST_PRODUCTS]
        ]
        blocks += grid((_("Product"), _("What is wrong"), _("For how long")), rows, len(index.damaged), MOST_PRODUCTS)
    if logs and logs.hits:
        wrong, healed = ({one.key: one.name for one in index.damaged}, index.healed) if index else ({}, {})
        states = dict.fromkeys(healed, _("right again")) | dict.fromkeys(wrong, _("still wrong"))
        hits = (
            (_named(one.key, (healed | wrong).get(one.key, "")), one.time, states.get(one.key, _("not known")))
            if one.key
            else (_("not named here"), one.time, _("not known"))
            for one in logs.hits[:MOST_PRODUCTS]
        )
        blocks += grid((_("Product hit"), _("When"), _("In search afterwards")), hits, len(logs.hits), MOST_PRODUCTS)
    return [Heading(_("Which products")), *blocks] if blocks else []


def trend_chart(week: Week) -> Chart | None:
    entries = (*week.earlier, week.entry)
    counts = [one.logs.products_hit if one.logs and one.logs.is_evidence else None for one in entries]
    if len(entries) < 2 or all(count is None for count in counts) or "diagnose" in week.findings.failed:
        return None
    labels = [short_date(one.period.start.date()) for one in entries]
    partial = [bool(one.logs and not one.logs.is_whole) for one in entries]
    heading = _(
        "Products hit: {now} in this period, {then} in the one before",
        now=_count(week.entry.logs).lower(),
        then=_count(entries[-2].logs).lower(),
    )
    text = "; ".join(f"{label}: {_count(one.logs)}" for label, one in zip(labels, entries, strict=True))
    return Chart(heading, f"{heading}. {text}", lambda ax: charts.trend(ax, labels, counts, partial))


def evidence(week: Week) -> list[Block]:
    found, index = week.findings.diagnose, week.entry.index
    drawn = [trend_chart(week), damage_chart(one.state for one in index.damaged) if index else None]
    if found:
        days = {one.time.date() for one in found.failures} | {one.time.date() for one in found.incidents}
        drawn += [hour_chart(found), weekday_chart(found) if len(days) > 1 else None]
        drawn += [gap_chart(found)] if found.failures or week.nothing_failed else []
    blocks: list[Block] = [one for one in drawn if one]
    if blocks and found and found.logs_cover:
        span = found.logs_cover
        blocks.insert(
            0, Note(_("Charts of failures draw on all logs from {start} to {end}.", start=span.start, end=span.end))
        )
    return [Heading(_("The evidence")), *blocks] if blocks else []


def connections(week: Week) -> list[Block]:
    rows = week.findings.review.connections if week.findings.review else ()
    chart = inventory.paths_chart(rows)
    return [Heading(_("Connections")), *inventory.table(rows), *filter(None, [chart])] if rows else []


def risks(week: Week) -> list[Block]:
    rows = grid(
        (_("Risk"), _("Why it is accepted"), _("Accepted on")),
        ((one.risk, one.reason, one.day) for one in week.accepted),
        most=100,
    )
    return [Heading(_("Accepted risks")), *rows] if rows else []


def about(week: Week) -> list[Block]:
    found = week.findings
    parts = (found.diagnose, found.audit, found.compare, found.review, found.watermark)
    # A file's name may hold a host's, so the page has only a fingerprint of them all.
    fingerprints = sorted({source.fingerprint for part in parts if part for source in part.inputs})
    of_all = xxhash.xxh3_64_hexdigest(" ".join(fingerprints).encode())[:12]
    versions = ", ".join(f"{name} {version}" for name, version in week.versions.items())
    return [
        Heading(_("About this report")),
        Note(
            _(
                "The copier is the program that copies the catalogue to search. A quiet spell is a time without "
                "edits; it is risky if it is like those that ended in a failure."
            )
        ),
        Note(
            _(
                "Period: {period}, in the time zone {zone}. Made with {versions}.",
                period=week.entry.period,
                zone=week.timezone,
                versions=versions,
            )
        ),
        Note(
            _(
                "Inputs: {n}, with the fingerprint {all}. The analysts' notes list them.",
                n=len(fingerprints),
                all=of_all,
            )
        ),
    ]


SECTIONS: dict[str, Callable[[Week], list[Block]]] = {
    "summary": summary,
    "products": products,
    "evidence": evidence,
    "questions": lambda week: [Heading(_("Five questions")), *answers(week), *connections(week)],
    "risks": risks,
    "about": about,
}


def unfinished(name: str, failed: bool) -> list[Block]:
    """What stands in place of the report while it is being made, and if it could not be."""
    text = (
        _("This report could not be made. It says nothing about the health of search.")
        if failed
        else _(
            "This report is not finished: its run is under way, or was stopped. It says nothing about the health of "
            "search."
        )
    )
    return [Title(_title(name), ""), Verdict(text, "not_proved")]
