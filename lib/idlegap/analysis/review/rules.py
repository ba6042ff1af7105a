"""The rules of `idlegap review`. Each finding comes with the lines that mend it."""

import re
from collections.abc import Iterator
from urllib.parse import unquote

from sqlglot.errors import SqlglotError

from idlegap.analysis.review.flow import INDEXES, Flow, TooManyPathsError, document_id, failure_tags, index_of
from idlegap.analysis.review.polling import Polling, driver_of, read_polling
from idlegap.model.findings.review import CutoffSource, Finding, NotChecked, Obstacle, Review, Rule, Timer
from idlegap.model.pipeline import Pipeline, Plugin, Pool, Settings, plugins
from idlegap.model.secrets import redact

Note = Finding | NotChecked | Timer
TCP_KEEPALIVE, DEFAULT_VALIDATION = 7200, 3600
DEFAULT_LIFETIME, SHORTEST_HIKARI_TIMER = 1800, 30
_SOCKET_TIMEOUTS = {"postgres": "socketTimeout=30", "oracle": "oracle.jdbc.ReadTimeout=30000"}
_WATERMARK_RULES: tuple[Rule, ...] = ("no_margin", "margin_in_clock_mode", "unordered_watermark", "wrong_tracking_type")
_WATERMARK_SETTINGS = ("statement", "use_column_value", "tracking_column", "tracking_column_type")


def _found(rule: Rule, plugin: Plugin, setting: str, fix: str) -> Finding:
    place = plugin.settings.get(setting, plugin)
    return Finding(rule, place.file, place.line, redact(fix))


def _blocked(rule: Rule, plugin: Plugin, obstacle: Obstacle, setting: str = "") -> NotChecked:
    place = plugin.settings.get(setting, plugin)
    return NotChecked(rule, place.file, place.line, obstacle)


def _url_setting(plugin: Plugin) -> str:
    return "url" if plugin.name == "pool" else "jdbc_connection_string"


def url_timeout(plugin: Plugin) -> float | None:
    said = f"{plugin.get(_url_setting(plugin), '')} {plugin.get('connectioninitsql', '')}"
    found = re.search(r"(?i)\bwait_timeout ?= ?(\d+)", unquote(said))
    return float(found[1]) if found else None


def connections(settings: Settings) -> list[Plugin]:
    kept = [one for pipeline in settings.pipelines for one in plugins(pipeline.filters, "jdbc_streaming")]
    return [*kept, *(pool.plugin for pool in settings.pools)]


def review(settings: Settings, cutoff: float, cutoff_from: CutoffSource, timers: list[Timer]) -> Review:
    def cutoff_of(plugin: Plugin) -> float:
        own = url_timeout(plugin)
        return (
            own or cutoff
            if cutoff_from in ("server", "default")
            else min(own or cutoff, cutoff)
            if cutoff_from in ("measured", "at_most")
            else cutoff
        )

    guards: list[float] = []

    def held_against_cutoff(found: Iterator[Note], plugin: Plugin) -> list[Note]:
        """With only an upper bound, a timer can be shown to be too late, but not to be in time."""
        notes = list(found)
        guards.append(min((note.seconds for note in notes if isinstance(note, Timer)), default=0))
        passes = all(isinstance(one, Timer) for one in notes)
        if cutoff_from == "at_most" and passes and Timer("validation", 0) not in notes:
            rule: Rule = "lifetime_above_cutoff" if plugin.name == "pool" else "validation_above_cutoff"
            notes.append(_blocked(rule, plugin, "cutoff"))
        return notes

    notes: list[Note] = [NotChecked("all", one.file, one.line, "file") for one in settings.unreadable]
    for pipeline in settings.pipelines:
        for lookup in plugins(pipeline.filters, "jdbc_streaming"):
            notes += [
                *held_against_cutoff(_validation(lookup, cutoff_of(lookup)), lookup),
                *_url(lookup),
                *_guard(pipeline, lookup),
            ]
        for poller in plugins(pipeline.inputs, "jdbc"):
            notes += [*_url(poller), *_watermark(pipeline, poller)]
        notes += _document_ids(pipeline)
    for pool in settings.pools:
        notes += [*held_against_cutoff(_lifetime(pool, cutoff_of(pool.plugin)), pool.plugin), *_url(pool.plugin, pool)]
    notes += [Timer("database", seconds) for one in connections(settings) if (seconds := url_timeout(one))]
    shortest = min(map(cutoff_of, connections(settings)), default=cutoff)
    notes = list(dict.fromkeys([*timers, *notes, Timer("keepalive", TCP_KEEPALIVE)]))
    return Review(
        findings=tuple(one for one in notes if isinstance(one, Finding)),
        not_checked=tuple(one for one in notes if isinstance(one, NotChecked)),
        cutoff_seconds=shortest,
        cutoff_from=cutoff_from if shortest == cutoff else "url",
        timers=tuple(one for one in notes if isinstance(one, Timer)),
        lookups=len(connections(settings)) - len(settings.pools),
        slowest_guard_seconds=max(guards, default=0),
        inputs=settings.inputs,
    )


