"""Records from any kind of table: delimited text, JSON, JSON Lines, Parquet, a Dataset or a DataFrame."""

import ast
import json
import logging
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, Self

import pyarrow as pa
import pyarrow.parquet as pq

from .delimited import DELIMITERS, split_rows
from .files import PARQUET, numbered_lines, open_text, starts_with

logger = logging.getLogger(__name__)

Record = dict[str, Any]
Records = Iterator[tuple[int, Record]]  # each with its line or row number

_SAMPLE_LINES = 50
_DELIMITER_WEIGHTS = {"\t": 4, " ": 0.1}  # text is full of spaces, and hardly ever holds a tab


def _plain(name: Any) -> str:
    return re.sub(r"[\W_]", "", str(name).casefold())


@dataclass(frozen=True)
class Columns:
    """What a kind of table holds. Records are keyed by the roles named here."""

    names: Mapping[str, str]  # each role's usual column names, most telling first, separated by spaces
    required: tuple[str, ...]
    unnamed: tuple[str, ...] = ()  # the roles of a table without a header, in order
    rest: str | None = None  # the role that takes such a table's further cells, as a list
    chosen: Mapping[str, str] = field(default_factory=dict)  # the user's own role-to-column mapping

    def mapped(self, chosen: Mapping[str, str] | None) -> Self:
        if unknown := set(chosen or ()) - set(self.names):
            raise ValueError(f"Unknown column role {unknown.pop()!r}. The roles are {', '.join(self.names)}.")
        return replace(self, chosen=dict(chosen or {}))

    @cached_property
    def _candidates(self) -> dict[str, list[str]]:
        usual = {role: [role, *names.split()] for role, names in self.names.items() if role not in self.chosen}
        every = {**{role: [column] for role, column in self.chosen.items()}, **usual}
        return {role: [_plain(name) for name in names] for role, names in every.items()}

    def match(self, header: Iterable[Any]) -> dict[str, int]:
        """The place of each role that this header names."""
        places = {_plain(name): place for place, name in reversed(list(enumerate(header)))}
        roles = {}
        for role, candidates in self._candidates.items():
            if name := next((name for name in candidates if name in places), None):
                roles[role] = places.pop(name)
        return roles


def text_of(value: Any) -> str:
    """A cell as text; a missing value is empty."""
    return "" if value is None or value != value else str(value).strip()


def read_records(path: Path, columns: Columns) -> Records:
    """The file's layout is told by its content."""
    if starts_with(path, PARQUET):
        return rename(_parquet_rows(path), columns, path)
    if read_json := json_reader(path):
        return rename(read_json(path), columns, path)
    return _delimited_records(path, columns)


def json_reader(path: Path) -> Callable[[Path], Iterator[tuple[int, Any]]] | None:
    """The reader for this file, if it holds JSON objects."""
    with open_text(path) as file:
        opening = file.read(4096).lstrip()
    if re.match(r"\[\s*(\{|\]\s*$)", opening):
        return _json_array
    # Objects under a title or a comment are still JSON, so that the stray line gets an error.
    return _json_lines if re.match(r"""(.*\n\s*){0,2}\{\s*["'}]""", opening) else None


def memory_records(table: Any, columns: Columns) -> Records:
    """Records of a `datasets.Dataset`, a DataFrame or a list of dicts."""
    if hasattr(table, "iloc"):
        table = table.to_dict("records")
    elif hasattr(table, "features"):
        classes = {name: kind.names for name, kind in table.features.items() if hasattr(kind, "int2str")}
        table = (
            {**row, **{name: names[row[name]] if row[name] >= 0 else None for name, names in classes.items()}}
            for row in table
        )
    return rename(enumerate(table, 1), columns, "The data")


def rename(objects: Iterable[tuple[int, Any]], columns: Columns, source: Any) -> Records:
    roles_of: dict[tuple[str, ...], list[tuple[str, str]]] = {}
    for number, item in objects:
        if not isinstance(item, dict):
            raise ValueError(f"{source}, line {number}: expected an object with named fields, not {item!r:.60}.")
        keys = tuple(item)
        if keys not in roles_of:
            roles_of[keys] = [(role, keys[place]) for role, place in columns.match(keys).items()]
            if missing := set(columns.chosen) - set(dict(roles_of[keys])):
                raise ValueError(f"{source}, line {number}: there is no column {columns.chosen[missing.pop()]!r}.")
        yield number, {role: item[key] for role, key in roles_of[keys]}


def _parquet_rows(path: Path) -> Iterator[tuple[int, Any]]:
    try:
        yield from enumerate((row for batch in pq.ParquetFile(path).iter_batches(4096) for row in batch.to_pylist()), 1)
    except pa.ArrowInvalid as error:
        raise ValueError(f"{path} is truncated or damaged ({error}).") from error


