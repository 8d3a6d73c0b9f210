"""Reading text files, and writing files so that they appear whole or not at all."""

import bz2
import gzip
import hashlib
import lzma
import os
import shutil
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

from huggingface_hub import constants

PathLike = str | os.PathLike[str]

MAX_LINE_CHARACTERS = 50_000_000
PARQUET, ZIP = b"PAR1", b"PK\x03\x04"
_DECOMPRESSORS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh9": bz2.open, b"\xfd7zXZ": lzma.open}


def cache_dir() -> Path:
    return Path(os.environ.get("HF_DSRE_CACHE") or Path(constants.HF_HOME) / "hf_dsre")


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
        raise ValueError(f"{path} is a zip archive or an Excel workbook. Unpack it, or save it as CSV UTF-8.")
    opener = next((opener for magic, opener in _DECOMPRESSORS.items() if starts_with(path, magic)), open)
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            yield file
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text. Save it as UTF-8 (in Excel, 'CSV UTF-8').") from error
    except (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile) as error:
        raise ValueError(f"{path} is truncated or damaged ({error}).") from error


def numbered_lines(path: Path) -> Iterator[tuple[int, str]]:
    with open_text(path) as file:
        for number, line in enumerate(iter(partial(file.readline, MAX_LINE_CHARACTERS + 1), ""), 1):
            if len(line) > MAX_LINE_CHARACTERS:
                raise ValueError(f"{path}, line {number}: longer than the limit of {MAX_LINE_CHARACTERS:,} characters.")
            if "\0" in line:
                raise ValueError(f"{path}, line {number}: holds NUL bytes, so it is not UTF-8 text. Save it as UTF-8.")
            yield number, line


def refuse_overwrite(paths: Iterable[Path], overwrite: bool) -> None:
    if not overwrite and (taken := next((path for path in paths if path.exists()), None)):
        raise FileExistsError(f"{taken} already exists. Choose another place, or pass --overwrite.")


@contextmanager
def staged_folder(folder: Path, last: str | None = None) -> Iterator[Path]:
    """A scratch folder whose files move into `folder` once all are written. The file named `last` moves last."""
    folder.mkdir(parents=True, exist_ok=True)
    staging = Path(tempfile.mkdtemp(prefix=".partial-", dir=folder))
    try:
        yield staging
        files = sorted(staging.iterdir(), key=lambda file: file.name == last)
        (probe := staging / ".mode").touch()
        for file in files:
            file.chmod(probe.stat().st_mode)  # safetensors would keep its files from other users
            with file.open("rb+") as handle:
                os.fsync(handle.fileno())
        for file in files:
            file.replace(folder / file.name)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


@contextmanager
def staged_file(path: Path) -> Iterator[Path]:
    with staged_folder(path.parent) as staging:
        yield staging / path.name


def write_text(path: Path, text: str) -> None:
    with staged_file(path) as staged:
        staged.write_text(text, encoding="utf-8")
