"""The five questions, each answered from evidence or marked as not measured."""

from idlegap.display import inventory
from idlegap.display.blocks import Answer
from idlegap.display.causes import busiest_hours, cutoff_words
from idlegap.display.comparison import headline
from idlegap.display.diagnosis import clustering, noticed
from idlegap.display.diagnosis_charts import gap_chart
from idlegap.display.experiments import proof_text
from idlegap.display.language import _, duration, ngettext
from idlegap.model.findings.week import Check, Question, Week

_DRAWN_FROM: dict[Question, tuple[Check, ...]] = {
    "which_errors": ("diagnose",),
    "when": ("diagnose",),
    "how_long": ("diagnose",),
    "half_a_product": ("review", "audit"),
    "proved": ("audit", "compare"),
}


def _which_errors(week: Week) -> list[str]:
    found = week.findings.diagnose
    if not found or "which_errors" not in week.measured:
        return clustering(found) if found else []
    said = noticed(found) or [
        _(
            "Failures in the logs: {failures}. Fixes noted by hand: {entries}.",
            failures=len(found.failures),
            entries=len(found.incidents),
        )
    ]
    if found.recovered:
        said.append(_("Dead connections replaced before they did harm: {n}.", n=found.recovered))
    hit = {failure.key for failure in found.failures if failure.key}
    if healed := hit & set(week.entry.index.healed if week.entry.index else ()):
        said.append(_("Of the {all} products that were hit, {n} are right again.", all=len(hit), n=len(healed)))
    return said


def _when(week: Week) -> list[str]:
    found = week.findings.diagnose
    if week.nothing_failed:
        return [_("Nothing failed, whatever the quiet time before") + "."]
    if not found or not found.failures:
        return clustering(found) if found else []
    times = [failure.time for failure in found.failures]
    when, count = busiest_hours(times)
    said = _(
        "Of {all} failures, {n} came {when}, and {mondays} on Mondays.",
        all=len(times),
        n=count,
        when=when,
        mondays=sum(time.weekday() == 0 for time in times),
    )
    chart = gap_chart(found)
    return [said, f"{chart.title}." if chart else _("The logs do not show how long it was quiet before each.")]


def _how_long(week: Week) -> list[str]:
    found, review, said = week.findings.diagnose, week.findings.review, []
    if review and any(row.name or row.cut.measured_by == "probe" for row in review.connections):
        return [inventory.tally(review.connections), _("The table of connections has each one.")]
    measured = [connection for connection in found.connections if connection.cutoff_seconds] if found else []
    for connection in measured[:3]:
        cutoff = cutoff_words(connection.cutoff_seconds or (0, 0))
        if connection.database_cuts_first:
            said.append(_("The database cuts first, when a connection is unused for {cutoff}.", cutoff=cutoff))
        else:
            said.append(_("The limit is {cutoff}; who cuts is not known.", cutoff=cutoff))
    if found and found.lead.cause == "none" and found.lead.gaps:
        said.append(
            _("Edits succeeded after more than {time} of quiet.", time=duration(found.lead.gaps[-1].low_seconds))
        )
    return list(dict.fromkeys(said))


def _half_a_product(week: Week) -> list[str]:
    review, audit, said = week.findings.review, week.findings.audit, []
    if review and review.keeps_old_document:
        said.append(
            _("As it is set up now, it keeps the old product; that edit then waits for the next one, or a repair.")
        )
    elif review and review.keeps_old_document is False:
        said.append(_("As it is set up now, it publishes half a product in place of the good one."))
    reasons = [product.reason for product in audit.damaged] if audit and week.entry.index else []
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
    return said


def _proved(week: Week) -> list[str]:
    compared, index = week.findings.compare, week.entry.index
    said = [proof_text(week.proof)]
    said += [headline(compared)] if compared else []
    if index and index.damaged:
        said.append(
            ngettext("{n} product is wrong in search.", "{n} products are wrong in search.", len(index.damaged))
        )
    elif index and index.is_clear:
        said.append(_("Nothing is left broken."))
    if "proved" not in week.measured:
        return said
    return [_("Not yet.") if week.fix_falls_short else _("Yes."), *said]


def _steps_to_proof(week: Week) -> str:
    compared, index, steps = week.findings.compare, week.entry.index, []
    if week.proof.gap:
        steps.append(_("Cause the failure on purpose, before and after the fix."))
    if not compared:
        steps.append(_("Supply the old and the new query."))
    elif compared.status != "clear":
        steps.append(_("Supply what the analysts' notes ask for."))
    if not (index and index.is_whole):
        steps.append(_("Supply the search index and the catalogue."))
    elif not index.is_clear:
        steps.append(_("Check search again."))
    return " ".join(steps)


def _next_step(question: Question, week: Week) -> str:
    """What would measure it."""
    if set(_DRAWN_FROM[question]) & set(week.findings.failed):
        return _("A check could not be completed. Find out why, and run the report again.")
    if question == "how_long":
        return _("Have an analyst leave test connections idle, and time them.")
    if question == "half_a_product":
        return _("Supply the copier's settings for review.")
    if question == "proved":
        return _steps_to_proof(week)
    if week.entry.logs and week.entry.logs.is_evidence:
        return _("Find the cause; the analysts' notes name the next test.")
    return _("Supply the copier's logs, and have staff note what they fix by hand.")


def answers(week: Week) -> list[Answer]:
    questions: dict[Question, tuple[str, list[str]]] = {
        "which_errors": (_("Which errors fix themselves, or get fixed by hand?"), _which_errors(week)),
        "when": (_("Do they come at the same hour, on Mondays, or after a quiet night?"), _when(week)),
        "how_long": (_("How long does each connection survive idle, and who cuts it first?"), _how_long(week)),
        "half_a_product": (
            _("When a lookup fails, does the pipeline keep the old document or publish half of one?"),
            _half_a_product(week),
        ),
        "proved": (_("Was the fix proved?"), _proved(week)),
    }
    found = []
    for number, (question, (text, said)) in enumerate(questions.items(), 1):
        is_measured = question in week.measured
        if not is_measured:
            said = [_("Not measured."), *said, _("Next: {step}", step=_next_step(question, week))]
        found.append(Answer(f"{number}. {text}", " ".join(said), is_measured))
    return found
