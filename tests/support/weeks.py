"""Workspaces whose weekly pages are in different states."""

import random
from datetime import UTC, datetime, timedelta

from data.example.simulator import DAY, HOUR, Shop, simulate, text_of
from idlegap.report.workspace.create import init
from tests.support.running import CASES, write

SHOP = """
name = "A simulated shop"
timezone = "America/Sao_Paulo"
report.week = "2026-W46"
catalog = {{ products = "{audit}/products.csv", variants = "{audit}/variants.csv" }}
index = {{ source = "{audit}/index.ndjson", as_of = 2026-11-16T07:00:00 }}
"""
COPIER = """logs.paths = ["a.log"]
pipeline = {{ paths = ["{cases}/reviews/{pipeline}.conf"], cutoff_seconds = 28800 }}
"""
SERVICE = 'name = "A simulated service"\ntimezone = "UTC"\nreport.week = "2026-W47"\nlogs.paths = ["access.log"]\n'
FAILING = Shop(idle_limit=8 * HOUR, products=range(1000, 1040))
FAILED_POLL = (
    "[2026-11-{day}T{hour:02}:{minute:02}:00,100][WARN ][logstash.inputs.jdbc][main] "
    "Exception when executing JDBC query "
    "{{:exception=>\"Java::JavaSql::SQLSyntaxErrorException: Unknown column 'p.updated_at' in 'where clause'\"}}\n"
)
START = datetime(2026, 11, 2, tzinfo=UTC)


def shop_in(folder, shop, index="sound", pipeline="fixed", more_log=""):
    write(folder / "a.log", text_of(simulate(shop).log) + more_log)
    write(folder / "case.toml", (SHOP + COPIER).format(audit=CASES / "audits" / index, cases=CASES, pipeline=pipeline))


def _stalled(folder):
    days = ((day, hour, minute) for day in (13, 14, 15) for hour in range(24) for minute in range(60))
    polls = (FAILED_POLL.format(day=day, hour=hour, minute=minute) for day, hour, minute in days)
    shop_in(folder, Shop(seconds=11 * DAY), more_log="".join(polls))


def service_in(folder, status_of, days=22, visits=60):
    """An access log. `status_of` takes a request's seconds since the start, its idle gap, and a random number."""
    chance, lines, before = random.Random(1), [], 0
    starts = (day * DAY + chance.uniform(7, 22) * HOUR for day in range(days) for _ in range(visits))
    for seconds in sorted(start + 20 * step for start in starts for step in range(chance.randint(2, 9))):
        time, status = START + timedelta(seconds=int(seconds)), status_of(seconds, seconds - before, chance.random())
        lines.append(
            f'10.0.0.{int(seconds // 600) % 40} - - [{time:%d/%b/%Y:%H:%M:%S %z}] "GET /a HTTP/1.1" {status} 9\n'
        )
        before = seconds
    write(folder / "access.log", "".join(lines))
    write(folder / "case.toml", SERVICE)


def _with_one_error(folder):
    errors = iter([500])
    service_in(folder, lambda time, gap, luck: next(errors, 200) if time > 16.5 * DAY else 200)


def _past_week(folder):
    init(folder, example=True)
    write(folder / "case.toml", (folder / "case.toml").read_text().replace('"2026-W47"', '"2026-W44"'))


def _no_data(folder):
    init(folder)
    write(folder / "case.toml", 'timezone = "UTC"\nreport.week = "2026-W46"\n')


WORKSPACES = {
    "healthy": lambda folder: shop_in(folder, Shop()),
    "failing": lambda folder: shop_in(folder, FAILING, "damaged", "as-first-written"),
    "stalled": _stalled,
    "fixed": lambda folder: init(folder, example=True),
    "before-the-fix": _past_week,
    "no-data": _no_data,
    "index-only": lambda folder: write(folder / "case.toml", SHOP.format(audit=CASES / "audits/damaged")),
    "service": lambda folder: init(folder, service=True),
    "healthy-service": lambda folder: service_in(folder, lambda time, gap, luck: 200),
    "bad-morning": lambda folder: service_in(
        folder, lambda time, gap, luck: 500 if time % DAY < 12 * HOUR and luck < 0.25 else 200
    ),
    "outage": lambda folder: service_in(folder, lambda time, gap, luck: 503 if 0 < time - 16.6 * DAY < 7000 else 200),
    "token": lambda folder: service_in(folder, lambda time, gap, luck: 401 if gap > HOUR else 200),
    "stray-error": _with_one_error,
}
