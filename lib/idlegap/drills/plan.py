"""Checks a drill's settings and plans the drill, without writing anything."""

import math
from contextlib import closing
from dataclasses import dataclass

from idlegap.core.case import Case
from idlegap.core.errors import IdlegapError
from idlegap.io.database.engines import dialect_of, server_at
from idlegap.io.database.queries import Queries, is_statement
from idlegap.io.database.session import Server
from idlegap.io.database.statement import tokens_of
from idlegap.io.files import read_text
from idlegap.io.index.client import SearchIndex
from idlegap.io.index.documents import is_live
from idlegap.io.passwords import EDITOR_PASSWORD, READER_PASSWORD
from idlegap.logs.parsing.reader import read_logs
from idlegap.logs.parsing.walk import has_logs
from idlegap.logstash.following import sync_from_pipeline, with_pipeline_catalog, with_pipeline_defaults
from idlegap.logstash.sync.drivers import SEQUEL_WAIT_TIMEOUT, session_wait_timeout
from idlegap.logstash.sync.sync import DEFAULT_CACHE_SECONDS, Sync

CACHE_MARGIN_SECONDS = 0.5  # added to the cache's lifetime, so that its entry has surely expired


@dataclass(frozen=True)
class Plan:
    """What a drill will do. It is shown to the user before the drill runs."""

    case: Case
    server: Server
    index: str
    index_name: str
    statement: str
    key: str
    server_limit: float | None  # the idle limit that the server reported during planning
    wait_timeout: int  # the idle limit of the lookups' connections; 0 if only the network cuts them
    idle_seconds: float
    wait_seconds: float  # how long an edit may take to reach the index, not counting `cache_seconds`
    cache_seconds: float
    lookups: int
    log_case: Case | None  # a case for reading the copier's log, if there is a log

    @property
    def quiet_seconds(self) -> float:
        """How long the drill makes no edit: the idle time, or the cache's lifetime if that is longer."""
        return max(self.idle_seconds, self.cache_seconds)


def _log_case(case: Case, is_own_database: bool) -> Case | None:
    """Return a copy of the case whose logs are the copier's log files, or None if there are no such files.

    The case's own logs are used only if the drill runs on the case's own database.
    """
    logs = case.logs.model_copy(update={"paths": case.drill.log, "sources": ()}) if case.drill.log else case.logs
    log_case = case.model_copy(update={"logs": logs})
    # A log index or a pipe lags behind the copier, so it might not show a restart yet.
    are_files = not any("://" in path or path == "-" for source in (logs, *logs.sources) for path in source.paths)
    if case.drill.log and not are_files:
        raise IdlegapError("The drill's --log must be the file that the copier is writing, not an index or a pipe.")
    if not (case.drill.log or (is_own_database and are_files and has_logs(case))):
        return None
    read_logs(log_case)  # a log that cannot be read must stop the drill before it writes
    return log_case


def _refuse_what_cannot_be_undone(statement: str, case: Case, server: Server) -> None:
    """Raise an error if the statement cannot be rolled back and does not match exactly one row.

    A table without transactions keeps every change, so the matching rows must be counted beforehand.
    """
    with Queries(case, server) as queries:
        count = server.irreversible_row_count(statement, queries.session)
    if count not in (None, 1):
        raise IdlegapError(
            f"The drill's statement matches {count} rows, and its table cannot roll that back, so it was not run. It "
            "must change one."
        )


def _cache_seconds(sync: Sync) -> float:
    """Return how long to wait for every lookup's cache to expire.

    jdbc_streaming caches both good and failed results. Until they expire, an edit does not use the connection.
    """
    for lookup in sync.lookups:
        if lookup.cache_seconds is None:
            given = lookup.plugin.get("cache_expiration")
            raise IdlegapError(f"The drill must outwait the lookup's cache, but cache_expiration is {given}. Set it.")
    return max([DEFAULT_CACHE_SECONDS, *(lookup.cache_seconds or 0 for lookup in sync.lookups)]) + CACHE_MARGIN_SECONDS


def _wait_timeout(sync: Sync, server: Server, server_limit: float, idle_seconds: float | None) -> int:
    """Return the idle limit that applies to the lookups' connections, or 0 if there is none.

    If the lookups' limits differ, the longest is returned, so that the drill outlasts them all.
    """
    longest = max(
        (session_wait_timeout(lookup.plugin) or server_limit for lookup in sync.lookups), default=server_limit
    )
    limit = 0 if longest == math.inf else math.ceil(longest)
    if not (limit or idle_seconds):
        raise IdlegapError(
            f"{server}: it closes no idle connection, so no drill can fail by it. To test the network's limit, give "
            f"--idle. For a short drill, run this on staging and restart the copier: {server.set_limit_sql(30)}"
        )
    if limit == SEQUEL_WAIT_TIMEOUT and not idle_seconds:
        raise IdlegapError(
            "For a jdbc:mysql: URL, Logstash sets wait_timeout to 25 days, whatever the server's, so no short drill "
            "can fail. On staging, give the lookup sequel_opts => { timeout => 30 }. To test the network's limit, give "
            "--idle."
        )
    return limit


def plan_drill(case: Case) -> Plan:
    """Return the plan for the case's drill, or raise an error if the drill would be unsafe or could never fail."""
    settings, sync = case.drill, sync_from_pipeline(case)
    # A drill writes. If it names one address of its own, the pipeline's other one may belong to another system.
    with_settings = with_pipeline_catalog if settings.url or settings.index else with_pipeline_defaults
    case = with_settings(case, sync)
    url, index = settings.url or case.database.url, settings.index or case.index.source
    if not (url and index and settings.statement and settings.key):
        raise IdlegapError(
            "A drill needs --statement and --key, a database and an index: as options, or under [drill]."
        )
    statement = read_text(case.path(settings.statement)) if is_statement(settings.statement) else settings.statement
    tokens = tokens_of(statement, "the drill's statement", dialect_of(url))
    if tokens[0].text.upper() not in ("UPDATE", "CALL") or any(
        token.token_type.name == "SEMICOLON" for token in tokens
    ):
        raise IdlegapError("The drill's statement must be one UPDATE or CALL that edits one product.")
    server, index_name = server_at(url, (EDITOR_PASSWORD, READER_PASSWORD)), index
    if is_live(index, case):
        with closing(SearchIndex(index, case)) as client:
            index_name = client.name
    server_limit = server.state().idle_limit
    limit = _wait_timeout(sync, server, server_limit or 0, settings.idle_seconds)
    idle, wait = settings.idle_seconds or round(limit * 1.1 + 2), settings.wait_seconds or case.catalog.lag_seconds
    # The case's environment label describes the case's database, and the drill may use another.
    is_own_database = case.database.url in (None, url)
    environment = settings.environment or (case.environment if is_own_database else "")
    drill_case = case.changed(database={"url": url}).model_copy(update={"environment": environment})
    statement = statement[: tokens[-1].end + 1]
    _refuse_what_cannot_be_undone(statement, drill_case, server)
    return Plan(
        case=drill_case,
        server=server,
        server_limit=server_limit,
        index=index,
        index_name=index_name,
        statement=statement,
        key=settings.key,
        wait_timeout=limit,
        idle_seconds=idle,
        wait_seconds=wait,
        cache_seconds=_cache_seconds(sync),
        lookups=max(len(case.catalog.all_lookups), len(sync.lookups), 1),
        log_case=_log_case(case, is_own_database),
    )
