"""Readers turn a file into `Row`s, or into annotated documents. To add a layout of records, add it to `LAYOUTS`."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from ...files.columns import ColumnNames
from ...files.grids import Record, Records, grid_records
from ...files.kinds import first_text_lines
from ...files.tables import Source, by_role, is_grid, missing_role, name_of, read_objects
from ...runtime.errors import InputError
from ..annotated import AnnotatedDocument
from ..rows import Row
from . import documents, layouts, lin, pubtator, semeval
from .roles import COLUMNS

Item = Row | AnnotatedDocument

# The first layout whose fields a record has is the one that reads it.
LAYOUTS: list[tuple[set[str], Callable[[int, Record], Iterable[Item]]]] = [
    ({"vertex_set", "sentences"}, documents.docred),
    ({"text", "triples"}, layouts.triples),
    ({"text", "head", "tail"}, layouts.sentence),
    ({"text", "head_start", "tail_start"}, layouts.sentence),
    ({"text", "head_span", "tail_span"}, layouts.sentence),
    ({"text", "entities"}, documents.conll04),
    ({"text", "tags"}, documents.conll04),
    ({"evidence", "head", "tail"}, layouts.extracted),
    ({"sentences", "head", "tail"}, layouts.bag),
]


def read_rows(source: Source, columns: ColumnNames | None = None) -> Iterator[Item]:
    """The rows of a file, whatever its layout, or of a table in memory."""
    roles = COLUMNS.mapped(columns)
    if not (isinstance(source, Path) and is_grid(source)):
        records = by_role(layouts.without_fewrel_groups(read_objects(source)), roles, name_of(source))
        return _items(records, source)
    if not columns and (lines := first_text_lines(source, 20)):
        for layout in (pubtator, semeval, lin):
            if layout.recognises(lines):
                return layout.read(source)
    return _items(grid_records(source, roles), source)


def _items(records: Records, source: Source) -> Iterator[Item]:
    for line, record in layouts.with_tacred_ends(records):
        try:
            yield from _layout_of(record)(line, record)
        except InputError as error:
            raise InputError(f"{name_of(source)}, line {line}: {error}.") from None


def _layout_of(record: Record) -> Callable[[int, Record], Iterable[Item]]:
    if layouts.has_markers(record.get("text")):
        return layouts.sentence
    for fields, layout in LAYOUTS:
        if record.keys() >= fields and (layout is not documents.conll04 or documents.has_tokens(record)):
            return layout
    raise missing_role(record, [role for role in ("text", "head", "tail") if role not in record], COLUMNS)
