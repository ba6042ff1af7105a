"""A simulated web service's bad weeks. No kind of failure may hide another, or lend it its cause or its fix."""

import random
from datetime import UTC, datetime, timedelta

import pytest

from idlegap import api
from idlegap.core.times import DAY, HOUR
from idlegap.io.saved import save
from idlegap.report.history import history_file
from idlegap.report.workspace.create import init
from tests.support.notebooks import run_cells
from tests.support.running import write
from tests.support.services import Service
from tests.support.traffic import Traffic, requests_of

START = datetime(2026, 11, 2, tzinfo=UTC)
WEEK, ITS_START = "2026-W48", 21 * DAY
GONE = 'pymysql.err.OperationalError: (2006, "MySQL server has gone away")'
REFUSED = "pymysql.err.OperationalError: (2003, \"Can't connect to MySQL server on 'db' (Connection refused)\")"


def times(seed, days=31):
    """Bursts of requests in office hours."""
    chance, found = random.Random(seed), []
    for day in (day for day in range(days) if day % 7 < 5):
        for _ in range(9):
            start = day * DAY + chance.uniform(8, 18) * HOUR
            found += [start + 60 * step for step in range(chance.randint(3, 9))]
    return sorted(found)


def requests(seed=1, limit=None, fixed_on_day=99, days=31, also=lambda time: None):
    """Each time, with its error or None."""
    moments = times(seed, days)
    rows = []
    for before, time in zip([0, *moments], moments, strict=False):
        is_dead = limit and time - before > limit and time < fixed_on_day * DAY
        rows.append((time, also(time) or (GONE if is_dead else None)))
    return rows


def logs(folder, rows, with_errors=True):
    access, errors = [], ["2026-11-02 00:00:01,000 INFO app: started\n"]
    for seconds, error in rows:
        time = START + timedelta(seconds=int(seconds))
        access.append(f'10.0.0.5 - - [{time:%d/%b/%Y:%H:%M:%S %z}] "GET /visits HTTP/1.1" {500 if error else 200} 9\n')
        if error:
            errors.append(f"{time:%F %T},123 ERROR app: Exception on /visits\nTraceback (most recent call last):\n")
            errors.append(f'  File "app.py", line 9, in view\n{error}\n')
    write(folder / "access.log", "".join(access))
    if with_errors:
        write(folder / "error.log", "".join(errors))
    return sum(bool(error) for time, error in rows if ITS_START <= time < ITS_START + 7 * DAY)


def page(folder, settings='logs.paths = ["logs/*"]'):
    write(folder / "case.toml", f'timezone = "UTC"\nreport.week = "{WEEK}"\n{settings}')
    week = api.weekly(api.load_case(folder))
    return week.finding, " ".join(repr(week.show()).split())


def in_the_outage(time):
    return REFUSED if 22 * DAY < time < 24 * DAY else None


@pytest.mark.parametrize("with_errors", [True, False])
@pytest.mark.parametrize("old_limit", [None, HOUR])
def test_an_outage_is_counted_and_is_given_no_fix(tmp_path, with_errors, old_limit):
    failed = logs(tmp_path / "logs", requests(limit=old_limit, fixed_on_day=10, also=in_the_outage), with_errors)
    week, text = page(tmp_path)
    assert (week.status, week.entry.logs.failed_requests) == ("findings", failed)
    assert f"37% of requests failed this week ({failed} of 254)." in text and "Up from 0 the week before." in text
    assert "keep it in place" not in text and "check its connection" not in text
    assert week.findings.diagnose.status == "findings"


def test_a_new_bug_is_not_blamed_on_a_timeout_that_was_fixed(tmp_path):
    def bug(time):
        return "KeyError: 'dose'" if time > ITS_START and random.Random(time).random() < 0.3 else None

    failed = logs(tmp_path / "logs", requests(limit=HOUR, fixed_on_day=10, also=bug))
    week, text = page(tmp_path)
    assert (week.lead.dead_connection, [kind.failures_in_period for kind in week.kinds]) == (None, [failed, 0])
    assert "check its connection" not in text and "which this fix does not cover" in text


SERVICES = """logs.sources = [{ paths = ["a/*"], service = "visits" }, { paths = ["b/*"], service = "pharmacy" }]"""


def test_the_service_that_still_fails_leads(tmp_path):
    logs(tmp_path / "a", requests(2, limit=1800, fixed_on_day=15))
    failed = logs(tmp_path / "b", requests(3, limit=8 * HOUR))
    week, text = page(tmp_path, SERVICES)
    assert [(kind.name, kind.failures_in_period) for kind in week.kinds] == [("pharmacy", failed), ("visits", 0)]
    assert (week.fix, "No. The latest failure was on" in text) == ("not_tried", True)
    cells = run_cells("01", case_file=str(tmp_path))
    assert cells.by_gap["rate"].dropna().tolist()[-2:] == [0, 1]


def test_a_service_whose_logs_stop_is_named(tmp_path):
    logs(tmp_path / "a", requests(2))
    logs(tmp_path / "b", requests(3, days=19))
    week, text = page(tmp_path, SERVICES)
    assert (week.status, "Logs are missing from pharmacy," in text) == (
        "not_proved",
        True,
    )


def test_an_error_log_with_nothing_to_report_keeps_no_service_from_an_all_clear(tmp_path):
    logs(tmp_path / "logs", requests())
    week, text = page(tmp_path)
    assert (week.status, week.findings.watermark) == ("clear", None)
    assert not any(word in text.lower() for word in ("product", "search", "copier"))


