"""Finds the records in the JSON that log services export, and flattens each into one row."""

from typing import Any


def _records_in(document: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the records in one JSON document. A document with no known wrapper is itself a record."""
    data, results, result = document.get("data"), document.get("results"), document.get("result")
    if isinstance(data, dict) and isinstance(data.get("result"), list):  # Loki's query API
        return [
            {"timestamp": time, "line": line, "labels": stream.get("stream")}
            for stream in data["result"]
            for time, line, *_ in stream.get("values", ())
        ]
    if isinstance(data, list):  # Datadog's search API
        return [event.get("attributes", event) for event in data if isinstance(event, dict)]
    if isinstance(results, list):  # the results of a Splunk job
        return [result for result in results if isinstance(result, dict)]
    if document.get("preview") is True:  # Splunk sends these results again when they are final
        return []
    if isinstance(result, dict) and "_time" in result:  # Splunk's export
        return [result]
    return [] if document.get("lastrow") is True else [document]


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
    return [_flattened(record) for document in documents for record in _records_in(document)]


def is_partial(last_document: dict[str, Any]) -> bool:
    """Return whether an export says that it lacks records: Datadog's has a further page, or its search timed out."""
    match last_document:
        case {"data": list(), "meta": {"page": {"after": str()}} | {"status": "timeout"}}:
            return True
    return False
