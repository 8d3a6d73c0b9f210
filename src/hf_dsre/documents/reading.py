"""Streaming documents from files, folders, tables and Hub datasets. A file's ending says whether it is a table."""

import logging
import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ..files import prose
from ..files.cells import is_list, text_of, unprinted
from ..files.columns import ColumnNames, Columns
from ..files.hub_datasets import HubDataset, find_hub_dataset
from ..files.kinds import Kind, ending, first_text_lines, kind_of
from ..files.locations import is_local
from ..files.opening import PathLike, numbered_lines
from ..files.tables import Source, Table, is_grid, missing_role, name_of, read_records
from ..models.bags import blocks
from ..runtime.errors import InputError

logger = logging.getLogger(__name__)

Documents = PathLike | Table

_ENDINGS = {
    "text": ("", ".txt", ".text", ".rst"),
    "table": (".csv", ".tsv", ".tab", ".xlsx", ".json", ".jsonl", ".ndjson", ".parquet"),
    "html": (".html", ".htm", ".xhtml"),
    "markdown": (".md", ".markdown"),
    "word": (".docx",),
    "pdf": (".pdf",),
}
_FORMATS = {suffix: name for name, suffixes in _ENDINGS.items() for suffix in suffixes}
_COLUMNS = Columns(
    {
        "text": "text | content body abstract sentence article | document",
        "id": "id | doc_id document_id pmid | url | title | name",
    },
    required=("text",),
    unnamed=("id", "text"),
    if_narrow=". For prose, pass --format text",
)
_PART_CHARACTERS = _SMALL_FILE = 1 << 20
_PACKED = (".pdf", ".docx")
# As PostgreSQL exports text. In "\nu" or "C:\new", a backslash may be only that.
_ESCAPED_BREAK = re.compile(r"(?<!\\)\\n(?![a-z])")
_ESCAPES = {"\\n": "\n", "\\r": "", "\\t": "\t", "\\\\": "\\"}


class Document(NamedTuple):
    id: str
    text: str
    offset: int = 0  # a long text file comes in parts


class Unread(NamedTuple):
    """A small file, which only the process that it falls to will open."""

    size: int
    read: Callable[[], Iterator[Document]]


def opened(items: Iterable[Document | Unread]) -> Iterator[Document]:
    for item in items:
        yield from item.read() if isinstance(item, Unread) else [item]


def read_documents(
    source: Documents, columns: ColumnNames | None = None, format: str | None = None, needs_ids: bool = False
) -> Iterator[Document]:
    """From a path, a Hub dataset id or a table in memory."""
    return opened(_items(source, _Reader(_COLUMNS.mapped(columns), format, needs_ids), ()))


def read_parts(
    source: Documents, characters: int, columns: ColumnNames | None, format: str | None, excluded: Collection[Path]
) -> Iterator[list[Document | Unread]]:
    """In parts of about this many characters. `excluded` are files and folders that may lie among the documents."""
    items = _items(source, _Reader(_COLUMNS.mapped(columns), format), excluded)
    return blocks(items, lambda item: 1 + (item.size if isinstance(item, Unread) else len(item.text)), characters)


def _items(source: Documents, reader: "_Reader", excluded: Collection[Path]) -> Iterator[Document | Unread]:
    if not isinstance(source, str | os.PathLike):
        return reader.in_memory(source)
    if not is_local(os.fspath(source)):
        return reader.hub(find_hub_dataset(os.fspath(source)))
    path = Path(source).expanduser()
    return reader.folder(path, excluded) if path.is_dir() else reader.file(path, path.name, prefix="")


