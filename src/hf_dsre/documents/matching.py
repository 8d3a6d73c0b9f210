"""Finding a lexicon's names in text: whole words, longest first, in any script."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain

import ahocorasick_rs
import numpy as np

from ..models.mentions import can_be_name
from ..models.values import find_dates, find_numbers
from ..runtime.errors import InputError
from .folding import fold_text
from .lexicon import LOWER_CASE, MIXED_CASE, UPPER_CASE, Lexicon, value_key
from .unlisted import Unlisted

# Words so common that a match says nothing, unless a capital in mid-sentence marks it as a name.
COMMON_WORDS = frozenset(
    """a about after all also am an and any are as at be been before but by can did do does down for from go had has
    have he her here him his how i if in is it its may me more most must my no not now of off on one only or other our
    out over she so some such than that the their them then there these they this those to too up us very was we were
    what when where which who why will with would yes you your""".split()  # noqa: SIM905
)


@dataclass
class Mentions:
    names: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    # One capitalised word that opens its sentence, where the capital proves nothing.
    doubtful: np.ndarray
    # The names that also turned up as ordinary lower-case words, once for each time.
    lower_case_uses: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))

    @classmethod
    def of(cls, rows: Iterable[tuple[int, int, int]]) -> "Mentions":
        """From the name, the start and the end of each."""
        names, starts, ends = np.array(list(rows), np.int64).reshape(-1, 3).T
        return cls(names, starts, ends, np.zeros(len(names), bool))

    def joined(self, others: "Mentions") -> "Mentions":
        """Where two overlap the longer stays, or else this one's."""
        if not len(others.names):
            return self
        columns = [
            np.r_[getattr(self, name), getattr(others, name)] for name in ("names", "starts", "ends", "doubtful")
        ]
        kept = _longest_first(columns[1], columns[2])
        names, starts, ends, doubtful = (column[kept] for column in columns)
        return Mentions(names, starts, ends, doubtful, self.lower_case_uses)


def find_values(text: str, lexicon: Lexicon, language: str, unlisted: Unlisted) -> Mentions:
    """Where the lexicon has dates, every date; and its own numbers, however they are written."""
    dates = find_dates(text, language) if lexicon.has_dates else ()
    rows = [(unlisted.number(value_key(date), date.id, date.datatype), start, end) for start, end, date in dates]
    for start, end, number in find_numbers(text, language) if lexicon.has_numbers else ():
        if (name := lexicon.names.get(value_key(number))) is not None:
            rows.append((name, start, end))
    return Mentions.of(rows)


class NameMatcher:
    def __init__(self, lexicon: Lexicon) -> None:
        keys = list(lexicon.names)
        if not keys:
            raise InputError("There are no names to look for.")
        kind = ahocorasick_rs.Implementation.ContiguousNFA
        self.automaton = ahocorasick_rs.AhoCorasick(keys, store_patterns=False, implementation=kind)
        self.needs_capital = ~lexicon.has_case(LOWER_CASE)
        self.is_common = np.array([key.strip() in COMMON_WORDS for key in keys])
        self.is_acronym = lexicon.has_case(UPPER_CASE)
        self.is_only_acronym = ~lexicon.has_case(LOWER_CASE | MIXED_CASE)
        self.can_be_name = np.array([can_be_name(key.strip()) for key in keys])

    def find(self, text: str, sentence_ends: np.ndarray) -> Mentions:
        folded = fold_text(text)
        hits = self.automaton.find_matches_as_indexes(folded.text, overlapping=True)
        names, starts, ends = np.fromiter(chain.from_iterable(hits), np.int64, 3 * len(hits)).reshape(-1, 3).T
        usable = self.can_be_name[names]
        names = names[usable]
        first = np.searchsorted(folded.word_places, starts[usable])
        last = np.searchsorted(folded.word_places, ends[usable] - 1) - 1
        starts, ends = folded.word_starts[first], folded.word_ends[last]

        sentences = np.searchsorted(sentence_ends, starts, "right")
        sentence_starts = np.r_[0, sentence_ends][sentences]
        spelled_before = np.r_[0, np.cumsum(folded.is_spelled)]
        opens = spelled_before[first] == spelled_before[np.searchsorted(folded.word_starts, sentence_starts)]
        capitals = folded.capital_count(starts, ends)
        capitalised, sentence_capitals = capitals > 0, folded.capital_count(sentence_starts, sentence_ends[sentences])
        # In text that was lower-cased, the lack of a capital means nothing.
        wrong_case = self.needs_capital[names] & ~capitalised & (sentence_capitals > 0)
        # WHO and US are not Who and us, unless the whole sentence is in capitals.
        is_shouted = 2 * sentence_capitals > sentence_ends[sentences] - sentence_starts
        as_acronym = self.is_acronym[names] & (capitals == ends - starts) & ~is_shouted
        as_word = opens | ~capitalised | self.is_only_acronym[names]
        too_common = self.is_common[names] & as_word & ~as_acronym

        kept = np.flatnonzero(~wrong_case & ~too_common)
        kept = kept[_longest_first(starts[kept], ends[kept])]
        doubtful = opens & (first == last) & self.needs_capital[names] & (capitals == 1)
        return Mentions(names[kept], starts[kept], ends[kept], doubtful[kept], names[wrong_case & (first == last)])


def _longest_first(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """The spans that remain, in text order, when each gives way to a longer or else an earlier one."""
    order = np.lexsort((-ends, starts))
    starts, ends = starts[order], ends[order]
    overlaps_previous = np.r_[False, starts[1:] < np.maximum.accumulate(ends)[:-1]][: len(starts)]
    contested = overlaps_previous | np.r_[overlaps_previous[1:], False][: len(starts)]
    rivals = np.flatnonzero(contested)
    rivals = rivals[np.argsort(starts[rivals] - ends[rivals], kind="stable")]
    kept, taken = ~contested, bytearray(int(ends.max(initial=0)))
    for rival, start, end in zip(rivals.tolist(), starts[rivals].tolist(), ends[rivals].tolist(), strict=True):
        if taken.find(1, start, end) < 0:
            taken[start:end] = b"\1" * (end - start)
            kept[rival] = True
    return order[kept]
