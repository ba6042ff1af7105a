"""Attempts from a table, a query or a DataFrame."""

import sqlite3
from contextlib import closing

import openpyxl
import pandas as pd
import polars as pl
import pytest

from idlegap import api
from idlegap.core.errors import IdlegapError
from tests.support.running import answer, case, write
from tests.support.services import DAY, Service, simulate

LIMIT, ZONE = 1800, "America/Sao_Paulo"
RUN = simulate(Service(seconds=13 * DAY, idle_limit=LIMIT, workers=2, twin_share=0.5))
TIME = pd.Series(pd.to_datetime(RUN.times, unit="s", utc=True)).dt.round("ms").dt.tz_convert(ZONE)
FAILED = pd.Series(RUN.failed)
PLAIN = pd.DataFrame({"time": TIME, "outcome": FAILED.map({True: "failed", False: "ok"})})
EXPECTED = api.diagnose(PLAIN).finding


def either(bad, good):
    return FAILED.map({True: bad, False: good})


def diagnose(folder, frame, *options):
    return answer("diagnose", "--attempts", write(folder / "a.csv", frame.to_csv(index=False)), "--tz", ZONE, *options)


def assert_as_expected(found):
    assert [failure["time"] for failure in found["failures"]] == [f.time.isoformat() for f in EXPECTED.failures]
    assert (found["cause"], found["cutoff_seconds"]) == (
        "idle_timeout",
        pytest.approx(EXPECTED.lead.cutoff_seconds, abs=0.2),
    )


def test_a_dataframe_gives_its_own_zone_and_its_rows_back():
    result = api.diagnose(PLAIN)
    low, high = result.finding.lead.cutoff_seconds
    assert (result.finding.timezone, low <= LIMIT <= high) == (ZONE, True)
    attempts = result.attempts
    assert (attempts["time"] == TIME).all() and (attempts["failed"] == FAILED).all()
    assert attempts["idle_seconds"][1:].tolist() == pytest.approx(TIME.diff().dt.total_seconds()[1:].tolist(), abs=2e-3)
    assert attempts["counts"].sum() == sum(gap.failed + gap.succeeded for gap in result.finding.lead.gaps)


@pytest.mark.parametrize(
    ("frame", "names"),
    [
        (pd.DataFrame({"When it ran": TIME, "Broke": FAILED}), {"time": "When it ran", "failed": "Broke"}),
        (pd.DataFrame({"failed": FAILED.astype(float).to_numpy()}, index=pd.DatetimeIndex(TIME)), {}),
        (
            pd.DataFrame({"time": TIME.dt.tz_localize(None), "ok": ~FAILED, "note": [{"a": 1}] * len(TIME)}),
            {"timezone": ZONE},
        ),
        (pl.from_pandas(PLAIN), {}),
    ],
    ids=["named columns", "an index of times", "no zone", "polars"],
)
def test_other_dataframes(frame, names):
    assert_as_expected(api.diagnose(frame, **names).to_dict())


@pytest.mark.parametrize(
    "columns",
    [
        {"status": either(503, 200)},
        {"http.response.status_code": either("500", "404"), "state": "São Paulo"},
        {"success": either("FALSE", "TRUE")},
        {"is_error": either(1, 0)},
        {"Resultado": either("Falha", "Sucesso")},
        {"event.outcome": either("failure", "success"), "status_code": either("500", "-")},
        {"error": either("true", "")},
        {"error.message": either("it broke", "-")},
    ],
    ids=lambda columns: " ".join(columns),
)
def test_outcomes_are_found_by_heading_and_values(tmp_path, columns):
    assert_as_expected(diagnose(tmp_path, pd.DataFrame({"time": TIME, **columns}))[1])


@pytest.mark.parametrize(
    "times",
    [
        TIME.dt.strftime("%b %-d, %Y @ %H:%M:%S.%f").str[:-3],
        TIME.dt.strftime("%d/%m/%Y %H:%M:%S,%f"),
        TIME.dt.tz_convert("UTC").dt.strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
        TIME.dt.as_unit("ms").astype("int64"),
        TIME.dt.as_unit("ns").astype("int64"),
    ],
    ids=["Kibana", "day first", "UTC", "milliseconds", "nanoseconds"],
)
def test_times_as_exports_spell_them_and_newest_first(tmp_path, times):
    assert_as_expected(diagnose(tmp_path, pd.DataFrame({"@timestamp": times, "outcome": PLAIN["outcome"]})[::-1])[1])


