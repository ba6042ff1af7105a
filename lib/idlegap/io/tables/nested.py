"""Finds the records in the JSON that log services export, and flattens each into one row."""

from collections.abc import Iterator
from typing import Any

_WRAPPER_KEYS = {"data", "results", "preview", "result", "lastrow"}  # a test for these is far quicker than the `match`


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


def _flattened(record: dict[str, Any]) -> dict[str, Any]:
    if dict not in map(type, record.values()):
        return record
    flat: dict[str, Any] = {}
    for name, value in record.items():
        if isinstance(value, dict):
            flat |= {f"{name}.{inner}": its_value for inner, its_value in _flattened(value).items()}
        else:
            flat[name] = value
    return flat


def flat_records(documents: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return the records in these documents. A nested field gets a dotted name, such as `http.status_code`."""
    records: list[dict[str, Any]] = []
    for document in documents:
        records += [document] if _WRAPPER_KEYS.isdisjoint(document) else _records_in(document)
    return [_flattened(record) for record in records]


def is_partial(last_document: dict[str, Any]) -> bool:
    """Return whether an export says that it lacks records: Datadog's has a further page, or its search timed out."""
    match last_document:
        case {"data": list(), "meta": {"page": {"after": str()}} | {"status": "timeout"}}:
            return True
    return False
