"""Writes one list of requests as the files that different programs and services would."""

import csv
import io
import json
from dataclasses import dataclass
from datetime import UTC, datetime


@dataclass
class Request:
    time: float  # its start
    status: int = 200
    path: str = "/orders/7"
    seconds: float = 0.04
    size: int = 900
    address: str = "10.1.0.1"
    agent: str = "Mozilla/5.0"
    error: str = ""  # what the application logs during it
    warning: str = ""

    @property
    def end(self):
        return self.time + self.seconds


def _at(seconds, layout):
    return datetime.fromtimestamp(seconds, UTC).strftime(layout)


def iso(seconds):
    return _at(seconds, "%FT%T.%f")[:-3] + "Z"


def _lines(lines):
    return "".join(f"{line}\n" for line in lines)


def _in_order(requests):
    return sorted(requests, key=lambda one: one.end)


def _application_log(requests):
    """The application's own lines, in a file beside the access log."""
    said = [one for one in _in_order(requests) if one.error or one.warning]
    lines = (f"{iso(one.end)} {'ERROR' if one.error else 'WARNING'} {one.error or one.warning}" for one in said)
    return {"application.log": _lines(lines)} if said else {}


def nginx_line(one):
    time = _at(one.end, "%d/%b/%Y:%T +0000")
    answer = f'{one.status} {one.size} "-" "{one.agent}" {one.seconds:.3f}'
    return f'{one.address} - - [{time}] "GET {one.path} HTTP/1.1" {answer}'


def nginx(requests):
    return {"access.log": _lines(map(nginx_line, _in_order(requests)))} | _application_log(requests)


def apache(requests):
    lines = (
        f'{one.address} - - [{_at(one.time, "%d/%b/%Y:%T +0000")}] "GET {one.path} HTTP/1.1" {one.status} {one.size} '
        f'"-" "{one.agent}" {round(one.seconds * 1e6)}'
        for one in _in_order(requests)
    )
    return {"access.log": _lines(lines)} | _application_log(requests)


def haproxy(requests):
    lines = (
        f"{iso(one.end)} lb haproxy[9]: {one.address}:4711 [{_at(one.time, '%d/%b/%Y:%T.%f')[:-3]}] web shop/one "
        f'0/0/0/1/{round(one.seconds * 1000)} {one.status} {one.size} - - ---- 1/1/0/0/0 0/0 "GET {one.path} HTTP/1.1"'
        for one in _in_order(requests)
    )
    return {"haproxy.log": _lines(lines)} | _application_log(requests)


def _records(requests):
    for one in _in_order(requests):
        if one.error or one.warning:
            yield {"time": iso(one.end), "level": "error" if one.error else "warn", "msg": one.error or one.warning}
        yield {
            **{"time": iso(one.end), "level": "info", "msg": "request", "method": "GET", "path": one.path},
            **{"status": one.status, "duration_ms": round(one.seconds * 1000), "bytes": one.size},
            **{"ip": one.address, "user_agent": one.agent},
        }


def json_lines(requests):
    return {"service.log": _lines(map(json.dumps, _records(requests)))}


def logfmt(requests):
    pairs = ((f"{name}={json.dumps(value)}" for name, value in record.items()) for record in _records(requests))
    return {"service.log": _lines(map(" ".join, pairs))}


def table(requests):
    text = io.StringIO()
    rows = csv.writer(text)
    rows.writerow(("time", "status", "path", "duration_ms", "bytes", "client_ip", "user_agent", "error"))
    rows.writerows(
        (
            iso(one.time),
            one.status,
            one.path,
            round(one.seconds * 1000),
            one.size,
            one.address,
            one.agent,
            one.error or one.warning,
        )
        for one in requests
    )
    return {"requests.csv": text.getvalue()}


def datadog(requests):
    lines = [(one.end, nginx_line(one)) for one in requests]
    lines += [
        (one.end, f"ERROR {one.error}" if one.error else f"WARNING {one.warning}")
        for one in requests
        if one.error or one.warning
    ]
    events = [
        {"type": "log", "attributes": {"timestamp": iso(time), "service": "shop", "status": "info", "message": line}}
        for time, line in sorted(lines, reverse=True)
    ]
    return {"export.json": json.dumps({"data": events, "meta": {"status": "done"}})}


def _span(one):
    values = {"http.response.status_code": one.status, "url.path": one.path, "http.response.body.size": one.size}
    values |= {"http.request.method": "GET", "client.address": one.address, "user_agent.original": one.agent}
    return {
        **{"name": "GET", "kind": 2, "status": {"code": 2, "message": one.error} if one.status >= 500 else {}},
        **{"startTimeUnixNano": str(round(one.time * 1e9)), "endTimeUnixNano": str(round(one.end * 1e9))},
        "attributes": [{"key": name, "value": {"stringValue": str(value)}} for name, value in values.items()],
    }


def traces(requests):
    """Traces hold no warnings."""
    resource = {"attributes": [{"key": "service.name", "value": {"stringValue": "shop"}}]}
    batches = (requests[start : start + 100] for start in range(0, len(requests), 100))
    spans = ({"resource": resource, "scopeSpans": [{"spans": list(map(_span, batch))}]} for batch in batches)
    return {"traces.jsonl": _lines(json.dumps({"resourceSpans": [own]}) for own in spans)}


FORMATS = {form.__name__: form for form in (nginx, apache, haproxy, json_lines, logfmt, table, datadog, traces)}


def saved(files, folder):
    """Write the files, and return their paths."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text)
    return [str(folder / name) for name in files]
