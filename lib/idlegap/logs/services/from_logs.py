"""Builds services, each with its attempts, from parsed logs."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
from msgspec import structs

from idlegap.core.period import Period
from idlegap.core.status import Unchecked
from idlegap.logs.attempts import Edits, FailedAttempt, ServerEvents, Service
from idlegap.logs.coverage import covered_by_files, log_gaps_in
from idlegap.logs.events import LogRead, LogWithoutAttempts, Stall
from idlegap.logs.observations import COUNTS, FAILED_VALIDATION, Kind, ParsedLogs
from idlegap.logs.parsing.samples import success_pattern
from idlegap.logs.services.accounts import other_layouts, passed_over
from idlegap.logs.services.activity import Activity
from idlegap.logs.services.applications import Applications, access_logs_in
from idlegap.logs.services.episodes import Episode, find_episodes, without_copies
from idlegap.logs.services.errors import failed_attempt
from idlegap.logs.services.groups import Group
from idlegap.logs.services.health import find_rejections, find_untracked
from idlegap.logs.services.logstash import is_connection_episode, pipeline_services, with_stalls
from idlegap.logs.services.stalls import find_silences, find_stalls, pipeline_label, with_poller_errors
from idlegap.logs.services.undated import with_undated_files
from idlegap.logs.services.warnings import with_validations
from idlegap.logs.traffic import Traffic

ONE_CLOSE_SECONDS = 1.0  # MySQL 8 and PgBouncer write two lines for one close
_USES = (Kind.POLLS, Kind.LOOKUPS, Kind.REQUESTS)


def _server_events(table: pl.DataFrame) -> ServerEvents:
    closes = table.filter(pl.col("kind") == Kind.SERVER_IDLE_CLOSE).sort("time")
    is_repeat = (pl.col("time").diff().over("client", "connection_id") <= ONE_CLOSE_SECONDS).fill_null(False)
    closes = closes.filter(~is_repeat | pl.col("connection_id").is_null())
    return ServerEvents(
        idle_closes=closes["time"].to_numpy(),
        connection_ids=tuple(closes["connection_id"]),
        restarts=table.filter(pl.col("kind") == Kind.SERVER_RESTART)["time"].sort().to_numpy(),
        errors=int((table["kind"] == Kind.SERVER_ERROR).sum()),
    )


def _is_server_log(rows: pl.DataFrame, episodes: Sequence[Episode]) -> bool:
    """Return whether the log has a database server's lines, and no uses or dead connections of a client."""
    kinds = set(rows["kind"].to_list())
    has_server_lines = (rows["signature"] == "server").any() or any(kind.startswith("server") for kind in kinds)
    acts_as_client = not kinds.isdisjoint(_USES) or any(episode.kind == Kind.DEAD for episode in episodes)
    return has_server_lines and not acts_as_client


def _is_logstash_log(rows: pl.DataFrame, episodes: Sequence[Episode]) -> bool:
    names_a_pipeline = rows["pipeline"].filter(rows["kind"] == Kind.LOOKUPS).count() > 0
    in_a_pipeline = (episode.pipeline or episode.plugin or episode.events for episode in episodes)
    return (rows["kind"] == Kind.POLLS).any() or names_a_pipeline or any(in_a_pipeline)


def _logstash_services(
    parsed: ParsedLogs,
    rows: pl.DataFrame,
    episodes: Sequence[Episode],
    stalls: Sequence[Stall],
    edits: Edits,
    until: float,
    zone: ZoneInfo,
) -> Iterator[Service]:
    """Yield the services of every pipeline of one Logstash client."""
    routine = rows.filter(pl.col("kind").is_in([Kind.POLLS, Kind.LOOKUPS]))
    known = [episode for episode in episodes if episode.kind != Kind.UNRECOGNISED]
    named = sorted({*routine["pipeline"].drop_nulls(), *(episode.pipeline for episode in known if episode.pipeline)})
    # Printed events name no pipeline. If there is only one pipeline, they must belong to it.
    sole = named[0] if len(named) == 1 else None
    by_pipeline = routine.with_columns(pl.col("pipeline").fill_null(pl.lit(sole, pl.String))).partition_by(
        "pipeline", as_dict=True
    )
    episodes_by_pipeline: dict[str | None, list[Episode]] = defaultdict(list)
    for episode in filter(is_connection_episode, known):
        episodes_by_pipeline[episode.pipeline or sole].append(episode)
    starts = rows.filter(pl.col("kind") == Kind.CLIENT_START)
    pipelines = list(dict.fromkeys([*named, *episodes_by_pipeline, *(name for (name,) in by_pipeline)]))
    for pipeline in pipelines or [None]:
        label = pipeline_label(rows["client"][0], pipeline)
        restarts = starts.filter(pl.col("pipeline").is_null() | (pl.col("pipeline") == pl.lit(pipeline)))["time"]
        activity = Activity(parsed, by_pipeline.get((pipeline,), routine.clear()), restarts.sort().to_numpy(), until)
        if activity.period:
            pipeline_stalls = [stall for stall in stalls if stall.pipeline == label]
            covered = with_stalls(activity.covered, pipeline_stalls, activity.period)
        else:
            covered = covered_by_files(rows, np.sort(parsed.series(activity.lookups)[0]), until, zone)
            activity.log_gaps = log_gaps_in(covered)
        yield from pipeline_services(label, activity, episodes_by_pipeline[pipeline], covered, edits)


