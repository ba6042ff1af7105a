"""Seeded shops whose cause is known: it is never ruled out, and the interval holds the true cut-off."""

import random
from dataclasses import replace
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from data.example.simulator import DAY, HOUR, Shop, local, simulate, text_of
from idlegap import api
from tests.support.running import SEEDS, case, write

pytestmark = pytest.mark.slow

LIMITS = (350, 1500, 3600, 4 * HOUR, 8 * HOUR)
COMPLICATIONS = {
    "plain": {},
    "holes": {"holes": ((2.4 * DAY, 3.5 * DAY), (8.45 * DAY, 8.6 * DAY))},
    "restarts": {"restarts": (1.1 * DAY, 3.55 * DAY, 9.3 * DAY)},
    "two inputs": {"other_input": True},
    "numeric watermark": {"watermark": "number"},
    "paging": {"paging": True},
    "pool of four": {"pool": 4},
    "pool that states its idle time": {"pool": 4, "states_idle": True},
    "two lookups": {"lookups": 2},
    "stated idle time": {"states_idle": True},
    "strays": {"stray_share": 0.01},
    "clock mode with edits": {"watermark": "clock"},
    "polls every five minutes": {"poll": 300},
    "a clock change": {"start": datetime(2026, 10, 19, tzinfo=ZoneInfo("Europe/Lisbon"))},
}


def diagnose(folder, *shops, with_server=False, with_edits=True):
    runs = [simulate(shop) for shop in shops]
    logs = {"paths": [write(folder / "logstash.log", text_of(sorted(line for run in runs for line in run.log)))]}
    if with_server:
        logs["paths"].append(write(folder / "server.log", text_of(runs[0].server_log)))
    if shops[0].watermark == "clock" and with_edits:
        rows = "".join(f"{key},{local(shops[0], time):%F %T}\n" for time, key in runs[0].edits)
        logs["edits"] = write(folder / "edits.csv", "id,updated_at\n" + rows)
    result = api.diagnose(case(timezone=shops[0].start.tzinfo.key, logs=logs))
    assert result.to_dict()["cause"] == result.finding.lead.cause  # every verdict must survive the way to JSON
    return result.finding, runs[0]


def shop_for(seed, name, **settings):
    chance = random.Random(f"{name} {seed}")
    limit = chance.choice(LIMITS)
    shop = Shop(seed=chance.getrandbits(32), office_hours=limit >= 4 * HOUR or chance.random() < 0.5, idle_limit=limit)
    return replace(shop, **settings)


def possible(connection):
    return {connection.cause, *connection.also_possible}


def assert_holds_the_limit(connection, shop):
    assert connection.cause == "idle_timeout"
    assert connection.cutoff_seconds[0] - 1 <= shop.idle_limit <= connection.cutoff_seconds[1] + 1


@pytest.mark.parametrize("name", COMPLICATIONS)
def test_an_idle_limit(tmp_path, name):
    right = 0
    for seed in SEEDS:
        shop = shop_for(seed, name, **COMPLICATIONS[name])
        found, run = diagnose(tmp_path / str(seed), shop)
        assert len(found.failures) == sum(not any(a <= time < b for a, b in shop.holes) for time, _ in run.failures)
        assert len(found.connections) == shop.lookups
        assert "idle_timeout" in possible(found.lead) and found.lead.stopped_after is None
        if found.lead.cause == "idle_timeout":
            assert_holds_the_limit(found.lead, shop)
            right += 1
    # With a pool and office hours, an age limit or a nightly job can predict the same failures.
    assert right / len(SEEDS) >= (0.5 if "pool" in name else 0.75)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", ["plain", "holes", "restarts", "pool of four", "strays"])
def test_the_server_log_settles_it(tmp_path, name, seed):
    shop = shop_for(seed, name, **COMPLICATIONS[name])
    lead = diagnose(tmp_path, shop, with_server=True)[0].lead
    assert (lead.cause, lead.also_possible) == ("idle_timeout", ())
    assert_holds_the_limit(lead, shop)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", ["plain", "holes", "restarts", "strays", "two inputs", "a clock change"])
