"""Splitting text into sentences."""

import re
from collections.abc import Iterator
from typing import Any

try:
    from sentencex import get_sentence_boundaries
except ImportError:  # a checkpoint's own code runs without the package

    def get_sentence_boundaries(language: str, text: str) -> list[dict[str, Any]]:  # type: ignore[misc]
        ends = [
            mark.end()
            for mark in re.finditer(r"(?<!\b[A-Z])(?<!\b[A-Z][a-z])[.!?]\s+(?=\W?[A-Z])|[。！？]|\n\n+", text)
        ]
        spans = zip([0, *ends], [*ends, len(text)], strict=True)
        return [
            {"start_index": a, "end_index": b, "text": text[a:b], "boundary_symbol": "."} for a, b in spans if a < b
        ]


ENGLISH = "en"
# The splitter's time grows with the square of its input, so it gets this much at once. No sentence is longer.
WINDOW_CHARACTERS = 8000
SHORT_LINE = 0.6  # of the longest near it: wrapping would have put more words on such a line

# These write an ordinal number with a full stop, as in "im 18. Jahrhundert".
_ORDINAL_DOTS = {"bs", "cs", "da", "de", "et", "fi", "hr", "hu", "is", "lv", "nb", "nn", "no", "sk", "sl", "sr", "tr"}
_ORDINAL = re.compile(r"(?<![\d.,:])\d{1,2}\. $")
_LINE = re.compile(r"[^\n]*\n")
_GOES_ON = re.compile(r"(?:[,;&(-]|\b(?:a|an|and|as|at|by|for|from|in|of|on|or|the|to|with))\s*$")


def sentence_ends(text: str, language: str = ENGLISH) -> list[int]:
    """Where each sentence ends, with the space after it. The last one ends with the text."""
    ends: list[int] = []
    start = 0
    while start < len(text):
        window = text[start : start + WINDOW_CHARACTERS]
        found = [start + end for end in _inner_ends(window, language)]
        if start + len(window) == len(text):
            found.append(len(text))
        elif not found:
            found = [start + (window.rfind("\n") + 1 or window.rfind(" ") + 1 or len(window))]
        ends += found
        start = found[-1]
    return ends


def _inner_ends(text: str, language: str) -> Iterator[int]:
    for sentence in get_sentence_boundaries(language, text):
        start, end = sentence["start_index"], sentence["end_index"]
        if start and not (language in _ORDINAL_DOTS and _ORDINAL.search(text, max(0, start - 4), start)):
            yield start
        if "\n" in sentence["text"].strip():
            yield from _line_ends(text, start, end, has_mark=bool(sentence["boundary_symbol"]))


def _line_ends(text: str, start: int, end: int, has_mark: bool) -> Iterator[int]:
    """The line breaks in a sentence that end a heading or an item of a list, and are not there to wrap it."""
    last = start + len(text[start:end].rstrip())
    lines = list(_LINE.finditer(text, text.rfind("\n", 0, start) + 1, last))
    longest = max(map(len, text[lines[0].start() : end + 200].split("\n"))) if lines else 0
    is_cased = not text[start:end].islower()
    for line in lines:
        goes_on = _GOES_ON.search(line[0][-12:]) or (is_cased and text[line.end() : last].lstrip()[:1].islower())
        is_short = is_cased and len(line[0]) < SHORT_LINE * longest
        if line.end() > start and not goes_on and (is_short or not has_mark):
            yield line.end()
