"""Merges observations into episodes.

An episode is one thing that went wrong. The driver, the pool and the application may each log it. The later records
are echoes of the first.
"""

from bisect import bisect_left
from collections import defaultdict

import msgspec
import numpy as np
import polars as pl

from idlegap.core.timers import Subject
from idlegap.core.times import overlaps
from idlegap.logs.attempts import Ending
from idlegap.logs.observations import Kind
from idlegap.logs.parsing.error_text import template_of

LAYER_SECONDS = 1.0  # the layers of one program log a failure within this time
CACHE_SECONDS = 5.0  # how long jdbc_streaming keeps a result by default, even a failed one
UNKNOWN_LAYER_SECONDS = 2.0  # an unrecognised error this close to a known episode may be an echo of it
MOST_COMPARED = 50  # a row is compared with only this many recent episodes, so that a burst of errors stays fast
IN_USE_SECONDS = 5  # a connection that was idle for less than this is unlikely to have timed out
HANG_SECONDS = 60  # an event is stamped when it is polled, and its lookup may then hang until a socket timeout
_CLIENT_KINDS = (
    *(Kind.DEAD, Kind.FAILED, Kind.CLOSE_NOTICE, Kind.RECOVERED),
    *(Kind.LOOK_ALIKE, Kind.OVERSIZED, Kind.ERROR, Kind.VAGUE),
)
_UNSPECIFIC_KINDS = (Kind.VAGUE, Kind.FAILED)


class Episode(msgspec.Struct, gc=False):
    """One thing that went wrong, with the details from all its records. See `SCHEMA` for most of the fields."""

    kind: str
    time: float
    undated: bool | None
    client: str
    pipeline: str | None
    plugin: str | None
    key: str | None
    parameter: str | None
    connection_id: int | None
    thread: str | None
    stated_idle: float | None
    signature: str
    file: str
    line: int
    wording: int
    error: str | None
    template: str | None
    backend: str | None
    subject: Subject | None
    ending: Ending | None
    library: str | None
    echoes: frozenset[int] = frozenset()  # the `wording` of each record that was merged into this one
    events: int = 0  # Logstash events that carry the failure tag because of this episode
    may_be_an_echo: bool = False  # unrecognised and near a known episode; used only if a failed request lacks an error


_COLUMNS = Episode.__struct_fields__[:-3]  # the fields without defaults, which come from the observations
_IDENTITY = ("pipeline", "plugin", "key", "connection_id", "thread")


def without_copies(table: pl.DataFrame) -> pl.DataFrame:
    """Drop records that another file has too.

    Logs that share a record of a pipeline are treated as one client.
    """
    is_rare = pl.col("run").is_null()
    rare = table.filter(is_rare).sort("time", "line", maintain_order=True)
    if table["file"].n_unique() < 2:
        return pl.concat([table.filter(~is_rare), rare])
    same = ("time", "text")
    rare = rare.with_row_index()
    simultaneous = rare.filter(pl.col("time").is_duplicated()).with_columns(
        first=pl.col("client").first().over(same), nth=pl.int_range(pl.len()).over("file", *same)
    )
    copies = simultaneous.filter(~pl.struct(*same, "nth").is_first_distinct())
    rare = rare.join(copies, "index", "anti", maintain_order="left").drop("index")
    aliases = simultaneous.filter(pl.col("pipeline").is_not_null() & (pl.col("client") != pl.col("first")))
    merged = pl.concat([table.filter(~is_rare), rare])
    return merged.with_columns(pl.col("client").replace(dict(aliases.select("client", "first").iter_rows())))


def episodes_in(table: pl.DataFrame) -> list[Episode]:
    """Return one episode for each row, without merging any."""
    table = table.with_columns(template=template_of(pl.when(pl.col("kind") != Kind.DEAD).then("error")))
    return list(map(Episode, *(table[name].to_list() for name in _COLUMNS)))


def _episodes_of_kinds(table: pl.DataFrame, *kinds: Kind) -> list[Episode]:
    return episodes_in(table.filter(pl.col("kind").is_in(kinds)))


def _unrecognised(table: pl.DataFrame, episodes: list[Episode]) -> list[Episode]:
    """Return an episode for each unrecognised error.

    One that is close to a known episode is marked, because it is usually another layer's report of that episode.
    """
    unknown = table.filter(pl.col("kind") == Kind.UNRECOGNISED)
    times, known = unknown["time"].to_numpy(), np.array([episode.time for episode in episodes])
    near = np.column_stack([known - UNKNOWN_LAYER_SECONDS, known + UNKNOWN_LAYER_SECONDS])
    unrecognised = episodes_in(unknown)
    for episode, is_near in zip(unrecognised, overlaps(times, times, near).tolist(), strict=True):
        episode.may_be_an_echo = is_near
    return unrecognised