def _logs_read(parsed: ParsedLogs, zone: ZoneInfo) -> Iterator[LogRead]:
    extents = parsed.table.group_by("file", maintain_order=True).agg(pl.col("time").min(), pl.col("last").max())
    for name, first, last in extents.drop_nulls().iter_rows():
        yield LogRead(parsed.fingerprints[name], Period.of_seconds(first, last, zone))


def _undated_error(episode: Episode) -> FailedAttempt:
    """Return an error that has no date. A dead connection that a pool caught needs the same advice."""
    is_dead = episode.kind in (Kind.RECOVERED, Kind.CLOSE_NOTICE)
    return failed_attempt(structs.replace(episode, kind=Kind.DEAD) if is_dead else episode)


def _logs_without_attempts(
    samples: pl.DataFrame, groups: Sequence[Group], services: Sequence[Service]
) -> Iterator[LogWithoutAttempts]:
    """Yield the commonest line of each application's log that shows no success, and belongs to no log that does."""
    has_successes = {service.name for service in services if service.groupings[0].successes_from}
    for group in groups:
        own = samples.filter(pl.col("client").is_in(list(group.other_logs))).sort("stands_for", descending=True)
        if group.name not in has_successes and len(own) and (pattern := success_pattern(own["text"][0])):
            yield LogWithoutAttempts(own["file"][0], own["text"][0], pattern)


def traffic_in_logs(parsed: ParsedLogs, edits: Edits, period: Period | None, zone: ZoneInfo) -> Traffic:
    """Return the services and events that the logs show. With a period, anything after its end is ignored."""
    until = period.end.timestamp() if period else np.inf
    table, undated_errors = with_undated_files(parsed)
    samples, unused = (
        table.filter(pl.col("kind") == Kind.SAMPLE),
        list(passed_over(table.filter(pl.col("time") < until))),
    )
    table = without_copies(table.filter(pl.col("time") < until, ~pl.col("kind").is_in(COUNTS)))
    table = with_poller_errors(parsed, table)
    episodes, aliases = find_episodes(table)
    table = table.with_columns(pl.col("client").replace(aliases))
    errors: dict[str, list[Episode]] = defaultdict(list)
    for episode in episodes:
        if episode.kind != Kind.RECOVERED:
            errors[aliases.get(episode.client, episode.client)].append(episode)
    stalls = sorted(find_stalls(parsed, table, until, zone), key=lambda stall: stall.start.timestamp())

    services: list[Service] = []
    unowned: list[Episode] = []
    applications = {}
    for (name,), rows in table.partition_by("client", as_dict=True).items():
        client_errors = [episode for episode in errors[str(name)] if not episode.may_be_an_echo]
        if _is_server_log(rows, client_errors):
            unowned += client_errors
        elif _is_logstash_log(rows, client_errors):
            services += _logstash_services(parsed, rows, client_errors, stalls, edits, until, zone)
            unowned += [
                error for error in client_errors if error.kind == Kind.UNRECOGNISED or not is_connection_episode(error)
            ]
        else:
            applications[str(name)] = rows
    # Edit times read from the catalogue's rows say nothing about an application's uses.
    application_edits = Edits() if edits.are_last_only else edits
    with_requests = access_logs_in(parsed, applications, until)
    reader = Applications(parsed, applications, with_requests, errors, application_edits, until, zone)
    reader, undated = reader.with_errors_dated()
    groups = reader.groups()
    access_logs = [log for group in groups for log in group.access_logs]
    layouts = list(other_layouts(samples.filter(pl.col("time") < until), access_logs))
    services += (service for group in groups for service in reader.services(group))
    server = _server_events(table)
    validations = [episode for episode in episodes if episode.signature == FAILED_VALIDATION]
    services, unplaced_validations = with_validations(services, validations, server)
    silences = dict.fromkeys(find_silences(parsed, table, period))
    counts = Counter(error.file for error in undated_errors)
    unpaired = (Unchecked("undated_errors", file, count) for file, count in counts.items())
    remarks = [remark for group in groups for remark in group.remarks()]
    first, last = table.select(pl.col("time").min(), pl.col("last").max()).row(0)
    return Traffic(
        services=tuple(services),
        server=server,
        errors_without_service=tuple(map(failed_attempt, unowned)),
        recovered=sum(episode.kind == Kind.RECOVERED for episode in episodes),
        failed_validations=tuple(map(failed_attempt, unplaced_validations)),
        unrecognised=int((table["kind"] == Kind.UNRECOGNISED).sum()),
        undated_errors=tuple(map(_undated_error, undated_errors)),
        undated_requests=parsed.undated_requests,
        logs_without_attempts=tuple(_logs_without_attempts(samples, groups, services)),
        stalls=tuple(stalls),
        rejected=tuple(find_rejections(table, zone)),
        untracked=tuple(find_untracked(table, zone)),
        logs_read=tuple(_logs_read(parsed, zone)),
        covers=None if first is None else Period.of_seconds(first, min(last, until), zone),
        empty_files=parsed.empty_files,
        inputs=parsed.inputs,
        unchecked=(*parsed.unchecked, *undated, *unpaired, *remarks, *silences, *unused, *layouts),
    )
