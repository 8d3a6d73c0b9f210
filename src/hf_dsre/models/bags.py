"""Checking a bag that a caller wrote by hand, and finding its mentions."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from .mentions import MAX_BAG_SENTENCES, Span, UnusableSentence, locate_pair


class Located(NamedTuple):
    text: str
    head: Span
    tail: Span
    number: int = 0  # its place among the sentences that the caller gave


def locate_bag(bag: Any) -> list[Located]:
    """The sentences that show the pair. The others are skipped with a warning; a bag with none is an error."""
    if not isinstance(bag, Mapping) or not all(key in bag for key in ("head", "tail", "sentences")):
        raise ValueError(f"A bag is a dict with 'head', 'tail' and 'sentences', not {bag!r:.100}.")
    head, tail, sentences = bag["head"], bag["tail"], bag["sentences"]
    if not all(isinstance(name, str) and name.strip() for name in (head, tail)):
        raise ValueError(f"A bag's 'head' and 'tail' are names, not {head!r:.50} and {tail!r:.50}.")
    pair = f"The bag of {head!r} and {tail!r}"
    if (bag.get("head_id") or head) == (bag.get("tail_id") or tail):
        raise ValueError(f"{pair}: head and tail are the same entity.")
    if isinstance(sentences, str | bytes | Mapping) or not isinstance(sentences, Iterable):
        raise ValueError(f"{pair}: 'sentences' must be a list.")
    sentences = list(sentences)
    if not 0 < len(sentences) <= MAX_BAG_SENTENCES:
        raise ValueError(f"{pair} has {len(sentences):,} sentences; it needs from 1 to {MAX_BAG_SENTENCES:,}.")

    located, reasons = [], set()
    for number, sentence in enumerate(sentences):
        try:
            text, *spans = _text_and_spans(sentence)
            located.append(Located(text, *locate_pair(text, head, tail, *spans), number))
        except UnusableSentence as error:
            reasons.add(str(error))
        except ValueError as error:
            raise ValueError(f"{pair}, sentence {number}: {error}.") from None
    if not located:
        raise ValueError(f"{pair} has no usable sentence: {'; '.join(sorted(reasons))}.")
    if reasons:
        skipped = f"skipped {len(sentences) - len(located)} of {len(sentences)} sentences"
        warnings.warn(f"{pair}: {skipped} ({'; '.join(sorted(reasons))}).", stacklevel=2)
    return located


def _text_and_spans(sentence: Any) -> tuple[str, Any, Any]:
    if isinstance(sentence, str):
        return sentence, None, None
    if isinstance(sentence, Mapping) and isinstance(sentence.get("text"), str):
        return sentence["text"], sentence.get("head"), sentence.get("tail")
    raise ValueError(f"a sentence is a string or a dict with 'text', not {sentence!r:.100}")
