"""The ways to find mentions before any relation model reads the text: a list of names, values, and a tagger."""

import numpy as np

from .lexicon import Lexicon
from .matching import Mentions, NameMatcher, find_values
from .recognition import EntityRecogniser


class Finder:
    def __init__(self, lexicon: Lexicon, language: str, ner: str | None = None, matches: bool = True) -> None:
        self.lexicon, self.language = lexicon, language
        self.matcher = NameMatcher(lexicon) if matches else None
        self.tagger = EntityRecogniser(ner, lexicon) if ner else None

    def find_listed(self, text: str, sentence_ends: np.ndarray) -> Mentions:
        """Any thread may call this."""
        return self.matcher.find(text, sentence_ends) if self.matcher else Mentions.of(())

    def find_unlisted(self, text: str, sentence_ends: np.ndarray) -> Mentions:
        """This adds to the lexicon, so one thread calls it, in the order of the text."""
        values = find_values(text, self.lexicon, self.language)
        return values.joined(self.tagger.find(text, sentence_ends)) if self.tagger else values
