"""Audits of only what changed, or of named products, and the alerts that they send."""

import json
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

import pytest

from idlegap import api
from idlegap.core.errors import IdlegapError
from idlegap.drills.lab.server import free_port
from idlegap.report.workspace.create import init
from tests.audit.test_generated_shops import ENGINES, add_other_writers, new_database, plant_faults, settings_of
from tests.support.ecs import CountingProxy
from tests.support.generated_shop import Shop
from tests.support.running import SEEDS, answer, write
from tests.support.search import fill, request

DAMAGED = {"1059", "1119", "1131", "1168", "1201", "1202", "1346", "1357", "1374", "1384", "1385"}


def states(audit, products=None):
    return {
        one.key: (one.state, one.fields) for one in audit.finding.damaged if not products or one.row_key in products
    }


@pytest.mark.parametrize("number", range(6 * len(SEEDS)))
def test_a_partial_audit_says_of_its_products_what_a_whole_one_does(number, tmp_path, index, mariadb, postgres):
    engine = ENGINES[number % len(ENGINES)]
    with new_database(engine, f"partial_{number}", tmp_path, mariadb, postgres) as (url, sql):
        shop = Shop(number, engine, sql, index)
        shop.insert(range(1, shop.design.size + 1))
        shop.poll()
        add_other_writers(shop)
        since = shop.time - timedelta(days=2)
        needed_a_copy, deleted, _ = plant_faults(shop)
        shop.flush()
        case = settings_of(shop, url, tmp_path)
        whole = api.audit(case)
        with_rows = {one.key for one in whole.finding.damaged if one.state != "orphaned"}

        keys = {str(key) for key in (*needed_a_copy, *shop.chance.sample(range(1, shop.design.size), 5))} - {
            str(deleted)
        }
        named = states(api.audit(case, keys=keys))
        assert {key: state for key, state in states(whole, keys).items() if key in with_rows}.items() <= named.items()
        assert named.items() <= states(whole).items()

        if shop.design.route == "expected" and not shop.design.copies_its_edit_time:
            with pytest.raises(IdlegapError, match="needs each row's edit time"):
                api.audit(case, since=since)
            return
        recent = api.audit(case, since=since)
        edited = {one.key for one in whole.finding.damaged if one.edited_at and one.edited_at >= since}
        assert edited & with_rows <= states(recent).keys() and states(recent).items() <= states(whole).items()
        assert recent.finding.checked < whole.finding.checked or shop.design.limit


@pytest.fixture
def shop(tmp_path):
    init(tmp_path, example=True)
    return tmp_path


def test_named_products_are_checked_and_an_older_plan_is_left_alone(shop):
    write(shop / "keys.txt", "\ufeff1059\r\n 1000 \r\n\r\n1119\r\n")
    answer("audit", "--case", shop, "--out", shop / "repair")
    undo = (shop / "repair/repair.sql").read_text()
    status, found = answer("audit", "--case", shop, "--keys", shop / "keys.txt", "--out", shop / "repair")
    assert (status, found["checked"], found["broken"], found["orphaned"]) == (1, 2, ["1059"], ["1119"])
    assert (shop / "repair/repair.sql").read_text() == undo and not found["repair"]["copied_again"]


def test_the_list_of_damage_serves_as_keys(shop):
    whole = answer("audit", "--case", shop, "--out", shop / "repair")[1]
    found = answer("audit", "--case", shop, "--keys", shop / "repair/damage.csv")[1]
    assert [(one["key"], one["state"]) for one in found["products"]] == [
        (one["key"], one["state"]) for one in whole["products"]
    ]


@pytest.mark.parametrize(
    ("keys", "status"), [(["1000"], "clear"), (["1000", "l000"], "not_proved"), (["x"], "not_proved")]
)
def test_a_mistyped_key_is_no_all_clear(shop, keys, status):
    assert api.audit(api.load_case(shop), keys=keys).finding.status == status


def test_a_recent_audit_says_what_it_cannot_see(shop):
    result = api.audit(api.load_case(shop), since="2026-11-09")
    assert {"1131", "1168"} <= states(result).keys() < DAMAGED and "1059" not in states(result)
    assert "since 9 Nov 2026 00:00. It cannot see older damage, or deleted rows." in " ".join(result.brief().split())


