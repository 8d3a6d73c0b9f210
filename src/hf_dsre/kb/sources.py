"""Where a knowledge base comes from, and its statements as they are written there."""

import hashlib
import logging
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from ..files.cells import Literal, is_judged_wrong, text_of
from ..files.columns import ColumnNames, Columns
from ..files.grids import column_count, has_header
from ..files.kinds import Kind, kind_of
from ..files.opening import PathLike
from ..files.tables import Source, Table, is_grid, missing_role, name_of, read_records
from ..runtime.errors import InputError

logger = logging.getLogger(__name__)

Kb = PathLike | Sequence[PathLike] | Table  # one file, several that make one KB, or a table in memory
Statement = tuple[str, str, str]

_ROLES = ("head", "relation", "tail")
_NAMES = {
    "head": "head_id subject_id start_id | head subject subj entity1 e1 | h s | source from",
    "relation": "relation predicate | rel property relationship relation_type | r p | type | label",
    "tail": "tail_id object_id end_id | tail object obj entity2 e2 | t o | target to",
    "verdict": "verdict",
}
_ONE_RELATION = ". If all its rows are of one relation, name that with --relation"
_TRIPLES = Columns(_NAMES, _ROLES, "--kb-columns", unnamed=_ROLES, if_narrow=_ONE_RELATION)
_PAIRS = Columns(_NAMES, ("head", "tail"), "--kb-columns", unnamed=("head", "tail"))
_BRACKETED_IRI = re.compile(r"<(\w+://[^<>\s]+)>")


@dataclass(frozen=True)
class KbSource:
    parts: list[Source]
    columns: ColumnNames | None = None
    relation: str | None = None  # of the tables that have only heads and tails

    @classmethod
    def of(cls, kb: Kb | None, columns: ColumnNames | None = None, relation: str | None = None) -> Self | None:
        if isinstance(kb, str | os.PathLike):
            kb = [kb]
        if kb is None or (isinstance(kb, list | tuple) and not kb):
            if columns or relation:
                raise InputError("--kb-columns and --relation describe a KB, and there is none: pass --kb.")
            return None
        if isinstance(kb, list | tuple) and all(isinstance(name, str | os.PathLike) for name in kb):
            return cls([Path(name).expanduser() for name in kb], columns, relation)
        return cls([list(kb) if isinstance(kb, Iterator) else kb], columns, relation)

    @classmethod
    def required(cls, kb: Kb, columns: ColumnNames | None = None, relation: str | None = None) -> Self:
        if source := cls.of(kb, columns, relation):
            return source
        raise InputError("The KB holds no triples.")

    @property
    def paths(self) -> list[Path]:
        return [part for part in self.parts if isinstance(part, Path)]

    def names(self) -> list[str]:
        """Its files, or for a table in memory a digest of what it states."""
        if self.paths:
            return list(map(str, self.paths))
        return [f"table:{hashlib.sha256(repr(list(self.statements(self.parts[0]))).encode()).hexdigest()[:16]}"]

    def statements(self, part: Source) -> Iterator[Statement]:
        if isinstance(part, Path) and kind_of(part) is Kind.RDF:
            from ..files.rdf import read_statements  # late, as a KB in a table needs no RDF library

            return read_statements(part)
        return self._table_statements(part)

    def is_in_assumed_order(self, part: Source) -> bool:
        """Whether only their places say which column is the relation."""
        columns = self._columns(part)
        if self.columns or columns.unnamed != _ROLES:
            return False
        return isinstance(part, Path) and is_grid(part) and not has_header(part, columns)

    def _columns(self, part: Source) -> Columns:
        triples = _TRIPLES.mapped(self.columns)
        if not self.relation or "relation" in triples.chosen:
            return triples
        if isinstance(part, Path) and is_grid(part) and not self.columns:
            is_wide = column_count(part) > 2 and not has_header(part, _PAIRS)
            return triples if is_wide else _PAIRS
        return _PAIRS.mapped(self.columns)

    def _table_statements(self, part: Source) -> Iterator[Statement]:
        columns = self._columns(part)
        wrong = 0
        for line, record in read_records(part, columns):
            if is_judged_wrong(record.get("verdict")):
                wrong += 1
                continue
            try:
                triple = _term(record["head"]), _term(record.get("relation", self.relation)), _term(record["tail"])
                if not all(triple):
                    hint = _ONE_RELATION * ("relation" not in record)
                    raise InputError(f"the {_ROLES[triple.index('')]} is missing{hint}")
            except KeyError as role:
                raise InputError(f"{name_of(part)}, line {line}: {missing_role(record, role.args, columns)}.") from None
            except InputError as error:
                raise InputError(f"{name_of(part)}, line {line}: {error}.") from None
            yield triple
        if wrong:
            logger.info(f"{name_of(part)}: left out {wrong:,} rows that are judged wrong.")


def _term(cell: object) -> str:
    if isinstance(cell, Literal):
        return cell
    text = text_of(cell)
    return iri[1] if text[:1] == "<" and (iri := _BRACKETED_IRI.fullmatch(text)) else text