def find_episodes(table: pl.DataFrame) -> tuple[list[Episode], dict[str, str]]:
    """Return the episodes in time order, and aliases for clients.

    An alias maps a file of printed Logstash events to the client whose warnings those events match.
    """
    episodes: list[Episode] = []
    recent: dict[tuple[str, str | None], list[Episode]] = defaultdict(list)
    for row in _episodes_of_kinds(table, *_CLIENT_KINDS):
        near = recent[row.client, row.pipeline]
        near[:] = [episode for episode in near[-MOST_COMPARED:] if row.time - episode.time <= LAYER_SECONDS]
        earlier = next((episode for episode in near if _is_echo(row, episode)), None)
        if earlier:
            _merge_echo(earlier, row)
        else:
            near.append(row)
            episodes.append(row)
    episodes = _without_oversized_lookalikes(_without_repeated_notices(episodes))
    aliases = _attach_events(episodes, _episodes_of_kinds(table, Kind.TAGGED))
    return sorted([*episodes, *_unrecognised(table, episodes)], key=lambda episode: episode.time), aliases


def _is_echo(row: Episode, earlier: Episode) -> bool:
    """Return whether `row` is another layer's report of the `earlier` episode."""
    # A layer logs a failure once, so the same wording again is another failure.
    if row.wording == earlier.wording or row.wording in earlier.echoes:
        return False
    for name in _IDENTITY:
        value, earlier_value = getattr(row, name), getattr(earlier, name)
        if value is not None and earlier_value is not None and value != earlier_value:
            return False
    if earlier.kind == Kind.RECOVERED:
        return row.signature in ("bad connection", "pool invalidated", "output retried")
    if row.kind == Kind.RECOVERED:
        return False
    after_look_alike = earlier.kind == Kind.LOOK_ALIKE and row.kind == Kind.DEAD
    return (
        row.kind == earlier.kind
        or row.kind in _UNSPECIFIC_KINDS
        or earlier.kind in _UNSPECIFIC_KINDS
        or after_look_alike
    )


def _merge_echo(episode: Episode, row: Episode) -> None:
    """Merge an echo into its episode, keeping the more specific kind and filling in missing details."""
    episode.echoes |= {row.wording}
    if episode.kind in _UNSPECIFIC_KINDS and row.kind not in (Kind.VAGUE, episode.kind):
        for name in ("kind", "time", "signature", "line", "error", "template", "backend", "subject"):
            setattr(episode, name, getattr(row, name))
    for name in (*_IDENTITY, "parameter", "stated_idle", "ending", "library"):
        if getattr(episode, name) is None:
            setattr(episode, name, getattr(row, name))


def _without_repeated_notices(episodes: list[Episode]) -> list[Episode]:
    """Drop each close notice that is followed by an operation failing on the closed connection.

    Node reports a close when it happens and again when an operation meets it, and it must count only once.
    """
    kept, clients_with_failure = [], set()
    for episode in reversed(episodes):
        if episode.kind != Kind.CLOSE_NOTICE or episode.client not in clients_with_failure:
            kept.append(episode)
        if episode.signature == "closed state":
            clients_with_failure.add(episode.client)
        elif episode.kind == Kind.CLOSE_NOTICE:
            clients_with_failure.discard(episode.client)
    return kept[::-1]


def _without_oversized_lookalikes(episodes: list[Episode]) -> list[Episode]:
    """Drop dead connections that coincide with an oversized packet.

    To the client, a packet that the server refused looks just like a dead connection.
    """
    dead = [
        episode for episode in episodes if episode.kind == Kind.DEAD and (episode.stated_idle or 0) < IN_USE_SECONDS
    ]
    times = [episode.time for episode in dead]
    dropped: set[int] = set()
    for packet in (episode for episode in episodes if episode.kind == Kind.OVERSIZED):
        for episode in dead[bisect_left(times, packet.time - 1) : bisect_left(times, packet.time + 2)]:
            ids = {episode.connection_id, packet.connection_id} - {None}
            if len(ids) < 2 and id(episode) not in dropped:
                dropped.add(id(episode))
                break
    return [episode for episode in episodes if id(episode) not in dropped]


def _attach_events(episodes: list[Episode], events: list[Episode]) -> dict[str, str]:
    """Match each tagged event to a lookup's warning, and return the aliases of the events' clients.

    An event with no warning is appended to `episodes` as a dead connection. Further events for the same key within
    the cache's lifetime count as repeats.
    """
    warnings = [episode for episode in episodes if episode.plugin != "input" and (episode.pipeline or episode.plugin)]
    warnings.sort(key=lambda warning: warning.time)
    times = [warning.time for warning in warnings]
    aliases: dict[str, str] = {}
    unmatched: dict[tuple[str, str | None], Episode] = {}
    for event in events:
        earliest, latest = event.time - CACHE_SECONDS - 0.5, event.time + HANG_SECONDS
        near = warnings[bisect_left(times, earliest) : bisect_left(times, latest)]
        same_key = [warning for warning in near if warning.key == event.key and warning.key is not None]
        # The lookup's parameter need not be the product's key.
        unclaimed = [
            warning for warning in near if not warning.events and abs(warning.time - event.time) <= CACHE_SECONDS
        ]
        earlier = unmatched.get((event.client, event.key))
        if same_key or unclaimed:
            owner = min(same_key or unclaimed, key=lambda warning: abs(warning.time - event.time))
            owner.events += 1
            if event.key not in (None, owner.key):
                owner.key, owner.parameter = event.key, None
            aliases[event.client] = owner.client
        elif earlier and event.key is not None and event.time - earlier.time <= CACHE_SECONDS:
            earlier.events += 1
        else:
            event.kind, event.events = Kind.DEAD, 1
            unmatched[event.client, event.key] = event
            episodes.append(event)
    return aliases
