"""The figures that the notebooks' own cells work out are the library's, on the examples and on cases unlike them."""

import re
from pathlib import Path

import pandas as pd
import pytest

from data.example.simulator import DAY, Shop, simulate, text_of
from idlegap import api
from idlegap.report.workspace.create import init
from tests.support.notebooks import run_cells
from tests.support.running import CASES, write
from tests.support.services import Service
from tests.support.shop import TABLES
from tests.support.traffic import Traffic, requests_of

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    init(folder, example=True)
    return str(folder)


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    folder = tmp_path_factory.mktemp("service")
    init(folder, service=True)
    return str(folder)


def run(number, **parameters):
    cells = run_cells(number, **parameters)
    assert all(ax.get_xlabel() and ax.get_ylabel() for ax in cells.axes)
    return cells


def case_file(folder, settings):
    return str(write(folder / "case.toml", f'timezone = "America/Sao_Paulo"\n{settings}'))


def verdict(result):
    return result.record().verdict["text"]


def test_the_first_lesson_says_what_its_cells_show(tmp_path):
    rows = "".join(f"2026-03-0{day}T0{hour}:00:00Z,200\n" for day in range(1, 8) for hour in range(1, 8))
    mine = write(tmp_path / "mine.csv", f"timestamp,status\n{rows}2026-03-09T01:00:00Z,500\n")
    cells = run("00-start", my_file=str(mine))
    assert (len(cells.attempts), cells.by_hour.loc[8].tolist()) == (20, [3, 9])
    assert cells.rate["rate"].tolist() == [0, 0, 0, 1]
    low, high = cells.diagnosis.finding.lead.cutoff_seconds
    assert cells.diagnosis.finding.lead.cause == "idle_timeout" and low < 8 * 3600 < high
    several, one_bad = cells.several_workers.finding.lead, cells.one_bad_host.finding.lead
    assert several.cause == "idle_timeout" and several.cutoff_seconds[0] < 3600 < several.cutoff_seconds[1]
    assert (one_bad.cause, one_bad.only_clients) == ("idle_timeout", ("web-3",))
    assert (len(cells.mine.attempts), len(cells.mine.failures)) == (50, 1)


def test_the_second_lesson_says_what_its_cells_show():
    cells = run("00-token")
    token, clock = cells.token.finding.lead, cells.clock.finding.lead
    assert (cells.by_age.rate.tolist(), token.subject, token.cause) == ([0, 0, 1], "token", "connection_age")
    assert cells.by_hour[cells.by_hour > 0].to_dict() == {21: 1, 22: 1, 23: 1}
    assert (clock.subject, clock.clock_event) == ("clock", "starts_at_utc_midnight")


@pytest.mark.parametrize(
    ("example", "week", "period", "in_period"),
    [
        ("shop", "", "19 Oct 2026 – 22 Nov 2026", 18),
        ("shop", "2026-W44", "2026-W44", 5),
        ("shop", "2026-W47", "2026-W47", 0),
        ("service", "", "2026-W47", 93),
    ],
)
def test_every_table_and_chart_keeps_to_the_period_or_says_that_it_does_not(request, example, week, period, in_period):
    cells = run("01", case_file=request.getfixturevalue(example), week=week)
    diagnosis = cells.diagnosis
    assert cells.by_hour.sum() == cells.by_gap.failed.sum() == cells.by_weekday.failed.sum() == in_period
    assert period in verdict(diagnosis) and str(cells.traffic.time.dt.tz) == cells.case.timezone
    html = diagnosis.show()._repr_html_() + diagnosis.explore().default._repr_html_()
    titles = re.findall("<figcaption>(.*?)</figcaption>", html)
    has_earlier_logs = diagnosis.finding.logs_cover.start < diagnosis.finding.period.start
    unsaid = [title for title in titles if period not in title and "all the logs since" not in title]
    assert len(titles) >= 9 and bool(unsaid) != has_earlier_logs


