import pytest

from idlegap import api
from idlegap.experiments.shop import create_shop
from tests.support.running import case, write


def test_each_margin_saves_the_commits_shorter_than_it(tmp_path):
    rows = [("slow", "10:00:50", "10:03:10"), ("brief", "10:00:52", "10:01:10"), ("quick", "10:00:55", "10:00:55")]
    text = "id,changed_at,committed_at\n" + "".join(f"{key},2026-11-02 {a},2026-11-02 {b}\n" for key, a, b in rows)
    found = api.watermark(
        case(watermark={"changes": write(tmp_path / "a.csv", text), "margins_seconds": [0, 30, 300]})
    ).finding
    assert [one.never_repaired for one in found.margins] == [("brief", "slow"), ("slow",), ()]
    assert [one.mean_delay_seconds for one in found.margins][:2] == [5, 57.5]


def test_changes_come_from_the_binary_log(mariadb):
    database = create_shop(mariadb)
    slow = (
        "BEGIN",
        "UPDATE products SET name = 'x' WHERE id = 1",
        "DO SLEEP(2)",
        "COMMIT",
        "DELETE FROM products WHERE id = 2",
    )
    mariadb.run("BEGIN", "UPDATE products SET name = 'y'", "ROLLBACK", *slow, database=database)
    result = api.watermark(case(database={"url": mariadb.url(database)}, watermark={"binlog_table": "products"}))
    assert (result.finding.changes, result.finding.deletes) == (4, 1)
    assert "lower bound" in str(result)


@pytest.mark.parametrize(
    ("watermark", "faults"),
    [
        (lambda minute: f"'2026-11-02 08:{minute // 7:02}:00'", []),
        (lambda minute: "0", ["stuck"]),
        (lambda minute: "'1970-01-01 00:00:00'", ["stuck"]),
        (lambda minute: f"'2026-11-02 07:{minute % 9:02}:00'", ["backwards"]),
        (lambda minute: "'2026-11-02 11:00:00'", ["ahead"]),
    ],
)
def test_the_logged_watermark_is_watched(tmp_path, watermark, faults):
    poll = "[2026-11-02T08:{:02}:00,100][INFO ][logstash.inputs.jdbc][main] (0.001000s) SELECT * FROM p WHERE at > {}\n"
    log = write(tmp_path / "a.log", "".join(poll.format(minute, watermark(minute)) for minute in range(30)))
    assert [one.fault for one in api.watermark(case(logs={"paths": [log]})).finding.faults] == faults
