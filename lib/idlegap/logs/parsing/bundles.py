"""Reads the files inside tar and zip bundles.

No member is unpacked under its own name, so a bundle cannot choose where anything is written.
"""

import re
import shutil
import tarfile
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import IO

from idlegap.core.errors import IdlegapError
from idlegap.io.compression import decompressed, is_compressed

MAX_DEPTH = 4  # a support bundle may hold one bundle for each host, but a zip can hold itself without end
MAX_MEMBERS = 20_000
MAX_MEMBER_BYTES = 20 << 30  # each member is copied to the temporary folder while it is read
IN_MEMORY_BYTES = 16 << 20
_TAR_BLOCK = 512
_UNSUPPORTED_FORMATS = {
    b"7z\xbc\xaf\x27\x1c": "a 7-Zip archive. Unpack it",
    b"Rar!\x1a\x07": "a RAR archive. Unpack it",
    b"\x04\x22\x4d\x18": "packed with LZ4. Unpack it",
    b"\x1f\x9d": "packed with compress. Unpack it",
    b"LPKSHHRH": "a binary journal. Export it with `journalctl -o json`",
}

Member = tuple[str, IO[bytes] | None]  # None for a link whose target is not in the bundle


@contextmanager
def seekable_copy(stream: IO[bytes]) -> Iterator[IO[bytes]]:
    """Copy a stream to memory, or to a temporary file if it is large, so that it can be read more than once."""
    with tempfile.SpooledTemporaryFile(IN_MEMORY_BYTES) as copy:
        shutil.copyfileobj(stream, copy)
        copy.seek(0)
        yield copy


def _checked_name(name: str, size: int, known_members: int) -> str:
    """Return a member's name as a relative POSIX path. Raise if the member or the bundle is over its limit."""
    if known_members > MAX_MEMBERS:
        raise IdlegapError(f"it holds more than the limit of {MAX_MEMBERS:,} files. Unpack it, and give the logs.")
    if size > MAX_MEMBER_BYTES:
        raise IdlegapError(f"{name} in it is larger than the limit of {MAX_MEMBER_BYTES >> 30} GB. Unpack it.")
    return PurePosixPath(name.encode(errors="replace").decode().replace("\\", "/").lstrip("/")).as_posix()


def _tar_members(stream: IO[bytes]) -> Iterator[Member]:
    names, links, end_of_members = set(), {}, 0
    # Tars may be joined end to end, and only `ignore_zeros` reads past the first.
    with tarfile.open(fileobj=stream, mode="r|", ignore_zeros=True) as bundle:
        for number, member in enumerate(bundle, 1):
            name = _checked_name(member.name, member.size, number)
            end_of_members = bundle.offset
            if member.isfile():
                names.add(PurePosixPath(name).name)
                yield name, bundle.extractfile(member)
            elif member.issym():
                links[name] = PurePosixPath(member.linkname).name
        if bundle.offset < end_of_members + _TAR_BLOCK:  # a complete tar ends with empty blocks
            raise tarfile.ReadError("its end is missing")
    yield from ((name, None) for name, target in links.items() if target not in names)


def _zip_members(file: IO[bytes]) -> Iterator[Member]:
    with zipfile.ZipFile(file) as bundle:
        for member in bundle.infolist():
            name = _checked_name(member.filename, member.file_size, len(bundle.infolist()))
            if member.is_dir():
                continue
            try:
                content = bundle.open(member)
            except (RuntimeError, NotImplementedError):
                raise IdlegapError(f"{name} in it needs a password, or a method that is not read. Unpack it.") from None
            with content:
                yield name, content


def _single_member(stream: IO[bytes]) -> Iterator[Member]:
    yield "", stream


def members_of(file: IO[bytes]) -> Iterator[Member] | None:
    """Return the members of a bundle, or None if the file is not a bundle.

    A file that was compressed twice counts as a bundle with one unnamed member.
    """
    head = decompressed(file).read(_TAR_BLOCK)
    stream = decompressed(file)
    for magic, advice in _UNSUPPORTED_FORMATS.items():
        if head.startswith(magic):
            raise IdlegapError(f"this is {advice}.")
    if re.fullmatch(rb"(?s).{257}ustar(?:\x0000|  \x00).{247}", head):
        return _tar_members(stream)
    is_zip = head.startswith((b"PK\x03\x04", b"PK\x05\x06"))
    if is_zip and stream is file:
        return _zip_members(file)
    return _single_member(stream) if is_zip or is_compressed(head) else None
