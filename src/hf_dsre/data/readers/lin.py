"""The text layout of Lin et al. 2016, HNRE and GIDS: head id, tail id, head, tail, relation and sentence."""

from collections.abc import Iterator
from pathlib import Path

from ...files.cells import text_of
from ...files.opening import numbered_lines
from ...models.mentions import Span
from ...runtime.errors import InputError
from ..rows import Row

END = "###END###"


def recognises(lines: list[str]) -> bool:
    """By its mark, or else by ids that are one word and names that stand in the sentence, from the first line on."""
    fitting = [_fits(_cells(line)) for line in lines]
    return lines[0].rstrip().endswith(END) or (fitting[0] and 2 * sum(fitting) > len(lines))


def _cells(line: str) -> list[str]:
    return line.split("\t", 5) if line.count("\t") >= 5 else line.split(maxsplit=5)


def _fits(cells: list[str]) -> bool:
    if len(cells) < 6 or " " in cells[0] + cells[1] or " " not in cells[5].strip():
        return False
    return all(name.strip() in cells[5] for name in cells[2:4]) and cells[4].strip() not in cells[5].split()


def _token_span(text: str, name: str) -> Span | None:
    """In this layout an entity is one token, and the papers take its first occurrence."""
    start = f" {text} ".find(f" {name} ")
    return None if start < 0 or " " in name else (start, start + len(name))


def read(path: Path) -> Iterator[Row]:
    for line, content in numbered_lines(path):
        if not content.strip():
            continue
        if len(cells := _cells(content)) < 6:
            raise InputError(
                f"{path}, line {line}: cannot be parsed. Expected head id, tail id, head, tail, relation and "
                "sentence, separated by tabs or spaces."
            )
        head_id, tail_id, head, tail, relation = map(text_of, cells[:5])
        text = cells[5].replace("\t", " ").strip().removesuffix(END).rstrip()
        spans = _token_span(text, head), _token_span(text, tail) if tail != head else None
        yield Row(line, text, head, tail, (relation,) if relation else None, head_id, tail_id, *spans)
