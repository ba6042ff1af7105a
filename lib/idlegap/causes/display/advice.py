"""Advice for evidence that cannot give a verdict: an error alone, or a log whose successes were not recognised."""

from idlegap.causes.display.words import connection_words, sentence_case
from idlegap.causes.result import Diagnosis, ErrorKind
from idlegap.core.display.blocks import Block, Code, grid
from idlegap.core.display.language import _, duration
from idlegap.core.notebook_terms import option
from idlegap.core.subjects import SUSPECTS
from idlegap.core.timers import usual_cutters

MOST_CUTTERS = 15
MOST_SUGGESTIONS = 3


def error_to_explain(found: Diagnosis) -> ErrorKind | None:
    """Return the error that says the most, if no successes are known to compare it with."""
    if found.lead.successes or found.lead.cause != "undetermined":
        return None
    telling = [kind for kind in found.errors if kind.subject or (kind.template and not found.has_a_copier)]
    return max(telling, key=lambda kind: (bool(kind.dead_connection), bool(kind.subject)), default=None)


def _what_another_error_says(error: ErrorKind) -> list[str]:
    if error.subject:
        return [_(SUSPECTS[error.subject].finding)]
    if error.dead_connection is False:
        return [_("This error has a cause of its own, such as a refused connect, a slow query or wrong SQL.")]
    return [
        _("This error is not one that idlegap knows."),
        _(
            "If it strikes after a pause, suspect a connection, a token or a cache. If it strikes at one hour of the "
            "day, suspect a job or a date."
        ),
    ]


def what_the_error_says(error: ErrorKind) -> list[str]:
    """Return the sentences that say what the error points to. For a dead connection, they say how it ended."""
    if not error.dead_connection:
        return _what_another_error_says(error)
    endings = {
        "idle_limit": _("The server says that it closed the connection for being idle."),
        "reset": _("It was reset, by the server or by a NAT or a load balancer that had forgotten it."),
        "close": _("The other end had closed it. A server or a proxy does that."),
        "silence": _("Nothing answered on it. A firewall or a NAT that drops a connection silently does that."),
        None: _("The error does not say how it ended."),
    }
    sentences = [
        sentence_case(_("{connection} was dead when it was used.", connection=connection_words(error.backend)))
    ]
    sentences.append(endings[error.ending])
    if error.stated_idle_seconds:
        sentences.append(
            _("The driver says that it had been idle for {time}.", time=duration(error.stated_idle_seconds))
        )
    if error.client:
        sentences.append(_("The error comes from {client}.", client=error.client))
    if error.ending == "idle_limit":
        return [*sentences, _("An error alone does not show whether that explains every failure.")]
    sentences.append(_("An error alone does not show the cause: a restart or a failover gives the same one."))
    return sentences


def usual_suspects(error: ErrorKind) -> list[Block]:
    """Return a table of what commonly causes such an error, and after how long by default."""
    if not error.dead_connection:
        usual = SUSPECTS[error.subject].usual_timers if error.subject else ()
        return grid((_("Default limit"), _("Where")), ((duration(timer.seconds), timer.name) for timer in usual))
    timers = usual_cutters(error.backend, error.stated_idle_seconds)[:MOST_CUTTERS]
    rows = ((duration(timer.seconds), timer.name) for timer in timers)
    return grid((_("Default idle limit"), _("What often cuts such a connection")), rows)


def pattern_suggestions(found: Diagnosis) -> list[Block]:
    """Show the commonest line of each log in which no attempt was recognised, with the option that would read it."""
    blocks: list[Block] = []
    for log in found.logs_without_attempts[:MOST_SUGGESTIONS]:
        blocks += [
            _("No request or task was recognised in {name}. Its commonest kind of line is:", name=log.name),
            Code(log.line),
        ]
        blocks += [
            _("If such a line means that an attempt succeeded, run again with this option (`success` under [logs]):"),
            Code(option("--success", log.pattern)),
        ]
    return blocks
