"""The names to look for, and the entities that each may stand for."""

import logging
import re
import sys
from array import array
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import islice
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from ..files.cells import Literal
from ..files.tables import name_of
from ..kb.names import NamesSource
from ..kb.triples import Triples
from ..models.values import Value, stored_value
from ..runtime.errors import InputError
from .folding import fold_names

logger = logging.getLogger(__name__)

LOWER_CASE, UPPER_CASE, MIXED_CASE = 1, 2, 4
DATE, NUMBER = "date", "number"  # the types of values that are given none


def value_key(value: Value) -> str:
    """Its id as a folded name."""
    return f" {' '.join(re.findall(r'[0-9]+|.', value.id))} "


class Lexicon:
    """Entities are numbered as in the KB, with the others after them. Names are numbered by their folded form."""

    def __init__(self, triples: Triples | None, names: NamesSource | None, predicted: Collection[str] = ()) -> None:
        self.entities: dict[str, int] = dict(triples.entities) if triples else {}
        self.kb_size = len(self.entities)
        self.degrees = np.bincount(triples.rows[:, [0, 2]].ravel()) if triples else np.zeros(0, int)
        self.titles: dict[int, str] = {}  # each entity's first name
        self.types: dict[int, str] = {}  # and its first type, where the file gives one
        self.names: dict[str, int] = {}
        self._cases = bytearray()  # for each name, the ways in which it is written, as bits
        self.datatypes: dict[int, str] = {}  # of those that are values
        self.tagged_types: dict[int, Counter[str]] = defaultdict(Counter)  # by name, as a tagger has found it
        self.has_dates = self.has_numbers = False
        self._links = array("i")  # name, entity, name, entity...

        rows = names.rows() if names else _kb_names(triples, predicted)
        self._add_all(rows)
        if names and triples:
            self._check_overlap(name_of(names.table))
            self._add_all((entity, entity, "") for entity in triples.entities if _is_value(entity))
            if unnamed := self.kb_size - sum(number < self.kb_size for number in self.titles):
                logger.info(f"{unnamed:,} of the KB's {self.kb_size:,} entities have no name, and cannot be found.")

    def _add_all(self, rows: Iterator[tuple[str, str, str]]) -> None:
        while block := list(islice(rows, 100_000)):
            for (entity, name, kind), key in zip(block, fold_names([name for _, name, _ in block]), strict=True):
                self.add(entity, name, key)
                if name[-1] in "0123456789Z" and (value := stored_value(name)):
                    self._add_stored_value(entity, name, value)
                    kind = kind or (DATE if value.is_date else NUMBER if isinstance(entity, Literal) else "")
                if kind:
                    self.types.setdefault(self.entities[entity], sys.intern(kind))

    def _add_stored_value(self, entity: str, name: str, value: Value) -> None:
        if value.id != name:
            self.add(entity, value.id, value_key(value))
        if value.is_date and entity == name:
            self.datatypes[self.entities[entity]] = value.datatype
        self.has_dates |= value.is_date
        self.has_numbers |= not value.is_date

    def add_found(self, key: str, entity: str, datatype: str | None) -> int:
        """A name that the text has, or with a datatype a date. One that no list has is an entity of its own."""
        if key not in self.names:
            self.add(entity, entity, key)
            if datatype:
                self.types[self.entities[entity]], self.datatypes[self.entities[entity]] = self.date_type, datatype
        return self.names[key]

    @property
    def takes_tagged_types(self) -> bool:
        """A tagger has names of its own for types, so they serve only a list that has none."""
        return set(self.types.values()) <= {DATE, NUMBER}

    @cached_property
    def date_type(self) -> str:
        """What the list calls the type of its dates."""
        return next((self.types[number] for number in self.datatypes), DATE)

    def add(self, entity: str, name: str, key: str) -> int:
        """Let `name`, whose folded form is `key`, stand for the entity. Returns the name's number."""
        number = self.entities.setdefault(entity, len(self.entities))
        self.titles.setdefault(number, name)
        index = self.names.setdefault(key, len(self.names))
        if index == len(self._cases):
            self._cases.append(0)
        self._cases[index] |= LOWER_CASE if name == name.lower() else UPPER_CASE if name.isupper() else MIXED_CASE
        self._links.extend((index, number))
        return index

    def has_case(self, case: int) -> np.ndarray:
        """For each name, whether it is also written in this way."""
        return np.frombuffer(bytes(self._cases), np.uint8) & case > 0

    def _check_overlap(self, names_file: str) -> None:
        if not any(number < self.kb_size for number in self.titles):
            ids = list(self.entities)
            raise InputError(
                f"No id in {names_file} is in the KB. The KB's look like {ids[0]!r}, and the file's like {ids[-1]!r}."
            )

    def take_tagged_types(self) -> None:
        if self.tagged_types and self.takes_tagged_types:
            for name, entity in zip(self._links[::2], self._links[1::2], strict=True):
                if name in self.tagged_types:
                    self.types.setdefault(entity, self.tagged_types[name].most_common(1)[0][0])

    def main_names(self) -> np.ndarray:
        """The number of each entity's first name, or -1 if it has none."""
        names, entities = np.asarray(self._links).reshape(-1, 2).T
        named, first = np.unique(entities, return_index=True)
        numbers = np.full(len(self.entities), -1, np.int32)
        numbers[named] = names[first]
        return numbers

    def candidates(self) -> pa.Table:
        """Each name's entities. Rank 0 is the one with most triples, or on a tie the one listed first."""
        names, entities = np.asarray(self._links).reshape(-1, 2).T
        first = np.unique(names.astype(np.int64) * len(self.entities) + entities, return_index=True)[1]
        degrees = np.pad(self.degrees, (0, len(self.entities) - len(self.degrees)))
        order = first[np.lexsort((first, -degrees[entities[first]], names[first]))]
        names, entities = names[order], entities[order]
        return pa.table(
            {"name": names, "entity": entities, "rank": np.arange(len(names)) - np.searchsorted(names, names)}
        )


def _is_value(entity: str) -> bool:
    """A value is its own name. In a table, a bare number may as well be an id."""
    return isinstance(entity, Literal) or ("-" in entity and stored_value(entity) is not None)


def _kb_names(triples: Triples | None, predicted: Collection[str]) -> Iterator[tuple[str, str, str]]:
    """An entity's labels if the KB has any, or else its id; of an IRI, the last part. A type is no entity."""
    if triples is None:
        return
    classes = triples.classes(predicted)
    yield from ((entity, name, "") for entity, name in triples.names if triples.entities.get(entity) not in classes)
    labelled = {entity for entity, _ in triples.names}
    for entity, number in triples.entities.items():
        if entity not in labelled and number not in classes and not entity.startswith("_:"):
            iri = not isinstance(entity, Literal) and re.fullmatch(r"https?://\S*[/#]([^/#\s]+)", entity)
            yield entity, unquote(iri[1]).replace("_", " ") if iri else entity, ""