@pytest.mark.parametrize(
    ("cause", "setting"),
    [
        ("fixed_time", {"daily_cut": 3 * HOUR}),
        ("connection_age", {"age_limit": 12 * HOUR}),
        ("unrelated", {"stray_share": 0.05}),
    ],
)
def test_another_cause(tmp_path, cause, setting, name, seed):
    shop = shop_for(seed, name, idle_limit=None, office_hours=seed % 2, **COMPLICATIONS[name] | setting)
    lead = diagnose(tmp_path, shop)[0].lead
    assert cause in possible(lead)
    if shop.office_hours:  # several causes fit the first edit of the day, so a wrong one may lead, but not surely
        assert lead.cause == cause or lead.certainty in ("likely", "unknown")
    else:
        assert lead.cause == cause or (lead.cause, cause) == ("undetermined", "unrelated")


@pytest.mark.parametrize("seed", SEEDS)
def test_two_causes_at_once(tmp_path, seed):
    shop = shop_for(seed, "two", idle_limit=2 * HOUR, office_hours=True, bursts_a_day=16, daily_cut=13 * HOUR)
    lead = diagnose(tmp_path, shop)[0].lead
    assert {"idle_timeout", "fixed_time"} <= possible(lead)


@pytest.mark.parametrize("seed", SEEDS)
def test_two_failures_decide_nothing(tmp_path, seed):
    found, _ = diagnose(tmp_path, Shop(seed=seed, seconds=int(1.9 * DAY), idle_limit=8 * HOUR))
    assert (len(found.failures), found.lead.cause) == (2, "undetermined")
    assert "idle_timeout" in found.lead.also_possible


@pytest.mark.parametrize("seed", SEEDS)
def test_pipelines_are_kept_apart(tmp_path, seed):
    sick, well = shop_for(seed, "sick"), Shop(seed=seed + 100, office_hours=False, bursts_a_day=60, pipeline="prices")
    found, _ = diagnose(tmp_path, sick, well)
    assert_holds_the_limit(found.lead, sick)
    assert [connection.cause for connection in found.connections[1:]] == ["none"]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_fix_is_found(tmp_path, seed):
    shop = shop_for(seed, "fix", seconds=21 * DAY, fixed_at=10.6 * DAY)
    found, _ = diagnose(tmp_path, shop)
    assert_holds_the_limit(found.lead, shop)
    assert found.lead.stopped_after == found.failures[-1].time


def test_calm_without_a_long_gap_proves_no_fix(tmp_path):
    shop = Shop(seconds=int(11.9 * DAY), idle_limit=8 * HOUR, fixed_at=11.5 * DAY)
    found, _ = diagnose(tmp_path, shop)
    assert (found.lead.stopped_after, found.lead.since_last_failure.risky_gaps) == (None, 0)


@pytest.mark.parametrize("limit", [None, HOUR])
def test_a_watermark_that_follows_the_clock_shows_no_lookups(tmp_path, limit):
    found, _ = diagnose(tmp_path, Shop(watermark="clock", idle_limit=limit), with_edits=False)
    assert (found.lead.cause, found.lead.successes) == ("undetermined", 0)
    assert {failure.idle_seconds for failure in found.failures} <= {None}


@pytest.mark.parametrize("hours", [-3, 3])
def test_a_server_log_in_another_zone_does_not_move_the_cutoff(tmp_path, hours):
    shop = Shop(idle_limit=8 * HOUR)
    run = simulate(shop)
    shifted = "".join(f"{local(shop, time + hours * HOUR):%F %T}{line[19:]}\n" for time, line in run.server_log)
    paths = [write(tmp_path / "a.log", text_of(run.log)), write(tmp_path / "b.log", shifted)]
    lead = api.diagnose(case(timezone="America/Sao_Paulo", logs={"paths": paths})).finding.lead
    assert_holds_the_limit(lead, shop)
    assert lead.clocks_disagree


@pytest.mark.parametrize("limit", [350, 3 * HOUR])
def test_the_server_is_not_blamed_for_what_the_network_cut_first(tmp_path, limit):
    shop = Shop(idle_limit=limit, wait_timeout=8 * HOUR)
    lead = diagnose(tmp_path, shop, with_server=True)[0].lead
    assert_holds_the_limit(lead, shop)
    assert (lead.cause, lead.confirmed_by_server > 0, lead.database_cuts_first) == ("idle_timeout", True, False)
