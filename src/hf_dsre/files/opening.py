"""Opening text files, plain or compressed."""

import bz2
import gzip
import hashlib
import lzma
import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO

from ..runtime.errors import InputError

PathLike = str | os.PathLike[str]

MAX_LINE_CHARACTERS = 50_000_000
ZIP = b"PK\x03\x04"
_DECOMPRESSORS: dict[bytes, Callable[..., IO[str]]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh9": bz2.open,
    b"\xfd7zXZ": lzma.open,
}


def starts_with(path: Path, magic: bytes) -> bool:
    with path.open("rb") as file:
        return file.read(len(magic)) == magic


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def open_text(path: Path) -> Iterator[IO[str]]:
    """A UTF-8 file, plain or compressed with gzip, bzip2 or xz."""
    if starts_with(path, ZIP):
        raise InputError(f"{path} is a zip archive or an Excel workbook. Unpack it, or save it as CSV UTF-8.")
    opener = next((opener for magic, opener in _DECOMPRESSORS.items() if starts_with(path, magic)), open)
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            yield file
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8 (in Excel, 'CSV UTF-8').") from error
    except (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile) as error:
        raise InputError(f"{path} is truncated or damaged ({error}).") from error


def numbered_lines(path: Path) -> Iterator[tuple[int, str]]:
    with open_text(path) as file:
        for number, line in enumerate(iter(partial(file.readline, MAX_LINE_CHARACTERS + 1), ""), 1):
            if len(line) > MAX_LINE_CHARACTERS:
                raise InputError(f"{path}, line {number}: longer than the limit of {MAX_LINE_CHARACTERS:,} characters.")
            if "\0" in line:
                raise InputError(f"{path}, line {number}: holds NUL bytes, so it is not UTF-8 text. Save it as UTF-8.")
            yield number, line
