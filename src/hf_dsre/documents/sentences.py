"""Splitting text into sentences."""

from itertools import accumulate

import sentencex

# The splitter's time grows with the square of its input, so it gets this much at once. No sentence is longer.
WINDOW_CHARACTERS = 8000


def sentence_ends(text: str) -> list[int]:
    """Where each sentence ends, with the space after it. The last one ends with the text."""
    ends: list[int] = []
    start = 0
    while start < len(text):
        window = text[start : start + WINDOW_CHARACTERS]
        found = [start + end for end in accumulate(map(len, sentencex.segment("en", window)))][:-1]
        if start + len(window) == len(text):
            found.append(len(text))
        elif not found:
            found = [start + (window.rfind("\n") + 1 or window.rfind(" ") + 1 or len(window))]
        ends += found
        start = found[-1]
    return ends
