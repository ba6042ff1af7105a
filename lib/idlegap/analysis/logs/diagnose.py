"""From observations to a diagnosis: one verdict for each connection."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from idlegap.analysis.logs import incidents as by_hand
from idlegap.analysis.logs.activity import NO_TIMES, Activity, overlaps
from idlegap.analysis.logs.causes import fit_all, fit_limit
from idlegap.analysis.logs.coverage import covered_by_files
from idlegap.analysis.logs.doubts import doubts_of
from idlegap.analysis.logs.edits import doubt_about
from idlegap.analysis.logs.episodes import Episode, find_episodes, without_copies
from idlegap.analysis.logs.server import ServerLog
from idlegap.analysis.logs.stalls import find_silences, find_stalls, pipeline_label
from idlegap.analysis.logs.trials import Trials, accounts_for, as_pool, build_trials, pool_size
from idlegap.analysis.logs.verdict import ServerWord, weigh
from idlegap.model.case import Case
from idlegap.model.findings.diagnosis import Cause, Connection, Diagnosis, Failure, Hit, Incident, LogRead, Stall
from idlegap.model.observations import Evidence, Kind, Times
from idlegap.model.period import Period
from idlegap.model.timers import KNOWN_TIMERS, KnownTimer

EDIT_DELAY_SECONDS = 65  # a statement often leaves a margin of a minute


@dataclass(frozen=True)
class Line:
    """One connection, and what was logged of it."""

    name: str
    plugin: str | None
    activity: Activity
    episodes: list[Episode]
    covered: Times
    doubts: Times  # errors of an application that may be failures in words that we do not know

    @property
    def dead(self) -> list[Episode]:
        return [one for one in self.episodes if one.kind == Kind.DEAD]

    @property
    def failed_otherwise(self) -> list[Episode]:
        is_lookup = self.plugin not in (None, "input")
        return [one for one in self.episodes if is_lookup and one.kind not in (Kind.DEAD, Kind.RECOVERED)]


def diagnose(
    evidence: Evidence, case: Case, edits: Times, incidents: Sequence[Incident], period: Period | None
) -> Diagnosis:
    """With a period, nothing after its end counts."""
    until = period.end.timestamp() if period else np.inf
    table, episodes = _merged(evidence, until)
    server = ServerLog(table)
    stalls = sorted(find_stalls(evidence, table, until, case.zone), key=lambda stall: stall.start.timestamp())
    judged = [_judge(line, server, edits, case) for line in _lines(evidence, table, episodes, stalls, until, case.zone)]
    failures = sorted((one for _, found in judged for one in found), key=lambda one: one.time.timestamp())
    connections = sorted(
        (one for one, _ in judged), key=lambda one: (-one.failures, one.cause == "none", -one.successes)
    )
    kinds = [one.kind for one in episodes]
    linked = by_hand.link([one for one in incidents if one.time.timestamp() < until], failures)
    noticed = {one.failure for one in linked}
    failed_lookups = [
        one for one in episodes if one.plugin not in (None, "input") and one.kind not in (Kind.DEAD, Kind.RECOVERED)
    ]
    failed_connects = [episode for episode in episodes if episode.kind == Kind.LOOK_ALIKE and not episode.plugin]
    found = Diagnosis(
        timezone=case.timezone,
        failures=tuple(failures),
        connections=tuple(connections),
        server_idle_closes=server.idle_closes,
        recovered=kinds.count(Kind.RECOVERED),
        other_errors=server.errors + len(kinds) - kinds.count(Kind.RECOVERED) - len(failures),
        failed_lookups=tuple(Hit(_moment(one.time, case), one.key, one.parameter) for one in failed_lookups),
        unrecognised_errors=int((table["kind"] == Kind.UNRECOGNISED).sum()),
        unexplained_errors_by_day=dict(Counter(_moment(one, case).date() for one in _doubts(table, episodes).tolist())),
        failed_connects_by_day=dict(Counter(_moment(episode.time, case).date() for episode in failed_connects)),
        stalls=tuple(stalls),
        logs_read=tuple(_logs_read(evidence, case)),
        logs_cover=next(iter(_periods(_extent(table, until), case)), None),
        empty_files=evidence.empty_files,
        incidents=linked,
        unnoticed_failures=sum(one.time not in noticed for one in failures) if incidents and connections else None,
        early_in_the_day=by_hand.early_in_the_day(linked, case.incidents.working_hours),
        after_weekends=by_hand.after_weekends(linked),
        inputs=evidence.inputs,
        unchecked=evidence.unchecked,
    )
    silences = dict.fromkeys(find_silences(evidence, table, period))
    return replace(found, unchecked=(*found.unchecked, *doubts_of(found, period), *silences))


def _logs_read(evidence: Evidence, case: Case) -> Iterator[LogRead]:
    extents = evidence.table.group_by("file", maintain_order=True).agg(pl.col("time").min(), pl.col("last").max())
    for name, first, last in extents.drop_nulls().iter_rows():
        yield LogRead(evidence.marks[name], Period(_moment(first, case), _moment(last, case)))


def lookups(evidence: Evidence, zone: str, edits: Times = NO_TIMES, until: float = np.inf) -> Iterator[pl.DataFrame]:
    """Every use of each connection, as the diagnosis saw it."""
    table, episodes = _merged(evidence, until)
    for line in _lines(evidence, table, episodes, (), until, ZoneInfo(zone)):
        trials = _readings(line, edits, zone)[0][0]
        columns = {"time": trials.time, "failed": trials.failed, "idle_seconds": trials.idle, "counts": trials.counts}
        yield pl.DataFrame(columns).with_columns(connection=pl.lit(line.name))


def _merged(evidence: Evidence, until: float) -> tuple[pl.DataFrame, list[Episode]]:
    table = without_copies(evidence.table.filter(pl.col("time") < until))
    episodes, aliases = find_episodes(table)
    for one in episodes:
        one.client = aliases.get(one.client, one.client)
    return table.with_columns(pl.col("client").replace(aliases)), episodes


def _extent(rows: pl.DataFrame, until: float) -> Times:
    """From the first record to the last, as one span or none."""
    return rows.select(pl.col("time").min(), pl.col("last").max()).drop_nulls().to_numpy().clip(max=until)


def _doubts(rows: pl.DataFrame, episodes: list[Episode]) -> Times:
    """The times of errors that nothing explains, less those that are part of a known episode."""
    unknown = rows.filter(pl.col("kind") == Kind.UNRECOGNISED)["time"].to_numpy()
    known = np.array([one.time for one in episodes])
    unknown = unknown[~overlaps(unknown, unknown, np.column_stack([known - 2, known + 2]))]
    unplaced = [episode for episode in episodes if not episode.plugin]
    vague = [episode.time for episode in unplaced if episode.kind == Kind.VAGUE]
    # Inside a pipeline, whatever used the database and failed may have spoiled an event.
    in_pipeline = [episode.time for episode in unplaced if episode.kind == Kind.ERROR and episode.pipeline]
    return np.sort(np.concatenate([unknown, vague, in_pipeline]))


def _with_stalls(covered: Times, stalls: Sequence[Stall], period_seconds: float) -> Times:
    """A poller that fails is no hole in the logs."""
    failing = [(stall.start.timestamp(), stall.span.end.timestamp() + period_seconds) for stall in stalls]
    spans: list[list[float]] = []
    for start, end in sorted([*map(tuple, covered.tolist()), *failing]):
        if spans and start <= spans[-1][1] + period_seconds:
            spans[-1][1] = max(spans[-1][1], end)
        else:
            spans.append([start, end])
    return np.array(spans).reshape(-1, 2)


def _lines(
    evidence: Evidence,
    table: pl.DataFrame,
    episodes: list[Episode],
    stalls: Sequence[Stall],
    until: float,
    zone: ZoneInfo,
) -> Iterator[Line]:
    by_client = defaultdict(list)
    for episode in episodes:
        by_client[episode.client].append(episode)
    for (client,), rows in table.partition_by("client", as_dict=True).items():
        own = [one for one in by_client[str(client)] if one.kind != Kind.OVERSIZED or one.plugin]
        routine = rows.filter(pl.col("kind").is_in([Kind.POLLS, Kind.LOOKUPS]))
        is_server = (rows["signature"] == "server").any() or rows["kind"].str.starts_with("server").any()
        if is_server and routine.is_empty() and not any(one.kind == Kind.DEAD for one in own):
            continue
        named = sorted({*routine["pipeline"].drop_nulls(), *(one.pipeline for one in own if one.pipeline)})
        # Printed events name no pipeline. Where there is only one, they are its own.
        sole = named[0] if len(named) == 1 else None
        routine = routine.with_columns(pl.col("pipeline").fill_null(pl.lit(sole, pl.String)))
        activity = routine.partition_by("pipeline", as_dict=True)
        logged: dict[str | None, list[Episode]] = defaultdict(list)
        for one in own:
            if one.kind == Kind.DEAD or one.plugin:
                logged[one.pipeline or sole].append(one)
        starts = rows.filter(pl.col("kind") == Kind.CLIENT_START)
        for pipeline in dict.fromkeys([*named, *logged, *(name for (name,) in activity)]) or [None]:
            restarts = starts.filter(pl.col("pipeline").is_null() | (pl.col("pipeline") == pl.lit(pipeline)))["time"]
            seen = Activity(evidence, activity.get((pipeline,), routine.clear()), restarts.sort().to_numpy(), until)
            if seen.period:
                label = pipeline_label(client, pipeline)
                own_stalls = [stall for stall in stalls if stall.pipeline == label]
                covered = _with_stalls(seen.covered, own_stalls, seen.period) if own_stalls else seen.covered
            else:
                covered = covered_by_files(rows, np.sort(evidence.series(seen.lookups)[0]), until, zone)
                seen.holes = covered.ravel()[1:-1].reshape(-1, 2)
            for plugin, found in _by_plugin(logged[pipeline], seen).items():
                name = " / ".join(filter(None, (str(client), pipeline, plugin and plugin[:16])))
                yield Line(name, plugin, seen, found, covered, NO_TIMES if seen.period else _doubts(rows, own))


def _by_plugin(episodes: list[Episode], activity: Activity) -> dict[str | None, list[Episode]]:
    named = {one.plugin for one in episodes} - {None, "input"}
    sole = next(iter(named)) if len(named) == 1 else None
    found: dict[str | None, list[Episode]] = defaultdict(list)
    for one in episodes:
        found[one.plugin or sole].append(one)
    for plugin in activity.lookups["plugin"].drop_nulls().unique().sort():
        found.setdefault(plugin, [])
    return found or {None: []}


def _misfits(trials: Trials, zone: str | None = None) -> int:
    """How badly an idle limit fits this reading of the uses; with a zone, how badly the best of all timers does."""
    counted = trials.where(trials.counts)
    unknown = int((trials.failed & np.isnan(trials.idle)).sum())
    if counted.failed.all() or not counted.failed.any():
        return int(trials.failed.sum())
    fits = fit_all(counted, zone).values() if zone else [fit_limit("idle_timeout", counted)]
    return unknown + min(one.fit.unexplained + one.fit.contradicted for one in fits)


def _readings(line: Line, edits: Times, zone: str) -> tuple[list[Trials], Connection]:
    """The best accounts of the uses, and the connection as far as it is known before any cause is weighed."""
    activity, dead = line.activity, line.dead
    options = [activity.of_poller()] if line.plugin == "input" else activity.readings(line.plugin, edits)
    edits_doubt = None
    if any("edits" in uses.sources for uses in options):
        reach = 2 * activity.period + EDIT_DELAY_SECONDS
        edits_doubt = doubt_about(edits, np.array([episode.time for episode in dead]), reach)
        if edits_doubt and edits_doubt.could_hide_damage:
            options = activity.readings(line.plugin, NO_TIMES)
    errors = np.array([one.time for one in line.failed_otherwise])
    if not dead:
        options = [max(options, key=lambda uses: len(uses.times))]
    options = [options[0], *(one for one in options[1:] if accounts_for(one, dead, activity))]
    readings = [build_trials(activity, uses, dead, errors, opens_at_start=bool(activity.period)) for uses in options]
    for one in readings:  # such a success may be a retry, on a new connection
        after_doubt = overlaps(one.time - np.nan_to_num(one.idle), one.time + 0.001, np.column_stack([line.doubts] * 2))
        one.counts[after_doubt & ~one.failed] = False
    misfits = [_misfits(one, zone) for one in readings] if len(readings) > 1 else [0]
    best = [index for index, count in enumerate(misfits) if count == min(misfits)]
    first = readings[best[0]]
    successes = int((~first.failed).sum())
    clean = successes > 0 and not (dead or len(errors) or len(line.doubts))
    base = Connection(line.name, len(dead), successes, options[best[0]].sources, "none" if clean else "undetermined")
    return [readings[index] for index in best], replace(base, edits_doubt=edits_doubt)


def _judge(line: Line, server: ServerLog, edits: Times, case: Case) -> tuple[Connection, list[Failure]]:
    readings, base = _readings(line, edits, case.timezone)
    dead, plain = line.dead, readings[0]
    idle = plain.idle[plain.failed]
    size = pool_size(plain)
    if size > 1 and (misfits := _misfits(plain)) > max(2, len(dead) / 20):
        pooled = as_pool(plain, size, np.array([one.stated_idle is not None for one in dead]))
        if _misfits(pooled) < misfits / 2:
            readings, base = [pooled], replace(base, pool_size=size)
    gaps = readings[0].idle[readings[0].failed]

    failures, timeouts, disagree, within = [], [], False, 0
    for episode, shown, gap in zip(dead, idle, gaps, strict=True):
        last_use = None if np.isnan(gap) else episode.time - gap
        closed_by, closed_at = server.ending(episode.connection_id, last_use, episode.time)
        if last_use is not None and closed_by == "idle_timeout":
            timeouts.append(closed_at - last_use)
        elif last_use is not None and closed_by is None:
            disagree |= server.closed_out_of_order(episode.connection_id, last_use, episode.time)
        within += closed_by != "restart" and server.first <= episode.time and (last_use or episode.time) <= server.last
        failures.append(
            Failure(
                time=_moment(episode.time, case),
                idle_seconds=None if np.isnan(shown) else round(float(shown), 3),
                key=episode.key,
                closed_by=closed_by,
                connection=line.name,
                parameter=episode.parameter,
                in_poller=line.plugin == "input",
                cached_repeats=max(episode.events - 1, 0),
                file=episode.file,
                line=episode.line,
            )
        )
    # A restart explains its failure, which then says nothing of any timer.
    for reading in readings:
        reading.counts[reading.failed] &= np.array([one.closed_by != "restart" for one in failures], dtype=bool)
    word = ServerWord(sum(one.closed_by == "idle_timeout" for one in failures), within, timeouts, disagree)
    timers = (*(KnownTimer(one.name, one.seconds) for one in case.timers), *KNOWN_TIMERS)
    base = replace(base, covered=_periods(line.covered, case))
    if failures and all(one.closed_by == "restart" for one in failures):
        return replace(base, cause="unrelated"), failures
    verdict = weigh(base, readings, word, timers, line.activity.period, case.zone)
    if base.edits_doubt and "edits" in base.successes_from:
        verdict = _without_missing_edits(verdict, timers)
    return verdict, failures


def _without_missing_edits(verdict: Connection, timers: Sequence[KnownTimer]) -> Connection:
    """With edits missing, every gap may have been shorter than it looks. That bounds the cut-off only from above."""
    if verdict.cutoff_seconds:
        high = verdict.cutoff_seconds[1]
        suspects = tuple(timer for timer in timers if timer.seconds <= high)
        return replace(verdict, cutoff_seconds=(0, high), suspects=suspects)
    if verdict.cause in ("idle_timeout", "undetermined"):
        return verdict
    rivals: list[Cause] = [verdict.cause, *verdict.also_possible, "idle_timeout"]
    return replace(verdict, cause="undetermined", also_possible=tuple(dict.fromkeys(rivals)), stopped_after=None)


def _moment(seconds: float, case: Case) -> datetime:
    return datetime.fromtimestamp(round(seconds, 3), case.zone)


def _periods(spans: Times, case: Case) -> tuple[Period, ...]:
    return tuple(Period(_moment(start, case), _moment(end, case)) for start, end in spans.tolist())
