"""In files without types too, equal means equal."""

import random
import subprocess

import openpyxl
import pytest

from idlegap.compare import spool
from idlegap.io.tables import pieces
from tests.support.running import answer, needs, write
from tests.support.sheets import write_sheet


@pytest.fixture
def compare(tmp_path):
    def run(old, new, *options):
        """Each side is the text of a delimited file, or a path."""
        sides = [
            write(tmp_path / f"{name}.csv", side) if isinstance(side, str) else side
            for name, side in (("old", old), ("new", new))
        ]
        return answer("compare", *sides, *options)

    return run


def sheet(path, *rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize(
    ("old", "new", "option"),
    [
        ("id,v\n1,1.10\n2,2.5\n", "id,v\n1,1.1\n2,2.5\n", ["--numbers", "v"]),
        ("id,v\n1,19.90\n2,5.00\n", "id,v\n1,19.9\n2,5\n", ["--numbers", "v"]),
        ("id,v\n1,1E3\n2,7\n", "id,v\n1,1000\n2,7\n", ["--numbers", "v"]),
        ('id,v\n1,"3,10"\n', 'id,v\n1,"3,1"\n', ["--numbers", "v"]),
        ("id;v\n1;3,10\n", "id;v\n1;3,1\n", ["--numbers", "v"]),
        ('id,v\n1,"3,10"\n', "id,v\n1,3.10\n", ["--numbers", "v"]),
        ("id;p;v\n1;1.277,90;1.200\n", "id;p;v\n1;1.277,90;1200\n", ["--numbers", "v"]),
        ("id,v\n1, 5\n2,6\n", "id,v\n1,5\n2,6\n", ["--numbers", "v"]),
        ("id;p;v\n1;1.277,90;8.471\n", "id,p,v\n1,1277.90,8.471\n", ["--text", "v"]),
        ("id,v\n1,2026-11-13 09:15:00\n", "id,v\n1,13/11/2026 09:15\n", ["--dates", "v"]),
        ('id\tv\n1\t"Lamp"\n', "id,v\n1,Lamp\n", ["--quoted-tabs"]),
        (",v\n1,a\n2,b\n", ",v\n5,a\n6,b\n", ["--ignore", "column 1"]),
        (",v\n0,a\n1,b\n", "v\na\nb\n", ["--ignore", "column 1"]),
        ("id,v\n1,NULL\n2,b\n", "id,v\n1,\n2,b\n", ["--null", "NULL"]),
        ('id,v\n1,""\n2,b\n', "id,v\n1,\n2,b\n", ["--null", ""]),
        ("id,v\n1,2\n2,3\nTotal,5\n", "id,v\n1,2\n2,3\n", ["--skip-totals"]),
        ("id,v\na,2\nb,3\n,\nTotal:,5\n", "id,v\na,2\nb,3\n", ["--skip-totals"]),
    ],
)
def test_two_readings_are_a_difference_and_the_named_option_takes_the_other(compare, old, new, option):
    status, found = compare(old, new)
    assert (status, found["status"]) == (1, "findings")
    assert {"option": option[0], "value": "".join(option[1:])} in found["other_readings"]
    assert compare(old, new, *option)[0] == 0


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("sku,price\nA,1\n,\n,\nB,2\n", "sku,price\nA,1\nB,2\n"),
        ("sku\tprice\nA\t1\nNULL\tNULL\n", "sku\tprice\nA\t1\n"),
        ("id,,v\n1,x,a\n", "id,,v\n1,y,a\n"),
        ("name,price\n3M tape,5\n7UP,2\nTotal Care,9\n", "name,price\n3M tape,5\n7UP,2\nTotal Care,0\n"),
        ("tags\nred\ngreen\nblue,big\nblue,small\n", "tags\nyellow\nblue,big\nblue,small\n"),
        ("sku,name,,\nA,Lamp,,\nB,Sofa,red,L\nC,x,y,z\n", "sku,name,,\nZ,Vase,,\nB,Sofa,red,L\nC,x,y,z\n"),
        ("1,a\n2,b\n", "1,A\n2,b\n"),
        ("name\nname\nLamp\n", "name\nLamp\n"),
        ('id\tname\n1\t"Best"\n', "id\tname\n1\tBest\n"),
        ("id,code\n1,007\n", "id,code\n1,7\n"),
        ("id;p;v\n1;1.277,90;1.200\n", "id,p,v\n1,1277.90,1.2\n"),
        ('id,v\n1,"a\n\nb"\n', 'id,v\n1,"a\nb"\n'),
    ],
)
def test_a_difference_is_never_tidied_away(compare, old, new):
    assert compare(old, new)[0] == 1
    assert compare(old, new, "--skip-totals")[0] == 1


