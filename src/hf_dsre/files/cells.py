"""The value of one cell. A list or an object is never turned into its printed form."""

import ast
import re
import reprlib
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, Self

from ..runtime.errors import InputError

XSD_STRING = "http://www.w3.org/2001/XMLSchema#string"
RIGHT, WRONG = "right", "wrong"  # a curator's verdicts
# Those of the CSV that `extract` writes, in which cells are `guarded`.
FACT_COLUMNS = (
    *(
        "head",
        "relation",
        "tail",
        "score",
        "known",
        "head_id",
        "tail_id",
        "sentences",
        "text",
        "document",
        "start",
        "end",
    ),
    *("text_score", "head_type", "tail_type", "head_span", "tail_span", "verdict"),
)

_FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r])")
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_PRINTED_LIST = re.compile(rf"\[\s*(?:(?:{_QUOTED}),?\s*)*\]")


class Literal(str):
    """A cell that RDF marks as a value, and not as an entity."""

    __slots__ = ("datatype", "language")
    language: str | None
    datatype: str | None

    def __new__(cls, text: str, language: str | None = None, datatype: str | None = None) -> Self:
        literal = super().__new__(cls, text)
        literal.language, literal.datatype = language, datatype
        return literal


def text_of(value: object) -> str:
    """A missing value is empty. Accents are composed, so that an id is the same in every file."""
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value).strip()
    if isinstance(value, Iterable):
        raise InputError(f"expected a text, not {reprlib.repr(value)}")
    if isinstance(value, float) and value.is_integer():  # spreadsheets and DataFrames with gaps hold 12 as 12.0
        return str(int(value))
    return "" if value is None or value != value else str(value)


def guarded(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def unguarded(cell: str) -> str:
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell


def is_judged_wrong(verdict: object) -> bool:
    return isinstance(verdict, str) and verdict.strip().lower() == WRONG


def is_list(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | dict)


def list_of(value: Any, what: str) -> list[Any]:
    if not is_list(value):
        raise InputError(f"{what} must be a list, not {reprlib.repr(value)}")
    return list(value)


def unprinted(value: Any) -> Any:
    """The list of texts or the object that was printed into a cell, as pandas does. Any other value stays."""
    if isinstance(value, str) and value.startswith(("[", "{'", '{"')):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            if _PRINTED_LIST.fullmatch(value):  # NumPy prints no commas, so this is not always a literal
                return [ast.literal_eval(item) for item in re.findall(_QUOTED, value)]
            if isinstance(parsed := ast.literal_eval(value), dict):
                return parsed
    return value
