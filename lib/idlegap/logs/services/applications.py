"""Builds services from logs that have no polls: access logs and applications' own logs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
from msgspec import structs

from idlegap.core.status import Unchecked
from idlegap.core.times import NO_TIMES, Times
from idlegap.logs.attempts import Attempts, Edits, Repeated, Service
from idlegap.logs.coverage import covered_by_files, log_gaps_in, missing_data_in, without
from idlegap.logs.observations import RESET_IN_UNKNOWN_CODE, WORKER_START, Kind, ParsedLogs
from idlegap.logs.routes import PROBES
from idlegap.logs.services.activity import Activity
from idlegap.logs.services.episodes import Episode
from idlegap.logs.services.errors import failed_attempt, with_backends
from idlegap.logs.services.groups import AccessLog, Group, OtherLog, group_logs
from idlegap.logs.services.lines import attempts_from_lines
from idlegap.logs.services.logstash import pipeline_services
from idlegap.logs.services.request_table import sorted_times
from idlegap.logs.services.requests import attempts_from_requests
from idlegap.logs.services.undated import dated_in_order, need_dating
from idlegap.logs.services.warnings import warnings_in

_FAILURES = (Kind.DEAD, Kind.FAILED)
IN_THE_BACKGROUND = "outside requests"


def access_logs_in(parsed: ParsedLogs, by_client: Mapping[str, pl.DataFrame], until: float) -> dict[str, AccessLog]:
    """Return the access log of each client that has requests among its rows."""
    logs = {}
    for client, rows in by_client.items():
        if len(runs := rows.filter(rows["kind"] == Kind.REQUESTS)):
            requests = parsed.requests_in(runs, until)
            longest = max(runs.rows(named=True), key=lambda run: run["stands_for"])
            logs[client] = AccessLog(client, longest["service"], longest["folder"], longest["signature"], requests)
    return logs


@dataclass(frozen=True)
class Applications:
    """The observations and episodes of every client that is neither Logstash nor a database server."""

    parsed: ParsedLogs
    rows: Mapping[str, pl.DataFrame]  # by client
    access_logs: Mapping[str, AccessLog]
    episodes: Mapping[str, Sequence[Episode]]
    edits: Edits
    until: float
    zone: ZoneInfo

    def with_errors_dated(self) -> tuple["Applications", list[Unchecked]]:
        """Return a copy in which errors without times are dated from the failed requests, and any unchecked items.

        Errors that cannot be dated are dropped. Otherwise each would be counted again beside its failed request.
        """
        failed = {client: log.failed_at for client, log in self.access_logs.items()}
        episodes, unchecked = dict(self.episodes), []
        for client, rows in self.rows.items():
            errors = episodes.setdefault(client, [])
            if client in failed or not need_dating(errors, failed.values()):
                continue
            dated = dated_in_order(errors, failed.values(), rows.select(pl.col("time").min()).item())
            episodes[client] = dated or [error for error in errors if not error.undated]
            if not dated:
                unchecked.append(Unchecked("undated_errors", client, len(errors) - len(episodes[client])))
        return replace(self, episodes=episodes), unchecked

    def groups(self) -> list[Group]:
        """Group the logs by service."""
        others = [
            OtherLog(
                client,
                rows["service"][0],
                errors=np.array([episode.time for episode in self.episodes[client]]),
                warnings=self.parsed.series(rows.filter(pl.col("kind") == Kind.WARNINGS))[0],
                has_successes=Kind.LOOKUPS in rows["kind"],
            )
            for client, rows in self.rows.items()
            if client not in self.access_logs
        ]
        return group_logs(list(self.access_logs.values()), others)

    def services(self, group: Group) -> Iterator[Service]:
        """Yield the services of one group of logs.

        Their attempts come from access logs if there are any, or else from logged successes, or else from edits.
        """
        shifts = group.shifts
        rows = pl.concat(
            self.rows[client].with_columns(pl.col("time", "last") + shift) for client, shift in shifts.items()
        )
        moved = (
            structs.replace(episode, time=episode.time + shift) if shift else episode
            for client, shift in shifts.items()
            for episode in self.episodes[client]
        )
        episodes = sorted(moved, key=lambda episode: episode.time)
        starts = rows.filter(pl.col("kind") == Kind.CLIENT_START, pl.col("signature") != WORKER_START)
        # One host's start does not renew the connections of the others.
        restarts = starts["time"].sort().to_numpy() if len(group.access_logs) <= 1 else NO_TIMES
        if group.access_logs:
            yield from self._services_from_requests(group, rows, episodes, restarts)
            return
        episodes = [episode for episode in episodes if not episode.may_be_an_echo]
        if len(self.edits.times) and Kind.LOOKUPS not in rows["kind"]:
            yield from self._services_from_edits(group, rows, episodes, restarts)
        else:
            yield self._service_from_lines(group, rows, episodes, restarts)

    def _covered(self, rows: pl.DataFrame, uses: Times) -> Times:
        """Return the spans that these rows' files cover.

        Files from after the period are included, because they show that a quiet end of the period was logged too.
        """
        is_later = (pl.col("time") >= self.until) & pl.col("client").is_in(rows["client"].unique().implode())
        extents = [part.select("file", "time", "last") for part in (rows, self.parsed.table.filter(is_later))]
        return covered_by_files(pl.concat(extents), uses, self.until, self.zone)

    def _warnings(self, group: Group) -> tuple[Repeated, ...]:
        shifts = group.shifts
        logs_by_shift = {
            shift: [self.rows[client] for client in shifts if shifts[client] == shift] for shift in set(shifts.values())
        }
        return tuple(
            replace(warning, time=warning.time + shift)
            for shift, logs in logs_by_shift.items()
            for warning in warnings_in(self.parsed, pl.concat(logs))
        )

    def _with_gaps_and_restarts(self, attempts: Attempts, covered: Times, restarts: Times) -> Attempts:
        return replace(attempts, blind_spans=log_gaps_in(covered), restarts=restarts)

    def _services_from_requests(
        self, group: Group, rows: pl.DataFrame, episodes: list[Episode], restarts: Times
    ) -> Iterator[Service]:
        """Yield a service for the requests, and one each for failed health checks and failures outside requests."""
        access = rows.filter(pl.col("client").is_in([log.client for log in group.access_logs]))
        missing = missing_data_in(sorted_times(group.requests), self.zone)  # health checks too show that data are there
        requests, left_over = attempts_from_requests(group.requests, episodes)
        covered = without(self._covered(access, requests.attempts.time), missing)
        attempts = self._with_gaps_and_restarts(requests.attempts, covered, restarts)
        others = tuple(failed_attempt(episode) for episode in left_over if episode.kind not in _FAILURES)
        yield Service(group.name, (attempts,), covered, others, warnings=self._warnings(group))
        if requests.probes:
            probes = self._with_gaps_and_restarts(requests.probes, covered, restarts)
            yield Service(f"{group.name} / {PROBES}", (probes,), covered, is_of_probes=True)
        if background := [failed_attempt(episode) for episode in left_over if episode.kind in _FAILURES]:
            attempts = attempts_from_lines(self.parsed, rows.clear(), with_backends(background), self.until)
            yield Service(f"{group.name} / {IN_THE_BACKGROUND}", (attempts,), covered)

    def _services_from_edits(
        self, group: Group, rows: pl.DataFrame, episodes: list[Episode], restarts: Times
    ) -> Iterator[Service]:
        """Yield services in which each edit counts as a use, as it does in a pipeline."""
        activity = Activity(self.parsed, rows.clear(), restarts, self.until)
        covered = self._covered(rows, NO_TIMES)
        activity.log_gaps = log_gaps_in(covered)
        failures = [episode for episode in episodes if episode.kind in _FAILURES]
        others = tuple(failed_attempt(episode) for episode in episodes if episode.kind not in _FAILURES)
        for service in pipeline_services(group.name, activity, failures, covered, self.edits):
            yield replace(service, unmatched_errors=others, kind="application")

    def _service_from_lines(
        self, group: Group, rows: pl.DataFrame, episodes: list[Episode], restarts: Times
    ) -> Service:
        """Return a service whose attempts are the logged successes and errors."""
        runs = rows.filter(pl.col("kind") == Kind.LOOKUPS)
        if any(episode.kind == Kind.DEAD and episode.backend for episode in episodes):
            # Such a reset is on some other connection than those, so it counts only if it keeps to a timer of its own.
            episodes = [
                structs.replace(episode, kind=Kind.UNRECOGNISED, template=episode.error)
                if episode.signature == RESET_IN_UNKNOWN_CODE
                else episode
                for episode in episodes
            ]
        errors = with_backends([failed_attempt(episode) for episode in episodes])
        # If the log shows successes, an unexplained error may be a failed attempt too.
        roles = ("failure", "unknown") if len(runs) else ("failure",)
        failures = [error for error in errors if error.error.role in roles]
        attempts = attempts_from_lines(self.parsed, runs, failures, self.until)
        covered = self._covered(rows, attempts.time)
        if len(runs):
            covered = without(covered, missing_data_in(attempts.time, self.zone))
        others = tuple(error for error in errors if error.error.role not in roles)
        attempts = self._with_gaps_and_restarts(attempts, covered, restarts)
        return Service(group.name, (attempts,), covered, others, warnings=self._warnings(group))
