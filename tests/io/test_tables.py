import zipfile
from datetime import UTC, date, datetime, time
from decimal import Decimal
from zoneinfo import ZoneInfo

import openpyxl
import polars as pl
import pyarrow.parquet
import pytest

from idlegap import api
from idlegap.core import large_arrays
from idlegap.core.errors import IdlegapError
from idlegap.io.tables import json_rows, workbook
from idlegap.io.tables import reader as tables
from idlegap.io.tables.as_text import text_columns
from idlegap.io.tables.date_parsing import parse_moment
from idlegap.io.tables.time_columns import seconds_of, with_dates
from tests.support.running import case, write


def incidents(path, **settings):
    found = api.diagnose(case(incidents={"path": str(path)}, **settings)).finding
    return [(f"{incident.time:%F %R}", incident.what) for incident in found.incidents]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        "when,what\n2026-11-16 08:15,Sem preço\n",
        "Correções\r\n\r\nData;Hora;O que foi;\r\n16/11/2026;8h15;Sem preço;\r\n;;;\r\n",
        "Fecha\tHora\tQué pasó\n16 de noviembre de 2026\t8:15 a. m.\tSem preço\n",
        'sep=;\nCarimbo de data/hora;Problema\n"segunda-feira, 16 de novembro de 2026 às 08:15";Sem preço',
        "Timestamp,Problem\n2026-11-16 05:15:00 GMT-3,Sem preço\n",
        "Date, Time, What\n2026-11-16, 08:15, Sem preço\nTotal, , 1\n",
        "Date,Time,What\n46342,0.34375,Sem preço\n",
    ],
)
def test_a_list_as_staff_keep_it(tmp_path, text, encoding):
    assert incidents(write(tmp_path / "list.csv", text.encode(encoding))) == [("2026-11-16 08:15", "Sem preço")]


def test_a_spreadsheet_with_a_title_and_real_dates(tmp_path):
    book = openpyxl.Workbook()
    for row in (["Fixed by hand"], [], ["Date", "Time", "What"], [date(2026, 11, 3), time(8, 15), "No price"]):
        book.active.append(row)
    book.save(tmp_path / "list.xlsx")
    assert incidents(tmp_path / "list.xlsx") == [("2026-11-03 08:15", "No price")]


def test_the_option_that_tells_day_from_month(tmp_path):
    path = write(tmp_path / "list.csv", "when,what\n03/11/2026 08:00,x\n")
    assert incidents(path, date_order="dmy")[0][0] == "2026-11-03 08:00"
    assert incidents(path, date_order="mdy")[0][0] == "2026-03-11 08:00"


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("a.csv", "", "empty"),
        ("a.csv", "name,price\na,1\n", "no heading names a date"),
        ("a.csv", "when,what\nyesterday,x\n", "'yesterday' is not a date"),
        ("a.csv", "when,what\n16 Nov 08:00,x\n", "lacks a day, a month or a year"),
        ("a.csv", "when,what\n16/11/2026,x\n11/17/2026,y\n", "one way"),
        ("a.xlsx", "not a spreadsheet", "cannot be read"),
        ("a.parquet", "PAR1", "not a whole Parquet"),
        ("a.jsonl", '{"when": ' + "[" * 100_000, "nested deeper"),
    ],
    ids=range(8),
)
def test_a_wrong_table_is_refused_by_name(tmp_path, name, text, words):
    with pytest.raises(IdlegapError, match=f"{name}.*{words}"):
        incidents(write(tmp_path / name, text))


def test_a_spreadsheet_that_unpacks_too_far_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(workbook, "MAX_UNZIPPED_BYTES", 1000)
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sheet.xml", "0" * 2000)
    with pytest.raises(IdlegapError, match="unpacks to more"):
        incidents(tmp_path / "a.xlsx")


def test_values_arrive_unchanged(tmp_path):
    text = 'code;name;price;big\n007;NA;1.234,50;9007199254740993\n010;"";2;\n'
    rows = tables.read_table(tmp_path / write(tmp_path / "a.csv", text)).with_plain_numbers().frame.rows()
    assert rows == [("007", "NA", "1234.50", "9007199254740993"), ("010", "", "2", None)]
    pl.DataFrame({"big": [9007199254740993, None]}).write_parquet(tmp_path / "a.parquet")
    assert tables.read_table(tmp_path / "a.parquet").frame.rows() == [("9007199254740993",), (None,)]


@pytest.mark.parametrize("block", range(1, 12))
def test_quotes_are_read_alike_wherever_a_block_ends(tmp_path, monkeypatch, block):
    monkeypatch.setattr(large_arrays, "BLOCK", block)
    quoted = 'id,name\n1,"a, ""b"""\n2,"c\nd"\n'
    write(tmp_path / "quoted.csv", quoted)
    write(tmp_path / "inches.csv", quoted + '3,TV 32"\n4,TV 40"\n')
    rows = [("1", 'a, "b"'), ("2", "c\nd")]
    assert tables.read_table(tmp_path / "quoted.csv").frame.rows() == rows
    assert tables.read_table(tmp_path / "inches.csv").frame.rows() == [*rows, ("3", 'TV 32"'), ("4", 'TV 40"')]


