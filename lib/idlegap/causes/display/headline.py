"""The opening sentences of a diagnosis."""

from collections.abc import Sequence

from idlegap.causes.display.advice import error_to_explain, what_the_error_says
from idlegap.causes.display.caveats import where_it_fails
from idlegap.causes.display.sentences import (
    failed_validations_text,
    has_hung,
    has_it_stopped,
    other_failures_text,
    why,
)
from idlegap.causes.result import CauseVerdict, Diagnosis, Failure
from idlegap.core.display.language import _, duration, ngettext, period_text, shown
from idlegap.logs.events import Stall, Untracked


def stall_text(stall: Stall) -> str:
    if stall.end:
        return _("Polls failed from {start} to {end}, so nothing was copied.", start=stall.start, end=stall.end)
    return _("Polls have failed since {start}, so nothing is being copied.", start=stall.start)


def untracked_text(warning: Untracked) -> str:
    if warning.goes_on:
        return _(
            "Since {start}, Logstash has not found its tracking column {name} in the rows, so the watermark "
            "stands still.",
            start=warning.first,
            name=warning.column,
        )
    return _(
        "From {start} to {end}, Logstash did not find its tracking column {name} in the rows.",
        start=warning.first,
        end=warning.last,
        name=warning.column,
    )


def _counted(failures: Sequence[Failure], lead: CauseVerdict) -> str:
    total, dead = len(failures), sum(bool(failure.dead_connection) for failure in failures)
    if dead == total:
        return ngettext(
            "{n} operation failed on a dead connection.", "{n} operations failed on a dead connection.", dead
        )
    if has_hung(lead) and all(failure.is_a_hang for failure in failures):
        return ngettext("{n} request hung.", "{n} requests hung.", total)
    if dead:
        return _("{n} attempts failed, {dead} of them on a dead connection.", n=total, dead=dead)
    if lead.outcome != "error":
        return ngettext("{n} request was affected.", "{n} requests were affected.", total)
    return ngettext("{n} attempt failed.", "{n} attempts failed.", total)


def _what_followed(lead: CauseVerdict) -> list[str]:
    if not (lead.cached_repeats and lead.kind == "application"):
        return []
    return [
        ngettext(
            "{n} more request then got a far shorter answer than usual, as if the bad result was cached.",
            "{n} more requests then got a far shorter answer than usual, as if the bad result was cached.",
            lead.cached_repeats,
        )
    ]


def _undated_requests(by_status: dict[int, int]) -> str:
    counts = (f"{status}: {shown(count)}" for status, count in sorted(by_status.items()))
    return _(
        "The requests have no times. These are their statuses, with their counts: {counts}.", counts="; ".join(counts)
    )


def _failure_counts(found: Diagnosis) -> list[str]:
    total, in_period = len(found.failures), found.failures_in_period
    if not in_period and found.count("other_failures"):
        return [_("Failures of another kind, before this period: {n}.", n=total)]
    sentences = [_counted(in_period, found.lead) if in_period else _("No failure was seen in this period.")]
    if found.lead.hang_seconds:
        sentences.append(_("The typical wait was about {time}.", time=duration(found.lead.hang_seconds)))
    sentences += _what_followed(found.lead)
    if len(in_period) < total:
        sentences.append(_("Counting the earlier logs too, the total is {n}.", n=total))
    if found.lead.failures < total:
        sentences.append(
            _("The verdict below covers {n} of those failures, in {name}.", n=found.lead.failures, name=found.lead.name)
        )
    return sentences


def headline(found: Diagnosis) -> str:
    """Return the opening sentences: what failed, how often, and why."""
    lead = found.lead
    sentences = [f"{period_text(found.period)}:"] if found.period else []
    if found.period and not any(found.period.seconds_within(verdict.covered) for verdict in found.connections):
        sentences.append(_("There is no evidence from logs for this period."))
    if stalls := found.stalls_in_period:
        sentences.append(stall_text(max(stalls, key=lambda stall: (stall.end is None, stall.span.seconds))))
    if refused := found.count("rejected"):
        sentences.append(ngettext("The index refused {n} document.", "The index refused {n} documents.", refused))
    sentences += [untracked_text(warning) for warning in found.untracked if warning.goes_on][:1]
    probes = sum(verdict.failures_in_period for verdict in found.connections if verdict.is_of_probes)
    if others := found.count("other_failures") + max(found.count("failed_probes") - probes, 0):
        sentences.append(other_failures_text(others))
    if found.undated_requests:
        sentences.append(_undated_requests(found.undated_requests))
    if failed := found.count("hits"):
        sentences.append(
            _("{n} of the lookups failed on other errors than a dead connection. Those damage products too.", n=failed)
        )
    if found.failures:
        sentences += [*_failure_counts(found), *where_it_fails(lead)]
    if found.count("failed_validations") and not found.failures:
        sentences.append(failed_validations_text(found.count("failed_validations")))
    if error := error_to_explain(found):
        sentences += what_the_error_says(error)
    elif found.failures or found.status == "clear":
        sentences.append(why(lead))
    elif not (found.logs_cover or found.connections or found.undated_requests):
        sentences.append(_("Without logs for these dates, the cause cannot be told."))
    elif found.status == "not_proved" and not found.undated_requests:
        sentences.append(_("No failure was seen, but not everything could be checked."))
    if found.status == "clear":
        sentences += has_it_stopped(lead)
    in_total = len(found.stalls) + len(found.rejected) + len(found.failed_lookups)
    if in_total > len(stalls) + refused + failed:
        sentences.append(_("Before this period there was other trouble, whose damage may remain: audit the index."))
    return " ".join(sentences)