@pytest.mark.parametrize(
    "saved",
    [
        'id,name,price,stock\n\n1,"TV 32""",1277.90,1200\n   \n2,Desk,230.50,33\n\n\n',
        'id,name,price,stock\r\n1,TV 32",1277.90,1200\r\n\r\n2,Desk,230.50,33\r\n,,,\r\n,,,\r\n',
        'id;name;price;stock\n1;"TV 32""";1.277,90;1.200\n2;Desk;230,50;33\n;;;\n',
        'id;name;price;stock\n1;"TV 32""";1277,90;1200\n2;Desk;230,50;33\n',
        'id,name,price,stock\n1,"TV 32""","1,277.90","1,200"\n2,Desk,230.50,33\n',
        'id\tname\tprice\tstock\n1\tTV 32"\t1277.90\t1200\n2\tDesk\t230.50\t33\n',
        'id\tname\tprice\tstock\n1\t"TV 32"""\t1277.90\t1200\n2\tDesk\t230.50\t33\n',
        'Products,,,\n\nid,name,price,stock\n1,"TV 32""",1277.90,1200\nid,name,price,stock\n2,Desk,230.50,33\n',
    ],
)
def test_a_file_as_people_save_it_equals_the_clean_one(compare, saved):
    status, found = compare('id,name,price,stock\n1,"TV 32""",1277.90,1200\n2,Desk,230.50,33\n', saved)
    assert (status, found["status"], found["new_rows"]) == (0, "clear", 2)


def test_tabs_from_other_programs_keep_their_paths_and_empty_texts(compare):
    assert compare('id\tv\n1\t""\n', 'id,v\n1,""\n')[0] == 0
    assert compare("id\tv\n1\tC:\\temp\n", "id,v\n1,C:\\temp\n")[0] == 0


def test_a_spreadsheet_says_which_cells_are_numbers(compare, tmp_path):
    numbers = sheet(tmp_path / "a.xlsx", ["id", "v"], [1, 1.1], [2, 2.5], [None, " "])
    assert compare("id,v\n1,1.10\n2,2.50\n", numbers)[0] == 0
    assert compare("id,v\n1,1.10\n2,2.5\n", numbers)[0] == 1
    assert compare(sheet(tmp_path / "b.xlsx", ["id", "v"], [1, "1.10"], [2, "2.50"]), numbers)[0] == 1
    assert compare(sheet(tmp_path / "c.xlsx", ["id", "v"], [1, 1.1], [None, None], [2, 2.5]), numbers)[0] == 1


def test_a_number_that_could_be_two_needs_its_mark(compare, tmp_path):
    typed = sheet(tmp_path / "a.xlsx", ["id", "v"], [1, 1200])
    for text, thousands, decimal in (("id;v\n1;1.200\n", ",", "."), ('id,v\n1,"1,200"\n', ".", ",")):
        status, message = compare(text, typed)
        assert (status, "--decimal-mark" in message) == (2, True)
        assert [compare(text, typed, "--decimal-mark", mark)[0] for mark in (thousands, decimal)] == [0, 1]


