"""Finding and reading files."""

import glob
import gzip
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import xxhash
from charset_normalizer import from_bytes

from idlegap.core.errors import IdlegapError
from idlegap.core.inputs import Input
from idlegap.io.compression import decompressed

_TOOL_FILE = re.compile(r"(?:^|/)\.(?:idlegap|git|hg|svn|venv|ipynb_checkpoints|DS_Store)|\.sw[op]$")


@contextmanager
def reporting_file_errors(source: object) -> Iterator[None]:
    """Turn a file system or decompression error into an IdlegapError that names `source`."""
    try:
        yield
    except (EOFError, zlib.error, gzip.BadGzipFile, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile) as error:
        raise IdlegapError(f"{source}: the packed file is cut short or damaged ({error}).") from None
    except OSError as error:
        # bzip2 and zstd report damage as an OSError without an errno.
        cause = error.strerror or f"the file is cut short or damaged ({error})"
        raise IdlegapError(f"{source}: {cause}.") from None


def expand(pattern: str, folder: Path) -> list[Path]:
    """Return the files that a file name, folder or glob matches, relative to `folder`. No match is an error.

    A folder is searched recursively, without the files that tools keep there, such as `.git`.
    """
    literal = folder / Path(pattern).expanduser()
    names = glob.iglob(str(Path(pattern).expanduser()), root_dir=folder, recursive=True)  # noqa: PTH207
    files: list[Path] = []
    paths = [literal] if literal.exists() else sorted(folder / name for name in names)
    for path in paths:
        if path.is_dir():
            inside = (file for file in path.rglob("*") if file.is_file())
            files += sorted(file for file in inside if not _TOOL_FILE.search(file.relative_to(path).as_posix()))
        else:
            files.append(path)
    if not files:
        raise IdlegapError(f"{literal}: no such file. Check the path.")
    return files


def text_in(stream: IO[bytes], name: object) -> str:
    """Read the rest of a stream as text in UTF-8, UTF-16 or Windows-1252. `name` is for the error message."""
    encodings = ["utf_8", "cp1252", "utf_16"]
    guesses = from_bytes(stream.read(), cp_isolation=encodings, threshold=1, preemptive_behaviour=False)
    # Bytes that are valid UTF-8 are UTF-8, however odd the text looks.
    guess = next((guess for guess in guesses if "utf_8" in guess.could_be_from_charset), guesses.best())
    if guess is None or "\0" in str(guess):
        raise IdlegapError(f"{name}: this is not text in UTF-8, UTF-16 or Windows-1252.")
    return str(guess).removeprefix("\ufeff")


def read_text(path: Path) -> str:
    """Read a text file, decompressing it if needed."""
    with reporting_file_errors(path), path.open("rb") as file:
        return text_in(decompressed(file), path)


def hash_of(stream: IO[bytes]) -> str:
    """Return the hash of the rest of a stream."""
    digest = xxhash.xxh3_128()
    while block := stream.read(1 << 20):
        digest.update(block)
    return digest.hexdigest()


def fingerprint(file: IO[bytes]) -> tuple[str, int]:
    """Return the hash and the size of an open file, and rewind it."""
    file.seek(0)
    digest, size = hash_of(file), file.tell()
    file.seek(0)
    return digest, size


def describe(path: Path) -> Input:
    """Return a file's name and fingerprint."""
    with reporting_file_errors(path), path.open("rb") as file:
        return Input(path.name, fingerprint(file)[0])


def bundled(name: str) -> Path:
    """Return the path of a folder that ships with idlegap: inside the wheel, or at the top of a checkout."""
    package = Path(__file__).resolve().parents[1]
    return (package / "_bundled" if (package / "_bundled").is_dir() else package.parents[1]) / name
