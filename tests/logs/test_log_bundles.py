"""Logs as they reach an analyst: packed, bundled, and among other files."""

import bz2
import gzip
import io
import lzma
import tarfile
import zipfile

import pyarrow
import pytest

from idlegap import api
from idlegap.logs.parsing import bundles, stream
from tests.support.running import CASES, ROOT, answer, case, write

EXAMPLE = {path.name: path.read_bytes() for path in sorted((ROOT / "data/example/logs").iterdir())}
RECORDED = (CASES / "recorded" / "logstash-plain.log").read_bytes()
PACKERS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda data: pyarrow.compress(data, "zstd", asbytes=True),
}


def tar(files, links=()):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as bundle:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            bundle.addfile(member, io.BytesIO(content))
        for name, target in links:
            member = tarfile.TarInfo(name)
            member.type, member.linkname = tarfile.SYMTYPE, target
            bundle.addfile(member)
    return packed.getvalue()


def zipped(files):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as bundle:
        for name, content in files.items():
            bundle.writestr(name, content)
    return packed.getvalue()


def diagnose(*paths):
    return answer("diagnose", *paths, "--tz", "America/Sao_Paulo")


def verdict(found):
    failures = [(failure["time"], failure["idle_seconds"], failure["closed_by"]) for failure in found["failures"]]
    return failures, found["cutoff_seconds"], found["status"], len(found["connections"])


@pytest.fixture(scope="module")
def expected():
    found = verdict(diagnose(ROOT / "data/example/logs")[1])
    assert len(found[0]) == 18
    return found


@pytest.mark.parametrize(
    "bundled",
    [
        tar,
        zipped,
        *(lambda files, pack=pack: pack(tar(files)) for pack in PACKERS.values()),
        lambda files: zipped({"host-1.tgz": gzip.compress(tar(files)), "__MACOSX/._host-1.tgz": b"\0\5"}),
        lambda files: tar(dict(list(files.items())[:2])) + tar(dict(list(files.items())[2:])),
        lambda files: tar({f"../../{name}": content for name, content in files.items()}),
    ],
    ids=["tar", "zip", *PACKERS, "nested", "joined", "names that climb"],
)
def test_a_bundle_gives_what_its_folder_does(tmp_path, expected, bundled):
    files = {f"logs/{name}": content for name, content in EXAMPLE.items()} | {"README": b"Copied 2026-11-23 09:00\n"}
    assert verdict(diagnose(write(tmp_path / "a/b/support", bundled(files)))[1]) == expected
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["support"]


@pytest.mark.parametrize("suffix", [*PACKERS, "gz.gz"])
def test_rotations_in_any_packing_are_one_client(tmp_path, expected, suffix):
    pack = PACKERS.get(suffix) or (lambda data: gzip.compress(gzip.compress(data)))
    for name, content in EXAMPLE.items():
        if name.endswith(".gz"):
            text = gzip.decompress(content)
            write(
                tmp_path / f"{name[:-2]}{suffix}", pack(text) if "." in suffix else pack(text[:999]) + pack(text[999:])
            )
        else:
            write(tmp_path / name, content)
    assert verdict(diagnose(tmp_path)[1]) == expected


@pytest.mark.parametrize(
    "content",
    [
        *(pack(RECORDED)[:-60] for pack in PACKERS.values()),
        tar({"a.log": RECORDED})[:3000],
        tar({"a.log": RECORDED[:1024], "b.log": RECORDED})[:1536],
        zipped({"a.log": RECORDED})[:-60],
        gzip.compress(tar({"a.log": RECORDED}))[:-60],
    ],
    ids=[*PACKERS, "tar", "tar between members", "zip", "tar.gz"],
)
def test_a_file_that_is_cut_short_is_refused(tmp_path, content):
    status, message = diagnose(write(tmp_path / "logs.packed", content))
    assert (status, "logs.packed" in message, "cut short" in message) == (2, True, True), message


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"7z\xbc\xaf\x27\x1c" + RECORDED, "7-Zip"),
        (zipped({"a": zipped({"b": zipped({"c": zipped({"d": zipped({"e.log": RECORDED})})})})}), "nested deeper"),
        (zipped({f"{number}.log": b"" for number in range(11)}), "more than the limit"),
        (zipped({"a.log": RECORDED, "app.log": b"an error with no time\n"}), "/app.log: no timestamp"),
    ],
    ids=range(4),
)
def test_what_cannot_be_read_whole_is_refused(tmp_path, monkeypatch, content, words):
    monkeypatch.setattr(bundles, "MAX_MEMBERS", 10)
    status, message = diagnose(write(tmp_path / "bundle", content))
    assert (status, words in message) == (2, True), message


@pytest.mark.parametrize(
    ("name", "content", "what", "status"),
    [
        ("README.txt", b"2026-11-20 08:00 ERROR is what we saw\n", "not_a_log", "clear"),
        ("hostname", b"sync-1\n", "not_a_log", "clear"),
        ("pasted.txt", b"Communications link failure\n", "undated_errors", "not_proved"),
        ("app2.txt", b"Lost connection to MySQL server\n", "undated_errors", "not_proved"),
        (".old/app2.txt", b"Lost connection to MySQL server\n", "undated_errors", "not_proved"),
        ("nohup.out", b"Using bundled JDK\n", "not_a_log", "clear"),
        ("gc.log.0", b"[0.012s][info][gc] Using G1\n", "not_a_log", "clear"),
        ("export.xlsx", zipped({"sheet.xml": b"<a/>"}), "unknown_file", "not_proved"),
    ],
)
def test_a_file_that_is_no_log_is_named_and_passed_over(tmp_path, name, content, what, status):
    for log, packed in EXAMPLE.items():
        write(tmp_path / log, packed)
    write(tmp_path / name, content)
    result = api.diagnose(case(timezone="America/Sao_Paulo", logs={"paths": [str(tmp_path)]}))
    assert (len(result.finding.failures), result.finding.status) == (18, status)
    assert [(item.what, item.detail) for item in result.finding.unchecked] == [(what, str(tmp_path / name))]
    assert name in str(result) and name in result._repr_html_()


def test_a_link_whose_log_was_left_behind_is_named(tmp_path):
    links = [("current.log", "a.log"), ("pod.log", "/var/log/pods/0.log")]
    found = diagnose(write(tmp_path / "b.tar", tar({"a.log": RECORDED}, links)))[1]
    assert [item["detail"].split("/")[-1] for item in found["unchecked"] if item["what"] == "unknown_file"] == [
        "pod.log"
    ]


def test_many_small_rotations_are_classified_together(tmp_path, monkeypatch, expected):
    packed = [content for name, content in EXAMPLE.items() if name.endswith(".gz")]
    lines = (b"".join(map(gzip.decompress, packed)) + EXAMPLE["logstash-plain.log"]).splitlines(keepends=True)
    size = len(lines) // 250 + 1
    for number in range(250):
        write(tmp_path / f"logstash-plain.log.{250 - number}", b"".join(lines[number * size : (number + 1) * size]))
    write(tmp_path / "mariadb-error.log", EXAMPLE["mariadb-error.log"])
    passes, observe = [], stream._observations
    monkeypatch.setattr(stream, "_observations", lambda *arguments: passes.append(1) or observe(*arguments))
    found = diagnose(tmp_path)[1]
    assert verdict(found) == expected and len(passes) <= 2
    for failure in found["failures"]:
        assert b"Exception when" in (tmp_path / failure["file"]).read_bytes().splitlines()[failure["line"] - 1]