def _json_array(path: Path) -> Iterator[tuple[int, Any]]:
    import orjson  # here, because training from prepared bags must not need it

    with open_text(path) as file:
        try:
            return enumerate(orjson.loads(file.read()), 1)
        except orjson.JSONDecodeError as error:
            raise ValueError(f"{path}, line {error.lineno}: cannot be parsed as JSON ({error.msg}).") from None


def _json_lines(path: Path) -> Iterator[tuple[int, Any]]:
    import orjson

    for number, line in numbered_lines(path):
        try:
            yield number, orjson.loads(line)
        except orjson.JSONDecodeError as error:
            try:
                objects = _loose_objects(line.strip().removeprefix("\ufeff"))
                orjson.dumps(objects)  # refuses what strict JSON would, such as half a surrogate pair
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                raise ValueError(
                    f"{path}, line {number}: cannot be parsed as JSON ({error.msg}). Each line must be one object."
                ) from None
            yield from ((number, item) for item in objects)


def _loose_objects(line: str) -> list[Any]:
    """What research code writes instead of JSON Lines: Python literals, or objects with no line break between."""
    if line.startswith("{'"):
        return [ast.literal_eval(line)]
    objects, place, decoder = [], 0, json.JSONDecoder()
    while place < len(line):
        item, place = decoder.raw_decode(line, place)
        objects.append(item)
        while place < len(line) and line[place] in " ,":
            place += 1
    return objects


def find_header(path: Path, columns: Columns) -> tuple[str, int, list[str]] | None:
    """The delimiter, the header's line and its cells. Only narrower rows, such as a title, may stand above it."""
    sample = list(islice(numbered_lines(path), _SAMPLE_LINES))
    found = []
    for delimiter in DELIMITERS.strip(" "):
        widest = 0
        for number, cells in split_rows(sample, delimiter):
            width, roles = sum(bool(cell.strip()) for cell in cells), columns.match(cells)
            if width > widest and set(roles) >= {*columns.required, *columns.chosen}:
                found.append((len(roles), (delimiter, number, cells)))
                break
            widest = max(widest, width)
    return max(found, key=lambda scored: scored[0])[1] if found else None


def _delimited_records(path: Path, columns: Columns) -> Records:
    if header := find_header(path, columns):
        delimiter, header_line, names = header
        places, width, rest = columns.match(names), len(names), None
    else:
        delimiter, header_line = _headerless_layout(path, columns)
        places = {role: place for place, role in enumerate(columns.unnamed)}
        width, rest = len(places), columns.rest
    for number, cells in split_rows(islice(numbered_lines(path), header_line, None), delimiter):
        if len(cells) > width and not rest:
            raise ValueError(
                f"{path}, line {number}: {len(cells)} cells where {width} are expected. "
                f"Quote cells that hold a {delimiter!r}, or name the columns in a header."
            )
        if header and cells == header[2]:  # files that were joined end to end
            continue
        cells += [""] * (width - len(cells))
        record: Record = {role: cells[place] for role, place in places.items()}
        if rest:
            record[rest] = cells[width:]
        yield number, record


def _headerless_layout(path: Path, columns: Columns) -> tuple[str, int]:
    """The delimiter that splits the most lines into enough cells, and the number of title lines."""
    sample = list(islice(numbered_lines(path), _SAMPLE_LINES))
    width = len(columns.unnamed)

    def fitting(delimiter: str) -> list[tuple[int, list[str]]]:
        rows = split_rows(sample, delimiter)
        if columns.rest and delimiter != " ":
            return [row for row in rows if len(row[1]) >= width]
        return [row for row in rows if len(row[1]) == width]

    delimiter = max(DELIMITERS, key=lambda delimiter: len(fitting(delimiter)) * _DELIMITER_WEIGHTS.get(delimiter, 1))
    rows = fitting(delimiter)
    first = next(((number, line.strip()) for number, line in sample if line.strip()), None)
    if first is None:
        raise ValueError(f"{path} is empty.")
    if not rows or columns.chosen or (width > 2 and len(columns.match(rows[0][1])) > 1):
        wanted = ", ".join({**{role: role for role in columns.required}, **columns.chosen}.values())
        unnamed = f", or {width} columns ({', '.join(columns.unnamed)}) without one" if width else ""
        raise ValueError(
            f"{path}, line {first[0]}: cannot be parsed: {first[1][:80]!r}. "
            f"Expected JSON or a table with a header that names {wanted}{unnamed}."
        )
    above = [row for row in split_rows(sample, delimiter) if row[0] < rows[0][0]]
    titles = [number for number, cells in above if len(cells) == 1]
    if titles and len(titles) == len(above):
        logger.warning(f"{path}: left out the title above line {rows[0][0]}.")
        return delimiter, rows[0][0] - 1
    return delimiter, 0
