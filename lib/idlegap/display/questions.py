"""The five questions, each answered from evidence or marked as not measured."""

from idlegap.display.blocks import Answer
from idlegap.display.causes import busiest_hours, cutoff_words
from idlegap.display.comparison import headline
from idlegap.display.decisions import nothing_failed
from idlegap.display.diagnosis import clustering, gap_chart, noticed
from idlegap.display.experiments import proof_text, who_cuts
from idlegap.display.language import _, duration, ngettext
from idlegap.model.findings.week import Week

Reply = tuple[list[str], str | None]  # what is known, and the step that would measure it if that is not enough


def _logs_step(week: Week) -> str:
    if week.entry.logs and week.entry.logs.is_evidence:
        return _("Find the cause; the analysts' notes name the next test.")
    return _("Supply the copier's logs, and have staff note what they fix by hand.")


def _which_errors(week: Week) -> Reply:
    found = week.findings.diagnose
    if not found or not (found.failures or found.incidents or nothing_failed(week)):
        return [], _logs_step(week)
    if not found.connections:
        return clustering(found), _logs_step(week)
    said = noticed(found) or [
        _(
            "Failures in the logs: {failures}. Fixes noted by hand: {entries}.",
            failures=len(found.failures),
            entries=len(found.incidents),
        )
    ]
    if found.recovered:
        said.append(_("Dead connections replaced before they did harm: {n}.", n=found.recovered))
    hit = {one.key for one in found.failures if one.key}
    if healed := hit & set(week.entry.index.healed if week.entry.index else ()):
        said.append(_("Of the {all} products that were hit, {n} are right again.", all=len(hit), n=len(healed)))
    return said, None


def _when(week: Week) -> Reply:
    found = week.findings.diagnose
    if nothing_failed(week):
        return [_("Nothing failed, whatever the quiet time before") + "."], None
    if not found or not (found.failures or found.incidents):
        return [], _logs_step(week)
    if not found.failures:
        return clustering(found), None
    times = [one.time for one in found.failures]
    when, count = busiest_hours(times)
    mondays = sum(one.weekday() == 0 for one in times)
    said = [
        _(
            "Of {all} failures, {n} came {when}, and {mondays} on Mondays.",
            all=len(times),
            n=count,
            when=when,
            mondays=mondays,
        )
    ]
    chart = gap_chart(found)
    return [*said, f"{chart.title}." if chart else _("The logs do not show how long it was quiet before each.")], None


def _how_long(week: Week) -> Reply:
    found, said = week.findings.diagnose, []
    for connection in [one for one in found.connections if one.cutoff_seconds][:3] if found else ():
        cutoff = cutoff_words(connection.cutoff_seconds or (0, 0))
        by_database = _("The database cuts first, when a connection is unused for {cutoff}.", cutoff=cutoff)
        said.append(
            by_database
            if connection.database_cuts_first
            else _("The limit is {cutoff}; who cuts is not known.", cutoff=cutoff)
        )
    known = bool(found and found.lead.cutoff_seconds and found.lead.database_cuts_first)
    for probe in week.experiments.probes[-1:]:
        said.append(_("Tested on {day}: {result}", day=probe.time.date(), result=who_cuts(probe)))
        known |= probe.cut_by is not None
    if found and found.lead.cause == "none" and found.lead.gaps:
        said.append(
            _("Edits succeeded after more than {time} of quiet.", time=duration(found.lead.gaps[-1].low_seconds))
        )
    return list(dict.fromkeys(said)), None if known else _(
        "Have an analyst leave test connections idle, and time them."
    )


def _half_a_product(week: Week) -> Reply:
    review, audit, said = week.findings.review, week.findings.audit, []
    if review and any(one.rule == "no_guard" for one in review.findings):
        said.append(_("As it is set up now, it publishes half a product in place of the good one."))
    elif review and review.lookups and not any(one.rule in ("no_guard", "all") for one in review.not_checked):
        said.append(
            _("As it is set up now, it keeps the old product; that edit then waits for the next one, or a repair.")
        )
    reasons = [one.reason for one in audit.damaged] if audit and week.entry.index else []
    if "overwritten" in reasons:
        said.append(
            _("Products still in search that a failure replaced with half of one: {n}.", n=reasons.count("overwritten"))
        )
    if "dropped" in reasons:
        said.append(_("Products that kept their old details after a failure: {n}.", n=reasons.count("dropped")))
    if not said and week.proof.before and not week.proof.after:
        broken = week.proof.before.first_edit == "broken"
        said.append(
            _("In a trial, it published half a product.") if broken else _("In a trial, it kept the old product.")
        )
    return said, None if said else _("Supply the copier's settings for review.")


def _proved(week: Week) -> Reply:
    compared, index = week.findings.compare, week.entry.index
    parts = [proof_text(week.proof)]
    parts += [headline(compared)] if compared else []
    if index and index.damaged:
        parts.append(
            ngettext("{n} product is wrong in search.", "{n} products are wrong in search.", len(index.damaged))
        )
    elif index and index.is_whole and not index.mapping_differences:
        parts.append(_("Nothing is left broken."))
    if (
        week.proof.gap == "still_fails"
        or (compared and not compared.identical)
        or (index and (index.damaged or index.mapping_differences))
    ):
        return [_("Not yet."), *parts], None
    steps = [
        *([_("Cause the failure on purpose, before and after the fix.")] if week.proof.gap else []),
        *([] if compared else [_("Supply the old and the new query.")]),
        *([] if index and index.is_whole else [_("Supply the search index and the catalogue.")]),
    ]
    if week.findings.failed and steps:
        return parts, _("Find out why, and run the report again.")
    return (parts, " ".join(steps)) if steps else ([_("Yes."), *parts], None)


def answers(week: Week) -> list[Answer]:
    questions = {
        _("Which errors fix themselves, or get fixed by hand?"): _which_errors,
        _("Do they come at the same hour, on Mondays, or after a quiet night?"): _when,
        _("How long does each connection survive idle, and who cuts it first?"): _how_long,
        _("When a lookup fails, does the pipeline keep the old document or publish half of one?"): _half_a_product,
        _("Was the fix proved?"): _proved,
    }
    found = []
    for number, (question, reply) in enumerate(questions.items(), 1):
        said, step = reply(week)
        parts = [_("Not measured."), *said, _("Next: {step}", step=step)] if step else said
        found.append(Answer(f"{number}. {question}", " ".join(parts), step is None))
    return found
