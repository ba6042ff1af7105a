"""Finds the records in the JSON that log services export, and flattens each into one row."""

from collections.abc import Iterator
from typing import Any


def _records_in(document: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield the records in one JSON document. A document with no known wrapper is itself a record."""
    match document:
        case {"data": {"result": list(streams)}}:  # Loki's query API
            for stream in streams:
                for time, line, *_ in stream.get("values", ()):
                    yield {"timestamp": time, "line": line, "labels": stream.get("stream")}
        case {"data": list(events)}:  # Datadog's search API
            yield from (event.get("attributes", event) for event in events if isinstance(event, dict))
        case {"results": list(results)}:  # the results of a Splunk job
            yield from (result for result in results if isinstance(result, dict))
        case {"preview": True}:  # Splunk sends these results again when they are final
            pass
        case {"result": dict(result)} if "_time" in result:  # Splunk's export
            yield result
        case {"lastrow": True}:
            pass
        case _:
            yield document


def _flattened(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in record.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def flat_records(documents: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return the records in these documents. A nested field gets a dotted name, such as `http.status_code`."""
    return [dict(_flattened(record)) for document in documents for record in _records_in(document)]


def is_partial(last_document: dict[str, Any]) -> bool:
    """Return whether an export says that it lacks records: Datadog's has a further page, or its search timed out."""
    match last_document:
        case {"data": list(), "meta": {"page": {"after": str()}} | {"status": "timeout"}}:
            return True
    return False
