"""Writes the simulated service's logs. Run: python data/service-example/make_example.py"""

import gzip
import random
from datetime import datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

START, DAYS = datetime(2026, 11, 2, tzinfo=ZoneInfo("Europe/Lisbon")), 21
WORKERS, IDLE_LIMIT = 2, timedelta(minutes=30)  # HAProxy's
HEALTH_CHECK_EVERY = timedelta(minutes=5)
# Requests in each hour of a working day. A weekend has a third as many.
REQUESTS_BY_HOUR = (0.2,) * 7 + (3, 14, 24, 26, 22, 12, 14, 24, 22, 18, 10, 5, 3, 2, 1, 0.5, 0.3)
PAGES = ("GET /rooms", "GET /bookings", "POST /bookings")
TRACE = """Traceback (most recent call last):
  File "/srv/bookings/views.py", line 41, in dispatch
    return list(Booking.objects.filter(guest=request.user))
django.db.utils.OperationalError: server closed the connection unexpectedly"""


def request_times(chance: random.Random) -> list[datetime]:
    times = []
    for hour in range(DAYS * 24):
        start = START + timedelta(hours=hour)
        rate = REQUESTS_BY_HOUR[start.hour] / (3 if start.weekday() > 4 else 1)
        elapsed = chance.expovariate(rate)
        while elapsed < 1:
            times.append(start + timedelta(seconds=int(elapsed * 3600)))
            elapsed += chance.expovariate(rate)
    return times


def access_line(time: datetime, request: str, status: int, agent: str) -> tuple[datetime, str]:
    return time, f'192.0.2.10 - - [{time:%d/%b/%Y:%H:%M:%S %z}] "{request} HTTP/1.1" {status} 512 "-" "{agent}"\n'


def main(folder: Path) -> None:
    chance, last_used = random.Random(7), [START] * WORKERS
    checks = (START + HEALTH_CHECK_EVERY * number for number in range(timedelta(days=DAYS) // HEALTH_CHECK_EVERY + 1))
    access = [access_line(time, "GET /health", 200, "kube-probe/1.30") for time in checks]
    errors = []
    for time in request_times(chance):
        worker, page = chance.randrange(WORKERS), chance.choice(PAGES)
        is_dead, last_used[worker] = time - last_used[worker] > IDLE_LIMIT, time
        access.append(access_line(time, page, 500 if is_dead else 200, "Mozilla/5.0"))
        if is_dead:
            errors.append(f"[{time:%Y-%m-%d %H:%M:%S %z}] [ERROR] Internal Server Error: {page.split()[1]}\n{TRACE}\n")
    (folder / "logs").mkdir(exist_ok=True)
    for name, text in (("access", "".join(line for _, line in sorted(access))), ("error", "".join(errors))):
        (folder / "logs" / f"{name}.log.gz").write_bytes(gzip.compress(text.encode(), mtime=0))


if __name__ == "__main__":
    main(Path(__file__).parent)
