"""Gives each service its repeated warnings, and a pool's failed validations.

A failed validation is harmless if the server had closed the connection, since it then fails at once. After a silent
drop it waits for a timeout, and so does the request.
"""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl
from msgspec import structs

from idlegap.logs.attempts import (
    FAILED_VALIDATION,
    FEWEST_REPEATS,
    LONGEST_VALIDATION_SECONDS,
    MOSTLY,
    Error,
    FailedAttempt,
    Places,
    Repeated,
    ServerEvents,
    Service,
)
from idlegap.logs.observations import Kind, ParsedLogs
from idlegap.logs.services.episodes import Episode
from idlegap.logs.services.errors import failed_attempt
from idlegap.logs.services.lines import in_log_order

MOST_WORDINGS = 30


def warnings_in(parsed: ParsedLogs, rows: pl.DataFrame) -> tuple[Repeated, ...]:
    """Return the commonest warnings among these observations."""
    found = []
    for runs in rows.filter(pl.col("kind") == Kind.WARNINGS).partition_by("signature"):
        files, first = sorted(set(runs["file"])), runs.row(0, named=True)
        time, file, line = in_log_order(parsed, runs, files)
        if len(time) >= FEWEST_REPEATS:
            error = Error("oddity", first["signature"], first["subject"], symptom="warning")
            example = FailedAttempt(time[0], error, files[file[0]], int(line[0]), first["error"])
            found.append(Repeated(example, time, Places(tuple(files), file, line)))
    return tuple(sorted(found, key=lambda warning: -len(warning.time))[:MOST_WORDINGS])


def with_validations(
    services: Sequence[Service], validations: Sequence[Episode], server: ServerEvents
) -> tuple[list[Service], Sequence[Episode]]:
    """Give the failed validations to the service whose requests they came in.

    If there is none, and a service's log has no durations, they are returned, since they may hide waits.
    """
    dated = [
        structs.replace(failed_attempt(one), error=FAILED_VALIDATION, ending="silence")
        for one in validations
        if not one.undated
    ]
    were_closed_by_the_server = len(server.idle_closes) >= MOSTLY * len(validations)
    of_users = [service for service in services if service.groupings[0].details and not service.is_of_probes]
    if len(validations) < FEWEST_REPEATS or were_closed_by_the_server:
        return list(services), ()
    for service in of_users if dated else ():
        warning = Repeated.of(dated)
        if (service.groupings[0].during(warning.time, LONGEST_VALIDATION_SECONDS) >= 0).sum() >= MOSTLY * len(
            validations
        ):
            warned = replace(service, warnings=(warning, *service.warnings))
            return [warned if other is service else other for other in services], ()
    return list(services), () if all(service.groupings[0].has_durations for service in of_users) else validations
