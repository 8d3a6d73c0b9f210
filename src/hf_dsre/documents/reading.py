"""Streaming documents from text files, tables and Hub datasets."""

import logging
import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from ..data.files import PARQUET, numbered_lines, starts_with
from ..data.records import Columns, Records, find_header, json_reader, memory_records, read_records, text_of
from ..data.sources import local_path

logger = logging.getLogger(__name__)

_COLUMNS = Columns(
    {
        "text": "content body document abstract sentence article",
        "id": "doc_id document_id url title name",
    },
    required=("text",),
    unnamed=("id", "text"),
)
_TABLE_SUFFIXES = {".csv", ".tsv"}
_READABLE_SUFFIXES = {"", ".txt", ".text", ".md", ".rst", ".json", ".jsonl", ".ndjson", ".parquet", *_TABLE_SUFFIXES}
_PART_CHARACTERS = 1 << 20


class Document(NamedTuple):
    id: str
    text: str
    offset: int = 0  # a long text file comes in parts


def read_documents(
    source: Any, columns: Mapping[str, str] | None = None, excluded: Collection[Path] = ()
) -> Iterator[Document]:
    """Documents from a path, a Hub dataset id, a Dataset, a DataFrame, or a list of strings or dicts."""
    layout = _COLUMNS.mapped(columns)
    if not isinstance(source, str | os.PathLike):
        if not (hasattr(source, "iloc") or hasattr(source, "features")):
            source = ({"text": item} if isinstance(item, str) else item for item in source)
        return _from_records(memory_records(source, layout), "The documents", "")
    path = local_path(os.fspath(source))
    if path.is_file():
        return _from_file(path, path.name, layout, prefix="")
    on_hub = not Path(source).expanduser().exists()
    files = _folder_files(path, {*(file.resolve() for file in excluded), *([(path / "README.md").resolve()] * on_hub)})
    names = (file.relative_to(path).as_posix() for file in files)
    return chain.from_iterable(_from_file(path / name, name, layout, prefix=f"{name}:") for name in names)


def _suffix(path: Path) -> str:
    return Path(re.sub(r"\.(gz|bz2|xz)$", "", path.name.lower())).suffix


def _folder_files(folder: Path, excluded: set[Path]) -> list[Path]:
    files = [
        file
        for file in sorted(folder.rglob("*"))
        if file.is_file()
        and not any(part.startswith((".", "~$")) for part in file.relative_to(folder).parts)
        and file.resolve() not in excluded
    ]
    if others := Counter(_suffix(file) for file in files if _suffix(file) not in _READABLE_SUFFIXES):
        listed = ", ".join(f"{count:,} {suffix}" for suffix, count in others.most_common())
        logger.warning(f"{folder}: skipped files that are not text or tables: {listed}.")
    return [file for file in files if _suffix(file) in _READABLE_SUFFIXES]


def _is_table(path: Path, layout: Columns) -> bool:
    if starts_with(path, PARQUET) or _suffix(path) in _TABLE_SUFFIXES or json_reader(path):
        return True
    lines = [line for _, line in islice(numbered_lines(path), 20) if line.strip()]
    header = find_header(path, layout)
    return bool(header and len(header[2]) > 1) or (len(lines) > 1 and all("\t" in line.strip() for line in lines))


def _from_file(path: Path, name: str, layout: Columns, prefix: str) -> Iterator[Document]:
    if _is_table(path, layout):
        return _from_records(read_records(path, layout), path, prefix)
    return _text_parts((line for _, line in numbered_lines(path)), name)


def _from_records(records: Records, source: Any, prefix: str) -> Iterator[Document]:
    for line, record in records:
        if "text" not in record:
            raise ValueError(f"{source}, line {line}: no field holds the text. Name it with --columns text=COLUMN.")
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