def _number(plugin: Plugin, name: str, default: float) -> float | None:
    text = str(plugin.get(name, default))
    return float(text) if re.fullmatch(r"-?\d+(\.\d*)?", text) else None


def _validation(lookup: Plugin, cutoff: float) -> Iterator[Note]:
    fix = f"jdbc_validate_connection => true\njdbc_validation_timeout => {int(min(60, cutoff / 2)) or -1}"
    threshold = _number(lookup, "jdbc_validation_timeout", DEFAULT_VALIDATION)
    if not lookup.knows("jdbc_validate_connection"):
        yield _blocked("no_validation", lookup, "variable", "jdbc_validate_connection")
    elif not lookup.is_on("jdbc_validate_connection"):
        yield _found("no_validation", lookup, "jdbc_validate_connection", fix)
    elif threshold is None:
        yield _blocked("validation_above_cutoff", lookup, "variable", "jdbc_validation_timeout")
    else:
        yield Timer("validation", max(threshold, 0))
        if threshold >= cutoff:
            yield _found("validation_above_cutoff", lookup, "jdbc_validation_timeout", fix)


def _url(plugin: Plugin, pool: Pool | None = None) -> Iterator[Note]:
    setting, driver = _url_setting(plugin), driver_of(plugin)
    url = str(plugin.get(setting, ""))
    extras = " ".join(f"{name}={plugin.get(name)}" for name in ("sequel_opts", "sockettimeout", "autoreconnect"))
    options = url.replace("?", "&", 1) + f" {extras}"  # a second question mark starts no option
    timeout = re.search(r"(?i)(?<!\?)(?:socketTimeout|ReadTimeout)'?[=:] ?'?(\d+|\$\{)", options)
    written = str(plugin.settings[setting].written) if setting in plugin.settings else ""
    # A variable for the host hides no option. One for the whole URL, or after the host, may.
    hides_options = not url or bool(re.search(r"^\$\{|[?&;]\$\{|Timeout=\$\{|Reconnect=\$\{", url))

    def line(new_url: str) -> str:
        return f"# the URL becomes: {new_url}" if pool else f'{setting} => "{new_url}"'

    if re.search(r"(?i)autoReconnect'?[=:] ?'?true", f"{url} {extras}"):
        without = re.sub(r"(?i)autoReconnect=true[&;]?", "", written).rstrip("?&;")
        yield _found(
            "auto_reconnect", plugin, setting, line(without) if without != written else "# remove autoReconnect"
        )
    elif hides_options and driver == "mysql":
        yield _blocked("auto_reconnect", plugin, "variable", setting)
    if timeout and timeout[1].isdigit() and int(timeout[1]):
        yield Timer("socket_timeout", int(timeout[1]) / (1 if driver == "postgres" else 1000))
    elif hides_options or (timeout and not timeout[1].isdigit()):
        yield _blocked("no_socket_timeout", plugin, "variable", setting)
    else:
        option = _SOCKET_TIMEOUTS.get(driver, "socketTimeout=30000")
        bare = re.sub(r"(?i)socketTimeout=0+[&;]?", "", written).rstrip("?&;")
        fix = line(bare + (";" if driver == "tsql" else "&" if "?" in url else "?") + option)
        if pool:
            name, _, value = option.partition("=")
            properties = "data-source-properties." if pool.uses_dashes else "dataSource."
            fix = pool.fix_format.format(name=properties + name, value=value)
        yield _found("no_socket_timeout", plugin, setting, fix)


def _guard(pipeline: Pipeline, lookup: Plugin) -> Iterator[Note]:
    if not pipeline.outputs:
        yield _blocked("no_guard", lookup, "no_output")
        return
    try:
        sound, empty, failed = (Flow(pipeline, lookup, result).outputs() for result in ("rows", "no_rows", "failure"))
    except TooManyPathsError:
        yield _blocked("no_guard", lookup, "too_many_branches")
        return
    # An index that only failed events reach keeps them for a person to look at.
    catalogue = {index_of(output, event) for output, event in sound}
    exposed = [(output, event) for output, event in failed if index_of(output, event) in catalogue or not sound]
    tag = next(iter(failure_tags(lookup)), "_jdbcstreamingfailure")
    fix = f'# directly after the jdbc_streaming block\nif "{tag}" in [tags] {{ drop {{}} }}'
    if any(output.name in INDEXES and not event.met_ruby for output, event in exposed):
        yield _found("no_guard", lookup, "", fix)
    elif exposed or not sound:
        yield _blocked("no_guard", lookup, "ruby" if any(event.met_ruby for _, event in exposed) else "forwarded")
    kept = [event for output, event in empty if index_of(output, event) in catalogue]
    if sound and not kept:
        guard = next(
            (one for one in plugins(pipeline.filters, "drop") if one.file != lookup.file or one.line > lookup.line),
            lookup,
        )
        yield _found(
            "guard_drops_empty", guard, "", f'# in place of the present guard\nif "{tag}" in [tags] {{ drop {{}} }}'
        )
    elif kept and all(event.met_ruby for event in kept):
        yield _blocked("guard_drops_empty", lookup, "ruby")


