"""What a file is. Every reader asks here."""

import re
from enum import Enum, auto
from itertools import islice
from pathlib import Path

from .columns import Columns, find_header
from .opening import numbered_lines, open_text, starts_with

_TABLE_ENDINGS = {".csv", ".tsv"}
_TEXT_ENDINGS = {"", ".txt", ".text", ".md", ".rst", ".json", ".jsonl", ".ndjson", ".parquet", *_TABLE_ENDINGS}


class Kind(Enum):
    PARQUET = auto()
    SAFETENSORS = auto()
    JSON_ARRAY = auto()
    JSON_LINES = auto()
    TEXT = auto()  # prose, or lines of cells


def kind_of(path: Path) -> Kind:
    """Told by the content."""
    if starts_with(path, b"PAR1"):
        return Kind.PARQUET
    with path.open("rb") as file:
        if file.read(9)[4:] == b"\0\0\0\0{":
            return Kind.SAFETENSORS
    with open_text(path) as text:
        opening = text.read(4096).lstrip()
    if re.match(r"\[\s*(\{|\]\s*$)", opening):
        return Kind.JSON_ARRAY
    # Objects under a title or a comment are still JSON, so that the stray line gets an error.
    return Kind.JSON_LINES if re.match(r"""(.*\n\s*){0,2}\{\s*["'}]""", opening) else Kind.TEXT


def first_lines(path: Path, count: int) -> list[str]:
    """Those of a text file's first `count` lines that are not empty; none of any other kind of file."""
    if kind_of(path) is not Kind.TEXT:
        return []
    return [line for _, line in islice(numbered_lines(path), count) if line.strip()]


def ending(path: Path) -> str:
    """In lower case, and without that of a compression."""
    return Path(re.sub(r"\.(gz|bz2|xz)$", "", path.name.lower())).suffix


def may_hold_text(path: Path) -> bool:
    """For the files of a folder, which are told by their endings."""
    return ending(path) in _TEXT_ENDINGS


def is_prose(path: Path, columns: Columns) -> bool:
    """Whether the file is one text, and not a table with these columns."""
    if kind_of(path) is not Kind.TEXT or ending(path) in _TABLE_ENDINGS:
        return False
    lines, header = first_lines(path, 20), find_header(path, columns)
    has_header = header is not None and len(header.cells) > 1
    has_tabs = len(lines) > 1 and all("\t" in line.strip() for line in lines)
    return not (has_header or has_tabs)
