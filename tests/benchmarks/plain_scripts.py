"""How an analyst would find a log's failures and their gaps without idlegap. Each prints how many failed.

Run: python -m tests.benchmarks.plain_scripts KIND FOLDER
"""

import gzip
import json
import re
import sys
from pathlib import Path

import pandas as pd

ACCESS = re.compile(r'\S+ \S+ \S+ \[([^\]]+)\] "[^"]*" (\d{3}) ')
ACCESS_TIME = {"format": "%d/%b/%Y:%H:%M:%S %z"}


def _lines(folder, pattern="*"):
    for path in sorted(folder.glob(pattern)):
        with gzip.open(path, "rt") if path.suffix == ".gz" else path.open() as file:
            yield from file


def _failures(rows, **layout):
    frame = pd.DataFrame(rows, columns=["time", "status"])
    frame["time"] = pd.to_datetime(frame["time"], utc=True, **layout)
    frame = frame.sort_values("time")
    frame["gap"] = frame["time"].diff()
    return len(frame[frame["status"].astype(int) >= 500])


def _of_access_lines(lines):
    return _failures([found.groups() for line in lines if (found := ACCESS.match(line))], **ACCESS_TIME)


def nginx(folder):
    return _of_access_lines(_lines(folder, "access.log"))


def hosts(folder):
    return sum(_of_access_lines(_lines(folder, path.name)) for path in folder.iterdir())


def tracebacks(folder):
    errors = pd.Series([line for line in _lines(folder, "error.log") if re.match(r"[\w.]+Error", line)])
    assert len(errors.value_counts()) > 1
    return nginx(folder)


def docker_gzip(folder):
    return _of_access_lines(json.loads(line)["log"] for line in _lines(folder))


def datadog_csv(folder):
    return _of_access_lines(pd.read_csv(folder / "extract.csv")["Content"])


def pino(folder):
    records = map(json.loads, _lines(folder))
    return _failures([(one["time"], one["res"]["statusCode"]) for one in records if "res" in one], unit="ms")


def structlog(folder):
    records = map(json.loads, _lines(folder))
    return _failures([(one["timestamp"], one["code"]) for one in records if "code" in one], format="ISO8601")


def rails(folder):
    completed = re.compile(r"\[(\S+) #.*Completed (\d{3})")
    rows = [found.groups() for line in _lines(folder) if (found := completed.search(line))]
    return _failures(rows, format="ISO8601")


def haproxy(folder):
    request = re.compile(r"(\S+) .*?/\d+ (\d{3}) ")
    return _failures(
        [found.groups() for line in _lines(folder, "haproxy.log") if (found := request.match(line))], format="ISO8601"
    )


def logfmt(folder):
    request = re.compile(r'time="([^"]+)".* status=(\d{3})')
    return _failures([found.groups() for line in _lines(folder) if (found := request.match(line))], format="ISO8601")


def table(folder):
    return _failures(pd.read_csv(folder / "requests.csv")[["time", "status"]], format="ISO8601")


def parquet(folder):
    return _failures(pd.read_parquet(folder / "requests.parquet")[["time", "status"]])


def accents(folder):
    return _failures([(one["time"], one["status"]) for one in map(json.loads, _lines(folder))], format="ISO8601")


def splunk_json(folder):
    return _of_access_lines(json.loads(line)["result"]["_raw"] for line in _lines(folder))


def traces(folder):
    rows = []
    for line in _lines(folder):
        for resource in json.loads(line)["resourceSpans"]:
            for span in (span for scope in resource["scopeSpans"] for span in scope["spans"]):
                values = {one["key"]: one["value"] for one in span["attributes"]}
                rows.append((int(span["startTimeUnixNano"]), values["http.response.status_code"]["stringValue"]))
    return _failures(rows, unit="ns")


def compare(folder):
    both = pd.read_csv(folder / "old.csv").merge(pd.read_csv(folder / "new.csv"), on="id", suffixes=("", "_new"))
    names = [name for name in both.columns if f"{name}_new" in both.columns]
    differs = [(both[name] != both[f"{name}_new"]) & both[name].notna() for name in names]
    return int(pd.concat(differs, axis=1).any(axis=1).sum())


def review(folder):
    words = re.compile(r"create_engine|pool_recycle|CONN_MAX_AGE|maxLifetime|jdbc_streaming|wait_timeout")
    return sum(bool(words.search(path.read_text())) for path in folder.rglob("*.*"))


if __name__ == "__main__":
    print(globals()[sys.argv[1]](Path(sys.argv[2])))