def test_the_example_opens_on_the_problem_and_its_rates_are_the_verdicts(shop):
    cells = run("01", case_file=shop)
    found = cells.diagnosis.finding
    assert (found.status, cells.by_gap.rate.tolist()) == ("findings", [0, 0, 0, 0, 0, 0, 1])
    assert cells.by_gap.attempts.sum() == sum(gap.failed + gap.succeeded for gap in found.lead.gaps)
    assert cells.failed.time.dt.date.is_unique and len(cells.failed) == len(pd.bdate_range("2026-10-19", "2026-11-11"))


def test_a_hosts_rate_is_that_of_its_log_though_one_route_fails(tmp_path):
    table, _ = requests_of(Traffic(Service(idle_limit=1800), healthy_hosts=1, bots_a_day=9, plain_pages_a_day=90))
    table.write_csv(tmp_path / "calls.csv")
    cells = run("01", case_file=case_file(tmp_path, ""), attempts="calls.csv")
    logged = table.to_pandas().groupby("host").status
    assert cells.by_host.attempts.to_dict() == logged.size().to_dict()
    assert cells.by_host.failed.to_dict() == logged.agg(lambda status: (status >= 500).sum()).to_dict()
    for host, row in cells.by_host.iterrows():
        assert f"{host} {row.failed:,.0f} of {row.attempts:,.0f}" in cells.diagnosis.chart("host")._repr_html_()
    assert "calls.csv" in cells.shown and "→" in repr(cells.diagnosis.pick_failure())


def test_no_rate_is_given_without_successes(tmp_path):
    cells = run("01", case_file=case_file(tmp_path, ""), logs=[str(CASES / "logs/django_gunicorn.log")])
    assert cells.by_hour.sum() > 0 and cells.by_gap.empty and cells.by_side.empty


def test_the_failures_table_is_numbered_as_log_lines_is(shop):
    diagnosis = api.diagnose(api.load_case(shop))
    last_row = next(line for line in repr(diagnosis.show("failures")).splitlines() if "11 Nov 2026" in line)
    assert last_row.split()[0] == "17" and "2026-11-11T09:16" in repr(diagnosis.log_lines(17))


def test_a_week_that_no_log_covers_is_not_clear(shop):
    cells = run("01", case_file=shop, week="2027-W44")
    assert (cells.diagnosis.finding.status, "2027-W44" in verdict(cells.diagnosis)) == ("not_proved", True)


def test_logs_with_no_failure(tmp_path):
    write(tmp_path / "a.log", text_of(simulate(Shop(seconds=3 * DAY)).log))
    cells = run("01", case_file=case_file(tmp_path, 'logs.paths = ["a.log"]'))
    assert (cells.by_hour.sum(), cells.by_gap.attempts.sum() > 0) == (0, True)
    assert repr(cells.diagnosis.show("failures")).strip() == "None."


def test_audit(shop):
    cells = run("02", case_file=shop)
    assert sorted(cells.damaged.key) == sorted(product.key for product in cells.audit.finding.damaged)
    assert cells.by_reason.documents.sum() == 11 and len(cells.audit.healed) == 13
    assert cells.by_reason["keys"]["it was edited, but the pipeline never read the edit"] == ["1201", "1202"]
    assert cells.by_reason["keys"]["its variants were edited, but the product was not copied again"] == ["1346"]
    assert set(cells.documents.key) == set(cells.damaged.key) - {"1385"}  # which is missing from the index
    assert {"updated_at", "variants"} <= set(cells.edits.field)
    assert cells.edits.query("change == 'added'").key.tolist() == ["1374 (products-old)"]


def test_versions_mark_only_what_differs_and_show_each_copy(shop):
    audit = api.audit(api.load_case(shop))
    versions = audit.versions(1059)
    assert versions[versions.differs].index.tolist() == ["variants[0].sku", "variants[0].price", "variants[0].stock"]
    assert str(versions.loc["updated_at", "catalogue"]) == str(versions.loc["updated_at", "index"])
    assert audit.versions(1374).drop(columns="differs").loc["name"].tolist() == ["Bora 60"] * 3


