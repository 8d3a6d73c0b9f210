"""RDF terms as texts: an IRI without its brackets, a blank node as `_:name`, and a literal as a `Literal`."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO
from urllib.parse import quote, unquote

import pyoxigraph as ox

from ..runtime.errors import InputError
from .cells import XSD_STRING, Literal, text_of
from .kinds import ending
from .opening import open_bytes

OWN = "urn:hf-dsre:"  # for ids that are not IRIs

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
    with _opened(path, "RDF") as file:
        # Public dumps hold IRIs that are not quite valid.
        for quad in ox.parse(file, _FORMATS.get(ending(path), ox.RdfFormat.TURTLE), lenient=True):
            yield _text(quad.subject), _text(quad.predicate), _text(quad.object)


def read_query_results(path: Path) -> Iterator[tuple[int, object]]:
    with _opened(path, "as SPARQL results") as file:
        solutions = ox.parse_query_results(file, ox.QueryResultsFormat.TSV)
        assert isinstance(solutions, ox.QuerySolutions)
        names = [variable.value for variable in solutions.variables]
        for line, solution in enumerate(solutions, 2):
            yield line, {name: _text(solution[name]) for name in names}


def _iri(term: str) -> str:
    return f"<{term}>" if _IRI.fullmatch(term) else f"<{OWN}{quote(term, safe='/')}>"


def statement(head: str, relation: str, tail: str) -> str:
    """A line of N-Triples."""
    if not isinstance(tail, Literal):
        return f"{_iri(head)} {_iri(relation)} {_iri(tail)} .\n"
    value = ox.Literal(str(tail), datatype=ox.NamedNode(tail.datatype or XSD_STRING))
    return f"{_iri(head)} {_iri(relation)} {value} .\n"
