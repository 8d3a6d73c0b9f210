"""The predicates of RDF's common vocabularies that state no fact between entities."""

import re
from collections import defaultdict
from enum import Enum
from functools import cache

from ..files.cells import Literal
from ..runtime.languages import primary_language

LABEL = "http://www.w3.org/2000/01/rdf-schema#label"


class Predicate(Enum):
    NAME = r"rdf-schema#label|skos/core#prefLabel|schema\.org/name"
    ALIAS = r"skos/core#altLabel|schema\.org/alternateName|foaf/0\.1/name"
    DESCRIPTION = (
        r"schema\.org/description|rdf-schema#comment|skos/core#(definition|scopeNote|note)|dbpedia\.org/ontology/abstract"
        r"|purl\.org/dc/(terms|elements/1\.1)/(description|abstract)"
    )
    TYPE = r"22-rdf-syntax-ns#type|rdf-schema#subClassOf|wikidata\.org/prop/direct/P(31|279)"
    FACT = ""  # which every other one ends with


@cache
def predicate_of(relation: str) -> Predicate:
    return next(kind for kind in Predicate if re.search(rf"(?:{kind.value})$", relation))


def is_in_language(text: str, language: str) -> bool:
    """A text with no tag, or with Wikidata's `mul`, is in every language."""
    return not (isinstance(text, Literal) and text.language) or primary_language(text.language) in (language, "mul")


class Labels:
    """Each entity's names in one language, the main one first. One that has none there keeps the first other."""

    def __init__(self, language: str) -> None:
        self.language = language
        self._own: dict[str, list[str]] = defaultdict(list)
        self._other: dict[str, str] = {}
        self._titled: set[str] = set()

    def add(self, entity: str, name: str, is_main: bool) -> None:
        if not is_in_language(name, self.language):
            self._other.setdefault(entity, str(name))
        elif is_main and entity not in self._titled:
            self._titled.add(entity)
            self._own[entity].insert(0, str(name))
        else:
            self._own[entity].append(str(name))

    def pairs(self) -> list[tuple[str, str]]:
        own = [(entity, name) for entity, names in self._own.items() for name in dict.fromkeys(names)]
        return own + [(entity, name) for entity, name in self._other.items() if entity not in self._own]
