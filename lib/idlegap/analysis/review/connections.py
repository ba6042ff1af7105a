"""The rules for connections: validation, a pool's lifetime, and socket timeouts."""

import re
from collections.abc import Iterator

from idlegap.analysis.review.mends import (
    Edit,
    Fault,
    Mend,
    Note,
    Subject,
    asks,
    blocked,
    line_after,
    line_in,
    setting_to,
)
from idlegap.model.findings.review import Timer
from idlegap.model.pipeline import Plugin, Pool
from idlegap.model.secrets import shows_a_secret
from idlegap.model.sync.drivers import Driver, driver_of, sequel_options, url_of, url_setting

DEFAULT_VALIDATION = 3600
PROPOSED_VALIDATION = 60  # below every common network limit, at the cost of one ping a minute
DEFAULT_LIFETIME, SHORTEST_HIKARI_TIMER = 1800, 30
LIFETIME_SHARE = 0.8  # of the cut-off, since HikariCP renews a connection a little late
LOOKUP_TIMEOUT = 30
POLLER_TIMEOUT = 3600  # a first load may sort for minutes before it sends a row, and would then never finish
_TIMEOUT = r"(?i)(?<!\?)(?:socketTimeout|ReadTimeout|blockingReadConnectionTimeout)'?[=:] ?'?(\d+|\$\{)"


def _number(plugin: Plugin, name: str, default: float) -> float | None:
    text = str(plugin.get(name, default))
    return float(text) if re.fullmatch(r"-?\d+(\.\d*)?", text) else None


def validation(subject: Subject, lookup: Plugin, cutoff: float) -> Iterator[Note]:
    threshold, proposed = (
        _number(lookup, "jdbc_validation_timeout", DEFAULT_VALIDATION),
        int(min(PROPOSED_VALIDATION, cutoff / 2)),
    )
    mend = setting_to(subject, lookup, "jdbc_validate_connection", True)
    if threshold is None or threshold > proposed:
        mend += setting_to(subject, lookup, "jdbc_validation_timeout", proposed or -1)
    if not lookup.knows("jdbc_validate_connection"):
        yield blocked("no_validation", lookup, "variable", "jdbc_validate_connection")
    elif not lookup.is_on("jdbc_validate_connection"):
        yield Fault("no_validation", lookup, "jdbc_validate_connection", mend)
    elif threshold is None:
        yield blocked("validation_above_cutoff", lookup, "variable", "jdbc_validation_timeout")
    else:
        yield Timer("validation", max(threshold, 0))
        if threshold >= cutoff:
            yield Fault("validation_above_cutoff", lookup, "jdbc_validation_timeout", mend)


def _in_pool(subject: Subject, pool: Pool, key: str, name: str, value: int) -> Mend:
    """`key` is the setting as it is known here, and `name` as the file spells it."""
    line, given = pool.fix_format.format(name=name, value=value), pool.plugin.settings.get(key)
    if given and given.span and str(given.written).isdecimal():
        return Mend(line, (Edit(given.span, str(value)),))
    spans = [setting.span for setting in pool.plugin.settings.values() if setting.span]
    if given or not spans or not spans[-1].file.endswith(".properties"):
        return Mend(line, question="by_hand")
    return line_after(subject, spans[-1], line, line)


def _url_with(written: str, url: str, driver: Driver, option: str) -> str:
    bare = re.sub(rf"(?i){driver.socket_timeout}=0+\b[&;]?", "", written).rstrip("?&;")
    if driver.options_go == "after semicolons":
        return f"{bare};{option}"
    if driver.options_go == "after a colon":
        has_options = ":" in url.partition("//")[2].partition("/")[2]
        return f"{bare.rstrip(':')}{';' if has_options and not bare.endswith(':') else ':'}{option};"
    return f"{bare}{'&' if '?' in bare else '?'}{option}"


def _is_beside_a_secret(subject: Subject, plugin: Plugin) -> bool:
    span = plugin.settings[url_setting(plugin)].span
    text = subject.settings.texts[span.file] if span else ""
    lines = "\n".join(text[text.rfind("\n", 0, span.start) + 1 :].split("\n")[:2]) if span else ""
    return shows_a_secret(lines)