def test_a_table_sorted_by_outcome_does_not_turn_chance_into_a_timer(tmp_path):
    run = simulate(Service(stray_share=0.1, twin_share=0.8, attempts_a_visit=8, whole_seconds=True))
    frame = pd.DataFrame({"time": run.times, "failed": run.failed}).sort_values(
        "failed", ascending=False, kind="stable"
    )
    assert diagnose(tmp_path, frame)[1]["cause"] == "unrelated"


def test_clients_errors_and_health_checks(tmp_path):
    error = "com.mysql.cj.jdbc.exceptions.CommunicationsException: Communications link failure"
    work = PLAIN.assign(**{"host.name": RUN.workers, "url.path": "/orders/1", "error.message": either(error, "")})
    checks = pd.DataFrame(
        {"time": pd.date_range(TIME.min(), TIME.max(), freq="5min"), "outcome": "ok", "url.path": "/health"}
    )
    _, found = diagnose(tmp_path, pd.concat([work, checks]).sort_values("time"))
    low, high = found["cutoff_seconds"]
    assert (found["dead_connection"], found["connections"][0]["pool_size"], low <= LIMIT <= high) == (True, 1, True)


def test_callers_in_the_client_column_do_not_hide_the_timer(tmp_path):
    _, found = diagnose(tmp_path, PLAIN.assign(client=[f"customer {row % 97}" for row in range(len(PLAIN))]))
    assert_as_expected(found)


def test_each_service_of_an_export_has_its_own_verdict(tmp_path):
    calm = PLAIN.assign(time=TIME + pd.Timedelta("7min"), outcome="ok", service="mail")
    _, found = diagnose(tmp_path, pd.concat([PLAIN.assign(service="orders"), calm]).sort_values("time"))
    assert [(own["name"], own["cause"]) for own in found["connections"]] == [
        ("a.csv / orders", "idle_timeout"),
        ("a.csv / mail", "none"),
    ]


def test_a_query(tmp_path):
    with closing(sqlite3.connect(tmp_path / "apm.db")) as database:
        PLAIN.assign(time=TIME.dt.tz_convert("UTC").dt.tz_localize(None)).to_sql("calls", database, index=False)
    query = write(tmp_path / "a.sql", "SELECT time, outcome FROM calls")
    assert_as_expected(
        answer("diagnose", "--attempts", query, "--db", tmp_path / "apm.db", "--db-tz", "UTC", "--tz", ZONE)[1]
    )


def test_a_period_limits_the_table(tmp_path):
    settings = case(
        timezone=ZONE, attempts={"source": write(tmp_path / "a.csv", PLAIN.to_csv())}, report={"week": "2026-W45"}
    )
    result = api.diagnose(settings)
    assert len(result.failures) == (FAILED & (TIME < "2026-11-09")).sum() < len(result.context.failures)
    assert api.weekly(settings).finding.entry.logs.failures == (FAILED & TIME.between("2026-11-02", "2026-11-09")).sum()


def test_failures_alone_give_counts_and_no_cause(tmp_path):
    _, found = diagnose(tmp_path, PLAIN[FAILED])
    assert (len(found["failures"]), found["cause"], found["probabilities"]) == (FAILED.sum(), "undetermined", {})


@pytest.mark.parametrize(
    ("frame", "words"),
    [
        (pd.DataFrame({"time": TIME, "outcome": either("meh", "ok")}), "whether 'meh' is a failure"),
        (pd.DataFrame({"time": TIME, "result": FAILED}), "--failed-column"),
        (pd.DataFrame({"time": TIME, "flag": FAILED}), "no column says which attempts failed"),
        (pd.DataFrame({"time": TIME, "failed": FAILED, "status": 200}), "'failed' and 'status' differ"),
        (pd.DataFrame({"x": TIME, "failed": FAILED}), "--time-column"),
        (pd.DataFrame({"date": TIME.dt.date, "failed": FAILED}), "no time of day"),
        (pd.DataFrame({"time": TIME.mask(FAILED), "failed": FAILED}), "has no time"),
    ],
)
def test_what_is_unclear_is_refused(tmp_path, frame, words):
    status, message = diagnose(tmp_path, frame)
    assert status == 2 and words in message


def test_what_is_neither_a_case_nor_a_dataframe_is_refused():
    with pytest.raises(IdlegapError, match="not a list"):
        api.diagnose([1, 2])