def test_a_missing_value_is_highlighted_and_nothing_else_differs_without_a_catalogue(shop):
    case = api.load_case(shop)
    marked = re.findall("<mark>(.*?)</mark>", api.audit(case).pick_product().default._repr_html_())
    assert marked == ["1059-S", "–", "160.9", "–", "16", "–"]
    versions = api.audit(api.Case(file=case.file, index=case.index)).versions(1059)
    assert versions[versions.differs].index.tolist() == ["variants[0]"]


def test_the_catalogue_can_be_given_in_the_first_cell(tmp_path):
    files = {name: str(CASES / "audits/damaged" / f"{name}.csv") for name in ("products", "variants")}
    cells = run("02", case_file=case_file(tmp_path, ""), index=str(CASES / "audits/damaged/index.ndjson"), **files)
    assert len(cells.damaged) > 0 and "products.csv" in repr(cells.audit) and "variants.csv" in repr(cells.audit)


@pytest.mark.parametrize("name", ["sound", "damaged"])
def test_audit_of_exports(tmp_path, name):
    folder = CASES / "audits" / name
    settings = f'catalog = {{ products = "{folder}/products.csv", variants = "{folder}/variants.csv" }}\n'
    settings += f'index = {{ source = "{folder}/index.ndjson", as_of = 2026-11-16T07:00:00 }}'
    cells = run("02", case_file=case_file(tmp_path, settings))
    assert len(cells.damaged) == len(cells.audit.finding.damaged)
    assert cells.damaged.empty == (name == "sound")


@pytest.mark.parametrize("name", ["soft-delete", "aggregate-rows", "json-column", "split-list"])
def test_audit_through_a_pipeline(tmp_path, name):
    folder = CASES / "pipelines" / name
    settings = f'pipeline = {{ paths = ["{folder}/pipeline.conf"], follow = true }}\n'
    settings += f'database.url = "{folder}/shop.sqlite"\n'
    settings += f'index = {{ source = "{folder}/index.ndjson", as_of = 2026-12-01T00:00:00 }}'
    cells = run("02", case_file=case_file(tmp_path, settings))
    assert len(cells.damaged) == len(cells.audit.finding.damaged) > 0


@pytest.mark.parametrize(("example", "late", "listed"), [("shop", 0, 1), ("service", 1, 5)])
def test_timers(request, example, late, listed):
    cells = run("03", case_file=request.getfixturevalue(example))
    assert len(cells.connections) == listed
    assert late == sum(row.in_time == "no" for row in cells.review.finding.connections)
    assert not (cells.connections.query("in_time == 'yes'").spare_seconds <= 0).any()


def test_timers_of_a_pipeline_alone(tmp_path):
    cells = run("03", case_file=case_file(tmp_path, ""), pipeline=[str(CASES / "reviews/fixed.conf")])
    assert cells.connections.in_time.tolist() != ["no"] and len(cells.connections) == 1


def test_the_examples_guard_is_the_one_that_its_drill_tested(shop):
    (guard,) = run("03", case_file=shop).connections.guard_seconds
    trials = run("04", case_file=shop).proof.trials
    assert trials.outcome.tolist() == ["failed", "passed"] and guard < trials.idle_seconds.min()


def test_the_lab(shop):
    cells = run("07", case_file=shop)
    assert cells.broken.run.tolist() == ["before the fix"] and (cells.trials.expected == cells.trials.observed).all()


@pytest.mark.parametrize(("week", "changes", "slow"), [("2026-W47", 110, 2), ("2026-W44", 0, 0)])
def test_the_watermark_keeps_to_its_week(shop, week, changes, slow):
    cells = run("05", case_file=shop, week=week)
    assert (len(cells.edits), len(cells.slow), week in verdict(cells.study)) == (changes, slow, True)
    assert cells.study.margins.query("seconds == 60").at_risk.sum() == slow


def test_the_watermark_from_logs_alone(tmp_path):
    cells = run("05", case_file=case_file(tmp_path, f'logs.paths = ["{CASES}/copiers/healthy.log.gz"]'))
    assert (len(cells.edits), cells.study.finding.status) == (0, "not_proved")


