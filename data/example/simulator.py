"""A seeded simulation of a shop's Logstash and MariaDB logs. It makes the example, and the tests' shops."""

import random
from collections import deque
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

HOUR, DAY = 3600, 86400
FRIDAY = 4
VALIDATE_AFTER_SECONDS, MARGIN_SECONDS = 60, 60  # the settings that the fix brings
BUSY_SECONDS = 600  # a pool grows only while all its connections were used this lately
LOOKUP = "SELECT sku, price, stock FROM variants WHERE product_id = :id"


@dataclass(frozen=True)
class Shop:
    """Times are seconds after `start`."""

    seed: int = 0
    start: datetime = datetime(2026, 11, 2, tzinfo=ZoneInfo("America/Sao_Paulo"))
    seconds: int = 14 * DAY
    poll: int = 60
    office_hours: bool = True
    bursts_a_day: float = 9
    products: range = range(1000, 9000)
    idle_limit: float | None = None
    wait_timeout: float | None = None  # where the network sets the idle limit, and the server has a longer one
    daily_cut: float | None = None  # seconds after local midnight
    age_limit: float | None = None
    stray_share: float = 0
    fixed_at: float | None = None
    restarts: tuple[float, ...] = ()
    holes: tuple[tuple[float, float], ...] = ()
    pipeline: str = "main"
    pool: int = 1
    lookups: int = 1
    other_input: bool = False  # a second input, whose rows skip the lookup
    watermark: str = "time"  # or "number", or "clock"
    paging: bool = False
    states_idle: bool = False


@dataclass
class Run:
    log: list[tuple[float, str]] = field(default_factory=list)
    server_log: list[tuple[float, str]] = field(default_factory=list)
    edits: list[tuple[float, int]] = field(default_factory=list)
    failures: list[tuple[float, int]] = field(default_factory=list)


@dataclass
class _Connection:
    id: int
    opened: float
    used: float


def local(shop: Shop, seconds: float) -> datetime:
    return datetime.fromtimestamp(shop.start.timestamp() + seconds, shop.start.tzinfo)


