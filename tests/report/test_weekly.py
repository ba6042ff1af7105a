"""What the page says, week after week. The notebooks only display this, so it is tested without them."""

import json
from dataclasses import replace

import matplotlib
import pytest

from data.example.simulator import DAY, HOUR, Shop, simulate, text_of
from idlegap import api
from idlegap.connections.probe.saved import save_probe
from idlegap.drills.saved import load_experiments
from idlegap.io.saved import save
from idlegap.report.history import history_file
from idlegap.report.workspace.create import init
from tests.support.running import CASES, write

SETTINGS = """
timezone = "America/Sao_Paulo"
logs.paths = ["a.log"]
incidents.path = "by-hand.csv"
catalog = {{ products = "{audit}/products.csv", variants = "{audit}/variants.csv" }}
index = {{ source = "{audit}/index.ndjson", as_of = {as_of} }}
pipeline = {{ paths = ["{cases}/reviews/fixed.conf"], cutoff_seconds = 28800 }}
accepted_risks = [{{ risk = "Untested", reason = "No staging", date = 2026-11-01, topic = "proof" }}]
"""
HEALTHY, FAILING = Shop(), Shop(idle_limit=8 * HOUR)


@pytest.fixture
def report(tmp_path):
    def run(shop, week="2026-W46", index="sound", as_of="2026-11-16T07:00:00", log="", by_hand="", since=0):
        run = simulate(shop)
        write(tmp_path / "a.log", text_of([line for line in run.log if line[0] >= since]) + log)
        write(tmp_path / "by-hand.csv", "when,what\n" + by_hand)
        write(tmp_path / "case.toml", SETTINGS.format(audit=CASES / "audits" / index, as_of=as_of, cases=CASES))
        probe = load_experiments(CASES / "stored").probes[0]
        save_probe(replace(probe, wait_timeout=28800, cutoff_seconds=(28000, 29000)), tmp_path)
        result = api.weekly(api.load_case(tmp_path, report={"week": week}))
        save(result.finding.entry, history_file(result.case, week))
        return result.record().verdict["status"], " ".join(repr(result.show()).split())

    return run


def test_a_healthy_shop_is_all_clear(report):
    status, text = report(HEALTHY)
    assert status == "clear", text
    assert "Customers see the right details for all 60 products in search. No product update failed this week." in text


@pytest.mark.parametrize(
    ("shop", "settings", "words"),
    [
        (Shop(seconds=11 * DAY), {}, "The logs cover only 57% of the time"),
        (Shop(seconds=6 * DAY), {}, "We have no logs"),
        (Shop(holes=((9 * DAY, 10 * DAY),)), {}, "The logs cover only 86% of the time"),
        (Shop(watermark="clock"), {}, "cannot tell whether updates worked"),
        (
            HEALTHY,
            {"log": "[2026-11-12T08:00:00,000][ERROR][logstash.javapipeline][main] Surprise\n"},
            "1 unfamiliar error",
        ),
        (HEALTHY, {"by_hand": "2026-11-12 08:30,No price\n"}, "by hand that the logs do not explain"),
        (HEALTHY, {"as_of": "2026-12-20T07:00:00"}, "Later, on 20 December, a check found"),
        (HEALTHY, {"as_of": "2026-11-09T00:05:00"}, "Search was not fully checked"),
        (FAILING, {}, "The updates of 5 products failed"),
    ],
)
def test_no_false_all_clear(report, shop, settings, words):
    status, text = report(shop, **settings)
    assert (status != "clear", words in text) == (True, True), text
    assert "Nothing needs a decision" not in text


@pytest.mark.parametrize(("idle_hours", "status"), [(8, "clear"), (40, "not_proved")])
def test_a_quiet_week_is_clear_only_once_the_failures_are_shown_to_have_stopped(report, idle_hours, status):
    """Every night tests a limit of 8 hours, and only a weekend one of 40. The untested fix is an accepted risk."""
    shop = Shop(idle_limit=idle_hours * HOUR, fixed_at=8 * DAY, seconds=22 * DAY)
    found, text = report(shop, "2026-W47", as_of="2026-11-23T07:00:00")
    assert (found, "No product update failed this week" in text) == (status, True), text


def test_history_outlives_the_logs_and_the_damage(report, tmp_path):
    fixed = Shop(idle_limit=8 * HOUR, fixed_at=6 * DAY)
    first = report(fixed, "2026-W45", "damaged", "2026-11-09T07:00:00")[1]
    assert report(fixed, "2026-W45", "damaged", "2026-11-09T07:00:00")[1] == first
    saved = json.loads((tmp_path / "history/case/2026-W45.json").read_text())["result"]
    damaged = len(saved["index"]["damaged"])

    later = report(fixed, "2026-W45", "sound", "2026-11-14T07:00:00", since=7 * DAY)[1]
    assert (
        "The updates of 5 products failed" in later
        and f"errors in search for {damaged} of" in later
        and "saved by an earlier report" in later
    )
    text = report(fixed, since=7 * DAY)[1]
    assert f"wrong in search: 0 of 60. ▼ Down from {damaged} the week before." in text
    assert "A connection between two systems is closed" in text
    assert len(list((tmp_path / "history/case").iterdir())) == 2


