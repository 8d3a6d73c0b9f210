"""What a table's file is, told by its content."""

import re
from enum import Enum, auto
from pathlib import Path

from ..runtime.errors import InputError
from .opening import first_lines, open_text, starts_with


class Kind(Enum):
    PARQUET = auto()
    SAFETENSORS = auto()
    EXCEL = auto()
    JSON = auto()  # one array, or one object over many lines
    JSON_LINES = auto()
    RDF = auto()
    SPARQL_RESULTS = auto()
    TEXT = auto()  # prose, or lines of cells


RDF_ENDINGS = (".nt", ".nq", ".ttl", ".trig")
_NODE = r"(<[^<>\s]*>|_:\S+)"
_OPENINGS = {
    Kind.JSON: r"""\[\s*(\{|\[\s*"|\[\s*\[|\]\s*$)|\{[ \t]*\n""",
    # Objects under a title or a comment are still JSON, so that the stray line gets an error.
    Kind.JSON_LINES: r"""(.*\n\s*){0,2}\{\s*["'}]""",
    Kind.RDF: rf"(#.*\n\s*)*((@prefix|@base|PREFIX|BASE)\s.*<|{_NODE}\s*<[^<>\s]*>.*[.;]\s*(#.*)?(\n|$))",
    Kind.SPARQL_RESULTS: r"\?\w+(\t\?\w+)*\n",
}


def kind_of(path: Path) -> Kind:
    if starts_with(path, b"PAR1"):
        return Kind.PARQUET
    if starts_with(path, b"PK\x03\x04"):
        return Kind.EXCEL
    if starts_with(path, b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{path} is an old or a locked Office file. Save it as .xlsx or .docx, without a password.")
    with path.open("rb") as file:
        if file.read(9)[4:] == b"\0\0\0\0{":
            return Kind.SAFETENSORS
    if ending(path) in RDF_ENDINGS:
        return Kind.RDF
    with open_text(path) as text:
        opening = text.read(4096).lstrip()
    return next((kind for kind, pattern in _OPENINGS.items() if re.match(pattern, opening)), Kind.TEXT)


def first_text_lines(path: Path, count: int) -> list[str]:
    """Those of a text file's first `count` lines that are not empty; none of any other kind of file."""
    return [line for line in first_lines(path, count) if line.strip()] if kind_of(path) is Kind.TEXT else []


def ending(path: Path) -> str:
    """In lower case, and without that of a compression."""
    return Path(re.sub(r"\.(gz|bz2|xz)$", "", path.name.lower())).suffix
