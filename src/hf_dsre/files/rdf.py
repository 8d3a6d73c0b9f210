"""RDF terms as texts: an IRI without its brackets, a blank node as `_:name`, and a literal as a `Literal`."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import IO
from urllib.parse import quote, unquote

import pyoxigraph as ox

from ..runtime.errors import InputError
from .cells import XSD_STRING, Literal, text_of
from .kinds import ending
from .opening import open_bytes

OWN = "urn:hf-dsre:"  # for ids that are not IRIs
TERMS, ABOUT_A_FACT = "urn:hf-dsre-term:", "urn:hf-dsre-fact:"  # what `extract` says of a fact is not part of a KB
OWN_ID = f"{TERMS}id"

_FORMATS = {".nq": ox.RdfFormat.N_QUADS, ".trig": ox.RdfFormat.TRIG}  # Turtle takes N-Triples too
_IRI = re.compile(r'(?:https?|urn|ftp):[^\x00-\x20<>"{}|^`\\]+')
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"


def _text(term: object) -> str:
    if isinstance(term, ox.NamedNode):
        iri = term.value
        return text_of(unquote(iri.removeprefix(OWN)) if iri.startswith(OWN) else iri)
    if isinstance(term, ox.Literal):
        return Literal(text_of(term.value), term.language, None if term.language else term.datatype.value)
    return "" if term is None else str(term)


@contextmanager
def _opened(path: Path, what: str) -> Iterator[IO[bytes]]:
    with open_bytes(path) as file:
        if file.read(len(_BYTE_ORDER_MARK)) != _BYTE_ORDER_MARK:
            file.seek(0)
        try:
            yield file
        except (SyntaxError, MemoryError) as error:
            raise InputError(f"{path} is not valid {what}: {getattr(error, 'msg', error)}.") from None


def read_statements(path: Path) -> Iterator[tuple[str, str, str]]:
    own_ids: dict[str, str] = {}
    with _opened(path, "RDF") as file:
        # Public dumps hold IRIs that are not quite valid.
        for quad in ox.parse(file, _FORMATS.get(ending(path), ox.RdfFormat.TURTLE), lenient=True):
            head, relation, tail = _text(quad.subject), _text(quad.predicate), _text(quad.object)
            if relation == OWN_ID:
                own_ids[head] = str(tail)
            elif not head.startswith(ABOUT_A_FACT):
                yield own_ids.get(head, head), own_ids.get(relation, relation), own_ids.get(tail, tail)


def read_query_results(path: Path) -> Iterator[tuple[int, object]]:
    with _opened(path, "as SPARQL results") as file:
        solutions = ox.parse_query_results(file, ox.QueryResultsFormat.TSV)
        assert isinstance(solutions, ox.QuerySolutions)
        names = [variable.value for variable in solutions.variables]
        for line, solution in enumerate(solutions, 2):
            yield line, {name: _text(solution[name]) for name in names}


def _is_iri(text: str) -> bool:
    try:
        return bool(_IRI.fullmatch(text) and ox.NamedNode(text))
    except ValueError:
        return False


class Iris:
    """Ids as IRIs. One that is none gets the base before it."""

    def __init__(self, base: str | None) -> None:
        if base and not (_is_iri(base) and base.endswith(("/", "#", ":"))):
            raise InputError(
                f"--base-iri is an IRI that ends in /, # or :, such as https://example.org/id/, not {base!r}."
            )
        self.base = base or OWN
        self.term = lru_cache(1 << 16)(self._term)

    def hides(self, own_id: str) -> bool:
        """Whether a reader of its IRI could not tell the id."""
        return self.base != OWN and not _is_iri(own_id)

    def _term(self, own_id: str) -> str:
        return f"<{own_id}>" if _is_iri(own_id) else f"<{self.base}{quote(own_id, safe='/')}>"

    def statement(self, head: str, relation: str, tail: str) -> str:
        """As N-Triples."""
        if not isinstance(tail, Literal):
            return f"{self.term(head)} {self.term(relation)} {self.term(tail)} ."
        value = ox.Literal(str(tail), datatype=ox.NamedNode(tail.datatype or XSD_STRING))
        return f"{self.term(head)} {self.term(relation)} {value} ."
