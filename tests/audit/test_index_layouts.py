"""Indexes that are laid out otherwise than their catalogue, and are not damaged by that."""

import json
from datetime import UTC, datetime

import pytest

from idlegap import api
from tests.support.running import case, write
from tests.support.search import fill, hit, request

KEYS = range(1000, 1040)


def product(key, **changes):
    return {"id": key, "name": f"Lamp {key}", "price": key - 900} | changes


def as_lines(documents):
    return "\n".join(map(json.dumps, documents))


@pytest.fixture(params=["products", "expected"])
def shop(request, tmp_path):
    def settings(index, rows=None, **more):
        rows = rows or [product(key) for key in KEYS]
        table = [
            ",".join(rows[0]),
            *(",".join("" if one is None else str(one) for one in row.values()) for row in rows),
        ]
        sources = {
            "products": write(tmp_path / "p.csv", "\n".join(table)),
            "expected": write(tmp_path / "e.jsonl", as_lines(rows)),
        }
        if isinstance(index, dict):
            lines = "\n".join(hit("shop", key, source) for key, source in index.items())
            place = {"source": write(tmp_path / "index", lines), "as_of": datetime.now(UTC)}
        else:
            place = {"source": index}
        return case(catalog={request.param: sources[request.param]}, index=place, **more)

    return settings


SOUND = {key: product(key) for key in KEYS}


def test_a_new_sale_price_is_a_wrong_price_and_is_not_dated_by_the_last_write(shop):
    rows = [product(key, sale_price=5 if key == 1003 else None) for key in KEYS]
    held = {key: product(key, **{"@timestamp": "2026-01-01T00:00:00Z"}) for key in KEYS} | {
        1004: product(1004, price=None)
    }
    found = api.audit(shop(held, rows)).finding
    assert [(one.key, one.state, one.lacks_a_price, one.since) for one in found.products] == [
        ("1004", "broken", True, found.as_of),
        ("1003", "stale", False, found.as_of),
    ]


def test_blog_posts_are_no_damage_but_a_product_with_no_row_is(shop):
    posts = {f"post-{key}": {"id": key, "title": "Returns", "body": "Text"} for key in range(1000, 1008)}
    found = api.audit(shop(SOUND | posts)).finding
    assert (found.status, len(found.other_documents)) == ("clear", 8)
    leftovers = {7: product(7, old_field=1), 8: {"id": 8, "name": "Lamp"}}
    assert api.audit(shop(SOUND | posts | leftovers)).finding.keys("orphaned") == ["7", "8"]


def test_the_key_may_be_only_in_the_id(shop):
    held = {key: {"name": source["name"], "price": source["price"]} for key, source in SOUND.items()}
    assert api.audit(shop(held)).finding.status == "clear"
    assert api.audit(shop(held | {1003: {"name": "Old", "price": 103}})).reindex == ["1003"]


def test_a_price_that_the_catalogue_lacks_is_not_clear(shop):
    found = api.audit(shop(SOUND | {1003: product(1003, sale_price=5), 1004: product(1004, old_price=None)})).finding
    assert [(item.what, item.detail) for item in found.unchecked if item.could_hide_damage] == [
        ("other_prices", "sale_price")
    ]


def test_ids_that_a_spreadsheet_gave_decimals(shop, tmp_path):
    sales = write(tmp_path / "sales.csv", "id,sales\n1003.0,7\n1004.0,8\n")
    settings = shop(SOUND | {1003: product(1003, name="Old")}, [product(key, id=float(key)) for key in KEYS])
    found = api.audit(settings.changed(value={"source": sales, "column": "sales"})).finding
    assert [(one.key, one.value) for one in found.products] == [("1003", 7)]
    write(tmp_path / "sales.csv", "id,sales\nA-1003,7\n")
    assert "no_values" in [
        item.what for item in api.audit(settings.changed(value={"source": sales, "column": "sales"})).finding.unchecked
    ]


@pytest.mark.each_search_server
def test_a_mapping_that_cuts_prices_is_a_finding_in_a_snapshot_too(shop, index, tmp_path):
    rows = [product(key, price=19.99 if key % 5 == 1 else 20) for key in KEYS]
    fill(index, [(row["id"], row) for row in rows], mappings={"properties": {"price": {"type": "long"}}})
    api.snapshot(shop(index), tmp_path / "saved")
    for source in (index, str(tmp_path / "saved")):
        found = api.audit(shop(source, rows)).finding
        assert (found.status, found.truncated_fields, found.damaged) == ("findings", {"price": 8}, ())


@pytest.mark.each_search_server
@pytest.mark.parametrize("source", [{"excludes": ["na*"]}, {"includes": ["id", "price"]}])
def test_a_field_that_is_left_out_of_the_source_is_unchecked(shop, index, source):
    fill(index, SOUND.items(), mappings={"_source": source})
    found = api.audit(shop(index)).finding
    assert (found.status, found.unchecked_fields) == ("not_proved", ("name",))
    assert api.audit(shop(index).changed(catalog={"ignore": ["name"]})).finding.status == "clear"


def test_another_writers_hidden_field_holds_a_copy_back(shop, index):
    held = SOUND | {1003: product(1003, name="Old", embedding=[0.5])}
    fill(index, held.items(), mappings={"_source": {"excludes": ["embedding"]}})
    assert api.audit(shop(index)).finding.repair.losses == {"1003": ("embedding",)}


def test_an_alias_over_two_copies_gives_one_sentence_and_no_plan(shop, index):
    fill(f"{index}-v1", (SOUND | {1003: product(1003, name="Old")}).items())
    fill(f"{index}-v2", list(SOUND.items())[:30])
    search, _, name = index.rpartition("/")
    request("POST", f"{search}/_aliases", {"actions": [{"add": {"index": f"{name}-v*", "alias": name}}]})
    result = api.audit(shop(index))
    request("DELETE", f"{index}-v*")
    assert [(one.key, one.state) for one in result.finding.products] == [("1003", "stale")]
    assert f"{name}-v1, {name}-v2" in " ".join(repr(result).split()).replace("- ", "-") and result.reindex == []


def test_no_copy_is_offered_for_a_document_that_a_rollover_left_behind(shop, index):
    alias = index.rpartition("/")[2]
    fill(f"{index}-000001", (SOUND | {1003: product(1003, name="Old")}).items())
    request("PUT", f"{index}-000001/_alias/{alias}", {"is_write_index": True})
    assert api.audit(shop(index)).finding.repair.reindex == ("1003",)
    request("POST", f"{index}/_rollover", {})
    assert api.audit(shop(index)).finding.repair.left == {"1003": "would_duplicate"}
    request("DELETE", f"{index}-000001,{alias}-000002")


def test_a_document_that_an_alias_hides_is_not_overwritten(shop, index):
    alias = index.rpartition("/")[2]
    fill(f"{index}-v1", SOUND.items())
    request("PUT", f"{index}-v1/_alias/{alias}", {"filter": {"bool": {"must_not": {"ids": {"values": ["1003"]}}}}})
    assert api.audit(shop(index)).finding.repair.left == {"1003": "filtered_alias"}
    request("DELETE", f"{index}-v1")
