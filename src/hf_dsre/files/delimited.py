"""Rows of cells from text that is separated by tabs, semicolons, commas or bars."""

import csv
import re
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from ..runtime.errors import InputError
from .opening import MAX_LINE_CHARACTERS, SAMPLE_CHARACTERS, numbered_lines, open_text

DELIMITERS = "\t;,|"

Cells = tuple[int, list[str]]  # a row that is not empty, with its first line's number

_SWALLOWED_ROW = re.compile(r"\n[^\t\n]+\t")


def split_lines(lines: Iterable[str], delimiter: str, strict: bool = False) -> Iterator[Cells]:
    """As RFC 4180 has it."""
    reader = csv.reader(lines, delimiter=delimiter, strict=strict, skipinitialspace=delimiter != "\t")
    while True:
        number = reader.line_num + 1
        # A cell may be a whole document. The limit is the process's, so it is put back.
        limit = csv.field_size_limit(MAX_LINE_CHARACTERS)
        try:
            cells = next(reader, None)
        except csv.Error as error:
            raise csv.Error(f"line {number}: its quotes are not well formed ({error})") from None
        finally:
            csv.field_size_limit(limit)
        if cells is None:
            return
        if any(map(str.strip, cells)):
            yield number, cells


def read_rows(path: Path, delimiter: str) -> Iterator[Cells]:
    """Line breaks in a cell stay as they are stored, since offsets count them."""
    if delimiter == "\t" and not _quotes_its_cells(path):
        yield from ((number, line.rstrip("\n").split("\t")) for number, line in numbered_lines(path) if line.strip())
        return
    try:
        yield from _strict_rows(path, delimiter)
    except csv.Error as error:
        raise InputError(f"{path}, {error}. A cell that holds a quote goes in quotes, with its own doubled.") from None


def _strict_rows(path: Path, delimiter: str) -> Iterator[Cells]:
    return split_lines((line for _, line in numbered_lines(path, newline="")), delimiter, strict=True)


def _quotes_its_cells(path: Path) -> bool:
    """Of a file with tabs. A spreadsheet quotes its cells, and a script does not, so that a quote is only text."""
    with open_text(path) as file:
        if not any('"' in part for part in iter(partial(file.read, SAMPLE_CHARACTERS), "")):
            return False
    try:
        return not any(_SWALLOWED_ROW.search(cell) for _, cells in _strict_rows(path, "\t") for cell in cells)
    except csv.Error:
        return False
