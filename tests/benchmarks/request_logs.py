"""One simulated service's requests, in each kind of log. Each writer takes a folder and the requests."""

import csv
import gzip
import json
import random
from dataclasses import replace
from datetime import UTC, datetime

import pandas as pd

from tests.support import formats
from tests.support.formats import Request, iso, nginx_line

IDLE_LIMIT = 350
GONE = 'pymysql.err.OperationalError: (2006, "MySQL server has gone away")'
UNRELATED = ("KeyError: 'sku'", "ValueError: bad date", "ZeroDivisionError: division by zero", "TypeError: no len()")
PAGES = ("/products/", "/orders/", "/api/v1/stock/", "/search?q=", "/basket/")


def requests(count, seed, per_second=4.0, pause_share=0.0002):
    """Busy spells, with a pause between them. The first request after a long pause fails."""
    chance, now, gap = random.Random(seed), 1_767_571_200.0, 0
    for _ in range(count):
        has_failed, page = gap > IDLE_LIMIT, chance.randrange(len(PAGES))
        yield Request(
            time=now,
            status=500 if has_failed else 200,
            path=f"{PAGES[page]}{chance.randrange(99999)}",
            seconds=round(chance.lognormvariate(-3.2, 0.4), 3),
            size=round(2000 * (page + 1) * chance.uniform(0.8, 1.2)),
            address=f"192.0.2.{chance.randrange(255)}",
            agent="Mozilla/5.0 (X11; Linux x86_64) Gecko/20100101 Firefox/128.0",
            error=GONE if has_failed else "",
        )
        gap = chance.uniform(30, 900) if chance.random() < pause_share else chance.expovariate(per_second)
        now += gap


def _write(path, lines):
    with gzip.open(path, "wt", compresslevel=1) if path.suffix == ".gz" else path.open("w") as file:
        file.writelines(f"{line}\n" for line in lines)


def _compact(record):
    return json.dumps(record, separators=(",", ":"))


def pino(folder, made):
    def lines(number, one):
        head = {"level": 30, "time": int(one.time * 1000), "pid": 7, "hostname": "web", "reqId": f"req-{number:x}"}
        request = {"method": "GET", "url": one.path, "remoteAddress": one.address}
        yield head | {"req": request, "msg": "incoming request"}
        end = head | {"time": int(one.end * 1000)}
        if one.error:
            yield end | {"level": 50, "err": {"message": "Connection terminated unexpectedly"}, "msg": "failed"}
        yield end | {"res": {"statusCode": one.status}, "responseTime": one.seconds * 1000, "msg": "request completed"}

    _write(folder / "app.log", (_compact(line) for pair in enumerate(made) for line in lines(*pair)))


def structlog(folder, made):
    def lines(number, one):
        both = {"request": f"GET {one.path}", "request_id": f"{number:032x}", "ip": one.address, "level": "info"}
        yield both | {"event": "request_started", "user_agent": one.agent, "timestamp": iso(one.time)}
        if one.error:
            yield both | {
                "event": "request_failed",
                "code": 500,
                "exception": one.error,
                "level": "error",
                "timestamp": iso(one.end),
            }
        else:
            yield both | {"event": "request_finished", "code": one.status, "timestamp": iso(one.end)}

    _write(folder / "app.log", (json.dumps(line) for pair in enumerate(made) for line in lines(*pair)))


def rails(folder, made):
    def lines(number, one):
        start, end = (f"I, [{iso(time)[:-1]}000 #7]  INFO -- : [{number:032x}]" for time in (one.time, one.end))
        yield f'{start} Started GET "{one.path}" for {one.address} at {datetime.fromtimestamp(one.time, UTC):%F %T %z}'
        yield f"{start} Processing by ShopController#show as HTML"
        outcome = "500 Internal Server Error" if one.error else "200 OK"
        yield f"{end} Completed {outcome} in {round(one.seconds * 1000)}ms (ActiveRecord: 2.1ms | Allocations: 900)"
        if one.error:
            yield f"F{end[1:].replace(' INFO', 'FATAL')} Mysql2::Error::ConnectionError (MySQL server has gone away):"

    _write(folder / "production.log", (line for pair in enumerate(made) for line in lines(*pair)))


def docker_gzip(folder, made):
    lines = (_compact({"log": nginx_line(one) + "\n", "stream": "stdout", "time": iso(one.end)}) for one in made)
    _write(folder / "web-json.log.gz", lines)


def tracebacks(folder, made):
    """A tenth of the requests end in an error that keeps to no timer."""
    chance, made = random.Random(0), list(made)
    for one in made:
        if not one.error and chance.random() < 0.1:
            one.status, one.error = 500, chance.choice(UNRELATED)
    frames = "".join(f'  File "/srv/shop/views.py", line {line}, in view\n    step()\n' for line in range(4))
    errors = (
        f"{iso(one.end)} ERROR app: Exception\nTraceback (most recent call last):\n{frames}{one.error}"
        for one in made
        if one.error
    )
    _write(folder / "access.log", map(nginx_line, made))
    _write(folder / "error.log", errors)


def datadog_csv(folder, made):
    with (folder / "extract.csv").open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(("Date", "Host", "Service", "Content"))
        rows.writerows((iso(one.end), "web-1", "shop", nginx_line(one)) for one in made)


def hosts(folder, made):
    """200 hosts, each with a share of the requests and pauses of its own."""
    count = sum(1 for _ in made) // 400
    for host in range(200):
        own = (replace(one, time=one.time + host) for one in requests(count, host, 0.1, 0.005))
        _write(folder / f"web-{host}.log", map(nginx_line, own))


def accents(folder, made):
    """A Brazilian shop's JSON log, with an accented letter in every line."""

    def line(one):
        fields = {"time": iso(one.end), "msg": "requisição concluída", "method": "GET", "path": one.path}
        return json.dumps(fields | {"status": one.status, "duration_ms": round(one.seconds * 1000)}, ensure_ascii=False)

    _write(folder / "app.log", map(line, made))


def _attempts(made):
    rows = ((round(one.time * 1000), one.status, one.path, round(one.seconds * 1000)) for one in made)
    frame = pd.DataFrame(rows, columns=["time", "status", "path", "duration_ms"])
    return frame.assign(time=pd.to_datetime(frame["time"], unit="ms", utc=True))


def parquet(folder, made):
    _attempts(made).to_parquet(folder / "requests.parquet")


def splunk_json(folder, made):
    results = ({"_raw": nginx_line(one), "_time": iso(one.end), "host": "web-1"} for one in made)
    _write(folder / "export.json", (_compact({"preview": False, "result": result}) for result in results))


def _as_in_the_tests(form):
    return lambda folder, made: formats.saved(form(list(made)), folder)


_OWN = (pino, structlog, rails, docker_gzip, tracebacks, datadog_csv, hosts, accents, parquet, splunk_json)
WRITERS = {writer.__name__: writer for writer in _OWN}
WRITERS |= {name: _as_in_the_tests(formats.FORMATS[name]) for name in ("nginx", "haproxy", "logfmt", "table", "traces")}
