"""Lists the settings of servers and proxies that are timers, and works out the timers that any program runs."""

from collections.abc import Mapping
from dataclasses import dataclass

from idlegap.core.clients.table import CLIENTS_BY_NAME
from idlegap.core.timers import ANY_VALUE, WAIT_TIMEOUT, KnownFrom, Timer, TimerSetting
from idlegap.core.units import (
    HAPROXY_UNITS,
    MYSQL_UNITS,
    NGINX_UNITS,
    POSTGRES_SECONDS,
    POSTGRES_UNITS,
    SECONDS,
    SWITCH,
    seconds_in,
)
from idlegap.logstash.pipeline import Setting

_OFF = -1  # stands for the seconds of a timer that is turned off
_HAPROXY_TIMEOUTS = ("client", "server", "tunnel", "http-keep-alive", "http-request")
# The settings of pools and web servers are in the table of clients.
SERVER_SETTINGS = {
    "MySQL": (
        TimerSetting("wait_timeout", "database", MYSQL_UNITS, WAIT_TIMEOUT),
        TimerSetting("tcp_keepalive_time", "keepalive", MYSQL_UNITS),
    ),
    "PostgreSQL": (
        TimerSetting("idle_session_timeout", "database", POSTGRES_UNITS),
        TimerSetting("tcp_keepalives_idle", "keepalive", POSTGRES_SECONDS),
    ),
    "Redis": (TimerSetting("timeout", "server", SECONDS), TimerSetting("tcp-keepalive", "keepalive", SECONDS, 300)),
    "PgBouncer": (TimerSetting("client_idle_timeout", "proxy", SECONDS),),
    "HAProxy": tuple(TimerSetting(f"timeout {name}", "proxy", HAPROXY_UNITS) for name in _HAPROXY_TIMEOUTS),
    "nginx": (
        TimerSetting("keepalive_timeout", "proxy", NGINX_UNITS, 75),
        TimerSetting("proxy_timeout", "proxy", NGINX_UNITS, 600),
    ),
}
FLASK_MYSQL_RECYCLE = 7200  # Flask-SQLAlchemy's default pool_recycle, for MySQL only


@dataclass(frozen=True)
class Timers:
    """The timers that a group of settings turns on, and the settings whose values could not be read."""

    running: tuple[Timer, ...]
    unknown: tuple[Setting, ...]  # set by a variable or by code, or unreadable


def settings_of(stack: str) -> tuple[TimerSetting, ...]:
    """Return the timer settings of one program or library, such as "HikariCP"."""
    return SERVER_SETTINGS.get(stack) or CLIENTS_BY_NAME[stack].settings


def _seconds(definition: TimerSetting, text: str) -> float | None:
    """Return a value in seconds: negative if it turns the timer off, and None if it cannot be read."""
    if definition.units is SWITCH:
        return {"true": 0, "1": 0, "false": _OFF, "0": _OFF, "none": _OFF}.get(text.lower())
    if text == "None":
        return _OFF
    seconds = seconds_in(text, definition.units)
    return _OFF if seconds == 0 and definition.zero_is_off else seconds


def _unreadable(definition: TimerSetting, given: Mapping[str, Setting]) -> list[Setting]:
    """Return the settings that decide this timer, and whose values are not literals that can be read."""
    unreadable = []
    for name in definition.names_read:
        if (setting := given.get(name.lower())) is None:
            continue
        if definition.only_with and name == definition.only_with.name:
            is_a_literal = str(setting.value).lower() in ("true", "false") or str(setting.value).isdecimal()
            is_readable = is_a_literal or definition.only_with.needs == ANY_VALUE
        else:
            is_readable = setting.is_known and _seconds(definition, str(setting.value)) is not None
        unreadable += [] if is_readable else [setting]
    return unreadable


def _running_seconds(definition: TimerSetting, given: Mapping[str, Setting]) -> float:
    """Return the longest that the timer may take to act, or a negative number if it is off."""

    def seconds_of(name: str, default: float | None) -> float:
        seconds = _seconds(definition, str(given[name.lower()].value)) if name.lower() in given else default
        return _OFF if seconds is None else seconds

    if condition := definition.only_with:
        setting = given.get(condition.name.lower())
        accepted = (str(setting.value).lower(), ANY_VALUE) if setting else (condition.default,)
        if condition.needs not in accepted:
            return _OFF
    seconds = seconds_of(definition.name, definition.default_seconds)
    delay = seconds_of(*definition.swept_by) if definition.swept_by else 0
    return _OFF if min(seconds, delay) < 0 else seconds + delay


def timers_in(stack: str, given: Mapping[str, Setting], only: tuple[str, ...] = ()) -> Timers:
    """Return the timers that a program runs with the given settings.

    `given` is keyed by lower-case setting name, and a missing setting takes its default. If `only` is not empty, just
    the settings that it names are read.
    """
    running, unknown = [], []
    for definition in settings_of(stack):
        if only and definition.name not in only:
            continue
        if unreadable := _unreadable(definition, given):
            unknown += unreadable
        elif (seconds := _running_seconds(definition, given)) >= 0:
            setting = given.get(definition.name.lower())
            place = f"{setting.file}:{setting.line}" if setting and setting.line else ""
            known_from: KnownFrom = "configured" if place else "default"
            running.append(Timer(definition.kind, seconds, stack, definition.name, known_from, place))
    return Timers(tuple(running), tuple(unknown))
