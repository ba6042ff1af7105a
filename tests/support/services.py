"""Seeded, simulated services with workers and pools, whose true cause is known."""

import math
import random
from collections import Counter, deque
from dataclasses import dataclass, field, replace

MINUTE, HOUR, DAY = 60, 3600, 86400
START = 1_793_577_600  # Monday 2 November 2026, 00:00 UTC


@dataclass(frozen=True)
class Service:
    """Times are seconds after START."""

    seed: int = 0
    seconds: float = 21 * DAY
    visits_a_day: float = 15
    office_hours: bool = False
    attempts_a_visit: float = 4
    pace_seconds: float = 60  # between the attempts of one visit
    twin_share: float = 0  # of attempts that follow another at once, as the requests of one page do
    workers: int = 1
    names_workers: bool = False
    pool: int = 1
    newest_first: bool = False
    drops_whole_pool: bool = False
    hidden_share: float = 0  # of dead connections that a retry hides
    stray_share: float = 0
    whole_seconds: bool = False
    idle_limit: float | None = None
    age_limit: float | None = None
    cut: tuple[float, float] | None = None  # period, and seconds into it
    window: tuple[float, float, float] | None = None  # start in the day, length, share that fails
    outages: tuple[int, float] | None = None  # how many, and their mean length
    random_cuts: int = 0
    overload_share: float = 0  # that fails in the busiest tenth of the attempts
    fault_span: tuple[float, float] = (0, math.inf)


@dataclass
class Run:
    times: list[float] = field(default_factory=list)
    failed: list[bool] = field(default_factory=list)
    workers: list[int] = field(default_factory=list)
    by_timer: Counter = field(default_factory=Counter)  # the failures that each timer, and no other, caused
    idle_closes: list[float] = field(default_factory=list)

    @property
    def causes(self):
        """A timer that caused under three failures was hardly at work."""
        return [cause for cause, failures in self.by_timer.items() if failures >= 3] or ["unrelated"]


@dataclass
class _Connection:
    opened: float
    used: float


def _attempt_times(service, chance):
    times = []
    for day in range(math.ceil(service.seconds / DAY)):
        if service.office_hours and day % 7 > 4:
            continue
        for _ in range(round(service.visits_a_day * chance.uniform(0.6, 1.4))):
            at_work = service.office_hours and chance.random() < 0.97
            time = day * DAY + (chance.uniform(8 * HOUR, 18 * HOUR) if at_work else chance.uniform(0, DAY))
            for _ in range(1 + int(chance.expovariate(1 / service.attempts_a_visit))):
                times.append(time)
                time += chance.expovariate(10 if chance.random() < service.twin_share else 1 / service.pace_seconds)
    return sorted(time for time in times if time < service.seconds)


