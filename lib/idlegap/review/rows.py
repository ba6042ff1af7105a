"""Works out which fields a poller's rows have, and which of them reach the outputs, without any real values."""

from typing import Any

from idlegap.logstash.pipeline import UNKNOWN
from idlegap.logstash.replay.events import NotKnownError
from idlegap.logstash.replay.replay import Replay, Write, events_of
from idlegap.logstash.sync.facts import StatementFacts
from idlegap.logstash.sync.sync import Lookup, Poller, Sync


def field_names(poller: Poller, facts: StatementFacts) -> list[str] | None:
    """Return the names of the rows' fields as Logstash writes them, or None if only the database could tell."""
    if facts.columns:
        names = [column.original_name for column in facts.columns.values()]
    elif poller.query and not poller.query.is_star and not poller.obstacle:
        names = [column.alias_or_name or column.sql(poller.dialect) for column in poller.query.selects]
        # Other databases change the case of an unquoted name.
        if not poller.lowers_names and poller.dialect not in ("mysql", "tsql"):
            names += [variant for name in names for variant in (name.lower(), name.upper())]
    else:
        return None
    return [name.lower() for name in names] if poller.lowers_names else names


def _unknown_lookup_result(lookup: Lookup, values: dict[str, Any]) -> list[dict[str, Any]]:
    raise NotKnownError


def writes_of(sync: Sync, poller: Poller, facts: StatementFacts) -> list[Write]:
    """Replay one row of unknown values through the pipeline, and return what is sent to the outputs."""
    names = field_names(poller, facts)
    events = events_of(poller.plugin, [dict.fromkeys(names or (), UNKNOWN)], 0)
    events[0].may_have_more = names is None
    return list(Replay(poller.pipeline, sync.lookups, _unknown_lookup_result).writes(events, is_last=True))
