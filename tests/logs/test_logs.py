import gzip
import json
import random
from contextlib import suppress
from itertools import cycle

import pytest

from idlegap import api
from idlegap.core.errors import IdlegapError
from idlegap.logs.observations import Kind
from idlegap.logs.parsing import lines, reader, records, walk
from idlegap.logs.parsing.rotation import client_name
from tests.support.running import CASES, SEEDS, case, process, write
from tests.support.search import fill

RECORDED = CASES / "recorded" / "logstash-plain.log"
SERVER = CASES / "recorded" / "mariadb-error.log"
SPRING = CASES / "logs" / "springboot2_hikari_mysql.log"
GONE = "ERROR (2006, 'MySQL server has gone away')"


def failures(*paths, **settings):
    found = api.diagnose(
        case(**settings | {"logs": {"paths": list(map(str, paths)), **settings.get("logs", {})}})
    ).finding
    return [(failure.time.isoformat(), failure.idle_seconds, failure.key) for failure in found.failures]


def stamped(text):
    """Each line, with the time of the record that it belongs to."""
    time = None
    for line in text.splitlines():
        time = (
            line[1:24].replace(",", ".")
            if line.startswith("[2026")
            else line[:23].replace(" ", "T")
            if line.startswith("2026")
            else time
        )
        yield time + "Z", line


WRAPPERS = {
    "docker": lambda time, line: json.dumps({"log": line + "\n", "stream": "stdout", "time": time}),
    "compose": lambda time, line: f"app-1  | {line}",
    "cri": lambda time, line: f"{time} stdout P {line[:30]}\n{time} stdout F {line[30:]}",
    "kubectl": lambda time, line: f"[pod/app-1/app] {time} {line}",
    "rsyslog": lambda time, line: f"{time} host-1 app[7]: {line}",
    "colours": lambda time, line: f"\x1b[32m{line}\x1b[0m",
    "windows": lambda time, line: line + "\r",
    "stray bytes": lambda time, line: "\0\0" + line,
}


@pytest.mark.parametrize("log", [RECORDED, SPRING])
@pytest.mark.parametrize("name", WRAPPERS)
@pytest.mark.slow
def test_a_wrapped_log_gives_the_same_failures(tmp_path, name, log):
    text = "".join(WRAPPERS[name](*line) + "\n" for line in stamped(log.read_text()))
    assert failures(write(tmp_path / "app.log", text)) == failures(log) != []


@pytest.mark.parametrize(
    "log", [RECORDED, SPRING, CASES / "recorded" / "django.log", CASES / "logs" / "docker_json_logstash.log"]
)
@pytest.mark.parametrize("size", [700, 1900])
def test_where_chunks_are_cut_does_not_matter(monkeypatch, log, size):
    whole = failures(log)
    monkeypatch.setattr(lines, "CHUNK_BYTES", size)
    assert failures(log) == whole != []


@pytest.mark.parametrize("stray", ["", "  ", "/gems/jdbc.rb:12: constant Fixnum is old", "\nsent {id=>99} 2031-01-01"])
@pytest.mark.parametrize("order_by", [" ORDER BY updated_at", "\nORDER BY updated_at \n"], ids=["one line", "two"])
def test_a_stray_line_after_a_poll_changes_no_idle_gap(tmp_path, stray, order_by):
    rows = RECORDED.read_text().splitlines()
    rows = [f"{row}\n{stray}" if "inputs.jdbc" in row and number % 3 == 0 else row for number, row in enumerate(rows)]
    text = "\n".join(rows).replace(" ORDER BY updated_at", order_by) + "\n"
    assert failures(write(tmp_path / "a.log", text)) == failures(RECORDED)


def polled(folder, statements, pipelines=("main",)):
    """The distinct statements that are found in a log of these polls, which the pipelines run in turn."""
    poll = "[2026-11-02T08:00:0{},000][INFO ][logstash.inputs.jdbc     ][{}] (0.001000s) {}\n"
    text = "".join(map(poll.format, range(10), cycle(pipelines), statements))
    table = reader.read_logs(case(logs={"paths": [str(write(folder / "a.log", text))]})).table
    return set(table.filter(kind=Kind.POLLS)["text"])


@pytest.mark.parametrize(
    "statements",
    [
        ["SELECT id FROM products", "SELECT id FROM products\n  ORDER BY id"] * 3,
        ["SELECT id FROM products", "SELECT id FROM products\nWITH (NOLOCK)\nWHERE active"] * 3,
        ["EXEC get_products", "EXEC get_products\n  @active = true"] * 3,
        ["\n  SELECT id\n  FROM products"] * 3,
        ["SELECT id FROM products WHERE\n  active"] * 3 + ["SELECT id FROM products WHERE"],
        ["SELECT id\nFROM products"],
    ],
    ids=["two inputs", "a hint", "a parameter", "an empty first line", "a log that is cut off", "one poll"],
)
def test_no_line_of_sql_is_taken_for_a_stray_line(tmp_path, statements):
    assert polled(tmp_path, statements) == set(statements)


