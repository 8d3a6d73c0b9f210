"""Finding a pair of entities in the sentences of a bag. Offsets always point into the text as given."""

import reprlib
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Integral
from typing import NamedTuple

import numpy as np

from .errors import InputError
from .folding import fold, fold_character, is_word_edge
from .parses import Parse, checked_parse

Span = tuple[int, int]

MAX_SENTENCE_CHARACTERS = 100_000
MAX_BAG_SENTENCES = 100_000

_WHOLE = (int, Integral)  # int first, as the abstract class is slow to check


class Located(NamedTuple):
    text: str
    head: Span
    tail: Span
    number: int = 0  # its place among the sentences that the caller gave
    parse: Parse = ()


class UnusableSentence(InputError):
    """A sentence that cannot show its pair. Readers skip it, and count it under this message."""


class MisplacedSpan(UnusableSentence):
    """A span that is not where its name is, for no cause that is certain."""

    def __init__(self, detail: str) -> None:
        super().__init__("a span cuts a word, and its name stands elsewhere")
        self.detail = detail


def can_be_name(text: str) -> bool:
    """Not if it is only punctuation, or one Latin letter or digit."""
    return any(map(str.isalnum, text)) and not (len(text) == 1 and text.isascii())


def is_whole_word(text: str, start: int, end: int) -> bool:
    return is_word_edge(text, start) and is_word_edge(text, end)


def _positions(text: str, part: str) -> Iterator[int]:
    start = text.find(part) if part else -1
    while start >= 0:
        yield start
        start = text.find(part, start + 1)


def _occurrences(text: str, name: str) -> Iterator[Span]:
    """Whole-word occurrences: first as written, then in any spelling that folds to the same."""
    for start in _positions(text, name):
        if is_whole_word(text, start, start + len(name)):
            yield start, start + len(name)
    pieces, folded_name = [fold_character(character).replace(" ", "") for character in text], fold(name)
    origins = [index for index, piece in enumerate(pieces) for _ in piece]
    for position in _positions("".join(pieces), folded_name):
        start, end = origins[position], origins[position + len(folded_name) - 1] + 1
        while end < len(text) and not fold_character(text[end]):
            end += 1
        if is_whole_word(text, start, end) and "".join(pieces[start:end]) == folded_name:
            yield start, end


def _find(text: str, name: str, taken: Span | None) -> Span:
    """The first occurrence clear of the other entity; failing that, the first one."""
    overlapping = None
    for span in _occurrences(text, name.strip()):
        if taken is None or span[1] <= taken[0] or span[0] >= taken[1]:
            return span
        overlapping = overlapping or span
    if overlapping is None:
        raise UnusableSentence("a name is not in its sentence")
    return overlapping


def _other_readings(text: str, start: int, end: int) -> Iterator[Span]:
    """The span as other programs count: with its end included, in UTF-16 or UTF-8, or a Windows line break as one."""
    yield start, end + 1
    for encoding, unit in (("utf-16-le", 2), ("utf-8", 1)):
        encoded = text.encode(encoding, "replace")
        first, last = (len(encoded[: unit * edge].decode(encoding, "ignore")) for edge in (start, end))
        yield first, last
    breaks = text.replace("\r\n", "\0")
    yield start + breaks.count("\0", 0, start), end + breaks.count("\0", 0, end)


def _checked(text: str, name: str, span: object) -> Span:
    edges = tuple(span) if isinstance(span, Iterable) else ()
    if not (len(edges) == 2 and isinstance(edges[0], _WHOLE) and isinstance(edges[1], _WHOLE)):
        raise InputError(f"a span is [start, end] in characters, not {reprlib.repr(span)}")
    start, end = int(edges[0]), int(edges[1])
    if text[start:end] != name and 0 <= start <= end and fold(text[start:end]) != fold(name) != "":
        start, end = _mended(text, name, start, end)
    if not (0 <= start < end <= len(text) and text[start:end].strip()):
        raise UnusableSentence("a span is empty or outside its sentence")
    return start, end


