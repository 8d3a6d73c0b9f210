"""The ways to find mentions before any relation model reads the text: a list of names, values, and a tagger."""

from threading import Lock

import numpy as np

from .lexicon import Lexicon
from .matching import Mentions, NameMatcher, find_values
from .recognition import EntityRecogniser
from .unlisted import Unlisted

PART_CHARACTERS = 1 << 20


class Finder:
    def __init__(self, lexicon: Lexicon, language: str, ner: str | None = None, matches: bool = True) -> None:
        self.lexicon, self.language = lexicon, language
        self.matcher = NameMatcher(lexicon) if matches else None
        self.tagger = EntityRecogniser(ner) if ner else None
        self.part_characters = PART_CHARACTERS // 16 if ner else PART_CHARACTERS
        self._one_at_a_time = Lock()  # only the matcher is safe in threads, and it runs outside Python's lock

    def find(self, text: str, sentence_ends: np.ndarray, unlisted: Unlisted) -> Mentions:
        with self._one_at_a_time:
            others = find_values(text, self.lexicon, self.language, unlisted)
            if self.tagger:
                others = others.joined(self.tagger.find(text, sentence_ends, unlisted))
        return self.matcher.find(text, sentence_ends).joined(others) if self.matcher else others