def test_one_pipelines_statement_does_not_shorten_anothers(tmp_path):
    statements = ["SELECT id FROM products", "SELECT id FROM products\nPARTITION (recent)"] * 3
    assert polled(tmp_path, statements, pipelines=("full", "delta")) == set(statements)


def test_a_statement_that_ends_in_a_newline_is_the_same_as_its_count(tmp_path):
    statement = "SELECT id FROM products\n"
    count = f"SELECT count(*) AS `count` FROM ({statement}) AS `t1` LIMIT 1"
    assert polled(tmp_path, [count, statement] * 3) == {"SELECT id FROM products"}


def test_a_check_of_the_connection_is_no_poll(tmp_path):
    assert polled(tmp_path, ["SELECT 1"]) == set()


def test_rotations_that_overlap_are_one_client(tmp_path):
    rows = RECORDED.read_text().splitlines(keepends=True)
    write(tmp_path / "logstash-plain-2026-12-31-1.log.gz", gzip.compress("".join(rows[:24]).encode()))
    write(tmp_path / "logstash-plain.log", "".join(rows[10:]))
    write(tmp_path / "logstash-plain.log.2", "")
    assert failures(tmp_path) == failures(tmp_path / "logstash*") == failures(RECORDED)


@pytest.mark.parametrize(
    ("name", "client"),
    [
        ("app.log.3.gz", "app.log"),
        ("app-2026-11-02.0.log", "app.log"),
        ("a/app.log-20261102", "a/app.log"),
        ("10.0.0.1.log", "10.0.0.1.log"),
    ],
)
def test_client_names(name, client):
    assert client_name(name) == client


def test_standard_input():
    done = process("diagnose", "-", "--tz", "UTC", "--json", input=RECORDED.read_text())
    assert len(json.loads(done.stdout)["failures"]) == 5


def test_the_hour_that_a_clock_change_repeats(tmp_path):
    log = write(
        tmp_path / "a.log", f"2026-10-25 01:30:00 {GONE}\n2026-10-25 01:59:00 INFO x\n2026-10-25 01:30:00 {GONE}\n"
    )
    assert [failure[0] for failure in failures(log, timezone="Europe/Lisbon")] == [
        "2026-10-25T01:30:00+01:00",
        "2026-10-25T01:30:00+00:00",
    ]


def test_a_source_may_have_its_own_zone():
    sources = [{"paths": [str(RECORDED)], "timezone": "UTC"}]
    assert failures(timezone="America/Sao_Paulo", logs={"sources": sources})[0][0] == "2026-12-31T01:27:34.954000-03:00"


def test_own_layout_signature_and_success_pattern(tmp_path):
    log = write(
        tmp_path / "a.log", "#20261102-080000 loaded 3\n#20261102-081000 loaded 2\n#20261103-081000 link lost\n"
    )
    layout = r"^#(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)-(?P<hour>\d\d)(?P<minute>\d\d)(?P<second>\d\d)"
    settings = {"layouts": [layout], "success": r"loaded \d+", "signatures": [{"pattern": "link lost"}]}
    assert failures(log, logs=settings) == [("2026-11-03T08:10:00+00:00", 86400, None)]


def test_an_error_in_unknown_words_is_no_clean_result(tmp_path):
    rows = [f"2026-11-02 08:{minute}:00 INFO loaded\n" for minute in range(10, 20)]
    logs = {"paths": [write(tmp_path / "a.log", "".join(rows))], "success": "loaded"}
    assert api.diagnose(case(logs=logs)).finding.lead.cause == "none"
    write(tmp_path / "a.log", "".join(rows) + "2026-11-03 08:00:00 ERROR a ligação caiu\n")
    assert api.diagnose(case(logs=logs)).finding.lead.cause == "undetermined"


def test_a_filter_that_is_no_watermark_shows_no_lookups(tmp_path):
    poll = "[2026-11-02T08:{:02}:00,100][INFO ][logstash.inputs.jdbc][main] (0.001000s) SELECT * FROM products{}\n"
    for where, cause in (("", "none"), (" WHERE synced = 0", "undetermined")):
        log = write(tmp_path / "a.log", "".join(poll.format(minute, where) for minute in range(30)))
        assert api.diagnose(case(logs={"paths": [log]})).finding.lead.cause == cause


def test_a_repeat_from_the_cache_is_counted_apart():
    found = api.diagnose(case(logs={"paths": [str(CASES / "logs" / "logstash_stdout_json_lines.log")]})).finding
    assert [failure.cached_repeats for failure in found.failures] == [1]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "empty"),
        (b"just words\n", "no timestamp"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "no timestamp"),
        (gzip.compress(RECORDED.read_bytes())[:-200], "cut short"),
        (b"Nov  4 08:02:55 host app[1]: started\n", "--year"),
        (b"03/04/2026 08:00:00 INFO started\n", "--date-order"),
    ],
    ids=range(6),
)
def test_a_wrong_file_is_refused_by_name(tmp_path, content, words):
    with pytest.raises(IdlegapError, match=f"bad.log: .*{words}"):
        failures(write(tmp_path / "bad.log", content))


