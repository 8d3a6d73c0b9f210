"""Running `reader` on passages in which a list of names has been matched."""

import numpy as np

from ..documents.pairs import PairStore
from ..models.entities import Entity
from ..models.passage_extraction import Named, PassageExtractor
from ..models.passage_inputs import PassageInputs
from ..models.processing_relation import RelationProcessor
from ..models.scoring import Scorer
from ..models.tagging import OUTSIDE, Tagged
from ..models.windows import Passage, Window
from .kb_inputs import InputsWithKb

SURELY_OUTSIDE, SURELY_LONGER = 0.98, 0.7  # the tagger must be this sure to overrule the list


class ListedExtractor(PassageExtractor):
    """Its passages come with the matches of the store's names, whose numbers stand in the place of entities."""

    def __init__(
        self, scorer: Scorer, processor: RelationProcessor, threshold: float, store: PairStore, adds_entities: bool
    ) -> None:
        super().__init__(scorer, processor, threshold, store.language)
        self.store, self.adds_entities, self.reader = store, adds_entities, store.passages()
        self.types = self.config.type_numbers(store.types)
        self.overruled = 0

    def is_worth_reading(self, window: Window) -> bool:
        return self.adds_entities or window.has_pair

    def mentions(self, passage: Passage, tagged: Tagged | None) -> Named:
        if tagged is None:
            return self._settled(passage.spans, passage.entities, None)
        found = super().mentions(passage, tagged)
        is_kept = ~(self._is_fragment(passage, found) | self._is_ordinary(passage, tagged))
        self.overruled += int((~is_kept).sum())
        spans = passage.spans[is_kept]
        listed = self._settled(spans, passage.entities[is_kept], tagged.means(tagged.types, spans))
        if not self.adds_entities:
            return listed
        is_free = np.searchsorted(spans[:, 0], found.spans[:, 1]) == np.searchsorted(
            spans[:, 1], found.spans[:, 0], "right"
        )
        spans, entities = np.r_[spans, found.spans[is_free]], [*listed.entities, *[None] * int(is_free.sum())]
        order = np.argsort(spans[:, 0])
        return Named(
            spans[order], [entities[place] for place in order], np.r_[listed.certainty, found.certainty[is_free]][order]
        )

    def _settled(self, spans: np.ndarray, names: np.ndarray, type_scores: np.ndarray | None) -> Named:
        numbers, certainty = self.reader.settle(np.zeros(len(names), int), names, type_scores, self.types)
        return Named(spans, [self.store.entity(number) for number in numbers.tolist()], certainty)

    def _is_fragment(self, passage: Passage, found: Named) -> np.ndarray:
        """Whether each match is in a longer name, as "School" is in "Harvard Law School"."""
        longer = found.spans[found.certainty >= SURELY_LONGER]
        is_fragment = np.zeros(len(passage.spans), bool)
        for place, around in enumerate(np.searchsorted(longer[:, 0], passage.spans[:, 0], "right") - 1):
            (start, end), (first, last) = passage.spans[place], longer[around] if around >= 0 else (0, 0)
            if last >= end and not passage.text[start:end].isdigit():
                further = f"{passage.text[first:start]} {passage.text[end:last]}".split()
                is_fragment[place] = any(word.istitle() and word != "The" for word in further)
        return is_fragment

    def _is_ordinary(self, passage: Passage, tagged: Tagged) -> np.ndarray:
        is_one_word = np.array([" " not in passage.text[start:end] for start, end in passage.spans.tolist()], bool)
        return is_one_word & (tagged.means(tagged.tags, passage.spans)[:, OUTSIDE] >= SURELY_OUTSIDE)

    def inputs(self, entities: list[Entity]) -> PassageInputs:
        types = self.config.type_numbers([entity.type for entity in entities])
        return InputsWithKb(self.config, types, self.store.kb, np.array([entity.number for entity in entities], int))
