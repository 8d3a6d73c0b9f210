"""Records from any kind of table: delimited text, JSON, JSON Lines, Parquet, a Dataset or a DataFrame."""

import ast
import json
import logging
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ..runtime.errors import InputError
from .columns import SAMPLE_LINES, Columns, find_header
from .delimited import DELIMITERS, split_rows
from .kinds import Kind, kind_of
from .opening import numbered_lines, open_text

logger = logging.getLogger(__name__)

Table = Iterable[Any]  # in memory: a `datasets.Dataset`, a DataFrame, or a list of dicts
Record = dict[str, Any]  # cells by role, as the user wrote them
Records = Iterator[tuple[int, Record]]  # each with its line or row number

_DELIMITER_WEIGHTS = {"\t": 4, " ": 0.1}  # text is full of spaces, and hardly ever holds a tab


def text_of(value: object) -> str:
    """A cell as text; a missing value is empty."""
    return "" if value is None or value != value else str(value).strip()


def read_records(path: Path, columns: Columns) -> Records:
    kind = kind_of(path)
    if kind is Kind.TEXT:
        return _delimited_records(path, columns)
    readers = {Kind.PARQUET: _parquet_rows, Kind.JSON_ARRAY: _json_array, Kind.JSON_LINES: _json_lines}
    if kind not in readers:
        raise InputError(f"{path} holds tensors, not a table.")
    return _by_role(readers[kind](path), columns, path)


def memory_records(table: Table, columns: Columns) -> Records:
    if hasattr(table, "iloc") and hasattr(table, "to_dict"):
        table = table.to_dict("records")
    elif hasattr(table, "features"):
        classes = {name: kind.names for name, kind in table.features.items() if hasattr(kind, "int2str")}
        table = (
            {**row, **{name: names[row[name]] if row[name] >= 0 else None for name, names in classes.items()}}
            for row in table
        )
    return _by_role(enumerate(table, 1), columns, "The data")


def _by_role(objects: Iterable[tuple[int, object]], columns: Columns, source: Path | str) -> Records:
    roles_of: dict[tuple[str, ...], list[tuple[str, str]]] = {}
    for number, item in objects:
        if not isinstance(item, dict):
            raise InputError(f"{source}, line {number}: expected an object with named fields, not {item!r:.60}.")
        keys = tuple(item)
        if keys not in roles_of:
            roles_of[keys] = [(role, keys[place]) for role, place in columns.match(keys).items()]
            if missing := set(columns.chosen) - set(dict(roles_of[keys])):
                raise InputError(f"{source}, line {number}: there is no column {columns.chosen[missing.pop()]!r}.")
        yield number, {role: item[key] for role, key in roles_of[keys]}


def _parquet_rows(path: Path) -> Iterator[tuple[int, object]]:
    try:
        yield from enumerate((row for batch in pq.ParquetFile(path).iter_batches(4096) for row in batch.to_pylist()), 1)
    except pa.ArrowInvalid as error:
        raise InputError(f"{path} is truncated or damaged ({error}).") from error


def _json_array(path: Path) -> Iterator[tuple[int, object]]:
    import orjson  # here, because training from prepared bags must not need it

    with open_text(path) as file:
        try:
            return enumerate(orjson.loads(file.read()), 1)
        except orjson.JSONDecodeError as error:
            raise InputError(f"{path}, line {error.lineno}: cannot be parsed as JSON ({error.msg}).") from None


def _json_lines(path: Path) -> Iterator[tuple[int, object]]:
    import orjson

    for number, line in numbered_lines(path):
        try:
            yield number, orjson.loads(line)
        except orjson.JSONDecodeError as error:
            try:
                objects = _loose_objects(line.strip().removeprefix("\ufeff"))
                orjson.dumps(objects)  # refuses what strict JSON would, such as half a surrogate pair
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                raise InputError(
                    f"{path}, line {number}: cannot be parsed as JSON ({error.msg}). Each line must be one object."
                ) from None
            yield from ((number, item) for item in objects)


def _loose_objects(line: str) -> list[object]:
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
            raise InputError(
                f"{path}, line {number}: {len(cells)} cells where {width} are expected. "
                f"Quote cells that hold a {delimiter!r}, or name the columns in a header."
            )
        if header and cells == header.cells:  # files that were joined end to end
            continue
        cells += [""] * (width - len(cells))
        record: Record = {role: cells[place] for role, place in places.items()}
        if rest:
            record[rest] = cells[width:]
        yield number, record


def _headerless_layout(path: Path, columns: Columns) -> tuple[str, int]:
    """The delimiter that splits the most lines into enough cells, and the number of title lines."""
    sample = list(islice(numbered_lines(path), SAMPLE_LINES))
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
        raise InputError(f"{path} is empty.")
    if not rows or columns.chosen or (width > 2 and len(columns.match(rows[0][1])) > 1):
        wanted = ", ".join({**{role: role for role in columns.required}, **columns.chosen}.values())
        unnamed = f", or {width} columns ({', '.join(columns.unnamed)}) without one" if width else ""
        raise InputError(
            f"{path}, line {first[0]}: cannot be parsed: {first[1][:80]!r}. "
            f"Expected JSON or a table with a header that names {wanted}{unnamed}."
        )
    above = [row for row in split_rows(sample, delimiter) if row[0] < rows[0][0]]
    titles = [number for number, cells in above if len(cells) == 1]
    if titles and len(titles) == len(above):
        logger.warning(f"{path}: left out the title above line {rows[0][0]}.")
        return delimiter, rows[0][0] - 1
    return delimiter, 0
