"""Simulated services whose fault is a token, a cache, a clock or a sleeping server, amid bots and people's mistakes."""

import random
from dataclasses import dataclass, replace
from itertools import pairwise

from tests.support.formats import Request
from tests.support.services import DAY, HOUR, KINDS, MINUTE, START, Service, simulate

PAGES = {"/orders/7": 900, "/products": 14_000, "/basket": 2200}  # with their usual sizes
TIMERS = ("idle timeout", "idle timeout", "nightly job", "age", "time window")
# How each symptom changes a request.
SYMPTOMS = {
    "401 or 403": lambda chance: {"status": chance.choice((401, 403)), "size": 30},
    "another 4xx": lambda chance: {"status": chance.choice((400, 404, 408, 409, 422, 429)), "size": 60},
    "redirect to the login": lambda chance: {"status": chance.choice((302, 307)), "size": 0},
    "empty answer": lambda chance: chance.choice(({"size": 21}, {"size": 0, "status": 204})),
    "warning": lambda chance: {"warning": "price list for store 12 came back empty, using defaults"},
    "error, and a 200": lambda chance: {"error": "RatesUnavailable: no rates for region 4"},
    "slow answer": lambda chance: {"seconds": chance.choice((0.9, 1.5, 4, 15))},
    "no answer": lambda chance: {"status": 499, "size": 0, "seconds": chance.choice((1, 5, 30))},
    "5xx with any error": lambda chance: chance.choice(
        (
            {"status": 500, "error": "OperationalError: (1045, \"Access denied for user 'shop'@'10.0.0.4'\")"},
            {"status": 503, "error": "ConnectionRefusedError: connect ECONNREFUSED 10.0.0.9:5432"},
            {"status": 500, "error": "KeyError: 'today'"},
            {"status": 504, "seconds": 30},
        )
    ),
}
OTHER_KINDS = ("midnight in UTC", "cached empty answer", "every nth use", "oddities at random", "healthy, with bots")


@dataclass(frozen=True)
class Simulated:
    requests: list[Request]
    causes: list[str]  # any of these is right
    idle_limit: float | None = None
    timezone: str = "UTC"


def _service(chance, **fault):
    return Service(
        seed=chance.getrandbits(32),
        seconds=14 * DAY,
        visits_a_day=chance.uniform(12, 40),
        office_hours=chance.random() < 0.4,
        attempts_a_visit=chance.choice((2, 4, 8)),
        pace_seconds=chance.choice((8, 20, 60)),
        workers=chance.choice((1, 1, 1, 2)),
        **fault,
    )


def _served(times, chance):
    """Each visit comes from one of the regular customers."""
    requests, address = [], ""
    for number, time in enumerate(times):
        if not number or time - times[number - 1] > 3 * MINUTE:
            address = f"198.51.100.{chance.randrange(40)}"
        path = chance.choice(list(PAGES))
        size, seconds = round(PAGES[path] * chance.uniform(0.85, 1.15)), round(chance.lognormvariate(-3.2, 0.4), 3)
        requests.append(Request(time, 200, path, seconds, size, address))
    return requests


def _bots(chance, seconds):
    """Bots that are refused at all hours, and a scanner that comes at the same time each night."""
    for _ in range(round(chance.uniform(5, 80) * seconds / DAY)):
        status, path = chance.choice((301, 400, 401, 401, 403, 404)), chance.choice(list(PAGES))
        yield Request(
            START + chance.uniform(0, seconds), status, path, 0.001, 150, f"203.0.113.{chance.randrange(200)}", "curl/8"
        )
    hour, status = chance.uniform(0, DAY), chance.choice((401, 403, 404))
    for day in range(round(seconds / DAY) * (chance.random() < 0.5)):
        for step in range(15):
            path = chance.choice([*PAGES, "/wp-login.php", "/.env"])
            yield Request(START + day * DAY + hour + 2 * step, status, path, 0.001, 150, "192.0.2.9", "Nessus")


def _with_noise(requests, chance):
    """People mistype passwords and leave pages, some pages are slow, and a proxy may hide every caller's address."""
    noise = (
        {"status": 401, "size": 30},
        {"status": 499, "size": 0},
        {"seconds": 3},
        {"warning": "slow query on basket"},
    )
    shares = [chance.choice((0, 0.005, 0.02)) for _ in noise]
    for one in requests:
        for changes, share in zip(noise, shares, strict=True):
            if one.status == 200 and chance.random() < share:
                vars(one).update(changes)
    requests = [*requests, *(_bots(chance, requests[-1].time - START) if chance.random() < 0.75 else ())]
    if chance.random() < 0.3:
        requests = [replace(one, address="10.0.0.2") for one in requests]
    return sorted(requests, key=lambda one: one.time)


def _on_a_timer(symptom, chance):
    fault = KINDS[chance.choice(TIMERS)](chance)
    run, changes = simulate(_service(chance, **fault)), SYMPTOMS[symptom](chance)
    served = zip(_served(run.times, chance), run.failed, strict=True)
    requests = [replace(one, **changes) if has_failed else one for one, has_failed in served]
    # With fewer than eight, the symptom may be lost among the others like it.
    return (
        Simulated(requests, run.causes, fault.get("idle_limit"))
        if sum(run.failed) >= 8
        else _on_a_timer(symptom, chance)
    )


def _midnight_in_utc(requests, chance):
    zone, hours = chance.choice((("America/Sao_Paulo", 3), ("America/Los_Angeles", 8), ("America/New_York", 5)))
    changes = chance.choice(({"status": 422, "size": 60}, {"status": 500}, {"size": 12}))
    failing = [replace(one, **changes) if one.time % DAY < hours * HOUR else one for one in requests]
    return Simulated(failing, ["time_window"], timezone=zone)


def _cached_empty_answer(requests, chance):
    """The first lookup after a pause fails, and its empty result is served for a few minutes."""
    limit, life, failed_at = chance.choice((1800, HOUR)), chance.choice((60, 300)), 0
    for before, one in pairwise(requests):
        failed_at = one.time if one.time - before.time > limit else failed_at
        one.size = 21 if one.time - failed_at < life else one.size
    return Simulated(requests, ["idle_timeout"], limit)


def simulated(kind, seed):
    """A service of one kind, with everything else drawn at random."""
    chance = random.Random(f"{kind} {seed}")
    requests = _served(simulate(replace(_service(chance), office_hours=False)).times, chance)
    found = Simulated(requests, ["none"])
    if kind in SYMPTOMS:
        found = _on_a_timer(kind, chance)
    elif kind == "midnight in UTC":
        found = _midnight_in_utc(requests, chance)
    elif kind == "cached empty answer":
        found = _cached_empty_answer(requests, chance)
    elif kind == "every nth use":
        turn = chance.choice((20, 50, 100))
        found = Simulated(
            [replace(one, status=200 if number % turn else 500) for number, one in enumerate(requests, 1)],
            ["unrelated"],
        )
    elif kind == "oddities at random":
        changes = SYMPTOMS[chance.choice([name for name in SYMPTOMS if "error" not in name])](chance)
        share = chance.uniform(0.005, 0.05)
        found = Simulated([replace(one, **changes) if chance.random() < share else one for one in requests], ["none"])
    return replace(found, requests=_with_noise(found.requests, chance))
