"""The text layout of SemEval-2010 task 8 and KBP37: a numbered sentence with tags, and its label on the next line."""

import re
from collections.abc import Iterator
from pathlib import Path

from ...files.grids import Record, Records
from ...files.opening import numbered_lines
from ...runtime.errors import InputError
from ..rows import Row
from . import layouts

_SENTENCE = re.compile(r'\d+\s+"?\s*(.*?)\s*"?')


def recognises(lines: list[str]) -> bool:
    return bool(_SENTENCE.fullmatch(lines[0].strip())) and layouts.has_markers(lines[0]) and lines[0].count("\t") < 2


def read(path: Path) -> Iterator[Row]:
    for line, record in _records(path):
        try:
            yield from layouts.sentence(line, record)
        except InputError as error:
            raise InputError(f"{path}, line {line}: {error}.") from None


def _records(path: Path) -> Records:
    first = 0
    record: Record = {}
    for number, line in numbered_lines(path):
        if not line.strip() or line.startswith("Comment"):
            continue
        if layouts.has_markers(line) and (sentence := _SENTENCE.fullmatch(line.strip())):
            if record:
                yield first, record
            first, record = number, {"text": sentence[1]}
        elif "relation" in record or "<e" in line:
            raise InputError(f"{path}, line {number}: expected a number and a sentence with <e1> and <e2> tags.")
        else:
            record["relation"] = line
    yield first, record
