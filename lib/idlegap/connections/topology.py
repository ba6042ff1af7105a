"""Builds a route for each of a case's connections, from its settings files, timers, probes and logs."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property

from idlegap.causes.result import Diagnosis
from idlegap.connections.accounts import for_its_account
from idlegap.connections.cuts import server_limit_timer
from idlegap.connections.probe.result import Probe
from idlegap.connections.probe.saved import load_probes
from idlegap.connections.routes import (
    Route,
    clients_to,
    database_listeners,
    is_of_service,
    leads_to,
    listeners_to,
    may_be_about,
    may_use,
    protocol_of_client,
    servers_behind,
)
from idlegap.connections.settings.parsed import Listener, Settings
from idlegap.connections.settings.reader import read_settings
from idlegap.core.case import Case, ConnectionSettings
from idlegap.core.errors import IdlegapError, collect_errors, suggest
from idlegap.core.protocols import DATABASES, Endpoint
from idlegap.core.timers import MIDDLEBOX_TIMERS, Timer
from idlegap.io.database.engines import dialect_of, is_server, server_at
from idlegap.io.variables import expand_variables
from idlegap.logstash.pipeline import Plugin, plugins

NO_SETTINGS = Settings((), (), (), ())


def _timer_named(name: str, case: Case) -> Timer:
    """Return the built-in or user-defined timer that a `through` entry names.

    A user-defined timer is treated as a proxy's, so a TCP keepalive never rules it out.
    """
    custom = (Timer("proxy", timer.seconds, timer.name, known_from="configured") for timer in case.timers)
    known = {timer.who.lower(): timer for timer in (*MIDDLEBOX_TIMERS, *custom)}
    if name.lower() not in known:
        advice = suggest(name, (timer.who for timer in known.values()))
        raise IdlegapError(f"No timer is called '{name}'. {advice} Give one of your own under [[timers]].")
    return known[name.lower()]


def _endpoint(connection: ConnectionSettings) -> Endpoint:
    url = connection.url or ""
    with suppress(IdlegapError):  # an unset variable is often just the password, which is not needed here
        url = expand_variables(url)
    return Endpoint.of(url)


def _clients(settings: Settings) -> list[Plugin]:
    """Return the clients that keep a connection open: jdbc_streaming lookups and pools."""
    lookups = (lookup for pipeline in settings.pipelines for lookup in plugins(pipeline.filters, "jdbc_streaming"))
    return [*lookups, *(pool.plugin for pool in settings.pools)]


def _is_an_upstream(client: Plugin) -> bool:
    """Return whether the client is a proxy in front of a web server, the only HTTP client whose settings are read."""
    return protocol_of_client(client) == "http"


def _protocols(clients: Sequence[Plugin], listeners: Sequence[Listener]) -> list[str]:
    named = [protocol_of_client(client) for client in clients if not _is_an_upstream(client)]
    return list(dict.fromkeys(filter(None, [*named, *(listener.protocol for listener in listeners)])))


def _not_understood(settings: Settings, files: frozenset[str]) -> list[str]:
    return [
        f"{setting.file}:{setting.line}: {setting.value} looks like a timer or a pool, and was not understood."
        for setting in settings.unrecognised
        if setting.file in files
    ]


def _proxy_routes(proxies: Sequence[Plugin], listeners: Sequence[Listener]) -> Iterator[Route]:
    """Yield a route from each proxy to the web servers behind it."""
    by_servers: dict[tuple[Listener, ...], list[Plugin]] = defaultdict(list)
    for proxy in proxies:
        by_servers[servers_behind(proxy, listeners)].append(proxy)
    for servers, clients in by_servers.items():
        yield Route(
            protocol="http", clients=tuple(clients), listeners=servers, problems=tuple(_listener_problems(servers))
        )


def _has_only_pools(route: Route) -> bool:
    return all(client.name == "pool" for client in route.clients)


def _listener_problems(listeners: Sequence[Listener]) -> Iterator[str]:
    """Yield a message for each unreadable setting, and for each file in which the right listener is ambiguous."""
    for setting in dict.fromkeys(setting for listener in listeners for setting in listener.unknown):
        yield (
            f"{setting.file}:{setting.line}: the value in force could not be worked out. It may come from a variable, "
            "be set twice, belong to another object, or name a file that was not found."
        )
    for file in dict.fromkeys(listener.file for listener in listeners):
        in_file = [listener for listener in listeners if listener.file == file]
        limits = {min((timer.seconds for timer in listener.timers), default=0) for listener in in_file}
        if len(limits) > 1 and len({listener.ports for listener in in_file}) > 1:
            yield f"{file}: several of its listeners could serve it, and the shortest was taken. Give its url a port."


@dataclass(frozen=True)
class _ListedConnection:
    """A `[[connections]]` entry of the case, with its address and files resolved."""

    connection: ConnectionSettings
    endpoint: Endpoint
    patterns: tuple[str, ...]  # the entries of its `settings` that could be read
    files: frozenset[str]
    problems: tuple[str, ...]


class Routes:
    """The builder of a case's routes. Call `settings` to read the files, and pass the result to `of`.

    `database_url` is the URL of the case's own database, whose server is asked for its idle limit.
    """

    def __init__(self, case: Case, database_url: str | None, diagnosis: Diagnosis | None) -> None:
        self.case, self.diagnosis = case, diagnosis
        self.database_url = database_url if database_url and is_server(database_url) else None
        self.database = Endpoint.of(self.database_url or "")
        self.probes = load_probes(case.folder) if case.file else ()
        self._already_read: dict[tuple[str, ...], Settings] = {(): NO_SETTINGS}
        self.pipeline_files = self._files(case.pipeline.paths)  # the files under [pipeline]
        self.listed = [self._read_connection(connection) for connection in case.connections]

    def _read(self, patterns: tuple[str, ...]) -> Settings:
        if patterns not in self._already_read:
            self._already_read[patterns] = read_settings(patterns, self.case.folder)
        return self._already_read[patterns]

    def _files(self, patterns: Sequence[str]) -> frozenset[str]:
        return frozenset(self._read(tuple(patterns)).texts)

    def _read_connection(self, connection: ConnectionSettings) -> _ListedConnection:
        """Resolve a connection's address and settings files.

        A file that cannot be read is recorded as a problem, so that the other connections are still reviewed.
        """
        problems: list[str] = []
        readable: dict[str, frozenset[str]] = {}
        for pattern in connection.settings:
            with collect_errors(problems):
                readable[pattern] = self._files([pattern])
        endpoint, files = _endpoint(connection), frozenset().union(*readable.values())
        if self.database_url and endpoint == self.database:
            files |= self.pipeline_files
        return _ListedConnection(connection, endpoint, tuple(readable), files, tuple(problems))

    def settings(self, changed: Mapping[str, str]) -> Settings:
        """Read all of the case's settings files. `changed` has texts to read in place of some of them."""
        patterns = [*self.case.pipeline.paths, *(pattern for listed in self.listed for pattern in listed.patterns)]
        return read_settings(patterns, self.case.folder, changed) if changed else self._read(tuple(patterns))

    @cached_property
    def server_limits(self) -> list[Timer]:
        """The idle limits that the case's live database reports: for single accounts, and for all the others."""
        if not self.database_url or dialect_of(self.database_url) not in ("mysql", "postgres"):
            return []
        server = server_at(self.database_url)
        state = server.state()
        ours = server_limit_timer(server.protocol, state.idle_limit or 0, datetime.now(UTC))
        by_user = [replace(ours, seconds=seconds, user=user) for user, seconds in state.idle_limits_by_user.items()]
        return by_user if self.database.user in state.idle_limits_by_user else [ours, *by_user]

    def _probe_belongs_to(self, probe: Probe, listed: _ListedConnection) -> bool:
        """Return whether a saved probe measured this connection.

        Probes are matched by address, so a renamed connection keeps its probes and a moved one loses them. If the URL
        contains a variable, a matching name is enough.
        """
        if not probe.target:
            return bool(self.database_url) and listed.endpoint == self.database
        if probe.connection != listed.connection.name and any(
            probe.connection == other.name for other in self.case.connections
        ):
            return False
        url_has_variables = "${" in (listed.connection.url or "") and probe.connection == listed.connection.name
        return probe.target == listed.endpoint.fingerprint or url_has_variables

    def _listed_route(self, listed: _ListedConnection, settings: Settings) -> Route:
        connection, endpoint = listed.connection, listed.endpoint
        clients = [client for client in _clients(settings) if client.file in listed.files]
        listeners = [listener for listener in settings.listeners if listener.file in listed.files]
        probes = tuple(probe for probe in self.probes if self._probe_belongs_to(probe, listed))
        if not endpoint.protocol:
            if any(not protocol_of_client(client) for client in clients):
                listeners = database_listeners(listeners)
            protocols = [*(probe.protocol for probe in probes), *_protocols(clients, listeners)]
            endpoint = replace(endpoint, protocol=next(iter(protocols), ""))
        # If the endpoint is one of nginx's upstreams, nginx is the client, and not a proxy on the route.
        upstreams = [client for client in clients if _is_an_upstream(client) and leads_to(client, endpoint)]
        listeners = [listener for listener in listeners if not (upstreams and listener.who == "nginx")]
        on_route = listeners_to(endpoint, listeners)
        is_case_database = bool(self.database_url) and endpoint == self.database
        route = Route(
            name=connection.name,
            owner=connection.owner,
            service=connection.service,
            protocol=endpoint.protocol,
            clients=(*upstreams, *clients_to(endpoint, [client for client in clients if not _is_an_upstream(client)])),
            listeners=on_route,
            through=tuple(_timer_named(name, self.case) for name in connection.through),
            probes=probes,
            problems=(*listed.problems, *_listener_problems(on_route), *_not_understood(settings, listed.files)),
        )
        return for_its_account(route, endpoint.user, self.server_limits if is_case_database else ())

    def _unlisted_routes(self, settings: Settings, listed: list[Route]) -> Iterator[Route]:
        """Yield one route for each protocol in use outside `[[connections]]`.

        These come from the case's pipeline files, its database, and probes of a bare URL.
        """
        claimed = {client for route in listed for client in route.clients}
        unclaimed = [one for one in _clients(settings) if one.file in self.pipeline_files and one not in claimed]
        proxies = [client for client in unclaimed if _is_an_upstream(client)]
        clients = [client for client in unclaimed if client not in proxies]
        database_is_listed = any(entry.endpoint == self.database for entry in self.listed) and bool(self.database_url)
        listeners = [
            listener
            for listener in settings.listeners
            if listener.file in self.pipeline_files and not database_is_listed
        ]
        probes = [
            probe
            for probe in self.probes
            if not probe.connection and not any(probe in route.probes for route in listed)
        ]
        pollers = [poller for pipeline in settings.pipelines for poller in plugins(pipeline.inputs, "jdbc")]
        protocols = _protocols([*clients, *([] if listed else pollers)], listeners)
        protocols += [self.database.protocol] if self.database_url and not database_is_listed else []
        protocols += [probe.protocol for probe in probes]
        has_database_protocol = any(protocol in DATABASES for protocol in protocols)
        without_protocol = [client for client in clients if not protocol_of_client(client)]
        if (without_protocol and not has_database_protocol) or not (protocols or listed or proxies):
            # A Logstash lookup with an unknown URL is assumed to use MySQL, as in the typical case.
            protocols.append("mysql" if settings.pipelines and not listeners else "")
        yield from _proxy_routes(proxies, listeners)
        for protocol in dict.fromkeys(protocols):
            own_probes = tuple(probe for probe in probes if probe.protocol == protocol)
            if protocol == "http" and proxies and not own_probes:  # its other clients are browsers, which retry
                continue
            on_route = listeners_to(Endpoint(protocol), listeners if protocol else database_listeners(listeners))
            route = Route(
                protocol=protocol,
                clients=tuple(client for client in clients if may_use(client, protocol)),
                listeners=on_route,
                probes=own_probes,
                problems=tuple(_listener_problems(on_route)),
            )
            yield for_its_account(route, "", self.server_limits if protocol == self.database.protocol else ())

    def _with_logs(self, route: Route, routes: list[Route]) -> Route:
        """Return the route with the log verdicts that may be about it."""
        if self.diagnosis is None:
            return route
        all_verdicts, services = self.diagnosis.connections, [other.service for other in routes if other.service]
        rivals = [other for other in routes if other is not route and route.service and other.service == route.service]
        if route.service:
            verdicts = [verdict for verdict in all_verdicts if is_of_service(verdict, route.service)]
            if not verdicts:
                advice = suggest(route.service, dict.fromkeys(verdict.name for verdict in all_verdicts))
                return replace(
                    route, problems=(*route.problems, f"The logs show no service '{route.service}'. {advice}")
                )
        elif not route.name or route.server_limit or not _has_only_pools(route):
            verdicts = [
                verdict for verdict in all_verdicts if not any(is_of_service(verdict, service) for service in services)
            ]
            verdicts = [
                verdict for verdict in verdicts if not route.name or route.server_limit or verdict.kind != "application"
            ]
        else:
            verdicts = [
                verdict
                for verdict in all_verdicts
                if verdict.kind != "lookup" and not any(is_of_service(verdict, service) for service in services)
            ]
            rivals = [other for other in routes if other is not route and not other.service and _has_only_pools(other)]
        verdicts = [verdict for verdict in verdicts if may_be_about(verdict, route.protocol)]
        # If failures could belong to either of two connections, their cut-off is used for neither.
        attributed = (
            replace(verdict, cutoff_seconds=None)
            if any(may_be_about(verdict, other.protocol) for other in rivals)
            else verdict
            for verdict in verdicts
        )
        return replace(route, log_verdicts=tuple(attributed))

    def of(self, settings: Settings) -> list[Route]:
        """Return a route for each connection that the case lists, followed by the routes that it only implies."""
        listed = [self._listed_route(connection, settings) for connection in self.listed]
        not_understood = _not_understood(settings, self.pipeline_files)
        unlisted = self._unlisted_routes(settings, listed)
        routes = [*listed, *(replace(route, problems=(*route.problems, *not_understood)) for route in unlisted)]
        return [self._with_logs(route, routes) for route in routes]
