"""Streaming documents from text files, tables and Hub datasets."""

import logging
import os
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from ..files.columns import Columns
from ..files.kinds import ending, is_prose, may_hold_text
from ..files.locations import dataset_path, is_local
from ..files.opening import PathLike, numbered_lines
from ..files.tables import Records, Table, memory_records, read_records, text_of
from ..runtime.errors import InputError

logger = logging.getLogger(__name__)

Documents = PathLike | Table

_COLUMNS = Columns(
    {
        "text": "content body document abstract sentence article",
        "id": "doc_id document_id url title name",
    },
    required=("text",),
    unnamed=("id", "text"),
)
_PART_CHARACTERS = 1 << 20


class Document(NamedTuple):
    id: str
    text: str
    offset: int = 0  # a long text file comes in parts


def read_documents(
    source: Documents, columns: Mapping[str, str] | None = None, excluded: Collection[Path] = ()
) -> Iterator[Document]:
    """Documents from a path, a Hub dataset id, a Dataset, a DataFrame, or a list of strings or dicts."""
    layout = _COLUMNS.mapped(columns)
    if not isinstance(source, str | os.PathLike):
        if not (hasattr(source, "iloc") or hasattr(source, "features")):
            source = ({"text": item} if isinstance(item, str) else item for item in source)
        return _from_records(memory_records(source, layout), "The documents", "")
    path = dataset_path(os.fspath(source))
    if path.is_file():
        return _from_file(path, path.name, layout, prefix="")
    on_hub = not is_local(os.fspath(source))
    files = _folder_files(path, {*(file.resolve() for file in excluded), *([(path / "README.md").resolve()] * on_hub)})
    names = (file.relative_to(path).as_posix() for file in files)
    return chain.from_iterable(_from_file(path / name, name, layout, prefix=f"{name}:") for name in names)


def _folder_files(folder: Path, excluded: set[Path]) -> list[Path]:
    files = [
        file
        for file in sorted(folder.rglob("*"))
        if file.is_file()
        and not any(part.startswith((".", "~$")) for part in file.relative_to(folder).parts)
        and file.resolve() not in excluded
    ]
    if others := Counter(ending(file) for file in files if not may_hold_text(file)):
        listed = ", ".join(f"{count:,} {suffix}" for suffix, count in others.most_common())
        logger.warning(f"{folder}: skipped files that are not text or tables: {listed}.")
    return [file for file in files if may_hold_text(file)]


def _from_file(path: Path, name: str, layout: Columns, prefix: str) -> Iterator[Document]:
    if not is_prose(path, layout):
        return _from_records(read_records(path, layout), path, prefix)
    return _text_parts((line for _, line in numbered_lines(path)), name)


def _from_records(records: Records, source: Path | str, prefix: str) -> Iterator[Document]:
    for line, record in records:
        if "text" not in record:
            raise InputError(f"{source}, line {line}: no field holds the text. Name it with --columns text=COLUMN.")
        text = record["text"] if isinstance(record["text"], str) else text_of(record["text"])
        yield Document(text_of(record.get("id")) or f"{prefix}{line}", text)


def _text_parts(lines: Iterable[str], name: str) -> Iterator[Document]:
    """A text file is one document. A long one is cut after a paragraph, or failing that after a line."""
    part: list[str] = []
    size = offset = 0
    for line in lines:
        part.append(line)
        size += len(line)
        if size > _PART_CHARACTERS * (1 if line.isspace() else 2):
            yield Document(name, "".join(part), offset)
            part, size, offset = [], 0, offset + size
    yield Document(name, "".join(part), offset)
