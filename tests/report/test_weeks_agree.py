"""A report on each of many weeks, in generated histories. No page may contradict itself, or the one before."""

import json
import random
from dataclasses import replace
from datetime import timedelta

import pytest

from data.example.simulator import DAY, HOUR, Shop, local, simulate, text_of
from idlegap import api
from idlegap.core.display.blocks import Chart
from idlegap.drills.saved import load_experiments, save_experiment
from idlegap.io.saved import save
from idlegap.report.history import history_file
from idlegap.report.page.counts import failure_count, hit_and_healed
from idlegap.report.page.decisions import decisions
from idlegap.report.page.fix import answer
from idlegap.report.workspace.create import init
from tests.support.running import write

WEEK, WEEKS = 7 * DAY, 9
SETTINGS = """
timezone = "America/Sao_Paulo"
logs.paths = ["a.log"]
catalog = {{ products = "products.csv", variants = "variants.csv" }}
index = {{ source = "index.ndjson", as_of = {as_of:%FT%T} }}
"""
FIXED = ("Yes,", "Probably.", "The bug that", "Only the earlier bug")


@pytest.fixture(scope="module")
def drills(tmp_path_factory):
    folder = tmp_path_factory.mktemp("example")
    init(folder, example=True)
    return load_experiments(folder).drills


class History:
    """A shop whose bug may be fixed, tested, repaired and brought back, and whose old logs are deleted."""

    def __init__(self, seed):
        chance = random.Random(seed)
        self.fixed_at = chance.choice((chance.uniform(1, 4), chance.uniform(1, 4), 99)) * WEEK
        self.back_at = self.fixed_at + chance.choice((chance.uniform(2.5, 4), 99, 99)) * WEEK
        self.tested_at = self.fixed_at + chance.choice((-5 * DAY, HOUR, 9 * DAY, 99 * WEEK))
        self.repaired_at = self.fixed_at + chance.choice((chance.uniform(1, 4), 99)) * WEEK
        self.kept = chance.choice((9, 16, 24, 99)) * DAY
        self.shop = Shop(seed, seconds=WEEKS * WEEK + DAY, poll=300, idle_limit=8 * HOUR, products=range(1000, 1300))
        failing, fixed = simulate(self.shop), simulate(replace(self.shop, idle_limit=None))
        self.log = [line for line in failing.log if self.is_failing(line[0])]
        self.log = sorted(self.log + [line for line in fixed.log if not self.is_failing(line[0])])
        self.edits, self.failures = failing.edits, [one for one in failing.failures if self.is_failing(one[0])]

    def is_failing(self, time):
        return not self.fixed_at // DAY <= time // DAY < self.back_at // DAY

    def write(self, folder, now):
        edited = {key: time for time, key in self.edits if time < now - HOUR}
        hit = {key for time, key in self.failures if 0 <= time - edited.get(key, now) < HOUR}
        broken = {key for key in hit if not edited[key] < self.repaired_at < now}
        stamps = {key: local(self.shop, time).isoformat() for key, time in edited.items()}
        write(folder / "products.csv", "id,updated_at\n" + "".join(f"{key},{at}\n" for key, at in stamps.items()))
        write(folder / "variants.csv", "product_id,price\n" + "".join(f"{key},5\n" for key in stamps))
        documents = (
            {
                "_id": str(key),
                "_source": {"id": key, "updated_at": at, "variants": [{"price": 5}] * (key not in broken)},
            }
            for key, at in stamps.items()
        )
        write(folder / "index.ndjson", "".join(json.dumps(document) + "\n" for document in documents))
        write(folder / "a.log", text_of([line for line in self.log if now - self.kept < line[0] < now]))
        write(folder / "case.toml", SETTINGS.format(as_of=local(self.shop, now)))


def reports(history, folder, drills):
    for number in range(1, WEEKS + 1):
        now = number * WEEK + 6 * HOUR
        history.write(folder, now)
        if now - WEEK <= history.tested_at < now:
            for drill, hours in zip(drills, (-1, 0), strict=True):
                time = local(history.shop, history.tested_at) + timedelta(hours=hours)
                save_experiment(replace(drill, time=time), folder)
        name = f"{local(history.shop, now - WEEK):%G-W%V}"
        result = api.weekly(api.load_case(folder, report={"week": name}))
        save(result.finding.entry, history_file(result.case, name))
        titles = [block.title for block in result.show().blocks() if isinstance(block, Chart)]
        yield result.finding, " ".join([*repr(result.show()).split(), *titles])


def says_fixed(week):
    return answer(week)[0].text.startswith(FIXED)


def check_one_page(week, text):
    asked = " ".join(decision.action for decision in decisions(week))
    if "passed its test" in text:
        untested = ("No fix is proved", "No test has", "not tested", "Test the fix", "Prove the fix")
        assert [words for words in untested if words in text] == []
    if says_fixed(week):
        assert "failures go on" not in text and "into production" not in asked and "Prove the fix" not in asked
        assert all(time <= week.stopped_after for time in week.entry.logs.failure_times)
    else:
        assert "Test the fix" not in asked and "no longer causes" not in text and "The failures have" not in text


def check_neighbours(before, week):
    if says_fixed(before) and not week.entry.logs.failures:
        assert says_fixed(week) and week.stopped_after == before.stopped_after
    if says_fixed(before) and week.entry.logs.failures:
        assert answer(week)[0].text == "No."
    assert before.fix != "proved" or week.fix in ("proved", "failed_since")
    assert failure_count(week, week.earlier[-1].logs) == failure_count(before, before.entry.logs)
    assert hit_and_healed(week)[0] >= hit_and_healed(before)[0]
    still_wrong = {damage.key for damage in week.entry.index.damaged}
    by_the_bug = [{damage.key for damage in one.entry.index.by_the_bug} for one in (before, week)]
    assert by_the_bug[0] & still_wrong <= by_the_bug[1]


@pytest.mark.parametrize("seed", [0, 1, 2, 3, 4, 5, 9])
def test_the_weeks_of_a_history_agree(tmp_path, drills, seed):
    history, before = History(seed), None
    for number, (week, text) in enumerate(reports(history, tmp_path, drills), 1):
        assert week.entry.so_far.failures == sum(time < number * WEEK for time, _ in history.failures)
        check_one_page(week, text)
        if before:
            check_neighbours(before, week)
        before = week
    assert not (says_fixed(before) and history.is_failing(WEEKS * WEEK - 3 * DAY))
    if history.kept > 2 * WEEK < history.fixed_at < WEEKS * WEEK < history.back_at:  # enough logs to show it
        assert says_fixed(before)
