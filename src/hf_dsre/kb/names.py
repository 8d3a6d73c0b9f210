"""A user's table of entities' names and types, or a plain list of names."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Self

from ..files.cells import is_list, text_of, unprinted
from ..files.columns import ColumnNames, Columns
from ..files.grids import SAMPLE_ROWS, Record, has_header
from ..files.opening import PathLike
from ..files.tables import Source, Table, is_grid, missing_role, name_of, read_records
from ..runtime.errors import InputError

Names = PathLike | Table | Mapping[str, str | list[str]]  # the last is each id's names

_COLUMNS = Columns(
    {
        "name": "name names entity_name | label itemLabel | title mention | alias | entity",
        "id": "id id:ID | entity_id qid mid uri iri | entity item",
        "aliases": "aliases alias synonyms other_names itemAltLabel",
        "type": "type entity_type | class category kind",
    },
    required=("name",),
    option="--names-columns",
    unnamed=("id", "name"),
    rest="aliases",
    alone="name",
)
_MAX_ALIAS_CHARACTERS = 100


@dataclass(frozen=True)
class NamesSource:
    table: Source
    columns: Columns

    @classmethod
    def of(cls, names: Names | None, columns: ColumnNames | None = None) -> Self | None:
        if names is None:
            if columns:
                raise InputError("--names-columns describes a table of names, and there is none: pass --names.")
            return None
        mapped = _COLUMNS.mapped(columns)
        if isinstance(names, str | os.PathLike):
            return cls(Path(names).expanduser(), mapped)
        if isinstance(names, Mapping) and not mapped.is_header(list(names)):
            names = [[entity, *own] if is_list(own) else [entity, own] for entity, own in names.items()]
        return cls(names, mapped)

    @property
    def paths(self) -> list[Path]:
        return [self.table] if isinstance(self.table, Path) else []

    def rows(self) -> Iterator[tuple[str, str, str]]:
        """Id, name and type. A name without an id is its own."""
        records = read_records(self.table, self.columns)
        sample = list(islice(records, SAMPLE_ROWS))
        if self.paths and is_grid(self.table) and not has_header(self.paths[0], self.columns):
            self._check_further_cells([record for _, record in sample])
        for line, record in chain(sample, records):
            try:
                entity, names, kind = self._entity(record)
            except InputError as error:
                raise InputError(f"{name_of(self.table)}, line {line}: {error}.") from None
            yield from ((entity, name, kind) for name in names)

    def _entity(self, record: Record) -> tuple[str, list[str], str]:
        if "name" not in record:
            raise missing_role(record, ["name"], self.columns)
        main, aliases, kind = (unprinted(record.get(role)) for role in ("name", "aliases", "type"))
        given = [*(main if is_list(main) else [main]), *(aliases if is_list(aliases) else text_of(aliases).split("|"))]
        if not (names := [name for name in map(text_of, given) if name]):
            raise InputError("the name is missing")
        if not (entity := text_of(record.get("id", names[0]))):
            raise InputError("the id is missing")
        return entity, names, text_of(next(iter(kind), None) if is_list(kind) else kind)

    def _check_further_cells(self, records: list[Record]) -> None:
        """Without a header they are aliases, which many entities do not share."""
        thirds = {(record["id"], cell) for record in records for cell in record.get("aliases", [])[:1] if cell.strip()}
        distinct = {cell for _, cell in thirds}
        if 3 * len(distinct) <= 2 * len(thirds) > 0 or any(len(cell) > _MAX_ALIAS_CHARACTERS for cell in distinct):
            raise InputError(
                f"{self.table} has no header, and its third column ({min(distinct)!r:.40}) does not look like aliases. "
                "Say what it is, as in --names-columns id=1,name=2,type=3."
            )