def _edit_times(shop: Shop, chance: random.Random) -> list[int]:
    times = []
    for day in range(shop.seconds // DAY + 1):
        if shop.office_hours and local(shop, day * DAY + 12 * HOUR).weekday() > FRIDAY:
            continue
        opens, closes = (8 * HOUR, 18 * HOUR) if shop.office_hours else (0, DAY)
        bursts = [chance.uniform(opens, closes) for _ in range(round(shop.bursts_a_day * chance.uniform(0.6, 1.4)))]
        early_burst = opens + chance.uniform(0, 1.5 * HOUR)  # drawn for every shop: each seed's run depends on it
        if shop.office_hours:
            bursts.append(early_burst)
        for time in bursts:
            for _ in range(chance.randint(1, 4)):
                times.append(int(day * DAY + time))
                time += chance.expovariate(1 / 240)
    return sorted({time for time in times if time < shop.seconds - 3 * shop.poll})


class _Simulation:
    def __init__(self, shop: Shop) -> None:
        self.shop, self.chance, self.run = shop, random.Random(shop.seed), Run()
        self.last_id = 10
        self.pools: list[deque[_Connection]] = []

    def log(self, time: float, level: str, logger: str, message: str) -> None:
        stamp = local(self.shop, time).strftime("%Y-%m-%dT%H:%M:%S,%f")[:-3]
        if not any(start <= time < end for start, end in self.shop.holes):
            self.run.log.append((time, f"[{stamp}][{level:5}][logstash.{logger:16}][{self.shop.pipeline}]{message}"))

    def connect(self, time: float) -> _Connection:
        self.last_id += self.chance.randint(1, 300)
        return _Connection(self.last_id, time, time)

    def restart(self, time: float) -> None:
        self.log(time, "INFO", "javapipeline", f' Pipeline started {{"pipeline.id"=>"{self.shop.pipeline}"}}')
        self.pools = [deque([self.connect(time)]) for _ in range(self.shop.lookups)]

    def is_fixed(self, time: float) -> bool:
        return self.shop.fixed_at is not None and time >= self.shop.fixed_at

    def margin_seconds(self, time: float) -> int:
        return MARGIN_SECONDS if self.is_fixed(time) else 0

    def is_dead(self, connection: _Connection, time: float) -> bool:
        shop = self.shop
        if shop.idle_limit and time - connection.used > shop.idle_limit:
            closed_at = connection.used + (shop.wait_timeout or shop.idle_limit)
            if closed_at < time:
                closed = local(shop, closed_at)
                self.run.server_log.append(
                    (
                        closed_at,
                        f"{closed:%Y-%m-%d} {closed.hour:2}:{closed:%M:%S} {connection.id} [Warning] Aborted "
                        "connection "
                        f"{connection.id} to db: 'shop' user: 'sync' host: 'sync-1' "
                        "(Got timeout reading communication packets)",
                    )
                )
            return True
        if shop.daily_cut is not None:
            cut = timedelta(seconds=shop.daily_cut)
            if (local(shop, connection.used) - cut).date() != (local(shop, time) - cut).date():
                return True
        return bool(shop.age_limit and time - connection.opened > shop.age_limit)

    def look_up(self, time: float, key: int) -> None:
        for number, pool in enumerate(self.pools):
            connection = pool.popleft() if pool else self.connect(time)
            stray = self.chance.random() < self.shop.stray_share
            if (self.is_dead(connection, time) or stray) and not self.is_fixed(time):
                self.fail(time + number / 100, key, number, connection)
                continue
            if self.is_fixed(time) and time - connection.used > VALIDATE_AFTER_SECONDS:
                connection = self.connect(time)
            connection.used = time
            pool.append(connection)
            while len(pool) < self.shop.pool and all(time - pooled.used < BUSY_SECONDS for pooled in pool):
                pool.append(self.connect(time))

    def fail(self, time: float, key: int, lookup: int, connection: _Connection) -> None:
        cause = f"Java::JavaSql::SQLNonTransientConnectionException: (conn={connection.id}) Connection reset by peer"
        if self.shop.states_idle:
            idle = f"{round((time - connection.used) * 1000):,} milliseconds ago."
            cause = f"Communications link failure\n\nThe last packet successfully received from the server was {idle}"
        self.run.failures.append((time, key))
        self.log(
            time,
            "WARN",
            "pluginmixins.jdbcstreaming.normalstatementhandler",
            f'[variants{lookup or ""}] Exception when executing JDBC query {{:statement=>"{LOOKUP}", '
            f":parameters=>{{:id=>{key}}}, :exception=>#<Sequel::DatabaseDisconnectError: {cause}>}}",
        )

    def poll(self, time: float, table: str, watermark: float) -> None:
        shop = self.shop
        value = f"'{local(shop, watermark).astimezone(UTC):%Y-%m-%d %H:%M:%S}'"
        if shop.watermark == "number":
            value = str(int(watermark) + DAY)
        margin = " AND updated_at < NOW() - INTERVAL 1 MINUTE" if self.is_fixed(time) else ""
        statements = [
            f"SELECT id, name, updated_at FROM {table} WHERE updated_at > {value}{margin} ORDER BY updated_at"
        ]
        if shop.paging:
            pages = [f"SELECT * FROM ({statements[0]}) AS `t1` LIMIT 100 OFFSET {offset}" for offset in (0, 100)]
            statements = [f"SELECT count(*) AS `count` FROM ({statements[0]}) AS `t1` LIMIT 1", *pages]
        for number, statement in enumerate(statements):
            seconds = self.chance.randint(1, 4) / 1000
            self.log(time + number / 100, "INFO", "inputs.jdbc", f"[{table}] ({seconds:.6f}s) {statement}")

    def simulate(self) -> Run:
        shop, chance = self.shop, self.chance
        self.run.edits = [(time, chance.choice(shop.products)) for time in _edit_times(shop, chance)]
        waiting, watermark, other_watermark = deque(self.run.edits), -HOUR, -HOUR
        starts = [0, *shop.restarts]
        if shop.fixed_at:
            starts.append(shop.fixed_at)
        restarts = deque(sorted(starts))
        for tick in range(0, shop.seconds, shop.poll):
            while restarts and restarts[0] <= tick:
                restarts.popleft()
                self.restart(tick + 0.05)
            time = tick + chance.uniform(0.1, 0.25)
            self.poll(time, "products", tick - shop.poll if shop.watermark == "clock" else watermark)
            if shop.other_input:
                self.poll(time + 0.2, "reviews", other_watermark)
                if chance.random() < 0.01:
                    other_watermark = tick - 5
            while waiting and waiting[0][0] <= tick - self.margin_seconds(time):
                watermark, key = waiting.popleft()
                time += 0.04
                self.look_up(time, key)
        self.run.log.sort(key=lambda line: line[0])
        self.run.server_log.sort()
        return self.run


def simulate(shop: Shop) -> Run:
    return _Simulation(shop).simulate()


def text_of(lines: list[tuple[float, str]]) -> str:
    return "".join(line + "\n" for _, line in lines)
