"""The names to look for, and the entities that each may stand for."""

import logging
import re
import sys
from array import array
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from ..files.columns import Columns
from ..files.opening import PathLike
from ..files.tables import read_records, text_of
from ..kb.triples import Triples
from ..runtime.errors import InputError
from .folding import fold_names

logger = logging.getLogger(__name__)

_COLUMNS = Columns(
    {
        "id": "entity entity_id qid mid uri",
        "name": "label alias title",
        "aliases": "alias synonyms other_names",
        "type": "entity_type class category kind",
    },
    required=("id", "name"),
    unnamed=("id", "name"),
    rest="aliases",
)


class Lexicon:
    """Entities are numbered as in the KB, with the others after them. Names are numbered by their folded form."""

    def __init__(self, triples: Triples | None, names_file: PathLike | None) -> None:
        self.entities: dict[str, int] = dict(triples.entities) if triples else {}
        self.kb_size = len(self.entities)
        self.degrees = np.bincount(triples.rows[:, [0, 2]].ravel()) if triples else np.zeros(0, int)
        self.titles: dict[int, str] = {}  # each entity's first name
        self.types: dict[int, str] = {}  # and its first type, where the file gives one
        self.names: dict[str, int] = {}
        self.has_lower_case_form = bytearray()
        self._links = array("i")  # name, entity, name, entity...

        rows = _file_names(Path(names_file).expanduser()) if names_file else _kb_names(triples)
        while block := list(islice(rows, 100_000)):
            for (entity, name, kind), key in zip(block, fold_names([name for _, name, _ in block]), strict=True):
                self.add(entity, name, key)
                if kind:
                    self.types.setdefault(self.entities[entity], sys.intern(kind))
        if names_file and triples:
            self._check_overlap(names_file)

    def add(self, entity: str, name: str, key: str) -> int:
        """Let `name`, whose folded form is `key`, stand for the entity. Returns the name's number."""
        number = self.entities.setdefault(entity, len(self.entities))
        self.titles.setdefault(number, name)
        index = self.names.setdefault(key, len(self.names))
        if index == len(self.has_lower_case_form):
            self.has_lower_case_form.append(False)
        self.has_lower_case_form[index] |= name == name.lower()
        self._links.extend((index, number))
        return index

    def _check_overlap(self, names_file: PathLike) -> None:
        unnamed = self.kb_size - sum(number < self.kb_size for number in self.titles)
        if unnamed == self.kb_size:
            ids = list(self.entities)
            raise InputError(
                f"No id in {names_file} is in the KB. The KB's look like {ids[0]!r}, and the file's like {ids[-1]!r}."
            )
        if unnamed:
            logger.info(f"{unnamed:,} of the KB's {self.kb_size:,} entities have no name, and cannot be found.")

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


def _file_names(path: Path) -> Iterator[tuple[str, str, str]]:
    """Id, name and type."""
    for line, record in read_records(path, _COLUMNS):
        entity, aliases = text_of(record.get("id")), record.get("aliases")
        aliases = aliases if isinstance(aliases, list) else text_of(aliases).split("|")
        names = [name for name in map(text_of, [record.get("name"), *aliases]) if name]
        if not (entity and names):
            raise InputError(f"{path}, line {line}: the {'name' if entity else 'id'} is missing.")
        yield from ((entity, name, text_of(record.get("type"))) for name in names)


def _kb_names(triples: Triples | None) -> Iterator[tuple[str, str, str]]:
    """An entity's labels if the KB has any, or else its id; of an IRI, the last part."""
    if triples is None:
        return
    yield from ((entity, name, "") for entity, name in triples.names)
    labelled = {entity for entity, _ in triples.names}
    for entity in triples.entities:
        if entity not in labelled:
            iri = re.fullmatch(r"https?://\S*[/#]([^/#\s]+)", entity)
            yield entity, unquote(iri[1]).replace("_", " ") if iri else entity, ""
