"""PubTator: a title, an abstract, a line for each mention and a line for each relation, all under one id."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path

from ...files.cells import text_of
from ...files.opening import numbered_lines
from ...models.folding import fold
from ...models.sentences import sentence_ends
from ...runtime.errors import InputError
from ..annotated import AnnotatedDocument, Mention

_TEXT = re.compile(r"[^\t|]+\|[ta]\|(.*)")
_NO_ID = ("", "-", "-1", "None")


def recognises(lines: list[str]) -> bool:
    return bool(re.match(r"[^\t|]+\|t\|", lines[0]))


def read(path: Path) -> Iterator[AnnotatedDocument]:
    lines = ((number, line.rstrip("\n")) for number, line in numbered_lines(path) if line.strip())
    for name, group in groupby(lines, lambda numbered: re.split(r"[\t|]", numbered[1], maxsplit=1)[0]):
        yield _document(path, name, group)


def _document(path: Path, name: str, lines: Iterable[tuple[int, str]]) -> AnnotatedDocument:
    document = AnnotatedDocument(0, name, "", [], [], facts := [])
    for number, line in lines:
        document.line = document.line or number
        if part := _TEXT.fullmatch(line):
            document.sentence_ends += [len(document.text) + end for end in sentence_ends(f"{part[1]} ")]
            document.text += f"{part[1]} "
            continue
        match [text_of(cell) for cell in line.split("\t")][1:]:
            case [start, end, written, kind, *rest] if start.isdecimal() and end.isdecimal():
                if fold(document.text[int(start) : int(end)]) != fold(written) or not written:
                    raise InputError(f"{path}, line {number}: {written!r:.60} does not stand at {start} to {end}.")
                for entity in re.split("[|,]", rest[0] if rest else ""):  # "renal and hepatic failure" has two
                    document.mentions.append(
                        Mention(int(start), int(end), written if entity in _NO_ID else entity, kind)
                    )
            case [relation, head, tail, *_]:
                facts.append((head, relation, tail))
            case _:
                raise InputError(f"{path}, line {number}: not a text, a mention or a relation of PubTator's layout.")
    return document
