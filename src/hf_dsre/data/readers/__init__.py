"""Readers turn a file into `Row`s. To add a layout of records, add a function to `layouts.LAYOUTS`."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from ...files.tables import Records, Table, memory_records, read_records
from ...runtime.errors import InputError
from ..rows import Row
from . import lin
from .layouts import COLUMNS, rows_of


def read_rows(source: Path | Table, columns: Mapping[str, str] | None = None) -> Iterator[Row]:
    """The rows of a file, whatever its layout, or of a table in memory."""
    if not isinstance(source, Path):
        return _rows(memory_records(source, COLUMNS.mapped(columns)), "The data")
    if not columns and lin.recognises(source):
        return lin.read(source)
    return _rows(read_records(source, COLUMNS.mapped(columns)), source)


def _rows(records: Records, source: Path | str) -> Iterator[Row]:
    for line, record in records:
        try:
            yield from rows_of(line, record)
        except ValueError as error:
            raise InputError(f"{source}, line {line}: {error}.") from None