def _overloaded(times):
    """The tenth of the attempts that follow five others most closely."""
    spans = {index: times[index] - times[index - 5] for index in range(5, len(times))}
    return set(sorted(spans, key=spans.get)[: len(times) // 10])


def _cut_times(service, chance):
    cuts = [chance.uniform(0, service.seconds) for _ in range(service.random_cuts)]
    if service.cut:
        period, phase = service.cut
        late = min(20, period / 200)  # a job does not start on the dot
        cuts += [cycle * period + phase + chance.uniform(0, late) for cycle in range(int(service.seconds / period) + 1)]
    return deque(sorted(cuts))


def _killers(service, connection, time, last_cut):
    has_struck = {
        "idle_timeout": service.idle_limit and time - connection.used > service.idle_limit,
        "fixed_time" if service.cut else "unrelated": connection.used < last_cut,
        "connection_age": service.age_limit and time - connection.opened > service.age_limit,
    }
    return [cause for cause, struck in has_struck.items() if struck]


def simulate(service):
    chance, run = random.Random(service.seed), Run()
    times = _attempt_times(service, chance)
    cuts, last_cut = _cut_times(service, chance), -1
    count, length = service.outages or (0, 1)
    starts = [chance.uniform(0, service.seconds) for _ in range(count)]
    outages = [(start, start + chance.expovariate(1 / length)) for start in starts]
    overloaded = _overloaded(times) if service.overload_share else set()
    pools = [deque() for _ in range(service.workers)]
    for index, time in enumerate(times):
        while cuts and cuts[0] < time:
            last_cut = cuts.popleft()
        worker = chance.randrange(service.workers)
        pool = pools[worker]
        if not pool:
            pool.append(_Connection(time, time))
        connection = pool.pop() if service.newest_first else pool.popleft()
        is_faulty = service.fault_span[0] <= time < service.fault_span[1]
        failed = False
        if killers := _killers(service, connection, time, last_cut):
            failed = is_faulty and chance.random() >= service.hidden_share
            run.by_timer[killers[0]] += failed and len(killers) == 1
            if "idle_timeout" in killers:
                run.idle_closes.append(START + connection.used + service.idle_limit)
            if service.drops_whole_pool:
                pool.clear()
            connection = _Connection(time, time)
        connection.used = time
        if not failed or not service.drops_whole_pool:
            pool.append(connection)
        while not failed and len(pool) < service.pool and chance.random() < 0.2:  # a busy moment needs another
            pool.append(_Connection(time, time))
        if service.window and is_faulty and (time - service.window[0]) % DAY < service.window[1]:
            failed |= chance.random() < service.window[2]
            run.by_timer["time_window"] += failed
        failed |= any(start <= time < end for start, end in outages)
        failed |= index in overloaded and chance.random() < service.overload_share
        failed |= chance.random() < service.stray_share
        run.times.append(START + (int(time) if service.whole_seconds else round(time, 3)))
        run.failed.append(failed)
        run.workers.append(worker)
    run.idle_closes.sort()
    return run


def _limit(chance):
    known = chance.choice((350, 600, 1800, HOUR, 8 * HOUR))
    return known if chance.random() < 0.5 else round(math.exp(chance.uniform(math.log(120), math.log(6 * HOUR))))


def _daily_cut(chance):
    return DAY, chance.randrange(0, DAY, 5 * MINUTE)


# Each kind of trouble, as the settings that it draws.
KINDS = {
    "idle timeout": lambda chance: {"idle_limit": _limit(chance)},
    "idle timeout that stops": lambda chance: {
        "idle_limit": _limit(chance),
        "fault_span": (0, chance.uniform(7, 15) * DAY),
    },
    "idle timeout that starts": lambda chance: {
        "idle_limit": _limit(chance),
        "fault_span": (chance.uniform(6, 14) * DAY, math.inf),
    },
    "nightly job": lambda chance: {"cut": _daily_cut(chance)},
    "job with another period": lambda chance: {
        "cut": (chance.choice((HOUR, 97 * MINUTE, 4 * HOUR, 6 * HOUR, 36 * HOUR, 7 * DAY)), chance.randrange(HOUR))
    },
    "age": lambda chance: {"age_limit": chance.choice((1, 2, 4, 7.3, 12, 24)) * HOUR},
    "time window": lambda chance: {
        "window": (chance.uniform(9, 16) * HOUR, chance.uniform(0.4, 2) * HOUR, chance.uniform(0.3, 1))
    },
    "idle timeout and a job": lambda chance: {
        "idle_limit": chance.choice((2, 3, 4)) * HOUR,
        "cut": (DAY, chance.randrange(10 * HOUR, 16 * HOUR, 5 * MINUTE)),
    },
    "outages": lambda chance: {"outages": (chance.randint(5, 40), chance.uniform(0.2, 2) * HOUR)},
    "random cuts": lambda chance: {"random_cuts": chance.randint(5, 40)},
    "load": lambda chance: {"overload_share": chance.uniform(0.1, 0.6)},
    "chance": lambda chance: {"stray_share": chance.uniform(0.01, 0.1)},
}


def drawn(kind, seed):
    """A service of one kind, with everything else drawn at random."""
    chance = random.Random(f"{kind} {seed}")
    is_bursty = chance.random() < 0.25
    service = Service(
        seed=chance.getrandbits(32),
        visits_a_day=chance.uniform(8, 30),
        office_hours=chance.random() < 0.5,
        attempts_a_visit=12 if is_bursty else 3,
        pace_seconds=0.5 if is_bursty else chance.choice((20, 60, 240)),
        twin_share=chance.choice((0, 0.5)),
        workers=chance.choice((1, 1, 2, 3, 4)),
        names_workers=chance.random() < 0.4,
        pool=chance.choice((1, 1, 2, 3, 5)),
        newest_first=chance.random() < 0.5,
        drops_whole_pool=chance.random() < 0.3,
        hidden_share=chance.choice((0, 0, 0.3, 0.6)),
        stray_share=chance.choice((0, 0.002, 0.01)),
        whole_seconds=chance.random() < 0.5,
    )
    return replace(service, **KINDS[kind](chance))