def _mended(text: str, name: str, start: int, end: int) -> Span:
    """For a span that does not hold its name. One that holds other whole words is another way to say it."""
    for first, last in _other_readings(text, start, end):
        if fold(text[first:last]) == fold(name) and not text[first].isspace() and is_whole_word(text, first, last):
            return first, last
    if fold("".join(text.split()[start:end])) == fold(name):
        raise InputError(f"the span {[start, end]} fits {name!r} as token offsets, but character offsets are expected")
    places = list(_occurrences(text, name))
    straddles = any(first < start < last < end or start < first < end < last for first, last in places)
    if places and end <= len(text) and (straddles or not is_whole_word(text, start, end)):
        raise MisplacedSpan(f"{[start, end]} is {text[start:end]!r:.40}, and {name!r:.40} is at {list(places[0])}")
    return start, end


def locate_pair(
    text: str, head: str, tail: str, head_span: object = None, tail_span: object = None
) -> tuple[Span, Span]:
    """The spans of the head and the tail. A given span wins over a name, and the longer name chooses first."""
    if len(text) > MAX_SENTENCE_CHARACTERS:
        raise InputError(f"a sentence has {len(text):,} characters, and the limit is {MAX_SENTENCE_CHARACTERS:,}")
    found_head = None if head_span is None else _checked(text, head, head_span)
    found_tail = None if tail_span is None else _checked(text, tail, tail_span)
    if found_tail is None and len(tail) > len(head):
        found_tail = _find(text, tail, found_head)
    found_head = found_head or _find(text, head, found_tail)
    found_tail = found_tail or _find(text, tail, found_head)
    if found_head == found_tail:
        raise UnusableSentence("head and tail are the same span")
    return found_head, found_tail


def locate_bag(bag: object) -> list[Located]:
    """The sentences that show the pair. The others are skipped with a warning; a bag with none is an error."""
    if not isinstance(bag, Mapping) or not all(key in bag for key in ("head", "tail", "sentences")):
        raise InputError(f"A bag is a dict with 'head', 'tail' and 'sentences', not {bag!r:.100}.")
    head, tail, sentences = bag["head"], bag["tail"], bag["sentences"]
    if not all(isinstance(name, str) and name.strip() for name in (head, tail)):
        raise InputError(f"A bag's 'head' and 'tail' are names, not {head!r:.50} and {tail!r:.50}.")
    pair = f"The bag of {head!r} and {tail!r}"
    if (bag.get("head_id") or head) == (bag.get("tail_id") or tail):
        raise InputError(f"{pair}: head and tail are the same entity.")
    if isinstance(sentences, str | bytes | Mapping) or not isinstance(sentences, Iterable):
        raise InputError(f"{pair}: 'sentences' must be a list.")
    sentences = list(sentences)
    if not 0 < len(sentences) <= MAX_BAG_SENTENCES:
        raise InputError(f"{pair} has {len(sentences):,} sentences; it needs from 1 to {MAX_BAG_SENTENCES:,}.")

    parses = [None] * len(sentences) if bag.get("parses") is None else bag["parses"]
    if not (isinstance(parses, Sequence | np.ndarray) and len(parses) == len(sentences)):
        raise InputError(f"{pair}: 'parses' must be a list with one for each sentence.")

    located, reasons = [], set()
    for number, sentence in enumerate(sentences):
        try:
            text, *spans = _text_and_spans(sentence)
            parse = checked_parse(parses[number], text)
            located.append(Located(text, *locate_pair(text, head, tail, *spans), number, parse))
        except MisplacedSpan as error:
            raise InputError(f"{pair}, sentence {number}: {error}: {error.detail}.") from None
        except UnusableSentence as error:
            reasons.add(str(error))
        except InputError as error:
            raise InputError(f"{pair}, sentence {number}: {error}.") from None
    if not located:
        raise InputError(f"{pair} has no usable sentence: {'; '.join(sorted(reasons))}.")
    if reasons:
        skipped = f"skipped {len(sentences) - len(located)} of {len(sentences)} sentences"
        warnings.warn(f"{pair}: {skipped} ({'; '.join(sorted(reasons))}).", stacklevel=2)
    return located


def _text_and_spans(sentence: object) -> tuple[str, object, object]:
    if isinstance(sentence, str):
        return sentence, None, None
    if isinstance(sentence, Mapping) and isinstance(sentence.get("text"), str):
        return sentence["text"], sentence.get("head"), sentence.get("tail")
    raise InputError(f"a sentence is a string or a dict with 'text', not {sentence!r:.100}")
