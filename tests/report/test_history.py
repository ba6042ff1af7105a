"""Running a period again. Less evidence never replaces more, and nothing private is kept or published."""

import gzip
import json
import shutil
from dataclasses import replace
from datetime import timedelta

import pytest

from data.example.simulator import DAY, HOUR, Shop, simulate, text_of
from idlegap import api
from idlegap.io.saved import as_stored, load, save
from idlegap.report.history import history_file
from idlegap.report.result import Entry, Findings
from idlegap.report.workspace.create import init
from tests.support.running import CASES, write

WEEK = Shop(seconds=8 * DAY)
FAILING = replace(WEEK, idle_limit=8 * HOUR, seed=1)


@pytest.fixture
def report(tmp_path):
    def run(settings="", week="2026-W45", **changes):
        write(tmp_path / "case.toml", f'timezone = "America/Sao_Paulo"\nlogs.paths = ["logs/*"]\n{settings}')
        result = api.weekly(api.load_case(tmp_path, report={"week": week}, **changes))
        save(result.finding.entry, history_file(result.case, week))
        return result

    return run


def log(tmp_path, name, shop, change=lambda text: text):
    write(tmp_path / "logs" / name, change(text_of(simulate(shop).log)))
    return tmp_path / "logs" / name


def page(result):
    return " ".join(repr(result.show()).split())


def test_a_copiers_log_that_rotates_away_takes_no_failure_with_it(tmp_path, report):
    log(tmp_path, "healthy.log", WEEK)
    failing = log(tmp_path, "failing.log", FAILING)
    first = report().finding.entry.logs
    failing.unlink()
    for _ in range(2):
        again = report()
        assert (again.finding.entry.logs.failures, again.finding.entry.logs.hits) == (5, first.hits)
        assert "The updates of 5 products failed" in page(again) and "saved by an earlier report" in page(again)
    assert report(week="2026-W46").trend.failures.iloc[-2] == 5


def test_failures_from_logs_that_were_never_there_together_add_up(tmp_path, report):
    log(tmp_path, "a.log", FAILING)
    report()
    log(tmp_path, "a.log", replace(FAILING, seed=2))
    assert [report().finding.entry.logs.failures for _ in range(2)] == [10, 10]


@pytest.mark.parametrize("what", ["stalls", "unexplained_errors"])
def test_other_trouble_outlives_its_log_too(tmp_path, report, what):
    error = "[2026-11-03T08:0{}:00,000][ERROR][logstash.{}][other] Surprise\n"
    logger = "inputs.jdbc" if what == "stalls" else "javapipeline"
    log(tmp_path, "healthy.log", WEEK)
    write(tmp_path / "logs/other.log", "".join(error.format(minute, logger) for minute in range(5)))
    first = getattr(report().finding.entry.logs, what)
    (tmp_path / "logs/other.log").unlink()
    assert getattr(report().finding.entry.logs, what) == first and first


def test_the_same_logs_read_better_correct_the_entry_though_they_grew_and_were_packed(tmp_path, report):
    surprise = "[2026-11-03T08:00:00,000][ERROR][logstash.javapipeline][main] Surprise\n"
    path = log(tmp_path, "a.log", FAILING, lambda text: text + surprise)
    first = report(logs={"timezone": "UTC"}).finding.entry.logs
    grown = path.read_text() + "[2026-11-12T08:00:00,000][INFO ][logstash.agent] Still here\n"
    write(tmp_path / "logs/a-2026-11-12.log.gz", gzip.compress(grown.encode()))
    path.unlink()
    again = report(logs={"signatures": [{"pattern": "Surprise", "kind": "ignore"}]}).finding
    assert (first.unexplained_errors, again.entry.logs.unexplained_errors, again.uses_saved_figures) == (1, 0, False)
    assert [hit.time - timedelta(hours=3) for hit in again.entry.logs.hits] == [hit.time for hit in first.hits]


def test_a_mended_zone_doubles_nothing_though_a_log_is_gone(tmp_path, report):
    log(tmp_path, "a.log", FAILING)
    other = log(tmp_path, "b.log", WEEK)
    report(logs={"timezone": "UTC"})
    other.unlink()
    assert report().finding.entry.logs.failures == 5


