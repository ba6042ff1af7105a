"""Finds an index's request fields, and builds the queries on them."""

import re
from dataclasses import dataclass
from typing import Any

from idlegap.core.case import LogFields
from idlegap.io.index.client import SearchIndex
from idlegap.logs.routes import PROBE_CALLERS, PROBE_NAMES, STATIC_SUFFIXES

Query = dict[str, Any]
METHOD, AGENT, START = "http.request.method", "user_agent.original", "event.start"
SIZE, ADDRESS, _OTHER_PATH = "http.response.body.bytes", "source.address", "url.original"


def all_of(*queries: Query) -> Query:
    return {"bool": {"filter": list(queries)}}


def any_of(*queries: Query) -> Query:
    return {"bool": {"should": list(queries), "minimum_should_match": 1}} if queries else {"match_none": {}}


def none_of(*queries: Query) -> Query:
    return {"bool": {"must_not": list(queries)}}


@dataclass(frozen=True)
class RequestFields:
    """The names under which an index can search and count each part of a request. None where it cannot."""

    time: str
    status: str
    path: str | None
    duration: str | None
    host: str | None
    service: str | None
    agent: str | None
    size: str | None

    @property
    def is_a_request(self) -> Query:
        """A document with a status; or with a method and a duration, as an unanswered request has."""
        has_ended = (
            all_of({"exists": {"field": METHOD}}, {"exists": {"field": self.duration}}) if self.duration else any_of()
        )
        return any_of({"exists": {"field": self.status}}, has_ended)

    def has_status(self, *statuses: int) -> Query:
        return {"terms": {self.status: statuses}}

    def is_slower(self, seconds: float) -> Query:
        return {"range": {self.duration: {"gte": seconds * 1e9}}} if self.duration else any_of()

    def is_shorter(self, size: float) -> Query:
        return {"range": {self.size: {"lt": size}}} if self.size else any_of()

    @property
    def is_a_probe(self) -> Query:
        """A health check or a static file, as `routes.py` has it."""
        paths = (
            f".*/_{{0,2}}({'|'.join(PROBE_NAMES)})_{{0,2}}([/?].*)?",
            rf".*\.({'|'.join(STATIC_SUFFIXES)})(\?.*)?",
            r"/(status|up|static/.*|assets/.*)(\?.*)?",
        )
        by_path = [{"regexp": {self.path: {"value": path, "case_insensitive": True}}} for path in paths if self.path]
        return any_of(*by_path, *({"wildcard": {self.agent: f"*{caller}*"}} for caller in PROBE_CALLERS if self.agent))

    def is_on(self, *routes: str) -> Query:
        """A request on any of these routes, as `routes.py` gives them."""
        if self.path is None:
            return all_of() if routes else any_of()
        # A route holds only letters, digits, slashes and underscores, none of which is special in a pattern.
        patterns = (f"{route}([^A-Za-z_].*)?" for route in routes if re.fullmatch(r"[\w/]+", route))
        return any_of(*({"regexp": {self.path: pattern}} for pattern in patterns))


def request_fields(index: SearchIndex, names: LogFields) -> RequestFields | None:
    """Return the index's request fields, or None if it has no status that can be counted."""
    wanted = (names.time, names.status, names.path, _OTHER_PATH, names.duration, names.host, names.service, AGENT, SIZE)
    countable = index.countable_fields([*wanted, *(f"{name}.keyword" for name in wanted)])

    def usable(*choices: str) -> str | None:
        return next((name for choice in choices for name in (choice, f"{choice}.keyword") if name in countable), None)

    status = usable(names.status)
    if status is None or names.time not in countable:
        return None
    others = (usable(name) for name in (names.duration, names.host, names.service, AGENT, SIZE))
    return RequestFields(names.time, status, usable(names.path, _OTHER_PATH), *others)
