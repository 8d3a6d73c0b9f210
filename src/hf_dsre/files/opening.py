"""Opening files, plain or compressed, within limits."""

import bz2
import gzip
import hashlib
import io
import lzma
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

from ..runtime.errors import InputError

PathLike = str | os.PathLike[str]

MAX_LINE_CHARACTERS = 50_000_000
SAMPLE_CHARACTERS = 1 << 20
# What is read whole may unpack to this much. Past the small size it may not grow more than real data does.
MAX_WHOLE_BYTES, SMALL_BYTES, MAX_GROWTH = 1_000_000_000, 50_000_000, 100
_DECOMPRESSORS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    **{b"BZh%d1AY" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ": lzma.open,
}


def starts_with(path: Path, magic: bytes) -> bool:
    with path.open("rb") as file:
        return file.read(len(magic)) == magic


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """A file that is plain, or compressed with gzip, bzip2 or xz."""
    opener = next((opener for magic, opener in _DECOMPRESSORS.items() if starts_with(path, magic)), open)
    try:
        with opener(path, "rb") as file:
            yield file
    except (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile) as error:
        raise InputError(f"{path} is truncated or damaged ({error}).") from error


@contextmanager
def open_text(path: Path, newline: str | None = None) -> Iterator[IO[str]]:
    try:
        with open_bytes(path) as file:
            yield io.TextIOWrapper(file, "utf-8-sig", newline=newline)
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8 (in Excel, 'CSV UTF-8').") from error


def numbered_lines(path: Path, newline: str | None = None) -> Iterator[tuple[int, str]]:
    with open_text(path, newline) as file:
        for number, line in enumerate(iter(partial(file.readline, MAX_LINE_CHARACTERS + 1), ""), 1):
            if len(line) > MAX_LINE_CHARACTERS:
                raise InputError(f"{path}, line {number}: longer than the limit of {MAX_LINE_CHARACTERS:,} characters.")
            if "\0" in line:
                raise InputError(f"{path}, line {number}: holds NUL bytes, so it is not UTF-8 text. Save it as UTF-8.")
            yield number, line


def first_lines(path: Path, count: int) -> list[str]:
    """At most this many, and fewer if they are long."""
    lines, size = [], 0
    for number, line in numbered_lines(path):
        lines.append(line[:SAMPLE_CHARACTERS])
        size += len(line)
        if number == count or size > SAMPLE_CHARACTERS:
            break
    return lines


def read_whole(path: Path) -> str:
    limit = _whole_limit(path)
    with open_bytes(path) as file:
        file.seek(limit)  # unpacks without keeping
        if file.read(1):
            raise _too_large(path)
    with open_text(path) as text:
        return text.read()


def check_unpacked_size(archive: Path) -> None:
    """For Word and Excel files, which are zip archives."""
    with zipfile.ZipFile(archive) as members:
        if sum(member.file_size for member in members.infolist()) > _whole_limit(archive):
            raise _too_large(archive)


def _whole_limit(path: Path) -> int:
    return min(MAX_WHOLE_BYTES, max(SMALL_BYTES, MAX_GROWTH * path.stat().st_size))


def _too_large(path: Path) -> InputError:
    return InputError(
        f"{path} is read whole, and unpacks to more than its limit of {_whole_limit(path) / 1e6:,.0f} MB. "
        "Split it, or save it as JSON Lines or CSV, which are read a line at a time."
    )


@contextmanager
def library_errors(path: Path, kind: str) -> Iterator[None]:
    """Around a library that reads one kind of file. Each has error classes of its own for a broken one."""
    try:
        yield
    except (InputError, ImportError):
        raise
    except Exception as error:
        raise InputError(f"{path} is damaged, locked or not {kind} ({error}).") from error
