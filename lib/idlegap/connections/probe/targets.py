"""Finds the addresses to probe among a case's connections."""

from collections.abc import Sequence
from functools import partial

from idlegap.connections.probe.peers import peer_at
from idlegap.connections.probe.run import Target
from idlegap.core.case import Case, ConnectionSettings
from idlegap.core.errors import IdlegapError, suggest
from idlegap.core.protocols import Endpoint
from idlegap.io.passwords import READER_PASSWORD
from idlegap.io.sockets import Peer
from idlegap.io.variables import expand_variables


def _peer_of(connection: ConnectionSettings, case: Case) -> Peer:
    url = expand_variables(str(connection.url))
    # The reader's password goes to the case's own database, and nowhere else.
    is_case_database = Endpoint.of(url) == Endpoint.of(case.database.url or "")
    ca_file = connection.ca_file or case.index.ca_file
    return peer_at(url, (READER_PASSWORD,) if is_case_database else (), case.path(ca_file) if ca_file else None)


def listed_targets(case: Case, names: Sequence[str]) -> list[Target]:
    """Return a target for each named connection, or for every connection with a URL if `names` is empty."""
    with_urls = {connection.name: connection for connection in case.connections if connection.url}
    for name in names:
        if name not in with_urls:
            raise IdlegapError(f"The case has no connection '{name}' with a url. {suggest(name, with_urls)}")
    return [
        Target(name, Endpoint.of(str(connection.url)).fingerprint, partial(_peer_of, connection, case))
        for name, connection in with_urls.items()
        if name in names or not names
    ]
