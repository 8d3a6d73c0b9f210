"""The entities that a list of names and a KB give, by number."""

from collections.abc import Collection

from ..files.cells import XSD_STRING, Literal
from ..kb.context import typed_by_kb
from ..kb.index import KbIndex
from ..models.entities import Entity
from .lexicon import Lexicon


class Catalogue:
    def __init__(self, lexicon: Lexicon, kb: KbIndex | None) -> None:
        self.lexicon, self.kb = lexicon, kb
        self.ids = list(lexicon.entities)
        self.types = [lexicon.types.get(entity) for entity in range(len(self.ids))]

    def add_kb_types(self, predicted: Collection[str]) -> None:
        self.types = typed_by_kb(self.ids, self.types, self.kb, predicted)

    def entity(self, number: int) -> Entity:
        own, datatype = self.ids[number], self.lexicon.datatypes.get(number)
        if isinstance(own, Literal):
            datatype = own.datatype or XSD_STRING
        return Entity(str(own), str(self.lexicon.titles.get(number, own)), self.types[number], datatype, number)
