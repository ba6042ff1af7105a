"""Work that an audit saves on alike products must not change its answer."""

import json
import random

import pytest

from idlegap import api
from idlegap.audit.repair import losses
from tests.support.running import case, write

PRICES = (19.9, 4.95, 20, 7, 0, 0.0, -1, None, "", "14,95 €", "12", "0", "on request", "%{price}", "%{price} EUR")
EXTRAS = (None, "", "red", 0, 3, 2.5, True, False, [], ["a"], {}, {"price": 5}, '{"price": 5}', "[]")


def product(rng, key):
    def now_and_then(odd, usual):
        return rng.choice(odd) if rng.random() < 0.25 else usual

    variants = [
        {"sku": f"S{key}-{number}", "price": now_and_then(PRICES, rng.randrange(1, 9999) / 100)}
        for number in range(now_and_then((0, 1, 3), 2))
    ]
    return {
        **{"id": key, "updated_at": "2026-11-02T08:00:00Z", "price": now_and_then(PRICES, 9.9)},
        **{"extra": now_and_then(EXTRAS, "blue"), "variants": now_and_then([variants[::-1]], variants)},
    }


def audit(folder, expected, indexed):
    hits = ({"_index": "products", "_id": str(one["id"]), "_source": one} for one in indexed)
    rows, dump = ("".join(json.dumps(one) + "\n" for one in side) for side in (expected, hits))
    index = {"source": write(folder / "index.ndjson", dump), "as_of": "2026-11-09T08:00:00Z"}
    return api.audit(case(catalog={"expected": write(folder / "expected.ndjson", rows)}, index=index)).finding


def two_sides(seed):
    rng = random.Random(seed)
    return ([product(rng, key) for key in range(1, 600)] for _ in range(2))


@pytest.mark.parametrize("seed", range(3))
def test_remembered_losses_are_those_worked_out_for_each_product(tmp_path, monkeypatch, seed):
    remembered = audit(tmp_path, *two_sides(seed))
    monkeypatch.setattr(losses, "MOST_OUTLINES", 0)
    monkeypatch.setattr(losses, "_changed_parts", lambda old, new: (old, new))
    assert 50 < len(remembered.repair.held_back) < len(remembered.damaged)
    assert audit(tmp_path, *two_sides(seed)).repair == remembered.repair


def test_a_variant_is_compared_with_the_one_of_its_sku_wherever_it_stands(tmp_path):
    """Paired by their empty prices, these variants would differ only in a SKU and a price, and not lack one."""
    expected = [{"id": 1, "variants": [{"sku": "A", "price": 14.5}, {"sku": "B", "price": None}]}]
    variants = [{"sku": "A", "price": None}, {"sku": "B", "price": 3}]
    for in_order in (variants, variants[::-1]):
        (found,) = audit(tmp_path, expected, [{"id": 1, "variants": in_order}]).products
        assert (found.state, found.fields, found.lacks_a_price) == ("broken", ("variants.price",), True)


@pytest.mark.parametrize(("prices", "is_held_back"), [((8.5, None), False), ((None, 8.5), True)])
def test_products_of_one_outline_differ_in_which_variant_keeps_its_price(tmp_path, prices, is_held_back):
    """The first product has the same outline, but its SKUs are the other way round, and so is its answer."""

    def side(skus_by_key, prices):
        return [
            {"id": key, "variants": [{"sku": sku, "price": price} for sku, price in zip(skus, prices, strict=True)]}
            for key, skus in enumerate(skus_by_key, 1)
        ]

    found = audit(tmp_path, side(["BA", "AB"], prices), side(["AB", "AB"], (9.5, None)))
    assert found.repair.held_back == ["2" if is_held_back else "1"]


@pytest.mark.parametrize("key", ["sku", "SKU"])
def test_a_document_of_another_product_is_held_back_however_the_key_is_spelled(tmp_path, key):
    rows = f"{key},slug,price\nA1,red,10\nB2,blue,12\n"
    held = ({"sku": "Z9", "slug": "red", "price": 5}, {"sku": "B2", "slug": "blue", "price": 12})
    dump = "".join(json.dumps({"_index": "p", "_id": one["slug"], "_source": one}) + "\n" for one in held)
    catalog = {"products": [write(tmp_path / "products.csv", rows)], "key": key, "document_id": "%{slug}"}
    found = api.audit(case(catalog=catalog, index={"source": write(tmp_path / "index.ndjson", dump)})).finding
    assert (found.repair.left, found.repair.reindex) == ({"red": "taken_over"}, ())


def test_a_number_is_not_emptied_though_nothing_else_changes(tmp_path):
    others = [{"id": key, "weight": 3} for key in range(2, 9)]
    found = audit(tmp_path, [{"id": 1, "weight": None}, *others], [{"id": 1, "weight": 7}, *others])
    assert found.repair.losses == {"1": ("weight",)}
