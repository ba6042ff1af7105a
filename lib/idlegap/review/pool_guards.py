"""Compares a pool's guards with the cut-off, and with the kind of cut. The fixes come from the table of clients.

Each check yields the timers that guard the pool, and then any fault or skipped rule.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from idlegap.connections.settings.parsed import Pool
from idlegap.connections.timer_settings import timers_in
from idlegap.core.clients.records import LIFETIME_SHARE, LONGEST_LIFETIME, Client
from idlegap.core.clients.table import CLIENTS_BY_NAME
from idlegap.core.timers import SHORTEST_CLOUD_LIMIT, CutKind, Timer
from idlegap.review.cutoff import Cutoff
from idlegap.review.fixes import (
    Fault,
    Fix,
    GuardNote,
    ReviewInput,
    cannot_check,
    change_pool_setting,
)
from idlegap.review.result import NotChecked

# The shortest time that HikariCP accepts, and its default. Those of idleTimeout include its sweep, of 30 s.
_HIKARI_LIMITS = {"maxLifetime": (30, 1800), "idleTimeout": (40, 630)}
HIKARI_NEW_KEEPALIVE = 120  # the default since late 2024; before that, there was none
_RENEWALS = ("lifetime", "pool_keepalive")


def _table_fix(client: Client, cut: CutKind | None, cutoff_seconds: float) -> Fix:
    """Return the client's fix for this kind of cut, which a person must paste."""
    seconds = cutoff_seconds if cutoff_seconds < math.inf else SHORTEST_CLOUD_LIMIT
    if not client.can_renew_before(seconds):
        return Fix(f"# raise the limit that cuts above {client.shortest_lifetime:g} s", question="by_hand")
    lines = client.fix_for(cut).lines(seconds, client.shortest_lifetime)
    return Fix(lines, question="by_hand", client=client.name, cut=cut)


def _hikari_patch(review_input: ReviewInput, pool: Pool, cutoff_seconds: float) -> Fix:
    """Return the edit that shortens the lifetime, in the spelling of the pool's own file."""
    client = CLIENTS_BY_NAME[pool.stack]
    if not (pool.fix_format and client.can_renew_before(cutoff_seconds)):
        return _table_fix(client, None, cutoff_seconds)
    value = int(max(client.shortest_lifetime, min(LONGEST_LIFETIME, cutoff_seconds * LIFETIME_SHARE)) * 1000)
    name = "max-lifetime" if pool.uses_dashes else "maxLifetime"
    return change_pool_setting(review_input, pool, "maxlifetime", name, value)


def _as_hikari_runs_them(timers: Sequence[Timer]) -> list[Timer]:
    """Return the timers that are in force. HikariCP overrules one that is too short, and a keepalive that is late."""
    lifetimes = []
    for timer in (timer for timer in timers if timer.kind == "lifetime"):
        least, default = _HIKARI_LIMITS[timer.setting]
        lifetimes.append(replace(timer, seconds=default) if timer.seconds < least else timer)
    limit = min((timer.seconds for timer in lifetimes if timer.setting == "maxLifetime"), default=math.inf)
    shortest = CLIENTS_BY_NAME["HikariCP"].shortest_lifetime
    return [*lifetimes, *(timer for timer in timers if timer.kind != "lifetime" and shortest <= timer.seconds < limit)]


