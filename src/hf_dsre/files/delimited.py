"""Rows of cells from text that is separated by tabs, semicolons, commas or bars."""

import csv
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice

from .opening import MAX_LINE_CHARACTERS

DELIMITERS = "\t;,| "
_MAX_LINES_IN_A_CELL = 2000


def _first_row(reader: Iterator[list[str]]) -> list[str] | None:
    """None if its quotes are not well formed."""
    # A cell may be a whole document. The limit is the process's, so it is put back.
    limit = csv.field_size_limit(MAX_LINE_CHARACTERS)
    try:
        return next(reader)
    except csv.Error:
        return None
    finally:
        csv.field_size_limit(limit)


def split_rows(lines: Iterable[tuple[int, str]], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not empty, each with its first line's number.

    Spreadsheets quote cells, and scripts often do not. So quotes are read as quoting where that is well formed,
    and as text otherwise: a stray one never swallows the rows after it.
    """
    source = iter(lines)
    ahead: deque[tuple[int, str]] = deque()

    def continued(line: str) -> Iterator[str]:
        yield line
        for index in range(_MAX_LINES_IN_A_CELL):
            if index == len(ahead):
                ahead.extend(islice(source, 1))
            if index == len(ahead):
                return
            yield ahead[index][1]

    while numbered := (ahead.popleft() if ahead else next(source, None)):
        number, line = numbered
        cells = line.rstrip("\n").split(delimiter)
        if '"' in line:
            reader = csv.reader(continued(line), delimiter=delimiter, strict=True, skipinitialspace=delimiter != "\t")
            quoted = _first_row(reader)
            if quoted is not None and (reader.line_num == 1 or not any("\t" in cell for cell in quoted)):
                cells = quoted
                for _ in range(reader.line_num - 1):
                    ahead.popleft()
        while cells and not cells[-1].strip():
            cells.pop()
        if cells:
            yield number, cells