@pytest.mark.parametrize(("hours", "clustered"), [((8, 8, 9, 8, 9, 8), True), ((8, 11, 13, 15, 17, 12), False)])
def test_clustering_is_held_against_chance(tmp_path, hours, clustered):
    rows = "".join(f"2026-11-{day:02} {hour:02}:10,x\n" for day, hour in zip((2, 3, 4, 5, 6, 10), hours, strict=True))
    found = api.diagnose(case(incidents={"path": write(tmp_path / "a.csv", "when,what\n" + rows)})).finding
    assert found.early_in_the_day.chance == pytest.approx(0.2**6 if clustered else 1 - 0.8**6)
    assert (found.early_in_the_day.beyond_chance, found.after_weekends.beyond_chance) == (clustered, False)


MOMENTS = pl.Series([datetime(2026, 1, 5), datetime(2026, 7, 5, 1, 2, 3, 450_000), None])


@pytest.mark.parametrize(
    "column",
    [
        pl.Series([1.0, 0.1, 1e21, -0.0, float("inf"), float("nan"), None]),
        pl.Series([19.9, 3], dtype=pl.Float32),
        pl.Series([Decimal("19.90"), Decimal("-0.01")]),
        pl.Series([2**64 - 1], dtype=pl.UInt64),
        pl.Series([True, None]),
        pl.Series(["a", None], dtype=pl.Categorical),
        pl.Series([None], dtype=pl.Int8),
        *(MOMENTS.dt.cast_time_unit(unit) for unit in ("ms", "us", "ns")),
        *(MOMENTS.dt.replace_time_zone(zone) for zone in ("UTC", "Asia/Kolkata")),
    ],
    ids=lambda column: str(column.dtype),
)
def test_a_parquet_column_gives_the_texts_that_its_values_would(tmp_path, column):
    column.to_frame("a").write_parquet(tmp_path / "a.parquet")
    table = tables.read_table(tmp_path / "a.parquet")
    texts, types = text_columns(["a"], [column.to_list()])
    assert (table.frame.rows(), table.types) == (texts.rows(), types)


def test_a_tiny_number_in_parquet_equals_the_same_in_json(tmp_path):
    pl.DataFrame({"id": [1, 2], "rate": [1e-5, 1e-7]}).write_parquet(tmp_path / "a.parquet")
    new = write(tmp_path / "b.jsonl", '{"id":1,"rate":1e-05}\n{"id":2,"rate":2e-07}\n')
    found = api.compare(case(comparison={"old": str(tmp_path / "a.parquet"), "new": new, "key": ["id"]})).finding
    assert found.changed == 1


def test_json_lines_give_one_table_however_they_are_cut_into_batches(tmp_path, monkeypatch):
    text = '{"a":1,"b":null}\n\n{"a":2.50,"c":1}\n{"b":"x","c":"y"}\n{"d":null}'
    path = tmp_path / write(tmp_path / "a.jsonl", text)
    whole = tables.read_table(path)
    assert whole.types == {"a": "number", "b": "text", "c": "text", "d": "any"}
    monkeypatch.setattr(json_rows, "BATCH_CHARACTERS", 1)
    in_batches = tables.read_table(path)
    assert (in_batches.frame.to_dicts(), in_batches.types) == (whole.frame.to_dicts(), whole.types)
    with pytest.raises(IdlegapError, match="line 6: this is not the JSON"):
        tables.read_table(tmp_path / write(tmp_path / "b.jsonl", text + '\n{"a":'))


@pytest.mark.parametrize(
    "clock", ["12:05:09 AM", "12:05 pm", "1:05:09\u202fPM", "8:15 a. m.", "0:30 AM", "8:15", "23:59:59,25"]
)
def test_a_column_of_times_reads_as_each_does_alone(tmp_path, clock):
    text = f"11/16/2026 {clock}"
    alone = parse_moment(text, False, "")[0]
    assert seconds_of(pl.Series([text]), ZoneInfo("UTC"), None, "").item() == alone.replace(tzinfo=UTC).timestamp()
    table = tables.read_table(tmp_path / write(tmp_path / "a.csv", f"id;edited\n1;{text}\n2;2026-11-03 08:00:00\n3;\n"))
    first, *others = with_dates(table, None, "edited").frame["edited"]
    assert (datetime.fromisoformat(first), others) == (alone, ["2026-11-03 08:00:00", None])


@pytest.mark.parametrize("clock", ["13:05 AM", "24:30", "8:61"])
def test_an_impossible_time_of_day_is_refused(clock):
    with pytest.raises(IdlegapError, match="is not a date and time"):
        seconds_of(pl.Series([f"11/16/2026 {clock}"]), ZoneInfo("UTC"), None, "")


def test_a_parquet_file_with_an_odd_zone_is_refused_with_advice(tmp_path):
    times = pyarrow.array([0], pyarrow.timestamp("us", tz="+05:30"))
    pyarrow.parquet.write_table(pyarrow.table({"time": times}), tmp_path / "a.parquet")
    with pytest.raises(IdlegapError, match="save them in UTC"):
        tables.read_table(tmp_path / "a.parquet")
