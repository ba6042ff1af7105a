"""Simulated services with ordinary traffic: several hosts, bots, hangs, people who leave, and missing data."""

import random
from dataclasses import dataclass, replace
from itertools import pairwise

import polars as pl

from tests.support.services import DAY, HOUR, KINDS, START, Service, drawn, simulate

ROUTES = ("/", "/orders", "/basket")
NO_FAULT = {"idle_limit": None, "age_limit": None, "cut": None, "window": None, "outages": None}
NO_FAULT |= {"random_cuts": 0, "overload_share": 0}


@dataclass(frozen=True)
class Traffic:
    """Times are seconds after START."""

    service: Service
    healthy_hosts: int = 0
    bots_a_day: int = 0  # they are redirected or refused, and reach no connection
    plain_pages_a_day: int = 0  # served with no connection
    redirect_share: float = 0  # of real uses, that end in a 302 or a 404
    symptom: str = "error"  # or "unanswered", or "slow"
    leaver_share: float = 0
    slow_share: float = 0
    race: tuple[float, float] | None = None  # the server's timeout, and how long the race lasts
    broken_route: tuple[float, float] | None = None  # from when, until when
    weekday_deploys: bool = False
    missing: tuple[float, float] | None = None
    sample_rate: float | None = None


def _row(time, status=200, path="/", seconds=0.04, host="web-1", worker=0):
    return {"time": time, "status": status, "path": path, "duration_s": seconds, "host": host, "worker": worker}


def _of_host(traffic, run, host, chance):
    on_failure = {"error": (500, 0.04), "unanswered": (499, chance.choice((15, 30, 60))), "slow": (200, 10)}
    for time, failed, worker in zip(run.times, run.failed, run.workers, strict=True):
        status, seconds = 200, round(chance.lognormvariate(-3.2, 0.5), 3)
        if failed:
            status, seconds = on_failure[traffic.symptom]
        elif chance.random() < traffic.leaver_share:
            status = 499
        elif chance.random() < traffic.slow_share:
            seconds = chance.uniform(3, 15)
        elif chance.random() < traffic.redirect_share:
            status = chance.choice((302, 404))
        yield _row(time, status, chance.choice(ROUTES), seconds, host, worker * traffic.service.names_workers)


def _cause_other_trouble(traffic, rows, chance):
    deploys = [
        day * DAY + chance.uniform(10, 17) * HOUR for day in range(21) if day % 7 < 5 and traffic.weekday_deploys
    ]
    for before, row in pairwise(rows):
        since_start, gap = row["time"] - START, row["time"] - before["time"]
        is_in_a_race = traffic.race and 0 <= gap - traffic.race[0] < traffic.race[1]
        is_broken = traffic.broken_route and traffic.broken_route[0] <= since_start < traffic.broken_route[1]
        is_in_a_deploy = any(0 <= since_start - deploy < 900 for deploy in deploys)
        if is_in_a_race or is_in_a_deploy or (is_broken and row["path"] == "/orders"):
            row["status"] = 502


def _without_a_connection(traffic, hosts, chance):
    service = traffic.service
    for count, statuses, paths in (
        (traffic.bots_a_day, (301, 302, 400, 401), ROUTES),
        (traffic.plain_pages_a_day, (200,), ("/about",)),
    ):
        for _ in range(round(count * service.seconds / DAY)):
            time = START + round(chance.uniform(0, service.seconds), 0 if service.whole_seconds else 3)
            worker = chance.randrange(service.workers) * service.names_workers
            yield _row(time, chance.choice(statuses), chance.choice(paths), 0.001, chance.choice(hosts), worker)


def requests_of(traffic):
    """Return the table of requests, and the true causes. The faulty host is web-1."""
    service, chance = traffic.service, random.Random(traffic.service.seed)
    run, hosts = simulate(service), [f"web-{number + 1}" for number in range(traffic.healthy_hosts + 1)]
    rows = list(_of_host(traffic, run, hosts[0], chance))
    _cause_other_trouble(traffic, rows, chance)
    other_failures = sum(row["status"] == 502 for row in rows)
    for host in hosts[1:]:
        healthy = replace(service, seed=chance.getrandbits(32), stray_share=min(service.stray_share, 0.002), **NO_FAULT)
        rows += _of_host(traffic, simulate(healthy), host, chance)
    rows += _without_a_connection(traffic, hosts, chance)
    if traffic.missing:
        rows = [row for row in rows if not traffic.missing[0] <= row["time"] - START < traffic.missing[1]]
    if traffic.sample_rate:
        rows = [row for row in rows if row["status"] >= 500 or chance.random() < traffic.sample_rate]
        rows = [row | {"sample_rate": 1.0 if row["status"] >= 500 else traffic.sample_rate} for row in rows]
    table = pl.DataFrame(rows, infer_schema_length=None).sort("time", maintain_order=True)
    table = table.with_columns(pl.from_epoch((pl.col("time") * 1000).round().cast(pl.Int64), "ms"))
    if traffic.race and other_failures >= 3:  # as for any timer
        return table, ["idle_timeout"]
    if traffic.symptom in ("slow", "unanswered") and run.causes == ["unrelated"]:  # these count only on a timer
        return table, ["none"]
    return table, run.causes if any(run.failed) or other_failures else ["none"]


