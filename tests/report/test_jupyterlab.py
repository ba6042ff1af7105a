"""The notebooks in a real JupyterLab in Chromium, as an analyst uses them."""

import re

import nbformat
import pytest
from playwright.sync_api import expect

from idlegap.report.workspace.create import init
from tests.support.jupyterlab import jupyterlab, opened, run_all, start_running
from tests.support.services import Service
from tests.support.shop import TABLES
from tests.support.traffic import Traffic, requests_of

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    init(folder, example=True)
    return folder


@pytest.fixture(scope="module")
def lab(shop, tmp_path_factory):
    with jupyterlab(shop, tmp_path_factory.mktemp("jupyter")) as address:
        yield address


def with_parameters(shop, name, typed):
    """Save a copy of a notebook with more typed into its first cell, and return its name."""
    notebook = nbformat.read(shop / f"notebooks/{name}.ipynb", as_version=4)
    next(cell for cell in notebook.cells if cell.cell_type == "code").source += f"\n{typed}"
    copy = f"copy-{len(list(shop.glob('notebooks/*')))}"
    nbformat.write(notebook, shop / f"notebooks/{copy}.ipynb")
    return copy


def picker(page, label):
    """The list with this label, and the widget that holds it."""
    widget = page.locator(".widget-vbox", has=page.get_by_text(label, exact=True).and_(page.locator("label")))
    return widget.get_by_label(label, exact=True), widget


def test_a_period_and_a_failure_can_be_picked(browser, lab):
    page = opened(browser, lab, "01-failures")
    run_all(page)
    expect(page.locator(".verdict")).to_contain_text("18 operations failed")
    periods, charts = picker(page, "Period")
    periods.select_option(label="26 Oct 2026 – 1 Nov 2026 (2026-W44)")
    expect(charts.locator("figcaption")).to_have_text([re.compile("2026-W44")] * 3)
    expect(charts.locator("img").first).to_have_attribute("alt", re.compile(r"W44\)\. 26 Oct 1; .*; 30 Oct 1$"))
    failures, lines = picker(page, "Failure")
    failures.select_option(index=17)
    expect(lines).to_contain_text(re.compile(r"→ \d+: \[2026-10-19T08:09.*1059"))
    lines.get_by_label("Lines").select_option(label="5 min before and after")
    expect(lines).to_contain_text("2026-10-19T08:13")
    assert page.locator("[data-mime-type='application/vnd.jupyter.stderr']").count() == 0


def test_a_host_and_a_route_can_be_picked(browser, lab, shop):
    table, _ = requests_of(Traffic(Service(idle_limit=1800), healthy_hosts=1, bots_a_day=9, plain_pages_a_day=90))
    table.write_csv(shop / "calls.csv")
    days = f'since = "{table["time"].min():%F}"\nuntil = "{table["time"].max():%F}"\ntimezone = "UTC"'
    page = opened(browser, lab, with_parameters(shop, "01-failures", f'attempts = "calls.csv"\n{days}'))
    run_all(page)
    hosts, charts = picker(page, "Host")
    hosts.select_option(label="web-1")
    charts.get_by_label("Route").select_option(label="/orders")
    expect(charts.locator("figcaption")).to_have_text([re.compile("web-1, /orders$")] * 5)
    own = table.to_pandas().query("host == 'web-1' and path == '/orders'")
    counts = re.compile(f"/orders {(own.status >= 500).sum():,} of {len(own):,}$")
    expect(charts.locator("img").last).to_have_attribute("alt", counts)


def test_a_product_can_be_picked(browser, lab):
    page = opened(browser, lab, "02-index-audit")
    run_all(page)
    products, versions = picker(page, "Product")
    products.select_option(label="1346 Bora 60 (Stale)")
    expect(versions.locator("tr", has=page.locator("mark"))).to_have_text([re.compile(r"variants\[\d\]\.price")] * 3)


def test_a_notebook_that_does_not_apply_stops_with_one_calm_line(browser, lab, shop):
    init(shop / "empty")
    page = opened(browser, lab, with_parameters(shop, "02-index-audit", 'case_file = "../empty"'))
    run_all(page)
    expect(page.locator(".jp-OutputArea-output:visible")).to_have_text([re.compile("no search index")])


def test_a_missing_password_is_asked_for_and_is_not_saved(browser, lab, shop, mariadb, database):
    mariadb.run(f"USE {database}", *TABLES, f"GRANT SELECT ON * TO {database}@'127.0.0.1' IDENTIFIED BY 'hunter22'")
    (shop / "all.sql").write_text("SELECT id, name FROM products")
    typed = f'db = "mysql://{database}@127.0.0.1:{mariadb.port}/{database}"\nold_query = new_query = "all.sql"'
    name = with_parameters(shop, "06-query-comparison", typed)
    page = opened(browser, lab, name)
    start_running(page)
    page.locator(".jp-Stdin input[type=password]").fill("hunter22")
    page.keyboard.press("Enter")
    page.evaluate("window.run")
    expect(page.locator(".verdict")).to_contain_text("agree on all 40 rows")
    page.evaluate("jupyterapp.commands.execute('docmanager:save')")
    saved = (shop / f"notebooks/{name}.ipynb").read_text()
    assert "Lamp 1" in saved and "hunter22" not in saved