def polling_of(poller: Plugin) -> Polling | Obstacle | None:
    if not poller.knows(*_WATERMARK_SETTINGS):
        return "file" if poller.get("statement") is None else "variable"
    try:
        return read_polling(poller)
    except (SqlglotError, RecursionError):
        return "sql"


def _watermark(pipeline: Pipeline, poller: Plugin) -> Iterator[Note]:
    polling = polling_of(poller)
    if isinstance(polling, str):
        yield from (_blocked(rule, poller, polling, "statement") for rule in (*_WATERMARK_RULES, "id_only_watermark"))
    if not isinstance(polling, Polling):
        return
    column = polling.column

    def tracking(name: str) -> str:
        return f'use_column_value => true\ntracking_column => "{name}"\ntracking_column_type => "timestamp"'

    if polling.is_time and not (polling.margin_seconds or polling.look_back_seconds):
        margins = {
            "postgres": "NOW() - INTERVAL '1 minute'",
            "tsql": "DATEADD(minute, -1, GETDATE())",
            "oracle": "SYSTIMESTAMP - INTERVAL '1' MINUTE",
        }
        bound = margins.get(driver_of(poller), "NOW() - INTERVAL 1 MINUTE")
        is_epoch = polling.tracks_column and not polling.is_date and poller.get("tracking_column_type") != "timestamp"
        fix = f"# in the statement's WHERE\nAND {'<the edit time>' if is_epoch else column} < {bound}"
        also = f"\n# at its end\nORDER BY {column}\n# in the input\n{tracking(column)}"
        yield _found("no_margin", poller, "statement", fix if polling.tracks_column else fix + also)
    if not polling.tracks_column:
        if polling.margin_seconds > polling.look_back_seconds:
            yield _found("margin_in_clock_mode", poller, "statement", tracking(column))
        return
    if not polling.is_ordered:
        yield _found("unordered_watermark", poller, "statement", f"# at the statement's end\nORDER BY {column}")
    if polling.is_date and poller.get("tracking_column_type") != "timestamp":
        yield _found("wrong_tracking_type", poller, "tracking_column", 'tracking_column_type => "timestamp"')
    ids = " ".join(document_id(pipeline, one) for one in plugins(pipeline.outputs, *INDEXES)).lower()
    # A journal's own counter is no row's id: there the document is named by another column.
    named = set(re.findall(r"%\{\[?(\w+)\]?\}", ids))
    if not polling.is_time and (column.lower() in named or (column.lower().endswith("id") and not named)):
        fix = f"{tracking('updated_at')}\n# in the statement\nWHERE updated_at > :sql_last_value ORDER BY updated_at"
        yield _found("id_only_watermark", poller, "tracking_column", fix)


def _document_ids(pipeline: Pipeline) -> Iterator[Note]:
    if not any(plugins(pipeline.inputs, "jdbc")):
        return
    outputs = list(plugins(pipeline.outputs, *INDEXES))
    for lookup in plugins(pipeline.filters, "jdbc_streaming"):
        try:
            failed, sound = (
                {one for one, _ in Flow(pipeline, lookup, result).outputs()} for result in ("failure", "rows")
            )
        except TooManyPathsError:
            continue
        outputs = [one for one in outputs if one not in failed - sound]  # each failure deserves its own document
    yield from (
        _found("no_document_id", one, "", 'document_id => "%{id}"') for one in outputs if not one.get("document_id")
    )


def _lifetime(pool: Pool, cutoff: float) -> Iterator[Note]:
    plugin = pool.plugin
    lifetime, keepalive = _number(plugin, "maxlifetime", DEFAULT_LIFETIME * 1000), _number(plugin, "keepalivetime", 0)
    if lifetime is None or keepalive is None:
        yield _blocked("lifetime_above_cutoff", plugin, "variable", "maxlifetime")
        return
    # HikariCP overrules values below 30 s, and a keepalive that is not below the lifetime.
    lifetime = DEFAULT_LIFETIME if 0 < lifetime / 1000 < SHORTEST_HIKARI_TIMER else lifetime / 1000
    keepalive = keepalive / 1000 if SHORTEST_HIKARI_TIMER <= keepalive / 1000 < (lifetime or float("inf")) else 0
    yield from [Timer("lifetime", lifetime)] if lifetime else []
    yield from [Timer("pool_keepalive", keepalive)] if keepalive else []
    if not any(0 < seconds < cutoff for seconds in (lifetime, keepalive)):
        name = "max-lifetime" if pool.uses_dashes else "maxLifetime"
        value = int(max(SHORTEST_HIKARI_TIMER, min(DEFAULT_LIFETIME, cutoff * 0.8)) * 1000)
        yield _found("lifetime_above_cutoff", plugin, "maxlifetime", pool.fix_format.format(name=name, value=value))