def _timeout_mend(subject: Subject, plugin: Plugin, pool: Pool | None) -> Mend:
    driver, setting = driver_of(plugin), url_setting(plugin)
    if driver.socket_timeout is None:
        return asks("which_driver")
    ticks = (POLLER_TIMEOUT if plugin.name == "jdbc" else LOOKUP_TIMEOUT) * driver.ticks_per_second
    if pool:
        prefix = "data-source-properties." if pool.uses_dashes else "dataSource."
        return _in_pool(subject, pool, "sockettimeout", prefix + driver.socket_timeout, ticks)
    written, url = str(plugin.settings[setting].written), url_of(plugin)
    is_in_a_variable = written.startswith("${") or ("?" in url) != ("?" in written)
    is_awkward = is_in_a_variable or _is_beside_a_secret(subject, plugin)
    if driver.options_go == "in properties" or (is_awkward and "sequel_opts" not in plugin.settings):
        line = f'sequel_opts => {{ jdbc_properties => {{ "{driver.socket_timeout}" => "{ticks}" }} }}'
        return Mend(line, question="by_hand") if "sequel_opts" in plugin.settings else line_in(subject, plugin, line)
    if is_in_a_variable:
        return Mend(f"# in the URL\n{driver.socket_timeout}={ticks}", question="by_hand")
    return setting_to(subject, plugin, setting, _url_with(written, url, driver, f"{driver.socket_timeout}={ticks}"))


def _without_reconnect(subject: Subject, plugin: Plugin) -> Mend:
    given = plugin.settings.get(url_setting(plugin))
    written = str(given.written) if given else ""
    without = re.sub(r"(?i)autoReconnect=true[&;]?", "", written).rstrip("?&;")
    if not (given and given.span) or not re.search("(?i)autoReconnect=true", written):
        return Mend("# remove autoReconnect", question="by_hand")
    return Mend(f"# the URL becomes\n{without}", (Edit(given.span, without),))


def url_rules(subject: Subject, plugin: Plugin, pool: Pool | None = None) -> Iterator[Note]:
    setting, driver, url = url_setting(plugin), driver_of(plugin), url_of(plugin)
    if driver.dialect == "sqlite":
        return
    # As a plain key of sequel_opts, an option never reaches the driver.
    extras = f"{sequel_options(plugin).get('jdbc_properties')} " + " ".join(
        f"{name}={plugin.get(name)}" for name in ("sockettimeout", "autoreconnect")
    )
    timeout = re.search(_TIMEOUT, url.replace("?", "&", 1) + f" {extras}")  # a second question mark starts no option
    # A variable for the host hides no option. One for the whole URL, or after the host, may.
    hides_options = not url or bool(re.search(r"^\$\{|^\{\{|[?&;]\$\{|Timeout=\$\{|Reconnect=\$\{", url))
    if re.search(r"(?i)autoReconnect'?[=:] ?'?true", f"{url} {extras}"):
        yield Fault("auto_reconnect", plugin, setting, _without_reconnect(subject, plugin))
    elif hides_options and driver.dialect == "mysql":
        yield blocked("auto_reconnect", plugin, "variable", setting)
    if timeout and timeout[1].isdigit() and int(timeout[1]):
        yield Timer("socket_timeout", int(timeout[1]) / driver.ticks_per_second)
    elif hides_options or (timeout and not timeout[1].isdigit()):
        yield blocked("no_socket_timeout", plugin, "variable", setting)
    else:
        yield Fault("no_socket_timeout", plugin, setting, _timeout_mend(subject, plugin, pool))


def lifetime(subject: Subject, pool: Pool, cutoff: float) -> Iterator[Note]:
    plugin = pool.plugin
    limit, keepalive = _number(plugin, "maxlifetime", DEFAULT_LIFETIME * 1000), _number(plugin, "keepalivetime", 0)
    if limit is None or keepalive is None:
        yield blocked("lifetime_above_cutoff", plugin, "variable", "maxlifetime")
        return
    # HikariCP overrules values below 30 s, and a keepalive that is not below the lifetime.
    limit = DEFAULT_LIFETIME if 0 < limit / 1000 < SHORTEST_HIKARI_TIMER else limit / 1000
    keepalive = keepalive / 1000 if SHORTEST_HIKARI_TIMER <= keepalive / 1000 < (limit or float("inf")) else 0
    yield from [Timer("lifetime", limit)] if limit else []
    yield from [Timer("pool_keepalive", keepalive)] if keepalive else []
    if not any(0 < seconds < cutoff for seconds in (limit, keepalive)):
        value = int(max(SHORTEST_HIKARI_TIMER, min(DEFAULT_LIFETIME, cutoff * LIFETIME_SHARE)) * 1000)
        mend = _in_pool(subject, pool, "maxlifetime", "max-lifetime" if pool.uses_dashes else "maxLifetime", value)
        yield Fault("lifetime_above_cutoff", plugin, "maxlifetime", mend)
