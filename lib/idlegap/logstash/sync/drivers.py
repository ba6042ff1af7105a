"""JDBC drivers and URLs: each driver's dialect and timeout option, and the timeouts that a connection sets."""

import math
import re
from dataclasses import dataclass
from typing import Literal
from urllib.parse import unquote

from idlegap.core.units import POSTGRES_UNITS, seconds_in
from idlegap.logstash.pipeline import Plugin

SEQUEL_WAIT_TIMEOUT = 2147483  # seconds; Sequel sets it on every connection to a jdbc:mysql: URL


@dataclass(frozen=True)
class Driver:
    """A JDBC driver's SQL dialect, and how to set its socket timeout."""

    dialect: str  # as sqlglot names it
    socket_timeout: str | None  # the option's name; None if it is not known, or there is no socket
    ticks_per_second: int = 1000  # the option's unit: 1000 for milliseconds, 1 for seconds
    options_go: Literal["after a question mark", "after semicolons", "after a colon", "in properties"] = (
        "after a question mark"
    )


# Keyed by a word in the URL's scheme or in the driver's class name. The first match wins.
_DRIVERS = {
    "jtds": Driver("tsql", "socketTimeout", 1, "after semicolons"),
    "sqlserver": Driver("tsql", "socketTimeout", 1000, "after semicolons"),
    "postgresql": Driver("postgres", "socketTimeout", 1),
    "oracle": Driver("oracle", "oracle.jdbc.ReadTimeout", 1000, "in properties"),
    "db2": Driver("", "blockingReadConnectionTimeout", 1, "after a colon"),
    "sqlite": Driver("sqlite", None),
    "mariadb": Driver("mysql", "socketTimeout"),
    "mysql": Driver("mysql", "socketTimeout"),
}
UNKNOWN_DRIVER = Driver("mysql", None)


def url_setting(plugin: Plugin) -> str:
    """Return the name of the setting that holds a plugin's or a pool's JDBC URL."""
    return "url" if plugin.name == "pool" else "jdbc_connection_string"


def url_of(plugin: Plugin) -> str:
    return str(plugin.get(url_setting(plugin), ""))


def database_of(plugin: Plugin) -> str:
    """Return the database name in a plugin's URL, in lower case. The host is left out, since a replica's differs."""
    address = re.split("[?;]", url_of(plugin))[0].partition("//")[2]
    return address.partition("/")[2].lower()


def driver_of(plugin: Plugin) -> Driver:
    """Return a plugin's driver, recognised from its URL or else from its driver class."""
    scheme = re.split("//|@", url_of(plugin))[0]  # leave out the host, whose name could match another driver
    for text in (scheme, str(plugin.get("jdbc_driver_class", ""))):
        for word, driver in _DRIVERS.items():
            if word in text.lower():
                return driver
    return UNKNOWN_DRIVER


def sequel_options(plugin: Plugin) -> dict[str, object]:
    """Return the options that a plugin passes to Sequel, the Ruby database library that Logstash uses."""
    options = plugin.get("sequel_opts")
    return options if isinstance(options, dict) else {}


def is_overridden_by_sequel(plugin: Plugin) -> bool:
    """Return whether Sequel replaces the server's `wait_timeout` on this plugin's connections."""
    return plugin.name != "pool" and url_of(plugin).startswith("jdbc:mysql:")


def session_wait_timeout(plugin: Plugin) -> float | None:
    """Return the idle timeout, in seconds, that a connection sets for itself in place of the server's.

    It is None if the connection sets none, and infinite if the connection turns the timeout off.
    """
    if is_overridden_by_sequel(plugin):
        timeout = str(sequel_options(plugin).get("timeout", ""))
        return float(timeout) if timeout.isdecimal() else SEQUEL_WAIT_TIMEOUT
    if plugin.name == "pool" and str(plugin.get("wait_timeout")).isdecimal():
        return float(str(plugin.get("wait_timeout")))
    session_settings = unquote(f"{url_of(plugin)} {plugin.get('connectioninitsql', '')}")
    if match := re.search(r"(?i)\bidle_session_timeout ?(?:=|TO) ?'?(\d+ ?(?:ms|s|min|h|d)?)", session_settings):
        return seconds_in(match[1], POSTGRES_UNITS) or math.inf
    match = re.search(r"(?i)\bwait_timeout ?= ?(\d+)", session_settings)
    return float(match[1]) if match else None
