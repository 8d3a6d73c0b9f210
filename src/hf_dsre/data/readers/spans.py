"""The ways in which a record points at its two mentions. Each becomes a span in characters."""

import re
import reprlib
from collections.abc import Iterable
from itertools import accumulate
from typing import Any, NamedTuple

from ...files.cells import is_list, list_of, text_of
from ...models.folding import fold
from ...models.mentions import Span
from ...runtime.errors import InputError

# Spreadsheets and DataFrames with gaps write 12 as 12.0.
_WRITTEN_SPAN = re.compile(r"[\[(\s]*(\d+)(?:[.,]0+(?=\s))?[\s,;:-]+(\d+)(?:[.,]0+)?[\])\s]*")
_MARKER = re.compile(r"<(e[12])>\s*|\s*</(e[12])>")


class Entity(NamedTuple):
    name: str
    id: str
    span: Any  # as the record gives it, or None
    type: str


Pair = tuple[str, Entity, Entity]


def parsed_span(span: object, start: object, end: object, name: str) -> object:
    """From one cell, from two, or from a start and the length of the name."""
    if is_list(span):
        return span
    if span is start is end is None or not (written := text_of(span) or f"{text_of(start)} {text_of(end)}".strip()):
        return None
    if name and span is None and (alone := re.fullmatch(r"(\d+)([.,]0+)?", text_of(start))) and not text_of(end):
        return int(alone[1]), int(alone[1]) + len(name)
    if not (match := _WRITTEN_SPAN.fullmatch(written)):
        raise InputError(f"a span must be two whole numbers, not {written!r:.60}")
    return int(match[1]), int(match[2])


def edges(span: object) -> Span:
    numbers = list_of(span, "a span")
    if not (len(numbers) == 2 and all(hasattr(number, "__index__") and number >= 0 for number in numbers)):
        raise InputError(f"a span is [start, end], not {reprlib.repr(numbers)}")
    return int(numbers[0]), int(numbers[1])


def in_characters(text: object, *entities: Entity) -> bool:
    """Whether the spans hold the names in this text, or there are none to go by."""
    return isinstance(text, str) and all(
        entity.span is None or fold(text[slice(*edges(entity.span))]) == fold(entity.name) != "" for entity in entities
    )


class Tokens:
    """A list of tokens, as a text with a space between each two."""

    def __init__(self, tokens: Iterable[object]) -> None:
        self.words = [token if isinstance(token, str) else text_of(token) for token in tokens]
        self.text = " ".join(self.words)
        self.starts = list(accumulate((len(word) + 1 for word in self.words), initial=0))

    def span(self, start: int, end: int) -> Span:
        if not start < end <= len(self.words):
            raise InputError(f"the span {[start, end]} is empty or outside the {len(self.words)} tokens")
        return self.starts[start], self.starts[end] - 1

    def located(self, entity: Entity) -> Entity:
        """The name decides whether the end is included, and whether the span counts characters after all."""
        if entity.span is None:
            return entity
        (start, end), name = edges(entity.span), fold(entity.name)
        for last in (end, end + 1):
            if name and last <= len(self.words) and fold("".join(self.words[start:last])) == name:
                return entity._replace(span=self.span(start, last))
        return entity if in_characters(self.text, entity) else entity._replace(span=self.span(start, end))


def in_tokens(words: Iterable[object], head: Entity, tail: Entity) -> Pair:
    tokens = Tokens(words)
    return tokens.text, tokens.located(head), tokens.located(tail)


def without_markers(marked: str, head: Entity, tail: Entity) -> Pair:
    """`<e1>` is the head, unless the record's names say that it is the tail."""
    places: dict[str, list[int]] = {"e1": [], "e2": []}
    removed = 0
    for marker in _MARKER.finditer(marked):
        places[marker[1] or marker[2]].append(marker.start() - removed)
        removed += len(marker[0])
    text, (first, second) = _MARKER.sub("", marked), places.values()
    if not len(first) == len(second) == 2:
        raise InputError("<e1> and <e2> must each open and close once")
    names = [fold(text[start:end]) for start, end in (first, second)]
    if names == [fold(tail.name), fold(head.name)] != names[::-1]:
        first, second = second, first
    return text, head._replace(span=first), tail._replace(span=second)