def test_a_later_log_that_covers_more_counts_for_more(tmp_path, report):
    lines = simulate(WEEK).log
    write(tmp_path / "logs/a.log", text_of([line for line in lines if line[0] < 2 * DAY]))
    report()
    write(tmp_path / "logs/a.log", text_of([line for line in lines if line[0] > DAY]))
    assert "cover only 86%" in page(report())


def test_an_entry_of_the_first_release_stands_against_less_and_gives_way_to_as_much(tmp_path):
    init(tmp_path, example=True)
    shutil.copytree(CASES / "stored" / "history", tmp_path / "history")
    example = api.load_case(tmp_path, report={"week": "2026-W46"})
    saved = load(history_file(example, "2026-W46"), Entry).logs
    whole = api.weekly(example).finding.entry.logs
    assert (whole.failures, len(whole.hits), bool(whole.read_from)) == (saved.failures, len(saved.hits), True)
    (tmp_path / "logs/logstash-plain-2026-11-09-1.log.gz").unlink()
    less = api.weekly(example).finding.entry.logs
    assert (less.failures, less.hits, less.is_whole) == (saved.failures, saved.hits, True)


def index_of(tmp_path, rows, documents, as_of="2026-11-09T07:00:00"):
    write(tmp_path / "p.csv", "id,name,updated_at\n" + rows)
    hits = ({"_index": "a", "_id": key, "_source": source} for key, source in documents.items())
    write(tmp_path / "i.ndjson", "".join(json.dumps(hit) + "\n" for hit in hits))
    return f'index = {{ source = "i.ndjson", as_of = {as_of} }}\n'


CATALOG = 'catalog.products = "p.csv"\n'
OLD = {"1": {"id": 1, "name": "Old lamp", "updated_at": "2026-11-01T12:00:00Z"}}


def test_a_lesser_check_of_search_does_not_replace_a_whole_one(tmp_path, report):
    log(tmp_path, "a.log", WEEK)
    index = index_of(tmp_path, "1,Lamp,2026-11-01 09:00:00\n", OLD)
    assert "errors in search for 1 of 1 product" in page(report(index + CATALOG))
    assert "errors in search for 1 of 1 product" in page(report(index))  # with no catalogue
    write(tmp_path / "ids.csv", "id\n1\n")
    assert "errors in search for 1 of 1 product" in page(
        report(index + 'catalog.products = "ids.csv"')
    )  # with fewer columns
    index = index_of(tmp_path, "1,Old lamp,2026-11-01 09:00:00\n", OLD, "2026-11-08T03:00:00")
    assert "errors in search for 1 of 1 product" in page(report(index + CATALOG))  # from before the damage
    index = index_of(tmp_path, "1,Lamp,2026-11-09 07:59:50\n", OLD, "2026-11-09T08:00:00")
    assert "errors in search for 1 of 1 product" in page(report(index + CATALOG))  # just repaired, and not yet copied
    copied = {"1": {"id": 1, "name": "Lamp", "updated_at": "2026-11-09T10:59:50Z"}}
    index = index_of(tmp_path, "1,Lamp,2026-11-09 07:59:50\n", copied, "2026-11-09T08:10:00")
    assert "Customers see the right details" in page(report(index + CATALOG))


def test_a_product_that_awaits_its_copy_is_no_match(tmp_path, report):
    log(tmp_path, "a.log", WEEK)
    result = report(index_of(tmp_path, "1,Lamp,2026-11-09 06:59:50\n", OLD) + CATALOG)
    assert "unconfirmed" in [concern.what for concern in result.finding.concerns]
    assert "the right details" not in page(result) and "had not yet reached search" in page(result)


