"""Passages for `reader`, and the windows of tokens that it reads them in."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from tokenizers import Encoding

from .folding import is_word_edge

OVERLAP = 1 / 3  # of a window, at most
# What a token looks like in the text, as bits. An uncased encoder cannot see it. A start or end token has none.
IN_TEXT, CAPITAL, ENDS_IN_CAPITAL, DIGIT, INSIDE_WORD, OPENS_SENTENCE = (1 << bit for bit in range(6))
SHAPES = 1 << 6


class Passage(NamedTuple):
    """A document or a long part of one. Offsets count characters of `text`, and mentions are in their order."""

    text: str
    sentence_ends: np.ndarray
    spans: np.ndarray  # (mentions, start and end)
    entities: np.ndarray  # (mentions,): any numbers that are equal for one entity
    document: str = ""
    offset: int = 0  # of `text` in the document
    certainty: np.ndarray | None = None  # (mentions,): the chance that each stands for that entity, where it is known

    def sentence_at(self, place: int) -> tuple[int, int]:
        """The span of the sentence that holds this character, without the space around it."""
        number = int(np.searchsorted(self.sentence_ends, place, "right"))
        start, end = int(self.sentence_ends[number - 1]) if number else 0, int(self.sentence_ends[number])
        sentence = self.text[start:end]
        return end - len(sentence.lstrip()), start + len(sentence.rstrip())

    def names_alone(self) -> "Passage":
        """Each entity's first name, in an order that says nothing, as a control."""
        first = np.unique(self.entities, return_index=True)[1]
        named = sorted(
            (self.text[start:end], place) for place, (start, end) in zip(first, self.spans[first], strict=True)
        )
        lengths = np.array([len(name) for name, _ in named], int)
        ends, text = np.cumsum(lengths + 2) - 2, ", ".join(name for name, _ in named)
        spans, entities = np.stack([ends - lengths, ends], 1), self.entities[[place for _, place in named]]
        return self._replace(
            text=text, sentence_ends=np.array([len(text)]), spans=spans, entities=entities, certainty=None
        )


class Tokens(NamedTuple):
    """All of a passage's."""

    ids: np.ndarray
    spans: np.ndarray  # (tokens, start and end), in characters
    sentence_ends: np.ndarray  # in tokens
    shapes: np.ndarray

    @classmethod
    def of(cls, passage: Passage, encoding: Encoding) -> Self:
        text, spans = passage.text, np.array(encoding.offsets, np.int32)
        characters = np.frombuffer(f"{text} ".encode("utf-32-le", "replace"), "<U1")
        # In SentencePiece, a token starts with the space before it.
        spans[:, 0] += np.char.isspace(characters[spans[:, 0]]) & (spans[:, 1] - spans[:, 0] > 1)
        starts, ends = spans.T
        sentence_ends = np.unique(np.r_[np.searchsorted(starts, passage.sentence_ends), len(spans)])
        is_unspaced = np.r_[False, starts[1:] <= ends[:-1]]
        shapes = (
            IN_TEXT
            + CAPITAL * np.char.isupper(characters[starts])
            + ENDS_IN_CAPITAL * np.char.isupper(characters[ends - 1])
            + DIGIT * np.char.isdigit(characters[starts])
        ).astype(np.uint8)
        # Spaces around punctuation are left unseen, as some corpora have them and most text does not.
        is_inside_word = [not is_word_edge(text, at) for at in starts[is_unspaced].tolist()]
        shapes[is_unspaced] += INSIDE_WORD * np.array(is_inside_word, np.uint8)
        shapes[np.r_[0, sentence_ends[:-1]]] |= OPENS_SENTENCE
        return cls(np.array(encoding.ids, np.int32), spans, sentence_ends, shapes)

    def places(self, spans: np.ndarray) -> np.ndarray:
        """Spans of characters as spans of tokens, none of them empty."""
        token_starts, token_ends = self.spans.T
        span_starts, span_ends = spans.T
        starts = np.searchsorted(token_ends, span_starts, "right").clip(max=len(self.ids) - 1)
        ends = np.searchsorted(token_starts, span_ends).clip(min=starts + 1)
        return np.stack([starts, ends], 1)


class Window(NamedTuple):
    """As much of a passage as the encoder reads at once."""

    passage: Passage
    number: int  # the caller's, for the passage
    tokens: Tokens
    first: int  # of the passage's tokens
    last: int
    ids: np.ndarray  # with the start and end tokens
    inner: slice  # of `ids`, without those
    mentions: np.ndarray = np.zeros(0, int)  # which of the passage's
    spans: np.ndarray = np.zeros((0, 2), int)  # (mentions, start and end), in `ids`
    sentences: np.ndarray = np.zeros(0, int)  # of each mention, from 0
    sentence_count: int = 0

    @property
    def has_pair(self) -> bool:
        return len(set(self.passage.entities[self.mentions].tolist())) > 1

    @property
    def shapes(self) -> np.ndarray:
        return self.framed(self.tokens.shapes, 0)

    def framed(self, of_tokens: np.ndarray, filler: float) -> np.ndarray:
        """From a row for each of the passage's tokens, one for each of `ids`."""
        rows = np.full((len(self.ids), *of_tokens.shape[1:]), filler, of_tokens.dtype)
        rows[self.inner] = of_tokens[self.first : self.last]
        return rows

    def over(self, passage: Passage) -> "Window":
        """With those of this passage's mentions that lie in it. The text must be the same."""
        # Only those near it are placed, as a long passage has many windows.
        first_character, last_character = self.tokens.spans[self.first, 0], self.tokens.spans[self.last - 1, 1]
        near = np.arange(*np.searchsorted(passage.spans[:, 0], [first_character, last_character + 1]))
        places = self.tokens.places(passage.spans[near])
        is_inside = (places[:, 0] >= self.first) & (places[:, 1] <= self.last)
        opening, closing = np.searchsorted(self.tokens.sentence_ends, [self.first, self.last - 1], "right").tolist()
        return self._replace(
            passage=passage,
            mentions=near[is_inside],
            spans=places[is_inside] - self.first + self.inner.start,
            sentences=np.searchsorted(self.tokens.sentence_ends, places[is_inside, 0], "right") - opening,
            sentence_count=closing - opening + 1,
        )


def window_bounds(sentence_ends: np.ndarray, limit: int) -> Iterator[tuple[int, int]]:
    """Overlapping runs of at most `limit` tokens that cover them all. They hold whole sentences where those fit."""
    start, total = 0, int(sentence_ends[-1])
    while start + limit < total:
        fitting = sentence_ends[(sentence_ends > start + limit // 2) & (sentence_ends <= start + limit)]
        end = int(fitting[-1]) if len(fitting) else start + limit
        yield start, end
        earliest = end - int(OVERLAP * limit)
        later = sentence_ends[(sentence_ends >= earliest) & (sentence_ends < end)]
        start = int(later[0]) if len(later) else earliest
    yield start, total


def windows_of(
    passage: Passage, number: int, encoding: Encoding, limit: int, frame: tuple[list[int], list[int]]
) -> Iterator[Window]:
    """`frame` is the ids that open and close each."""
    if not len(encoding):
        return
    tokens, (prefix, suffix) = Tokens.of(passage, encoding), frame
    for first, last in window_bounds(tokens.sentence_ends, limit - len(prefix) - len(suffix)):
        ids = np.r_[prefix, tokens.ids[first:last], suffix].astype(np.int32)
        inner = slice(len(prefix), len(ids) - len(suffix))
        yield Window(passage, number, tokens, first, last, ids, inner).over(passage)