def test_a_file_that_ends_inside_a_quote_is_refused(compare):
    status, message = compare("id,v\n1,a\n", 'id,v\n1,"a')
    assert (status, "line 2: a quote is never closed" in message) == (2, True)


def test_a_changed_secret_is_a_difference_that_is_not_shown(compare, tmp_path):
    old, new = "id,api_key\n1,hush-1\n2,hush-2\n", "id,api_key\n1,hush-3\n"
    status, found = compare(old, new, "--key", "id", "--out", tmp_path / "out")
    assert (status, found["changed"], found["only_old"]) == (1, 1, 1)
    assert "hush" not in str(found) + (tmp_path / "out/differences.csv").read_text()


def test_what_the_mariadb_program_prints_equals_the_live_rows(compare, tmp_path, mariadb, database):
    mariadb.run(
        "CREATE TABLE t (id INT, name TEXT, price DECIMAL(9, 3), weight DOUBLE, tags TEXT, at DATETIME(3))",
        r"""INSERT INTO t VALUES
        (1, 'TV 32"', 1.2, 1e20, '3,10', '2026-01-01'), (2, '"Best" lamp', NULL, 0.1, '4', NULL),
        (3, 'two\nlines\tand a \\', 1277.9, NULL, '1,200', '2026-01-01 10:00:00.5'), (4, '"open', 5, 2, NULL, NULL),
        (5, NULL, 1, 1, '1', NULL)""",
        database=database,
    )
    login = ["--no-defaults", "-h127.0.0.1", f"-P{mariadb.port}", "-ulab", f"-p{mariadb.password}", database]
    printed = subprocess.run([needs("mariadb"), *login, "-B", "-e", "SELECT * FROM t"], capture_output=True, check=True)
    write(tmp_path / "rows.tsv", printed.stdout)
    write(tmp_path / "rows.sql", "SELECT * FROM t")
    sides = (tmp_path / "rows.tsv", tmp_path / "rows.sql", "--db", mariadb.url(database), "--key", "id")
    status, found = compare(*sides)
    assert (status, found["changed_by_column"]) == (1, {"name": 1})
    assert found["other_readings"] == [{"option": "--null", "value": "NULL"}]
    assert compare(*sides, "--null", "NULL")[0] == 0


def test_a_list_of_ids_is_not_one_number(compare, tmp_path):
    listed, typed = 'id,price,related\n1,"1,277.90","101,102"\n', [["id", "price", "related"], [1, 1277.9, 101102]]
    for other in (sheet(tmp_path / "a.xlsx", *typed), "id,price,related\n1,1277.90,101102\n"):
        assert compare(listed, other)[0] == 1
        assert compare(listed, other, "--numbers", "related")[0] == 0


def test_rows_that_wait_on_disk_in_several_parts_give_the_same_answer(compare, monkeypatch):
    rows = [f"{number},name {number % 50}\n" for number in range(3000)]
    changed = [*rows[5:-7], "1,other\n", "9000,new\n", rows[100]]
    random.Random(1).shuffle(changed)
    files = ("id,v\n" + "".join(rows), "id,v\n" + "".join(changed))
    untimed = {"old_seconds": 0, "new_seconds": 0}
    in_memory = compare(*files)[1] | untimed
    monkeypatch.setattr(pieces, "HELD_BYTES", 0)
    monkeypatch.setattr(spool, "BUCKET_BYTES", 10_000)
    assert (in_memory["only_old"], in_memory["only_new"]) == (12, 3)
    assert compare(*files)[1] | untimed == in_memory


@pytest.mark.parametrize("name", ["a.xlsx", "a.xls", "a.ods"])
def test_an_error_in_any_kind_of_sheet_is_no_empty_cell(tmp_path, compare, name):
    text = "id,note\na,#REF!\nb,new\n"
    broken = write_sheet(tmp_path / name, text)
    assert (compare(broken, text.replace("#REF!", ""))[0], compare(broken, text)[0]) == (1, 0)