@pytest.mark.parametrize(
    "parameters",
    [':email=>"canary@example.test"', ":phone=>55119canary", ':login=>"canary"', ':id=>"canary@example.test"'],
)
def test_only_what_is_known_to_be_safe_reaches_the_page_and_the_history(tmp_path, report, parameters):
    shop = replace(FAILING, pipeline="canary", products=range(7, 8))
    log(tmp_path, "canary.internal.example.log", shop, lambda text: text.replace(":id=>7", parameters))
    write(tmp_path / "logs/canary-notes.txt", "an error on canary\n")
    write(tmp_path / "canary.csv", "when,what,action\n2026-11-03 10:00,canary called,told canary\n")
    rows = "1,Lamp 2.5 L (red),{0}\ncanary@example.test,Canary,{0}\n3,canary.internal.example,{0}\n4,canary@x,{0}\n"
    index = index_of(tmp_path, rows.format("2026-11-01 09:00:00"), OLD | {"canary": {"name": "Canary"}})
    result = report(index + CATALOG + 'incidents.path = "canary.csv"\ntimers = [{ name = "canary", seconds = 28800 }]')
    published = result.show()._repr_html_() + history_file(result.case, "2026-W45").read_text()
    assert "canary" not in published.lower()
    assert "The update of 1 product failed" in page(result) and len(result.finding.entry.index.damaged) == 5
    assert "Lamp 2.5 L (red) (1)" in page(result)


@pytest.mark.parametrize("key", ["canary@example.test", "5511987654317"])
def test_a_private_key_that_the_first_release_saved_is_not_published(tmp_path, report, key):
    log(tmp_path, "a.log", WEEK)
    stored = json.loads((CASES / "stored/history/case/2026-W46.json").read_text())
    stored["result"]["logs"]["hits"][0]["key"] = key
    write(tmp_path / "history/case/2026-W46.json", json.dumps(stored))
    result = report(week="2026-W46")
    assert "The updates of 3 products failed" in page(result)
    assert key not in page(result) + history_file(result.case, "2026-W46").read_text()


@pytest.mark.parametrize("failed", ["diagnose", "audit", "review", "watermark", "compare"])
def test_a_check_that_failed_is_never_told_as_absent_evidence(tmp_path, failed):
    init(tmp_path, example=True)
    example = api.load_case(tmp_path)
    findings = replace(api.weekly(example).finding.findings, **{failed: None, "failed": (failed,)})
    assert isinstance(findings, Findings)
    text = page(api.weekly(example, write(tmp_path / "findings.json", as_stored(findings))))
    assert "We could not finish checking" in text
    for words in ("we have no logs", "was not fully checked", "provide the", "too little"):
        assert words not in text.lower()


@pytest.mark.slow
def test_every_failure_shows_its_lines_and_every_period_its_page(tmp_path):
    init(tmp_path, example=True)
    example = api.load_case(tmp_path)
    diagnosis = api.diagnose(example)
    for number, failure in enumerate(diagnosis.finding.failures):
        assert f":id=>{failure.key}" in repr(diagnosis.log_lines(number))
    first = diagnosis.finding.logs_cover.start.date() - timedelta(days=8)
    for start, days in ((offset, days) for offset in range(0, 48, 3) for days in (1, 7)):
        since = first + timedelta(days=start)
        dates = {"since": since, "until": since + timedelta(days=days - 1)}
        settings = api.load_case(tmp_path, report=dates)
        result, week = api.diagnose(settings), api.weekly(settings)
        expected = sum(since <= failure.time.date() <= dates["until"] for failure in diagnosis.finding.failures)
        logs = week.finding.entry.logs
        assert (logs.failures if logs else 0, week.finding.findings.failed) == (expected, ())
        assert repr(result.show()) and repr(week.show()) and repr(result.log_lines(-1)) is not None


def test_one_copiers_full_logs_do_not_make_up_for_anothers_lost_ones(tmp_path, report):
    log(tmp_path, "healthy.log", WEEK)
    # Without its first line, which is the same in both and would mark it as a copy.
    short = log(tmp_path, "short.log", replace(WEEK, seconds=3 * DAY, seed=1), lambda text: text.partition("\n")[2])
    first = report().finding.entry.logs
    short.unlink()
    again = report().finding.entry.logs
    assert (again.is_whole, again.covered_seconds) == (False, first.covered_seconds)
