"""Reading and writing N-Triples (W3C RDF 1.1). Terms are plain strings: an IRI without its brackets, or a text."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from urllib.parse import quote, unquote

from ..files.kinds import Kind, kind_of
from ..files.opening import numbered_lines, open_text
from ..runtime.errors import InputError

NAME_PREDICATES = r"(rdf-schema#label|skos/core#(pref|alt)Label|schema\.org/name)$"

_OWN = "urn:hf-dsre:"  # for ids that are not IRIs
_NODE = r"<([^<>\s]*)>|(_:[^\s.]+(?:\.+[^\s.]+)*)"
_LITERAL = r'"((?:[^"\\]|\\.)*)"(?:\^\^<[^<>\s]*>|@[\w-]+)?'
_LINE = re.compile(rf"\s*(?:{_NODE})\s*<([^<>\s]*)>\s*(?:{_NODE}|{_LITERAL})\s*\.\s*(?:#.*)?\s*")
_ESCAPE = re.compile(r"\\(?:u([0-9A-Fa-f]{4})|U(000[0-9A-Fa-f]{5}|0010[0-9A-Fa-f]{4})|(.))")
_IRI = re.compile(r'(?:https?|urn|ftp):[^\x00-\x20<>"{}|^`\\]+')


def _statements(path: Path) -> Iterator[tuple[int, str]]:
    return ((number, line) for number, line in numbered_lines(path) if line.strip()[:1] not in ("", "#"))


def recognises(path: Path) -> bool:
    if kind_of(path) is not Kind.TEXT:
        return False
    with open_text(path) as file:
        if not file.read(4096).lstrip().startswith(("<", "_:", "#")):
            return False
    return any(_LINE.fullmatch(line) for _, line in islice(_statements(path), 1))


def _unescaped(escape: re.Match[str]) -> str:
    if escape[3] is None:
        return chr(int(escape[1] or escape[2], 16))
    return {"t": "\t", "b": "\b", "n": "\n", "r": "\r", "f": "\f"}.get(escape[3], escape[3])


def _plain(term: str) -> str:
    if "\\" in term:
        term = _ESCAPE.sub(_unescaped, term).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return unquote(term.removeprefix(_OWN)) if term.startswith(_OWN) else term


def read(path: Path) -> Iterator[tuple[str, str, str]]:
    for number, line in _statements(path):
        if not (match := _LINE.fullmatch(line)):
            raise InputError(f"{path}, line {number}: not a valid N-Triples statement: {line.strip()!r:.100}.")
        head, relation, tail = (_plain(term) for term in match.groups() if term is not None)
        yield head, relation, tail


def _iri(term: str) -> str:
    return f"<{term}>" if _IRI.fullmatch(term) else f"<{_OWN}{quote(term, safe='/')}>"


def statement(head: str, relation: str, tail: str) -> str:
    return f"{_iri(head)} {_iri(relation)} {_iri(tail)} .\n"


def label_statement(entity: str, name: str) -> str:
    return f"{_iri(entity)} <http://www.w3.org/2000/01/rdf-schema#label> {json.dumps(name, ensure_ascii=False)} .\n"
