"""Records from any kind of table: delimited text, Excel, JSON, Parquet, a Dataset, a DataFrame, a list or a dict."""

import json
import logging
import reprlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ..runtime.errors import InputError
from .cells import is_list, list_of
from .columns import Columns
from .grids import KEYS, Record, Records, grid_records
from .kinds import Kind, kind_of

logger = logging.getLogger(__name__)

Table = Iterable[Any]  # in memory: a `datasets.Dataset`, a DataFrame, a list of rows, or a dict of columns
Source = Path | Table
Objects = Iterator[tuple[int, object]]


def name_of(source: Source) -> str:
    return str(source) if isinstance(source, Path) else "The table"


def is_grid(source: Source) -> bool:
    """Whether it is rows of cells, and not objects."""
    return isinstance(source, Path) and kind_of(source) in (Kind.TEXT, Kind.EXCEL)


def read_records(source: Source, columns: Columns) -> Records:
    if isinstance(source, Path) and is_grid(source):
        return grid_records(source, columns)
    return by_role(read_objects(source), columns, name_of(source))


def read_objects(source: Source) -> Objects:
    if not isinstance(source, Path):
        return enumerate(_memory_rows(source), 1)
    # These two are imported late, because training from prepared bags must not need their libraries.
    match kind_of(source):
        case Kind.PARQUET:
            return _parquet_rows(source)
        case Kind.JSON | Kind.JSON_LINES as kind:
            from .json_files import read_json, read_json_lines

            return read_json(source) if kind is Kind.JSON else read_json_lines(source)
        case Kind.SPARQL_RESULTS:
            from .rdf import read_query_results

            return read_query_results(source)
        case kind:
            raise InputError(f"{source} holds {'RDF' if kind is Kind.RDF else 'tensors'}, not a table.")


def by_role(objects: Objects, columns: Columns, source: str) -> Records:
    roles_of: dict[tuple[str, ...], dict[str, str]] = {}
    for number, item in objects:
        try:
            if not isinstance(item, dict):
                yield number, _by_position(item, columns)
                continue
            if (keys := tuple(item)) not in roles_of:
                roles_of[keys] = _roles(keys, columns)
                if len(roles_of) == 1 and any(role != key for role, key in roles_of[keys].items()):
                    taken = ", ".join(f"{role} is {key}" for role, key in roles_of[keys].items())
                    logger.info(f"{Path(source).name}: {taken}.")
        except InputError as error:
            raise InputError(f"{source}, line {number}: {error}.") from None
        record = {role: item[key] for role, key in roles_of[keys].items()}
        record[KEYS] = keys
        yield number, record


def _roles(keys: tuple[str, ...], columns: Columns) -> dict[str, str]:
    places = columns.numbered or columns.match(keys)
    for role, column in columns.chosen.items():
        if places.get(role, len(keys)) >= len(keys):
            raise InputError(f"there is no column {column!r} among {reprlib.repr(keys)}")
    return {role: keys[place] for role, place in places.items()}


def _by_position(item: object, columns: Columns) -> Record:
    if isinstance(item, str) and columns.alone:
        return {columns.alone: item}
    cells, width = list_of(item, "a row") if is_list(item) else [], len(columns.unnamed)
    if not width or len(cells) < width or (len(cells) > width and not columns.rest):
        raise InputError(f"expected an object with named fields, not {reprlib.repr(item)}")
    return dict(zip([*columns.unnamed, columns.rest or ""], [*cells[:width], cells[width:]], strict=True))


def missing_role(record: Record, roles: Iterable[str], columns: Columns) -> InputError:
    found = f" among {', '.join(repr(key)[:40] for key in record[KEYS][:12])}" if record.get(KEYS) else ""
    return InputError(f"no field{found} holds the {' or the '.join(roles)}. {columns.advice}")


def _memory_rows(table: Any) -> Iterable[object]:
    if hasattr(table, "iloc"):
        return table.astype(object).where(table.notna(), None).to_dict("records") if table.ndim == 2 else table
    if isinstance(table, pa.Table):
        return table.to_pylist()
    if isinstance(table, Mapping):
        columns = [list_of(column, "Each value of a dict of columns") for column in table.values()]
        if len(set(map(len, columns))) > 1:
            raise InputError("The columns of a dict must be of one length.")
        return (dict(zip(table, row, strict=True)) for row in zip(*columns, strict=True))
    features = getattr(table, "features", None)  # a stream has none after `map`
    return _with_class_names(table, features.to_dict()) if features else table


def _parquet_rows(path: Path) -> Objects:
    try:
        file = pq.ParquetFile(path)
        described = json.loads((file.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
        rows = (row for batch in file.iter_batches(1024) for row in batch.to_pylist())
        yield from enumerate(_with_class_names(rows, described.get("info", {}).get("features", {})), 1)
    except pa.ArrowInvalid as error:
        raise InputError(f"{path} is truncated or damaged ({error}).") from error


def _with_class_names(rows: Iterable[Record], features: Mapping[str, object]) -> Iterable[object]:
    """`datasets` stores a class as its number, and the names in its description of the features."""
    classes = {name: feature for name, feature in features.items() if "ClassLabel" in str(feature)}
    return (_named(row, classes) for row in rows) if classes else rows


def _named(value: Any, feature: Any) -> object:
    if value is None or feature is None:
        return value
    if isinstance(feature, list):
        return [_named(item, feature[0]) for item in value]
    if feature.get("_type") == "ClassLabel" and not isinstance(value, str):
        return feature["names"][value] if 0 <= value < len(feature["names"]) else None
    if isinstance(value, dict):
        return {key: _named(item, feature.get("feature", feature).get(key)) for key, item in value.items()}
    return [_named(item, feature.get("feature", feature)) for item in value] if is_list(value) else value
