"""Turns episodes into failed attempts, each with its kind of error."""

from collections import Counter
from collections.abc import Sequence
from functools import cache

from msgspec import structs

from idlegap.logs.attempts import Error, FailedAttempt, Role
from idlegap.logs.observations import Kind
from idlegap.logs.services.episodes import Episode

NO_ERROR_LOGGED = Error("failure")
UNEXPLAINED_KINDS = (Kind.VAGUE, Kind.UNRECOGNISED)
_UNKNOWN_KINDS = (Kind.UNRECOGNISED, Kind.FAILED)
_error = cache(Error)  # many failures share a few Error objects


def _role(episode: Episode, is_attempt: bool) -> Role:
    if (is_attempt and episode.kind in UNEXPLAINED_KINDS) or episode.kind == Kind.FAILED:
        return "failure"
    # A database error in a pipeline, from no known plugin, may have damaged an event.
    may_have_damaged = episode.kind == Kind.ERROR and episode.pipeline and not episode.plugin
    if may_have_damaged or (episode.kind in UNEXPLAINED_KINDS and episode.plugin != "input"):
        return "unknown"
    return "no_connection" if episode.kind == Kind.LOOK_ALIKE else "other"


def error_of(episode: Episode, is_attempt: bool = False) -> Error:
    """Return the episode's kind of error.

    `is_attempt` means that the episode belongs to an attempt that is known to have failed, as from its HTTP status.
    """
    if episode.kind == Kind.DEAD:
        return _error("failure", "", "connection", episode.backend or "")
    return _error(_role(episode, is_attempt), episode.template or "?", episode.subject)


def failed_attempt(episode: Episode, is_attempt: bool = False) -> FailedAttempt:
    """Return the episode as a failed attempt. See `error_of` for `is_attempt`."""
    return FailedAttempt(
        time=episode.time,
        error=error_of(episode, is_attempt),
        file=episode.file,
        line=episode.line,
        text=episode.error or "",
        key=episode.key,
        parameter=episode.parameter,
        stated_idle=episode.stated_idle,
        connection_id=episode.connection_id,
        cached_repeats=max(episode.events - 1, 0),
        is_database_error=episode.kind not in _UNKNOWN_KINDS,
        ending=episode.ending,
        library=episode.library,
    )


def with_backends(failures: Sequence[FailedAttempt]) -> list[FailedAttempt]:
    """Give each dead connection that names no backend the most common backend among these failures."""
    named = Counter(failure.error for failure in failures if failure.error.backend)
    if not named:
        return list(failures)
    usual = named.most_common(1)[0][0]
    return [
        structs.replace(failure, error=usual)
        if failure.error.dead_connection and not failure.error.backend
        else failure
        for failure in failures
    ]
