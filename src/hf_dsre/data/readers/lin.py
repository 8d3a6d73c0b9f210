"""The text layout of Lin et al. 2016, HNRE and GIDS: head id, tail id, head, tail, relation, sentence, ###END###."""

from collections.abc import Iterator
from pathlib import Path

from ...files.columns import find_header
from ...files.delimited import split_rows
from ...files.kinds import first_lines
from ...files.opening import numbered_lines
from ...models.mentions import Span
from ...runtime.errors import InputError
from ..rows import Row
from .layouts import COLUMNS

END = "###END###"


def recognises(path: Path) -> bool:
    lines = first_lines(path, 20)
    has_layout = any(END in line for line in lines) or all(_six_fields(line.strip().split("\t")) for line in lines)
    return bool(lines) and has_layout and not find_header(path, COLUMNS)


def _six_fields(cells: list[str]) -> bool:
    return len(cells) == 6 and " " in cells[5] and " " not in cells[0] + cells[1]


def _token_span(text: str, name: str) -> Span | None:
    """In this layout an entity is one token, and the papers take its first occurrence."""
    start = f" {text} ".find(f" {name} ")
    return None if start < 0 or " " in name else (start, start + len(name))


def read(path: Path) -> Iterator[Row]:
    for line, cells in split_rows(numbered_lines(path), "\t"):
        if len(cells) < 6:
            cells = " ".join(cells).split(maxsplit=5)
        if len(cells) < 6:
            raise InputError(
                f"{path}, line {line}: cannot be parsed. Expected head id, tail id, head, tail, relation and "
                "sentence, separated by tabs or spaces."
            )
        head_id, tail_id, head, tail, relation = (cell.strip() for cell in cells[:5])
        text = " ".join(cells[5:]).strip().removesuffix(END).rstrip()
        spans = _token_span(text, head), _token_span(text, tail) if tail != head else None
        yield Row(line, text, head, tail, (relation,) if relation else None, head_id, tail_id, *spans)