def _bots(chance):
    return {"bots_a_day": chance.randint(10, 150), "redirect_share": chance.choice((0, 0.1))}


def _people(chance):
    return {"leaver_share": chance.uniform(0, 0.03), "slow_share": chance.uniform(0, 0.02)}


def _hosts(chance):
    return {"healthy_hosts": chance.randint(1, 3)}


def _plain_pages(chance):
    return {"plain_pages_a_day": chance.randint(20, 300)}


def _days_missing(chance):
    start = chance.uniform(2, 12) * DAY
    return {"missing": (start, start + chance.uniform(4, 7) * DAY)}


def _many_workers(service, chance):
    visits = chance.uniform(100, 250)
    changes = {"workers": chance.choice((4, 8, 16)), "pool": 1, "names_workers": False, "office_hours": False}
    limit = chance.choice((600, 1800, 2700, HOUR))
    return Traffic(
        replace(service, visits_a_day=visits, attempts_a_visit=1.5, seconds=10 * DAY, idle_limit=limit, **changes)
    )


def _race(service, chance):
    changes = {
        "seconds": DAY / 2,
        "visits_a_day": 8000,
        "attempts_a_visit": 1,
        "pace_seconds": 3,
        "office_hours": False,
    }
    busy = replace(service, whole_seconds=False, names_workers=False, stray_share=chance.choice((0, 0.001)), **changes)
    return Traffic(replace(busy, **NO_FAULT), race=(chance.choice((2, 5, 5, 7.5, 20)), chance.uniform(0.04, 0.15)))


def _healthy(service):
    return replace(service, stray_share=0, **NO_FAULT)


def _broken_route(service, chance):
    start = chance.choice((0, chance.uniform(0, 18) * DAY))
    return Traffic(_healthy(service), broken_route=(start, start + chance.uniform(1, 3) * DAY))


def _deploys(service, chance):
    busy = replace(_healthy(service), visits_a_day=200, attempts_a_visit=2, office_hours=False)
    return Traffic(busy, weekday_deploys=True)


def _mixture(chance, seed):
    trouble = chance.choice(list(KINDS))
    settings = {}
    for feature in chance.sample((_bots, _people, _hosts, _plain_pages, _days_missing), chance.randint(2, 3)):
        settings |= feature(chance)
    if trouble in ("idle timeout", "nightly job"):
        settings["symptom"] = chance.choice(("error", "unanswered", "slow"))
    return Traffic(drawn(trouble, seed), **settings)


# Each kind of traffic. It is given a service with an idle timeout, and changes what it needs to.
TRAFFIC_KINDS = {
    "one bad host": lambda service, chance: Traffic(service, **_hosts(chance)),
    "bots": lambda service, chance: Traffic(service, **_bots(chance)),
    "pages that need no connection": lambda service, chance: Traffic(service, **_plain_pages(chance)),
    "many workers": _many_workers,
    "callers give up": lambda service, chance: Traffic(service, symptom="unanswered", **_people(chance)),
    "slow first request": lambda service, chance: Traffic(service, symptom="slow", **_people(chance)),
    "keep-alive race": _race,
    "timeout and a job, in office hours": lambda service, chance: Traffic(
        replace(service, office_hours=True, idle_limit=4 * HOUR, cut=(DAY, 13 * HOUR))
    ),
    "one broken route": _broken_route,
    "deploys on weekdays": _deploys,
    "sampled successes": lambda service, chance: Traffic(service, sample_rate=0.1),
    "healthy, with bots and slow pages": lambda service, chance: Traffic(
        _healthy(service), **_bots(chance), **_people(chance), **_hosts(chance)
    ),
    "healthy, with days missing": lambda service, chance: Traffic(_healthy(service), **_days_missing(chance)),
    "mixtures": lambda service, chance: _mixture(chance, service.seed),
}


def drawn_traffic(kind, seed):
    """Traffic of one kind, with everything else drawn at random. A kind from `KINDS` has tidy traffic."""
    if kind in KINDS:
        return Traffic(drawn(kind, seed))
    return TRAFFIC_KINDS[kind](drawn("idle timeout", f"{kind} {seed}"), random.Random(f"traffic {kind} {seed}"))
