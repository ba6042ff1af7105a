"""Chooses the next step after a diagnosis."""

from idlegap.causes.known_causes import CAUSES
from idlegap.causes.result import TIMERS, Cause, CauseVerdict, Diagnosis
from idlegap.core.display.language import _
from idlegap.core.subjects import SUSPECTS

WORTH_A_TEST = 0.05  # a less probable cause does not justify an experiment


def _separating_experiment(causes: set[Cause]) -> str:
    """Return the experiment that tells these causes apart."""
    if causes == {"idle_timeout", "fixed_time"}:
        return _(
            "Use one connection every minute for a day, and leave another idle for longer than the suspected timeout "
            "(`idlegap probe`). A cut at a fixed time ends both at once. An idle timeout ends only the idle one. The "
            "database's error log can settle it too."
        )
    return _(
        "Open two connections an hour apart, and use each every minute for a day. A cut at a fixed time ends both at "
        "once. An age limit ends them an hour apart. An idle timeout ends neither."
    )


def _for_the_copier(diagnosis: Diagnosis) -> str | None:
    """Return the step for a copier's trouble that names its own cause."""
    if any(stall.end is None for stall in diagnosis.stalls):
        return _("Fix the error that makes the polls fail, then run `idlegap audit`.")
    if diagnosis.rejected:
        return _("Fix the index's mapping, or the rows that it refuses. Then run `idlegap audit` to list the products.")
    if diagnosis.is_untracked:
        return _("Run `idlegap review` on the pipeline, which gives the fix for its tracking column.")
    return None


def _for_successes(diagnosis: Diagnosis) -> str:
    """Return how to get the successes, without which there are no rates."""
    if diagnosis.undated_requests:
        return _("Log each request with its time, and diagnose again.")
    if any(item.what == "logs_begin_later" for item in diagnosis.unchecked):
        return _("Choose a later period, or give earlier logs.")
    if not diagnosis.connections:
        return _("Give the log of Logstash or of the application. Only that log shows which operations failed.")
    if diagnosis.lead.kind != "application":
        return _(
            "Give a source of successful lookups: Logstash's INFO log with a column watermark, a case with the "
            "pipeline and its database, a table of edit times (--edits), or --success."
        )
    if diagnosis.lead.failures and any(other.is_of_requests and other.successes for other in diagnosis.connections):
        return _(
            "These errors match no failed request in the access log. If they come from a background job, give its "
            "successes (--success). If the service hides them and answers 200, run `idlegap drill` with its URL."
        )
    subject = diagnosis.lead.subject
    now = _("To test for an idle timeout now, run `idlegap drill` with the service's URL.")
    logs = _(
        "To find the cause, give the dated log of these errors with the access log, a table of attempts, or --success."
    )
    return f"{logs} {_(SUSPECTS[subject].drill) if subject and subject != 'connection' else now}"


def _for_better_evidence(diagnosis: Diagnosis) -> str | None:
    lead = diagnosis.lead
    if lead.edits_doubt and lead.edits_doubt.could_hide_damage:
        return _("Give the edits' time zone, or a table that holds every edit, and diagnose again.")
    if not lead.successes:
        return _for_successes(diagnosis)
    if lead.cause in ("undetermined", "none") and any(item.what == "no_durations" for item in diagnosis.unchecked):
        return _("Log each request's duration, and diagnose again.")
    if diagnosis.count("other_failures") and not lead.failures_in_period:
        return _("Read the errors, which --verbose lists: they name their own cause, which is no dead connection.")
    if diagnosis.count("failed_validations") and not lead.failures:
        return _(
            "Add each request's duration to the access log (in Tomcat, add rt=%T to its pattern), and diagnose again."
        )
    if lead.is_sampled:
        return _("Export every attempt, with no sampling, and diagnose again.")
    if not lead.failures and diagnosis.status == "not_proved":
        return _("Supply what could not be checked, and diagnose again.")
    return None


def _for_a_connection(lead: CauseVerdict) -> str:
    causes = {lead.cause, *(cause for cause in lead.also_possible if lead.probabilities.get(cause, 1) >= WORTH_A_TEST)}
    causes |= {fit.cause for fit in lead.same_predictions}
    if lead.is_a_race:
        return _("Apply the fix, and diagnose the logs of the next few days.")
    if len(rivals := causes & {"idle_timeout", "fixed_time", "connection_age"} - {lead.second_cause}) > 1:
        return _separating_experiment(rivals)
    if lead.cause != "idle_timeout":
        return _(CAUSES[lead.cause].next_step)
    if lead.kind_of_cut == "silence":
        return _(SUSPECTS["connection"].drill)
    if not lead.may_be_the_database:
        return _("To see who cuts, compare the cut-off with that server's own idle timeout.")
    if not lead.database_cuts_first:
        return _(CAUSES[lead.cause].next_step)
    return _(
        "If you have not done so, run `idlegap review` for the settings that prevent this, and `idlegap "
        "drill` before and after the change."
    )


def _for_the_cause(lead: CauseVerdict) -> str:
    if lead.cause == "none" and lead.kind == "application":
        return _("Run `idlegap drill` with the service's URL, to see whether a longer gap than these would fail.")
    if lead.cause == "none":
        return _("Run `idlegap drill` on staging to see whether a longer gap than these would fail.")
    if lead.subject and lead.has_its_own_fix:
        return _(SUSPECTS[lead.subject].drill)
    if (lead.only_clients or lead.only_routes) and lead.cause not in TIMERS:
        return _("Look at what sets those hosts or routes apart from the rest: a release, a setting or a network path.")
    if lead.cause == "undetermined":
        return _("Collect more days of logs, add the database's error log, or run `idlegap probe`.")
    if lead.cause in ("unrelated", "time_window"):
        return _(CAUSES[lead.cause].next_step)
    if lead.subject == "connection":
        return _for_a_connection(lead)
    if lead.same_predictions:
        return _("Keep the service busy for longer than the limit. Only an idle timeout then causes no failure.")
    if lead.is_of_hangs:
        return _(
            "Find out where such a request spends its time, from a trace or from the service's own log. `idlegap "
            "probe` shows whether the network drops connections."
        )
    if lead.has_an_error_text:
        return _("Look for a timer of that length in what the error names.")
    return _("Add the application's error log, whose errors say what expired.")


def next_experiment(diagnosis: Diagnosis) -> str:
    """Return the step that would most advance the investigation, in the reader's language."""
    return _for_the_copier(diagnosis) or _for_better_evidence(diagnosis) or _for_the_cause(diagnosis.lead)
