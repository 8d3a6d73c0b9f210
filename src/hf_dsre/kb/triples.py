"""A knowledge base's triples, from a table or from N-Triples."""

import os
import re
from array import array
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from ..files.columns import Columns
from ..files.opening import PathLike
from ..files.tables import read_records, text_of
from ..runtime.errors import InputError
from ..runtime.progress import progress_bar
from . import ntriples

Kb = PathLike | Sequence[PathLike]  # one file, or several that make one KB

_ROLES = ("head", "relation", "tail")
_COLUMNS = Columns(
    {
        "head": "head_id h subject subj s source from entity1 e1",
        "relation": "rel r predicate p property label type",
        "tail": "tail_id t object obj o target to entity2 e2",
    },
    required=_ROLES,
    unnamed=_ROLES,
)


@dataclass
class Triples:
    entities: dict[str, int]
    relations: dict[str, int]
    rows: np.ndarray  # (triples, 3): head, relation and tail, each triple once
    names: list[tuple[str, str]]  # entities' labels, where N-Triples give them

    def entity_indices(self, ids: Iterable[str]) -> np.ndarray:
        """-1 for an entity that the KB lacks."""
        return np.fromiter((self.entities.get(entity, -1) for entity in ids), np.int64)

    def with_symmetric(self, relations: Collection[str]) -> Self:
        """Add the reverse of each triple of these relations."""
        numbers = [self.relations[name] for name in relations if name in self.relations]
        reverses = self.rows[np.isin(self.rows[:, 1], numbers), ::-1]
        return replace(self, rows=_distinct(np.concatenate([self.rows, reverses]))) if numbers else self

    def without_pairs(self, pairs: list[tuple[str, str]]) -> Self:
        """Remove every triple between these pairs, in both directions."""
        ends = self.entity_indices(entity for pair in pairs for entity in pair).reshape(-1, 2)
        ends = ends[(ends >= 0).all(1)]

        def keys(first: np.ndarray, second: np.ndarray) -> np.ndarray:
            return np.minimum(first, second).astype(np.int64) * len(self.entities) + np.maximum(first, second)

        return replace(self, rows=self.rows[~np.isin(keys(self.rows[:, 0], self.rows[:, 2]), keys(*ends.T))])


def kb_paths(kb: Kb | None) -> list[Path]:
    names = [kb] if isinstance(kb, str | os.PathLike) else kb or []
    return [Path(name).expanduser() for name in names]


def read_triples(kb: Kb) -> Triples:
    entities: dict[str, int] = {}
    relations: dict[str, int] = {}
    names: list[tuple[str, str]] = []
    flat = array("i")
    for path in kb_paths(kb):
        is_rdf, read_before = ntriples.recognises(path), len(flat) + len(names)
        triples = ntriples.read(path) if is_rdf else _table(path)
        for head, relation, tail in progress_bar(f"Reading {path.name}", "triples", triples):
            if is_rdf and re.search(ntriples.NAME_PREDICATES, relation):
                names.append((head, tail))
                continue
            flat.append(entities.setdefault(head, len(entities)))
            flat.append(relations.setdefault(relation, len(relations)))
            flat.append(entities.setdefault(tail, len(entities)))
        if len(flat) + len(names) == read_before:
            raise InputError(f"{path} holds no triples.")
    if not flat:
        raise InputError(f"The KB ({', '.join(map(str, kb_paths(kb)))}) holds no triples.")
    return Triples(entities, relations, _distinct(np.asarray(flat).reshape(-1, 3)), names)


def _distinct(rows: np.ndarray) -> np.ndarray:
    rows = rows[np.lexsort(rows.T[::-1])]
    return rows[np.r_[True, np.diff(rows, axis=0).any(1)]]


def _table(path: Path) -> Iterator[tuple[str, str, str]]:
    for line, record in read_records(path, _COLUMNS):
        triple = text_of(record.get("head")), text_of(record.get("relation")), text_of(record.get("tail"))
        if not all(triple):
            raise InputError(f"{path}, line {line}: the {_ROLES[triple.index('')]} is missing.")
        yield triple