def test_queries_that_agree(shop):
    cells = run("06", case_file=shop)
    assert (len(cells.differences), len(cells.new_rows)) == (0, cells.comparison.finding.new_rows)
    assert str(cells.new_rows.updated_at.dt.tz) == "America/Sao_Paulo"


def test_results_that_differ(tmp_path):
    write(tmp_path / "old.csv", "id,name,price\n1,a,10.5\n2,b,20\n3,c,30\n")
    write(tmp_path / "new.csv", "id,name,price\n1,x,12\n2,b,20\n4,d,40\n5,e,50\n")
    cells = run("06", case_file=case_file(tmp_path, 'comparison = { old = "old.csv", new = "new.csv", key = ["id"] }'))
    assert cells.differences.change.value_counts().to_dict() == {"changed": 2, "only_new": 2, "only_old": 1}
    assert cells.sizes.to_dict() == {"price": 1.5}


@pytest.mark.parametrize(("example", "failures"), [("shop", [5, 5, 5, 3, 0]), ("service", [82, 91, 93])])
def test_the_figures_behind_the_page(request, example, failures):
    cells = run("weekly", case_file=request.getfixturevalue(example))
    assert cells.trend.failures.tolist() == failures
    assert cells.report.finding.entry.logs.failures == failures[-1]


@pytest.mark.parametrize("deploy", ["", "2026-11-11 15:00", "2026-11-11T18:00:00Z", "2026-11-12"])
def test_only_long_gaps_test_a_deploy(shop, deploy):
    by_side = run("01", case_file=shop, deploy=deploy).by_side
    assert by_side[["attempts", "failed"]].to_numpy().tolist() == [[18, 18], [7, 0]]


def test_no_deploy_is_invented(service):
    cells = run("01", case_file=service)
    assert cells.by_side.empty and not cells.diagnosis.after_long_gaps.empty


def test_the_database_of_the_first_cell_is_the_one_that_is_read_and_named(shop, mariadb, database, monkeypatch):
    monkeypatch.setenv("IDLEGAP_DB_PASSWORD", mariadb.password)
    url = mariadb.url(database).replace(f":{mariadb.password}", "")
    mariadb.run(f"USE {database}", *TABLES)
    old = write(Path(shop, "mine/old.sql"), "SELECT id, name FROM products")
    new = write(Path(shop, "mine/new.sql"), "SELECT id, name FROM products WHERE id > 1")
    cells = run("06", case_file=shop, db=url, old_query=str(old), new_query=str(new))
    assert (cells.comparison.finding.old_rows, cells.comparison.finding.only_old) == (40, 1)
    assert f"/{database}," in cells.comparison._repr_html_() and "shop.sqlite" not in cells.shown


def test_a_changed_boundary_is_listed_among_the_differences(shop, tmp_path):
    changed = write(tmp_path / "new.sql", Path(shop, "sql/new.sql").read_text().replace("> :sql", ">= :sql"))
    cells = run("06", case_file=shop, new_query=str(changed))
    assert cells.differences.change.tolist() == ["only_new"] and "only in new" in cells.shown


def test_a_requests_log_line_is_shown_whole(service):
    lines = repr(api.diagnose(api.load_case(service)).log_lines(-1))
    assert 'HTTP/1.1" 500' in lines and "HTTP 500" not in lines


@pytest.mark.parametrize(
    "sql", ["SELECT id FROM products WHERE id = 1059", "-- one\nwith p as (select 1059 as id) select * from p;"]
)
def test_a_query_may_be_text(shop, sql):
    assert api.query(api.load_case(shop), sql, typed=True).id.tolist() == [1059]


def test_a_query_in_text_may_not_write_and_a_file_may_be_named_like_one(shop):
    case = api.load_case(shop)
    with pytest.raises(api.IdlegapError, match="SELECT"):
        api.query(case, "DELETE FROM products")
    write(Path(shop, "select all.sql"), "SELECT id FROM products")
    assert len(api.query(case, "select all.sql")) == 399