def test_a_table_that_goes_on_covers_the_weekend(tmp_path):
    rows = "".join(f"{START + timedelta(seconds=time):%F %T},200\n" for time in times(4))
    write(tmp_path / "calls.csv", f"timestamp,status\n{rows}")
    assert page(tmp_path, 'attempts.source = "calls.csv"')[0].status == "clear"


def test_a_week_with_no_request_is_clear_nowhere(tmp_path):
    rows = requests(limit=HOUR, fixed_on_day=10)
    logs(tmp_path / "logs", [row for row in rows if not ITS_START < row[0] < ITS_START + 7 * DAY])
    week, _ = page(tmp_path)
    assert (week.status, week.findings.diagnose.status) == ("not_proved", "not_proved")


def test_daily_rotations_cover_what_one_file_does(tmp_path):
    rows = requests()
    for day in {int(time // DAY) for time, _ in rows}:
        logs(tmp_path / "day", [row for row in rows if row[0] // DAY == day], with_errors=False)
        write(tmp_path / f"logs/access.log.{31 - day}", (tmp_path / "day/access.log").read_text())
    assert page(tmp_path)[0].status == "clear"


def test_failed_health_checks_are_no_users_requests(tmp_path):
    rows = requests()
    logs(tmp_path / "logs", rows, with_errors=False)
    lines = (tmp_path / "logs/access.log").read_text().splitlines(keepends=True)
    checks = (line.replace("/visits", "/healthz").replace(" 200 ", " 503 ") for line in lines)
    write(tmp_path / "logs/access.log", "".join(map(str.__add__, lines, checks)))
    week, text = page(tmp_path)
    made = sum(ITS_START <= time < ITS_START + 7 * DAY for time, _ in rows)
    assert (week.status, week.entry.logs.failed_requests, week.entry.logs.lookups) == ("findings", 0, made)
    assert (
        f"No request failed this week. There were {made} requests in all. {made} automatic health checks failed."
        in text
    )


def keep_the_week_before(folder):
    write(folder / "case.toml", 'timezone = "UTC"\nlogs.paths = ["logs/*"]\nreport.week = "2026-W47"')
    week = api.weekly(api.load_case(folder))
    save(week.finding.entry, history_file(week.case, "2026-W47"))
    return week.finding.status


def test_a_fixed_service_stays_clear_when_its_failures_rotate_away(tmp_path):
    rows = requests(limit=HOUR, fixed_on_day=8)
    logs(tmp_path / "logs", rows)
    assert keep_the_week_before(tmp_path) == "clear"
    logs(tmp_path / "logs", [row for row in rows if row[0] > 15 * DAY])
    week, text = page(tmp_path)
    assert (week.status, week.fix, "Find the cause" in text) == ("clear", "stopped", False)


def test_failures_that_come_back_are_said_to(tmp_path):
    fixed, failing = requests(limit=HOUR, fixed_on_day=8), requests(limit=HOUR)
    logs(tmp_path / "logs", [old if old[0] < ITS_START else new for old, new in zip(fixed, failing, strict=True)])
    assert keep_the_week_before(tmp_path) == "clear"
    assert "The failures stopped after 9 November, but have come back." in page(tmp_path)[1]


def test_drills_alone_do_not_show_that_a_fix_is_in_production(tmp_path):
    init(tmp_path, service=True)
    write(tmp_path / "case.toml", 'timezone = "UTC"\nreport.week = "2026-W48"\n')
    page = " ".join(repr(api.weekly(api.load_case(tmp_path)).show()).split())
    assert "A fix is ready." in page and "cannot show that the fix is in production" in page


def test_an_expired_token_is_to_be_renewed(tmp_path):
    expired = "botocore.exceptions.ClientError: An error occurred (ExpiredToken): The provided token has expired."
    logs(tmp_path / "logs", [(time, error and expired) for time, error in requests(limit=HOUR)])
    text = page(tmp_path)[1]
    assert "renew its token or password" in text and "The likely cause is a token: a temporary password" in text


def test_a_storefronts_failure_hits_no_product_and_undoes_no_proof(tmp_path):
    init(tmp_path, example=True)
    rows = requests()
    first = next(time for time, _ in rows if time > 15 * DAY)
    logs(tmp_path / "logs", [(time, "502" if time == first else None) for time, _ in rows], with_errors=False)
    week = api.weekly(api.load_case(tmp_path)).finding
    assert (week.entry.logs.failures, week.entry.logs.products_hit) == (1, 0)
    assert (week.fix, week.lead.cause) == ("proved", "idle_timeout")
    assert [concern.what for concern in week.concerns] == ["failures", "damage"]


def test_hangs_on_one_host_reach_the_page_without_the_hosts_name(tmp_path):
    table, _ = requests_of(Traffic(Service(idle_limit=HOUR), symptom="unanswered", healthy_hosts=2))
    table.write_csv(tmp_path / "requests.csv")
    write(tmp_path / "case.toml", 'timezone = "UTC"\nattempts.source = "requests.csv"\nreport.week = "2026-W46"')
    result = api.weekly(api.load_case(tmp_path))
    words = " ".join(repr(result.show()).split())
    assert result.finding.status == "findings" and "Only 1 of the hosts fails. The failures come after" in words
    assert "replace unused connections" not in words and "web-1" not in words + repr(result.finding.entry)
