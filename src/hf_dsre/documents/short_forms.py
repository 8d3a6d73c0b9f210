"""Surnames and defined acronyms, which a list seldom has, as mentions of the name that their document gives in full."""

import numpy as np
import regex

from ..models.entities import full_names
from .matching import COMMON_WORDS, Mentions

# A title, or a word that owes its capital to opening the sentence.
_NO_FIRST_NAME = (
    "Mrs?|Ms|Dr|Prof|After|Although|And|As|Because|Before|Both|But|By|For|From|However|If|In|Later|Meanwhile|On|Once"
    "|Since|The|Then|Though|Today|Under|Until|When|While|With|Yet"
)
# A word with a capital that stands beside no other part of a name.
_ALONE = regex.compile(
    rf"""(?=\p{{Lu}}) (?<![\w-])
         (?: (?<=\b(?:{_NO_FIRST_NAME})\.?\ ) | (?<!\p{{Lu}}[\w'’-]{{0,40}}\ ) )
         \p{{Lu}}[\w-]++ (?<=\w) (?!\ \p{{Lu}} | \ of\ \p{{Lu}})""",
    regex.VERBOSE,
)


def with_short_forms(text: str, document_starts: np.ndarray, mentions: Mentions) -> Mentions:
    words = np.array([word.span() for word in _ALONE.finditer(text, concurrent=True)], np.int64).reshape(-1, 2)
    is_free = np.searchsorted(mentions.starts, words[:, 1]) == np.searchsorted(mentions.ends, words[:, 0], "right")
    words, edges = words[is_free], np.append(document_starts, len(text))
    listed = list(zip(mentions.starts.tolist(), mentions.ends.tolist(), mentions.names.tolist(), strict=True))
    mention_bounds, word_bounds = np.searchsorted(mentions.starts, edges), np.searchsorted(words[:, 0], edges)
    found = []
    for number in np.flatnonzero((np.diff(mention_bounds) > 0) & (np.diff(word_bounds) > 0)).tolist():
        own = listed[mention_bounds[number] : mention_bounds[number + 1]]
        found += _joined_words(text, own, words[word_bounds[number] : word_bounds[number + 1]].tolist())
    return mentions.joined(Mentions.of(found))


def _joined_words(text: str, listed: list[tuple[int, int, int]], words: list[list[int]]) -> list[tuple[int, int, int]]:
    """Name, start and end of each of a document's words that is short for one of its listed mentions."""
    parts = {part for start, end, _ in listed for part in text[start:end].split()}
    kept = [(start, end, -1) for start, end in words if _may_be_short(text[start:end], parts)]
    if not kept:
        return []
    rows = sorted(listed + kept)
    spans = [(start, end) for start, end, _ in rows]
    fulls = full_names(text, spans, [0] * len(rows), [True] * len(rows), first_names=False)
    return [
        (rows[full][2], start, end)
        for (start, end, name), full in zip(rows, fulls, strict=True)
        if name < 0 <= rows[full][2]
    ]


def _may_be_short(word: str, parts: set[str]) -> bool:
    return not word.istitle() or (word in parts and word.lower() not in COMMON_WORDS)