@pytest.mark.parametrize(("status", "error"), [(200, "read ECONNRESET 10.0.0.2:6379"), ("", "socket hang up")])
def test_a_dead_connection_is_a_failure_whatever_the_status(tmp_path, status, error):
    frame = pd.DataFrame({"time": TIME, "status_code": either(status, 200), "error": either(error, "")})
    assert_as_expected(diagnose(tmp_path, frame)[1])


def test_a_refusal_that_keeps_to_a_timer_takes_its_suspect_from_its_error(tmp_path):
    frame = pd.DataFrame({"time": TIME, "status_code": either(400, 200), "error": either("jwt expired", "")})
    found = diagnose(tmp_path, frame)[1]
    assert (found["cause"], found["subject"], found["status"]) == ("idle_timeout", "token", "findings")


def test_rows_without_an_outcome_leave_nothing_proved(tmp_path):
    _, found = diagnose(tmp_path, pd.DataFrame({"time": TIME, "outcome": either("unknown", "ok")}))
    assert (found["status"], found["unchecked"][0]["amount"]) == ("not_proved", FAILED.sum())
    assert found["connections"][0]["successes"] == (~FAILED).sum()


@pytest.mark.parametrize("status", ["", "0", "-1", "499"])
def test_requests_with_no_answer_are_hangs_if_they_keep_to_a_timer(tmp_path, status):
    _, found = diagnose(tmp_path, pd.DataFrame({"time": TIME, "status_code": either(status, "200")}))
    assert (found["status"], found["cause"], found["failures"][0]["is_a_hang"]) == ("findings", "idle_timeout", True)


def test_a_sheet_with_a_column_for_the_date_and_one_for_the_time(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Date", "Time", "Result"])
    for time, outcome in zip(TIME, PLAIN["outcome"], strict=True):
        book.active.append([time.date(), time.time(), outcome])
    book.save(tmp_path / "a.xlsx")
    _, found = answer("diagnose", "--attempts", tmp_path / "a.xlsx", "--tz", ZONE)
    assert (found["cause"], len(found["failures"])) == ("idle_timeout", FAILED.sum())


@pytest.mark.parametrize(
    ("silent", "path", "status"),
    [
        (("2026-11-10 19:00", "2026-11-11 08:00"), "/orders", "clear"),
        (("2026-11-10 19:00", "2026-11-11 08:00"), "/health", "not_proved"),
        (("2026-11-10 07:00", "2026-11-10 20:00"), "/orders", "not_proved"),
        (("2026-11-10 19:00", "2026-11-12 08:00"), "/orders", "not_proved"),
    ],
)
def test_a_quiet_night_is_no_missing_data_but_a_silent_day_or_health_check_is(tmp_path, silent, path, status):
    times = pd.Series(pd.date_range("2026-11-02", "2026-11-20", freq="7min"))
    table = pd.DataFrame({"time": times, "status": 200, "path": "/orders"})[~times.between(*silent)]
    table.loc[table.index[::2], "path"] = path
    assert diagnose(tmp_path, table)[1]["status"] == status


@pytest.mark.parametrize("as_a_file", [False, True])
def test_a_heading_that_looks_like_a_pattern_is_a_heading(tmp_path, as_a_file):
    times = pd.date_range("2026-01-01", periods=3, freq="min")
    frame = pd.DataFrame({"time": times, "status": [200, 200, 500], "*": list("abc"), "^x$": [1, 2, 3]})
    attempts = api.diagnose(write(tmp_path / "calls.csv", frame.to_csv(index=False)) if as_a_file else frame).attempts
    assert attempts[["(*)", "(^x$)", "failed"]].to_numpy().tolist() == [
        ["a", 1, False],
        ["b", 2, False],
        ["c", 3, True],
    ]


@pytest.mark.parametrize("minutes", [0, 1])
@pytest.mark.parametrize("headings", ["time,status,path,api_key", "status,path,time,api_key"])
def test_a_failure_in_a_table_shows_its_attempt_and_no_raw_row(tmp_path, monkeypatch, headings, minutes):
    monkeypatch.chdir(tmp_path)
    rows = [
        {"time": f"2026-11-02 06:13:2{number}", "status": "200" if number else "500", "path": "/a", "api_key": "S3cr3t"}
        for number in range(6)
    ]
    write(tmp_path / "a.csv", "\n".join([headings, *(",".join(map(row.get, headings.split(","))) for row in rows)]))
    shown = repr(api.diagnose(case(logs={"paths": ["a.csv"]})).log_lines(0, minutes))
    assert "→ 1: 2026-11-02 06:13:20 /a 500" in shown
    assert "S3cr3t" not in shown
    assert shown.count("/a 200") == 5 * minutes
