"""A knowledge base's triples as numbers, with its entities' labels."""

import logging
import unicodedata
from array import array
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from ..files.tables import name_of
from ..runtime.errors import InputError
from ..runtime.languages import ENGLISH
from ..runtime.progress import progress_bar
from .sources import KbSource
from .vocabularies import Labels, Predicate, is_in_language, predicate_of

logger = logging.getLogger(__name__)

_TELLING_ROWS = 30  # from so many, a KB has more tails than relations


@dataclass
class Triples:
    entities: dict[str, int]  # a value of RDF is a `Literal`
    relations: dict[str, int]
    rows: np.ndarray  # (triples, 3): head, relation and tail, each triple once
    names: list[tuple[str, str]]  # entities' labels, where RDF gives them

    def entity_indices(self, ids: Iterable[str]) -> np.ndarray:
        """-1 for an entity that the KB lacks."""
        return np.fromiter((self.entities.get(unicodedata.normalize("NFC", entity), -1) for entity in ids), np.int64)

    def classes(self, predicted: Collection[str]) -> set[int]:
        """What RDF states only as a type, unless a relation that states types is among those to predict."""
        typing = [
            n for name, n in self.relations.items() if predicate_of(name) is Predicate.TYPE and name not in predicted
        ]
        states_type = np.isin(self.rows[:, 1], typing)
        return set(np.setdiff1d(self.rows[states_type, 2], self.rows[~states_type, 2]).tolist()) if typing else set()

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


def read_triples(kb: KbSource, language: str | None = None) -> Triples:
    entities: dict[str, int] = {}
    relations: dict[str, int] = {}
    labels, flat = Labels(language or ENGLISH), array("i")
    for part in kb.parts:
        name, first, statements, left_out = name_of(part), len(flat), 0, 0
        for head, relation, tail in progress_bar(f"Reading {Path(name).name}", "triples", kb.statements(part)):
            statements += 1
            if "://" in relation:
                predicate = predicate_of(relation)
                if predicate in (Predicate.NAME, Predicate.ALIAS) and tail:
                    labels.add(head, tail, is_main=predicate is Predicate.NAME)
                    continue
                if predicate is Predicate.DESCRIPTION or not (tail and is_in_language(tail, labels.language)):
                    left_out += 1
                    continue
            flat.append(entities.setdefault(head, len(entities)))
            flat.append(relations.setdefault(relation, len(relations)))
            flat.append(entities.setdefault(tail, len(entities)))
        if not statements:
            raise InputError(f"{name} holds no triples.")
        if left_out:
            logger.info(f"{Path(name).name}: left out {left_out:,} descriptions and texts in other languages.")
        if kb.is_in_assumed_order(part):
            _check_order(name, np.array(flat[first:]).reshape(-1, 3), list(entities), list(relations))
    if not flat:
        raise InputError(f"The KB ({', '.join(map(name_of, kb.parts))}) holds no triples.")
    return Triples(entities, relations, _distinct(np.asarray(flat).reshape(-1, 3)), labels.pairs())


def _check_order(name: str, rows: np.ndarray, entities: list[str], relations: list[str]) -> None:
    """Without a header, head, tail and relation is as usual an order as ours."""
    middles = [relations[number] for number in np.flatnonzero(np.bincount(rows[:, 1]))]
    lasts = [entities[number] for number in np.flatnonzero(np.bincount(rows[:, 2]))]
    named_as_relations = all(last[:1].islower() or last[:1] == "/" for last in lasts)
    if named_as_relations and all(middle[:1].isupper() and not middle.isupper() for middle in middles):
        is_swapped = len(middles) >= len(lasts)
    else:
        is_swapped = len(rows) >= _TELLING_ROWS and len(middles) > 2 * len(lasts)
    if is_swapped:
        raise InputError(
            f"{name} has no header, and its third column ({lasts[0]!r:.40}) looks more like the relations than its "
            f"second ({middles[0]!r:.40}). Give the order, as in --kb-columns head=1,tail=2,relation=3."
        )


def _distinct(rows: np.ndarray) -> np.ndarray:
    rows = rows[np.lexsort(rows.T[::-1])]
    return rows[np.r_[True, np.diff(rows, axis=0).any(1)]]