def test_a_record_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(records, "MAX_RECORD_BYTES", 1 << 20)
    with pytest.raises(IdlegapError, match="limit for one record"):
        failures(write(tmp_path / "a.log", f"2026-11-02 08:00:00 {GONE}\n" + "\tat some.Frame\n" * 100_000))


@pytest.mark.parametrize("how", ["rename", "truncate", "append"])
def test_a_log_that_changes_while_it_is_read(tmp_path, monkeypatch, how):
    log, expected = tmp_path / "a.log", failures(RECORDED)
    write(log, RECORDED.read_bytes() + b"\n" * walk.BUFFER_BYTES)  # a smaller log is in memory before it can change
    chunks = reader.chunks

    def change_first(*arguments):
        if how == "rename":
            log.rename(tmp_path / "a.log.1")
        with log.open("a" if how == "append" else "w") as changed:
            changed.write(f"2026-12-31 09:00:00 {GONE}\n")
        return chunks(*arguments)

    monkeypatch.setattr(reader, "chunks", change_first)
    if how == "append":
        assert failures(log) == expected
    else:
        with pytest.raises(IdlegapError, match=r"while .* being read"):
            failures(log)


def test_logs_are_parsed_once_until_they_change(tmp_path, monkeypatch):
    log = write(tmp_path / "a.log", RECORDED.read_bytes())
    chunks, parsed = reader.chunks, []
    monkeypatch.setattr(reader, "chunks", lambda *arguments: parsed.append(1) or chunks(*arguments))
    assert failures(log, file=tmp_path / "case.toml") == failures(log, file=tmp_path / "case.toml")
    assert len(parsed) == 1
    write(next(tmp_path.glob(".idlegap/cache/*.parsed")), "damaged")
    assert len(failures(log, file=tmp_path / "case.toml")) == 5
    write(tmp_path / "a.log", RECORDED.read_text().replace(":id=>6", ":id=>7"))
    assert failures(log, file=tmp_path / "case.toml")[0][2] == "7"


@pytest.mark.parametrize("seed", range(10 * len(SEEDS)))
@pytest.mark.slow
def test_a_mangled_log_gives_an_answer_or_a_message(tmp_path, seed):
    chance = random.Random(seed)
    data = bytearray(chance.choice(sorted((CASES / "logs").glob("*.log"))).read_bytes())
    for _ in range(chance.randint(1, 25)):
        at = chance.randrange(len(data) + 1)
        data[at : at + chance.choice((0, 1, 1, 40))] = chance.choice(
            (b"", b"\n", b"9", b"9" * 30, b'"', b"\\", b"\xff", b"{", b"'")
        )
    with suppress(IdlegapError):
        result = api.diagnose(case(logs={"paths": [write(tmp_path / "a.log", bytes(data))], "year": 2026}))
        assert len(result.to_dict()["failures"]) <= data.count(b"\n") + 1 and str(result)


@pytest.mark.parametrize("name", ["compose_timestamps", "compose_upload", "journal_json", "journal_json_colour_bytes"])
def test_wrapped_lines_in_a_log_index_keep_their_own_times(index, name):
    (log,) = (CASES / "logs").glob(f"{name}.*")
    lines = enumerate(log.read_text().splitlines())
    shipped = ({"@timestamp": "2026-11-20T00:00:00Z", "message": line, "log": {"offset": n}} for n, line in lines)
    fill(index, ((None, document) for document in shipped), mappings={"dynamic": True})
    assert failures(index) == failures(log)


@pytest.mark.parametrize("per_line", [True, False], ids=["a document for each line", "a document for each record"])
def test_a_log_index_gives_the_same_diagnosis_as_files(index, per_line):
    documents = []
    for log in (RECORDED, SPRING, SERVER):
        entries = [] if log is SERVER else list(stamped(log.read_text()))
        entries += [("2026-12-31T04:30:00Z", line) for line in log.read_text().splitlines() if log is SERVER]
        for offset, (time, line) in enumerate(entries):
            if per_line or line.startswith(("2026", "[2026")):
                documents.append(
                    {
                        "@timestamp": time,
                        "message": line,
                        "host": {"name": "a"},
                        "log": {"file": {"path": log.name}, "offset": offset},
                    }
                )
            else:
                documents[-1]["message"] += "\n" + line
    fill(index, ((None, document) for document in documents), mappings={"dynamic": True})
    from_index, from_files = (
        api.diagnose(case(logs={"paths": paths})).finding
        for paths in ([index], [*map(str, (RECORDED, SPRING, SERVER))])
    )
    assert failures(index) == failures(RECORDED, SPRING, SERVER)
    assert (from_index.lead.cutoff_seconds, from_index.server_idle_closes) == (from_files.lead.cutoff_seconds, 22)
    assert len(failures(index, report={"week": "2026-W53"}, logs={"look_back_days": 0})) == 5