def check_hikari_pool(review_input: ReviewInput, pool: Pool, cutoff: Cutoff) -> Iterator[GuardNote]:
    """Check that a HikariCP pool renews or pings its connections before the cut-off."""
    plugin, timers = pool.plugin, timers_in(pool.stack, pool.plugin.settings)
    guards = _as_hikari_runs_them(timers.running)
    yield from guards
    if any(timer.seconds < cutoff.seconds for timer in guards):
        return
    if timers.unknown:
        yield NotChecked("lifetime_above_cutoff", timers.unknown[0].file, timers.unknown[0].line, "variable")
    if timers.unknown or cutoff.seconds == math.inf:
        return
    new_versions_are_in_time = "keepalivetime" not in plugin.settings and cutoff.seconds > HIKARI_NEW_KEEPALIVE
    if new_versions_are_in_time and cutoff.is_from_a_network_default:
        yield cannot_check(plugin, "hikari_version", "maxlifetime", rule="lifetime_above_cutoff")
        return
    # It tests a connection before lending it, so only a silent drop makes a request wait.
    is_minor = new_versions_are_in_time or cutoff.kind in CLIENTS_BY_NAME[pool.stack].survives
    remark = (
        "only if HikariCP is from before late 2024; newer ones ping every 2 min" if new_versions_are_in_time else ""
    )
    fix = _hikari_patch(review_input, pool, cutoff.seconds)
    yield Fault(plugin, "maxlifetime", fix, remark, cutoff.seconds, "lifetime_above_cutoff", is_minor)


def check_proxy(pool: Pool, cutoff: Cutoff) -> Iterator[GuardNote]:
    """Check that a proxy gives up an idle connection before the web server behind it does."""
    timers = timers_in(pool.stack, pool.plugin.settings)
    yield from timers.running
    if timers.unknown:
        yield NotChecked("lifetime_above_cutoff", timers.unknown[0].file, timers.unknown[0].line, "variable")
    elif timers.running and (kept := timers.running[0]).seconds >= cutoff.seconds:
        servers, remarks = [timer for timer in cutoff.cut.cuts_first if timer.who in CLIENTS_BY_NAME], [pool.remark]
        if servers and cutoff.source != "given":
            fix = _table_fix(CLIENTS_BY_NAME[servers[0].who], "close", kept.seconds)
            remarks.append(f"the server to change is at {servers[0].place}")
        else:
            fix = _table_fix(CLIENTS_BY_NAME[pool.stack], "close", cutoff.seconds)
        yield Fault(
            pool.plugin, kept.setting, fix, "; ".join(filter(None, remarks)), cutoff.seconds, "lifetime_above_cutoff"
        )


def check_other_pool(pool: Pool, cutoff: Cutoff) -> Iterator[GuardNote]:
    """Check that a pool renews its connections before the cut-off, or else notices that kind of cut."""
    client, timers = CLIENTS_BY_NAME[pool.stack], timers_in(pool.stack, pool.plugin.settings)
    guards = [timer for timer in timers.running if timer.kind != "socket_timeout"]
    in_time = [timer for timer in guards if timer.seconds < cutoff.seconds]
    checks = [timer for timer in in_time if timer.kind == "validation"]
    renewals = [timer for timer in in_time if timer.kind in _RENEWALS]
    check_can_time_out = checks and len(guards) < len(timers.running)
    may_be_silent = cutoff.kind in ("silence", None) and not check_can_time_out
    if renewals:
        yield from renewals if may_be_silent else in_time
        return
    kinds_to_notice = {cutoff.kind} if cutoff.kind in ("close", "reset") else {"close", "reset"}
    if not checks and kinds_to_notice <= set(client.survives):
        checks = [Timer("validation", 0, client.name)]
    yield from checks or guards
    if checks and not may_be_silent:
        return
    rule = "check_may_hang" if checks else "lifetime_above_cutoff" if guards else "no_validation"
    if timers.unknown:
        yield NotChecked(rule, timers.unknown[0].file, timers.unknown[0].line, "variable")
    elif client.may_survive_more:
        yield cannot_check(pool.plugin, "client_version", rule=rule)
    elif checks and cutoff.kind is None:
        yield cannot_check(pool.plugin, "kind_of_cut", rule=rule)
    elif cutoff.seconds < math.inf or cutoff.kind == "silence" or not pool.is_found_by_name:
        setting = (checks or guards)[0].setting.lower() if checks or guards else ""
        seconds = cutoff.seconds if cutoff.seconds < math.inf else None
        yield Fault(pool.plugin, setting, _table_fix(client, cutoff.kind, cutoff.seconds), pool.remark, seconds, rule)
