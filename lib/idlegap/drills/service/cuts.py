"""The trials in which a relay cuts the service's idle connections."""

import math
import time
from dataclasses import replace

from idlegap.core.progress import wait_with_progress
from idlegap.core.timers import CutKind
from idlegap.drills.relay import CHECK_SECONDS, Relay, RelayedConnection
from idlegap.drills.service.relay_use import answered_without_the_server, requests_used_the_relay, was_served_again
from idlegap.drills.service.result import Trial
from idlegap.drills.service.session import Session
from idlegap.drills.service.traffic import SINGLE_REQUESTS, Rounds, first_bad

SETTLE_SECONDS = 0.1  # a pool rolls back after it has answered, and may reconnect just after a close
LONGEST_WAIT = 3  # times `cut_after`; a connection that is still not idle by then is being kept busy
FIRST_EXTRA_WAIT, GROWTH = 1.0, 1.25  # seconds, and times; a cache's entry may live on for as long as it is used
LONGEST_OWN_LIMIT = 12  # seconds; the pools that close idle connections soonest do so after 10


def _wait_for_the_cuts(relay: Relay, cut: CutKind | None, kept: list[RelayedConnection]) -> None:
    """Let the relay cut, until each of these connections is cut or closed.

    The relay cuts only during this wait, so that a slow query is never mistaken for an idle connection.
    """
    deadline = time.monotonic() + LONGEST_WAIT * relay.cut_after
    relay.cut_with = cut
    wait_with_progress(relay.cut_after)
    while time.monotonic() < deadline and not all(one.cut_with or one.has_ended for one in kept):
        time.sleep(CHECK_SECONDS)
    relay.cut_with = None
    time.sleep(SETTLE_SECONDS)


def _notices(connections: list[RelayedConnection]) -> list[float]:
    return [connection.noticed_at for connection in connections if connection.noticed_at]


def _past_any_cache(
    session: Session, relay: Relay, cut: list[RelayedConnection], quiet_since: float
) -> tuple[Rounds, bool]:
    """Test the service. While a cache answers for the database, wait and test again.

    Return the last answers, and whether they used the relay.
    """
    extra_wait = FIRST_EXTRA_WAIT
    while True:
        quiet = (quiet_since, time.monotonic())
        rounds = session.traffic.after_the_wait(lambda _: not all(connection.is_noticed for connection in cut))
        time.sleep(SETTLE_SECONDS)
        has_used_it = requests_used_the_relay(rounds, quiet, relay.client_writes)
        if has_used_it or first_bad(rounds) or answered_without_the_server(rounds, _notices(cut), relay.client_writes):
            return rounds, has_used_it
        quiet_since = time.monotonic()
        if not session.waits_longer(extra_wait):
            return rounds, False
        extra_wait *= GROWTH


def _after_a_failure(session: Session, trial: Trial, idle_seconds: float) -> Trial:
    """Return a failed trial with its suspect. If the failure may be the pause's doing, pause again with no cut.

    For example, `"cached": false` comes after any pause. So does the slow answer of a cold cache.
    """
    may_be_harmless = trial.symptom == "other_content" and trial.field and not (trial.field_is_lost or trial.is_cached)
    if (may_be_harmless or trial.symptom == "slow") and session.recovers(trial) and session.waits_longer(idle_seconds):
        rounds = session.traffic.after_the_wait()
        again = session.judged(trial, rounds)
        if (again.outcome, again.symptom, again.field, again.field_is_lost) == (
            "failed",
            trial.symptom,
            trial.field,
            False,
        ):
            if trial.symptom == "slow":
                return replace(trial, subject=None)
            session.traffic.learn([answer for answers in rounds for answer in answers if answer.change])
            return replace(trial, outcome="passed", symptom=None, field="", subject=None)
    return replace(trial, subject="connection")


def cut_trial(session: Session, relay: Relay, planned: Trial) -> Trial:
    """Have the relay cut the service's idle connections, and test the service."""
    if not relay.connections:
        return planned.void("relay_unused")
    time.sleep(SETTLE_SECONDS)
    kept = [connection for connection in relay.connections if not connection.has_ended]
    if not kept and relay.connections[-1].cut_with:
        return planned.void("not_replaced")
    quiet_since = time.monotonic()
    _wait_for_the_cuts(relay, planned.cut, kept)
    cut = [connection for connection in kept if connection.cut_with]
    kept_busy = [connection for connection in kept if not (connection.cut_with or connection.has_ended)]
    server_closed_first = any(connection.is_closed_by_the_server for connection in kept)
    rounds, has_used_the_relay = _past_any_cache(session, relay, cut, quiet_since)
    idle_seconds = rounds[0][0].started - quiet_since
    trial = replace(
        session.judged(planned, rounds),
        connections_cut=len(cut),
        connections_kept_busy=len(kept_busy),
        is_cached=was_served_again(rounds, [*_notices(cut), *relay.client_writes]),
    )
    notices = _notices(cut)
    relay.end_cut_connections()
    time.sleep(SETTLE_SECONDS)
    was_replaced = not all(connection.has_ended for connection in relay.connections)

    if server_closed_first and not cut:
        return trial.void("server_closed_first")
    if trial.caused_the_failure:
        # After a close, a client can fail without sending anything more.
        has_met_a_cut = notices or (cut and trial.cut == "close")
        judged = _after_a_failure(session, trial, idle_seconds)
        if judged.outcome == "passed":  # the drill has learnt which field varies, and must now look at the others
            return cut_trial(session, relay, planned)
        if has_met_a_cut:
            return judged
        return replace(judged, subject=None) if trial.symptom == "slow" else trial.void("failed_uncut")
    if notices and not was_replaced:
        return trial.void("not_replaced")
    if answered_without_the_server(rounds, notices, relay.client_writes):
        return trial.void("error_hidden")
    if not has_used_the_relay:
        return trial.void("relay_unused")
    return trial.void("cut_not_reached") if cut and not notices else trial


def can_fail(session: Session, relay: Relay) -> bool:
    """Return whether the command notices when the server cannot be reached at all. `curl` without -f does not."""
    relay.is_down, extra_wait = True, FIRST_EXTRA_WAIT
    has_a_cache = session.spare_seconds < session.plan.extra_wait_seconds
    try:
        time.sleep(SETTLE_SECONDS)
        while not any(session.traffic.call(is_timed=False).symptom for _ in range(SINGLE_REQUESTS)):
            if not (has_a_cache and session.waits_longer(extra_wait)):
                return False
            extra_wait *= GROWTH
        return True
    finally:
        relay.is_down = False


def own_idle_limit(session: Session, relay: Relay) -> float | None:
    """Return after how many idle seconds the service closes all its connections by itself, if it does so soon."""
    kept, started = [one for one in relay.connections if not one.has_ended], time.monotonic()
    deadline = started + min(LONGEST_OWN_LIMIT, session.spare_seconds)
    while kept and time.monotonic() < deadline:
        if all(connection.has_ended for connection in kept):
            is_its_own_doing = not (session.has_crashed() or any(one.is_closed_by_the_server for one in kept))
            has_none_left = all(connection.has_ended for connection in relay.connections)
            return (
                math.ceil(time.monotonic() - started - SETTLE_SECONDS) if is_its_own_doing and has_none_left else None
            )
        time.sleep(CHECK_SECONDS)
    return None
