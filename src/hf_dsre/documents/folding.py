"""Text in the form that names are matched in: without case and accents, and with one space around every word.

A name in this form can only match whole words. It is computed on arrays, for megabytes of text at a time.
"""

import unicodedata
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np

from ..models.mentions import fold_character, joins_words

_SPACE, _ACCENT, _LETTER, _ALONE = range(4)  # punctuation and characters of unspaced scripts stand alone
_TABLE_SIZE = 0x20000  # later code points are Han or rare, and stand for themselves


def _kind(character: str, folded: str) -> int:
    if not folded:
        return _ACCENT if unicodedata.category(character) == "Mn" else _SPACE
    return _LETTER if joins_words.__wrapped__(character) else _ALONE


@cache
def _tables() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each code point: what it folds to, its kind, and whether it is a capital."""
    characters = [chr(point) if not 0xD800 <= point < 0xE000 else "?" for point in range(_TABLE_SIZE)]
    folded = [fold_character.__wrapped__(character) for character in characters]
    points = [ord(to if len(to) == 1 else (old.lower()[0])) for old, to in zip(characters, folded, strict=True)]
    kinds = [_kind(old, to) for old, to in zip(characters, folded, strict=True)]
    kinds[-1] = _ALONE
    return np.array(points, np.uint32), np.array(kinds, np.uint8), np.array([old.isupper() for old in characters])


@dataclass
class FoldedText:
    text: str
    word_places: np.ndarray  # the place of the space before each word in `text`, and of the last space
    word_starts: np.ndarray  # each word's span in the original
    word_ends: np.ndarray
    is_spelled: np.ndarray  # for each word: made of letters or digits, not punctuation
    capitals: np.ndarray  # the places of the original's capitals

    def has_capital(self, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.capitals, starts) < np.searchsorted(self.capitals, ends)


def fold_text(original: str) -> FoldedText:
    folded_points, kinds_of, is_capital = _tables()
    points = np.frombuffer(original.encode("utf-32-le", "replace"), np.uint32)
    index = np.minimum(points, _TABLE_SIZE - 1)
    kinds = kinds_of.take(index)
    in_word = (kinds == _LETTER) | (kinds == _ACCENT)
    joined = np.r_[False, in_word[1:] & in_word[:-1], False]  # whether a character continues the one before
    starts = np.flatnonzero((kinds != _SPACE) & ~joined[:-1])
    ends = np.flatnonzero((kinds != _SPACE) & ~joined[1:]) + 1

    # Two slots for each character: the space before it, if it opens a word, and the character itself.
    slots = np.zeros((len(points) + 1, 2), np.uint32)
    slots[:-1, 1] = np.where(points < _TABLE_SIZE, folded_points.take(index), points) * (kinds >= _LETTER)
    slots[starts, 0] = slots[-1, 0] = ord(" ")
    written = slots.ravel().compress(slots.ravel() != 0)
    text = written.tobytes().decode("utf-32-le")
    capitals = np.flatnonzero(is_capital.take(index))
    return FoldedText(text, np.flatnonzero(written == ord(" ")), starts, ends, kinds[starts] == _LETTER, capitals)


def fold_names(names: list[str]) -> list[str]:
    """Each name as it appears inside folded text."""
    if not names:
        return []
    folded = fold_text("\n".join(names))
    name_starts = np.cumsum([0, *(len(name) + 1 for name in names)])
    places = folded.word_places[np.searchsorted(folded.word_starts, name_starts)].tolist()
    return [folded.text[start : end + 1] for start, end in pairwise(places)]