def test_a_clean_week_in_the_history_hides_no_failure_that_is_found_later(report):
    assert report(HEALTHY)[0] == "clear"
    status, text = report(FAILING, since=10 * DAY)
    assert (status, "No product update failed" in text) == ("findings", False)


def test_a_product_that_the_catalogue_lacks_is_not_called_right_again(report):
    assert "Right again" not in report(Shop(idle_limit=8 * HOUR, products=range(5000, 6000)))[1]
    assert "Right again" in report(Shop(idle_limit=8 * HOUR, products=range(1000, 1005)))[1]


@pytest.mark.parametrize("language", ["en", "pt", "es"])
@pytest.mark.slow
def test_every_result_of_the_example_shows_and_plots(tmp_path, language):
    matplotlib.use("agg")
    init(tmp_path, example=True)
    case = api.load_case(tmp_path, language=language)
    results = [
        command(case)
        for command in (api.diagnose, api.audit, api.review, api.watermark, api.compare, api.weekly, api.proof)
    ]
    for result in (*results, api.lab(case, reuse=True)):
        assert 'class="verdict' in result.show()._repr_html_()
        for plot in (getattr(result, name) for name in dir(result) if name.startswith("plot_")):
            assert plot().get_title("left")
        matplotlib.pyplot.close("all")
    diagnosis = results[0]
    assert (
        len(diagnosis.failures)
        == diagnosis.attempts["failed"].sum()
        == (diagnosis.observations["kind"] == "dead").sum()
        == 18
    )
    assert api.log_records(case)["text"].str.contains("Exception when").sum() == 18
    assert len(api.diagnose(case.changed(report={"week": "2026-W44", "earlier_logs": False})).failures) == 5


def test_a_week_with_refused_documents_is_no_all_clear(report):
    refusal = (
        '[2026-11-11T09:03:00,120][WARN ][logstash.outputs.elasticsearch][main] Could not index event {:_id=>"7"}\n'
    )
    status, text = report(HEALTHY, log=refusal * 2)
    assert (status, "Search refused 2 product updates." in text) == ("findings", True)


def shop_with(folder, sales, settings='source = "sales.csv"'):
    """The example's page, with other sales figures."""
    init(folder, example=True)
    write(folder / "sales.csv", sales)
    case = (folder / "case.toml").read_text().replace('source = "sales.csv"', settings)
    write(folder / "case.toml", case)
    return api.weekly(api.load_case(folder))


def test_products_are_ranked_by_their_value_and_an_incomplete_total_says_so(tmp_path):
    week = shop_with(tmp_path, "id;weekly_sales\n1374;1.200,50\n1059;300,00\n1059;100,00\n1000;9.999,00\n1131;\n")
    table = repr(week.show("products"))
    assert table.index("(1374)") < table.index("(1059)") < table.index("(1131)") and "400 BRL" in table
    assert "account for at least 1,600 BRL in weekly sales" in week.record().verdict["text"]


def test_a_value_that_is_no_number_is_named(tmp_path):
    shop_with(tmp_path, "id,weekly_sales\n1059,lots\n")
    with pytest.raises(api.IdlegapError, match="'lots', which is no number"):
        api.audit(api.load_case(tmp_path))


def test_a_value_column_of_the_catalogue_is_not_expected_in_the_index(tmp_path):
    init(tmp_path, example=True)
    write(tmp_path / "sql/products.sql", "SELECT id, name, updated_at, id - 1000 AS weekly_sales FROM products")
    products = shop_with(tmp_path, "", settings="").finding.entry.index.damaged
    values = {product.key: product.value for product in products}
    assert (len(values), values["1059"], values["1119"]) == (11, 59, None)  # 1119 is no longer in the catalogue


def test_the_page_says_what_customers_see_of_each_product(tmp_path):
    init(tmp_path, example=True)
    damaged = api.weekly(api.load_case(tmp_path)).finding.entry.index.damaged
    seen = {damage.key: damage.what_customers_see for damage in damaged}
    wanted = {"1059": "no_price", "1346": "wrong_price", "1385": "not_found", "1119": "withdrawn", "1374": "twice"}
    assert wanted.items() <= seen.items() and seen["1201"] == "wrong_details"


def test_a_table_of_failed_requests_hits_no_product(tmp_path):
    rows = "".join(
        f"2026-11-{day} 0{hour}:00,{200 if hour > 1 else 500}\n" for day in range(16, 23) for hour in range(1, 9)
    )
    write(tmp_path / "calls.csv", f"time,status\n{rows}")
    init(tmp_path, example=True)
    case = api.load_case(tmp_path, attempts={"source": "calls.csv"})
    logs = api.weekly(case).finding.entry.logs
    assert (logs.failures, logs.products_hit) == (7, 0)
    assert "calls.csv, data row 49" in repr(api.diagnose(case).show("failures"))


def test_a_column_that_no_document_has_is_pointed_out(tmp_path):
    write(tmp_path / "p.csv", "id,sales\n" + "".join(f"{key},{key * 7}\n" for key in range(1, 9)))
    write(tmp_path / "i.ndjson", "".join(f'{{"_id": "{key}", "_source": {{"id": {key}}}}}\n' for key in range(1, 9)))
    case = api.Case().changed(
        catalog={"products": str(tmp_path / "p.csv")}, index={"source": str(tmp_path / "i.ndjson")}
    )
    assert "give --ignore sales" in " ".join(repr(api.audit(case)).split())
