"""Folded text with one space around every word, so that a name in this form can only match whole words.

It is computed on arrays, for megabytes of text at a time.
"""

from dataclasses import dataclass
from functools import cache
from itertools import chain, pairwise

import numpy as np

from ..models.bags import ranges
from ..models.folding import fold_character, is_attached, joins_words

# Punctuation and the characters of unspaced scripts stand alone, with any marks that are attached to them.
_SPACE, _ATTACHED, _LETTER, _ALONE = range(4)


@cache
def _folded(point: int) -> tuple[tuple[int, int], ...]:
    """The code points that it folds to, each with its kind."""
    return tuple((ord(character), _kind(character)) for character in fold_character(chr(point)))


def _kind(folded: str) -> int:
    if folded == " ":
        return _SPACE
    if is_attached(folded):
        return _ATTACHED
    return _LETTER if joins_words(folded) else _ALONE


@dataclass
class FoldedText:
    text: str
    word_places: np.ndarray  # the place of the space before each word in `text`, and of the last space
    word_starts: np.ndarray  # each word's span in the original
    word_ends: np.ndarray
    is_spelled: np.ndarray  # for each word: made of letters or digits, not punctuation
    capitals: np.ndarray  # the places of the original's capitals

    def capital_count(self, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.capitals, ends) - np.searchsorted(self.capitals, starts)


def _fold_points(original: str) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The folded code points, their kinds and their places in the original; and the places of its capitals."""
    points = np.frombuffer(original.encode("utf-32-le", "replace"), np.uint32)
    is_present = np.bincount(points) > 0
    present, rows = np.flatnonzero(is_present).tolist(), (np.cumsum(is_present, dtype=np.int32) - 1).take(points)
    table = [_folded(point) for point in present]
    sizes = np.array([len(entry) for entry in table], np.int32)
    folded, kinds = np.array(list(chain.from_iterable(table)), np.uint32).reshape(-1, 2).T
    firsts, own_sizes = (np.cumsum(sizes) - sizes).take(rows), sizes.take(rows)
    if (sizes == 1).all():
        entries, origins = firsts, np.arange(len(points))
    else:
        entries, origins = ranges(firsts, own_sizes), np.repeat(np.arange(len(points)), own_sizes)
    capitals = np.flatnonzero(np.array([chr(point).isupper() for point in present], bool).take(rows))
    return folded.take(entries), kinds.astype(np.uint8).take(entries), origins, capitals


def fold_text(original: str) -> FoldedText:
    points, kinds, origins, capitals = _fold_points(original)
    is_written, bases = kinds != _SPACE, kinds
    if (kinds == _ATTACHED).any():
        bases = kinds[np.maximum.accumulate(np.where(kinds == _ATTACHED, 0, np.arange(len(kinds))))]
    continues = ((kinds[1:] == _LETTER) & (bases[:-1] == _LETTER)) | ((kinds[1:] == _ATTACHED) & is_written[:-1])
    joined = np.r_[False, continues, False][: len(kinds) + 1]
    firsts, lasts = np.flatnonzero(is_written & ~joined[:-1]), np.flatnonzero(is_written & ~joined[1:])
    # A word takes in the accents after it, which fold to nothing.
    ends = np.maximum(origins[lasts] + 1, np.r_[origins, len(original)][lasts + 1])

    # Two slots for each character: the space before it, if it opens a word, and the character itself.
    slots = np.zeros((len(points) + 1, 2), np.uint32)
    slots[:-1, 1] = points * is_written
    slots[firsts, 0] = slots[-1, 0] = ord(" ")
    written = slots.ravel().compress(slots.ravel() != 0)
    text, places = written.tobytes().decode("utf-32-le"), np.flatnonzero(written == ord(" "))
    return FoldedText(text, places, origins[firsts], ends, kinds[firsts] == _LETTER, capitals)


def fold_names(names: list[str]) -> list[str]:
    """Each name as it appears inside folded text."""
    if not names:
        return []
    folded = fold_text("\n".join(names))
    name_starts = np.cumsum([0, *(len(name) + 1 for name in names)])
    places = folded.word_places[np.searchsorted(folded.word_starts, name_starts)].tolist()
    return [folded.text[start : end + 1] for start, end in pairwise(places)]