@dataclass
class _Reader:
    columns: Columns
    format: str | None
    needs_ids: bool = False

    def __post_init__(self) -> None:
        if self.format is not None and self.format not in _ENDINGS:
            raise InputError(f"--format is one of {', '.join(_ENDINGS)}, not {self.format!r}.")

    def in_memory(self, table: Table, prefix: str = "") -> Iterator[Document]:
        if isinstance(table, Mapping) and self.columns.is_header(list(table)):
            yield from self._rows(table if all(map(is_list, table.values())) else [table], prefix)
        elif isinstance(table, Mapping):  # texts by id, or the splits of a dataset
            for key, part in table.items():
                yield from [Document(str(key), part)] if isinstance(part, str) else self.in_memory(part, f"{key}:")
        elif hasattr(table, "features") or hasattr(table, "columns"):
            yield from self._rows(table, prefix)
        else:
            yield from self._rows(({"text": item} if isinstance(item, str) else item for item in table), prefix)

    def hub(self, dataset: HubDataset) -> Iterator[Document]:
        for name in self._readable(dataset.repository, dataset.files):
            with dataset.streamed(name) as path:
                yield from self.file(path, name, f"{name}:")

    def folder(self, folder: Path, excluded: Collection[Path]) -> Iterator[Document | Unread]:
        left_out = {path.resolve() for path in excluded}
        names = [
            file.relative_to(folder).as_posix()
            for file in sorted(folder.rglob("*"))
            if file.is_file()
            and not any(part.startswith((".", "~$")) for part in file.relative_to(folder).parts)
            and left_out.isdisjoint([file.resolve(), file.resolve().parent])
        ]
        for name in self._readable(folder, names):
            size, read = (folder / name).stat().st_size, partial(self._among_others, folder, name)
            # A PDF or a Word file has to be read whole, and holds far less text than it has bytes.
            if ending(Path(name)) in _PACKED:
                yield Unread(size // 20, read)
            else:
                yield from [Unread(size, read)] if size < _SMALL_FILE else read()

    def _among_others(self, folder: Path, name: str) -> Iterator[Document]:
        try:
            yield from self.file(folder / name, name, f"{name}:")
        except InputError as error:
            if ending(Path(name)) not in _PACKED:
                raise
            logger.warning(f"Skipped a file: {error}")  # among many, some are always scans or locked

    def _readable(self, place: Path | str, names: list[str]) -> list[str]:
        others = Counter(suffix for name in names if (suffix := ending(Path(name))) not in _FORMATS)
        if self.format or not others:
            return names
        listed = ", ".join(f"{count:,} {suffix}" for suffix, count in others.most_common())
        logger.warning(f"{place}: skipped files that are not documents or tables: {listed}. --format reads them.")
        return [name for name in names if ending(Path(name)) in _FORMATS]

    def file(self, path: Path, name: str, prefix: str) -> Iterator[Document]:
        format = self.format or self._format_of(path)
        if format == "table":
            yield from self._rows(path, prefix)
        elif format == "text":
            yield from _text_parts((line for _, line in numbered_lines(path)), name)
        else:
            yield from _text_parts(prose.READERS[format](path).splitlines(keepends=True), name)

    def _format_of(self, path: Path) -> str:
        if (format := _FORMATS.get(ending(path), "text")) != "text":
            return format
        is_text, lines = kind_of(path) is Kind.TEXT, first_text_lines(path, 20)
        if not is_text and ending(path) not in _ENDINGS["text"][1:]:
            return "table"
        if not is_text or (len(lines) > 1 and all("\t" in line.strip() for line in lines)):
            raise InputError(f"{path} is named as prose, but looks like a table. Pass --format table or --format text.")
        return format

    def _rows(self, table: Source, prefix: str) -> Iterator[Document]:
        in_cells = is_grid(table)
        for line, record in read_records(table, self.columns):
            try:
                if "text" not in record:
                    raise missing_role(record, ["text"], self.columns)
                if self.needs_ids and not text_of(record.get("id")):
                    raise missing_role(record, ["id"], self.columns)
                text = _joined(unprinted(record["text"]))
                yield Document(text_of(record.get("id")) or f"{prefix}{line}", _line_breaks(text) if in_cells else text)
            except InputError as error:
                raise InputError(f"{name_of(table)}, line {line}: {error}.") from None


def _joined(text: object) -> str:
    """A list is of tokens if none of its items has a space, and otherwise of sentences or paragraphs."""
    if not isinstance(text, Iterable) or not is_list(text):
        return text if isinstance(text, str) else text_of(text)
    items = [" ".join(map(text_of, item)) if is_list(item) else text_of(item) for item in text]
    return ("\n\n" if any(" " in item for item in items) else " ").join(items)


def _line_breaks(cell: str) -> str:
    if "\\n" in cell and _ESCAPED_BREAK.search(cell):
        return re.sub(r"\\[nrt\\]", lambda escape: _ESCAPES[escape[0]], cell)
    return cell.replace("\r\n", "\n")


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
