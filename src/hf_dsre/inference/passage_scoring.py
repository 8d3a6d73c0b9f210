"""Running `reader` on passages in which a list of names has been matched."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from ..documents.catalogue import Catalogue
from ..documents.finding import Finder
from ..documents.passages import NameSettler
from ..documents.reading import Document
from ..documents.scanning import name_uses, ordinary_words, scan
from ..documents.unlisted import Unlisted
from ..models.entities import Entity
from ..models.facts import Candidate
from ..models.passage_extraction import Named, PassageExtractor
from ..models.passage_inputs import PassageInputs
from ..models.processing_relation import RelationProcessor
from ..models.scoring import Scorer
from ..models.sentences import sentence_ends
from ..models.tagging import OUTSIDE, Tagged
from ..models.windows import Passage, Window
from .kb_inputs import InputsWithKb

SURELY_OUTSIDE, SURELY_LONGER = 0.98, 0.7  # the tagger must be this sure to overrule the list


class ListedExtractor(PassageExtractor):
    """Its passages come with the matches of a list of names, whose numbers stand in the place of entities."""

    def __init__(
        self, scorer: Scorer, processor: RelationProcessor, finder: Finder, catalogue: Catalogue, adds_entities: bool
    ) -> None:
        super().__init__(scorer, processor, scorer.model.config.threshold, finder.language)
        self.finder, self.catalogue, self.adds_entities = finder, catalogue, adds_entities
        self.settler = NameSettler(finder.lexicon, catalogue.kb)
        self.types = self.config.type_numbers(catalogue.types)
        self.takes_tagged_types = finder.lexicon.takes_tagged_types
        self.unlisted: list[Entity] = []  # of the documents in hand, numbered after the list's names
        self.overruled = 0

    def read(self, documents: list[Document], threshold: float, counts: Counter[str]) -> list[Candidate]:
        self.threshold, self.unlisted = threshold, []
        self.overruled = self.pair_count = self.mention_count = 0
        passages = [self._passage(document, counts) for document in documents]
        worth_reading = [passage for passage in passages if self.adds_entities or len(passage.spans) > 1]
        candidates = [candidate for own in self.candidates(worth_reading) for candidate in own]
        counts.update(pairs=self.pair_count, overruled=self.overruled)
        counts["mentions"] = max(counts["mentions"], self.mention_count)
        return candidates

    def _passage(self, document: Document, counts: Counter[str]) -> Passage:
        text, own_id = (each.encode(errors="replace").decode() for each in (document.text, document.id))
        ends = np.array(sentence_ends(text, self.language), int)
        counts.update(documents=document.offset == 0, sentences=len(ends) if text.strip() else 0)
        if not (text.strip() and (self.finder.matcher or self.finder.tagger)):
            return Passage(text, ends, np.zeros((0, 2), int), np.zeros(0, int), own_id, document.offset)
        scanned, listed = scan(text, np.zeros(1, int), ends, self.finder), self.settler.name_count
        mentions = scanned.mentions
        counts["mentions"] += len(mentions.names)
        is_kept = ~(mentions.doubtful & np.isin(mentions.names, ordinary_words(name_uses(mentions, listed), counts)))
        names = np.where(mentions.names < listed, mentions.names, mentions.names + len(self.unlisted))
        self.unlisted += self._entities(scanned.unlisted)
        spans = np.stack([mentions.starts, mentions.ends], 1)
        return Passage(text, scanned.sentence_ends, spans[is_kept], names[is_kept], own_id, document.offset)

    def _entities(self, unlisted: Unlisted) -> Iterator[Entity]:
        tagged = {name: kind for (name, kind), _ in reversed(unlisted.tagged_types.most_common())}
        for number, (_, own_id, datatype) in enumerate(unlisted.names, self.settler.name_count):
            kind = tagged.get(number) if self.takes_tagged_types else None
            yield Entity(own_id, own_id, self.finder.lexicon.date_type if datatype else kind, datatype)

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
        listed_count, certainty = self.settler.name_count, np.ones(len(names))
        is_listed = names < listed_count
        scores = None if type_scores is None else type_scores[is_listed]
        homes = np.zeros(int(is_listed.sum()), int)
        numbers, certainty[is_listed] = self.settler.settle(homes, names[is_listed], scores, self.types)
        listed = map(self.catalogue.entity, numbers.tolist())
        entities = [
            next(listed) if name < listed_count else self.unlisted[name - listed_count] for name in names.tolist()
        ]
        return Named(spans, [*entities], certainty)

    def _is_fragment(self, passage: Passage, found: Named) -> np.ndarray:
        """Whether each match is in a longer name, as "School" is in "Harvard Law School"."""
        longer = found.spans[_certainty_if_unlisted(found, passage.spans) >= SURELY_LONGER]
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
        return InputsWithKb(
            self.config, types, self.catalogue.kb, np.array([entity.number for entity in entities], int)
        )


def _certainty_if_unlisted(found: Named, listed_spans: np.ndarray) -> np.ndarray:
    """The more of a passage's names the list has, the likelier it is that one it lacks is the tagger's mistake."""
    listed = {(start, end) for start, end in listed_spans.tolist()}
    is_listed = np.array([(start, end) in listed for start, end in found.spans.tolist()], bool)
    listed_share = found.certainty[is_listed].sum() / (found.certainty.sum() + 1)
    return found.certainty * (1 - listed_share) / (1 - found.certainty * listed_share)
