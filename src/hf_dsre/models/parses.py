"""Dependency parses. One is a flat list: for each arc, the characters at which its dependent and its governor start."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from numbers import Integral
from typing import Protocol

import numpy as np

from .errors import InputError

Parse = Sequence[int]

NO_GOVERNOR = 0  # as a distance in tokens


class _Word(Protocol):
    idx: int
    head: "_Word"


class _Parser(Protocol):
    def pipe(self, texts: Iterable[str]) -> Iterator[Iterable[_Word]]: ...


@cache
def load_parser(name: str) -> _Parser:
    try:
        import spacy
    except ImportError as error:
        raise InputError(f'The parser {name} needs spaCy. Install hf_dsre with it: pip install ".[parser]"') from error
    # The name may come from a shared model, and spaCy would import any package.
    if name not in spacy.util.get_installed_models():
        raise InputError(f"{name} is not an installed spaCy pipeline. Run: python -m spacy download {name}")
    parser = spacy.load(name, exclude=["ner", "lemmatizer", "tagger", "attribute_ruler"])
    if not parser.has_pipe("parser"):
        raise InputError(f"The spaCy pipeline {name} has no parser.")
    return parser  # type: ignore[return-value]


def parse_texts(parser: str, texts: Iterable[str]) -> dict[str, Parse]:
    distinct = list(dict.fromkeys(texts))
    parsed = load_parser(parser).pipe(text.encode(errors="replace").decode() for text in distinct)
    return {
        text: [start for word in words for start in (word.idx, word.head.idx)]
        for text, words in zip(distinct, parsed, strict=True)
    }


def checked_parse(parse: object, text: str) -> Parse:
    if parse is None:
        return ()
    starts = list(parse) if isinstance(parse, Iterable) else [-1]
    if len(starts) % 2 or not all(isinstance(start, Integral) and 0 <= int(start) < len(text) for start in starts):
        raise InputError("a parse is a list of offsets into its sentence: a dependent's, its governor's, and so on")
    return starts


def token_governors(parse: Parse, token_starts: Sequence[int], kept: Sequence[int]) -> list[int]:
    """For each of the `kept` tokens, how far on among them its governor stands.

    A token that the parser cuts in two takes the arc that leaves it.
    """
    place_of = {token: place for place, token in enumerate(kept)}
    tokens = (np.searchsorted(token_starts, parse, "right") - 1).tolist()
    distances = [NO_GOVERNOR] * len(kept)
    for dependent, governor in zip(tokens[::2], tokens[1::2], strict=True):
        if dependent != governor and dependent in place_of and governor in place_of:
            distances[place_of[dependent]] = place_of[governor] - place_of[dependent]
    return distances
