"""Whole pages, held against their stored text. IDLEGAP_TEST_REWRITE=1 stores them anew: then read the diff."""

import os
import re
from dataclasses import replace

import pytest

from idlegap import api
from idlegap.core.display.blocks import Chart
from idlegap.core.display.language import using_case_language
from idlegap.core.times import DAY, HOUR
from idlegap.logs.events import Incident
from idlegap.report.page.decisions import decisions
from idlegap.report.page.story import story_chart
from idlegap.report.staff_notes import count_by_problem
from tests.support.running import CASES, write
from tests.support.weeks import FAILING, START, WORKSPACES, service_in, shop_in

# Words that these languages share with English.
ALIKE = {"total", "chance", "logs", "log", "min", "pipeline", "gateway", "cache", "error", "comparable"}


def page_of(folder, **changes):
    """Its words, and then the titles of its charts."""
    page = api.weekly(api.load_case(folder, **changes)).show()
    with using_case_language(page.case):
        charts = [block.title for block in page.blocks() if isinstance(block, Chart)]
    text = "\n\n* ".join([repr(page), *charts])
    text = re.sub(r"idlegap\s+\S+\s+Python\s+\S+\s+Polars\s+\S+", "(…).", text)  # the versions
    return re.sub(r"(?m) +$", "", text) + "\n"


@pytest.mark.parametrize(
    ("workspace", "language"), [*((name, "en") for name in WORKSPACES), ("fixed", "pt"), ("service", "es")]
)
def test_a_page_reads_as_stored(tmp_path, workspace, language):
    WORKSPACES[workspace](tmp_path)
    name = workspace if language == "en" else f"{workspace}-{language}"
    page, stored = page_of(tmp_path, language=language), CASES / "pages" / f"{name}.txt"
    if os.environ.get("IDLEGAP_TEST_REWRITE"):
        write(stored, page)
    assert page.split() == stored.read_text(encoding="utf-8").split()


def test_a_product_that_two_lookups_failed_on_is_listed_once(tmp_path):
    shop_in(tmp_path, replace(FAILING, lookups=2))
    week = api.weekly(api.load_case(tmp_path))
    keys = [hit.key for hit in week.finding.entry.logs.hits]
    listed = repr(week.show("products"))
    assert len(keys) > len(set(keys)) and {listed.count(f"({key})") for key in keys} == {1}


@pytest.mark.parametrize("workspace", ["fixed", "service"])
@pytest.mark.parametrize("language", ["pt", "es"])
@pytest.mark.slow
def test_a_translated_example_has_no_english(tmp_path, workspace, language):
    WORKSPACES[workspace](tmp_path)
    english, translated = (
        set(re.findall(r"\b[a-z]{3,}\b", page_of(tmp_path, language=each))) for each in ("en", language)
    )
    assert english & translated <= ALIKE


def week_of(folder, workspace):
    WORKSPACES[workspace](folder)
    return api.weekly(api.load_case(folder))


def test_stray_errors_ask_nothing_and_keep_their_status(tmp_path):
    week = week_of(tmp_path, "stray-error")
    assert (week.record().verdict["status"], decisions(week.finding)) == ("findings", [])
    assert "Needs action" not in week.show()._repr_html_()


@pytest.mark.parametrize("failures", [4, 6])
def test_errors_are_no_strays_if_they_are_more_than_a_few_or_keep_to_a_timer(tmp_path, failures):
    errors = iter([500] * failures)
    is_due = (lambda gap, luck: gap > 6 * HOUR) if failures == 4 else (lambda gap, luck: luck < 0.01)
    service_in(tmp_path, lambda time, gap, luck: next(errors, 200) if time > 17 * DAY and is_due(gap, luck) else 200)
    week = api.weekly(api.load_case(tmp_path)).finding
    assert (week.entry.logs.failures, len(decisions(week))) == (failures, 1)


def test_the_chart_keeps_the_bugs_damage_apart_and_level_after_the_fix(tmp_path):
    week = week_of(tmp_path, "fixed")
    told = story_chart(week.finding).draw.keywords["told"]
    fixed_on, days = told.fix[0], sorted(told.left_wrong)
    assert (str(fixed_on), max(told.failures), sum(told.failures.values())) == ("2026-11-11", fixed_on, 18)
    assert {told.left_wrong[day] for day in days if day >= fixed_on} == {5}
    assert list(told.other_damage.values()) == [6]


@pytest.mark.parametrize(
    ("note", "problem"),
    [
        ("Product without price", "no_price"),
        ("PRODUTO SEM PREÇO", "no_price"),
        ("el precio vacío", "no_price"),
        ("price was wrong", "wrong_price"),
        ("não aparece na busca", "not_found"),
        ("Stock shown as zero", "wrong_stock"),
        ("Price is right, but no photo", "other"),
    ],
)
def test_a_staff_note_is_counted_under_its_problem(note, problem):
    assert count_by_problem([Incident(START, note, "")]) == {problem: 1}
