"""Whole documents with the entity of each mention, for `reader`."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..kb.index import KbIndex
from ..models.bags import ranges
from ..models.passages import nearby
from .lexicon import Lexicon

MAX_MEANINGS = 8  # of a name that several entities share, only the best known are considered
# What speaks for one of them, in log-odds: each KB link to the document's other entities, and another of its names.
LINK_EVIDENCE, MAX_LINKS, OTHER_NAME_EVIDENCE = 2.5, 6, 3.0
MAIN_NAME_EVIDENCE = 4.0  # the document has its first name: "Mexico" is the country, though New Mexico has that alias
TYPE_EVIDENCE = 6.0  # at most, against one whose type the mention does not seem to have
FAME = 0.5  # the power of its number of links in the whole KB, for its odds before any of that


@dataclass
class PassageBlock:
    """Some documents, with all their mentions in one row."""

    documents: pa.Table  # document, offset, text, sentence_ends
    homes: np.ndarray  # the document of each mention
    spans: np.ndarray
    entities: np.ndarray  # at first, their names

    @classmethod
    def of(cls, documents: pa.Table, ordinary_words: np.ndarray) -> "PassageBlock":
        """From what a scan gives."""
        column = documents["mentions"].combine_chunks()
        names, starts, ends, doubtful = (part.to_numpy(zero_copy_only=False) for part in column.flatten().flatten())
        kept = ~(doubtful & np.isin(names, ordinary_words))
        homes = pc.list_parent_indices(column).to_numpy()[kept]
        return cls(documents.drop_columns("mentions"), homes, np.stack([starts[kept], ends[kept]], 1), names[kept])

    def bounds(self) -> np.ndarray:
        """Where each document's mentions start, and where the last one's end."""
        return np.searchsorted(self.homes, np.arange(len(self.documents) + 1))

    def facts(self, kb: KbIndex) -> np.ndarray:
        """(facts, 4): document, head, relation and tail, for each triple whose entities are within reach there."""
        earlier, later = nearby(self.homes)
        found, labels = kb.links(self.entities[earlier], self.entities[later])
        first, second = self.entities[earlier[found]], self.entities[later[found]]
        relations, is_backwards = np.divmod(labels, 2)
        heads, tails = np.where(is_backwards, second, first), np.where(is_backwards, first, second)
        homes = self.homes.take(earlier[found])
        facts = np.column_stack([homes, heads, relations, tails])
        return np.unique(facts, axis=0)


class NameSettler:
    """A name that several entities share is settled by the rest of its document."""

    def __init__(self, lexicon: Lexicon, kb: KbIndex | None) -> None:
        candidates, self.kb = lexicon.candidates(), kb
        self.name_count, self.meanings = len(lexicon.names), candidates["entity"].to_numpy()
        self.first_meanings = np.searchsorted(candidates["name"].to_numpy(), np.arange(self.name_count + 1))
        self.main_names = lexicon.main_names()
        self.entity_count = int(self.meanings.max(initial=0)) + 1

    def settle(
        self,
        homes: np.ndarray,
        names: np.ndarray,
        type_scores: np.ndarray | None = None,
        types: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The entity of each mention, and the chance that it is the right one.

        `type_scores` (mentions, types) are a tagger's log-probabilities, and `types` are the entities' own.
        """
        # A use is a name in a document, and an option is one entity that it may stand for.
        _, first, uses = np.unique(homes * self.name_count + names, return_index=True, return_inverse=True)
        uses, first = np.argsort(np.argsort(first))[uses], np.sort(first)
        counts = np.minimum(self.first_meanings[names[first] + 1] - self.first_meanings[names[first]], MAX_MEANINGS)
        options = self.meanings[ranges(self.first_meanings[names[first]], counts)]
        owners = np.repeat(np.arange(len(first)), counts)
        option_homes, is_shared = homes[first][owners], counts[owners] > 1

        keys = option_homes * self.entity_count + options
        log_odds = OTHER_NAME_EVIDENCE * np.isin(keys, keys[~is_shared])
        is_main_name = self.main_names[options] == names[first][owners]
        log_odds += MAIN_NAME_EVIDENCE * np.isin(keys, keys[is_main_name])
        if type_scores is not None and types is not None:
            fits = np.maximum(type_scores[first[owners], types[options]], -TYPE_EVIDENCE)
            log_odds += np.where(types[options] > 0, fits, -TYPE_EVIDENCE / 2)
        if self.kb and is_shared.any():
            earlier, later = nearby(option_homes)
            matters = (owners[earlier] != owners[later]) & (is_shared[earlier] | is_shared[later])
            earlier, later = earlier[matters], later[matters]
            linked = self.kb.are_linked(options[earlier], options[later])
            links = np.bincount(np.r_[earlier[linked], later[linked]], minlength=len(options))
            log_odds += LINK_EVIDENCE * np.minimum(links, MAX_LINKS) + FAME * np.log1p(self.kb.degrees(options))
        odds = np.exp(log_odds)
        best = np.lexsort((-odds, owners))[np.cumsum(counts) - counts]
        return options[best][uses], (odds[best] / np.bincount(owners, odds, len(first)))[uses]