@pytest.mark.parametrize(
    ("since", "words"), [("1", "a span"), ("soon", "a span"), ("-1h", "a span"), ("2099-01-01", "later")]
)
def test_a_time_that_selects_nothing_is_refused(shop, since, words):
    with pytest.raises(IdlegapError, match=words):
        api.audit(api.load_case(shop), since=since)


class LiveShop:
    """A thousand sound products that were last edited years ago."""

    def __init__(self, folder, mariadb, database, index):
        self.folder, self.index, self.url = folder, index, mariadb.url(database)
        self.sql = lambda *statements: mariadb.run(*statements, database=database)
        self.sql(
            "CREATE TABLE products (id INT PRIMARY KEY, name TEXT, price INT, updated_at DATETIME, KEY (updated_at))",
            "INSERT INTO products SELECT seq, 'Lamp', 5, '2020-01-01' FROM seq_1_to_1000",
        )
        old = {"name": "Lamp", "price": 5, "updated_at": "2020-01-01T00:00:00Z", "@timestamp": "2020-01-01T00:00:09Z"}
        self.old = old
        fill(index, ((key, {"id": key, **old}) for key in range(1, 1001)), mappings={"dynamic": True})
        write(folder / "p.sql", "SELECT * FROM products")

    def rewrite(self, key, **changes):
        document = {"id": key, **self.old, "@timestamp": datetime.now(UTC).isoformat(), **changes}
        request("PUT", f"{self.index}/_doc/{key}?refresh=true", document)

    def audit(self, *options, team=(), leadership=(), index=None):
        settings = f"""timezone = "UTC"\ndatabase.url = "{self.url}"\nindex.source = "{index or self.index}"
        catalog = {{ products = "p.sql", notify = {json.dumps(team)} }}\nreport.notify = {json.dumps(leadership)}"""
        write(self.folder / "case.toml", settings)
        return answer("audit", "--case", self.folder, "--since", "1m", *options)


@pytest.fixture
def live(tmp_path, mariadb, database, index):
    return LiveShop(tmp_path, mariadb, database, index)


def test_only_the_changes_travel_and_an_edit_that_was_pending_is_looked_at_again(live):
    assert [(status, found["checked"]) for status, found in [live.audit()]] == [(0, 0)]
    live.rewrite(7, price=None)
    live.sql("UPDATE products SET price = 6, updated_at = UTC_TIMESTAMP() - INTERVAL 330 SECOND WHERE id = 8")
    address = urlsplit(live.index)
    with CountingProxy(address.port) as proxy:
        status, found = live.audit(index=f"http://127.0.0.1:{proxy.port}{address.path}")
    assert (status, found["checked"], found["broken"], found["stale"]) == (1, 2, ["7"], ["8"])
    assert sum(proxy.sizes) < 80_000


def test_new_damage_is_told_once_and_never_to_leadership(live, webhook, mailbox):
    def run():
        status = live.audit("--notify", team=[webhook.url], leadership=[mailbox.url])[0]
        return status, len(webhook.messages)

    assert run() == (0, 0)
    live.rewrite(7, price=None)
    assert [run(), run()] == [(1, 1), (1, 1)]
    assert "1 product is newly wrong in search." in webhook.messages[0]["message"]
    assert "- 7 Lamp: Shown without a price" in webhook.messages[0]["message"]
    live.rewrite(7, price=None, **{"@timestamp": "2020-01-02T00:00:00Z"})  # as it is once it has left the last minute
    live.rewrite(9, price=None)
    assert run() == (1, 2) and "- 7 " not in webhook.messages[1]["message"]
    live.rewrite(7)
    live.rewrite(9)
    assert run() == (0, 2)
    live.rewrite(7, price=None)
    assert (run(), mailbox.letters) == ((1, 3), [])


def test_news_that_reached_nobody_is_sent_again(live, webhook, mailbox):
    live.rewrite(7, price=None)
    assert live.audit("--notify", leadership=[mailbox.url])[0] == 2
    assert live.audit("--notify", team=[f"json://127.0.0.1:{free_port()}"])[0] == 2
    assert (live.audit("--notify", team=[webhook.url])[0], len(webhook.messages), mailbox.letters) == (1, 1, [])
